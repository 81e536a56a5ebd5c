"""The two forms that every column takes once it is read: numbers or labels."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from bayeslin.arrays import Array

type Level = str | int | float | bool

# Booleans are 0 and 1, dates are days since 1970-01-01, and durations are days.
type Kind = Literal["number", "boolean", "date", "duration", "label"]


@dataclass(frozen=True, slots=True)
class Labels:
    """A column of labels: row i holds `levels[codes[i]]`, and code −1 is missing.

    Levels may include ones that no row holds. Their order means something only if `declared`,
    as in a pandas Categorical or a Polars Enum.
    """

    codes: Array
    levels: tuple[Level, ...]
    declared: bool = False

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | Array) -> "Labels":
        return Labels(self.codes[rows], self.levels, self.declared)


# Numbers keep any NumPy real dtype, so that reading copies nothing. NaN is missing.
# The predictors of an (X, y) fit are one two-dimensional column.
type Column = Array | Labels


def name_row(position: int) -> str:
    return f"row {position} (counting from 0)"


@dataclass(frozen=True, slots=True)
class Chunk:
    """Consecutive rows of a source. `locate` names the row at position `start + i` for errors."""

    columns: Mapping[str, Column]
    start: int
    size: int
    locate: Callable[[int], str] = name_row

    def part(self, start: int, stop: int) -> "Chunk":
        columns = {name: column[start:stop] for name, column in self.columns.items()}
        return Chunk(columns, self.start + start, min(stop, self.size) - start, self.locate)

    def split(self, most: int) -> Iterator["Chunk"]:
        """Even parts of at most `most` rows, and none if there are no rows."""
        parts = -(-self.size // most)
        for part in range(parts):
            start, stop = self.size * part // parts, self.size * (part + 1) // parts
            yield self if parts == 1 else self.part(start, stop)


def level_order(level: Level) -> tuple[bool, Level]:
    """A key that sorts numbers before text."""
    return isinstance(level, str), level
