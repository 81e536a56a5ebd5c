"""The minimum-norm solution, against NumPy's pseudo-inverse on centred data."""

import tracemalloc

import numpy as np
import pytest

import bayeslin as bl
from tests.least_squares.oracles import close, matrices, table

saturated = pytest.mark.filterwarnings("ignore:There are no more rows")


def minimum_norm(x, y, w=None):
    w = np.ones(len(y)) if w is None else w
    x_mean, y_mean, root = w @ x / w.sum(), w @ y / w.sum(), np.sqrt(w)
    slopes = np.linalg.pinv((x - x_mean) * root[:, None], rcond=1e-12) @ ((y - y_mean) * root)
    return np.append(y_mean - x_mean @ slopes, slopes)


def test_only_what_is_estimable_has_an_error(eight):
    data = eight.assign(s=eight.x + eight.z)
    fit = bl.ols("y ~ x + z + s", data, singular="pinv")
    close(fit.coef, [1.073286052, 1.03821907, -0.5250197006, 0.5131993696])
    assert fit.se.isna().tolist() == [False, True, True, True]
    expected = bl.ols("y ~ x + z", data).table()
    close(
        fit.estimate("x + s"), expected.loc["x", ["coef", "se", "lower", "upper", "p"]].to_numpy()
    )
    close(fit.test("z + s").p, expected.p["z"])
    with pytest.raises(bl.BayeslinError, match="cannot be tested"):
        fit.test("x")
    with pytest.warns(bl.BayeslinWarning, match="no interval"):
        close(fit.estimate("x")[:2], [1.03821907, np.nan])
    predicted = fit.predict({"x": [4, 4], "z": [4, 4], "s": [8, 10]})
    close(predicted.value, [fit.coef @ [1, 4, 4, s] for s in (8, 10)])
    assert predicted.lower.isna().tolist() == predicted.extrapolated.tolist() == [False, True]
    assert "not estimable for 1 row" in predicted.attrs["notes"][-1]


@saturated
@pytest.mark.parametrize("shape", [(50, 8, 5), (20, 60, 20), (30, 400, 30), (30, 400, 7)])
@pytest.mark.parametrize("weighted", [False, True])
def test_against_numpy(shape, weighted):
    rng, (n, p, rank) = np.random.default_rng(0), shape
    x, y = rng.normal(size=(n, rank)) @ rng.normal(size=(rank, p)) + 5, rng.normal(size=n)
    x[:, 2] = 3
    w = rng.uniform(0.2, 3, n) if weighted else None
    close(bl.ols(x, y, weights=w, singular="pinv").coef, minimum_norm(x, y, w))
    if not weighted:
        close(bl.ols(x, y, False, singular="pinv").coef, np.linalg.pinv(x, rcond=1e-12) @ y)


@saturated
@pytest.mark.parametrize("width", [200, 1000])
@pytest.mark.parametrize("noise", [1e-6, 0])
def test_neighbouring_columns_that_are_nearly_alike(width, noise):
    """As in spectra: the first columns span the rows badly, though all together span them well."""
    rng = np.random.default_rng(0)
    waves = np.cos(np.outer(np.arange(40), np.linspace(0, np.pi, width)))
    x = rng.normal(size=(30, 40)) @ waves + noise * rng.normal(size=(30, width))
    y = rng.normal(size=30)
    fit, expected, new = bl.ols(x, y, singular="pinv"), minimum_norm(x, y), x + x[::-1] ** 2
    close(fit.coef, expected)
    close(fit.predict(new).value, expected[0] + new @ expected[1:])
    close(bl.ols(x, y, False, singular="pinv").coef, np.linalg.pinv(x) @ y)


def test_an_empty_cell_and_no_intercept():
    data = table().query("not (a == 'a' and b == 'q')")
    x, y = matrices("y ~ a * b", data)
    close(bl.ols("y ~ a * b", data, singular="pinv").coef, minimum_norm(x[:, 1:], y))
    x, y = matrices("y ~ 0 + a:b", data)
    close(bl.ols("y ~ 0 + a:b", data, singular="pinv").coef, np.linalg.pinv(x) @ y)


@saturated
def test_very_wide_data_need_no_square_matrix():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(200, 20_000)), rng.normal(size=200)
    tracemalloc.start()
    fit, ridge = bl.ols(x, y, singular="pinv"), bl.ridge(x, y, standardize=False)
    tables = fit.table(), ridge.table(), fit.predict(x[:3]), ridge.predict(x[:3])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 15 * x.nbytes  # the square matrix is 100 times X
    centred = x - x.mean(axis=0)
    kernel = centred @ centred.T
    close(tables[0].coef[1:], np.linalg.lstsq(kernel, y, 1e-10)[0] @ centred)
    close(tables[1].coef[1:], np.linalg.solve(kernel + ridge.penalty * np.eye(200), y) @ centred)
    close(tables[2].value, y[:3])
