"""The differences in the response that a fit estimates, with words for what each compares."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from bayeslin.analysis import effects
from bayeslin.analysis.regression import AnyRegression
from bayeslin.analysis.scales import log_base
from bayeslin.design.formula.expressions import Expression, Variable, variables
from bayeslin.design.products import Piece, Product
from bayeslin.errors import BayeslinError
from bayeslin.moments.inference import Estimates, Inference
from bayeslin.moments.linear_functions import LinearFunctions
from bayeslin.reporting.description import LEVEL, Description
from bayeslin.reporting.names import factor_of, labelled, level_text

MOST_LEVELS = 8  # a factor with more is there to absorb variation, and is left to the table
MOST_PERIODS = 40  # columns of a product, as in an event study
MOST_AVERAGES = 4
MORE = 1.1  # the step in a logged column


class Step(NamedTuple):
    """A change in one column: as it follows "higher", and as it follows "the difference in y"."""

    than: str
    between: str
    size: float = 1.0  # in the units of the coefficient


@dataclass(frozen=True)
class Claim:
    """A difference in the mean response. With `of`, it is a difference between two differences."""

    columns: tuple[str, ...]
    where: str
    value: float
    lower: float
    upper: float
    of: str = ""
    doubt: str = ""

    @property
    def strength(self) -> float:
        return abs(self.value) / (self.upper - self.lower or 1e-300)


def _ends(estimates: Estimates, j: int, size: float) -> tuple[float, float, float]:
    return size * estimates.value[j], size * estimates.lower[j], size * estimates.upper[j]


def logged_column(expression: Expression | None) -> str | None:
    arguments: Sequence[Expression] = getattr(expression, "arguments", ())
    is_plain = log_base(expression) and isinstance(arguments[0], Variable)
    return arguments[0].label if is_plain else None


def _levels(name: str, level: object, base: object) -> Step:
    level, base = level_text(level), level_text(base)
    than = f"where {name} is {level} than where it is {base}"
    return Step(than, f"between {name} of {level} and of {base}")


def _more(name: str, base: float) -> Step:
    words = f"for {MORE - 1:.0%} more {name}"
    return Step(words, words, math.log(MORE, base))


@dataclass(frozen=True)
class Reader:
    fit: Description[Inference]
    labels: Mapping[str, str]

    @property
    def regression(self) -> AnyRegression:
        return self.fit.regression

    def _per_unit(self, name: str, text: str) -> Step:
        design = self.regression.design
        kind, words = design.kinds.get(name), f"for each unit more of {text}"
        if kind in ("date", "duration"):
            words = f"for each day {'later that' if kind == 'date' else 'more of'} {text}"
            words += " is" * (kind == "date")
        return _levels(text, 1, 0) if self._is_binary(name) else Step(words, words)

    def _is_binary(self, name: str) -> bool:
        """A column of zeros and ones shows itself by having a mean square equal to its mean."""
        basis, design = self.regression.basis, self.regression.design
        if len(at := design.terms.get(name, [])) != 1:  # its range is all that is known
            return np.array_equal(self.regression.domain.ranges.get(name, ()), (0, 1))
        column = basis.unshifted_root[:, at[0]]
        squares, total = column @ column, column @ basis.root[:, 0]
        if absorption := design.absorption:
            mean = np.asarray(absorption.shift)[at[0]] + np.asarray(absorption.means)[at[0] - 1]
            total = mean * basis.total_weight
            squares = np.asarray(absorption.lengths)[at[0] - 1] ** 2 + mean * total
        return math.isclose(squares, total, rel_tol=1e-12)

    def _steps(self, piece: Piece) -> list[Step] | None:
        """One for each of its columns, if they can be read singly."""
        factor, coding = piece.factor, piece.coding
        if coding:
            text, base = labelled(factor_of(factor), self.labels), coding.levels[coding.reference]
            if not piece.reduced:
                return [Step("", f"where {text} is {level_text(v)}") for v in coding.levels]
            others = [_levels(text, level, base) for level in coding.levels if level != base]
            return others if coding.scheme == "treatment" else None
        if piece.first_number is not None:
            return None
        if column := logged_column(factor):
            return [_more(self.labels.get(column, column), log_base(factor) or math.e)]
        return [self._per_unit(factor.label, labelled(factor, self.labels))]

    def claims(self, focus: str | None) -> list[Claim]:
        """From coefficients where those can be read alone, and else from averages over the rows."""
        design, doubts = self.regression.design, self.fit.doubtful()
        estimates, found = self.regression.coefficients(LEVEL), []
        sound = LinearFunctions(self.regression.basis).estimable
        sound = sound | (not len(self.fit.inference.dropped))
        for j, columns, where, of, size in self._coefficients():
            if sound[j]:
                found.append(
                    Claim(columns, where, *_ends(estimates, j, size), of, doubts.get(j, ""))
                )
        if not design.array_names:
            uses = Counter(name for term in design.formula.terms for name in variables(*term))
            own = variables(*(term[0] for term in design.formula.terms if len(term) == 1))
            told = {name for claim in found if not claim.of for name in claim.columns}
            names = [n for n in uses if n in own and n not in told and focus in (None, n)]
            found += self._averages(sorted(names, key=lambda n: -uses[n])[:MOST_AVERAGES])
        return [claim for claim in found if np.isfinite([claim.value, claim.upper]).all()]

    def _coefficients(self) -> Iterator[tuple[int, tuple[str, ...], str, str, float]]:
        design = self.regression.design
        for j, name in enumerate(design.array_names or (), design.coefficient_of(1)):
            yield j, (name,), self._per_unit(name, self.labels.get(name, name)).than, "", 1.0
        products = () if design.array_names else design.products
        columns = [tuple(variables(*(piece.factor for piece in p.pieces))) for p in products]
        for each, own in zip(products, columns, strict=True):
            is_single = len(each.pieces) == 1
            rivals = (set(own) & set(c) if is_single else set(own) <= set(c) for c in columns)
            if sum(map(bool, rivals)) == 1:
                for j, (where, of, size) in enumerate(self._read(each), each.start):
                    yield design.coefficient_of(j), own, where, of, size

    def _read(self, each: Product) -> Iterator[tuple[str, str, float]]:
        """For a product that no other contains: the words and the step of each column."""
        steps = [self._steps(piece) for piece in each.pieces]
        most = MOST_LEVELS - 1 if len(steps) == 1 else MOST_PERIODS
        if each.width > most or not all(steps):
            return
        for backwards in product(*(own or [] for own in reversed(steps))):
            changes = [step for step in reversed(backwards) if step.than]
            within = "".join(f", {step.between}" for step in backwards if not step.than)
            if changes:
                of = ", compared ".join(step.between for step in changes[:-1])
                yield changes[-1].than + within, of, math.prod(step.size for step in changes)

    def _averages(self, names: Sequence[str]) -> Iterator[Claim]:
        regression = self.regression
        design, rows = regression.design, regression.solution.rows
        stepped, base = effects.stepped_columns(design), log_base(design.formula.response)
        for name in names if rows else ():
            assert rows is not None
            over, text, found = effects.Over(rows), self.labels.get(name, name), []
            levels = effects.factor_levels(design, name) or ()
            with suppress(BayeslinError):  # no average exists; the table and plots show the term
                if 0 < len(levels) <= MOST_LEVELS:
                    reference = effects.reference_level(design, name)
                    for level in (level for level in levels if level != reference):
                        targets = effects.contrast(regression, over, name, level, reference)
                        found.append((_levels(text, level, reference), targets))
                elif name not in stepped and base and effects.is_logged(design, name):
                    targets = effects.slope(regression, over, name, "elasticity")
                    found.append((_more(text, base), targets))
                elif name not in stepped:
                    found.append(
                        (self._per_unit(name, text), effects.slope(regression, over, name))
                    )
            for step, targets in found:
                ends = _ends(targets.estimates(regression, LEVEL), 0, step.size)
                yield Claim((name,), f"{step.than}, averaged over the rows", *ends)
