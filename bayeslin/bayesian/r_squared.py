"""A posterior's 1 − R² = N/(S + N), where N = (n − 1)·σ² and S = ‖θ‖² is the line's sum of squares.

Draws of ‖θ‖² would grow with the number of columns, even on pure noise. But an estimate θ + δ has
the squared length E = (√S + δ∥)² + ‖δ⊥‖², where δ∥ is the part of its error that lies along θ. So
that is solved for √S, with a draw's distance from the posterior mean as δ, and with what the mean's
line explains as E. Absorbed effects have flat priors, so each adds an error of variance σ² to δ.
"""

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from bayeslin.arrays import Array
from bayeslin.moments.basis import Basis

_Z, _WEIGHTS = hermegauss(12)


def direction(basis: Basis) -> tuple[Array, float]:
    """The unit vector along the line: its part in θ, and the length of its absorbed part."""
    own = np.append(np.zeros(int(basis.centred)), basis.effects[int(basis.centred) :])
    length = max(basis.tss - basis.rss, 1e-300) ** 0.5
    return own / length, basis.row_counts.absorbed_squares**0.5 / length


def _unexplained(basis: Basis, noise: Array, mean: Array, along: Array, across: Array) -> Array:
    """`mean` is that of θ less least squares, `along` is δ∥, and `across` is ‖δ⊥‖²."""
    left = np.maximum(basis.tss - basis.rss - mean @ mean - across, 0)
    signal = np.maximum(np.sqrt(left) + along, 0) ** 2
    return np.asarray(noise / np.maximum(signal + noise, 1e-300))


def unexplained_draws(basis: Basis, theta: Array, sigma: Array, noise: Array) -> Array:
    """`theta` is (draws, rank), less least squares. `sigma` and N have a value for each draw."""
    errors, (own, absorbed) = theta - (mean := theta.mean(axis=0)), direction(basis)
    along, squares = errors @ own, np.vecdot(errors, errors)
    if basis.absorbed_df:
        random = np.random.default_rng(0)
        error = sigma * random.standard_normal(len(sigma))
        others = 2 * random.standard_gamma((basis.absorbed_df - 1) / 2, len(sigma))
        along, squares = along + absorbed * error, squares + error**2 + sigma**2 * others
    return _unexplained(basis, noise, mean, along, squares - along**2)


def mean_unexplained(
    basis: Basis, sigma: Array, weights: Array, means: Array, variances: Array, own: Array
) -> float:
    """The mean of those draws by quadrature, where θ is a mixture of normals over some σ.

    `means` and `variances` are (len(sigma), rank), in coordinates that are independent given σ, and
    `own` is the `direction` in those. ‖δ⊥‖² is taken as the gamma with its mean and variance, whose
    cube root is nearly normal (Wilson and Hilferty).
    """
    errors, share = means - (mean := weights @ means), direction(basis)[1] ** 2
    centre, spread = errors @ own, variances @ own**2 + share * sigma**2
    size = variances.sum(axis=1) + basis.absorbed_df * sigma**2 - spread
    size = np.maximum(size + np.vecdot(errors, errors) - centre**2, 1e-100 * sigma**2)
    half = (variances / size[:, None]) ** 2 @ (1 - 2 * own**2) + (spread / size) ** 2
    half += (basis.absorbed_df - 2 * share) * (sigma**2 / size) ** 2
    ninth = np.clip(2 * half, 0, 2)[:, None] / 9  # of the gamma's variance over its squared mean
    across = size[:, None] * np.maximum(1 - ninth + ninth**0.5 * _Z, 0) ** 3
    along = centre[:, None] + np.sqrt(spread)[:, None] * _Z
    noise = sigma[:, None, None] ** 2 * max(basis.df_total, 1)
    values = _unexplained(basis, noise, mean, along[:, None], across[..., None])
    return float(weights @ (values @ _WEIGHTS @ _WEIGHTS) / _WEIGHTS.sum() ** 2)
