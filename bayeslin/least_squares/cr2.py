"""The bias-reduced clustered covariance, and the degrees of freedom that go with it."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayeslin.arrays import Array
from bayeslin.design.group_sums import adder
from bayeslin.design.groups import distinct, group_keys, members
from bayeslin.design.matrix import full
from bayeslin.design.rows import Block, Rows
from bayeslin.least_squares.sandwich import FULL_LEVERAGE, Sandwich, ScoreSpace, substantial
from bayeslin.parallel import portions

EXACT_WORK = 100_000_000  # clusters × rank × functions, past which small clusters are pooled
LEADING_CLUSTERS = 50
THIN_FROM = 40  # coefficients, past which small clusters are taken one at a time

type Spectra = tuple[Array, Array]


def bias_reduced(space: ScoreSpace, rows: Rows, scores: Any) -> Sandwich:
    """CR2 (Bell and McCaffrey) puts (I − QₘQₘᵀ)^−½ before the residuals of each cluster m.

    Pushed through Qₘᵀ, that is (I − QₘᵀQₘ)^−½ before its summed scores: rank², not rows².
    `scores` has a row of those sums for each cluster, in the order of their keys.
    """
    basis, is_sampled = space.basis, "sampling_weights" in rows.builder.mask.roles
    sums = full(scores) if space.early else scores @ basis.whitener
    count = len(sums)
    if is_sampled:
        grams, plain = _cluster_grams(space, rows, (1, 0, 2))
        values, vectors = np.linalg.eigh(grams[0])
        adjusted, spectra = _under_sampling_weights(grams, np.hstack([plain, sums]))
    else:
        if basis.rank > THIN_FROM and 2 * basis.n < count * basis.rank:
            values, vectors = _thin_spectra(space, rows, count)
        else:
            values, vectors = np.linalg.eigh(_cluster_grams(space, rows, (1,))[0][0])
        added = np.matvec(vectors, (_inverse_roots(values) - 1) * np.vecmat(sums, vectors))
        adjusted, spectra = sums + added, (values, vectors)
    pinned = vectors.mT[values > FULL_LEVERAGE].T
    meat = adjusted.T @ adjusted
    return Sandwich(
        "CR2", meat, count - 1, (count,), pinned=pinned if pinned.size else None, spectra=spectra
    )


def _thin_spectra(space: ScoreSpace, rows: Rows, count: int) -> Spectra:
    """For clusters of fewer rows than the rank, the same from the smaller matrix QₘQₘᵀ.

    The eigenvalues are (clusters, k) and the vectors (clusters, rank, k), filled out with zeros.
    """
    basis, shared = space.basis, rows.source.in_memory

    def work(block: Block) -> tuple[Array, Array]:
        q = block.x.times(basis.whitener) * np.sqrt(block.precision * block.repeats)
        return group_keys(block.rows.extras["cluster"], shared), q.T

    keys, q = map(np.concatenate, zip(*rows.map(work, basis.shift), strict=True))
    clusters = list(members(distinct(keys)[1], count))
    most = min(max(map(len, clusters)), basis.rank)
    values, vectors = np.zeros((count, most)), np.zeros((count, most, basis.rank))
    for m, at in enumerate(clusters):
        own = q[at] if len(at) <= most else np.linalg.qr(q[at], mode="r")
        squares, turn = np.linalg.eigh(own @ own.T)
        kept = squares > 1e-15
        values[m, : kept.sum()] = squares[kept]
        vectors[m, : kept.sum()] = (turn[:, kept] / np.sqrt(squares[kept])).T @ own
    return values, vectors.mT


def _cluster_grams(space: ScoreSpace, rows: Rows, powers: tuple[int, ...]) -> tuple[Array, Array]:
    """With U = Z·whitener, each cluster's UᵀWᵏU for each power k, and its Uᵀe if k can be 0."""
    basis, shared = space.basis, rows.source.in_memory

    def work(block: Block) -> tuple[Array, Array]:
        found, places = distinct(group_keys(block.rows.extras["cluster"], shared))
        x, weights = block.x, np.array([block.precision**k * block.repeats for k in powers])
        residuals = basis.residuals(block.xy) * block.repeats
        sums = np.zeros((len(found), len(powers) * basis.rank + 1, basis.rank))
        for part in x.portions():
            u, own = x[part].times(basis.whitener), places[part]
            left = np.vstack([*(u * w[part] for w in weights), residuals[part]])
            if len(found) * 2000 > len(own) * len(left) * len(u):  # clusters too small to loop over
                summing = adder(own, len(found))
                sums += np.stack([summing @ (left * column).T for column in u], axis=2)
                continue
            for place, at in enumerate(members(own, len(found))):
                sums[place] += left[:, at] @ u[:, at].T
        return found, sums

    def merge(left: Any, right: Any) -> Any:
        at, places = distinct(np.concatenate([left[0], right[0]]))
        sums = np.zeros((len(at), *left[1].shape[1:]))
        sums[places[: len(left[0])]] = left[1]
        sums[places[len(left[0]) :]] += right[1]
        return at, sums

    sums = rows.reduce(work, merge, basis.shift)[1]
    return sums[:, :-1].reshape(len(sums), len(powers), basis.rank, -1).swapaxes(0, 1), sums[:, -1]


def restricted(sandwich: Sandwich, turn: Array) -> Sandwich:
    """For the part of θ along the orthonormal columns of `turn`."""
    assert sandwich.spectra is not None
    pinned = None if sandwich.pinned is None else turn.T @ sandwich.pinned
    meat, spectra = turn.T @ sandwich.meat @ turn, _adjusted(sandwich.spectra, turn)
    return replace(sandwich, meat=meat, spectra=spectra, pinned=substantial(pinned))


def _under_sampling_weights(grams: Array, sums: Array) -> tuple[Array, Spectra]:
    """clubSandwich's default, for noise of one variance: [(I − H)(I − H)ᵀ]ₘ^−½, with H = UUᵀW.

    That block is I + VCVᵀ, where V = [Uₘ, WUₘ] and C = [[UᵀW²U, −I], [−I, 0]]. With VᵀV = RRᵀ, all
    that is needed is (I + RᵀCR)^−½. `sums` holds each cluster's Vᵀe.
    """
    rank, unit = grams.shape[-1], grams[1].sum(axis=0).trace() / grams.shape[-1]
    eye = np.eye(rank)
    middle = np.block([[grams[2].sum(axis=0), -eye], [-eye, 0 * eye]])
    values, vectors = np.linalg.eigh(np.block([[grams[1], grams[0]], [grams[0], grams[2]]]))
    values = np.where(values > 1e-13 * unit, values, 0)
    root = vectors * np.sqrt(values)[:, None]
    shrunk, turn = np.linalg.eigh(-root.mT @ middle @ root)
    to_a = (turn * _inverse_roots(shrunk)[:, None]) @ turn.mT @ root[:, rank:].mT
    inside = np.vecmat(sums, vectors) / np.sqrt(np.where(values > 0, values, np.inf))
    # C is indefinite, so its root is complex. Products of two such factors are real again.
    signed, axes = np.linalg.eigh(-middle)
    return np.vecmat(inside, to_a), (to_a, (axes * np.sqrt(signed + 0j)).T @ root @ to_a)


def _inverse_roots(values: Array) -> Array:
    return np.asarray(np.where(values < FULL_LEVERAGE, 1 - values, np.inf) ** -0.5)


def _adjusted(spectra: Spectra, loadings: Array) -> tuple[Array, Array]:
    """For each cluster, the a and u of Ωₘₙ = [m = n]·aₘ·aₘ − uₘ·uₙ: clusters × rank × targets.

    Ω is the covariance of the clusters' adjusted scores when the noise is independent.
    """
    if spectra[0].ndim == 3:  # the maps to a and u themselves
        return spectra[0] @ loadings, spectra[1] @ loadings
    values, vectors = np.clip(spectra[0], 0, 1)[..., None], spectra[1]
    a = np.sqrt(values) * _inverse_roots(values) * (vectors.mT @ loadings)
    return a, vectors @ (np.sqrt(values) * a)


def satterthwaite_df(spectra: Spectra, loadings: Array) -> Array:
    """tr(Ω)²/tr(Ω²) for each function.

    For very many functions and clusters, all but those of most leverage count as equal.
    """
    count, rest = len(spectra[0]), np.zeros(loadings.shape[1])
    if len(loadings) <= 24 and loadings.shape[1] > 4 * len(loadings) ** 2:
        a, u = _adjusted(spectra, np.eye(len(loadings)))
        if np.abs(a).max(initial=0) < 10:  # a cluster of leverage near 1 would swamp the others
            return _df_by_forms(a, u, loadings)
    if count > 2 * LEADING_CLUSTERS and count * loadings.size > EXACT_WORK:
        a, u = _adjusted(spectra, np.eye(len(loadings)))
        variances = (a.mT @ a - u.mT @ u).real
        order = np.argsort(-np.trace(variances, axis1=1, axis2=2))
        rest = np.vecdot(loadings.T @ variances[order[LEADING_CLUSTERS:]].sum(axis=0), loadings.T)
        spectra = spectra[0][order[:LEADING_CLUSTERS]], spectra[1][order[:LEADING_CLUSTERS]]
    step = max(1, (1 << 21) // (len(spectra[0]) * len(loadings)))
    parts = []
    for at in portions(loadings.shape[1] or 1, step):
        a, u = _adjusted(spectra, loadings[:, at])
        own, shared = (a * a).sum(axis=1), (u * u).sum(axis=1)
        u = np.ascontiguousarray(u.transpose(2, 0, 1))
        cross = u @ u.mT if u.shape[1] < u.shape[2] else u.mT @ u
        squares = (own * (own - 2 * shared)).sum(axis=0) + (cross**2).sum(axis=(1, 2))
        pooled = rest[at]
        squares = squares.real + pooled**2 / max(count - LEADING_CLUSTERS, 1)
        trace = (own - shared).sum(axis=0).real + pooled
        parts.append(trace**2 / np.where(squares > 0, squares, np.nan))
    return np.concatenate(parts)


def _df_by_forms(a: Array, u: Array, loadings: Array) -> Array:
    """The same for many functions ℓ of a few coefficients, at a cost that is free of the clusters.

    With f the products ℓᵢℓⱼ for i ≤ j, tr(Ω) is linear in f, and tr(Ω²) is a quadratic form in it.
    """
    i, j = np.triu_indices(len(loadings))

    def folded(forms: Array) -> Array:
        return np.asarray((forms[..., i, j] + forms[..., j, i] * (i < j)).reshape(-1, len(i)))

    own, shared = folded(a.mT @ a), folded(u.mT @ u)
    short = u.swapaxes(0, 1) if len(u) < u.shape[1] else u  # either gives Σₘₙ(uₘ·uₙ)²
    cross = folded(np.tensordot(short, short, (0, 0)).swapaxes(1, 2))
    form, parts = (own.T @ (own - 2 * shared) + cross.T @ cross).real, []
    for at in portions(loadings.shape[1], (1 << 17) // len(i)):
        f = loadings[i, at] * loadings[j, at]
        squares = np.einsum("km,km->m", form @ f, f)
        parts.append(
            ((own - shared).sum(axis=0).real @ f) ** 2 / np.where(squares > 0, squares, np.nan)
        )
    return np.concatenate(parts)


def hotelling_df(spectra: Spectra, loadings: Array) -> float:
    """The df of the Wishart that matches the CR2 covariance of q targets in total variance.

    This is the approximate Hotelling test (HTZ) of Tipton and Pustejovsky.
    """
    a, u = _adjusted(spectra, loadings)
    standardise = np.linalg.inv(np.linalg.cholesky((a.mT @ a - u.mT @ u).sum(axis=0).real)).T
    a, u = a @ standardise, u @ standardise
    own, shared = a.mT @ a, u.mT @ u

    def pairs(covariances: Array) -> float:
        covariances = covariances.real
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
    return float(count * (count + 1) / np.real(variance))
