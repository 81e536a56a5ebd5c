"""Draws from a posterior or a prior, whichever engine made them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bayesian.model import Model
from bayeslin.bayesian.r_squared import unexplained_draws


@dataclass(frozen=True)
class Sampling:
    draws: int
    chains: int
    seed: int


@dataclass(frozen=True, eq=False)
class Draws:
    """In every array, the first axis runs over the draws, one chain after another."""

    phi: Array  # (draws, dimension): see Model
    sigma: Array
    chains: int
    nu: Array | None = None  # the degrees of freedom of Student-t noise
    gamma: Array | None = None  # the slopes of log σ on the columns of `noise_scale`
    latent: Mapping[str, Array] = field(default_factory=dict)  # such as the horseshoe's scales
    statistics: Mapping[str, Array] = field(default_factory=dict)  # the sampler's, by ArviZ's names
    # The rest are for dependent rows: see `moments.dependence`.
    x: Array | None = None
    spreads: Mapping[str, Array] = field(default_factory=dict)  # x, as it is reported
    shares: Array | None = None  # of the variance: (draws, 3)
    is_prior: bool = False

    def thinned(self, count: int) -> Draws:
        """At most `count` of the parameters' draws, evenly spaced."""
        at = slice(None, None, -(-len(self.sigma) // count))
        nu, gamma, x = (None if v is None else v[at] for v in (self.nu, self.gamma, self.x))
        return Draws(self.phi[at], self.sigma[at], 1, nu, gamma, x=x)

    def coefficients(self, model: Model) -> Array:
        coefficients = model.basis.coef + self.phi @ model.coef_map.T
        coefficients[:, model.dropped] = np.nan
        return np.asarray(coefficients)

    def fvu(self, model: Model) -> Array:
        """1 − R²: see `r_squared`. Before the data, it is σ²/var(y), at most 1.

        Under other noise σ is only a scale. The noise variance is then what the draw's line leaves
        of the data, with σ's own relative uncertainty.
        """
        if self.shares is not None:
            return np.asarray(1 - self.shares[:, 0])
        if model.is_mean_only and model.basis.tss:
            return np.ones(len(self.sigma))
        basis, moved = model.basis, self.phi[:, : model.basis.rank]
        squares = self.sigma**2 * max(basis.df_total, 1)
        if not model.specification.is_gaussian:
            squares = squares / squares.mean() * (basis.rss + np.vecdot(moved, moved))
        if self.is_prior or not basis.tss:
            return np.asarray(np.minimum(squares / (basis.tss or np.nan), 1))
        found = unexplained_draws(basis, moved, self.sigma, squares)
        # A prior can hold σ below the residuals, but no line leaves less than least squares does.
        short = basis.rss / basis.tss / (found.mean() or 1)
        return np.minimum(found * short, 1) if short > 1 else found
