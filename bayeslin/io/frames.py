"""pandas, Polars and Arrow frames, and dicts of columns."""

from collections.abc import Collection, Mapping, Sequence, Set, Sized
from typing import Any

import numpy as np

from bayeslin.errors import BayeslinError, counted
from bayeslin.io.columns import name_row
from bayeslin.io.memory import COPY_BYTES, MemorySource
from bayeslin.io.reading import Block, frame_block
from bayeslin.io.series import is_a, read_column
from bayeslin.io.tables import NamedTable


class FrameTable(NamedTable):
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

    def column(self, name: str) -> Any:
        return self._frame[self._keys[self.position(name)]]

    def select(self, names: Sequence[str], labels: Collection[str] = ()) -> MemorySource:
        keys = {name: self._keys[self.position(name)] for name in names}
        block = frame_block(self._frame, keys, labels, name_row)
        return self.in_memory(block, labels, index=self._index, owner=self._frame)


class DictTable(NamedTable):
    def __init__(self, columns: Mapping[Any, Any]) -> None:
        super().__init__(columns)
        arrays = [column for column in columns.values() if isinstance(column, np.ndarray)]
        small = sum([array.nbytes for array in arrays]) <= COPY_BYTES
        self._columns = [_snapshot(column, small) for column in columns.values()]

    def select(self, names: Sequence[str], labels: Collection[str] = ()) -> MemorySource:
        chosen = {name: self._columns[self.position(name)] for name in names}
        size, index = common_rows(chosen or dict(zip(self.names[:1], self._columns, strict=False)))
        columns = {name: read_column(held, name, name in labels) for name, held in chosen.items()}
        block = Block(columns, size, name_row)
        return self.in_memory(block, labels, index=index, owner=self._columns)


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
