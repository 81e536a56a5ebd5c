"""Mixed models and AR(1) noise, in words."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from bayeslin.analysis.regression import Regression
from bayeslin.arrays import Array
from bayeslin.design.formula.expressions import column, spell
from bayeslin.design.formula.parser import Formula, Term, term_label
from bayeslin.design.group_terms import GroupFactor
from bayeslin.errors import listed
from bayeslin.least_squares.generalised import GeneralisedLeastSquares
from bayeslin.moments.linear_functions import LinearFunctions
from bayeslin.render.document import Grid
from bayeslin.render.numbers import number, p_value
from bayeslin.reporting.description import INTERVAL, LEVEL, cells, grid
from bayeslin.reporting.least_squares import LeastSquaresDescription
from bayeslin.reporting.notes import aliasing_notes
from bayeslin.reporting.phrases import fixed

FEW_GROUPS = 5


class DependentDescription(LeastSquaresDescription):
    regression: Regression[GeneralisedLeastSquares]

    @property
    def _fit(self) -> GeneralisedLeastSquares:
        return self.regression.inference

    @property
    def title(self) -> str:
        return "Mixed model" if self._fit.dependence.factors else "Least squares with AR(1) noise"

    @property
    def _estimator(self) -> str:
        return "REML" if self._fit.restricted else "ML"

    def method(self) -> str:
        return f"{self._estimator} standard errors with Satterthwaite df"

    def methods(self) -> Iterator[str]:
        restricted = "restricted " * self._fit.restricted
        yield (
            f"The {self._fit.dependence.kind} and σ were estimated by {restricted}maximum "
            "likelihood, with intervals from its profile, and the coefficients by generalised "
            "least squares. Tests are two-sided, from Student's t on Satterthwaite's degrees of "
            "freedom."
        )

    def by_coefficient(self, level: float) -> dict[str, Array]:
        return super().by_coefficient(level) | {"df": self._df}

    @property
    def _df(self) -> Array:
        return self.regression.without_dropped(self._fit.df(LinearFunctions(self.regression.basis)))

    def scalars(self) -> dict[str, Any]:
        found = {k: v for k, v in super().scalars().items() if k not in ("adj_r2", "mse")}
        return found | {"method": self._estimator.lower(), "noise": self.noise_figures()}

    def table(self) -> Grid:
        value, se, interval = cells(self.regression.coefficients(LEVEL))
        tests = [("t", map(fixed, self._fit.t)), ("p", map(p_value, self._fit.p))]
        df = ("df", (fixed(each, 1) for each in self._df))
        columns = [("Estimate", value), ("Std. error", se), df, *tests, (INTERVAL, interval)]
        below = [[*row[:2], "", "", "", "", row[3]] for row in self.noise_rows().values()]
        return grid(self.regression.design.names, columns, below)

    def statistics(self) -> list[str]:
        fit = self._fit
        loglik, aic, bic = (fixed(each, 1) for each in (fit.loglik, fit.aic, fit.bic))
        criterion = f"Log-likelihood {loglik}, AIC {aic}, BIC {bic}"
        if fit.restricted:
            criterion = f"REML criterion {fixed(-2 * fit.loglik, 1)}"
        return [f"{self.shares() or f'R² = {number(1 - fit.fvu)}.'} {criterion}."]

    def own_notes(self) -> Iterator[str]:
        fit, places = self._fit, np.arange(len(self.regression.basis.aliased))
        yield from aliasing_notes(
            self.regression, places, "It is left out, and its coefficient is NaN."
        )
        if phrases := fit.at_boundary:
            simpler = _simpler(self.regression.design.formula, fit)
            yield (
                f"The estimate is on a boundary: {listed(phrases)}. These data cannot show more "
                f"than that, and the errors take it as known.{simpler} bl.bayes allows for the "
                "doubt."
            )
        for factor in fit.dependence.factors:
            if (count := factor.grouping.count) < FEW_GROUPS:
                yield f"With {count} levels of {factor.grouping.name}, its spread is barely known."


def _simpler(formula: Formula, fit: GeneralisedLeastSquares) -> str:
    """The formula without what has no spread, or without the correlations of a singular term."""
    if not fit.dependence.factors:
        advice = " The noise may wander without limit, so try diff() on both sides."
        return advice if fit.x[0] > 0 else ""
    each = zip(fit.dependence.factors, fit.dependence.roots(fit.x), strict=True)
    kept = [pair for factor, root in each for pair in _kept_terms(factor, root)]
    if not any(is_simpler for _, is_simpler in kept):
        return ""
    groups = [text for text, _ in kept if text]
    parts = _spelt(formula.terms, formula.intercept) + list(map(spell, formula.offsets))
    assert formula.response is not None
    text = f"{spell(formula.response)} ~ {' + '.join([p for p in parts if p != '1'] + groups) or 1}"
    return f" A simpler model is {text}{', by bl.ols' * (not groups)}."


def _spelt(terms: Sequence[Term], intercept: bool) -> list[str]:
    return ["1" if intercept else "0", *(":".join(map(spell, term)) for term in terms)]


def _kept_terms(factor: GroupFactor, root: Array) -> Iterator[tuple[str, bool]]:
    """Each group term as it should be written, and whether that is a change."""
    group, start = ":".join(spell(column(name)) for name in factor.grouping.names), 0
    for design, correlated in zip(factor.designs, factor.correlated, strict=True):
        own, start = root[start : start + len(design.names)], start + len(design.names)
        sds = design.by_column(np.linalg.norm(own, axis=1))
        sizes = {term: sds[design.terms[term_label(term)]].max() for term in design.formula.terms}
        terms = [term for term, size in sizes.items() if size]
        intercept, was = bool(sds[0]), (len(sizes), design.formula.intercept, correlated)
        if sds[design.coefficient_columns].all() and np.linalg.matrix_rank(own) < len(own):
            # Levels whose effects move together are served by one effect for the group.
            factors = [term for term in terms if len(sds[design.terms[term_label(term)]]) > 1]
            terms = [term for term in terms if term not in factors]
            intercept, correlated = intercept or bool(factors), correlated and bool(factors)
        bar = "|" if correlated or len(terms) + intercept == 1 else "||"
        text = f"({' + '.join(_spelt(terms, intercept))} {bar} {group})"
        yield text * bool(terms or intercept), (len(terms), intercept, correlated) != was
