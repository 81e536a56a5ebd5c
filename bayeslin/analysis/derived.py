"""Any arithmetic of the coefficients: by the delta method, by Fieller's, or from the draws."""

import ast
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, cast

import numpy as np
from scipy.special import stdtrit

from bayeslin.analysis import hypotheses
from bayeslin.analysis.regression import AnyRegression, Regression
from bayeslin.arrays import Array
from bayeslin.bayesian.posterior import PosteriorInference, summarised
from bayeslin.design.formula.evaluation import evaluate, kind_of
from bayeslin.design.formula.expressions import Call, Expression, convert, variables, walk
from bayeslin.design.formula.functions import STEP
from bayeslin.errors import BayeslinError, warn

SURE_DENOMINATOR = 0.05  # of (its half-width/its value)², below which Fieller's adds nothing


def _names(regression: AnyRegression) -> list[str]:
    """The coefficients, and then the noise's parameters."""
    dependence = regression.inference.dependence
    return [*regression.design.names, "sigma", "r2", *(dependence.names if dependence else ())]


def _draws(regression: AnyRegression, expression: Expression) -> Array:
    posterior = cast(PosteriorInference, regression.inference)
    draws, names = posterior.draws, _names(regression)
    noise = [draws.sigma, 1 - draws.fvu(posterior.model), *draws.spreads.values()]
    every = [*posterior.coefficient_draws().T, *noise]
    used = {name: every[int(name[1:])] for name in variables(expression)}
    for name, values in used.items():
        is_noise = posterior.allowance and int(name[1:]) >= len(regression.design.names)
        if np.isnan(values).any() or is_noise:
            raise BayeslinError(
                f"{names[int(name[1:])]} is aliased, or its error is undefined. See the fit's "
                "notes."
            )
    with np.errstate(all="ignore"):
        values = np.asarray(evaluate(expression, used, {}), float)
        lost = np.isnan(values)
        for part in walk(expression):  # an average over models has draws of exactly 0
            if isinstance(part, Call) and part.function == "/":
                lost = lost | (evaluate(part.arguments[1], used, {}) == 0)
    if lost.any():
        raise BayeslinError(
            f"It is undefined in {lost.sum():,} of the {len(lost):,} draws. Use another function."
        )
    return values


def _interpreted(node: ast.expr, text: str, wanted: str) -> Expression:
    expression = convert(node)
    if not (names := variables(expression)):
        raise BayeslinError(f"{text!r} must name a coefficient.")
    if kind_of(expression, dict.fromkeys(names, "number")) != wanted:
        raise BayeslinError(
            f"{text!r} is not an inequality, such as 'a > 0', '-1 < a < 1' or 'a > 0 and b > a'."
            if wanted == "boolean"
            else f"{text!r} is a condition, and not a number. For a posterior, use prob()."
        )
    return expression


def probability(regression: Regression[PosteriorInference], event: str) -> float:
    """An event in one linear function has no Monte Carlo error under the exact engine."""
    node = hypotheses.parse(event, _names(regression))
    if any(isinstance(part, ast.Eq | ast.NotEq) for part in ast.walk(node)):
        raise BayeslinError(f"{event!r} is not an inequality, such as 'a > 0' or '-1 < a < 1'.")
    with suppress(hypotheses.NotLinear):
        if not regression.inference.has_atoms:
            return hypotheses.probability(regression, event, node)
    return float(_draws(regression, _interpreted(node, event, "boolean")).mean())


def estimate(regression: AnyRegression, texts: Sequence[str], level: float) -> dict[str, Array]:
    """`value`, `se`, `lower`, `upper`, and the fit's own measure of evidence, for each text."""
    size, names = len(regression.design.names), _names(regression)
    nodes, forms, others = [hypotheses.parse(text, names) for text in texts], [], {}
    for j, (node, text) in enumerate(zip(nodes, texts, strict=True)):
        try:
            forms.append(hypotheses.linear_form(node, size, text))
        except hypotheses.NotLinear:
            others[j] = _interpreted(node, text, "number")
            forms.append(_tangent(regression, others[j], text))
    table = hypotheses.targets_of(regression, np.reshape(forms, (len(texts), size + 1))).table(
        regression, level
    )
    for j, expression in others.items():
        if regression.inference.interval_kind == "credible":
            own = _from_draws(_draws(regression, expression), level)
        else:
            own = _fieller(regression, nodes[j], texts[j], level)
        for name, value in own.items():
            table[name][j] = value
    return table


@np.errstate(all="ignore")
def _tangent(regression: AnyRegression, expression: Expression, text: str) -> Array:
    """The linear form that touches the expression at the estimates, found by complex steps."""
    coef, used = regression.inference.coef, [int(name[1:]) for name in variables(expression)]
    if regression.inference.interval_kind == "credible":
        return np.zeros(len(coef) + 1)
    if max(used) >= len(coef):
        raise BayeslinError(
            f"{text!r} names a parameter of the noise, which only a posterior can do arithmetic "
            "on. See noise_table()."
        )
    steps = coef[used, None] + 1j * STEP * np.eye(len(used))
    found = evaluate(expression, {f"_{j}": row for j, row in zip(used, steps, strict=True)}, {})
    plain = evaluate(expression, {f"_{j}": coef[[j]] for j in used}, {})[0]
    if not np.isfinite([plain, *found]).all():
        raise BayeslinError(
            f"{text!r} is undefined at the estimates, or names an aliased coefficient."
        )
    form = np.zeros(len(coef) + 1)
    form[used] = np.imag(found) / STEP
    form[-1] = plain - form[used] @ coef[used]
    return form


def _from_draws(values: Array, level: float) -> dict[str, float]:
    """Where a denominator can be near 0, no mean exists, and the median stands for it."""
    mean, sd, lower, upper = summarised(values, level)
    first, median, third = np.quantile(values, [0.25, 0.5, 0.75])
    if min(values.max() - median, median - values.min()) > 30 * (third - first) > 0:
        warn("The draws' tails are too heavy for a mean, so the value is their median, with no se.")
        mean, sd = median, np.nan
    return {
        "value": mean,
        "se": sd,
        "lower": lower,
        "upper": upper,
        "prob_sign": (values * mean > 0).mean(),
    }


def _as_ratio(node: ast.expr, size: int, text: str) -> Array:
    """The linear forms of a numerator and a denominator, or else NotLinear."""
    one = np.append(np.zeros(size), 1.0)
    with suppress(hypotheses.NotLinear):
        return np.array([hypotheses.linear_form(node, size, text), one])

    def times(a: Array, b: Array) -> Array:
        if a[:-1].any() and b[:-1].any():
            raise hypotheses.NotLinear(text)
        return np.asarray(a * b[-1] if a[:-1].any() else b * a[-1])

    match node:
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return np.asarray(_as_ratio(operand, size, text) * [[-1], [1]])
        case ast.BinOp(
            left=left, op=ast.Add() | ast.Sub() | ast.Mult() | ast.Div() as sign, right=right
        ):
            (a, b), (c, d) = (_as_ratio(side, size, text) for side in (left, right))
            if isinstance(sign, ast.Mult | ast.Div):
                c, d = (d, c) if isinstance(sign, ast.Div) else (c, d)
                return np.array([times(a, c), times(b, d)])
            return np.array(
                [times(a, d) + times(c, b) * (1 if isinstance(sign, ast.Add) else -1), times(b, d)]
            )
    raise hypotheses.NotLinear(text)


def _fieller(
    regression: AnyRegression, node: ast.expr, text: str, level: float
) -> dict[str, float]:
    """The ratios r for which the test of a − r·b = 0 passes, if the expression is such an a/b."""
    fit: Any = regression.inference
    try:
        forms = _as_ratio(node, len(regression.design.names), text)
    except hypotheses.NotLinear:
        return {}
    targets = hypotheses.targets_of(regression, forms)
    table, functions = targets.table(regression, level), targets.functions(regression.basis)
    if "p" not in table or np.isnan(table["se"]).any():
        return {}
    span, turn = np.linalg.qr(functions.loadings)
    (a, b), v = table["value"], turn.T @ fit.meat_along(span) @ turn
    squared = stdtrit(np.min(fit.df(functions)), (1 + level) / 2) ** 2
    if squared * v[1, 1] < SURE_DENOMINATOR * b * b:
        return {}
    lead, middle, last = (
        b * b - squared * v[1, 1],
        a * b - squared * v[0, 1],
        a * a - squared * v[0, 0],
    )
    if lead <= 0:
        warn(f"The denominator of {text} may be 0, so its interval is unbounded.")
        return {"lower": -np.inf, "upper": np.inf, "p": table["p"][0]}
    reach = np.sqrt(middle**2 - lead * last)
    return {"lower": (middle - reach) / lead, "upper": (middle + reach) / lead, "p": table["p"][0]}
