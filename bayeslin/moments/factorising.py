"""From moments to a Basis: the solution of the normal equations."""

from dataclasses import replace

import numpy as np
from scipy.linalg.lapack import dpstrf

from bayeslin.arrays import Array
from bayeslin.extended import Extended
from bayeslin.moments.basis import Basis
from bayeslin.moments.elimination import (
    Elimination,
    Tolerance,
    eliminate_in_doubles,
    eliminate_precisely,
    magnitudes,
    relations_among,
)
from bayeslin.moments.sums import Moments

# Taken in order, columns that resemble their neighbours (bumps, spectra) span the rest so badly
# that later ones pass for aliased. The sign is that it takes this large a combination to make one.
WILD_COMBINATION = 1e6

_NONE = np.empty(0, dtype=int)


def factorise(
    moments: Moments, intercept: bool, summing: range = range(0), *, pivot: bool = True
) -> Basis | None:
    """None means that precise moments are needed. Of aliased columns, the later are left out."""
    is_within = bool(moments.row_counts.absorbed_df)  # if so, the effects have taken the constant
    steps = _eliminate(moments, is_within, summing)
    if steps is None:
        return None
    if intercept and len(steps.kept) == len(steps.combinations) - 1:
        return _assemble(moments, steps, intercept, _NONE, np.empty((0, len(steps.combinations))))
    if pivot and _spans_badly(moments, steps):
        return factorise_by_pivots(moments, intercept)
    others, relations = relations_among(moments, steps)
    if not intercept and not is_within and not relations[:, 0].any():
        moments = moments.unshifted()
        if (steps := _eliminate(moments, True, range(0))) is None:
            return None
        others, relations = relations_among(moments, steps)
    return _assemble(moments, steps, intercept, others, relations)


def _spans_badly(moments: Moments, steps: Elimination) -> bool:
    others, lengths = steps.left_out, magnitudes(moments)[0]
    terms, own = np.abs(steps.combinations[others]) @ lengths, lengths[others]
    return bool(((terms > WILD_COMBINATION * own) & (own > 0)).any())


def factorise_surely(moments: Moments, intercept: bool, summing: range = range(0)) -> Basis:
    """For moments that are known to be accurate enough, or are the best to be had."""
    basis = factorise(moments, intercept, summing)
    return basis or factorise_surely(replace(moments, low=moments.extended.low), intercept)


def _eliminate(moments: Moments, origin: bool, summing: range) -> Elimination | None:
    if moments.low is None:
        return eliminate_in_doubles(moments, origin, summing)
    return eliminate_precisely(moments, origin)


def _assemble(
    moments: Moments, steps: Elimination, intercept: bool, others: Array, relations: Array
) -> Basis:
    combinations, low = steps.combinations, steps.response_low
    rank = len(steps.kept)
    kept = slice(rank) if rank == len(combinations) - 1 else steps.kept
    whitener = combinations[kept, :-1].T
    coef, coef_map = -combinations[-1, :-1], whitener.copy()
    coef[0], coef_map[0] = -steps.constants[-1], steps.constants[kept]
    constant: Array | None = np.zeros(len(coef))
    relations = relations[:, :-1]
    if intercept:
        assert constant is not None
        constant[0] = 1
    elif (spanning := np.flatnonzero(relations[:, 0])).size:
        # The fit used a constant in place of the column that completes one. Share it back out.
        constant = -relations[spanning[0], 1:] / relations[spanning[0], 0]
        digits = np.zeros(len(coef) + 2) if low is None else -low
        share = Extended(coef[0], digits[-1]) * Extended.of(constant)
        coef = (Extended(coef[1:], digits[1:-2]) + share).high
        coef_map = coef_map[1:] + np.outer(constant, coef_map[0])
        others = np.delete(others, spanning[0])
        relations = np.delete(relations, spanning[0], axis=0)
        shared = np.outer(relations[:, 0], constant)
        relations = relations[:, 1:] + shared
        relations[np.abs(relations) <= 1e-12 * np.abs(shared)] = 0
    else:
        constant, coef, coef_map, relations = None, coef[1:], coef_map[1:], relations[:, 1:]
    aliased = others if intercept else others - 1
    precise = low is not None
    tolerance = Tolerance(moments) if precise else None
    basis = Basis(
        row_counts=moments.row_counts,
        shift=moments.shift,
        root=steps.root[:, :-1],
        effects=steps.root[:, -1],
        whitener=whitener,
        residual_map=combinations[-1],
        residual_low=None if low is None else low[:-1],
        rss=steps.rss,
        rounding=float(tolerance.in_data(combinations[-1])) if tolerance else 0.0,
        column_errors=tolerance.by_column() if tolerance else None,
        total_weight=float(moments.gram[0, 0]),
        coef=coef,
        coef_map=coef_map,
        constant=constant,
        aliased=aliased,
        aliases=-(np.delete(relations, aliased, axis=1) if len(aliased) else relations).T,
    )
    if tolerance is None:
        return basis
    return basis.with_rss(steps.rss * (steps.rss > tolerance.in_sums(combinations[-1]) ** 2))


def factorise_by_pivots(moments: Moments, intercept: bool) -> Basis:
    """Take the most distinct column first, and so on."""
    gram = moments.gram[:-1, :-1]
    centred = (gram - np.outer(gram[0], gram[0]) / gram[0, 0])[1:, 1:]
    lengths = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))[1:]
    order = dpstrf(centred / np.outer(lengths, lengths), tol=0)[1]  # it counts from 1, as Z does
    basis = factorise(
        replace(moments, low=moments.extended.low).select(order), intercept, pivot=False
    )
    assert basis is not None
    # Put the columns back in their own order.
    of_z = np.argsort([0, *order])
    of_zy = np.append(of_z, len(of_z))
    of_coef = basis.coefficient_of(of_z[basis.coefficient_columns])
    solved, aliased = (np.argsort(of_coef)[at] for at in (basis.solved, basis.aliased))
    return replace(
        basis,
        shift=basis.shift[of_zy],
        root=basis.root[:, of_z],
        whitener=basis.whitener[of_z],
        residual_map=basis.residual_map[of_zy],
        residual_low=None if basis.residual_low is None else basis.residual_low[of_zy],
        column_errors=None if basis.column_errors is None else basis.column_errors[of_zy],
        coef=basis.coef[of_coef],
        coef_map=basis.coef_map[of_coef],
        constant=None if basis.constant is None else basis.constant[of_coef],
        aliased=np.sort(aliased),
        aliases=basis.aliases[np.ix_(np.argsort(solved), np.argsort(aliased))],
    )
