"""Bayes factors and averages over models, in words."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from bayeslin.analysis.prior_influence.sensitivity import MOST_TESTED
from bayeslin.analysis.regression import Regression
from bayeslin.arrays import Array
from bayeslin.bayesian.g_priors.averaging import Average
from bayeslin.bayesian.g_priors.posterior import GPosterior
from bayeslin.bayesian.g_priors.search import WIDEST_ERROR
from bayeslin.errors import counted, listed
from bayeslin.least_squares.inference import LeastSquares
from bayeslin.render import plots
from bayeslin.render.document import Grid, Heading, Part, Picture
from bayeslin.render.numbers import p_value, power_of_e, probability
from bayeslin.reporting import figures
from bayeslin.reporting.bayesian import PosteriorDescription
from bayeslin.reporting.description import LEVEL, Column, grid
from bayeslin.reporting.notes import Alarm

TELLING = np.log(3)  # Jeffreys' least Bayes factor that is worth a mention
MANY_ROWS = 200
KEY = "A Bayes factor above 1 is for the term, and one below 1 is against it."


class GPriorDescription(PosteriorDescription):
    regression: Regression[GPosterior]

    @property
    def _posterior(self) -> GPosterior:
        return self.regression.inference

    def method(self) -> str:
        sampling = self.inference.sampling
        draws = sampling.draws * sampling.chains
        return f"exact engine, with intervals and probabilities from {draws:,} independent draws"

    def priors(self) -> dict[str, str]:
        return self._posterior.statements()

    def plots(self) -> dict[str, figures.Plot]:
        return {k: plot for k, plot in super().plots().items() if not k.startswith("prior")}

    @property
    def shows_factors(self) -> bool:
        return 0 < len(self._posterior.tested) <= MOST_TESTED

    def scalars(self) -> dict[str, Any]:
        each = zip(self._posterior.tested, self._posterior.log_factors.tolist(), strict=True)
        return super().scalars() | ({"log_bayes_factor": dict(each)} if self.shows_factors else {})

    def _tests(self, fit: LeastSquares | None) -> list[Column]:
        return [("p", map(p_value, term_tests(self._posterior, fit)))] if fit else []

    def evidence(self, fit: LeastSquares | None = None) -> list[Part]:
        """With a least-squares fit, each term's p-value for the same hypothesis stands beside."""
        if not self.shows_factors:
            return []
        posterior = self._posterior
        columns = [*self._tests(fit), ("Bayes factor", map(power_of_e, posterior.log_factors))]
        key = f"{KEY} Each compares the model with and without that one term."
        return [Heading("Evidence"), grid(posterior.tested, columns, note=key)]

    def disagreements(self, fit: LeastSquares) -> Iterator[str]:
        """Where a p-value and a Bayes factor would lead a reader to different conclusions."""
        if not self.shows_factors:
            return
        posterior = self._posterior
        names, logs, p = (
            np.array(posterior.tested),
            posterior.log_factors,
            term_tests(posterior, fit),
        )
        low, high = p < 0.05, p >= 0.05

        def each(at: Array) -> str:
            return listed(
                (
                    f"{name} (p {'= ' * bool(own >= 0.001)}{p_value(own)}, Bayes factor "
                    f"{power_of_e(log)})"
                    for name, own, log in zip(names[at], p[at], logs[at], strict=True)
                ),
                4,
            )

        if not fit.is_classical:
            yield "The Bayes factors assume independent noise of one spread, unlike the p-values."
        if (at := low & (logs < TELLING)).any():
            why = (
                f" With {fit.basis.n:,} rows, a test detects effects far smaller than the prior "
                "expects, and those are nearly as well predicted by no effect."
            )
            yield (
                f"For {each(at)}, p is below 0.05 but the Bayes factor is below 3. The p-value "
                "says only that the data are unusual under no effect. The Bayes factor also asks "
                "how usual they are under the effects that the prior expects."
                + why
                * bool(fit.basis.n >= MANY_ROWS and (logs[at] < 0).any())
            )
        against = high & (logs <= -TELLING)
        shared = against & (len(names) > 1)
        shared[shared] = [
            posterior.terms.inflation(j) > 10 for j in np.flatnonzero(shared).tolist()
        ]
        if shared.any():
            yield (
                f"For {each(shared)}, the Bayes factor is against the term, but other terms can "
                "stand in for it. That is no evidence that all of them can go."
            )
        if (at := against & ~shared).any():
            yield (
                f"For {each(at)}, there is evidence of no effect, against effects of the size that "
                "the prior expects. A p-value alone cannot show that."
            )
        if (at := high & (np.abs(logs) < TELLING)).any():
            yield (
                f"For {each(at)}, there is no clear evidence either way, which is not evidence of "
                "no effect."
            )
        if (at := high & (logs >= TELLING)).any():
            yield (
                f"For {each(at)}, the Bayes factor is for an effect though p is not below 0.05. "
                "See sensitivity() for how much that owes to the prior."
            )


def term_tests(posterior: GPosterior, fit: LeastSquares) -> Array:
    if posterior.tests_mean:
        return fit.p
    added = (posterior.terms.added(j) for j in range(len(posterior.tested)))
    return np.array([fit.wald(each, fit.basis.effects @ each).p for each in added])


class AverageDescription(GPriorDescription):
    regression: Regression[Average]

    title = "Average over models"

    def method(self) -> str:
        included, _, _, error = self.regression.inference.models
        models = f"all of {counted(len(included), 'model')}"
        if error:
            models = (
                f"{len(included):,} models found by sampling (an inclusion's Monte Carlo error is "
                f"at most {max(error, 0.001):.3f})"
            )
        return f"average of {models}, {super().method().removeprefix('exact engine, ')}"

    def scalars(self) -> dict[str, Any]:
        average = self.regression.inference
        each = zip(average.tested, average.inclusion.tolist(), strict=True)
        return super().scalars() | {"inclusion": dict(each)}

    def evidence(self, fit: LeastSquares | None = None) -> list[Part]:
        average = self.regression.inference

        def shown(write: Callable[[float], str], values: Array, kept: str) -> Iterator[str]:
            return (kept if k else write(v) for k, v in zip(average.kept, values, strict=True))

        columns: list[Column] = [
            *self._tests(fit),
            ("Before", shown(probability, average.prior_inclusion, "1")),
            ("After", shown(probability, average.inclusion, "1")),
            ("Bayes factor", shown(power_of_e, average.log_factors, "")),
        ]
        key = (
            "The probability that each term is in the model. The Bayes factor multiplies its odds."
        )
        included, logs, *_ = average.models
        best = [
            [model_name(average, included[i]), probability(np.exp(logs[i]))]
            for i in np.argsort(-logs)[:5]
        ]
        return [
            Heading("Inclusion"),
            grid(average.tested, columns, note=key),
            Grid(["Best models", "Probability"], best),
        ]

    def statistics(self) -> list[str]:
        atom = "A model without a term has coefficients of exactly 0, which P(> 0) does not count."
        return [*super().statistics(), atom]

    def doubtful(self) -> dict[int, str]:
        average = self.regression.inference
        words = ", and the term has probability {} of belonging"
        free = (
            (j, term) for j, term in enumerate(average.terms.owner, 1) if not average.kept[term]
        )
        return {j: words.format(probability(average.inclusion[term])) for j, term in free}

    def disagreements(self, fit: LeastSquares) -> Iterator[str]:
        yield "The p-values are of the model with every term, and the posterior is of many models."

    def plots(self) -> dict[str, figures.Plot]:
        def inclusion(fits: Any, level: float, ax: Any) -> Any:
            average = self.regression.inference
            return plots.inclusion(average.tested, average.inclusion, average.prior_inclusion, ax)

        return {"inclusion": inclusion} | super().plots()

    def pictures(self) -> Iterator[Part]:
        figure = self.plots()["inclusion"]({}, LEVEL, None)
        yield Picture(figure, "Each term's probability of being in the model.")

    def own_notes(self) -> Iterator[str]:
        yield from super().own_notes()
        average = self.regression.inference
        if np.isnan(average.log_factors[~average.kept]).any():
            yield (
                "A sampled term has no Bayes factor if it was always or never in the model, or if "
                "products leave its probability before the data unknown."
            )
        if (error := average.models.error) > WIDEST_ERROR:
            yield Alarm(
                f"The search over models has not converged: an inclusion has an error of "
                f"{error:.3f}, and the aim is under {WIDEST_ERROR}. Use fewer terms, or hold some "
                "in with keep=."
            )


def model_name(average: Average, included: Array) -> str:
    return " + ".join(np.array(average.tested)[included]) or "1"
