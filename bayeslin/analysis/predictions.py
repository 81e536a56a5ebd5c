"""Predictions for new rows, and the fitted values of the old."""

from typing import Any, NamedTuple

import numpy as np

from bayeslin.analysis.fitted import Fitted
from bayeslin.arrays import Array
from bayeslin.bayesian.exact.posterior import Exact
from bayeslin.bayesian.mcmc.posterior import Sampled
from bayeslin.design.binding import bind_new
from bayeslin.design.rows import Block, Rows
from bayeslin.errors import counted, warn
from bayeslin.least_squares.inference import LeastSquares
from bayeslin.moments.solving import precise_residuals
from bayeslin.moments.targets import Noise, Targets
from bayeslin.render.numbers import number


def predict_block(fitted: Fitted[Any], block: Block, level: float) -> tuple[Array, Array]:
    """Prediction's five rows, and each row's leverage, which is infinite if it is inestimable."""
    basis, noise, x = fitted.basis, fitted.noise(block), block.x
    values, leverage = np.empty((5, len(block))), np.empty(len(block))
    if not len(block):
        return values, leverage
    for at in x.portions():
        targets = Targets.of_rows(basis, x[at])
        weights = noise.weights[at] if isinstance(noise.weights, np.ndarray) else noise.weights
        scales = None if noise.scale_columns is None else noise.scale_columns[:, at]
        values[:, at] = fitted.predict(targets, Noise(weights, scales), level)
        leverage[at] = np.where(targets.estimable, targets.squared_length, np.inf)
    if block.offset is not None:
        values += block.offset
    return values, leverage


class Predicted(NamedTuple):
    """One column for each row of a chunk, NaN if the row has a missing value."""

    values: Array
    extrapolated: Array
    inestimable: int


def predict_all(fitted: Fitted[Any], block: Block, level: float) -> Predicted:
    size, kept = block.rows.chunk.size, block.rows.kept
    values, leverage = predict_block(fitted, block, level)
    outside = fitted.domain.excludes(block, leverage) if len(block) else leverage > 0
    unbounded = block.x[np.isnan(values[1])] if len(fitted.basis.aliased) else block.x[:0]
    targets = (Targets.of_rows(fitted.basis, unbounded[at]) for at in unbounded.portions())
    inestimable = sum(int(np.count_nonzero(~part.estimable)) for part in targets)
    if kept is None:
        return Predicted(values, outside, inestimable)
    every, flags = np.full((5, size), np.nan), np.zeros(size, dtype=bool)
    every[:, kept], flags[kept] = values, outside
    return Predicted(every, flags, inestimable)


def predictive_sd(fitted: Fitted[Any], X: Array) -> Array:
    """√(variance of the mean + variance of the noise), for a fit on arrays."""
    basis, inference = fitted.basis, fitted.inference
    noise = inference.sigma_moment(2) if isinstance(inference, Exact) else inference.sigma**2
    if isinstance(inference, Sampled) and inference.draws.noise_variance is not None:
        noise = inference.draws.noise_variance.mean()

    def sd_of(targets: Targets) -> Array:
        if isinstance(inference, Exact) and not len(fitted.dropped):  # its intervals cost far more
            return inference.moments(targets)[1]
        return fitted.estimate(targets, 0.5).se

    def work(block: Block) -> Array:
        sds = np.hstack([sd_of(Targets.of_rows(basis, block.x[at])) for at in block.x.portions()])
        return np.asarray(np.sqrt(sds**2 + noise / basis.mean_weight))

    return bind_new(fitted.design, X, {}).collect(work, basis.shift)


def prediction_notes(fitted: Fitted[Any], rows: Rows, inestimable: int) -> list[str]:
    found = list(rows.source.notes)
    if np.isinf(fitted.domain.leverage):
        found.append(
            "The rows of the fit had gone before their leverage was measured, so `extrapolated` "
            + (
                "goes by each column's range alone."
                if fitted.domain.ranges
                else "is unknown, and false."
            )
        )
    if fitted.design.transforms_response:
        found.append(f"The predictions are on the scale of {fitted.design.response}.")
    if "weights" in fitted.solution.roles and "weights" not in rows.reader.screen.roles:
        mean = number(fitted.basis.mean_weight)
        found.append(f"No weights were given, so each new observation has the mean weight, {mean}.")
    if inestimable:
        subject = f"The mean is not estimable for {counted(inestimable, 'row')}"
        cause = "such rows break a relation among columns that held in all the rows of the fit"
        if len(fitted.dropped):
            found.append(f"{subject}, so it is NaN: {cause}.")
            warn(found[-1])
        else:
            found.append(f"{subject}, so it is that of least norm, with no interval: {cause}.")
    sandwich = getattr(fitted.inference, "sandwich", None)
    if sandwich and np.isnan(fitted.inference.se[Targets(fitted.basis).estimable]).any():
        found.append(f"Intervals are NaN where they need an undefined {sandwich.kind} error.")
    return found


def in_sample(fitted: Fitted[Any], purpose: str) -> tuple[Array, Array, Array]:
    """The positions of the rows used, their fitted values and their residuals."""
    basis, rows, inference = fitted.basis, fitted.rows(purpose).positioned(), fitted.inference
    # Any other estimate differs from least squares by a small change in the coefficients.
    change = np.zeros(len(basis.shift))
    if not isinstance(inference, LeastSquares):
        change[basis.first : -1] = np.nan_to_num(inference.coef - basis.coef)

    def work(block: Block) -> Array:
        residuals = precise_residuals(basis, block.xy)
        if change.any():
            residuals -= block.xy.times(change)
        response = block.plus_offset(block.y)
        return np.array([block.rows.positions, response - residuals, residuals])

    positions, values, residuals = rows.collect(work, None)
    return positions.astype(np.int64), values, residuals
