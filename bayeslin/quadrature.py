"""Orthogonal polynomials of a discrete distribution, and the Gauss rules that they give."""

import numpy as np

from bayeslin.arrays import Array


def recurrence(nodes: Array, weights: Array, size: int) -> tuple[Array, Array]:
    """The a and b of b_k·p_{k+1}(x) = (x − a_k)·p_k(x) − b_{k−1}·p_{k−1}(x), by Lanczos' method.

    The p_k are orthonormal under the normalised weights. There are `size` of them, or as many
    as there are distinct nodes.
    """
    vectors = np.empty((size, len(nodes)))
    vectors[0] = np.sqrt(weights / weights.sum())
    negligible = 1e-13 * np.abs(nodes).max()
    a: list[float] = []
    b: list[float] = []
    for k in range(size):
        following = nodes * vectors[k]
        a.append(following @ vectors[k])
        if k + 1 == size:
            break
        for _ in range(2):  # the second round restores what rounding leaves of the first
            following -= (vectors[: k + 1] @ following) @ vectors[: k + 1]
        if (length := float(np.linalg.norm(following))) <= negligible:
            break
        b.append(length)
        vectors[k + 1] = following / length
    return np.array(a), np.array(b)


def gauss_rule(nodes: Array, weights: Array, size: int) -> tuple[Array, Array]:
    """At most `size` nodes and weights with the same moments up to order 2·size − 1."""
    a, b = recurrence(nodes, weights, size)
    points, vectors = np.linalg.eigh(np.diag(a) + np.diag(b, -1))
    return points, weights.sum() * vectors[0] ** 2
