"""How much a posterior owes to its priors."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, ndtr

from bayeslin.analysis.regression import Regression
from bayeslin.arrays import Array
from bayeslin.bayesian.exact.integration import integrate
from bayeslin.bayesian.exact.posterior import Exact
from bayeslin.bayesian.mcmc.posterior import sample_posterior
from bayeslin.bayesian.model import Model
from bayeslin.bayesian.posterior import PosteriorInference
from bayeslin.bayesian.simulation import prior_coefficients
from bayeslin.moments.inference import Estimates
from bayeslin.moments.linear_functions import LinearFunctions
from bayeslin.render.numbers import estimate, number, percent

CONFLICT = 0.01
SHOWN_SCALES = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0)


@dataclass(frozen=True)
class Tip:
    """At this multiple of the prior scales, a conclusion about the coefficient changes."""

    coefficient: int
    scale: float
    change: str


@dataclass(frozen=True)
class Sweep:
    scales: Array
    estimates: Estimates  # scales × coefficients
    tips: list[Tip]
    conflicts: list[str]


def sweep(regression: Regression[PosteriorInference], level: float) -> Sweep:
    """Refit with every coefficient prior's scale multiplied alike. Sampling allows fewer refits."""
    posterior, functions = regression.inference, LinearFunctions(regression.basis)
    model, sampling = posterior.model, posterior.sampling
    exact = model.is_conjugate or model.is_point_mass
    finely = exact and model.dimension <= 200
    scales = 2.0 ** np.arange(-10, 10.1, 0.25) if finely else np.array(SHOWN_SCALES)

    def refit(scale: float) -> Estimates:
        widened = model.widened(scale)
        if exact:
            return Exact(widened, sampling).estimate(functions, level)
        again = (
            posterior
            if scale == 1
            else sample_posterior(widened, sampling, regression.solution.rows)
        )
        return again.estimate(functions, level)

    values = np.array([refit(scale) for scale in scales]).transpose(1, 0, 2)
    values[:, :, model.dropped] = np.nan
    estimates = Estimates(*values)
    conflicts = [] if model.is_point_mass else list(_conflicts(posterior))
    return Sweep(scales, estimates, list(_tips(scales, estimates, level)), conflicts)


def _tips(scales: Array, estimates: Estimates, level: float) -> Iterator[Tip]:
    """For each coefficient, the crossing of zero nearest the stated prior, on either side of it."""
    logs, stated = np.log(scales), int(np.flatnonzero(scales == 1)[0])
    value, _, lower, upper = estimates
    margin = np.maximum(lower, -upper)  # positive where the interval leaves out zero
    for j in range(value.shape[1]):
        interval = "include" if margin[stated, j] > 0 else "leave out"
        paths = {f"its {percent(level)} interval comes to {interval} zero": margin[:, j]}
        paths["its estimate changes sign"] = value[:, j]
        for change, path in paths.items():
            crossings = np.flatnonzero(path[:-1] * path[1:] < 0)
            for i in (*crossings[crossings < stated][-1:], *crossings[crossings >= stated][:1]):
                at = logs[i] + (logs[i + 1] - logs[i]) * path[i] / (path[i] - path[i + 1])
                yield Tip(j, float(np.exp(at)), change)


def _conflicts(posterior: PosteriorInference) -> Iterator[str]:
    """Priors under which the least-squares estimate would be a surprise."""
    model, basis = posterior.model, posterior.model.basis
    if not basis.df_resid:
        return
    sigma = (basis.rss / basis.df_resid) ** 0.5
    errors = sigma * np.linalg.norm(basis.coef_map, axis=1)

    def sentence(subject: str) -> str:
        if subject not in model.names:
            return f"The prior on the {subject} conflicts with the data."
        j = model.names.index(subject)
        return (
            f"The prior on {subject} conflicts with the data, which alone put it at "
            f"{estimate(basis.coef[j], errors[j])} (standard error {number(errors[j], 2)})."
        )

    for part in model.gaussians:
        if not part.rows[:, basis.rank :].any():
            spread = np.eye(len(part.rows)) + sigma**2 * part.rows @ part.rows.T
            if chdtrc(len(spread), part.target @ np.linalg.solve(spread, part.target)) < CONFLICT:
                yield sentence(part.subject)
    draws = prior_coefficients(model, posterior.sampling) if model.non_gaussian else np.empty(0)
    for j, prior in model.non_gaussian.items():
        if model.coef_map[j, basis.rank :].any():
            continue
        nearest = np.clip(
            basis.coef[j], getattr(prior, "lower", None), getattr(prior, "upper", None)
        )
        below = ndtr(
            (basis.coef[j] - np.where(np.isnan(draws[:, j]), nearest, draws[:, j])) / errors[j]
        ).mean()
        if 2 * min(below, 1 - below) < CONFLICT:
            yield sentence(model.names[j])
    if _sigma_conflicts(model, sigma):
        yield (
            f"The prior on σ, {model.sigma}, conflicts with the data, which alone put it at "
            f"{number(sigma)}."
        )


def _sigma_conflicts(model: Model, sigma: float) -> bool:
    """Only a σ above the prior's reach counts: every prior on σ is densest at zero."""
    if (typical := model.sigma.typical) is None:
        return False
    middle = np.log(typical)
    prior = integrate(lambda t: model.sigma.log_density(np.exp(t)) + t, middle - 40, middle + 60, 0)
    lowest = np.log(sigma) - 2 / (2 * model.basis.df_resid) ** 0.5
    return bool(prior.cdf(np.array([lowest]))[0] > 1 - CONFLICT / 2)
