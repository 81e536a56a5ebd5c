"""The Bayesian fit."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslin.analysis import derived
from bayeslin.analysis.predictions import predict_block
from bayeslin.analysis.regression import Regression
from bayeslin.arrays import Array
from bayeslin.bayesian.draws import Draws
from bayeslin.bayesian.engines import fit_g_posterior, fit_posterior
from bayeslin.bayesian.g_priors.posterior import GPosterior
from bayeslin.bayesian.intervals import highest_density
from bayeslin.bayesian.posterior import PosteriorInference
from bayeslin.bayesian.presets import build_model
from bayeslin.design.rows import Block, Rows
from bayeslin.errors import BayeslinError, require_choice, require_whole, warn
from bayeslin.moments.solution import Solution
from bayeslin.reporting.bayesian import PosteriorDescription
from bayeslin.reporting.evidence import GPriorDescription
from bayeslin.results import labels
from bayeslin.results.base import Result
from bayeslin.results.labels import DataFrame, Series, require_level

if TYPE_CHECKING:
    from bayeslin.bayesian.loo import Loo
    from bayeslin.results.diagnostics import Sensitivity

PREDICTIVE_CELLS = 200_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Result[PosteriorInference]):
    """A posterior. `coef`, `sigma` and `r2` are its means."""

    @cached_property
    def _description(self) -> PosteriorDescription:
        is_scaled = isinstance(self._regression.inference, GPosterior)
        return (GPriorDescription if is_scaled else PosteriorDescription)(self._regression)

    @property
    def engine(self) -> str:
        """Which engine made it: "exact" or "pymc"."""
        return self._description.engine

    @property
    def sd(self) -> Series:
        """The posterior standard deviations."""
        return self._by_term(self._regression.without_dropped(self._regression.inference.se), "sd")

    @property
    def priors(self) -> dict[str, str]:
        """Each prior in words, in the data's own units."""
        return self._description.priors()

    @property
    def draws(self) -> DataFrame:
        """One row for each draw, and one column for each coefficient."""
        posterior = self._regression.inference
        return labels.matrix(posterior.coefficient_draws(), None, posterior.model.names, copy=False)

    @property
    def sigma_draws(self) -> Series:
        """The draws of σ, in the order of `draws`."""
        return labels.series(self._regression.inference.draws.sigma, None, "sigma")

    @property
    def r2_draws(self) -> Series:
        """The draws of R², less what the columns explain by chance, in the order of `draws`."""
        posterior = self._regression.inference
        return labels.series(1 - posterior.draws.fvu(posterior.model), None, "r2")

    @property
    def log_evidence(self) -> float:
        """log p(y). NaN under an improper prior, or if the exact engine does not apply."""
        return self._regression.inference.log_evidence

    def _g_posterior(self, purpose: str) -> GPosterior:
        if not isinstance(posterior := self._regression.inference, GPosterior):
            raise BayeslinError(
                f'{purpose} needs a prior that is made for tests. Fit with priors="jzs". For '
                "priors of your own, fit both models and use bl.rank_models."
            )
        return posterior

    def bayes_factor(self, term: str | None = None, *, log: bool = False) -> float:
        """The evidence for the model, against that without the term, or by default without any.

        In `y ~ 1`, "Intercept" gives the one-sample test. Beyond 1e308 it is inf, so use `log`.
        An average over sampled models has a factor for each term, and NaN for the whole.
        """
        posterior, place = self._g_posterior("A Bayes factor"), None
        if term == "Intercept" and term not in posterior.tested:
            raise BayeslinError('Only y ~ 1 with priors="jzs" has a test of the Intercept.')
        if term is not None and not (term == "Intercept" and posterior.tests_mean):
            place = posterior.terms.place(term, self._regression.design)
        found = posterior.log_factor(place)
        with np.errstate(over="ignore"):
            return found if log else float(np.exp(found))

    @property
    def divergences(self) -> int:
        """How many of the sampler's transitions diverged. It should be 0."""
        posterior = self._regression.inference
        return posterior.diagnostics.divergences if posterior.diagnostics else 0

    def interval(self, level: float = 0.95, *, kind: str = "equal") -> DataFrame:
        """`lower` and `upper` for each coefficient: with "equal" tails, or the shortest, "hdi"."""
        require_choice("kind", kind, ("equal", "hdi"))
        if kind == "equal":
            return super().interval(level)
        regression = self._regression
        lower, upper = map(
            regression.without_dropped, highest_density(regression.inference, require_level(level))
        )
        return labels.frame({"lower": lower, "upper": upper}, regression.design.names)

    def prob(self, event: str) -> float:
        """The probability of an event such as "a > 0", "-1 < a - b < 1" or "a > 0 and b > 0".

        It can hold any arithmetic that `estimate` takes, as in "abs(a) < sigma/10 or r2 < 0.1".
        Under the exact engine, an event in one sum of the coefficients has no Monte Carlo
        error. Others are counted in the draws.
        """
        return derived.probability(self._regression, event)

    def prior_predictive(self, new: Any = None, *, draws: int = 500) -> DataFrame:
        """Responses from the priors alone: a row for each draw, a column for each data row."""
        posterior, count = self._regression.inference, require_whole("draws", draws, 1)
        prior = posterior.prior_draws(replace(posterior.sampling, draws=count, chains=1))
        return self._simulated(prior, self._new_rows(new, None, "prior_predictive()"), True, False)

    def predict_draws(
        self, new: Any = None, kind: str = "mean", *, weights: Any = None
    ) -> DataFrame:
        """A row for each of the `draws`, and a column for each row of `new`.

        kind: "mean" for the mean response, or "observation" for a new observation.
        """
        require_choice("kind", kind, ("mean", "observation"))
        rows, posterior = (
            self._new_rows(new, weights, "predict_draws()"),
            self._regression.inference,
        )
        return self._simulated(posterior.draws, rows, kind == "observation", new is not None)

    def _simulated(self, draws: Draws, rows: Rows, noise: bool, keeps_all: bool) -> DataFrame:
        """With `keeps_all`, a row that `predict` leaves NaN is NaN, and else it is left out."""
        regression, count = self._regression.detached(), len(draws.sigma)
        if count * (size := rows.source.size or self.n) > PREDICTIVE_CELLS:
            raise BayeslinError(
                f"{count:,} draws for {size:,} rows pass the limit of {PREDICTIVE_CELLS:,} "
                "values. Ask for fewer draws, or pass some of the rows."
            )
        posterior = regression.inference

        def work(block: Block) -> Array:
            chunk = block.rows.chunk
            random = np.random.default_rng([posterior.sampling.seed, chunk.start])
            if not keeps_all:
                return np.vstack(
                    [block.rows.positions, posterior.simulate(draws, block, random, noise)]
                )
            values = np.full((count + 1, chunk.size), np.nan)
            values[0] = chunk.start + np.arange(chunk.size)
            if len(block):
                is_known = ~np.isnan(predict_block(regression, block, 0.5)[0][3])
                found = posterior.simulate(draws, block, random, noise)
                values[1:, block.rows.positions - chunk.start] = np.where(is_known, found, np.nan)
            return values

        values = np.hstack(
            [
                np.empty((count + 1, 0)),
                *rows.positioned().map(work, regression.basis.shift, empty=keeps_all),
            ]
        )
        columns = labels.row_labels(rows.source.index, values[0].astype(int))
        return labels.matrix(values[1:], None, columns, copy=False)

    def loo(self) -> "Loo":
        """The expected log predictive density, each row left out in turn: `elpd`, `se` and `p`."""
        self._regression.design.require_leverage("loo()")
        loo = self._regression.inference.loo(self._regression.rows("loo()"))
        for trouble in loo.troubles():
            warn(trouble)
        return loo

    def sensitivity(self, level: float = 0.95) -> "Sensitivity":
        """How the estimates move as the priors are tightened and loosened, and what then tips."""
        from bayeslin.analysis.prior_influence.sensitivity import sweep
        from bayeslin.results.diagnostics import Sensitivity

        self._regression.inference.require_data("sensitivity()")
        return Sensitivity(
            self._regression.design.names, sweep(self._regression, require_level(level))
        )

    def to_arviz(
        self,
        *,
        log_likelihood: bool = False,
        posterior_predictive: bool = False,
        prior: bool = False,
    ) -> Any:
        """An ArviZ DataTree. Groups with a value for every draw and row are built on request."""
        from bayeslin.bayesian.export import to_arviz

        posterior, rows = self._regression.inference, self._regression.solution.rows
        return to_arviz(
            posterior,
            rows,
            log_likelihood=log_likelihood,
            predictive=posterior_predictive,
            prior=prior,
        )

    def to_pymc(self) -> Any:
        """The model in PyMC, to sample or extend: priors on `coef` and `sigma`, `mu`, and `y`."""
        from bayeslin.bayesian.export import to_pymc

        return to_pymc(self._regression.inference, self._regression.solution.rows)

    def _require_updatable(self) -> None:
        super()._require_updatable()
        self._regression.inference.require_data("update()")
        if not self._regression.inference.model.specification.is_gaussian:
            raise BayeslinError(
                "Student-t noise and a changing spread need the old rows themselves. Fit again on "
                "all the rows."
            )

    def _refitted(self, solution: Solution) -> Regression[PosteriorInference]:
        posterior, engine = self._regression.inference, "pymc" if self.engine == "pymc" else "auto"
        model = build_model(solution.design, solution.basis, posterior.model.specification)
        if model.specification.scaled:
            return Regression(solution, fit_g_posterior(model, posterior.sampling, solution.design))
        return Regression(solution, fit_posterior(model, posterior.sampling, None, engine))
