"""Covariances for rows in time order, which allow for heteroskedasticity and autocorrelation."""

from dataclasses import dataclass
from itertools import accumulate
from operator import add
from typing import Any

import numpy as np

from bayeslin.arrays import Array
from bayeslin.design.rows import Block, Rows
from bayeslin.errors import BayeslinError
from bayeslin.least_squares.sandwich import DEGENERATE, Sandwich, ScoreSpace, sum_and_sample
from bayeslin.least_squares.variance_function import Residuals
from bayeslin.moments.basis import Basis

MOST_COSINES = 250  # more would narrow an interval by under 1%
MOST_RESTORED = 100  # columns, past which the fit's share of the scores is taken as even over time


@dataclass(frozen=True)
class _Windows:
    """Σ MMᵀ over each sum M of lags + 1 consecutive scores, and the scores at the two ends."""

    lags: int
    total: Array
    head: Array
    tail: Array

    @classmethod
    def of(cls, scores: Array, lags: int) -> "_Windows":
        running = np.zeros((len(scores), scores.shape[1] + 1))
        np.cumsum(scores, axis=1, out=running[:, 1:])
        sums = running[:, lags + 1 :] - running[:, : -lags - 1]
        tail = scores[:, max(scores.shape[1] - lags, 0) :]
        return cls(lags, sums @ sums.T, scores[:, :lags].copy(), tail.copy())

    def __add__(self, later: "_Windows") -> "_Windows":
        seam = _Windows.of(np.hstack([self.tail, later.head]), self.lags)
        head = self.head if self.head.shape[1] == self.lags else seam.head
        tail = later.tail if later.tail.shape[1] == self.lags else seam.tail
        return _Windows(self.lags, self.total + seam.total + later.total, head, tail)


def newey_west(basis: Basis, rows: Rows, lags: int) -> Sandwich:
    """Σₗ (1 − |l|/(L + 1))·Σₜ sₜsₜ₊ₗᵀ: the mean outer product of windows of L + 1 scores."""
    if lags >= basis.n:
        raise BayeslinError(f"lags={lags} needs more than the {basis.n:,} rows used. Lower it.")
    coordinates, span = ScoreSpace.choose(basis, rows), lags

    def work(block: Block) -> _Windows:
        x, factors = coordinates.of(block), block.precision * basis.residuals(block.xy)
        first, *rest = (_Windows.of(x[at].to_array() * factors[at], span) for at in x.portions())
        return sum(rest, first)

    windows, residuals = sum_and_sample(basis, rows, work, add)
    silence = _Windows.of(np.zeros((len(windows.total), lags)), lags)
    meat = coordinates.finish((silence + windows + silence).total) / (lags + 1)
    return Sandwich("HAC", meat, basis.df_resid, lags=lags, residuals=residuals)


def equally_weighted_cosines(basis: Basis, rows: Rows) -> Sandwich:
    """The mean outer product of the scores' ν lowest cosine transforms, with ν = 0.4·n^⅔.

    Its tests have ν degrees of freedom (Lazarus, Lewis, Stock and Watson, 2018). The scores are
    first prewhitened, and the estimate recoloured, by a first-order autoregression.
    """
    from scipy.fft import dct

    count = max(min(int(0.4 * basis.n ** (2 / 3)), max(MOST_COSINES, 2 * basis.rank)), 1)
    step = -(-basis.n // max(32 * MOST_COSINES, 4 * count))  # slow cosines need only sums of rows
    span = -(-basis.n // (4 * count)) * (len(basis.whitener) <= MOST_RESTORED)
    scores, grams, residuals = _binned(basis, rows, step, span)
    if len(scores) < 3:
        raise BayeslinError('se="HAC" needs at least 3 rows. Use classical errors.')
    # In these axes the scores are uncorrelated at lags 0 and 1, so each has one autocorrelation.
    sizes, axes = np.linalg.eigh(scores.T @ scores)
    kept = sizes > DEGENERATE * sizes[-1]
    sizes, axes = np.sqrt(sizes[kept]), axes[:, kept]
    series = scores @ (axes / sizes)
    lagged = series[1:].T @ series[:-1]
    rho, turn = np.linalg.eigh((lagged + lagged.T) / 2)
    rho = np.clip(rho + (1 + 3 * rho) / len(series), -0.97, 0.97)  # Kendall's correction for bias
    series = series @ turn
    whitened = (series[1:] - rho * series[:-1]) / (1 - rho)
    cosines = dct(whitened, norm="ortho", axis=0)[1 : count + 1] @ turn.T @ (axes * sizes).T
    meat = cosines.T @ cosines * len(scores) / len(cosines)
    meat = meat + _absorbed(basis, grams, count) if span else meat * basis.n / basis.df_resid
    return Sandwich("HAC", meat, len(cosines), residuals=residuals)


def _absorbed(basis: Basis, grams: Array, count: int) -> Array:
    """What fitting took out of the scores' cosines: all of it, for the dummy of a short period.

    That is the mean of MVM, where M is a cosine transform of qqᵀ and V is the covariance of θ. Here
    V gives the slow part of Q the residuals' long-run variance, and the rest their plain variance.
    """
    from scipy.fft import dct

    waves = dct(grams, norm="ortho", axis=0)[: count + 1] * len(grams) ** 0.5
    of_squares, of_rows, of_residuals = waves[1:, 2:, 2:], waves[:, 0, 2:], waves[1:, 0, 1]
    plain = basis.rss / basis.df_resid
    excess = max(np.mean(of_residuals**2) / basis.n - plain, 0)
    covariance = plain * np.eye(basis.rank) + excess * of_rows.T @ of_rows / basis.n
    return np.asarray((of_squares @ covariance @ of_squares).mean(axis=0))


def _runs(values: Array, first: int, length: int) -> Array:
    """Columns, of which the first is row `first`, padded into whole runs: (runs, rows, length)."""
    lead = first % length
    padded = np.zeros((len(values), -(-(lead + values.shape[1]) // length) * length))
    padded[:, lead : lead + values.shape[1]] = values
    return padded.reshape(len(values), -1, length).transpose(1, 0, 2)


def _binned(basis: Basis, rows: Rows, step: int, span: int) -> tuple[Array, Array, Residuals]:
    """Sums over runs of the rows used: of q·e by `step`, and of [1, e, q]'s products by `span`."""
    rows, space, before = rows.positioned(), ScoreSpace.choose(basis, rows), None
    if basis.row_counts.dropped:
        starts, sizes = zip(
            *rows.map(lambda block: (block.rows.chunk.start, len(block)), None), strict=True
        )
        before = dict(zip(starts, accumulate(sizes, initial=0), strict=False))

    def work(block: Block) -> list[tuple[int, Array, Array]]:
        start = block.rows.chunk.start if before is None else before[block.rows.chunk.start]
        x, roots, parts = space.of(block), np.sqrt(block.precision), []
        e = roots * basis.residuals(block.xy)
        for at in x.portions():
            q, first = x[at].to_array(), start + at.start
            q, grams = q if block.weights is None else q * roots[at], np.empty(0)
            edges = np.maximum(np.arange(-(first % step), q.shape[1], step), 0)
            if span:
                runs = _runs(np.vstack([np.ones(q.shape[1]), e[at], q]), first, span)
                grams = runs @ runs.mT
            parts.append((first, np.add.reduceat(q * e[at], edges, axis=1).T, grams))
        return parts

    def gathered(item: int, length: int) -> Array:
        total = np.zeros((-(-basis.n // length), *parts[0][item].shape[1:]))
        for part in parts:
            total[part[0] // length :][: len(part[item])] += part[item]
        return total

    parts: list[Any]
    parts, residuals = sum_and_sample(basis, rows, work, add)
    to_q = np.eye(basis.rank) if space.early else basis.whitener
    wider = np.block([[np.eye(2, 2 + basis.rank)], [np.zeros((len(to_q), 2)), to_q]])
    grams = wider.T @ gathered(2, span) @ wider if span else np.empty(0)
    return gathered(1, step) @ to_q, grams, residuals
