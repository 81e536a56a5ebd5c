"""The two forms that every column takes once it is read: numbers or labels."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from bayeslin.arrays import Array

type Level = str | int | float | bool
type Locate = Callable[[int], str]  # names a row for a message, given its position

# Booleans are 0 and 1, dates are days since 1970-01-01, and durations are days.
type Kind = Literal["number", "boolean", "date", "duration", "label"]

# What a model wants of a column. "numeric" suits a response: it takes text that holds numbers,
# and a labelled 0 and 1. "number" also takes any other codes. "written" is not converted at all.
type Use = Literal["any", "label", "numeric", "number", "written"]


@dataclass(frozen=True, slots=True)
class Labels:
    """A column of labels: row i holds `levels[codes[i]]`, and code −1 is missing.

    Levels may include ones that no row holds. Their order means something only if `declared`,
    as in a pandas Categorical or a Polars Enum.
    """

    codes: Array
    levels: tuple[Level, ...]
    declared: bool = False

    @classmethod
    def of(cls, values: Sequence[Any], declared: bool = False) -> Labels:
        """Equal values share a level, in order of appearance, and None is missing."""
        levels = tuple(value for value in dict.fromkeys(values) if value is not None)
        code_of = dict(zip(levels, range(len(levels)), strict=True)) | {None: -1}
        codes = np.fromiter(map(code_of.__getitem__, values), np.int32, len(values))
        return cls(codes, levels, declared)

    def renamed(self, levels: Sequence[Level | None]) -> Labels:
        """The same rows with a new name for each level. Equal names merge, and None is missing."""
        merged = Labels.of(levels)
        codes = np.append(merged.codes, np.int32(-1))[self.codes]
        return Labels(codes, merged.levels, self.declared)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | Array) -> Labels:
        return Labels(self.codes[rows], self.levels, self.declared)


class LongNumbers(np.ndarray):
    """Integers or times with more digits than a double holds. Each value is the double plus `low`.

    Choosing rows keeps the low digits, and any other operation sees plain doubles.
    """

    low: Array | None = None

    def __getitem__(self, rows: Any) -> Any:
        part = np.asarray(self)[rows]
        return part if self.low is None or not part.ndim else with_low(part, self.low[rows])

    def __array_wrap__(self, array: Any, context: Any = None, scalar: bool = False, /) -> Any:
        return array[()] if scalar else np.asarray(array)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return with_low, (np.asarray(self), self.low)


def with_low(values: Array, low: Array | None) -> Array:
    """Doubles together with their further digits, if there are any."""
    if low is None or not low.any():
        return values
    long = values.view(LongNumbers)
    long.low = low
    return long


def low_digits(values: Any) -> Array | None:
    return values.low if isinstance(values, LongNumbers) else None


def less(values: Any, origin: Any) -> Any:
    """values − origin, which keeps the digits of long numbers."""
    low = low_digits(values)
    return values - origin if low is None else values - origin + low


# Numbers keep any NumPy real dtype, so that reading copies nothing. NaN is missing.
# The predictors of an (X, y) fit are one column of shape rows × predictors.
type Column = Array | Labels


def is_missing(column: Column) -> Array:
    return column.codes < 0 if isinstance(column, Labels) else np.isnan(column)


def joined(parts: Sequence[Any]) -> Column:
    """One column from its consecutive parts, whose levels may differ."""
    if not parts or not isinstance(parts[0], Labels):
        values = np.concatenate(parts or [np.empty(0)])
        if all(low_digits(part) is None for part in parts):
            return values
        lows = (np.zeros(len(p)) if low_digits(p) is None else p.low for p in parts)
        return with_low(values, np.concatenate(list(lows)))
    if any(part.levels is not parts[0].levels for part in parts):
        place: dict[Level, int] = {}
        tables = [[*(place.setdefault(v, len(place)) for v in p.levels), -1] for p in parts]
        codes = [np.array(t, np.int32)[p.codes] for t, p in zip(tables, parts, strict=True)]
        return Labels(np.concatenate(codes), tuple(place), parts[0].declared)
    return Labels(np.concatenate([p.codes for p in parts]), parts[0].levels, parts[0].declared)


def name_row(position: int) -> str:
    return f"row {position} (counting from 0)"


@dataclass(frozen=True, slots=True)
class Chunk:
    """Consecutive rows of a source. `locate` names the row at position `start + i` for errors."""

    columns: Mapping[str, Column]
    start: int
    size: int
    locate: Locate = name_row

    def part(self, start: int, stop: int) -> Chunk:
        columns = {name: column[start:stop] for name, column in self.columns.items()}
        return Chunk(columns, self.start + start, min(stop, self.size) - start, self.locate)

    def split(self, most: int) -> Iterator[Chunk]:
        """Even parts of at most `most` rows, and none if there are no rows."""
        parts = -(-self.size // most)
        for part in range(parts):
            start, stop = self.size * part // parts, self.size * (part + 1) // parts
            yield self if parts == 1 else self.part(start, stop)


def level_order(level: Level) -> tuple[bool, Level]:
    """A key that sorts numbers before text."""
    return isinstance(level, str), level
