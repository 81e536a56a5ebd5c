"""Covariances for rows in time order, which allow for heteroskedasticity and autocorrelation.

In a panel, the scores are first summed within each period, so that the series may be correlated
with each other too (Driscoll and Kraay, 1998).
"""

from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from operator import add

import numpy as np

from bayeslin.arrays import Array
from bayeslin.design.group_sums import GroupSums, Pile, add_each
from bayeslin.design.groups import distinct
from bayeslin.design.matrix import full
from bayeslin.design.rows import Block, Rows
from bayeslin.errors import BayeslinError, counted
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
    def of(cls, scores: Array, lags: int) -> _Windows:
        running = np.zeros((len(scores), scores.shape[1] + 1))
        np.cumsum(scores, axis=1, out=running[:, 1:])
        sums = running[:, lags + 1 :] - running[:, : -lags - 1]
        tail = scores[:, max(scores.shape[1] - lags, 0) :]
        return cls(lags, sums @ sums.T, scores[:, :lags].copy(), tail.copy())

    def __add__(self, later: _Windows) -> _Windows:
        seam = _Windows.of(np.hstack([self.tail, later.head]), self.lags)
        head = self.head if self.head.shape[1] == self.lags else seam.head
        tail = later.tail if later.tail.shape[1] == self.lags else seam.tail
        return _Windows(self.lags, self.total + seam.total + later.total, head, tail)


@dataclass(frozen=True)
class _Periods:
    """Numbers the times of the rows used from 0, with no gaps. With no order, a row is a time."""

    count: int
    times: Array | None = None
    before: dict[int, int] | None = None  # how many rows are used before each block, if not all

    @classmethod
    def of(cls, basis: Basis, rows: Rows) -> _Periods:
        rows = rows.absorbing(None)
        if "order" in rows.builder.mask.roles:
            times = np.unique(
                rows.collect(lambda b: np.unique(np.asarray(b.rows.extras["order"], float)), None)
            )
            return cls(len(times), times)
        if not basis.row_counts.dropped:
            return cls(basis.n)
        found = rows.map(lambda block: (block.rows.chunk.start, len(block)), None)
        starts, sizes = zip(*found, strict=True)
        return cls(basis.n, None, dict(zip(starts, accumulate(sizes, initial=0), strict=False)))

    def __call__(self, block: Block) -> Array:
        if self.times is not None:
            return np.searchsorted(self.times, np.asarray(block.rows.extras["order"], float))
        start = block.rows.chunk.start
        return np.arange(len(block)) + (start if self.before is None else self.before[start])


def newey_west(basis: Basis, rows: Rows, lags: int) -> Sandwich:
    """Σₗ (1 − |l|/(L + 1))·Σₜ sₜsₜ₊ₗᵀ: the mean outer product of windows of L + 1 scores.

    A panel's T periods are also treated as CR1 treats clusters: with T − 1 df, and a factor of
    T/(T − 1)·(n − 1)/(n − rank).
    """
    roles = rows.builder.mask.roles
    periods = _Periods.of(basis, rows) if "order" in roles else _Periods(basis.n)
    if max(lags, "panel" in roles) >= periods.count:
        used = counted(periods.count, "period" if "panel" in roles else "row")
        raise BayeslinError(f"lags={lags} needs more than the {used} used. Lower it.")
    if "order" not in roles:
        meat, residuals = _in_sequence(basis, rows, lags)
        return Sandwich("HAC", meat, basis.df_resid, lags=lags, residuals=residuals)
    scores, _, residuals = _binned(basis, rows, periods, 1, 0)
    meat, count = _Windows.of(np.pad(scores.T, [(0, 0), (lags, lags)]), lags).total, periods.count
    found = Sandwich("HAC", meat / (lags + 1), basis.df_resid, lags=lags, residuals=residuals)
    if "panel" not in roles:
        return found
    factor = count / (count - 1) * (basis.n - 1) / basis.df_resid
    return replace(found, meat=found.meat * factor, df=count - 1, periods=count)


def _in_sequence(basis: Basis, rows: Rows, lags: int) -> tuple[Array, Residuals]:
    """For rows in their own order, which need no more than a window in memory."""
    coordinates, span = ScoreSpace.choose(basis, rows), lags

    def work(block: Block) -> _Windows:
        x, factors = coordinates.of(block), block.precision * basis.residuals(block.xy)
        first, *rest = (_Windows.of(x[at].to_array() * factors[at], span) for at in x.portions())
        return sum(rest, first)

    windows, residuals = sum_and_sample(basis, rows, work, add)
    silence = _Windows.of(np.zeros((len(windows.total), lags)), lags)
    return coordinates.finish((silence + windows + silence).total) / (lags + 1), residuals


def equally_weighted_cosines(basis: Basis, rows: Rows) -> Sandwich:
    """The mean outer product of the scores' ν lowest cosine transforms, with ν = 0.4·n^⅔.

    Its tests have ν degrees of freedom (Lazarus, Lewis, Stock and Watson, 2018). The scores are
    first prewhitened, and the estimate recoloured, by a first-order autoregression.
    """
    from scipy.fft import dct

    periods = _Periods.of(basis, rows := rows.positioned())
    n, is_panel = periods.count, "panel" in rows.builder.mask.roles
    if n < 3:
        unit, remedy = ("periods", "cluster=") if is_panel else ("rows", "classical errors")
        raise BayeslinError(f'se="HAC" needs at least 3 {unit}. Use {remedy}.')
    count = max(min(int(0.4 * n ** (2 / 3)), max(MOST_COSINES, 2 * basis.rank)), 1)
    step = -(-n // max(32 * MOST_COSINES, 4 * count))  # slow cosines need only sums of rows
    span = -(-n // (4 * count)) * (len(basis.whitener) <= MOST_RESTORED)
    scores, grams, residuals = _binned(basis, rows, periods, step, span)
    # In these axes the scores are uncorrelated at lags 0 and 1, so each has one autocorrelation.
    sizes, axes = np.linalg.eigh(scores.T @ scores)
    kept = sizes > DEGENERATE * sizes.max(initial=0)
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
    return Sandwich("HAC", meat, len(cosines), residuals=residuals, periods=n if is_panel else None)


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


def _binned(
    basis: Basis, rows: Rows, periods: _Periods, step: int, span: int
) -> tuple[Array, Array, Residuals]:
    """Sums over runs of periods: of q·e by `step`, and of [1, e, q]'s products by `span`."""
    space = ScoreSpace.choose(basis, rows)

    def work(block: Block) -> list[Pile[GroupSums]]:
        x, roots, at = space.of(block), np.sqrt(block.precision), periods(block)
        e = roots * basis.residuals(block.xy)
        found = [GroupSums.of(at // step, x.by_row(), roots * e)]
        if span:
            runs, places = distinct(at // span)
            columns = np.vstack([np.ones(len(e)), e, x.to_array() * roots])
            if (np.diff(places) < 0).any():
                columns = columns.take(np.argsort(places.astype(np.int16), kind="stable"), axis=1)
            ends = pairwise(accumulate(np.bincount(places).tolist(), initial=0))
            grams = [(own := columns[:, a:b]).dot(own.T).ravel() for a, b in ends]
            found.append(GroupSums.of(runs, np.array(grams)))
        return found

    piles, residuals = sum_and_sample(basis, rows, work, add_each)
    scores, *grams = (full(pile.whole().sums) for pile in piles)
    to_q = np.eye(basis.rank) if space.early else basis.whitener
    wider = np.block([[np.eye(2, 2 + basis.rank)], [np.zeros((len(to_q), 2)), to_q]])
    turned = wider.T @ grams[0].reshape(-1, len(wider), len(wider)) @ wider if span else np.empty(0)
    return scores @ to_q, turned, residuals


def require_time_order(rows: Rows, needing: str) -> None:
    """Without order=, the table's order is taken, unless the model shows that it is not time."""
    if dates := dates_out_of_order(rows):
        raise BayeslinError(
            f"{needing} the rows in time order, and {dates[0]} is out of order. Name the column of "
            f"times, as in order={dates[0]!r}, with panel= for several series. If the rows' own "
            "order is meant, pass order=True."
        )
    absorption = rows.design.absorption
    if absorption and len(absorption.groupings) > 1 and "order" not in rows.builder.mask.roles:
        raise BayeslinError(
            f"{needing} the rows in time order, and effects of {absorption.names} suggest a panel. "
            "Name the column of times as order=, and that of the series as panel=. If the rows "
            "are one series in order, pass order=True."
        )


def dates_out_of_order(rows: Rows) -> list[str]:
    """The model's columns of dates that neither rise nor fall from row to row."""
    names = [name for name, kind in rows.design.kinds.items() if kind == "date"]
    if not names or "order" in rows.builder.mask.roles:
        return []

    def work(block: Block) -> tuple[Array, Array]:
        dates = np.array([block.rows.columns[name] for name in names], float)
        steps = np.diff(dates)
        return dates[:, [0, -1]].T, np.array([(steps > 0).any(axis=1), (steps < 0).any(axis=1)])

    def merge(left: tuple[Array, Array], right: tuple[Array, Array]) -> tuple[Array, Array]:
        seam = right[0][0] - left[0][1]
        return np.array([left[0][0], right[0][1]]), left[1] | right[1] | [seam > 0, seam < 0]

    return np.array(names)[rows.absorbing(None).reduce(work, merge, None)[1].all(axis=0)].tolist()  # type: ignore[no-any-return]
