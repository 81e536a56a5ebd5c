"""What a reader must know about a fit. An Alarm is a note that is also a warning."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any
from unicodedata import normalize

import numpy as np

from bayeslin.analysis.regression import AnyRegression
from bayeslin.design.formula.expressions import variables
from bayeslin.design.formula.parser import term_label
from bayeslin.design.model_spec import Design
from bayeslin.design.row_mask import ANY_CAUSE, SET_ASIDE
from bayeslin.errors import counted, listed
from bayeslin.io.columns import Level
from bayeslin.least_squares.inference import LeastSquares
from bayeslin.least_squares.sandwich import FEW_CLUSTERS, Sandwich, rests_on
from bayeslin.moments.linear_functions import LinearFunctions
from bayeslin.render.numbers import number, whole

FEW_PERIODS = 25


class Alarm(str):
    __slots__ = ()


def dropped_note(dropped: Mapping[str, int]) -> list[str]:
    if not dropped:
        return []
    lost = {cause: count for cause, count in dropped.items() if cause not in (SET_ASIDE, ANY_CAUSE)}
    causes = listed((f"{count:,} with {cause}" for cause, count in lost.items()), 12)
    total = dropped.get(ANY_CAUSE, 0)
    overlap = " Some are counted under more than one cause." * (sum(lost.values()) > total)
    found = [f"Dropped {counted(total, 'row')}: {causes}.{overlap}"] if lost else []
    if SET_ASIDE in dropped:
        found.append(f"The fit leaves out a test set of {counted(dropped[SET_ASIDE], 'row')}.")
    return found


def scale_note(design: Design) -> str:
    return f"Estimates and predictions are on the scale of {design.response}."


def data_notes(regression: AnyRegression) -> Iterator[str]:
    design, basis = regression.design, regression.basis
    yield from regression.solution.notes
    yield from dropped_note(basis.row_counts.dropped)
    for name, kind in design.kinds.items():
        if kind in ("date", "duration") and name in variables(*design.formula.expressions):
            yield f"The unit of {name} is days{', counted from 1970-01-01' * (kind == 'date')}."
    for label, coding in design.codings.items():
        yield from _lookalikes(label, coding.levels)
    if "weights" in regression.solution.roles and (
        basis.row_counts.log_weights or basis.total_weight != basis.n
    ):
        yield (
            "σ is for a row of weight 1. Unless predict is given weights, it assumes the mean "
            f"weight, {number(basis.mean_weight)}."
        )
    if design.transforms_response:
        yield scale_note(design)
    if design.formula.offsets:
        yield "R² and the sums of squares are those of the response less its offset."
    if clock := design.clock:
        within = f", within {clock.panel or 'a series'}" * clock.is_panel
        step = f"{clock.step} in {clock.order}" if clock.order else str(clock.step)
        is_by_row = not clock.order and not clock.step.unit and clock.step.size == 1
        what = "A lag is" if design.formula.lags else "ρ is for"
        yield f"{what} a step of {'1 in the order given' if is_by_row else step}{within}."
    yield from _short_dynamic_panel(design)
    if design.absorption and not design.absorption.crossing.is_rank_exact:
        yield (
            "Some absorbed levels are redundant beyond those that were counted, so the degrees of "
            "freedom are too few and the errors a little too large."
        )
    if not basis.has_mean:
        yield "R² is uncentred: with no constant in the model, it is measured about 0."
    if not basis.rss and not basis.tss:
        yield f"{design.response} is constant, so R² is undefined."


def _short_dynamic_panel(design: Design) -> Iterator[str]:
    """A series' own mean holds its later noise, so taking it out biases a lagged response."""
    formula, panel = design.formula, design.clock and design.clock.panel
    dummies = [variables(*term) for term in formula.terms if term[0].label in design.codings]
    if not formula.response or not (
        [panel] in dummies or any(panel in t for t in formula.absorbed)
    ):
        return
    lags = {lag.name for lag in formula.lags if lag.of in variables(formula.response)}
    if terms := [term_label(term) for term in formula.terms if lags & set(variables(*term))]:
        yield (
            f"With an effect for each {panel}, the coefficient of {terms[0]} is biased, and no "
            "interval allows for that. With T periods and a true value ρ, the bias of a first lag "
            "is about −(1 + ρ)/T."
        )


def covariance_phrase(sandwich: Sandwich | None) -> str:
    if sandwich is None:
        return "classical standard errors"
    if sandwich.clusters:
        clusters = " × ".join(map(whole, sandwich.clusters))
        df = "Satterthwaite df" if sandwich.kind == "CR2" else f"{sandwich.df:,} df"
        return f"{sandwich.kind} clustered standard errors ({clusters} clusters, {df})"
    if sandwich.periods:
        how = f"prewhitened, from {counted(sandwich.df, 'cosine')}"
        how = how if sandwich.lags is None else counted(sandwich.lags, "lag")
        return f"Driscoll–Kraay standard errors ({counted(sandwich.periods, 'period')}, {how})"
    if sandwich.cosines:
        return f"HAC standard errors (prewhitened, from {counted(sandwich.df, 'cosine')})"
    if sandwich.lags is not None:
        return f"HAC (Newey–West) standard errors with {counted(sandwich.lags, 'lag')}"
    return f"{sandwich.kind} robust standard errors"


def covariance_notes(names: Sequence[str], fit: LeastSquares) -> Iterator[str]:
    """On robust errors, for least squares and for a posterior that shares them."""
    if (sandwich := fit.sandwich) is None or not fit.basis.rss:
        return
    coefficients = LinearFunctions(fit.basis)
    lost = np.isnan(fit.se) & ~np.isnan(replace(fit, sandwich=None).se)
    pinned = lost & rests_on(sandwich.pinned, coefficients.loadings)
    unit = (
        "a single cluster, whose residuals sum to 0 there"
        if sandwich.clusters
        else "a row of leverage 1, whose residual is 0"
    )
    too_few = ", or on too few for CR1" * (sandwich.kind == "CR1")
    reasons = [
        (pinned, f"it rests on {unit} whatever the noise{too_few}"),
        (lost & ~pinned, "its variance comes out as zero or less"),
    ]
    undefined = (
        f"The {sandwich.kind} standard error of {listed(np.array(names)[at])} is undefined: {why}."
        for at, why in reasons
        if at.any()
    )
    yield from [Alarm(" ".join(undefined))] * bool(lost.any())
    if sandwich.periods and sandwich.periods < FEW_PERIODS:
        effect = (
            "are wide, on " + f"{sandwich.df} df" if sandwich.cosines else "tend to be too narrow"
        )
        yield (
            f"With only {sandwich.periods} periods, Driscoll–Kraay intervals {effect}. If the "
            "series are many and independent of each other, cluster on them."
        )
    if not sandwich.clusters:
        return
    if sandwich.ways and (raised := fit.is_raised(coefficients)).any():
        yield (
            f"For {listed(np.array(names)[raised])}, the two-way formula gives under half the "
            "variance of one way alone, so the error is the larger one-way error."
        )
    count, df = min(sandwich.clusters), fit.df(coefficients) * np.ones(len(names))
    least, few = df[~np.isnan(fit.se)].min(initial=np.inf), f"There are only {count} clusters"
    if count >= FEW_CLUSTERS:
        few = "Some coefficients rest on only a few of the clusters"
    if sandwich.kind == "CR2" and (
        least < FEW_CLUSTERS / 5 or (count < FEW_CLUSTERS and least < np.inf)
    ):
        yield f"{few}. CR2 allows for that, with as few as {number(least, 2)} df."
    elif sandwich.df < count - 1:
        yield (
            f"{few}, and the model is too large for CR2. So CR1 has {sandwich.df} df, for its "
            "effective clusters."
        )
    elif sandwich.kind == "CR1" and count < FEW_CLUSTERS:
        yield f'{few}, so CR1 errors tend to be too small. se="CR2" allows for that.'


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


def aliasing_notes(regression: AnyRegression, places: Any, outcome: str) -> Iterator[str]:
    basis, names = regression.basis, regression.design.names
    for place in places[:5]:
        parents = [names[j] for j in basis.solved[np.flatnonzero(basis.aliases[:, place])]]
        why = f"a linear combination of {listed(parents)}" if parents else "zero in every row used"
        if basis.absorbed_df:
            why = (
                f"{why} and the absorbed effects"
                if parents
                else "explained by the absorbed effects"
            )
        yield f"{names[basis.aliased[place]]} is aliased: it is {why}. {outcome}"
        column = basis.column_of(basis.aliased[place])
        term = next(term for term, at in regression.design.terms.items() if column in at)
        siblings = {names[basis.coefficient_of(j)] for j in regression.design.terms[term]}
        if basis.absorbed_df and len(siblings & set(parents)) > 1:
            yield Alarm(
                f"The data do not determine the coefficients of {term}: those shown take "
                f"{names[basis.aliased[place]]} to be 0, and another choice would change them all. "
                "In an event study, add units that are never treated, or merge distant periods."
            )
    if len(places) > 5:
        yield f"Also aliased: {listed(names[j] for j in basis.aliased[places[5:]])}."
