"""An orthonormal basis of the model's columns, in which every estimator works."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayeslin.arrays import Array
from bayeslin.data.matrix import Matrix
from bayeslin.moments.elimination import (
    Elimination,
    eliminate_in_doubles,
    eliminate_precisely,
    magnitudes,
    relations_among,
    rounding,
)
from bayeslin.moments.extended import Extended
from bayeslin.moments.sums import Census, Moments

_NONE = np.empty(0, dtype=int)


@dataclass(frozen=True, eq=False)
class Basis:
    """√W·Z = QR with QᵀQ = I, where Z is [1, X] − shift and Q has one column for each rank.

    In Q's coordinates θ, the least-squares estimate is `effects` = Qᵀ√W·y, with covariance σ²I.
    If the columns span a constant, Q's first column is that constant, whether or not the model
    names it. If they do not, nothing is shifted.
    """

    census: Census
    shift: Array  # of 1, X and y
    root: Array  # R
    effects: Array
    whitener: Array  # Q = √W·Z·whitener
    residual_map: Array  # the residuals are [Z, y − shift]·residual_map
    residual_low: Array | None  # its further digits, if the moments were precise
    rss: float
    rounding: float  # the length of residuals that rounding in the data would explain
    total_weight: float
    coef: Array  # one for each coefficient of the model, 0 where aliased
    coef_map: Array  # coefficients change by coef_map·Δθ
    constant: Array | None  # coefficients under which every row gives 1
    aliased: Array  # coefficients whose columns repeat earlier ones
    aliases: Array  # X[:, aliased] = X[:, solved]·aliases

    @property
    def n(self) -> int:
        return self.census.n

    @property
    def rank(self) -> int:
        return len(self.effects)

    @property
    def df_resid(self) -> int:
        return self.census.n - len(self.effects)

    @property
    def centred(self) -> bool:
        return self.constant is not None

    @property
    def first(self) -> int:
        """The column of Z that belongs to the first coefficient."""
        return len(self.whitener) - len(self.coef)

    @property
    def perfect(self) -> bool:
        return not self.rss and self.df_resid > 0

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
    def tss(self) -> float:
        return self.explained + self.rss

    @cached_property
    def column_lengths(self) -> Array:
        """For each column of Z, its length about its mean, or about 0 in an uncentred model."""
        return np.asarray(np.linalg.norm(self.root[int(self.centred) :], axis=0))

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
        z = np.vstack([np.zeros((self.first, functions.shape[1])), functions])
        if self.constant is not None:
            z[0] = self.constant @ functions
            z -= np.outer(self.shift[:-1], z[0])
        return Matrix.dense(z)

    def leverage(self, z: Matrix) -> Array:
        """zᵀ(ZᵀWZ)⁻¹z for each row z. Times the row's weight, that is its leverage."""
        if z.slots is not None and len(z):
            if self.is_tame:
                return z.quadratic(self.inverse_gram)
            return np.hstack([(z[at].times(self.whitener) ** 2).sum(axis=0) for at in z.portions()])
        q = z.times(self.whitener)
        return np.asarray(np.einsum("jm,jm->m", q, q))

    def residuals(self, xy: Matrix) -> Array:
        return xy.times(self.residual_map) if self.rss else np.zeros(len(xy))

    def with_rss(self, rss: float) -> "Basis":
        """Residuals that rounding explains are zero, and so is a coefficient that adds no more."""
        if self.df_resid and rss > self.rounding**2:
            return replace(self, rss=rss)
        shift = self.shift[:-1] if self.centred else 0.0
        lengths = np.hypot(np.linalg.norm(self.root, axis=0), shift * self.total_weight**0.5)
        idle = np.abs(self.coef) * lengths[self.first :] <= self.rounding / 4
        return replace(self, rss=0.0, coef=np.where(idle, 0.0, self.coef))


def factorise(moments: Moments, intercept: bool, summing: range = range(0)) -> Basis | None:
    """Solve the normal equations. None means that they need precise moments."""
    steps = _eliminate(moments, False, summing)
    if steps is None:
        return None
    if intercept and len(steps.kept) == len(steps.combinations) - 1:
        return _assemble(moments, steps, intercept, _NONE, np.empty((0, len(steps.combinations))))
    others, relations = relations_among(moments, steps)
    if not intercept and not relations[:, 0].any():
        moments = moments.unshifted()
        if (steps := _eliminate(moments, True, range(0))) is None:
            return None
        others, relations = relations_among(moments, steps)
    return _assemble(moments, steps, intercept, others, relations)


def factorise_surely(moments: Moments, intercept: bool, summing: range = range(0)) -> Basis:
    """For moments that are known to be accurate enough, or are the best to be had."""
    basis = factorise(moments, intercept, summing)
    return basis or factorise_surely(replace(moments, low=moments.extended.low), intercept)


def _eliminate(moments: Moments, origin: bool, summing: range) -> Elimination | None:
    if moments.low is None:
        return eliminate_in_doubles(moments, origin, summing)
    return eliminate_precisely(moments, origin)


def _assemble(
    moments: Moments, steps: Elimination, intercept: bool, others: Array, relations: Array
) -> Basis:
    combinations, low = steps.combinations, steps.response_low
    rank = len(steps.kept)
    kept = slice(rank) if rank == len(combinations) - 1 else steps.kept
    whitener = combinations[kept, :-1].T
    coef, coef_map = -combinations[-1, :-1], whitener.copy()
    coef[0], coef_map[0] = -steps.constants[-1], steps.constants[kept]
    constant: Array | None = np.zeros(len(coef))
    relations = relations[:, :-1]
    if intercept:
        assert constant is not None
        constant[0] = 1
    elif (spanning := np.flatnonzero(relations[:, 0])).size:
        # The fit used a constant in place of the column that completes one. Share it back out.
        constant = -relations[spanning[0], 1:] / relations[spanning[0], 0]
        digits = np.zeros(len(coef) + 2) if low is None else -low
        share = Extended(coef[0], digits[-1]) * Extended.of(constant)
        coef = (Extended(coef[1:], digits[1:-2]) + share).high
        coef_map = coef_map[1:] + np.outer(constant, coef_map[0])
        others, relations = (
            np.delete(others, spanning[0]),
            np.delete(relations, spanning[0], axis=0),
        )
        shared = np.outer(relations[:, 0], constant)
        relations = relations[:, 1:] + shared
        relations[np.abs(relations) <= 1e-12 * np.abs(shared)] = 0
    else:
        constant, coef, coef_map, relations = None, coef[1:], coef_map[1:], relations[:, 1:]
    aliased = others if intercept else others - 1
    precise = low is not None
    noise = rounding(combinations[-1], magnitudes(moments)) if precise else (0.0, 0.0)
    basis = Basis(
        census=moments.census,
        shift=moments.shift,
        root=steps.root[:, :-1],
        effects=steps.root[:, -1],
        whitener=whitener,
        residual_map=combinations[-1],
        residual_low=None if low is None else low[:-1],
        rss=steps.rss,
        rounding=float(noise[1]),
        total_weight=float(moments.gram[0, 0]),
        coef=coef,
        coef_map=coef_map,
        constant=constant,
        aliased=aliased,
        aliases=-(np.delete(relations, aliased, axis=1) if len(aliased) else relations).T,
    )
    return basis.with_rss(steps.rss if steps.rss > noise[0] ** 2 else 0.0) if precise else basis
