"""The fits: data and a formula, to moments, to least squares, a posterior, both, or ridge."""

import math
from numbers import Real
from typing import Any

from bayeslin.analysis import fitting
from bayeslin.analysis.fitted import Fitted
from bayeslin.analysis.same_rows import require_same_model
from bayeslin.bayesian.draws import Sampling
from bayeslin.bayesian.model import Specification
from bayeslin.bayesian.presets import specify
from bayeslin.design.binding import bind
from bayeslin.errors import BayeslinError, require_choice, require_whole
from bayeslin.least_squares.ridge import Ridge
from bayeslin.least_squares.spectrum import Spectrum
from bayeslin.results.comparison import Comparison
from bayeslin.results.fit import Fit
from bayeslin.results.posterior import Posterior
from bayeslin.results.ridge import RidgeFit

MOST_DRAWS = 10_000_000


def ols(
    formula: Any,
    data: Any = None,
    intercept: bool = True,
    *,
    weights: Any = None,
    counts: Any = None,
    se: str | None = None,
    cluster: Any = None,
    lags: int | None = None,
    missing: str = "drop",
    singular: str = "drop",
) -> Fit:
    """Least squares, for a formula and its data, or for arrays as `ols(X, y)`.

    weights: precisions, as a column's name or an array. Only their ratios matter.
    counts: how many times each row occurs.
    se: "classical" (the default), "HC0" to "HC3", "HAC", "CR1" or "CR2".
    cluster: one way of clustering or a list of two. Alone, it gives CR2 for one way with under
        50 clusters, and else CR1.
    lags: for "HAC"; by default 4·(n/100)^(2/9), rounded down.
    missing: "drop" the rows with a missing value, or "raise".
    singular: "drop" aliased columns, take the minimum-norm solution ("pinv"), or "raise".
    """
    errors = fitting.choose_errors(se, cluster, lags, counts)
    roles = {"weights": weights, "counts": counts, **errors.roles}
    rows = bind(formula, data, roles, intercept=intercept, missing=missing).rows()
    errors.require_room(rows)
    solution = fitting.solve_rows(rows, singular)
    return Fit(fitting.least_squares(solution, errors, singular))._announced()


def _bayesian_options(
    priors: Any = None,
    sigma: Any = None,
    engine: str = "auto",
    noise: str = "normal",
    noise_scale: str | None = None,
    draws: int = 1000,
    chains: int = 4,
    seed: int | None = None,
) -> tuple[Specification, Sampling, str | None]:
    """Check the options now, before any row is read. Also gives the formula of the noise scale."""
    require_choice("engine", engine, ("auto", "exact", "pymc"))
    specification, scale = specify(priors, sigma, noise), fitting.scale_formula(noise_scale)
    chains = require_whole("chains", chains, 1, 100)
    draws = require_whole("draws", draws, 4, MOST_DRAWS // chains)
    sampling = Sampling(draws, chains, require_whole("seed", 0 if seed is None else seed, 0))
    return specification, sampling, scale


def bayes(
    formula: Any,
    data: Any = None,
    intercept: bool = True,
    *,
    priors: Any = None,
    sigma: Any = None,
    engine: str = "auto",
    noise: str = "normal",
    noise_scale: str | None = None,
    draws: int = 1000,
    chains: int = 4,
    seed: int | None = None,
    weights: Any = None,
    counts: Any = None,
    missing: str = "drop",
    singular: str = "drop",
) -> Posterior:
    """The posterior of y = Xw + ε, for a formula and its data, or for arrays as `bayes(X, y)`.

    priors: "weak" (the default, or "independent" if there are no more rows than coefficients),
        "reference", "independent", one prior for every slope, or a mapping from terms to priors.
    sigma: the prior on σ.
    engine: "exact" for Normal and flat priors, "pymc" for any, or "auto" for exact if it applies.
    noise: "normal", or "student" for outliers.
    noise_scale: terms on which log σ depends, such as "~ x".
    draws, chains: how many draws in each of how many chains.
    seed: the same seed gives the same draws. Without one it is 0, so that every run repeats.

    The other options are those of `ols`.
    """
    if singular == "pinv":
        raise BayeslinError(
            'A posterior has no "pinv". To keep aliased columns, use priors="independent".'
        )
    options = (priors, sigma, engine, noise, noise_scale, draws, chains, seed)
    specification, sampling, scale = _bayesian_options(*options)
    roles = {"weights": weights, "counts": counts}
    frame = bind(formula, data, roles, intercept=intercept, missing=missing, also=scale)
    rows = frame.rows()
    specification = fitting.with_noise_scale(specification, frame, rows, scale)
    fitting.require_room(specification, rows)
    solution = fitting.solve_rows(rows, singular)
    return Posterior(fitting.posterior(solution, specification, engine, sampling))._announced()


def compare(
    formula: Any,
    data: Any = None,
    intercept: bool = True,
    *,
    weights: Any = None,
    counts: Any = None,
    se: str | None = None,
    cluster: Any = None,
    lags: int | None = None,
    missing: str = "drop",
    singular: str = "drop",
    **bayesian: Any,
) -> Comparison:
    """Two fits side by side: `compare(fit, posterior)`, or `compare(formula, data, ...)`.

    The second form makes both from one pass, and takes the options of `ols` and of `bayes`.
    """
    given = {type(result): result for result in (formula, data)}
    if given.keys() & {Fit, Posterior, RidgeFit}:
        options = (weights, counts, se, cluster, lags, *bayesian)
        if given.keys() != {Fit, Posterior} or any(option is not None for option in options):
            raise BayeslinError(
                "compare takes one fit from ols and one from bayes, and no options. For other "
                "models, use bl.table or bl.rank_models."
            )
        require_same_model(given[Fit]._fitted, given[Posterior]._fitted)
        return Comparison(given[Fit], given[Posterior])
    errors = fitting.choose_errors(se, cluster, lags, counts)
    specification, sampling, scale = _bayesian_options(**bayesian)
    roles = {"weights": weights, "counts": counts, **errors.roles}
    frame = bind(formula, data, roles, intercept=intercept, missing=missing, also=scale)
    rows = frame.rows()
    specification = fitting.with_noise_scale(specification, frame, rows, scale)
    fitting.require_room(specification, rows)
    errors.require_room(rows)
    solution = fitting.solve_rows(rows, singular)
    fit = Fit(fitting.least_squares(solution, errors, singular))._announced()
    posterior = fitting.posterior(solution, specification, bayesian.get("engine", "auto"), sampling)
    return Comparison(fit, Posterior(posterior)._announced())


def ridge(
    formula: Any,
    data: Any = None,
    intercept: bool = True,
    *,
    penalty: float | str = "loo",
    standardize: bool = True,
    weights: Any = None,
    counts: Any = None,
    missing: str = "drop",
) -> RidgeFit:
    """Minimise RSS + penalty·‖w‖², with the intercept free and coefficients in the data's units.

    penalty: a number, or "loo" for the one with the least exact leave-one-out error.
    standardize: penalise each slope on the scale of its column's standard deviation.

    The other options are those of `ols`.
    """
    if penalty != "loo" and not (isinstance(penalty, Real) and 0 <= float(penalty) < math.inf):
        raise BayeslinError(f'penalty must be "loo" or a number of 0 or more, not {penalty!r}.')
    roles = {"weights": weights, "counts": counts}
    rows = bind(formula, data, roles, intercept=intercept, missing=missing).rows()
    solution = fitting.solve_rows(rows, "pinv")
    spectrum = Spectrum.of(solution.basis, standardize)
    if penalty == "loo":
        return RidgeFit(Fitted(solution, Ridge.by_loo(spectrum, standardize, rows)))._announced()
    return RidgeFit(Fitted(solution, Ridge(spectrum, float(penalty), standardize)))._announced()
