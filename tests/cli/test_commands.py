import io
import json
import subprocess
import sys

import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import bayeslin as bl
from bayeslin.cli.commands import main
from tests.conftest import ROOT

AUTO = str(ROOT / "examples" / "auto.csv")


def run(*arguments, **options):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)


def strict_json(text):
    return json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


def test_fit_prints_what_the_library_prints(auto):
    result = run("fit", AUTO, "mpg ~ horsepower")
    assert result.exit_code == 0 and result.stdout == f"{bl.compare('mpg ~ horsepower', auto)}\n"


def test_json_holds_both_fits(auto):
    options = ["--se", "HC3", "--priors", "C(origin)=Normal(0, sd=1)", "--sigma", "HalfNormal(5)"]
    content = strict_json(
        run("fit", AUTO, "mpg ~ weight + C(origin)", "--json", "--check", *options).stdout
    )
    priors = {"C(origin)": bl.Normal(0, 1)}
    both = bl.compare(
        "mpg ~ weight + C(origin)", auto, se="HC3", priors=priors, sigma=bl.HalfNormal(5)
    )
    assert content["n"] == 392 and content["notes"] == list(both.notes)
    assert len(content["checks"]) == len(both.check().table())
    assert content["ols"]["se"] == pytest.approx(both.ols.se.to_dict())
    assert content["bayes"]["sd"] == pytest.approx(both.bayes.sd.to_dict())
    assert content["ols"]["fvu"] == pytest.approx(both.ols.fvu)


@pytest.mark.filterwarnings("default")
def test_what_is_undefined_is_null_and_warnings_go_to_stderr():
    result = run("fit", "-", "y ~ x", "--json", input="x;y\n1;0,5\n2;1,0\n3;1,5\n")
    assert strict_json(result.stdout)["ols"]["p"] == {"Intercept": None, "x": None}
    assert result.stderr.startswith("Warning: The fit is perfect")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", AUTO, "mpg ~ horsepowr"], "Did you mean 'horsepower'"),
        (["fit", AUTO, "mpg ~ ~"], "formula"),
        (["fit", "absent.csv", "y ~ x"], "absent.csv"),
        (["fit", AUTO, "mpg ~ year", "--priors", "year=Normal(x)"], "Cannot read the prior"),
        (["fit", AUTO, "mpg ~ year", "--method", "ridge", "--se", "HC1"], "--se does not apply"),
        (["fit", AUTO, "mpg ~ year", "--report", "out.pdf"], ".html"),
        (["fit", AUTO, "mpg ~ year", "--save", AUTO], "would replace"),
        (["degree", AUTO, "mpg ~ year", "year", "--folds", "many"], "folds must be"),
        (["predict", AUTO, AUTO], "not a saved bayeslin model"),
    ],
)
def test_a_users_error_is_one_line_and_status_2(arguments, message):
    result = run(*arguments)
    assert result.exit_code == 2 and not result.stdout
    assert message in result.stderr and result.stderr.count("\n") == 1


@pytest.mark.parametrize("text", ["", "x,y\n", "x,y\n1,\n2,\n"])
def test_a_table_with_no_usable_rows(tmp_path, text):
    (tmp_path / "data.csv").write_text(text)
    result = run("fit", tmp_path / "data.csv", "y ~ x")
    assert result.exit_code == 2 and result.stderr.count("\n") == 1


@pytest.mark.parametrize("method", ["both", "ols", "bayes", "ridge"])
def test_save_and_predict(tmp_path, method):
    model, new = tmp_path / "model", tmp_path / "new.csv"
    new.write_text("id,origin,horsepower\n=1+1,1,98\nb,2,\nc,3,400\n")
    run("fit", AUTO, "mpg ~ horsepower + C(origin)", "--method", method, "--save", model)
    printed = pd.read_csv(io.StringIO(run("predict", model, new, "--keep", "id").stdout))
    loaded = bl.load(model)
    expected = getattr(loaded, "ols", loaded).predict(new)
    assert_allclose(printed[expected.columns].astype(float), expected.astype(float))
    assert printed.id.tolist() == ["'=1+1", "b", "c"] and ("bayes_lower" in printed) == (
        method == "both"
    )
    run("predict", model, new, "--keep", "id", "-o", tmp_path / "out.parquet")
    written = pd.read_parquet(tmp_path / "out.parquet")
    assert written.id[0] == "=1+1" and written.extrapolated.tolist() == [False, False, True]


def test_degree(tmp_path):
    arguments = ["degree", AUTO, "mpg ~ horsepower", "horsepower", "--folds", "loo", "--test", 0]
    content = strict_json(run(*arguments, "--json", "--rule", "min").stdout)
    assert content["degree"] == 7 and content["scores"]["2"]["mse"] == pytest.approx(19.24821)
    assert "Degree 2 in horsepower" in run(*arguments, "--report", tmp_path / "out.md").stdout
    assert "Methods" in (tmp_path / "out.md").read_text()


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"numpy"}),
        (["--version"], {"numpy"}),
        (
            ["fit", AUTO, "mpg ~ horsepower"],
            {"pandas", "pymc", "arviz", "matplotlib", "scipy.stats"},
        ),
    ],
)
def test_nothing_heavy_loads_before_it_is_used(arguments, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "bayeslin", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    assert not unwanted & {line.rpartition("|")[2].strip() for line in lines}


def test_a_missing_extra_gives_the_install_command(monkeypatch, auto, tmp_path):
    monkeypatch.setitem(sys.modules, "docx", None)
    with pytest.raises(bl.BayeslinError, match=r'pip install "bayeslin\[word\]"'):
        bl.report(bl.ols("mpg ~ year", auto), tmp_path / "report.docx")
