"""Ridge regression: minimise RSS + penalty·‖w‖², with the intercept left free."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from bayeslin.arrays import Array
from bayeslin.design.rows import Block, Rows
from bayeslin.errors import BayeslinError
from bayeslin.least_squares.inference import LeastSquares
from bayeslin.least_squares.sandwich import Sandwich
from bayeslin.least_squares.spectrum import Spectrum
from bayeslin.moments.basis import Basis
from bayeslin.moments.inference import Estimates, HeldOut, Inference, Noise, Prediction
from bayeslin.moments.linear_functions import LinearFunctions


@dataclass(frozen=True, eq=False)
class Ridge(Inference):
    """The penalty λ is the prior w ~ N(0, σ²/λ), whose posterior gives the predictions.

    With a flat intercept and density 1/σ for σ, w is Student's t on n − 1 df, with scale matrix
    s²·(XᵀX + λI)⁻¹ and s² = (RSS + λ‖w‖²)/(n − 1). No penalty is a flat prior, which gives
    least squares and its n − rank df.
    """

    spectrum: Spectrum
    penalty: float
    standardize: bool
    searched: tuple[Array, Array] | None = None  # penalties, and their leave-one-out errors
    sandwich: Sandwich | None = None  # least squares', which sampling weights need

    @classmethod
    def by_loo(cls, spectrum: Spectrum, standardize: bool, rows: Rows) -> Ridge:
        if spectrum.basis.n < 3:
            raise BayeslinError(
                "Leave-one-out needs at least 3 rows. Give the penalty as a number."
            )
        penalties = spectrum.penalties()
        errors = spectrum.loo_error(rows, penalties)
        best = int(np.clip(errors.argmin(), 1, len(errors) - 2))
        finer = np.geomspace(penalties[best - 1], penalties[best + 1], 22)[1:-1]
        penalties = np.append(penalties, finer)
        errors = np.append(errors, spectrum.loo_error(rows, finer))
        order, chosen = np.argsort(penalties), float(penalties[errors.argmin()])
        return cls(spectrum, chosen, standardize, (penalties[order], errors[order]))

    @property
    def basis(self) -> Basis:
        return self.spectrum.basis

    @property
    def se_kind(self) -> str:
        return self.sandwich.kind if self.sandwich else "classical"

    def path(self, rows: Callable[[], Rows]) -> tuple[Array, Array]:
        """Penalties and their leave-one-out errors. `rows` is asked only if none were searched."""
        if self.searched:
            return self.searched
        return self.penalties, self.spectrum.loo_error(rows(), self.penalties)

    @cached_property
    def penalties(self) -> Array:
        return (
            self.searched[0]
            if self.searched
            else np.union1d(self.spectrum.penalties(), self.penalty)
        )

    @cached_property
    def _removed(self) -> Array:
        return np.asarray(self.spectrum.removed(np.array([self.penalty]))[0])

    @cached_property
    def coef(self) -> Array:
        return np.asarray(self.spectrum.coefficients(np.array([self.penalty]))[0])

    @property
    def effective_df(self) -> float:
        return float(self.spectrum.effective_df(np.array([self.penalty]))[0])

    @property
    def df(self) -> int:
        basis = self.spectrum.basis
        return basis.n - basis.has_intercept if self.penalty else basis.df_resid

    @cached_property
    def sigma(self) -> float:
        squares = self.spectrum.basis.rss + self._removed @ self.spectrum.effects**2
        return float(np.sqrt(squares / self.df)) if self.df else np.nan

    @property
    def rss(self) -> float:
        return self.spectrum.basis.rss + float(self._removed**2 @ self.spectrum.effects**2)

    @property
    def fvu(self) -> float:
        return self.rss / self.spectrum.basis.tss if self.spectrum.basis.tss else np.nan

    @property
    def _intercept_row(self) -> Array:
        """How the intercept moves with the scaled slopes: one row, or none if there is none."""
        spectrum, basis = self.spectrum, self.spectrum.basis
        row = -(spectrum.means + basis.shift[1:])[:-1] / spectrum.scale
        return np.asarray(np.tile(row, (int(basis.has_intercept), 1)))

    def _split(self, functions: LinearFunctions) -> tuple[Array, Array, Array, Array]:
        """Value; weight on the mean of y; loadings on `right`; squared length outside those."""
        spectrum, basis = self.spectrum, self.spectrum.basis
        free, scale, right = int(basis.has_intercept), spectrum.scale, spectrum.right
        if functions.z is None:
            value, on_mean = self.coef, np.eye(1, len(self.coef))[0] * free
            origin = self._intercept_row
            inside = np.vstack([origin @ right, right / scale[:, None]]).T
            whole = np.append(np.vecdot(origin, origin), scale**-2)
        else:
            z = functions.z.to_array()
            on_mean = z[0] * free
            slopes = z[1:] - np.outer(spectrum.means[:-1], z[0])
            value = self.coef[free:] @ slopes + on_mean * (spectrum.means[-1] + basis.shift[-1])
            slopes /= scale[:, None]
            inside, whole = right.T @ slopes, (slopes**2).sum(axis=0)
        outside = whole - (inside**2).sum(axis=0)
        return value, on_mean, inside, np.where(outside > 1e-12 * whole, outside, 0)

    def _centre(self, functions: LinearFunctions) -> tuple[Array, Array]:
        spectrum, basis = self.spectrum, self.spectrum.basis
        value, on_mean, inside, outside = self._split(functions)
        variance = on_mean**2 / basis.n + (1 / (spectrum.eigenvalues + self.penalty)) @ inside**2
        variance += outside / self.penalty if self.penalty else np.where(outside > 0, np.nan, 0)
        return value, variance * self.sigma**2 / basis.mean_weight

    @cached_property
    def se(self) -> Array:
        return np.sqrt(self._centre(LinearFunctions(self.spectrum.basis))[1])

    @cached_property
    def cov(self) -> Array:
        spectrum, basis = self.spectrum, self.spectrum.basis
        _, on_mean, inside, outside = self._split(LinearFunctions(basis))
        cov = inside.T / (spectrum.eigenvalues + self.penalty) @ inside
        cov += np.outer(on_mean, on_mean) / basis.n
        if outside.any():
            whole = np.vstack([self._intercept_row, np.diag(1 / spectrum.scale)])
            cov += (whole @ whole.T - inside.T @ inside) / (self.penalty or np.nan)
        return np.asarray(cov * self.sigma**2 / basis.mean_weight)

    def estimate(self, functions: LinearFunctions, level: float) -> Estimates:
        """Shrinkage is a bias of unknown size. So each interval spans that of least squares."""
        value, variance = self._centre(functions)
        lower = upper = value * np.nan
        if self.basis.df_resid:
            *_, lower, upper = LeastSquares(self.basis, self.sandwich, minimum_norm=True).estimate(
                functions, level
            )
        return Estimates(
            value, np.sqrt(variance), np.minimum(lower, value), np.maximum(upper, value)
        )

    def predictive_variance(self, functions: LinearFunctions) -> Array:
        return np.asarray(self._centre(functions)[1] + self.sigma**2 / self.basis.mean_weight)

    def predict(self, functions: LinearFunctions, noise: Noise, level: float) -> Prediction:
        multiplier = stdtrit(self.df, (1 + level) / 2)
        mean = Estimates.symmetric(*self._centre(functions), multiplier)
        return Prediction.around(mean, multiplier * self.sigma / np.sqrt(noise.weights))

    def held_out(self, rows: Rows, as_density: bool) -> HeldOut:
        spectrum, penalty = self.spectrum, np.array([self.penalty])
        if as_density:
            raise BayeslinError(
                "A ridge fit is ranked by squared error. Rank it only with fits from ols and ridge "
                "that have the same response and weights."
            )

        def losses(block: Block) -> Array:
            errors = np.hstack([errors[0] for _, errors in spectrum.held_out(block, penalty)])
            return np.asarray(errors**2 * block.precision / spectrum.basis.mean_weight)

        return HeldOut(rows.collect(losses, self.basis.shift))
