"""Clustered covariances, and the degrees of freedom that few clusters leave."""

from dataclasses import dataclass, replace
from operator import add
from typing import Any

import numpy as np

from bayeslin.arrays import Array
from bayeslin.design.groups import distinct, group_keys, scramble
from bayeslin.design.model_spec import Design
from bayeslin.design.rows import Block, Rows
from bayeslin.errors import BayeslinError
from bayeslin.least_squares.cr2 import bias_reduced
from bayeslin.least_squares.influence import dfbetas_map
from bayeslin.least_squares.sandwich import (
    DEGENERATE,
    Sandwich,
    ScoreSpace,
    rests_on,
    sum_and_sample,
)
from bayeslin.moments.basis import Basis

CLUSTER_ROLES = ("cluster", "second cluster")
FEW_CLUSTERS = 50
CR2_CELLS = 100_000_000  # clusters × coefficients²


@dataclass(frozen=True)
class _Totals:
    """One row of sums for each key. They are sparse if the design is."""

    keys: Array
    sums: Any

    @classmethod
    def of(cls, keys: Array, rows: Any, factors: Array) -> "_Totals":
        from scipy.sparse import csc_array

        found, places = distinct(keys)
        adder = csc_array((factors, places, np.arange(len(keys) + 1)), (len(found), len(keys)))
        return cls(found, adder @ rows)

    def __add__(self, other: "_Totals") -> "_Totals":
        from scipy.sparse import vstack

        if np.array_equal(self.keys, other.keys):
            return _Totals(self.keys, self.sums + other.sums)
        stack = np.vstack if isinstance(self.sums, np.ndarray) else vstack
        keys = np.concatenate([self.keys, other.keys])
        return _Totals.of(keys, stack([self.sums, other.sums]), np.ones(len(keys)))


def _too_large_for_cr2(width: int, clusters: int) -> BayeslinError:
    return BayeslinError(
        f'se="CR2" needs {width:,}² numbers for each of {clusters:,} clusters, and the limit is '
        f'{CR2_CELLS:,} in all. Use se="CR1".'
    )


def require_room_for_cr2(rows: Rows) -> None:
    """Count the clusters first, where solving would take far longer than counting."""
    if (width := len(rows.design.names)) > 300:
        shared = rows.source.in_memory

        def keys(block: Block) -> Array:
            return np.unique(group_keys(block.rows.extras["cluster"], shared))

        if (clusters := len(rows.reduce(keys, np.union1d, None))) * width**2 > CR2_CELLS:
            raise _too_large_for_cr2(width, clusters)


def clustered(basis: Basis, rows: Rows, kind: str | None) -> Sandwich:
    """CR1 is Σ ssᵀ over the clusters' summed scores s, times G/(G − 1)·(n − 1)/(n − rank).

    Two ways add their own, and take away that of their intersections. With no `kind`, one way gets
    CR2 if any coefficient rests on few clusters, and two ways get fewer degrees of freedom.
    """
    roles = [role for role in CLUSTER_ROLES if role in rows.builder.mask.roles]
    space, shared = ScoreSpace.choose(basis, rows), rows.source.in_memory
    watched = _watched(basis, rows.design, len(roles)) if kind is None else np.empty(0, int)
    to_influence = dfbetas_map(basis, watched)

    def work(block: Block) -> list[_Totals]:
        ways = [group_keys(block.rows.extras[role], shared) for role in roles]
        if len(ways) == 2:
            ways.append((scramble(ways[0]) + scramble(scramble(ways[1]))).view(np.int64))
        x = space.of(block).by_row()
        factors = basis.residuals(block.xy) * (1 if block.mass is None else block.mass)
        totals = [_Totals.of(keys, x, factors) for keys in ways]
        if len(watched):
            squares = np.square(moves := block.x.by_row() @ to_influence, out=moves)
            mass = block.precision * block.shares
            totals += [_Totals.of(keys, squares, mass) for keys in ways[:2]]
        return totals

    ways, residuals = sum_and_sample(
        basis, rows, work, lambda left, right: list(map(add, left, right))
    )
    shares = [ways.pop().sums for _ in roles if len(watched)]
    counts = [len(way.keys) for way in ways]
    if min(counts) < 2:
        raise BayeslinError(
            "Every row used is in one cluster, and clustered errors compare clusters. Cluster on "
            'a finer grouping, or use se="HC3".'
        )
    affordable = counts[0] * basis.rank**2 <= CR2_CELLS
    if kind == "CR2" and not affordable:
        raise _too_large_for_cr2(basis.rank, counts[0])
    meats = [space.finish(way.sums.T @ way.sums) for way in ways]
    pinned = _within_one_cluster(basis, meats[:2], counts)
    defined = ~rests_on(pinned, basis.coef_map[watched].T)
    each = [(s.sum(axis=0) ** 2 / (s**2).sum(axis=0))[defined] for s in shares]
    effective = np.concatenate([counts, *each]).min()
    # Two ways keep the textbook df, unless their clusters are very unequal.
    enough = FEW_CLUSTERS if len(ways) == 1 else min(FEW_CLUSTERS, min(counts) / 4)
    is_few = kind is None and effective < enough
    if kind == "CR2" or (is_few and affordable and len(ways) == 1):
        return replace(bias_reduced(space, rows, ways[0].keys, ways[0].sums), residuals=residuals)
    signed = zip((1, 1, -1), counts, meats, strict=False)
    meat = sum(sign * count / (count - 1) * part for sign, count, part in signed)
    meat = np.asarray(meat * (basis.n - 1) / max(basis.df_resid, 1))
    df = max(int(effective) - 1, 1) if is_few else min(counts) - 1
    return Sandwich("CR1", meat, df, tuple(counts[:2]), pinned=pinned, residuals=residuals)


def _watched(basis: Basis, design: Design, ways: int) -> Array:
    """The coefficients whose effective number of clusters, 1/Σ(each cluster's share)², is counted.

    The levels of a large factor are there to absorb variation. They are left out of a wide model,
    and under two ways, where one df serves every coefficient. So is what their reference level has.
    """
    is_every = design.width <= 100 and ways == 1
    columns = np.arange(design.width) if is_every else design.dense_columns[:-1]
    coded = {q.factor for p in design.products if p.is_coded for q in p.pieces}
    if coded and ways > 1:
        shared = [p.start for p in design.products if coded & {q.factor for q in p.pieces}]
        columns = np.setdiff1d(columns, [0, *shared])
    return np.intersect1d(design.coefficient_of(columns), basis.solved)


def _within_one_cluster(basis: Basis, meats: list[Array], counts: list[int]) -> Array | None:
    """Directions of θ, as columns, that a single cluster determines, as it does its own dummy.

    Their scores sum to zero in every cluster. With too few clusters that is true of other
    directions too, by chance, and then only the model's own columns are tried.
    """
    found, least = [], DEGENERATE * basis.rss / max(basis.df_resid, 1)
    for meat, count in zip(meats, counts, strict=False):
        if count > basis.rank + 1:
            values, vectors = np.linalg.eigh(meat)
            found.append(vectors[:, values < max(least, DEGENERATE * values[-1])])
            continue
        columns, lengths = basis.unshifted_root, basis.column_lengths.copy()
        lengths[0] = basis.total_weight**0.5 * basis.centred
        idle = np.abs(np.einsum("jk,jk->k", columns, meat @ columns)) < least * lengths**2
        found.append(columns[:, idle] / np.linalg.norm(columns[:, idle], axis=0))
    pinned = np.hstack(found)
    return pinned if pinned.size and basis.rss else None
