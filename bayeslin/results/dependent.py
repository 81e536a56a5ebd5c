"""The fit of a mixed model, or of one with AR(1) noise."""

from dataclasses import dataclass

import numpy as np

from bayeslin.errors import BayeslinError
from bayeslin.reporting.dependent import DependentDescription
from bayeslin.results.fit import Fit
from bayeslin.results.labels import DataFrame, Series


@dataclass(frozen=True, eq=False, repr=False)
class DependentFit(Fit):
    """Generalised least squares. `loglik` is restricted under REML, and `r2` is marginal."""

    _DESCRIPTION = DependentDescription

    @property
    def adj_r2(self) -> float:
        return np.nan

    @property
    def mse(self) -> float:
        """The mean of the squared residuals, which are taken about each group's own line."""
        weights = self._regression.rows("mse").collect(lambda b: b.precision * b.repeats, None)
        return float(self._in_sample[2] ** 2 @ weights / self.n)

    @property
    def partial_r2(self) -> Series:
        raise _needs_independence("partial_r2", "Compare r2 with and without the term.")

    def influence(self, *, dfbetas: bool = True) -> DataFrame:
        raise _needs_independence("influence()", "check() names rows that stand out.")


def _needs_independence(what: str, remedy: str) -> BayeslinError:
    return BayeslinError(f"{what} is for independent rows. {remedy}")
