"""An orthonormal basis of the model's columns, in which every estimator works."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayeslin.arrays import Array
from bayeslin.design.matrix import Matrix
from bayeslin.design.numbering import Numbering
from bayeslin.moments.sums import RowCounts
from bayeslin.parallel import portions

PANEL = 256  # columns


@dataclass(frozen=True, eq=False)
class Basis(Numbering):
    """√W·Z = QR with QᵀQ = I, where Z is [1, X] − shift, of shape (n, p), and Q is (n, rank).

    In Q's coordinates θ, the least-squares estimate is `effects` = Qᵀ√W·y, with covariance σ²I.
    If the columns span a constant, Q's first column is that constant, whether or not the model
    names it. If they do not, nothing is shifted. Under absorbed effects, X and y are what those
    leave of the columns, and they span no constant.
    """

    row_counts: RowCounts
    shift: Array  # of 1, X and y: (p + 1,)
    total_weight: float
    root: Array  # R: (rank, p)
    whitener: Array  # Q = √W·Z·whitener: (p, rank)
    effects: Array  # (rank,)
    residual_map: Array  # the residuals are [Z, y − shift]·residual_map: (p + 1,)
    rss: float
    coef: Array  # one for each coefficient of the model, 0 where aliased
    coef_map: Array  # coefficients change by coef_map·Δθ: (coefficients, rank)
    constant: Array | None  # coefficients under which every row gives 1
    # The rest are for designs that are singular or needed extended precision.
    aliased: Array  # coefficients whose columns repeat earlier ones
    aliases: Array  # X[:, aliased] = X[:, solved]·aliases
    residual_low: Array | None = None  # the further digits of residual_map
    rounding: float = 0.0  # the length of residuals that rounding in the data would explain
    column_errors: Array | None = None  # of [1, X, y], the length of any rounding beyond a double's

    @property
    def n(self) -> int:
        return self.row_counts.n

    @property
    def rank(self) -> int:
        return len(self.effects)

    @property
    def df_resid(self) -> int:
        return self.row_counts.n - self.row_counts.absorbed_df - len(self.effects)

    @property
    def absorbed_df(self) -> int:
        return self.row_counts.absorbed_df

    @property
    def full_rank(self) -> int:
        """That of the columns and the absorbed effects together."""
        return self.rank + self.absorbed_df

    @property
    def n_within(self) -> int:
        """The observations that absorbed effects leave: the n of the likelihood without them."""
        return self.row_counts.n - self.row_counts.absorbed_df

    @property
    def has_mean(self) -> bool:
        """Whether the model holds a constant, in its columns or its absorbed effects."""
        return self.centred or bool(self.absorbed_df)

    @property
    def df_total(self) -> int:
        """The degrees of freedom of `tss`."""
        return self.n - self.has_mean

    @property
    def centred(self) -> bool:
        return self.constant is not None

    @property
    def has_intercept(self) -> bool:
        return len(self.whitener) == len(self.coef)

    @property
    def perfect(self) -> bool:
        return not self.rss and self.df_resid > 0

    @property
    def aliases_are_absorbed(self) -> bool:
        """Whether absorbed effects alone determine them, which leaves the other estimates sound."""
        return bool(self.absorbed_df) and not self.aliases.any()

    @property
    def mean_weight(self) -> float:
        return self.total_weight / self.n

    @cached_property
    def solved(self) -> Array:
        return np.delete(np.arange(len(self.coef)), self.aliased)

    @cached_property
    def explained(self) -> float:
        """The sum of squares that the model explains, about the mean if it is centred."""
        effects = self.effects[int(self.centred) :]
        explained = float(effects @ effects)
        return explained if self.rss or explained > self.rounding**2 else 0.0

    @property
    def within_tss(self) -> float:
        """The sum of squares of y that any absorbed effects leave."""
        return self.explained + self.rss

    @property
    def tss(self) -> float:
        return self.within_tss + self.row_counts.absorbed_squares

    @cached_property
    def column_lengths(self) -> Array:
        """For each column of Z, its length about its mean, or about 0 in an uncentred model."""
        return np.asarray(np.linalg.norm(self.root[int(self.centred) :], axis=0))

    @cached_property
    def unshifted_root(self) -> Array:
        """The R of [1, X] itself."""
        return np.asarray(self.root + np.outer(self.root[:, 0], self.shift[:-1]))

    @cached_property
    def inverse_gram(self) -> Array:
        return self.whitener @ self.whitener.T

    @cached_property
    def is_tame(self) -> bool:
        """Whether quadratic forms in Z, which square the condition number, keep enough digits."""
        squares = np.vecdot(self.root.T, self.root.T)
        return bool(np.vecdot(self.whitener, self.whitener) @ squares < 1e7)

    def lift(self, functions: Array) -> Matrix:
        """Linear functions of the coefficients, one a column, as rows of Z."""
        z = self.by_column(functions)
        if self.constant is not None:
            z[0] = self.constant @ functions
            z -= np.outer(self.shift[:-1], z[0])
        return Matrix.dense(z)

    def leverage(self, z: Matrix) -> Array:
        """zᵀ(ZᵀWZ)⁻¹z for each row z. Times the row's weight, that is its leverage."""
        if z.codes_at is not None and len(z):
            if self.is_tame:
                return z.quadratic(self.inverse_gram)
            return np.hstack([(z[at].times(self.whitener) ** 2).sum(axis=0) for at in z.portions()])
        if len(z) > PANEL < self.rank and self._is_triangular:  # then half the products are of 0
            panels = (
                z.values[: at.stop].T @ self.whitener[: at.stop, at]
                for at in portions(self.rank, PANEL)
            )
            return sum((np.vecdot(q, q) for q in panels), np.zeros(len(z)))
        q = z.times(self.whitener)
        return np.asarray(np.einsum("jm,jm->m", q, q))

    @cached_property
    def _is_triangular(self) -> bool:
        return len(self.whitener) == self.rank and not np.tril(self.whitener, -1).any()

    def residuals(self, xy: Matrix) -> Array:
        return xy.times(self.residual_map) if self.rss else np.zeros(len(xy))

    def with_rss(self, rss: float) -> Basis:
        """Residuals that rounding explains are zero, and so is a coefficient that adds no more."""
        if self.df_resid and rss > self.rounding**2:
            return replace(self, rss=rss)
        shift = self.shift[:-1] if self.centred else 0.0
        lengths = np.hypot(np.linalg.norm(self.root, axis=0), shift * self.total_weight**0.5)
        idle = np.abs(self.coef) * lengths[self.coefficient_columns] <= self.rounding / 4
        return replace(self, rss=0.0, coef=np.where(idle, 0.0, self.coef))
