"""Faults that users have met in other tools. The figures are R's, or exact."""

import datetime
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl

LINE, LINE_R2 = [1.035714286, 1.547619048], 0.8981717687


def close(ours, theirs):
    assert_allclose(ours, theirs, rtol=2e-9)


def test_units_and_origin(eight):
    fit = bl.ols("y ~ t", eight.assign(t=1_700_000_000_000 + 60_000 * (eight.x - 1)))
    close([fit.coef["t"], fit.se["t"], fit.r2], [2.579365079e-5, 3.54561512e-6, LINE_R2])
    fit = bl.ols("y ~ x + z", eight.assign(x=eight.x * 1e-8))
    close([fit.coef["x"], fit.r2], [155141844.0, 0.8982659997])


def test_narrow_types_neither_round_nor_overflow(eight):
    t = eight.x + 2000
    data = eight.assign(t=t.astype("float32"), t2=(t**2).astype("float32"))
    close(bl.ols("y ~ t + t2", data).coef, [379573.8929, -380.2619048, 0.09523809524])
    data = eight.assign(x=(eight.x * 10000).astype("int32"))
    close(bl.ols("y ~ I(x**2)", data).coef, [3.707142857, 1.683473389e-9])
    for terms in ("a:b", "I(a - b)", "I(-a)", "x + offset(a)", "C(g):a:b"):
        wide = eight.assign(a=eight.x * 30, b=eight.z * 31)
        narrow = wide.astype({"a": "uint8", "b": "uint8", "y": "uint8"})
        close(bl.ols(f"y ~ {terms}", narrow).coef, bl.ols(f"y ~ {terms}", wide).coef)


CONTAINERS = {
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow-backed": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "object": lambda frame: frame.astype(object),
    "polars": pl.from_pandas,
    "lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "arrow": pa.Table.from_pandas,
    "dict": lambda frame: frame.to_dict("list"),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("terms", ["g", "x + flag", "C(w) + holed", "day", "wait", "price", "half"])
def test_every_container_gives_the_same_fit(eight, container, terms):
    data = eight.assign(
        flag=eight.z > 3,
        holed=eight.z.where(eight.x != 3),
        day=pd.date_range("2024-01-01", periods=8),
        wait=pd.to_timedelta(eight.z, "h"),
        price=[Decimal(int(v)) / 4 for v in eight.z],
        half=(eight.z / 2).astype("float32"),
    )
    expected = bl.ols(f"y ~ {terms}", data)
    fit = bl.ols(f"y ~ {terms}", CONTAINERS[container](data))
    pd.testing.assert_frame_equal(fit.table(), expected.table(), rtol=1e-12)
    assert fit.notes == expected.notes


def test_labels_and_dates(eight):
    assert bl.ols("y ~ g", eight).coef.round(9).to_dict() == {
        "Intercept": 4, "g[T.b]": 2, "g[T.c]": 4.5, "g[T.d]": 9.5,
    }  # fmt: skip
    days = [datetime.date(2024, 1, day) for day in range(1, 9)]
    fit = bl.ols("y ~ t", eight.assign(t=days))
    close(fit.coef["t"], LINE[1])
    assert "unit of t is days" in fit.notes[0]
    close(fit.predict({"t": ["2024-01-08"]}).value, fit.fitted.iloc[-1])
    with pytest.raises(bl.BayeslinError, match="t held dates"):
        fit.predict({"t": [3.0]})


def test_aliased_columns(eight):
    data = eight.assign(s=eight.x + eight.z)
    fit = bl.ols("y ~ x + z + s", data)
    close(fit.coef, [1.073286052, 1.55141844, -0.01182033097, np.nan])
    assert fit.df_resid == 5 and "s is aliased: it is a linear combination of x and z" in str(fit)
    with pytest.warns(bl.BayeslinWarning, match="not estimable"):
        values = fit.predict({"x": [1, 1], "z": [1, 1], "s": [10, 2]}).value
    close(values, [np.nan, fit.coef[:3].sum()])
    slopes = bl.ols("y ~ x + z + s", data, singular="pinv").coef[1:]
    close(slopes, [1.03821907, -0.5250197006, 0.5131993696])
    with pytest.raises(bl.BayeslinError, match="s is aliased with x and z"):
        bl.ols("y ~ x + z + s", data, singular="raise")


@pytest.mark.parametrize("value", [0.0, 0.1, 7e9])
def test_a_constant_response_has_no_r2(eight, value):
    with pytest.warns(bl.BayeslinWarning, match="perfect"):
        fit = bl.ols("y ~ x", eight.assign(y=value))
    assert np.isnan([fit.r2, fit.f, fit.aic]).all() and "R² is undefined" in str(fit)
    assert fit.coef.tolist() == [value, 0]


def test_no_rows_to_spare(eight):
    with pytest.warns(bl.BayeslinWarning, match="no more rows than coefficients"):
        fit = bl.ols("y ~ x", eight[:2])
    close(fit.coef, [1, 2])
    assert fit.se.isna().all() and fit.interval().isna().all(axis=None) and "NaN" in str(fit)


def test_r2_is_centred_when_the_columns_span_a_constant(eight):
    close(bl.ols("y ~ 0 + g", eight).r2, 0.9017857143)
    close(bl.ols("y ~ 0 + a + b", eight.assign(a=eight.x / 10, b=1 - eight.x / 10)).r2, LINE_R2)
    fit = bl.ols("y ~ 0 + x", eight)
    close(fit.r2, 0.9788917169)
    assert "uncentred" in str(fit)


def test_one_mask_covers_everything(eight):
    holed = eight.assign(x=eight.x.where(eight.index != 2)).set_axis([0, 0, 1, 1, 2, 2, 3, 3])
    fit = bl.ols("y ~ x", holed, cluster="g", se="CR1")
    close([fit.coef, fit.se], [[1.619565217, 1.474637681], [0.4285841064, 0.1746386629]])
    assert fit.n == 7 and "Dropped 1 row: 1 with x missing." in fit.notes
    close(bl.ols("y ~ center(x)", holed).coef, [8.571428571, 1.474637681])
    assert bl.ols("y ~ I(x > 4)", holed).n == 7
    with pytest.raises(bl.BayeslinError, match=r"x is missing in row 1 \(at position 2"):
        bl.ols("y ~ x", holed, missing="raise")


def test_weights_follow_their_index(eight):
    shuffled = eight.sort_values("z")
    close(bl.ols("y ~ x", shuffled, weights=eight.w).coef, [1.212598425, 1.559055118])
    with pytest.raises(bl.BayeslinError, match="index of weights does not match"):
        bl.ols("y ~ x", shuffled, weights=eight.w.set_axis(range(1, 9)))


@pytest.mark.parametrize("terms", ["x", "scale(x) + poly(z, 2)", "bs(x, df=4)"])
def test_counts_are_repeated_rows(eight, terms):
    repeated = eight.loc[eight.index.repeat(eight.w)]
    for fit in (bl.ols, bl.bayes):
        close(fit(f"y ~ {terms}", eight, counts="w").table(), fit(f"y ~ {terms}", repeated).table())
    close(bl.ols("y ~ x", eight, counts="w").se, [0.8348699172, 0.1572151007])


def test_a_row_of_weight_zero_is_no_observation(eight):
    fit = bl.ols("y ~ g", eight, weights=[0, 0, 1, 1, 1, 1, 1, 1])
    pd.testing.assert_frame_equal(fit.table(), bl.ols("y ~ g", eight[2:]).table())
    assert fit.n == 6 and "2 with a weight of 0" in fit.notes[0]


@pytest.mark.parametrize("value", [0, -1])
@pytest.mark.parametrize("formula", ["log(y) ~ x", "x ~ scale(log(y))", "x ~ z + offset(log(y))"])
def test_a_transform_that_fails_names_the_term_and_the_row(eight, formula, value):
    eight.loc[3, "y"] = value
    with pytest.raises(bl.BayeslinError, match=rf"log\(y\).* row 3 .*y is {value}"):
        bl.ols(formula, eight)


def test_an_infinite_value_is_an_error(eight):
    with pytest.raises(bl.BayeslinError, match="x is infinite in row 0"):
        bl.ols("y ~ x", eight.assign(x=1 / (eight.x - 1)))
    with pytest.raises(bl.BayeslinError, match="x2 is infinite in row 1"):
        bl.ols(np.array([[1, 2], [2, np.inf], [3, 1]]), np.ones(3))


def test_levels_are_frozen_and_keep_their_declared_order(eight, tmp_path):
    with pytest.raises(bl.BayeslinError, match="'e' in row 0"):
        bl.ols("y ~ g", eight).predict({"g": ["e"]})
    order = list("edcba")
    enum = pl.from_pandas(eight).cast({"g": pl.Enum(order)})
    declared = eight.assign(g=pd.Categorical(eight.g, order))
    declared.to_parquet(tmp_path / "data.parquet", row_group_size=3)
    declared.to_feather(tmp_path / "data.arrow")
    for data in (declared, enum, tmp_path / "data.parquet", tmp_path / "data.arrow"):
        coef = bl.ols("y ~ g", data).coef.round(9).to_dict()
        assert coef == {"Intercept": 13.5, "g[T.c]": -5, "g[T.b]": -7.5, "g[T.a]": -9.5}


def test_new_rows_are_matched_by_name_one_for_one(eight):
    fit = bl.ols("y ~ x + g", eight)
    new = pd.DataFrame({"g": ["d", None, "a"], "x": [8, 2, np.nan]}, index=list("pqr"))
    predicted = fit.predict(new)
    close(predicted.value, [fit.fitted.iloc[-1], np.nan, np.nan])
    assert predicted.index.equals(new.index) and fit.predict(new[:0]).empty


def test_transforms_are_frozen(eight):
    fit = bl.ols("y ~ x + I(center(x)*center(x))", eight)
    close(fit.predict(eight[-2:]).value, [11.96428571, 14.08333333])
    beyond = bl.ols("y ~ bs(x, df=4)", eight).predict({"x": [9]})
    close(beyond.value, 18.24991621)
    assert beyond.extrapolated.all()


def test_words_among_numbers(eight, tmp_path):
    text = eight.astype({"x": str})
    text.loc[5, "x"] = "six"
    with pytest.raises(bl.BayeslinError, match=r"'x'.*'six'|'six'.*'x'"):
        bl.ols("y ~ x", text)
    for mark in ("NA", "n/a", "?", ".", "***", "#N/A"):
        text.loc[5, "x"] = mark
        assert bl.ols("y ~ x", text).n == 7
    path = tmp_path / "labels.csv"
    path.write_text("y,g\n3,None\n5,None\n4,Low\n8,Low\n9,High\n8,High\n")
    close(bl.ols("y ~ g", path).coef, [8.5, -2.5, -4.5])


def test_real_files_give_the_fit_that_r_gives(reference):
    for name, expected in json.loads((reference / "files" / "expected.json").read_text()).items():
        fit = bl.ols(expected["formula"], reference / "files" / name)
        close([fit.coef, fit.se], [list(expected[key].values()) for key in ("coef", "se")])
        close([fit.n, fit.sigma, fit.r2], [expected[key] for key in ("n", "sigma", "r2")])


@pytest.mark.parametrize("slip", ["LOW", "low.", "ｌｏｗ"])
def test_a_level_that_is_a_slip_of_the_pen_is_pointed_out(eight, slip):
    with pytest.warns(bl.BayeslinWarning, match="has both .*'low'"):
        bl.ols("y ~ g", eight.assign(g=["low"] * 3 + [slip] + ["high"] * 4))
