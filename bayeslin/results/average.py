"""A posterior that is averaged over models."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from bayeslin.bayesian.g_priors.averaging import Average
from bayeslin.errors import BayeslinError
from bayeslin.reporting.evidence import AverageDescription
from bayeslin.results import labels
from bayeslin.results.labels import DataFrame, Series
from bayeslin.results.posterior import Posterior


@dataclass(frozen=True, eq=False, repr=False)
class AveragedPosterior(Posterior):
    """Every estimate, interval and prediction carries the doubt about which terms belong."""

    @cached_property
    def _description(self) -> AverageDescription:
        return AverageDescription(self._regression)

    @property
    def _average(self) -> Average:
        return cast(Average, self._regression.inference)

    @property
    def inclusion(self) -> Series:
        """The posterior probability that each term is in the model."""
        return labels.series(self._average.inclusion, self._average.tested, "inclusion")

    @property
    def models(self) -> DataFrame:
        """Best first: whether each term is in, the `probability`, and the `log_bayes_factor`.

        That is against the model with no terms. If the models were sampled and a term is a factor,
        only the best 200 have it.
        """
        included, logs, factors, _ = self._average.models
        order = np.argsort(-logs, stable=True)
        own = {"probability": np.exp(logs[order]), "log_bayes_factor": factors[order]}
        names = (f"`{name}`" if name in own else name for name in self._average.tested)
        return labels.frame(dict(zip(names, included[order].T, strict=True)) | own)

    def _require_updatable(self) -> None:
        raise BayeslinError("An average over models cannot be updated. Fit again on all the rows.")
