"""Numeric transforms that learn from the rows of a fit and are then frozen.

A transform holds the options that the user wrote. It `summarise`s chunks, and `freeze`s their
merged summary into a function from m values to m values, or to a columns × m array.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from bayeslin.arrays import Array
from bayeslin.design import limits
from bayeslin.design.formula.summaries import Measure, Spread, Tally
from bayeslin.errors import BayeslinError, require_choice, require_whole
from bayeslin.io.columns import Labels, less
from bayeslin.quadrature import recurrence


@dataclass(frozen=True)
class Standardised:
    centre: float
    scale: float
    centre_low: float = 0.0  # the digits of the centre beyond a double's

    def __call__(self, x: Array) -> Array:
        return np.asarray((less(x, self.centre) - self.centre_low) / self.scale)


@dataclass(frozen=True)
class Powers:
    width: int

    def __call__(self, x: Array) -> Array:
        return np.array([x**power for power in range(1, self.width + 1)])


@dataclass(frozen=True)
class OrthogonalPolynomials:
    """Degrees 1 to d, each of length 1 over the rows of the fit, as in R's `poly`."""

    origin: float
    a: Array
    b: Array
    count: float

    @property
    def width(self) -> int:
        return len(self.b)

    def __call__(self, x: Any) -> Array:
        x = less(x, self.origin)
        before, current, columns = 0.0, self.count**-0.5, []
        for k in range(self.width):
            following = (x - self.a[k]) * current - self.b[k - 1] * before
            before, current = current, following / self.b[k]
            columns.append(current)
        return np.array(columns) if isinstance(x, np.ndarray) else np.fromiter(columns, object)


@dataclass(frozen=True)
class Spline:
    """The splines whose B-spline coefficients are the columns of `mix`."""

    knots: Array
    degree: int
    mix: Array
    natural: bool  # straight beyond the end knots; else the end polynomials continue
    spans_constant: bool

    @property
    def width(self) -> int:
        return int(self.mix.shape[1])

    @cached_property
    def _spline(self) -> Any:
        from scipy.interpolate import BSpline

        return BSpline(self.knots, self.mix, self.degree)

    def __call__(self, x: Array) -> Array:
        inside = np.clip(x.real, self.knots[0], self.knots[-1]) if self.natural else x.real
        values = self._spline(inside).T
        step = x - inside  # beyond the ends of a natural spline, or a complex step
        return np.asarray(values + step * self._spline(inside, 1).T if step.any() else values)


@dataclass(frozen=True)
class Bins:
    """Intervals between the `breaks`, each closed on the right or else on the left."""

    breaks: Array
    labels: tuple[str, ...]
    right: bool
    closed: bool  # at the other end too, for the first or the last

    def __call__(self, x: Array) -> Labels:
        x, breaks = np.real(x), self.breaks
        codes = np.searchsorted(breaks, x, "left" if self.right else "right") - 1
        if self.closed:
            codes = np.where(x == breaks[0], 0, np.where(x == breaks[-1], len(breaks) - 2, codes))
        if (outside := (codes < 0) | (codes >= len(self.labels))).any():
            raise BayeslinError(
                f"{x[outside][0]:g} is in none of cut's intervals, {self.labels[0]} to "
                f"{self.labels[-1]}. Widen the breaks, as with -Inf and Inf."
            )
        return Labels(codes, self.labels, declared=True)


type Frozen = Standardised | Powers | OrthogonalPolynomials | Spline | Bins


@dataclass(frozen=True)
class Scale:
    center: bool = True
    scale: bool = True
    ddof: int = 1

    def __post_init__(self) -> None:
        require_choice("center", self.center, (True, False))
        require_choice("scale", self.scale, (True, False))
        require_whole("ddof", self.ddof, 0, 1)

    def summarise(self, x: Array, counts: Array) -> Spread:
        return Spread.of(x, counts)

    def freeze(self, spread: Spread) -> Standardised:
        mean = float(spread.origin + spread.excess)
        centre = mean if self.center else 0.0
        squares = spread.squares + spread.count * (mean - centre) ** 2
        if self.scale and not squares:
            raise BayeslinError("the values do not vary, so they cannot be scaled.")
        if self.scale and np.isinf(squares):
            raise BayeslinError("the values are too large to be squared. Change their units.")
        scale = float(np.sqrt(squares / (spread.count - self.ddof))) if self.scale else 1.0
        low = float(spread.origin - mean + spread.excess) if self.center else 0.0
        return Standardised(centre, scale, low)


@dataclass(frozen=True)
class Poly:
    degree: int = 1
    raw: bool = False

    def __post_init__(self) -> None:
        require_whole("degree", self.degree, 1, limits.DEGREE)
        require_choice("raw", self.raw, (True, False))

    def summarise(self, x: Array, counts: Array) -> Measure:
        return Measure.of(x, counts, 1 if self.raw else self.degree + 1)

    def freeze(self, measure: Measure) -> Powers | OrthogonalPolynomials:
        if self.raw:
            return Powers(self.degree)
        a, b = recurrence(measure.nodes, measure.weights, self.degree + 1)
        if len(b) < self.degree:
            raise BayeslinError(
                f"degree {self.degree} needs {self.degree + 1} distinct values and there are "
                f"{len(a)}. Lower the degree."
            )
        return OrthogonalPolynomials(float(measure.origin), a, b, float(measure.weights.sum()))


@dataclass(frozen=True)
class _Knotted:
    df: int | None = None
    knots: tuple[float, ...] | None = None

    def summarise(self, x: Array, counts: Array) -> Tally:
        return Tally.of(x, counts)

    def _place(self, tally: Tally, bounds: tuple[Any, Any], free: int, distinct: bool) -> Array:
        """The two ends with the inner knots between: those given, or df − free quantiles."""
        try:
            low, high = (
                float(own if given is None else given)
                for given, own in zip(bounds, (tally.low, tally.high), strict=True)
            )
            inner = np.sort(np.array(self.knots or (), dtype=float).ravel())
        except TypeError, ValueError:
            raise BayeslinError("knots and bounds must be numbers.") from None
        if not np.isfinite([low, *inner, high]).all():
            raise BayeslinError("knots and bounds must be finite.")
        if self.knots is None:
            df = free if self.df is None else self.df
            count = require_whole("df", df, free, limits.SPLINE_COLUMNS) - free
            within = (tally.values >= low) & (tally.values <= high) | bool(tally.dropped_bits)
            counts = np.ones(within.sum()) if distinct else tally.counts[within]
            if not within.any():
                raise BayeslinError(f"no value lies between the bounds {low:g} and {high:g}.")
            if count:
                kept = Tally(tally.values[within], counts, low, high)
                inner = kept.quantiles(np.linspace(0, 1, count + 2)[1:-1])
        elif self.df not in (None, len(inner) + free) or len(inner) > limits.SPLINE_COLUMNS:
            raise BayeslinError(f"give df or up to {limits.SPLINE_COLUMNS:,} knots, not both.")
        knots = np.array([low, *inner, high])
        if not (low < knots[1:].min() and knots[:-1].max() < high):
            raise BayeslinError(
                f"the knots must lie strictly between {low:g} and {high:g}, and the values may "
                "have too many ties for that. Lower df, or give knots=[...]."
            )
        return knots


@dataclass(frozen=True)
class BSplines(_Knotted):
    degree: int = 3
    include_intercept: bool = False
    lower_bound: float | None = None
    upper_bound: float | None = None

    def freeze(self, tally: Tally) -> Spline:
        degree = require_whole("degree", self.degree, 1, limits.DEGREE)
        whole = bool(self.include_intercept)
        knots = self._place(tally, (self.lower_bound, self.upper_bound), degree + whole, False)
        mix = np.eye(len(knots) + degree - 1)[:, 0 if whole else 1 :]
        return Spline(np.pad(knots, degree, "edge"), degree, mix, False, whole)


@dataclass(frozen=True)
class NaturalSplines(_Knotted):
    """Natural cubic splines, each 1 at its own knot and 0 at the others."""

    lower_bound: float | None = None
    upper_bound: float | None = None
    constraints: str | None = None

    def freeze(self, tally: Tally) -> Spline:
        from scipy.interpolate import make_interp_spline

        require_choice("constraints", self.constraints, (None, "center"))
        if self.df is None and self.knots is None:
            raise BayeslinError("give df or knots, as in cr(x, df=4).")
        centred = self.constraints is not None
        knots = np.unique(
            self._place(tally, (self.lower_bound, self.upper_bound), 2 - centred, True)
        )
        if len(knots) > len(tally.values):
            raise BayeslinError(
                f"{len(knots)} knots need as many distinct values and there are "
                f"{len(tally.values)}. Lower df, or give fewer knots."
            )
        flat = [(2, np.zeros(len(knots)))]
        cardinal = make_interp_spline(knots, np.eye(len(knots)), bc_type=(flat, flat))
        spline = Spline(cardinal.t, 3, cardinal.c, True, True)
        if not centred:
            return spline
        sums = spline(tally.values) @ tally.counts
        mean_zero = np.linalg.qr(sums[:, None], mode="complete").Q[:, 1:]
        return Spline(cardinal.t, 3, cardinal.c @ mean_zero, True, False)


@dataclass(frozen=True)
class RNaturalSplines(_Knotted):
    """R's ns: the combinations of cubic B-splines that have no curvature at the ends."""

    intercept: bool = False
    Boundary_knots: tuple[float | None, float | None] = (None, None)

    def freeze(self, tally: Tally) -> Spline:
        from scipy.interpolate import BSpline

        knots = np.pad(
            self._place(tally, self.Boundary_knots, 1 + self.intercept, False), 3, "edge"
        )
        kept = np.eye(len(knots) - 4)[:, 1 - self.intercept :]
        curvatures = BSpline(knots, kept, 3)(knots[[0, -1]], 2)
        # LINPACK's reflections, which R uses, are LAPACK's but for their scale.
        return Spline(
            knots,
            3,
            kept @ np.linalg.qr(curvatures.T, mode="complete").Q[:, 2:],
            True,
            self.intercept,
        )


@dataclass(frozen=True)
class Cut:
    """R's cut. A number of `breaks` divides the range evenly."""

    breaks: Any
    labels: tuple[str, ...] | None = None
    include_lowest: bool = False
    right: bool = True

    def summarise(self, x: Array, counts: Array) -> Tally:
        return Tally.of(np.array([x.min(), x.max()]), np.ones(2))

    def freeze(self, tally: Tally) -> Bins:
        if isinstance(self.breaks, tuple):
            if not all(isinstance(each, int | float) for each in self.breaks):
                raise BayeslinError("the breaks must be numbers.")
            breaks = np.sort(np.array(self.breaks, float))
        else:
            breaks = np.linspace(
                tally.low, tally.high, require_whole("breaks", self.breaks, 2, 1000) + 1
            )
            breaks[[0, -1]] += np.array([-1, 1]) * (tally.high - tally.low) / 1000
        if len(breaks) < 2 or len(set(breaks)) < len(breaks):
            raise BayeslinError("it needs two or more breaks that differ.")
        for digits in range(3, 18):
            ends = [f"{each:.{digits}g}".replace("inf", "Inf") for each in breaks]
            if len(set(ends)) == len(ends):
                break
        names = [f"({a},{b}]" if self.right else f"[{a},{b})" for a, b in pairwise(ends)]
        if self.include_lowest:
            at = 0 if self.right else -1
            names[at] = f"[{names[at][1:-1]}]"
        if self.labels is not None and (
            not isinstance(self.labels, tuple) or len(set(self.labels)) != len(names)
        ):
            raise BayeslinError(f"it needs a list of {len(names)} different labels.")
        return Bins(
            breaks, self.labels or tuple(names), bool(self.right), bool(self.include_lowest)
        )


type Transform = Scale | Poly | BSplines | NaturalSplines | RNaturalSplines | Cut

TRANSFORMS: dict[str, Callable[..., Transform]] = {
    "center": lambda: Scale(scale=False),
    "scale": Scale,
    "standardize": partial(Scale, ddof=0),
    "poly": Poly,
    "bs": BSplines,
    "cr": NaturalSplines,
    "ns": RNaturalSplines,
    "cut": Cut,
}
