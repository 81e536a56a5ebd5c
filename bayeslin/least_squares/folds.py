"""Which fold each row belongs to, by a rule that any chunk can apply on its own."""

from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from operator import add
from typing import Any

import numpy as np

from bayeslin.arrays import Array
from bayeslin.design.formula.summaries import Tally
from bayeslin.design.groups import group_keys, uniform
from bayeslin.design.row_mask import SET_ASIDE, RowMask, UsableRows
from bayeslin.design.rows import Block, Rows
from bayeslin.errors import BayeslinError, counted, require_whole

TEST = -1
LISTED_ROWS = 1 << 20  # with more, a hash of the position balances the folds well enough
MOST_FOLDS = 1_000


@dataclass(frozen=True)
class Folds:
    """A row's key is its position, its group or its time. Keys up to `edges[i]` get `labels[i]`.

    In time order, fold 0 is never held out, and each later fold is predicted from those before it.
    """

    count: int | None  # None is leave-one-out
    in_order: bool
    edges: Array
    labels: Array
    hash_seed: int | None = None

    def __call__(self, rows: UsableRows) -> Array:
        keys = _keys(rows) if self.hash_seed is None else uniform(rows.positions, self.hash_seed)
        return np.asarray(self.labels[np.searchsorted(self.edges[:-1], keys)])

    def keeping(self, mask: RowMask, test: bool) -> RowMask:
        """The mask for the test set alone, or for all but it."""
        if TEST not in self.labels:
            return mask
        return replace(mask, veto=(SET_ASIDE, partial(self._elsewhere, test)))

    def _elsewhere(self, test: bool, rows: UsableRows) -> Array:
        return np.asarray((self(rows) == TEST) != test)


def _keys(rows: UsableRows) -> Array:
    if "groups" in rows.extras:
        return group_keys(rows.extras["groups"])
    order = rows.numbers("order")
    return rows.positions if order is None else order


def plan_folds(rows: Rows, folds: Any, test: float, seed: int, in_order: bool) -> Folds:
    """`folds` is a number, "loo", or None for one fold to each group."""
    grouped = "groups" in rows.builder.mask.roles
    if not (isinstance(test, Real) and 0 <= float(test) < 1):
        raise BayeslinError(f"test={test!r} must be a share of the rows, from 0 to under 1.")
    if in_order and (grouped or folds == "loo"):
        raise BayeslinError("Folds in time order take a number of folds, and no groups.")
    count = None if folds in ("loo", None) else require_whole("folds", folds, 2, MOST_FOLDS)
    if in_order:
        assert count is not None
        return _in_time_order(rows, count, test)

    def keys_of(block: Block) -> Array:
        return np.unique(_keys(block.rows)) if grouped else block.rows.positions

    def merge(left: Array, right: Array) -> Array:
        return np.union1d(left, right) if grouped else np.append(left, right)[: LISTED_ROWS + 1]

    keys = rows.reduce(keys_of, merge, None)
    dealt = count or 1  # under leave-one-out, every row outside the test set is in fold 0
    if len(keys) > LISTED_ROWS and not grouped:
        edges = np.append(np.linspace(0, 1 - test, dealt + 1)[1:], 1)
        return Folds(count, False, edges, np.append(np.arange(dealt), TEST if test else 0), seed)
    held = max(round(test * len(keys)), 1) if test else 0
    left = len(keys) - held
    if left < (count or 2):
        raise BayeslinError(
            f"With {counted(left, 'group' if grouped else 'row')} to share, there cannot be "
            f"{count or 'two'} folds. Use fewer folds{', a smaller test set' * bool(test)} or "
            f"{'finer groups' if grouped else 'more rows'}."
        )
    if grouped and count is None:
        if left > MOST_FOLDS:
            raise BayeslinError(
                f"{left:,} groups are too many to leave out one by one: the limit is "
                f"{MOST_FOLDS:,}. Give a number of folds."
            )
        count = dealt = left
    labels = np.append(np.arange(left) % dealt, np.full(held, TEST)).astype(np.int16)
    return Folds(count, False, keys, np.random.default_rng(seed).permutation(labels))


def _in_time_order(rows: Rows, count: int, test: float) -> Folds:
    """count + 1 runs of about equal size, and then the test set. Rows of one time stay together."""
    times = rows.reduce(lambda block: Tally.of(_keys(block.rows) * 1.0, block.repeats), add, None)
    edges = times.quantiles(np.linspace(0, 1 - test, count + 2)[1:])
    ends = np.searchsorted(times.values, edges, side="right")
    if ends[-1] <= count:
        raise BayeslinError(
            f"{count} folds in time order need {count + 1} distinct times"
            f"{' before the test set' * bool(test)}, and there are {ends[-1]}. Use fewer folds."
        )
    if len(np.unique(ends)) <= count:  # a time with many rows spans two runs, so shift the others
        runs = np.arange(count + 1)
        ends = np.minimum(np.maximum.accumulate(ends - runs), ends[-1] - count) + runs
        edges = times.values[ends - 1]
    if test and edges[-1] >= times.high:
        raise BayeslinError(
            f"The latest time holds more than test={test} of the rows, which leaves the test set "
            "empty. Raise test, or use test=0."
        )
    labels = np.append(np.arange(count + 1), TEST if test else count)
    return Folds(count + 1, True, np.append(edges, np.inf), labels)
