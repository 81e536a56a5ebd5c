"""Moments: all that a Gaussian linear model needs to know of its rows."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import add
from typing import Any, cast

import numpy as np

from bayeslin.arrays import Array
from bayeslin.design.matrix import Matrix, full
from bayeslin.design.rounding import Rounding
from bayeslin.design.row_mask import no_rows
from bayeslin.design.rows import Block, Rows
from bayeslin.extended import Extended, exact_sum, inner_products
from bayeslin.io.columns import Chunk
from bayeslin.moments.domain import Domain
from bayeslin.parallel import merge_in_tree, portions

HEAD_ROWS = 2048
PRECISE_CELLS = 1 << 17  # the slices of this many values stay in the cache


@dataclass(frozen=True, slots=True)
class RowCounts:
    n: int  # observations: the rows used, each as often as its count
    log_weights: float
    dropped: Mapping[str, int]
    ranges: Domain | None = None  # if they were taken in passing
    absorbed_df: int = 0  # the rank of the absorbed effects
    absorbed_squares: float = 0.0  # the sum of squares of y that they explain, about its mean

    @classmethod
    def of(cls, block: Block, ranges: Domain | None = None) -> RowCounts:
        n = len(block) if block.counts is None else int(block.counts.sum())
        if "frequencies" in block.rows.extras:  # a row is never less than one observation
            total = float(np.maximum(block.precision, 1).sum())
            return cls(
                int(total) if total.is_integer() else cast(int, total),
                0.0,
                block.rows.dropped,
                ranges,
            )
        logs = 0.0 if block.weights is None else float(np.log(block.weights) @ block.repeats)
        return cls(n, logs, block.rows.dropped, ranges)

    def __add__(self, other: RowCounts) -> RowCounts:
        dropped = self.dropped
        if other.dropped:
            dropped = dict(Counter(dropped) + Counter(other.dropped))
        ranges = _either(self.ranges, other.ranges)
        return RowCounts(self.n + other.n, self.log_weights + other.log_weights, dropped, ranges)


def _either(left: Any, right: Any) -> Any:
    """The sum of two things that may be absent."""
    return left + right if left and right else left or right


@dataclass(frozen=True, slots=True)
class Moments:
    """The Gram matrix ZᵀWZ of Z = [1, X, y] − shift. Those of one shift merge by addition.

    A shift near the means keeps the sums small, so that centring cancels few digits. Precise
    moments also hold `low`, the digits beyond a double's, and the `rounding` in the data.
    """

    gram: Any
    low: Any
    shift: Array
    row_counts: RowCounts
    rounding: Rounding | None = None

    @property
    def extended(self) -> Extended:
        return Extended.of(self.gram) if self.low is None else Extended(self.gram, self.low)

    def __add__(self, other: Moments) -> Moments:
        counts = self.row_counts + other.row_counts
        if self.low is None and other.low is None:
            return Moments(self.gram + other.gram, None, self.shift, counts)
        total = self.extended + other.extended
        rounding = _either(self.rounding, other.rounding)
        return Moments(total.high, total.low, self.shift, counts, rounding)

    def filled(self) -> Moments:
        """With dense matrices: sums over blocks stay sparse where a factor has many levels."""
        if isinstance(self.gram, np.ndarray):
            return self
        low = None if self.low is None else full(self.low)
        return replace(self, gram=full(self.gram), low=low)

    def select(self, columns: Sequence[int] | Array) -> Moments:
        """The moments of these columns of X, in this order."""
        kept = np.array([0, *columns, len(self.shift) - 1], dtype=int)
        square = np.ix_(kept, kept)
        low = None if self.low is None else self.low[square]
        rounding = self.rounding and self.rounding.select(kept)
        return Moments(self.gram[square], low, self.shift[kept], self.row_counts, rounding)

    def unshifted(self) -> Moments:
        """The moments of [1, X, y]: G + g·sᵀ + s·gᵀ + G₀₀·s·sᵀ, where g is G's first column."""
        gram, shift = self.extended, Extended.of(self.shift)
        half = (gram[0] + shift * gram[0, 0] * Extended.of(0.5))[:, None] * shift
        gram = gram + half + half.T
        low = None if self.low is None else gram.low
        return replace(self, gram=gram.high, low=low, shift=np.zeros_like(self.shift))


def block_moments(
    xy: Matrix, mass: Array | None, counts: RowCounts, shift: Array, precise: bool
) -> Moments:
    """Precise moments start from a block that is not yet shifted, as shifting rounds."""
    if not precise:
        return Moments(xy.gram(mass), None, shift, counts)
    step = max(1024, PRECISE_CELLS // xy.width) if xy.codes_at is None else max(len(xy), 1)
    parts = portions(len(xy), step)
    grams = (_precise_gram(xy[rows], None if mass is None else mass[rows], shift) for rows in parts)
    gram = merge_in_tree(add, grams) or Extended.of(xy.gram())
    return Moments(gram.high, gram.low, shift, counts)


def exactly_shifted(xy: Matrix, shift: Array) -> Extended:
    """Exact under a `round_shift`. Under any other, a value may be off by its own last digit."""
    shifts = xy.arrange(shift)[:, None]
    high = xy.values - shifts
    low = high + shifts
    np.subtract(xy.values, low, out=low)
    return Extended(high, low) if xy.low is None else exact_sum(high, low + xy.low)


def round_shift(moments: Moments, columns: Array) -> Array:
    """The means of these columns, to no more digits than their spreads call for."""
    gram, shift = moments.gram, np.zeros_like(moments.shift)
    excess = gram[0, columns] / gram[0, 0]
    sds = np.sqrt(np.maximum(gram.diagonal()[columns] / gram[0, 0] - excess**2, 0))
    means, grid = moments.shift[columns] + excess, np.ldexp(1.0, np.frexp(sds)[1] - 4)
    shift[columns] = np.where(sds > 0, np.round(means / grid) * grid, means)
    return shift


def _precise_gram(xy: Matrix, mass: Array | None, shift: Array) -> Extended:
    z = exactly_shifted(xy, shift)
    if mass is not None:
        z *= Extended.of(mass) * Extended.of(mass).inverse_root()
    return inner_products(z, z, xy.cross)


def accumulate(rows: Rows, shift: Array | None = None, *, precise: bool = False) -> Moments:
    """One pass over the rows. Any shift gives the same fit; by default, the first rows' means."""
    if shift is None and 0 < (rows.source.size or 0) <= HEAD_ROWS and not precise:
        block = from_first_rows(rows, lambda block: block)
        if block.rows.chunk.size == rows.source.size:  # they are all the rows, so read them once
            shift = rough_means(block.xy)
            counts = RowCounts.of(block)
            return block_moments(block.xy.shifted(shift), block.mass, counts, shift, False).filled()
    common = first_shift(rows) if shift is None else shift
    work = summed_block(rows, common, precise)
    moments: Moments = rows.reduce(work, add, None if precise else common, empty=True)
    if not moments.row_counts.n:
        raise no_rows(moments.row_counts.dropped)
    return moments.filled()


def summed_block(
    rows: Rows, shift: Array, precise: bool, gram: Callable[[Block], Array] | None = None
) -> Callable[[Block], Moments]:
    """What a first pass takes from each block. `gram` may stand in for the block's own ZᵀWZ."""
    design, take_ranges = rows.design, rows.source.may_vanish

    def work(block: Block) -> Moments:
        ranges = Domain.at_first_pass(design, block) if take_ranges and len(block) else None
        counts = RowCounts.of(block, ranges)
        if gram:
            return Moments(gram(block), None, shift, counts)
        moments = block_moments(block.xy, block.mass, counts, shift, precise)
        return replace(moments, rounding=Rounding.of(design, block)) if precise else moments

    return work


def first_shift(rows: Rows) -> Array:
    return from_first_rows(rows, lambda block: rough_means(block.xy))


def rough_means(xy: Matrix) -> Array:
    shift = xy.values.sum(axis=1) / len(xy)
    if xy.codes_at is not None:
        dense, shift = shift[len(xy.codes_at) :], np.zeros(xy.width)
        shift[xy.dense_at] = dense
    shift[0] = 0
    return np.asarray(shift)


def from_first_rows[T](rows: Rows, work: Callable[[Block], T]) -> T:
    """`work` on the first few usable rows, not shifted. Under Dask it runs where they are."""
    builder, source = rows.builder, rows.source

    def first_usable(chunk: Chunk) -> tuple[T] | None:
        for at in range(0, chunk.size, HEAD_ROWS):
            part = chunk if chunk.size <= HEAD_ROWS else chunk.part(at, at + HEAD_ROWS)
            if block := builder.block(part, None):
                return (work(block),)
        return None

    heads = map(first_usable, source.chunks()) if source.in_memory else source.map(first_usable)
    head = next(filter(None, heads), None)
    if head is None:
        raise no_rows(dict(rows.reduce(RowCounts.of, add, None, empty=True).dropped))
    return head[0]
