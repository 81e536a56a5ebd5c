"""Solve C·x = b, where C is what is left of DᵀWD once its largest factor is eliminated.

Within each remaining factor C is the Laplacian of a graph, whose nodes are levels and whose edges
are rows that move between them. It is singular, and b is in its range.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotri, dpstrf

from bayeslin.arrays import Array

MOST_STEPS = 20_000
FACTOR_WORK = 2e10  # operations, past which a sparse Cholesky factor is not attempted

type Operator = Callable[[Array], Array]


def conjugate_gradients(
    times: Operator, precondition: Operator, b: Array, goal: Array, rate: float = 1.0
) -> tuple[Array, Array] | None:
    """x and its residual r, for each column of b, once rᵀ·precondition(r) is below the `goal`.

    None if that is not reached, or if it falls more slowly than by `rate` in each step.
    """
    x, residual, direction = np.zeros(b.shape), b.copy(), precondition(b)
    size = first = np.einsum("ij,ij->j", residual, direction)
    for step in range(MOST_STEPS):
        if not (live := size > goal).any():
            return x, residual
        if rate < 1 and step >= 5 and (live & (size > first * rate**step)).any():
            break
        moved = times(direction)
        curvature = np.einsum("ij,ij->j", direction, moved)
        length = np.divide(size, curvature, np.zeros(len(size)), where=live & (curvature > 0))
        x += length * direction
        residual -= length * moved
        improved = precondition(residual)
        size, last = np.einsum("ij,ij->j", residual, improved), size
        direction = improved + np.divide(size, last, np.zeros(len(size)), where=live) * direction
    return None


def dense_inverse(matrix: Array, free: Array, tolerance: float) -> Array:
    """A generalised inverse, which is zero outside the `free` levels and at any that repeat."""
    inverse, at = np.zeros(matrix.shape), np.flatnonzero(free)
    if len(at):
        scale = matrix.diagonal()[at] ** -0.5
        root, order, rank, _ = dpstrf(matrix[np.ix_(at, at)] * scale * scale[:, None], tolerance)
        kept, upper = order[:rank] - 1, np.triu(dpotri(root[:rank, :rank])[0])
        whole = (upper + np.triu(upper, 1).T) * scale[kept] * scale[kept, None]
        inverse[np.ix_(at[kept], at[kept])] = whole
    return inverse


def sparse_inverse(laplacian: Any) -> Operator:
    """The inverse of a Laplacian with a level of each component removed, or something near it.

    A weakly connected graph has a small factor. One that is well connected in part does not, and
    then only the edges of its heaviest spanning tree are kept, which deals with the weak parts.
    """
    from scipy.sparse import diags_array, triu
    from scipy.sparse.csgraph import minimum_spanning_tree, reverse_cuthill_mckee
    from scipy.sparse.linalg import splu

    if not laplacian.shape[0]:
        return lambda b: b
    place = np.argsort(reverse_cuthill_mckee(laplacian, symmetric_mode=True))
    bands = place - np.minimum.reduceat(place[laplacian.indices], laplacian.indptr[:-1])
    if np.square(bands, dtype=float).sum() > FACTOR_WORK:
        tree = minimum_spanning_tree(triu(laplacian, 1))  # the entries are negative
        laplacian = tree + tree.T + diags_array(laplacian.diagonal())
    options = {"diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
    solve: Operator = splu(laplacian.tocsc(), "MMD_AT_PLUS_A", **options).solve
    return solve
