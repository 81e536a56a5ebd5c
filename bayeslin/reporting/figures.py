"""The arrays behind each plot of a fit."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslin.analysis.checks.predictive import replicated
from bayeslin.analysis.checks.suite import as_least_squares
from bayeslin.analysis.checks.sums import residual_sums
from bayeslin.analysis.effects import factor_levels, get_column, set_column, stepped_columns
from bayeslin.analysis.group_effects import group_effects as effects_by_level
from bayeslin.analysis.predictions import predict_block
from bayeslin.analysis.regression import AnyRegression, Regression
from bayeslin.analysis.sample import block_of, sample_rows
from bayeslin.arrays import Array
from bayeslin.bayesian.simulation import prior_coefficients
from bayeslin.design.formula.expressions import Call, Lagged, Variable, variables
from bayeslin.design.formula.parser import term_label
from bayeslin.design.model_spec import Design
from bayeslin.design.rows import Block
from bayeslin.errors import BayeslinError, unknown
from bayeslin.io.columns import Column, Labels
from bayeslin.least_squares.influence import Influence
from bayeslin.moments.linear_functions import LinearFunctions
from bayeslin.render import plots
from bayeslin.render.plots.series import MOST_PANELS, Band, Intervals, Panel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Regressions = Mapping[str, Regression[Any]]  # by label; a plot of one takes the last
type Plot = Callable[[Regressions, float, Any], "Figure"]

MOST_TERMS = 120
MOST_LEVELS = 30
MOST_LINES = 100


def coefficients(fits: Regressions, level: float, ax: Any, chosen: Any = None) -> "Figure":
    names = next(iter(fits.values())).design.names
    at = np.arange(len(names))[slice(None) if chosen is None else chosen][:MOST_TERMS]
    if not len(at):
        raise BayeslinError("The model has no coefficients to plot. See group_effects().")
    intervals = {}
    for label, regression in fits.items():
        value, _, lower, upper = regression.coefficients(level)
        intervals[label] = Intervals(value[at], lower[at], upper[at])
    return plots.intervals([names[j] for j in at], intervals, level, ax)


def of_terms(terms: Any, fits: Regressions, level: float, ax: Any) -> "Figure":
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


def curves(fits: Regressions, level: float, ax: Any) -> "Figure":
    """For each predictor, the fit with the others at their medians, over the partial residuals."""
    regression = list(fits.values())[-1]
    design, block = regression.design, sample_rows(regression, "This plot")
    if not (names := plotted_predictors(regression)):
        raise BayeslinError('The model has no predictor to plot against. Use plot("coefficients").')
    panels = []
    for name in names[:MOST_PANELS]:
        if (difference := _differences(design).get(name)) is None:
            panels.append(partial_effect(fits, block, name, level))
            continue
        label, earlier = difference
        columns: dict[str, Any] = dict(block.rows.columns)
        columns[name], columns[earlier] = columns[name] - columns[earlier], 0 * columns[earlier]
        moved = replace(block, rows=replace(block.rows, columns=columns))
        panels.append(replace(partial_effect(fits, moved, name, level), name=label))
    return plots.curves(panels, design.response, ax)


def _differences(design: Design) -> dict[str, tuple[str, str]]:
    """For each column that is only in one diff(x), that term and the column's lag."""
    uses = Counter(name for factor in design.formula.factors.values() for name in variables(factor))
    found = {}
    for factor in design.formula.factors.values():
        match factor:
            case Call("-", (Variable(name=now), Lagged(name=before))) if (
                uses[now] == uses[before] == 1
            ):
                found[now] = factor.label, before
    return found


def plotted_predictors(regression: AnyRegression) -> list[str]:
    """All but the lags within differences, and any that absorbed effects leave no part."""
    design, basis = regression.design, regression.basis
    if design.array_names:
        return list(design.array_names)
    formula, solved = design.formula, basis.column_of(basis.solved)
    terms = [
        t
        for t in formula.terms
        if not basis.absorbed_df or np.isin(design.terms.get(term_label(t), []), solved).any()
    ]
    names = variables(*(factor for term in terms for factor in term), *formula.offsets)
    return [name for name in names if name not in {lag for _, lag in _differences(design).values()}]


def _at(regression: AnyRegression, sample: Block, name: str, values: Column) -> Block:
    """Rows that run through `values` of one predictor, with every other typical."""
    design, columns = regression.design, sample.rows.columns
    typical: dict[str, Column] = {}
    for other, column in columns.items():
        if isinstance(column, Labels):
            commonest = np.bincount(column.codes).argmax()
            typical[other] = Labels(np.full(len(values), commonest), column.levels)
        else:  # the median is a value that occurs, so that it is a level wherever one is needed
            median = np.quantile(column.astype(float), 0.5, axis=0, method="lower")
            typical[other] = np.full((len(values), *median.shape), median)
    block = block_of(regression, set_column(design, typical, name, values), {}, response=False)
    if (basis := regression.basis).absorbed_df:  # what the effects explain goes to their average
        block.xy.values[1 + basis.aliased] = basis.aliases.T @ block.xy.values[1 + basis.solved]
    return block


def _mean(regression: AnyRegression, block: Block) -> Array:
    """The fitted value, without any offset."""
    basis = regression.basis
    change = regression.inference.departure
    moved = block.x.times(change) + change @ basis.shift[:-1]
    return np.asarray(LinearFunctions(basis, block.x).value + moved)


def partial_effect(fits: Regressions, sample: Block, name: str, level: float) -> Panel:
    regression = list(fits.values())[-1]
    design = regression.design
    points, levels = get_column(design, sample.rows.columns, name), factor_levels(design, name)
    if not isinstance(points, Labels) and not levels and set(np.unique(points)) == {0, 1}:
        levels = (0, 1)
    shown = np.ones(len(sample), dtype=bool)
    grid: Any
    if isinstance(points, Labels) or levels:
        held = (
            [points.levels[code] for code in points.codes]
            if isinstance(points, Labels)
            else points.tolist()
        )
        levels = (levels or points.levels)[:MOST_LEVELS]
        grid = (
            Labels(np.arange(len(levels)), levels)
            if isinstance(points, Labels)
            else np.array(levels, float)
        )
        shown = np.array([value in levels for value in held])
        x: Any = [str(value) for value in levels]
        points_x: Any = [x[levels.index(value)] for value in held if value in levels]
    else:
        # A factor made from the numbers, as in C(floor(x)), has a level only where they occur.
        stepped = name in stepped_columns(design)
        distinct = np.unique(points).astype(float)
        grid = (
            distinct[:: len(distinct) // 200 + 1]
            if stepped
            else np.linspace(distinct[0], distinct[-1], 120)
        )
        x, points_x = grid, points
        if design.kinds.get(name) == "date":
            x, points_x = (
                np.round(days * 86_400).astype("datetime64[s]") for days in (x, points_x)
            )
    bands = {
        label: Band(*predict_block(fit, _at(fit, sample, name, grid), level)[0])
        for label, fit in fits.items()
    }
    own = _at(regression, sample, name, points)
    residuals = sample.y + regression.basis.shift[-1] - _mean(regression, sample)
    partial = own.plus_offset(_mean(regression, own) + residuals)
    return Panel(name, x, points_x, partial[shown], bands, grid)


def group_lines(fits: Regressions, level: float, ax: Any) -> "Figure":
    """Against a column whose slope varies, if any does, with the others held as in `curves`."""
    regression = list(fits.values())[-1]
    design, inference = regression.design, regression.inference
    if not (names := variables(*design.formula.varying) or design.formula.predictors):
        raise BayeslinError('The model has no predictor to plot against. Use plot("effects").')
    name, sample, factors = (
        names[0],
        sample_rows(regression, "This plot"),
        inference.dependence.factors,
    )
    f = next((f for f, e in enumerate(factors) if any(name in d.kinds for d in e.designs)), 0)
    panel, count = partial_effect({"": regression}, sample, name, level), factors[f].grouping.count
    codes = np.linspace(0, count - 1, min(count, MOST_LINES)).round().astype(int)
    block = _at(regression, sample, name, panel.grid)
    block = block.only(np.tile(np.arange(len(block)), len(codes)))
    noise = inference.noise(block)
    noise.levels[2 * f] = np.repeat(codes, len(panel.grid))
    values = regression.predict(LinearFunctions.of_rows(regression.basis, block.x), noise, level)[0]
    lines, points = (
        block.plus_offset(values).reshape(len(codes), -1),
        (panel.points_x, panel.points_y),
    )
    shown = f" ({len(codes)} of {count:,})" * (len(codes) < count)
    titles = name, design.response, factors[f].grouping.name + shown
    return plots.group_lines(panel.x, lines, panel.fits[""].value, points, titles, ax)


def group_effects(fits: Regressions, level: float, ax: Any) -> "Figure":
    regression, panels = list(fits.values())[-1], {}
    for factor in regression.inference.dependence.factors:
        grouping, each = effects_by_level(regression, factor.grouping.name, level)
        names = np.array(grouping.texts())[grouping.order].tolist()
        for column, (value, _, lower, upper) in each.items():
            panels[f"{column} | {grouping.name}"] = names, Intervals(value, lower, upper)
    return plots.group_effects(panels, level, ax)


def residuals(fits: Regressions, level: float, ax: Any) -> "Figure":
    """Of least squares, for a sample of the rows that includes the most extreme."""
    regression = as_least_squares(next(iter(fits.values())))
    if not regression.basis.rss:
        raise BayeslinError("The residuals are all zero, so there is nothing to plot.")
    sums = residual_sums(regression)
    block = sample_rows(
        regression,
        "This plot",
        [row.position for row in sums.influential + sums.outlying + sums.remote],
    )
    influence = Influence(regression.basis, block)
    values = block.plus_offset(LinearFunctions(regression.basis, block.x).value)
    return plots.residuals(values, influence.standardized, influence.leverage, ax)


def prior(fits: Regressions, level: float, ax: Any) -> "Figure":
    posterior = list(fits.values())[-1].inference
    model = posterior.model
    # With more terms than panels, those whose priors the user stated come first.
    kept = [
        j
        for j in dict.fromkeys([*model.stated, *range(len(model.names))])
        if j not in model.dropped
    ]
    shown = sorted(kept[:MOST_PANELS])
    before = prior_coefficients(model, posterior.sampling)
    after = posterior.draws.coefficients(model)
    return plots.prior_posterior(
        [model.names[j] for j in shown], before[:, shown], after[:, shown], ax
    )


def predictive(fits: Regressions, level: float, ax: Any) -> "Figure":
    regression = list(fits.values())[-1]
    _, observed, replicates = replicated(regression, 40)
    return plots.predictive(observed, replicates, regression.design.response, ax)


def ridge_path(fits: Regressions, level: float, ax: Any) -> "Figure":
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
