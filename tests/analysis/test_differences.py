import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl

FORMULA, PRIOR = "mpg ~ wt + hp + am", {"wt": bl.Normal(-6, 0.5)}


def test_fits_that_agree_say_so_in_one_line(auto):
    text = bl.compare("mpg ~ horsepower", auto).explain()
    assert text.startswith("The two fits agree") and "\n" not in text


def test_the_table_sets_the_two_fits_side_by_side(mtcars):
    fit, posterior = bl.ols(FORMULA, mtcars), bl.bayes(FORMULA, mtcars, priors=PRIOR)
    table = bl.compare(fit, posterior).table()
    widths = [result.interval().diff(axis=1).upper for result in (fit, posterior)]
    assert_allclose(table["shift"], (posterior.coef - fit.coef) / fit.se)
    assert_allclose(table.width_ratio, widths[1] / widths[0])
    assert table.prob_sign["am"] == pytest.approx(posterior.prob("am < 0"))
    assert table.equals(bl.compare(FORMULA, mtcars, priors=PRIOR).table())


def test_one_terms_prior_is_named_when_it_moves_another(mtcars):
    both = bl.compare(FORMULA, mtcars, priors=PRIOR | {"hp": bl.Normal(0, 5)})
    [sentence] = [line for line in both.explain().splitlines() if "am moves" in line]
    assert both.ols.coef["am"] > 2 > 0 > both.bayes.coef["am"]
    assert "changes sign" in sentence and "prior on wt" in sentence and "on hp" not in sentence


def test_a_conflict_that_inflates_sigma_is_blamed_for_other_widths(mtcars):
    text = bl.compare("mpg ~ wt + hp", mtcars, priors={"Intercept": bl.Normal(20, 2)}).explain()
    assert text.count("prior on Intercept") == 1 and "It takes σ from" in text
    assert "other slopes" not in text and text.splitlines()[-1].startswith("Rely on least squares")
    text = bl.compare("mpg ~ wt + hp", mtcars, sigma=bl.Exponential(mean=0.05)).explain()
    assert "prior on σ" in text and "few rows" not in text


@pytest.mark.parametrize("seed", range(25))
def test_a_cause_is_named_only_if_taking_it_away_helps(seed):
    random = np.random.default_rng(seed)
    data = pd.DataFrame(random.normal(size=(random.integers(8, 60), 3)), columns=list("yab"))
    priors = {
        name: bl.Normal(random.normal(), random.lognormal(-1)) for name in ("Intercept", *"ab")
    }
    sigma = bl.HalfNormal(random.lognormal())

    def gaps(priors, sigma):
        table = bl.compare("y ~ a + b", data, priors=priors, sigma=sigma).table()
        return np.abs([table["shift"], np.log(table.width_ratio)])

    text = bl.compare("y ~ a + b", data, priors=priors, sigma=sigma).explain()
    whole = gaps(priors, sigma)
    matters = whole > np.array([[0.2], [np.log(1.1)]])
    for name in priors:
        relief = 1 - gaps(priors | {name: bl.Flat()}, sigma) / whole
        assert text.count(f"prior on {name},") == (relief[matters] > 1 / 3).any()
    assert "Rely on" in text.splitlines()[-1]


def noisy(kind):
    random = np.random.default_rng(0)
    x, e = random.normal(size=(2, 200))
    e = e * np.exp(x) if kind == "spread" else e + 30 * (x > 1.6)
    return pd.DataFrame({"x": x, "y": x + e})


def test_robust_errors_are_named():
    data = noisy("spread")
    text = bl.compare(bl.ols("y ~ x", data, se="HC3"), bl.bayes("y ~ x", data)).explain()
    assert (
        "HC3 in least squares" in text and "Rely on least squares" in text and "prior" not in text
    )
    assert bl.compare("y ~ x", data, se="HC3").explain().startswith("The two fits agree")


def test_few_rows_are_named(eight):
    text = bl.compare("y ~ x", eight[:3]).explain()
    assert "few rows" in text and "1 row to spare" in text


def test_the_noise_model_is_named():
    text = bl.compare("y ~ x", noisy("outliers"), noise="student").explain()
    assert "x moves" in text and "Student-t noise" in text and "prior" not in text


def test_monte_carlo_error_is_named(auto):
    with pytest.warns(bl.BayeslinWarning):
        both = bl.compare("mpg ~ horsepower + weight", auto, engine="pymc", draws=10, chains=2)
    assert "Monte Carlo error from 20 draws" in both.explain() and "prior" not in both.explain()


def test_fits_of_different_models_are_refused(auto):
    fit = bl.ols("mpg ~ weight", auto)
    with pytest.raises(bl.BayeslinError, match=r"different terms \(year\)"):
        bl.compare(fit, bl.bayes("mpg ~ weight + year", auto))
    with pytest.raises(bl.BayeslinError, match="different rows"):
        bl.compare(bl.ols("mpg ~ weight", auto[1:]), bl.bayes("mpg ~ weight", auto[:-1]))
    with pytest.raises(bl.BayeslinError, match="different rows or weights"):
        bl.compare(fit, bl.bayes("mpg ~ weight", auto, weights="year"))
    with pytest.raises(bl.BayeslinError, match="one fit from ols and one from bayes"):
        bl.compare(fit, fit)


def test_sensitivity_matches_refits_and_finds_where_a_sign_tips(mtcars):
    def refit(scale):
        priors = {"*": bl.Normal(0, 10 * scale), "wt": bl.Normal(-6, 0.5 * scale)}
        return bl.bayes(FORMULA, mtcars, priors=priors | {"Intercept": bl.Flat()})

    sensitivity = refit(1).sensitivity()
    assert_allclose(sensitivity.table().xs(4.0, level="scale").value, refit(4).coef)
    [scale] = sensitivity.tipping_points.query("term == 'am' and 1 < scale < 3").scale
    assert refit(0.98 * scale).coef["am"] < 0 < refit(1.02 * scale).coef["am"]
    assert len(sensitivity.conflicts) == 1 and "prior on wt conflicts" in str(sensitivity)


def test_conflicts_are_found_only_where_they_exist(mtcars):
    assert not bl.bayes(FORMULA, mtcars).sensitivity().conflicts
    [conflict] = bl.bayes(FORMULA, mtcars, sigma=bl.HalfNormal(0.3)).sensitivity().conflicts
    assert "prior on σ" in conflict
