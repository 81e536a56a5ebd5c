"""The differences in the response that coefficients estimate, with words for what each compares."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from bayeslin.analysis import effects
from bayeslin.analysis.regression import AnyRegression
from bayeslin.analysis.scales import log_base
from bayeslin.arrays import Array
from bayeslin.design.formula.expressions import variables
from bayeslin.design.products import Piece, Product
from bayeslin.errors import counted
from bayeslin.moments.inference import Estimates, Inference
from bayeslin.moments.linear_functions import LinearFunctions
from bayeslin.reporting.description import LEVEL, Description
from bayeslin.reporting.findings.joint import Joint, joint_test
from bayeslin.reporting.findings.terms import (
    MOST_LEVELS,
    Long,
    highest,
    is_difference,
    logged,
    long_products,
)
from bayeslin.reporting.names import factor_of, labelled, level_text

MOST_CELLS = 40  # columns of a product of several factors
MORE = 1.1  # the step in a logged column


class Step(NamedTuple):
    """A change in one column: as it follows "higher", and as it follows "the difference in y"."""

    than: str
    between: str
    size: float = 1.0  # in the units of the coefficient


@dataclass(frozen=True, eq=False)
class Claim:
    """A difference in the mean response. With `of`, it is a difference between two differences."""

    columns: tuple[str, ...]
    where: str
    value: float
    lower: float
    upper: float
    of: str = ""
    doubt: str = ""
    joint: Joint | None = None
    # For an interaction or a curve, the differences that it sums up, each under its condition.
    parts: Mapping[str, Claim] = field(default_factory=dict)

    @property
    def has_sign(self) -> bool:
        return self.lower * self.upper > 0

    @property
    def is_clear(self) -> bool:
        return self.joint.is_clear if self.joint else self.has_sign

    @property
    def strength(self) -> float:
        return abs(self.value) / (self.upper - self.lower or 1e-300)


def ends_of(estimates: Estimates, j: int, size: float) -> tuple[float, float, float]:
    return size * estimates.value[j], size * estimates.lower[j], size * estimates.upper[j]


def between_levels(name: str, level: object, base: object) -> Step:
    level, base = level_text(level), level_text(base)
    than = f"where {name} is {level} than where it is {base}"
    return Step(than, f"between {name} {level} and {name} {base}")


def for_more(name: str, base: float) -> Step:
    words = f"for {MORE - 1:.0%} more {name}"
    return Step(words, words, math.log(MORE, base))


@dataclass(frozen=True)
class Reader:
    fit: Description[Inference]
    labels: Mapping[str, str]

    @property
    def regression(self) -> AnyRegression:
        return self.fit.regression

    @property
    def is_determined(self) -> Array:
        """For each coefficient, whether it stands whichever aliased columns are left out."""
        estimable = LinearFunctions(self.regression.basis).estimable
        return estimable | (not len(self.fit.inference.dropped))

    def per_unit(self, name: str, text: str) -> Step:
        design = self.regression.design
        kind, words = design.kinds.get(name), f"for each unit more of {text}"
        if kind in ("date", "duration"):
            words = f"for each day {'later in' if kind == 'date' else 'more of'} {text}"
        return between_levels(text, 1, 0) if self.is_binary(name) else Step(words, words)

    def is_binary(self, name: str) -> bool:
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
            others = [between_levels(text, level, base) for level in coding.levels if level != base]
            return others if coding.scheme == "treatment" else None
        if piece.first_number is not None:
            return None
        if argument := logged(factor):
            return [for_more(labelled(argument, self.labels), log_base(factor) or math.e)]
        return [self.per_unit(factor.label, labelled(factor, self.labels))]

    @cached_property
    def uses(self) -> Counter[str]:
        """How many terms each column is in."""
        terms = self.regression.design.formula.terms
        return Counter(name for term in terms for name in variables(*term))

    def coefficients(self) -> list[Claim]:
        """Those that can be read alone, and the sum of each column's over its lags."""
        design, doubts, sound = self.regression.design, self.fit.doubtful(), self.is_determined
        estimates, found = self.regression.coefficients(LEVEL), dict[int, Claim]()
        of_lags = {lag.name: lag.of for lag in design.formula.lags}
        steps = {lag.name: lag.steps for lag in design.formula.lags}
        lagged: dict[tuple[str, float, int], dict[int, str]] = {}
        for j, columns, where, of, size in (
            each for each in self._coefficients() if sound[each[0]]
        ):
            bases = tuple(dict.fromkeys(of_lags.get(name, name) for name in columns))
            is_plain = len(columns) == 1 or (is_difference(design.names[j]) and not of)
            if is_plain and len(bases) == 1 and bases[0] in of_lags.values():
                gap = int(np.ptp([steps.get(name, 0) for name in columns]))
                lagged.setdefault((bases[0], size, gap), {})[j] = where * (bases[0] in columns)
                where += ", with its earlier values held fixed" * (columns == bases)
            found[j] = Claim(bases, where, *ends_of(estimates, j, size), of, doubts.get(j, ""))
        sums = []
        for (base, size, _), each in lagged.items():
            if len(each) > 1 and (where := max(each.values())):
                total = self._sum(design.column_of(np.array(list(each))), 1.0)
                sums.append(
                    Claim((base,), f"{where}, summed over its lags", *ends_of(total, 0, size))
                )
        return [*self._jointly(found), *sums]

    def _jointly(self, found: dict[int, Claim]) -> Iterator[Claim]:
        """An interaction of several coefficients is judged whole, as any one rests on a reference.

        Its strongest claim stands for it.
        """
        design = self.regression.design
        for each in design.products:
            at = design.coefficient_of(each.start + np.arange(each.width))
            own = [found[j] for j in at.tolist() if j in found]
            if (
                len(own) == each.width > 1
                and own[0].of
                and (joint := joint_test(self.regression, at))
            ):
                own = [replace(max(own, key=lambda claim: claim.strength), joint=joint)]
            yield from own

    def _coefficients(self) -> Iterator[tuple[int, tuple[str, ...], str, str, float]]:
        design = self.regression.design
        for j, name in enumerate(design.array_names or (), design.coefficient_of(1)):
            yield j, (name,), self.per_unit(name, self.labels.get(name, name)).than, "", 1.0
        long = {each.product.start for each in long_products(design)}
        for each, own in highest(design):
            if each.start not in long:
                for j, (where, of, size) in enumerate(self._read(each), each.start):
                    yield design.coefficient_of(j), own, where, of, size

    def _read(self, each: Product) -> Iterator[tuple[str, str, float]]:
        """For a product that no other contains: the words and the step of each column."""
        steps = [self._steps(piece) for piece in each.pieces]
        most = MOST_LEVELS - 1 if len(steps) == 1 else MOST_CELLS
        if each.width > most or not all(steps):
            return
        for backwards in product(*(own or [] for own in reversed(steps))):
            changes = [step for step in reversed(backwards) if step.than]
            within = "".join(f", {step.between}" for step in backwards if not step.than)
            if changes:
                of = ", compared ".join(step.between for step in changes[:-1])
                yield changes[-1].than + within, of, math.prod(step.size for step in changes)

    def within(self, long: Long) -> Step | None:
        """The change in the other columns of a long product, if they can be read."""
        steps = [self._steps(piece) for piece in long.product.pieces if piece is not long.piece]
        if not all(steps):
            return None
        each = [own[0] for own in steps if own]
        words = ", compared ".join(step.between for step in each)
        return Step("", words, math.prod(step.size for step in each))

    def _sum(self, columns: Array, weight: float) -> Estimates:
        """That of the coefficients of some columns, each times a weight."""
        rows = np.zeros((1, self.regression.design.width + 1))
        rows[0, columns] = weight
        return effects.Targets([()], [], rows, True).estimates(self.regression, LEVEL)

    def event(self, long: Long) -> Iterator[Claim]:
        """The average of the coefficients after the reference period, and of those before."""
        if not long.is_event_study or not (step := self.within(long)):
            return
        regression, levels = self.regression, np.array(long.levels)
        at = long.product.start + np.arange(len(levels))
        known = np.isfinite(
            regression.coefficients(LEVEL).lower[regression.design.coefficient_of(at)]
        )
        name = labelled(factor_of(long.piece.factor), self.labels)
        for side in (known & (levels > long.reference), known & (levels < long.reference)):
            if side.any():
                estimates = self._sum(at[side], 1 / side.sum())
                ends = dict.fromkeys(level_text(f(levels[side]).item()) for f in (np.min, np.max))
                span = f"{counted(side.sum(), 'level')} of {name} ({' to '.join(ends)})"
                where = f"over {span} than where it is {level_text(long.reference)}"
                yield Claim(long.columns, where, *ends_of(estimates, 0, step.size), step.between)
