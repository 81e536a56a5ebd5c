"""Clustered covariances, and the degrees of freedom that few clusters leave."""

from dataclasses import replace

import numpy as np

from bayeslin.arrays import Array
from bayeslin.design.group_sums import GroupSums, Pile, add_each
from bayeslin.design.groups import group_keys, scramble
from bayeslin.design.model_spec import Design
from bayeslin.design.rows import Block, Rows
from bayeslin.errors import BayeslinError
from bayeslin.least_squares.cr2 import bias_reduced, restricted
from bayeslin.least_squares.influence import dfbetas_map
from bayeslin.least_squares.nesting import Nesting
from bayeslin.least_squares.sandwich import (
    DEGENERATE,
    FEW_CLUSTERS,
    Sandwich,
    ScoreSpace,
    rests_on,
    substantial,
    sum_and_sample,
)
from bayeslin.least_squares.solving import solve
from bayeslin.moments.basis import Basis
from bayeslin.moments.sums import from_first_rows

CLUSTER_ROLES = ("cluster", "second cluster")
CR2_CELLS = 100_000_000  # clusters × coefficients²
CR2_WORK = 2e10  # rows × coefficients², past which no effects are written out for CR2 unasked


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

    That rank leaves out effects that are nested in the clusters, but for their constant. Two ways
    add their own covariances, and take away that of their intersections. With no `kind`, a way
    gets CR2 if any coefficient rests on few of its clusters.
    """
    roles = [role for role in CLUSTER_ROLES if role in rows.builder.mask.roles]
    space, shared = ScoreSpace.choose(basis, rows), rows.source.in_memory
    watched = _watched(basis, rows.design) if kind is None else np.empty(0, int)
    to_influence = dfbetas_map(basis, watched)

    def work(block: Block) -> list[Pile[GroupSums]]:
        ways = [group_keys(block.rows.extras[role], shared) for role in roles]
        if len(ways) == 2:
            ways.append((scramble(ways[0]) + scramble(scramble(ways[1]))).view(np.int64))
        x = space.of(block).by_row()
        factors = basis.residuals(block.xy) * (1 if block.mass is None else block.mass)
        totals = [GroupSums.of(keys, x, factors) for keys in ways]
        if len(watched):
            squares = np.square(moves := block.x.times(to_influence), out=moves).T
            mass = None if block.mass is None else block.precision * block.shares
            totals += [GroupSums.of(keys, squares, mass) for keys in ways[:2]]
        return totals

    piles, residuals = sum_and_sample(basis, rows, work, add_each)
    ways = [pile.whole() for pile in piles]
    shares = [ways.pop().sums for _ in roles if len(watched)]
    counts = [len(way.keys) for way in ways]
    if min(counts) < 2:
        raise BayeslinError(
            "Every row used is in one cluster, and clustered errors compare clusters. Cluster on "
            'a finer grouping, or use se="HC3".'
        )
    nesting = Nesting.of(rows, roles, min(counts[:2]))
    if "sampling_weights" in rows.builder.mask.roles:  # then nested effects change CR2 a little
        every = (basis.rank + Nesting().dummies(rows)) ** 2
        if counts[0] * every <= CR2_CELLS / 4 and basis.n * every <= CR2_WORK:
            nesting = Nesting(nesting.rank)
    dummies = nesting.dummies(rows)
    affordable = counts[0] * (width := basis.rank + dummies) ** 2 <= CR2_CELLS
    if kind == "CR2" and not affordable and len(ways) == 1:
        raise _too_large_for_cr2(width, counts[0])
    affordable &= not dummies or basis.n * width**2 <= CR2_WORK
    meats = [space.finish(way.sums.T @ way.sums) for way in ways]
    pinned = _within_one_cluster(basis, meats[:2], counts)
    # The clusters' own dummies have no errors to get right. CR2 can tell whether others have any.
    own_dummies = pinned if pinned is not None and pinned.shape[1] >= min(counts) - 1 else None
    defined = ~rests_on(own_dummies, basis.coef_map[watched].T)
    each = [(s.sum(axis=0) ** 2 / (s**2).sum(axis=0))[defined] for s in shares]
    effective = np.concatenate([counts, *each]).min()
    # Two ways keep the textbook estimator if their clusters have about equal shares.
    enough = FEW_CLUSTERS if len(ways) == 1 else min(FEW_CLUSTERS, 0.75 * min(counts))
    is_few = kind == "CR2" or (kind is None and effective < enough)
    factor = (basis.n - 1) / (max(basis.df_resid, 1) + max(nesting.rank - 1, 0))
    meats = [factor * count / (count - 1) * part for count, part in zip(counts, meats, strict=True)]
    if is_few and len(ways) > 1:
        alone = [clustered(basis, _one_way(rows, role), kind) for role in roles]
        return replace(_both_ways(alone, meats[2]), residuals=residuals)
    if kind == "CR2" or (is_few and affordable):
        if rows.design.absorption and (dummies or not nesting.absorption):
            found = _written_out(basis, nesting.written_out(rows))
        else:
            found = bias_reduced(space, rows, ways[0].sums)
        return replace(found, residuals=residuals)
    if basis.rss and rows.design.absorption and (dummies or len(ways) > 1):
        pinned = _together(pinned, _treated_alone(basis, rows, roles))
    df = max(int(effective) - 1, 1) if is_few else min(counts) - 1
    found = Sandwich("CR1", meats[0], df, (counts[0],))
    if len(ways) > 1:
        found = _both_ways([found, Sandwich("CR1", meats[1], df, (counts[1],))], meats[2])
    return replace(found, pinned=pinned, residuals=residuals, ways=() if kind else found.ways)


def _one_way(rows: Rows, role: str) -> Rows:
    """The same rows, clustered in one of their two ways. The other still drops its missing rows."""
    mask = rows.builder.mask
    names = dict.fromkeys(CLUSTER_ROLES, "unused cluster") | {role: "cluster"}
    mask = replace(mask, roles={names.get(own, own): given for own, given in mask.roles.items()})
    return replace(rows, builder=replace(rows.builder, mask=mask))


def _both_ways(ways: list[Sandwich], intersections: Array) -> Sandwich:
    first, second = (replace(way, residuals=None) for way in ways)
    return Sandwich(
        max(first.kind, second.kind),
        first.meat + second.meat - intersections,
        min(first.df, second.df),
        first.clusters + second.clusters,
        pinned=_together(first.pinned, second.pinned),
        ways=(first, second),
    )


def _together(*pinned: Array | None) -> Array | None:
    found = [each for each in pinned if each is not None]
    return substantial(np.hstack(found)) if found else None


def _written_out(basis: Basis, rows: Rows) -> Sandwich:
    """CR2 from the same model with dummies for the absorbed effects that cross the clusters.

    Those that are nested change nothing in it (Pustejovsky and Tipton, 2018).
    """
    solution = solve(rows)
    wider, rows = solution.basis, solution.rows or rows
    own = wider.coef_map[len(wider.coef) - len(basis.coef) :]
    turn = np.linalg.solve(basis.coef_map[basis.solved], own[basis.solved]).T
    return restricted(clustered(wider, rows, "CR2"), turn)


def _watched(basis: Basis, design: Design) -> Array:
    """The coefficients whose effective number of clusters, 1/Σ(each cluster's share)², is counted.

    The levels of a large factor are there to absorb variation. They are left out of a wide model.
    """
    columns = np.arange(design.width) if design.width <= 100 else design.dense_columns[:-1]
    return np.intersect1d(design.coefficient_of(columns), basis.solved).astype(int)


def _treated_alone(basis: Basis, rows: Rows, roles: list[str]) -> Array:
    """The same directions under effects that cross the clusters, which spread a column over all.

    So the whole columns are tried. Only one that mostly repeats a value can lie in one cluster.
    """
    absorption, shared = rows.design.absorption, rows.source.in_memory
    assert absorption is not None
    means = np.asarray(absorption.shift)[1:] + absorption.means
    units = np.append(basis.total_weight**0.5, np.asarray(absorption.lengths)[:-1])
    head = from_first_rows(rows, lambda block: block.whole_x.values[1:])
    steps = np.abs(np.diff(np.sort(head))) < 1e-9 * units[1:, None] / units[0]
    if steps.size and steps.mean(axis=1).max() < 0.1:
        return np.empty((basis.rank, 0))

    def work(block: Block) -> list[Pile[GroupSums]]:
        x, factors = (
            block.whole_x.by_row(),
            basis.residuals(block.xy) * block.precision * block.repeats,
        )
        return [GroupSums.of(group_keys(block.rows.extras[r], shared), x, factors) for r in roles]

    found, units = [], np.where(units > 0, units, np.inf)
    own = np.eye(len(units)) + np.outer(np.eye(len(units))[0], np.append(0, means[:-1]))
    for pile in rows.reduce(work, add_each, basis.shift):
        sums = pile.whole().sums
        is_many = len(sums) > len(units) + 1
        tried = (
            np.linalg.eigh((sums / units).T @ (sums / units))[1] / units[:, None]
            if is_many
            else own / units
        )
        is_idle = ((sums @ tried) ** 2).sum(axis=0) < DEGENERATE * basis.rss / basis.df_resid
        found.append(basis.root @ tried[:, is_idle])
    return np.hstack(found)


def _within_one_cluster(basis: Basis, meats: list[Array], counts: list[int]) -> Array | None:
    """Directions of θ, as columns, that a single cluster determines, as it does its own dummy.

    Their scores sum to zero in every cluster. With too few clusters that is true of other
    directions too, by chance, and then only the model's own columns are tried.
    """
    found, least = [], DEGENERATE * basis.rss / max(basis.df_resid, 1)
    if not basis.rank:
        return None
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
