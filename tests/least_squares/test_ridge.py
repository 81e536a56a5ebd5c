"""Ridge, against scikit-learn, brute-force refits and the closed form of its posterior."""

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import Ridge

import bayeslin as bl
from tests.least_squares.oracles import close, matrices, repeated, small_blocks, table

SHAPES = pytest.mark.parametrize(("n", "p"), [(40, 5), (15, 30), (12, 320)])


def arrays(n, p):
    rng = np.random.default_rng(p)
    x = rng.normal(2, size=(n, p)) * rng.uniform(0.1, 10, p)
    x[:, 3] = x[:, 0] - x[:, 1]
    w = rng.uniform(0.3, 3, n)
    return x, x[:, 0] + rng.normal(5, size=n), w / w.mean()


def penalised(x, w, intercept, standardize):
    """The design, and the matrix of a penalty of 1."""
    variances = w @ (x - intercept * w @ x / len(x)) ** 2 / len(x)
    diagonal = np.append(0, variances if standardize else np.ones(x.shape[1]))
    first = 1 - intercept
    return np.column_stack([np.ones(len(x)), x])[:, first:], np.diag(diagonal[first:])


@SHAPES
@pytest.mark.parametrize("intercept", [True, False])
def test_against_scikit_learn(n, p, intercept):
    x, y, w = arrays(n, p)
    fit = bl.ridge(x, y, intercept, penalty=3, standardize=False, weights=7 * w)
    expected = Ridge(3, fit_intercept=intercept, solver="svd").fit(x, y, w)
    close(fit.coef, np.append(expected.intercept_, expected.coef_)[1 - intercept :])
    close(fit.predict(x[:4] + 1).value, expected.predict(x[:4] + 1))
    close(fit.residuals, y - expected.predict(x), atol=1e-10)


@SHAPES
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("standardize", [True, False])
def test_against_the_closed_form_and_refits(n, p, intercept, standardize):
    x, y, w = arrays(n, p)
    fit = bl.ridge(x, y, intercept, penalty=2.5, standardize=standardize, weights=w)
    z, penalty = penalised(x, w, intercept, standardize)
    stacked = np.linalg.pinv(np.vstack([z * np.sqrt(w)[:, None], np.sqrt(2.5 * penalty)]))
    inverse, coef = stacked @ stacked.T, stacked[:, :n] @ (y * np.sqrt(w))
    variance = (w @ (y - z @ coef) ** 2 + 2.5 * coef @ penalty @ coef) / (n - intercept)
    close(fit.coef, coef)
    close(fit.cov, variance * inverse, atol=1e-10)
    close(fit.se**2, variance * inverse.diagonal())
    close(fit.effective_df, np.trace(z @ inverse @ z.T * w))
    new, predicted = np.append(1, x[0] + 1)[1 - intercept :], fit.predict(x[:1] + 1)
    scale = np.sqrt(variance * (1 + new @ inverse @ new))
    close(predicted.upper, stats.t.ppf(0.975, n - intercept, new @ coef, scale))
    without = w * (1 - np.eye(n))
    errors = [
        y[i] - z[i] @ np.linalg.solve(z.T * v @ z + 2.5 * penalty, z.T * v @ y)
        for i, v in enumerate(without)
    ]
    close(fit.loo_mse, w @ np.square(errors) / n)


@pytest.mark.parametrize("formula", ["y ~ many * x", "y ~ 0 + many + x"])
def test_factors_in_blocks(formula):
    x, y = matrices(formula, table())
    intercept = "0" not in formula
    with small_blocks():
        fit = bl.ridge(formula, table(), penalty=4)
    expected = bl.ridge(x[:, int(intercept) :], y, intercept, penalty=4)
    z, penalty = penalised(x[:, int(intercept) :], np.ones(150), intercept, True)
    hat = z @ np.linalg.solve(z.T @ z + 4 * penalty, z.T)
    close(fit.table(), expected.table())
    close(fit.predict().value, hat @ y)
    close(fit.loo_mse, np.mean(((y - hat @ y) / (1 - hat.diagonal())) ** 2))


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_the_search_suits_the_units(unit):
    x, y = matrices("y ~ x + z + w + a", table())
    fit = bl.ridge(x[:, 1:] * unit, y, standardize=False)
    nearby = [bl.ridge(x[:, 1:], y, penalty=a, standardize=False) for a in np.geomspace(1, 300, 15)]
    assert fit.loo_mse <= min(other.loo_mse for other in nearby) * (1 + 1e-6)
    assert fit.scores.loo_mse.idxmin() == fit.penalty
    close(fit.path.loc[fit.penalty], fit.coef)


@pytest.mark.parametrize("n", [3, 40])
def test_columns_of_very_different_sizes(n):
    x, y, _ = arrays(n, 5)
    x, units = x[:, :3], np.array([1e-6, 1e10, 1e-4])
    fit = bl.ridge(x * units, y, penalty=1e-10, standardize=False)
    z = np.column_stack([np.ones(n), x])
    coef = np.linalg.solve(z.T @ z + np.diag([0, *1e-10 / units**2]), z.T @ y)
    close(fit.coef * [1, *units], coef)


@pytest.mark.parametrize(("n", "p"), [(200, 50), (25, 100), (100, 400)])
@pytest.mark.parametrize("intercept", [True, False])
def test_overlapping_bumps(n, p, intercept):
    """Their singular values fall smoothly to rounding, so that no rank is the right one."""
    rng = np.random.default_rng(0)
    t = rng.uniform(size=n)
    x = np.exp(-50 * (t[:, None] - np.linspace(0, 1, p)) ** 2)
    y = np.sin(6 * t) + rng.normal(size=n) / 3
    options = {"penalty": 1, "standardize": False}
    fit = bl.ridge(x, y, intercept, **options)
    z, penalty = penalised(x, np.ones(n), intercept, False)
    solver = np.linalg.solve(z.T @ z + penalty, z.T)
    close(fit.coef, solver @ y, atol=1e-7)
    close(fit.loo_mse, np.mean(((y - z @ solver @ y) / (1 - np.diag(z @ solver))) ** 2), 1e-7)
    if p < 300:
        updated = bl.ridge(x[:15], y[:15], intercept, **options).update((x[15:], y[15:]))
        close(updated.coef, solver @ y, atol=1e-7)


def test_a_singular_design_with_large_factors_and_a_far_origin():
    near = table().assign(t=np.arange(150) % 11.0)
    formula = "y ~ many + t + I(t**2) + I(t + x) + x"
    data = near.assign(t=near.t + 2000, x=near.town)
    x, y = matrices(formula, data)
    with small_blocks():
        fit = bl.ridge(formula, data, penalty=0.5)
    standardised = stats.zscore(x[:, 1:])
    close(fit.fitted, Ridge(0.5).fit(standardised, y).predict(standardised))
    close(
        bl.ols(formula, data, singular="pinv", se="HC3").predict(),
        bl.ols(formula, data, se="HC3").predict(),
    )


def test_counts_are_repeated_rows():
    data, counts = table(), np.arange(150) % 3
    fit = bl.ridge("y ~ x + a", data, counts=counts)
    expected = bl.ridge("y ~ x + a", repeated(data, counts))
    close([fit.penalty, fit.loo_mse], [expected.penalty, expected.loo_mse])
    close(fit.table(), expected.table())


@pytest.mark.parametrize("offset", [0, 100])
def test_the_intercept_is_free(eight, offset):
    fit = bl.ridge("y ~ x", eight.assign(y=eight.y + offset), penalty=1, standardize=False)
    close(fit.coef["x"], 65 / 43)


def test_no_penalty_is_least_squares():
    fit, expected = bl.ridge("y ~ x + many", table(), penalty=0), bl.ols("y ~ x + many", table())
    close(fit.interval(), expected.interval())
    close([fit.sigma, fit.r2], [expected.sigma, expected.r2])


def test_a_constant_column_gets_no_slope(eight):
    fit, expected = bl.ridge("y ~ x + c", eight.assign(c=0.1)), bl.ridge("y ~ x", eight)
    close(fit.coef, [*expected.coef, 0])
    with pytest.raises(bl.BayeslinError, match="nothing for ridge"):
        bl.ridge("y ~ c", eight.assign(c=0.1))


def test_standard_errors_hold_under_the_equivalent_prior():
    rng, covered = np.random.default_rng(0), []
    for _ in range(150):
        x, slopes = rng.normal(size=(15, 20)), rng.normal(size=20) / 2
        fit = bl.ridge(x, x @ slopes + rng.normal(size=15), penalty=4, standardize=False)
        assert fit.interval().isna().all(axis=None)  # more columns than rows
        covered.append(np.abs(fit.coef[1:] - slopes) < stats.t.ppf(0.975, 14) * fit.se[1:])
    assert np.mean(covered) == pytest.approx(0.95, abs=0.02)
