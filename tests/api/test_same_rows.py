"""The same rows give the same answer however they arrive, and a column means what it appears to."""

import shutil
from fractions import Fraction

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayeslin as bl
from bayeslin.io import origin, source

LINE = [1.035714286, 1.547619048]


def noise(n, p):
    values = np.random.default_rng(0).normal(size=(n, p + 1))
    return pd.DataFrame(values, columns=["y", *(f"x{j}" for j in range(p))])


UNORDERED = {
    "unique": lambda d: pl.from_pandas(d).lazy().unique(),
    "group_by": lambda d: pl.from_pandas(d).lazy().group_by("x0").first(),
    "shuffle": lambda d: dd.from_pandas(d, npartitions=5).shuffle("x0"),
    "merge": lambda d: dd.from_pandas(d[["x0"]], npartitions=4).merge(
        dd.from_pandas(d, npartitions=5), on="x0"
    ),
}


@pytest.mark.parametrize("query", UNORDERED)
def test_a_query_that_keeps_no_order_is_seen_in_one(query):
    data = noise(200, 60)
    assert bl.cross_validate("y ~ .", UNORDERED[query](data)).mse > 1.2
    data["g"] = data.index % 2
    fit = bl.ols("y ~ x0 * x1", UNORDERED[query](data))
    figures = fit.influence()
    scaled = figures.standardized * fit.sigma * np.sqrt(1 - figures.leverage)
    assert_allclose(scaled, fit.residuals)
    assert_allclose(fit.slope("x0", by="g"), bl.ols("y ~ x0 * x1", data).slope("x0", by="g"))


OPENERS = {"path": str, "lazy": pl.scan_parquet, "dask": dd.read_parquet}


@pytest.mark.parametrize("opener", OPENERS)
@pytest.mark.parametrize("fate", ["changed", "moved"])
def test_a_fit_outlives_its_file(opener, fate, tmp_path, monkeypatch):
    monkeypatch.setattr(origin, "EAGER_BYTES", 0)
    monkeypatch.setattr("bayeslin.io.formats.KEPT_BYTES", 0)
    data, path = noise(3000, 2), tmp_path / "data.parquet"
    data.to_parquet(path)
    fit, new = bl.ols("y ~ x0 + x1", OPENERS[opener](path)), {"x0": [0, 9], "x1": [0, 0]}
    data.assign(y=data.y[::-1].to_numpy()).to_parquet(path) if fate == "changed" else path.unlink()
    with pytest.raises(bl.BayeslinError):
        fit.check()
    bl.save(fit, tmp_path / "model")
    for model in (fit, bl.load(tmp_path / "model")):
        predicted = model.predict(new)
        assert_allclose(predicted * 1.0, bl.ols("y ~ x0 + x1", data).predict(new) * 1.0)
        assert "range alone" in predicted.attrs["notes"][0]


@pytest.mark.parametrize("limit", [0, 1 << 25])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("formula", ["y ~ x0 + C(g)", "y ~ x0 | g", "y ~ x0 + (1 | g)"])
def test_the_file_of_the_fit_predicts_as_its_copy_does(
    formula, suffix, limit, tmp_path, monkeypatch
):
    monkeypatch.setattr(origin, "EAGER_BYTES", limit)
    data = noise(300, 1).assign(g=np.arange(300) % 7, w=np.arange(300) % 4)
    data.y += data.g
    data.loc[3, "y"] = data.loc[5, "x0"] = np.nan
    own, other = tmp_path / f"own.{suffix}", tmp_path / f"other.{suffix}"
    for path in (own, other):
        getattr(data, f"to_{suffix}")(path)
    fit = (bl.mixed if "(1" in formula else bl.ols)(formula, own, weights="w")
    for _ in range(2):
        found, wanted = fit.predict(own), fit.predict(other)
        pd.testing.assert_frame_equal(found, wanted)
        assert found.attrs == wanted.attrs
        for path in (own, other):
            getattr(data[:200].assign(x0=data.x0 / 2), f"to_{suffix}")(path)


@pytest.mark.parametrize("limit", [0, 1 << 25])
@pytest.mark.parametrize("formula", ["y ~ x0 + C(g)", "y ~ x0 | g", "y ~ x0 + (1 | g)"])
def test_a_file_of_only_the_levels_that_look_like_numbers(formula, limit, tmp_path, monkeypatch):
    monkeypatch.setattr(origin, "EAGER_BYTES", limit)
    data = noise(100, 1).assign(g=["1.1", "1.10", "2.0", "1E5", "beta"] * 20)
    data.y += np.arange(100) % 5 * 10
    fit = (bl.mixed if "(1" in formula else bl.ols)(formula, data)
    for rows in (slice(4), slice(1, 2), slice(2, 3)):
        data[rows].to_csv(tmp_path / "new.csv")
        assert_allclose(fit.predict(tmp_path / "new.csv").value, fit.fitted[rows])


@pytest.mark.filterwarnings("error")
def test_a_json_number_is_no_date_whatever_its_name(eight, tmp_path):
    data = eight.assign(timestamp=eight.x + 1_700_000_000)
    data.to_json(tmp_path / "a.jsonl", lines=True, orient="records")
    assert_allclose(*(bl.ols("y ~ timestamp", d).coef for d in (tmp_path / "a.jsonl", data)))


def test_a_text_file_and_an_array_are_outlived_too(tmp_path, monkeypatch):
    monkeypatch.setattr(origin, "EAGER_BYTES", 0)
    monkeypatch.setattr(source, "COPY_BYTES", 0)
    data = noise(3000, 2).assign(x1=lambda d: d.x0 + d.x1 / 10)
    data.to_csv(tmp_path / "data.csv")
    X, y = data[["x0", "x1"]].to_numpy(copy=True), data.y.to_numpy()
    from_file, from_arrays = bl.ols("y ~ .", tmp_path / "data.csv"), bl.ols(X, y)
    (tmp_path / "data.csv").unlink()
    X[:] = 0
    assert from_file.predict({"x0": [1, 1], "x1": [1, -1]}).extrapolated.tolist() == [False, True]
    assert from_arrays.predict([[1, 1], [9, 9]]).extrapolated.tolist() == [False, True]


@pytest.mark.parametrize("formula", ["y ~ x0", "y ~ x0 + firm"])
def test_an_id_is_one_group_whether_it_is_an_integer_or_a_float(formula, tmp_path):
    data = noise(400, 1).assign(firm=np.arange(400) % 20)
    data[:200].to_parquet(tmp_path / "a.parquet")
    data[200:].astype({"firm": float}).to_parquet(tmp_path / "b.parquet")
    assert_allclose(*(bl.ols(formula, d, cluster="firm").se for d in (tmp_path, data)))
    scores = (bl.cross_validate(formula, d, groups="firm", folds=5) for d in (tmp_path, data))
    assert_allclose(*(score.mse for score in scores))


def test_a_period_is_days_from_any_holder(eight, tmp_path):
    data = eight.assign(t=pd.period_range("2020-01", periods=8, freq="M"))
    data.to_parquet(path := tmp_path / "data.parquet")
    days = (data.t.dt.start_time - pd.Timestamp("1970")).dt.days
    for held in (data, path, pl.scan_parquet(path), dd.read_parquet(path)):
        assert_allclose(bl.ols("y ~ t", held).coef, np.polyfit(days, data.y, 1)[::-1])


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Tokyo"])
def test_a_cut_is_in_the_zone_of_the_column(zone, eight, tmp_path):
    data = eight.assign(t=pd.date_range("2024-01-30 15:00", periods=8, freq="3h", tz=zone))
    data.to_parquet(path := tmp_path / "data.parquet")
    for held in (data, path, pl.from_pandas(data), dd.from_pandas(data, npartitions=2)):
        fit = bl.ols("y ~ I(t >= '2024-01-31')", held)
        assert_allclose(fit.coef, [4, 6.4])
    bl.save(fit, tmp_path / "model")
    in_utc = data.assign(t=data.t.dt.tz_convert("UTC"))
    assert_allclose(bl.load(tmp_path / "model").predict(in_utc).value, [4] * 3 + [10.4] * 5)


def test_a_delta_folder_is_refused(eight, tmp_path):
    eight.to_parquet(tmp_path / "part-0.parquet")
    (tmp_path / "_delta_log").mkdir()
    for path in (tmp_path, tmp_path / "*.parquet"):
        with pytest.raises(bl.BayeslinError, match="scan_delta"):
            bl.ols("y ~ x", path)


def test_whole_numbers_as_text_are_labels(eight, tmp_path):
    data = noise(300, 1).assign(code=[str(10_000 + i % 30) for i in range(300)])
    data.to_parquet(path := tmp_path / "data.parquet")
    for held in (data, path, pl.from_pandas(data).lazy(), dd.from_pandas(data, npartitions=3)):
        assert len(bl.ols("y ~ code", held).coef) == 30
    text = eight.astype(str)
    with pytest.raises(bl.BayeslinError, match=r"number\(x\)"):
        bl.ols("y ~ x", text)
    fit = bl.ols("y ~ number(x)", text)
    assert_allclose(fit.coef, LINE)
    assert_allclose([fit.slope("x").value, *fit.predict({"x": ["0"]}).value], LINE[::-1])
    assert_allclose(bl.ols("y ~ number(x)", eight.astype({"x": "category"})).coef, LINE)
    with pytest.raises(bl.BayeslinError, match="g holds words"):
        bl.ols("y ~ number(g)", eight)
    with pytest.raises(bl.BayeslinError, match=r"number\(code\) or C\(code\)"):
        bl.ols("y ~ number(code) + x0:code", data)


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_value_labels(suffix, eight, tmp_path):
    data = eight.assign(sick=[0, 0, 1, 0, 1, 0, 1, 1], w=[1, 2, 1, 3, 1, 2, 4, 4])
    labels = {
        "x": {8: "8+"},
        "sick": {0: "no", 1: "yes"},
        "w": {1: "lo", 2: "mid", 3: "mid", 4: "hi"},
    }
    path = tmp_path / f"data.{suffix}"
    getattr(pyreadstat, f"write_{suffix}")(data, path, variable_value_labels=labels)
    assert_allclose(bl.ols("y ~ x", path).coef, LINE)
    assert_allclose(bl.ols("sick ~ number(w)", path).coef, np.polyfit(data.w, data.sick, 1)[::-1])
    assert bl.ols("y ~ w", path).coef.to_dict() == pytest.approx(
        {"Intercept": 16 / 3, "w[T.mid]": 5 / 3, "w[T.hi]": 49 / 6}
    )
    with pytest.raises(bl.BayeslinError, match=r"number\(w\)"):
        bl.ols("w ~ x", path)


@pytest.mark.parametrize("unit", ["tc", "td", "tw", "tm", "tq", "th", "ty"])
def test_stata_dates_are_those_of_pandas(unit, eight, tmp_path):
    data = eight.assign(t=pd.date_range("2001-01-01", periods=8, freq="400D"))
    data.to_stata(path := tmp_path / "data.dta", convert_dates={"t": unit})
    assert_allclose(bl.ols("y ~ t", path).coef, bl.ols("y ~ t", pd.read_stata(path)).coef)


@pytest.mark.parametrize("mean", [0, 50, 1e3])
def test_rank_is_judged_by_the_precision_stored(mean, tmp_path):
    data = noise(3000, 2) + mean
    data = data.assign(total=data.x0 + data.x1).astype("float32")
    data.loc[5, "x0"] = np.nan
    data.to_stata(path := tmp_path / "data.dta", write_index=False)
    expected = bl.ols("y ~ x0 + x1", data.astype(float)).coef
    arrays = bl.ols(data[["x0", "x1", "total"]], data.y)
    for fit in (*(bl.ols("y ~ .", d) for d in (data, path, pl.from_pandas(data))), arrays):
        assert_allclose(fit.coef, [*expected, np.nan])
        assert fit.predict(data).value.count() == 2999
    assert bl.cross_validate("y ~ .", data).mse == pytest.approx(
        bl.cross_validate("y ~ x0 + x1", data).mse
    )
    apart = data.assign(total=data.total + np.float32(2e-3) * np.sin(data.index, dtype="float32"))
    assert bl.ols("y ~ .", apart).coef.notna().all()


@pytest.mark.parametrize("mean", [1e4, 1e8])
@pytest.mark.parametrize("function", ["scale", "center"])
def test_a_total_stays_aliased_through_a_transform(mean, function):
    data = (noise(200, 2) + mean).assign(total=lambda d: d.x0 + d.x1)
    fit = bl.ols(f"y ~ {function}(x0) + {function}(x1) + {function}(total)", data)
    assert fit.coef.isna().tolist() == [False, False, False, True]
    assert fit.predict().value.notna().all()


def test_powers_of_one_rounded_column_are_not_aliased():
    data = noise(50, 1).assign(t=np.float32(2000.3) + np.arange(50, dtype="float32") / 7)
    formula = "y ~ t + I(t**2) + I(t**3)"
    assert_allclose(bl.ols(formula, data).coef, bl.ols(formula, data.astype(float)).coef)


@given(st.integers(2**53, 2**62), st.sampled_from([1, 7, 1000]), st.sampled_from([1.0, 1e-3]))
def test_long_integers_keep_their_digits(start, step, spread):
    steps = np.arange(50) * step
    y = steps / step + spread * np.random.default_rng(0).normal(size=50)
    small = bl.ols("y ~ t", {"y": y, "t": steps})
    fit = bl.ols("y ~ t", {"y": y, "t": start + steps})
    assert_allclose(fit.table().loc["t"], small.table().loc["t"], rtol=1e-8)
    assert_allclose(fit.residuals, small.residuals, atol=1e-8)
    intercept = Fraction(small.coef["Intercept"]) - start * Fraction(small.coef["t"])
    assert fit.coef["Intercept"] == pytest.approx(float(intercept), rel=1e-10)


@pytest.mark.parametrize("kind", ["int64", "Int64", "datetime64[ns]"])
@pytest.mark.parametrize(
    "terms",
    ["I(end - start)", "log(end - start)", "center(end)", "poly(end, 2)", "g * center(end)"],
)
def test_times_keep_their_digits_until_an_origin_is_taken_off(kind, terms, tmp_path):
    random = np.random.default_rng(0)
    start = np.arange(50) * 1000 + random.integers(0, 99, 50)
    near = pd.DataFrame({"start": start, "end": start + random.integers(1, 400, 50)})
    far = (near + 1_700_000_000_123_456_789).astype(kind)
    y = (near.end - near.start) / 50 + near.end / 1000 + random.normal(size=50)
    near, far = (data.assign(y=y, g=["a", "b"] * 25) for data in (near, far))
    if kind != "int64":
        far.loc[3, "end"], near = None, near.drop(index=3)
    far.to_csv(path := tmp_path / "data.csv", index=False)
    expected = bl.ols(f"y ~ {terms}", near)
    for data in (far, path):
        fit = bl.ols(f"y ~ {terms}", data)
        assert_allclose(fit.t.iloc[-1], expected.t.iloc[-1], rtol=1e-7)
        assert_allclose(fit.predict(data).value.dropna(), expected.fitted, atol=1e-6)


def test_each_cause_counts_all_its_rows_and_rows_go_by_their_labels(eight):
    data = eight.set_axis([f"case {i}" for i in range(8)]).astype({"y": float, "x": float})
    data.iloc[:2, 0], data.iloc[1:3, 1] = np.nan, np.nan
    assert (
        "Dropped 3 rows: 2 with y missing and 2 with x missing." in bl.ols("y ~ x", data).notes[0]
    )
    with pytest.raises(bl.BayeslinError, match="in row 'case 4'"):
        bl.ols("y ~ log(abs(x - 5))", data)


def test_every_shape_of_file(reference, tmp_path):
    for path in (reference / "shapes").iterdir():
        data, formula = path, "y ~ x" if "quotes" in path.name else "y ~ ."
        if "no-header" in path.name:
            with pytest.raises(bl.BayeslinError, match="header=False"):
                bl.ols(formula, data)
            data, formula = bl.File(path, header=False), "V1 ~ V2"
        nameless = shutil.copy(path, tmp_path / "data")
        for fit in (bl.ols(formula, data), bl.ols(formula, bl.File(nameless, header=data is path))):
            assert fit.n == 8
            assert_allclose(fit.coef, LINE, err_msg=path.name)
    for skip in ([11], [12], [12, 13], [1, 11, 12, 13]):
        assert bl.ols("y ~ x", bl.File(reference / "shapes" / "two-tables.csv", skip=skip)).n == 8


def test_a_fit_knows_the_ranges_of_an_array_that_was_overwritten():
    X = np.random.default_rng(0).normal(5, 1, (500_000, 3))
    fit, kept = bl.ols(X, X.sum(axis=1) + X[::-1, 0]), X.copy()
    X[:] = 0
    new = np.array([*np.quantile(kept, [0.001, 0.999], axis=0), kept.max(axis=0) + 1e-9])
    assert fit.predict(new).extrapolated.tolist() == [False, False, True]
