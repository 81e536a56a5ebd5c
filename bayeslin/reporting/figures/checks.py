"""Plots that check a fit: its residuals, its priors, and the data that it would produce."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslin.analysis.checks.predictive import replicated
from bayeslin.analysis.checks.suite import as_least_squares
from bayeslin.analysis.checks.sums import residual_sums
from bayeslin.analysis.sample import sample_rows
from bayeslin.arrays import Array
from bayeslin.bayesian.intervals import densities
from bayeslin.bayesian.simulation import prior_coefficients
from bayeslin.errors import BayeslinError
from bayeslin.least_squares.influence import Influence
from bayeslin.moments.linear_functions import LinearFunctions
from bayeslin.render import plots
from bayeslin.render.plots.series import MOST_PANELS
from bayeslin.reporting.figures.lines import Regressions

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def residuals(fits: Regressions, level: float, ax: Any) -> Figure:
    """Of least squares, for a sample of the rows that includes the most extreme."""
    regression = as_least_squares(next(iter(fits.values())))
    if not regression.basis.rss:
        raise BayeslinError("The residuals are all zero, so there is nothing to plot.")
    sums = residual_sums(regression)
    block = sample_rows(
        regression,
        "This plot",
        [row.position for row in sums.influential + sums.outlying + sums.remote],
    )
    influence = Influence(regression.basis, block)
    values = block.plus_offset(LinearFunctions(regression.basis, block.x).value)
    return plots.residuals(values, influence.standardized, influence.leverage, ax)


def prior(fits: Regressions, level: float, ax: Any) -> Figure:
    posterior = list(fits.values())[-1].inference
    model = posterior.model
    # With more terms than panels, those whose priors the user stated come first.
    kept = [
        j
        for j in dict.fromkeys([*model.stated, *range(len(model.names))])
        if j not in model.dropped
    ]
    shown, sampling = sorted(kept[: MOST_PANELS - 1]), posterior.sampling
    before: list[Array] = list(prior_coefficients(model, sampling)[:, shown].T)
    after: list[Array] = list(posterior.coefficient_draws()[:, shown].T)
    if not posterior.is_from_draws and not model.is_point_mass:
        after = list(densities(posterior, shown))
    if model.is_conjugate and len(model.rows) == model.dimension:  # then each prior is normal
        root, z = model.coef_map[shown] @ np.linalg.inv(model.rows), np.linspace(-4, 4, 400)
        each = zip(
            model.basis.coef[shown] + root @ model.target, np.linalg.norm(root, axis=1), strict=True
        )
        before = [np.array([mean + sd * z, np.exp(-(z**2) / 2)]) for mean, sd in each]
    sigmas = np.linspace(0, 5 * (model.sigma.typical or np.nan), 400)
    before.append(np.array([sigmas, np.exp(model.sigma.log_density(sigmas))]))
    exact = posterior.sigma_density()
    after.append(posterior.draws.sigma if exact is None else exact)
    return plots.prior_posterior([*(model.names[j] for j in shown), "σ"], before, after, ax)


def predictive(fits: Regressions, level: float, ax: Any) -> Figure:
    regression = list(fits.values())[-1]
    _, observed, replicates = replicated(regression, 40)
    return plots.predictive(observed, replicates, regression.design.response, ax)
