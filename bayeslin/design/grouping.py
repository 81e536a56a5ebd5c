"""Factors with too many levels for columns: which levels occur, and which each row is in."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from operator import add
from typing import Any

import numpy as np

from bayeslin.arrays import Array
from bayeslin.design.group_sums import Pile
from bayeslin.design.groups import Lookup, combined, distinct, group_keys, representatives
from bayeslin.design.row_mask import RowMask, UsableRows, no_rows
from bayeslin.errors import BayeslinError
from bayeslin.io.columns import Chunk, Column, Labels, Level, level_order, low_digits
from bayeslin.io.source import Source

PILED_CELLS = 1 << 21


@dataclass(frozen=True, eq=False)
class Grouping:
    """The levels of a column, or the combinations that occur of several, as in `firm:year`.

    `labels` has, for each column, its value at each level. The first `count` levels are in the
    fit, and any after them were dropped from it.
    """

    names: tuple[str, ...]
    labels: tuple[Sequence[Level], ...]
    count: int
    is_declared: bool = False  # whether the data gave the levels their order

    @property
    def name(self) -> str:
        return ":".join(self.names)

    @property
    def role(self) -> str:
        """Under this key, the rows of a fit in memory carry their codes."""
        return f"level of {self.name}"

    def texts(self) -> list[str]:
        return [":".join(map(str, values)) for values in zip(*self.labels, strict=True)]

    @cached_property
    def order(self) -> Array:
        """The levels of the fit, in the order to show them."""
        if self.is_declared:
            return np.arange(self.count)
        keys = list(zip(*(map(level_order, column) for column in self.labels), strict=True))
        return np.array(sorted(range(self.count), key=keys.__getitem__))

    @cached_property
    def _lookups(self) -> list[tuple[Lookup, Lookup]]:
        """For each column, one for its own keys and one for its combination with those before."""
        lookups, joint = list[tuple[Lookup, Lookup]](), np.zeros(len(self.labels[0]), np.int64)
        for column in self.labels:
            found, places = distinct(group_keys(Labels(np.arange(len(column)), tuple(column))))
            joint = joint * len(found) + places
            if len(lookups) + 1 < len(self.labels):
                pairs, joint = distinct(joint)
            else:
                pairs = joint
            lookups.append((Lookup(found), Lookup(pairs)))
        return lookups

    def codes(self, rows: UsableRows, allow_unseen: bool = False) -> Array:
        """Each row's level, or −1 for one that the fit never saw."""
        if self.role in rows.extras:
            return np.asarray(rows.extras[self.role])
        codes = np.zeros(rows.size, np.int64)
        for name, (own, joint) in zip(self.names, self._lookups, strict=True):
            places = own(_keys(rows.columns[name]))
            codes = joint(np.where(places < 0, -1, codes * own.count + places))
        if rows.size and not allow_unseen and codes.min() < 0:
            row = int(codes.argmin())
            values = (_labels(rows.columns[name][row : row + 1]).item() for name in self.names)
            raise BayeslinError(
                f"{self.name} is {':'.join(map(repr, values))} in {rows.locate(row)}, a level that "
                "the fit never saw, so it has no effect. Leave such rows out, or fit again with "
                "them."
            )
        return codes


@dataclass(frozen=True)
class Cells:
    """Rows, or once joined the distinct combinations of their `keys`.

    Rows that are joined add their `sums`, and keep one value of each of the `labels`.
    """

    keys: list[Array]
    sums: list[Array]
    labels: list[Array]

    def __len__(self) -> int:
        return len(self.keys[0])

    def piled(self) -> Pile[Cells]:
        return Pile((self,), Cells.joined, PILED_CELLS)

    @classmethod
    def stacked(cls, parts: Sequence[Cells]) -> Cells:
        fields = ([getattr(part, name) for part in parts] for name in ("keys", "sums", "labels"))
        return cls(*([np.concatenate(c) for c in zip(*each, strict=True)] for each in fields))

    @classmethod
    def joined(cls, parts: Sequence[Cells]) -> Cells:
        rows = cls.stacked(parts)
        count, places = combined(rows.keys)
        one = representatives(places, count)
        sums = [np.bincount(places, values) for values in rows.sums]
        return cls([keys[one] for keys in rows.keys], sums, [values[one] for values in rows.labels])


@dataclass(frozen=True)
class Membership:
    """The level in each grouping of every cell, with the cells' observations and weights.

    For data in memory a cell is a row, and `positions` says which, unless all are there.
    """

    groupings: tuple[Grouping, ...]
    codes: list[Array]
    counts: Array | None
    mass: Array | None
    positions: Array | None


def learn_groupings(terms: Sequence[tuple[str, ...]], source: Source, mask: RowMask) -> Membership:
    """One pass, which finds the levels that occur in the usable rows."""
    names = list(dict.fromkeys(name for term in terms for name in term))
    work = partial(_cells, names, mask, source.in_memory)
    levels: dict[str, Labels] = {}
    if source.in_memory:
        parts = list(filter(None, source.map(work)))
        cells = Cells.stacked(parts) if parts else None
        columns = next(source.chunks()).columns.items() if parts else ()
        levels = {name: column for name, column in columns if isinstance(column, Labels)}
    else:
        pile = source.reduce(lambda chunk: (found := work(chunk)) and found.piled(), add)
        cells = pile.whole() if pile else None
    if cells is None:
        raise no_rows(source.reduce(lambda chunk: Counter(mask(chunk).dropped), add) or {})

    def grouping(term: tuple[str, ...]) -> tuple[Grouping, Array]:
        count, codes = combined([cells.keys[names.index(name)] for name in term])
        labels = []
        for name in term:
            known = levels.get(name)
            if known is not None and len(term) == 1 and count == len(known.levels):
                labels.append(known.levels)
                continue
            values = cells.labels[names.index(name)][representatives(codes, count)].tolist()
            labels.append(tuple(values if known is None else map(known.levels.__getitem__, values)))
        declared = all(name in levels and levels[name].declared for name in term)
        return Grouping(term, tuple(labels), count, declared), codes

    groupings, codes = zip(*map(grouping, terms), strict=True)
    counts, mass = cells.sums or (None, None)
    positions = cells.labels[-1] if source.in_memory and len(cells) != source.size else None
    return Membership(groupings, list(codes), counts, mass, positions)


def _cells(names: Sequence[str], mask: RowMask, in_memory: bool, chunk: Chunk) -> Cells | None:
    if not (rows := mask(chunk)).size:
        return None
    columns, sums = [rows.columns[name] for name in names], []
    counts = rows.numbers("counts")
    weights = rows.numbers("weights" if "weights" in rows.extras else "sampling_weights")
    if not in_memory or counts is not None or weights is not None:
        counts = np.ones(rows.size) if counts is None else counts
        sums = [counts, counts if weights is None else counts * weights]
    keys = [_keys(column, in_memory) for column in columns]
    if not in_memory:
        return Cells(keys, sums, list(map(_labels, columns)))
    labels = [c.codes if isinstance(c, Labels) else _labels(c) for c in columns]
    return Cells(keys, sums, [*labels, rows.positions])


def _keys(column: Column, shared_levels: bool = False) -> Array:
    """Those of the labels, which keep a time only as a double."""
    is_long = low_digits(column) is not None
    return group_keys(_labels(column) if is_long else column, shared_levels)


def _labels(column: Column) -> Array:
    """Each row's value. Whole numbers stay whole, with all their digits."""
    if isinstance(column, Labels):
        used, places = distinct(column.codes)
        values: Any = [column.levels[code] for code in used.tolist()]
        is_plain = set(map(type, values)) == {int} and max(map(abs, values)) < 2**63
        return np.array(values, np.int64 if is_plain else object)[places]
    is_whole = (column == np.rint(column)).all() and np.abs(column).max() < 2**63
    return group_keys(column) if is_whole else np.asarray(column, float)


def are_dropped(groupings: Sequence[Grouping], rows: UsableRows) -> Array:
    return np.any([each.codes(rows) >= each.count for each in groupings], axis=0)


def row_codes(members: Membership, size: int) -> Mapping[str, Array]:
    """Roles that give each row of a table in memory its codes, so that no pass looks them up."""
    roles = {}
    for grouping, codes in zip(members.groupings, members.codes, strict=True):
        roles[grouping.role] = spread = np.zeros(size, np.int32)
        spread[slice(None) if members.positions is None else members.positions] = codes
    return roles
