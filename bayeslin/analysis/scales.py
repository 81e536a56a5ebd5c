"""From a transformed response back to the column behind it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtri

from bayeslin.analysis.regression import AnyRegression
from bayeslin.arrays import Array
from bayeslin.design.formula.evaluation import evaluate
from bayeslin.design.formula.expressions import Call, Expression, Variable, bare, variables, walk
from bayeslin.design.formula.functions import FUNCTIONS, STEP
from bayeslin.design.model_spec import Design
from bayeslin.errors import BayeslinError, require_choice
from bayeslin.moments.inference import Estimates

LOG_BASES = {"log": np.e, "log2": 2.0, "log10": 10.0}
RESPONSE_COLUMNS = (
    "median",
    "median_lower",
    "median_upper",
    "mean",
    "mean_lower",
    "mean_upper",
    "lower",
    "upper",
)
_INVERSES = {"log": "exp", "log2": "exp2", "log10": "exp10", "log1p": "expm1", "exp": "log"}
_INVERSES |= {"asinh": "sinh", "arcsinh": "sinh", "negative": "negative"}
_POWERS = {"sqrt": 0.5, "square": 2.0, "reciprocal": -1.0}


_RAISING = ("**", "power", "pow")


def _root(power: float, u: Any) -> Any:
    """A prediction below 0 stands for the end of the response's range that lies that way."""
    if power > 0 and power % 2 == 1:
        sign = np.where(np.real(u) < 0, -1, 1)
        return sign * (sign * u) ** (1 / power)
    is_inside = np.real(u) > 0
    return np.where(
        is_inside | np.isnan(u),
        np.where(is_inside, u, np.nan) ** (1 / power),
        0 if power > 0 else np.inf,
    )


def _mirrored(step: Callable[[Any], Any], u: Any) -> Any:
    return -step(-u)


@dataclass(frozen=True)
class Inverse:
    """The steps that undo a response's transform, outermost first. They take complex steps."""

    steps: tuple[Callable[[Any], Any], ...]
    has_mean: bool = True  # normal noise leaves none behind a negative power

    @classmethod
    def of(cls, regression: AnyRegression) -> Inverse:
        """A reciprocal has two branches, and the mean response shows which the data are on."""
        design, basis = regression.design, regression.basis
        typical = basis.shift[-1] + basis.root[:, 0] @ basis.effects / basis.total_weight
        typical = np.asarray(design.absorption.shift)[-1] if design.absorption else typical
        node, steps, has_mean = design.formula.response, list[Callable[[Any], Any]](), True
        while isinstance(node, Call) and len(variables(node)) == 1:
            inner = [each for each in node.arguments if variables(each)]
            constants = [evaluate(each, {}, {}) for each in node.arguments if not variables(each)]
            is_first, name = inner[0] is node.arguments[0], node.function
            if len(inner) > 1 or (step := _undoing(name, constants, is_first)) is None:
                break
            is_odd = name == "/" or (name in _RAISING and is_first and constants[0] % 2 == 1)
            if is_odd and np.isinf(step(cls(tuple(steps))(np.array([typical])))[0]):
                step = partial(_mirrored, step)
            steps.append(step)
            has_mean &= name != "exp" and not np.isinf(step(np.zeros(1))[0])
            node = inner[0]
        if not isinstance(node, Variable):
            raise BayeslinError(
                f'scale="response" undoes a log, root or power of one column, and not '
                f"{design.response}. Leave scale out."
            )
        return cls(tuple(steps), has_mean)

    @np.errstate(all="ignore")
    def __call__(self, values: Any) -> Any:
        for step in self.steps:
            values = step(values)
        return values

    def slope(self, values: Array) -> Array:
        return np.asarray(np.imag(self(values + 1j * STEP)) / STEP)

    def of_estimates(self, estimates: Estimates) -> Estimates:
        """The interval is transformed whole, and the error by the delta method."""
        value, se, lower, upper = estimates
        ends = self(np.array([lower, upper]))
        return Estimates(
            self(value), np.abs(self.slope(value)) * se, ends.min(axis=0), ends.max(axis=0)
        )

    def mean(self, values: Array, variances: Array) -> Array:
        """Under normal noise of these variances on the transformed scale, by Gauss–Hermite."""
        nodes, weights = np.polynomial.hermite_e.hermegauss(
            24 if np.max(variances, initial=0) < 9 else 80
        )
        sds, total = np.sqrt(variances), np.zeros(len(values))
        for node, weight in zip(nodes, weights / weights.sum(), strict=True):
            total += weight * self(values + node * sds)
        return total if self.has_mean else np.full(len(values), np.nan)

    @np.errstate(all="ignore")
    def of_predictions(self, values: Array, variances: Array, df: float, level: float) -> Array:
        """`RESPONSE_COLUMNS` from a Prediction. The mean's interval allows for σ's error too."""
        value, mean = values[0], self.mean(values[0], variances)
        step, doubt = 1e-4 * np.sqrt(variances), ndtri((1 + level) / 2) * np.sqrt(2 / max(df, 1))
        by_noise, by_value = (
            self.mean(value, variances * 1.0001),
            self.mean(value + step, variances),
        )
        more = np.nan_to_num(
            doubt * 1e4 * step * (by_noise - mean) / (by_value - mean), posinf=0, neginf=0
        )
        ends = [
            self.mean(value + s * np.hypot(end - value, more), variances)
            for s, end in ((-1, values[1]), (1, values[2]))
        ]
        pairs = np.sort([self(values[1:3]), ends, self(values[3:])], axis=1)
        return np.vstack([self(value), pairs[0], mean, pairs[1], pairs[2]])


def _undoing(name: str, constants: list[Any], is_first: bool) -> Callable[[Any], Any] | None:
    if name in _INVERSES:
        return FUNCTIONS[_INVERSES[name]][1]
    if name in _POWERS or (name in _RAISING and is_first and constants[0]):
        return partial(_root, _POWERS.get(name) or constants[0])
    c = constants[0] if constants else None
    return {
        "I": lambda u: u,
        "number": lambda u: u,
        "cbrt": lambda u: u**3,
        "+": lambda u: u - c,
        "*": lambda u: u / c,
        "-": lambda u: u + c if is_first else c - u,
        "/": lambda u: u * c if is_first else _root(-1, u / c),
    }.get(name)


def log_base(expression: Expression | None) -> float | None:
    """The base, if the expression is the log of a column or of a multiple or ratio of columns."""
    expression = expression and bare(expression)
    if not isinstance(expression, Call) or expression.function not in LOG_BASES:
        return None
    is_shifted = any(getattr(n, "function", "") in ("+", "-") for n in walk(expression))
    return None if is_shifted else float(LOG_BASES[expression.function])


def require_scale(design: Design, scale: str, choices: tuple[str, ...]) -> None:
    require_choice("scale", scale, ("model", *choices))
    if scale == "percent" and log_base(design.formula.response) is None:
        raise BayeslinError(
            f'scale="percent" needs a response such as log(y), and this is {design.response}. Use '
            'scale="response", or leave scale out.'
        )


def as_percent(design: Design, estimates: Estimates) -> Estimates:
    """A difference in the log, as the percentage by which the response changes."""
    unit = np.log(log_base(design.formula.response) or np.nan)
    return Inverse((lambda u: 100 * np.expm1(unit * u),)).of_estimates(estimates)
