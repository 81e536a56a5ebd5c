"""A document that knows nothing of its format. Every string in it is plain text, never markup."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Numeric(str):
    """A cell of formatted numbers, such as "-1.2e-5" or "[0.13, 0.33]", to be set as numbers."""

    __slots__ = ()


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Grid:
    """A table whose first column names the rows."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    note: str = ""
    groups: Mapping[str, tuple[int, int]] = field(default_factory=dict)  # title: first, last column
    rules: Sequence[int] = ()  # rows with a line above them


@dataclass(frozen=True)
class Picture:
    figure: Figure
    caption: str


type Part = Heading | Paragraph | Bullets | Grid | Picture


@dataclass(frozen=True)
class Document:
    title: str
    parts: Sequence[Part]


def reworded(part: Part, change: Callable[[str], str]) -> Part:
    """A part with its sentences changed, and not its cells or its captions."""
    match part:
        case Paragraph(text):
            return Paragraph(change(text))
        case Bullets(items):
            return Bullets(list(map(change, items)))
        case Grid(note=note):
            return replace(part, note=change(note))
    return part
