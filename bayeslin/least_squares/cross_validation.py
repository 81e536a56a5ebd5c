"""Held-out error of nested sets of columns. Each training fit is a sum of the folds' moments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate as running_sums
from operator import add

import numpy as np

from bayeslin.arrays import Array
from bayeslin.design import limits
from bayeslin.design.group_sums import add_each
from bayeslin.design.groups import members
from bayeslin.design.matrix import Matrix
from bayeslin.design.rounding import Rounding
from bayeslin.design.rows import Block, Rows
from bayeslin.errors import BayeslinError
from bayeslin.least_squares.folds import Folds
from bayeslin.least_squares.sandwich import FULL_LEVERAGE
from bayeslin.moments.basis import Basis
from bayeslin.moments.factorising import factorise
from bayeslin.moments.linear_functions import LinearFunctions
from bayeslin.moments.sums import Moments, RowCounts, accumulate, block_moments, first_shift

FOLD_CELLS = 200_000_000  # folds × columns²


@dataclass(frozen=True)
class Scores:
    """One value for each candidate. `skipped` rows have a level that their training rows lack."""

    mse: Array
    se: Array
    training_mse: Array
    skipped: int
    dropped: Mapping[str, int]


@dataclass(frozen=True)
class _Candidate:
    """A fit on some columns of Z, applied to blocks that hold them all."""

    basis: Basis
    columns: Array  # of [1, X, y]
    shift: Array

    def widened(self, values: Array, width: int) -> Array:
        """A map from the basis' own columns, as one from the block's."""
        wide = np.zeros((width, *values.shape[1:]))
        wide[self.columns[: len(values)]] = values
        if not self.basis.centred:
            wide[0] += self.shift[:width] @ wide
        return wide

    def errors(self, xy: Matrix, leave_out: Array | None) -> Array:
        """Residuals, NaN where the fit cannot predict. With weights to `leave_out`, e/(1 − h)."""
        basis = self.basis
        errors = xy.times(self.widened(basis.residual_map, xy.width))
        if leave_out is not None:
            x, whitener = xy.without_last(), self.widened(basis.whitener, xy.width - 1)
            squares = [(x[at].times(whitener) ** 2).sum(axis=0) for at in x.portions()]
            leverage = leave_out * np.concatenate(squares)
            return np.asarray(errors / np.where(leverage < FULL_LEVERAGE, 1 - leverage, np.nan))
        for at in xy.portions() if len(basis.aliased) else ():
            own = self.columns[:-1]
            z = xy[at].to_array()[own] + (self.shift[own] - basis.shift[:-1])[:, None]
            errors[at][~LinearFunctions.of_rows(basis, Matrix.dense(z)).estimable] = np.nan
        return errors


def held_out_scores(rows: Rows, folds: Folds, column_sets: Sequence[Array]) -> Scores:
    """The se is that of the mean over the folds, or over the rows for leave-one-out."""
    if (width := rows.design.width) > limits.COLUMNS:
        raise rows.design.too_wide(limits.COLUMNS)
    if (folds.count or 1) * width**2 > FOLD_CELLS:
        most = FOLD_CELLS // width**2 - folds.in_order
        raise BayeslinError(
            f"Each fold keeps {width:,}² sums for the model's columns, and the limit is "
            f"{FOLD_CELLS:,} in all. Use folds={most} or fewer."
            if most > 1
            else f"Folds in time order cannot hold the sums of {width:,} columns. Use fewer terms."
        )
    shift = first_shift(rows)
    fits = _train(rows, folds, column_sets, shift, precise=False)
    fits = fits or _train(rows, folds, column_sets, shift, precise=True)
    assert fits is not None
    *trained, whole = fits

    def work(block: Block) -> Array:
        if folds.count is None:
            return _tally(whole, block, slice(None), block.precision)[None]
        parts = members(folds(block.rows), folds.count)[int(folds.in_order) :]
        return np.array([_tally(fit, block, at) for fit, at in zip(trained, parts, strict=True)])

    squares, shares, scored, seen, *second = rows.reduce(work, add, shift).transpose(1, 0, 2)
    skipped = int((seen - scored)[:, 0].sum())
    if scored[:, 0].sum() < 2:
        raise BayeslinError(
            "No held-out row can be predicted from the other rows: the model has too many "
            "coefficients, or a factor's levels each lie within one fold. Use fewer terms."
        )
    mean_weight, n = whole[0].basis.mean_weight, scored.sum(axis=0)
    mse = squares.sum(axis=0) / shares.sum(axis=0)
    if folds.count is None:
        fourths, cross, weights = np.sum(second, axis=1)
        spread = np.maximum(fourths - 2 * mse * cross + mse**2 * weights, 0)
        variance = spread * n / (n - 1) / shares.sum(axis=0) ** 2
    else:
        used = scored[:, 0] > 0
        by_fold = squares[used] / shares[used]
        variance = by_fold.var(axis=0, ddof=1) / len(by_fold) if len(by_fold) > 1 else mse * np.nan
    training = np.array([fit.basis.rss / fit.basis.total_weight for fit in whole])
    dropped = whole[0].basis.row_counts.dropped
    return Scores(mse / mean_weight, np.sqrt(variance) / mean_weight, training, skipped, dropped)


def held_out_error(basis: Basis, rows: Rows) -> tuple[float, int]:
    """The mean squared error of a fit on other rows, and how many it cannot predict."""
    fit = [_Candidate(basis, np.arange(len(basis.shift)), basis.shift)]
    sums = rows.reduce(lambda block: _tally(fit, block, slice(None)), add, basis.shift)
    squares, shares, scored, seen = sums[:4, 0]
    return float(squares / shares / basis.mean_weight) if scored else np.nan, int(seen - scored)


def _tally(
    fits: Sequence[_Candidate], block: Block, at: slice | Array, leave_out: Array | None = None
) -> Array:
    """Sums over the rows that the first fit can predict, with s = we² and the sampling weight v.

    They are Σs, Σv, the rows scored and seen, and for the error of their ratio Σs², Σsv and Σv².
    """
    xy, counts, shares = block.xy[at], block.repeats[at], block.shares[at]
    squares = np.array([fit.errors(xy, leave_out) for fit in fits]) ** 2 * block.precision[at]
    seen, scored = counts.sum(), ~np.isnan(squares[0])
    if not scored.all():
        squares, counts, shares = squares[:, scored], counts[scored], shares[scored]
    first = squares @ counts, shares.sum(), counts.sum(), seen
    second = squares**2 @ counts, squares @ shares, shares @ (shares / counts)
    return np.array(np.broadcast_arrays(*first, *second))


def _train(
    rows: Rows, folds: Folds, column_sets: Sequence[Array], shift: Array, precise: bool
) -> list[list[_Candidate]] | None:
    """Every candidate on each training set, then on all rows. None if doubles will not do."""
    design, fits = rows.design, []
    for moments in _training_moments(rows, folds, shift, precise):
        if not moments.row_counts.n:
            raise BayeslinError("A fold has no rows to train on. Use fewer folds.")
        candidates = []
        for columns in column_sets:
            basis = factorise(moments.select(columns), design.formula.intercept)
            if basis is None:
                return None
            candidates.append(_Candidate(basis, np.array([0, *columns, design.width]), shift))
        fits.append(candidates)
    return fits


def _training_moments(rows: Rows, folds: Folds, shift: Array, precise: bool) -> list[Moments]:
    count, design = folds.count, rows.design
    if count is None:
        return [accumulate(rows, shift, precise=precise)]

    def work(block: Block) -> list[Moments]:
        parts, rounding = [], Rounding.of(design, block) if precise else None
        for fold, at in enumerate(members(folds(block.rows), count)):
            counts = RowCounts(
                int(block.repeats[at].sum()), 0.0, {} if fold else block.rows.dropped
            )
            mass = None if block.mass is None else block.mass[at]
            moments = block_moments(block.xy[at], mass, counts, shift, precise)
            parts.append(replace(moments, rounding=rounding))
        return parts

    parts = rows.reduce(work, add_each, None if precise else shift, empty=True)
    parts = [part.filled() for part in parts]
    before = list(running_sums(parts))
    if folds.in_order:
        return before
    # Taking a fold away from the total would let its responses in, through rounding.
    after = list(running_sums(reversed(parts)))[::-1]
    between = [before[i - 1] + after[i + 1] for i in range(1, count - 1)]
    return [after[1], *between, before[-2], before[-1]]
