"""What every analysis starts from: a solution, and some inference on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from bayeslin.arrays import Array
from bayeslin.design.model_spec import Design
from bayeslin.design.new_rows import bind_new
from bayeslin.design.rows import Rows
from bayeslin.errors import BayeslinError
from bayeslin.least_squares.solving import domain_of
from bayeslin.moments.basis import Basis
from bayeslin.moments.domain import Domain
from bayeslin.moments.inference import Estimates, Inference, Noise
from bayeslin.moments.linear_functions import LinearFunctions
from bayeslin.moments.solution import Solution


@dataclass(frozen=True, eq=False)
class Regression[I: Inference]:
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

    def new_rows(self, data: Any, weights: Any, written: Sequence[str] = ()) -> Rows:
        """Rows to predict, with all the columns that this kind of fit needs of them."""
        dependence = self.inference.dependence
        return bind_new(
            self.design,
            data,
            {"weights": weights},
            also=self.inference.scale_design,
            written=written,
            fitted=self.solution.rows,
            groups=[factor.grouping for factor in dependence.factors] if dependence else (),
        )

    @property
    def domain(self) -> Domain:
        return self.known_domain or self.once(
            "domain", lambda: domain_of(self.basis, self.rows(""))
        )

    def once[T](self, key: object, compute: Callable[[], T]) -> T:
        """A small result of a pass over the rows, which the fits of one solution share."""
        memo = self.solution.memo
        if key not in memo:
            memo[key] = compute()
        return cast(T, memo[key])

    def detached(self) -> Regression[I]:
        """Without the rows, so that it can travel to Dask's workers."""
        return Regression(self.solution.without_rows(), self.inference, self.domain)

    def without_dropped(self, values: Array) -> Array:
        if len(self.basis.aliased):
            values = values.copy()
            values[self.inference.dropped] = np.nan
        return values

    def coefficients(self, level: float) -> Estimates:
        estimates = self.inference.estimate(LinearFunctions(self.basis), level)
        return Estimates(*map(self.without_dropped, estimates))

    def estimate(self, functions: LinearFunctions, level: float) -> Estimates:
        return Estimates(*self._if_determined(functions, self.inference.estimate(functions, level)))

    def predict(self, functions: LinearFunctions, noise: Noise, level: float) -> Array:
        return self._if_determined(functions, self.inference.predict(functions, noise, level))

    def _if_determined(self, functions: LinearFunctions, values: tuple[Array, ...]) -> Array:
        """NaN for a function that depends on a coefficient that was left out."""
        stacked = np.array(values)
        if len(dropped := self.inference.dropped):
            left_out = np.isin(self.basis.aliased, dropped)
            stacked[:, functions.depends_on_aliased[left_out].any(axis=0)] = np.nan
        return stacked


type AnyRegression = Regression[Inference]


def within_fvu(regression: AnyRegression) -> float:
    """The share that the fit's line leaves of what absorbed effects leave, or NaN with none."""
    basis = regression.basis
    if not (basis.absorbed_df and basis.within_tss):
        return np.nan
    moved = basis.root @ regression.inference.departure
    return float((basis.rss + moved @ moved) / basis.within_tss)
