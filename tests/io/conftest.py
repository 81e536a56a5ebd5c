import numpy as np
import pytest

from bayeslin.io.columns import Labels
from bayeslin.io.opening import open_dataset


def _plain(column):
    if isinstance(column, Labels):
        return [None if code < 0 else column.levels[code] for code in column.codes.tolist()]
    return [None if value != value else value for value in np.asarray(column, float).tolist()]


def choose(data, names, labels=()):
    return open_dataset(data, names).select({n: "label" if n in labels else "any" for n in names})


@pytest.fixture
def values():
    """A source's columns as lists, with None for what is missing."""

    def values(source):
        columns = {name: [] for name in source.kinds}
        for chunk in source.chunks():
            for name, column in chunk.columns.items():
                columns[name] += _plain(column)
        return columns

    return values


@pytest.fixture
def read(values):
    def read(data, names=None, labels=()):
        table = open_dataset(data, names or ())
        return values(choose(table, names or table.names, labels))

    return read


@pytest.fixture
def save(tmp_path):
    def save(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
