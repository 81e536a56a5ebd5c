"""Ranking by leave-one-out, against refits, and Bayes factors against quadrature."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import integrate, stats

import bayeslin as bl
from tests.least_squares.oracles import close, loo_squares, matrices, repeated, small_blocks, table


def loo_densities(formula, data, weights=None):
    """Student's t about each refit."""
    (x, y), w = matrices(formula, data), np.ones(len(data)) if weights is None else weights
    densities = []
    for i, v in enumerate(np.asarray(w) * (1 - np.eye(len(y)))):
        inverse, df = np.linalg.inv(x.T * v @ x), len(y) - 1 - x.shape[1]
        coef = inverse @ (x.T * v @ y)
        scale = np.sqrt(v @ (y - x @ coef) ** 2 / df * (1 / w[i] + x[i] @ inverse @ x[i]))
        densities.append(stats.t.logpdf(y[i], df, x[i] @ coef, scale))
    return np.array(densities)


def test_least_squares_by_squared_error():
    data, formulas = table(), ["y ~ x", "y ~ x + firm", "y ~ x + many"]
    with small_blocks():
        ranked = bl.rank_models({f: bl.ols(f, data, weights="w") for f in formulas})
    squares = {f: loo_squares(*matrices(f, data), data.w) for f in formulas}
    assert ranked.index.tolist() == sorted(formulas, key=lambda f: squares[f].mean())
    for formula, own in squares.items():
        fit, gap = smf.wls(formula, data, weights=data.w).fit(), own - squares[ranked.index[0]]
        expected = [own.mean(), stats.sem(own), gap.mean(), stats.sem(gap), fit.aic, fit.bic]
        close(ranked.loc[formula], expected)


def test_ridge_beside_least_squares():
    ridge = bl.ridge("y ~ x * many", table(), weights="w")
    fit = bl.ols("y ~ x * many", table(), weights="w")
    ranked = bl.rank_models({"ols": fit, "ridge": ridge})
    assert ranked.index[0] == "ridge"
    close(ranked.loo_mse["ridge"], ridge.loo_mse)
    with pytest.raises(bl.BayeslinError, match="ridge"):
        bl.rank_models({"ridge": ridge, "posterior": bl.bayes("y ~ x", table())})


@pytest.mark.parametrize("priors", [None, "reference"])
@pytest.mark.parametrize(
    ("response", "derivative"),
    [("np.log(mpg)", lambda y: 1 / y), ("I(100/mpg)", lambda y: 100 / y**2)],
)
def test_the_jacobian_puts_responses_on_one_scale(mtcars, priors, response, derivative):
    formulas = {"plain": "mpg ~ wt", "changed": f"{response} ~ wt"}
    ranked = bl.rank_models(
        {
            name: bl.bayes(f, mtcars, priors=priors) if priors else bl.ols(f, mtcars)
            for name, f in formulas.items()
        }
    )
    jacobians = np.log(derivative(mtcars.mpg))
    plain = loo_densities(formulas["plain"], mtcars)
    changed = loo_densities(formulas["changed"], mtcars) + jacobians
    assert ranked.index.tolist() == ["changed", "plain"]
    close(ranked.elpd_loo, [changed.sum(), plain.sum()])
    gap = plain - changed
    close(ranked.loc["plain", ["diff", "diff_se"]], [gap.sum(), 32 * stats.sem(gap)])
    if not priors:
        close(
            ranked.aic["changed"],
            smf.ols(formulas["changed"], mtcars).fit().aic - 2 * jacobians.sum(),
        )


def test_rescaling_the_response_changes_no_figure(mtcars):
    ranked = bl.rank_models(
        {y: bl.ols(f"{y} ~ wt", mtcars) for y in ("mpg", "scale(mpg)", "I(-mpg/3)")}
    )
    close(ranked, [ranked.iloc[0]] * 3, atol=1e-10)


def test_different_weights_are_ranked_by_density(mtcars):
    weights = {"rising": np.arange(1.0, 33), "falling": np.arange(32.0, 0, -1)}
    ranked = bl.rank_models({k: bl.ols("mpg ~ wt", mtcars, weights=w) for k, w in weights.items()})
    for name, w in weights.items():
        close(ranked.elpd_loo[name], loo_densities("mpg ~ wt", mtcars, w).sum())


def test_counts_are_repeated_rows(mtcars):
    def ranked(data, **options):
        return bl.rank_models(
            {f: bl.ols(f, data, **options) for f in ("mpg ~ wt", "log(mpg) ~ hp")}
        )

    close(ranked(mtcars, counts="carb"), ranked(repeated(mtcars, mtcars.carb)))


def test_the_only_row_of_a_level_decides_nothing():
    data, formulas = table(), ["y ~ x + firm", "y ~ x"]
    data.loc[7, "firm"] = "rare"
    with pytest.warns(bl.BayeslinWarning, match="leave out 1 row"):
        ranked = bl.rank_models({f: bl.ols(f, data) for f in reversed(formulas)})
    assert ranked.index.tolist() == formulas
    close(ranked.loo_mse, [np.delete(loo_squares(*matrices(f, data)), 7).mean() for f in formulas])


@pytest.mark.filterwarnings("ignore:There are no more rows")
def test_a_saturated_model_comes_last(eight):
    with pytest.warns(bl.BayeslinWarning, match="saturated cannot predict"):
        ranked = bl.rank_models(
            {"saturated": bl.ols("y ~ C(x)", eight), "line": bl.ols("y ~ x", eight)}
        )
    close(ranked.loo_mse, [loo_squares(*matrices("y ~ x", eight)).mean(), np.nan])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("z ~ x", "different responses"),
        ("I(y/x) ~ z", "different responses"),
        *(
            (f"{y} ~ x", "one-to-one")
            for y in ("abs(y - 6)", "I((y - 6)**2)", "floor(y/2)", "sqrt(y - 3)")
        ),
    ],
)
def test_responses_that_cannot_be_compared(eight, formula, message):
    with pytest.raises(bl.BayeslinError, match=message):
        bl.rank_models({"plain": bl.ols("y ~ x", eight), "other": bl.ols(formula, eight)})


def test_different_rows_are_refused(mtcars):
    fit = bl.ols("mpg ~ wt", mtcars)
    for other in (mtcars[1:], mtcars[::-1]):
        with pytest.raises(bl.BayeslinError, match="different rows"):
            bl.rank_models({"one": fit, "other": bl.ols("mpg ~ hp", other)})
    mtcars.loc[0, "wt"] = mtcars.loc[1, "qsec"] = np.nan  # these two cars have the same mpg
    fit = bl.ols("mpg ~ wt", mtcars)
    with pytest.raises(bl.BayeslinError, match="different rows"):
        bl.rank_models({"one": fit, "other": bl.ols("mpg ~ qsec", mtcars)})
    assert len(bl.rank_models({"one": fit, "other": bl.ols("mpg ~ hp", mtcars[1:])})) == 2


def test_bayes_factors_under_stated_priors(mtcars):
    formulas = ["mpg ~ wt + hp", "mpg ~ wt"]
    priors = {"*": bl.Normal(0, 3), "Intercept": bl.Normal(0, 40)}

    def evidence(formula):
        x, y = matrices(formula, mtcars)
        values, vectors = np.linalg.eigh(x * np.append(1600, [9] * (x.shape[1] - 1)) @ x.T)

        def density(sigma):
            logs = stats.norm.logpdf(y @ vectors, 0, np.sqrt(values + sigma**2))
            return np.exp(logs.sum()) * stats.halfnorm.pdf(sigma, scale=5)

        return integrate.fixed_quad(np.vectorize(density), 1, 12, n=80)[0]

    posteriors = {f: bl.bayes(f, mtcars, priors=priors, sigma=bl.HalfNormal(5)) for f in formulas}
    factors = bl.rank_models(posteriors).bayes_factor
    close(factors[formulas], [1, evidence(formulas[1]) / evidence(formulas[0])])


def test_bayes_factors_under_a_preset_are_a_range_on_request(mtcars):
    posteriors = {f: bl.bayes(f, mtcars) for f in ("mpg ~ wt + hp", "mpg ~ wt")}
    assert not any("bayes_factor" in name for name in bl.rank_models(posteriors))
    other = bl.rank_models(posteriors, bayes_factors=True).loc["mpg ~ wt"]
    own = np.exp(np.diff([post.log_evidence for post in posteriors.values()])).item()
    assert other.bayes_factor_low < own < other.bayes_factor_high
    with pytest.raises(bl.BayeslinError, match="proper"):
        flat = bl.bayes("mpg ~ hp", mtcars, priors="reference")
        bl.rank_models(posteriors | {"flat": flat}, bayes_factors=True)


def survey(n=400):
    """Most of the sample follows x, and most of the population z."""
    random = np.random.default_rng(3)
    data = pd.DataFrame(random.normal(size=(n, 3)), columns=["x", "z", "e"])
    data["w"] = np.where(np.arange(n) % 4, 1.0, 20.0)
    return data.assign(y=np.where(data.w > 1, data.z, data.x) + data.e / 2)


@pytest.mark.parametrize("outlier", [0, 15])
def test_densities_under_sampling_weights_are_the_populations(outlier):
    data = survey()
    data.loc[1, "y"] += outlier
    data.loc[0, "y"] += outlier / 4
    w = data.w.to_numpy() / data.w.mean()
    options = {"sampling_weights": "w", "priors": "reference"}
    fits = {f: bl.bayes(f, data, **options) for f in ("y ~ x", "y ~ z")}
    ranked = bl.rank_models(fits)
    assert ranked.index.tolist() == ["y ~ z", "y ~ x"]
    for formula, fit in fits.items():
        (x, y), logs = matrices(formula, data), []
        for i, v in enumerate(w * (1 - np.eye(len(y)))):
            inverse, df = np.linalg.inv(x.T * v @ x), v.sum() - 2
            errors = y - x @ inverse @ (x.T * v @ y)
            scale = np.sqrt(v @ errors**2 / df * (1 + x[i] @ inverse @ x[i]))
            logs.append(stats.t.logpdf(errors[i], df, 0, scale))
        assert fit.loo().elpd == pytest.approx(w @ logs, abs=0.01)
        close(ranked.loc[formula, ["elpd_loo", "se"]], [fit.loo().elpd, fit.loo().se])


def test_held_out_error_is_the_weighted_mean_over_the_rows_scored():
    data = survey().assign(t=np.arange(400), w=np.linspace(1, 30, 400))
    found = bl.cross_validate("y ~ x", data, folds=3, order="t", sampling_weights="w")
    fits = (smf.wls("y ~ x", data[:end], weights=data.w[:end]).fit() for end in (100, 200, 300))
    predicted = pd.concat(fit.predict(data[int(fit.nobs) :][:100]) for fit in fits)
    close(found.mse, np.average((data.y[100:] - predicted) ** 2, weights=data.w[100:]))


def test_absorbed_effects_under_sampling_weights_score_as_their_dummies():
    data, options = survey().assign(g=np.arange(400) % 21), {"sampling_weights": "w"}
    fits = [bl.bayes(f, data, priors="reference", **options) for f in ("y ~ z | g", "y ~ z + C(g)")]
    np.testing.assert_allclose(*(fit.loo().pointwise for fit in fits), rtol=1e-6)


def test_uneven_sampling_weights_are_not_noise_in_the_score():
    data = survey()
    w = data.w.to_numpy() / data.w.mean()
    squares = np.asarray(loo_squares(*matrices("y ~ x", data), data.w)) / w
    expected = stats.sem(w * (squares - np.average(squares, weights=w)))
    close(bl.cross_validate("y ~ x", data, folds="loo", sampling_weights="w").se, expected)
    fits = {f: bl.ols(f, data, sampling_weights="w") for f in ("y ~ x", "y ~ z")}
    close(bl.rank_models(fits).loc["y ~ x", "se"], expected)
