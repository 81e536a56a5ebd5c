"""Leave-one-out cross-validation: elpd = Σ log p(yᵢ | y₋ᵢ), with the priors held fixed."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from bayeslin.arrays import Array
from bayeslin.bayesian.draws import Draws
from bayeslin.bayesian.exact.loo import ExactLoo
from bayeslin.bayesian.exact.posterior import Exact
from bayeslin.bayesian.mcmc.posterior import Sampled
from bayeslin.bayesian.noise import Observations
from bayeslin.design.rows import Block, Rows
from bayeslin.errors import BayeslinError, counted
from bayeslin.render.numbers import estimate, number

HIGHEST_K = 0.7
SMOOTH_ALL_UP_TO = 10_000  # rows
LEAST_DRAWS = 100


@dataclass(frozen=True, eq=False, repr=False)
class Loo:
    """`pointwise` has a value for each row used, and a row's count weighs it in the sums.

    `pareto_k` is None if the result is exact. It is NaN for a row whose importance weights were
    so even that they needed no smoothing.
    """

    elpd: float
    se: float
    p: float  # the effective number of parameters; NaN if the model can interpolate its rows
    pointwise: Array
    pareto_k: Array | None

    def __repr__(self) -> str:
        method = "exact" if self.pareto_k is None else "PSIS"
        figures = f"elpd {estimate(self.elpd, self.se)} (se {number(self.se)})"
        size = "" if np.isnan(self.p) else f", {number(self.p)} effective parameters"
        return "\n".join([f"Leave-one-out, {method}: {figures}{size}", *self.troubles()])

    def troubles(self) -> list[str]:
        found = []
        if undefined := int(np.isnan(self.pointwise).sum()):
            found.append(
                f"elpd is undefined: for {counted(undefined, 'row')}, the other rows and a flat "
                "prior leave the prediction improper. Use proper priors, such as the default."
            )
        if self.pareto_k is not None and (high := int((self.pareto_k > HIGHEST_K).sum())):
            found.append(
                f"Pareto k is above {HIGHEST_K} for {counted(high, 'row')} of great influence, so "
                'elpd may be too high. Look at those rows, and for outliers try noise="student".'
            )
        return found


def leave_one_out(posterior: Exact | Sampled, rows: Rows) -> Loo:
    """Exact for a conjugate model, and otherwise by Pareto-smoothed importance sampling."""
    model, pareto_k = posterior.model, None
    if model.is_point_mass:
        raise BayeslinError("The fit is perfect and σ is 0, so no row has a predictive density.")
    if model.is_conjugate:
        exact = posterior if isinstance(posterior, Exact) else Exact(model, posterior.sampling)
        held_out, within, counts = ExactLoo(exact).log_densities(rows)
    else:
        draws = posterior.draws
        if len(draws.sigma) < LEAST_DRAWS:
            raise BayeslinError(f"Leave-one-out needs {LEAST_DRAWS} draws or more. Raise draws=.")

        def on_block(block: Block) -> Array:
            parts = Observations.of(model, block).parts(len(draws.sigma))
            return np.hstack([_importance_sample(part, draws) for part in parts])

        held_out, within, counts, pareto_k = rows.collect(on_block, model.basis.shift)
    elpd = float(counts @ held_out)
    n = model.basis.n
    se = float(np.sqrt(counts @ (held_out - elpd / n) ** 2 * n / max(n - 1, 1)))
    p = float(counts @ within) - elpd if model.basis.df_resid else np.nan
    return Loo(elpd, se, p, held_out, pareto_k)


def _importance_sample(observed: Observations, draws: Draws) -> Array:
    """PSIS, as a (4, rows) array. In a large table, weights that span under e² go unsmoothed."""
    from arviz_stats.base import array_stats

    logs = observed.log_likelihood(draws)
    top = logs.max(axis=1)
    spans = top - logs.min(axis=1)
    uneven = spans > (2 if observed.model.basis.n > SMOOTH_ALL_UP_TO else 1e-9)
    densities, pareto_k = np.exp(logs - top[:, None]), np.full(len(top), np.nan)
    with np.errstate(all="ignore"):
        held_out = top - np.log(np.reciprocal(densities).mean(axis=1))
        if uneven.any():
            log_weights, smoothed_k = array_stats.psislw(logs[uneven])
            pareto_k[uneven] = np.where(np.isnan(smoothed_k), np.inf, smoothed_k)
            held_out[uneven] = logsumexp(log_weights + logs[uneven], axis=1)
    return np.array([held_out, top + np.log(densities.mean(axis=1)), observed.counts, pareto_k])
