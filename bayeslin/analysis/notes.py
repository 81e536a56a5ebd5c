"""What a reader must know about a fit. An Alarm is a note that is also a warning."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from unicodedata import normalize

import numpy as np

from bayeslin.analysis.fitted import Fitted
from bayeslin.bayesian.exact.posterior import Exact
from bayeslin.bayesian.mcmc.posterior import Sampled
from bayeslin.design.screening import ANY_CAUSE
from bayeslin.errors import counted, listed
from bayeslin.io.columns import Level
from bayeslin.least_squares.clusters import FEW_CLUSTERS
from bayeslin.least_squares.folds import SET_ASIDE
from bayeslin.least_squares.inference import LeastSquares
from bayeslin.moments.targets import Targets
from bayeslin.render.numbers import number


class Alarm(str):
    __slots__ = ()


def notes(fitted: Fitted[Any]) -> list[str]:
    inference, found = fitted.inference, list(_on_the_data(fitted))
    if isinstance(inference, LeastSquares):
        found += _on_least_squares(fitted)
    elif isinstance(inference, Exact | Sampled):
        found += _on_the_posterior(fitted)
    return found


def dropped_note(dropped: Mapping[str, int]) -> list[str]:
    lost = {cause: count for cause, count in dropped.items() if cause not in (SET_ASIDE, ANY_CAUSE)}
    causes = listed((f"{count:,} with {cause}" for cause, count in lost.items()), 12)
    total = dropped.get(ANY_CAUSE, 0)
    overlap = " Some are counted under more than one cause." * (sum(lost.values()) > total)
    found = [f"Dropped {counted(total, 'row')}: {causes}.{overlap}"] if lost else []
    if SET_ASIDE in dropped:
        found.append(f"The fit leaves out a test set of {counted(dropped[SET_ASIDE], 'row')}.")
    return found


def _on_the_data(fitted: Fitted[Any]) -> Iterator[str]:
    design, basis = fitted.design, fitted.basis
    yield from fitted.solution.notes
    yield from dropped_note(basis.census.dropped)
    for name, kind in design.kinds.items():
        if kind in ("date", "duration"):
            yield f"The unit of {name} is days{', counted from 1970-01-01' * (kind == 'date')}."
    for label, coding in design.codings.items():
        yield from _lookalikes(label, coding.levels)
    if basis.census.log_weights or basis.total_weight != basis.n:
        yield (
            "σ is for a row of weight 1. Unless predict is given weights, it assumes the mean "
            f"weight, {number(basis.mean_weight)}."
        )
    if design.transforms_response:
        yield f"Estimates and predictions are on the scale of {design.response}."
    if design.formula.offsets:
        yield "R² and the sums of squares are those of the response less its offset."
    if not basis.centred:
        yield "R² is uncentred: with no constant in the model, it is measured about 0."
    if not basis.rss and not basis.tss:
        yield f"{design.response} is constant, so R² is undefined."


def _lookalikes(label: str, levels: Sequence[Level]) -> Iterator[str]:
    seen: dict[str, str] = {}
    for level in (level for level in levels if isinstance(level, str) and len(level) > 1):
        if (
            first := seen.setdefault(normalize("NFKC", level).casefold().strip(" ."), level)
        ) != level:
            yield Alarm(
                f"{label} has both {first!r} and {level!r} as levels. If they mean the same, mend "
                "the spelling."
            )
            return


def _aliasing(fitted: Fitted[Any], places: Any, outcome: str) -> Iterator[str]:
    basis, names = fitted.basis, fitted.design.names
    for place in places[:5]:
        parents = [names[j] for j in basis.solved[np.flatnonzero(basis.aliases[:, place])]]
        why = f"a linear combination of {listed(parents)}" if parents else "zero in every row used"
        yield f"{names[basis.aliased[place]]} is aliased: it is {why}. {outcome}"
    if len(places) > 5:
        yield f"Also aliased: {listed(names[j] for j in basis.aliased[places[5:]])}."


def _on_least_squares(fitted: Fitted[LeastSquares]) -> Iterator[str]:
    basis, inference, names = fitted.basis, fitted.inference, fitted.design.names
    if len(basis.aliased):
        shared = "The coefficients are those of least norm, with errors only where estimable."
        outcome = (
            shared if inference.minimum_norm else "It is left out, and its coefficient is NaN."
        )
        yield from _aliasing(fitted, np.arange(len(basis.aliased)), outcome)
    if basis.perfect:
        yield Alarm(
            "The fit is perfect, up to rounding: σ and the standard errors are 0, and t, p, F and "
            "the likelihood are undefined."
        )
    elif not basis.df_resid:
        yield Alarm(
            "There are no more rows than coefficients, so σ and the standard errors are "
            "undefined. bl.bayes and bl.ridge can still give intervals."
        )
    elif basis.rank == basis.centred:
        yield "The model has no slopes, so F is undefined."
    if (sandwich := inference.sandwich) is None or not basis.rss:
        return
    classical = LeastSquares(basis, None, inference.minimum_norm).se
    if lost := [names[j] for j in np.flatnonzero(np.isnan(inference.se) & ~np.isnan(classical))]:
        why = (
            "it rests on a row of leverage 1, whose residual is 0 whatever its noise"
            if sandwich.pinned is not None
            else "the clusters give it a variance of zero or less"
        )
        yield Alarm(f"The {sandwich.kind} standard error of {listed(lost)} is undefined: {why}.")
    elif np.isnan(inference.overall.f) and basis.rank > basis.centred:
        yield f"F is undefined: the {sandwich.kind} covariance cannot test so many slopes at once."
    absorbed = inference.absorbed
    if terms := [term for term, at in fitted.design.terms.items() if absorbed[at].any()]:
        yield (str if lost else Alarm)(  # one warning is enough
            f"Some columns of {listed(terms)} each lie within one cluster, which leaves their "
            "standard errors, and the intercept's, undefined or far too small. Other terms' hold."
        )
    if sandwich.clusters and min(sandwich.clusters) < FEW_CLUSTERS:
        few = f"There are only {min(sandwich.clusters)} clusters"
        if sandwich.kind == "CR2":
            least = np.nanmin(np.append(inference.df(Targets(basis)), np.inf))
            yield f"{few}. CR2 allows for that, with as few as {number(least, 2)} df."
        else:
            yield f"{few}, so CR1 errors tend to be too small. CR2 allows for that, on one way."


def _on_the_posterior(fitted: Fitted[Exact | Sampled]) -> Iterator[str]:
    posterior, model = fitted.inference, fitted.inference.model
    yield from model.notes
    left_out = np.delete(np.arange(len(model.basis.aliased)), model.free)
    yield from _aliasing(fitted, left_out, "It is left out, and its coefficient is NaN.")
    if len(model.free):
        aliased = listed(model.names[j] for j in model.basis.aliased[model.free])
        yield f"{aliased}: aliased with other columns, from which only the priors separate it."
    if model.is_point_mass:
        yield Alarm(
            "The fit is perfect, up to rounding, so the posterior is a point mass at the "
            "least-squares coefficients, with σ = 0, and the evidence is undefined."
        )
        return
    if model.tail_order <= 2:
        moments = (
            "means and standard deviations" if model.tail_order <= 1 else "standard deviations"
        )
        yield (
            f"With so few rows the posterior's tails are so heavy that the {moments} of σ and of "
            "coefficients with flat priors do not exist, and are NaN. The intervals hold."
        )
    if isinstance(posterior, Sampled):
        yield from map(Alarm, posterior.diagnostics.troubles())
    if not model.is_proper:
        yield "The evidence is undefined, because a prior is improper."
