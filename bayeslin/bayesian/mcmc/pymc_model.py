"""The regression as a PyMC model, in the data's own units. `Posterior.to_pymc` returns it.

    sigma, coef ~ their priors
    mu = X·coef + offset
    y ~ Normal(mu, sigma·exp((Z − Z̄)·noise_scale)/√weights), or Student's t on nu degrees of
    freedom

Group effects add z·b to mu, with b ~ Normal(0, their covariance) for each level. Under AR(1) noise,
each y is normal given the one before it.

The engine samples the same posterior in other coordinates: see `whitened_model`.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms

from bayeslin.arrays import Array
from bayeslin.bayesian import priors
from bayeslin.bayesian.dependent.spreads import Spreads
from bayeslin.bayesian.horseshoe import Horseshoes, horseshoe_precision
from bayeslin.bayesian.mcmc.whitened_model import WhiteningTransform
from bayeslin.bayesian.mcmc.whitening import Whitening
from bayeslin.bayesian.model import Model
from bayeslin.bayesian.noise import NU_LEAST, NU_RATE, NU_SHAPE, scale_columns
from bayeslin.design.rows import Block, Rows
from bayeslin.design.timeline import APART
from bayeslin.moments.autoregression import in_time_order

MOST_OBSERVED_CELLS = 200_000
_POSITIVE = {"default_transform": transforms.log}


def regression(
    model: Model,
    rows: Rows | None,
    labels: dict[str, Any],
    robust: Any = None,
    spreads: Spreads | None = None,
) -> Any:
    """With many rows or none, a Gaussian likelihood is a potential, and no row is read.

    It is one under absorbed effects too, which are integrated out.
    """
    whitening, specification = Whitening.of(model, rows), model.specification
    is_small = (
        model.basis.n * model.dimension <= MOST_OBSERVED_CELLS and not model.basis.absorbed_df
    )
    with pm.Model(coords=labels, model=None) as built:
        sigma = _sigma(model.sigma, whitening.fit.sigma)
        coef = _coef(model, WhiteningTransform(whitening), _horseshoe(model, sigma))
        if robust:  # the estimate under its sandwich covariance, and the residuals for σ
            of_sigma = -model.basis.df_resid * pt.log(sigma) - model.basis.rss / (2 * sigma**2)
            pm.Potential("likelihood", robust.log_likelihood(model.phi(coef), pt) + of_sigma)
            return built
        if rows is None or (specification.is_gaussian and not is_small and not spreads):
            pm.Potential("likelihood", _log_likelihood_from_moments(model, coef, sigma))
            return built

        table = rows.collect(lambda block: _table(model, block), None)
        kept = np.repeat(np.arange(table.shape[1]), table[0].astype(int) if is_small else 1)
        table = table[:, kept]
        (counts, y, offset, weights), x, z = np.split(table, [4, 4 + model.dimension])

        mu = pm.Data("X", x.T, dims=("row", "term")) @ coef
        if rows.design.formula.offsets:
            mu += pm.Data("offset", offset, dims="row")
        if spreads and spreads.factors:
            mu += _group_effects(built, spreads, rows, kept)
        mu = pm.Deterministic("mu", mu, dims="row")
        if spreads and not spreads.factors:
            mu, sigma = _given_the_row_before(rows, y, weights, mu, sigma)

        if (weights != 1).any():
            sigma /= pt.sqrt(pm.Data("weights", weights, dims="row"))
        if (sds := specification.scale_sds) is not None:
            slopes = pm.Normal("noise_scale", 0, 1 / sds, dims="scale_term")
            means = specification.scale_means
            z = pm.Data("Z", z.T + means, dims=("row", "scale_term"))
            sigma *= pt.exp((z - means) @ slopes)
        family, noise = pm.Normal, {"mu": mu, "sigma": sigma}
        if specification.noise == "student":
            family, noise["nu"] = pm.StudentT, _nu()

        y = pm.Data("y_observed", y, dims="row")
        if is_small or (counts == 1).all():
            family("y", **noise, observed=y, shape=mu.shape, dims="row")
        else:  # there are too many rows to repeat each by its count
            pm.Potential("likelihood", counts @ pm.logp(family.dist(**noise), y))
    return built


def _group_effects(built: Any, spreads: Spreads, rows: Rows, kept: Array) -> Any:
    """Each row's z·b. A level's b is a Cholesky factor times standard normals."""
    sds, correlations, total = [], [], 0.0
    for factor, own, to_own in zip(spreads.factors, spreads.priors, spreads.maps, strict=True):
        name, q = factor.grouping.name.replace("/", " "), len(factor.columns)
        built.add_coord(f"{name} level", factor.grouping.texts())
        built.add_coord(f"{name} term", factor.columns)
        scales = pt.stack([_spread(f"scale {j} | {name}", prior) for j, prior in enumerate(own)])
        root = pt.eye(q)
        for at in (np.flatnonzero(factor.sets == label) for label in np.unique(factor.sets)):
            if len(at) > 1:
                ones = pm.HalfNormal.dist(shape=len(at))  # its own spreads are not used
                matrix = pm.LKJCholeskyCov(
                    f"lkj {at[0]} | {name}", n=len(at), eta=1, sd_dist=ones, store_in_trace=False
                )
                root = root[np.ix_(at, at)].set(matrix[0] / matrix[2][:, None])
        root = factor.to_raw @ np.linalg.inv(to_own) @ (scales[:, None] * root)
        dims = (f"{name} level", f"{name} term")
        effects = pm.Normal(f"standard | {name}", dims=dims) @ root.T
        effects = pm.Deterministic(f"effects | {name}", effects, dims=dims)
        codes = pm.Data(f"codes | {name}", rows.collect(factor.codes, None)[kept], dims="row")
        z = pm.Data(
            f"Z | {name}", rows.collect(factor.given_columns, None).T[kept], dims=("row", dims[1])
        )
        total += (z * effects[codes]).sum(axis=1)
        sds.append(sd := pt.sqrt((root**2).sum(axis=1)))
        correlations.append((root @ root.T / sd / sd[:, None])[factor.pairs])
    pm.Deterministic("sd", pt.concatenate(sds), dims="effect")
    if "pair" in built.coords:
        pm.Deterministic("cor", pt.concatenate(correlations), dims="pair")
    return total


def _given_the_row_before(rows: Rows, y: Array, weights: Array, mu: Any, sigma: Any) -> Any:
    """The mean and σ of each row, given the one before it in its series."""
    _, ticks, order = in_time_order(rows, None, lambda block: np.empty((0, len(block))))
    before, gaps = np.empty((2, len(y)), int)
    before[order], gaps[order] = np.roll(order, 1), np.diff(ticks, prepend=ticks[0] - APART)
    link = pm.Uniform("rho", -1, 1) ** np.where(gaps < APART, gaps, 1) * (gaps < APART)
    carried = link * (y - mu)[before] * np.sqrt(weights[before] / weights)
    return mu + carried, sigma * pt.sqrt(1 - link**2)


def _spread(name: str, prior: priors.SigmaPrior) -> Any:
    match prior:
        case priors.Exponential(mean=mean):
            return pm.Exponential(name, scale=mean)
        case priors.HalfNormal(scale):
            return pm.HalfNormal(name, scale)
        case priors.HalfCauchy(scale):
            return pm.HalfCauchy(name, scale)
        case priors.HalfStudentT(df, scale):
            return pm.HalfStudentT(name, df, scale)
    return None


def _sigma(prior: priors.SigmaPrior, start: float) -> Any:
    if (proper := _spread("sigma", prior)) is not None:
        return proper
    return pm.CustomDist(  # flat or 1/σ, neither of which suggests where to start
        "sigma",
        logp=lambda sigma: prior.log_density(sigma, pt),
        support_point=lambda *_: pt.as_tensor(np.float64(start)),
        class_name="PowerLaw",
        **_POSITIVE,
    )


def _nu() -> Any:
    def shifted_gamma(size: Any) -> Any:
        return NU_LEAST + pm.Gamma.dist(NU_SHAPE, np.float64(NU_RATE), size=size)

    above = transforms.Interval(NU_LEAST, None)
    return pm.CustomDist("nu", dist=shifted_gamma, default_transform=above)


def _horseshoe(model: Model, sigma: Any) -> Any:
    """The prior precision of each slope that has a horseshoe, of which there may be none."""
    if not len((shoes := Horseshoes.of(model)).members):
        return np.empty(0)

    def slab_prior(size: Any) -> Any:
        shape = shoes.slab_shape
        return pt.sqrt(pm.InverseGamma.dist(shape, shape * shoes.slab_scale**2, size=size))

    tau = pm.HalfCauchy("tau", shoes.global_scale * sigma, dims="horseshoe")
    slab = pm.CustomDist("slab", dist=slab_prior, dims="horseshoe", **_POSITIVE)
    local = pm.HalfCauchy("local", 1.0, dims="horseshoe_term")
    return horseshoe_precision(shoes.column_sds, tau[shoes.group], local, slab[shoes.group])


def _coef(model: Model, transform: WhiteningTransform, precision: Any) -> Any:
    """One vector for all the coefficients, so that draws of `coef` alone determine `mu`.

    Its prior is a product of independent parts: the Gaussian statement rows·φ ~ N(target, I),
    and each other prior on the coefficients that it was given to.
    """
    options: dict[str, Any] = {"dims": "term", "default_transform": transform}
    if not len(model.rows) and not model.non_gaussian:
        return pm.Flat("coef", **options)
    groups: dict[Any, list[int]] = {}
    for j, prior in model.stated.items():
        if j in model.non_gaussian or isinstance(prior, priors.Flat):
            groups.setdefault(None if isinstance(prior, priors.Horseshoe) else prior, []).append(j)
    own, estimate = [j for group in groups.values() for j in group], model.basis.coef
    # coef = origin + root·(the parts' values, joined)
    root = model.coef_map[model.kept] @ np.linalg.inv(np.vstack([model.rows, model.coef_map[own]]))
    origin = estimate[model.kept] - root[:, len(model.rows) :] @ estimate[own]
    # MvNormal factors the covariance, which squares this condition number.
    if not own and np.linalg.cond(root / np.linalg.norm(root, axis=1, keepdims=True)) < 1e4:
        return pm.MvNormal("coef", origin + root @ model.target, root @ root.T, **options)

    def parts(precision: Any) -> list[Any]:
        stated = (_stated(prior, len(at), precision) for prior, at in groups.items())
        return [pm.Normal.dist(model.target, 1.0), *stated]

    def logp(coef: Any, precision: Any) -> Any:
        each = (coef[np.searchsorted(model.kept, at)] for at in groups.values())
        logs = map(pm.logp, parts(precision), [model.rows @ model.phi(coef), *each], strict=True)
        return sum(log.sum() for log in logs) - np.linalg.slogdet(root)[1]

    return pm.CustomDist(
        "coef",
        precision,
        dist=lambda precision, size: origin + root @ pt.concatenate(parts(precision)),
        logp=logp,
        support_point=lambda _, *inputs: transform.backward(pt.zeros(len(root)), *inputs),
        signature="(h)->(p)",
        class_name="JointPrior",
        **options,
    )


def _stated(prior: priors.Bounded | None, size: int, precision: Any) -> Any:
    """The distribution of `size` coefficients that share a prior. None stands for horseshoes."""
    full = np.ones(size)  # also keeps PyTensor from storing a round number in single precision
    match prior:
        case None:
            return pm.Normal.dist(0, full * precision**-0.5)
        case priors.Normal(mean, sd):
            whole = pm.Normal.dist(mean * full, sd * full)
        case priors.StudentT(df, loc, scale):
            whole = pm.StudentT.dist(df * full, mu=loc * full, sigma=scale * full)
        case priors.Cauchy(loc, scale):
            whole = pm.Cauchy.dist(loc * full, scale * full)
        case priors.Laplace(loc, scale):
            whole = pm.Laplace.dist(loc * full, scale * full)
        case _ if np.isfinite(prior.upper - prior.lower):
            return pm.Uniform.dist(prior.lower * full, prior.upper * full)
        case _ if np.isfinite(prior.lower):
            return prior.lower + pm.HalfFlat.dist(size=size)
        case _ if np.isfinite(prior.upper):
            return prior.upper - pm.HalfFlat.dist(size=size)
        case _:
            return pm.Flat.dist(size=size)
    ends = [end * full if np.isfinite(end) else None for end in (prior.lower, prior.upper)]
    return pm.Truncated.dist(whole, *ends, size=size) if prior.is_bounded else whole


def _log_likelihood_from_moments(model: Model, coef: Any, sigma: Any) -> Any:
    basis = model.basis
    squares = basis.rss + pt.sum(model.phi(coef)[: basis.rank] ** 2)
    constant = (basis.row_counts.log_weights - basis.n_within * np.log(2 * np.pi)) / 2
    return constant - basis.n_within * pt.log(sigma) - squares / (2 * sigma**2)


def _table(model: Model, block: Block) -> Array:
    """A column for each row: its count, y, offset and weight, and then X and Z − Z̄."""
    y, offset = block.plus_offset(block.y), block.plus_offset(np.zeros(len(block)))
    x = block.x.to_array()[model.basis.coefficient_columns]
    z = scale_columns(model.specification, block)
    parts = [block.repeats, y, offset, block.precision, x[model.kept]]
    return np.vstack(parts if z is None else [*parts, z])
