"""Clustered covariances, and the degrees of freedom that few clusters leave."""

from dataclasses import replace

import numpy as np

from bayeslin.arrays import Array
from bayeslin.design.group_sums import GroupSums, Pile, add_each
from bayeslin.design.groups import group_keys, scramble
from bayeslin.design.model_spec import Design
from bayeslin.design.rows import Block, Rows
from bayeslin.errors import BayeslinError
from bayeslin.least_squares.cr2 import bias_reduced, cluster_roots, restricted
from bayeslin.least_squares.influence import dfbetas_map
from bayeslin.least_squares.nesting import Nesting
from bayeslin.least_squares.sandwich import (
    DEGENERATE,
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
FEW_CLUSTERS = 50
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
    add their own sums, and take away that of their intersections. With no `kind`, one way gets CR2
    if any coefficient rests on few clusters. Two ways then get fewer degrees of freedom, and are
    raised if too much was taken away.
    """
    roles = [role for role in CLUSTER_ROLES if role in rows.builder.mask.roles]
    space, shared = ScoreSpace.choose(basis, rows), rows.source.in_memory
    watched = _watched(basis, rows.design, len(roles)) if kind is None else np.empty(0, int)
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
    shares = [ways.pop().sums for _ in roles if len(watched)][::-1]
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
    if kind == "CR2" and not affordable:
        raise _too_large_for_cr2(width, counts[0])
    affordable &= not dummies or basis.n * width**2 <= CR2_WORK
    meats = [space.finish(way.sums.T @ way.sums) for way in ways]
    pinned = _within_one_cluster(basis, meats[:2], counts)
    defined = ~rests_on(pinned, basis.coef_map[watched].T)
    each = [(s.sum(axis=0) ** 2 / (s**2).sum(axis=0))[defined] for s in shares]
    effective = np.concatenate([counts, *each]).min()
    # Two ways keep the textbook df if their clusters have about equal shares.
    enough = FEW_CLUSTERS if len(ways) == 1 else min(FEW_CLUSTERS, 0.75 * min(counts))
    is_few = kind is None and effective < enough
    if kind == "CR2" or (is_few and affordable and len(ways) == 1):
        if rows.design.absorption and (dummies or not nesting.absorption):
            found = _written_out(basis, nesting.written_out(rows))
        else:
            found = bias_reduced(space, rows, ways[0].sums)
        return replace(found, residuals=residuals)
    if dummies and basis.rss:
        found_too = _treated_alone(basis, rows, roles)
        pinned = substantial(np.hstack([found_too, *([] if pinned is None else [pinned])]))
    factor = (basis.n - 1) / (max(basis.df_resid, 1) + max(nesting.rank - 1, 0))
    meats = [factor * count / (count - 1) * part for count, part in zip(counts, meats, strict=True)]
    df = max(int(effective) - 1, 1) if is_few else min(counts) - 1
    found = Sandwich("CR1", meats[0], df, tuple(counts[:2]), pinned=pinned, residuals=residuals)
    if len(ways) == 1:
        return found
    meat, loadings = meats[0] + meats[1] - meats[2], basis.coef_map[watched].T
    raised = _raised(meat, meats[:2], loadings[:, ~rests_on(pinned, loadings)])
    found = replace(found, meat=meat if raised is None else raised, is_raised=raised is not None)
    few = [j for j, own in enumerate(each) if is_few and own.min(initial=np.inf) < min(counts)]
    if few and sum(counts[j] for j in few) * basis.rank**2 <= CR2_CELLS / 4:
        roots = tuple(cluster_roots(space, rows, roles[j]) for j in few)
        return replace(found, df=min(counts) - 1, roots=roots)
    return found


def _raised(meat: Array, one_way: list[Array], loadings: Array) -> Array | None:
    """A two-way covariance of θ that is no less than either way's own, or None if it will do.

    With few clusters, taking away the intersections' sum can leave next to nothing, by chance.
    MacKinnon, Nielsen and Webb (2024) then use the largest of the three errors. This does the like
    for all functions of the coefficients with these loadings, if one has lost over half of its
    variance. The larger of two matrices A and B is taken as A + (B − A)₊.
    """
    own, *others = (np.vecdot(loadings.T @ each, loadings.T) for each in (meat, *one_way))
    if (2 * own >= np.maximum(*others)).all():
        return None

    def positive_part(matrix: Array) -> Array:
        values, vectors = np.linalg.eigh(matrix)
        return np.asarray(vectors * np.maximum(values, 0) @ vectors.T)

    span = np.linalg.qr(loadings).Q
    both, first, second = (span.T @ each @ span for each in (meat, *one_way))
    larger = first + positive_part(second - first)
    return np.asarray(meat + span @ positive_part(larger - both) @ span.T)


def _written_out(basis: Basis, rows: Rows) -> Sandwich:
    """CR2 from the same model with dummies for the absorbed effects that cross the clusters.

    Those that are nested change nothing in it (Pustejovsky and Tipton, 2018).
    """
    solution = solve(rows)
    wider, rows = solution.basis, solution.rows or rows
    own = wider.coef_map[len(wider.coef) - len(basis.coef) :]
    turn = np.linalg.solve(basis.coef_map[basis.solved], own[basis.solved]).T
    return restricted(clustered(wider, rows, "CR2"), turn)


def _watched(basis: Basis, design: Design, ways: int) -> Array:
    """The coefficients whose effective number of clusters, 1/Σ(each cluster's share)², is counted.

    The levels of a large factor are there to absorb variation. They are left out of a wide model,
    and under two ways, where one df may serve all. So is what their reference level has.
    """
    is_every = design.width <= 100 and ways == 1
    columns = np.arange(design.width) if is_every else design.dense_columns[:-1]
    coded = {q.factor for p in design.products if p.is_coded for q in p.pieces}
    if coded and ways > 1:
        shared = [p.start for p in design.products if coded & {q.factor for q in p.pieces}]
        columns = np.setdiff1d(columns, [0, *shared])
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
