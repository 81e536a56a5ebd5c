"""A document as LaTeX, with booktabs tables."""

from collections.abc import Iterable, Iterator, Sequence

from bayeslin.render.alignment import Column, columns, full_rows, group_runs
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
from bayeslin.render.page_width import column_widths, font_size, sections, text_width

_PREAMBLE = r"""\documentclass{article}
\usepackage[T1]{fontenc}
\usepackage[a4paper,margin=22mm]{geometry}
\usepackage{lmodern,booktabs,longtable,graphicx,float,parskip}
\usepackage[font=small,labelfont=bf,labelsep=period,skip=4pt]{caption}
\setlength{\emergencystretch}{3em}
\setlength{\LTcapwidth}{\textwidth}
\begin{document}"""
_FRAGMENT = "% Needs booktabs; a picture also graphicx, and a long table longtable."
_MOST_LINES = 40  # in a table that stays on one page


def to_latex(document: Document, standalone: bool = False, pictures: Iterable[str] = ()) -> str:
    """`pictures` are the paths of the document's pictures, in order. Without them none is shown."""
    paths, place = iter(pictures), "H" if standalone else "htbp"
    title = document.title and rf"{{\raggedright\Large\bfseries {escaped(document.title)}\par}}"
    blocks = [title, *(_part(part, paths, place) for part in document.parts)]
    blocks = [_PREAMBLE, *blocks, r"\end{document}"] if standalone else [_FRAGMENT, *blocks]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _part(part: Part, paths: Iterator[str], place: str) -> str:
    match part:
        case Heading(text):
            return rf"\subsection*{{{escaped(text)}}}"
        case Paragraph(text):
            return escaped(text)
        case Bullets(items):
            lines = [rf"\item {escaped(item)}" for item in items]
            return _environment("itemize", "", *lines) if lines else ""
        case Grid():
            return "\n\n".join(_table(section, place) for section in sections(part))
        case Picture(_, caption):
            path, size = next(paths, ""), r"width=\linewidth,height=.88\textheight,keepaspectratio"
            image = rf"\centering\includegraphics[{size}]{{{path}}}"
            return path and _environment("figure", f"[{place}]", image, _caption(caption))


def _table(grid: Grid, place: str) -> str:
    layout, widths, rows = columns(grid), column_widths(grid), full_rows(grid)

    def line(row: Sequence[str]) -> str:
        return " & ".join(map(_cell, row, layout, widths)) + r" \\"

    head = [r"\toprule", *_groups(grid)]
    head += [line(grid.header), r"\midrule"] if any(grid.header) else []
    body = ["\\midrule\n" * (at in grid.rules) + line(row) for at, row in enumerate(rows)]
    spec = f"{{{''.join(column.align[0] for column in layout)}}}"
    note = grid.note and rf"\footnotesize {escaped(grid.note)}"
    spacing = r"\setlength{\tabcolsep}{.45em}"
    height = sum(
        max(1 + text_width(cell) // (width + 1) for cell, width in zip(row, widths, strict=True))
        for row in rows
    )
    size = 0.92 * font_size(grid)  # where a table cannot be scaled, allow for a poor estimate
    font = rf"\fontsize{{{size:.1f}}}{{{1.25 * size:.1f}}}\selectfont"
    if height > _MOST_LINES:
        first = [grid.caption and _caption(grid.caption) + r" \\", *head, r"\endfirsthead"]
        rest = [*head, r"\endhead", r"\bottomrule", r"\endfoot"]
        table = _environment("longtable", spec, *first, *rest, *body)
        uncounted = "" if grid.caption else r"\addtocounter{table}{-1}"
        return f"{{{font}{spacing}\n{table}{uncounted}\n{note}\\par}}"
    note_width = r"\ifdim\wd0<.6\linewidth .6\linewidth\else\wd0\fi"
    return _environment(
        "table",
        f"[{place}]",
        rf"\centering{spacing}",
        _caption(grid.caption),
        rf"\ifdefined\resizebox\else{font}\fi" * (font_size(grid) < 10),
        rf"\sbox0{{{_environment('tabular', spec, *head, *body, r'\bottomrule')}}}",
        r"\ifdefined\resizebox\ifdim\wd0>\linewidth"
        r"\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi",
        r"\usebox0\par",
        note and rf"\smallskip\parbox{{{note_width}}}{{{note}}}",
    )


def _groups(grid: Grid) -> list[str]:
    runs = group_runs(grid)
    titles = (rf"\multicolumn{{{b - a + 1}}}{{c}}{{{escaped(title)}}}" for title, a, b in runs)
    rules = (rf"\cmidrule(lr){{{a + 1}-{b + 1}}}" for title, a, b in runs if title)
    return [" & ".join(titles) + r" \\", "".join(rules)] if runs else []


def _cell(cell: str, column: Column, width: float) -> str:
    numeric, padding = isinstance(cell, Numeric), column.padding(cell)
    if not numeric and text_width(cell) > width:
        return rf"\parbox[t]{{{width / 2:.1f}em}}{{\raggedright {escaped(cell)}\strut}}"
    space = rf"\hspace*{{{padding / 2:.2f}em}}" if cell and padding else ""
    return (escaped_number(cell) if numeric else escaped(cell)) + space


def _caption(text: str) -> str:
    return text and rf"\caption{{{escaped(text)}}}"


def _environment(name: str, options: str, *lines: str) -> str:
    return "\n".join([rf"\begin{{{name}}}{options}", *filter(None, lines), rf"\end{{{name}}}"])
