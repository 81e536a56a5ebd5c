"""AR(1) noise: rows d steps apart in a series have correlation ρᵈ, and σ is each row's own sd.

Given the row before it, d steps earlier, a row's noise has mean ρᵈ times that row's and variance
σ²(1 − ρ²ᵈ). So the moments need only the products of each row and the one before, summed by gap.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import add

import numpy as np

from bayeslin.arrays import Array
from bayeslin.design.groups import distinct, members
from bayeslin.design.matrix import Matrix
from bayeslin.design.rows import Block, Rows
from bayeslin.design.timeline import APART
from bayeslin.errors import BayeslinError
from bayeslin.moments.basis import Basis
from bayeslin.moments.dependence import (
    Dependence,
    Generalised,
    by_position,
    standard_columns,
    to_standard,
)
from bayeslin.parallel import add_by_key

LIMIT = 9.0  # of |atanh ρ|


@dataclass(frozen=True)
class _Run:
    """Consecutive rows: by gap, the count and the products of [later, earlier], and both ends."""

    counts: dict[int, int]
    products: dict[int, Array]
    ticks: Array
    ends: Array

    @classmethod
    def of(cls, ticks: Array, s: Array) -> _Run:
        is_unbroken, counts, products = ticks[-1] - ticks[0] == len(ticks) - 1, {}, {}
        gaps = ticks[:0] if is_unbroken else np.minimum(np.diff(ticks), APART)
        later, earlier, rare = s[:, 1:], s[:, :-1], np.flatnonzero(gaps != 1)
        found, places = distinct(gaps[rare])
        for gap, at in zip(found.tolist(), members(places, len(found)), strict=False):
            pair = np.vstack([later[:, rare[at]], earlier[:, rare[at]]])
            counts[gap], products[gap] = len(at), pair @ pair.T
        if usual := len(ticks) - 1 - len(rare):  # these have all the products less the others'
            whole, first, last = Matrix.dense(s).gram(), s[:, :1], s[:, -1:]
            # Rolled as one array, each column's first value follows the last of the column before.
            before = np.roll(s, 1)
            before[:, 0] = 0
            across = s.dot(before.T)
            every = np.block([[whole - first * first.T, across], [across.T, whole - last * last.T]])
            products[1], counts[1] = every - sum(products.values()), usual
        return cls(counts, products, ticks[[0, -1]], s[:, [0, -1]])

    def __add__(self, later: _Run) -> _Run:
        pair = np.append(later.ends[:, 0], self.ends[:, 1])
        gap = int(min(later.ticks[0] - self.ticks[1], APART))
        counts = add_by_key(add_by_key(self.counts, later.counts), {gap: 1})
        products = add_by_key(
            add_by_key(self.products, later.products), {gap: np.outer(pair, pair)}
        )
        ends = np.column_stack([self.ends[:, 0], later.ends[:, 1]])
        return _Run(counts, products, np.array([self.ticks[0], later.ticks[1]]), ends)


def _ticks(block: Block) -> Array:
    """Times in steps. With no order, they are the rows' positions in the table."""
    ticks = block.rows.extras.get("ticks")
    return block.rows.positions if ticks is None else np.asarray(ticks)


def _weighted(basis: Basis | None, block: Block) -> Array:
    s = standard_columns(basis, block) if basis else block.xy.values
    return s if block.weights is None else s * np.sqrt(block.weights)


def in_time_order(
    rows: Rows, shift: Array | None, work: Callable[[Block], Array]
) -> tuple[Array, ...]:
    """Some values of every row in time order, with their ticks and their places among the rows."""
    parts = list(rows.positioned().map(lambda block: (_ticks(block), work(block)), shift))
    ticks, values = (np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))
    order = np.argsort(ticks, stable=True)
    return values.take(order, axis=1), ticks[order], order


def links(rho: float, ticks: Array) -> Array:
    """Each row's correlation with the one before it."""
    gaps = np.diff(ticks, prepend=ticks[0] - APART)
    return np.where(gaps < APART, rho ** np.minimum(gaps, APART), 0.0)


@dataclass(frozen=True, eq=False)
class Autoregression(Dependence):
    """x is atanh ρ. For each of the `gaps` there is a count, and `products` of shape (2k, 2k)."""

    first: Array  # the moments of the rows that begin a series
    gaps: Array
    counts: Array
    products: Array

    kind = "AR(1) noise"

    @classmethod
    def of(cls, basis: Basis, rows: Rows) -> Autoregression:
        """Rows that are already in order are streamed, and any others are gathered and sorted."""
        ticks = rows.builder.mask.roles.get("ticks")
        # Turning the sums into S afterwards saves a product, and needs columns that are tame.
        is_late = basis.residual_low is None and len(rows.design.dense_columns) > rows.design.width

        def columns(block: Block) -> Array:
            return _weighted(None if is_late else basis, block)

        if not isinstance(ticks, np.ndarray) or (ticks[1:] >= ticks[:-1]).all():
            run = rows.positioned().reduce(
                lambda b: _Run.of(_ticks(b), columns(b)), add, basis.shift
            )
        else:
            s, ticks, _ = in_time_order(rows, basis.shift, columns)
            run = _Run.of(ticks, s)
        size, gaps = len(run.ends), sorted(run.counts.keys() - {APART})
        if not gaps:
            raise BayeslinError("No series has two rows, so nothing shows ρ. Use bl.ols.")
        first = np.outer(run.ends[:, 0], run.ends[:, 0])
        first += run.products[APART][:size, :size] if APART in run.counts else 0
        counts, products = ([each[gap] for gap in gaps] for each in (run.counts, run.products))
        turn = to_standard(basis) if is_late else np.eye(size)
        both = np.kron(np.eye(2), turn)
        return cls(
            turn.T @ first @ turn,
            np.array(gaps),
            np.array(counts),
            both.T @ np.array(products) @ both,
        )

    @property
    def names(self) -> tuple[str, ...]:
        return ("rho",)

    @property
    def free(self) -> Array:
        return np.array([0])

    @property
    def cost(self) -> float:
        return 4 * self.first.size + 8 * len(self.gaps)

    def start(self) -> Array:
        return np.zeros(1)

    @property
    def grid(self) -> Array:
        """Gaps that are all even cannot show a sign, so ρ is then taken as positive."""
        return np.linspace(-LIMIT if (self.gaps % 2).any() else 0, LIMIT, 37)

    def scales(self, x: Array) -> Array:
        return np.ones(1)

    def moments(self, x: Array) -> Generalised:
        size, rho = len(self.first), np.tanh(np.clip(x, -LIMIT, LIMIT))
        later, earlier = self.products[:, :size, :size], self.products[:, size:, size:]
        across = self.products[:, :size, size:] + self.products[:, size:, :size]
        table = np.concatenate([later, across, earlier]).reshape(-1, size * size)
        link = rho**self.gaps
        left = 1 - link**2
        factors = np.hstack([1 / left, -link / left, link**2 / left])

        def gradient(middle: Array) -> Array:
            a, c, b = np.split(middle.reshape(len(x), -1) @ table.T, 3, axis=1)
            by_link = (2 * link * (a + b) - (1 + link**2) * c) / left - 2 * self.counts * link
            slopes = by_link / left * self.gaps * rho ** (self.gaps - 1) * (1 - rho**2)
            return np.asarray(slopes.sum(axis=1, keepdims=True) * (np.abs(x) < LIMIT))

        gram = self.first + (factors @ table).reshape(-1, size, size)
        return Generalised(gram, np.log(left) @ self.counts, gradient)

    def reported(self, x: Array, sigma: Array) -> Array:
        return np.tanh(x)

    def at_boundary(self, x: Array) -> list[str]:
        return [f"ρ is {np.sign(x[0]):.0f}"] * bool(abs(np.tanh(x[0])) > 1 - 1e-6)

    def inverse_rows(self, x: Array, basis: Basis, rows: Rows) -> Iterator[Iterator[Array]]:
        def work(block: Block) -> Array:
            return np.vstack([_weighted(basis, block), block.precision])

        table, ticks, order = in_time_order(rows, basis.shift, work)
        s, weights = table[:-1], table[-1]

        def at(rho: float) -> Array:
            link = links(rho, ticks)
            scaled = (s - link * np.roll(s, 1, axis=1)) / (1 - link**2)
            product = (scaled - np.roll(link * scaled, -1, axis=1)) * np.sqrt(weights)
            diagonal = (1 / (1 - link**2) + np.roll(link**2 / (1 - link**2), -1)) * weights
            found = np.empty((len(s) + 3, len(ticks)))
            found[:, order] = np.vstack([product, diagonal, diagonal, np.ones(len(ticks))])
            return found

        yield map(at, np.tanh(x[:, 0]).tolist())

    def explained_noise(self, x: Array, coef: Array, basis: Basis, rows: Rows) -> dict[str, Array]:
        def work(block: Block) -> Array:
            return np.array([_ticks(block), coef @ _weighted(basis, block), block.precision])

        ticks, e, weights = by_position(rows, basis.shift, work, [np.nan, 0, 1])
        used = np.argsort(ticks)[: np.count_nonzero(~np.isnan(ticks))]
        link, offset = links(np.tanh(x[0]), ticks[used].astype(np.int64)), np.zeros(len(e))
        offset[used] = link * np.roll(e[used], 1) / np.sqrt(weights[used])
        weights[used] *= (1 - np.tanh(x[0]) ** 2) / (1 - link**2)
        return {"offset": offset, "weights": weights}
