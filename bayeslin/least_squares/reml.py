"""Estimate the parameters of dependent rows by restricted or plain maximum likelihood.

With the moments [[A, c], [cᵀ, d]] at x, the coefficients depart from least squares by δ = A⁻¹c, and
leave r = d − cᵀδ. With σ² = r/ν put in, minus twice the log-likelihood is

    log|V| + log|A| + ν·(1 + log(2π·r/ν)),   ν = n − rank,

for REML. Plain ML has no log|A|, and ν = n.
"""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayeslin.arrays import Array
from bayeslin.errors import BayeslinError, listed
from bayeslin.moments.basis import Basis
from bayeslin.moments.dependence import Dependence
from bayeslin.parallel import ordered_map, single_threaded_blas

STEP = 1e-6  # of a finite difference, as a share of the parameter's scale
MOST_ROUNDS = 60


class Point(NamedTuple):
    """The criterion and what goes with it, at a batch of x."""

    value: Array
    gradient: Array  # in the free entries of x
    departure: Array  # δ
    inverse: Array  # A⁻¹
    rss: Array  # r


@dataclass(frozen=True, eq=False)
class Criterion:
    basis: Basis
    dependence: Dependence
    restricted: bool

    @property
    def df(self) -> int:
        return self.basis.df_resid if self.restricted else self.basis.n

    @cached_property
    def constant(self) -> float:
        """What the weights add, and for REML the change from Q to the model's own columns."""
        basis = self.basis
        scale = np.linalg.slogdet(basis.coef_map[basis.solved])[1] if self.restricted else 0.0
        return float(self.df * np.log(2 * np.pi) - basis.row_counts.log_weights - 2 * scale)

    def __call__(self, x: Array, variance: Array | None = None) -> Point:
        """At the best σ² for each x, or at the given `variance`."""
        parts = self.dependence.batches(len(x))
        if len(parts) > 1:
            each = ordered_map(
                lambda at: self(x[at], None if variance is None else variance[at]), parts
            )
            return Point(*map(np.concatenate, zip(*each, strict=True)))
        gram, log_det, gradient = self.dependence.moments(x)
        inverse = np.linalg.inv(gram[:, :-1, :-1])
        leaving = np.ones(gram.shape[:2])
        leaving[:, :-1] = -np.matvec(inverse, gram[:, -1, :-1])
        rss = np.maximum(np.vecdot(leaving, gram[:, -1]), 1e-300)
        variance = rss / self.df if variance is None else variance
        value = log_det + self.df * np.log(variance) + rss / variance + self.constant
        middle = leaving[:, :, None] * (leaving / variance[:, None])[:, None]
        if self.restricted:
            value += np.linalg.slogdet(gram[:, :-1, :-1])[1]
            middle[:, :-1, :-1] += inverse
        slopes = gradient(middle)[:, self.dependence.free]
        return Point(value, slopes, -leaving[:, :-1], inverse, rss)

    def around(self, x: Array) -> tuple[Point, Array, Array]:
        """The criterion at x and a small step along each free entry, its Hessian, and their scales.

        The Hessian is in units of those scales.
        """
        free = self.dependence.free
        scales, points = self.dependence.scales(x)[free], np.tile(x, (len(free) + 1, 1))
        points[1 + np.arange(len(free)), free] += STEP * scales
        found = self(points)
        hessian = (found.gradient[1:] - found.gradient[0]) * scales / STEP
        return found, (hessian + hessian.T) / 2, scales


class Optimum(NamedTuple):
    x: Array
    found: Point  # these three are as `Criterion.around` gives them
    hessian: Array
    scales: Array


def optimise(criterion: Criterion) -> Optimum:
    """A Λ may take either sign, so a spread of zero is a minimum like any other.

    Small samples can have several minima, so one at a boundary or in a flat region is tried again
    from elsewhere.
    """
    dependence = criterion.dependence
    if dependence.grid is not None:
        return _scan(criterion, dependence.grid)
    start = dependence.start()
    # NumPy and SciPy each have BLAS threads, which would spin against each other.
    with single_threaded_blas() if dependence.cost > 1e5 else nullcontext():
        best = _descend(criterion, start)
    values = np.linalg.eigvalsh(best.hessian)
    is_doubtful = values[0] < 4 or (best.x[dependence.free] == 0).any()
    if is_doubtful:
        dependence.require_identified(criterion.basis)
    for factor in (8, 0.2) if is_doubtful and dependence.cost < 1e5 else ():
        other = _descend(criterion, start * factor)
        best = other if other.found.value[0] < best.found.value[0] - 1e-7 else best
    return best


def _scan(criterion: Criterion, grid: Array) -> Optimum:
    """The criterion levels off as ρ nears 1, so a limit that is about as good is preferred."""
    found = criterion(grid[:, None])
    at, limits = found.value.argmin(), np.abs(grid) == grid[-1]
    low, high = grid[np.clip([at - 1, at + 1], 0, len(grid) - 1)]
    for _ in range(4):  # narrow in on the gradient's root
        near = np.linspace(low, high, 17)
        close = criterion(near[:, None])
        slopes = close.gradient[:, 0]
        rises = int(np.clip(np.count_nonzero(np.cumsum(slopes[::-1] < 0)), 1, 16))
        low, high = near[rises - 1 : rises + 1]
    x = np.interp(0, slopes[rises - 1 : rises + 1], [low, high])
    if found.value[limits].min() < close.value.min() + 1e-3:
        x = grid[limits][found.value[limits].argmin()]
    return Optimum(np.array([x]), *criterion.around(np.array([x])))


def _descend(criterion: Criterion, x: Array) -> Optimum:
    """Newton's method. Between Hessians, each step updates the last by BFGS's formula."""
    dependence, free = criterion.dependence, criterion.dependence.free
    for _ in range(MOST_ROUNDS):
        found, hessian, scales = criterion.around(x)
        values, vectors = np.linalg.eigh(hessian)
        inverse = vectors / np.maximum(np.abs(values), 1e-5) @ vectors.T
        value, slopes = found.value[0], found.gradient[0] * scales
        if slopes @ inverse @ slopes < 1e-11 * max(abs(value) / 1e4, 1):
            if values[0] > -1e-3:
                return Optimum(x, found, hessian, scales)
            slopes = -0.3 * abs(values[0]) * vectors[:, 0]  # a saddle, so leave it
        for _ in range(2 * len(free) + 8):
            step = -inverse @ slopes
            step /= max(np.abs(step).max(), 1)
            for _ in range(20):
                moved = x.copy()
                moved[free] += step * scales
                there = criterion(moved[None])
                if there.value[0] <= value + 0.1 * slopes @ step + 1e-12 * abs(value) + 1e-9:
                    break
                step /= 3
            change, x, value = there.gradient[0] * scales - slopes, moved, there.value[0]
            slopes = slopes + change
            if (bend := change @ step) <= 0 or slopes @ inverse @ slopes < 1e-13:
                break
            turn = np.eye(len(free)) - np.outer(step, change) / bend
            inverse = turn @ inverse @ turn.T + np.outer(step, step) / bend
            if np.abs(step).max() > 0.3 and dependence.cost < 1e5:  # the Hessian is out of date
                break
        x = dependence.settled(x)
    dependence.require_identified(criterion.basis)
    raise BayeslinError(
        f"No best value was found for {listed(dependence.names)}. The likelihood may rise without "
        "end, as it does when the model leaves no noise. Use a simpler model."
    )
