"""The two fits side by side."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from bayeslin.analysis.prior_influence.differences import Differences
from bayeslin.errors import BayeslinError
from bayeslin.foreign import UnknownMember
from bayeslin.moments.inference import Inference
from bayeslin.render.document import Document, Paragraph
from bayeslin.render.text import encodable, printable
from bayeslin.reporting.comparison import ComparisonDescription
from bayeslin.reporting.description import Description
from bayeslin.results import labels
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
    """A least-squares fit and a posterior of one model on the same rows.

    ols: the least-squares fit.
    bayes: the posterior.
    """

    ols: Fit
    bayes: Posterior

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            holders = {"ols": Fit, "bayes": Posterior}.items()
            own = [f".{side}.{name}" for side, kind in holders if hasattr(kind, name)]
            if own and not name.startswith("_"):
                raise UnknownMember(f"A comparison holds two fits. Use {' or '.join(own)}.")
            return object.__getattribute__(self, name)

    @property
    def formula(self) -> str:
        """The formula of both fits."""
        return self.ols.formula

    @property
    def n(self) -> int:
        """The number of observations."""
        return self.ols.n

    @property
    def notes(self) -> tuple[str, ...]:
        """Those of both fits, each once."""
        return self._description.notes

    @cached_property
    def _description(self) -> ComparisonDescription:
        return ComparisonDescription(self.ols._description, self.bayes._description)

    def table(self, level: float = 0.95) -> DataFrame:
        """For each term: both estimates and intervals, `p` beside `prob_sign`, and how they differ.

        `shift` is the posterior mean less the least-squares estimate, in standard errors, and
        `width_ratio` is the posterior's interval over least squares'.
        """
        both = Differences(self.ols._regression, self.bayes._regression, require_level(level))
        columns = dict(zip(("ols", "ols_se", "ols_lower", "ols_upper"), both.ols, strict=True))
        columns["p"] = self.ols._regression.inference.p
        columns |= zip(("bayes", "bayes_sd", "bayes_lower", "bayes_upper"), both.bayes, strict=True)
        columns["prob_sign"] = both.sign_probability
        columns |= zip(("shift", "width_ratio"), both.shift_and_ratio, strict=True)
        return labels.frame(columns, self.ols._regression.design.names)

    def explain(self) -> Summary:
        """Each difference that matters, traced to its cause, and then which fit to rely on."""
        sentences = self._description.explanation
        text = Summary(encodable("\n".join(map(printable, sentences)), sys.stdout))
        text.document = Document("", [*map(Paragraph, sentences)])
        return text

    def sensitivity(self, level: float = 0.95) -> "Sensitivity":
        """The posterior's sensitivity to its priors."""
        return self.bayes.sensitivity(level)

    def check(self) -> "Checks":
        """The checks of both fits. A problem with either is a problem."""
        from bayeslin.analysis.checks.suite import check
        from bayeslin.results.diagnostics import Checks

        return Checks(self.formula, tuple(check(self.ols._regression, self.bayes._regression)))

    def plot(
        self,
        kind: str = "coefficients",
        *,
        terms: Any = None,
        by: str | None = None,
        level: float = 0.95,
        ax: Any = None,
    ) -> "Figure":
        """Any plot of a posterior. Those of the estimates and the curves show both fits."""
        return draw(descriptions_of(self)[0], kind, terms, by, level, ax)

    def _document(self) -> Document:
        return self._description.summary()


def descriptions_of(
    result: Result[Inference] | Comparison,
) -> tuple[list[Description[Inference]], ComparisonDescription | None]:
    """Each fit of a result, and their comparison if there are two."""
    if isinstance(result, Comparison):
        return [result.ols._description, result.bayes._description], result._description
    return [result._description], None


def named_fits(models: Any) -> dict[str, Description[Inference]]:
    """Results by name, with a comparison as its two fits."""
    if not isinstance(models, Mapping):
        listing = models if isinstance(models, Sequence) else [models]
        models = {f"({i + 1})": model for i, model in enumerate(listing)}
    named: dict[str, Description[Inference]] = {}
    for name, model in models.items():
        if not isinstance(model, Result | Comparison):
            raise BayeslinError(
                f"{name} is a {type(model).__name__}, not a fit from ols, bayes or ridge."
            )
        fits, comparison = descriptions_of(model)
        prefix = f"{name}: " * (len(models) > 1)
        named |= {prefix + fit.label if comparison else str(name): fit for fit in fits}
    if not named:
        raise BayeslinError("There are no models. Pass them as {name: fit}.")
    return named
