"""Coordinates in which a model's Gaussian priors and its likelihood are both diagonal."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from bayeslin.arrays import Array
from bayeslin.bayesian.model import Model
from bayeslin.decompositions import wide_svd


@dataclass(frozen=True, eq=False)
class Rotation:
    """φ = offset + matrix·u, with independent priors precision_rootⱼ·uⱼ ~ N(targetⱼ, 1).

    The data say that each of the first `rank` coordinates is 0 ± σ, and nothing of the others,
    which are standard normal. A precision of 0 is a flat prior.
    """

    rank: int
    offset: Array
    matrix: Array | None  # None is the identity
    precision_root: Array
    target: Array

    @property
    def flat(self) -> Array:
        return np.asarray(self.precision_root == 0)

    @property
    def proper(self) -> Array:
        """The indices of the coordinates that both the data and a proper prior inform."""
        return np.flatnonzero(self.precision_root[: self.rank])

    def given(self, sigma: Array) -> tuple[Array, Array]:
        """The posterior means and variances of u given σ, each of shape (len(sigma), dimension)."""
        variances = (sigma[:, None] / np.hypot(1, sigma[:, None] * self.precision_root)) ** 2
        variances[:, self.rank :] = 1
        return variances * (self.precision_root * self.target), variances

    def phi(self, u: Array) -> Array:
        return np.asarray(self.offset + (u if self.matrix is None else u @ self.matrix.T))

    def loadings(self, on_phi: Array) -> Array:
        return on_phi if self.matrix is None else self.matrix.T @ on_phi

    def informed(self, theta: Array) -> Array:
        """The first `rank` coordinates of u that give this θ."""
        return theta if self.matrix is None else theta @ self.matrix[: self.rank, : self.rank]


def rotate(model: Model) -> Rotation:
    rows, target, rank, size = model.rows, model.target, model.basis.rank, model.dimension
    offset, roots, targets = np.zeros(size), np.zeros(size), np.zeros(size)
    if size == rank and np.count_nonzero(rows) == np.count_nonzero(rows.diagonal()) == len(rows):
        roots[: len(rows)] = np.abs(rows.diagonal())
        targets[: len(rows)] = np.sign(rows.diagonal()) * target
        return Rotation(rank, offset, None, roots, targets)
    matrix = np.eye(size)
    if extra := size - rank:
        # The priors alone give η, given θ. What is left of them is a prior on θ.
        rows, target = _largest_first(rows, target, rows[:, rank:])
        q, r = np.linalg.qr(rows[:, rank:], mode="complete")
        rows, target = q.T @ rows[:, :rank], q.T @ target
        inverse = solve_triangular(r[:extra], np.eye(extra))
        offset[rank:] = inverse @ target[:extra]
        matrix[rank:] = np.hstack([-inverse @ rows[:extra], inverse])
        rows, target, roots[rank:] = rows[extra:], target[extra:], 1
    if len(rows):
        rows, target = _largest_first(rows, target, rows)
        left, singular, right = wide_svd(rows, complete=True)
        roots[: len(rows)], targets[: len(rows)] = singular, left.T @ target
        matrix[:, :rank] = matrix[:, :rank] @ right
    return Rotation(rank, offset, matrix, roots, targets)


def _largest_first(rows: Array, target: Array, reflected: Array) -> tuple[Array, Array]:
    """Sort the rows by size, so that Householder reflections keep the small ones accurate."""
    order = np.argsort(-np.linalg.norm(reflected, axis=1))
    return rows[order], target[order]
