"""Where the table is in the first rows of a text file or sheet, and how its numbers are written."""

import unicodedata
from collections.abc import Sequence
from statistics import median_high

from bayeslin.io.spellings import COMMA, POINT, pattern

HEAD_ROWS = 100

type Rows = dict[int, list[str]]  # the trimmed cells of rows that are not blank, by line number


def tidy(name: str) -> str:
    return unicodedata.normalize("NFC", name.lstrip("\ufeff").strip())


def find_header(rows: Rows) -> int:
    """The line of the first row that is as full as the data, since titles are shorter.

    A header may leave columns unnamed. The first full row then holds numbers, and the header is
    the fullest row of words before it.
    """
    filled = {line: sum(map(bool, cells)) for line, cells in rows.items()}
    lines = list(rows)
    usual = median_high([filled[line] for line in lines[len(lines) // 2 :]])
    full = next(line for line in lines if filled[line] >= usual)
    wordy = [line for line in lines if line < full and not _has_number(rows[line])]
    above = max(wordy, key=filled.__getitem__, default=full)
    if 2 * filled[above] >= usual and len(rows[above]) > 1:
        row_names = not rows[above][0] and filled[above] == usual - 1 > 1
        if _has_number(rows[full]) or row_names:
            return above
    return full


def _has_number(cells: Sequence[str]) -> bool:
    return any(pattern(mark).fullmatch(cell) for cell in cells for mark in (POINT, COMMA))


def likely_decimal(rows: Rows, separator: str | None) -> str | None:
    """The decimal mark of a file, from the numbers in it that can be read in only one way."""
    if separator == COMMA:
        return POINT
    cells = {cell for row in rows.values() for cell in row[:200]}
    points, commas = (set(filter(pattern(mark).fullmatch, cells)) for mark in (POINT, COMMA))
    if commas - points:
        return None if points - commas else COMMA
    return POINT if points - commas or separator != ";" else None
