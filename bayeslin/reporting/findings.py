"""What a fit found, in sentences that claim no more than it shows."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from bayeslin.analysis import effects
from bayeslin.analysis.regression import AnyRegression, within_fvu
from bayeslin.design.formula.expressions import variables
from bayeslin.design.model_spec import Design
from bayeslin.design.products import Product
from bayeslin.errors import BayeslinError, counted, listed
from bayeslin.moments.inference import Estimates, Inference
from bayeslin.moments.linear_functions import LinearFunctions
from bayeslin.render.numbers import estimate, percent
from bayeslin.reporting.description import LEVEL, Description

MOST_FINDINGS = 8
MOST_LEVELS = 8  # a factor with more is there to absorb variation, and is left to the table
MOST_AVERAGES = 4


@dataclass(frozen=True)
class _Claim:
    """A difference in the mean response between two kinds of row."""

    where: str
    value: float
    lower: float
    upper: float
    doubt: str = ""

    @classmethod
    def of(cls, where: str, estimates: Estimates, j: int = 0, doubt: str = "") -> "_Claim":
        return cls(where, estimates.value[j], estimates.lower[j], estimates.upper[j], doubt)

    @property
    def strength(self) -> float:
        return abs(self.value) / (self.upper - self.lower or 1e-300)


def findings(fit: Description[Inference]) -> list[str]:
    regression = fit.regression
    design, basis, fvu = regression.design, regression.basis, regression.inference.fvu
    alone, tangled = _split_terms(design)
    claims = [*_from_coefficients(fit, alone), *_from_averages(regression, tangled)]
    claims = [claim for claim in claims if np.isfinite([claim.value, claim.upper]).all()]
    shown = sorted(claims, key=lambda claim: -claim.strength)[:MOST_FINDINGS]
    kind = regression.inference.interval_kind
    sentences = [_sentence(claim, design.response, kind) for claim in claims if claim in shown]
    if not claims and len(design.terms) and np.isnan(regression.coefficients(LEVEL).lower).all():
        sentences.append("No coefficient has an interval, so none is singled out (see the notes).")
    if len(claims) > len(shown):
        sentences.append("These are the clearest differences; the table holds every term.")
    if len(regression.inference.dropped):
        unknown = ~LinearFunctions(basis).estimable
        named = [
            t
            for t, at in design.terms.items()
            if unknown[design.coefficient_of(np.array(at))].any()
        ]
        sentences.append(
            f"The data do not determine every coefficient of {listed(named)}, because some "
            "columns repeat others. Those in the table depend on which were left out."
        )
    if fit.groups():
        terms, groups, noise = regression.inference.shares
        sentences.append(
            f"Over {counted(basis.n, 'observation')}, the terms account for {percent(terms)} of "
            f"the variance of {design.response}, and differences between levels of "
            f"{listed(fit.groups())} for {percent(groups)}, which leaves {percent(noise)}."
        )
    elif np.isfinite(fvu):
        fvu = 1.0 if abs(1 - fvu) < 5e-5 else fvu
        what = "variance" if basis.has_mean else "mean square"
        sentences.append(
            f"Over {counted(basis.n, 'observation')}, the model accounts for {percent(1 - fvu)} of "
            f"the {what} of {design.response}, and leaves {percent(fvu)} unexplained."
        )
    if np.isfinite(within := within_fvu(regression)) and basis.rank:
        sentences.append(
            f"That includes the absorbed effects. Of what those leave, the terms account for "
            f"{percent(1 - within)}."
        )
    return sentences


def caveat(regression: AnyRegression) -> str:
    held = ", each with the model's other columns held fixed" * (len(regression.design.terms) > 1)
    if absorption := regression.design.absorption:
        held = f", after allowing for {absorption.names}{held}"
    return f"These are associations{held}. On their own, they do not show what causes what."


def _sentence(claim: _Claim, response: str, kind: str) -> str:
    width, sign = claim.upper - claim.lower, 1 if claim.value >= 0 else -1
    size, *ends = (estimate(abs(x), width / 4) for x in (claim.value, claim.lower, claim.upper))
    way, interval = "higher" if sign > 0 else "lower", f"{percent(LEVEL)} {kind} interval"
    if claim.lower * claim.upper > 0 or not width:
        low, high = ends[::sign]
        finding = f"{response} is {size} {way} {claim.where}"
        return f"On average, {finding} ({interval} {low} to {high}){claim.doubt}."
    return (
        f"On average, {response} is estimated to be {size} {way} {claim.where}, but the direction "
        f"is uncertain: the {interval} runs from {ends[0]} lower to {ends[1]} higher."
    )


def _between(name: str, level: object, base: object) -> str:
    return f"where {name} is {level} than where it is {base}"


def _per_unit(regression: AnyRegression, name: str) -> str:
    """A column of zeros and ones shows itself by having a mean square equal to its mean."""
    basis, design = regression.basis, regression.design
    if design.kinds.get(name) == "date":
        return f"for each day later that {name} is"
    if len(at := design.terms.get(name, [])) == 1:
        column = basis.unshifted_root[:, at[0]]
        squares, total = column @ column, column @ basis.root[:, 0]
        if absorption := design.absorption:
            mean = np.asarray(absorption.shift)[at[0]] + np.asarray(absorption.means)[at[0] - 1]
            total = mean * basis.total_weight
            squares = np.asarray(absorption.lengths)[at[0] - 1] ** 2 + mean * total
        if math.isclose(squares, total, rel_tol=1e-12):
            return _between(name, 1, 0)
    return f"for each {'day' if design.kinds.get(name) == 'duration' else 'unit'} more of {name}"


def _split_terms(design: Design) -> tuple[list[Product], list[str]]:
    """Terms whose coefficients can be read alone, and the columns of all the others."""
    if design.array_names:
        return list(design.products), []
    uses = Counter(name for term in design.formula.terms for name in variables(*term))
    alone = []
    for product in design.products:
        piece, coding = product.pieces[0], product.pieces[0].coding
        plain = (
            (piece.reduced and coding.scheme == "treatment")
            if coding
            else piece.first_number is None
        )
        if (
            plain
            and len(product.pieces) == 1
            and all(uses[n] == 1 for n in variables(piece.factor))
        ):
            alone.append(product)
    told = variables(*(product.pieces[0].factor for product in alone))
    return alone, [name for name in uses if name not in told]


def _from_coefficients(fit: Description[Inference], products: list[Product]) -> Iterator[_Claim]:
    regression, doubts = fit.regression, fit.doubtful()
    design, estimates = regression.design, regression.coefficients(LEVEL)
    sound = LinearFunctions(regression.basis).estimable | (not len(fit.inference.dropped))
    for product in products:
        factor, coding = product.pieces[0].factor, product.pieces[0].coding
        if coding is None:
            places = [_per_unit(regression, name) for name in design.array_names or [factor.label]]
        else:
            name, base = variables(factor)[0], coding.levels[coding.reference]
            name = name if effects.factor_levels(design, name) else factor.label
            others = (level for level in coding.levels if level != base)
            places = [
                _between(name, level, base) for level in others if product.width < MOST_LEVELS
            ]
        for j, where in enumerate(places, design.coefficient_of(product.start)):
            if sound[j]:
                yield _Claim.of(where, estimates, j, doubts.get(j, ""))


def _from_averages(regression: AnyRegression, names: list[str]) -> Iterator[_Claim]:
    design, rows = regression.design, regression.solution.rows
    stepped = effects.stepped_columns(design)
    for name in names[:MOST_AVERAGES] if rows else ():
        assert rows is not None
        levels = effects.factor_levels(design, name) or ()
        with suppress(BayeslinError):  # no average exists; the table and the plots show the term
            for level in levels[1:] if len(levels) <= MOST_LEVELS else ():
                found = effects.contrast(regression, effects.Over(rows), name, level, levels[0])
                where = _between(name, level, levels[0])
                yield _Claim.of(
                    f"{where}, averaged over the rows", found.estimates(regression, LEVEL)
                )
            if name not in stepped:
                found = effects.slope(regression, effects.Over(rows), name)
                yield _Claim.of(
                    f"{_per_unit(regression, name)}, averaged over the rows",
                    found.estimates(regression, LEVEL),
                )
