"""NumPy arrays and Python objects as columns. Every library's types come through here."""

import datetime as dt
from collections.abc import Iterable, Sequence
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from bayeslin.arrays import Array
from bayeslin.io.columns import Column, Kind, Labels, Level

KINDS: dict[str, Kind] = {"b": "boolean", "M": "date", "m": "duration"}
MICROSECONDS_A_DAY = 86_400e6


class Typed(NamedTuple):
    """A column whose storage settles its kind."""

    kind: Kind
    column: Column


class Unusable(Exception):
    """Values that are neither numbers nor labels. The argument says what they are."""


def from_numbers(values: Array, as_labels: bool, missing: Array | None = None) -> Typed:
    """Numbers, booleans, dates or durations, of which those marked `missing` hold anything."""
    kind = KINDS.get(values.dtype.kind, "number")
    if values.dtype.kind in "Mm":
        values = days(values)
    if as_labels:
        return Typed("label", _distinct(values, kind, missing))
    if values.dtype == object:
        values = values.astype(float)
    if missing is not None and missing.any():
        values = np.where(missing, np.float64("nan"), values)
    return Typed(kind, values)


def days(times: Array) -> Array:
    """Days since 1970, or in a duration. Whole days are split off so that the unit is moot."""
    if np.datetime_data(times.dtype)[0] in ("Y", "M", "W", "generic"):
        times = times.astype(f"{times.dtype.kind}8[D]")
    ticks_a_day = np.timedelta64(1, "D") // np.ones((), times.dtype.str.replace("M8", "m8"))
    whole, rest = np.divmod(times.astype(np.int64), ticks_a_day)
    return np.where(np.isnat(times), np.nan, whole + rest / ticks_a_day)


def levels_of(values: Array, kind: Kind) -> list[Any]:
    """Numbers of the given kind as Python levels."""
    if kind == "date":
        moments = np.rint(values * MICROSECONDS_A_DAY).astype("M8[us]")
        return list(np.datetime_as_string(moments, unit="auto").tolist())
    if kind == "duration":
        return [f"{value:.15g} days" for value in values]
    if values.dtype.kind == "f" and values.itemsize != 8:
        values = values.astype(str).astype(float)  # a float32 0.1 is the level 0.1
    return list((values.astype(bool) if kind == "boolean" else values).tolist())


def _distinct(values: Array, kind: Kind, missing: Array | None) -> Labels:
    present = values == values
    if missing is not None:
        present &= ~missing
    held = values if present.all() else values[present]
    if held.dtype.kind == "i" and len(held) and int(held.max()) - int(held.min()) < len(held):
        offsets = held.astype(np.intp) - held.min()  # counting is much quicker than sorting
        seen = np.bincount(offsets) > 0
        levels, inverse = np.flatnonzero(seen) + held.min(), (np.cumsum(seen) - 1)[offsets]
    else:
        levels, inverse = np.unique(held, return_inverse=True)
    codes = np.full(len(values), -1, np.int32)
    codes[present] = inverse
    return Labels(codes, tuple(levels_of(levels, kind)))


def relabel(codes: Array, levels: Sequence[Level | None], declared: bool = False) -> Labels:
    """Labels with codes of their own, in which equal levels are one and None is missing."""
    merged = factorise(levels)
    return Labels(np.append(merged.codes, np.int32(-1))[codes], merged.levels, declared)


def factorise(values: Sequence[Any]) -> Labels:
    levels = tuple(value for value in dict.fromkeys(values) if value is not None)
    code_of = dict(zip(levels, range(len(levels)), strict=True)) | {None: -1}
    return Labels(np.fromiter(map(code_of.__getitem__, values), np.int32, len(values)), levels)


def from_objects(objects: Iterable[Any], as_labels: bool) -> Typed | Labels:
    """Python objects, by the types that they hold. Text comes back as bare Labels."""
    items = list(objects)
    types = set(map(type, items))
    if types == {str}:
        return factorise(items)
    if types == {float}:
        return from_numbers(np.array(items), as_labels)
    for held in types:
        if issubclass(held, list | tuple | dict | set | complex) or held is np.ndarray:
            raise Unusable(f"values of type {held.__name__}")
    missing = np.fromiter(map(_is_missing, items), bool, len(items))
    present = [item for item, absent in zip(items, missing, strict=True) if not absent]
    types = set(map(type, present))

    def all_are(*bases: type) -> bool:
        return all(issubclass(held, bases) for held in types)

    if not present:
        known = np.empty(0)
    elif all_are(bool, np.bool_):
        known = np.array(present, bool)
    elif all_are(dt.date, np.datetime64):
        known = np.array(list(map(_in_utc, present)), "M8[us]")
    elif all_are(dt.timedelta, np.timedelta64):
        known = np.array(present, "m8[us]")
    elif all_are(Integral):
        known = np.array(list(map(int, present)), object)  # exact at any size
    elif all_are(Real, Decimal, np.bool_):
        known = np.array(present, float)
    else:
        pairs = zip(items, missing, strict=True)
        return factorise([None if absent else _as_text(item) for item, absent in pairs])
    values = np.zeros(len(items), known.dtype)
    values[~missing] = known
    return from_numbers(values, as_labels, missing)


def _is_missing(item: Any) -> bool:
    return item is None or type(item).__name__ in ("NAType", "MaskedConstant") or item != item


def _in_utc(moment: Any) -> Any:
    aware = getattr(moment, "tzinfo", None)
    return moment.astimezone(dt.UTC).replace(tzinfo=None) if aware else moment


def _as_text(item: object) -> str:
    return item.decode(errors="backslashreplace") if isinstance(item, bytes) else str(item)
