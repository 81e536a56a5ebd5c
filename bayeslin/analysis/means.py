"""Adjusted means, and their differences: each is the prediction for some average row."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from math import prod
from typing import Any, cast

import numpy as np

from bayeslin.analysis import effects
from bayeslin.analysis.effects import Over, Targets, factor_levels, get_column
from bayeslin.analysis.multiplicity import adjusted, dunnett_tail, tukey_tail
from bayeslin.analysis.regression import AnyRegression
from bayeslin.analysis.scales import Inverse
from bayeslin.arrays import Array
from bayeslin.design.formula.contrasts import find_level
from bayeslin.design.row_mask import UsableRows
from bayeslin.design.rows import Block, Rows
from bayeslin.errors import BayeslinError
from bayeslin.io.columns import Chunk, Column, Labels, Level
from bayeslin.least_squares.inference import LeastSquares
from bayeslin.moments.inference import Estimates, Noise

MOST_CELLS = 1_000_000
MOST_LEVELS = 200


def _numbers(rows: Rows, names: Sequence[str]) -> dict[str, tuple[float, Array]]:
    """Each column's mean, and its lowest three values."""

    def work(block: Block) -> list[tuple[Array, Array]]:
        shares, found = block.shares, []
        for x in (get_column(rows.design, block.rows.columns, name) for name in names):
            few = np.unique(x[:50]) if len(np.unique(x[:50])) > 2 else np.unique(x)
            found.append((np.array([x @ shares, shares.sum()]), few[:3]))
        return found

    def merge(left: Any, right: Any) -> Any:
        return [(a + c, np.union1d(b, d)[:3]) for (a, b), (c, d) in zip(left, right, strict=True)]

    found = rows.absorbing(None).reduce(work, merge, None) if names else []
    return {n: (sums[0] / sums[1], few) for n, (sums, few) in zip(names, found, strict=True)}


def _levels(over: Over, name: str) -> list[Any]:
    """Those of a factor, of a column with two values, or that `at` gives."""
    design = over.rows.design
    if name in over.at:
        return list(over.at[name])
    levels: Any = factor_levels(design, name)
    if levels is None and design.kinds.get(name) != "label":
        levels = _numbers(over.rows, [name])[name][1].tolist()
        levels = levels if len(levels) == 2 else None
    if levels is None or len(levels) > MOST_LEVELS:
        raise BayeslinError(
            f"{name} is not a factor of up to {MOST_LEVELS} levels. Give the values to compare, as "
            f"in at={{{name!r}: [1, 2]}}."
        )
    return list(levels)


def on_grid(over: Over, varied: Sequence[str]) -> Over:
    """Every combination of the other factors' levels once, with numbers at their means.

    As in emmeans, a number with only two values counts as a factor.
    """
    rows, design = over.rows, over.rows.design
    if over.by is not None:
        by = effects.predictor(design, over.by, True)
        over = replace(over, at={by: _levels(over, by), **over.at}, by=None, is_single=False)
    names = design.array_names or design.formula.predictors
    axes: dict[str, Any] = {name: factor_levels(design, name) for name in names}
    free = [name for name in names if axes[name] is None]
    for name in (name for name in free if design.kinds.get(name) == "label"):
        raise BayeslinError(
            f'{name} enters only through conditions, so it has no grid. Use over="rows".'
        )
    for name, (mean, few) in _numbers(rows, free).items():
        axes[name] = tuple(few) if len(few) == 2 else (mean,)
    axes |= {name: axes[name][:1] for name in (*varied, *over.at)}
    if (size := prod(map(len, axes.values()))) > MOST_CELLS:
        raise BayeslinError(
            f'The grid has {size:,} cells, and the limit is {MOST_CELLS:,}. Use over="rows".'
        )
    columns, stride = dict[str, Column](), 1
    for name, values in axes.items():
        codes, stride = np.arange(size) // stride % len(values), stride * len(values)
        is_label = design.kinds.get(name) == "label"
        columns[name] = Labels(codes, values) if is_label else np.array(values, float)[codes]
    if design.array_names:
        columns = {"X": np.column_stack(list(map(np.asarray, columns.values())))}
    builder = replace(rows.absorbing(None).builder, response=False)
    return replace(
        over, grid=builder.build(UsableRows(Chunk(columns, 0, size), columns, {}, size), None)
    )


def _varying(over: Over, names: Sequence[str]) -> Over:
    """With these columns set to each of their levels, the last of them changing fastest."""
    own = {name: _levels(over, name) for name in names}
    at = {name: values for name, values in over.at.items() if name not in own}
    return replace(over, at=at | own, is_single=False)


def means(regression: AnyRegression, over: Over, names: Sequence[str]) -> Targets:
    """Absorbed effects stand at their average, which is the mean of what the columns leave."""
    design = regression.design

    def summed(columns: Mapping[str, Column], block: Block, counts: Array) -> Array:
        return effects.summed_rows(design, columns, block, counts, None)

    if over.by in design.formula.grouping_columns and design.absorption:
        raise BayeslinError(
            f"Means hold absorbed effects at their average, so they take no by={over.by!r}."
        )
    found = effects.average(_varying(over, names), summed, "The mean")
    if absorption := design.absorption:
        centre = np.asarray(absorption.shift) + np.append(1, np.asarray(absorption.means))
        found = replace(found, rows=found.rows - centre * np.append(np.ones(design.width), -1))
    return found


def estimate_means(regression: AnyRegression, targets: Targets, level: float) -> Estimates:
    estimates, basis = targets.estimates(regression, level), regression.basis
    if not regression.design.absorption:
        return estimates
    # The response's own mean is in doubt too, as much as one row with all the weight would be.
    ends = regression.predict(targets.functions(basis), Noise(basis.total_weight), level)[3:]
    ends, se = (
        ends + targets.rows[:, -1],
        np.hypot(estimates.se, regression.inference.sigma / basis.total_weight**0.5),
    )
    is_known = regression.inference.se_kind == "classical"
    return Estimates(estimates.value, *np.where(is_known, [se, *ends], np.nan))


def of_effects(regression: AnyRegression, over: Over, name: str, of: str, scale: str) -> Targets:
    """At each level of `name`, the slope in `of`, or its contrasts if it is a factor."""
    design, over = regression.design, _varying(over, [name])
    if not (levels := factor_levels(design, of := effects.predictor(design, of))):
        return effects.slope(regression, over, of, scale)
    base = effects.reference_level(design, of)
    parts = {
        f"{v} - {base}": effects.contrast(regression, over, of, v, base)
        for v in levels
        if v != base
    }
    keys = [(label, *key) for label, part in parts.items() for key in part.keys]
    key_names = [of, *next(iter(parts.values())).key_names]
    return Targets(keys, key_names, np.vstack([part.rows for part in parts.values()]), False)


def on_response_scale(regression: AnyRegression, targets: Targets) -> Targets:
    """The tangents of the back-transformed means, which give differences the delta method."""
    inverse, value = Inverse.of(regression), targets.estimates(regression, 0.5).value
    rows = targets.rows * (slopes := np.nan_to_num(inverse.slope(value), nan=1))[:, None]
    rows[:, -1] += np.nan_to_num(inverse(value) - slopes * value)
    return replace(targets, rows=rows)


def pairs(targets: Targets, vs: Any) -> tuple[Targets, int]:
    """Differences in the last key, within each value of the others, and how many each has."""
    levels: list[Level] = list(dict.fromkeys(key[-1] for key in targets.keys))
    if len(levels) < 2:
        raise BayeslinError(f"{targets.key_names[-1]} needs two values or more to compare.")
    chosen = list(combinations(range(len(levels)), 2))
    if vs is not None:
        base = find_level(vs, levels)
        chosen = [(base, j) for j in range(len(levels)) if j != base]
    at = [
        (start + i, start + j)
        for start in range(0, len(targets.keys), len(levels))
        for i, j in chosen
    ]
    keys = [
        (*targets.keys[j][:-1], f"{targets.keys[j][-1]} - {targets.keys[i][-1]}") for i, j in at
    ]
    first, second = np.transpose(at)
    return replace(targets, keys=keys, rows=targets.rows[second] - targets.rows[first]), len(chosen)


def simultaneous(
    regression: AnyRegression, targets: Targets, size: int, method: str, level: float
) -> tuple[Estimates, Array]:
    """Each run of `size` differences is a family, without any that the data leave undefined."""
    fit = cast(LeastSquares, regression.inference)
    value, se, lower, upper = targets.estimates(regression, level)
    functions, p = targets.functions(regression.basis), np.full(len(value), np.nan)
    df = fit.df(functions) * np.ones(len(value))
    for family in np.arange(len(value)).reshape(-1, size):
        if not len(at := family[se[family] > 0]):
            continue
        tail = None
        if method == "tukey":
            tail = tukey_tail(int(np.ceil((1 + np.sqrt(1 + 8 * len(at))) / 2)))
        elif method == "dunnett":
            tail = dunnett_tail(functions.loadings[:, at].T @ fit.meat @ functions.loadings[:, at])
        p[at], multiples = adjusted(value[at] / se[at], df[at], level, method, tail)
        lower[at], upper[at] = value[at] - multiples * se[at], value[at] + multiples * se[at]
    return Estimates(value, se, lower, upper), p
