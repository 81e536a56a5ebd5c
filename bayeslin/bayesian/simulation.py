"""Draws from the prior, its density, and simulated responses."""

import numpy as np
from scipy.linalg import solve_triangular

from bayeslin.arrays import Array
from bayeslin.bayesian.draws import Draws, Sampling
from bayeslin.bayesian.horseshoe import Horseshoes, horseshoe_precision
from bayeslin.bayesian.model import Model, is_improper
from bayeslin.bayesian.noise import NU_LEAST, NU_RATE, NU_SHAPE, Observations
from bayeslin.bayesian.priors import Bounded, Flat, Normal
from bayeslin.design.rows import Block
from bayeslin.errors import BayeslinError, listed


def replicate(
    model: Model, draws: Draws, block: Block, random: np.random.Generator, noise: bool = True
) -> Array:
    """Simulated responses, as draws × rows, for a block that was read with the basis' shift."""
    parts = Observations.of(model, block).parts(len(draws.sigma))
    empty = np.empty((0, len(draws.sigma)))
    return np.vstack([empty, *(part.simulate(draws, random, noise) for part in parts)]).T


def prior_draws(model: Model, sampling: Sampling) -> Draws:
    """Independent draws from the prior. The rows are needed only for R² under `noise_scale`."""
    if not model.is_proper:
        stated = [model.names[j] for j, prior in model.stated.items() if is_improper(prior)]
        flat = f"{listed(stated) or 'the coefficients'} (flat)" if model.flat_directions else ""
        if model.basis.absorbed_df:
            raise BayeslinError(
                "Absorbed effects have flat priors, so there is no drawing from the prior. Write "
                "the factors as terms, as in C(unit)."
            )
        sigma = "" if model.sigma.typical else f"σ ({model.sigma})"
        raise BayeslinError(
            f"The prior on {listed(filter(None, [flat, sigma]))} is improper, so there is no "
            "drawing from it. State a proper prior, or use the default."
        )
    random, size = np.random.default_rng([sampling.seed, 1]), sampling.draws * sampling.chains
    scale = model.sigma.draw(random, size)
    phi = _draw_phi(model, _stated_draws(model, scale, random), random, size)[0]
    specification, nu, gamma = model.specification, None, None
    if specification.noise == "student":
        nu = NU_LEAST + random.gamma(NU_SHAPE, 1 / NU_RATE, size)
    if (sds := specification.scale_sds) is not None:
        gamma = random.standard_normal((size, len(sds))) / sds
    return Draws(phi, scale, sampling.chains, nu, gamma)


def prior_coefficients(model: Model, sampling: Sampling) -> Array:
    """Draws × coefficients, with NaN for a coefficient whose prior is improper."""
    random, size = np.random.default_rng([sampling.seed, 1]), sampling.draws * sampling.chains
    sigma = model.sigma.draw(random, size) if model.sigma.typical else np.full(size, np.nan)
    stated = _stated_draws(model, sigma, random)
    proper = {j: values for j, values in stated.items() if not np.isnan(values[0])}
    phi, span = _draw_phi(model, proper, random, size)
    coefficients, loadings = Draws(phi, sigma, 1).coefficients(model), model.coef_map
    outside = np.linalg.norm(loadings - loadings @ span @ span.T, axis=1)
    coefficients[:, outside > 1e-7 * np.linalg.norm(loadings, axis=1)] = np.nan
    for j, prior in model.stated.items():
        coefficients[:, j] = np.nan if is_improper(prior) else stated.get(j, coefficients[:, j])
    return coefficients


def _stated_draws(model: Model, sigma: Array, random: np.random.Generator) -> dict[int, Array]:
    """Draws, one for each σ, of every coefficient with a proper prior that is not Gaussian."""
    size, shoes = len(sigma), Horseshoes.of(model)
    groups, members = (size, len(shoes.slab_shape)), (size, len(shoes.members))
    tau = random.standard_cauchy(groups) * shoes.global_scale * sigma[:, None]
    slab = shoes.slab_scale / np.sqrt(random.gamma(shoes.slab_shape, 1 / shoes.slab_shape, groups))
    precision = horseshoe_precision(
        shoes.column_sds, tau[:, shoes.group], random.standard_cauchy(members), slab[:, shoes.group]
    )
    slopes = random.standard_normal(members) / np.sqrt(precision)
    return dict(zip(shoes.members.tolist(), slopes.T, strict=True)) | {
        j: _quantiles(prior, random.random(size))
        for j, prior in model.non_gaussian.items()
        if isinstance(prior, Bounded) and not is_improper(prior)
    }


def _quantiles(prior: Bounded, probabilities: Array) -> Array:
    from scipy import stats

    ends, whole = np.array([prior.lower, prior.upper]), prior.distribution(stats)
    if isinstance(prior, Normal):  # whose tail areas soon underflow
        whole = stats.truncnorm(*(ends - prior.mean) / prior.sd, prior.mean, prior.sd)
    area, inverse = (whole.sf, whole.isf) if whole.cdf(ends[0]) > 0.5 else (whole.cdf, whole.ppf)
    return np.asarray(np.clip(inverse(np.interp(probabilities, [0, 1], area(ends))), *ends))


def _draw_phi(
    model: Model, stated: dict[int, Array], random: np.random.Generator, size: int
) -> tuple[Array, Array]:
    """Draw φ (size, dimension) given these coefficients, with a basis of the proper directions."""
    rows = np.vstack([model.rows, model.coef_map[list(stated)]])
    gaussian = model.target[:, None] + random.standard_normal((len(model.target), size))
    values = np.vstack([gaussian, *(draws - model.basis.coef[j] for j, draws in stated.items())])
    span, root = np.linalg.qr(rows.T)
    return (span @ solve_triangular(root, values, trans="T")).T, span


def log_stated_prior(prior: Bounded, values: Array | float) -> Array:
    """The log-density within the bounds, up to a constant."""
    from scipy import stats

    flat = isinstance(prior, Flat)
    return np.zeros_like(values) if flat else np.asarray(prior.distribution(stats).logpdf(values))


def log_priors(model: Model, draws: Draws) -> dict[str, Array]:
    """Each draw's log prior by variable, up to constants. For a horseshoe, only τ and c count."""
    coefficients, misses = draws.coefficients(model), draws.phi @ model.rows.T - model.target
    logs = {"coef": -0.5 * np.vecdot(misses, misses)}
    for j, prior in model.non_gaussian.items():
        if isinstance(prior, Bounded):
            logs["coef"] += log_stated_prior(prior, coefficients[:, j])
    if not model.is_point_mass:
        logs["sigma"] = model.sigma.log_density(draws.sigma)
    if draws.nu is not None:
        logs["nu"] = (NU_SHAPE - 1) * np.log(draws.nu - NU_LEAST) - NU_RATE * draws.nu
    if draws.gamma is not None:
        logs["noise_scale"] = -0.5 * ((draws.gamma * model.specification.scale_sds) ** 2).sum(1)
    if draws.latent:
        shoes, tau, slab = Horseshoes.of(model), draws.latent["tau"], draws.latent["slab"]
        scale = shoes.global_scale * draws.sigma[:, None]
        logs["tau"] = -(np.log1p((tau / scale) ** 2) + np.log(scale)).sum(axis=1)
        ratio = (shoes.slab_scale / slab) ** 2
        logs["slab"] = ((shoes.slab_shape + 0.5) * np.log(ratio) - shoes.slab_shape * ratio).sum(1)
    return logs
