"""A document's tables as CSV that a spreadsheet reads as written."""

import csv
import io
import re

from bayeslin.errors import BayeslinError
from bayeslin.render.alignment import flat_header, full_rows
from bayeslin.render.document import Document, Grid, Numeric
from bayeslin.render.text import printable

FORMULA_START = r"\s*[-=+@]|[\t\r]"
_LONE_NUMBER = re.compile(r"\(?(-?\d[\d,]*(?:\.\d+)?(?:e-?\d+)?%?)\)?")


def spreadsheet_safe(text: str) -> str:
    """Text, behind an apostrophe if a spreadsheet would run it as a formula."""
    return f"'{text}" if re.match(FORMULA_START, text) else text


def to_csv(document: Document) -> str:
    """Each table's header and rows, with an empty line between tables."""
    grids = [part for part in document.parts if isinstance(part, Grid)]
    if not grids:
        raise BayeslinError("There is no table to write as CSV. Use .html, .md or .txt.")
    return "\n".join(map(_table, grids))


def _table(grid: Grid) -> str:
    buffer = io.StringIO()
    rows = (map(_cell, row) for row in (flat_header(grid), *full_rows(grid)))
    csv.writer(buffer, lineterminator="\n").writerows(rows)
    return buffer.getvalue()


def _cell(cell: str) -> str:
    # Parentheses go, because a spreadsheet reads a standard error of (0.5) as minus 0.5.
    if isinstance(cell, Numeric) and (lone := _LONE_NUMBER.fullmatch(cell)):
        return lone[1].replace(",", "")
    return spreadsheet_safe(printable(cell))
