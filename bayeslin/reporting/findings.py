"""What a fit found, in sentences that claim no more than it shows."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from bayeslin.analysis import effects, means
from bayeslin.analysis.regression import AnyRegression, within_fvu
from bayeslin.analysis.scales import Inverse, log_base
from bayeslin.design.formula.expressions import variables
from bayeslin.errors import BayeslinError, counted, listed
from bayeslin.moments.inference import Inference
from bayeslin.moments.linear_functions import LinearFunctions
from bayeslin.render.numbers import percent, to_precision
from bayeslin.reporting.claims import MOST_LEVELS, Claim, Reader, logged_column
from bayeslin.reporting.description import LEVEL, Description
from bayeslin.reporting.names import labelled_terms, level_text, outcome

MOST_FINDINGS = 8


@dataclass(frozen=True)
class Brief:
    """What the author of a report asks for."""

    focus: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    randomized: bool = False


def findings(fit: Description[Inference], brief: Brief) -> list[str]:
    regression, labels = fit.regression, brief.labels
    design, basis, fvu = regression.design, regression.basis, regression.inference.fvu
    focus, response = brief.focus, outcome(design, labels)
    claims = Reader(fit, labels).claims(focus)
    claims = [claim for claim in claims if focus is None or focus in claim.columns]
    shown = _chosen(claims)
    shown.sort(key=lambda claim: (not claim.of, claims.index(claim)))
    sentences = [_sentence(claim, regression, labels) for claim in shown]
    sentences += _means(regression, focus, labels) if focus else ()
    if not claims and len(design.terms) and np.isnan(regression.coefficients(LEVEL).lower).all():
        sentences.append("No coefficient has an interval, so none is singled out (see the notes).")
    if len(claims) > len(shown):
        sentences.append("These are the clearest differences; the table holds every term.")
    told = {focus} if focus else {name for claim in shown for name in claim.columns}
    columns = design.array_names or variables(*(f for term in design.formula.terms for f in term))
    if others := listed((labels.get(n, n) for n in columns if n not in told), 30):
        sentences.append(f"The model {'adjusts for' if focus else 'also holds'} {others}.")
    if len(regression.inference.dropped):
        unknown = ~LinearFunctions(basis).estimable
        named = [
            t
            for t, at in design.terms.items()
            if unknown[design.coefficient_of(np.array(at))].any()
        ]
        sentences.append(
            "The data do not determine every coefficient of "
            f"{listed(labelled_terms(design, labels)[t] for t in named)}, because some columns "
            "repeat others. Those in the table depend on which were left out."
        )
    if fit.groups():
        terms, groups, noise = regression.inference.shares
        sentences.append(
            f"Over {counted(basis.n, 'observation')}, the terms account for {percent(terms)} of "
            f"the variance of {response}, and differences between levels of "
            f"{listed(fit.groups())} for {percent(groups)}, which leaves {percent(noise)}."
        )
    elif np.isfinite(fvu):
        fvu = 1.0 if abs(1 - fvu) < 5e-5 else fvu
        what = "variance" if basis.has_mean else "mean square"
        sentences.append(
            f"Over {counted(basis.n, 'observation')}, the model accounts for {percent(1 - fvu)} of "
            f"the {what} of {response}, and leaves {percent(fvu)} unexplained."
        )
    if np.isfinite(within := within_fvu(regression)) and basis.rank:
        sentences.append(
            f"That includes the absorbed effects. Of what those leave, the terms account for "
            f"{percent(1 - within)}."
        )
    return sentences


def _chosen(claims: list[Claim]) -> list[Claim]:
    """The clearest claim about each set of columns comes before a second about any."""
    seen, ranks = Counter[tuple[str, ...]](), list[tuple[bool, bool, int, Claim]]()
    for claim in sorted(claims, key=lambda claim: -claim.strength):
        is_first = not seen[claim.columns]
        is_clear = claim.lower * claim.upper > 0
        ranks.append((not (claim.of and is_first and is_clear), not is_first, len(ranks), claim))
        seen[claim.columns] += 1
    return [rank[-1] for rank in sorted(ranks)[:MOST_FINDINGS]]


def caveats(regression: AnyRegression, brief: Brief) -> Iterator[str]:
    design = regression.design
    if logged_column(design.formula.response):
        yield "Percentages are changes in the geometric mean."
    held = ", each with the model's other columns held fixed" * (len(design.terms) > 1)
    if absorption := design.absorption:
        held = f", after allowing for {absorption.names}{held}"
    if not brief.randomized:
        yield f"These are associations{held}. On their own, they do not show what causes what."


def _sentence(claim: Claim, regression: AnyRegression, labels: Mapping[str, str]) -> str:
    design, figures = regression.design, np.array([claim.value, claim.lower, claim.upper])
    subject, unit = outcome(design, labels), ""
    base = log_base(design.formula.response) or math.e
    if (column := logged_column(design.formula.response)) and np.abs(figures).max() < 10:
        figures, subject, unit = 100 * (base**figures - 1), labels.get(column, column), "%"
    if claim.of:
        subject = f"the {'ratio of' if unit else 'difference in'} {subject} {claim.of}"
    width, sign = figures[2] - figures[1], 1 if claim.value >= 0 else -1
    size, *ends = (to_precision(abs(x), width / 4) + unit for x in figures)
    way = "higher" if sign > 0 else "lower"
    interval = f"{percent(LEVEL)} {regression.inference.interval_kind} interval"
    if claim.lower * claim.upper > 0 or not width:
        low, high = ends[::sign]
        finding = f"{subject} is {size} {way} {claim.where}"
        return f"On average, {finding} ({interval} {low} to {high}){claim.doubt}."
    return (
        f"On average, {subject} is estimated to be {size} {way} {claim.where}, but the direction "
        f"is uncertain: the {interval} runs from {ends[0]} lower to {ends[1]} higher."
    )


def _means(regression: AnyRegression, name: str, labels: Mapping[str, str]) -> Iterator[str]:
    """The adjusted means, if the column is a factor or has two values."""
    design, rows = regression.design, regression.solution.rows
    if rows is None:
        return
    with suppress(BayeslinError):
        targets = means.means(regression, effects.Over(rows), [name])
        found = means.estimate_means(regression, targets, LEVEL)
        subject = f"means of {outcome(design, labels)}"
        if column := logged_column(design.formula.response):
            found = Inverse.of(regression).of_estimates(found)
            subject = f"geometric means of {labels.get(column, column)}"
        if len(targets.keys) <= MOST_LEVELS and np.isfinite(found.se).all():
            each = (
                f"{to_precision(value, se)} where {labels.get(name, name)} is {level_text(key[-1])}"
                for key, value, se in zip(targets.keys, *found[:2], strict=True)
            )
            yield f"The adjusted {subject} are {listed(each)}."
