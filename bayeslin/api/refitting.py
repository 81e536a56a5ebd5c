"""Cross-validation of a mixed model, which each fold fits anew."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import add
from typing import Any

import numpy as np

from bayeslin.analysis.regression import Regression
from bayeslin.api.dependent import fit_dependent, solve_dependent
from bayeslin.arrays import Array
from bayeslin.design.row_mask import SET_ASIDE, UsableRows
from bayeslin.design.rows import Block, Rows
from bayeslin.least_squares.cross_validation import Scores
from bayeslin.least_squares.folds import Folds
from bayeslin.moments.linear_functions import LinearFunctions


def refitted_scores(rows: Rows, folds: Folds) -> Scores:
    """A held-out row has its group's effect if the other folds hold that group, and else none."""
    whole = fit_dependent(*solve_dependent(rows, False, "drop"))._regression
    unit, dropped = whole.basis.mean_weight, whole.basis.row_counts.dropped
    training = _errors(whole, rows)[:1] / whole.basis.total_weight
    if folds.count is None:  # at the spreads of the whole fit
        losses = whole.inference.held_out(whole.rows(""), False).losses
        counts = rows.collect(lambda block: block.repeats, None) * ~np.isnan(losses)
        mse = np.nan_to_num(losses) @ counts / counts.sum()
        se = np.sqrt(np.nan_to_num(losses - mse) ** 2 @ counts / counts.sum() / (counts.sum() - 1))
        return Scores(
            np.array([mse]), np.array([se]), training, int(np.isnan(losses).sum()), dropped
        )

    def masked(veto: Any) -> Rows:
        mask = replace(rows.builder.mask, veto=(SET_ASIDE, veto))
        return replace(rows, builder=replace(rows.builder, mask=mask))

    sums = []
    for fold in range(int(folds.in_order), folds.count):
        own = masked(
            partial(_is_among, folds, range(fold, folds.count) if folds.in_order else [fold])
        )
        fit = fit_dependent(*solve_dependent(own, False, "drop"))._regression
        others = [f for f in range(folds.count) if f != fold]
        sums.append(_errors(fit, masked(partial(_is_among, folds, others))))
    squares, scored, seen = np.array(sums).T
    by_fold = (squares / np.maximum(scored, 1))[scored > 0]
    mse, se = np.array(
        [[squares.sum() / scored.sum()], [by_fold.std(ddof=1) / len(by_fold) ** 0.5]]
    )
    return Scores(mse / unit, se / unit, training, int((seen - scored).sum()), dropped)


def _is_among(folds: Folds, chosen: Sequence[int], rows: UsableRows) -> Array:
    return np.isin(folds(rows), chosen)


def _errors(fit: Regression[Any], rows: Rows) -> Array:
    """The weighted squared errors, the rows that could be predicted, and all the rows."""
    inference, shift = fit.inference, fit.basis.shift

    def work(block: Block) -> Array:
        errors = block.xy.times(inference.residual_map) - inference.group_effects(block)
        known = LinearFunctions.of_rows(fit.basis, block.x).estimable * block.repeats
        return np.array([errors**2 * block.precision @ known, known.sum(), block.repeats.sum()])

    return np.asarray(rows.reduce(work, add, shift))
