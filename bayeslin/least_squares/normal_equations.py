"""Least squares from the normal equations, XᵀX·w = Xᵀy.

This is the path that ordinary data take. X has n rows and p columns, the first of them constant,
and with weights every product is XᵀWX and so on. A design that is singular, ill-conditioned or
without an intercept goes on to `moments.factorising`, which has extended precision behind it.
"""

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from bayeslin.arrays import Array
from bayeslin.moments.basis import Basis
from bayeslin.moments.elimination import keeps_its_digits
from bayeslin.moments.sums import Moments


def solve_normal_equations(moments: Moments) -> Basis | None:
    """Solve by Cholesky's method, or give None where doubles would not keep 12 digits.

    With XᵀX = RᵀR, the effects z solve Rᵀz = Xᵀy, the coefficients solve Rw = z, and the residual
    sum of squares is yᵀy − zᵀz.
    """
    xtx, xty, yty = moments.gram[:-1, :-1], moments.gram[:-1, -1], moments.gram[-1, -1]
    root, is_singular = dpotrf(xtx)
    if is_singular:
        return None
    inverse_root = dtrtri(root)[0]
    effects = xty @ inverse_root
    coef = inverse_root @ effects
    rss = float(yty - effects @ effects)

    # y − Xw are the residuals, so these weights on the columns of [X, y] give them.
    residual_map = np.concatenate([-coef, [1.0]])
    if not (rss > 0 and keeps_its_digits(moments.gram, inverse_root, residual_map / rss**0.5)):
        return None

    # The sums were taken about a shift near the means, which only the intercept has to undo.
    coef[0] += moments.shift @ residual_map
    coef_map = inverse_root.copy()
    coef_map[0] -= moments.shift[:-1] @ inverse_root
    return Basis(
        moments.row_counts,
        moments.shift,
        total_weight=float(xtx[0, 0]),
        root=root,
        whitener=inverse_root,
        effects=effects,
        residual_map=residual_map,
        rss=rss,
        coef=coef,
        coef_map=coef_map,
        constant=(np.arange(len(coef)) == 0) * 1.0,
        aliased=np.empty(0, int),
        aliases=np.empty((len(coef), 0)),
    )


def residual_variance(basis: Basis) -> float:
    """σ² = RSS/(n − p)."""
    return basis.rss / basis.df_resid if basis.df_resid else np.nan


def covariance(basis: Basis) -> Array:
    """σ²(XᵀX)⁻¹, of shape (p, p). `coef_map` is R⁻¹ in the data's own origin."""
    return np.asarray(residual_variance(basis) * (basis.coef_map @ basis.coef_map.T))


def standard_errors(basis: Basis) -> Array:
    """The square roots of that matrix's diagonal, of shape (p,)."""
    variances: Array = residual_variance(basis) * np.vecdot(basis.coef_map, basis.coef_map)
    return np.sqrt(variances)


def unexplained_fraction(basis: Basis) -> float:
    """RSS/TSS, where TSS is the sum of squares of y about its mean. R² is 1 less this."""
    return basis.rss / basis.tss if basis.tss else np.nan


def adjusted_r_squared(basis: Basis) -> float:
    """1 − σ²/var(y)."""
    return 1 - residual_variance(basis) * basis.df_total / (basis.tss or np.nan)
