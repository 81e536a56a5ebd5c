"""Clustered covariances, and the degrees of freedom that few clusters leave."""

from dataclasses import dataclass
from operator import add
from typing import Any

import numpy as np

from bayeslin.arrays import Array
from bayeslin.design.groups import distinct, group_keys, members, scramble
from bayeslin.design.matrix import full
from bayeslin.design.rows import Block, Rows
from bayeslin.errors import BayeslinError
from bayeslin.least_squares.sandwich import FULL_LEVERAGE, Sandwich, ScoreSpace
from bayeslin.moments.basis import Basis
from bayeslin.parallel import add_by_key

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

    Two ways add their own, and take away that of their intersections. With no `kind`, few
    clusters get CR2.
    """
    roles = [role for role in CLUSTER_ROLES if role in rows.builder.mask.roles]
    coordinates, shared = ScoreSpace.choose(basis, rows), rows.source.in_memory

    def work(block: Block) -> list[_Totals]:
        ways = [group_keys(block.rows.extras[role], shared) for role in roles]
        if len(ways) == 2:
            ways.append((scramble(ways[0]) + scramble(scramble(ways[1]))).view(np.int64))
        x = coordinates.of(block).by_row()
        factors = basis.residuals(block.xy) * (1 if block.mass is None else block.mass)
        return [_Totals.of(keys, x, factors) for keys in ways]

    ways = rows.reduce(work, lambda left, right: list(map(add, left, right)), basis.shift)
    counts = [len(way.keys) for way in ways]
    if min(counts) < 2:
        raise BayeslinError(
            "Every row used is in one cluster, and clustered errors compare clusters. Cluster on "
            'a finer grouping, or use se="HC3".'
        )
    affordable = counts[0] * basis.rank**2 <= CR2_CELLS
    if kind == "CR2" and not affordable:
        raise _too_large_for_cr2(basis.rank, counts[0])
    few = len(ways) == 1 and counts[0] < FEW_CLUSTERS
    if kind == "CR2" or (kind is None and few and affordable):
        return _bias_reduced(coordinates, rows, ways[0])
    meat = sum(
        sign * count / (count - 1) * coordinates.finish(way.sums.T @ way.sums)
        for sign, count, way in zip((1, 1, -1), counts, ways, strict=False)
    )
    meat = np.asarray(meat * (basis.n - 1) / max(basis.df_resid, 1))
    return Sandwich("CR1", meat, min(counts) - 1, tuple(counts[:2]))


def _bias_reduced(coordinates: ScoreSpace, rows: Rows, scores: _Totals) -> Sandwich:
    """CR2 (Bell and McCaffrey) puts (I − QₘQₘᵀ)^−½ before the residuals of each cluster m.

    Pushed through Qₘᵀ, that is (I − QₘᵀQₘ)^−½ before its summed scores: rank², not rows².
    """
    basis, shared, keys = coordinates.basis, rows.source.in_memory, scores.keys

    def work(block: Block) -> dict[int, Any]:
        found, places = distinct(group_keys(block.rows.extras["cluster"], shared))
        x, mass = coordinates.of(block), block.mass
        grams = (
            x[at].gram(None if mass is None else mass[at]) for at in members(places, len(found))
        )
        return dict(zip(found.tolist(), grams, strict=True))

    grams = rows.reduce(work, add_by_key, basis.shift)
    values, vectors = np.linalg.eigh([coordinates.finish(grams.pop(key)) for key in keys.tolist()])
    sums = full(scores.sums) if coordinates.early else scores.sums @ basis.whitener
    adjusted = np.matvec(vectors, _inverse_roots(values) * np.vecmat(sums, vectors))
    return Sandwich(
        "CR2", adjusted.T @ adjusted, len(keys) - 1, (len(keys),), spectra=(values, vectors)
    )


def _inverse_roots(values: Array) -> Array:
    return np.asarray(np.where(values < FULL_LEVERAGE, 1 - values, np.inf) ** -0.5)


def _adjusted(spectra: tuple[Array, Array], loadings: Array) -> tuple[Array, Array]:
    """For each cluster, the a and u of Ωₘₙ = [m = n]·aₘ·aₘ − uₘ·uₙ: clusters × rank × targets.

    Ω is the covariance of the clusters' adjusted scores when the noise is independent.
    """
    values, vectors = np.clip(spectra[0], 0, 1)[..., None], spectra[1]
    a = np.sqrt(values) * _inverse_roots(values) * (vectors.mT @ loadings)
    return a, vectors @ (np.sqrt(values) * a)


def satterthwaite_df(spectra: tuple[Array, Array], loadings: Array) -> Array:
    """tr(Ω)²/tr(Ω²) for each target."""
    step = max(1, (1 << 21) // spectra[0].size)
    parts = []
    for start in range(0, max(loadings.shape[1], 1), step):
        a, u = _adjusted(spectra, loadings[:, start : start + step])
        own, shared = (a * a).sum(axis=1), (u * u).sum(axis=1)
        u = np.ascontiguousarray(u.transpose(2, 0, 1))
        cross = u @ u.mT if u.shape[1] < u.shape[2] else u.mT @ u
        squares = (own * (own - 2 * shared)).sum(axis=0) + (cross**2).sum(axis=(1, 2))
        parts.append((own - shared).sum(axis=0) ** 2 / np.where(squares > 0, squares, np.nan))
    return np.concatenate(parts)


def hotelling_df(spectra: tuple[Array, Array], loadings: Array) -> float:
    """The df of the Wishart that matches the CR2 covariance of q targets in total variance.

    This is the approximate Hotelling test (HTZ) of Tipton and Pustejovsky.
    """
    a, u = _adjusted(spectra, loadings)
    standardise = np.linalg.inv(np.linalg.cholesky((a.mT @ a - u.mT @ u).sum(axis=0))).T
    a, u = a @ standardise, u @ standardise
    own, shared = a.mT @ a, u.mT @ u

    def pairs(covariances: Array) -> float:
        return float((covariances**2).sum() + (np.trace(covariances, axis1=1, axis2=2) ** 2).sum())

    variance = pairs(own - shared) - pairs(shared)
    clusters, rank, count = u.shape
    # The same sum over pairs of clusters, arranged along the shorter of the two axes.
    if clusters <= rank:
        for one in u:
            across = one.T @ u
            variance += (across * across.mT).sum() + (np.trace(across, axis1=1, axis2=2) ** 2).sum()
    else:
        for s in range(count):
            across = np.tensordot(u, u[:, :, s], (0, 0)).transpose(1, 0, 2)
            variance += (across * across.mT).sum() + (across**2).sum()
    return count * (count + 1) / variance  # type: ignore[no-any-return]
