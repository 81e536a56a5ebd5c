"""Columns held in memory."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from xxhash import xxh3_64

from bayeslin.errors import BayeslinError
from bayeslin.io.base import CHUNK_ROWS, Source
from bayeslin.io.columns import Chunk, Column, Kind, Labels, name_row
from bayeslin.parallel import ordered_map

COPY_BYTES = 8 << 20
CHUNK_BYTES = 4 << 20


class MemorySource(Source):
    """Columns that may share memory with the caller's, and so may change after the fit.

    Small ones are copied. Large ones are hashed, chunk by chunk, as each pass reads them, so a
    change is an error and never another answer. The codes of Labels must not be shared.
    """

    def __init__(
        self,
        columns: Mapping[str, Column],
        kinds: Mapping[str, Kind],
        size: int,
        *,
        notes: tuple[str, ...] = (),
        index: Any = None,
        locate: Callable[[int], str] = name_row,
        shared: bool = True,
        owner: object = None,
    ) -> None:
        """`owner` is kept alive so that pandas copies a column before it writes to it."""
        self.kinds, self.size, self.notes, self.index = kinds, size, notes, index
        self._columns = dict(columns)
        self._owner = owner
        self._digests: dict[int, int] = {}
        numbers = {name: c for name, c in columns.items() if not isinstance(c, Labels)}
        total = sum([column.nbytes for column in numbers.values()])
        self._watched = list(numbers) if shared and total > COPY_BYTES else []
        if shared and not self._watched:
            self._columns.update({name: column.copy("K") for name, column in numbers.items()})
        self._whole = Chunk(self._columns, 0, size, locate)
        self._step = min(CHUNK_ROWS, max(2048, CHUNK_BYTES * size // max(total, 1)))

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_owner": None}

    def chunks(self) -> Iterator[Chunk]:
        return map(self._chunk, range(0, self._whole.size, self._step))

    def map[T](self, work: Callable[[Chunk], T]) -> Iterator[T]:
        starts = range(0, self._whole.size, self._step)
        return ordered_map(lambda start: work(self._verified(self._chunk(start))), starts)

    def reduce[T](self, work: Callable[[Chunk], T | None], merge: Callable[[T, T], T]) -> T | None:
        if 0 < self._whole.size <= self._step and not self._watched:
            return work(self._whole)
        return super().reduce(work, merge)

    def _chunk(self, start: int) -> Chunk:
        return self._whole.part(start, start + self._step)

    def _verified(self, chunk: Chunk) -> Chunk:
        hasher = xxh3_64()
        for name in self._watched:
            values = np.asarray(chunk.columns[name])
            by_column = values.ndim == 2 and values.strides[0] < values.strides[1]
            for piece in values.T if by_column else [values]:
                hasher.update(np.ascontiguousarray(piece).data)
        if self._digests.setdefault(chunk.start, hasher.intdigest()) != hasher.intdigest():
            raise BayeslinError(
                "The data were changed in place after the fit, and this result needs the rows as "
                "they were. Fit again, or fit on a copy that stays as it is."
            )
        return chunk
