"""Leave-one-out densities from draws, by Pareto-smoothed importance sampling."""

import numpy as np
from scipy.special import logsumexp

from bayeslin.arrays import Array
from bayeslin.bayesian.draws import Draws
from bayeslin.bayesian.loo import Loo
from bayeslin.bayesian.model import Model
from bayeslin.bayesian.noise import Observations
from bayeslin.design.rows import Block, Rows
from bayeslin.errors import BayeslinError

SMOOTH_ALL_UP_TO = 10_000  # rows
LEAST_DRAWS = 100


def sampled_loo(model: Model, draws: Draws, rows: Rows) -> Loo:
    if len(draws.sigma) < LEAST_DRAWS:
        raise BayeslinError(f"Leave-one-out needs {LEAST_DRAWS} draws or more. Raise draws=.")

    def on_block(block: Block) -> Array:
        parts = Observations.of(model, block).parts(len(draws.sigma))
        return np.hstack(list(map(of_part, parts)))

    def of_part(part: Observations) -> Array:
        logs, powers = part.log_likelihood(draws), part.sampling_weights[:, None]
        held_out, within, pareto_k = importance_sample(logs, model.basis.n, powers)
        # Absorbed effects are already held out of the likelihood, and each would add its leverage.
        return np.array([held_out, within + part.absorbed, part.counts, pareto_k])

    return Loo.of(model.basis, rows.collect(on_block, model.basis.shift), rows)


def importance_sample(logs: Array, n: int, powers: Array | float = 1.0) -> Array:
    """PSIS on log-likelihoods, as rows × draws: each row's density held out and within, and its k.

    A row is in the posterior to the power of its sampling weight, so that is what it takes out. In
    a large table, importance weights that span under e² go unsmoothed.
    """
    from arviz_stats.base import array_stats

    top = logs.max(axis=1)
    is_weighted = np.any(powers != 1)
    taken = logs * powers if is_weighted else logs
    uneven = np.ptp(taken, axis=1) > (2 if n > SMOOTH_ALL_UP_TO else 1e-9)
    densities, pareto_k = np.exp(logs - top[:, None]), np.full(len(top), np.nan)
    with np.errstate(all="ignore"):
        ratios = densities**-powers if is_weighted else np.reciprocal(densities)
        held_out = top + np.log(np.vecdot(ratios, densities) / ratios.sum(axis=1))
        if uneven.any():
            log_weights, smoothed_k = array_stats.psislw(taken[uneven])
            pareto_k[uneven] = np.where(np.isnan(smoothed_k), np.inf, smoothed_k)
            held_out[uneven] = logsumexp(log_weights + logs[uneven], axis=1)
    return np.array([held_out, top + np.log(densities.mean(axis=1)), pareto_k])
