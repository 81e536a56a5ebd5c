"""The exact posterior under Normal or flat priors on the coefficients, and any prior on σ."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import ndtr

from bayeslin.arrays import Array
from bayeslin.bayesian.draws import Draws, Sampling
from bayeslin.bayesian.exact.integration import Lattice, integrate, mixture_quantile
from bayeslin.bayesian.exact.loo import ExactLoo
from bayeslin.bayesian.exact.rotation import Rotation, rotate
from bayeslin.bayesian.loo import Loo
from bayeslin.bayesian.model import Model
from bayeslin.bayesian.posterior import PosteriorInference
from bayeslin.bayesian.priors import SigmaPrior
from bayeslin.bayesian.r_squared import direction, mean_unexplained
from bayeslin.design.rows import Rows
from bayeslin.errors import BayeslinError
from bayeslin.moments.basis import Basis
from bayeslin.moments.inference import Estimates, Noise, Prediction
from bayeslin.moments.linear_functions import LinearFunctions
from bayeslin.quadrature import gauss_rule

FEW_LOADINGS = 4096


def _log_joint(
    basis: Basis,
    prior: SigmaPrior,
    s: Array,
    t: Array,
    log_sigma: Array,
    overruled: Array | None = None,
) -> Array:
    """log p(y, log σ), without the constant −tⱼ²/2 of each prior that is marked `overruled`."""
    sigma = np.exp(log_sigma)
    spread = np.hypot(1, sigma[:, None] * s)
    misfit = (t / spread) ** 2
    if overruled is not None:
        misfit = np.where(overruled, -((t * (sigma[:, None] * s / spread)) ** 2), misfit)
    priors = (np.log(s / spread) - 0.5 * misfit).sum(axis=1)
    noise = -basis.df_resid * log_sigma - 0.5 * (basis.rss**0.5 / sigma) ** 2
    constant = basis.row_counts.log_weights - (basis.df_resid + len(s)) * np.log(2 * np.pi)
    return np.asarray(prior.log_density(sigma) + log_sigma + priors + noise + constant / 2)


@dataclass(frozen=True, eq=False)
class Exact(PosteriorInference):
    """Given σ, the rotated coordinates u are independent normals. That leaves one integral:

        p(σ | y) ∝ p(σ)·σ^−(n − rank)·exp(−RSS/2σ²)·Πⱼ N(tⱼ | 0, 1 + sⱼ²σ²),

    with a factor for each coordinate that has a prior, sⱼ·uⱼ ~ N(tⱼ, 1). So every linear function
    of the coefficients is a finite mixture of normals.
    """

    model: Model
    sampling: Sampling

    diagnostics = None

    @cached_property
    def rotation(self) -> Rotation:
        return rotate(self.model)

    @cached_property
    def log_joint(self) -> Callable[..., Array]:
        """It holds no reference to this posterior, which would put off the freeing of both."""
        rotation, model = self.rotation, self.model
        s, t = (values[rotation.proper] for values in (rotation.precision_root, rotation.target))
        return partial(_log_joint, model.basis, model.sigma, s, t)

    @cached_property
    def log_sigma_range(self) -> tuple[float, float]:
        """The limits of integration, well beyond any log σ that the data or a prior suggests."""
        model, rotation = self.model, self.rotation
        s, t = rotation.precision_root[rotation.proper], rotation.target[rotation.proper]
        noise = (model.basis.rss / max(model.basis.df_resid, 1)) ** 0.5
        sizes = np.log([size for size in (noise, model.sigma.typical, *np.hypot(1, t) / s) if size])
        order = model.tail_order
        spare = order - min(np.ceil(order) - 1, 2)  # the decay left to the highest finite moment
        return sizes.min() - (5 if noise else 45), sizes.max() + 5 + min(40 / spare, 100)

    @cached_property
    def lattice(self) -> Lattice:
        power = min(np.ceil(self.model.tail_order) - 1, 2)
        lattice = integrate(self.log_joint, *self.log_sigma_range, power)
        # Where the data overrule a far-off prior, its misfit is huge and nearly constant.
        rotation = self.rotation
        s, t = rotation.precision_root[rotation.proper], rotation.target[rotation.proper]
        overruled = (np.abs(t) > 1e3) & (s * np.exp(lattice.weights @ lattice.points) < 1)
        if not overruled.any():
            return lattice
        rest = integrate(partial(self.log_joint, overruled=overruled), *self.log_sigma_range, power)
        return replace(rest, constant=-0.5 * float(t[overruled] @ t[overruled]))

    @cached_property
    def nodes(self) -> tuple[Array, Array]:
        """Quadrature nodes σ and their weights: a short Gauss rule if it matches the lattice."""
        if self.model.is_point_mass:
            return np.zeros(1), np.ones(1)
        points, weights = self.lattice.points, self.lattice.weights
        centre = weights @ points
        if np.ptp(points) < 4:
            mean, variance = self.rotation.given(np.exp([centre]))

            def probe(at: Array, by: Array) -> Array:
                means, variances = self.rotation.given(np.exp(at))
                z = np.column_stack(
                    [(mean + 2 * variance**0.5 - means) / variances**0.5, 2 / np.exp(at - centre)]
                )
                return np.asarray(by @ ndtr(z))

            wanted = probe(points, weights)
            for size in (2, 4, 8, 16):
                few, shares = gauss_rule(points - centre, weights, size)
                if np.abs(probe(few + centre, shares) - wanted).max() < 1e-12:
                    return np.exp(few + centre), shares
        return np.exp(points), weights

    @cached_property
    def _given_nodes(self) -> tuple[Array, Array]:
        return self.rotation.given(self.nodes[0])

    def mixture(self, functions: LinearFunctions, given: Any = None) -> tuple[Array, Array]:
        """Means (less least squares) and variances given σ, each of shape (nodes, targets)."""
        loadings = self.model.loadings(functions)
        rotated = self.rotation.loadings(loadings)
        means, variances = given or self._given_nodes
        return means @ rotated + self.rotation.offset @ loadings, variances @ rotated**2

    def _exists(self, functions: LinearFunctions, order: int) -> Array | bool:
        """Whether each target has this moment. One along a flat direction has the tails of σ."""
        if self.model.tail_order > order or self.model.is_point_mass:
            return True
        squares = self.rotation.loadings(self.model.loadings(functions)) ** 2
        return np.asarray(squares[self.rotation.flat].sum(axis=0) <= 1e-24 * squares.sum(axis=0))

    def _moments(
        self, functions: LinearFunctions, means: Array, variances: Array, weights: Any = None
    ) -> tuple[Array, Array]:
        weights = self.nodes[1] if weights is None else weights
        mean = weights @ means
        sd = np.sqrt(weights @ (variances + (means - mean) ** 2))
        return (
            np.where(self._exists(functions, 1), functions.value + mean, np.nan),
            np.where(self._exists(functions, 2), sd, np.nan),
        )

    def _ends(
        self, functions: LinearFunctions, means: Array, variances: Array, level: float
    ) -> list[Array]:
        tails, sds = ((1 - level) / 2, (1 + level) / 2), np.sqrt(variances)
        return [functions.value + mixture_quantile(self.nodes[1], means, sds, p) for p in tails]

    def estimate(self, functions: LinearFunctions, level: float) -> Estimates:
        mixture = self.mixture(functions)
        return Estimates(
            *self._moments(functions, *mixture), *self._ends(functions, *mixture, level)
        )

    def predict(self, functions: LinearFunctions, noise: Noise, level: float) -> Prediction:
        means, variances = self.mixture(functions)
        noisy = variances + self.nodes[0][:, None] ** 2 / noise.weights
        return Prediction(
            self._moments(functions, means, variances)[0],
            *self._ends(functions, means, variances, level),
            *self._ends(functions, means, noisy, level),
        )

    def predictive_variance(self, functions: LinearFunctions) -> Array:
        noise = self.sigma_moment(2) / self.basis.mean_weight
        return np.asarray(self.moments(functions)[1] ** 2 + noise)

    def loo(self, rows: Rows) -> Loo:
        if self.model.is_point_mass:
            raise BayeslinError(
                "The fit is perfect and σ is 0, so no row has a predictive density."
            )
        return Loo.of(self.basis, ExactLoo(self).log_densities(rows), rows)

    def probability_below(self, functions: LinearFunctions, bounds: Array) -> Array:
        means, variances = self.mixture(functions)
        gap = bounds - functions.value - means
        with np.errstate(divide="ignore", invalid="ignore"):
            below = np.where(variances > 0, ndtr(gap / np.sqrt(variances)), gap > 0)
        return np.asarray(np.clip(self.nodes[1] @ below, 0, 1))

    def moments(self, functions: LinearFunctions) -> tuple[Array, Array]:
        """Each target's mean and sd. For a few, the lattice costs less than finding a rule."""
        if self.model.is_point_mass or functions.loadings.size > FEW_LOADINGS:
            return self._moments(functions, *self.mixture(functions))
        given = self.rotation.given(np.exp(self.lattice.points))
        return self._moments(functions, *self.mixture(functions, given), self.lattice.weights)

    @cached_property
    def _coefficients(self) -> tuple[Array, Array]:
        return self.moments(LinearFunctions(self.model.basis))

    @cached_property
    def cov(self) -> Array:
        """The mean of the covariances given σ, plus the covariance of the means."""
        weights, (means, variances) = self.nodes[1], self._given_nodes
        rotated = self.rotation.loadings(self.model.coef_map.T)
        between = (means - weights @ means) * np.sqrt(weights)[:, None] @ rotated
        root = np.vstack([np.sqrt(weights @ variances)[:, None] * rotated, between])
        root[:, np.isnan(self.se)] = np.nan
        return np.asarray(root.T @ root)

    @cached_property
    def mean_phi(self) -> Array:
        return self.rotation.phi(self.nodes[1] @ self._given_nodes[0])

    def sigma_moment(self, order: int, about: float = 0.0) -> float:
        if self.model.is_point_mass:
            return 0.0
        moment = self.lattice.weights @ (np.exp(self.lattice.points) - about) ** order
        return float(moment) if self.model.tail_order > order else np.nan

    @cached_property
    def sigma(self) -> float:
        return self.sigma_moment(1)

    def sigma_estimate(self, level: float) -> tuple[float, float, float, float]:
        """The mean, sd and interval of σ."""
        if self.model.is_point_mass:
            return 0.0, 0.0, 0.0, 0.0
        lower, upper = np.exp(self.lattice.quantiles(np.array([1 - level, 1 + level]) / 2))
        return self.sigma, self.sigma_moment(2, self.sigma) ** 0.5, float(lower), float(upper)

    def sigma_density(self) -> Array | None:
        if self.model.is_point_mass:
            return None
        low, high = self.lattice.rough_quantiles(np.array([2e-4, 0.998]))
        logs = np.linspace(low, high, 200)
        return np.exp([logs, self.lattice.log_density(logs) - self.lattice.log_mass - logs])

    @cached_property
    def fvu(self) -> float:
        basis = self.basis
        if not basis.tss or self.model.is_point_mass or self.model.is_mean_only:
            return super().fvu
        sigma = np.exp(self.lattice.points)
        means, variances = (each[:, : basis.rank] for each in self.rotation.given(sigma))
        own = self.rotation.informed(direction(basis)[0])
        mean = mean_unexplained(basis, sigma, self.lattice.weights, means, variances, own)
        return max(mean, basis.rss / basis.tss)

    @property
    def log_evidence(self) -> float:
        defined = self.model.is_proper and not self.model.is_point_mass
        return self.lattice.log_integral if defined else np.nan

    @cached_property
    def draws(self) -> Draws:
        """Independent draws: σ from its marginal, and then u given σ."""
        random = np.random.default_rng(self.sampling.seed)
        size = self.sampling.draws * self.sampling.chains
        if self.model.is_point_mass:
            sigma = np.zeros(size)
        else:
            sigma = np.exp(self.lattice.rough_quantiles(random.random(size)))
        means, variances = self.rotation.given(sigma)
        u = means + np.sqrt(variances) * random.standard_normal(means.shape)
        return Draws(self.rotation.phi(u), sigma, self.sampling.chains)
