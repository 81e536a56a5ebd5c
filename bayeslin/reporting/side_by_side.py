"""Several models in one table."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from bayeslin.analysis.regression import within_fvu
from bayeslin.design.formula.expressions import variables
from bayeslin.design.model_spec import Design
from bayeslin.errors import listed, require_choice, require_whole, unknown
from bayeslin.moments.inference import Inference
from bayeslin.render.document import Grid, Numeric
from bayeslin.render.numbers import estimate, number, span, whole
from bayeslin.reporting.description import Description
from bayeslin.reporting.phrases import r_squared


def side_by_side(
    models: Mapping[str, Description[Inference]],
    labels: Mapping[str, str],
    terms: Sequence[str] | None,
    brackets: str,
    level: float,
    digits: int | None,
    caption: str,
) -> Grid:
    require_choice("brackets", brackets, ("se", "interval"))
    known = list(dict.fromkeys(_row_names(models).values()))
    labels = {_known(name, known): label for name, label in labels.items()}
    terms = None if terms is None else [_known(name, known) for name in terms]
    digits = None if digits is None else require_whole("digits", digits, 1, 15)
    columns = [_cells(model, brackets, level, digits) for model in models.values()]
    shared = _row_names(models)
    columns = [{shared[name]: cell for name, cell in column.items()} for column in columns]
    rows: list[list[str]] = []
    for term in known if terms is None else terms:
        values, errors = zip(*(column.get(term, ("", "")) for column in columns), strict=True)
        rows += [[labels.get(term, term), *values], ["", *errors]]
    fits = list(models.values())
    footer = [
        ["Observations", *(whole(model.regression.basis.n) for model in fits)],
        ["R²", *(r_squared(model.inference.fvu) for model in fits)],
        ["σ", *(number(model.inference.sigma, digits or 4) for model in fits)],
    ]
    for name in dict.fromkeys(name for model in fits for name in model.groups()):
        counts = (model.groups().get(name) for model in fits)
        footer.insert(-2, [f"Levels of {name}", *(whole(n) if n else "" for n in counts)])
    spreads = [model.inference.spread_values for model in fits]
    for name in dict.fromkeys(name for own in spreads for name in own):
        texts = (number(own[name], digits or 4) if name in own else "" for own in spreads)
        footer.append(["ρ" if name == "rho" else name, *texts])
    absorbed = [[":".join(t) for t in model.regression.design.formula.absorbed] for model in fits]
    if factors := list(dict.fromkeys(name for names in absorbed for name in names)):
        shares = (within_fvu(model.regression) for model in fits)
        footer.insert(2, ["Within R²", *("" if np.isnan(x) else r_squared(x) for x in shares)])
        footer[:0] = [
            [f"{name} effects", *("Yes" if _has_effects(model, name) else "No" for model in fits)]
            for name in factors
        ]
    if len({model.regression.design.response for model in fits}) > 1:
        footer.insert(0, ["Response", *(model.regression.design.response for model in fits)])
    note = " ".join(_notes(models, brackets, level))
    return Grid(["", *models], rows + footer, caption, note, rules=[len(rows)])


def _row_names(models: Mapping[str, Description[Inference]]) -> dict[str, str]:
    """Each coefficient's row: that of the first model to have it, under any spelling."""
    rows: dict[str, str] = {}
    for model in models.values():
        earlier = set(rows.values())
        for name in model.regression.design.names:
            rows[name] = rows.get(name) or (":" in name and Design.spelling(name, earlier)) or name
    return rows


def _known(name: str, known: Sequence[str]) -> str:
    if (found := Design.spelling(name, known)) is None:
        raise unknown("coefficient", name, known)
    return found


def _has_effects(model: Description[Inference], factor: str) -> bool:
    """Whether it has an effect for each level, absorbed or as a term."""
    design, columns = model.regression.design, set(factor.split(":"))
    terms = (t for t in design.formula.terms if all(f.label in design.codings for f in t))
    return any(
        columns == set(t) for t in (*design.formula.absorbed, *(variables(*t) for t in terms))
    )


def _cells(
    model: Description[Inference], brackets: str, level: float, digits: int | None
) -> dict[str, tuple[str, str]]:
    cells = {}
    for name, value, se, lower, upper in zip(
        model.regression.design.names, *model.regression.coefficients(level), strict=True
    ):
        ends = (
            Numeric(f"[{number(lower, digits)}, {number(upper, digits)}]")
            if digits
            else span(lower, upper)
        )
        spread = ends if brackets == "interval" else Numeric(f"({number(se, digits or 3)})")
        cells[name] = (number(value, digits) if digits else estimate(value, se), spread)
    return cells  # type: ignore[return-value]


def _notes(
    models: Mapping[str, Description[Inference]], brackets: str, level: float
) -> Iterator[str]:
    holders: dict[str, list[str]] = {}
    for name, model in models.items():
        held = model.brackets(level if brackets == "interval" else None)
        holders.setdefault(held, []).append(name)
    parts = [
        held + (f" for {listed(names)}" if len(holders) > 1 else "")
        for held, names in holders.items()
    ]
    yield f"Brackets hold {'; '.join(parts)}."
    for weighting in filter(None, dict.fromkeys(model.weighting() for model in models.values())):
        users = listed(name for name, model in models.items() if model.weighting() == weighting)
        yield f"{weighting[0].upper()}{weighting[1:]} were used for {users}."
    if uncentred := [name for name, model in models.items() if not model.regression.basis.has_mean]:
        yield f"R² is uncentred for {listed(uncentred)}."
    if marginal := [name for name, model in models.items() if model.groups()]:
        yield f"R² is marginal, without the group effects, for {listed(marginal)}."
    if any(len(model.inference.dropped) for model in models.values()):
        yield "NaN for an estimate marks a column that is aliased with others."
    known = (model.regression.coefficients(level) for model in models.values())
    if any((np.isnan(each.lower) & ~np.isnan(each.value)).any() for each in known):
        yield "NaN in brackets marks what the data leave undefined. The fit's notes say why."
