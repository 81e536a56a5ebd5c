"""From whatever the user passed as data to a Table or a Source."""

import os
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from bayeslin.arrays import Array
from bayeslin.errors import BayeslinError
from bayeslin.io.base import Source, Table
from bayeslin.io.columns import Kind
from bayeslin.io.frames import DictTable, FrameTable, common_rows
from bayeslin.io.memory import MemorySource
from bayeslin.io.options import File
from bayeslin.io.series import is_a, read_column
from bayeslin.io.values import Typed


def open_table(data: Any) -> Table:
    if isinstance(data, Table):
        return data
    if _is_frame(data):
        return FrameTable(data)
    if isinstance(data, Mapping):
        return DictTable(data)
    paths = data if isinstance(data, list | tuple) and data else [data]
    if isinstance(data, File) or all(isinstance(path, str | os.PathLike) for path in paths):
        from bayeslin.io.files import FileTable

        return FileTable(data if isinstance(data, File) else File(data))
    if is_a(data, "polars", "LazyFrame"):
        from bayeslin.io.streaming import LazyTable

        return LazyTable(data)
    if is_a(data, "dask.dataframe", "DataFrame"):
        from bayeslin.io.partitions import DaskTable

        return DaskTable(data)
    raise BayeslinError(
        "The data must be a pandas, Polars or Dask frame, an Arrow table, a dict of columns or "
        f"the path of a file, not {type(data).__name__}."
    )


def open_arrays(X: Any, y: Any = None) -> tuple[Source, tuple[str, ...]]:
    """A source with the matrix "X" and, if it is given, the column "y"; and X's column names."""
    if _is_real(X) and X.ndim == 2 and (y is None or (_is_real(y) and y.shape == X.shape[:1])):
        return _source(X, y), _numbered(X.shape[1])
    if is_a(X, "dask.array", "Array"):
        from bayeslin.io.partitions import open_dask_arrays

        return open_dask_arrays(X, y), _numbered(X.shape[1] if X.ndim > 1 else 1)
    if hasattr(X, "__dask_graph__") or hasattr(y, "__dask_graph__") or hasattr(X, "toarray"):
        raise BayeslinError(
            "X and y must be dense arrays in memory, or both Dask arrays. Use a formula for a "
            "Dask DataFrame, and .toarray() for a sparse matrix."
        )
    _, index = common_rows({"X": X} if y is None else {"X": X, "y": y})
    # A shallow copy that stays alive makes pandas copy before it writes to what we hold.
    owner = [v.copy(deep=False) for v in (X, y) if is_a(v, "pandas", "Series", "DataFrame")]
    matrix, names = _matrix(X, "X")
    if y is not None:
        response, _ = _matrix(y, "y")
        if response.shape[1] != 1:
            raise BayeslinError(f"y must be one column, but it has {response.shape[1]}.")
        y = response[:, 0]
    return _source(matrix, y, index=index, owner=owner), names


def _source(X: Array, y: Array | None, **options: Any) -> Source:
    columns = {"X": X} if y is None else {"X": X, "y": y}
    kinds: dict[str, Kind] = dict.fromkeys(columns, "number")
    return MemorySource(columns, kinds, len(X), **options)


def _matrix(values: Any, role: str) -> tuple[Array, tuple[str, ...]]:
    if is_a(values, "pandas", "Series") or is_a(values, "polars", "Series"):
        name = str(values.name) if values.name else "x1"
        return _numbers(values, role)[:, None], (name,)
    if _is_frame(values):
        table = FrameTable(values)
        columns, names = list(map(table.column, table.names)), tuple(table.names)
        dtypes = set(values.dtypes) if is_a(values, "pandas", "DataFrame") else set()
        if len(dtypes) == 1 and isinstance(dtype := dtypes.pop(), np.dtype) and dtype.kind in "iuf":
            return values.to_numpy(), names
    else:
        try:
            array = np.asanyarray(values)
        except ValueError:
            raise BayeslinError(f"The rows of {role} differ in length.") from None
        if array.ndim not in (1, 2):
            raise BayeslinError(f"{role} must have one or two dimensions, not {array.ndim}.")
        array = array[:, None] if array.ndim == 1 else array
        names = _numbered(array.shape[1])
        if array.dtype.kind in "biuf" and not hasattr(array, "mask"):
            return np.asarray(array), names
        columns = [array[:, [j]] for j in range(len(names))]
    matrix = np.empty((len(values), len(names)), order="F")
    for j, (name, column) in enumerate(zip(names, columns, strict=True)):
        matrix[:, j] = _numbers(column, name if role == "X" else role)
    return matrix, names


def _numbers(values: Any, name: str) -> Array:
    raw = read_column(values, name, as_labels=False)
    if not isinstance(raw, Typed) or raw.kind not in ("number", "boolean"):
        held = f"{raw.kind}s" if isinstance(raw, Typed) else "text"
        raise BayeslinError(
            f"Column {name!r} holds {held}, and arrays must hold numbers. "
            "Convert it, or use a formula, which takes labels and dates."
        )
    return np.asarray(raw.column[:])


def _is_frame(data: object) -> bool:
    return (
        is_a(data, "pandas", "DataFrame")
        or is_a(data, "polars", "DataFrame")
        or is_a(data, "pyarrow", "Table", "RecordBatch")
    )


def _is_real(values: Any) -> bool:
    return type(values) is np.ndarray and values.dtype.kind in "biuf"


@lru_cache(16)
def _numbered(count: int) -> tuple[str, ...]:
    return tuple(f"x{j + 1}" for j in range(count))
