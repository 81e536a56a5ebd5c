"""Whether several linear functions of the coefficients are clearly not all zero."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from bayeslin.analysis.regression import AnyRegression
from bayeslin.arrays import Array
from bayeslin.reporting.description import LEVEL


class Joint(NamedTuple):
    """What all the coefficients of an interaction say together. A posterior has no `p`."""

    is_clear: bool
    p: float | None


def joint_test(regression: AnyRegression, at: Array, weights: Array | None = None) -> Joint | None:
    """Of the coefficients `at`, or of some sums of them, with a row of `weights` for each sum."""
    fit, basis = regression.inference, regression.basis
    if not len(at) or np.isin(at, basis.aliased).any():
        return None
    if weights is None:
        weights = np.eye(len(at))
    elif np.linalg.matrix_rank(weights / np.abs(weights).max(axis=0)) < len(weights):
        return None
    if wald := getattr(fit, "wald", None):
        loadings = (weights @ basis.coef_map[at]).T
        directions, triangle = np.linalg.qr(loadings)
        p = wald(directions, np.linalg.solve(triangle.T, weights @ basis.coef[at]), loadings).p
        return None if np.isnan(p) else Joint(p < 1 - LEVEL, p)
    if fit.interval_kind != "credible" or not np.isfinite(cov := fit.cov[np.ix_(at, at)]).all():
        return None
    values = weights @ fit.coef[at]
    distance = values @ np.linalg.pinv(weights @ cov @ weights.T, hermitian=True) @ values
    return Joint(chdtrc(len(values), distance) < 1 - LEVEL, None)
