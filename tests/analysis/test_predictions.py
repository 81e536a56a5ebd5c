"""Predictions and their intervals."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import bayeslin as bl
from tests.least_squares.oracles import close, small_blocks, table

BOUNDS = ["value", "mean_lower", "mean_upper", "lower", "upper"]


def test_auto_at_horsepower_98(auto):
    formula = "mpg ~ horsepower"
    for fit in (bl.ols(formula, auto), bl.bayes(formula, auto, priors="reference")):
        predicted = fit.predict({"horsepower": [98]}).iloc[0]
        close(predicted[BOUNDS], [24.46708, 23.97308, 24.96108, 14.8094, 34.12476], 0, 5e-6)
        assert not predicted.extrapolated


@pytest.mark.parametrize("formula", ["y ~ x * many", "y ~ 0 + x + z", "y ~ 0 + a + np.log(x)"])
def test_weighted_against_statsmodels(formula):
    data = table()
    expected = smf.wls(formula, data, weights=data.w).fit()
    with small_blocks():
        fit = bl.ols(formula, data, weights="w")
        cases = [
            (fit.predict(level=0.9), data.w),
            (fit.predict(data, 0.9, weights=data.x), data.x),
            (fit.predict(data, 0.9), data.w.mean() * np.ones(150)),
        ]
    for predicted, weights in cases:
        frame = expected.get_prediction(data, weights=weights).summary_frame(0.1)
        close(predicted[BOUNDS], frame.drop(columns="mean_se"))
        assert not predicted.extrapolated.any()
    assert "mean weight" in predicted.attrs["notes"][0]
    close(bl.ols(formula, data, weights=data.w * 1e6).predict(data, 0.9), predicted)


@pytest.mark.parametrize("fit_with", [bl.ols, bl.bayes, bl.ridge])
def test_rows_beyond_the_range_or_off_the_ridge_are_flagged(fit_with):
    data = table().assign(z=lambda d: d.x + d.z / 10)
    new = pd.DataFrame({"x": [3, 5.1, 1.5, 4.5], "z": [3, 5.1, 4.5, 4.5]})
    flags = [False, True, True, False]
    assert fit_with("y ~ x + z", data).predict(new).extrapolated.tolist() == flags
    assert fit_with(data[["x", "z"]], data.y).predict(new).extrapolated.tolist() == flags


def test_one_row_out_for_each_row_in(eight):
    fit = bl.ols("y ~ x + g", eight)
    new = pd.DataFrame({"g": ["d", None, "a"], "x": [8, 1, np.nan]}, index=["p", "q", "r"])
    close(fit.predict(new).value, pd.Series([fit.fitted[7], np.nan, np.nan], new.index))
    assert fit.predict(new[1:]).value.isna().all()
    assert fit.predict(new[:0]).shape == (0, 6)
    with pytest.raises(bl.BayeslinError, match="'e'"):
        fit.predict({"x": [1], "g": ["e"]})


def test_transforms_are_frozen(eight):
    fit = bl.ols("y ~ x + I(center(x)*center(x))", eight)
    close(fit.predict(eight[6:]).value, [11.96428571, 14.08333333])
    predicted = bl.ols("y ~ bs(x, df=4)", eight).predict({"x": [9]})
    close(predicted.value, 18.24991621)
    assert predicted.extrapolated.all()


@pytest.mark.parametrize("fit_with", [bl.ols, bl.bayes])
def test_a_row_that_breaks_an_alias_is_not_estimable(eight, fit_with):
    fit = fit_with("y ~ x + z + s", eight.assign(s=eight.x + eight.z))
    with pytest.warns(bl.BayeslinWarning, match="not estimable for 1 row"):
        predicted = fit.predict({"x": [1, 1], "z": [1, 1], "s": [2, 10]})[BOUNDS]
    close(predicted[:1], fit_with("y ~ x + z", eight).predict({"x": [1], "z": [1]})[BOUNDS])
    assert predicted[1:].isna().all(axis=None)


def test_the_scale_is_named_and_an_offset_is_added(eight):
    predicted = bl.ols("log(y) ~ x + offset(z)", eight).predict(eight)
    expected = smf.ols("I(np.log(y) - z) ~ x", eight).fit().get_prediction().summary_frame()
    close(predicted[BOUNDS], expected.drop(columns="mean_se").add(eight.z, axis=0))
    assert "log(y)" in str(predicted)


@pytest.mark.parametrize("fit_with", [bl.ols, bl.bayes])
def test_intervals_cover(fit_with):
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        x, w = rng.normal(size=(40, 2)), rng.uniform(0.1, 3, 40)
        mean = x @ [1, -1]
        y = mean + rng.normal(size=40) / np.sqrt(w)
        new = fit_with(x[:10], y[:10], weights=w[:10]).predict(x[10:], weights=w[10:])
        inner = (new.mean_lower < mean[10:]) & (mean[10:] < new.mean_upper)
        covered.append([inner.mean(), ((new.lower < y[10:]) & (y[10:] < new.upper)).mean()])
    close(np.mean(covered, axis=0), 0.95, 0, 0.03)
