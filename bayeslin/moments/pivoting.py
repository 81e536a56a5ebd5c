"""A basis for fits that keep every column, as ridge and the pseudo-inverse do.

Taken in their own order, columns that resemble their neighbours (bumps, spectra) span the rest so
badly that later ones pass for aliased. Taking the most distinct column first avoids that.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import qr
from scipy.linalg.lapack import dpstrf

from bayeslin.arrays import Array
from bayeslin.moments.basis import Basis, factorise_surely
from bayeslin.moments.solving import Solution
from bayeslin.moments.sums import Moments
from bayeslin.moments.wide import few_blocks, solve_wide


def pivoted(solution: Solution) -> Solution:
    basis, design = solution.basis, solution.design
    if not len(basis.aliased) or basis.is_tame:
        return solution
    if solution.moments is not None:
        return replace(solution, basis=_from_moments(solution.moments, design.formula.intercept))
    assert solution.rows is not None
    blocks = few_blocks(solution.rows) or []
    return replace(solution, basis=solve_wide(design, blocks, _most_distinct))


def _most_distinct(columns: Array, given_lengths: Array) -> Array:
    """Stopping at √ε balances what is left out against what rounding does to what is kept."""
    lengths = np.linalg.norm(columns, axis=1) + 1e-7 * given_lengths  # rounding is not variation
    triangle, order = qr(columns.T / np.where(lengths > 0, lengths, 1), mode="r", pivoting=True)
    rank = np.count_nonzero(np.abs(triangle.diagonal()) > 1e-8)
    return np.asarray(np.sort(order[:rank]))


def _from_moments(moments: Moments, intercept: bool) -> Basis:
    gram = moments.gram[:-1, :-1]
    centred = (gram - np.outer(gram[0], gram[0]) / gram[0, 0])[1:, 1:]
    lengths = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))[1:]
    order = dpstrf(centred / np.outer(lengths, lengths), tol=0)[1]  # it counts from 1, as Z does
    basis = factorise_surely(moments.select(order), intercept)
    # Put the columns back in their own order.
    of_z = np.argsort([0, *order])
    of_zy, of_coef = np.append(of_z, len(of_z)), of_z[basis.first :] - basis.first
    solved, aliased = (np.argsort(of_coef)[at] for at in (basis.solved, basis.aliased))
    return replace(
        basis,
        shift=basis.shift[of_zy],
        root=basis.root[:, of_z],
        whitener=basis.whitener[of_z],
        residual_map=basis.residual_map[of_zy],
        residual_low=None if basis.residual_low is None else basis.residual_low[of_zy],
        coef=basis.coef[of_coef],
        coef_map=basis.coef_map[of_coef],
        constant=None if basis.constant is None else basis.constant[of_coef],
        aliased=np.sort(aliased),
        aliases=basis.aliases[np.ix_(np.argsort(solved), np.argsort(aliased))],
    )
