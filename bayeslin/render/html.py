"""A document as HTML: a fragment for a notebook, or a page that needs no other file."""

from html import escape

from bayeslin.render.alignment import Column, columns, full_rows, group_runs, typeset
from bayeslin.render.document import (
    Bullets,
    Document,
    Grid,
    Heading,
    Numeric,
    Paragraph,
    Part,
    Picture,
)
from bayeslin.render.page_width import font_size
from bayeslin.render.pictures import data_uri
from bayeslin.render.text import printable

# Colours are inherited, so that a fragment suits light and dark themes alike.
_FRAGMENT_STYLE = """
.bayeslin { overflow-wrap: break-word }
.bayeslin figure { margin: 1.4em 0 }
.bayeslin figcaption { margin: .4em 0; text-align: left }
.bayeslin img { max-width: 100%; height: auto }
.bayeslin .note { margin: .4em 0; font-size: .85em; opacity: .8 }
.bayeslin .scroll { overflow-x: auto }
.bayeslin .scroll table { margin: 0; border-collapse: collapse; table-layout: auto; color: inherit;
  border: solid; border-width: 1.5px 0; font-variant-numeric: tabular-nums lining-nums }
.bayeslin .scroll table :is(tr, th, td) { background: none; border: 0 }
.bayeslin .scroll table :is(th, td) { padding: .22em .6em; vertical-align: baseline;
  text-align: right; white-space: nowrap; max-width: none }
.bayeslin .scroll table tbody th { font-weight: normal }
.bayeslin .scroll table .left { text-align: left }
.bayeslin .scroll table .center { text-align: center }
.bayeslin .scroll table .long { white-space: normal; overflow-wrap: anywhere; min-width: 16em }
.bayeslin .scroll table :is(.rule, thead + tbody > :first-child) { border-top: 1px solid }
.bayeslin .group div { border-bottom: 1px solid }
.bayeslin sup { font-size: .75em; line-height: 0 }
"""
_PAGE_STYLE = """
body { max-width: 60rem; margin: 2rem auto; padding: 0 1rem; color: #1a1a1a; background: #fff;
  font: 1rem/1.5 system-ui, sans-serif; counter-reset: table figure }
h1 { font-size: 1.6em; line-height: 1.25 }
h2 { font-size: 1.2em; margin: 1.8em 0 .5em }
h1, h2, .table figcaption { break-after: avoid }
p, ul, figcaption { max-width: 46rem }
ul { padding-left: 1.3em }
li { margin: .3em 0 }
figcaption { font-size: .88rem }
table { font-size: clamp(.75rem, var(--fit) * 1.05rem, .88rem) }
tr, .picture, .short { break-inside: avoid }
figcaption::before { font-weight: 600 }
.table figcaption::before { counter-increment: table; content: "Table " counter(table) ". " }
.picture figcaption::before { counter-increment: figure; content: "Figure " counter(figure) ". " }
@media mask and (max-width: 40rem) { h1 { font-size: 1.3em } table { font-size: .8rem } }
@page { margin: 18mm }
@media print {
  body { margin: 0; padding: 0; font-size: 10pt }
  figcaption { font-size: 9pt }
  table { font-size: calc(var(--fit) * 9.6pt) }
  .bayeslin .scroll { overflow: visible }
  .bayeslin img { max-height: 220mm; object-fit: contain }
}
"""
_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>{style}</style>
</head>
<body>
{body}
</body>
</html>
"""


def to_html(document: Document, standalone: bool = False) -> str:
    title = _text(document.title)
    top = 1 if standalone else 3
    parts = [title and f"<h{top}>{title}</h{top}>", *(_part(p, top + 1) for p in document.parts)]
    # The last two classes keep a notebook from reading $x$ as mathematics.
    body = "\n".join(['<div class="bayeslin tex2jax_ignore mathjax_ignore">', *parts, "</div>"])
    if standalone:
        return _PAGE.format(title=title or "Table", style=_FRAGMENT_STYLE + _PAGE_STYLE, body=body)
    return f"<style>{_FRAGMENT_STYLE}</style>\n{body}"


def _part(part: Part, level: int) -> str:
    match part:
        case Heading(text):
            return f"<h{level}>{_text(text)}</h{level}>"
        case Paragraph(text):
            return f"<p>{_text(text)}</p>"
        case Bullets(items):
            return f"<ul>{''.join(f'<li>{_text(item)}</li>' for item in items)}</ul>"
        case Grid():
            return _table(part)
        case Picture(figure, caption):
            width = round(110 * figure.get_figwidth())
            image = f'<img src="{data_uri(figure)}" alt="{_text(caption)}" width="{width}">'
            return f'<figure class="picture">{image}{_caption(caption)}</figure>'


def _table(grid: Grid) -> str:
    layout = columns(grid)
    groups = "".join(
        f'<th class="center group" colspan="{last - first + 1}"><div>{_text(title)}</div></th>'
        if title
        else "<td></td>"
        for title, first, last in group_runs(grid)
    )
    header = "".join(_cell(*pair, "col") for pair in zip(grid.header, layout, strict=True))
    head = (groups and f"<tr>{groups}</tr>") + f"<tr>{header}</tr>"
    lines = [
        f'<figure class="table{" short" * (len(grid.rows) < 25)}">{_caption(grid.caption)}',
        f'<div class="scroll"><table style="--fit: {font_size(grid) / 10:.2f}">',
        f"<thead>{head}</thead><tbody>" if any(grid.header) else "<tbody>",
    ]
    for at, (name, *cells) in enumerate(full_rows(grid)):
        start = '<tr class="rule">' if at in grid.rules else "<tr>"
        rest = "".join(map(_cell, cells, layout[1:], strict=True))
        lines.append(f"{start}{_cell(name, layout[0], 'row')}{rest}</tr>")
    note = grid.note and f'<p class="note">{_text(grid.note)}</p>'
    return "\n".join([*lines, f"</tbody></table></div>{note}</figure>"])


def _cell(cell: str, column: Column, scope: str = "") -> str:
    content = _text(cell)
    if isinstance(cell, Numeric):
        pieces = enumerate(map(_text, typeset(cell)))
        content = "".join(f"<sup>{piece}</sup>" if at % 2 else piece for at, piece in pieces)
    classes = column.align + " long" * (len(cell) > 24 and not isinstance(cell, Numeric))
    padding = column.padding(cell)
    style = f' style="padding-right: calc(.6em + {padding:.2f}ch)"' if padding else ""
    tag, scope = ("th", f' scope="{scope}"') if scope else ("td", "")
    return f'<{tag}{scope} class="{classes}"{style}>{content}</{tag}>'


def _caption(text: str) -> str:
    return text and f"<figcaption>{_text(text)}</figcaption>"


def _text(text: str) -> str:
    return escape(printable(text))
