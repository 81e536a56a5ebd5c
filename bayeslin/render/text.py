"""A document as plain text for a terminal."""

import re
import textwrap
import unicodedata
from typing import Any, TextIO

from bayeslin.render.alignment import columns, full_rows, group_runs
from bayeslin.render.document import Bullets, Document, Grid, Heading, Paragraph, Part, Picture

_LINE = 100
_GAP = "  "
_SPELT = {"σ": "sigma", "ν": "nu", "²": "^2", "⁻": "^-", "¹": "1", "ᵀ": "'", "…": "..."}
_SPELT |= {"·": "*", "×": "x", "−": "-", "–": "-", "±": "+/-", "ρ": "rho"}
# Control codes, line separators, marks that reorder text, and what UTF-8 or XML cannot hold.
_UNSAFE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    r"""Text with each control code written as its escape, such as \n or \x1b."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def encodable(text: str, stream: TextIO | None) -> str:
    """Text that a stream can take: a sign that its encoding lacks is spelt out, or escaped."""
    encoding = getattr(stream, "encoding", None) or "utf-8"
    if text.isascii() or encoding.lower().startswith("utf"):
        return text

    def spelt(char: str) -> str:
        lacking = not char.encode(encoding, "ignore")
        return _SPELT.get(char, ascii(char)[1:-1]) if lacking else char

    return "".join(map(spelt, text))


def _for_stream(value: Any, stream: TextIO | None) -> Any:
    """A document, or any part of one, with all its text made encodable."""
    if isinstance(value, str):
        return type(value)(encodable(value, stream))
    if isinstance(value, list | tuple):
        return [_for_stream(item, stream) for item in value]
    if isinstance(value, Document | Heading | Paragraph | Bullets | Grid):
        return type(value)(**{k: _for_stream(v, stream) for k, v in vars(value).items()})
    return value


def display_width(text: str) -> int:
    """Terminal cells taken: two for a wide character, none for a combining or invisible one."""
    if text.isascii():
        return len(text)
    visible = (char for char in text if unicodedata.category(char) not in ("Mn", "Me", "Cf"))
    return sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in visible)


def to_text(document: Document, stream: TextIO | None = None) -> str:
    """If it is bound for a `stream`, it holds only what that can encode."""
    if encodable("σ²⁻", stream) != "σ²⁻":
        document = _for_stream(document, stream)
    blocks = [_underlined(document.title, "="), *map(_part, document.parts)]
    return "\n\n".join("\n".join(lines) for lines in blocks if lines)


def _part(part: Part) -> list[str]:
    match part:
        case Heading(text):
            return _underlined(text, "-")
        case Paragraph(text):
            return _wrapped(text)
        case Bullets(items):
            return [line for item in items for line in _wrapped(item, "- ")]
        case Grid():
            return [*_wrapped(part.caption), *_grid(part), *_wrapped(part.note)]
        case Picture():
            return []


def _underlined(text: str, mark: str) -> list[str]:
    lines = _wrapped(text)
    return lines and [*lines, mark * max(map(display_width, lines))]


def _wrapped(text: str, bullet: str = "") -> list[str]:
    return textwrap.wrap(
        printable(text),
        _LINE,
        initial_indent=bullet,
        subsequent_indent=" " * len(bullet),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _grid(grid: Grid) -> list[str]:
    layout, rows = columns(grid, len), full_rows(grid)
    cells = [
        [printable(cell) + " " * int(column.padding(cell)) for cell in texts]
        for column, *texts in zip(layout, grid.header, *rows, strict=True)
    ]
    widths = [max(map(display_width, column)) for column in cells]
    titles, underlines = [], []
    for title, first, last in group_runs(grid):
        room = sum(widths[first : last + 1]) + len(_GAP) * (last - first)
        titles.append(_padded(printable(title), room, "center"))
        widths[first] += display_width(titles[-1]) - room
        underlines.append(("-" if title else " ") * display_width(titles[-1]))
    header, *body = (
        _GAP.join(map(_padded, row, widths, (column.align for column in layout), strict=True))
        for row in zip(*cells, strict=True)
    )
    rule = "-" * min(display_width(header), max(_LINE, display_width(header.rstrip())))
    lines = [_GAP.join(titles), _GAP.join(underlines)] if titles else []
    lines += [header, rule] if any(grid.header) else []
    for at, line in enumerate(body):
        lines += [rule, line] if at in grid.rules else [line]
    return [line.rstrip() for line in lines]


def _padded(text: str, width: int, align: str) -> str:
    spare = max(width - display_width(text), 0)
    before = {"left": 0, "center": spare // 2, "right": spare}[align]
    return " " * before + text + " " * (spare - before)
