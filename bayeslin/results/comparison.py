"""The two fits side by side."""

import sys
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from bayeslin.analysis.differences import Differences
from bayeslin.render.document import Document, Paragraph
from bayeslin.render.text import encodable, printable
from bayeslin.results import labels, summaries
from bayeslin.results.base import Result, draw
from bayeslin.results.fit import Fit
from bayeslin.results.labels import DataFrame, require_level
from bayeslin.results.posterior import Posterior
from bayeslin.results.printable import Printable, Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bayeslin.results.diagnostics import Checks, Sensitivity


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Printable):
    """A least-squares fit and a posterior of one model on the same rows."""

    ols: Fit
    bayes: Posterior

    @property
    def formula(self) -> str:
        return self.ols.formula

    @property
    def n(self) -> int:
        return self.ols.n

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.ols.notes + self.bayes.notes))

    @property
    def _fits(self) -> list[Result[Any]]:
        return [self.ols, self.bayes]

    @property
    def _inputs(self) -> list[str]:
        return [*self.ols._inputs, *self.bayes._inputs]

    @cached_property
    def _differences(self) -> Differences:
        return Differences(self.ols._fitted, self.bayes._fitted)

    def table(self, level: float = 0.95) -> DataFrame:
        """For each term: both estimates and intervals, `p` beside `prob_sign`, and how they differ.

        `shift` is the posterior mean less the least-squares estimate, in standard errors, and
        `width_ratio` is the posterior's interval over least squares'.
        """
        both = Differences(self.ols._fitted, self.bayes._fitted, require_level(level))
        columns = dict(zip(("ols", "ols_se", "ols_lower", "ols_upper"), both.ols, strict=True))
        columns["p"] = self.ols._fitted.inference.p
        columns |= zip(("bayes", "bayes_sd", "bayes_lower", "bayes_upper"), both.bayes, strict=True)
        columns["prob_sign"] = both.sign_probability
        columns |= zip(("shift", "width_ratio"), both.shift_and_ratio, strict=True)
        return labels.frame(columns, self.ols._fitted.design.names)

    def explain(self) -> Summary:
        """Each difference that matters, traced to its cause."""
        sentences = self._differences.explanation()
        text = Summary(encodable("\n".join(map(printable, sentences)), sys.stdout))
        text.document = Document("", [*map(Paragraph, sentences)])
        return text

    def sensitivity(self, level: float = 0.95) -> "Sensitivity":
        """As the posterior's."""
        return self.bayes.sensitivity(level)

    def check(self) -> "Checks":
        """As the posterior's, which include those of least squares."""
        return self.bayes._checks(self.ols.se_kind)

    def plot(self, kind: str = "coefficients", *, level: float = 0.95, ax: Any = None) -> "Figure":
        """One of "coefficients", "fit", "residuals", "prior" and "predictive"."""
        return draw({fit._LABEL: fit._fitted for fit in (self.ols, self.bayes)}, kind, level, ax)

    def _document(self) -> Document:
        parts = summaries.of_comparison(self._differences)
        return summaries.document("Least squares and Bayesian fits", self, parts)
