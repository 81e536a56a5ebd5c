"""pandas, Polars and Arrow frames, dicts of columns, and Polars queries."""

import os
import re
import tempfile
import weakref
from collections.abc import Iterator, Mapping, Set, Sized
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from bayeslin.errors import BayeslinError, counted
from bayeslin.io.column_types import ColumnType
from bayeslin.io.columns import Locate, Use, name_row
from bayeslin.io.source import CHUNK_ROWS, COPY_BYTES, Batch, Dataset, Source, Uses, type_stored
from bayeslin.io.stored import Typed, from_arrow, is_a, read_column
from bayeslin.io.streaming import Loader, StreamedDataset, shifted

# Steps of a Polars plan that may give other rows, or another order, each time that they run.
_UNSTEADY = re.compile(
    r"UNIQUE|AGGREGATE|JOIN|SORT|maintain_order: false|\.(unique|shuffle|sample|value_counts)\("
)


def is_frame(data: object) -> bool:
    return (
        is_a(data, "pandas", "DataFrame")
        or is_a(data, "polars", "DataFrame")
        or is_a(data, "pyarrow", "Table", "RecordBatch")
    )


def frame_batch(frame: Any, keys: Mapping[str, Any], uses: Uses, place: Locate) -> Batch:
    """The columns `frame[keys[name]]` of a frame or a dict."""
    in_arrow = is_a(frame, "pyarrow", "Table", "RecordBatch")

    def read(name: str, use: Use) -> Any:
        values = frame[keys[name]]
        if use == "written":
            import pyarrow as pa

            return values if in_arrow else pa.array(values)
        if not in_arrow:
            return read_column(values, name, use)
        # Only a pandas Categorical's order is meant, where a dictionary is not marked as ordered.
        described = (frame.schema.metadata or {}) | (frame.schema.field(keys[name]).metadata or {})
        return from_arrow(values, name, use, described)

    return Batch({name: read(name, use) for name, use in uses.items()}, len(frame), place)


def row_namer(index: Any) -> Locate:
    """Rows go by the labels of a pandas index, unless those are just their positions."""
    if index is None or (getattr(index, "start", None), getattr(index, "step", None)) == (0, 1):
        return name_row
    return partial(_name_by_label, index)


def _name_by_label(index: Any, position: int) -> str:
    label = index[position : position + 1].tolist()[0]
    shown = repr(label) if isinstance(label, str | tuple) else str(label).removesuffix(" 00:00:00")
    return f"row {shown}" + ("" if index.is_unique else f" (at position {position})")


class FrameDataset(Dataset):
    """A frame as it was when opened. Each library's shallow copy is safe from later edits."""

    def __init__(self, frame: Any) -> None:
        self._index = None
        if is_a(frame, "pandas", "DataFrame"):
            self._frame, self._index = frame.copy(deep=False), frame.index
            self._keys = frame.columns.tolist()
        elif is_a(frame, "polars", "DataFrame"):
            self._frame, self._keys = frame.clone(), frame.columns
        else:
            self._frame, self._keys = frame, frame.schema.names
        super().__init__(self._keys)

    def resolve(self, name: str) -> str:
        if name not in self.names and name in getattr(self._index, "names", ()):
            raise BayeslinError(f"{name} is in the table's index. Pass table.reset_index().")
        return super().resolve(name)

    def column(self, name: str) -> Any:
        return self._frame[self._keys[self.position(name)]]

    def select(self, uses: Uses) -> Source:
        keys = {name: self._keys[self.position(name)] for name in uses}
        batch = frame_batch(self._frame, keys, uses, row_namer(self._index))
        source = self.held(batch, uses, index=self._index, owner=self._frame)
        source.may_vanish = False
        return source


class DictDataset(Dataset):
    def __init__(self, columns: Mapping[Any, Any]) -> None:
        super().__init__(columns)
        arrays = [column for column in columns.values() if isinstance(column, np.ndarray)]
        small = sum([array.nbytes for array in arrays]) <= COPY_BYTES
        self._columns = [_snapshot(column, small) for column in columns.values()]

    def select(self, uses: Uses) -> Source:
        chosen = {name: self._columns[self.position(name)] for name in uses}
        size, index = common_rows(chosen or dict(zip(self.names[:1], self._columns, strict=False)))
        columns = {name: read_column(held, name, uses[name]) for name, held in chosen.items()}
        batch = Batch(columns, size, row_namer(index))
        return self.held(batch, uses, index=index, owner=self._columns)


def _snapshot(column: Any, small: bool) -> Any:
    if isinstance(column, list) or (small and isinstance(column, np.ndarray)):
        return column.copy()
    if is_a(column, "pandas", "Series"):
        return column.copy(deep=False)
    return column.clone() if is_a(column, "polars", "Series") else column


def common_rows(columns: Mapping[str, Any]) -> tuple[int, Any]:
    """The length and the pandas index, if any, that columns must share to be paired by position."""
    sizes, indexes = {}, {}
    for name, column in columns.items():
        scalar = not isinstance(column, Sized) or getattr(column, "ndim", 1) == 0
        if scalar or isinstance(column, str | bytes | Mapping | Set):
            raise BayeslinError(
                f"{name!r} is {type(column).__name__}, not a column. "
                "Give a list or an array with one value a row."
            )
        sizes[name] = len(column)
        if is_a(column, "pandas", "Series", "DataFrame"):
            indexes[name] = column.index
    first, size = next(iter(sizes.items()), ("", 0))
    for name, other in sizes.items():
        if other != size:
            raise BayeslinError(
                f"{first!r} has {counted(size, 'row')} but {name!r} has {other:,}. "
                "They need the same number."
            )
    first, index = next(iter(indexes.items()), ("", None))
    for name, other_index in indexes.items():
        if not other_index.equals(index):
            raise BayeslinError(
                f"{first!r} and {name!r} have different pandas indexes, so their rows may not "
                "match. Align them with .reindex(), or pair them by position with .to_numpy()."
            )
    return size, index


class LazyDataset(StreamedDataset):
    """A Polars LazyFrame. A query that keeps no order runs once, into a temporary file."""

    is_stamped = False

    def __init__(self, query: Any) -> None:
        import polars as pl

        with _polars_errors():
            self._empty = query.collect_schema().to_frame()
            if _UNSTEADY.search(query.explain(optimized=False)):
                handle, path = tempfile.mkstemp(prefix="bayeslin-")
                os.close(handle)
                weakref.finalize(self, os.remove, path)
                query.sink_ipc(path)
                query = pl.scan_ipc(path, glob=False)
        self._query = query
        super().__init__(self._empty.columns)

    def stored_types(self, uses: Uses) -> dict[str, ColumnType]:
        keys = {
            name: self.names[self.position(name)] for name, use in uses.items() if use != "written"
        }
        batch = frame_batch(self._empty, keys, {name: uses[name] for name in keys}, name_row)
        return {n: type_stored(c) for n, c in batch.columns.items() if isinstance(c, Typed)}

    def loaders(self, uses: Uses) -> Iterator[Loader]:
        import polars as pl

        keys, start = {name: self.names[self.position(name)] for name in uses}, 0
        query = self._query.select(pl.nth(sorted({*map(self.position, uses)}) or [0]))
        with _polars_errors():
            for frame in query.collect_batches(chunk_size=2 * CHUNK_ROWS):
                yield partial(frame_batch, frame, keys, uses, partial(shifted, name_row, start))
                start += len(frame)


@contextmanager
def _polars_errors() -> Iterator[None]:
    import polars as pl

    try:
        yield
    except (pl.exceptions.PolarsError, OSError) as error:
        raise BayeslinError(f"Polars could not run the LazyFrame: {error}") from error
