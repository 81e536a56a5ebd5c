"""Whether fits are of the same observations, told from hashes so that no rows are gathered."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bayeslin.analysis.regression import AnyRegression
from bayeslin.arrays import Array
from bayeslin.design.formula.expressions import variables
from bayeslin.design.groups import scramble
from bayeslin.design.row_mask import ANY_CAUSE
from bayeslin.design.rows import Block
from bayeslin.errors import BayeslinError, listed


class _Marks(NamedTuple):
    responses: int  # with their counts
    weights: int  # relative to their mean
    positions: int


def require_same_rows(fits: Mapping[str, AnyRegression]) -> bool:
    """Refuse different responses or rows. Then say whether the weights are the same too."""
    (first, reference), *others = fits.items()
    marks, same_weights = _marks(reference), True
    for name, regression in others:
        if _response_columns(regression) != _response_columns(reference):
            raise BayeslinError(
                f"{first} and {name} have different responses, {reference.design.response} and "
                f"{regression.design.response}, so they cannot be compared."
            )
        own = _marks(regression)
        # Tied responses can hide a different row. In tables of one length, its position shows it.
        moved = _dropped(regression) == _dropped(reference) and own.positions != marks.positions
        if own.responses != marks.responses or moved:
            raise BayeslinError(
                f"{first} and {name} were fitted on different rows ({reference.basis.n:,} and "
                f"{regression.basis.n:,} of them), or in a different order. "
                + (
                    "Give the rows that either lacks a weight of 0, so that they still supply lags,"
                    if regression.design.formula.lags or reference.design.formula.lags
                    else "Drop the rows that either lacks,"
                )
                + " and fit both again."
            )
        same_weights &= own.weights == marks.weights
    return same_weights


def _response_columns(regression: AnyRegression) -> list[str]:
    assert regression.design.formula.response is not None
    return list(variables(regression.design.formula.response))


def _dropped(regression: AnyRegression) -> int:
    return regression.basis.row_counts.dropped.get(ANY_CAUSE, 0)


def _marks(regression: AnyRegression) -> _Marks:
    """Each is a polynomial in 3, modulo 2⁶⁴: it depends on the rows' order, not on the blocks."""
    names, mean_weight = _response_columns(regression), regression.basis.mean_weight

    def work(block: Block) -> tuple[Array, Array]:
        responses = _keys(block.repeats, *(block.rows.columns[name] for name in names))
        weights = _keys((block.precision / mean_weight).astype(np.float32))
        powers = np.cumprod(np.full(len(block), 3, np.uint64))
        return np.array([responses, weights, _keys(block.rows.positions)]) @ powers, powers[-1:]

    def merge(left: tuple[Array, Array], right: tuple[Array, Array]) -> tuple[Array, Array]:
        return left[0] + left[1] * right[0], left[1] * right[1]

    rows = regression.rows("Comparing models").positioned()
    return _Marks(*rows.reduce(work, merge, None)[0].tolist())


def _keys(*columns: Any) -> Array:
    keys = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        keys = scramble(keys + np.asarray(column, dtype=float).view(np.uint64))
    return keys


def require_same_model(fit: AnyRegression, posterior: AnyRegression) -> None:
    """The same terms, and the same sums of squares, which loaded models have too."""
    a, b = fit.design, posterior.design
    if a.names != b.names or a.response != b.response:
        apart = set(a.names) ^ set(b.names) | {a.response} ^ {b.response}
        raise BayeslinError(
            f"The two fits have different terms ({listed(sorted(apart)) or 'in another order'}). "
            "Fit both with one formula, or call compare(formula, data)."
        )
    one, other = fit.basis, posterior.basis
    noise = 1e-6 * np.linalg.norm(one.coef_map, axis=1) * (one.rss + one.rounding**2) ** 0.5
    squares = [basis.rss / basis.mean_weight for basis in (one, other)]
    same = one.n == other.n and math.isclose(*squares, rel_tol=1e-7)
    if not same or (np.abs(one.coef - other.coef) > noise + 1e-8 * np.abs(one.coef)).any():
        raise BayeslinError(
            f"The two fits use different rows or weights ({one.n:,} and {other.n:,} rows). Fit "
            "both on the same data, or call compare(formula, data)."
        )
