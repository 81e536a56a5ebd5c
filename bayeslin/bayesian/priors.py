"""The priors that users can state, in the data's own units."""

import math
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from bayeslin.errors import BayeslinError

_POSITIVE = ("sd", "scale", "df", "nonzero", "slab_scale", "slab_df")


@dataclass(frozen=True, repr=False)
class Prior:
    def __post_init__(self) -> None:
        for name, value in self._stated().items():
            positive = name in _POSITIVE or isinstance(self, SigmaPrior)
            if not isinstance(value, Real) or not math.isfinite(value) or (positive and value <= 0):
                raise BayeslinError(
                    f"{type(self).__name__} needs a finite {'positive ' * positive}number for "
                    f"{name}, not {value!r}."
                )
            object.__setattr__(self, name, float(value))

    def _stated(self) -> dict[str, Any]:
        ordered = sorted(fields(self), key=lambda item: item.name in ("lower", "upper"))
        values = ((item.name, getattr(self, item.name), item.default) for item in ordered)
        optional = (None, math.inf, -math.inf)
        return {name: v for name, v, default in values if not (v in optional and v == default)}

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value:.6g}" for name, value in self._stated().items())
        return f"{type(self).__name__}({options})"


@dataclass(frozen=True, repr=False)
class Bounded(Prior):
    """A prior on a coefficient, cut off outside [lower, upper]."""

    lower: float = field(default=-math.inf, kw_only=True)
    upper: float = field(default=math.inf, kw_only=True)

    def __post_init__(self) -> None:
        for name, open_end in (("lower", -math.inf), ("upper", math.inf)):
            if getattr(self, name) is None:
                object.__setattr__(self, name, open_end)
        super().__post_init__()
        if not self.lower < self.upper:
            raise BayeslinError(f"{self} has no room: lower must be less than upper.")

    @property
    def is_bounded(self) -> bool:
        return math.isfinite(self.lower) or math.isfinite(self.upper)

    def widened(self, factor: float) -> Self:
        spreads = {
            name: v * factor for name, v in self._stated().items() if name in ("sd", "scale")
        }
        return replace(self, **spreads)


@dataclass(frozen=True, repr=False)
class Flat(Bounded):
    """Constant density, on a coefficient or on σ itself. Improper unless both bounds are given."""


@dataclass(frozen=True, repr=False)
class Normal(Bounded):
    mean: float
    sd: float


@dataclass(frozen=True, repr=False)
class StudentT(Bounded):
    df: float
    loc: float
    scale: float


@dataclass(frozen=True, repr=False)
class Cauchy(Bounded):
    loc: float
    scale: float


@dataclass(frozen=True, repr=False)
class Laplace(Bounded):
    loc: float
    scale: float


@dataclass(frozen=True, repr=False)
class Horseshoe(Prior):
    """The regularised horseshoe, shared by the D slopes that it is given to.

    On the scale of a predictor's sd, slope j ~ N(0, τ²λⱼ²c²/(c² + τ²λⱼ²)), with λⱼ ~ C⁺(0, 1),
    τ ~ C⁺(0, nonzero/(D − nonzero)·σ/√n) and c² ~ InvGamma(slab_df/2, slab_df·s²/2), where
    s = slab_scale·sd(y). `nonzero` guesses how many slopes matter: by default D/10, at least 1,
    and never more than D/2.
    """

    nonzero: float | None = None
    slab_scale: float = 2.5
    slab_df: float = 4.0

    def widened(self, factor: float) -> Self:
        return replace(self, slab_scale=self.slab_scale * factor)


@dataclass(frozen=True, repr=False)
class SigmaPrior(Prior):
    @property
    def tail(self) -> float:
        """The a for which the density falls as σ⁻ᵃ."""
        return math.inf

    @property
    def typical(self) -> float | None:
        """The size that the prior expects of σ, or None if it is improper."""
        return getattr(self, "scale", getattr(self, "mean", None))

    def log_density(self, sigma: Any, xp: Any = np) -> Any:
        """On NumPy arrays, or on PyTensor's with `xp=pytensor.tensor`."""
        raise NotImplementedError


@dataclass(frozen=True, repr=False)
class PowerLaw(SigmaPrior):
    """The improper density 1/σ of the reference prior, or a flat one."""

    flat: bool = False

    def __post_init__(self) -> None:
        pass

    def __repr__(self) -> str:
        return "flat" if self.flat else "density 1/σ"

    @property
    def tail(self) -> float:
        return 0 if self.flat else 1

    def log_density(self, sigma: Any, xp: Any = np) -> Any:
        return -self.tail * xp.log(sigma)


@dataclass(frozen=True, repr=False)
class Exponential(SigmaPrior):
    """The mean is keyword-only, because elsewhere the argument is a rate."""

    mean: float = field(kw_only=True)

    def log_density(self, sigma: Any, xp: Any = np) -> Any:
        return -sigma / self.mean - math.log(self.mean)


@dataclass(frozen=True, repr=False)
class HalfNormal(SigmaPrior):
    scale: float

    def log_density(self, sigma: Any, xp: Any = np) -> Any:
        return -0.5 * (sigma / self.scale) ** 2 + math.log((2 / math.pi) ** 0.5 / self.scale)


@dataclass(frozen=True, repr=False)
class HalfStudentT(SigmaPrior):
    df: float
    scale: float

    @property
    def tail(self) -> float:
        return self.df + 1

    def log_density(self, sigma: Any, xp: Any = np) -> Any:
        gammas = math.lgamma(self.tail / 2) - math.lgamma(self.df / 2)
        peak = gammas + math.log(2 / (self.scale * math.sqrt(self.df * math.pi)))
        return peak - self.tail / 2 * xp.log1p((sigma / self.scale) ** 2 / self.df)


@dataclass(frozen=True, repr=False)
class HalfCauchy(HalfStudentT):
    df: float = field(default=1.0, init=False)

    def __repr__(self) -> str:
        return f"HalfCauchy(scale={self.scale:.6g})"


type CoefficientPrior = Flat | Normal | StudentT | Cauchy | Laplace | Horseshoe
