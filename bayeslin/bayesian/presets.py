"""Turn the `priors=` and `sigma=` that the user wrote into a Model."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from bayeslin.arrays import Array
from bayeslin.bayesian.model import MEAN_RESPONSE, Earlier, Gaussian, Model, Specification
from bayeslin.bayesian.priors import (
    JZS,
    R2,
    Bounded,
    CoefficientPrior,
    Exponential,
    Flat,
    Horseshoe,
    Normal,
    PowerLaw,
    SigmaPrior,
)
from bayeslin.design.model_spec import Design
from bayeslin.errors import BayeslinError, listed, require_choice, unknown
from bayeslin.moments.basis import Basis
from bayeslin.render.numbers import estimate, number

WIDTH = 2.5  # of the preset priors, in standard deviations of y
MOST_COEFFICIENTS = 5_000


def specify(priors: Any, sigma: Any, noise: str) -> Specification:
    """Check the options before any row is read."""
    if isinstance(priors, str):
        require_choice("priors", priors, ("weak", "reference", "independent", "jzs"))
        priors = {"*": JZS()} if priors == "jzs" else priors
    elif isinstance(priors, Earlier | JZS | R2):
        priors = {"*": priors}
    elif priors is not None:
        priors = dict(priors) if isinstance(priors, Mapping) else {"*": priors}
        for key, prior in priors.items():
            if isinstance(prior, JZS | R2) and list(priors) != ["*"]:
                raise BayeslinError(f"{prior} is for all the slopes. Give it alone, as priors=.")
            if not isinstance(prior, Bounded | Horseshoe | JZS | R2):
                raise BayeslinError(
                    f"{prior!r}, given for {key!r}, is not a prior for a coefficient. Use "
                    "bl.Normal, bl.StudentT, bl.Cauchy, bl.Laplace, bl.Flat or bl.Horseshoe; "
                    "σ's prior goes in sigma=."
                )
    sigma = PowerLaw(flat=True) if sigma == Flat() else sigma
    if not isinstance(sigma, SigmaPrior | None):
        raise BayeslinError(
            f"sigma={sigma!r} is not a prior for σ. Use bl.Exponential, bl.HalfNormal, "
            "bl.HalfCauchy, bl.HalfStudentT, or bl.Flat() without bounds."
        )
    return Specification(priors, sigma, noise)


def build_model(design: Design, basis: Basis, specification: Specification) -> Model:
    priors, notes = specification.priors, []
    preset = priors if isinstance(priors, str) else "weak"
    if isinstance(priors, Mapping) and isinstance(earlier := priors.get("*"), Earlier):
        return _after(earlier, design, basis, specification)
    if specification.scaled:
        return _scaled(design, basis, specification)
    stated = _match(priors, design) if isinstance(priors, Mapping) else {}
    if not basis.df_resid and not isinstance(priors, str):
        preset = "independent"
        if len(stated) < len(basis.coef) - design.formula.intercept:
            notes.append(
                "There are no more rows than coefficients, so the default prior is "
                '"independent", which regularises. The estimates lean on it.'
            )
    freedom = max(basis.n_within - basis.centred, 1) * basis.mean_weight
    response_sd = float(np.sqrt(basis.within_tss / freedom))
    column_sds = basis.column_lengths[basis.coefficient_columns] / np.sqrt(freedom)
    needs_scale = preset != "reference" and not (
        len(stated) == len(basis.coef) and specification.sigma
    )
    if not response_sd and not basis.perfect and needs_scale:
        raise BayeslinError(
            f"{design.response} does not vary over the {basis.n} row(s) used, so the default "
            "priors have no scale. Add rows, or state a prior for every coefficient and for sigma."
        )
    response_sd = response_sd or 1.0
    wanted = np.isin(basis.aliased, list(stated))
    if preset == "independent":
        wanted |= column_sds[basis.aliased] > 0
    free = np.flatnonzero(wanted & (not basis.perfect))
    dropped = set(np.delete(basis.aliased, free).tolist())
    stated = {j: prior for j, prior in stated.items() if j not in dropped}
    default = Exponential(mean=response_sd * basis.mean_weight**0.5)
    sigma = specification.sigma or (PowerLaw() if preset == "reference" else default)
    model = Model(
        basis, design.names, specification, free, (), stated, sigma, response_sd, column_sds,
        tuple(notes),
    )  # fmt: skip
    gaussians = [] if preset == "reference" else list(_preset_priors(model, preset))
    for j, prior in stated.items():
        if isinstance(prior, Normal) and not prior.is_bounded:
            gaussians.append(_normal(design.names[j], model.coef_map[j], basis.coef[j], prior))
    model = replace(model, gaussians=tuple(gaussians))
    model.require_proper_posterior()
    return model


def _scaled(design: Design, basis: Basis, specification: Specification) -> Model:
    """Under a prior on R² aliased columns stay in, since the prior separates them."""
    is_jzs = isinstance(specification.scaled, JZS)
    if design.absorption or not design.has_intercept:
        raise BayeslinError(
            "The JZS and R2 priors need an intercept, and no absorbed effects. Write every factor "
            "as a term, as in y ~ x + C(g)."
        )
    if basis.perfect or not basis.tss or (is_jzs and not basis.df_resid) or basis.n < 3:
        raise BayeslinError(
            f"The model fits all {basis.n:,} rows exactly, or they are too few, so the evidence is "
            "undefined. Use fewer terms, or with more columns than rows, bl.bayes with "
            "priors=bl.R2(0.5)."
        )
    sds = basis.column_lengths / np.sqrt((basis.n - 1) * basis.mean_weight)
    free = np.flatnonzero((sds[basis.aliased] > 0) & (not is_jzs))
    spread = float(np.sqrt(basis.tss / (basis.n - 1) / basis.mean_weight))
    return Model(basis, design.names, specification, free, (), {}, PowerLaw(), spread, sds)


def _after(earlier: Earlier, design: Design, basis: Basis, specification: Specification) -> Model:
    """The coefficients are jointly normal. σ may differ by study, so it has the usual prior."""
    order = [design.spelling(name, earlier.names) for name in design.names]
    if earlier.response != design.response:
        raise BayeslinError(
            f"The earlier posterior is of {earlier.response}, not {design.response}."
        )
    if None in order or len(order) != len(earlier.names):
        apart = {*design.names, *earlier.names} - {n for n in order if n}
        raise BayeslinError(
            f"The earlier posterior has other coefficients ({listed(sorted(apart))}). Fit both "
            "with one formula, or state a bl.Normal prior for each term that they share."
        )
    at = [earlier.names.index(str(name)) for name in order]
    sigma = specification.sigma or Exponential(
        mean=(basis.within_tss / max(basis.n_within - 1, 1)) ** 0.5 or 1.0
    )
    flat = Specification(dict.fromkeys(design.names, Normal(0, 1)), sigma)
    model = build_model(design, basis, flat)
    sds = np.sqrt(earlier.cov.diagonal())[at]
    whitener = (
        np.linalg.inv(np.linalg.cholesky(earlier.cov[np.ix_(at, at)] / np.outer(sds, sds))) / sds
    )
    words = "jointly Normal, with the means and covariance of an earlier posterior"
    part = Gaussian(
        "coefficients", words, whitener @ model.coef_map, whitener @ (earlier.mean[at] - basis.coef)
    )
    return replace(model, specification=specification, gaussians=(part,), stated={})


def _match(priors: Mapping[str, CoefficientPrior], design: Design) -> dict[int, CoefficientPrior]:
    """Each coefficient's prior. Its own name wins over its term's, and that over "*"."""
    groups = {"*": list(range(int(design.has_intercept), len(design.names)))}
    groups |= {
        term: [design.coefficient_of(int(j)) for j in at] for term, at in design.terms.items()
    }
    groups |= {name: [j] for j, name in enumerate(design.names)}
    chosen = {
        design.spelling(key, groups) or design.term_named(str(key)) or key: prior
        for key, prior in priors.items()
    }
    for key in chosen:
        if key not in groups:
            raise unknown("coefficient or term", str(key), groups)
    if isinstance(chosen.get("Intercept"), Horseshoe):
        raise BayeslinError("The horseshoe is a prior for slopes. Give the Intercept another.")
    order = sorted(chosen, key=lambda key: (key != "*", key in design.names))
    return dict(sorted({j: chosen[key] for key in order for j in groups[key]}.items()))


def _normal(subject: str, loading: Array, value: float, prior: Normal) -> Gaussian:
    words = f"Normal(mean={estimate(prior.mean, prior.sd)}, sd={number(prior.sd)})"
    target = np.array([(prior.mean - value) / prior.sd])
    return Gaussian(subject, words, loading[None] / prior.sd, target)


def _preset_priors(model: Model, preset: str) -> Iterator[Gaussian]:
    """Priors for the coefficients that the user did not name."""
    basis, sd = model.basis, WIDTH * model.response_sd
    unnamed = np.setdiff1d(np.arange(len(basis.coef)), [*model.stated, *model.dropped])
    loadings, values = model.coef_map, basis.coef
    constant, pivot = basis.constant, None
    mean = basis.shift[-1] + basis.effects[0] / basis.total_weight**0.5 if basis.centred else 0.0
    if constant is not None and np.isin(np.flatnonzero(constant), unnamed).all():
        # Work in the equivalent model, where an intercept replaces the first column of the sum.
        pivot = int(np.flatnonzero(constant)[0])
        unnamed = unnamed[unnamed != pivot]
        if not basis.has_intercept:
            loadings = loadings - np.outer(constant / constant[pivot], loadings[pivot])
            values = values - constant / constant[pivot] * values[pivot]
        to_mean = np.eye(1, model.dimension)[0] / basis.total_weight**0.5
        yield _normal(MEAN_RESPONSE, to_mean, mean, Normal(mean, sd))
    if not len(unnamed):
        return
    if preset == "independent":
        for j in unnamed:
            size = model.column_sds[j] or abs(basis.shift[basis.column_of(j)]) or 1.0
            centre = mean * constant[j] if constant is not None and pivot is None else 0.0
            yield _normal(model.names[j], loadings[j], values[j], Normal(centre, sd / size))
    else:
        yield _weak(model, loadings[unnamed], pivot is not None)


def _weak(model: Model, loadings: Array, slopes_only: bool) -> Gaussian:
    """The joint marginal of some coefficients under slopes ~ N(0, (2.5·sd(y))²·Cov(X)⁻¹).

    In the orthonormal basis that prior is a sphere about θ = 0, so a marginal is a projection.
    """
    basis, rank = model.basis, model.basis.rank
    spread = np.full(rank, WIDTH * model.response_sd * basis.total_weight**0.5)
    spread *= np.sqrt(basis.n_within / basis.n)
    centre = -basis.effects
    if basis.centred:
        spread[1:] *= np.sqrt(max(basis.n - 1, 1) / basis.n)
        centre[0] = 0
    if len(loadings) + slopes_only == model.dimension == rank:
        rows = np.diag(1 / spread)[int(slopes_only) :]
    else:
        q, r = np.linalg.qr((loadings[:, :rank] * spread).T)
        rows = np.hstack([q.T / spread, solve_triangular(r, loadings[:, rank:], trans="T")])
    shape = "Cov(X)⁻¹" if basis.centred else "(XᵀX/n)⁻¹"
    words = f"jointly Normal about 0, with covariance {number(WIDTH * model.response_sd)}²·{shape}"
    if basis.absorbed_df:
        words = words.replace(shape, "Cov(X)⁻¹, within the absorbed effects")
    subject = "other slopes" if model.stated else "slopes"
    return Gaussian(subject, words, rows, rows[:, :rank] @ centre)
