import operator
import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from bayeslin.errors import BayeslinError
from bayeslin.io.opening import open_arrays
from tests.io.conftest import choose


@pytest.fixture
def frame():
    return pd.DataFrame(
        {
            "i": range(40),
            "x": ["1"] * 38 + ["?", "2.5"],
            "g": ["1"] * 4 + list("abc") * 12,
            "day": pd.date_range("2024-01-01", periods=40),
        }
    )


def test_partitions_give_the_result_in_memory(frame, values):
    parted = dd.from_pandas(frame, npartitions=20)
    sources = [
        choose(data[(data.i > 1) & ((data.i < 10) | (data.i > 15))], list(frame))
        for data in (frame, parted)
    ]
    assert values(pickle.loads(pickle.dumps(sources[1]))) == values(sources[0])
    assert (sources[1].kinds, sources[1].notes) == (sources[0].kinds, sources[0].notes)


def test_reduce_keeps_the_order_and_positions_are_global(frame):
    source = choose(dd.from_pandas(frame, npartitions=20), ["i"])
    assert source.reduce(lambda c: c.columns["i"].tolist(), operator.add) == list(range(40))
    assert source.reduce(lambda c: None, operator.add) is None
    assert list(source.positioned().map(lambda c: c.start)) == list(range(0, 40, 2))
    assert "row 1 of partition 19" in list(source.map(lambda c: c.locate(c.start + 1)))[-1]


def test_a_glance_computes_one_partition(frame):
    computed = []

    def part(i):
        computed.append(i)
        return frame[["i"]]

    parted = dd.from_delayed([dask.delayed(part)(i) for i in range(9)], meta=frame[["i"]][:0])
    assert next(choose(parted, ["i"]).map(lambda chunk: chunk.size)) == 40
    assert computed == [0]


def test_unknown_categories_have_no_declared_order(frame, values):
    source = choose(dd.from_pandas(frame, npartitions=10).astype({"g": "category"}), "g")
    assert values(source)["g"] == frame["g"].tolist()
    assert not any(chunk.columns["g"].declared for chunk in source.chunks())


def test_errors_name_the_partition(frame, read):
    frame.loc[39, "x"] = "oops"
    with pytest.raises(BayeslinError, match=r"row 9 of partition 3 .*'oops'"):
        read(dd.from_pandas(frame, npartitions=4), ["x"])
    parts = [dask.delayed(pd.DataFrame)({"x": column}) for column in ([1.0], ["a"])]
    with pytest.raises(BayeslinError, match="not in row 0 of partition 1"):
        read(dd.from_delayed(parts, meta={"x": float}, verify_meta=False))


def test_arrays_are_cut_alike(values):
    X, y = np.arange(30.0).reshape(10, 3), np.arange(10)
    source, names = open_arrays(da.from_array(X, (4, 2)), da.from_array(y, 3))
    assert (names, values(source)) == (("x1", "x2", "x3"), {"X": X.tolist(), "y": y.tolist()})
    assert [chunk.start for chunk in source.chunks()] == [0, 4, 8]
    with pytest.raises(BayeslinError, match="10 rows"):
        open_arrays(da.from_array(X), da.ones(9))
