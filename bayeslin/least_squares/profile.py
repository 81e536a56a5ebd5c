"""Intervals for σ, spreads and correlations, from the profile of the likelihood."""

from collections.abc import Callable

import numpy as np
from scipy.special import lambertw

from bayeslin.arrays import Array
from bayeslin.least_squares.reml import STEP, Criterion, Optimum

type Measure = Callable[[Array, Array], Array]


def profile_interval(
    criterion: Criterion, best: Optimum, measure: Measure, cut: float
) -> tuple[float, float]:
    """The least and greatest `measure(x, σ)` where the criterion is within `cut` of its minimum.

    The search is in coordinates u in which the criterion is about its minimum plus ‖u‖².
    """
    from scipy.optimize import minimize

    if (grid := criterion.dependence.grid) is not None:
        return _scanned(criterion, best, measure, cut, grid)
    free, df, found = criterion.dependence.free, criterion.df, best.found
    values, vectors = np.linalg.eigh(best.hessian)
    root = vectors * np.sqrt(2 / np.maximum(values, 0.5))
    drift = np.log(found.rss[1:] / found.rss[0]) / STEP @ root
    to_x = np.zeros((len(free) + 1, len(best.x)))
    to_x[:-1, free] = root.T * best.scales
    to_log_variance, last = np.append(drift, (2 / df) ** 0.5), {}

    def at(u: Array) -> tuple[Array, Array]:
        return best.x + u @ to_x, found.rss[0] / df * np.exp(u @ to_log_variance)

    def target(u: Array) -> tuple[float, Array]:
        x, variance = at(u + 1e-30j * np.eye(len(u)))
        each = np.nan_to_num(measure(x, np.sqrt(variance)))
        return each[0].real, each.imag * 1e30

    def room(u: Array) -> tuple[float, Array]:
        if u.tobytes() not in last:
            point = criterion(*(pair := at(u[None])))
            slopes = to_x[:, free] @ point.gradient[0]
            slopes += (df - point.rss[0] / pair[1][0]) * to_log_variance
            last[u.tobytes()] = found.value[0] + cut - point.value[0], -slopes
        return last[u.tobytes()]

    ends, nudge = [], np.linspace(0.02, 0.05, len(to_x))
    slopes = target(nudge)[1]
    direction = slopes / (np.linalg.norm(slopes) or 1) * cut**0.5
    unit = np.ptp([target(u)[0] for u in (nudge, nudge + direction, nudge - direction)]) or 1.0
    for sign in (-1, 1):

        def objective(u: Array, sign: int = sign) -> tuple[float, Array]:
            value, slopes = target(u)
            return -sign * value / unit, -sign * slopes / unit

        limit = {"type": "ineq", "fun": lambda u: room(u)[0], "jac": lambda u: room(u)[1]}
        start = nudge + sign * direction * (1 if sign > 0 else 0.5)
        options = {"constraints": limit, "tol": 1e-6, "bounds": [(-1e3, 1e3)] * len(start)}
        with np.errstate(all="ignore"):
            for shrink in (1, 0.5, 0.2, 2, 0.05):  # a search may end outside the region
                u = minimize(objective, start * shrink, method="SLSQP", jac=True, **options).x
                if room(u)[0] > -0.01:
                    break
            ends.append(target(u)[0] if room(u)[0] > -0.01 else np.nan)
    return ends[0], ends[1]


def _scanned(
    criterion: Criterion, best: Optimum, measure: Measure, cut: float, grid: Array
) -> tuple[float, float]:
    """For one bounded x. Taking σ² as its best value over u costs df·(u − log u − 1)."""
    x, top = np.union1d(grid, best.x), best.found.value[0] + cut

    def least(x: Array) -> float:
        """The first x that is inside."""
        for _ in range(3):
            room = top - criterion(x[:, None]).value
            if not (at := int(np.argmax(room >= 0))):
                return float(x[0])
            crossing = np.interp(0, room[at - 1 : at + 1], x[at - 1 : at + 1])
            x = np.linspace(x[at - 1], x[at], 20)
        return float(crossing)

    x = np.linspace(least(x), least(x[::-1]), 150)
    x = np.append(x, np.arctanh(np.linspace(np.tanh(x[0]), np.tanh(x[-1]), 150)[1:-1]))[:, None]
    found = criterion(x)
    spare = np.maximum(top - found.value, 1e-9) / criterion.df
    u = -lambertw(-np.exp(-1 - spare), [[0], [-1]]).real
    sigmas = np.sqrt(found.rss / criterion.df / u)
    sigmas[0, np.abs(x[:, 0]) == grid[-1]] = np.inf  # σ grows without limit as ρ nears 1
    values = [measure(x, sigma) for sigma in sigmas]
    return np.min(values), np.max(values)
