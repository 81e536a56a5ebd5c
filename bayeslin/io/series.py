"""One column of pandas, Polars, Arrow, NumPy or plain Python, as typed values or as text."""

import sys
from typing import Any, cast

import numpy as np

from bayeslin.arrays import Array
from bayeslin.errors import BayeslinError
from bayeslin.io.columns import Labels
from bayeslin.io.text import Text, factorise_strings
from bayeslin.io.values import Typed, Unusable, from_numbers, from_objects, relabel

type Raw = Typed | Text


def is_a(value: object, module: str, *classes: str) -> bool:
    """`isinstance` without an import: a library that is not loaded has made no objects."""
    loaded = sys.modules.get(module)
    return loaded is not None and any(isinstance(value, getattr(loaded, c)) for c in classes)


def read_column(values: Any, name: str, as_labels: bool) -> Raw:
    try:
        column = _read(values, as_labels)
    except Unusable as error:
        raise BayeslinError(
            f"Column {name!r} holds {error}. A column needs one number, date or label a row."
        ) from None
    return Text(column.levels, column.codes) if isinstance(column, Labels) else column


def _read(values: Any, as_labels: bool) -> Typed | Labels:
    if isinstance(values, np.ndarray):
        return _from_numpy(values, as_labels)
    if is_a(values, "pandas", "Series", "Index"):
        return _from_pandas(values, as_labels)
    if is_a(values, "pandas.api.extensions", "ExtensionArray"):
        return _from_pandas(sys.modules["pandas"].Series(values), as_labels)
    if is_a(values, "polars", "Series"):
        return _from_polars(values, as_labels)
    if is_a(values, "pyarrow", "Array", "ChunkedArray"):
        return _from_arrow(values, as_labels)
    return from_objects(values, as_labels)


def _from_numpy(values: Array, as_labels: bool) -> Typed | Labels:
    if values.ndim != 1 and values.shape[1:] != (1,):
        raise Unusable(f"an array of shape {values.shape}")
    if values.dtype.kind not in "biufMm":
        return from_objects(values.ravel().tolist(), as_labels)
    missing = getattr(values, "mask", np.False_)
    return from_numbers(
        np.asarray(values).reshape(-1), as_labels, missing.ravel() if missing.ndim else None
    )


def _from_pandas(series: Any, as_labels: bool) -> Typed | Labels:
    import pandas as pd

    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _from_numpy(series.to_numpy(), as_labels)
    array = series.array
    if isinstance(dtype, pd.CategoricalDtype):
        return _categories(array.codes, dtype.categories, declared=True)
    if isinstance(dtype, pd.ArrowDtype):
        return _from_arrow(array.__arrow_array__(), as_labels)
    if isinstance(dtype, pd.StringDtype) or pd.api.types.infer_dtype(series) == "string":
        codes, words = array.factorize()
        return Labels(codes, tuple(words.tolist()))
    if isinstance(dtype, pd.DatetimeTZDtype):
        return from_numbers(array.tz_convert(None).to_numpy(), as_labels)
    if isinstance(dtype, pd.PeriodDtype):
        return from_numbers(array.to_timestamp().to_numpy(), as_labels)
    if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
        return from_numbers(array.to_numpy(dtype.numpy_dtype, na_value=0), as_labels, array.isna())
    return _from_numpy(series.to_numpy(), as_labels)


def _from_polars(series: Any, as_labels: bool) -> Typed | Labels:
    import polars as pl

    dtype = series.dtype
    if dtype == pl.String:
        return factorise_strings(series)
    if dtype == pl.Categorical:
        words = factorise_strings(series.cast(pl.String))
        return _categories(words.codes, words.levels, declared=False)
    if dtype == pl.Enum:
        codes = series.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
        return _categories(codes, dtype.categories.to_list(), declared=True)
    if dtype in (pl.Date, pl.Datetime, pl.Duration):
        return from_numbers(series.to_numpy(), as_labels)
    if dtype.is_decimal():  # by way of text, which rounds once, as float(Decimal) does
        series = series.cast(pl.String).cast(pl.Float64)
    elif dtype in (pl.Int128, pl.UInt128) or not (dtype.is_numeric() or dtype == pl.Boolean):
        return from_objects(series.to_list(), as_labels)
    if series.has_nulls():
        filled = series.fill_null(strategy="zero").to_numpy()
        return from_numbers(filled, as_labels, series.is_null().to_numpy())
    if series.n_chunks() > 1 and len(series) > _Pieces.LEAST and not as_labels:
        return Typed("boolean" if dtype == pl.Boolean else "number", cast(Array, _Pieces(series)))
    return from_numbers(series.to_numpy(), as_labels)


def _from_arrow(array: Any, as_labels: bool) -> Typed | Labels:
    import polars as pl
    import pyarrow as pa

    if pa.types.is_dictionary(array.type):
        whole = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
        codes = whole.indices.cast(pa.int32()).fill_null(-1).to_numpy()
        return _categories(codes, whole.dictionary, declared=array.type.ordered)
    if pa.types.is_decimal(array.type):  # Polars lacks the widest ones
        array = array.cast(pa.string()).cast(pa.float64())
    return _from_polars(pl.from_arrow(array, rechunk=False), as_labels)


def _categories(codes: Array, categories: Any, declared: bool) -> Typed:
    read = _read(categories, as_labels=True)
    named = cast(Labels, read.column if isinstance(read, Typed) else read)
    levels = [None if code < 0 else named.levels[code] for code in named.codes.tolist()]
    filled = [level if str(level).strip() and level is not None else None for level in levels]
    return Typed("label", relabel(codes, filled, declared))


class _Pieces:
    """A long Polars column held in several buffers, which are joined only a slice at a time."""

    LEAST = 1 << 17

    def __init__(self, series: Any) -> None:
        self._series = series
        self.nbytes = series.estimated_size()

    def __getitem__(self, rows: slice) -> Any:
        return self._series[rows].to_numpy()

    def copy(self, order: str) -> Any:
        return self._series.to_numpy()
