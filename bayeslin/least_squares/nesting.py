"""Effects whose levels each lie within one cluster, whether absorbed or written as C(unit).

Their residuals sum to zero within the cluster, so they take nothing from a cluster's score.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from operator import add
from typing import Any

import numpy as np

from bayeslin.arrays import Array
from bayeslin.design.absorption import Absorption
from bayeslin.design.crossing import Crossing
from bayeslin.design.formula.contrasts import Categorical
from bayeslin.design.formula.expressions import Learned, column
from bayeslin.design.grouping import Cells, Grouping
from bayeslin.design.groups import combined, group_keys
from bayeslin.design.learning import learn_design
from bayeslin.design.rows import Block, Rows


@dataclass(frozen=True)
class Nesting:
    """The `rank` of the nested effects, and those of them that are absorbed, on their own."""

    rank: int = 0
    absorption: Absorption | None = None

    @classmethod
    def of(cls, rows: Rows, roles: Sequence[str], clusters: int) -> Nesting:
        """A factor can be nested only if it has as many levels as there are `clusters`."""
        design, shared = rows.design, rows.source.in_memory
        absorption, codings = design.absorption, design.codings
        groupings = [g for g in absorption.groupings if g.count >= clusters] if absorption else []
        terms = [
            term
            for term in design.formula.terms
            if all(factor.label in codings for factor in term)
            and prod(len(codings[factor.label].levels) for factor in term) >= clusters
        ]
        if not groupings and not terms:
            return cls()

        def own(nested: Sequence[Grouping], crossing: Crossing, unit: float) -> Absorption | None:
            return absorption and Absorption(tuple(nested), crossing, unit)

        given = (rows.builder.mask.roles[role] for role in roles)
        named = {name for name in given if isinstance(name, str)}
        if absorption and not terms and len(groupings) == 1 and named & set(groupings[0].names):
            weights = absorption.crossing.weights[absorption.groupings.index(groupings[0])]
            crossing = Crossing((weights,))
            return cls(crossing.rank, own(groupings, crossing, absorption.weight_unit))

        def work(block: Block) -> Any:
            used = block.rows
            values = [design.category(f, used.columns, used.locate) for term in terms for f in term]
            keys = [
                group_keys(each, shared) for each in (*values, *(used.extras[r] for r in roles))
            ]
            codes = [grouping.codes(used) for grouping in groupings]
            return Cells([*codes, *keys], [block.precision * block.repeats], []).piled()

        cells = rows.absorbing(None).reduce(work, add, None).whole()
        keys = iter(cells.keys)
        codes = [combined([next(keys) for _ in term])[1] for term in [[0]] * len(groupings) + terms]
        ways = list(keys)
        nested = [f for f, each in enumerate(codes) if any(_determines(each, way) for way in ways)]
        rank = Crossing.of([codes[f] for f in nested], None).rank if nested else 0
        if not (absorbed := [f for f in nested if f < len(groupings)]):
            return cls(rank)
        crossing = Crossing.of([codes[f] for f in absorbed], cells.sums[0])
        return cls(rank, own([groupings[f] for f in absorbed], crossing, 1.0))

    def outside(self, rows: Rows) -> list[Grouping]:
        """The absorbed factors that are not nested."""
        nested = self.absorption.groupings if self.absorption else ()
        every = rows.design.absorption.groupings if rows.design.absorption else ()
        return [each for each in every if each not in nested and each.count > 1]

    def dummies(self, rows: Rows) -> int:
        """At most how many columns `written_out` adds."""
        each = self.outside(rows)
        return sum(prod(len(set(labels)) for labels in grouping.labels) for grouping in each)

    def written_out(self, rows: Rows) -> Rows:
        """The same model with only the nested effects absorbed, and first the others' dummies."""
        design, mask = rows.design, rows.builder.mask
        terms = [
            tuple(
                Learned(Categorical(), column(name), f"absorbed {name}")
                for name, labels in zip(grouping.names, grouping.labels, strict=True)
                if len(set(labels[: grouping.count])) > 1
            )
            for grouping in self.outside(rows)
        ]
        nested = tuple(each.names for each in self.absorption.groupings) if self.absorption else ()
        formula = replace(
            design.formula,
            terms=(*terms, *design.formula.terms),
            absorbed=nested,
            intercept=not nested,
        )
        wider = learn_design(formula, rows.source, mask, design.state)
        wider = replace(wider, state={**design.state, **wider.state}, absorption=self.absorption)
        return replace(rows, builder=replace(rows.builder, design=wider))


def _determines(codes: Array, keys: Array) -> bool:
    some = np.empty(codes.max() + 1, keys.dtype)
    some[codes] = keys
    return bool((some[codes] == keys).all())
