"""Robust covariances. In the orthonormal basis the bread is the identity, so only meat is left."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslin.arrays import Array
from bayeslin.design.matrix import Matrix, full
from bayeslin.design.rows import Block, Rows
from bayeslin.least_squares.variance_function import Residuals, VarianceFunction, sample_residuals
from bayeslin.moments.basis import Basis

FEW_CLUSTERS = 50
FULL_LEVERAGE = 1 - 1e-10
DEGENERATE = 1e-13  # a robust variance this small beside the classical one is rounding noise


@dataclass(frozen=True, eq=False)
class Sandwich:
    """`meat` estimates the covariance of θ, of shape (rank, rank)."""

    kind: str
    meat: Array
    df: int
    clusters: tuple[int, ...] = ()
    lags: int | None = None
    pinned: Array | None = None  # as columns, directions that one row or one cluster determines
    spectra: tuple[Array, Array] | None = None  # for CR2, of each cluster's QᵀQ
    residuals: Residuals | None = None  # a sample, until a variance function is wanted
    known_variance: VarianceFunction | None = None  # that function, in a loaded model
    periods: int | None = None  # of a panel, whose scores are summed within each
    ways: tuple[Sandwich, ...] = ()  # of two, each alone: they set the df, and a floor

    @property
    def parts(self) -> tuple[Sandwich, ...]:
        """Those whose degrees of freedom limit its own."""
        return self.ways or (self,)

    @property
    def cosines(self) -> bool:
        return self.kind == "HAC" and self.lags is None


def rests_on(pinned: Array | None, loadings: Array) -> Array:
    """Which functions move with a direction whose residual is 0, whatever the noise was."""
    if pinned is None:
        return np.zeros(loadings.shape[1], bool)
    return np.asarray(((pinned.T @ loadings) ** 2).sum(axis=0) > 1e-14 * (loadings**2).sum(axis=0))


def substantial(pinned: Array | None) -> Array | None:
    """Without the directions that lie wholly in the absorbed effects."""
    kept = None if pinned is None else pinned[:, np.linalg.norm(pinned, axis=0) > 1e-7]
    return kept if kept is not None and kept.size else None


def sum_and_sample[T](
    basis: Basis, rows: Rows, work: Callable[[Block], T], merge: Callable[[T, T], T]
) -> tuple[T, Residuals]:
    """One pass for a covariance, which also keeps a sample of the residuals."""
    return rows.positioned().reduce(
        lambda block: (work(block), sample_residuals(basis, block)),
        lambda left, right: (merge(left[0], right[0]), left[1] + right[1]),
        basis.shift,
    )


@dataclass(frozen=True)
class ScoreSpace:
    """Where scores are summed: in Q if `early`, or else in Z, which is cheaper and can be sparse.

    Turning the sum from Z into Q squares the condition number, so that needs a tame design.
    """

    basis: Basis
    early: bool

    @classmethod
    def choose(cls, basis: Basis, rows: Rows, prefer_early: bool = False) -> ScoreSpace:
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
        if absorbed := block.absorbed:
            leverage += weights[at] * (absorbed.leverage if power else absorbed.cheap_leverage)[at]
        alone = leverage > FULL_LEVERAGE
        squares[at] /= np.where(alone, np.inf, (1 - leverage) ** power)
        pinned = block.x[at][alone].times(basis.whitener) * np.sqrt(weights[at][alone])
        return x.gram(squares * weights * block.repeats), pinned

    def merge(left: tuple[Any, Array], right: tuple[Any, Array]) -> tuple[Any, Array]:
        return left[0] + right[0], np.hstack([left[1], right[1]])

    (meat, pinned), residuals = sum_and_sample(basis, rows, work, merge)
    meat = coordinates.finish(meat) * (basis.n / basis.df_resid if kind == "HC1" else 1)
    return Sandwich(kind, meat, basis.df_resid, pinned=substantial(pinned), residuals=residuals)
