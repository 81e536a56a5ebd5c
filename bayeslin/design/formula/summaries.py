"""What transforms need to know of a column, in forms that merge across chunks."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayeslin.arrays import Array
from bayeslin.io.columns import less
from bayeslin.quadrature import gauss_rule

DISTINCT_VALUES = 1 << 21


@dataclass(frozen=True)
class Spread:
    """Count, mean and Σ(x − mean)². The mean is `origin + excess`, which keeps its low digits."""

    count: float
    origin: float
    excess: float
    squares: float

    @classmethod
    def of(cls, x: Array, counts: Array) -> Self:
        count, shifted = counts.sum(), less(x, x[0])
        excess = counts @ shifted / count
        return cls(count, x[0], excess, counts @ (shifted - excess) ** 2)

    def __add__(self, other: Self) -> Spread:
        count = self.count + other.count
        gap = (other.origin - self.origin) + (other.excess - self.excess)
        squares = self.squares + other.squares + gap**2 * self.count * other.count / count
        return Spread(count, self.origin, self.excess + gap * other.count / count, squares)


@dataclass(frozen=True)
class Measure:
    """At most `size` weighted points with the same first 2·size − 1 moments as x − origin."""

    origin: float
    nodes: Array
    weights: Array
    size: int

    @classmethod
    def of(cls, x: Array, counts: Array, size: int) -> Self:
        return cls(x[0], *gauss_rule(less(x, x[0]), counts, size), size)

    def __add__(self, other: Self) -> Measure:
        nodes = np.concatenate([self.nodes, other.nodes + (other.origin - self.origin)])
        weights = np.concatenate([self.weights, other.weights])
        return Measure(self.origin, *gauss_rule(nodes, weights, self.size), self.size)


@dataclass(frozen=True)
class Tally:
    """Each distinct value with its count, in order.

    Past DISTINCT_VALUES, low bits are dropped until the values fit. That bounds memory, and
    gives the same tally however the rows were split.
    """

    values: Array
    counts: Array
    low: float
    high: float
    dropped_bits: int = 0

    @classmethod
    def of(cls, x: Array, counts: Array) -> Self:
        order = np.argsort(x)
        return cls(*_runs(x[order], counts[order]), x.min(), x.max())

    def __add__(self, other: Self) -> Tally:
        values = np.concatenate([self.values, other.values])
        order = np.argsort(values, kind="stable")
        values, counts = values[order], np.concatenate([self.counts, other.counts])[order]
        bits = max(self.dropped_bits, other.dropped_bits)
        while True:
            values, counts = _runs((values.view(np.int64) >> bits << bits).view(float), counts)
            if len(values) <= DISTINCT_VALUES:
                low, high = min(self.low, other.low), max(self.high, other.high)
                return Tally(values, counts, low, high, bits)
            bits += 1

    def quantiles(self, probabilities: Array) -> Array:
        """Linear between order statistics, as in R and NumPy."""
        ends = np.cumsum(self.counts)
        rank = probabilities * (ends[-1] - 1)
        below, above = (
            self.values[np.searchsorted(ends, r, side="right")]
            for r in (np.floor(rank), np.ceil(rank))
        )
        return np.asarray(below + (rank - np.floor(rank)) * (above - below))


def _runs(ordered: Array, counts: Array) -> tuple[Array, Array]:
    starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    return ordered[starts], np.add.reduceat(counts, starts)
