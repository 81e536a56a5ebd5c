import datetime as dt
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from bayeslin.errors import BayeslinError
from bayeslin.io.opening import open_arrays, open_dataset
from tests.io.conftest import choose

NOON = dt.datetime(1970, 1, 3, 12)
EAST = dt.timezone(dt.timedelta(hours=6))
WIDTHS = ["int8", "int16", "int32", "int64", "uint8", "uint64", "float16", "float32", "float64"]
TYPES = [
    *[(pa.array([1, None, 3]).cast(width), "number", [1, None, 3]) for width in WIDTHS],
    (pa.array([0.5, np.nan, None, np.inf]), "number", [0.5, None, None, np.inf]),
    (pa.array([Decimal("0.1"), None, Decimal("1234567.891")]), "number", [0.1, None, 1234567.891]),
    (pa.array([True, False]), "boolean", [1, 0]),
    (pa.array([True, None, False]), "boolean", [1, None, 0]),
    (pa.array([dt.date(1969, 12, 31), None]), "date", [-1, None]),
    *[(pa.array([NOON, None], pa.timestamp(u)), "date", [2.5, None]) for u in ("s", "ms", "ns")],
    (pa.array([NOON.replace(tzinfo=EAST), None]), "date", [2.25, None]),
    (pa.array([dt.timedelta(hours=36), None]), "duration", [1.5, None]),
    (pa.array(["b", None, "", "None"]), "label", ["b", None, None, "None"]),
    (pa.array(["b", None, "a"]).dictionary_encode(), "label", ["b", None, "a"]),
    (pa.array([None, None]), "number", [None, None]),
    (pa.array([None, None], pa.string()), "number", [None, None]),
]
HOLDERS = {
    "arrow": lambda table: table,
    "batch": lambda table: table.to_batches()[0],
    "polars": pl.from_arrow,
    "lazy": lambda table: pl.from_arrow(table).lazy(),
    "pandas": lambda table: table.to_pandas(),
    "pandas on arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas objects": lambda table: pd.DataFrame(table.to_pydict(), dtype=object),
    "lists": lambda table: table.to_pydict(),
    "arrow arrays": lambda table: {"x": table["x"]},
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_every_type_reads_the_same_from_every_library(holder, values):
    for array, kind, expected in TYPES:
        source = choose(HOLDERS[holder](pa.table({"x": array})), ["x"])
        assert (source.kinds["x"], values(source)["x"]) == (kind, expected), array.type


@pytest.mark.parametrize(
    ("column", "levels"),
    [
        (pd.array([2**60 + 1, None, 2**60]), [2**60 + 1, None, 2**60]),
        (pl.Series([2**60 + 1, None, 2**60]), [2**60 + 1, None, 2**60]),
        ([2**70 + 1, None], [2**70 + 1, None]),
        (np.array([-100, 100] * 150, np.int8), [-100, 100] * 150),
        (np.ma.array([7, 8], mask=[True, False]), [None, 8]),
        (np.array([0.1, np.nan], np.float32), [0.1, None]),
        (pd.array([True, None]), [True, None]),
        ([dt.date(2024, 3, 1), None], ["2024-03-01", None]),
        (["1", "2", "oops"], ["1", "2", "oops"]),
    ],
)
def test_levels_keep_the_type_of_the_data(column, levels, read):
    assert repr(read({"g": column}, labels=["g"])["g"]) == repr(levels)


@pytest.mark.parametrize(
    "column",
    [
        pd.Categorical(["1", "2"], ["2", "1"]),
        pl.Series(["1", "2"], dtype=pl.Enum(["2", "1"])),
        pa.DictionaryArray.from_arrays([1, 0], ["2", "1"], ordered=True),
    ],
)
def test_a_declared_order_is_kept(column):
    labels = next(choose({"g": column}, ["g"]).chunks()).columns["g"]
    assert (labels.levels, labels.codes.tolist(), labels.declared) == (("2", "1"), [1, 0], True)


def test_long_numeric_columns_are_not_copied():
    frame = pd.DataFrame({"x": np.arange(3_000_000, dtype=np.int32)})
    column = next(choose(frame, ["x"]).chunks()).columns["x"]
    assert column.dtype == np.int32
    assert np.shares_memory(column, frame["x"].to_numpy())


def test_a_column_in_pieces_is_read_and_pickled():
    frame = pl.concat([pl.DataFrame({"x": np.arange(500_000.0)})] * 3, rechunk=False)
    source = pickle.loads(pickle.dumps(choose(frame, ["x"])))
    joined = np.concatenate(list(source.map(lambda chunk: chunk.columns["x"])))
    np.testing.assert_array_equal(joined, frame["x"].to_numpy())


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, dict])
def test_a_table_ignores_later_edits(make, read):
    data = make({"x": np.array([1.0, 2.0]), "g": ["a", "b"]})
    table = open_dataset(data)
    if make is dict:
        data["x"][0], data["g"][0] = 9, "z"
    else:
        cells = getattr(data, "loc", data)
        cells[0, "x"], cells[0, "g"] = 9, "z"
    assert read(table) == {"x": [1, 2], "g": ["a", "b"]}


def test_trouble_matters_only_in_columns_that_are_used(read):
    frame = pd.DataFrame([[1, 2, 3, [4]]], columns=[0, "twin", "twin", "nested"])
    assert read(frame, ["0"]) == {"0": [1]}
    with pytest.raises(BayeslinError, match="2 columns are called 'twin'"):
        read(frame, ["twin"])
    with pytest.raises(BayeslinError, match="'nested' holds values of type list"):
        read(frame, ["nested"])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"x": [1, 2], "y": [1]}, "'x' has 2 rows but 'y' has 1"),
        ({"x": 3}, "not a column"),
        ({"x": np.ones((2, 2))}, "shape"),
        ({"x": pd.Series([1, 2]), "y": pd.Series([1, 2], [1, 0])}, "different pandas indexes"),
        (np.ones((2, 2)), "not ndarray"),
        (None, "not NoneType"),
    ],
)
def test_what_is_no_table_is_refused(data, message, read):
    with pytest.raises(BayeslinError, match=message):
        read(data)


@pytest.mark.parametrize(
    ("X", "names"),
    [
        (np.array([[1, 2], [3, 4]], np.int8, order="F"), ("x1", "x2")),
        ([[1, 2], [3, Decimal(4)]], ("x1", "x2")),
        (pd.DataFrame({"a": [1, 3], 7: pd.array([2, 4])}), ("a", "7")),
        (pd.DataFrame({"a": [1.0, 3], "b": [2.0, 4]}), ("a", "b")),
        (pl.DataFrame({"a": [1, 3], "b": [2.0, 4]}), ("a", "b")),
    ],
)
def test_arrays(X, names, values):
    source, found = open_arrays(X, np.array([[5], [6]]))
    assert (found, values(source)) == (names, {"X": [[1, 2], [3, 4]], "y": [5, 6]})


def test_a_vector_is_one_column_and_a_mask_is_missing(values):
    source, names = open_arrays(np.array([1, 2]), np.ma.array([5, 6], mask=[False, True]))
    assert (names, values(source)) == (("x1",), {"X": [[1], [2]], "y": [5, None]})


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (np.ones((3, 2)), np.ones(2), "3 rows"),
        (np.ones((2, 2)), np.ones((2, 2)), "one column"),
        (np.ones((2, 2, 2)), None, "dimensions"),
        (np.ones((2, 2), complex), None, "complex"),
        ([[1, 2], [3]], None, "differ in length"),
        (pd.DataFrame({"g": ["a", "b"]}), None, "'g' holds text"),
        (pd.DataFrame({"x": [1, 2]}), pd.Series([1, 2], [1, 0]), "different pandas indexes"),
    ],
)
def test_bad_arrays_are_refused(X, y, message):
    with pytest.raises(BayeslinError, match=message):
        open_arrays(X, y)
