"""A posterior that makes the same allowance for its noise as a robust least-squares fit.

The likelihood is that of the least-squares estimate under its sandwich covariance V (Müller, 2013),
with Student's t tails: Δθ ~ N(0, s²V), where 1/s² is χ²/df. That is a Gaussian regression on df
spare rows, in coordinates that whiten V, so the ordinary engines solve it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bayesian.draws import Draws, Sampling
from bayeslin.bayesian.exact.posterior import Exact
from bayeslin.bayesian.loo import Loo
from bayeslin.bayesian.mcmc.posterior import Sampled, sample_posterior
from bayeslin.bayesian.model import Model
from bayeslin.bayesian.posterior import PosteriorInference
from bayeslin.bayesian.priors import PowerLaw
from bayeslin.design.rows import Rows
from bayeslin.least_squares.inference import LeastSquares
from bayeslin.moments.inference import Estimates, Noise, Prediction
from bayeslin.moments.linear_functions import LinearFunctions

MOST_DEGREES = 32  # distinct values of df, past which they are rounded down by 5% at most


def _coarsened(values: Array, functions: LinearFunctions) -> Array:
    if functions.z is None or len(np.unique(values)) <= MOST_DEGREES:
        return values
    return np.asarray(1.05 ** np.floor(np.log(values) / np.log(1.05)))


@dataclass(frozen=True, eq=False)
class RobustPosterior(PosteriorInference):
    """Under CR2 each function has its own df. A sampler takes the least among the coefficients."""

    model: Model
    sampling: Sampling
    fit: LeastSquares
    working_draws: Draws | None = None  # of the working model, if it was sampled
    diagnostics: Any = None

    @property
    def allowance(self) -> LeastSquares:
        return self.fit

    @property
    def se_kind(self) -> str:
        return self.fit.se_kind

    @property
    def design_effect(self) -> float:
        return self.fit.design_effect

    @cached_property
    def _root(self) -> Array:
        """T, with V = σ²TTᵀ. Where V is undefined it is classical, and no interval is given."""
        fit, sandwich = self.fit, self.fit.sandwich
        meat = fit.meat_along(np.eye(self.basis.rank)) if sandwich and sandwich.ways else fit.meat
        meat = meat / fit.residual_variance
        if sandwich and sandwich.pinned is not None:
            left, singular, _ = np.linalg.svd(sandwich.pinned, full_matrices=False)
            inside = left[:, singular > 1e-6] @ left[:, singular > 1e-6].T
            meat = meat + inside
        values, vectors = np.linalg.eigh(meat)
        return np.asarray(vectors * np.sqrt(np.maximum(np.abs(values), 1e-14 * values[-1])))

    def _scales(self, functions: LinearFunctions) -> Array:
        """Under two ways no one V gives every function its variance, so each scales V to suit."""
        if not self.fit.sandwich or len(self.fit.sandwich.clusters) < 2:
            return np.ones(len(functions.value))
        own = self.fit.residual_variance * ((self._root.T @ functions.loadings) ** 2).sum(axis=0)
        ratios = np.nan_to_num(self.fit.variance(functions) / np.where(own, own, np.nan), nan=1)
        return 1 / _coarsened(np.round(1 / ratios, 9), functions)

    def _degrees(self, functions: LinearFunctions) -> Array:
        df: Array = np.nan_to_num(
            np.broadcast_to(self.fit.df(functions), len(functions.value)), nan=1
        )
        return _coarsened(np.maximum(np.round(df, 9), 1), functions)

    @cached_property
    def least_df(self) -> float:
        coefficients = LinearFunctions(self.basis)
        defined = ~self.fit.is_undefined(coefficients) & (coefficients.squared_length > 0)
        return float(self._degrees(coefficients)[defined].min(initial=self.basis.df_resid))

    def working_model(self, df: float, scale: float = 1.0) -> Model:
        basis, root = self.basis, self._root * scale**0.5
        counts = replace(basis.row_counts, n=cast(int, basis.full_rank + df))
        model = self.model.recentred(np.zeros(basis.rank), root, df * basis.rss / basis.df_resid)
        working = replace(model.basis, row_counts=counts, whitener=basis.whitener @ root)
        return replace(model, basis=working, sigma=PowerLaw())

    def equivalent_model(self) -> Model:
        return self.working_model(self.least_df)

    @cached_property
    def _engines(self) -> dict[tuple[float, float], Exact | Sampled]:
        """By their df and their scale."""
        if self.working_draws is None:
            return {}
        model, draws = self.equivalent_model(), self.working_draws
        return {(self.least_df, 1): Sampled(model, self.sampling, draws, self.diagnostics)}

    def _by_df(self, functions: LinearFunctions) -> Iterator[tuple[Array, Any, LinearFunctions]]:
        """For each df: which functions have it, its engine, and those functions as it sees them."""
        degrees, scales = np.outer([self.least_df, 1], np.ones(len(functions.value)))
        if self.working_draws is None:
            degrees, scales = self._degrees(functions), self._scales(functions)
        for df in np.unique(degrees).tolist():
            for scale in np.unique(scales[degrees == df]).tolist():
                if (df, scale) not in self._engines:
                    self._engines[df, scale] = Exact(self.working_model(df, scale), self.sampling)
                engine, at = self._engines[df, scale], (degrees == df) & (scales == scale)
                yield at, engine, LinearFunctions(engine.basis, functions.z and functions.z[at])

    def _gather(
        self, functions: LinearFunctions, ask: Callable[[Any, LinearFunctions, Any], Any]
    ) -> Array:
        """An answer for each function along the last axis, from the engine for its df."""
        answers: Any = None
        for at, engine, own in self._by_df(functions):
            found = np.asarray(ask(engine, own, slice(None) if own.z is None else at))
            answers = np.empty((*found.shape[:-1], len(at))) if answers is None else answers
            answers[..., at] = found[..., at] if own.z is None else found
        return np.asarray(answers)

    def estimate(self, functions: LinearFunctions, level: float) -> Estimates:
        if not len(functions.value):
            return Estimates(*np.empty((4, 0)))
        values = self._gather(functions, lambda engine, own, _: engine.estimate(own, level))
        undefined = self.fit.is_undefined(functions)
        values[0] = np.where(undefined & np.isnan(values[0]), functions.value, values[0])
        values[1:, undefined] = np.nan
        return Estimates(*values)

    def probability_below(self, functions: LinearFunctions, bounds: Array) -> Array:
        below = self._gather(
            functions, lambda engine, own, at: engine.probability_below(own, bounds[at])
        )
        return np.where(self.fit.is_undefined(functions), np.nan, below)

    def predict(self, functions: LinearFunctions, noise: Noise, level: float) -> Prediction:
        spread = self.fit.noise_spread(functions, noise, level)
        return Prediction.around(self.estimate(functions, level), spread)

    @cached_property
    def cov(self) -> Array:
        """The correlations are those at the greatest df, where variances are likeliest to exist."""
        *_, (_, engine, _) = self._by_df(LinearFunctions(self.basis))
        sds = np.sqrt((cov := engine.cov).diagonal())
        ratios = self.se / np.where(sds > 0, sds, np.nan)
        return np.asarray(cov * np.outer(ratios, ratios))

    @cached_property
    def _noise(self) -> Exact:
        """The posterior of σ alone, on which the allowance has no bearing."""
        return Exact(
            replace(self.model, gaussians=(), stated={}, free=self.model.free[:0]), self.sampling
        )

    @cached_property
    def _misfit(self) -> float:
        """The RSS about the posterior's line, over the least RSS. Priors can make it large."""
        model = self.model
        moved = np.nan_to_num(Estimates(*self._coefficients).centre - self.basis.coef)
        theta = np.linalg.solve(model.coef_map[model.kept], moved[model.kept])[: self.basis.rank]
        return float(1 + theta @ theta / self.basis.rss)

    @cached_property
    def draws(self) -> Draws:
        """The engines share their random numbers, so a coefficient can take its own df's draws."""
        model, coefficients = self.model, LinearFunctions(self.basis)
        sampled = (self._engines[self.least_df, 1] if self.working_draws else self._noise).draws
        if self.working_draws:
            theta, eta = np.hsplit(sampled.phi, [self.basis.rank])
            phi = np.hstack([theta @ self._root.T, eta])
        else:
            values = self._gather(
                coefficients, lambda engine, *_: engine.draws.phi @ engine.model.coef_map.T
            )
            phi = np.linalg.solve(model.coef_map[model.kept], values[:, model.kept].T).T
        noise = np.random.default_rng([self.sampling.seed, 4]).permutation(self._noise.draws.sigma)
        return replace(sampled, phi=phi, sigma=noise * self._misfit**0.5)

    @property
    def sigma(self) -> float:
        return float(self._noise.sigma * self._misfit**0.5)

    @property
    def fvu(self) -> float:
        return min(self._noise.fvu * self._misfit, 1)

    def sigma_estimate(self, level: float) -> tuple[float, float, float, float]:
        return self.sigma, np.nan, np.nan, np.nan

    def noise_estimates(self, level: float) -> dict[str, tuple[float, ...]]:
        """Intervals for σ and R² would need the independent, equal noise that is in doubt."""
        means = {"sigma": self.sigma, "r2": 1 - self.fvu, "fvu": self.fvu}
        return {name: (mean, np.nan, np.nan, np.nan) for name, mean in means.items()}

    def loo(self, rows: Rows) -> Loo:
        """That of the same priors under independent noise, since the allowance gives no density."""
        model = self.model
        return (
            Exact(model, self.sampling)
            if model.is_conjugate
            else sample_posterior(model, self.sampling, rows)
        ).loo(rows)

    def sampled(self) -> RobustPosterior:
        found = sample_posterior(self.equivalent_model(), self.sampling, None)
        return replace(self, working_draws=found.draws, diagnostics=found.diagnostics)

    def log_likelihood(self, phi: Any, xp: Any) -> Any:
        """Of φ, up to a constant, in NumPy or PyTensor."""
        df, whitened = self.least_df, np.linalg.inv(self._root) @ phi[: self.basis.rank]
        return (
            -(df + self.basis.rank)
            / 2
            * xp.log1p(xp.sum(whitened**2) / (df * self.fit.residual_variance))
        )
