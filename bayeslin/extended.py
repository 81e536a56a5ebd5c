"""Arithmetic in about 30 digits, on pairs of doubles.

`np.longdouble` is no substitute: on Windows and Apple silicon it is a plain double.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslin.arrays import Array


@dataclass(slots=True)
class Extended:
    """The unevaluated sum high + low, where low is below the last digit of high."""

    high: Any
    low: Any

    @classmethod
    def of(cls, values: Any) -> Extended:
        return cls(values, values * 0.0)

    @property
    def T(self) -> Extended:
        return Extended(self.high.T, self.low.T)

    def __getitem__(self, key: Any) -> Extended:
        return Extended(self.high[key], self.low[key])

    def __setitem__(self, key: Any, value: Extended) -> None:
        self.high[key], self.low[key] = value.high, value.low

    def __neg__(self) -> Extended:
        return Extended(-self.high, -self.low)

    def __add__(self, other: Extended) -> Extended:
        total = exact_sum(self.high, other.high)
        return exact_sum(total.high, total.low + (self.low + other.low))

    def __sub__(self, other: Extended) -> Extended:
        return self + -other

    def __mul__(self, other: Extended) -> Extended:
        product = exact_product(self.high, other.high)
        low = product.low + (self.high * other.low + self.low * other.high)
        high = product.high + low
        return Extended(high, low - (high - product.high))

    def __matmul__(self, other: Extended) -> Extended:
        return inner_products(self, other.T)

    def inverse_root(self) -> Extended:
        """1/√x, by one Newton step from the double."""
        guess = Extended.of(self.high**-0.5)
        error = Extended.of(1.0) - self * guess * guess
        return exact_sum(guess.high, 0.5 * guess.high * error.high)


def exact_sum(a: Any, b: Any) -> Extended:
    """a + b with its rounding error (Knuth)."""
    total = a + b
    b_part = total - a
    return Extended(total, (a - (total - b_part)) + (b - b_part))


def exact_product(a: Any, b: Any) -> Extended:
    """a·b with its rounding error (Dekker): halves of 26 bits multiply exactly."""
    (a1, a2), (b1, b2) = _halves(a), _halves(b)
    product = a * b
    return Extended(product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2)


def _halves(a: Any) -> tuple[Any, Any]:
    spread = a * 134217729.0  # 2²⁷ + 1
    top = spread - (spread - a)
    return top, a - top


def inner_products(
    a: Extended, b: Extended, cross: Callable[[Array, Array], Any] = np.inner
) -> Extended:
    """a·bᵀ to about 28 digits of the rows' largest entries, at the speed of BLAS (Ozaki).

    Each row is cut into slices so short that a sum of their products has no rounding. With
    a = a₁ + a₂ + a₃, the three leading products are exact, and the others are 2⁻⁴⁰ of the whole.
    """
    a1, a2, a3, a_tail = _slices(a)
    if b is a:
        second, third = cross(a1, a2), cross(a1, a3)
        products = cross(a1, a1), second + second.T, third + third.T + cross(a_tail, a_tail)
    else:
        b1, b2, b3, b_tail = _slices(b)
        rest = cross(a1, b3) + cross(a3, b1) + cross(a_tail, b_tail)
        products = cross(a1, b1), cross(a1, b2) + cross(a2, b1), rest
    leading = exact_sum(products[0], products[1])
    return exact_sum(leading.high, leading.low + products[2])


def _slices(a: Extended) -> tuple[Array, Array, Array, Array]:
    """a₁, a₂, a₃ and a₂ + a₃. Adding and taking away a large number rounds onto its grid."""
    bits = (53 - int(a.high.shape[-1]).bit_length()) // 2
    largest = np.maximum(a.high.max(axis=-1, keepdims=True), -a.high.min(axis=-1, keepdims=True))
    grid = np.ldexp(1.5, np.frexp(largest)[1] + 52 - bits)
    first = a.high + grid
    first -= grid
    tail = a.high - first
    grid = np.ldexp(grid, -bits)
    second = tail + grid
    second -= grid
    third = tail - second
    third += a.low
    tail += a.low
    return first, second, third, tail
