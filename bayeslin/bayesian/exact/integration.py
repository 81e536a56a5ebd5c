"""Integrals over t = log σ, and quantiles of the normal mixtures that they leave."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri, sici

from bayeslin.arrays import EPSILON, Array

NEGLIGIBLE = 36.0  # a density this many logs below the peak is lost in rounding


@dataclass(frozen=True, eq=False)
class Lattice:
    """The trapezoid rule for ∫ exp(log_density(t)) dt, on those points of a grid that have mass.

    The density is smooth, so the rule is exact to rounding.
    """

    log_density: Callable[[Array], Array]
    points: Array
    step: float
    weights: Array  # they sum to 1
    log_mass: float
    constant: float = 0.0  # left out of log_density, whose digits it would swamp

    @property
    def log_integral(self) -> float:
        return self.log_mass + self.constant

    @cached_property
    def _fine_cdf(self) -> tuple[Array, Array]:
        offsets = (np.arange(32) + 0.5) / 32 - 0.5
        middles = (self.points[:, None] + self.step * offsets).ravel()
        logs = self.log_density(middles)
        masses = np.exp(logs - logs.max())
        return np.cumsum(masses) / masses.sum(), middles + self.step / 64

    def rough_quantiles(self, probabilities: Array) -> Array:
        """Quantiles of t, good to about 1e-4 of its spread, which is ample for draws."""
        return np.asarray(np.interp(probabilities, *self._fine_cdf))

    def cdf(self, at: Array) -> Array:
        """P(t ≤ at), from the integral of the sinc series that interpolates the density."""
        sines = sici(np.pi * (at[:, None] - self.points) / self.step)[0]
        return np.asarray(np.clip((0.5 + sines / np.pi) @ self.weights, 0, 1))

    def quantiles(self, probabilities: Array) -> Array:
        at = self.rough_quantiles(probabilities)
        for _ in range(2):
            density = np.exp(np.minimum(self.log_density(at) - self.log_mass, 700))
            step = (self.cdf(at) - probabilities) / np.maximum(density, 1e-300)
            at = at - np.clip(step, -self.step / 32, self.step / 32)
        return at


def integrate(
    log_density: Callable[[Array], Array], low: float, high: float, power: float
) -> Lattice:
    """Find all the mass of the density on [low, high], and of σ^power times it.

    The log-density is a sum of terms that each bend over a unit of t, so a coarse scan sees every
    mode, however narrow. The scan is then refined around whatever could still matter.
    """
    step, cells = 0.125, np.arange(np.ceil((high - low) / 0.125))
    while True:
        points = low + step * cells
        logs = log_density(points)
        bend = np.zeros(len(logs))
        beside = cells[2:] - cells[:-2] == 2
        bend[1:-1] = np.where(beside, 2 * logs[1:-1] - logs[:-2] - logs[2:], 0)
        peak = np.zeros(len(logs), dtype=bool)
        peak[1:-1] = (logs[1:-1] >= logs[:-2]) & (logs[1:-1] >= logs[2:])
        hope = logs + peak * bend  # between points, a peak can be higher by this much
        tilted = logs + power * points
        matters = hope >= logs.max() - NEGLIGIBLE
        matters |= hope + power * points >= tilted.max() - NEGLIGIBLE
        sharpness = bend[hope >= logs.max() - 10].max()
        # No finer step can smooth the rounding in logs so large.
        if sharpness < max(0.25, 256 * EPSILON * abs(logs.max())):
            break
        split = int(np.clip(np.ceil(2.2 * np.sqrt(sharpness)), 2, 32))
        cells = np.unique(cells[matters, None] * split + np.arange(-split, split + 1))
        step /= split
    top = logs[matters].max()
    weights = np.exp(logs[matters] - top)
    log_mass = float(top + np.log(weights.sum() * step))
    return Lattice(log_density, points[matters], step, weights / weights.sum(), log_mass)


def mixture_quantile(weights: Array, means: Array, sds: Array, probability: float) -> Array:
    """For each column, the x at which Σ weightₖ·Φ((x − meanₖ)/sdₖ) reaches the probability.

    Newton's method, kept inside a bracket that is halved on an asinh scale: tails can be heavy.
    """
    own = means + ndtri(probability) * sds
    low, high = own.min(axis=0), own.max(axis=0)
    main = int(weights.argmax())
    centre, unit = means[main], np.where(sds[main] > 0, sds[main], 1.0)
    x = weights @ own if len(weights) <= 16 else own[main]
    sds = np.where(sds > 0, sds, 1.0)
    for _ in range(200):
        z = (x - means) / sds
        miss = weights @ ndtr(z) - probability
        density = weights @ (np.exp(-0.5 * z * z) / sds) / np.sqrt(2 * np.pi)
        step = np.where(low < high, miss / np.maximum(density, 1e-200), 0)
        settled = np.abs(step) <= 1e-6 * unit + 1e-14 * np.abs(x)
        if settled.all():
            return np.asarray(x - step)
        low, high = np.where(miss < 0, x, low), np.where(miss > 0, x, high)
        halfway = np.sinh(
            (np.arcsinh((low - centre) / unit) + np.arcsinh((high - centre) / unit)) / 2
        )
        x = np.where(
            settled | (low < x - step) & (x - step < high), x - step, centre + unit * halfway
        )
    return np.asarray(x)
