"""The whole ridge path from one decomposition, with its exact leave-one-out error."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from operator import add

import numpy as np

from bayeslin.arrays import Array
from bayeslin.decompositions import wide_svd
from bayeslin.design.rows import Block, Rows
from bayeslin.errors import BayeslinError
from bayeslin.least_squares.sandwich import FULL_LEVERAGE
from bayeslin.moments.basis import Basis


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The penalised columns, scaled, are Q·left·diag(singular)·rightᵀ: one SVD for every penalty.

    Weights are taken relative to their mean, so that rescaling them changes nothing.
    """

    basis: Basis
    scale: Array
    left: Array
    singular: Array
    right: Array
    effects: Array  # y along each left vector

    @classmethod
    def of(cls, basis: Basis, standardize: bool) -> Spectrum:
        free = int(basis.has_intercept)
        root, effects = basis.root[free:, 1:], basis.effects[free:]
        if not basis.has_intercept:  # every coefficient is penalised, so nothing may stay centred
            root = basis.unshifted_root[:, 1:]
            effects = effects + basis.root[:, 0] * basis.shift[-1]
        if not root.size:
            raise BayeslinError("No predictor varies, so there is nothing for ridge to shrink.")
        sds = np.sqrt(np.einsum("ij,ij->j", root, root)) / basis.total_weight**0.5
        if free:
            sds[basis.aliased[~basis.aliases[1:].any(axis=0)] - 1] = 0  # constant up to rounding
        scale = np.where(sds > 0, sds if standardize else 1.0, np.inf)
        left, singular, right = wide_svd(root / scale)
        unpenalised = np.zeros((free, len(singular)))
        return cls(basis, scale, np.vstack([unpenalised, left]), singular, right, effects @ left)

    @cached_property
    def eigenvalues(self) -> Array:
        return np.asarray(self.singular**2 / self.basis.mean_weight)

    def removed(self, penalties: Array) -> Array:
        """The share of each direction that each penalty shrinks away: λ/(d² + λ)."""
        return np.asarray(penalties[:, None] / (self.eigenvalues + penalties[:, None]))

    def effective_df(self, penalties: Array) -> Array:
        """The trace of the hat matrix, the intercept included."""
        kept = self.eigenvalues / (self.eigenvalues + penalties[:, None])
        return np.asarray(kept.sum(axis=1) + int(self.basis.has_intercept))

    @cached_property
    def means(self) -> Array:
        """The point that every fit passes through, less the shift, with y's value last."""
        basis = self.basis
        if not basis.has_intercept:
            return -basis.shift[1:]
        return np.asarray(np.append(basis.root[0, 1:], basis.effects[0]) / basis.root[0, 0])

    def coefficients(self, penalties: Array) -> Array:
        gain = self.singular / (self.singular**2 + penalties[:, None] * self.basis.mean_weight)
        slopes = gain * self.effects @ self.right.T / self.scale
        if not self.basis.has_intercept:
            return np.asarray(slopes)
        means = self.means + self.basis.shift[1:]
        return np.column_stack([means[-1] - slopes @ means[:-1], slopes])

    def penalties(self) -> Array:
        """From where nothing is shrunk to where everything is."""
        basis, values = self.basis, self.eigenvalues[self.eigenvalues > 0]
        low = 1e-4 * values.min()
        if basis.rss and (signal := np.mean((self.effects[: len(values)]) ** 2 / values)):
            low = min(low, 0.01 * basis.rss / basis.df_resid / signal)
        return np.geomspace(max(low, 1e-8 * values.min()), 1e4 * values.max(), 80)

    @cached_property
    def _to_left(self) -> Array:
        """From rows of Z to the left vectors, each with rounding of its own size only."""
        slopes = (
            self.right / self.scale[:, None] / np.where(self.singular > 0, self.singular, np.inf)
        )
        return np.vstack([-self.means[:-1] @ slopes, slopes])

    def held_out(self, block: Block, penalties: Array) -> Iterator[tuple[slice, Array]]:
        """e/(1 − h) for each penalty, a run of rows at a time.

        Both e and 1 − h are those of least squares, plus what the penalty removes.
        """
        basis, removed, ones = self.basis, self.removed(penalties), np.ones(len(penalties))
        to_residual = np.column_stack([removed * self.effects, ones])
        to_slack = np.column_stack([removed, ones])
        of_intercept = int(basis.has_intercept) / basis.total_weight
        y, weights = block.y - self.means[-1], block.precision
        for at in block.x.portions(len(penalties) + basis.rank, 1 << 17):
            u = block.x[at].times(self._to_left)
            squares = u * u * weights[at]
            leverage = squares.sum(axis=0) + of_intercept * weights[at]
            # Rounding in u cancels below, as long as the residuals are formed from u too.
            errors = to_residual @ np.vstack([u, y[at] - self.effects @ u])
            slack = to_slack @ np.vstack([squares, 1 - leverage])
            if (full := np.abs(1 - leverage) <= 1 - FULL_LEVERAGE).any():
                # Such a row's own e and 1 − h may be rounding, which would swamp a slight penalty.
                added = removed @ squares[:, full]
                own = removed * self.effects @ u[:, full]
                errors[:, full] = np.where(added < 1e-4, own, errors[:, full])
                slack[:, full] = np.where(added < 1e-4, added, slack[:, full])
            with np.errstate(invalid="ignore"):  # leverage 1 and no penalty
                errors /= slack
            yield at, errors

    def loo_error(self, rows: Rows, penalties: Array) -> Array:
        """The mean squared leave-one-out error, for each penalty."""

        def work(block: Block) -> Array:
            total, mass = np.zeros(len(penalties)), block.precision * block.repeats
            for at, errors in self.held_out(block, penalties):
                total += np.square(errors, out=errors) @ mass[at]
            return total

        return np.asarray(rows.reduce(work, add, self.basis.shift) / self.basis.total_weight)
