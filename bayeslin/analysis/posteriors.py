"""Figures that only a posterior has, from either engine."""

import numpy as np

from bayeslin.analysis.fitted import Fitted
from bayeslin.arrays import Array
from bayeslin.bayesian.exact.posterior import Exact
from bayeslin.bayesian.mcmc.posterior import Sampled
from bayeslin.moments.targets import Targets


def probability_positive(fitted: Fitted[Exact | Sampled]) -> Array:
    zeros = np.zeros(len(fitted.basis.coef))
    if fitted.inference.model.is_point_mass:
        return fitted.without_dropped((fitted.basis.coef > 0) * 1.0)
    return fitted.without_dropped(
        1 - fitted.inference.probability_below(Targets(fitted.basis), zeros)
    )


def noise_estimates(posterior: Exact | Sampled, level: float) -> dict[str, tuple[float, ...]]:
    """The mean, sd and interval of σ, R², 1 − R², and any parameter of the noise model."""

    def describe(values: Array) -> tuple[float, ...]:
        return values.mean(), values.std(), *np.quantile(values, [(1 - level) / 2, (1 + level) / 2])

    draws, design = posterior.draws, posterior.model.specification.scale_design
    _, sd, lower, upper = describe(draws.fvu(posterior.model))
    rows: dict[str, tuple[float, ...]] = {
        "sigma": posterior.sigma_estimate(level),
        "r2": (1 - posterior.fvu, sd, 1 - upper, 1 - lower),
        "fvu": (posterior.fvu, sd, lower, upper),
    }
    if draws.nu is not None:
        rows["nu"] = describe(draws.nu)
    if draws.gamma is not None and design is not None:
        slopes = zip(design.names[1:], draws.gamma.T, strict=True)
        rows |= {f"log sigma: {name}": describe(values) for name, values in slopes}
    return rows
