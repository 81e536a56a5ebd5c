"""Choose the degree of a polynomial by cross-validation, with a test set kept apart."""

from dataclasses import dataclass, replace
from operator import add
from typing import cast

import numpy as np

from bayeslin.arrays import Array
from bayeslin.design.binding import ModelFrame
from bayeslin.design.formula.evaluation import State, as_numbers, evaluate, require_numbers
from bayeslin.design.formula.expressions import Expression, column, spell, variables
from bayeslin.design.formula.parser import Formula, parse_formula
from bayeslin.design.formula.summaries import Measure
from bayeslin.design.formula.transforms import OrthogonalPolynomials, Poly, Powers
from bayeslin.design.products import Product
from bayeslin.design.rows import Block, Rows
from bayeslin.errors import BayeslinError, counted, unknown
from bayeslin.least_squares.cross_validation import Scores, held_out_error, held_out_scores
from bayeslin.least_squares.folds import TEST, Folds
from bayeslin.least_squares.solving import solve
from bayeslin.moments.solution import Solution


@dataclass(frozen=True)
class Family:
    """The model at each degree, on the rows outside the test set."""

    frame: ModelFrame
    variable: Expression
    measure: Measure
    raw: bool  # orthogonal polynomials would bring in a constant that the model lacks
    known: State

    def label(self, degree: int) -> str:
        return f"poly({spell(self.variable)}, {degree}{', raw=True' * self.raw})"

    def rows(self, degree: int) -> Rows:
        frozen = Poly(degree, self.raw).freeze(self.measure)
        formula = _with_term(self.frame.formula, self.variable, self.label(degree))
        return self.frame.rows(formula, {**self.known, self.label(degree): frozen})


@dataclass(frozen=True)
class Choice:
    family: Family
    scores: Scores
    degree: int
    solution: Solution
    test_mse: float
    notes: tuple[str, ...]

    def in_original_units(self, coef: Array) -> Array:
        """The coefficients of 1, x, x², …, with the intercept, and at the reference levels."""
        design, label = self.solution.design, self.family.label(self.degree)
        by_column = design.by_column(np.nan_to_num(coef))
        frozen, own = design.state[label], by_column[design.terms[label]]
        powers = np.zeros(self.degree + 1)
        if isinstance(frozen, Powers):
            powers[1:] = own
        else:
            assert isinstance(frozen, OrthogonalPolynomials)
            for polynomial, weight in zip(
                frozen(np.polynomial.Polynomial([0, 1])), own, strict=True
            ):
                powers[: len(polynomial)] += weight * polynomial.coef
        powers[0] += by_column[0]
        for product in design.products:  # x:g has a slope at every level, the reference included
            if [p.factor.label for p in product.pieces if not p.coding] == [
                self.family.variable.label
            ]:
                powers[1] += _at_reference(product) @ by_column[product.start :][: product.width]
        return powers


def _at_reference(product: Product) -> Array:
    """The product's columns where its factors are at their reference levels and its number is 1."""
    row: Array = np.ones(1)
    for piece in product.pieces:
        if coding := piece.coding:
            row = np.kron(coding.matrix(piece.reduced)[:, coding.reference], row)
    return row


def _with_term(formula: Formula, variable: Expression, term: str) -> Formula:
    """The formula with `term` in place of every term in the variable's columns alone."""
    assert formula.response is not None
    own = variables(variable)
    terms = [term if variables(*t) == own else ":".join(map(spell, t)) for t in formula.terms]
    parts = ["0"] * (not formula.intercept) + [*dict.fromkeys(terms), *map(spell, formula.offsets)]
    return parse_formula(f"{spell(formula.response)} ~ {' + '.join(parts)}")


def _variable(formula: Formula, name: str) -> Expression:
    alone = [term for term in formula.terms if len(variables(*term)) == 1]
    choices = {variables(*term)[0]: column(variables(*term)[0]) for term in alone}
    options: dict[str, Expression] = {term[0].label: term[0] for term in alone} | choices
    if name not in options:
        raise unknown("term of its own for", str(name), options)
    return options[name]


def _lowest_good_degree(scores: Scores, rule: str) -> int:
    """Under "1se", any error within one standard error of the least is good enough."""
    best = np.nanargmin(scores.mse)
    allowed = scores.mse[best] + (np.nan_to_num(scores.se[best]) if rule == "1se" else 0)
    perfect = (scores.training_mse == 0) & np.isfinite(scores.mse)  # these differ only by rounding
    return int(np.argmax((scores.mse <= allowed) | perfect)) + 1


def choose_degree(
    frame: ModelFrame, every: Rows, folds: Folds, name: str, most: int, rule: str
) -> Choice:
    variable, design = _variable(frame.formula, name), every.design
    require_numbers(variable, design.kinds, "a polynomial")
    mask = folds.keeping(frame.mask, test=False)
    training = replace(frame, source=every.source, mask=mask)
    # Levels come from every row, so that the test set has no unknown one. Knots do not.
    base = training.rows(known=design.codings)
    state = base.design.state

    def measure_of(block: Block) -> Measure:
        x = as_numbers(evaluate(variable, block.rows.columns, state))
        return Measure.of(x, block.repeats, most + 1)

    measure, notes = base.reduce(measure_of, add, None), []
    if (top := len(measure.nodes) - 1) < 1:
        raise BayeslinError(f"{name} takes only one value, so it has no polynomial.")
    if top < most:
        notes.append(f"{name} takes {top + 1} distinct values, so the degrees stop at {top}.")
    raw = not (design.formula.intercept or design.constant_columns)
    family = Family(training, variable, measure, raw, state)
    rows = family.rows(top)
    powers, columns = rows.design.terms[family.label(top)], np.arange(1, rows.design.width)
    column_sets = [np.setdiff1d(columns, powers[degree:]) for degree in range(1, top + 1)]
    scores = held_out_scores(rows, folds, column_sets)
    degree = _lowest_good_degree(scores, rule)
    if np.isnan(scores.mse).any():
        notes.append("An error is NaN where some fold's training rows do not determine the fit.")
    solution, test_mse, skipped = solve(family.rows(degree)), np.nan, scores.skipped
    if TEST in folds.labels:
        mask = folds.keeping(frame.mask, test=True)
        test = Rows(every.source, replace(cast(Rows, solution.rows).builder, mask=mask))
        test_mse, unscored = held_out_error(solution.basis, test)
        skipped += unscored
    return Choice(family, scores, degree, solution, test_mse, (*notes, *skipped_note(skipped)))


def skipped_note(skipped: int) -> list[str]:
    note = f"The scores leave out {counted(skipped, 'row')} that no other rows can predict"
    return [f"{note}, such as the only row of a level."] if skipped else []
