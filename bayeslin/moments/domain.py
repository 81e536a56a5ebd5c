"""Where the data lie, so that a prediction can say whether it goes beyond them."""

import math
from dataclasses import dataclass

import numpy as np

from bayeslin.arrays import Array
from bayeslin.design.model_spec import Design
from bayeslin.design.rows import Block

ARRAY_STRIDE = 101


@dataclass(frozen=True)
class Domain:
    """Each numeric predictor's range, and the largest zᵀ(ZᵀWZ)⁻¹z of any row z.

    The ranges can be taken in a fit's first pass. The leverage needs another, and is infinite if
    the rows had gone by then.
    """

    ranges: dict[str, tuple[Array, Array]]
    leverage: float = math.inf

    def __add__(self, other: Domain) -> Domain:
        ranges = {
            name: (np.minimum(low, other.ranges[name][0]), np.maximum(high, other.ranges[name][1]))
            for name, (low, high) in self.ranges.items()
        }
        return Domain(ranges, max(self.leverage, other.leverage))

    @classmethod
    def of(cls, design: Design, block: Block, leverage: float = math.inf) -> Domain:
        names = (name for name in design.formula.predictors if design.kinds[name] != "label")
        return cls(
            {name: _extremes(np.asarray(block.rows.columns[name])) for name in names}, leverage
        )

    @classmethod
    def at_first_pass(cls, design: Design, block: Block) -> Domain:
        """An array's are those of a sample, since all its rows would add a quarter to the fit."""
        if design.array_names is None:
            return cls.of(design, block)
        sample = np.asarray(block.rows.columns["X"])[::-ARRAY_STRIDE].T.astype(float, order="C")
        return cls({"X": (sample.min(axis=1), sample.max(axis=1))})

    def excludes(self, block: Block, leverage: Array) -> Array:
        outside = leverage > self.leverage * (1 + 1e-6)
        for name, (low, high) in self.ranges.items():
            values = np.asarray(block.rows.columns[name])
            beyond = (values < low) | (values > high)
            outside[np.flatnonzero(beyond) // (beyond.size // len(beyond))] = True
        return np.asarray(outside | np.isinf(leverage))


def _extremes(values: Array) -> tuple[Array, Array]:
    low = high = values
    if values.ndim == 2 and values.flags.c_contiguous and len(values) >= 64:
        # NumPy is slow to reduce down short rows, so take them 64 at a time.
        folded = values[: len(values) // 64 * 64].reshape(-1, 64 * values.shape[1])
        low, high = (
            np.vstack([extreme.reshape(64, -1), values[-64:]])
            for extreme in (folded.min(axis=0), folded.max(axis=0))
        )
    return np.asarray(low.min(axis=0), float), np.asarray(high.max(axis=0), float)
