"""Columns that hold another's value some steps earlier in the same series."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bayeslin.arrays import Array
from bayeslin.design.formula.expressions import Lagged
from bayeslin.design.timeline import Step, Timeline
from bayeslin.io.columns import Chunk, Column, Labels, joined, low_digits, with_low
from bayeslin.io.source import Source


@dataclass(frozen=True)
class Clock:
    """How a fit found its lags, so that new rows can find theirs. An array has no name."""

    order: str | None
    panel: str | None
    step: Step
    is_panel: bool = False


class LaggedSource(Source):
    """A source with further columns, which are held whole and matched to its rows by position."""

    def __init__(self, inner: Source, lags: Sequence[Lagged], columns: Mapping[str, Column]):
        self.inner, self._lags, self._columns = inner, lags, columns
        self.size, self.index, self.notes = inner.size, inner.index, inner.notes
        self.in_memory, self.may_vanish = inner.in_memory, inner.may_vanish
        self.kinds = inner.kinds | {lag.name: inner.kinds[lag.of] for lag in lags}
        self.zones = inner.zones | {x.name: inner.zones[x.of] for x in lags if x.of in inner.zones}

    @classmethod
    def of(cls, source: Source, lags: Sequence[Lagged], timeline: Timeline, step: Step) -> Source:
        """After a gap, and at the start of a series, the value is missing."""
        names, ticks = list(dict.fromkeys(lag.of for lag in lags)), timeline.ticks(step)
        parts = list(source.map(lambda chunk: [chunk.columns[name] for name in names]))
        whole = {name: joined([part[j] for part in parts]) for j, name in enumerate(names)}
        columns = {}
        for lag in lags:
            at = np.minimum(np.searchsorted(ticks, ticks - lag.steps), len(ticks) - 1)
            found = ticks[at] == ticks - lag.steps
            origin = np.full(len(whole[lag.of]), -1)
            origin[timeline.positions[found]] = timeline.positions[at[found]]
            columns[lag.name] = _taken(whole[lag.of], origin)
        return cls(source, lags, columns)

    def around(self, inner: Source) -> LaggedSource:
        return LaggedSource(inner, self._lags, self._columns)

    def map[T](self, work: Callable[[Chunk], T]) -> Iterator[T]:
        return self.inner.map(partial(_with_columns, self._columns, work))

    def reduce[T](self, work: Callable[[Chunk], T | None], merge: Callable[[T, T], T]) -> T | None:
        return self.inner.reduce(partial(_with_columns, self._columns, work), merge)

    def chunks(self) -> Iterator[Chunk]:
        return map(partial(_with_columns, self._columns, lambda c: c), self.inner.chunks())

    def as_first_read(self) -> Source:
        return self.around(self.inner.as_first_read())


def _with_columns(columns: Mapping[str, Column], work: Callable[[Chunk], Any], chunk: Chunk) -> Any:
    own = {name: column[chunk.start : chunk.start + chunk.size] for name, column in columns.items()}
    return work(replace(chunk, columns={**chunk.columns, **own}))


def _taken(column: Column, origin: Array) -> Column:
    """The values at these positions, and missing ones at −1."""
    if isinstance(column, Labels):
        return replace(column, codes=np.where(origin < 0, np.int32(-1), column.codes[origin]))
    values = column[origin]
    return with_low(np.where(origin < 0, np.nan, values), low_digits(values))
