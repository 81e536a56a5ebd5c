"""Which of a model's terms can be read alone, and which are too long to tell level by level."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayeslin.analysis.regression import AnyRegression
from bayeslin.analysis.scales import log_base
from bayeslin.design.formula.evaluation import evaluate
from bayeslin.design.formula.expressions import Call, Expression, bare, variables, walk
from bayeslin.design.model_spec import Design
from bayeslin.design.products import Piece, Product

MOST_LEVELS = 8  # a factor with more is there to absorb variation, and is left to the table
_COMPARISONS = ("<", "<=", ">", ">=")


class Long(NamedTuple):
    """A product of one factor, with too many levels to tell singly, and perhaps single columns."""

    product: Product
    piece: Piece
    levels: list[Any]  # one for each of its columns
    reference: Any
    columns: tuple[str, ...]  # of the data

    @property
    def is_event_study(self) -> bool:
        """Whether its levels are numbers on both sides of the reference."""
        is_numeric = all(isinstance(level, int | float) for level in (*self.levels, self.reference))
        return is_numeric and min(self.levels) < self.reference < max(self.levels)


def long_products(design: Design) -> Iterator[Long]:
    for each, columns in highest(design):
        for piece in each.pieces:
            coding = piece.coding
            is_plain = coding and piece.reduced and coding.scheme == "treatment"
            if coding and is_plain and piece.width == each.width:
                levels = list(coding.levels)
                long = Long(each, piece, levels, levels.pop(coding.reference), columns)
                if each.width >= MOST_LEVELS or (design.absorption and long.is_event_study):
                    yield long


def highest(design: Design) -> Iterator[tuple[Product, tuple[str, ...]]]:
    """The products whose coefficients can be read alone, each with its columns."""
    products = () if design.array_names else design.products
    columns = [tuple(variables(*(piece.factor for piece in p.pieces))) for p in products]
    held = [{name for piece in p.pieces for name in _quantities(piece.factor)} for p in products]
    for each, own, mine in zip(products, columns, held, strict=True):
        rivals = (mine & other if len(each.pieces) == 1 else mine <= other for other in held)
        if sum(map(bool, rivals)) == 1:
            yield each, own


def _quantities(factor: Expression) -> list[str]:
    """Its columns, except that a difference can change while its earlier value stays."""
    names = variables(factor)
    return [" - ".join(names)] if is_difference(factor.label) else names


def is_difference(label: str) -> bool:
    return re.search(r"\bdiff\(", label) is not None


def is_interaction(term: Sequence[Expression]) -> bool:
    """Whether it multiplies columns, as a:b and I(a * b) do, and a ratio does not."""
    match bare(term[0]):
        case Call("*", sides) if all(map(variables, sides)):
            return True
    return len(term) > 1


def thresholds(regression: AnyRegression, name: str) -> list[tuple[float, float]]:
    """The two numbers either side of each point where a test such as x > 5 turns, in order."""
    design, found = regression.design, set()
    for node in (node for factor in design.formula.factors.values() for node in walk(factor)):
        if getattr(node, "function", "") not in _COMPARISONS or variables(node) != [name]:
            continue
        if (ends := regression.domain.ranges.get(name)) is None:
            continue
        low, high = map(float, ends)
        first, last = evaluate(node, {name: np.array([low, high])}, design.state)
        while first != last and low < (middle := (low + high) / 2) < high:
            is_before = evaluate(node, {name: np.array([middle])}, design.state)[0] == first
            low, high = (middle, high) if is_before else (low, middle)
        found |= {(low, high)} if first != last else set()
    return sorted(found)


def logged(expression: Expression | None) -> Expression | None:
    """What it is the log of, if that is a column, or a multiple or ratio of columns."""
    match expression and log_base(expression) and bare(expression):
        case Call(_, (argument, *_)):
            return argument
    return None
