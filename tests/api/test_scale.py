"""Files, lazy frames and Dask give the in-memory result, and new rows update a fit."""

import os
import tracemalloc

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import bayeslin as bl

FORMULA = "y ~ bs(x, df=5) + g + scale(drift) + poly(late, 2)"


def make_data(n=6000):
    """Sorted by x, drifting in scale, with a level and decimals that come only at the end."""
    random = np.random.default_rng(0)
    data = pd.DataFrame({"x": np.sort(random.uniform(0, 10, n)), "g": random.choice(["b", "c"], n)})
    data = data.assign(
        drift=random.normal(size=n) * np.geomspace(1, 1e4, n), late=random.integers(0, 9, n) * 1.0
    )
    data = data.assign(
        w=random.uniform(1, 2, n),
        firm=random.integers(0, 30, n),
        year=random.integers(1990, 2020, n),
    )
    data.loc[n - 40 :, "g"], data.loc[n - 20 :, "late"] = "a", 2.5
    data["y"] = np.sin(data.x) + data.late + random.normal(size=n)
    data.loc[::97, "y"] = np.nan
    return data


DATA = make_data()
PARTS = [DATA[:2000], DATA[:0], DATA[2000:5000], DATA[5000:]]


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "dashboard_address": None,
        "host": "127.0.0.1",
    }
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(params=["csv", "parquet", "lazy", "dask"])
def source(request, tmp_path):
    if request.param == "dask":
        request.getfixturevalue("client")
        return dd.from_map(PARTS.__getitem__, range(4), meta=DATA[:0])
    for i, part in enumerate(PARTS):
        part.to_parquet(tmp_path / f"{i}.parquet", index=False)
        part.astype({"late": float if i == 3 else int}).to_csv(tmp_path / f"{i}.csv", index=False)
    pattern = str(tmp_path / f"*.{'csv' if request.param == 'csv' else 'parquet'}")
    return pl.scan_parquet(pattern) if request.param == "lazy" else pattern


ANALYSES = [
    lambda d: bl.compare(FORMULA, d, weights="w", se="HC3").table(),
    lambda d: bl.ols("y ~ x + C(firm)", d, se="HAC", weights=DATA.w.to_numpy()).table(),
    lambda d: bl.ols("y ~ x + g", d, cluster="firm").table(),
    lambda d: bl.ols("y ~ x", d, cluster=["firm", "year"]).table(),
    lambda d: bl.ols("y ~ poly(year, 4, raw=True)", d).table()[["coef", "se"]],
    lambda d: bl.ridge("y ~ x + late + g", d).table(),
    lambda d: bl.select_degree("y ~ x + g", d, "x", max_degree=4, folds=3, seed=1).scores,
    lambda d: bl.cross_validate("y ~ x", d, groups="firm", folds=3).mse,
    lambda d: bl.bayes("y ~ x + g", d).check().table()[["size", "p"]],
    lambda d: bl.ols("y ~ x * g", d).slope("x", by="firm"),
    lambda d: bl.ols("y ~ x + g", DATA).predict(d).astype(float),
    lambda d: bl.rank_models({f: bl.ols(f, d) for f in ("w ~ x", "log(w) ~ x")}),
    lambda d: bl.bayes("y ~ x + g", d).loo().elpd,
    lambda d: bl.anova(bl.ols("y ~ x", d), bl.ols("y ~ x + g", d)),
    lambda d: bl.ols("y ~ x", d).influence(),
    lambda d: bl.ols("y ~ x", d).residuals.reset_index(),
]


@pytest.fixture(scope="module")
def in_memory():
    return [analysis(DATA) for analysis in ANALYSES]


def test_every_analysis_gives_the_in_memory_result(source, in_memory):
    for place, (analysis, expected) in enumerate(zip(ANALYSES, in_memory, strict=True)):
        assert_allclose(analysis(source), expected, rtol=1e-10, atol=1e-12, err_msg=f"{place}")


def test_reports_and_sampling_work_on_a_stream(source, tmp_path):
    both = bl.compare("y ~ x + g", source, engine="pymc", seed=1)
    assert (both.table()["shift"].abs() < 0.15).all()
    bl.report(both, tmp_path / "report.txt")
    assert "62 with y missing" in " ".join((tmp_path / "report.txt").read_text().split())


def test_dask_arrays(client):
    X, y = DATA[["x", "late"]].to_numpy(), DATA.y.to_numpy()
    fit = bl.ols(da.from_array(X, chunks=(1700, 1)), da.from_array(y, chunks=900), se="HC1")
    assert_allclose(fit.table(), bl.ols(X, y, se="HC1").table(), rtol=1e-10)


def test_the_death_of_a_worker_changes_nothing(client, tmp_path):
    mark, parts = tmp_path / "died", PARTS

    def load(i):
        if i == 3 and not mark.exists():
            mark.touch()
            os._exit(1)
        return parts[i]

    fit = bl.ols("y ~ x + late", dd.from_map(load, range(4), meta=DATA[:0]))
    assert mark.exists()
    assert_allclose(fit.table(), bl.ols("y ~ x + late", DATA).table(), rtol=1e-10)


def test_a_file_that_changes_between_passes_is_an_error(tmp_path):
    for i in (0, 3):
        PARTS[i].to_csv(tmp_path / f"{i}.csv", index=False)
    fit = bl.ols("y ~ x", tmp_path / "*.csv")
    PARTS[2].to_csv(tmp_path / "3.csv", index=False)
    with pytest.raises(bl.BayeslinError, match=r"3\.csv"):
        fit.check()


def test_a_large_factor_does_not_cost_rows_times_levels():
    random = np.random.default_rng(0)
    data = pd.DataFrame({"g": random.integers(0, 600, 100_000), "x": random.normal(size=100_000)})
    data["y"] = data.x + data.g % 7 + random.normal(size=100_000)
    tracemalloc.start()
    fit = bl.ols("y ~ x + C(g)", data, se="HC1")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    within = data - data.groupby("g").transform("mean")
    assert fit.coef["x"] == pytest.approx(within.x @ within.y / (within.x @ within.x), rel=1e-12)
    assert peak < 100_000 * 600 * 8 / 8


@pytest.mark.parametrize("fit", [bl.ols, bl.bayes, lambda *a, **k: bl.ridge(*a, penalty=2, **k)])
@pytest.mark.parametrize(
    "formula", ["y ~ x + g", "y ~ poly(year, 3, raw=True)", "y ~ 0 + g + C(firm)"]
)
def test_new_rows_update_a_loaded_model(tmp_path, fit, formula):
    first, later = DATA[3000:], DATA[:3000]
    bl.save(fit(formula, first, weights="w"), tmp_path / "model")
    updated, whole = bl.load(tmp_path / "model").update(later), fit(formula, DATA, weights="w")
    assert_allclose(updated.table(), whole.table(), rtol=1e-8, atol=1e-12)
    assert updated.n == whole.n and updated.notes == whole.notes
    assert not updated.predict(DATA.dropna()).extrapolated.any()


def test_an_update_keeps_centres_and_can_end_aliasing(eight):
    updated = bl.ols("y ~ center(x)", eight[:4]).update(eight[4:])
    assert_allclose(updated.coef, bl.ols("y ~ I(x - 2.5)", eight).coef)
    X, y = np.c_[eight.x, eight.x > 5], eight.y.to_numpy()
    assert_allclose(bl.ols(X[:5], y[:5]).update((X[5:], y[5:])).table(), bl.ols(X, y).table())


def test_an_update_refuses_what_needs_the_old_rows(eight):
    with pytest.raises(bl.BayeslinError, match="'d' in row 6"):
        bl.ols("y ~ g", eight[:6]).update(eight[6:])
    with pytest.raises(bl.BayeslinError, match="HC1 standard errors need the old rows"):
        bl.ols("y ~ x", eight, se="HC1").update(eight)
    with pytest.raises(bl.BayeslinError, match="need weights= too"):
        bl.ols("y ~ x", eight, weights=eight.w).update(eight)
    with pytest.raises(bl.BayeslinError, match="Student-t noise"):
        bl.bayes("y ~ x", DATA[:200], noise="student").update(eight)
