"""Generalised least squares at the estimated dependence, with Satterthwaite's df."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import chdtri, fdtrc, stdtrit

from bayeslin.arrays import Array
from bayeslin.design.rows import Block, Rows
from bayeslin.least_squares.inference import FTest, LeastSquares
from bayeslin.least_squares.profile import profile_interval
from bayeslin.least_squares.reml import STEP, Criterion, Optimum, Point, optimise
from bayeslin.moments.basis import Basis
from bayeslin.moments.dependence import Dependence, Shared
from bayeslin.moments.inference import Estimates, HeldOut, Noise, Prediction
from bayeslin.moments.linear_functions import LinearFunctions


@dataclass(frozen=True, eq=False, kw_only=True)
class GeneralisedLeastSquares(LeastSquares):
    """The estimate departs from least squares by δ, with covariance σ²A⁻¹: see `reml`."""

    dependence: Dependence = field()
    restricted: bool
    optimum: Optimum

    @classmethod
    def fit(cls, basis: Basis, dependence: Dependence, restricted: bool) -> GeneralisedLeastSquares:
        optimum = optimise(Criterion(basis, dependence, restricted))
        return cls(basis, dependence=dependence, restricted=restricted, optimum=optimum)

    @property
    def criterion(self) -> Criterion:
        return Criterion(self.basis, self.dependence, self.restricted)

    @property
    def x(self) -> Array:
        return self.optimum.x

    @property
    def _found(self) -> Point:
        return self.optimum.found

    @property
    def at_boundary(self) -> list[str]:
        return self.dependence.at_boundary(self.x)

    @property
    def wanders(self) -> bool:
        return bool(self.at_boundary) and not self.dependence.factors

    @property
    def spread_values(self) -> dict[str, float]:
        values = self.dependence.reported(self.x[None], np.array([self.sigma]))[0]
        return dict(zip(self.dependence.names, values.tolist(), strict=True))

    @property
    def delta(self) -> Array:
        return np.asarray(self._found.departure[0])

    @property
    def residual_variance(self) -> float:
        return float(self._found.rss[0] / self.criterion.df)

    @cached_property
    def meat(self) -> Array:
        return np.asarray(self._found.inverse[0] * self._found.rss[0] / self._divisor)

    @property
    def _divisor(self) -> float:
        """Under ML, lme4 divides by n, and nlme still allows for the coefficients."""
        return self.criterion.df if self.dependence.factors else self.basis.df_resid

    @property
    def loglik(self) -> float:
        return -float(self._found.value[0]) / 2

    @property
    def parameters(self) -> int:
        return self.basis.rank + len(self.dependence.names)

    @property
    def departure(self) -> Array:
        return self.basis.by_column(self.basis.coef_map @ self.delta)

    @cached_property
    def coef(self) -> Array:
        coef = self.basis.coef + self.basis.coef_map @ self.delta
        coef[self.basis.aliased] = np.nan
        return np.asarray(coef)

    @property
    def is_classical(self) -> bool:
        return False

    @cached_property
    def shares(self) -> Array:
        each = self.dependence.shares(self.basis, self.x[None], self.delta[None], self.sigma)
        return np.asarray(each[:, 0])

    @property
    def fvu(self) -> float:
        return float(1 - self.shares[0])

    def variance(self, functions: LinearFunctions) -> Array:
        return self._variance(functions.loadings)

    def _variance(self, loadings: Array) -> Array:
        return np.asarray(np.einsum("jm,jm->m", loadings, self.meat @ loadings))

    @cached_property
    def _variations(self) -> Array:
        """How the covariance moves with each of some independent errors in x, of variance 1."""
        found, hessian = self._found, self.optimum.hessian
        each = found.inverse * (found.rss / self._divisor)[:, None, None]
        values, vectors = np.linalg.eigh(hessian)
        root = vectors * np.sqrt(2 / np.where(values > 1e-5, values, np.inf))
        return np.tensordot(root, (each[1:] - each[0]) / STEP, (0, 0))

    def _df(self, loadings: Array) -> Array:
        """2·v²/var(v), for the estimate v of each variance. σ's own error is independent of x's.

        A single squared term has 1 df, so less than that is the approximation's failure.
        """
        variances = self._variance(loadings)
        moves = np.einsum("jm,ijm->im", loadings, self._variations @ loadings)
        relative = (moves / np.where(variances > 0, variances, np.inf)) ** 2
        return np.asarray(np.maximum(2 / (relative.sum(axis=0) + 2 / self.criterion.df), 1))

    def df(self, functions: LinearFunctions) -> Any:
        return self._df(functions.loadings)

    def _centre(self, functions: LinearFunctions) -> tuple[Array, Array]:
        value, variance = super()._centre(functions)
        return value + (0 if functions.z is None else self.delta @ functions.loadings), variance

    @cached_property
    def given(self) -> Callable[[Sequence[Any]], Shared | None]:
        return self.dependence.given(self.x)

    def group_effects(self, block: Block) -> Array | float:
        shared = self.given(self.dependence.levels(block))
        return 0.0 if shared is None else np.append(-self.delta, 1) @ shared.fitted

    def working_roles(self, rows: Rows) -> dict[str, Array]:
        return self.dependence.explained_noise(self.x, np.append(-self.delta, 1), self.basis, rows)

    def predict(self, functions: LinearFunctions, noise: Noise, level: float) -> Prediction:
        """A row's groups explain part of each column, and only what is left carries δ's error."""
        tail, shared = (1 + level) / 2, self.given(noise.levels)
        spread = (
            stdtrit(self.dependence.noise_df(self.basis), tail)
            * self.sigma
            / np.sqrt(noise.weights)
        )
        if shared is None:
            return Prediction.around(self.estimate(functions, level), spread)
        loadings = functions.loadings - shared.fitted[:-1]
        value = functions.value + shared.fitted[-1] + self.delta @ loadings
        of_groups = stdtrit(self.dependence.group_df, tail) ** 2 * self.residual_variance
        squares = stdtrit(self._df(loadings), tail) ** 2 * self._variance(loadings)
        mean = Estimates.symmetric(value, squares + of_groups * shared.variance, 1.0)
        return Prediction.around(mean, np.sqrt(spread**2 + of_groups * shared.noise))

    def noise_variance(self, functions: LinearFunctions, noise: Noise) -> Array:
        shared = self.given(noise.levels)
        more = 0 if shared is None else self.residual_variance * (shared.variance + shared.noise)
        return super().noise_variance(functions, noise) + more

    def effect_errors(self, levels: Sequence[Any]) -> Array:
        """The sd of some group effects, given the coefficients."""
        shared = self.given(levels)
        assert shared is not None
        return np.asarray(self.sigma * np.sqrt(shared.variance))

    def wald(self, directions: Array, departures: Array, stated: Array | None = None) -> FTest:
        """The df are Fai and Cornelius', which depend a little on how it is `stated`."""
        if not (count := len(departures)):
            return FTest(np.nan, 0, np.nan, np.nan)
        departures, covariance = (
            departures + self.delta @ directions,
            directions.T @ self.meat @ directions,
        )
        f = departures @ np.linalg.solve(covariance, departures) / count
        stated = directions if stated is None else stated
        each = self._df(stated @ np.linalg.eigh(stated.T @ self.meat @ stated)[1][:, -count:])
        if np.ptp(each) < 1e-8:
            df = float(each.mean())
        else:
            df = 2.0 if each.min() <= 2 else 2 / (1 - count / (each / (each - 2)).sum())
        return FTest(float(f), count, float(df), float(fdtrc(count, df, f)))

    @cached_property
    def overall(self) -> FTest:
        first = int(self.basis.centred)
        return self.wald(np.eye(self.basis.rank)[:, first:], self.basis.effects[first:])

    def held_out(self, rows: Rows, as_density: bool) -> HeldOut:
        """Each row given all the others, at the x and σ of the whole fit."""
        losses, inverse = [], self._found.inverse[0]
        for (table,) in self.dependence.inverse_rows(self.x[None], self.basis, rows):
            q, e, diagonal = table[:-4], table[-4], table[-3]
            slack = diagonal - np.einsum("jm,jm->m", q, inverse @ q)
            slack = np.where(slack > 1e-10 * diagonal, slack, np.nan)
            miss = (e - self.delta @ q) / slack
            variance = self.residual_variance / slack
            losses.append(
                (miss**2 / variance + np.log(2 * np.pi * variance)) / 2 if as_density else miss**2
            )
        scores = np.concatenate(losses)
        if not as_density:
            scores *= rows.collect(lambda block: block.precision, None) / self.basis.mean_weight
        return HeldOut(scores, {} if self.restricted else {"aic": self.aic, "bic": self.bic})

    @cached_property
    def _intervals(self) -> dict[float, dict[str, tuple[float, ...]]]:
        return {}

    def noise_estimates(self, level: float) -> dict[str, tuple[float, ...]]:
        """Intervals are from the profile of the criterion, so a spread's can reach zero."""
        if level not in self._intervals:
            names = ("sigma", *self.dependence.names)
            self._intervals[level] = {n: self._parameter(j, n, level) for j, n in enumerate(names)}
        return self._intervals[level]

    def _parameter(self, j: int, name: str, level: float) -> tuple[float, ...]:
        is_spread, best, cut = name.startswith(("sd", "sigma")), self.optimum, chdtri(1, 1 - level)

        def measure(x: Array, sigma: Array) -> Array:
            each = self.dependence.reported(x, sigma)[:, j - 1] if j else sigma
            return each**2 if is_spread else each  # a variance is smooth at zero

        points = np.tile(self.x, (len(best.scales) + 1, 1))
        points[1 + np.arange(len(best.scales)), self.dependence.free] += STEP * best.scales
        value, *near = measure(points, np.sqrt(self._found.rss / self.criterion.df))
        slopes = (np.array(near) - value) / STEP
        variance = 2 * slopes @ np.linalg.pinv(best.hessian, 1e-10, hermitian=True) @ slopes
        se = np.sqrt(abs(variance) + is_spread * 2 * value**2 / self.criterion.df)
        is_inside = value > 0 if is_spread else abs(value) < 1 - 1e-9
        is_inside &= self.dependence.grid is None or not self.at_boundary
        if is_inside and se < 0.06 * (value if is_spread else 0.3 * (1 - value**2)):
            # With so many groups the profile is quadratic, on the scale of a log or of atanh.
            width = cut**0.5 * np.array([-1, 1]) * se / (value if is_spread else 1 - value**2)
            ends = value * np.exp(width) if is_spread else np.tanh(np.arctanh(value) + width)
        elif np.isnan(value):
            ends = np.array([-1.0, 1.0])
        else:
            ends = np.array(profile_interval(self.criterion, best, measure, cut))
            ends = np.array([np.minimum(ends[0], value), np.maximum(ends[1], value)])
        if not is_spread:
            return (
                value,
                se if is_inside else np.nan,
                *np.where(np.abs(ends) > 0.9999, np.sign(ends), ends),
            )
        ends[0] *= ends[0] > 1e-4 * value
        return value**0.5, se / (2 * value**0.5) if is_inside else np.nan, *np.sqrt(ends)
