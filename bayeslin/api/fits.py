"""The fits: data and a formula, to moments, to least squares, a posterior, both, or ridge."""

import math
from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any, cast

from bayeslin.analysis.regression import Regression
from bayeslin.analysis.selection.same_rows import require_same_model
from bayeslin.api.dependent import fit_dependent, solve_dependent
from bayeslin.api.options import (
    NOISE_TWICE,
    CovarianceChoice,
    PosteriorChoice,
    choose_covariance,
    choose_posterior,
)
from bayeslin.design.binding import bind
from bayeslin.errors import BayeslinError
from bayeslin.foreign import naming_options
from bayeslin.least_squares.ridge import Ridge
from bayeslin.least_squares.sandwich import heteroskedastic
from bayeslin.least_squares.solving import solve
from bayeslin.least_squares.spectrum import Spectrum
from bayeslin.results.comparison import Comparison
from bayeslin.results.fit import Fit
from bayeslin.results.posterior import Posterior
from bayeslin.results.ridge import RidgeFit


@naming_options
def ols(
    formula: Any,
    data: Any = None,
    intercept: bool = True,
    *,
    weights: Any = None,
    counts: Any = None,
    sampling_weights: Any = None,
    se: str | None = None,
    cluster: Any = None,
    lags: int | None = None,
    order: Any = None,
    panel: Any = None,
    missing: str = "drop",
    singular: str = "drop",
) -> Fit:
    """Least squares, for a formula and its data, or for arrays as `ols(X, y)`.

    weights: precisions, as a column's name or an array. Only their ratios matter.
    counts: how many times each row occurs.
    sampling_weights: how many of a population each row stands for, as in a survey.
    se: "classical", "HC0" to "HC3", "HAC", "CR1" or "CR2". The default is classical, or HC3 under
        sampling weights.
    cluster: one way of clustering or a list of two. Alone, it gives CR2 if a coefficient rests on
        few effective clusters, and else CR1.
    lags: for Newey and West's estimator. "HAC" alone gives prewhitened, equally weighted cosines.
    order: each row's time, as a column's name or an array, or True for the table's own order.
        Lags in the formula need it, and HAC errors and the checks follow it.
    panel: each row's series, if there are several. HAC errors are then Driscoll and Kraay's.
    missing: "drop" the rows with a missing value, or "raise".
    singular: "drop" aliased columns, take the minimum-norm solution ("pinv"), or "raise".
    """
    roles = {"weights": weights, "counts": counts, "sampling_weights": sampling_weights}
    roles |= {"order": order, "panel": panel}
    errors = choose_covariance(se, cluster, lags, roles)
    frame = bind(formula, data, roles | errors.roles, intercept=intercept, missing=missing)
    frame.require_no_groups("bl.ols")
    errors.require_room(rows := frame.rows())
    solution = solve(rows, singular)
    return Fit(Regression(solution, errors.fit(solution, singular)))._announced()


def fit_both(
    model: tuple[Any, Any, bool],
    roles: dict[str, Any],
    errors: CovarianceChoice,
    choice: PosteriorChoice,
    missing: str,
    singular: str,
) -> tuple[Callable[[], Fit], Posterior]:
    """A posterior starts from least squares, whose errors it shares. That fit comes on demand."""
    options: dict[str, Any] = {"missing": missing, "also": choice.scale, "in_steps": choice.is_ar1}
    frame = bind(*model[:2], roles | errors.roles, intercept=model[2], **options)
    if choice.is_dependent(frame, errors):
        both = solve_dependent(frame.rows(known=choice.known), choice.is_ar1, singular)
        return lambda: fit_dependent(*both), Posterior(choice.fit_dependent(*both))
    rows = frame.rows(known=choice.known)
    specification = choice.specify(frame, rows, errors)
    errors.require_room(rows)
    solution = solve(rows, singular)
    if errors.kind != "classical" and not solution.basis.df_resid:
        raise BayeslinError(
            "Robust errors come from the residuals, and there are no more rows than coefficients. "
            "Use fewer terms, or leave out se, cluster, lags and sampling_weights."
        )
    fit = errors.fit(solution, singular)
    posterior = Posterior(choice.fit(solution, specification, fit))
    return lambda: Fit(Regression(solution, fit)), posterior


@naming_options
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
    group_sd: Any = None,
    prior_only: bool = False,
    draws: int = 1000,
    chains: int = 4,
    seed: int | None = None,
    weights: Any = None,
    counts: Any = None,
    sampling_weights: Any = None,
    se: str | None = None,
    cluster: Any = None,
    lags: int | None = None,
    order: Any = None,
    panel: Any = None,
    missing: str = "drop",
    singular: str = "drop",
) -> Posterior:
    """The posterior of y = Xw + ε, for a formula and its data, or for arrays as `bayes(X, y)`.

    priors: "weak" (the default, or "independent" if there are no more rows than coefficients),
        "reference", "independent", one prior for every slope, a mapping from terms to priors, or
        an earlier posterior of the same terms.
    prior_only: leave the data out, so as to see what the priors imply.
    sigma: the prior on σ.
    engine: "exact" for Normal and flat priors, "pymc" for any, or "auto" for exact if it applies.
    noise: "normal", "student" for outliers, or "ar1" for rows in time order, as in `gls`.
    group_sd: under group terms such as (1 | g), one prior for every spread, or a mapping to
        priors from groups or from names such as "sd(x | g)".
    noise_scale: terms on which log σ depends, such as "~ x".
    draws, chains: how many draws in each of how many chains.
    seed: the same seed gives the same draws. Without one it is 0, so that every run repeats.

    The other options are those of `ols`. With `se`, `cluster`, `lags` or `sampling_weights`, the
    likelihood is that of the least-squares estimate under its robust covariance.
    """
    if singular == "pinv":
        raise BayeslinError(
            'A posterior has no "pinv". To keep aliased columns, use priors="independent".'
        )
    choice = choose_posterior(
        priors, sigma, engine, noise, noise_scale, draws, chains, seed, group_sd, prior_only
    )
    roles = {"weights": weights, "counts": counts, "sampling_weights": sampling_weights}
    roles |= {"order": order, "panel": panel}
    errors = choose_covariance(se, cluster, lags, roles)
    if errors.kind != "classical" and choice.models_noise:
        raise BayeslinError(NOISE_TWICE)
    _, posterior = fit_both((formula, data, intercept), roles, errors, choice, missing, singular)
    return posterior._announced()


def compare(
    formula: Any,
    data: Any = None,
    intercept: bool = True,
    *,
    weights: Any = None,
    counts: Any = None,
    sampling_weights: Any = None,
    se: str | None = None,
    cluster: Any = None,
    lags: int | None = None,
    order: Any = None,
    panel: Any = None,
    missing: str = "drop",
    singular: str = "drop",
    **bayesian: Any,
) -> Comparison:
    """Two fits side by side: `compare(fit, posterior)`, or `compare(formula, data, ...)`.

    The second form makes both from one pass, and takes the options of `ols` and of `bayes`.
    """
    kinds = (Fit, Posterior, RidgeFit)
    if given := {k: each for each in (formula, data) for k in kinds if isinstance(each, k)}:
        options = (weights, counts, sampling_weights, se, cluster, lags, order, panel, *bayesian)
        if given.keys() != {Fit, Posterior} or any(option is not None for option in options):
            raise BayeslinError(
                "compare takes one fit from ols and one from bayes, and no options. For other "
                "models, use bl.table or bl.rank_models."
            )
        require_same_model(given[Fit]._regression, given[Posterior]._regression)
        return Comparison(cast(Fit, given[Fit]), cast(Posterior, given[Posterior]))
    roles = {"weights": weights, "counts": counts, "sampling_weights": sampling_weights}
    roles |= {"order": order, "panel": panel}
    errors, choice = choose_covariance(se, cluster, lags, roles), choose_posterior(**bayesian)
    if choice.prior_only:
        raise BayeslinError("compare needs a posterior. For the prior alone, use bl.bayes.")
    fit, posterior = fit_both((formula, data, intercept), roles, errors, choice, missing, singular)
    return Comparison(fit()._announced(), posterior._announced())


@naming_options
def ridge(
    formula: Any,
    data: Any = None,
    intercept: bool = True,
    *,
    penalty: float | str = "loo",
    standardize: bool = True,
    weights: Any = None,
    counts: Any = None,
    sampling_weights: Any = None,
    order: Any = None,
    panel: Any = None,
    missing: str = "drop",
) -> RidgeFit:
    """Minimise RSS + penalty·‖w‖², with the intercept free and coefficients in the data's units.

    penalty: a number, or "loo" for the one with the least exact leave-one-out error.
    standardize: penalise each slope on the scale of its column's standard deviation.

    The other options are those of `ols`.
    """
    if penalty != "loo" and not (isinstance(penalty, Real) and 0 <= float(penalty) < math.inf):
        raise BayeslinError(f'penalty must be "loo" or a number of 0 or more, not {penalty!r}.')
    roles = {"weights": weights, "counts": counts, "sampling_weights": sampling_weights}
    roles |= {"order": order, "panel": panel}
    frame = bind(formula, data, roles, intercept=intercept, missing=missing)
    frame.require_no_absorbed("Ridge regression")
    frame.require_no_groups("Ridge regression")
    solution = solve(rows := frame.rows(), "pinv")
    spectrum = Spectrum.of(solution.basis, standardize)
    if penalty == "loo":
        fit = Ridge.by_loo(spectrum, standardize, rows)
    else:
        fit = Ridge(spectrum, float(penalty), standardize)
    if sampling_weights is not None and solution.basis.df_resid:
        fit = replace(fit, sandwich=heteroskedastic(solution.basis, rows, "HC3"))
    return RidgeFit(Regression(solution, fit))._announced()
