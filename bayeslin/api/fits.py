"""The fits: data and a formula, to moments, to least squares, a posterior, both, or ridge."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

from bayeslin.analysis import fitting
from bayeslin.analysis.fitted import Fitted
from bayeslin.analysis.same_rows import require_same_model
from bayeslin.bayesian.draws import Sampling
from bayeslin.bayesian.presets import specify
from bayeslin.design.binding import Selection, with_selection
from bayeslin.errors import BayeslinError, require_choice, require_whole
from bayeslin.least_squares.ridge import Ridge
from bayeslin.least_squares.spectrum import Spectrum
from bayeslin.moments.solving import Solution
from bayeslin.results.comparison import Comparison
from bayeslin.results.fit import Fit
from bayeslin.results.posterior import Posterior
from bayeslin.results.ridge import RidgeFit

MOST_DRAWS = 10_000_000


def _solved[T](
    use: Callable[[Selection, Solution], T],
    formula: Any,
    data: Any,
    intercept: bool,
    roles: dict[str, Any],
    missing: str,
    singular: str,
    also: str | None = None,
) -> T:
    require_choice("missing", missing, ("drop", "raise"))
    require_choice("singular", singular, ("drop", "pinv", "raise"))

    def on_selection(selection: Selection) -> T:
        return use(selection, fitting.solve_selection(selection, singular))

    return with_selection(
        on_selection, formula, data, roles, intercept=intercept, missing=missing, also=also
    )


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

    def fit(_: Selection, solution: Solution) -> Fit:
        return Fit(fitting.least_squares(solution, errors, singular))

    roles = {"weights": weights, "counts": counts, **errors.roles}
    return _solved(fit, formula, data, intercept, roles, missing, singular)._announced()


def _posterior_maker(
    priors: Any = None,
    sigma: Any = None,
    engine: str = "auto",
    noise: str = "normal",
    noise_scale: str | None = None,
    draws: int = 1000,
    chains: int = 4,
    seed: int | None = None,
) -> tuple[Callable[[Selection, Solution], Posterior], str | None]:
    """Check the options now, before any row is read. Also gives the formula of the noise scale."""
    require_choice("engine", engine, ("auto", "exact", "pymc"))
    specification, scale = specify(priors, sigma, noise), fitting.scale_formula(noise_scale)
    chains = require_whole("chains", chains, 1, 100)
    draws = require_whole("draws", draws, 4, MOST_DRAWS // chains)
    sampling = Sampling(draws, chains, require_whole("seed", 0 if seed is None else seed, 0))

    def make(selection: Selection, solution: Solution) -> Posterior:
        whole = fitting.with_noise_scale(specification, selection, solution, scale)
        return Posterior(fitting.posterior(solution, whole, engine, sampling))

    return make, scale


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
    make, scale = _posterior_maker(priors, sigma, engine, noise, noise_scale, draws, chains, seed)
    roles = {"weights": weights, "counts": counts}
    return _solved(make, formula, data, intercept, roles, missing, singular, scale)._announced()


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
    make, scale = _posterior_maker(**bayesian)

    def both(selection: Selection, solution: Solution) -> Comparison:
        fit = Fit(fitting.least_squares(solution, errors, singular))
        return Comparison(fit._announced(), make(selection, solution)._announced())

    roles = {"weights": weights, "counts": counts, **errors.roles}
    return _solved(both, formula, data, intercept, roles, missing, singular, scale)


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

    def fit(_: Selection, solution: Solution) -> RidgeFit:
        spectrum = Spectrum.of(solution.basis, standardize)
        if penalty == "loo" and solution.rows is not None:
            return RidgeFit(Fitted(solution, Ridge.by_loo(spectrum, standardize, solution.rows)))
        return RidgeFit(Fitted(solution, Ridge(spectrum, float(penalty), standardize)))

    roles = {"weights": weights, "counts": counts}
    return _solved(fit, formula, data, intercept, roles, missing, "pinv")._announced()
