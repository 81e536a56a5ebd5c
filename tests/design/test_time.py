"""Lags, differences and errors for rows in time order."""

from unittest.mock import patch

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st

import bayeslin as bl
from tests.least_squares.oracles import close, fold_scores, matrices, small_blocks

TIME = {"order": "t", "panel": "unit"}


def series(seed=0, units=5, periods=30, kept=1.0, rho=0.0):
    """A shuffled panel, with gaps unless all of it is kept."""
    rng = np.random.default_rng(seed)
    x, noise = rng.normal(size=(2, periods, units))
    for t in range(1, periods):
        x[t], noise[t] = x[t] + rho * x[t - 1], noise[t] + rho * noise[t - 1]
    t, unit = np.indices(x.shape).reshape(2, -1)
    data = pd.DataFrame({"t": t, "unit": unit, "x": x.ravel(), "y": (x + noise).ravel()})
    data["g"] = rng.choice(list("abc"), len(data))
    return data.sample(frac=kept, random_state=seed)


def earlier(data, name, k):
    """By a join, which knows nothing of the rows' order."""
    wanted = pd.MultiIndex.from_arrays([data.unit, data.t - k])
    return data.set_index(["unit", "t"])[name].reindex(wanted).to_numpy()


@given(st.integers(0, 10**6), st.sampled_from([1, 2, 3, -1]), st.sampled_from([1, 5, 0.25, 1 / 12]))
def test_a_lag_crosses_no_gap_and_no_edge(seed, k, step):
    data = series(seed, kept=0.85)
    data.loc[data.index[:4], "y"] = np.nan
    plain = data.assign(
        dy=data.y - earlier(data, "y", 1),
        a=np.exp(earlier(data, "x", k)),
        b=earlier(data, "x", 1) - earlier(data, "x", 3),
        c=earlier(data, "g", 1),
    )
    formula = f"diff(y) ~ lag(g) + lag(exp(x), {k}) + lag(diff(x, k=2))"
    with small_blocks():
        fit = bl.ols(formula, data.assign(t=1990 + step * data.t), **TIME)
    oracle = smf.ols("dy ~ c + a + b", plain).fit()
    close(fit.coef.values, oracle.params.values)
    close(fit.residuals, oracle.resid)


CALENDARS = {
    "1 month": pd.date_range("2020-01-01", periods=30, freq="MS"),
    "3 months": pd.date_range("2020-01-01", periods=30, freq="QE"),
    "12 months": pd.period_range("1990", periods=30, freq="Y"),
    "1 month in": pd.date_range("2020-01-01", periods=30, freq="BME"),
    "1 month in t": [100 * (2020 + m // 12) + m % 12 + 1 for m in range(30)],
    "1 business day": pd.bdate_range("2024-01-01", periods=30),
    "1 day": pd.date_range("2024-03-20", periods=30, tz="Europe/Berlin"),
    "1 day in": [int(f"{day:%Y%m%d}") for day in pd.date_range("2023-12-20", periods=30)],
    "7 days": pd.date_range("2024-01-03", periods=30, freq="7D"),
    "28 days": pd.date_range("2024-01-03", periods=30, freq="28D"),
    "1 hour": pd.date_range("2024-10-26 12:00", periods=30, freq="h", tz="Europe/Berlin"),
    "15 minutes": pd.timedelta_range(0, periods=30, freq="15min"),
}


@pytest.mark.parametrize("step", CALENDARS)
def test_calendars_have_regular_steps(step):
    data = series(kept=0.9)
    dated = data.assign(t=pd.Index(CALENDARS[step])[data.t])
    fit = bl.ols("y ~ lag(x) + lag(y, 2)", dated, **TIME)
    close(fit.table(), bl.ols("y ~ lag(x) + lag(y, 2)", data, **TIME).table())
    assert f"A lag is a step of {step}" in " ".join(fit.notes)


def test_new_rows_take_the_fit_s_step(tmp_path):
    data = series()
    bl.save(fit := bl.compare("y ~ lag(y) + x | unit", data, **TIME), tmp_path / "m")
    loaded = bl.load(tmp_path / "m").ols
    close(loaded.predict(data).value.dropna(), fit.ols.fitted)
    new = pd.DataFrame({"unit": 0, "t": [40, 42, 43], "x": 0, "y": [1, 2, np.nan]})
    assert loaded.predict(new[:2]).value.isna().all()
    ahead = 2 * loaded.coef["lag(y)"] + loaded.group_effects().value[0]
    close(loaded.predict(new).value, [np.nan, np.nan, ahead])


def test_every_source_and_every_way_to_give_the_order(tmp_path):
    data = series(kept=0.9)
    formula, options = "y ~ lag(x) + diff(x, 2):lag(g)", {"lags": 2, **TIME}
    fit = bl.ols(formula, data, **options)
    data[:70].to_parquet(tmp_path / "a.parquet", index=False)
    data[70:].to_parquet(tmp_path / "b.parquet", index=False)
    for source in (tmp_path, pl.from_pandas(data).lazy(), dd.from_pandas(data, 3)):
        with patch("bayeslin.io.origin.EAGER_BYTES", 0):
            other = bl.ols(formula, source, **options)
        close(other.table(), fit.table())
        close(other.slope("x", by="unit"), fit.slope("x", by="unit"))
    one = series(units=1).sort_values("t").set_index(CALENDARS["1 month"])
    wanted = bl.ols("y ~ lag(x)", one, order="t").table()
    for order in (True, one.index, one.t, one.t.tolist()):
        close(bl.ols("y ~ lag(x)", one, order=order, missing="raise").table(), wanted)


@pytest.mark.parametrize("errors", [{"se": "HAC"}, {"lags": 4}])
@pytest.mark.parametrize("periods", [24, 9000])
def test_hac_follows_the_order(errors, periods):
    data = series(units=1, periods=periods, rho=0.7)
    data = data.assign(day=pd.Timestamp("2000") + pd.to_timedelta(data.t, "D"), w=1 + data.t % 3)
    data.loc[data.index[3], "x"] = np.nan
    wanted = bl.ols("y ~ x + day", data.sort_values("t"), weights="w", **errors)
    with small_blocks(periods // 3):
        fit = bl.ols("y ~ x + day", data, order="day", weights="w", **errors)
    close(fit.table(), wanted.table())
    for name in ("autocorrelation", "shared trend"):
        close(fit.check()[name].size, wanted.check()[name].size)
    with pytest.raises(bl.BayeslinError, match="order='day'"):
        bl.ols("y ~ x + day", data, **errors)
    assert "order='day'" in bl.ols("y ~ x + day", data).check()["autocorrelation"].message


def test_driscoll_kraay():
    data = series(kept=0.8, rho=0.5).sort_values(["unit", "t"])
    options = {"time": data.t.to_numpy(), "maxlags": 3, "use_correction": "cluster"}
    oracle = smf.ols("y ~ x + g", data).fit(cov_type="hac-groupsum", cov_kwds=options)
    both = bl.compare("y ~ x + g", data.sample(frac=1, random_state=0), lags=3, **TIME)
    close(both.ols.se, oracle.bse)
    assert (both.ols.df == 29).all() and "Driscoll–Kraay" in str(both)


@pytest.mark.parametrize("periods", [3, 8])
def test_the_check_looks_within_each_series(periods):
    def found(rho):
        data = series(units=600, periods=periods, rho=rho)
        return bl.ols("y ~ x | unit + t", data, **TIME).check()["autocorrelation"]

    assert not found(0).problem and abs(found(0).size) < 0.05
    assert found(0.9).problem and "cluster='unit'" in found(0.9).remedy


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ lag(x)", {}, "needs order="),
        ("y ~ x", {"panel": "unit"}, "needs order="),
        ("y ~ x", {"order": "t"}, r"repeated in t, in row \d+ .*panel="),
        ("y ~ x", {"order": "t", "panel": "g"}, "repeated in t within a series"),
        ("y ~ lag(y)", {"order": "x"}, "regular times"),
        ("y ~ x", {"order": "g"}, "numbers or dates"),
        ("y ~ lag(center(x))", TIME, "innermost"),
        ("y ~ lag(x, 1.5)", TIME, "whole number"),
        ("y ~ x", TIME | {"lags": 30}, "30 periods"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(bl.BayeslinError, match=message):
        bl.ols(formula, series(), **options)


@pytest.mark.parametrize("suffix", ["", ".csv", ".parquet"])
def test_times_that_are_levels_too(suffix, tmp_path):
    data = series().assign(t=lambda d: pd.Timestamp("2024-03-01") + pd.to_timedelta(d.t, "h"))
    source = tmp_path / f"data{suffix}" if suffix else data
    getattr(data, f"to_{suffix[1:]}")(source) if suffix else None
    for limit in (1 << 25, 0):
        with (
            patch("bayeslin.io.origin.EAGER_BYTES", limit),
            patch("bayeslin.io.formats.KEPT_BYTES", limit),
        ):
            fit = bl.ols("y ~ lag(x) | unit + t", source, **TIME)
            close(fit.predict(source).value.dropna().values, fit.fitted.values)
            assert "2024-03-01" in bl.ols("y ~ C(t)", source, **TIME).coef.index[1]
    trending = bl.ols("y ~ x:t | t", data, **TIME)
    close(trending.predict(data).value, trending.fitted)


def test_awkward_orders():
    data = series()
    fit = bl.ols("y ~ diff(x)", data, **TIME)
    close(bl.ols("y ~ diff(x)", data.astype({"t": "category"}), **TIME).table(), fit.table())
    assert fit.predict(data[:0]).empty
    assert [axes.get_xlabel() for axes in fit.plot().axes] == ["diff(x)"]
    with pytest.raises(bl.BayeslinError, match="quarters"):
        bl.ols("y ~ diff(x)", data.assign(t=20001 + data.t // 4 * 10 + data.t % 4), **TIME)
    with pytest.raises(bl.BayeslinError, match="suggest a panel"):
        bl.ols("y ~ x | unit + t", data, se="HAC")
    with pytest.raises(bl.BayeslinError, match="weight of 0"):
        bl.anova(bl.ols("y ~ 1", data), fit)
    assert len(bl.anova(bl.ols("y ~ 1", data, weights=(data.t > 0) * 1), fit)) == 1


def test_folds_in_time_order():
    data = series(units=1, periods=60).assign(t=np.repeat(range(5), [2, 4, 8, 16, 30]))
    folds = np.clip(data.t - 2, 0, 2)
    scores = bl.cross_validate("y ~ x", data, order="t", folds=2)
    close([scores.mse, scores.se], fold_scores(*matrices("y ~ x", data), folds, in_order=True))
    with pytest.raises(bl.BayeslinError, match="need 6 distinct times, and there are 5"):
        bl.cross_validate("y ~ x", data, order="t", folds=5)
    data = series()
    lagged = bl.cross_validate("y ~ lag(x)", data, folds=3, **TIME)
    plain = data.assign(x=earlier(data, "x", 1))
    close(lagged.mse, bl.cross_validate("y ~ x", plain, folds=3, order="t").mse)


@pytest.mark.parametrize("spacing", ["MS", "ME", "QS", "YS", "WOM-2FRI", "28D", "B"])
def test_ar1_noise_steps_by_the_calendar(spacing):
    noise = np.diff(np.random.default_rng(0).normal(size=61))
    data = {"y": noise, "t": np.arange(60), "day": pd.date_range("1990", periods=60, freq=spacing)}
    by_date, by_count = (bl.gls("y ~ 1", data, order=name).noise_table() for name in ("day", "t"))
    np.testing.assert_allclose(by_date.value, by_count.value)


def test_monthly_series_may_start_on_different_days():
    unit, t = np.divmod(np.arange(240), 24)
    day = (np.datetime64("2020-01") + t).astype("M8[D]") + 3 * unit
    data = {"y": np.diff(np.random.default_rng(0).normal(size=241)), "t": t, "day": day, "u": unit}
    each = (bl.gls("y ~ 1", data, order=name, panel="u").noise_table() for name in ("day", "t"))
    np.testing.assert_allclose(*(table.value for table in each))
