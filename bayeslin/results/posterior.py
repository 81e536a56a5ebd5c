"""The Bayesian fit."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslin.analysis import fitting, hypotheses, posteriors
from bayeslin.analysis.fitted import Fitted
from bayeslin.arrays import Array
from bayeslin.bayesian.exact.posterior import Exact
from bayeslin.bayesian.mcmc.posterior import Sampled
from bayeslin.design.binding import bind_new
from bayeslin.design.rows import Block
from bayeslin.errors import BayeslinError, require_whole, warn
from bayeslin.moments.solving import Solution
from bayeslin.render.document import Document
from bayeslin.render.plots.series import BAYESIAN
from bayeslin.results import labels, summaries, words
from bayeslin.results.base import Result
from bayeslin.results.labels import DataFrame, Series, require_level

if TYPE_CHECKING:
    from bayeslin.bayesian.loo import Loo
    from bayeslin.results.diagnostics import Sensitivity

PREDICTIVE_CELLS = 200_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Result[Exact | Sampled]):
    """A posterior. `coef`, `sigma` and `r2` are its means."""

    _LABEL = BAYESIAN

    @property
    def engine(self) -> str:
        """Which engine made it: "exact" or "pymc"."""
        return "exact" if isinstance(self._fitted.inference, Exact) else "pymc"

    @property
    def sd(self) -> Series:
        """The posterior standard deviations."""
        return self._by_term(self._fitted.without_dropped(self._fitted.inference.se), "sd")

    @property
    def priors(self) -> dict[str, str]:
        """Each prior in words, in the data's own units."""
        return words.prior_statements(self._fitted.inference)

    @property
    def draws(self) -> DataFrame:
        """One row for each draw, and one column for each coefficient."""
        posterior = self._fitted.inference
        values = posterior.draws.coefficients(posterior.model)
        return labels.matrix(values, None, posterior.model.names, copy=False)

    @property
    def sigma_draws(self) -> Series:
        return labels.series(self._fitted.inference.draws.sigma, None, "sigma")

    @property
    def r2_draws(self) -> Series:
        """For each draw, var(Xw)/(var(Xw) + noise variance)."""
        posterior = self._fitted.inference
        return labels.series(1 - posterior.draws.fvu(posterior.model), None, "r2")

    @property
    def log_evidence(self) -> float:
        """log p(y). NaN under an improper prior, or if the exact engine does not apply."""
        return self._fitted.inference.log_evidence

    @property
    def divergences(self) -> int:
        posterior = self._fitted.inference
        return posterior.diagnostics.divergences if isinstance(posterior, Sampled) else 0

    def table(self, level: float = 0.95) -> DataFrame:
        """`coef`, `sd`, `lower`, `upper` and `prob_positive`; from PyMC also R-hat and ESS."""
        fitted, posterior = self._fitted, self._fitted.inference
        values = fitted.coefficients(require_level(level))
        columns = dict(zip(("coef", "sd", "lower", "upper"), values, strict=True))
        columns["prob_positive"] = posteriors.probability_positive(fitted)
        if isinstance(posterior, Sampled):
            for name in ("r_hat", "ess_bulk", "ess_tail"):
                columns[name] = getattr(posterior.diagnostics, name)[: len(values.value)]
        return labels.frame(columns, fitted.design.names)

    def noise_table(self, level: float = 0.95) -> DataFrame:
        """`value`, `sd`, `lower` and `upper` for σ, R², 1 − R² and any other noise parameter."""
        rows = posteriors.noise_estimates(self._fitted.inference, require_level(level))
        return labels.matrix(
            np.array(list(rows.values())), tuple(rows), ("value", "sd", "lower", "upper")
        )

    def prob(self, event: str) -> float:
        """The probability of an event such as "a > 0", "-1 < a - b < 1" or "a > 0 and b > 0".

        Under the exact engine, an event in one function of the coefficients has no Monte Carlo
        error. Others are counted in the draws.
        """
        return hypotheses.probability(self._fitted, event)

    def prior_predictive(self, new: Any = None, *, draws: int = 500) -> DataFrame:
        """Responses from the priors alone: a row for each draw, a column for each data row."""
        from bayeslin.bayesian.simulation import prior_draws, replicate

        fitted, model = self._fitted, self._fitted.inference.model
        count, seed = require_whole("draws", draws, 1), fitted.inference.sampling.seed
        prior = prior_draws(model, type(fitted.inference.sampling)(count, 1, seed))

        def work(block: Block) -> Array:
            random = np.random.default_rng([seed, block.rows.chunk.start])
            return np.vstack([block.rows.positions, replicate(model, prior, block, random)])

        if new is None:
            rows = fitted.rows("prior_predictive() without new rows")
        else:
            rows = bind_new(fitted.design, new, {}, also=fitted.scale_design)
        if count * (size := rows.source.size or self.n) > PREDICTIVE_CELLS:
            raise BayeslinError(
                f"{count:,} draws for {size:,} rows pass the limit of {PREDICTIVE_CELLS:,} "
                "values. Ask for fewer draws, or pass some of the rows."
            )
        values = rows.positioned().collect(work, model.basis.shift)
        columns = labels.row_labels(rows.source.index, values[0].astype(int))
        return labels.matrix(values[1:], None, columns, copy=False)

    def loo(self) -> "Loo":
        """The expected log predictive density, each row left out in turn: `elpd`, `se` and `p`."""
        from bayeslin.bayesian.loo import leave_one_out

        loo = leave_one_out(self._fitted.inference, self._fitted.rows("loo()"))
        for trouble in loo.troubles():
            warn(trouble)
        return loo

    def sensitivity(self, level: float = 0.95) -> "Sensitivity":
        """How the estimates move as the priors are tightened and loosened, and what then tips."""
        from bayeslin.analysis.sensitivity import sweep
        from bayeslin.results.diagnostics import Sensitivity

        return Sensitivity(self._fitted.design.names, sweep(self._fitted, require_level(level)))

    def to_arviz(
        self,
        *,
        log_likelihood: bool = False,
        posterior_predictive: bool = False,
        prior: bool = False,
    ) -> Any:
        """An ArviZ DataTree. Groups with a value for every draw and row are built on request."""
        from bayeslin.bayesian.export import to_arviz

        posterior, rows = self._fitted.inference, self._fitted.solution.rows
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

        return to_pymc(self._fitted.inference.model, self._fitted.solution.rows)

    def _require_updatable(self) -> None:
        super()._require_updatable()
        if not self._fitted.inference.model.specification.is_gaussian:
            raise BayeslinError(
                "Student-t noise and a changing spread need the old rows themselves. Fit again on "
                "all the rows."
            )

    def _refitted(self, solution: Solution) -> Fitted[Exact | Sampled]:
        posterior, engine = self._fitted.inference, "pymc" if self.engine == "pymc" else "auto"
        return fitting.posterior(
            solution, posterior.model.specification, engine, posterior.sampling
        )

    def _document(self) -> Document:
        return summaries.document("Bayesian fit", self, summaries.of_posterior(self._fitted))
