"""Robust covariances. In the orthonormal basis the bread is the identity, so only meat is left."""

from dataclasses import dataclass
from operator import add
from typing import Any

import numpy as np

from bayeslin.arrays import Array
from bayeslin.design.matrix import Matrix, full
from bayeslin.design.rows import Block, Rows
from bayeslin.errors import BayeslinError
from bayeslin.moments.basis import Basis

FULL_LEVERAGE = 1 - 1e-10


@dataclass(frozen=True, eq=False)
class Sandwich:
    """`meat` estimates the covariance of θ."""

    kind: str
    meat: Array
    df: int
    clusters: tuple[int, ...] = ()
    lags: int | None = None
    pinned: Array | None = None  # Q's rows of leverage 1, as columns
    spectra: tuple[Array, Array] | None = None  # for CR2, of each cluster's QᵀQ


@dataclass(frozen=True)
class ScoreSpace:
    """Where scores are summed: in Q if `early`, or else in Z, which is cheaper and can be sparse.

    Turning the sum from Z into Q squares the condition number, so that needs a tame design.
    """

    basis: Basis
    early: bool

    @classmethod
    def choose(cls, basis: Basis, rows: Rows, prefer_early: bool = False) -> "ScoreSpace":
        dense = not any(product.is_coded for product in rows.design.products)
        if basis.residual_low is None:
            return cls(basis, dense and prefer_early)
        return cls(basis, dense or not basis.is_tame)

    def of(self, block: Block) -> Matrix:
        return Matrix.dense(block.x.times(self.basis.whitener)) if self.early else block.x

    def finish(self, meat: Any) -> Array:
        whitener = self.basis.whitener
        return full(meat) if self.early else np.asarray(whitener.T @ (meat @ whitener))


def heteroskedastic(basis: Basis, rows: Rows, kind: str) -> Sandwich:
    """Σ qqᵀ·e²/(1 − h)ᵏ, with k = 0 for HC0, 1 for HC2 and 2 for HC3. HC1 is HC0·n/(n − rank).

    A row of leverage 1 has residual 0 whatever its noise. Its term is left out and the row kept.
    """
    power = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}[kind]
    coordinates = ScoreSpace.choose(basis, rows, prefer_early=power > 0)
    negligible = 1e-8 * basis.rss / basis.n

    def work(block: Block) -> tuple[Any, Array]:
        x, weights = coordinates.of(block), block.precision
        squares = weights * basis.residuals(block.xy) ** 2
        # Without a power of 1 − h, leverage matters only where it could be 1.
        at = slice(None) if power else np.flatnonzero(squares <= negligible)
        if coordinates.early:
            leverage = weights[at] * np.einsum("jm,jm->m", x.values[:, at], x.values[:, at])
        else:
            leverage = weights[at] * basis.leverage(x[at])
        alone = leverage > FULL_LEVERAGE
        squares[at] /= np.where(alone, np.inf, (1 - leverage) ** power)
        pinned = block.x[at][alone].times(basis.whitener) * np.sqrt(weights[at][alone])
        return x.gram(squares * weights * block.repeats), pinned

    def merge(left: tuple[Any, Array], right: tuple[Any, Array]) -> tuple[Any, Array]:
        return left[0] + right[0], np.hstack([left[1], right[1]])

    meat, pinned = rows.reduce(work, merge, basis.shift)
    meat = coordinates.finish(meat) * (basis.n / basis.df_resid if kind == "HC1" else 1)
    return Sandwich(kind, meat, basis.df_resid, pinned=pinned if pinned.size else None)


@dataclass(frozen=True)
class _Windows:
    """Σ MMᵀ over each sum M of lags + 1 consecutive scores, and the scores at the two ends."""

    lags: int
    total: Array
    head: Array
    tail: Array

    @classmethod
    def of(cls, scores: Array, lags: int) -> "_Windows":
        running = np.zeros((len(scores), scores.shape[1] + 1))
        np.cumsum(scores, axis=1, out=running[:, 1:])
        sums = running[:, lags + 1 :] - running[:, : -lags - 1]
        tail = scores[:, max(scores.shape[1] - lags, 0) :]
        return cls(lags, sums @ sums.T, scores[:, :lags].copy(), tail.copy())

    def __add__(self, later: "_Windows") -> "_Windows":
        seam = _Windows.of(np.hstack([self.tail, later.head]), self.lags)
        head = self.head if self.head.shape[1] == self.lags else seam.head
        tail = later.tail if later.tail.shape[1] == self.lags else seam.tail
        return _Windows(self.lags, self.total + seam.total + later.total, head, tail)


def newey_west(basis: Basis, rows: Rows, lags: int | None) -> Sandwich:
    """Σₗ (1 − |l|/(L + 1))·Σₜ sₜsₜ₊ₗᵀ: the mean outer product of windows of L + 1 scores."""
    if lags is None:
        lags = int(4 * (basis.n / 100) ** (2 / 9))
    if lags >= basis.n:
        raise BayeslinError(f"lags={lags} needs more than the {basis.n:,} rows used. Lower it.")
    coordinates, span = ScoreSpace.choose(basis, rows), lags

    def work(block: Block) -> _Windows:
        x, factors = coordinates.of(block), block.precision * basis.residuals(block.xy)
        first, *rest = (_Windows.of(x[at].to_array() * factors[at], span) for at in x.portions())
        return sum(rest, first)

    windows = rows.reduce(work, add, basis.shift)
    silence = _Windows.of(np.zeros((len(windows.total), lags)), lags)
    meat = coordinates.finish((silence + windows + silence).total) / (lags + 1)
    return Sandwich("HAC", meat, basis.df_resid, lags=lags)
