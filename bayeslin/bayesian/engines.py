"""From a model to its posterior, by the engine that suits it."""

from dataclasses import replace

from bayeslin.bayesian.draws import Sampling
from bayeslin.bayesian.exact.posterior import Exact
from bayeslin.bayesian.mcmc.posterior import sample_posterior
from bayeslin.bayesian.model import Model, Specification
from bayeslin.bayesian.posterior import PosteriorInference
from bayeslin.bayesian.robust import RobustPosterior
from bayeslin.design.rows import Rows
from bayeslin.errors import BayeslinError
from bayeslin.least_squares.inference import LeastSquares


def fit_posterior(
    model: Model,
    sampling: Sampling,
    rows: Rows | None,
    engine: str = "auto",
    allowance: LeastSquares | None = None,
) -> PosteriorInference:
    """`allowance` is a least-squares fit. If it has robust errors, the posterior shares them."""
    if model.is_point_mass:
        plain = Specification(model.specification.priors, model.specification.sigma)
        return Exact(replace(model, specification=plain), sampling)
    if engine == "exact" and not model.is_conjugate:
        culprit = next(iter(model.non_gaussian.values()), "this noise model")
        raise BayeslinError(
            f"The exact engine takes Gaussian noise and unbounded Normal or flat priors, not "
            f'{culprit}. Use engine="pymc" or "auto".'
        )
    is_sampled = engine == "pymc" or not model.is_conjugate
    if allowance and allowance.sandwich and model.basis.rss and model.specification.is_gaussian:
        robust = RobustPosterior(model, sampling, allowance)
        return robust.sampled() if is_sampled else robust
    return sample_posterior(model, sampling, rows) if is_sampled else Exact(model, sampling)
