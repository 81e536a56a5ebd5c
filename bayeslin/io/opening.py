"""From whatever the user passed as data to a Dataset or a Source."""

import os
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from bayeslin.arrays import Array
from bayeslin.errors import BayeslinError
from bayeslin.io.column_types import ColumnType
from bayeslin.io.columns import low_digits, with_low
from bayeslin.io.frames import (
    DictDataset,
    FrameDataset,
    LazyDataset,
    common_rows,
    is_frame,
    row_namer,
)
from bayeslin.io.options import File
from bayeslin.io.source import Dataset, MemorySource, Source
from bayeslin.io.stored import Typed, exact_numbers, is_a, read_column

_NUMBERS = ColumnType("number")


def open_dataset(data: Any, wanted: Collection[str] = ()) -> Dataset:
    """The names of some `wanted` columns help to find a file's sheet and its header."""
    if isinstance(data, Dataset):
        return data
    if is_frame(data):
        return FrameDataset(data)
    if isinstance(data, Mapping):
        return DictDataset(data)
    paths = data if isinstance(data, list | tuple) and data else [data]
    if isinstance(data, File) or all(isinstance(path, str | os.PathLike) for path in paths):
        from bayeslin.io.files import FileDataset

        return FileDataset(data if isinstance(data, File) else File(data), wanted)
    if is_a(data, "polars", "LazyFrame"):
        return LazyDataset(data)
    if is_a(data, "dask.dataframe", "DataFrame"):
        from bayeslin.io.partitions import DaskDataset

        return DaskDataset(data)
    raise BayeslinError(
        "The data must be a pandas, Polars or Dask frame, an Arrow table, a dict of columns or "
        f"the path of a file, not {type(data).__name__}."
    )


def open_arrays(X: Any, y: Any = None) -> tuple[Source, tuple[str, ...]]:
    """A source with the matrix "X" and, if it is given, the column "y"; and X's column names."""
    if _is_real(X) and X.ndim == 2 and (y is None or (_is_real(y) and y.shape == X.shape[:1])):
        return _source(exact_numbers(X), y if y is None else exact_numbers(y)), _numbered(
            X.shape[1]
        )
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
    return _source(matrix, y, index=index, locate=row_namer(index), owner=owner), names


def _source(X: Array, y: Array | None, **options: Any) -> Source:
    columns = {"X": X} if y is None else {"X": X, "y": y}
    return MemorySource(columns, dict.fromkeys(columns, _NUMBERS), len(X), **options)


def _matrix(values: Any, role: str) -> tuple[Array, tuple[str, ...]]:
    if is_a(values, "pandas", "Series") or is_a(values, "polars", "Series"):
        name = str(values.name) if values.name else "x1"
        return _numbers(values, role)[:, None], (name,)
    if is_frame(values):
        table = FrameDataset(values)
        columns, names = list(map(table.column, table.names)), tuple(table.names)
        dtypes = set(values.dtypes) if is_a(values, "pandas", "DataFrame") else set()
        if len(dtypes) == 1 and isinstance(dtype := dtypes.pop(), np.dtype) and dtype.kind in "iuf":
            return exact_numbers(values.to_numpy()), names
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
            return exact_numbers(np.asarray(array)), names
        columns = [array[:, [j]] for j in range(len(names))]
    read = [
        _numbers(c, name if role == "X" else role) for name, c in zip(names, columns, strict=True)
    ]
    # Single precision stays so beside columns that it holds exactly, as it bears on the rank.
    single = any(c.dtype == np.float32 for c in read) and all(
        np.array_equal(c, c.astype(np.float32), equal_nan=True) for c in read
    )
    matrix = np.array(read, np.float32 if single else float).reshape(len(read), len(values)).T
    if any(low_digits(column) is not None for column in read):
        lows = [getattr(column, "low", np.zeros(len(column))) for column in read]
        return with_low(matrix, np.array(lows).T), names
    return matrix, names


def _numbers(values: Any, name: str) -> Array:
    raw = read_column(values, name, "any")
    if not isinstance(raw, Typed) or raw.kind not in ("number", "boolean"):
        held = f"{raw.kind}s" if isinstance(raw, Typed) else "text"
        raise BayeslinError(
            f"Column {name!r} holds {held}, and arrays must hold numbers. "
            "Convert it, or use a formula, which takes labels and dates."
        )
    return np.asanyarray(raw.column[:])


def _is_real(values: Any) -> bool:
    return type(values) is np.ndarray and values.dtype.kind in "biuf"


@lru_cache(16)
def _numbered(count: int) -> tuple[str, ...]:
    return tuple(f"x{j + 1}" for j in range(count))
