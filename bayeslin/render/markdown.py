"""A document as Markdown, with pipe tables."""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote

from bayeslin.render.alignment import columns, flat_header, full_rows
from bayeslin.render.document import Bullets, Document, Grid, Heading, Paragraph, Part, Picture
from bayeslin.render.pictures import data_uri
from bayeslin.render.text import printable

# Brackets are left readable: they make a link only before a parenthesis or after a definition.
_INLINE = re.compile(r"[\\`*_|#$&{]|<(?!\d)|(?<=\])\(|(?<! )~|~(?! )")
_BLOCK_START = re.compile(r"^(\d+(?=[.)])|(?=[-+>\[~]))(.)")
_RULES = {"left": ":--", "center": ":-:", "right": "--:"}


def to_markdown(document: Document, pictures: Iterable[str] = ()) -> str:
    """`pictures` are the paths of the document's pictures, in order; by default they are inline."""
    paths = iter(pictures)
    title = document.title and f"# {_escaped(document.title)}"
    return _blocks(title, *(_part(part, paths) for part in document.parts)) + "\n"


def _part(part: Part, paths: Iterator[str]) -> str:
    match part:
        case Heading(text):
            return f"## {_escaped(text)}"
        case Paragraph(text):
            return _paragraph(text)
        case Bullets(items):
            return "\n".join(f"- {_paragraph(item)}" for item in items)
        case Grid():
            return _blocks(_paragraph(part.caption), _table(part), _paragraph(part.note))
        case Picture(figure, caption):
            source = quote(next(paths, "")) or data_uri(figure)
            described = re.sub(r"[\[\]]", _literal, _escaped(caption))
            return _blocks(f"![{described}]({source})", _paragraph(caption))


def _table(grid: Grid) -> str:
    header, *body = (list(map(_escaped, row)) for row in (flat_header(grid), *full_rows(grid)))
    rule = [_RULES[column.align] for column in columns(grid)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *body))


def _blocks(*blocks: str) -> str:
    return "\n\n".join(filter(None, blocks))


def _paragraph(text: str) -> str:
    return _BLOCK_START.sub(lambda found: f"{found[1]}&#{ord(found[2])};", _escaped(text))


def _escaped(text: str) -> str:
    return _INLINE.sub(_literal, printable(text).strip())


def _literal(found: re.Match[str]) -> str:
    """A backslash where every dialect honours one, and otherwise an entity."""
    char = found[0]
    if char in "\\`*_|#$":
        return f"\\{char}"
    return {"<": "&lt;", "&": "&amp;"}.get(char, f"&#{ord(char)};")
