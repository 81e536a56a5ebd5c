"""The tree of one factor, such as `log(x + 1)` or `C(g, Sum)`.

Python's parser reads the text, with every name replaced by a placeholder. Only the nodes below
can come out, and only our own interpreter evaluates them, so no text is ever run as code.
"""

import ast
import inspect
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

from bayeslin.design import limits
from bayeslin.design.formula.contrasts import CONTRASTS, Categorical, Contrast
from bayeslin.design.formula.functions import FUNCTIONS
from bayeslin.design.formula.tokens import Token, quote
from bayeslin.design.formula.transforms import TRANSFORMS, Transform
from bayeslin.errors import BayeslinError, unknown


@dataclass(frozen=True)
class Variable:
    name: str
    label: str


@dataclass(frozen=True)
class Lagged(Variable):
    """The column `of`, some steps earlier. Once rows are bound, it is a column like any other."""

    of: str
    steps: int


@dataclass(frozen=True)
class Constant:
    value: float | str
    label: str


@dataclass(frozen=True)
class Call:
    """A function of FUNCTIONS, or `I` or `offset`, which pass their argument through."""

    function: str
    arguments: tuple[Expression, ...]
    label: str


@dataclass(frozen=True)
class Learned:
    """A transform that learns from the rows of the fit, and is then frozen under its label."""

    transform: Transform | Categorical
    argument: Expression
    label: str


type Expression = Variable | Constant | Call | Learned

_SIGNS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.Pow: "**",
    ast.Mod: "%",
    ast.FloorDiv: "//",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.Invert: "~",
    ast.Not: "~",
    ast.UAdd: "I",
    ast.USub: "negative",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
}
_WORDS = {"True": True, "TRUE": True, "False": False, "FALSE": False, "None": None, "Inf": math.inf}
_FACTORS = ("C", "factor", "as.factor", "relevel")
_CONSTANTS = {"np.pi": math.pi, "np.e": math.e, "True": 1.0, "False": 0.0}
_OTHERS = ("I", "C", "factor", "relevel", "offset", "lag", "diff")
_SUMMARIES = ("mean", "std", "sd", "var", "median", "min", "max", "sum", "average")


def walk(expression: Expression) -> Iterator[Expression]:
    """Every node, each after those that it is made from."""
    if isinstance(expression, Call):
        for argument in expression.arguments:
            yield from walk(argument)
    elif isinstance(expression, Learned):
        yield from walk(expression.argument)
    yield expression


def bare(expression: Expression) -> Expression:
    """Without any I() around it."""
    while isinstance(expression, Call) and expression.function == "I":
        expression = expression.arguments[0]
    return expression


def variables(*expressions: Expression) -> list[str]:
    nodes = (node for expression in expressions for node in walk(expression))
    return list(dict.fromkeys(node.name for node in nodes if isinstance(node, Variable)))


def column(name: str) -> Variable:
    return Variable(name, "`Intercept`" if name == "Intercept" else name)


def spell(expression: Expression) -> str:
    """The expression as it must be written in a formula."""
    if type(expression) is Variable and expression.label == expression.name:
        plain = expression.name.isidentifier() and expression.name not in _CONSTANTS
        return expression.name if plain else quote(expression.name)
    return expression.label


def parse_expression(tokens: Sequence[Token]) -> Expression:
    if len(tokens) > limits.EXPRESSION_TOKENS:
        raise BayeslinError(
            f"One {tokens[0].text}(...) has {len(tokens):,} parts and the limit is "
            f"{limits.EXPRESSION_TOKENS}. Compute it as a column of the data."
        )
    named = ("name", "quoted")
    source = " ".join(f"_{i}" if t.kind in named else t.text for i, t in enumerate(tokens))
    try:
        tree = ast.parse(source, mode="eval").body
    except SyntaxError:
        text = " ".join(token.text for token in tokens)
        raise BayeslinError(
            f"Cannot read {text!r}. Check its commas and operators, and put a name that has "
            "spaces or signs in backticks."
        ) from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = tokens[int(node.id[1:])].text
        elif isinstance(node, ast.keyword) and node.arg:
            node.arg = tokens[int(node.arg[1:])].text
    try:
        return convert(tree)
    except RecursionError:
        raise BayeslinError("An expression is too deep. Compute it as a column.") from None


def convert(node: ast.expr) -> Expression:
    label = ast.unparse(node)
    match node:
        case ast.Name(id=word) if word in _CONSTANTS:
            return Constant(_CONSTANTS[word], label)
        case ast.Name(id=word):
            return column(Token("quoted" if word.startswith("`") else "name", word).name)
        case ast.Constant(value=str(text)):
            return Constant(text, label)
        case ast.Constant(value=int() | float()):
            return Constant(float(label), label)
        case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _SIGNS:
            return Call(_SIGNS[type(sign)], (convert(operand),), label)
        case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _SIGNS:
            return Call(_SIGNS[type(sign)], (convert(left), convert(right)), label)
        case ast.BoolOp(op=sign, values=parts):
            joining = "&" if isinstance(sign, ast.And) else "|"
            return reduce(lambda a, b: Call(joining, (a, b), label), map(convert, parts))
        case ast.Compare(left=left, ops=signs, comparators=rest):
            sides = [convert(side) for side in (left, *rest)]
            links = [
                Call(_SIGNS[type(sign)], (sides[i], sides[i + 1]), label)
                for i, sign in enumerate(signs)
            ]
            return reduce(lambda a, b: Call("&", (a, b), label), links)
        case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))], keywords=[]):
            return Variable(name, label)
        case ast.Call(func=ast.Name(id=name)):
            return _convert_call(name.removeprefix("np.").removeprefix("numpy."), node, label)
    raise BayeslinError(f"{label} is not allowed in a formula. Compute it as a column of the data.")


def _convert_call(name: str, node: ast.Call, label: str) -> Expression:
    if name in TRANSFORMS or name in _FACTORS:
        if not node.args or not variables(argument := convert(node.args[0])):
            raise BayeslinError(f"{label} needs a column as its first argument.")
        if name == "relevel":
            inner = (
                argument
                if isinstance(argument, Learned) and isinstance(argument.transform, Categorical)
                else None
            )
            ref = _configure(lambda ref: ref, node.args[1:], node)
            options = replace(inner.transform, first=ref) if inner else Categorical(first=ref)
            return Learned(options, inner.argument if inner else argument, label)
        transform = _configure(
            TRANSFORMS.get(name, _as_factor if "factor" in name else Categorical),
            node.args[1:],
            node,
        )
        if name == "cut":  # it learns its breaks, and then which of its intervals occur
            return Learned(
                Categorical(), Learned(transform, argument, f"the breaks of {label}"), label
            )
        return Learned(transform, argument, label)
    if name in ("lag", "diff"):
        return _convert_lag(name, node, label)
    if name.rpartition(".")[2] in _SUMMARIES:
        raise BayeslinError(
            f"{label} would change with the rows that it is given. Use center(x) or scale(x), "
            "which are frozen at the fit, or write the number itself."
        )
    if name not in FUNCTIONS and name not in ("I", "offset"):
        known = [word for word in (*FUNCTIONS, *TRANSFORMS, *_OTHERS) if word.isalnum()]
        hint = " If it is part of a column's name, put the name in backticks."
        raise BayeslinError(f"{unknown('function', name, known)}{hint}")
    needed = FUNCTIONS[name][0] if name in FUNCTIONS else 1
    if len(node.args) != needed or node.keywords:
        raise BayeslinError(f"In {label}, {name} takes exactly {needed} unnamed argument(s).")
    return Call(name, tuple(map(convert, node.args)), label)


def _as_factor(levels: Any = None, **options: Any) -> Categorical:
    """R's second argument is the levels."""
    is_contrast = isinstance(levels, Contrast)
    return Categorical(levels, **options) if is_contrast else Categorical(levels=levels, **options)


def _convert_lag(name: str, node: ast.Call, label: str) -> Expression:
    """lag(f(x), k) is f of the lagged x, and diff(f(x), k) is f(x) less that."""
    if not node.args or not variables(now := convert(node.args[0])):
        raise BayeslinError(f"{label} needs a column as its first argument.")
    if any(isinstance(part, Learned) for part in walk(now)):
        raise BayeslinError(f"In {label}, put {name} innermost, as in center({name}(x)).")
    before = _earlier(now, _configure(_steps, node.args[1:], node))
    if name == "diff":
        return Call("-", (now, before), label)
    return replace(before, label=label)


def _steps(k: Any = 1) -> int:
    if type(k) is not int or abs(k) > 10**9:
        raise ValueError("k must be a whole number of steps. For several, write a term for each.")
    return k


def _earlier(expression: Expression, steps: int) -> Expression:
    if isinstance(expression, Call):
        moved = tuple(_earlier(argument, steps) for argument in expression.arguments)
        return replace(expression, arguments=moved)
    if not isinstance(expression, Variable):
        return expression
    of = expression.of if isinstance(expression, Lagged) else expression.name
    steps += expression.steps if isinstance(expression, Lagged) else 0
    name = f"lag({spell(column(of))}{f', {steps}' * (steps != 1)})"
    return Lagged(name, name, of, steps) if steps else column(of)


def _configure(kind: Any, arguments: Sequence[ast.expr], call: ast.Call) -> Any:
    values = [_option(argument) for argument in arguments]
    options = {
        str(keyword.arg).replace(".", "_"): _option(keyword.value) for keyword in call.keywords
    }
    try:
        inspect.signature(kind).bind(*values, **options)
        return kind(*values, **options)
    except TypeError as error:
        choices = ", ".join(inspect.signature(kind).parameters) or "none"
        raise BayeslinError(f"In {ast.unparse(call)}: {error}. Options: {choices}.") from None
    except ValueError as error:
        raise BayeslinError(f"In {ast.unparse(call)}: {error}") from None


def _option(node: ast.expr) -> Any:
    match node:
        case ast.Name(id=word) if word in _WORDS:
            return _WORDS[word]
        case ast.Name(id=word) if word in CONTRASTS:
            return CONTRASTS[word]()
        case ast.Call(func=ast.Name(id=word)) if word in CONTRASTS:
            return _configure(CONTRASTS[word], node.args, node)
        case ast.Constant(value=value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(size) | float(size))):
            return -size
        case ast.UnaryOp(op=ast.USub(), operand=ast.Name(id="Inf")):
            return -math.inf
        case (
            ast.List(elts=items)
            | ast.Tuple(elts=items)
            | ast.Call(func=ast.Name(id="c"), args=items)
        ):
            return tuple(map(_option, items))
    raise BayeslinError(
        f"{ast.unparse(node)} cannot be an option. Write a number, quoted text, True, False, a "
        "list of these, or a contrast: Treatment, Sum, Helmert, Diff or Poly."
    )
