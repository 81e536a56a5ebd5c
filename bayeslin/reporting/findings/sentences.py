"""What a fit found, in sentences that claim no more than it shows."""

import math
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from bayeslin.analysis import effects, means
from bayeslin.analysis.regression import AnyRegression, within_fvu
from bayeslin.analysis.scales import Inverse, log_base
from bayeslin.arrays import Array
from bayeslin.design.formula.expressions import variables
from bayeslin.design.model_spec import Design
from bayeslin.errors import BayeslinError, counted, listed
from bayeslin.moments.inference import Inference
from bayeslin.moments.linear_functions import LinearFunctions
from bayeslin.render.numbers import p_value, percent, to_precision
from bayeslin.reporting.description import LEVEL, Description
from bayeslin.reporting.figures.lines import differences
from bayeslin.reporting.findings.averaging import AVERAGED, Averager
from bayeslin.reporting.findings.choosing import chosen, claims_of, columns_told
from bayeslin.reporting.findings.reading import Claim, Reader
from bayeslin.reporting.findings.terms import (
    MOST_LEVELS,
    Long,
    is_interaction,
    logged,
    long_products,
)
from bayeslin.reporting.names import (
    factor_of,
    labelled,
    labelled_term,
    labelled_terms,
    level_text,
    outcome,
    spoken,
)


@dataclass(frozen=True)
class Brief:
    """What the author of a report asks for."""

    focus: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    randomized: bool = False


def findings(fit: Description[Inference], brief: Brief) -> list[str]:
    regression, labels = fit.regression, spoken(fit.regression.design, brief.labels)
    design, basis, fvu = regression.design, regression.basis, regression.inference.fvu
    focus, response = brief.focus, outcome(design, labels)
    claims, averaged = claims_of(reader := Averager(fit, labels), focus)
    shown = chosen(claims)
    sentences = [_sentence(claim, regression, labels) for claim in shown]
    if averaged and regression.solution.rows is None:
        sentences.append(
            f"No effect is given for {listed(labels.get(name, name) for name in averaged)}. That "
            "needs an average over the rows, which a loaded or updated model does not hold."
        )
    told = {focus} if focus else {name for claim in shown for name in claim.columns}
    # The other columns of a ratio are part of the focus.
    told |= {
        name
        for term in design.formula.terms
        if not is_interaction(term) and focus in variables(*term)
        for name in variables(*term)
    }
    for long in long_products(design):
        own = long.columns
        is_wanted = focus in own if focus else long.is_event_study or own[1:] or not claims
        if is_wanted and (sentence := _range(long, reader)):
            sentences.append(sentence)
            told |= set() if focus else set(own)
    sentences += _other_interactions(design, claims, brief)
    sentences += _means(reader, focus) if focus else ()
    sentences += _of_the_whole(regression, focus, labels)
    if not claims and len(design.terms) and np.isnan(regression.coefficients(LEVEL).lower).all():
        sentences.append("No coefficient has an interval, so none is singled out (see the notes).")
    if len(claims) > len(shown):
        sentences.append("The table holds the other comparisons.")
    columns = design.array_names or variables(*(f for term in design.formula.terms for f in term))
    of_lags = {lag.name: lag.of for lag in design.formula.lags}
    differenced = {lag for _, lag in differences(design).values()}
    columns = [n for n in columns if of_lags.get(n, n) not in told and n not in differenced]
    if others := listed((labels.get(name, name) for name in columns), 30):
        sentences.append(f"The model {'adjusts for' if focus else 'also allows for'} {others}.")
    if len(regression.inference.dropped):
        unknown = ~LinearFunctions(basis).estimable
        named = [
            t
            for t, at in design.terms.items()
            if unknown[design.coefficient_of(np.array(at))].any()
        ]
        terms_of = listed(labelled_terms(design, labels)[t] for t in named)
        sentences.append(
            f"The absorbed effects take the place of some or all of {terms_of}."
            if basis.aliases_are_absorbed
            else f"The data do not determine every coefficient of {terms_of}, because some columns "
            "repeat others. Those in the table depend on which were left out."
        )
    response += " less its offset" * bool(design.formula.offsets)
    if fit.groups():
        terms, groups, noise = regression.inference.shares
        sentences.append(
            f"Over {counted(basis.n, 'observation')}, the terms account for {percent(terms)} of "
            f"the variance of {response}, and differences between levels of "
            f"{listed(labelled_term(g, labels) for g in fit.groups())} for {percent(groups)}, "
            f"which leaves {percent(noise)}."
        )
    elif np.isfinite(fvu) and (design.terms or design.absorption):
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


def _of_the_whole(
    regression: AnyRegression, focus: str | None, labels: Mapping[str, str]
) -> Iterator[str]:
    """What is found where there is no difference to tell, and what qualifies any that is told."""
    design, inference = regression.design, regression.inference
    if design.names == ("Intercept",):
        mean, _, lower, upper = np.ravel(regression.coefficients(LEVEL))
        figures = [to_precision(each, (upper - lower) / 4) for each in (mean, lower, upper)]
        interval = f"{percent(LEVEL)} {inference.interval_kind} interval"
        yield (
            f"Over {counted(regression.basis.n, 'observation')}, the mean of "
            f"{outcome(design, labels)}{' less its offset' * bool(design.formula.offsets)} is "
            f"{figures[0]}{f' ({interval} {" to ".join(figures[1:])})' * bool(lower < upper)}."
        )
    used = variables(*(factor for term in design.formula.terms for factor in term))
    if focus and focus in variables(*design.formula.offsets) and focus not in used:
        yield f"{labels.get(focus, focus)} is only in an offset, so its effect is not estimated."
    if inference.wanders:
        yield (
            "The noise is estimated to wander without limit, so these figures rest on the changes "
            "from one time to the next, and say nothing of the level of the series."
        )


def _other_interactions(design: Design, claims: list[Claim], brief: Brief) -> Iterator[str]:
    """Those that no one number states, as where a curve differs between groups."""
    told = columns_told(design, claims)
    terms = (variables(*term) for term in design.formula.terms if len(term) > 1)
    pairs = [
        " × ".join(brief.labels.get(name, name) for name in own)
        for own in terms
        if own[1:] and brief.focus in (None, *own) and not any(set(own) <= each for each in told)
    ]
    if pairs:
        yield f"No one figure sums up the interaction in {listed(dict.fromkeys(pairs))}."


def caveats(regressions: Collection[AnyRegression], brief: Brief) -> Iterator[str]:
    designs = [regression.design for regression in regressions]
    if not any(design.terms for design in designs):
        return
    if any(logged(design.formula.response) for design in designs):
        yield "Percentages are changes in the geometric mean."
    held = ", each with the model's other columns held fixed" * any(
        len(d.terms) > 1 for d in designs
    )
    if absorbed := [term for design in designs for term in design.formula.absorbed]:
        names = listed(" × ".join(brief.labels.get(n, n) for n in term) for term in absorbed)
        held = f", after allowing for {'any absorbed effects' if designs[1:] else names}{held}"
    if not brief.randomized:
        yield f"These are associations{held}. On their own, they do not show what causes what."


def _scaled(figures: Array, design: Design, labels: Mapping[str, str]) -> tuple[Array, str, str]:
    """Differences in the response as the reader takes them, with its name and their unit."""
    base = log_base(design.formula.response) or math.e
    if (argument := logged(design.formula.response)) and np.abs(figures).max() < 10:
        return 100 * (base**figures - 1), labelled(argument, labels), "%"
    return figures, outcome(design, labels), ""


def _subject(name: str, unit: str, of: str) -> str:
    return f"the {'ratio of' if unit else 'difference in'} {name} {of}" if of else name


def _amount(value: float, width: float, unit: str) -> str:
    if not value:
        return "no different"
    return f"{to_precision(abs(value), width / 4)}{unit} {'higher' if value >= 0 else 'lower'}"


def _interval(figures: Array, unit: str) -> str:
    """One that has a single sign is told by its sizes alone."""
    _, lower, upper = figures
    if lower * upper > 0 or lower == upper:
        ends = sorted((abs(lower), abs(upper)))
        return " to ".join(to_precision(end, (upper - lower) / 4) + unit for end in ends)
    return " to ".join(_amount(end, upper - lower, unit) for end in (lower, upper))


def _sentence(claim: Claim, regression: AnyRegression, labels: Mapping[str, str]) -> str:
    each = (claim, *claim.parts.values())
    ends = np.array([[one.value, one.lower, one.upper] for one in each])
    figures, name, unit = _scaled(ends, regression.design, labels)
    (size, span), *parts = ((_amount(r[0], r[2] - r[1], unit), _interval(r, unit)) for r in figures)
    subject, finding = _subject(name, unit, claim.of), f"{size} {claim.where}"
    interval = f"{percent(LEVEL)} {regression.inference.interval_kind} interval"
    split = ""
    for (condition, part), (amount, own) in zip(claim.parts.items(), parts, strict=True):
        said = f"it is {amount}" if split else f"{name} is {amount} {part.where}"
        named = f"{interval} " * bool(claim.joint and not split)
        split += f" If {condition}, {said} ({named}{own})."
    if joint := claim.joint:
        pair = listed(labels.get(column, column) for column in claim.columns)
        verdict = (
            f"{'There is an' if joint.is_clear else 'The data show no clear'} interaction of {pair}"
        )
        verdict += AVERAGED * (claim.of == AVERAGED)
        if joint.p is not None:
            verdict += f" (p {'< 0.001' if joint.p < 0.001 else f'= {p_value(joint.p)}'})"
        if joint.is_clear and claim.has_sign and not split:
            split = f" Most clearly, {subject} is {finding} ({interval} {span})."
        return f"{verdict}.{split}"
    if claim.has_sign or claim.lower == claim.upper:
        return f"On average, {subject} is {finding} ({interval} {span}){claim.doubt}.{split}"
    if not claim.lower * claim.upper:
        return (
            f"On average, {subject} is estimated to be {finding}, but there may be no difference: "
            f"the {interval} runs from {span}{claim.doubt}.{split}"
        )
    return (
        f"On average, {subject} is estimated to be {finding}, but the direction is uncertain: the "
        f"{interval} runs from {span}{claim.doubt}.{split}"
    )


def _range(long: Long, reader: Reader) -> str:
    """The lowest and highest of many levels. They are picked by size, so have no intervals."""
    design, step = reader.regression.design, reader.within(long)
    at = design.coefficient_of(long.product.start + np.arange(len(long.levels)))
    value, _, lower, upper = np.array(reader.regression.coefficients(LEVEL))[:, at]
    known = np.flatnonzero(np.isfinite(lower) & reader.is_determined[at])
    if step is None or len(known) < 2:
        return ""
    ends = known[[value[known].argmin(), value[known].argmax()]]
    rows = step.size * np.array([value, lower, upper])[:, ends]
    figures, name, unit = _scaled(rows, design, reader.labels)
    low, high = (
        f"{_amount(size, most - least, unit)} (at {level_text(long.levels[j])})"
        for j, (size, least, most) in zip(ends, figures.T, strict=True)
    )
    factor = labelled(factor_of(long.piece.factor), reader.labels)
    clear = np.count_nonzero((lower * upper)[known] > 0)
    return (
        f"Level by level, {_subject(name, unit, step.between)} is from {low} to {high} than where "
        f"{factor} is {level_text(long.reference)}. The {percent(LEVEL)} interval leaves out zero "
        f"at {clear or 'none'} of {len(known):,} levels."
    )


def _means(reader: Averager, name: str) -> Iterator[str]:
    """The adjusted means, if the column is a factor or has two values."""
    regression, labels = reader.regression, reader.labels
    design, rows = regression.design, regression.solution.rows
    if rows is None or any(lag.of == name for lag in design.formula.lags):
        return
    if not design.array_names and not reader.overlaps(name):
        return
    with suppress(BayeslinError):
        targets = means.means(regression, effects.Over(rows), [name])
        found = means.estimate_means(regression, targets, LEVEL)
        subject = f"means of {outcome(design, labels)}"
        if (argument := logged(design.formula.response)) and len(variables(argument)) == 1:
            (column,) = variables(argument)
            found = Inverse.of(regression).of_estimates(found)
            subject = f"geometric means of {labels.get(column, column)}"
        if len(targets.keys) <= MOST_LEVELS and np.isfinite(found.se).all():
            each = (
                f"{to_precision(value, found.se.max())} where {labels.get(name, name)} is "
                f"{level_text(key[-1])}"
                for key, value in zip(targets.keys, found.value, strict=True)
            )
            yield f"The adjusted {subject} are {listed(each)}."
