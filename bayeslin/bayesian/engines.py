"""From a model to its posterior, by the engine that suits it."""

from dataclasses import replace

from bayeslin.bayesian.draws import Sampling
from bayeslin.bayesian.exact.posterior import Exact
from bayeslin.bayesian.mcmc.posterior import sample_posterior
from bayeslin.bayesian.model import Model, Specification
from bayeslin.bayesian.posterior import PosteriorInference
from bayeslin.design.rows import Rows
from bayeslin.errors import BayeslinError


def fit_posterior(
    model: Model, sampling: Sampling, rows: Rows | None, engine: str = "auto"
) -> PosteriorInference:
    if model.is_point_mass:
        plain = Specification(model.specification.priors, model.specification.sigma)
        return Exact(replace(model, specification=plain), sampling)
    if engine == "exact" and not model.is_conjugate:
        culprit = next(iter(model.non_gaussian.values()), "this noise model")
        raise BayeslinError(
            f"The exact engine takes Gaussian noise and unbounded Normal or flat priors, not "
            f'{culprit}. Use engine="pymc" or "auto".'
        )
    if engine == "pymc" or not model.is_conjugate:
        return sample_posterior(model, sampling, rows)
    return Exact(model, sampling)
