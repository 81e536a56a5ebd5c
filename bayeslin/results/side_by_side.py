"""Several models in one table."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bayeslin.errors import listed, require_choice, require_whole, unknown
from bayeslin.render.document import Document, Grid, Numeric
from bayeslin.render.numbers import estimate, number, percent, span, whole
from bayeslin.results import words
from bayeslin.results.base import Result
from bayeslin.results.fit import Fit
from bayeslin.results.labels import require_level
from bayeslin.results.posterior import Posterior
from bayeslin.results.printable import Printable


@dataclass(frozen=True, repr=False)
class Table(Printable):
    """A table of models, ready for a paper."""

    _grid: Grid

    def _document(self) -> Document:
        return Document("", [self._grid])

    def to_markdown(self) -> str:
        from bayeslin.render.markdown import to_markdown

        return to_markdown(self._document())

    def to_html(self) -> str:
        return self._repr_html_()

    def to_latex(self) -> str:
        """A table to `\\input`, in a document that loads booktabs."""
        from bayeslin.render.latex import to_latex

        return to_latex(self._document())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as .txt, .md, .html, .tex, .docx or .csv."""
        from bayeslin.render.files import check_suffix, write_document

        write_document(self._document(), path, standalone=check_suffix(path) != ".tex")


def side_by_side(
    models: Mapping[str, Result[Any]],
    labels: Mapping[str, str],
    terms: Sequence[str] | None,
    brackets: str,
    level: float,
    digits: int | None,
    caption: str,
) -> Table:
    require_choice("brackets", brackets, ("se", "interval"))
    known = list(dict.fromkeys(n for model in models.values() for n in model._fitted.design.names))
    for name in (*labels, *(terms or ())):
        if name not in known:
            raise unknown("coefficient", name, known)
    digits = None if digits is None else require_whole("digits", digits, 1, 15)
    columns = [_cells(model, brackets, require_level(level), digits) for model in models.values()]
    rows: list[list[str]] = []
    for term in known if terms is None else terms:
        values, spreads = zip(*(column.get(term, ("", "")) for column in columns), strict=True)
        rows += [[labels.get(term, term), *values], ["", *spreads]]
    fits = list(models.values())
    footer = [
        ["Observations", *(whole(model.n) for model in fits)],
        ["R²", *(words.r_squared(model.fvu) for model in fits)],
        ["σ", *(number(model.sigma, digits or 4) for model in fits)],
    ]
    if len({model._fitted.design.response for model in fits}) > 1:
        footer.insert(0, ["Response", *(model._fitted.design.response for model in fits)])
    note = " ".join(_notes(models, brackets, level))
    return Table(Grid(["", *models], rows + footer, caption, note, rules=[len(rows)]))


def _cells(
    model: Result[Any], brackets: str, level: float, digits: int | None
) -> dict[str, tuple[str, str]]:
    cells = {}
    for name, value, se, lower, upper in zip(
        model._fitted.design.names, *model._fitted.coefficients(level), strict=True
    ):
        ends = (
            Numeric(f"[{number(lower, digits)}, {number(upper, digits)}]")
            if digits
            else span(lower, upper)
        )
        spread = ends if brackets == "interval" else Numeric(f"({number(se, digits or 3)})")
        cells[name] = (number(value, digits) if digits else estimate(value, se), spread)
    return cells  # type: ignore[return-value]


def _notes(models: Mapping[str, Result[Any]], brackets: str, level: float) -> Iterator[str]:
    holders: dict[str, list[str]] = {}
    for name, model in models.items():
        if isinstance(model, Fit):
            errors = words.errors_in_words(model._fitted.inference)
            held = (
                errors
                if brackets == "se"
                else f"{percent(level)} confidence intervals from {errors}"
            )
        else:
            held = (
                "posterior standard deviations"
                if brackets == "se"
                else f"{percent(level)} credible intervals"
            )
            held += (
                ", under posterior means"
                if isinstance(model, Posterior)
                else ", under ridge's prior"
            )
        holders.setdefault(held, []).append(name)
    parts = [
        held + (f" for {listed(names)}" if len(holders) > 1 else "")
        for held, names in holders.items()
    ]
    yield f"Brackets hold {'; '.join(parts)}."
    if uncentred := [name for name, model in models.items() if not model._fitted.basis.centred]:
        yield f"R² is uncentred for {listed(uncentred)}."
    if any(len(model._fitted.dropped) for model in models.values()):
        yield "NaN marks a column that is aliased with others."
