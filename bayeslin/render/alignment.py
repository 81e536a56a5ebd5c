"""How a grid's columns line up, in every format."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from bayeslin.render.document import Grid, Numeric

_AT_POINT = re.compile(r"(\[.*?(?=, )|\D*[\d,]+)(.*)")  # an interval's "point" is its comma
_LONGEST_TAIL = 12  # beyond this, aligning on the point leaves wide gaps
_WIDTHS = dict.fromkeys(".,[] ", 0.55) | dict.fromkeys("()", 0.7) | dict.fromkeys("−×<>%N", 1.45)
_POWER = re.compile(r"(?<=\d)e(−?\d+)")


@dataclass(frozen=True)
class Column:
    align: Literal["left", "center", "right"]
    head: float = 0  # the room before the point, if the numbers align on it
    tail: float = 0
    measure: Callable[[str], float] = len

    def padding(self, cell: str) -> float:
        """The space after a cell that lines up its point, or centres it on the numbers."""
        found = _AT_POINT.fullmatch(cell) if isinstance(cell, Numeric) else None
        if found and self.head:
            return self.tail - self.measure(found[2])
        return max(self.head + self.tail - self.measure(cell), 0) / 2


def full_rows(grid: Grid) -> list[list[str]]:
    return [[*row, *[""] * (len(grid.header) - len(row))] for row in grid.rows]


def columns(grid: Grid, measure: Callable[[str], float] | None = None) -> list[Column]:
    """Each column's alignment, with lengths by `measure`, or else in typeset digits."""
    rows = full_rows(grid)
    return [
        _column([row[at] for row in rows] if at else [], measure or typeset_width)
        for at in range(len(grid.header))
    ]


def group_runs(grid: Grid) -> list[tuple[str, int, int]]:
    """The row above the header as (title, first column, last column); gaps have no title."""
    runs, at = [], 0
    for title, (first, last) in sorted(grid.groups.items(), key=lambda group: group[1]):
        runs += [("", gap, gap) for gap in range(at, first)] + [(title, first, last)]
        at = last + 1
    return runs and runs + [("", gap, gap) for gap in range(at, len(grid.header))]


def flat_header(grid: Grid) -> list[str]:
    """The header with its groups folded in, for formats that cannot span columns."""
    header = list(grid.header)
    for title, (first, last) in grid.groups.items():
        header[first : last + 1] = [f"{title}: {name}" for name in header[first : last + 1]]
    return header


def typeset(cell: str) -> list[str]:
    """A number with true minus signs, as pieces of which every second is a power of ten."""
    text = cell.replace("-", "−").replace("inf", "∞")
    return _POWER.split(re.sub(r"(?<=\d)(?=e−?\d)", "×10", text))


def typeset_width(text: str) -> float:
    return sum(
        _WIDTHS.get(char, 1) * (0.75 if at % 2 else 1)
        for at, piece in enumerate(typeset(text))
        for char in piece
    )


def _column(cells: Sequence[str], measure: Callable[[str], float]) -> Column:
    numbers = [cell for cell in cells if cell and isinstance(cell, Numeric)]
    if not numbers:
        return Column("left")
    intervals = sum(", " in cell for cell in numbers)
    if 0 < intervals < sum(cell != "NaN" for cell in numbers):
        return Column("center")
    halves = [found.groups() for found in map(_AT_POINT.fullmatch, numbers) if found]
    if not halves or any(len(tail) > _LONGEST_TAIL for _, tail in halves):
        return Column("right")
    head, tail = (max(map(measure, side)) for side in zip(*halves, strict=True))
    return Column("right", head, tail, measure)
