"""What the plots take: arrays, grouped and named."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bayeslin.arrays import Array

# A fit under one of these labels has the same colour and marker in every plot.
LEAST_SQUARES = "Least squares"
BAYESIAN = "Bayesian"

MOST_PANELS = 12


@dataclass(frozen=True)
class Intervals:
    """One estimate and interval for each term; NaN where it is not estimable."""

    value: Array
    lower: Array
    upper: Array


@dataclass(frozen=True)
class Band:
    """A fitted curve, with intervals for the mean and for a new observation."""

    value: Array
    mean_lower: Array
    mean_upper: Array
    lower: Array
    upper: Array


@dataclass(frozen=True)
class Panel:
    """One predictor. `x` and `points_x` hold numbers, datetime64 or a factor's level names."""

    name: str
    x: Array | Sequence[str]
    points_x: Array | Sequence[str]
    points_y: Array
    fits: Mapping[str, Band]
    grid: Any = None  # `x` as the model takes it
    groups: Sequence[str] = ()  # the fit that each point belongs to, if they differ
