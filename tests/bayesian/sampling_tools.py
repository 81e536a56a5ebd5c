"""Models built below the public interface, and comparisons within Monte Carlo error."""

import numpy as np
import pandas as pd

from bayeslin.bayesian.draws import Sampling
from bayeslin.bayesian.mcmc.posterior import sample_posterior
from bayeslin.bayesian.noise import with_scale
from bayeslin.bayesian.presets import build_model, specify
from bayeslin.design.binding import bind
from bayeslin.design.formula.parser import parse_formula
from bayeslin.least_squares.solving import solve

USUAL = Sampling(1000, 4, 1)


def build(formula, data, priors=None, sigma=None, noise="normal", scale=None, **roles):
    selection = bind(formula, data, roles, also=scale)
    solution, specification = solve(selection.rows()), specify(priors, sigma, noise)
    if scale:
        design = selection.rows(parse_formula(scale)).design
        specification = with_scale(specification, design, solution.rows)
    return build_model(solution.design, solution.basis, specification), solution.rows


def sample(*arguments, sampling=USUAL, **options):
    model, rows = build(*arguments, **options)
    return sample_posterior(model, sampling, rows)


def linear(n, slopes, seed=0, correlation=0.0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(n, len(slopes))) * (1 - correlation) ** 0.5
    x += correlation**0.5 * random.normal(size=(n, 1))
    return pd.DataFrame(x).add_prefix("x").assign(y=1 + x @ slopes + random.normal(size=n))


def parameters(posterior):
    """Draws of the coefficients, σ, ν and γ, in the order of the diagnostics."""
    draws = posterior.draws
    noise = [values for values in (draws.sigma, draws.nu, draws.gamma) if values is not None]
    return np.column_stack([draws.coefficients(posterior.model), *noise])


def assert_moments(posterior, mean, sd, oracle_draws=np.inf):
    """Within 4.5 standard errors, for as many leading parameters as the oracle gives."""
    size, diagnostics = len(mean), posterior.diagnostics
    assert diagnostics.troubles() == []
    draws = parameters(posterior)[:, :size]
    error = np.sqrt(1 / diagnostics.ess_bulk[:size] + 1 / oracle_draws)
    np.testing.assert_array_less(np.abs(draws.mean(axis=0) - mean) / sd, 4.5 * error)
    # Antithetic chains estimate squares with about a third of their draws' worth.
    ess = np.minimum(diagnostics.ess_tail[:size], len(draws) / 3)
    kurtosis = (((draws - mean) / sd) ** 4).mean(axis=0)
    error = np.sqrt((kurtosis - 1) / 4 * (1 / ess + 1 / oracle_draws))
    np.testing.assert_array_less(np.abs(draws.std(axis=0) / sd - 1), 4.5 * error)


def weighted_moments(values, log_weights):
    """The means and sds of the columns, and the effective number of weighted points."""
    weights = np.exp(log_weights - log_weights.max())
    weights /= weights.sum()
    mean = weights @ values
    return mean, np.sqrt(weights @ (values - mean) ** 2), 1 / (weights @ weights)
