"""Whole-number keys for clusters and other groups, the same in every chunk."""

import numpy as np
from xxhash import xxh3_64_intdigest

from bayeslin.arrays import Array
from bayeslin.io.columns import Column, Labels, Level, low_digits


def scramble(keys: Array, seed: int = 0) -> Array:
    """A one-to-one map of 64-bit keys that looks random (SplitMix64's)."""
    x = keys.astype(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    x = (x ^ (x >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> 27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(x ^ (x >> 31))


def uniform(keys: Array, seed: int) -> Array:
    """A number in [0, 1) for each key."""
    return np.asarray((scramble(keys, seed) >> 11) / 2.0**53)


def group_keys(column: Column, shared_levels: bool = False) -> Array:
    """A key depends on the value alone, so that 7 in one part and 7.0 in the next are one group.

    Codes will do if all chunks share their levels.
    """
    if isinstance(column, Labels):
        if shared_levels:
            return column.codes
        if (numbers := np.array(column.levels)).dtype.kind in "bif" and len(
            set(map(type, column.levels))
        ) == 1:
            return np.asarray(group_keys(numbers)[column.codes])
        used, codes = distinct(column.codes)
        return np.array([_key(column.levels[code]) for code in used.tolist()], np.int64)[codes]
    if column.dtype.kind != "f":
        return column.astype(np.int64)
    values, low = np.asarray(column, float) + 0.0, low_digits(column)
    whole = (values == np.rint(values)) & (np.abs(values) < 2**63)
    keys = np.where(whole, np.where(whole, values, 0).astype(np.int64), values.view(np.int64))
    if low is None:
        return keys
    return np.asarray(
        keys + np.where(low == np.rint(low), low.astype(np.int64), low.view(np.int64))
    )


def _key(level: Level) -> int:
    if not isinstance(level, str) and abs(level) < 2**63:
        return int(group_keys(np.array([level]))[0])
    text = str(level)
    is_whole = text.isdecimal() and len(text) < 19 and text == str(int(text))
    return int(text) if is_whole else xxh3_64_intdigest(text.encode()) >> 1


def distinct(keys: Array) -> tuple[Array, Array]:
    """The distinct keys in order and each row's place among them. Small codes need no sort."""
    if len(keys) and keys.min() >= 0 and keys.max() < 4 * len(keys):
        present = np.bincount(keys) > 0
        return np.flatnonzero(present), (np.cumsum(present) - 1)[keys]
    return np.unique(keys, return_inverse=True)


def members(places: Array, count: int) -> list[Array]:
    """The rows of each group, given each row's place."""
    order = np.argsort(places.astype(np.min_scalar_type(count)), kind="stable")
    return np.split(order, np.cumsum(np.bincount(places, minlength=count))[:-1])
