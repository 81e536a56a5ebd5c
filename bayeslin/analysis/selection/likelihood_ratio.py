"""Likelihood-ratio tests between nested models, of which the larger has dependent rows."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import comb
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from bayeslin.analysis.regression import Regression
from bayeslin.analysis.selection.nested import inside, not_nested
from bayeslin.analysis.selection.same_rows import require_same_rows
from bayeslin.errors import BayeslinError
from bayeslin.least_squares.inference import LeastSquares
from bayeslin.least_squares.reml import Criterion, optimise


class Ratio(NamedTuple):
    df: int
    chi2: float
    p: float
    method: str


def likelihood_ratios(fits: Sequence[Regression[LeastSquares]]) -> Iterator[Ratio]:
    """REML's criterion compares only models of the same columns, so any others are refitted by ML.

    A spread that the smaller model lacks is at the edge of its range. With c of those, the
    statistic is a binomial mixture of χ² on df − c to df degrees of freedom (Stram and Lee, 1994).
    """
    if not require_same_rows({f"model {i + 1}": fit for i, fit in enumerate(fits)}):
        raise BayeslinError("The models have different weights, so their likelihoods differ.")
    if any(fit.inference.sandwich or fit.design.absorption for fit in fits):
        raise BayeslinError("A likelihood ratio takes no robust errors and no absorbed effects.")
    for small, large in pairwise(fits):
        inner, outer = (_parameters(fit.inference) for fit in (small, large))
        df = large.inference.parameters - small.inference.parameters
        if not df:
            raise BayeslinError("Neither model adds anything to the other. Use rank_models.")
        if not inner.keys() <= outer.keys() or small.basis.rank > large.basis.rank:
            raise not_nested()
        inside(small, large)
        same_columns = small.basis.rank == large.basis.rank
        restricted = same_columns and all(
            getattr(f.inference, "restricted", True) for f in (small, large)
        )
        chi2 = max(
            _deviance(small.inference, restricted) - _deviance(large.inference, restricted), 0
        )
        edges = sum(is_spread for name, is_spread in outer.items() if name not in inner)
        tails = [chdtrc(k, chi2) if k else float(chi2 < 1e-8) for k in range(df - edges, df + 1)]
        p = sum(comb(edges, i) * tail for i, tail in enumerate(tails)) / 2**edges
        yield Ratio(df, chi2, p, "reml" if restricted else "ml")


def _parameters(fit: LeastSquares) -> dict[object, bool]:
    """Each parameter, however its columns and its grouping are ordered, and whether it is an sd."""
    if not (dependence := fit.dependence):
        return {}
    found: dict[object, bool] = {} if dependence.factors else dict.fromkeys(dependence.names, False)
    for factor in dependence.factors:
        for i, j in zip(*np.nonzero(factor.sets == factor.sets[:, None]), strict=True):
            columns = frozenset((factor.columns[i], factor.columns[j]))
            found[frozenset(factor.grouping.names), columns] = bool(i == j)
    return found


def _deviance(fit: LeastSquares, restricted: bool) -> float:
    """Minus twice the log-likelihood. REML's is of orthonormal columns, whatever their coding."""
    basis, df = fit.basis, fit.basis.df_resid if restricted else fit.basis.n
    if not fit.dependence:
        return float(df * (1 + np.log(basis.rss / df)))
    criterion = Criterion(basis, fit.dependence, restricted)
    is_fitted = getattr(fit, "restricted", None) == restricted
    value = -2 * fit.loglik if is_fitted else optimise(criterion).found.value[0]
    return float(value - criterion.constant)
