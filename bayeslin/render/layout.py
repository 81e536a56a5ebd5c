"""How a grid's columns line up, in every format."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from bayeslin.render.document import Grid, Numeric

_AT_POINT = re.compile(r"(\[.*?(?=, )|\D*[\d,]+)(.*)")  # an interval's "point" is its comma
_LONGEST_TAIL = 12  # beyond this, aligning on the point leaves wide gaps


@dataclass(frozen=True)
class Column:
    align: Literal["left", "center", "right"]
    tails: Sequence[str] = ()  # if the cells align on the point, what follows it in each

    def split(self, cell: str) -> tuple[str, str | None]:
        """A cell's two sides of the point, or the whole cell and None if it does not align."""
        found = _AT_POINT.fullmatch(cell) if self.tails and isinstance(cell, Numeric) else None
        return (found[1], found[2]) if found else (cell, None)


def full_rows(grid: Grid) -> list[list[str]]:
    return [[*row, *[""] * (len(grid.header) - len(row))] for row in grid.rows]


def columns(grid: Grid) -> list[Column]:
    rows = full_rows(grid)
    return [_column([row[at] for row in rows] if at else []) for at in range(len(grid.header))]


def group_runs(grid: Grid) -> list[tuple[str, int, int]]:
    """The row above the header as (title, first column, last column); gaps have no title."""
    runs, at = [], 0
    for title, (first, last) in sorted(grid.groups.items(), key=lambda group: group[1]):
        runs += [("", gap, gap) for gap in range(at, first)] + [(title, first, last)]
        at = last + 1
    return runs and runs + [("", gap, gap) for gap in range(at, len(grid.header))]


def _column(cells: Sequence[str]) -> Column:
    numbers = [cell for cell in cells if cell and isinstance(cell, Numeric)]
    if not numbers:
        return Column("left")
    intervals = sum(", " in cell for cell in numbers)
    if 0 < intervals < sum(cell != "NaN" for cell in numbers):
        return Column("center")
    tails = [found[2] for found in map(_AT_POINT.fullmatch, numbers) if found]
    return Column("right", tails if max(map(len, tails), default=0) <= _LONGEST_TAIL else ())
