"""What every kind of data offers: named columns, and passes over their chunks."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_64

from bayeslin.errors import BayeslinError, unknown
from bayeslin.io.column_types import ColumnType, decide
from bayeslin.io.columns import Chunk, Column, Labels, Locate, Use, low_digits, name_row
from bayeslin.io.profiles import Conventions, Profile, profile
from bayeslin.io.spellings import COMMA, POINT
from bayeslin.io.stored import Text, Typed
from bayeslin.parallel import merge_in_tree, ordered_map, single_threaded_blas

CHUNK_ROWS = 32_768
COPY_BYTES = 8 << 20
CHUNK_BYTES = 4 << 20
SECOND_KEY = "\0"  # before a column's name, it makes a second key for the same column

type Uses = Mapping[str, Use]


class Source(ABC):
    """Chosen columns of a dataset, with their types settled. Every pass sees the same rows."""

    size: int | None = None  # the number of rows, if it is known without a pass
    index: Any = None  # a pandas index that labels the rows, if there is one
    in_memory = False  # if so, all chunks share their levels
    may_vanish = True  # whether a file that moves or an array that changes can take the rows away

    def __init__(self, types: Mapping[str, ColumnType], notes: Iterable[str] = ()) -> None:
        self.kinds = {name: found.kind for name, found in types.items()}
        self.zones = {name: found.zone for name, found in types.items() if found.zone}
        self.notes = (*notes, *(note for found in types.values() for note in found.notes))

    @abstractmethod
    def map[T](self, work: Callable[[Chunk], T]) -> Iterator[T]:
        """`work` on every non-empty chunk, in parallel, with the results in order."""

    def chunks(self) -> Iterator[Chunk]:
        return self.map(lambda chunk: chunk)

    def reduce[T](self, work: Callable[[Chunk], T | None], merge: Callable[[T, T], T]) -> T | None:
        """Merge the results of `work`, earlier rows on the left. None stands for no rows."""
        with single_threaded_blas():
            return merge_in_tree(merge, self.map(work))

    def count(self) -> int:
        """The number of rows. Unless that is known, it takes a pass."""
        return self.size or self.reduce(lambda chunk: chunk.size, int.__add__) or 0

    def locate(self, position: int) -> str:
        """The name of a row, for a message. It takes a pass."""

        def within(chunk: Chunk) -> str:
            return chunk.locate(position) if 0 <= position - chunk.start < chunk.size else ""

        return next(filter(None, self.positioned().map(within)))

    def positioned(self) -> Source:
        """The same rows, with each chunk's `start` counted from the first row of all."""
        return self

    def as_first_read(self) -> Source:
        """The same rows, from a copy if one was kept, whatever has become of their files."""
        return self


class Batch(NamedTuple):
    """Consecutive rows as they are stored. `place` names row i of them."""

    columns: Mapping[str, Any]  # Typed, Text, or for the use "written" an Arrow array
    size: int
    place: Locate

    def profiles(self, uses: Uses, conventions: Conventions) -> dict[str, Any]:
        """For each column that needs a type, its profile and its parsed text."""

        def look(name: str) -> Any:
            return name, profile(self.columns[name], uses[name], conventions, self.place)

        each = ordered_map if self.size > 4 * CHUNK_ROWS else map
        return dict(each(look, [name for name, use in uses.items() if use != "written"]))

    def convert(
        self, types: Mapping[str, ColumnType], conventions: Conventions, profiles: Any = None
    ) -> dict[str, Column]:
        return {
            name: types[name].convert(stored, conventions, profiles and profiles[name][1])
            if name in types
            else stored
            for name, stored in self.columns.items()
        }


class Dataset(ABC):
    """Data whose column names are known and whose rows need not have been read."""

    conventions = Conventions()
    paths: Sequence[str] = ()  # the files that it reads
    identity: object = None  # if it is not None, datasets that share it have the same rows

    def __init__(self, names: Iterable[object]) -> None:
        """Names may repeat, which matters only if such a column is used."""
        self._positions: dict[str, list[int]] = {}
        for position, name in enumerate(names):
            self._positions.setdefault(str(name), []).append(position)
        self.names = tuple(self._positions)

    @property
    def variables(self) -> list[str]:
        """The columns that `.` may stand for: all but the row names that R and pandas write."""
        row_names = re.compile(r"|rownames|Unnamed: 0|__index_level_\d+__")
        return [name for name in self.names if not row_names.fullmatch(name)]

    def resolve(self, name: str) -> str:
        """The dataset's own name for the column that the user called `name`."""
        if name not in self._positions:
            raise unknown("column", name, self.names)
        return name

    def label(self, name: str) -> str:
        """The description that the data hold for a column, or nothing."""
        return ""

    def position(self, name: str) -> int:
        first, *others = self._positions[self.resolve(name.removeprefix(SECOND_KEY))]
        if others:
            raise BayeslinError(
                f"{len(others) + 1} columns are called {name!r}. Rename all but one of them."
            )
        return first

    @abstractmethod
    def select(self, uses: Uses) -> Source:
        """The columns that the keys of `uses` resolve to, under those keys."""

    def decide(self, found: Mapping[str, Profile], uses: Uses) -> dict[str, ColumnType]:
        """One column's 1,448.59 shows what the comma means in another's 2,852."""
        conventions = self.conventions
        for mark, other in ((POINT, COMMA), (COMMA, POINT)):
            fitting = (each for each in found.values() if not each.misfit(mark))
            if any(mark in word and other in word for each in fitting for word in each.sample):
                conventions = conventions._replace(shown_decimal=mark)
        return {name: decide(name, each, uses[name], conventions) for name, each in found.items()}

    def held(self, batch: Batch, uses: Uses, **options: Any) -> MemorySource:
        """A source of rows that are all in one batch."""
        texts = {n: use for n, use in uses.items() if isinstance(batch.columns[n], Text)}
        profiles = batch.profiles(texts, self.conventions)
        decided = (
            self.decide({n: found for n, (found, _) in profiles.items()}, uses) if texts else {}
        )
        types, columns = {}, dict(batch.columns)
        for name, stored in batch.columns.items():
            if isinstance(stored, Typed | Text):
                types[name] = decided.get(name) or type_stored(stored)
                parsed = profiles[name][1] if name in texts else None
                columns[name] = types[name].convert(stored, self.conventions, parsed)
        return MemorySource(columns, types, batch.size, locate=batch.place, **options)


def type_stored(stored: Any) -> ColumnType:
    return ColumnType(stored.kind, zone=stored.zone)


def digest(chunk: Chunk, names: Iterable[str]) -> int:
    """A hash of some columns, by which a later pass can tell that they have changed."""
    hasher = xxh3_64()
    for name in names:
        values = chunk.columns[name]
        if isinstance(values, Labels):
            hasher.update(repr(values.levels).encode())
            values = values.codes
        by_column = values.ndim == 2 and values.strides[0] < values.strides[1]
        for piece in values.T if by_column else [values]:
            hasher.update(np.ascontiguousarray(piece).data)
    return hasher.intdigest()


def require_same(seen: dict[Any, int], key: Any, found: int, remedy: str) -> None:
    if seen.setdefault(key, found) != found:
        raise BayeslinError(
            "The data have changed since they were first read, and this result needs the rows as "
            f"they were. Fit again, or fit on {remedy}."
        )


class MemorySource(Source):
    """Columns that may share memory with the caller's, and so may change after the fit.

    Small ones are copied. Large ones are hashed, chunk by chunk, as each pass reads them, so a
    change is an error and never another answer. The codes of Labels must not be shared.
    """

    in_memory = True

    def __init__(
        self,
        columns: Mapping[str, Any],
        types: Mapping[str, ColumnType],
        size: int,
        *,
        notes: Iterable[str] = (),
        index: Any = None,
        locate: Locate = name_row,
        shared: bool = True,
        owner: object = None,
    ) -> None:
        """`owner` is kept alive so that pandas copies a column before it writes to it."""
        super().__init__(types, notes)
        self.size, self.index, self._owner = size, index, owner
        numbers = {n: columns[n] for n, kind in self.kinds.items() if kind != "label"}
        total = sum([column.nbytes for column in numbers.values()])
        borrowed = [n for n, c in numbers.items() if shared and low_digits(c) is None]
        self._watched = borrowed if total > COPY_BYTES else []
        copies = {} if self._watched else {name: numbers[name].copy("K") for name in borrowed}
        self.may_vanish = bool(self._watched)
        self._whole = Chunk({**columns, **copies}, 0, size, locate)
        most = CHUNK_ROWS * (2 if size >= 16 * CHUNK_ROWS else 1)  # threads then wait less
        self._step = min(most, max(2048, CHUNK_BYTES * size // max(total, 1)))
        self._digests: dict[int, int] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_owner": None}

    def chunks(self) -> Iterator[Chunk]:
        return map(self._chunk, range(0, self._whole.size, self._step))

    def map[T](self, work: Callable[[Chunk], T]) -> Iterator[T]:
        def run(start: int) -> T:
            chunk = self._chunk(start)
            if self._watched:
                found = digest(chunk, self._watched)
                require_same(self._digests, start, found, "a copy that is not changed in place")
            return work(chunk)

        return ordered_map(run, range(0, self._whole.size, self._step))

    def reduce[T](self, work: Callable[[Chunk], T | None], merge: Callable[[T, T], T]) -> T | None:
        if 0 < self._whole.size <= self._step and not self._watched:
            return work(self._whole)
        return super().reduce(work, merge)

    def _chunk(self, start: int) -> Chunk:
        return self._whole.part(start, start + self._step)
