"""Checks of a posterior against the data that it would produce."""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from bayeslin.analysis.checks.finding import CHANCE, Finding, other_noise
from bayeslin.analysis.predictions import predict_block
from bayeslin.analysis.prior_influence.sensitivity import prior_conflicts
from bayeslin.analysis.regression import AnyRegression
from bayeslin.analysis.sample import sample_rows
from bayeslin.arrays import Array
from bayeslin.bayesian.posterior import PosteriorInference
from bayeslin.design.rows import Block
from bayeslin.errors import listed
from bayeslin.render.numbers import percent

REPLICATES = 500
_STATISTICS = np.array(["minimum", "5% point", "median", "95% point", "maximum", "spread"])


def replicated(regression: AnyRegression, count: int) -> tuple[Block, Array, Any]:
    """A sample of the rows, their responses, and `count` sets of responses from the posterior."""
    block = sample_rows(regression, "A predictive check")
    observed = block.plus_offset(block.y + regression.basis.shift[-1])
    return block, observed, regression.inference.replicates(block, count)


def resemblance(regression: AnyRegression, observed: Array, replicates: Array) -> Finding:
    def statistics(y: Array) -> Array:
        return np.array([*np.quantile(y, [0, 0.05, 0.5, 0.95, 1], axis=-1), y.std(axis=-1)])

    real, simulated = statistics(observed), statistics(replicates)
    below = (simulated < real[:, None]).mean(axis=1)
    tail, gaps = np.minimum(below, 1 - below), np.abs(real - np.median(simulated, axis=1))
    off = (tail == 0) & (gaps > 4 * simulated.std(axis=1)) & (gaps > 0.2 * real[-1])
    size = float(gaps.max() / (real[-1] or np.nan))
    finding = partial(Finding, "predictive check", size=size, p=float(2 * tail.min()))
    finding = partial(finding, spares_estimates=not off[[2, 5]].any())
    if not off.any() and (missed := (tail == 0) & (gaps > 0.2 * real[-1])).any():
        return finding(
            False,
            f"No data drawn from the model match the response's {listed(_STATISTICS[missed])}, "
            "though the gap is under four of their standard deviations.",
        )
    if not off.any():
        return finding(
            False, "Data drawn from the model come near the response's centre and range."
        )
    return finding(
        True,
        f"Data drawn from the model never match the response's {listed(_STATISTICS[off])}.",
        'See plot("predictive"), and sensitivity() for the priors. '
        + other_noise(regression.inference),
    )


def prior_conflict(posterior: PosteriorInference) -> Finding:
    if conflicts := prior_conflicts(posterior):
        remedy = "Check the prior's units and centre, and see sensitivity() for what it changes."
        message, names = " ".join(list(conflicts.values())[:5]), tuple(conflicts)
        return Finding("prior conflict", True, message, remedy, len(names), subjects=names)
    return Finding("prior conflict", False, "No prior makes the data a surprise.")


def coverage(regression: AnyRegression, block: Block, observed: Array) -> Finding:
    held, worst, p = {}, 0.0, 1.0
    for level in (0.5, 0.95):
        lower, upper = predict_block(regression, block, level)[0][3:]
        if not (weights := block.shares * ~np.isnan(lower)).any():
            return Finding("interval coverage", False, "Not tested, since no row has an interval.")
        held[level] = np.average((lower <= observed) & (observed <= upper), weights=weights)
        # For a row that was fitted with leverage h, an interval is √((1 + h)/(1 − h)) too wide.
        h = regression.basis.full_rank / regression.basis.n
        generous = 2 * ndtr(ndtri((1 + level) / 2) * np.sqrt((1 + h) / (1 - h))) - 1 - level
        miss = max(level - held[level], held[level] - level - generous)
        if miss > 0.1 * (1 - level) + 0.015:
            count = np.count_nonzero(weights)
            z = (miss - 0.5 / count) / np.sqrt(level * (1 - level) / count)
            worst, p = max(worst, float(miss)), min(p, 4 * float(ndtr(-z)))
    finding = partial(Finding, "interval coverage", size=worst, p=p, spares_estimates=True)
    shares = (
        f"The 50% and 95% predictive intervals hold {percent(round(held[0.5], 2))} and "
        f"{percent(round(held[0.95], 2))} of the observations"
    )
    if p >= CHANCE:
        return finding(False, f"{shares}.")
    return finding(
        True, f"{shares}, so they misstate the uncertainty.", other_noise(regression.inference)
    )
