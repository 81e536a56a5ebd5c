"""What each row does to the fit. Leaving one out takes no refit, only its leverage."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import betaln

from bayeslin.arrays import Array
from bayeslin.design.rows import Block
from bayeslin.least_squares.sandwich import FULL_LEVERAGE
from bayeslin.moments.basis import Basis


@dataclass(frozen=True, eq=False)
class Influence:
    """For the rows of one block. Under counts, each figure is for one of the row's repeats."""

    basis: Basis
    block: Block

    @cached_property
    def residual(self) -> Array:
        """√w·e."""
        residuals, weights = self.basis.residuals(self.block.xy), self.block.weights
        return residuals if weights is None else residuals * np.sqrt(weights)

    @cached_property
    def leverage(self) -> Array:
        block = self.block
        length = self.basis.leverage(block.x) + block.absorbed_leverage
        return np.asarray(np.minimum(block.precision * length, 1))

    @cached_property
    def _slack(self) -> Array:
        """1 − h, or NaN where the fit cannot do without the row."""
        return np.where(self.leverage < FULL_LEVERAGE, 1 - self.leverage, np.nan)

    @cached_property
    def held_out(self) -> Array:
        """The residual from the fit without the row: e/(1 − h)."""
        return np.asarray(self.residual / self._slack)

    @cached_property
    def standardized(self) -> Array:
        """e/σ√(1 − h)."""
        variance = self.basis.rss / self.basis.df_resid if self.basis.rss else np.nan
        return np.asarray(self.residual / np.sqrt(variance * self._slack * self._sampled))

    @property
    def _sampled(self) -> Array | float:
        return self.block.sampling_weights if self.block.is_sampled else 1.0

    @cached_property
    def _sigma_without(self) -> Array:
        rss = self.basis.rss - self.residual * self.held_out
        defined = (rss > 1e-13 * self.basis.rss) & (self.basis.df_resid > 1)
        return np.sqrt(np.where(defined, rss, np.nan) / max(self.basis.df_resid - 1, 1))

    @cached_property
    def studentized(self) -> Array:
        """As `standardized`, with the σ of the fit without the row."""
        return np.asarray(
            self.residual / (self._sigma_without * np.sqrt(self._slack * self._sampled))
        )

    @property
    def cooks_distance(self) -> Array:
        return np.asarray(self.standardized**2 * self._pull / self.basis.full_rank)

    @property
    def _pull(self) -> Array:
        return np.asarray(self._sampled * self.leverage / self._slack)

    @property
    def dffits(self) -> Array:
        return np.asarray(self.studentized * np.sqrt(self._pull))

    def dfbetas(self, standardised_map: Array) -> Array:
        """Each coefficient's change in standard errors, given `dfbetas_map`."""
        factors = np.sqrt(self.block.precision) * self.held_out / self._sigma_without
        return np.asarray(self.block.x.times(standardised_map) * factors)

    @property
    def held_out_density(self) -> Array:
        """log p(y | the other rows): Student's t, about the fit without the row."""
        df = max(self.basis.df_resid - 1, 1)
        scale = self._sigma_without / np.sqrt(self._slack * self.block.noise_precision)
        kernel = -(df + 1) / 2 * np.log1p(self.studentized**2 / df)
        return np.asarray(kernel - np.log(scale * df**0.5) - betaln(df / 2, 0.5))


def dfbetas_map(basis: Basis, coefficients: Array | slice = slice(None)) -> Array:
    """(XᵀWX)⁻¹, each column over the root of its diagonal entry, as a map from rows of Z."""
    lengths = np.linalg.norm(own := basis.coef_map[coefficients], axis=1)
    return np.asarray(basis.whitener @ own.T / np.where(lengths > 0, lengths, np.nan))
