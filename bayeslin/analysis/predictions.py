"""Predictions for new rows, and the fitted values of the old."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from bayeslin.analysis.regression import AnyRegression
from bayeslin.analysis.scales import RESPONSE_COLUMNS, Inverse
from bayeslin.arrays import Array
from bayeslin.design.group_terms import AVERAGE, NEW
from bayeslin.design.new_rows import bind_new
from bayeslin.design.row_mask import ANY_CAUSE
from bayeslin.design.rows import Block, Rows
from bayeslin.errors import counted, listed, warn
from bayeslin.least_squares.solving import precise_residuals
from bayeslin.moments.inference import Noise, Prediction
from bayeslin.moments.linear_functions import LinearFunctions
from bayeslin.render.numbers import number

INESTIMABLE, NEW_GROUP, NO_GROUP = "\0inestimable", "\0new group", "\0no group"


def predict_block(regression: AnyRegression, block: Block, level: float) -> tuple[Array, Array]:
    """Prediction's five rows, and each row's leverage, which is infinite if it is inestimable."""
    basis, noise, x = regression.basis, regression.inference.noise(block), block.x
    values, leverage = np.empty((5, len(block))), np.empty(len(block))
    if not len(block):
        return values, leverage
    absorbed, weights = block.absorbed_leverage, np.broadcast_to(noise.weights, len(block))
    for at in x.portions():
        functions = LinearFunctions.of_rows(basis, x[at])
        if block.absorbed:
            # The error of a row's effects is independent of the slopes', as more noise would be.
            own = Noise(1 / (1 / weights[at] + absorbed[at]))
            values[:, at] = regression.predict(functions, own, level)
            values[1:3, at] = regression.predict(functions, Noise(1 / absorbed[at]), level)[3:]
        else:
            values[:, at] = regression.predict(functions, noise.of(at), level)
        leverage[at] = np.where(functions.estimable, functions.squared_length, np.inf)
    if regression.inference.wanders:
        values[1:] = np.nan
    if block.absorbed and block.absorbed.codes:
        values[_unknown_bounds(regression)[0]] = np.nan
        values[:, ~block.absorbed.are_connected] = np.nan
        leverage[~block.absorbed.are_connected] = np.inf
    if block.offset is not None:
        values += block.offset
    return values, leverage


def _unknown_bounds(regression: AnyRegression) -> tuple[slice, str]:
    """Which of a prediction's bounds are undefined, and why."""
    absorption, kind = regression.design.absorption, regression.inference.se_kind
    if regression.inference.wanders:
        return slice(1, 5), (
            "The noise is estimated to wander without limit, so the intervals are NaN. To "
            "forecast, fit diff() on both sides, or add a lag() of the response."
        )
    if absorption and not absorption.crossing.has_leverage:
        return slice(1, 5), f"The intervals need leverage, and are NaN. {absorption.limit}"
    if absorption and kind != "classical":
        return slice(1, 3), (
            f"The mean has no interval, since {kind} errors do not cover the absorbed effects. "
            "That for a new observation takes the noise within a level to be independent."
        )
    return slice(0), ""


class Predicted(NamedTuple):
    """One column for each row of a chunk, NaN if the row has a missing value."""

    values: Array
    extrapolated: Array
    counts: Counter[str]  # of the rows that call for a note, by its cause


def predicted_columns(scale: str) -> tuple[str, ...]:
    return RESPONSE_COLUMNS if scale == "response" else Prediction._fields


def predict_all(
    regression: AnyRegression, block: Block, level: float, scale: str = "model"
) -> Predicted:
    size, kept = block.rows.chunk.size, block.rows.kept
    values, leverage = predict_block(regression, block, level)
    outside = regression.domain.excludes(block, leverage) if len(block) else leverage > 0
    inestimable = int(np.isinf(leverage).sum())
    if len(regression.basis.aliased):  # a prior may determine what the data do not
        inestimable = int((np.isinf(leverage) & np.isnan(values[1])).sum())
    counts, noise = (
        Counter({INESTIMABLE: inestimable, **block.rows.dropped}),
        regression.inference.noise(block),
    )
    if noise.levels:
        codes = np.array(noise.levels[::2])
        counts |= {
            NEW_GROUP: int((codes == NEW).any(axis=0).sum()),
            NO_GROUP: int((codes == AVERAGE).any()),
        }
    if scale == "response":
        basis = regression.basis
        variances = regression.inference.noise_variance(LinearFunctions(basis, block.x), noise)
        variances = variances * (np.nan if regression.inference.wanders else 1)
        values = Inverse.of(regression).of_predictions(values, variances, basis.df_resid, level)
    if kept is None:
        return Predicted(values, outside, counts)
    every, flags = np.full((len(values), size), np.nan), np.zeros(size, dtype=bool)
    every[:, kept], flags[kept] = values, outside
    return Predicted(every, flags, counts)


def predictive_sd(regression: AnyRegression, X: Array) -> Array:
    """√(variance of the mean + variance of the noise), for a fit on arrays."""
    basis, inference = regression.basis, regression.inference

    def work(block: Block) -> Array:
        parts = (LinearFunctions.of_rows(basis, block.x[at]) for at in block.x.portions())
        return np.sqrt(np.hstack([inference.predictive_variance(part) for part in parts]))

    return bind_new(regression.design, X, {}).collect(work, basis.shift)


def prediction_notes(
    regression: AnyRegression, rows: Rows, counts: Counter[str], scale: str
) -> list[str]:
    found, inestimable = list(rows.source.notes), counts[INESTIMABLE]
    inference = regression.inference
    causes = [f"{n:,} with {c}" for c, n in counts.items() if c != ANY_CAUSE and c[0] != "\0"]
    if causes:
        found.append(
            f"The predictions are NaN for {counted(counts[ANY_CAUSE], 'row')}: {listed(causes)}."
        )
    if np.isinf(regression.domain.leverage):
        sampled = ", in a sample of them" * bool(regression.design.array_names)
        found.append(
            "The rows of the fit had gone before their leverage was measured, so `extrapolated` "
            + (
                f"goes by each column's range alone{sampled}."
                if regression.domain.ranges
                else "is unknown, and false."
            )
        )
    if regression.design.transforms_response and scale == "model":
        found.append(f"The predictions are on the scale of {regression.design.response}.")
    elif regression.design.transforms_response:
        has_variance = not (inference.wanders or "student" in inference.noise_model)
        exists = Inverse.of(regression).has_mean and has_variance
        found.append(
            f"The mean takes the noise in {regression.design.response} to be normal."
            if exists
            else "The mean is NaN, since none exists under this transform and noise."
        )
    if not regression.basis.df_resid and inference.interval_kind != "credible":
        found.append("With no rows to spare, least squares has no intervals.")
    found += filter(None, [_unknown_bounds(regression)[1]])
    if counts[NEW_GROUP]:
        found.append(
            f"The fit never saw the group of {counted(counts[NEW_GROUP], 'row')}. Such a group has "
            "no effect, and its intervals carry the spread between groups."
        )
    if counts[NO_GROUP]:
        absent = [
            n for n in regression.design.formula.grouping_columns if n not in rows.source.kinds
        ]
        found.append(
            f"The rows have no column {listed(absent)}, so the mean is over all its groups."
        )
    if (dependence := inference.dependence) and not dependence.factors:
        found.append("A prediction does not use the noise of the rows before it.")
    if "weights" in regression.solution.roles and "weights" not in rows.builder.mask.roles:
        mean = number(regression.basis.mean_weight)
        found.append(f"No weights were given, so each new observation has the mean weight, {mean}.")
    if inestimable:
        subject = f"The mean is not estimable for {counted(inestimable, 'row')}"
        cause = "such rows break a relation among columns that held in all the rows of the fit"
        if regression.design.absorption:
            cause += ", or join levels that no chain of those rows connects"
        if len(regression.inference.dropped) or regression.design.absorption:
            found.append(f"{subject}, so it is NaN: {cause}.")
            warn(found[-1])
        else:
            found.append(f"{subject}, so it is that of least norm, with no interval: {cause}.")
    kind, estimable = regression.inference.se_kind, LinearFunctions(regression.basis).estimable
    if kind != "classical" and np.isnan(regression.inference.se[estimable]).any():
        found.append(f"Intervals are NaN where they need an undefined {kind} error.")
    return found


def in_sample(regression: AnyRegression, purpose: str) -> tuple[Array, Array, Array]:
    """The positions of the rows used, their fitted values and their residuals."""
    basis = regression.basis
    rows = regression.rows(purpose).positioned()
    inference = regression.inference
    change = np.append(inference.departure, 0.0)

    def work(block: Block) -> Array:
        residuals = precise_residuals(basis, block.xy)
        if change.any():
            residuals -= block.xy.times(change)
        residuals -= inference.group_effects(block)
        response = block.plus_offset(block.y)
        return np.array([block.rows.positions, response - residuals, residuals])

    positions, values, residuals = rows.collect(work, None)
    return positions.astype(np.int64), values, residuals
