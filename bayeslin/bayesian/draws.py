"""Draws from a posterior or a prior, whichever engine made them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bayesian.model import Model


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
    noise_variance: Array | None = None  # at weight 1, averaged over the rows, if not σ²

    def thinned(self, count: int) -> "Draws":
        """At most `count` of the parameters' draws, evenly spaced."""
        at = slice(None, None, -(-len(self.sigma) // count))
        nu, gamma = (None if values is None else values[at] for values in (self.nu, self.gamma))
        return Draws(self.phi[at], self.sigma[at], 1, nu, gamma)

    def coefficients(self, model: Model) -> Array:
        coefficients = model.basis.coef + self.phi @ model.coef_map.T
        coefficients[:, model.dropped] = np.nan
        return np.asarray(coefficients)

    def fvu(self, model: Model) -> Array:
        """Each draw's 1 − R² = noise/(var(Xw) + noise), with mean squares if uncentred."""
        basis = model.basis
        if not basis.tss:
            return np.full(len(self.sigma), np.nan)
        theta = (basis.effects + self.phi[:, : basis.rank])[:, int(basis.centred) :]
        noise = basis.n * (self.sigma**2 if self.noise_variance is None else self.noise_variance)
        return np.asarray(noise / (np.vecdot(theta, theta) + noise))
