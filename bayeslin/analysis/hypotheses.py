"""Read "a - 2*b", "a = b" and "a > 0" as linear functions of the coefficients."""

import ast
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from bayeslin.analysis.effects import Targets
from bayeslin.analysis.regression import AnyRegression, Regression
from bayeslin.arrays import Array
from bayeslin.bayesian.posterior import PosteriorInference
from bayeslin.design.formula.functions import FUNCTIONS
from bayeslin.design.model_spec import Design
from bayeslin.errors import BayeslinError, unknown
from bayeslin.least_squares.inference import FTest, LeastSquares
from bayeslin.moments.linear_functions import LinearFunctions

_NUMBER = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?!\w)")
_SIGN = re.compile(r"[<>=]=?|!=|\*\*|[-+*/()&|,^]|(?:and|or|not)\b")
_FUNCTION = re.compile(r"(?:np\.)?(\w+)(?=\s*\()")
_WORD = re.compile(r"`[^`]*`|[\w.]+(?:\((?:[^()]|\([^()]*\))*\))?(?:\[[^\]]*\])?")
_NAME = re.compile(rf"(?:{_WORD.pattern})(?::(?:{_WORD.pattern}))*")
_GOES_ON = re.compile(r"[\w\[(:.]")
_PYTHON = {"=": "==", "&": "and", "|": "or", "^": "**"}


def parse(text: str, names: Sequence[str]) -> ast.expr:
    """Names may hold any sign, so they are matched first, longest first, and become _0, _1, …"""
    if not isinstance(text, str):
        raise BayeslinError(f"Write the expression as text, such as 'a - b', not {text!r}.")
    present = sorted((name for name in names if name and name in text), key=len, reverse=True)
    words, rest = [], text.strip()
    while rest:
        whole = (n for n in present if rest.startswith(n) and not _GOES_ON.match(rest, len(n)))
        if (name := next(whole, None)) is not None and not _NUMBER.fullmatch(name):
            words.append(f"_{names.index(name)}")
        elif found := _NUMBER.match(rest) or _SIGN.match(rest):
            name = found.group()
            words.append(_PYTHON.get(name, name))
        else:
            name = found.group() if (found := _NAME.match(rest)) else rest
            call = _FUNCTION.match(rest)
            if (known := Design.spelling(name, names)) is not None:
                words.append(f"_{names.index(known)}")
            elif call and call[1] in FUNCTIONS:
                name = call.group()
                words.append(call[1])
            else:
                raise unknown("coefficient", name, names)
        rest = rest[len(name) :].lstrip()
    try:
        return ast.parse(" ".join(words), mode="eval").body
    except SyntaxError, RecursionError, MemoryError:
        raise NotLinear(text) from None


class NotLinear(BayeslinError):
    def __init__(self, text: str) -> None:
        super().__init__(f"Cannot read {text!r} as a sum of coefficients, such as 'a - 2*b'.")


def linear_form(node: ast.expr, size: int, text: str) -> Array:
    """The weight of each coefficient, and last the constant."""
    match node:
        case ast.Name(id=placeholder) if int(placeholder[1:]) < size:
            return np.eye(1, size + 1, int(placeholder[1:])).ravel()
        case ast.Constant(value=int(value) | float(value)) if value < 1e300:
            return np.append(np.zeros(size), float(value))
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
            return linear_form(operand, size, text) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(op=ast.Add() | ast.Sub()):
            total = np.zeros(size + 1)  # a loop, as a long sum would be too deep to recurse on
            while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
                total += linear_form(node.right, size, text) * (
                    1 if isinstance(node.op, ast.Add) else -1
                )
                node = node.left
            return total + linear_form(node, size, text)
        case ast.BinOp(left=left, op=sign, right=right):
            a, b = linear_form(left, size, text), linear_form(right, size, text)
            if isinstance(sign, ast.Mult) and not (a[:-1].any() and b[:-1].any()):
                return np.asarray(b * a[-1] if b[:-1].any() else a * b[-1])
            if isinstance(sign, ast.Div) and not b[:-1].any() and b[-1]:
                return np.asarray(a / b[-1])
    raise NotLinear(text)


def equations(text: str, names: Sequence[str]) -> list[Array]:
    """Forms that the hypothesis sets to zero. "a" alone means "a = 0", and commas join several."""

    def read(node: ast.expr) -> list[Array]:
        match node:
            case ast.Tuple(elts=parts) | ast.BoolOp(op=ast.And(), values=parts):
                return [form for part in parts for form in read(part)]
            case ast.Compare(ops=signs) if all(isinstance(sign, ast.Eq) for sign in signs):
                return _differences(node, len(names), text)
            case ast.Compare():
                raise BayeslinError(f"{text!r} is not an equation, such as 'a = b'.")
        return [linear_form(node, len(names), text)]

    return read(parse(text, names))


def _differences(chain: ast.Compare, size: int, text: str) -> list[Array]:
    """Each side less the next."""
    sides = (linear_form(side, size, text) for side in (chain.left, *chain.comparators))
    return [left - right for left, right in pairwise(sides)]


def inequalities(event: ast.expr, text: str, names: Sequence[str]) -> list[list[Array]]:
    """Alternatives, each a list of forms that must all be negative."""

    def read(node: ast.expr) -> list[list[Array]]:
        match node:
            case ast.BoolOp(op=ast.Or(), values=parts):
                return [alternative for part in parts for alternative in read(part)]
            case ast.BoolOp(values=parts) if all(len(read(part)) == 1 for part in parts):
                return [[form for part in parts for form in read(part)[0]]]
            case ast.Compare(ops=signs) if not any(isinstance(sign, ast.Eq) for sign in signs):
                pairs = zip(_differences(node, len(names), text), signs, strict=True)
                return [[d if isinstance(sign, ast.Lt | ast.LtE) else -d for d, sign in pairs]]
        raise NotLinear(text)

    return read(event)


def functions_of(regression: AnyRegression, forms: Array) -> LinearFunctions:
    return targets_of(regression, forms).functions(regression.basis)


def targets_of(regression: AnyRegression, forms: Array) -> Targets:
    """A form that names no dropped coefficient is read in the model without them."""
    basis, weights = regression.basis, forms[:, :-1].T.copy()
    if len(dropped := regression.inference.dropped):
        silent = ~weights[dropped].any(axis=0)
        aliases = basis.aliases[:, np.isin(basis.aliased, dropped)]
        weights[np.ix_(dropped, silent)] = aliases.T @ weights[np.ix_(basis.solved, silent)]
    return Targets([], [], np.column_stack([basis.by_column(weights).T, forms[:, -1]]), False)


def probability(regression: Regression[PosteriorInference], event: str, node: ast.expr) -> float:
    posterior, alternatives = (
        regression.inference,
        inequalities(node, event, regression.design.names),
    )
    forms = np.array([form for alternative in alternatives for form in alternative])
    if not forms[:, :-1].any(axis=1).all():
        raise BayeslinError(f"Each inequality in {event!r} must name a coefficient, as in 'a > 0'.")
    functions = functions_of(regression, forms)
    if np.isnan(regression.estimate(functions, 0.5).lower).any():
        raise BayeslinError(
            f"{event!r} depends on a coefficient that is aliased, or whose error is undefined. See "
            "the fit's notes."
        )
    if len(forms) == 1 or (len(forms) == 2 and not forms[:, :-1].sum(axis=0).any()):
        # Two half-lines that face each other overlap by the excess of their sum over 1.
        total = float(posterior.probability_below(functions, -forms[:, -1]).sum())
        return max(total - 1, 0.0) if len(alternatives[0]) == 2 else min(total, 1.0)
    values = (
        functions.value + forms[:, -1] + posterior.draws.phi @ posterior.model.loadings(functions)
    )
    parts = np.split(values < 0, np.cumsum([len(one) for one in alternatives])[:-1], axis=1)
    return float(np.any([part.all(axis=1) for part in parts], axis=0).mean())


def _of_term_or_equations(regression: AnyRegression, text: str) -> list[Array]:
    design = regression.design
    if not isinstance(text, str) or text in design.names or not (term := design.term_named(text)):
        return equations(text, design.names)
    own = design.coefficient_of(np.array(design.terms[term]))
    kept = np.setdiff1d(own, regression.inference.dropped)
    return [np.eye(1, len(design.names) + 1, j)[0] for j in (kept if len(kept) else own)]


def joint_test(regression: Regression[LeastSquares], texts: Any) -> FTest:
    texts, inference = [texts] if isinstance(texts, str) else list(texts), regression.inference
    forms = np.array([form for text in texts for form in _of_term_or_equations(regression, text)])
    if not len(forms) or not forms[:, :-1].any(axis=1).all():
        raise BayeslinError("Each hypothesis must name a coefficient, as in ['a = 0', 'b = c'].")
    functions = functions_of(regression, forms)
    if not functions.estimable.all():
        raise BayeslinError(
            f"{texts} cannot be tested: aliased columns leave it undetermined. Leave them out."
        )
    lengths = np.sqrt(functions.squared_length)
    directions, singular, mix = np.linalg.svd(functions.loadings / lengths, full_matrices=False)
    departures, rank = (functions.value + forms[:, -1]) / lengths, int((singular > 1e-13).sum())
    along = mix[:rank] @ departures
    if np.abs(departures - along @ mix[:rank]).max() > 1e-8 * np.abs(departures).max():
        raise BayeslinError(f"The hypotheses {texts} contradict each other. Take one out.")
    return inference.wald(directions[:, :rank], along / singular[:rank], functions.loadings)
