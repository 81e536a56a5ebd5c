"""A floor under two-way clustered variances.

With A and B the covariances for each way alone, and C that for their intersections, the two-way
covariance is V = A + B − C. With few clusters the subtraction can leave next to nothing, by chance.
MacKinnon, Nielsen and Webb (2024) therefore use the largest of the three errors. Here that is done
only where V is under half of A or B, so that the textbook figure stands wherever it is sound.
"""

from collections.abc import Sequence

import numpy as np

from bayeslin.arrays import Array


def floored_variances(both: Array, alone: Sequence[Array]) -> Array:
    """For each of some functions, from its variance under both ways and under each alone."""
    larger = np.maximum(*alone)
    return np.where(2 * both < larger, larger, both)


def floored_covariance(both: Array, alone: Sequence[Array]) -> Array:
    """The same for the covariance along some orthonormal directions, in any of which V may be low.

    The larger of two matrices A and B is taken to be A + (B − A)₊, with negative eigenvalues cut.
    """
    if all(np.linalg.eigvalsh(2 * both - each)[0] >= 0 for each in alone):
        return both
    return _larger(both, _larger(*alone))


def _larger(first: Array, second: Array) -> Array:
    values, vectors = np.linalg.eigh(second - first)
    return np.asarray(first + vectors * np.maximum(values, 0) @ vectors.T)
