"""Tables of models, as a journal asks for them."""

import csv
import shutil
import subprocess

import pytest

import bayeslin as bl
from tests.conftest import unavailable


@pytest.fixture
def rows(tmp_path):
    def read(*arguments, **options):
        bl.table(*arguments, **options).save(tmp_path / "table.csv")
        with (tmp_path / "table.csv").open(encoding="utf-8-sig") as file:
            return {
                row[0]: [cell.lstrip("'") for cell in row[1:]] for row in csv.reader(file) if row
            }

    return read


def test_only_the_same_comparison_shares_a_row(mtcars, rows):
    formulas = ("C(cyl) + wt:hp", "C(cyl, reference=6) + hp:wt", "factor(cyl)")
    fits = [bl.ols(f"mpg ~ {formula}", mtcars) for formula in formulas]
    found = rows(fits, decimals=3)
    assert [bool(cell) for cell in found["cyl: 8 vs 4"]] == [True, False, True]
    assert found["cyl: 8 vs 6"] == ["", f"{fits[1].coef.iloc[2]:.3f}", ""]
    assert [bool(cell) for cell in found["wt × hp"]] == [True, True, False]


def test_a_label_reaches_levels_powers_products_and_the_outcome(mtcars, rows):
    fit = bl.ols("log(mpg) ~ wt * C(am) + I(wt^2) + log(hp)", mtcars)
    labels = {"wt": "Weight", "am": "Manual", "hp": "Power", "mpg": "Economy", "Intercept": "One"}
    found = rows([fit], labels=labels)
    assert {"One", "Weight²", "log(Power)", "Weight × Manual: 1 vs 0"} <= found.keys()
    assert found["Outcome"] == ["log(Economy)"]


def test_stars_statistics_and_rows(mtcars, rows):
    plain = bl.ols("mpg ~ wt + hp + drat + C(gear)", mtcars, weights="qsec")
    within = bl.ols("mpg ~ wt | cyl", mtcars, cluster="carb")
    models = [plain, within, bl.bayes("mpg ~ wt", mtcars)]
    options = {"stats": ["n", "adj_r2", "within_r2"], "rows": {"Controls": ["Yes", "No", "No"]}}
    found = rows(models, stars=True, decimals=2, drop=["gear", "Intercept"], **options)
    for name in ("wt", "hp", "drat"):
        stars = "*" * sum(plain.p[name] < level for level in (0.05, 0.01, 0.001))
        assert found[name][0] == f"{plain.coef[name]:.2f}{stars}"
    assert "*" not in found["wt"][2] and not any("gear" in name or name == "σ" for name in found)
    assert found["Adjusted R²"][::2] == [f"{plain.adj_r2:.2f}", ""]
    assert found["Within R²"] == ["", f"{within.within_r2:.2f}", ""]
    assert (found["Clusters"], found["Weights"]) == (["", "6", ""], ["qsec", "No", "No"])
    assert (found["cyl effects"], found["Controls"]) == (["No", "Yes", "No"], ["Yes", "No", "No"])


def test_pairs_and_an_analysis_of_variance(mtcars, rows):
    fit = bl.ols("mpg ~ C(cyl) + wt", mtcars)
    pair = fit.pairwise("cyl").loc["8 - 6"]
    assert rows(fit.pairwise("cyl"), decimals=3)["8 - 6"] == [f"{x:.3f}" for x in pair]
    assert rows(bl.anova(fit))["Residual"][0] == "28"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": {"Controls": ["a", "b"]}}, "1 values"),
        ({"stats": ["r"]}, "adj_r2"),
        ({"drop": "hp"}, "no coefficient or term"),
        ({"labels": {"wtt": "Weight"}}, "Did you mean 'wt'"),
        ({"stars": 5}, "levels"),
        ({"digits": 2, "decimals": 2}, "not both"),
    ],
)
def test_refusals(mtcars, options, message):
    with pytest.raises(bl.BayeslinError, match=message):
        bl.table([bl.ols("mpg ~ wt", mtcars)], **options)


def test_a_wide_table_compiles_with_booktabs_alone(mtcars, tmp_path):
    if not shutil.which("pdflatex"):
        unavailable("pdflatex is absent")
    fit = bl.ols("mpg ~ wt * C(am) + I(wt^2)", mtcars)
    bl.table([fit] * 7, stars=True).save(tmp_path / "table.tex")
    page = (
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\end{document}"
    )
    (tmp_path / "page.tex").write_text(page)
    words = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "page.tex"]
    assert subprocess.run(words, cwd=tmp_path, capture_output=True, check=False).returncode == 0


def test_a_restricted_likelihood_is_marked(mtcars):
    fits = [bl.mixed("mpg ~ wt + (1 | cyl)", mtcars, method=each) for each in ("reml", "ml")]
    text = " ".join(str(bl.table(fits, stats=["aic"])).split())
    assert "restricted (REML) for (1), so" in text and "R²" not in text


def test_tables_of_one_estimate_and_of_group_effects(mtcars, rows):
    fit = bl.mixed("mpg ~ wt + (wt | cyl)", mtcars)
    assert rows(fit.slope("wt"), decimals=3)["wt"][0] == f"{fit.coef['wt']:.3f}"
    assert rows(fit.group_effects())["cyl"][:2] == ["Intercept: Estimate", "Intercept: Std. error"]
    with pytest.raises(bl.BayeslinError, match="level= to what made it"):
        bl.table(fit.slope("wt"), level=0.9)
