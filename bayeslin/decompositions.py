"""The singular value decomposition, by whichever method suits the matrix."""

import numpy as np
from scipy.linalg.lapack import dgejsv

from bayeslin.arrays import Array


def wide_svd(matrix: Array, *, complete: bool = False) -> tuple[Array, Array, Array]:
    """U, d and V of a matrix with no more rows than columns. V is square if `complete`.

    A very wide, well-conditioned matrix loses nothing by way of its small Gram matrix. Where rows
    or columns differ hugely in size, only Jacobi's slower method keeps the small values of d.
    """
    if not complete and matrix.shape[1] > 2 * len(matrix):
        squares, left = np.linalg.eigh(matrix @ matrix.T)
        if squares[0] > 1e-3 * squares[-1]:
            singular, left = np.sqrt(squares[::-1]), left[:, ::-1]
            return left, singular, ((left / singular).T @ matrix).T
    rows, columns = matrix.shape
    if _differ_hugely(np.linalg.norm(matrix, axis=0)) and columns <= 1000 and not complete:
        # Only V has every entry accurate to its own size, so the columns must stay columns.
        left, singular, right = _jacobi(np.pad(matrix, [(0, columns - rows), (0, 0)]), False)
        return left[:rows, :rows], singular[:rows], right[:, :rows]
    right, singular, left = np.linalg.svd(matrix.T, full_matrices=complete)
    if singular[-1] > 1e-6 * singular[0]:
        return left.T, singular, right
    right, singular, left = _jacobi(matrix.T, complete)
    return left, singular, right


def _differ_hugely(sizes: Array) -> bool:
    return bool(sizes.max() > 1e4 * sizes.min(initial=np.inf, where=sizes > 0))


def _jacobi(tall: Array, complete: bool) -> tuple[Array, Array, Array]:
    singular, left, right, work, *_ = dgejsv(tall, joba=2, jobu=int(complete), jobr=0, jobp=0)
    return left, singular * (work[0] / work[1]), right
