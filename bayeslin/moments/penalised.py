"""Moments less their projection on group effects, with a ridge on those effects.

V = I + ZΛΛᵀZᵀ, where each factor's Λ is a (q, q) root of its effects' covariance over σ². The
*main* factor has the most effects, and is eliminated a level at a time. With ZᵀZ = RᵀR within a
level, and b = R⁻ᵀZᵀS,

    SᵀV⁻¹S = (the moments within the levels) + Σ bᵀKb,    K = (I + RΛΛᵀRᵀ)⁻¹.

The *rest* of the effects are further columns of S until then, and are eliminated together after.
Arrays by level have the level last, since NumPy is slow on many small matrices.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri, dpotrs

from bayeslin.arrays import Array
from bayeslin.design.matrix import full

type Pullback = Callable[[Array], Any]


def invert_plus_identity(matrices: Array) -> tuple[Array, Array]:
    """(I + M)⁻¹ for matrices of shape (B, q, q, levels), and Σ log|I + M| over the levels."""
    size, pivots = matrices.shape[1], 1.0
    for j in range(size):  # Gauss and Jordan's elimination, in place
        pivot = matrices[:, j, j] + 1
        column = matrices[:, :, j] / pivot[:, None]
        if size > 1:
            matrices -= matrices[:, :, j, None] * column[:, None]
            matrices[:, j], matrices[:, :, j] = column, column
        matrices[:, j, j], pivots = -1 / pivot, pivots * pivot
    return -matrices, np.log(pivots).sum(axis=-1)


def level_roots(squares: Array) -> tuple[Array, Array]:
    """R and R⁻ᵀ for each level's ZᵀZ, all (q, q, levels). Rows past a level's rank are zero."""
    size = len(squares)
    table = np.concatenate([squares, np.eye(size)[..., None] + 0 * squares], axis=1)
    for j in range(size):
        table[j] /= np.sqrt(np.where(table[j, j] > 1e-11 * squares[j, j], table[j, j], np.inf))
        table[j + 1 :] -= table[j, j + 1 : size, None] * table[j]
    return table[:, :size], table[:, size:]


@dataclass(frozen=True, eq=False)
class MainFactor:
    """`between` holds b for each of the q effects, as a dense or sparse (levels, columns) array."""

    root: Array
    between: Sequence[Any]
    within: Array

    @cached_property
    def _dense(self) -> Array | None:
        """b, of shape (columns, q, levels), unless its products are better taken from `_table`."""
        first = self.between[0]
        if not isinstance(first, np.ndarray):
            pairs = np.square(np.diff(first.indptr), dtype=float).sum()
            if 40 * pairs < first.shape[0] * first.shape[1] ** 2:
                return None
        return np.stack([full(each).T for each in self.between], axis=1)

    @cached_property
    def _table(self) -> Any:
        """The sparse map from the entries of each level's K to those of Σ bᵀKb."""
        from scipy.sparse import csr_array, vstack

        pointers, columns, width = self.between[0].indptr, self.between[0].indices, len(self.within)
        sizes = np.diff(pointers)
        partners, starts = np.repeat(sizes, sizes), np.repeat(pointers[:-1], sizes)
        right = np.arange(partners.sum()) - np.repeat(
            np.cumsum(partners) - partners - starts, partners
        )
        places = np.repeat(columns * width, partners) + columns[right]
        layout = places, np.append(0, np.cumsum(sizes.astype(int) ** 2))
        blocks = [
            csr_array(
                (np.repeat(a.data, partners) * b.data[right], *layout), (len(sizes), width**2)
            )
            for a in self.between
            for b in self.between
        ]
        return blocks[0] if len(blocks) == 1 else vstack(blocks, format="csr")

    @property
    def cost(self) -> float:
        own = self._table.nnz if self._dense is None else self._dense.size
        return float(own + self.within.size)

    def eliminate(self, roots: Array) -> tuple[Array, Array, Pullback]:
        """For Λ of shape (B, q, q): the moments, log|V|, and from an A to the gradient in Λ."""
        count, width, b = len(roots), len(self.within), self._dense
        scaled = roots.mT[:, None] @ self.root  # RΛ: (B, q, q, levels)
        shrink, log_det = invert_plus_identity(np.einsum("Bail,Bcil->Bacl", scaled, scaled))
        if b is None:
            gram = (shrink.reshape(count, -1) @ self._table).reshape(count, width, width)
        else:
            shrunk = np.einsum("Bacl,kcl->Bkal", shrink, b)
            gram = shrunk.reshape(count, width, -1) @ b.reshape(width, -1).T

        def pullback(middle: Array) -> Array:
            if b is None:
                inner = (self._table @ middle.reshape(count, -1).T).T.reshape(shrink.shape)
                inner = np.einsum("Bail,Bicl->Bacl", shrink, inner)
                outer = np.einsum("Bail,Bicl->Bacl", inner, shrink)
            else:
                weighted = (middle @ shrunk.reshape(count, width, -1)).reshape(shrunk.shape)
                outer = np.einsum("Bkal,Bkcl->Bacl", weighted, shrunk)
            moved = np.einsum("Bacl,Bcil->Bail", shrink - outer, scaled)
            return np.asarray(2 * (self.root @ moved.mT).sum(axis=1))

        return gram + self.within, log_det, pullback


class Rest:
    """The elimination of the other factors' effects, from moments [[H, F], [Fᵀ, G]].

    With M = I + ΛᵀHΛ, that leaves G − FᵀΛM⁻¹ΛᵀF. Here Λ is block diagonal, with each of `roots`
    repeated for its factor's `counts` of levels.
    """

    def __init__(self, moments: Array, roots: Sequence[Array], counts: Sequence[int]) -> None:
        ends = np.cumsum(
            [0, *(len(root) * count for root, count in zip(roots, counts, strict=True))]
        )
        self._spans = list(zip(map(slice, ends[:-1], ends[1:], strict=True), roots, strict=True))
        self._moments, self.size = moments, int(ends[-1])
        size = self.size
        self._scaled = self._times(moments[:size], transposed=True)  # Λᵀ[H, F]
        matrix = self._times(self._scaled[:, :size].T, transposed=True)
        matrix[np.diag_indices(size)] += 1
        self._factor, failed = dpotrf(matrix.T, overwrite_a=True)
        self.log_det = np.inf if failed else 2 * np.log(self._factor.diagonal()).sum()
        self._solved = dpotrs(self._factor, self._scaled[:, size:])[0]
        self.gram = moments[size:, size:] - self._scaled[:, size:].T @ self._solved
        self.effects = self._times(self._solved)  # of each column of S: (size, k)

    def _times(self, matrix: Array, transposed: bool = False) -> Array:
        """Λ·matrix, or Λᵀ·matrix."""
        product = np.empty(matrix.shape)
        for span, root in self._spans:
            if len(root) == 1:
                np.multiply(matrix[span], root[0, 0], out=product[span])
            else:
                by_level = matrix[span].reshape(-1, len(root), matrix.shape[1])
                product[span] = ((root.T if transposed else root) @ by_level).reshape(
                    -1, matrix.shape[1]
                )
        return product

    @cached_property
    def _inverse(self) -> Array:
        upper = dpotri(self._factor)[0]
        inverse: Array = upper + upper.T
        np.fill_diagonal(inverse, upper.diagonal())
        return inverse if inverse.flags.c_contiguous else inverse.T

    @cached_property
    def covariance(self) -> Array:
        """ΛM⁻¹Λᵀ: that of the effects given the coefficients, over σ²."""
        return self._times(self._times(self._inverse).T)

    def pullback(self, middle: Array) -> tuple[Array, list[Array]]:
        """From an A for what is left, the A for the moments, and the gradient in each root."""
        size, moments = self.size, self._moments
        leaving = np.vstack([-self.effects, np.eye(len(middle))])
        wider = leaving @ middle @ leaving.T
        wider[:size, :size] += self.covariance
        misfit, slopes = moments[:size] @ leaving @ middle, []
        for span, root in self._spans:
            q, of_det = len(root), self._scaled[:, span]
            by_det = np.einsum(
                "jla,jlc->ac", *(x.reshape(size, -1, q) for x in (of_det, self._inverse[:, span]))
            )
            left, right = (x[span].reshape(-1, q, len(middle)) for x in (misfit, self._solved))
            slopes.append(2 * (by_det - np.einsum("lak,lck->ac", left, right)))
        return wider, slopes
