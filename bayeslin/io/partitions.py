"""Dask frames and arrays. The work goes to the partitions, and only its results come back."""

import re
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
from bayeslin.io.column_types import ColumnType
from bayeslin.io.columns import Chunk, Labels, Locate, name_row
from bayeslin.io.frames import frame_batch
from bayeslin.io.profiles import Conventions, Profile, profile
from bayeslin.io.source import CHUNK_ROWS, Dataset, Source, Uses, digest, require_same, type_stored
from bayeslin.io.stored import Typed, exact_numbers, read_column
from bayeslin.parallel import Progress, add_by_key, cores, merge_in_tree, single_threaded_blas

FAN_IN = 8

type Convert = Callable[[Any, Locate], tuple[Mapping[str, Any], int]]
type Digested[T] = tuple[T, dict[int, Any]]  # a result, and each partition's size and hash


class DaskSource(Source):
    """Delayed partitions, which `convert` turns into columns and a row count on the workers."""

    def __init__(
        self,
        parts: Sequence[Any],
        convert: Convert,
        types: Mapping[str, ColumnType],
        lengths: Iterable[int] | None = None,
    ) -> None:
        super().__init__(types)
        self._parts, self._convert = parts, convert
        self._starts = None if lengths is None else [0, *accumulate(lengths)]
        self._digests: dict[int, Any] = {}

    def _tasks(self, work: Callable[[Chunk], Any], finish: Callable[[Any], Any]) -> list[Any]:
        run = partial(_run, self._convert, work, finish)
        starts: Sequence[int | None] = self._starts or [None] * len(self._parts)
        return [_task(partial(run, i, starts[i]), part) for i, part in enumerate(self._parts)]

    def _compute(self, *tasks: Any) -> tuple[Any, ...]:
        try:
            with single_threaded_blas():
                return tuple(dask.compute(*tasks))
        except (OSError, ValueError) as error:
            if isinstance(error, BayeslinError) or not self._digests:
                raise
            raise BayeslinError(
                f"Dask can no longer read the rows that this result needs: {error}. Fit again."
            ) from error

    def _verified[T](self, found: Digested[T]) -> T:
        for number, hashed in found[1].items():
            require_same(
                self._digests, number, hashed, "data that stay as they are, such as .persist()"
            )
        return found[0]

    def map[T](self, work: Callable[[Chunk], T]) -> Iterator[T]:
        tasks, done = self._tasks(work, list), 0
        with closing(Progress(len(tasks), " partitions")) as progress:
            while done < len(tasks):  # one partition first, since a caller may want only a glance
                batch = tasks[done : done + min(max(done, 1), 4 * cores())]
                for results in self._compute(*batch):
                    yield from self._verified(results)
                progress.show(done := done + len(batch))

    def reduce[T](self, work: Callable[[Chunk], T | None], merge: Callable[[T, T], T]) -> T | None:
        def merge_all(*items: Digested[T | None]) -> Digested[T | None]:
            digests = {number: hashed for item in items for number, hashed in item[1].items()}
            return merge_in_tree(merge, (item[0] for item in items)), digests

        task = _tree(self._tasks(work, partial(merge_in_tree, merge)), merge_all)
        # Local schedulers call back after each task. A cluster shows progress on its dashboard.
        with (
            closing(Progress(None, " tasks")) as progress,
            Callback(posttask=lambda *event: progress.show(len(event[3]["finished"]))),
        ):
            total: T | None = self._verified(self._compute(task)[0])
        return total

    def positioned(self) -> Source:
        if self._starts is not None:
            return self
        counted = copy(self)
        if len(self._digests) < len(self._parts):
            self.reduce(lambda chunk: None, lambda left, right: left)
        counted._starts = [0, *accumulate(self._digests[at][0] for at in range(len(self._parts)))]
        return counted


def _task(function: Callable[..., Any], *inputs: Any) -> Any:
    return dask.delayed(function, name="bayeslin", pure=False)(*inputs)


def _tree(tasks: list[Any], merge_all: Callable[..., Any]) -> Any:
    while len(tasks) != 1:
        tasks = [
            _task(merge_all, *group) for group in list(batched(tasks, FAN_IN, strict=False)) or [()]
        ]
    return tasks[0]


def _run(
    convert: Convert,
    work: Callable[[Chunk], Any],
    finish: Callable[[Any], Any],
    number: int,
    start: int | None,
    part: Any,
) -> Digested[Any]:
    place = partial(_name_row, number)
    columns, size = convert(part, place)
    whole = Chunk(columns, start or 0, size, place if start is None else name_row)
    with single_threaded_blas():
        return finish(map(work, whole.split(2 * CHUNK_ROWS))), {
            number: (size, digest(whole, columns))
        }


def _name_row(partition: int, row: int) -> str:
    return f"row {row} of partition {partition} (counting from 0)"


class DaskDataset(Dataset):
    """A shuffle puts a partition's rows in another order each time, so its result is persisted."""

    def __init__(self, frame: Any) -> None:
        steps = set(map(dask.utils.key_split, frame.optimize().__dask_graph__()))
        shuffled = re.search("shuffle|p2p|hash.join", " ".join(steps))
        self._frame, self._keys = frame.persist() if shuffled else frame.copy(), list(frame.columns)
        super().__init__(self._keys)

    def select(self, uses: Uses) -> Source:
        """A dtype settles a type, except for text and objects, which take a pass of their own."""
        keys = {name: self._keys[self.position(name)] for name in uses}
        types, doubtful, unordered = {}, {}, set()
        for name, key in keys.items():
            dtype = self._frame.dtypes[key]
            if dtype == "category" and not self._frame[key].cat.known:
                unordered.add(name)
            stored = read_column(dask.dataframe.utils.make_meta(self._frame)[key], name, uses[name])
            if (
                isinstance(stored, Typed)
                and dtype != "object"
                and (dtype != "category" or stored.kind == "label")
            ):
                types[name] = type_stored(stored)
            else:
                doubtful[name] = uses[name]
        if doubtful:
            parts = enumerate(self._parts({name: keys[name] for name in doubtful}))
            tasks = [_task(partial(_profiles, keys, doubtful, i), part) for i, part in parts]
            found = _tree(tasks, lambda *each: merge_in_tree(add_by_key, each)).compute()
            types |= self.decide(found, doubtful)
        types = {name: types[name] for name in uses}
        convert = partial(_frame_columns, keys, uses, types, unordered)
        return DaskSource(self._parts(keys), convert, types)

    def _parts(self, keys: Mapping[str, Any]) -> list[Any]:
        return list(self._frame[list(dict.fromkeys(keys.values()))].to_delayed())


def _profiles(keys: Mapping[str, Any], uses: Uses, number: int, frame: Any) -> dict[str, Profile]:
    batch = frame_batch(frame, keys, uses, partial(_name_row, number))
    return {name: found for name, (found, _) in batch.profiles(uses, Conventions()).items()}


def _frame_columns(
    keys: Mapping[str, Any],
    uses: Uses,
    types: Mapping[str, ColumnType],
    unordered: Collection[str],
    frame: Any,
    place: Locate,
) -> tuple[Mapping[str, Any], int]:
    batch = frame_batch(frame, keys, uses, place)
    for name, stored in batch.columns.items():
        kind = types[name].kind
        if not types[name].spelling and getattr(stored, "kind", "label") != kind:
            found = profile(stored, "any", Conventions(), place)[0]
            if where := found.first.place if found.first else next(iter(found.stored.values()), ""):
                raise BayeslinError(
                    f"Column {name!r} is a {kind} by its Dask dtype, but not in {where}. "
                    "Give it one type in every partition, with .astype()."
                )
    columns = batch.convert(types, Conventions())
    for name in unordered:  # each partition has its own order
        if isinstance(column := columns[name], Labels):
            columns[name] = Labels(column.codes, column.levels)
    return columns, batch.size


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
    return DaskSource(parts, _array_columns, dict.fromkeys(arrays, ColumnType("number")), lengths)


def _array_columns(pair: Sequence[Any], place: Locate) -> tuple[Mapping[str, Any], int]:
    X, *y = (np.ma.filled(a * 1.0, np.nan) if np.ma.isMA(a) else exact_numbers(a) for a in pair)
    return {"X": X} | ({"y": y[0][:, 0]} if y else {}), len(X)
