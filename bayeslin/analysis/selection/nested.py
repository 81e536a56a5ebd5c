"""F tests between models that are special cases of each other, whatever their columns."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from scipy.special import fdtrc

from bayeslin.analysis.anova import Line, line_of
from bayeslin.analysis.regression import AnyRegression, Regression
from bayeslin.analysis.selection.same_rows import require_same_rows
from bayeslin.arrays import Array
from bayeslin.design.matrix import Matrix
from bayeslin.errors import BayeslinError
from bayeslin.least_squares.inference import LeastSquares
from bayeslin.moments.dependence import to_standard


def nested(fits: Sequence[Regression[LeastSquares]]) -> Iterator[Line]:
    """Test what each model adds to the one before, all under the covariance of the last."""
    if not require_same_rows({f"model {i + 1}": regression for i, regression in enumerate(fits)}):
        raise BayeslinError("The models have different weights, so there is no F test.")
    largest = fits[-1]
    if len({frozenset(fit.design.formula.absorbed) for fit in fits}) > 1:
        yield from (_by_squares(small, large, largest) for small, large in pairwise(fits))
        return
    if any(small.basis.rank >= large.basis.rank for small, large in pairwise(fits)):
        raise BayeslinError("Neither model adds anything to the other. For those, use rank_models.")
    models = [inside(regression, largest) for regression in fits[:-1]]
    models.append((np.eye(largest.basis.rank), np.zeros(largest.basis.rank)))
    for (inner, before), (outer, after) in pairwise(models):
        within, gained = outer.T @ inner, before - after
        directions = outer @ np.linalg.qr(within, mode="complete").Q[:, inner.shape[1] :]
        stray = np.linalg.norm(gained - directions @ (gained @ directions))
        allowed = 1e-4 * (before @ before + largest.basis.rss) ** 0.5 + largest.basis.rounding
        if not _keeps_lengths(within) or stray > allowed:
            raise not_nested()
        yield line_of(largest.inference, directions, gained @ directions)


def _by_squares(small: AnyRegression, large: AnyRegression, largest: AnyRegression) -> Line:
    """Where the absorbed effects differ, the formulas must show that the models are nested."""
    inner, outer = small.design.formula, large.design.formula
    has_terms = (
        set(small.design.terms) <= set(large.design.terms) and inner.offsets == outer.offsets
    )
    has_effects = all(any(set(a) <= set(b) for b in outer.absorbed) for a in inner.absorbed)
    if not (has_terms and has_effects) or small.design.response != large.design.response:
        raise not_nested()
    if largest.inference.se_kind != "classical":
        raise BayeslinError(
            "Robust errors do not extend to absorbed effects, so only classical ones can test "
            "them. Fit the largest model without se and cluster."
        )
    df, gain = small.basis.df_resid - large.basis.df_resid, small.basis.rss - large.basis.rss
    f = gain / (df * largest.inference.sigma**2 or np.nan)
    return Line(df, gain, f, float(fdtrc(df, largest.basis.df_resid, f)))


def inside(small: AnyRegression, large: AnyRegression) -> tuple[Array, Array]:
    """The smaller model's Q and its residuals, in the coordinates of the larger's Q."""
    inner, outer = small.basis, large.basis
    to_inner = to_standard(inner)
    overlap = np.zeros((inner.rank + 1, len(outer.whitener)))
    for narrow, wide, mass in _in_step(small, large):
        overlap += wide.against(narrow.times(to_inner) * mass)
    coordinates = (overlap @ outer.whitener).T
    within, residuals = coordinates[:, :-1], coordinates[:, -1]
    unexplained = abs(residuals @ residuals - (inner.rss - outer.rss))
    if not _keeps_lengths(within) or unexplained > 1e-6 * inner.rss + outer.rounding**2:
        raise not_nested()
    return within, residuals


def _in_step(small: AnyRegression, large: AnyRegression) -> Iterator[tuple[Matrix, Matrix, Array]]:
    """The same rows as one model's [Z, y] and the other's Z, whose blocks may end elsewhere."""
    narrow_blocks, wide_blocks = (
        regression.rows("Comparing nested models").map(lambda block: block, regression.basis.shift)
        for regression in (small, large)
    )
    narrow = Matrix.dense(np.empty((0, 0)))
    for block in wide_blocks:
        wide, mass = block.x, block.precision * block.repeats
        while len(wide):
            narrow = narrow or next(narrow_blocks).xy
            size = min(len(narrow), len(wide), narrow.portions()[0].stop)
            yield narrow[:size], wide[:size], mass[:size]
            narrow, wide, mass = narrow[size:], wide[size:], mass[size:]


def _keeps_lengths(projected: Array) -> bool:
    """Whether unit vectors lost nothing in a projection, and so lay inside its span."""
    return bool(np.abs(np.vecdot(projected.T, projected.T) - 1).max() <= 1e-6)


def not_nested() -> BayeslinError:
    return BayeslinError(
        "The smaller model is not a special case of the larger, so there is no test. Compare "
        "them with rank_models."
    )
