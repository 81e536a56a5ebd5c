"""Plots of estimates with their intervals: coefficients, means and group effects."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslin.analysis.effects import (
    Over,
    factor_levels,
    predictor,
)
from bayeslin.analysis.group_effects import group_effects as effects_by_level
from bayeslin.analysis.means import estimate_means, means
from bayeslin.design.formula.expressions import variables
from bayeslin.design.formula.parser import term_label
from bayeslin.errors import BayeslinError, unknown
from bayeslin.render import plots
from bayeslin.render.plots.series import Intervals
from bayeslin.reporting.figures.lines import MOST_CURVES, Regressions
from bayeslin.reporting.names import Name, names_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_TERMS = 120
MOST_COMPARED = 12


def coefficients(
    fits: Regressions, level: float, ax: Any, chosen: Any = None, names: Sequence[str] = ()
) -> Figure:
    names = names or next(iter(fits.values())).design.names
    at = np.arange(len(names))[slice(None) if chosen is None else chosen][:MOST_TERMS]
    if not len(at):
        raise BayeslinError("The model has no coefficients to plot. See group_effects().")
    intervals = {}
    for label, regression in fits.items():
        value, _, lower, upper = regression.coefficients(level)
        intervals[label] = Intervals(value[at], lower[at], upper[at])
    design, axes = next(iter(fits.values())).design, np.arange(len(names))
    for product in design.products:  # a factor's levels are in the same units
        if all(piece.coding or piece.width == 1 for piece in product.pieces):
            first = design.coefficient_of(product.start)
            axes[first : first + product.width] = first
    return plots.intervals([names[j] for j in at], intervals, level, ax, axes[at])


def across_models(
    fits: Regressions, level: float, labels: Mapping[str, str], focus: str | None
) -> Figure | None:
    """The slopes of a few models of one response, or only those that hold the `focus`."""
    if len(fits) > MOST_CURVES or len({fit.design.response for fit in fits.values()}) > 1:
        return None
    rows: dict[Hashable, Name] = {}
    places: dict[str, dict[Hashable, int]] = {label: {} for label in fits}
    for label, regression in fits.items():
        design = regression.design
        held = {term_label(t) for t in design.formula.terms if focus in variables(*t)} | {focus}
        for j, name in enumerate(names_of(design, labels)):
            if name.term in held if focus else name.key != "Intercept":
                rows.setdefault(name.key, name)
                places[label][name.key] = j
    if not (shown := list(rows.values())[:MOST_COMPARED]):
        return None
    intervals = {}
    for label, regression in fits.items():
        ends = np.c_[np.array(regression.coefficients(level))[[0, 2, 3]], np.full(3, np.inf)]
        intervals[label] = Intervals(*ends[:, [places[label].get(n.key, -1) for n in shown]])
    scales = np.array([name.term if "[" in name.coefficient else name.text for name in shown])
    return plots.intervals([name.text for name in shown], intervals, level, None, scales)


def of_terms(terms: Any, fits: Regressions, level: float, ax: Any) -> Figure:
    """The levels of one factor on one axis, and any other choice of coefficients row by row."""
    design, chosen = next(iter(fits.values())).design, list[int]()
    for typed in (terms := [terms] if isinstance(terms, str) else list(terms)):
        if name := design.spelling(typed, design.names):
            chosen.append(design.names.index(name))
        elif term := design.term_named(str(typed)):
            chosen.extend(design.coefficient_of(np.array(design.terms[term])))
        else:
            raise unknown("term", str(typed), [*design.terms, *design.names])
    starts = {(design.coefficient_of(p.start), p.width): p for p in design.products}
    product = starts.get((chosen[0], len(chosen))) if len(terms) == 1 else None
    wide = [piece for piece in product.pieces if piece.width > 1] if product else []
    coding = wide[0].coding if len(wide) == 1 else None
    if not product or not coding or not coding.is_indicator(wide[0].reduced):
        return coefficients(fits, level, ax, chosen)
    paths, reference = {}, coding.reference if wide[0].reduced else None
    for label, regression in fits.items():
        value, _, lower, upper = np.array(regression.coefficients(level))[:, chosen]
        ends = np.array([value, lower, upper])
        if reference is not None:
            ends = np.insert(ends, reference, [0, np.nan, np.nan], axis=1)
        paths[label] = Intervals(*ends)
    name = variables(wide[0].factor)[0]
    others = "".join(f":{piece.names()[0]}" for piece in product.pieces if piece is not wide[0])
    levels: Any = coding.levels
    if design.kinds[name] == "date":
        levels = [str(np.datetime64(round(days), "D")) for days in levels]
    return plots.path(name + others, levels, reference, paths, design.response, level, ax)


def adjusted_means(
    fits: Regressions, level: float, ax: Any, terms: Any = None, by: str | None = None
) -> Figure:
    last = list(fits.values())[-1]
    design, paths = last.design, {}
    factors = [n for n in design.formula.predictors if n != by and factor_levels(design, n)]
    if terms is None and not factors:
        raise BayeslinError('The model has no factor. Name a column of two values, as terms="g".')
    name = predictor(design, factors[0] if terms is None else terms)
    for label, regression in (fits if by is None else {"": last}).items():
        targets = means(regression, Over.of(regression.rows("This plot"), None, by), [name])
        value, _, lower, upper = estimate_means(regression, targets, level)
        for group in dict.fromkeys(key[:-1] for key in targets.keys):
            at = [j for j, key in enumerate(targets.keys) if key[:-1] == group]
            paths[f"{by} = {group[0]}" if group else label] = Intervals(
                value[at], lower[at], upper[at]
            )
    levels = [str(key[-1]) for key in targets.keys[: len(at)]]
    return plots.path(name, levels, None, paths, f"Adjusted mean of {design.response}", level, ax)


def group_effects(fits: Regressions, level: float, ax: Any) -> Figure:
    regression, panels = list(fits.values())[-1], {}
    for factor in regression.inference.dependence.factors:
        grouping, each = effects_by_level(regression, factor.grouping.name, level)
        names = np.array(grouping.texts())[grouping.order].tolist()
        for column, (value, _, lower, upper) in each.items():
            panels[f"{column} | {grouping.name}"] = names, Intervals(value, lower, upper)
    return plots.group_effects(panels, level, ax)


def ridge_path(fits: Regressions, level: float, ax: Any) -> Figure:
    """The slopes for each sd of their columns, and the leave-one-out error, by penalty."""
    regression = list(fits.values())[-1]
    ridge, basis = regression.inference, regression.basis
    penalties, errors = ridge.path(lambda: regression.rows("Leave-one-out error"))
    penalties, errors = penalties[penalties > 0], errors[penalties > 0]
    path = ridge.spectrum.coefficients(penalties)[:, basis.slopes]
    path *= basis.column_lengths[1:] / basis.total_weight**0.5
    largest = np.sort(np.argsort(-np.abs(path).max(axis=0))[:100])
    names = [regression.design.names[basis.slopes][j] for j in largest]
    return plots.ridge_path(penalties, path[:, largest], names, errors, ridge.penalty, ax)
