"""The row-by-row functions and operators of a formula.

Slopes are found by the complex step, f′(x) = Im f(x + ih)/h. Analytic functions need nothing for
that. The others choose their branch by the real part.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from bayeslin.extended import Extended
from bayeslin.io.columns import low_digits, with_low

STEP = 2.0**-300  # the h of the complex step: with no difference to cancel, it can be tiny

type Function = Callable[..., Any]


def _stepwise(function: Function) -> Function:
    return lambda *values: function(*map(np.real, values))


def _condition(test: Function) -> Function:
    """A condition on an undefined value is undefined, where NumPy would call it true or false."""

    def apply(*values: Any) -> Any:
        holds, undefined = _stepwise(test)(*values), reduce(np.logical_or, map(np.isnan, values))
        return np.where(undefined, np.nan, holds) if undefined.any() else holds

    return apply


def _connective(combine: Function, deciding: bool) -> Function:
    """One side can settle it, as the first does in (x > 0) & (log(x) > 1)."""

    def apply(a: Any, b: Any) -> Any:
        settled = (a == deciding) | (b == deciding)
        return _condition(combine)(np.where(settled, deciding, a), np.where(settled, deciding, b))

    return apply


def _keeping_digits(plain: Function, precise: Callable[[Extended, Extended], Extended]) -> Function:
    """Arithmetic in which long integers and times lose nothing, as in `end - start`."""

    def apply(*values: Any) -> Any:
        lows = [low_digits(value) for value in values]
        if all(low is None for low in lows) or any(map(np.iscomplexobj, values)):
            return plain(*values)
        pairs = zip(map(np.asarray, values), lows, strict=True)
        result = precise(*(Extended(high, 0.0 if low is None else low) for high, low in pairs))
        return with_low(result.high, np.nan_to_num(result.low))

    return apply


def _where(condition: Any, yes: Any, no: Any) -> Any:
    return np.where(np.isnan(condition), np.nan, np.where(np.real(condition) != 0, yes, no))


def _minimum(a: Any, b: Any) -> Any:
    return np.where((np.real(b) < np.real(a)) | np.isnan(b), b, a)


def _maximum(a: Any, b: Any) -> Any:
    return -_minimum(-a, -b)


def _absolute(x: Any) -> Any:
    return x * np.sign(np.real(x))


def _cube_root(x: Any) -> Any:
    return np.sign(x.real) * _absolute(x) ** (1 / 3) if np.iscomplexobj(x) else np.cbrt(x)


_ANALYTIC = (
    *("log", "log2", "log10", "log1p", "exp", "exp2", "expm1", "sqrt", "square", "reciprocal"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "arcsin", "arccos", "arctan"),
    *("arcsinh", "arccosh", "arctanh", "asin", "acos", "atan", "asinh", "acosh", "atanh"),
)
_STEPWISE = ("floor", "ceil", "round", "trunc", "sign")

COMPARISONS: dict[str, Function] = {
    "<": _condition(np.less),
    "<=": _condition(np.less_equal),
    ">": _condition(np.greater),
    ">=": _condition(np.greater_equal),
    "==": _condition(np.equal),
    "!=": _condition(np.not_equal),
}
LOGICAL: dict[str, Function] = {
    "&": _connective(np.logical_and, deciding=False),
    "|": _connective(np.logical_or, deciding=True),
    "~": _condition(np.logical_not),
}

# name: (number of arguments, function)
FUNCTIONS: dict[str, tuple[int, Function]] = {
    **{name: (1, getattr(np, name)) for name in _ANALYTIC},
    **{name: (1, _stepwise(getattr(np, name))) for name in _STEPWISE},
    **{sign: (2, compare) for sign, compare in COMPARISONS.items()},
    **{sign: (1 if sign == "~" else 2, combine) for sign, combine in LOGICAL.items()},
    "+": (2, _keeping_digits(np.add, Extended.__add__)),
    "-": (2, _keeping_digits(np.subtract, Extended.__sub__)),
    "*": (2, _keeping_digits(np.multiply, Extended.__mul__)),
    "/": (2, _keeping_digits(np.divide, lambda a, b: a * Extended.of(1 / b.high))),
    "number": (1, lambda x: x),
    "**": (2, np.power),
    "//": (2, _stepwise(np.floor_divide)),
    "%": (2, lambda a, b: a - b * np.floor_divide(np.real(a), np.real(b))),
    "negative": (1, np.negative),
    "abs": (1, _absolute),
    "absolute": (1, _absolute),
    "cbrt": (1, _cube_root),
    "exp10": (1, lambda x: np.power(10.0, x)),
    "power": (2, np.power),
    "pow": (2, np.power),
    "minimum": (2, _minimum),
    "maximum": (2, _maximum),
    "clip": (3, lambda x, low, high: _minimum(_maximum(x, low), high)),
    "where": (3, _where),
    "ifelse": (3, _where),
}
