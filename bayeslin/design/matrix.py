"""Rows of a design matrix, stored by column, with large factors kept as codes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslin.arrays import Array
from bayeslin.parallel import portions


@dataclass(slots=True)
class Matrix:
    """m rows of a matrix Z of `width` columns. Each row of `values` is a column of Z.

    A factor of many levels would fill many columns with zeros. It is *coded* instead: for
    data row i, `values[s, i]` belongs in column `codes_at[s, i]`. These come first in `values`, and
    the other rows belong in columns `dense_at`. Until a shift is taken off, `low` holds the
    further digits of long integers and times, laid out as `values` is.
    """

    values: Array
    width: int
    codes_at: Array | None = None
    dense_at: Array | None = None
    low: Array | None = None

    @classmethod
    def dense(cls, values: Array) -> Matrix:
        return cls(values, len(values))

    def __len__(self) -> int:
        return int(self.values.shape[1])

    def __getitem__(self, rows: slice | Array) -> Matrix:
        codes_at = None if self.codes_at is None else self.codes_at[:, rows]
        low = None if self.low is None else self.low[:, rows]
        return Matrix(self.values[:, rows], self.width, codes_at, self.dense_at, low)

    def shifted(self, shift: Array) -> Matrix:
        """Z − shift, with a value of `shift` for each column."""
        values = self.values - self.arrange(shift)[:, None]
        return self.holding(values if self.low is None else values + self.low)

    def portions(self, width: int = 0, cells: int = 1 << 21) -> list[slice]:
        """Runs of rows short enough to hold in full, or at some other width."""
        step = max(16, cells // (width or self.width))
        return portions(len(self), step)

    def holding(self, values: Array) -> Matrix:
        return Matrix(values, self.width, self.codes_at, self.dense_at)

    def without_last(self) -> Matrix:
        dense_at = None if self.dense_at is None else self.dense_at[:-1]
        return Matrix(self.values[:-1], self.width - 1, self.codes_at, dense_at)

    def arrange(self, by_column: Array) -> Array:
        """A value for each column of Z, as one for each row of `values`, with 0 for coded ones."""
        if self.codes_at is None:
            return by_column
        return np.concatenate([np.zeros(len(self.codes_at)), by_column[self.dense_at]])

    def _parts(self) -> tuple[Any, Array]:
        """The coded columns as an m × width sparse matrix, and the dense columns."""
        from scipy.sparse import csr_array

        assert self.codes_at is not None
        count = len(self.codes_at)
        pointers = np.arange(0, self.codes_at.size + 1, count, dtype=np.int32)
        entries = (self.values[:count].T.ravel(), self.codes_at.T.ravel(), pointers)
        return csr_array(entries, shape=(len(self), self.width)), self.values[count:]

    def by_row(self) -> Any:
        """Z as an m × width array, sparse if any column is coded."""
        if self.codes_at is None:
            return self.values.T
        assert self.dense_at is not None
        dense = np.broadcast_to(self.dense_at[:, None], (len(self.dense_at), len(self)))
        codes_at = np.vstack([self.codes_at, dense], dtype=np.int32)
        return Matrix(self.values, self.width, codes_at)._parts()[0]

    def to_array(self) -> Array:
        """Zᵀ, in full."""
        return self.values if self.codes_at is None else np.asarray(self.by_row().toarray().T)

    def times(self, right: Array) -> Array:
        """(Z·right)ᵀ."""
        if self.codes_at is None:
            return right.T @ self.values
        sparse, dense = self._parts()
        return np.asarray(right[self.dense_at].T @ dense + (sparse @ right).T)

    def against(self, left: Array) -> Array:
        """left·Z, for a vector or for rows of length m."""
        if self.codes_at is None:
            return np.asarray(left.dot(self.values.T))
        sparse, dense = self._parts()
        product = sparse.T @ left.T
        product[self.dense_at] += dense @ left.T
        return np.asarray(product.T)

    def cross(self, left: Array, right: Array) -> Any:
        """AᵀB, where A and B are laid out as Z and hold these values. It is sparse if Z is."""
        if self.codes_at is None:
            return _inner_products(left, right)
        from scipy.sparse import csr_array

        (sparse_a, dense_a), (sparse_b, dense_b) = (self.holding(v)._parts() for v in (left, right))
        count = len(dense_a)
        place = csr_array(
            (np.ones(count), self.dense_at, np.arange(count + 1)), (count, self.width)
        )
        upper = csr_array(sparse_a.T @ dense_b.T) @ place
        lower = upper if left is right else csr_array(sparse_b.T @ dense_a.T) @ place
        corner = place.T @ csr_array(_inner_products(dense_a, dense_b)) @ place
        return sparse_a.T @ sparse_b + upper + lower.T + corner

    def gram(self, weights: Array | None = None) -> Any:
        """Zᵀ·diag(weights)·Z."""
        values = self.values if weights is None else self.values * np.sqrt(weights)
        return self.cross(values, values)

    def quadratic(self, middle: Array) -> Array:
        """zᵀ·middle·z for each row z of a coded matrix, at a cost free of its levels."""
        assert self.codes_at is not None
        sparse, dense = self._parts()
        edge = middle[:, self.dense_at]
        total = np.einsum("jm,jm->m", dense, edge[self.dense_at] @ dense + 2 * (sparse @ edge).T)
        for row, left in zip(self.codes_at, self.values, strict=False):
            for column, right in zip(self.codes_at, self.values, strict=False):
                total += left * right * middle[row, column]
        return np.asarray(total)


def _inner_products(left: Array, right: Array) -> Array:
    """left·rightᵀ, by `dot`: where the result is small, `@` keeps Python's lock from other threads.

    BLAS pads a few long rows to the size of its tiles, so those go one by one.
    """
    if len(left) >= 10 or left.shape[1] < 4096 or left is not right or not left.flags.c_contiguous:
        return np.asarray(left.dot(right.T))
    products = np.empty((len(left), len(left)))
    for j, row in enumerate(left):
        products[j, j:] = products[j:, j] = left[j:].dot(row)
    return products


def full(matrix: Any) -> Array:
    """A sparse or dense result as a dense one."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
