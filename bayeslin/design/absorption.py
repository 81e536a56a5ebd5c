"""Absorbed effects: each column, less its least-squares fit on the dummies of some factors.

A regression among such columns has the slopes and the residuals of the regression with the
dummies (Frisch, Waugh and Lovell), so every estimator works on them as on any others.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from bayeslin.arrays import Array
from bayeslin.design.crossing import DENSE_LEVELS, LEVERAGE_LEVELS, Crossing
from bayeslin.design.grouping import Grouping, Membership, are_dropped, learn_groupings, row_codes
from bayeslin.design.row_mask import RowMask, UsableRows
from bayeslin.errors import BayeslinError, listed
from bayeslin.io.source import Source

SINGLETON = "a singleton level (one that no other row shares)"


@dataclass(frozen=True, eq=False)
class Absorption:
    """The factors after `|`. The fit supplies the rest, for the k columns of [X, y]."""

    groupings: tuple[Grouping, ...]
    crossing: Crossing
    weight_unit: float = 1.0  # what the crossing's weights must be divided by
    shift: Array | None = None  # of [1, X, y], taken off first: (k + 1,)
    coefficients: tuple[Array, ...] = ()  # of the shifted columns on each factor: (levels, k)
    means: Array | None = None  # of the shifted columns: (k,)
    lengths: Array | None = None  # about those means: (k,)

    @property
    def names(self) -> str:
        return listed(grouping.name for grouping in self.groupings)

    @property
    def veto(self) -> tuple[str, partial[Array]] | None:
        """What a row mask needs in order to drop the rows of levels that the fit dropped."""
        short = [each for each in self.groupings if each.count < len(each.labels[0])]
        return (SINGLETON, partial(are_dropped, short)) if short else None

    @property
    def limit(self) -> str:
        return (
            f"Leverage is limited to {LEVERAGE_LEVELS:,} absorbed levels outside the largest "
            f"factor, and there are {self.crossing.rest_size:,}."
        )

    def of_rows(self, rows: UsableRows) -> Absorbed:
        return Absorbed(self, [grouping.codes(rows) for grouping in self.groupings])


@dataclass(frozen=True, eq=False)
class Absorbed:
    """The levels of some rows. With no `codes`, each row stands at the average of the effects."""

    absorption: Absorption
    codes: Sequence[Array] | None

    def __getitem__(self, rows: Array) -> Absorbed:
        return Absorbed(self.absorption, self.codes and [codes[rows] for codes in self.codes])

    def fitted(self) -> Array:
        """The part of the shifted [X, y] that the effects explain: (k, rows), or (k, 1)."""
        if self.codes is None:
            return np.asarray(self.absorption.means)[:, None]
        each = zip(self.absorption.coefficients, self.codes, strict=True)
        total, *others = (table.take(codes, axis=0) for table, codes in each)
        for part in others:
            total += part
        return np.asarray(total.T)

    @cached_property
    def leverage(self) -> Array:
        """What the effects add to zᵀ(ZᵀWZ)⁻¹z. It is rough unless the crossing `has_leverage`."""
        crossing = self.absorption.crossing
        if self.codes is None or not crossing.has_leverage:
            return self._rough_leverage()
        return np.asarray(crossing.leverage(self.codes) * self.absorption.weight_unit)

    @property
    def cheap_leverage(self) -> Array:
        """The same, but rough wherever the exact one would cost more than the fit."""
        is_cheap = self.absorption.crossing.rest_size <= DENSE_LEVELS
        return self.leverage if is_cheap else self._rough_leverage()

    def _rough_leverage(self) -> Array:
        """Exact for the largest factor, with the others' share spread evenly over the rows."""
        crossing = self.absorption.crossing
        weights = crossing.weights[crossing.main] / self.absorption.weight_unit
        if self.codes is None:
            return np.array([1 / weights.sum()])
        rest = (crossing.rank - len(weights)) / weights.sum()
        return np.asarray(1 / weights[self.codes[crossing.main]] + rest)

    @property
    def are_connected(self) -> Array:
        """Whether the data determine the sum of each row's effects."""
        assert self.codes is not None
        each = zip(self.absorption.crossing.null, self.codes, strict=True)
        return np.asarray(np.abs(sum(null[codes] for null, codes in each)) < 1e-5)


def absorb(
    terms: Sequence[tuple[str, ...]], source: Source, mask: RowMask
) -> tuple[Absorption, RowMask]:
    """Learn the factors' levels. The mask that comes back drops the rows alone in theirs."""
    members = learn_groupings(terms, source, mask)
    codes, mass = members.codes, members.mass
    if (kept := _not_singletons(members)) is not None:
        if not kept.any():
            raise BayeslinError(
                f"No row is left once those alone in their level of "
                f"{listed(each.name for each in members.groupings)} are dropped. Absorb only "
                "factors whose levels have several rows each."
            )
        members = _dropping(members, kept)
        codes = [each[kept] for each in members.codes]
        mass = None if mass is None else mass[kept]
    absorption = Absorption(members.groupings, Crossing.of(codes, mass))
    roles = row_codes(members, source.size or 0) if source.in_memory else {}
    veto = absorption.veto or mask.veto
    is_complete = source.in_memory and members.positions is None
    return absorption, replace(
        mask, roles={**mask.roles, **roles}, veto=veto, is_complete=is_complete
    )


def _not_singletons(members: Membership) -> Array | None:
    """Which cells are left when those alone in a level are dropped, again and again. None is all.

    A level keeps the sum of its cells' numbers, which names the last one without a search.
    """
    sizes = [np.bincount(codes, members.counts) for codes in members.codes]
    lonely = [np.flatnonzero(size == 1) for size in sizes]
    if not any(map(len, lonely)):
        return None
    kept = np.ones(len(members.codes[0]), bool)
    sums = [np.bincount(codes, np.arange(len(kept))) for codes in members.codes]
    while any(map(len, lonely)):
        cells = np.unique(np.concatenate([sums[f][at] for f, at in enumerate(lonely)])).astype(int)
        kept[cells] = False
        for f, codes in enumerate(members.codes):
            np.subtract.at(sizes[f], touched := codes[cells], 1)
            np.subtract.at(sums[f], touched, cells)
            lonely[f] = touched[sizes[f][touched] == 1]
    return kept


def _dropping(members: Membership, kept: Array) -> Membership:
    """Number the levels anew, with those that have lost all their cells last."""
    groupings, renumbered = [], []
    for grouping, codes in zip(members.groupings, members.codes, strict=True):
        is_empty = np.bincount(codes[kept], minlength=grouping.count) == 0
        order, count = np.argsort(is_empty, kind="stable"), int((~is_empty).sum())
        labels = tuple(tuple(map(each.__getitem__, order.tolist())) for each in grouping.labels)
        groupings.append(replace(grouping, labels=labels, count=count))
        renumbered.append(np.argsort(order)[codes])
    return replace(members, groupings=tuple(groupings), codes=renumbered)
