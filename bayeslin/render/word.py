"""A document as a Word file. Lengths are in points."""

import io
from collections import Counter
from typing import Any

from bayeslin.errors import import_extra
from bayeslin.render.alignment import Column, columns, full_rows, group_runs, typeset
from bayeslin.render.document import Bullets, Document, Grid, Heading, Numeric, Paragraph, Picture
from bayeslin.render.page_width import GAP, column_widths, font_size, sections
from bayeslin.render.pictures import image_bytes
from bayeslin.render.text import printable

docx = import_extra("docx", "word", "Writing a Word file")
Pt = docx.shared.Pt

_TEXT_WIDTH, _TALLEST_PICTURE = 498, 590
_DIGIT = 0.6  # of the font size: generous, so that numbers never wrap in a substitute font
_ALIGNMENTS = {"left": 0, "center": 1, "right": 2}
_SIZES = {"Normal": 11, "Title": 17, "Heading 1": 13, "Caption": 10}


def to_word(document: Document) -> bytes:
    file = _blank(printable(document.title))
    counts = Counter[str]()

    def add_caption(kind: str, text: str) -> None:
        if text:
            counts[kind] += 1
            caption = file.add_paragraph(style="Caption")
            caption.add_run(f"{kind} {counts[kind]}. ").bold = True
            caption.add_run(printable(text)).bold = False
            caption.paragraph_format.keep_with_next = kind == "Table"

    for part in document.parts:
        match part:
            case Heading(text):
                file.add_heading(printable(text))
            case Paragraph(text):
                file.add_paragraph(printable(text))
            case Bullets(items):
                for item in items:
                    file.add_paragraph(printable(item), "List Bullet")
            case Grid():
                add_caption("Table", part.caption)
                for section in sections(part):
                    _add_table(file, section)
                    note = file.add_paragraph()
                    note.add_run(printable(section.note)).font.size = Pt(9)
                    note.paragraph_format.space_before = Pt(4)
            case Picture(figure, caption):
                shape = figure.get_figwidth() / figure.get_figheight()
                width = Pt(min(_TEXT_WIDTH, _TALLEST_PICTURE * shape))
                file.add_picture(io.BytesIO(image_bytes(figure, "png")), width)
                file.paragraphs[-1].paragraph_format.keep_with_next = bool(caption)
                add_caption("Figure", caption)
    file.save(buffer := io.BytesIO())
    return buffer.getvalue()


def _blank(title: str) -> Any:
    file = docx.Document()
    file.core_properties.author = file.core_properties.comments = ""
    file.sections[0].left_margin = file.sections[0].right_margin = Pt(57)
    for name, size in _SIZES.items():
        font = file.styles[name].font
        font.element.remove(font.element.get_or_add_rPr())  # the template's colours and fonts
        font.name, font.size, font.bold = "Times New Roman", Pt(size), size > 11
    file.styles["Title"].element.remove(file.styles["Title"].element.pPr)  # its blue rule
    file.styles["Title"].paragraph_format.space_after = Pt(12)
    if title:
        file.add_heading(title, 0)
    return file


def _add_table(file: Any, grid: Grid) -> None:
    layout, runs, size = columns(grid), group_runs(grid), int(2 * font_size(grid)) / 2
    head = [grid.header] if any(grid.header) else []
    rows = [*head, *full_rows(grid)]
    table = file.add_table(len(rows) + bool(runs), len(layout))
    table.autofit = False
    margins = _add(table._tbl.tblPr, "tblCellMar")
    table._tbl.tblPr.insert_element_before(margins, "w:tblLook")
    for side in "left", "right":
        _add(margins, side, w=round(5 * size), type="dxa")
    widths = [Pt((width + GAP) * size * _DIGIT) for width in column_widths(grid)]
    for column, width in zip(table.columns, widths, strict=True):
        column.width = width
    for at, row in enumerate(table.rows, -bool(runs)):
        cells, body_row, last = row.cells, at - len(head), at == len(rows) - 1
        _add(row._tr.get_or_add_trPr(), "cantSplit")
        if body_row < 0:
            _add(row._tr.trPr, "tblHeader")
        for cell, width in zip(cells, widths, strict=True):
            cell.width = width
        if at < 0:
            cells = [cells[first].merge(cells[end]) for _, first, end in runs]
            contents = [(title, Column("center")) for title, _, _ in runs]
        else:
            contents = list(zip(rows[at], layout, strict=True))
        top = 8 if at == -bool(runs) else 4 * (body_row == 0 or body_row in grid.rules)
        for cell, (text, column) in zip(cells, contents, strict=True):
            _rule(cell, top=top, bottom=8 if last else 4 * (at < 0 and bool(text)))
            paragraph = cell.paragraphs[0]
            _fill(paragraph, text, column, size)
            paragraph.paragraph_format.keep_with_next = len(rows) < 12 or body_row < 2


def _fill(paragraph: Any, text: str, column: Column, size: float) -> None:
    for at, piece in enumerate(typeset(text) if isinstance(text, Numeric) else [text]):
        font = paragraph.add_run(printable(piece)).font
        font.size, font.superscript = Pt(size), bool(at % 2) or None
    spacing = paragraph.paragraph_format
    spacing.alignment, spacing.line_spacing = _ALIGNMENTS[column.align], 1
    spacing.space_before = spacing.space_after = Pt(1.5)
    spacing.right_indent = Pt(column.padding(text) * size / 2)


def _rule(cell: Any, **eighths: int) -> None:
    """Draw lines along a cell's sides, each so many eighths of a point thick."""
    borders = _add(cell._tc.get_or_add_tcPr(), "tcBorders")
    for side, thickness in eighths.items():
        if thickness:
            _add(borders, side, val="single", sz=thickness)


def _add(parent: Any, tag: str, **attributes: object) -> Any:
    """Append an element for which python-docx has no method."""
    named = {docx.oxml.ns.qn(f"w:{name}"): str(value) for name, value in attributes.items()}
    parent.append(element := docx.oxml.OxmlElement(f"w:{tag}", named))
    return element
