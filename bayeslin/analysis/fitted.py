"""What every analysis starts from: a solution, and some inference on it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bayesian.exact.posterior import Exact
from bayeslin.bayesian.mcmc.posterior import Sampled
from bayeslin.bayesian.noise import scale_columns
from bayeslin.design.model_spec import Design
from bayeslin.design.rows import Block, Rows
from bayeslin.errors import BayeslinError
from bayeslin.least_squares.inference import LeastSquares
from bayeslin.moments.basis import Basis
from bayeslin.moments.domain import Domain
from bayeslin.moments.solving import Solution, domain_of
from bayeslin.moments.targets import Estimates, Inference, Noise, Targets


@dataclass(frozen=True, eq=False)
class Fitted[I: Inference]:
    solution: Solution
    inference: I
    known_domain: Domain | None = None  # for a fit that no longer has its rows

    @property
    def design(self) -> Design:
        return self.solution.design

    @property
    def basis(self) -> Basis:
        return self.solution.basis

    def rows(self, purpose: str) -> Rows:
        if self.solution.rows is None:
            raise BayeslinError(
                f"{purpose} needs the rows of the fit, and a loaded or updated model does not "
                "hold them. Fit again on the data."
            )
        return self.solution.rows

    @property
    def domain(self) -> Domain:
        purpose = "The range of the data"
        return self.known_domain or self.once(
            "domain", lambda: domain_of(self.basis, self.rows(purpose))
        )

    def once[T](self, key: object, compute: Callable[[], T]) -> T:
        memo = self.solution.memo
        if key not in memo:
            memo[key] = compute()
        return cast(T, memo[key])

    @property
    def scale_design(self) -> Design | None:
        if isinstance(self.inference, Exact | Sampled):
            return self.inference.model.specification.scale_design
        return None

    def noise(self, block: Block) -> Noise:
        """A row with no weight of its own is given the mean weight."""
        weights = self.basis.mean_weight if block.weights is None else block.weights
        if isinstance(self.inference, Sampled):
            return Noise(weights, scale_columns(self.inference.model.specification, block))
        return Noise(weights)

    def detached(self) -> "Fitted[I]":
        """Without the rows: all that workers need, and all that is saved."""
        return Fitted(self.solution.without_rows(), self.inference, self.domain)

    @property
    def dropped(self) -> Array:
        """The aliased coefficients that this kind of fit leaves out."""
        inference = self.inference
        if isinstance(inference, Exact | Sampled):
            return inference.model.dropped
        keeps_all = not isinstance(inference, LeastSquares) or inference.minimum_norm
        return self.basis.aliased[:0] if keeps_all else self.basis.aliased

    def without_dropped(self, values: Array) -> Array:
        if len(self.basis.aliased):
            values = values.copy()
            values[self.dropped] = np.nan
        return values

    def coefficients(self, level: float) -> Estimates:
        estimates = self.inference.estimate(Targets(self.basis), level)
        return Estimates(*map(self.without_dropped, estimates))

    def estimate(self, targets: Targets, level: float) -> Estimates:
        return Estimates(*self._if_determined(targets, self.inference.estimate(targets, level)))

    def predict(self, targets: Targets, noise: Noise, level: float) -> Array:
        return self._if_determined(targets, self.inference.predict(targets, noise, level))

    def _if_determined(self, targets: Targets, values: tuple[Array, ...]) -> Array:
        """NaN for a target that depends on a coefficient that was left out."""
        stacked = np.array(values)
        if len(self.dropped):
            left_out = np.isin(self.basis.aliased, self.dropped)
            stacked[:, targets.depends_on_aliased[left_out].any(axis=0)] = np.nan
        return stacked
