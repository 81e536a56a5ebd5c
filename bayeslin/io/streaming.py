"""Rows that are read anew in each pass, a block at a time."""

import sys
import time
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

from bayeslin.errors import BayeslinError
from bayeslin.io.base import CHUNK_ROWS, Source, TypesRevised
from bayeslin.io.columns import Chunk, Column, name_row
from bayeslin.io.reader import Loader
from bayeslin.io.reading import Block, Reading, decide, frame_block
from bayeslin.io.survey import Evidence, merge_evidence
from bayeslin.io.tables import NamedTable
from bayeslin.parallel import ordered_map

KEPT_BYTES = 200 << 20
PROGRESS_DELAY = 2.0  # seconds


class StreamedTable(NamedTable):
    def __init__(self, names: Sequence[str]) -> None:
        super().__init__(names)
        self.settled: dict[tuple[str, bool], Reading] = {}  # by name and use, from all the rows
        self.rows: int | None = None
        self.worth_keeping = False  # whether reading costs so much that parsed rows should stay

    @abstractmethod
    def loaders(self, names: Sequence[str], labels: Collection[str]) -> Iterator[Loader]: ...

    def require_unchanged(self) -> None:
        """Only a file can tell without being read again."""

    def select(self, names: Sequence[str], labels: Collection[str] = ()) -> Source:
        return StreamedSource(self, names, labels)


class StreamedSource(Source):
    """Kinds are guessed from the first block, and the first pass checks them on every row."""

    def __init__(self, table: StreamedTable, names: Sequence[str], labels: Collection[str]) -> None:
        self._table, self._names = table, list(dict.fromkeys(names))
        self._labels = frozenset(labels)
        self._readings = self._settled() or self._guess()
        self.kinds = {name: reading.kind for name, reading in self._readings.items()}
        self._kept: list[Chunk] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_kept": None}

    @property
    def notes(self) -> tuple[str, ...]:  # type: ignore[override]
        readings = self._settled() or self._readings
        return tuple(note for reading in readings.values() for note in reading.notes)

    def _settled(self) -> dict[str, Reading] | None:
        keys, known = [(name, name in self._labels) for name in self._names], self._table.settled
        return {key[0]: known[key] for key in keys} if all(key in known for key in keys) else None

    def _decide(self, found: Mapping[str, Evidence]) -> dict[str, Reading]:
        dialect = self._table.dialect
        return {
            name: decide(name, found.get(name, Evidence()), dialect, name in self._labels)
            for name in self._names
        }

    def _guess(self) -> dict[str, Reading]:
        for load in self._table.loaders(self._names, self._labels):
            if (block := load()).size:
                found = self._survey(block)
                if all(each.filled or each.stored for each in found.values()):
                    return self._so_far(found)
                break
        return self._survey_all()

    def _so_far(self, found: Mapping[str, Evidence]) -> dict[str, Reading]:
        try:
            return self._decide(found)
        except BayeslinError:  # later rows may resolve a doubt, or show the words to be labels
            return self._survey_all()

    def _survey_all(self) -> dict[str, Reading]:
        found: dict[str, Evidence] = {}
        for _, evidence in self._pass(self._survey):
            found = merge_evidence(found, evidence)
        return self._settle(found)

    def _settle(self, found: Mapping[str, Evidence]) -> dict[str, Reading]:
        readings = self._decide(found)
        self._table.settled |= {(n, n in self._labels): each for n, each in readings.items()}
        return readings

    def _pass[T](self, work: Callable[[Block], T]) -> Iterator[tuple[Block, T]]:
        table = self._table

        def run(load: Loader) -> tuple[Block, T]:
            block = load()
            return block, work(block)

        rows = 0
        with closing(Progress(table.rows)) as progress:
            for block, result in ordered_map(run, table.loaders(self._names, self._labels)):
                rows += block.size
                progress.show(rows)
                yield block, result
        if table.rows not in (None, rows):
            raise BayeslinError(
                f"The data had {table.rows:,} rows in one pass and {rows:,} in the next. "
                "Fit on data that stay as they are."
            )
        table.rows = rows

    def chunks(self) -> Iterator[Chunk]:
        if self._kept is not None:
            self._table.require_unchanged()
            yield from self._kept
            return
        kept, room = list[Chunk](), KEPT_BYTES * self._table.worth_keeping
        for chunk in self._read():
            room -= 8 * chunk.size * max(len(chunk.columns), 1)
            kept = [*kept, chunk] if room >= 0 else []
            yield chunk
        self._kept = kept or None

    def _read(self) -> Iterator[Chunk]:
        if settled := self._settled():
            self._adopt(settled, {})
        start = 0
        for block, columns in self._pass(self._convert) if settled else self._checked_pass():
            locate = partial(shifted, block.place, -start)
            yield from Chunk(columns, start, block.size, locate).split(2 * CHUNK_ROWS)
            start += block.size

    def _checked_pass(self) -> Iterator[tuple[Block, dict[str, Column]]]:
        seen: dict[str, Evidence] = {}
        for block, found in self._pass(self._survey):
            before, seen = seen, merge_evidence(seen, found)
            if block.size:
                self._adopt(self._settled() or self._so_far(seen), before)
                yield block, self._convert(block)
        self._settle(seen)

    def _survey(self, block: Block) -> dict[str, Evidence]:
        return block.survey(self._table.dialect)

    def _convert(self, block: Block) -> dict[str, Column]:
        return {
            name: self._readings[name].convert(raw, block.size, self._table.dialect)
            for name, raw in block.columns.items()
        }

    def _adopt(self, readings: dict[str, Reading], before: Mapping[str, Evidence]) -> None:
        """Go on with new readings, if they agree with the old on the rows already handed out."""

        def agree(new: Mapping[str, Reading]) -> bool:
            return all(new[n].extends(old, before.get(n)) for n, old in self._readings.items())

        if not agree(readings) and not agree(readings := self._settled() or self._survey_all()):
            raise TypesRevised
        self._readings = readings


def shifted(place: Callable[[int], str], offset: int, row: int) -> str:
    return place(row + offset)


class Progress:
    """A bar that appears on a terminal once a pass has lasted a while."""

    def __init__(self, total: int | None, unit: str = " rows") -> None:
        self._due = time.monotonic() + PROGRESS_DELAY
        self._style = {"total": total, "unit": unit, "unit_scale": True, "leave": False}
        self._bar: Any = None

    def show(self, done: int) -> None:
        if self._bar is not None:
            self._bar.update(done - self._bar.n)
        elif time.monotonic() >= self._due and sys.stderr and sys.stderr.isatty():
            from tqdm import tqdm

            self._bar = tqdm(desc="Reading", initial=done, **self._style)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


class LazyTable(StreamedTable):
    """A Polars LazyFrame, run by its streaming engine."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame
        with _polars_errors():
            super().__init__(frame.collect_schema().names())

    def loaders(self, names: Sequence[str], labels: Collection[str]) -> Iterator[Loader]:
        import polars as pl

        query = self._frame.select(pl.nth([self.position(name) for name in names] or [0]))
        keys, start = {name: name for name in names}, 0
        with _polars_errors():
            for frame in query.collect_batches(chunk_size=2 * CHUNK_ROWS):
                yield partial(frame_block, frame, keys, labels, partial(shifted, name_row, start))
                start += len(frame)


@contextmanager
def _polars_errors() -> Iterator[None]:
    import polars as pl

    try:
        yield
    except (pl.exceptions.PolarsError, OSError) as error:
        raise BayeslinError(f"Polars could not run the LazyFrame: {error}") from error
