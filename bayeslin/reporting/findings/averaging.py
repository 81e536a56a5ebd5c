"""The differences that no one coefficient states, from predictions averaged over the rows."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise, permutations
from typing import Any, NamedTuple

import numpy as np

from bayeslin.analysis import effects
from bayeslin.analysis.effects import Over, Targets
from bayeslin.analysis.sample import block_of, sample_rows
from bayeslin.analysis.scales import log_base
from bayeslin.design.formula.expressions import variables
from bayeslin.design.rows import Block
from bayeslin.errors import BayeslinError
from bayeslin.reporting.description import LEVEL
from bayeslin.reporting.findings.joint import Joint, joint_test
from bayeslin.reporting.findings.reading import (
    Claim,
    Reader,
    Step,
    between_levels,
    ends_of,
    for_more,
)
from bayeslin.reporting.findings.terms import MOST_LEVELS, is_interaction, logged, thresholds
from bayeslin.reporting.names import level_text

AVERAGED = ", averaged over the rows"
MOST_PARTS = 4  # levels at which an interaction is told
MOST_THRESHOLDS = 3


class Effect(NamedTuple):
    step: Step
    targets: Targets
    over: str = AVERAGED  # the words for the rows that it is an average of


class Averager(Reader):
    def averages(self, name: str) -> Iterator[Claim]:
        for step, targets, over in self._effects(name, {}):
            ends = ends_of(targets.estimates(self.regression, LEVEL), 0, step.size)
            yield Claim((name,), step.than + over, *ends, parts=self._bend(name))

    def split(self, claim: Claim, focus: str | None) -> dict[str, Claim]:
        """The effect of one column of an interaction, at each level of the other."""
        for name, other, levels in self._splits(claim.columns, focus, not claim.where):
            if len(effects.factor_levels(self.regression.design, name) or ()) <= 2:
                is_averaged = self.uses[name] > 2 or not claim.where
                return self._parts(name, other, levels, AVERAGED * is_averaged)
        return {}

    def interaction(self, pair: tuple[str, ...]) -> Claim | None:
        """A verdict on two columns whose interaction no one coefficient states.

        It is the test of the pair's coefficients where those are the interaction, as for a curve.
        Otherwise it is that one column's average effects are the same at each level of the other,
        and is given only if it is clear.
        """
        design = self.regression.design
        held = [(p, [piece.factor for piece in p.pieces]) for p in design.products]
        own = [p for p, term in held if set(variables(*term)) == set(pair) and is_interaction(term)]
        are_contrasts = all(p.reduced or not p.coding for each in own for p in each.pieces)
        is_averaged = any(set(pair) < set(variables(*term)) for _, term in held)
        if own and are_contrasts and not is_averaged:
            at = np.concatenate([each.start + np.arange(each.width) for each in own])
            joint = joint_test(self.regression, design.coefficient_of(at))
        else:
            joint = self._unequal_effects(pair)
            joint = joint if joint and joint.is_clear else None
            is_averaged |= not all(map(self._levels, pair))
        of = AVERAGED if is_averaged else "as a whole"
        return joint and Claim(pair, "", 0.0, 0.0, 0.0, of, joint=joint)

    def overlaps(self, name: str) -> bool:
        """Whether most rows could take any of a factor's levels, and stay near the data.

        They cannot where it splits the range of a column that it meets, as a law splits time.
        """
        regression, levels = self.regression, self._levels(name)
        design, basis = regression.design, regression.basis
        terms = (variables(*term) for term in design.formula.terms)
        met = {other for own in terms if name in own for other in own}
        if design.absorption or len(levels) > MOST_LEVELS or all(map(self._levels, met)):
            return True
        sample = sample_rows(regression, "An average")
        most = 2 * basis.leverage(sample.x).max()
        for level in levels:
            columns = effects.fix_columns(design, sample.rows.columns, len(sample), {name: level})
            if (basis.leverage(block_of(regression, columns, {}, False).x) > most).mean() > 0.25:
                return False
        return True

    def _levels(self, name: str) -> Sequence[Any]:
        return effects.factor_levels(self.regression.design, name) or (0, 1) * self.is_binary(name)

    def _near_ends(self, name: str) -> list[float]:
        """A numeric column's 5th and 95th percentiles, rounded."""
        regression = self.regression
        if regression.solution.rows is None or regression.design.kinds[name] != "number":
            return []
        sample = sample_rows(regression, "A curve's slopes")
        ends = np.quantile(np.asarray(sample.rows.columns[name], float), [0.05, 0.95])
        places = 1 - math.floor(math.log10(np.ptp(ends) or 1))
        return list(dict.fromkeys(ends.round(places).tolist()))

    def _splits(
        self, columns: Sequence[str], focus: str | None, at_ends: bool
    ) -> Iterator[tuple[str, str, Sequence[Any]]]:
        """Each column of a pair, with the other and its few levels, or values near its ends."""
        pairs = sorted(permutations(columns), key=lambda pair: pair[0] != focus)
        for name, other in pairs:
            if 0 < len(levels := self._levels(other)) <= MOST_PARTS:
                yield name, other, levels
        for name, other in pairs * at_ends:
            if not self._levels(other) and len(values := self._near_ends(other)) > 1:
                yield name, other, values

    def _unequal_effects(self, pair: Sequence[str]) -> Joint | None:
        for name, other, levels in self._splits(pair, None, True):
            each = [effect.targets.rows for effect in self._effects(name, {other: levels})]
            if each and np.isfinite(rows := np.vstack([r[1:] - r[0] for r in each])).all():
                weights = rows[:, :-1][:, self.regression.basis.coefficient_columns]
                used = np.flatnonzero(np.abs(weights).max(axis=0) > 1e-12 * np.abs(each).max())
                return joint_test(self.regression, used, weights[:, used])
        return None

    def _parts(
        self, name: str, other: str, values: Sequence[Any], after: str, grid: Block | None = None
    ) -> dict[str, Claim]:
        for step, targets, _ in self._effects(name, {other: values}, grid):
            if np.isfinite((estimates := targets.estimates(self.regression, LEVEL)).upper).all():
                return {
                    f"{self.labels.get(other, other)} is {level_text(value)}": Claim(
                        (name,), step.than + after, *ends_of(estimates, j, step.size)
                    )
                    for j, value in enumerate(values)
                }
        return {}

    def _bend(self, name: str) -> dict[str, Claim]:
        """A curve's slopes near each end of its column, since their average may be true of none."""
        design = self.regression.design
        terms = [variables(*term) for term in design.formula.terms if name in variables(*term)]
        is_curved = terms.count([name]) > 1 or not any(
            term[0].label == name or getattr(logged(term[0]), "label", "") == name
            for term in design.formula.terms
            if len(term) == 1
        )
        is_curved &= not any(lag.of == name for lag in design.formula.lags)  # they would stay put
        if not is_curved or self._levels(name) or thresholds(self.regression, name):
            return {}
        # Without an interaction every row has the same slope there, so a sample will do.
        is_alone = all(each == [name] for each in terms)
        sample = sample_rows(self.regression, "A curve's slopes") if is_alone else None
        parts = self._parts(name, name, self._near_ends(name), "", sample)
        slopes = [part.value for part in parts.values()]
        return {} if len(slopes) > 1 and math.isclose(*slopes, rel_tol=1e-6) else parts

    def _effects(
        self, name: str, at: Mapping[str, Sequence[Any]], grid: Block | None = None
    ) -> list[Effect]:
        """A column's effects, averaged over the rows with other columns set `at` some values."""
        regression = self.regression
        design, rows = regression.design, regression.solution.rows
        if rows is None:
            return []
        over, base = Over(rows, at, grid=grid), log_base(design.formula.response)
        with suppress(BayeslinError):  # no average exists; the table and plots show the term
            if levels := self._levels(name):
                return list(self._contrasts(name, over)) if len(levels) <= MOST_LEVELS else []
            if cuts := thresholds(regression, name):
                return (
                    list(self._piecewise(name, cuts, over)) if len(cuts) <= MOST_THRESHOLDS else []
                )
            if name in effects.stepped_columns(design):
                return []
            text = self.labels.get(name, name)
            if base and effects.is_logged(design, name):
                targets = effects.slope(regression, over, name, "elasticity")
                return [Effect(for_more(text, base), targets)]
            return [Effect(self.per_unit(name, text), effects.slope(regression, over, name))]
        return []

    def _is_void(self, targets: Targets) -> bool:
        """Whether the model's own form makes a difference zero, but for rounding."""
        basis, rows = self.regression.basis, np.abs(targets.rows)
        sizes = basis.column_lengths / basis.total_weight**0.5
        return bool((rows[:, :-1] <= 1e-9 * sizes).all() and not rows[:, -1].any())

    def _contrasts(self, name: str, over: Over) -> Iterator[Effect]:
        regression, text = self.regression, self.labels.get(name, name)
        design, is_apart = regression.design, not over.at and not self.overlaps(name)
        base = effects.reference_level(design, name) if effects.factor_levels(design, name) else 0
        for level in (level for level in self._levels(name) if level != base):
            own = replace(over, by=name) if is_apart else over
            targets, rows = effects.contrast(regression, own, name, level, base), AVERAGED
            if is_apart:
                j = [key[0] for key in targets.keys].index(level)
                targets = replace(targets, keys=[()], rows=targets.rows[[j]])
                rows += f" where it is {level_text(level)}"
            if not self._is_void(targets):
                yield Effect(between_levels(text, level, base), targets, rows)

    def _piecewise(
        self, name: str, cuts: Sequence[tuple[float, float]], over: Over
    ) -> Iterator[Effect]:
        """The jump at each threshold, and the mean slope of each stretch between them."""
        regression, text = self.regression, self.labels.get(name, name)
        design, (low, high) = regression.design, map(float, regression.domain.ranges[name])
        terms = (variables(*term) for term in design.formula.terms)
        rows = AVERAGED * any(name in own and len(own) > 1 for own in terms)

        def shown(value: float) -> str:
            if design.kinds[name] == "date":
                return str(np.datetime64(round(value * 86_400), "s")).removesuffix("T00:00:00")
            return f"{value:.10g}"

        for below, above in cuts:
            if not self._is_void(jump := effects.contrast(regression, over, name, above, below)):
                verb = "passes" if len(repr(below)) < len(repr(above)) else "reaches"
                words = f"just after {text} {verb} {shown(above)} than just before"
                yield Effect(Step(words, words), jump, rows)
        edges, slopes = [low, *(side for cut in cuts for side in cut), high], []
        for start, end in zip(edges[::2], edges[1::2], strict=True):
            if not self._is_void(rise := effects.contrast(regression, over, name, end, start)):
                slope = replace(rise, rows=rise.rows / (end - start))
                slopes.append((slope, f", from {shown(start)} to {shown(end)}"))
        gaps = (
            replace(a, rows=(a.rows - b.rows) * (high - low)) for (a, _), (b, _) in pairwise(slopes)
        )
        if len(slopes) > len(cuts) and all(map(self._is_void, gaps)):
            slopes = [(slopes[0][0], "")]
        for slope, span in slopes:
            words = self.per_unit(name, text).than + span
            yield Effect(Step(words, words), slope, rows)
