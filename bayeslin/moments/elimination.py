"""The Cholesky factor of the moments, column by column, and the columns that add nothing."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from bayeslin.arrays import EPSILON, Array
from bayeslin.design.rounding import WRITTEN_ERROR
from bayeslin.extended import Extended
from bayeslin.moments.sums import Moments

# Doubles keep about 12 digits as long as rounding in the Gram matrix grows by less than this.
# A balanced factor of L levels has a growth of L, so wide designs are allowed 8 for each column.
GROWTH_LIMIT = 1024.0
# The error of precise moments, as a share of the squares summed.
PRECISE_ERROR = 2.0**-90


@dataclass(slots=True)
class Elimination:
    """Z = QR, where Q is an orthonormal basis of the `kept` columns of [1, X] − shift.

    Row j of `combinations` says how to combine columns of Z. For a kept column that gives Q's
    column. For any other, y included, it gives the column's residual on the kept ones before it.
    """

    kept: Array
    root: Array  # R, rank × columns
    combinations: Array
    constants: Array  # each combination's multiple of the constant, once the shift is undone
    rss: float
    response_low: Array | None = None  # further digits of y's combination, then of its constant

    @property
    def left_out(self) -> Array:
        """The columns of X that were not kept."""
        return np.setdiff1d(np.arange(1, len(self.combinations) - 1), self.kept)


def keeps_its_digits(gram: Array, inverse_root: Array, last_column: Array) -> bool:
    """Whether doubles will do. The inverse of G's Cholesky factor is [inverse_root, last_column].

    Rounding in G grows by at most about max G_jj·(G⁻¹)_jj. For a predictor that is its variance
    inflation, and for y, which is last, it is large when R² is near 1.
    """
    inverse_diagonal = last_column**2
    inverse_diagonal[:-1] += np.vecdot(inverse_root, inverse_root)
    return bool((inverse_diagonal * gram.diagonal()).max() < max(GROWTH_LIMIT, 8 * len(gram)))


def eliminate_in_doubles(moments: Moments, origin: bool, summing: range) -> Elimination | None:
    """None if doubles would not do. `origin` leaves out the constant; `summing` sum to 1."""
    gram, size = moments.gram, len(moments.gram)
    diagonal = gram.diagonal()
    used: Array | None = None
    if origin or summing or np.count_nonzero(diagonal) < size:
        used = diagonal > 0
        used[0], used[-1] = not origin, True
        present = [j for j in summing if used[j] or moments.shift[j]]
        used[present[-1:]] = False
        gram = gram[np.ix_(used, used)]
    root, failed = dpotrf(gram)
    if failed:
        return None
    inverse = dtrtri(root)[0]
    if not keeps_its_digits(gram, inverse[:-1, :-1], inverse[:, -1]):
        return None
    residual = root[-1, -1]
    inverse[:, -1] *= residual
    if used is None:
        kept, root, combinations = np.arange(size - 1), root[:-1], inverse.T
    else:
        kept, combinations = np.flatnonzero(used)[:-1], np.eye(size)
        combinations[np.ix_(used, used)] = inverse.T
        if present and moments.gram[present[-1], present[-1]]:
            combinations[present[-1], present] = 1
            combinations[present[-1], 0] = moments.shift[present].sum() - 1
        root = combinations[kept] @ moments.gram
    constants = combinations[:, 0] - combinations @ moments.shift
    return Elimination(kept, root, combinations, constants, float(residual**2))


def magnitudes(moments: Moments) -> tuple[Array, Array]:
    """The length of each column as shifted, and as the user gave it."""
    squares, shift = moments.gram.diagonal(), moments.shift
    given = squares + shift * (2 * moments.gram[0] + shift * squares[0])
    return np.sqrt(np.abs(squares)), np.sqrt(np.abs(given))


class Tolerance:
    """How long a combination of the columns of [1, X, y] can seem, when it is truly zero.

    Each value of the data is rounded to ε of its own size, so no factor of n enters. Rounding
    excuses a millionth of an exact column's variation at most: a timestamp's last digits are real.
    """

    def __init__(self, moments: Moments) -> None:
        self.shifted, self.given = magnitudes(moments)
        self._stored, self._errors = moments.rounding, 2 * EPSILON * self.given
        self._errors[0] = 0
        if stored := self._stored:
            exact = stored.columns[stored.exact]
            self._errors[exact] = np.minimum(self._errors, 1e-6 * self.shifted)[exact]
            self._squares = stored.squares * (moments.gram[0, 0] / stored.weight)

    def in_sums(self, combinations: Array) -> Any:
        return PRECISE_ERROR**0.5 * (np.abs(combinations) @ self.shifted)

    def in_data(self, combinations: Array) -> Any:
        in_doubles = np.abs(combinations) @ self._errors
        if not self._stored:
            return in_doubles
        own = combinations[..., self._stored.columns]
        return np.hypot(in_doubles, np.abs(np.vecdot(own @ self._squares, own)) ** 0.5)

    def for_aliasing(self, combinations: Array, own: Array | int) -> Array:
        """The longest residual that still leaves column `own` aliased.

        Spreadsheets and R write 15 digits, so a total may be off by more than a double's rounding.
        """
        written = np.minimum(WRITTEN_ERROR * self.given[own], 1e-6 * self.shifted[own])
        noise = np.hypot(self.in_sums(combinations), self.in_data(combinations))
        return np.asarray(np.maximum(noise, written))

    def by_column(self) -> Array | None:
        """The length of each column's own error in the data, if any is more than a double's."""
        if not self._stored or not self._squares.any():
            return None
        errors = np.zeros(len(self.given))
        errors[self._stored.columns] = self._squares.diagonal() ** 0.5
        return errors


def eliminate_precisely(moments: Moments, origin: bool) -> Elimination:
    """Row operations in extended precision turn [G | I] into [R | R⁻ᵀ].

    A column is aliased if its residual is no longer than rounding would leave, a test that is
    the same in any units.
    """
    size = len(moments.gram)
    tolerance = Tolerance(moments)
    scale = np.ldexp(1.0, -np.frexp(tolerance.shifted)[1])  # powers of two change no digit
    gram = moments.extended
    table = Extended(
        np.hstack([gram.high * scale * scale[:, None], np.eye(size)]),
        np.hstack([gram.low * scale * scale[:, None], np.zeros((size, size))]),
    )
    kept: list[int] = []

    def reduce_rows(start: int, stop: int) -> None:
        if stop - start > 1:
            middle = (start + stop) // 2
            reduce_rows(start, middle)
            if pivots := [j for j in kept if j >= start]:
                live = slice(middle, size + middle)
                above = table[pivots, live]
                table[middle:stop, live] -= above[:, : stop - middle].T @ above
            reduce_rows(middle, stop)
            return
        combination = table.high[start, size:] * scale / scale[start]
        noise = tolerance.for_aliasing(combination, start) * scale[start]
        counts = moments.row_counts
        room = len(kept) < counts.n - counts.absorbed_df and int(origin) <= start < size - 1
        if room and table.high[start, start] > noise**2:
            table[start] *= table[start, start].inverse_root()
            kept.append(start)

    reduce_rows(0, size)
    unscale = np.where(np.isin(np.arange(size), kept), 1.0, 1 / scale)[:, None] * scale
    combinations = Extended(table.high[:, size:] * unscale, table.low[:, size:] * unscale)
    unshift = np.append(1.0, -moments.shift[1:]) * scale
    constants = (table[:, size:] @ Extended.of(unshift[:, None]))[:, 0]
    row_scale = unscale[:, 0] / scale[0]
    return Elimination(
        kept=np.array(kept, dtype=int),
        root=np.triu(table.high[:, :size])[kept] / scale,
        combinations=combinations.high,
        constants=constants.high * row_scale,
        rss=max(float(table.high[-1, size - 1]), 0.0) / scale[-1] ** 2,
        response_low=np.append(combinations.low[-1], constants.low[-1] * row_scale[-1]),
    )


def relations_among(moments: Moments, steps: Elimination) -> tuple[Array, Array]:
    """The columns not kept, and for each a combination of the unshifted [1, X] that is zero.

    A column takes part only if the relation, refitted without it, would miss by more than noise.
    """
    others = steps.left_out
    relations, whitener = steps.combinations[others], steps.combinations[steps.kept]
    noise = Tolerance(moments).for_aliasing(relations, others)
    relations[np.abs(relations) <= np.outer(noise, np.linalg.norm(whitener, axis=0))] = 0
    if 0 not in steps.kept:
        return others, relations
    means = moments.shift + moments.gram[0] / moments.gram[0, 0]
    relations[:, 0] = 0
    for relation, tolerance in zip(relations, noise, strict=True):
        active = np.flatnonzero(relation)
        constant = -(Extended.of(relation[None, active]) @ Extended.of(means[active, None])).high
        leverage = whitener[1:, active] @ means[active]
        if abs(constant.item()) > tolerance * np.hypot(np.linalg.norm(leverage), whitener[0, 0]):
            relation[0] = constant.item()
        elif np.linalg.norm(leverage) > whitener[0, 0]:
            # Far from the origin, a tiny tilt stands in for a constant.
            relation[active] += (
                constant.item() * (leverage @ whitener[1:, active]) / (leverage @ leverage)
            )
    return others, relations
