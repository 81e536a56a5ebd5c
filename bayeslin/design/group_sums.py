"""Sums within groups, in a form that merges across chunks at a cost free of the groups' number."""

from collections.abc import Callable, Sequence, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslin.arrays import Array
from bayeslin.design.groups import distinct
from bayeslin.parallel import ordered_map

PILE_CELLS = 1 << 23
MANY_COLUMNS = 24  # from here on, one sparse product is quicker than a count for each column


@dataclass(frozen=True)
class Pile[T: Sized]:
    """Parts that wait to be joined until there are `limit` rows of them.

    With many groups, a chunk's rows are nearly all in different ones, and joining at every merge
    would shrink nothing. The limit stays at twice the last result, which bounds time and memory.
    """

    parts: tuple[T, ...]
    join: Callable[[Sequence[T]], T]
    limit: int

    def __add__(self, later: Pile[T]) -> Pile[T]:
        both = Pile(self.parts + later.parts, self.join, max(self.limit, later.limit))
        if sum(map(len, both.parts)) <= both.limit:
            return both
        whole = both.whole()
        return Pile((whole,), self.join, max(both.limit, 2 * len(whole)))

    def whole(self) -> T:
        return self.join(self.parts)


@dataclass(frozen=True)
class GroupSums:
    """A row of `sums`, dense or sparse, for each of the `keys`. Once joined, those are in order."""

    keys: Array
    sums: Any

    def __len__(self) -> int:
        return len(self.keys)

    @classmethod
    def of(cls, keys: Array, rows: Any, factors: Array | None = None) -> Pile[GroupSums]:
        """Σ factor·row within each key, for rows of shape (m, columns)."""
        if not isinstance(rows, np.ndarray) or rows.shape[1] >= MANY_COLUMNS:
            found, places = distinct(keys)
            part = cls(found, adder(places, len(found), factors) @ rows)
        else:
            part = cls(keys, rows if factors is None else rows * factors[:, None])
            if len(keys) > 1024 and np.count_nonzero(np.diff(np.sort(keys[:1024]))) < 900:
                part = _join([part])
        return Pile((part,), _join, PILE_CELLS // max(rows.shape[1], 1))


def add_each(left: Sequence[Any], right: Sequence[Any]) -> list[Any]:
    """The merge for a pass that gives several sums."""
    return [a + b for a, b in zip(left, right, strict=True)]


def adder(places: Array, count: int, factors: Array | None = None) -> Any:
    """The sparse (count, m) matrix that sums m rows into their places."""
    from scipy.sparse import csc_array

    factors = np.ones(len(places)) if factors is None else factors
    return csc_array((factors, places, np.arange(len(places) + 1)), (count, len(places)))


def _join(parts: Sequence[GroupSums]) -> GroupSums:
    keys, first = np.concatenate([part.keys for part in parts], dtype=np.int64), parts[0].sums
    found, places = distinct(keys)
    if not isinstance(first, np.ndarray) or not 0 < first.shape[1] < MANY_COLUMNS:
        from scipy.sparse import vstack

        stack = np.vstack if isinstance(first, np.ndarray) else vstack
        return GroupSums(found, adder(places, len(found)) @ stack([part.sums for part in parts]))

    def summed(j: int) -> Array:
        return np.bincount(places, np.concatenate([part.sums[:, j] for part in parts]), len(found))

    each = ordered_map if len(keys) > 1 << 17 else map
    return GroupSums(found, np.array(list(each(summed, range(first.shape[1])))).T)
