"""Dask frames and arrays. The work goes to the partitions, and only its results come back."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from copy import copy
from functools import partial
from itertools import accumulate, batched
from typing import Any

import dask
import numpy as np
from dask.callbacks import Callback

from bayeslin.errors import BayeslinError
from bayeslin.io.base import CHUNK_ROWS, Source
from bayeslin.io.columns import Chunk, Kind, Labels, name_row
from bayeslin.io.reading import Reading, decide, frame_block
from bayeslin.io.series import Raw, read_column
from bayeslin.io.streaming import Progress
from bayeslin.io.survey import Dialect, Evidence, merge_evidence, survey
from bayeslin.io.tables import NamedTable
from bayeslin.io.values import Typed
from bayeslin.parallel import CORES, merge_in_tree, single_threaded_blas

FAN_IN = 8

type Place = Callable[[int], str]
type Convert = Callable[[Any, Place], tuple[Mapping[str, Any], int]]


class DaskSource(Source):
    """Delayed partitions, which `convert` turns into columns and a row count on the workers."""

    def __init__(
        self,
        parts: Sequence[Any],
        convert: Convert,
        kinds: Mapping[str, Kind],
        notes: tuple[str, ...] = (),
        lengths: Iterable[int] | None = None,
    ) -> None:
        self._parts, self._convert, self.kinds, self.notes = parts, convert, kinds, notes
        self._starts = None if lengths is None else [0, *accumulate(lengths)]

    def _tasks(self, work: Callable[[Chunk], Any], finish: Callable[[Any], Any]) -> list[Any]:
        run = partial(_run, self._convert, work, finish)
        starts: Sequence[int | None] = self._starts or [None] * len(self._parts)
        return [_task(partial(run, i, starts[i]), part) for i, part in enumerate(self._parts)]

    def chunks(self) -> Iterator[Chunk]:
        return self.map(lambda chunk: chunk)

    def map[T](self, work: Callable[[Chunk], T]) -> Iterator[T]:
        tasks, done = self._tasks(work, list), 0
        with closing(Progress(len(tasks), " partitions")) as progress:
            while done < len(tasks):  # one partition first, since a caller may want only a glance
                batch = tasks[done : done + min(max(done, 1), 4 * CORES)]
                for results in dask.compute(*batch):
                    yield from results
                done += len(batch)
                progress.show(done)

    def reduce[T](self, work: Callable[[Chunk], T | None], merge: Callable[[T, T], T]) -> T | None:
        return _merged(self._tasks(work, partial(merge_in_tree, merge)), merge)

    def positioned(self) -> Source:
        if self._starts is not None:
            return self
        counted = copy(self)
        counted._starts = [0, *accumulate(dask.compute(*map(dask.delayed(len), self._parts)))]
        return counted


def _task(function: Callable[..., Any], *inputs: Any) -> Any:
    return dask.delayed(function, name="bayeslin", pure=False)(*inputs)


def _run(
    convert: Convert,
    work: Callable[[Chunk], Any],
    finish: Callable[[Any], Any],
    number: int,
    start: int | None,
    part: Any,
) -> Any:
    place = partial(_name_row, number)
    columns, size = convert(part, place)
    whole = Chunk(columns, start or 0, size, place if start is None else name_row)
    with single_threaded_blas():
        return finish(map(work, whole.split(2 * CHUNK_ROWS)))


def _name_row(partition: int, row: int) -> str:
    return f"row {row} of partition {partition} (counting from 0)"


def _merged[T](tasks: list[Any], merge: Callable[[T, T], T]) -> T | None:
    def merge_all(*items: T | None) -> T | None:
        return merge_in_tree(merge, items)

    while len(tasks) != 1:
        tasks = [_task(merge_all, *group) for group in list(batched(tasks, FAN_IN)) or [()]]
    # Local schedulers call back after each task. A cluster shows progress on its dashboard.
    with (
        closing(Progress(None, " tasks")) as progress,
        Callback(posttask=lambda *event: progress.show(len(event[3]["finished"]))),
    ):
        total: T | None = tasks[0].compute()
    return total


class DaskTable(NamedTable):
    def __init__(self, frame: Any) -> None:
        self._frame, self._keys = frame.copy(), list(frame.columns)
        self._settled: dict[tuple[str, bool], Reading] = {}
        super().__init__(self._keys)

    def select(self, names: Sequence[str], labels: Collection[str] = ()) -> Source:
        keys, labels = {name: self._keys[self.position(name)] for name in names}, frozenset(labels)
        self._settle(
            {n: k for n, k in keys.items() if (n, n in labels) not in self._settled}, labels
        )
        readings = {name: self._settled[name, name in labels] for name in keys}
        categorical = [name for name, key in keys.items() if self._frame.dtypes[key] == "category"]
        unordered = {name for name in categorical if not self._frame[keys[name]].cat.known}
        return DaskSource(
            self._parts(keys),
            partial(_frame_columns, keys, labels, readings, unordered),
            {name: reading.kind for name, reading in readings.items()},
            tuple(note for reading in readings.values() for note in reading.notes),
        )

    def _parts(self, keys: Mapping[str, Any]) -> list[Any]:
        return list(self._frame[list(keys.values())].to_delayed())

    def _settle(self, keys: Mapping[str, Any], labels: Collection[str]) -> None:
        """A dtype settles a kind, except for text and objects, which take a pass of their own."""
        doubtful = {}
        for name, key in keys.items():
            empty = self._frame._meta[key]
            raw = read_column(empty, name, name in labels)
            if isinstance(raw, Typed) and empty.dtype != object:
                self._settled[name, name in labels] = Reading(raw.kind)
            else:
                doubtful[name] = key
        if doubtful:
            parts = enumerate(self._parts(doubtful))
            tasks = [_task(partial(_survey, doubtful, labels, i), part) for i, part in parts]
            found = _merged(tasks, merge_evidence) or {}
            for name in doubtful:
                evidence, as_labels = found.get(name, Evidence()), name in labels
                self._settled[name, as_labels] = decide(name, evidence, self.dialect, as_labels)


def _survey(
    keys: Mapping[str, Any], labels: Collection[str], number: int, frame: Any
) -> dict[str, Evidence]:
    return frame_block(frame, keys, labels, partial(_name_row, number)).survey(Dialect())


def _frame_columns(
    keys: Mapping[str, Any],
    labels: Collection[str],
    readings: Mapping[str, Reading],
    unordered: Collection[str],
    frame: Any,
    place: Place,
) -> tuple[Mapping[str, Any], int]:
    block, columns = frame_block(frame, keys, labels, place), {}
    for name, raw in block.columns.items():
        reading = readings[name]
        if not reading.spelling and not (isinstance(raw, Typed) and raw.kind == reading.kind):
            _require_kind(name, reading.kind, raw, place)
        column = reading.convert(raw, block.size, Dialect())
        if name in unordered and isinstance(column, Labels):  # each partition has its own order
            column = Labels(column.codes, column.levels)
        columns[name] = column
    return columns, block.size


def _require_kind(name: str, kind: Kind, raw: Raw, place: Place) -> None:
    """Refuse a partition that holds something other than Dask's dtype for the column."""
    if kind == "label" and not isinstance(raw, Typed):
        return
    found = survey(raw, Dialect(), place)
    if where := found.first.place if found.first else next(iter(found.stored.values()), None):
        raise BayeslinError(
            f"Column {name!r} is a {kind} by its Dask dtype, but not in {where}. "
            "Give it one type in every partition, with .astype()."
        )


def open_dask_arrays(X: Any, y: Any) -> Source:
    import dask.array as da

    arrays = {"X": X} if y is None else {"X": X, "y": da.asarray(y)}
    for name, array in arrays.items():
        if array.ndim not in (1, 2) or array.dtype.kind not in "biuf":
            raise BayeslinError(f"{name} must hold real numbers, in one or two dimensions.")
        array = array.copy().compute_chunk_sizes() if np.isnan(array.size) else array
        arrays[name] = array[:, None] if array.ndim == 1 else array
    shape, lengths = arrays["X"].shape, arrays["X"].chunks[0]
    if y is not None and arrays["y"].shape != (shape[0], 1):
        raise BayeslinError(f"y must be one column of {shape[0]:,} rows, as many as X has.")
    blocks = [array.rechunk((lengths, -1)).to_delayed().ravel() for array in arrays.values()]
    parts = [_task(lambda *pair: pair, *pair) for pair in zip(*blocks, strict=True)]
    return DaskSource(parts, _array_columns, dict.fromkeys(arrays, "number"), lengths=lengths)


def _array_columns(pair: Sequence[Any], place: Place) -> tuple[Mapping[str, Any], int]:
    X, *y = (np.ma.filled(a.astype(float), np.nan) if np.ma.isMA(a) else a for a in pair)
    return {"X": X} | ({"y": y[0][:, 0]} if y else {}), len(X)
