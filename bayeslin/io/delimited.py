"""CSV and its kin. Lines that are not rows are blanked, and Arrow parses what is left."""

import io
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice, takewhile
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
from pyarrow import csv

from bayeslin.errors import BayeslinError, counted
from bayeslin.io.columns import Use
from bayeslin.io.header import SPACES, find_header, split, squeezed
from bayeslin.io.lines import NEVER_CLOSED, Records, blank_other_lines, join_quoted
from bayeslin.io.options import File, option
from bayeslin.io.origin import FileReader, Origin, arrow_reader
from bayeslin.io.profiles import SAMPLE
from bayeslin.io.source import Batch, Uses
from bayeslin.io.spellings import COMMA, POINT, is_number, matches
from bayeslin.io.stored import Decimals, Text, in_one_piece, to_numpy
from bayeslin.io.streaming import Loader

HEAD_LINES = 100
BLOCK_BYTES = 4 << 20
_FRACTION = re.compile(r"-?\d*\.\d*[1-9]\d*")
FEW_BYTES = 1 << 16  # so few that it takes longer to choose how to parse them
MOST_CARRIED = 10_000  # lines, by which a block is lengthened so that it ends with a whole row


class Delimited(FileReader):
    unit = "line"

    def __init__(self, origin: Origin, options: File, wanted: Collection[str]) -> None:
        super().__init__(origin, options, wanted)
        self.is_small, head, room = origin.is_small, dict[int, str](), HEAD_LINES
        with self._open() as text:
            for at, line in enumerate(islice(text, MOST_CARRIED + max(options.skip, default=0)), 1):
                if at not in options.skip and (line := line.lstrip("\ufeff").rstrip("\n")).strip():
                    head[at], room = line, room - (not line.startswith("#"))
                if not room:
                    break
        if not head:
            raise BayeslinError(f"{origin.name} is empty.")
        records = join_quoted(list(head.values()), options.sep or "\t;|,")[0]
        head = {at: record for at, record in zip(head, records, strict=True) if record}
        self.header = header = find_header(head, options.sep, wanted, options.header)
        self.names, self._sep = header.names, header.sep
        self.likely_decimal, self.shown_decimal = header.decimals()
        self._above = header.line + head.get(header.line, "").count("\n") * options.header
        rows = takewhile(header.is_row, (line for at, line in head.items() if at > self._above))
        is_plain = origin.size > FEW_BYTES
        is_plain &= not (options.na or options.date_format or options.decimal == COMMA)
        self._examples = _fractions([split(row, self._sep) for row in rows]) if is_plain else {}

    @contextmanager
    def _open(self) -> Iterator[TextIO]:
        with io.TextIOWrapper(self.origin.open(), self.options.encoding or "utf-8") as text:
            yield text

    def advice(self) -> str:
        if not self.options.header:
            return "With no header, the columns are numbered."
        found = f"The names were read from {self.unit} {self.header.line} of {self.origin.name}"
        if any(map(is_number, self.names)):
            return (
                f"{found}, which looks like data. If nothing names the columns, use "
                f"{option('header', False)}, and call them V1, V2 and so on."
            )
        unsplit = f", in one field. To name the separator, use {option('sep')}"
        return f"{found}{unsplit * (len(self.names) == 1 and self.unit == 'line')}."

    def loaders(self, positions: Mapping[str, int], uses: Uses, whole: bool) -> Iterator[Loader]:
        header = self.header
        with self._open() as text:
            line, ended = 1 + len(list(islice(text, self._above))), False
            while not ended:
                block, ended = self._next_block(text, whole)
                count, may_differ = header.scan(content := block.encode())
                lines = range(line, line := line + count)
                skipped = {at - lines.start for at in self.options.skip if at in lines}
                edges = block[: block.find("\n")], block[block.rfind("\n", 0, -1) + 1 : -1]
                is_even = all(map(header.is_row, edges)) and not edges[1].count('"') % 2
                if skipped or not is_even or (may_differ and header.suspect.search(block)):
                    records = self._records(block, lines, positions)
                    rows_above = lines.start > self._above + 1
                    if end := blank_other_lines(records, header, skipped, rows_above, ended):
                        place = self.origin.place(self.unit, lines)(end[0])
                        self.notes[f"What begins at {place} is left out, as {end[1]}."] = None
                        records, ended = records[: end[0]], True
                    content = "".join([f"{r}\n" for r in records if r is not None]).encode()
                yield partial(self._load, content, lines, positions, uses, whole)

    def _next_block(self, text: TextIO, whole: bool) -> tuple[str, bool]:
        """Whole lines that end with a row, outside any quotes, and whether the file ends there."""
        tidy = squeezed if self._sep == SPACES else str
        parts = [text.read(-1 if whole else BLOCK_BYTES).lstrip("\ufeff"), text.readline()]
        quotes = sum(part.count('"') for part in parts if '"' in part)
        while len(parts) < MOST_CARRIED and parts[-1]:
            parts.append(text.readline())
            quotes += parts[-1].count('"')
            if not quotes % 2 and self.header.is_row(tidy(parts[-1]).rstrip("\n")):
                break
        block = tidy("".join(parts))
        return block if block.endswith("\n") or not block else f"{block}\n", not parts[-1]

    def _records(self, block: str, lines: Sequence[int], positions: Mapping[str, int]) -> Records:
        records, strays = join_quoted(block.split("\n")[:-1], self._sep)
        for at, column in strays.items():
            if column in (NEVER_CLOSED, *positions.values()):
                raise BayeslinError(
                    f"Line {lines[at]} of {self.origin.name} has a quote that is not closed at the "
                    "end of its field. The file may be cut short; if not, mend the quote."
                )
        return records

    def _load(
        self,
        block: bytes,
        lines: Sequence[int],
        positions: Mapping[str, int],
        uses: Uses,
        whole: bool,
    ) -> Batch:
        wanted = [str(at) for at in sorted(set(positions.values())) or [0]]
        if self._sep != SPACES and b'"' in block and b' "' in block:
            block = re.sub(rf'(?m)(^|{re.escape(self._sep)}) +"(?!")'.encode(), rb'\1"', block)
        others = {at for name, at in positions.items() if uses[name] in ("label", "written")}
        known = {
            at: w for at, w in self._examples.items() if str(at) in wanted and at not in others
        }
        if (table := self._parse_numbers(block, wanted, whole, known)) is None:
            known = {}
            with suppress(pa.ArrowInvalid):
                table = self._parse(block, wanted, whole)
        if table is None or len(table) != len(lines):  # so look at each line
            records = zip(lines, self._records(block.decode(), lines, positions), strict=False)
            rows = {line: record for line, record in records if record}
            if table is None or len(table) != len(rows):
                block = "".join(map(self._whole_row, rows.values(), rows, strict=True)).encode()
                table, known = self._parse(block, wanted, whole), {}
            lines = np.array(list(rows))  # type: ignore[assignment]

        def words(at: int) -> Any:
            return in_one_piece(self._parse(block, [str(at)], whole)[0])

        def stored(at: int, use: Use) -> Any:
            column = in_one_piece(table[str(at)])
            if at in known:
                return Decimals(column, known[at], partial(words, at))
            return column if use == "written" else Text(column, True)

        texts = {name: stored(at, uses[name]) for name, at in positions.items()}
        return Batch(texts, len(table), self.origin.place(self.unit, lines))

    def _whole_row(self, record: str, line: int) -> str:
        """A row with exactly the usual number of fields, of which only unnamed ones may differ."""
        cells, names = split(record, self._sep), self.header.names
        where = f"{self.unit.capitalize()} {line} of {self.origin.name}"
        if any(names[len(cells) :]) or any(cells[len(names) :]):
            raise BayeslinError(
                f"{where} has {counted(len(cells), 'field')} where the header has {len(names)}. "
                f"The file may be cut short. If not, mend the line, or leave it out with "
                f"{option('skip', line)}."
            )
        if len(cells) > len(names):
            record = record.rsplit(self._sep, len(cells) - len(names))[0]
        return f"{record}{self._sep * (len(names) - len(cells))}\n"

    def _parse_numbers(
        self, block: bytes, wanted: list[str], threads: bool, numeric: Collection[int]
    ) -> Any:
        """It is quicker to parse numbers at once. One failure ends the attempts, in this file."""
        if not numeric:
            return None
        with suppress(pa.ArrowInvalid):
            table = self._parse(block, wanted, threads, numeric)
            pieces = (to_numpy(piece)[0] for at in numeric for piece in table[str(at)].chunks)
            if all(max(p.max(initial=0), -p.min(initial=0)) < 2**53 for p in pieces):
                return table
        self._examples = {}
        return None

    def _parse(
        self, block: bytes, wanted: list[str], threads: bool, numeric: Collection[int] = ()
    ) -> Any:
        content, names = block or b"\n", list(map(str, range(self.header.width)))
        size = max(1 << 20, len(content) // 8) if threads else len(content) + 1
        return csv.read_csv(
            arrow_reader(content),
            csv.ReadOptions(column_names=names, use_threads=threads, block_size=size),
            csv.ParseOptions(delimiter=self._sep, newlines_in_values=True),
            csv.ConvertOptions(
                include_columns=wanted,
                column_types={
                    at: pa.float64() if int(at) in numeric else pa.string() for at in wanted
                },
                null_values=[""],
                check_utf8=False,
            ),
        )


def _fractions(rows: Sequence[Sequence[str]]) -> dict[int, tuple[str, ...]]:
    """The words of each column of these rows that can only be numbers with a decimal point."""
    found = {}
    for at, cells in enumerate(zip(*rows[:SAMPLE], strict=False)):
        sure = (cell for cell in cells if _FRACTION.fullmatch(cell) and not matches(cell, COMMA))
        if any(sure) and all(matches(cell, POINT) for cell in cells if cell):
            found[at] = tuple(dict.fromkeys(filter(None, cells)))
    return found
