"""Intervals and p-values that hold for a whole family of comparisons at once."""

from collections.abc import Callable

import numpy as np
from scipy.special import chdtri, fdtrc, ndtr, ndtri, stdtr, stdtrit

from bayeslin.arrays import Array

ADJUSTMENTS = ("tukey", "dunnett", "holm", "bonferroni", "none")
DIRECTIONS = 1 << 14

type Tail = Callable[[Array, Array], Array]  # P(the largest |t| is over t), for each t and its df


def tukey_tail(means: int) -> Tail:
    """The studentised range, by the trapezoid rule over the largest mean and over the scale.

    SciPy's own takes a tenth of a second for a quantile.
    """
    z, u = np.arange(-6, 12, 0.25), np.arange(-3, 3.01, 0.1)
    upper = ndtr(-np.pi / 2 * np.sinh(u) * 1.5)  # chances that crowd towards 0 and 1
    shares = np.cosh(u) * np.exp(-((np.pi / 2 * np.sinh(u) * 1.5) ** 2) / 2)
    upper, shares = upper[shares > 1e-16], shares[shares > 1e-16] / shares.sum()
    density = means * np.exp(-(z**2) / 2) * ndtr(z) ** (means - 1) * 0.25 / np.sqrt(2 * np.pi)

    def tail(t: Array, df: Array) -> Array:
        distinct, places = np.unique(df, return_inverse=True)
        scales = np.sqrt(
            chdtri(distinct[:, None], np.minimum(upper, 1 - 1e-16)) / distinct[:, None]
        )
        below = ndtr(z - 2**0.5 * (t[:, None] * scales[places])[..., None]) / ndtr(z)
        found = -np.expm1((means - 1) * np.log1p(-np.minimum(below, 1 - 1e-16))) @ density @ shares
        # Far out, the rule is coarser than these bounds, which close in on the truth.
        single = 2 * stdtr(df, -t)
        return np.asarray(np.clip(found, single, np.minimum(single * means * (means - 1) / 2, 1)))

    return tail


def dunnett_tail(covariance: Array) -> Tail:
    """For estimates with any covariance, as the mean over directions of a tail of F."""
    sds = np.sqrt(covariance.diagonal())
    values, vectors = np.linalg.eigh(covariance / np.outer(sds, sds))
    root = (vectors * np.sqrt(np.abs(values)))[:, values > 1e-12]
    rank, numbers = root.shape[1], np.arange(2, 10 * len(sds) + 30)
    primes = numbers[(numbers[:, None] % numbers == 0).sum(axis=1) == 1][:rank]
    points = ndtri(np.outer(np.arange(1, DIRECTIONS + 1), np.sqrt(primes)) % 1)  # evenly spread
    reach = np.abs(points @ root.T).max(axis=1) / np.linalg.norm(points, axis=1)
    reach = np.sort(reach).reshape(128, -1).mean(axis=1)
    return lambda t, df: fdtrc(rank, df[:, None], (t[:, None] / reach) ** 2 / rank).mean(axis=1)


def adjusted(
    t: Array, df: Array, level: float, method: str, tail: Tail | None
) -> tuple[Array, Array]:
    """The p-values, and the multiples of the errors that give the intervals.

    Holm's method has no intervals of its own, so it takes Bonferroni's.
    """
    t, count = np.abs(t), 1 if method == "none" else len(t)
    p, widest = 2 * stdtr(df, -t), stdtrit(df, 1 - (1 - level) / (2 * count))
    if method == "holm":
        order = np.argsort(p)
        p[order] = np.maximum.accumulate(p[order] * np.arange(count, 0, -1))
        return np.minimum(p, 1), widest
    if tail is None or count == 1:
        return np.minimum(p * count, 1), widest
    distinct, first, places = np.unique(df, return_index=True, return_inverse=True)
    multiples = widest[first]
    for _ in range(8):  # the family's tail is nearly a constant times that of one comparison
        single, ratio = stdtr(distinct, -multiples), (1 - level) / tail(multiples, distinct)
        multiples = -stdtrit(distinct, np.minimum(single * ratio, 0.5))
        if np.abs(ratio - 1).max() < 1e-7:
            break
    parts = [tail(t[at : at + 200], df[at : at + 200]) for at in range(0, len(t), 200)]
    return np.concatenate(parts), multiples[places]
