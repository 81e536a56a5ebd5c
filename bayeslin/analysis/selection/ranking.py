"""Rank models by how well each predicts a row from all the others."""

from collections.abc import Mapping
from typing import cast

import numpy as np

from bayeslin.analysis.regression import AnyRegression
from bayeslin.analysis.selection.degree import skipped_note
from bayeslin.analysis.selection.same_rows import require_same_rows
from bayeslin.arrays import Array
from bayeslin.bayesian.engines import refit
from bayeslin.bayesian.loo import sampling_weights, weighted_mean
from bayeslin.bayesian.model import Model
from bayeslin.bayesian.posterior import PosteriorInference
from bayeslin.design.formula.evaluation import evaluate
from bayeslin.design.formula.expressions import Call, variables, walk
from bayeslin.design.formula.functions import STEP
from bayeslin.design.rows import Block
from bayeslin.errors import BayeslinError, warn
from bayeslin.moments.inference import HeldOut

PRIOR_SCALES = (0.2, 0.4, 1.0, 2.0, 4.0)
_ONE_TO_ONE = {
    *("I", "+", "-", "*", "/", "**", "negative", "reciprocal", "power", "pow", "sqrt", "cbrt"),
    *("log", "log2", "log10", "log1p", "exp", "exp2", "exp10", "expm1", "square"),
    *("arcsinh", "asinh", "arcsin", "asin", "arctanh", "atanh", "arctan", "atan", "tanh"),
}


def _log_jacobian(name: str, regression: AnyRegression) -> Array:
    """log |d response/dy| for each row, which turns a density of the response into one of y."""
    response, state = regression.design.formula.response, regression.design.state
    assert response is not None
    functions = {node.function for node in walk(response) if isinstance(node, Call)}
    column = variables(response)[0]

    def work(block: Block) -> Array:
        y = np.asarray(block.rows.columns[column], dtype=float)
        with np.errstate(all="ignore"):
            slopes = [
                np.imag(evaluate(response, {column: y + 1j * h}, state)) / h
                for h in (STEP, 2 * STEP)
            ]
        return np.where(np.isclose(slopes[0], slopes[1], atol=0), slopes[0], np.nan)

    if len(variables(response)) == 1 and functions <= _ONE_TO_ONE:
        slopes = regression.rows("Ranking").collect(work, None)
        if (slopes > 0).all() or (slopes < 0).all():
            return np.asarray(np.log(np.abs(slopes)))
    raise BayeslinError(
        f"The response of {name}, {response.label}, is not a smooth one-to-one function of "
        f"{column} alone on these rows, so its fit cannot be put on the others' scale. Rank only "
        "models that share it."
    )


def _scored_rows(scored: Mapping[str, HeldOut], counts: Array) -> Array:
    """The rows that every model can predict. One that fails on most rows has no say, or score."""
    usable = np.ones(len(counts), dtype=bool)
    for name, (losses, *_) in scored.items():
        known = ~np.isnan(losses)
        if counts @ known > counts.sum() / 2:
            usable &= known
        else:
            warn(
                f"{name} cannot predict most rows from the others, or fits perfectly, so its "
                "score is NaN."
            )
    if not usable.any():
        raise BayeslinError("No row can be predicted by every model. Rank smaller models.")
    for note in skipped_note(int(counts @ ~usable)):
        warn(note)
    return usable


def rank(fits: Mapping[str, AnyRegression], bayes_factors: bool) -> dict[str, dict[str, float]]:
    """Best first: by squared error if that means the same for every model, else by density."""
    same_weights = require_same_rows(fits)
    rescale = len({regression.design.response for regression in fits.values()}) > 1
    bayesian = any(fit.inference.interval_kind == "credible" for fit in fits.values())
    by_squares = same_weights and not rescale and not bayesian
    counts = next(iter(fits.values())).rows("Ranking").collect(lambda block: block.repeats, None)
    weights = sampling_weights((fit.rows("Ranking") for fit in fits.values()), len(counts))
    scored, jacobians = {}, {}
    for name, regression in fits.items():
        each = _log_jacobian(name, regression) if rescale else np.zeros(len(counts))
        jacobians[name] = float(each @ counts)
        losses, figures, troubles = regression.inference.held_out(
            regression.rows("Ranking"), not by_squares
        )
        for trouble in troubles:
            warn(f"{name}: {trouble}")
        figures = {k: v - 2 * jacobians[name] * (k in ("aic", "bic")) for k, v in figures.items()}
        # A squared error comes with its row's weight, which the means below put back.
        scored[name] = HeldOut(losses / weights if by_squares else losses - each, figures)
    usable = _scored_rows(scored, counts)
    weights = weights[usable]
    counts, n = counts[usable], counts @ usable

    def summary(losses: Array) -> tuple[float, float]:
        """The mean squared error or the summed log density, and its standard error."""
        mean, se = weighted_mean(losses[usable], counts, weights)
        return (mean, se) if by_squares else (0 - n * mean, n * se)

    totals = [score.losses[usable] @ (counts * weights) for score in scored.values()]
    order = [list(fits)[i] for i in np.argsort(totals, kind="stable")]  # NaN sorts last
    titles = ("loo_mse" if by_squares else "elpd_loo", "se", "diff", "diff_se")
    table = {}
    for name in order:
        losses, figures, _ = scored[name]
        values = (*summary(losses), *summary(losses - scored[order[0]].losses))
        table[name] = dict(zip(titles, values, strict=True)) | dict(figures)
    for title, factors in _bayes_factors(fits, jacobians, order[0], bayes_factors).items():
        for name, factor in zip(fits, factors, strict=True):
            table[name][title] = float(factor)
    return table


def _states_every_slope(model: Model) -> bool:
    slopes = range(int(model.basis.has_intercept), len(model.names))
    return all(j in model.stated or j in model.dropped for j in slopes)


def _bayes_factors(
    fits: Mapping[str, AnyRegression], jacobians: Mapping[str, float], best: str, wanted: bool
) -> dict[str, Array]:
    """Each model's evidence over the best's. A preset's scale is arbitrary, so it is varied."""
    relative = [regression.inference.log_relative_evidence for regression in fits.values()]
    if None not in relative:
        gaps = np.array(relative) + [jacobians[name] for name in fits]
        gaps -= gaps[list(fits).index(best)]
        with np.errstate(over="ignore"):
            return {"bayes_factor": np.exp(gaps), "log_bayes_factor": gaps}
    posteriors = [cast(PosteriorInference, regression.inference) for regression in fits.values()]
    if not all(np.isfinite(posterior.log_evidence) for posterior in posteriors):
        if wanted:
            raise BayeslinError(
                "Bayes factors need posteriors with Gaussian noise, classical errors and proper "
                'Normal priors, or priors="jzs" for them all.'
            )
        return {}
    stated = [_states_every_slope(posterior.model) for posterior in posteriors]
    if not all(stated) and not wanted:
        return {}

    def logs(scale: float) -> Array:
        evidence = []
        for name, posterior, is_own in zip(fits, posteriors, stated, strict=True):
            wider = posterior.model.widened(scale, slopes_only=True)
            varied = posterior if is_own else refit(posterior, wider, None)
            evidence.append(varied.log_evidence + jacobians[name])
        return np.asarray(np.array(evidence) - evidence[list(fits).index(best)])

    with np.errstate(over="ignore"):
        if all(stated):
            return {"bayes_factor": np.exp(logs(1)), "log_bayes_factor": logs(1)}
        factors = np.exp([logs(scale) for scale in PRIOR_SCALES])
    return {"bayes_factor_low": factors.min(axis=0), "bayes_factor_high": factors.max(axis=0)}
