"""Plots of the fitted line against each predictor, with the others held fixed."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslin.analysis.effects import (
    factor_levels,
    fix_columns,
    get_column,
    predictor,
    set_column,
    stepped_columns,
)
from bayeslin.analysis.predictions import predict_block
from bayeslin.analysis.regression import AnyRegression, Regression
from bayeslin.analysis.sample import block_of, sample_rows
from bayeslin.arrays import Array
from bayeslin.design.formula.contrasts import as_labels
from bayeslin.design.formula.expressions import Call, Lagged, Variable, variables
from bayeslin.design.formula.parser import term_label
from bayeslin.design.model_spec import Design
from bayeslin.design.rows import Block
from bayeslin.errors import BayeslinError
from bayeslin.io.columns import Column, Labels
from bayeslin.moments.linear_functions import LinearFunctions
from bayeslin.render import plots
from bayeslin.render.plots.series import MOST_PANELS, Band, Panel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Regressions = Mapping[str, Regression[Any]]  # by label; a plot of one takes the last

MOST_LEVELS = 30
MOST_LINES = 100
MOST_CURVES = 6


def curves(
    fits: Regressions, level: float, ax: Any, terms: Any = None, by: str | None = None
) -> Figure:
    """For each predictor, the fit with the others at their medians, over the partial residuals."""
    regression = list(fits.values())[-1]
    design, block = regression.design, sample_rows(regression, "This plot")
    if not (names := plotted_predictors(regression)):
        raise BayeslinError('The model has no predictor to plot against. Use plot("coefficients").')
    panels = []
    if terms is not None:
        names = [predictor(design, name, True) for name in np.atleast_1d(terms).tolist()]
    if by is not None:
        others = [name for name in names if name != (by := predictor(design, by))]
        return plots.curves(
            [_by_group(regression, block, n, by, level) for n in others[:MOST_PANELS]],
            design.response,
            ax,
        )
    for name in names[:MOST_PANELS]:
        if (difference := differences(design).get(name)) is None:
            panels.append(partial_effect(fits, block, name, level))
            continue
        label, earlier = difference
        columns: dict[str, Any] = dict(block.rows.columns)
        columns[name], columns[earlier] = columns[name] - columns[earlier], 0 * columns[earlier]
        moved = replace(block, rows=replace(block.rows, columns=columns))
        panels.append(replace(partial_effect(fits, moved, name, level), name=label))
    return plots.curves(panels, design.response, ax)


def _by_group(regression: AnyRegression, sample: Block, name: str, by: str, level: float) -> Panel:
    """A curve for each level of `by`, with each row's partial residual about its own."""
    design, column = regression.design, get_column(regression.design, sample.rows.columns, by)
    labels = as_labels(column)
    levels = factor_levels(design, by) or labels.levels
    if len(levels) > MOST_CURVES:
        raise BayeslinError(f"by={by!r} has {len(levels)} values, and a plot takes {MOST_CURVES}.")
    bands, x, y, groups = {}, [], [], []
    for value in levels:
        rows = replace(
            sample.rows, columns=fix_columns(design, sample.rows.columns, len(sample), {by: value})
        )
        panel = partial_effect({"": regression}, replace(sample, rows=rows), name, level)
        bands[f"{by} = {value}"] = panel.fits[""]
        if len(panel.points_y) == len(sample):
            own = np.array([each == value for each in labels.levels])[labels.codes]
            x.append(np.asarray(panel.points_x)[own])
            y.append(panel.points_y[own])
            groups += [f"{by} = {value}"] * int(own.sum())
    across, up = (np.concatenate(each or [np.empty(0)]) for each in (x, y))
    return Panel(name, panel.x, across, up, bands, groups=groups)


def prior_predictive(fits: Regressions, level: float, ax: Any) -> Figure:
    """For the first predictors, some lines from the prior, and the data of a few more draws."""
    regression = list(fits.values())[-1]
    posterior, sample = regression.inference, sample_rows(regression, "This plot")
    draws = posterior.prior_draws(replace(posterior.sampling, draws=40, chains=1))
    random, panels = np.random.default_rng(posterior.sampling.seed), []
    for name in plotted_predictors(regression)[:3]:
        panel = partial_effect({"": regression}, sample, name, level)
        lines = posterior.simulate(draws, _at(regression, sample, name, panel.grid), random, False)
        panels.append((panel, lines))
    observed = sample.plus_offset(sample.y + regression.basis.shift[-1])
    simulated = posterior.simulate(draws, sample, random)
    return plots.prior_predictive(panels, observed, simulated, regression.design.response, ax)


def group_lines(fits: Regressions, level: float, ax: Any) -> Figure:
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
    # Each line keeps the other columns and groups of one of its own rows, if the sample has any.
    rows = np.unique(own := factors[f].codes(sample), return_index=True)[1]
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), MOST_LINES)).round().astype(int)]
    chosen, places = (
        sample.rows.only(np.repeat(rows, len(panel.grid)), {}),
        np.arange(len(panel.grid)),
    )
    columns = set_column(design, chosen.columns, name, panel.grid[np.tile(places, len(rows))])
    block = replace(block_of(regression, columns, {}, response=False), at_average=False)
    values, codes = predict_block(regression, block, level)[0][0], own[rows]
    lines, points = (
        values.reshape(len(codes), -1),
        (
            panel.points_x,
            sample.plus_offset(sample.y + regression.basis.shift[-1])[: len(panel.points_y)],
        ),
    )
    shown = f" ({len(codes)} of {count:,})" * (len(codes) < count)
    titles = name, design.response, factors[f].grouping.name + shown
    return plots.group_lines(panel.x, lines, points, titles, ax)


def differences(design: Design) -> dict[str, tuple[str, str]]:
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
    return [name for name in names if name not in {lag for _, lag in differences(design).values()}]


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
