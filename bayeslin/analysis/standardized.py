"""Slopes as they would be if the response and every variable were standardised first."""

import math
from collections import Counter
from itertools import product

import numpy as np

from bayeslin.arrays import Array
from bayeslin.design.formula.expressions import Call, Constant, Expression, Variable
from bayeslin.design.model_spec import Design
from bayeslin.design.products import Piece
from bayeslin.moments.basis import Basis

type Monomial = frozenset[tuple[str, int]]  # variables and their powers


def standardized_slopes(design: Design, basis: Basis, coef: Array) -> Array:
    """Put mean + sd·z for each variable, and gather like terms. Each coefficient gets a value.

    A variable is a column that is no product of others. A product that lacks any of its lower
    terms would be another model once standardised, so it counts as a variable itself.
    """
    columns, root_weight = basis.coefficient_columns, basis.total_weight**0.5
    per_df = (basis.n / max(basis.n - 1, 1)) ** 0.5 / root_weight
    sds = basis.column_lengths[columns] * per_df
    means = (basis.shift[:-1] + basis.root[0] / root_weight)[columns] * basis.centred
    if absorption := design.absorption:
        sds = np.asarray(absorption.lengths)[:-1] * per_df
        means = (np.asarray(absorption.shift)[1:] + absorption.means)[:-1]
    slopes, monomials = coef * sds, _monomials(design)
    place = {monomial: j for j, monomial in enumerate(monomials)}
    whole = {
        j: _expansion(m, place, means, sds)
        for j, m in enumerate(monomials)
        if sum(k for _, k in m) > 1
    }
    products = {j: terms for j, terms in whole.items() if terms and basis.has_mean}
    slopes[list(products)] *= 0
    for j, terms in products.items():
        for lower, multiple in terms.items():
            slopes[lower] += np.nan_to_num(coef[j]) * multiple
    return np.asarray(slopes / (basis.tss**0.5 * per_df or np.nan))


def _expansion(
    monomial: Monomial, place: dict[Monomial, int], means: Array, sds: Array
) -> dict[int, float]:
    """The multiple of each coefficient's standardised column, or nothing if one is absent."""
    names, powers = zip(*monomial, strict=True)
    own, terms = [place.get(frozenset({(name, 1)})) for name in names], {}
    for kept in product(*(range(power + 1) for power in powers)):
        lower = frozenset((name, k) for name, k in zip(names, kept, strict=True) if k)
        if None in own or (lower and lower not in place):
            return {}
        if lower:
            each = zip(own, powers, kept, strict=True)
            terms[place[lower]] = math.prod(
                math.comb(n, k) * means[j] ** (n - k) * sds[j] ** k for j, n, k in each
            )
    return terms


def _monomials(design: Design) -> list[Monomial]:
    if design.array_names:
        return [frozenset({(name, 1)}) for name in design.names]
    found: list[Counter[str]] = [Counter()] * design.has_intercept
    for term in design.products:
        pieces = (
            [_powers(p.factor)]
            if p.names() == [p.factor.label]
            else [_of_basis(p, k) for k in range(p.width)]
            for p in reversed(term.pieces)
        )
        found += [sum(parts, Counter[str]()) for parts in product(*pieces)]
    return [frozenset(powers.items()) for powers in found]


def _of_basis(piece: Piece, column: int) -> Counter[str]:
    if getattr(getattr(piece.factor, "transform", None), "raw", False):
        return Counter({f"{piece.factor.label}[1]": column + 1})
    return Counter([piece.names()[column]])


def _powers(expression: Expression) -> Counter[str]:
    match expression:
        case Call("I", (inner,)) if isinstance(inner, Variable | Call):
            return _powers(inner)
        case Call("*", (left, right)) if not isinstance(left, Constant) and not isinstance(
            right, Constant
        ):
            return _powers(left) + _powers(right)
        case Call("**", (base, Constant(value=float(power)))) if power in range(1, 31):
            return Counter({name: k * int(power) for name, k in _powers(base).items()})
    return Counter([expression.label])
