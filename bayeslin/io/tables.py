"""What tables share: finding a column by name, and typing rows that are all in memory."""

from collections.abc import Collection, Iterable
from typing import Any

from bayeslin.errors import BayeslinError, unknown
from bayeslin.io.base import Table
from bayeslin.io.columns import Column, Kind
from bayeslin.io.memory import MemorySource
from bayeslin.io.reading import Block, Reading, decide
from bayeslin.io.survey import Dialect, survey
from bayeslin.io.values import Typed


class NamedTable(Table):
    """A table whose names may repeat, which matters only if such a column is used."""

    dialect = Dialect()

    def __init__(self, names: Iterable[object]) -> None:
        self._positions: dict[str, list[int]] = {}
        for position, name in enumerate(names):
            self._positions.setdefault(str(name), []).append(position)
        self.names = tuple(self._positions)

    def resolve(self, name: str) -> str:
        if name not in self._positions:
            raise unknown("column", name, self.names)
        return name

    def position(self, name: str) -> int:
        first, *others = self._positions[self.resolve(name)]
        if others:
            raise BayeslinError(
                f"{len(others) + 1} columns are called {name!r}. Rename all but one of them."
            )
        return first

    def in_memory(self, block: Block, labels: Collection[str], **options: Any) -> MemorySource:
        columns: dict[str, Column] = {}
        kinds: dict[str, Kind] = {}
        notes: tuple[str, ...] = ()
        for name, raw in block.columns.items():
            if isinstance(raw, Typed):
                reading = Reading(raw.kind)
            else:
                found = survey(raw, self.dialect, block.place)
                reading = decide(name, found, self.dialect, name in labels)
            columns[name] = reading.convert(raw, block.size, self.dialect)
            kinds[name] = reading.kind
            notes += reading.notes
        return MemorySource(columns, kinds, block.size, notes=notes, locate=block.place, **options)
