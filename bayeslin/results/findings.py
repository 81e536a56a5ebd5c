"""What a fit found, in sentences that claim no more than it shows."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslin.analysis import effects
from bayeslin.analysis.fitted import Fitted
from bayeslin.data.formula.expressions import variables
from bayeslin.errors import BayeslinError, counted
from bayeslin.least_squares.inference import LeastSquares
from bayeslin.moments.targets import Estimates
from bayeslin.render.numbers import estimate, percent
from bayeslin.results.summaries import LEVEL

MOST_FINDINGS = 8
MOST_AVERAGES = 4


@dataclass(frozen=True)
class _Claim:
    """A difference in the mean response between two kinds of row."""

    where: str
    value: float
    lower: float
    upper: float

    @property
    def strength(self) -> float:
        return abs(self.value) / (self.upper - self.lower or 1e-300)


def findings(fitted: Fitted[Any]) -> list[str]:
    design, basis, fvu = fitted.design, fitted.basis, fitted.inference.fvu
    claims = [claim for claim in _claims(fitted) if np.isfinite([claim.value, claim.upper]).all()]
    shown = sorted(claims, key=lambda claim: -claim.strength)[:MOST_FINDINGS]
    kind = "confidence" if isinstance(fitted.inference, LeastSquares) else "credible"
    sentences = [_sentence(claim, design.response, kind) for claim in claims if claim in shown]
    if len(claims) > len(shown):
        sentences.append("These are the clearest differences; the table holds every term.")
    if np.isfinite(fvu):
        what = "variance" if basis.centred else "mean square"
        sentences.append(
            f"Over {counted(basis.n, 'observation')}, the model accounts for {percent(1 - fvu)} of "
            f"the {what} of {design.response}, and leaves {percent(fvu)} unexplained."
        )
    if shown:
        alike = " that are alike in the model's other columns" * (len(design.terms) > 1)
        sentences.append(
            f"These compare rows{alike}. On their own, they do not show what causes what."
        )
    return sentences


def _sentence(claim: _Claim, response: str, kind: str) -> str:
    width, sign = claim.upper - claim.lower, 1 if claim.value >= 0 else -1
    size, *ends = (estimate(abs(x), width / 4) for x in (claim.value, claim.lower, claim.upper))
    way, interval = "higher" if sign > 0 else "lower", f"{percent(LEVEL)} {kind} interval"
    if claim.lower * claim.upper > 0 or not width:
        low, high = ends[::sign]
        return f"On average, {response} is {size} {way} {claim.where} ({interval} {low} to {high})."
    return (
        f"On average, {response} is estimated to be {size} {way} {claim.where}, but the direction "
        f"is uncertain: the {interval} runs from {ends[0]} lower to {ends[1]} higher."
    )


def _claims(fitted: Fitted[Any]) -> Iterator[_Claim]:
    """A coefficient can be read alone only if its columns enter no other term."""
    design, coefficients = fitted.design, fitted.coefficients(LEVEL)

    def claim(where: str, estimates: Estimates, j: int = 0) -> _Claim:
        return _Claim(where, estimates.value[j], estimates.lower[j], estimates.upper[j])

    if design.array_names:
        for j, name in enumerate(design.array_names, 1 - design.first):
            yield claim(f"for each unit more of {name}", coefficients, j)
        return
    uses = Counter(name for term in design.formula.terms for name in variables(*term))
    told: set[str] = set()
    for product in design.products:
        piece, start = product.pieces[0], product.start - design.first
        own, coding = variables(piece.factor), piece.coding
        if len(product.pieces) > 1 or any(uses[name] > 1 for name in own):
            continue
        if coding is None and piece.width == 1 and piece.first_number is None:
            unit = "day" if design.kinds.get(piece.factor.label) in ("date", "duration") else "unit"
            yield claim(f"for each {unit} more of {piece.factor.label}", coefficients, start)
        elif coding and piece.reduced and coding.scheme == "treatment":
            name = own[0] if effects.levels_of(design, own[0]) else piece.factor.label
            base = coding.levels[coding.reference]
            for j, level in enumerate((v for v in coding.levels if v != base), start):
                yield claim(f"where {name} is {level} than where it is {base}", coefficients, j)
        else:
            continue
        told.update(own)
    if (rows := fitted.solution.rows) is None:
        return
    for name in [name for name in uses if name not in told][:MOST_AVERAGES]:
        try:
            if levels := effects.levels_of(design, name):
                for level in levels[1:MOST_AVERAGES]:
                    found = effects.contrast(
                        fitted, rows, name, level, levels[0], None, None, LEVEL
                    )
                    where = f"where {name} is {level} than where it is {levels[0]}"
                    yield claim(f"{where}, averaged over the rows", found.estimates)
            elif not any(
                name in variables(design.formula.factors[label])
                for label in design.codings
                if label in design.formula.factors
            ):
                found = effects.slope(fitted, rows, name, None, None, LEVEL)
                where = f"for each unit more of {name}, averaging a slope that varies over the rows"
                yield claim(where, found.estimates)
        except BayeslinError:  # no average exists; the table and the plots still show the term
            continue
