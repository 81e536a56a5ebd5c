"""Whole-number keys for clusters and other groups, the same in every chunk."""

import numpy as np
from xxhash import xxh3_64_intdigest

from bayeslin.arrays import Array
from bayeslin.io.columns import Column, Labels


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
    """Codes will do if all chunks share their levels. Otherwise each level is hashed."""
    if not isinstance(column, Labels):
        return (column + 0.0 if column.dtype == float else column.astype(np.int64)).view(np.int64)
    if shared_levels:
        return column.codes
    used, codes = np.unique(column.codes, return_inverse=True)
    hashes = [xxh3_64_intdigest(str(column.levels[code]).encode()) >> 1 for code in used.tolist()]
    return np.array(hashes, dtype=np.int64)[codes]


def distinct(keys: Array) -> tuple[Array, Array]:
    """The distinct keys in order and each row's place among them. Small codes need no sort."""
    if keys.min() >= 0 and keys.max() < 4 * len(keys):
        present = np.bincount(keys) > 0
        return np.flatnonzero(present), (np.cumsum(present) - 1)[keys]
    return np.unique(keys, return_inverse=True)


def members(places: Array, count: int) -> list[Array]:
    """The rows of each group, given each row's place."""
    order = np.argsort(places.astype(np.min_scalar_type(count)), kind="stable")
    return np.split(order, np.cumsum(np.bincount(places, minlength=count))[:-1])
