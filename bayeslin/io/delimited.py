"""CSV and its kin. Polars parses regular blocks of lines, and the csv module all others.

Polars pads a short row, and passes over a long one when only some columns are read. So each
block's fields are counted first.
"""

import csv
import gzip
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from typing import TextIO

import numpy as np
import polars as pl

from bayeslin.errors import BayeslinError, counted
from bayeslin.io.base import CHUNK_ROWS
from bayeslin.io.layout import HEAD_ROWS, Rows, find_header, likely_decimal, tidy
from bayeslin.io.options import File, option
from bayeslin.io.reader import EAGER_BYTES, Loader, Origin, Reader
from bayeslin.io.reading import Block
from bayeslin.io.text import Text

SEPARATORS = "\t;|,"  # a tie goes to the first, since a comma may be a decimal mark
BLOCK_BYTES = 8 << 20
NEWLINE, QUOTE = b'\n"'


class Delimited(Reader):
    def __init__(self, origin: Origin, options: File) -> None:
        super().__init__(origin, options)
        csv.field_size_limit(max(csv.field_size_limit(), BLOCK_BYTES))
        with origin.open() as stream:
            self._compressed = stream.read(2) == b"\x1f\x8b"
        self.small = origin.size * (8 if self._compressed else 1) <= EAGER_BYTES
        with self._open() as text:
            head = _complete("".join(islice(text, HEAD_ROWS + max(options.skip, default=0))), text)
        self._sep = options.sep or self._find_separator(head)
        self._head = self._first_rows(head, self._sep)
        if not self._head:
            list(self._records(head, self._sep, 1))  # a broken quote is the better explanation
            raise BayeslinError(f"{origin.name} is empty.")
        self._header_line = find_header(self._head)
        header = self._head[self._header_line]
        self.names = list(map(tidy, header))
        self.likely_decimal = likely_decimal(self._head, self._sep)
        self._named = max(i + 1 for i, name in enumerate(header) if name or not i)
        records = self._records(head, self._sep, 1)
        self._above = next(end for line, end, _ in records if line == self._header_line)
        self._block_size = min(BLOCK_BYTES, len(head) * CHUNK_ROWS * 3 // (2 * len(self._head)))

    @contextmanager
    def _open(self, default: str = "utf-8-sig") -> Iterator[TextIO]:
        with self.origin.open() as stream:
            binary = gzip.GzipFile(fileobj=stream) if self._compressed else stream
            with io.TextIOWrapper(binary, self.options.encoding or default) as text:
                yield text

    def _records(self, text: str, sep: str, first: int) -> Iterator[tuple[int, int, list[str]]]:
        """The first line, last line and cells of each row that is neither blank nor skipped."""
        text = re.sub(rf'" +(?={re.escape(sep)}|\n|$)', '"', text)
        reader = csv.reader(io.StringIO(text), delimiter=sep, skipinitialspace=True, strict=True)
        line = first
        try:
            for cells in reader:
                # In a file of one column, "" is how a missing value differs from a blank line.
                filled = "".join(cells).strip() or (cells and len(self.names) == 1)
                if filled and line not in self.options.skip:
                    yield line, first + reader.line_num - 1, cells
                line = first + reader.line_num
        except csv.Error:
            raise BayeslinError(
                f"Line {line} of {self.origin.name} has a quote that is not closed at the end of "
                "its field. The file may be cut short; if not, mend the quote."
            ) from None

    def _first_rows(self, head: str, sep: str) -> Rows:
        rows = {}
        with suppress(BayeslinError):
            for line, _, cells in self._records(head, sep, 1):
                rows[line] = [cell.strip() for cell in cells]
        return rows

    def _find_separator(self, head: str) -> str:
        """The one that splits the most rows into the same number of fields."""

        def score(sep: str) -> int:
            widths = Counter(map(len, self._first_rows(head, sep).values()))
            single = widths.pop(1, 0)
            return max(widths.values(), default=0) if 4 * widths.total() >= single else 0

        scores = {sep: score(sep) for sep in SEPARATORS if sep in head}
        return max(filter(scores.get, scores), key=scores.__getitem__, default=",")

    def advice(self) -> str:
        return (
            f"The names were read from line {self._header_line} of {self.origin.name}, split at "
            f"{self._sep!r}. If that is wrong, use {option('skip')} or {option('sep')}."
        )

    def loaders(
        self, positions: Mapping[str, int], labels: Collection[str], whole: bool
    ) -> Iterator[Loader]:
        with self._open("utf-8") as text:  # twice as fast, and any BOM is skipped with the header
            line = 1 + len(list(islice(text, self._above)))
            while True:
                lines = text.read(-1 if whole else self._block_size) + text.readline()
                last = whole or not lines.endswith("\n")
                block = _complete(lines, text).encode()
                block += b"" if block.endswith(b"\n") else b"\n"
                count = int(np.count_nonzero(np.frombuffer(block, np.uint8) == NEWLINE))
                yield partial(self._load, block, range(line, line + count), positions)
                line += count
                if last:
                    return

    def _load(self, block: bytes, lines: Sequence[int], positions: Mapping[str, int]) -> Block:
        width, wanted = len(self.names), sorted(set(positions.values())) or [0]
        skipping = any(line in lines for line in self.options.skip)
        if not skipping and _is_regular(block, ord(self._sep), width):
            frame = pl.read_csv(
                block,
                has_header=False,
                separator=self._sep,
                infer_schema=False,
                columns=wanted,
            )
            columns = frame.get_columns()
        else:
            lines, rows = self._rows(self._records(block.decode(), self._sep, lines[0]))
            columns = [pl.Series([row[i] or None for row in rows], dtype=pl.String) for i in wanted]
        at = dict(zip(wanted, columns, strict=True))
        texts = {name: Text(at[i], untyped=True) for name, i in positions.items()}
        return Block(texts, len(lines), self.origin.place("line", lines))

    def _rows(
        self, records: Iterable[tuple[int, int, list[str]]]
    ) -> tuple[list[int], list[list[str]]]:
        lines, rows, width = [], [], len(self.names)
        for line, _, cells in records:
            if len(cells) != width:
                if len(cells) < self._named or "".join(cells[width:]).strip():
                    raise BayeslinError(
                        f"Line {line} of {self.origin.name} has {counted(len(cells), 'field')} "
                        f"where the header has {self._named}. The file may be cut short. If not, "
                        f"mend the line, leave it out with {option('skip', line)}, or name the "
                        f"separator with {option('sep')}."
                    )
                cells += [""] * (width - len(cells))
            lines.append(line)
            rows.append(cells)
        return lines, rows


def _complete(lines: str, text: TextIO) -> str:
    """Lines that do not end inside a quoted field. A stray quote, as in 5", is soon given up."""
    more: list[str] = []
    quotes = lines.count('"') if '"' in lines else 0
    while quotes % 2 and len(more) < 10_000 and (line := text.readline()):
        more.append(line)
        quotes += line.count('"')
    return "".join([lines, *more])


def _is_regular(block: bytes, sep: int, width: int) -> bool:
    """Whether every line is one row of `width` fields, not all empty, quoted by the book."""
    if block.startswith(b"x^"):  # Polars would take it for the start of a zlib stream
        return False
    codes = np.frombuffer(block, np.uint8)
    ends = np.flatnonzero(codes == NEWLINE)
    starts = np.append(0, ends[:-1] + 1)
    splits = codes == sep
    content = ends - starts - (width - 1)
    if QUOTE in block:
        is_quote = codes == QUOTE
        quoted = np.logical_xor.accumulate(is_quote)
        quotes = np.flatnonzero(is_quote)
        if quoted[ends].any():
            return False
        outer = np.append(codes[quotes[::2] - 1], codes[quotes[1::2] + 1])
        if not ((outer == sep) | (outer == NEWLINE) | (outer == QUOTE)).all():
            return False
        splits &= ~quoted
        content -= np.diff(np.searchsorted(quotes, ends), prepend=0)
    # Sums of bytes wrap at 256 but are quick, and the total catches what wraps.
    counts = np.add.reduceat(splits.view(np.uint8), starts, dtype=np.uint8)
    even = (counts == (width - 1) % 256).all() and (content > 0).all()
    return bool(even and np.count_nonzero(splits) == len(ends) * (width - 1))
