"""Posteriors that make least squares' allowance, and sampling weights."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayeslin as bl
from tests.conftest import ROOT

FORMULA = "mpg ~ wt + hp"
ALLOWANCES = [
    {"se": "HC3"},
    {"se": "HAC"},
    {"lags": 3},
    {"cluster": "g"},
    {"cluster": "g", "se": "CR1"},
    {"sampling_weights": "carb"},
    {"sampling_weights": "carb", "cluster": "g"},
]


@pytest.fixture
def cars(mtcars):
    return mtcars.assign(g=mtcars.index % 9)


@pytest.mark.parametrize("options", ALLOWANCES, ids=str)
def test_under_the_reference_prior_it_is_least_squares(options, cars, tmp_path):
    both = bl.compare(FORMULA, cars, priors="reference", draws=10_000, **options)
    fit, post = both.ols, both.bayes
    assert_allclose(post.interval(0.8), fit.interval(0.8), rtol=1e-7)
    assert_allclose(post.predict(cars[:5]) * 1.0, fit.predict(cars[:5]) * 1.0, rtol=1e-7)
    assert_allclose(post.table().prob_positive["hp"], fit.p["hp"] / 2, rtol=1e-6)
    assert_allclose((post.draws < post.interval().upper).mean(), 0.975, atol=0.004)
    bl.save(both, tmp_path / "model")
    again = bl.load(tmp_path / "model")
    assert str(again) == str(both) and again.bayes.predict(cars).equals(post.predict(cars))


@pytest.mark.parametrize("prior", [bl.Normal(-3, 0.5), bl.Laplace(-3, 0.5)], ids=repr)
def test_it_is_the_prior_times_students_t(prior, cars, tmp_path):
    fit = bl.ols(FORMULA, cars, cluster="g", se="CR1")
    priors = {"wt": prior, "hp": bl.Flat(), "Intercept": bl.Flat()}
    post = bl.bayes(FORMULA, cars, cluster="g", se="CR1", priors=priors)
    grid = np.linspace(-12, 6, 20_001)
    density = stats.t(8, fit.coef["wt"], fit.se["wt"]).pdf(grid) * prior.distribution(stats).pdf(
        grid
    )
    mean = np.average(grid, weights=density)
    sd = np.average((grid - mean) ** 2, weights=density) ** 0.5
    assert_allclose(
        [post.coef["wt"], post.sd["wt"]], [mean, sd], atol=1e-6 if post.engine == "exact" else 0.03
    )
    assert_allclose(post.draws.wt.mean(), mean, atol=0.03)
    bl.report(post, tmp_path / "report.txt")
    bl.save(post, tmp_path / "model")
    assert bl.load(tmp_path / "model").table().equals(post.table())
    assert np.isfinite(post.to_pymc().point_logps()["likelihood"]) and post.to_arviz()


def test_what_one_cluster_decides_has_no_interval(cars):
    for formula, lost in {
        "mpg ~ wt + I(g == 0)": 1,
        "mpg ~ wt + I(g > 0)": 2,
        "mpg ~ wt + C(g)": 9,
    }.items():
        for se in (None, "CR1"):
            with pytest.warns(bl.BayeslinWarning, match="rests on a single cluster"):
                table = bl.compare(formula, cars, cluster="g", se=se).table()
            assert table.ols_se.isna().sum() == table.bayes_lower.isna().sum() == lost
            assert table.loc["wt"].notna().all()


def test_sampling_weights_against_r(cars):
    expected = json.loads((ROOT / "tests" / "r" / "survey.json").read_text())
    cars["w"] = cars.carb * 1000
    assert_allclose(bl.ols(FORMULA, cars, sampling_weights="w", se="HC1").se, expected["HC1"])
    assert_allclose(bl.ols(FORMULA, cars, sampling_weights="w").se, expected["HC3"])
    fit = bl.ols(FORMULA, cars, sampling_weights="w", cluster="g")
    assert_allclose([fit.se, fit.p], [expected["CR2"], expected["p"]])
    assert_allclose(fit.test("wt, hp")[["f", "df_resid"]], expected["joint"])
    assert fit.sigma**2 == pytest.approx(np.average(fit.residuals**2, weights=cars.w) * 32 / 29)
    assert "sampling weights (w)" in str(fit) and "Sampling weights (w)" in str(bl.table([fit]))
    assert "precision weights (w)" in str(bl.bayes(FORMULA, cars, weights="w"))


def test_effects_are_averaged_over_the_population(cars):
    fit = bl.ols("mpg ~ wt * hp", cars, sampling_weights="carb")
    expected = fit.coef["wt"] + fit.coef["wt:hp"] * np.average(cars.hp, weights=cars.carb)
    assert_allclose([fit.slope("wt").value, fit.slope("wt", data=cars).value], expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sampling_weights": "carb", "se": "classical"}, "wrong for sampling weights"),
        ({"sampling_weights": "carb", "weights": "gear"}, "not both"),
        ({"cluster": "g", "noise": "student"}, "one or the other"),
    ],
)
def test_options_that_clash(options, message, cars):
    for fit in (bl.bayes, bl.compare):
        with pytest.raises(bl.BayeslinError, match=message):
            fit(FORMULA, cars, **options)


@pytest.mark.filterwarnings("ignore")
def test_an_indefinite_covariance_keeps_each_coefficients_interval():
    random, (g, h) = np.random.default_rng(0), np.divmod(np.arange(108), 9)
    X, y = random.normal(size=(108, 9)), random.normal(size=108)
    both = bl.compare(X, y, se="CR1", cluster=[g, h], priors="reference")
    assert np.linalg.eigvalsh(both.ols.cov.dropna(how="all").dropna(axis=1))[0] < 0
    np.testing.assert_allclose(both.bayes.interval(), both.ols.interval(), rtol=1e-6)
