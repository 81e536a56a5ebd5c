import numpy as np
import pytest

from bayeslin.io.columns import Labels
from bayeslin.io.opening import open_table


def _plain(column):
    if isinstance(column, Labels):
        return [None if code < 0 else column.levels[code] for code in column.codes.tolist()]
    return [None if value != value else value for value in np.asarray(column, float).tolist()]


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
        table = open_table(data)
        return values(table.select(names or table.names, labels))

    return read


@pytest.fixture
def save(tmp_path):
    def save(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
