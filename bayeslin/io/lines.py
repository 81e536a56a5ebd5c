"""Which lines of a text table are its rows. The others are blanked, so that no line moves."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby

from bayeslin.io.header import Header, is_comment, split
from bayeslin.io.spellings import is_number

NEVER_CLOSED = -1  # in place of a column

type Records = list[str | None]  # each at the place of its first line, and None at its others


def join_quoted(lines: Sequence[str], separators: str) -> tuple[Records, dict[int, int]]:
    """The records, and for each line with a stray quote, the column that it is in.

    A quote that opens a field and is not closed on its line is a stray one, if that line and the
    next are alike as they stand. It then becomes part of the field's text.
    """
    records: Records = list(lines)
    edge, strays = f"[{re.escape(separators)}]", {}
    field = rf'(?: *"(?:[^"]|"")*+"|(?! *"))(?:(?!{edge}).)*+'
    unclosed = re.compile(rf'(?:{field}{edge})*+ *"(?=(?:[^"]|"")*+\Z)', re.DOTALL)
    for at in [at for at, line in enumerate(lines) if '"' in line and line.count('"') % 2]:
        if records[at] is None or not (opening := unclosed.match(line := lines[at])):
            continue
        sep = max(separators, key=line.count)
        word, gap, rest = line[opening.end() :].partition(sep)
        literal = f'{opening[0]}""{word}"{gap}{rest}'
        own, other = (
            split(text, sep) for text in (literal, lines[at + 1 - 2 * (at + 1 == len(lines))])
        )
        if len(own) == len(other) and any(
            is_number(a) and is_number(b) for a, b in zip(own, other, strict=True)
        ):
            records[at], strays[at] = literal, len(split(opening[0][:-1], sep)) - 1
            continue
        for following in range(at + 1, len(lines)):
            records[at], records[following] = (line := f"{line}\n{lines[following]}"), None
            if '"' in lines[following] and not unclosed.match(line):
                break
        else:
            strays[at] = NEVER_CLOSED
    return records, strays


def blank_other_lines(
    records: Records, header: Header, skipped: Collection[int], rows_above: bool, is_last: bool
) -> tuple[int, str] | None:
    """Blank what is skipped or spare. If the table ends here, give the place and what follows it.

    Any other line that is no row stays, for the parser to refuse.
    """
    for run in _runs(records, header, skipped):
        lines = [records[at] or "" for at in run]
        for at, line in zip(run, lines, strict=True):
            records[at] = "" if at in skipped or header.is_spare(line) else line
        left = [at for at in run if records[at]]
        if not (rows_above or run[0]):
            continue
        ends_file = is_last and run[-1] == len(records) - 1
        if _begins_a_table(lines, header, ends_file):
            return next(
                at for at, line in zip(run, lines, strict=True) if any(split(line, header.sep))
            ), "a second table"
        if ends_file and left and _begins_a_foot(lines[left[0] - run[0]], left[0] > run[0], header):
            return left[0], "notes at the foot"
    return None


def _runs(records: Records, header: Header, skipped: Collection[int]) -> Iterator[list[int]]:
    """Runs of lines that are no rows, found by spreading out from those that look suspect."""
    suspects = (at for at, line in enumerate(records) if header.suspect.match(f"\n{line}\n"))
    others = set[int]()
    for start in (0, len(records) - 1, *skipped, *suspects):
        for at, step in ((start, 1), (start - 1, -1)):
            while 0 <= at < len(records) and at not in others and (step > 0 or start in others):
                if (line := records[at]) is None or (at not in skipped and header.is_row(line)):
                    break
                others.add(at)
                at += step
    for _, pairs in groupby(enumerate(sorted(others)), lambda pair: pair[1] - pair[0]):
        yield [at for _, at in pairs]


def _begins_a_table(lines: Sequence[str], header: Header, ends_file: bool) -> bool:
    """Whether a line of names follows a blank line or a title, as a repeated header does not."""
    named, after_gap, after_title = len([*filter(None, header.names)]), False, False
    for line in lines:
        if is_comment(line, header.sep, header.width):
            continue
        filled = [*filter(None, split(line, header.sep))]
        is_names = len(filled) >= max(named, 2) and not any(map(is_number, filled))
        # With one column of numbers, a row with a stray word in it would look the same.
        is_sure = is_names and (after_title or len(header.numeric) > 1) and not ends_file
        if after_gap and (is_sure or header.repeats(filled)):
            return True
        after_gap |= len(filled) < named
        after_title |= 0 < len(filled) < named
    return False


def _begins_a_foot(line: str, after_gap: bool, header: Header) -> bool:
    """A last row that was cut short must not pass for one."""
    cells = split(line, header.sep)
    in_numbers = 0 in header.numeric and header.width > 1 and not any(map(is_number, cells))
    is_remark = re.match(r"(?i)\W*(sources?|notes?)\b", cells[0]) is not None
    return in_numbers or is_remark or (after_gap and not is_number(cells[0]))
