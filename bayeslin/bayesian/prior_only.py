"""The prior in a posterior's place, so that everything can be asked of it before the data."""

from dataclasses import dataclass

import numpy as np

from bayeslin.bayesian.draws import Sampling
from bayeslin.bayesian.loo import Loo
from bayeslin.bayesian.mcmc.posterior import Sampled
from bayeslin.bayesian.model import Model
from bayeslin.bayesian.simulation import prior_draws
from bayeslin.design.rows import Rows


@dataclass(frozen=True, eq=False)
class PriorOnly(Sampled):
    """Independent draws. The data gave only the columns, and the scales of any default prior."""

    is_prior = True

    @classmethod
    def of(cls, model: Model, sampling: Sampling) -> PriorOnly:
        return cls(model, sampling, prior_draws(model, sampling))

    def loo(self, rows: Rows) -> Loo:
        self.require_data("loo()")
        return super().loo(rows)

    @property
    def log_evidence(self) -> float:
        return np.nan
