"""Choosing among models, and setting them side by side."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayeslin.analysis import anova as variance
from bayeslin.analysis.regression import Regression
from bayeslin.analysis.selection import ranking
from bayeslin.analysis.selection.degree import choose_degree, skipped_note
from bayeslin.analysis.selection.likelihood_ratio import likelihood_ratios
from bayeslin.analysis.selection.nested import nested
from bayeslin.api.options import choose_covariance
from bayeslin.api.refitting import refitted_scores
from bayeslin.design import limits
from bayeslin.design.binding import ModelFrame, bind
from bayeslin.design.formula.parser import parse_formula
from bayeslin.design.rows import Rows
from bayeslin.errors import BayeslinError, require_choice, require_whole
from bayeslin.foreign import naming_options
from bayeslin.least_squares.cross_validation import held_out_scores
from bayeslin.least_squares.folds import Folds, plan_folds
from bayeslin.reporting.notes import dropped_note
from bayeslin.results import labels as labelled
from bayeslin.results.comparison import named_fits
from bayeslin.results.fit import Fit
from bayeslin.results.labels import DataFrame
from bayeslin.results.posterior import Posterior
from bayeslin.results.selection import CrossValidation, DegreeSelection


def _with_folds(
    model: tuple[Any, Any, bool],
    folds: Any,
    test: float,
    seed: int | None,
    roles: dict[str, Any],
    missing: str,
) -> tuple[ModelFrame, Rows, Folds]:
    seed = require_whole("seed", 0 if seed is None else seed, 0)
    in_order = roles["order"] is not None and roles["order"] is not False
    roles["order"] = None if isinstance(roles["order"], bool) else roles["order"]
    if hasattr(folds, "__len__") and not isinstance(folds, str):
        if roles["groups"] is not None:
            raise BayeslinError("Give each row's fold or its group, and not both.")
        folds, roles["groups"] = "loo", folds
    if roles["order"] is None and in_order and _has_lags(model[0]):
        roles["order"] = True
    frame = bind(*model[:2], roles, intercept=model[2], missing=missing, for_folds=True)
    frame.require_no_absorbed("Cross-validation")
    rows = frame.rows().positioned()
    return frame, rows, plan_folds(rows, folds, test, seed, in_order)


def _has_lags(formula: Any) -> bool:
    return isinstance(formula, str) and bool(parse_formula(formula).lags)


@naming_options
def cross_validate(
    formula: Any,
    data: Any = None,
    intercept: bool = True,
    *,
    folds: Any = 10,
    groups: Any = None,
    order: Any = None,
    panel: Any = None,
    seed: int | None = None,
    weights: Any = None,
    counts: Any = None,
    sampling_weights: Any = None,
    missing: str = "drop",
) -> CrossValidation:
    """The mean squared error of least squares on held-out rows.

    folds: how many, "loo" to leave out each row (or each group) in turn, or each row's fold.
    groups: a column or array whose groups stay whole within a fold.
    order: a column or array of times, or True for the table's own order. Each fold is then
        predicted from the rows before it.
    panel: the column that tells several series apart, for a formula with lags.
    seed: for dealing the rows into folds. Without one it is 0.
    """
    roles = {"weights": weights, "counts": counts, "sampling_weights": sampling_weights}
    roles |= {"groups": groups, "order": order, "panel": panel}
    _, rows, plan = _with_folds((formula, data, intercept), folds, 0, seed, roles, missing)
    if rows.design.formula.groups:
        scores = refitted_scores(rows, plan)
    else:
        scores = held_out_scores(rows, plan, [np.arange(1, rows.design.width)])
    notes = (*rows.source.notes, *dropped_note(scores.dropped), *skipped_note(scores.skipped))
    figures = (float(values[0]) for values in (scores.mse, scores.se, scores.training_mse))
    return CrossValidation(rows, plan, notes, *figures)


@naming_options
def select_degree(
    formula: str,
    data: Any,
    column: str,
    *,
    max_degree: int = 10,
    folds: Any = 10,
    test: float = 0.2,
    rule: str = "1se",
    groups: Any = None,
    order: Any = None,
    panel: Any = None,
    seed: int | None = None,
    weights: Any = None,
    counts: Any = None,
    sampling_weights: Any = None,
    missing: str = "drop",
) -> DegreeSelection:
    """Replace a column's term by a polynomial, and choose its degree by cross-validation.

    test: the share of the rows set aside first, and scored once, for the chosen degree.
    rule: "1se" for the lowest degree within one standard error of the best, or "min" for the best.

    The other options are those of `cross_validate`.
    """
    require_choice("rule", rule, ("1se", "min"))
    most = require_whole("max_degree", max_degree, 1, limits.DEGREE)
    if not isinstance(formula, str):
        raise BayeslinError(
            "select_degree takes a formula. For arrays, pass {'x': x, 'y': y} as data."
        )
    roles = {"weights": weights, "counts": counts, "sampling_weights": sampling_weights}
    roles |= {"groups": groups, "order": order, "panel": panel}
    frame, rows, plan = _with_folds((formula, data, True), folds, test, seed, roles, missing)
    frame.require_no_groups("select_degree")
    choice = choose_degree(frame, rows, plan, column, most, rule)
    inference = choose_covariance(None, None, None, roles).fit(choice.solution, "drop")
    fit = Fit(Regression(choice.solution, inference))._announced()
    return DegreeSelection(rows, plan, fit.notes + choice.notes, fit, rule, choice)


@naming_options
def anova(*fits: Any, kind: int = 2) -> DataFrame:
    """`df`, `sum_sq`, `f` and `p`, for each term of one fit or for each step between nested fits.

    One fit's terms also have `partial_eta2`.

    kind: 1 adds the terms in order, 2 adds each to all that do not contain it, and 3 tests each
        at the unweighted mean of other factors, however they were coded.

    For a fit from `mixed` or `gls`, each term also has its Satterthwaite `df_resid`. Steps up to
    such a fit are likelihood-ratio tests: `df`, `chi2`, `p`, and the `method` that was compared.

    A posterior under `priors="jzs"` gives each term's `bayes_factor` and `log_bayes_factor`.
    """
    if len(fits) == 1 and isinstance(fits[0], Posterior):
        posterior = fits[0]._g_posterior("anova")
        with np.errstate(over="ignore"):
            factors = {"bayes_factor": np.exp(logs := posterior.log_factors)}
        return labelled.frame(factors | {"log_bayes_factor": logs}, posterior.tested)
    if not fits or not all(isinstance(fit, Fit) for fit in fits):
        raise BayeslinError(
            "anova takes fits from bl.ols, bl.mixed or bl.gls. For posteriors, use bl.rank_models."
        )
    is_dependent = any(fit._regression.inference.dependence for fit in fits)
    lines: dict[str, Any]
    if len(fits) == 1:
        lines = variance.anova(fits[0]._regression, kind)
    else:
        ordered = sorted(fits, key=lambda fit: fit._regression.inference.parameters)
        names = [fit.formula for fit in ordered[1:]]
        steps = (likelihood_ratios if is_dependent else nested)(
            [fit._regression for fit in ordered]
        )
        lines = dict(zip(names, steps, strict=True))
    table = labelled.records({name: line._asdict() for name, line in lines.items()})
    if len(fits) == 1:  # a term's share of what it and the noise account for
        noise = table.f * 0 + fits[0]._regression.inference.residual_variance * fits[0].df_resid
        noise = table.df_resid * table.sum_sq / (table.f * table.df) if is_dependent else noise
        table["partial_eta2"] = table.sum_sq / (table.sum_sq + noise)
    return table if is_dependent else table.drop(columns="df_resid")


@naming_options
def rank_models(models: Mapping[str, Any], *, bayes_factors: bool = False) -> DataFrame:
    """Models of the same rows, best first, by leave-one-out prediction.

    Least-squares fits of one response are ranked by `loo_mse`, and all else by `elpd_loo`, on the
    scale of the response's column. `diff` is from the best, with its standard error.

    bayes_factors: under preset priors, also give Bayes factors, as a range over prior scales.
        They are always given if every slope has a proper Normal prior of your own.
    """
    fits = {name: fit.regression for name, fit in named_fits(models).items()}
    return labelled.records(ranking.rank(fits, bayes_factors))
