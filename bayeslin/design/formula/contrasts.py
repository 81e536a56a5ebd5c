"""A factor's levels, and the columns that stand for them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bayeslin.arrays import Array
from bayeslin.design import limits
from bayeslin.design.formula.summaries import Measure
from bayeslin.design.formula.transforms import Poly
from bayeslin.errors import BayeslinError, listed, unknown
from bayeslin.io.columns import Column, Labels, Level, level_order

UNSEEN = -2


@dataclass(frozen=True)
class Contrast:
    scheme: str = "treatment"
    reference: Level | None = None  # the baseline, or the level that sum coding omits


def _treatment(reference: Level | None = None, base: Level | None = None) -> Contrast:
    return Contrast("treatment", base if reference is None else reference)


def _sum(omit: Level | None = None) -> Contrast:
    return Contrast("sum", omit)


CONTRASTS: dict[str, Callable[..., Contrast]] = {
    **dict.fromkeys(["Treatment", "contr.treatment"], _treatment),
    **dict.fromkeys(["Sum", "contr.sum"], _sum),
    **dict.fromkeys(["Helmert", "contr.helmert"], lambda: Contrast("helmert")),
    **dict.fromkeys(["Diff", "contr.diff"], lambda: Contrast("diff")),
    "Poly": lambda: Contrast("Poly"),
    "contr.poly": lambda: Contrast("poly"),
}
_TRENDS = {"Poly": (".Linear", ".Quadratic", ".Cubic"), "poly": (".L", ".Q", ".C")}


def as_labels(column: Column) -> Labels:
    if isinstance(column, Labels):
        return column
    if column.dtype == bool:
        return Labels(column.view(np.int8), (False, True))
    values, codes = np.unique(column.real, return_inverse=True)
    return Labels(codes, tuple(values.tolist()))


def _as_text(level: Level) -> str:
    return str(level).removesuffix(".0") if isinstance(level, float) else str(level)


def find_level(level: Level, levels: Iterable[Level]) -> int:
    """The position of a level that the user typed, perhaps as text where it is a number."""
    levels = list(levels)
    if level in levels:
        return levels.index(level)
    names = [str(known) for known in levels]
    if str(level) not in names:
        raise unknown("level", str(level), names)
    return names.index(str(level))


@dataclass(frozen=True)
class Coding:
    """The frozen levels of a factor, and its contrasts."""

    levels: tuple[Level, ...]
    scheme: str
    reference: int

    @cached_property
    def _positions(self) -> dict[Level, int]:
        # New rows may hold as text what the fit saw as numbers, or the reverse.
        as_text: dict[Level, int] = {str(level): i for i, level in enumerate(self.levels)}
        return as_text | {level: i for i, level in enumerate(self.levels)}

    def codes(self, labels: Labels) -> Array:
        """Each row's position in `levels`, or UNSEEN."""
        find = self._positions.get
        lookup = list(map(find, labels.levels))
        if None in lookup:
            lookup = [find(level, find(_as_text(level), UNSEEN)) for level in labels.levels]
        return np.array(lookup, dtype=np.int32).take(labels.codes)

    def width(self, reduced: bool) -> int:
        return len(self.levels) - reduced

    def is_indicator(self, reduced: bool) -> bool:
        return not reduced or self.scheme == "treatment"

    def suffixes(self, reduced: bool) -> list[str]:
        others = [level for i, level in enumerate(self.levels) if i != self.reference]
        if not reduced:
            return [f"[{level}]" for level in self.levels]
        if self.scheme in _TRENDS:
            names = [*_TRENDS[self.scheme], *(f"^{k}" for k in range(4, len(self.levels)))]
            return [name if self.scheme == "Poly" else f"[{name}]" for name in names[: len(others)]]
        return [f"[{self.scheme[0].upper()}.{level}]" for level in others]

    def matrix(self, reduced: bool) -> Array:
        """Columns × levels: the value that each column takes at each level."""
        return self._contrasts if reduced else np.eye(len(self.levels))

    @cached_property
    def _contrasts(self) -> Array:
        size = len(self.levels)
        level, column = np.arange(size), np.arange(1, size)[:, None]
        if self.scheme in _TRENDS:
            scores = level.astype(float)
            return Poly(size - 1).freeze(Measure(0.0, scores, np.ones(size), size))(scores)
        if self.scheme == "helmert":
            return np.asarray(column * (level == column) - 1.0 * (level < column))
        if self.scheme == "diff":
            return np.asarray(column / size - (level < column))
        contrasts = np.delete(np.eye(size), self.reference, axis=0)
        contrasts[:, self.reference] = -1 if self.scheme == "sum" else 0
        return contrasts


@dataclass(frozen=True)
class Occurring:
    """The levels that occur, and the order in which the data declare them, if they do."""

    levels: frozenset[Level]
    declared: tuple[Level, ...]

    def __add__(self, other: Self) -> Occurring:
        levels = self.levels | other.levels
        if len(levels) > 50 * limits.LEVELS:  # no need to read on for the exact number
            raise _too_many(f"over {50 * limits.LEVELS:,}")
        if self.declared is other.declared:
            return Occurring(levels, self.declared)
        return Occurring(levels, tuple(dict.fromkeys(self.declared + other.declared)))


def _too_many(count: str) -> BayeslinError:
    return BayeslinError(
        f"as a factor it has {count} levels, and the limit is {limits.LEVELS:,}. If it is an id "
        "column, leave it out of the formula."
    )


@dataclass(frozen=True)
class Categorical:
    """The options of C()."""

    contrasts: Contrast | None = None
    levels: tuple[Level, ...] | None = None
    reference: Level | None = None
    ref: Level | None = None
    first: Level | None = None  # as relevel moves it

    def __post_init__(self) -> None:
        if not isinstance(self.contrasts, Contrast | None):
            raise BayeslinError(f"to set the reference, write reference={self.contrasts!r}.")
        if not isinstance(self.levels, tuple | None):
            raise BayeslinError("levels must be a list, as in levels=['low', 'high'].")

    def summarise(self, column: Column, counts: Array) -> Occurring:
        labels = as_labels(column)
        used = np.flatnonzero(np.bincount(labels.codes)).tolist()
        levels = frozenset(labels.levels[code] for code in used)
        return Occurring(levels, labels.levels if labels.declared else ())

    def freeze(self, occurring: Occurring) -> Coding:
        if len(occurring.levels) > limits.LEVELS:
            raise _too_many(f"{len(occurring.levels):,}")
        order = self.levels or occurring.declared
        levels = [level for level in dict.fromkeys(order) if level in occurring.levels]
        others = sorted(occurring.levels.difference(levels), key=level_order)
        if others and self.levels:
            raise BayeslinError(f"levels=[...] leaves out {listed(map(repr, others))}. Add them.")
        levels += others
        if self.first is not None:
            levels.insert(0, levels.pop(find_level(self.first, levels)))
        contrast = self.contrasts or Contrast()
        if contrast.scheme in _TRENDS and len(levels) > limits.DEGREE + 1:
            raise BayeslinError(f"polynomial contrasts take at most {limits.DEGREE + 1} levels.")
        named = [v for v in (self.reference, self.ref, contrast.reference) if v is not None]
        if named and contrast.scheme not in ("treatment", "sum"):
            raise BayeslinError("these contrasts have no reference level. Order the levels=[...].")
        last = contrast.scheme in ("sum", "diff")
        reference = find_level(named[0], levels) if named else (len(levels) - 1) * last
        return Coding(tuple(levels), contrast.scheme, reference)
