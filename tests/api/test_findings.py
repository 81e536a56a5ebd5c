"""Every figure in a report's findings is the one that the fit gives."""

import re

import numpy as np
import pytest
from click.testing import CliRunner

import bayeslin as bl
from bayeslin.cli.commands import main
from tests.conftest import ROOT


@pytest.fixture
def found(tmp_path):
    def read(result, **options):
        bl.report(result, tmp_path / "report.txt", **options)
        return " ".join((tmp_path / "report.txt").read_text().split()).split(" Estimates --")[0]

    return read


def says(text, pattern, *expected):
    """Each # stands for a figure, which must be the expected one, as rounded."""
    figures = re.search(re.escape(pattern).replace(r"\#", r"([\d,.]*\d)"), text).groups()
    for figure, value in zip(figures, expected, strict=True):
        assert float(figure.replace(",", "")) == round(value, len(figure.partition(".")[2]))


def test_an_interaction_comes_first(found, mtcars):
    fit = bl.ols("mpg ~ hp + wt * am", mtcars)
    coef, _, _, _, lower, upper = -fit.table().loc[
        "wt:am", ["coef", "se", "t", "p", "lower", "upper"]
    ]
    words = (
        "-- - On average, the difference in mpg for each unit more of wt is # lower where am is 1"
    )
    words += " than where it is 0 (95% confidence interval # to #)"
    says(found(fit), words, coef, upper, lower)


def test_no_column_is_passed_over(found, mtcars):
    text = found(bl.ols("mpg ~ (wt + hp + qsec + drat + disp + carb) * am + poly(gear, 2)", mtcars))
    for name in ("wt", "hp", "qsec", "drat", "disp", "carb", "am", "gear"):
        assert re.search(rf"\b{name}\b", text)


def test_logs_are_told_in_percent(found, auto):
    fit = bl.ols("log(mpg) ~ log(horsepower) + year", auto)
    text = found(fit, labels={"mpg": "economy"})
    says(text, "economy is #% lower for 10% more horsepower", 100 - 100 * 1.1 ** fit.coef.iloc[1])
    says(text, "economy is #% higher for each unit more of year", 100 * np.expm1(fit.coef["year"]))


def test_a_trial_leads_with_its_treatment(found, tmp_path):
    formula = "Postwt ~ Prewt + C(Treat, reference='Cont')"
    both = bl.compare(formula, ROOT / "examples" / "anorexia.csv")
    text = found(both, focus="Treat", randomized=True, labels={"Treat": "therapy"})
    says(text, "# higher where therapy is FT than where it is Cont", both.ols.coef.iloc[3])
    says(text, "are # where therapy is CBT, # where", *both.ols.means("Treat").value[:2])
    assert "adjusts for Prewt" in text and "causes" not in text and text.count("is FT than") == 1
    assert "[T." not in (tmp_path / "report.txt").read_text()


def test_no_caution_for_what_the_errors_allow_for(found):
    x, noise = np.random.default_rng(0).uniform(1, 3, size=(2, 2000))
    data = {"x": x, "y": x * noise}
    assert "constant variance" in found(bl.ols("y ~ x", data))
    assert "constant variance" not in found(bl.ols("y ~ x", data, se="HC3"))


def test_several_models(found, mtcars):
    models = {"Raw": bl.ols("mpg ~ wt", mtcars), "Full": bl.bayes("mpg ~ wt + hp", mtcars)}
    for text, fit in zip(found(models, focus="wt").split("Full:"), models.values(), strict=True):
        says(text, "mpg is # lower for each unit more of wt", -fit.coef["wt"])


def test_the_command_reports_several_models_with_their_sources(tmp_path):
    page, data = tmp_path / "report.txt", str(ROOT / "examples" / "mtcars.csv")
    words = ["report", data, "mpg ~ am", "mpg ~ am + wt", "--se", "HC3", "--label", "am=Manual"]
    assert CliRunner().invoke(main, [*words, "-o", str(page)]).exit_code == 0
    text = " ".join(page.read_text().split())
    assert text.count("where Manual is 1") == 2 and "MacKinnon and White 1985" in text


def test_a_factors_levels_share_an_axis(mtcars):
    fit = bl.ols("mpg ~ C(cyl)", mtcars)
    drawn = fit.plot("coefficients").axes[0].lines[0].get_xdata()
    assert drawn[2] / drawn[1] == pytest.approx(fit.coef.iloc[2] / fit.coef.iloc[1])
