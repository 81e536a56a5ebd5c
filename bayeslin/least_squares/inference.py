"""Least-squares estimates, with their errors, intervals and tests."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtri, fdtrc, stdtr, stdtrit

from bayeslin.arrays import Array
from bayeslin.design.rows import Block, Rows
from bayeslin.least_squares import normal_equations
from bayeslin.least_squares.cr2 import Spectra, hotelling_df, satterthwaite_df
from bayeslin.least_squares.influence import Influence
from bayeslin.least_squares.sandwich import DEGENERATE, FEW_CLUSTERS, Sandwich, rests_on
from bayeslin.least_squares.two_ways import floored_covariance, floored_variances
from bayeslin.least_squares.variance_function import VarianceFunction
from bayeslin.moments.basis import Basis
from bayeslin.moments.inference import Estimates, HeldOut, Inference, Noise, Prediction
from bayeslin.moments.linear_functions import LinearFunctions


class FTest(NamedTuple):
    f: float
    df: int
    df_resid: float
    p: float


@dataclass(frozen=True, eq=False)
class LeastSquares(Inference):
    """Intervals and tests for the solution of the normal equations, classical or robust.

    Aliased coefficients are left out, or, with `minimum_norm`, chosen to minimise ‖slopes‖.
    """

    basis: Basis
    sandwich: Sandwich | None = None
    minimum_norm: bool = False
    is_sampled: bool = False  # whether its weights are sampling weights

    @property
    def se_kind(self) -> str:
        return self.sandwich.kind if self.sandwich else "classical"

    @property
    def is_classical(self) -> bool:
        """Whether the covariance of θ is σ²I."""
        return self.sandwich is None

    @property
    def at_boundary(self) -> list[str]:
        """A phrase for each estimate that is at an end of its range."""
        return []

    @property
    def parameters(self) -> int:
        """How many AIC and BIC count."""
        return self.basis.full_rank

    @property
    def design_effect(self) -> float:
        if not (self.is_sampled or self.se_kind in ("HAC", "CR1", "CR2")) or not self.basis.rss:
            return 1.0
        return max(float(self.meat.diagonal().max()) / self.residual_variance, 1.0)

    @property
    def dropped(self) -> Array:
        return super().dropped if self.minimum_norm else self.basis.aliased

    @property
    def departure(self) -> Array:
        """The solution of least norm has the same fitted values."""
        return np.zeros(len(self.basis.whitener))

    @property
    def residual_variance(self) -> float:
        return normal_equations.residual_variance(self.basis)

    @property
    def sigma(self) -> float:
        return float(self.residual_variance**0.5)

    @property
    def fvu(self) -> float:
        return normal_equations.unexplained_fraction(self.basis)

    @property
    def loglik(self) -> float:
        """At the maximum, where σ² = RSS/n. A perfect fit has none, and a survey no likelihood."""
        basis = self.basis
        if not basis.rss or self.is_sampled:
            return np.nan
        deviance = basis.n * (np.log(2 * np.pi * basis.rss / basis.n) + 1)
        return float(basis.row_counts.log_weights - deviance) / 2

    @property
    def aic(self) -> float:
        return 2 * self.parameters - 2 * self.loglik

    @property
    def bic(self) -> float:
        return float(np.log(self.basis.n)) * self.parameters - 2 * self.loglik

    @cached_property
    def _aliased_values(self) -> Array:
        """The η that minimises ‖w − Aη‖² + ‖η‖², over the slopes w."""
        basis = self.basis
        aliases = basis.aliases[basis.slopes]
        coef = basis.coef[basis.solved][basis.slopes]
        gram = np.eye(len(coef)) + aliases @ aliases.T
        if gram.trace() > 1e12:
            left, singular, right = np.linalg.svd(aliases, full_matrices=False)
            return np.asarray(singular / (1 + singular**2) * (coef @ left) @ right)
        # η = Aᵀu, where (I + AAᵀ)·u = w. Each further round wins back digits that AAᵀ lost.
        inverse, u, eta = np.linalg.inv(gram), np.zeros(len(coef)), np.zeros(len(basis.aliased))
        for _ in range(4):
            step = inverse @ (coef - u - aliases @ eta)
            u, eta = u + step, eta + step @ aliases
        return eta

    @cached_property
    def coef(self) -> Array:
        basis = self.basis
        if not len(basis.aliased):
            return basis.coef
        coef = basis.coef.copy()
        coef[basis.aliased] = self._aliased_values if self.minimum_norm else np.nan
        if self.minimum_norm:
            coef[basis.solved] -= basis.aliases @ self._aliased_values
        return coef

    @cached_property
    def se(self) -> Array:
        functions = LinearFunctions(self.basis)
        robust = not self.is_classical and self.basis.rss
        se = (
            np.sqrt(self.variance(functions))
            if robust
            else normal_equations.standard_errors(self.basis)
        )
        if len(self.basis.aliased):
            se[~functions.estimable if self.minimum_norm else self.basis.aliased] = np.nan
        return np.asarray(se)

    @cached_property
    def cov(self) -> Array:
        root, undefined = self.basis.coef_map, np.isnan(self.se)
        cov = (
            normal_equations.covariance(self.basis)
            if self.is_classical
            else root @ self.meat @ root.T
        )
        if self.sandwich and self.sandwich.ways:
            np.fill_diagonal(cov, self.se**2)
        cov[undefined], cov[:, undefined] = np.nan, np.nan
        return np.asarray(cov)

    @cached_property
    def meat(self) -> Array:
        """The covariance of θ."""
        return self.sandwich.meat if self.sandwich else np.eye(self.basis.rank) * self.sigma**2

    def meat_along(self, directions: Array) -> Array:
        """The covariance of θ along some orthonormal columns."""
        own, *alone = (directions.T @ meat @ directions for meat in self._meats)
        return floored_covariance(own, alone) if alone else own

    @property
    def _meats(self) -> list[Array]:
        return [self.meat, *(way.meat for way in (self.sandwich.ways if self.sandwich else ()))]

    @cached_property
    def _shifted_covs(self) -> list[Array]:
        return [self.basis.whitener @ meat @ self.basis.whitener.T for meat in self._meats]

    def _variances(self, functions: LinearFunctions) -> list[Array]:
        """Under the robust covariance, and then under any ways of clustering alone."""
        if (z := functions.z) is not None and z.codes_at is not None and self.basis.is_tame:
            return list(map(z.quadratic, self._shifted_covs))
        loadings = functions.loadings
        return [np.einsum("jm,jm->m", loadings, meat @ loadings) for meat in self._meats]

    def is_raised(self, functions: LinearFunctions) -> Array:
        """Whether each function's two-way variance is at its floor."""
        return np.asarray(self.variance(functions) > self._variances(functions)[0])

    def variance(self, functions: LinearFunctions) -> Array:
        sandwich = self.sandwich
        classical = self.residual_variance * functions.squared_length
        if sandwich is None or not self.basis.rss:
            return classical
        variance, *alone = self._variances(functions)
        variance = floored_variances(variance, alone) if alone else variance
        undefined = variance < DEGENERATE * classical
        if sandwich.pinned is not None:
            undefined |= rests_on(sandwich.pinned, functions.loadings)
        return np.where(undefined, np.nan, variance)

    def is_undefined(self, functions: LinearFunctions) -> Array:
        return np.asarray(np.isnan(self.variance(functions)))

    @cached_property
    def variance_function(self) -> VarianceFunction | None:
        """With robust errors, how the noise's variance changes from row to row."""
        sandwich = self.sandwich
        if sandwich and sandwich.residuals and self.basis.rss:
            return VarianceFunction.fit(self.basis, sandwich.residuals)
        return sandwich.known_variance if sandwich else None

    @property
    def hat_basis(self) -> Basis:
        return self.basis

    def df(self, functions: LinearFunctions) -> Any:
        if self.sandwich is None:
            return self.basis.df_resid
        if not any(part.spectra for part in self.sandwich.parts):
            return self.sandwich.df
        return self._coefficient_df if functions.z is None else self._satterthwaite(functions)

    @cached_property
    def _coefficient_df(self) -> Array:
        return self._satterthwaite(LinearFunctions(self.basis))

    def _satterthwaite(self, functions: LinearFunctions) -> Array:
        assert self.sandwich
        df = _least_df(self.sandwich, satterthwaite_df, functions.loadings)
        return np.where(functions.squared_length > 0, df, self.sandwich.df)

    def _centre(self, functions: LinearFunctions) -> tuple[Array, Array]:
        """Each target's value and variance, NaN where the data do not determine it."""
        if functions.z is None:
            return self.coef, self.se**2
        if not len(self.basis.aliased):
            return functions.value, self.variance(functions)
        known, value = functions.estimable, functions.value
        chosen = value + self._aliased_values @ functions.excess if self.minimum_norm else np.nan
        return np.where(known, value, chosen), np.where(known, self.variance(functions), np.nan)

    def _multiplier(self, functions: LinearFunctions, level: float) -> Any:
        return stdtrit(self.df(functions), (1 + level) / 2) if self.basis.df_resid else np.nan

    def estimate(self, functions: LinearFunctions, level: float) -> Estimates:
        return Estimates.symmetric(*self._centre(functions), self._multiplier(functions, level))

    def evidence(
        self, functions: LinearFunctions, found: Estimates, constant: Array
    ) -> dict[str, Array]:
        t = found.value / np.where(found.se > 0, found.se, np.nan)
        return {"p": 2 * stdtr(self.df(functions), -np.abs(t))}

    def noise_variance(self, functions: LinearFunctions, noise: Noise) -> Array:
        if (variance := self.variance_function) is None or functions.z is None:
            return super().noise_variance(functions, noise)
        return variance(functions.z) / noise.weights

    def noise_spread(self, functions: LinearFunctions, noise: Noise, level: float) -> Any:
        """The half-width that a new observation would need at each row, if the mean were known."""
        if (variance := self.variance_function) is None or functions.z is None:
            return self._multiplier(functions, level) * self.sigma / np.sqrt(noise.weights)
        return stdtrit(variance.df, (1 + level) / 2) * self.noise_variance(functions, noise) ** 0.5

    def predict(self, functions: LinearFunctions, noise: Noise, level: float) -> Prediction:
        spread = self.noise_spread(functions, noise, level)
        return Prediction.around(self.estimate(functions, level), spread)

    def noise_estimates(self, level: float) -> dict[str, tuple[float, ...]]:
        """RSS/σ² is χ², unless the noise is such that it needs robust errors."""
        df, tails = self.basis.df_resid, np.array([1 - level, 1 + level]) / 2
        if self.sandwich or not df:
            return super().noise_estimates(level)
        ends = np.sqrt(self.basis.rss / chdtri(df, tails))
        return {"sigma": (self.sigma, self.sigma / (2 * df) ** 0.5, *ends)}

    def held_out(self, rows: Rows, as_density: bool) -> HeldOut:
        basis = self.basis
        rows.design.require_leverage("Leave-one-out error")

        def losses(block: Block) -> Array:
            row = Influence(basis, block)
            return -row.held_out_density if as_density else row.held_out**2 / basis.mean_weight

        return HeldOut(rows.collect(losses, basis.shift), {"aic": self.aic, "bic": self.bic})

    @cached_property
    def t(self) -> Array:
        return np.asarray(self.coef / np.where(self.se > 0, self.se, np.nan))

    @cached_property
    def p(self) -> Array:
        return np.asarray(2 * stdtr(self.df(LinearFunctions(self.basis)), -np.abs(self.t)))

    def wald(self, directions: Array, departures: Array, stated: Array | None = None) -> FTest:
        """Test that θ departs by 0 along some orthonormal directions: F = dᵀV⁻¹d/q.

        `stated` has the loadings of the hypotheses as they were written, in the same span.
        """
        count, sandwich = len(departures), self.sandwich
        df: float = sandwich.df if sandwich else self.basis.df_resid
        undefined = FTest(np.nan, count, df, np.nan)
        if not count or not self.basis.rss:
            return undefined
        if sandwich is None:
            f = departures @ departures / (count * self.residual_variance)
        else:
            values, vectors = np.linalg.eigh(self.meat_along(directions))
            moved = rests_on(sandwich.pinned, directions).any()
            if moved or values[0] < DEGENERATE * max(values[-1], self.residual_variance):
                return undefined
            f = ((departures @ vectors) ** 2 / values).mean()
            if sandwich.kind == "CR2" or sandwich.cosines or (sandwich.ways and df < FEW_CLUSTERS):
                wishart = float(_least_df(sandwich, hotelling_df, directions))
                if (df := wishart - count + 1) <= 0:
                    return undefined
                f *= df / wishart
        return FTest(float(f), count, df, float(fdtrc(count, df, f)))

    @cached_property
    def overall(self) -> FTest:
        """The test of every slope."""
        basis, first = self.basis, int(self.basis.centred)
        directions = np.eye(basis.rank if self.sandwich else 0)[:, first:]
        return self.wald(directions, basis.effects[first:])


def _least_df(sandwich: Sandwich, of_cr2: Callable[[Spectra, Array], Any], loadings: Array) -> Any:
    each = (of_cr2(part.spectra, loadings) if part.spectra else part.df for part in sandwich.parts)
    return reduce(np.minimum, each)
