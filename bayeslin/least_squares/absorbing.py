"""Moments within absorbed effects: the Gram matrix, less its projection on their dummies."""

from dataclasses import replace
from operator import add
from typing import Any

import numpy as np

from bayeslin.arrays import EPSILON, Array
from bayeslin.design.absorption import Absorption
from bayeslin.design.group_sums import GroupSums, add_each
from bayeslin.design.model_spec import Design
from bayeslin.design.products import is_absorbed_key
from bayeslin.design.rounding import WRITTEN_ERROR
from bayeslin.design.rows import Block, Rows
from bayeslin.errors import BayeslinError
from bayeslin.moments.basis import Basis
from bayeslin.moments.factorising import factorise, factorise_surely
from bayeslin.moments.sums import Moments, accumulate, first_shift, summed_block

MOST_CELLS = 500_000_000  # levels × columns
GROWTH_LIMIT = 1e4  # of rounding, from the sums about the means to the coefficients


def solve_within(rows: Rows) -> tuple[Rows, Moments, Basis]:
    """The rows with the effects taken out of their blocks, and least squares on those.

    One pass does, unless the effects and the other columns leave very little of some column.
    """
    design, absorption = rows.design, rows.design.absorption
    assert absorption is not None
    if (levels := sum(each.count for each in absorption.groupings)) * design.width > MOST_CELLS:
        raise BayeslinError(
            f"Each of {levels:,} absorbed levels keeps a sum for each of {design.width:,} columns, "
            f"and the limit is {MOST_CELLS:,} in all. Use fewer terms."
        )
    shift = first_shift(rows)
    total, coefficients, explained = _projected(rows, absorption, shift)
    gram = np.zeros(total.gram.shape)
    gram[0, 0], gram[1:, 1:] = total.gram[0, 0], total.gram[1:, 1:] - explained
    squares, means = total.gram.diagonal()[1:], total.gram[0, 1:] / gram[0, 0]
    lengths = np.sqrt(np.maximum(squares - means**2 * gram[0, 0], 0))
    found = replace(
        absorption, shift=shift, coefficients=coefficients, means=means, lengths=lengths
    )
    rows = rows.absorbing(found)

    def within(moments: Moments) -> Moments:
        between = max(lengths[-1] ** 2 - moments.gram[-1, -1], 0.0)
        counts = replace(total.row_counts, absorbed_df=absorption.crossing.rank)
        return replace(moments, row_counts=replace(counts, absorbed_squares=float(between)))

    moments = within(Moments(gram, None, 0 * shift, total.row_counts))
    basis = factorise(moments, intercept=False)
    if basis and basis.df_resid > 0 and not len(basis.aliased) and basis.rss:
        inverse = basis.residual_map**2 / basis.rss
        inverse[:-1] += np.vecdot(basis.whitener, basis.whitener)
        if (inverse[1:] * squares).max() < GROWTH_LIMIT:
            return rows, moments, basis

    # What the first projection missed is taken out too, and the columns are then summed anew.
    further = _projected(rows, found, None)[1]
    rows = rows.absorbing(
        replace(found, coefficients=tuple(map(add, coefficients, further, strict=True)))
    )
    moments = within(accumulate(rows, 0 * shift, precise=True))
    moments = _allowing_for_rounding(moments, lengths, (shift[1:] + means) * gram[0, 0] ** 0.5)
    basis = factorise_surely(moments, intercept=False)
    if spanned := _spanned_terms(design, basis):
        state = {**design.state, **dict.fromkeys(map(is_absorbed_key, spanned), "")}
        return solve_within(
            replace(rows, builder=replace(rows.builder, design=replace(design, state=state)))
        )
    root = basis.root.copy()
    root[:, basis.column_of(basis.aliased[~basis.aliases.any(axis=0)])] = 0
    return rows, moments, replace(basis, root=root)


def _spanned_terms(design: Design, basis: Basis) -> list[str]:
    """Terms such as treated:C(year), where the effects explain `treated` itself.

    Those need contrasts with their reference level, as if `treated` were a term too.
    """
    found = []
    for product in design.products:
        own = design.coefficient_of(product.start + np.arange(product.width))
        codings = [piece for piece in product.pieces if piece.coding]
        if len(codings) != 1 or codings[0].reduced or len(own) < 2 or own[-1] not in basis.aliased:
            continue
        total = basis.root[:, basis.column_of(own)]
        if np.linalg.norm(total.sum(axis=1)) < 1e-9 * np.linalg.norm(total):
            found.append(product.term)
    return [term for term in found if is_absorbed_key(term) not in design.state]


def _projected(
    rows: Rows, absorption: Absorption, shift: Array | None
) -> tuple[Moments, tuple[Array, ...], Array]:
    """The moments of the blocks, and the regression of their columns on the dummies."""
    common = np.zeros(rows.design.width + 1) if shift is None else shift
    summed = summed_block(rows, common, precise=False)

    def work(block: Block) -> list[Any]:
        values = block.xy.values[1:].T
        codes = absorption.of_rows(block.rows).codes or ()
        return [summed(block), *(GroupSums.of(each, values, block.mass) for each in codes)]

    moments, *piles = rows.reduce(work, add_each, shift, empty=True)
    unit = absorption.weight_unit
    coefficients, explained = absorption.crossing.project(
        [pile.whole().sums * unit for pile in piles], moments.gram.diagonal()[1:] * unit
    )
    return moments, tuple(map(np.ascontiguousarray, coefficients)), explained / unit


def _allowing_for_rounding(moments: Moments, lengths: Array, levels: Array) -> Moments:
    """Columns within the effects carry the rounding of the whole columns that they came from.

    `lengths` are of those about their means, and `levels` of the means themselves.
    """
    given = np.hypot(lengths, levels)
    errors = np.minimum(WRITTEN_ERROR * given, np.maximum(1e-6 * lengths, 2 * EPSILON * given))
    errors[-1] = 2 * EPSILON * given[-1]
    squares = np.diag(np.append(0, np.hypot(errors, 1e-13 * lengths)) ** 2)
    assert moments.rounding is not None
    rounding = replace(moments.rounding, squares=moments.rounding.squares + squares)
    return replace(moments, rounding=rounding)
