"""Densities and highest-density intervals, from whatever quantiles a posterior can give."""

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bayesian.posterior import PosteriorInference
from bayeslin.moments.linear_functions import LinearFunctions


def highest_density(posterior: PosteriorInference, level: float) -> Array:
    """The shortest interval that holds `level` of each coefficient: (2, coefficients)."""
    if posterior.is_from_draws:
        ordered = np.sort(posterior.coefficient_draws(), axis=0)
        span, columns = (
            min(int(level * len(ordered)), len(ordered) - 1),
            np.arange(ordered.shape[1]),
        )
        first = np.nan_to_num(ordered[span:] - ordered[: len(ordered) - span]).argmin(axis=0)
        return np.array([ordered[first, columns], ordered[first + span, columns]])
    from scipy.interpolate import CubicSpline

    # Each end is a smooth function of the log-odds of the share that is left below.
    odds, functions = np.linspace(-4, 4, 17), LinearFunctions(posterior.basis)
    below = (1 - level) / (1 + np.exp(-odds))
    each = np.array([posterior.estimate(functions, abs(1 - 2 * p))[2:] for p in below])
    each = np.where(below[:, None, None] < 0.5, each, each[:, ::-1])
    ends = np.stack([each[:, 0], each[::-1, 1]], axis=1)
    fine = CubicSpline(odds, np.nan_to_num(ends))(np.linspace(-4, 4, 1601))
    best = np.take_along_axis(fine, (fine[:, 1] - fine[:, 0]).argmin(axis=0)[None, None], axis=0)[0]
    return np.where(np.isnan(ends[0]), np.nan, best)


def densities(posterior: PosteriorInference, coefficients: list[int]) -> Array:
    """For each coefficient, points and its density there: (coefficients, 2, points)."""
    basis = posterior.basis
    functions = LinearFunctions(basis)
    _, _, lower, upper = posterior.estimate(functions, 0.95)
    edges = np.nan_to_num((lower + upper) / 2 + np.linspace(-1, 1, 81)[:, None] * (upper - lower))
    below = np.array([posterior.probability_below(functions, each) for each in edges])
    with np.errstate(invalid="ignore"):
        found = np.array(
            [(edges[1:] + edges[:-1]) / 2, np.diff(below, axis=0) / np.diff(edges, axis=0)]
        )
    return np.asarray(found.transpose(2, 0, 1)[coefficients])
