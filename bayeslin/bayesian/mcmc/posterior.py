"""A posterior known through draws from NUTS. It answers the same questions as the exact one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri, stdtrit

from bayeslin.arrays import Array
from bayeslin.bayesian.draws import Draws, Sampling
from bayeslin.bayesian.exact.posterior import Exact
from bayeslin.bayesian.folders import require_compile_cache
from bayeslin.bayesian.loo import Loo
from bayeslin.bayesian.mcmc.diagnostics import Diagnostics, diagnose
from bayeslin.bayesian.mcmc.loo import sampled_loo
from bayeslin.bayesian.mcmc.whitening import Whitening
from bayeslin.bayesian.model import Model
from bayeslin.bayesian.noise import PART_CELLS, noise_scales
from bayeslin.bayesian.posterior import PosteriorInference
from bayeslin.design.rows import Rows
from bayeslin.moments.inference import Estimates, Noise, Prediction
from bayeslin.moments.linear_functions import LinearFunctions
from bayeslin.parallel import portions


def sample_posterior(model: Model, sampling: Sampling, rows: Rows | None) -> Sampled:
    whitening = Whitening.of(model, rows)  # any refusal comes before the slow import
    require_compile_cache()
    from bayeslin.bayesian.mcmc.nuts import run_nuts

    draws = run_nuts(whitening, sampling)
    return Sampled(model, sampling, draws, diagnose(model, draws))


class FromDraws(PosteriorInference):
    """Every answer is a summary of the draws."""

    is_from_draws = True

    @cached_property
    def mean_phi(self) -> Array:
        return np.asarray(self.draws.phi.mean(axis=0))

    def _departures(self, functions: LinearFunctions) -> Iterator[tuple[slice, Array]]:
        """Yield (targets, draws) arrays of draws less least-squares values, a few at a time."""
        step = max(PART_CELLS // (len(self.draws.sigma) + self.model.dimension), 16)
        for at in portions(len(functions.value) or 1, step):
            if functions.z is None:
                yield at, self.model.coef_map[at] @ self.draws.phi.T
            else:
                yield (
                    at,
                    self.model.loadings(replace(functions, z=functions.z[at])).T @ self.draws.phi.T,
                )

    def _undefined_moments(self, functions: LinearFunctions) -> tuple[Array | float, Array | float]:
        """Addends for means and sds: NaN if the moment does not exist, which draws cannot show."""
        return 0.0, 0.0

    def estimate(self, functions: LinearFunctions, level: float) -> Estimates:
        parts = [_summary(values, level) for _, values in self._departures(functions)]
        mean, sd, lower, upper = np.hstack(parts)
        no_mean, no_sd = self._undefined_moments(functions)
        value = functions.value
        return Estimates(value + mean + no_mean, sd + no_sd, value + lower, value + upper)

    @cached_property
    def _standard_noise(self) -> Array:
        """Noise of scale 1 for each draw: shuffled, evenly spaced quantiles that all rows share."""
        size, nu = len(self.draws.sigma), self.draws.nu
        shares = (np.random.default_rng([self.sampling.seed, 2]).permutation(size) + 0.5) / size
        return np.asarray(ndtri(shares) if nu is None else stdtrit(nu, shares))

    def predict(self, functions: LinearFunctions, noise: Noise, level: float) -> Prediction:
        weights = np.broadcast_to(noise.weights, functions.value.shape)
        columns = noise.scale_columns
        parts = []
        for at, means in self._departures(functions):
            own = Noise(weights[at], None if columns is None else columns[:, at])
            new = means + noise_scales(self.draws, own) * self._standard_noise
            parts.append([means.mean(axis=1), *_ends(means, level), *_ends(new, level)])
        value, *ends = functions.value + np.hstack(parts)
        return Prediction(value + self._undefined_moments(functions)[0], *ends)

    def predictive_variance(self, functions: LinearFunctions) -> Array:
        draws = self.draws
        noise = np.mean(draws.sigma**2 * (1 if draws.nu is None else draws.nu / (draws.nu - 2)))
        return np.asarray(self.estimate(functions, 0.5).se ** 2 + noise / self.basis.mean_weight)

    def loo(self, rows: Rows) -> Loo:
        return sampled_loo(self.model, self.draws, rows)

    def probability_below(self, functions: LinearFunctions, bounds: Array) -> Array:
        gaps = (bounds - functions.value)[:, None]
        return np.hstack([(v < gaps[at]).mean(axis=1) for at, v in self._departures(functions)])

    @cached_property
    def cov(self) -> Array:
        root = (self.draws.phi - self.mean_phi) @ self.model.coef_map.T
        root[:, np.isnan(self.se)] = np.nan
        return np.asarray(root.T @ root / len(root))

    @property
    def sigma(self) -> float:
        return self.sigma_estimate(0.5)[0]

    def sigma_estimate(self, level: float) -> tuple[float, float, float, float]:
        """The mean, sd and interval of σ."""
        mean, sd, lower, upper = _summary(self.draws.sigma[None], level)[:, 0].tolist()
        order = self.model.tail_order
        return mean if order > 1 else np.nan, sd if order > 2 else np.nan, lower, upper


@dataclass(frozen=True, eq=False)
class Sampled(FromDraws):
    model: Model
    sampling: Sampling
    draws: Draws
    diagnostics: Diagnostics | None = None

    @cached_property
    def _exact(self) -> Exact:
        return Exact(self.model, self.sampling)

    def _undefined_moments(self, functions: LinearFunctions) -> tuple[Array | float, Array | float]:
        if self.model.tail_order > 2 or not self.model.is_conjugate:
            return 0.0, 0.0
        exact = self._exact.estimate(functions, 0.5)
        return 0 * exact.value, 0 * exact.se

    def loo(self, rows: Rows) -> Loo:
        """Exact for a conjugate model, even though it was sampled."""
        return self._exact.loo(rows) if self.model.is_conjugate else super().loo(rows)

    @property
    def log_evidence(self) -> float:
        return self._exact.log_evidence if self.model.is_conjugate else np.nan


def _summary(values: Array, level: float) -> Array:
    return np.array([values.mean(axis=1), values.std(axis=1), *_ends(values, level)])


def _ends(values: Array, level: float) -> Array:
    """Each row's equal-tailed interval. One vectorised sort is quicker than np.quantile."""
    ordered, size = np.sort(values, axis=1), values.shape[1]
    at = np.clip(np.array([1 - level, 1 + level]) / 2 * size - 0.5, 0, size - 1)
    low, high = ordered[:, np.floor(at).astype(int)], ordered[:, np.ceil(at).astype(int)]
    return np.asarray(low + at % 1 * (high - low)).T
