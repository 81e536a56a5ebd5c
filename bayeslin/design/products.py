"""Which columns each term needs, so that no factor repeats what earlier terms span."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from math import prod

from bayeslin.design.formula.contrasts import Coding
from bayeslin.design.formula.evaluation import State
from bayeslin.design.formula.expressions import Expression, variables
from bayeslin.design.formula.parser import Formula, term_label
from bayeslin.design.formula.transforms import Spline
from bayeslin.errors import BayeslinError

CODED_WIDTH = 12  # from here on, codes are faster than columns of zeros and ones


@dataclass(frozen=True)
class Piece:
    """One factor of a product. A reduced one leaves out the column that would span a constant."""

    factor: Expression
    width: int
    coding: Coding | None = None
    reduced: bool = False
    first_number: int | None = None  # of a basis, whose columns are numbered

    def names(self) -> list[str]:
        label = self.factor.label
        if self.coding:
            return [label + suffix for suffix in self.coding.suffixes(self.reduced)]
        if self.first_number is None:
            return [label]
        return [f"{label}[{self.first_number + i}]" for i in range(self.width)]


@dataclass(frozen=True)
class Product:
    """All products of one column from each piece, the first piece varying fastest."""

    term: str
    pieces: tuple[Piece, ...]
    start: int
    width: int
    spans_constant: bool = False
    is_within: bool = False  # of absorbed effects, which fill a dummy's zeros

    @property
    def is_coded(self) -> bool:
        return (
            self.width >= CODED_WIDTH
            and not self.is_within
            and all(
                piece.coding.is_indicator(piece.reduced) if piece.coding else piece.width == 1
                for piece in self.pieces
            )
        )

    def names(self) -> list[str]:
        backwards = product(*(piece.names() for piece in reversed(self.pieces)))
        return [":".join(reversed(names)) for names in backwards]


def is_absorbed_key(term: str) -> str:
    """In a design's state, it says that absorbed effects span the sum of this term's columns."""
    return f"absorbed sum of {term}"


def lay_out(formula: Formula, state: State) -> Iterator[Product]:
    """Column 0 is kept for the constant, whether or not the model has it.

    A term in factors a and b spans the constant, a's contrasts, b's, and their products. It is
    given those that no earlier term with the same numeric factors has taken.
    """
    taken: set[frozenset[str]] = {frozenset()} if formula.intercept or formula.absorbed else set()
    start = 1
    for term in formula.terms:
        spanning = [f.label for f in term if _spans_constant(state.get(f.label))]
        numeric = frozenset(factor.label for factor in term) - set(spanning)
        if is_absorbed_key(term_label(term)) in state:
            taken.add(numeric)
        subsets = [s for size in range(len(spanning) + 1) for s in combinations(spanning, size)]
        needed = [dict.fromkeys(s, True) for s in subsets if numeric.union(s) not in taken]
        taken.update(numeric.union(subset) for subset in subsets)
        for reduced in _join(needed):
            pieces = tuple(
                _piece(factor, state, reduced.get(factor.label, False), formula)
                for factor in term
                if factor.label in reduced or factor.label in numeric
            )
            width = prod(piece.width for piece in pieces)
            constant = not numeric and not any(reduced.values())
            yield Product(term_label(term), pieces, start, width, constant, bool(formula.absorbed))
            start += width


def _spans_constant(frozen: object) -> bool:
    return isinstance(frozen, Coding) or (isinstance(frozen, Spline) and frozen.spans_constant)


def _join(parts: Sequence[dict[str, bool]]) -> list[dict[str, bool]]:
    """A part, and that part times a factor's contrasts, are together it times all the levels."""
    parts = list(parts)
    while True:
        for (i, short), (j, long) in combinations(enumerate(parts), 2):
            if len(long) == len(short) + 1 and short.items() <= long.items():
                parts[j] = long | dict.fromkeys(long.keys() - short.keys(), False)
                del parts[i]
                break
        else:
            return parts


def _piece(factor: Expression, state: State, reduced: bool, formula: Formula) -> Piece:
    frozen = state.get(factor.label)
    if isinstance(frozen, Coding):
        if not frozen.width(reduced) and variables(factor)[0] not in formula.mentioned:
            return Piece(factor, 1, frozen)  # it came from `.`, so it is aliased as a constant is
        if not frozen.width(reduced):
            raise BayeslinError(
                f"{factor.label} has only one level, {frozen.levels[0]!r}, in the rows used, so "
                "there is nothing to compare it with. Leave it out of the formula."
            )
        return Piece(factor, frozen.width(reduced), frozen, reduced)
    if frozen is None or not hasattr(frozen, "width"):
        return Piece(factor, 1)
    first = int(reduced) if isinstance(frozen, Spline) else 1
    return Piece(factor, frozen.width - reduced, None, reduced, first)
