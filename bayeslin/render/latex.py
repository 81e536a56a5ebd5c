"""A document as LaTeX, with booktabs tables."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from textwrap import wrap

from bayeslin.render.alignment import columns, full_rows, group_runs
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
from bayeslin.render.latex_text import escaped, escaped_number
from bayeslin.render.page_width import Page, column_widths, font_size, sections, text_width

_PREAMBLE = r"""\documentclass{article}
\usepackage[T1]{fontenc}
\usepackage[a4paper,margin=22mm]{geometry}
\usepackage{lmodern,booktabs,graphicx,float,parskip}
\usepackage[font=small,labelfont=bf,labelsep=period,skip=4pt]{caption}
\setlength{\emergencystretch}{3em}
\begin{document}"""
_FRAGMENT = r"% Needs \usepackage{booktabs}."
_MOST_LINES = 36  # of a table on one page
_A4 = Page(91, 8, aligns_points=False)
_ARTICLE = Page(66, 8, aligns_points=False)  # the standard page, where a fragment may be put
# The least room for each size of type. Small type is wider for its height.
_SIZES = {10: "", 9.3: r"\small", 8.5: r"\footnotesize", 8: r"\scriptsize"}


def to_latex(document: Document, standalone: bool = False, pictures: Iterable[str] = ()) -> str:
    """`pictures` are the paths of the document's pictures, in order. Without them none is shown."""
    paths, place, page = iter(pictures), *(("H", _A4) if standalone else ("htbp", _ARTICLE))
    title = document.title and rf"{{\raggedright\Large\bfseries {escaped(document.title)}\par}}"
    blocks = [title, *(_part(part, paths, place, page) for part in document.parts)]
    blocks = [_PREAMBLE, *blocks, r"\end{document}"] if standalone else [_FRAGMENT, *blocks]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _part(part: Part, paths: Iterator[str], place: str, page: Page) -> str:
    match part:
        case Heading(text):
            return rf"\subsection*{{{escaped(text)}}}"
        case Paragraph(text):
            return escaped(text)
        case Bullets(items):
            lines = [rf"\item {escaped(item)}" for item in items]
            return _environment("itemize", "", *lines) if lines else ""
        case Grid():
            each = ((s, piece) for s in sections(part, page) for piece in _pages(s, page))
            return "\n\n".join(_table(piece, whole, place, page) for whole, piece in each)
        case Picture(_, caption):
            path, size = next(paths, ""), r"width=\linewidth,height=.88\textheight,keepaspectratio"
            image = rf"\centering\includegraphics[{size}]{{{path}}}"
            return path and _environment("figure", f"[{place}]", image, _caption(caption))


def _pages(grid: Grid, page: Page) -> Iterator[Grid]:
    """A long table in pieces, since one that breaks by itself needs another package."""
    widths, rows = column_widths(grid, page), full_rows(grid)
    heights = [
        max(1 + text_width(c) // (w + 1) for c, w in zip(r, widths, strict=True)) for r in rows
    ]
    total, most = sum(heights), _MOST_LINES * 10 / max(font_size(grid, page), 8)
    share, starts, lines = total / max(math.ceil(total / most), 1), [0], 0.0
    for at, (row, height) in enumerate(zip(rows, heights, strict=True)):
        if lines >= share and row[0]:  # an untitled row belongs to the one above
            starts, lines = [*starts, at], 0
        lines += height
    for start, stop in pairwise([*starts, len(rows)]):
        yield replace(
            grid,
            rows=rows[start:stop],
            caption=grid.caption * (not start),
            note=grid.note if stop == len(rows) else "Continued in the next part.",
            rules=[at - start for at in grid.rules if start < at < stop],
        )


def _table(grid: Grid, whole: Grid, place: str, page: Page) -> str:
    """Plain source, with its columns lined up, so that it can be edited by hand."""
    widths, rows = column_widths(whole, page), [grid.header, *full_rows(grid)]
    spec, texts = "", list[list[str]]()
    for column, width, cells in zip(columns(grid), widths, zip(*rows, strict=True), strict=True):
        is_left = column.align == "left"
        wraps = [is_left and text_width(cell) > 1.1 * width for cell in cells]
        spec += f"p{{{width / 2:.0f}em}}" if any(wraps) else "l" if is_left else "c"
        each = zip(cells, wraps, strict=True)
        texts.append([r"\raggedright " * w + _cell(c, None if is_left else width) for c, w in each])
    room = [min(max(map(len, column)), 28) for column in texts]
    end = r" \tabularnewline" if spec.endswith("}") else r" \\"  # \raggedright takes over \\
    header, *body = (
        " & ".join(map(str.ljust, r, room, strict=True)) + end for r in zip(*texts, strict=True)
    )
    for at in sorted((at for at in grid.rules if 0 < at < len(body)), reverse=True):
        body.insert(at, r"\midrule")
    head = [r"\toprule", *_groups(grid), *[header, r"\midrule"] * any(grid.header)]
    size = next(
        (name for points, name in _SIZES.items() if font_size(whole, page) >= points), r"\tiny"
    )
    return _environment(
        "table",
        f"[{place}]",
        r"\centering",
        _caption(grid.caption),
        size and size + r"\setlength{\tabcolsep}{0.45em}",
        _environment("tabular", f"{{{spec}}}", *head, *body, r"\bottomrule"),
        grid.note and rf"\par\smallskip{{\footnotesize {escaped(grid.note)}\par}}",
    )


def _groups(grid: Grid) -> list[str]:
    runs = group_runs(grid)
    titles = (rf"\multicolumn{{{b - a + 1}}}{{c}}{{{escaped(title)}}}" for title, a, b in runs)
    rules = (rf"\cmidrule(lr){{{a + 1}-{b + 1}}}" for title, a, b in runs if title)
    return [" & ".join(titles) + r" \\", "".join(rules)] if runs else []


def _cell(cell: str, width: float | None) -> str:
    """Words in a column of numbers are stacked, if they pass its width."""
    if isinstance(cell, Numeric):
        return escaped_number(cell)
    if width is None or text_width(cell) <= width:
        return escaped(cell)
    lines = map(escaped, wrap(cell, max(int(width), 1), break_long_words=False))
    return r"\begin{tabular}[t]{@{}c@{}}" + r" \\ ".join(lines) + r"\end{tabular}"


def _caption(text: str) -> str:
    return text and rf"\caption{{{escaped(text)}}}"


def _environment(name: str, options: str, *lines: str) -> str:
    return "\n".join([rf"\begin{{{name}}}{options}", *filter(None, lines), rf"\end{{{name}}}"])
