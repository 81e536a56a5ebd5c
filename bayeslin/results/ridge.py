"""The ridge fit."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslin.analysis.fitted import Fitted
from bayeslin.arrays import Array
from bayeslin.least_squares.ridge import Ridge
from bayeslin.least_squares.spectrum import Spectrum
from bayeslin.moments.solving import Solution, pivoted
from bayeslin.render import plots
from bayeslin.render.document import Document
from bayeslin.results import labels, summaries
from bayeslin.results.base import Result
from bayeslin.results.labels import DataFrame, Series, require_level

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class RidgeFit(Result[Ridge]):
    """A ridge fit. Its intervals come from the Normal prior that is equivalent to the penalty."""

    _LABEL = "Ridge"

    @property
    def penalty(self) -> float:
        return self._fitted.inference.penalty

    @property
    def effective_df(self) -> float:
        """The trace of the hat matrix, the intercept included."""
        return self._fitted.inference.effective_df

    @property
    def se(self) -> Series:
        return self._by_term(self._fitted.inference.se, "se")

    @cached_property
    def _penalties(self) -> Array:
        ridge = self._fitted.inference
        if ridge.searched:
            return ridge.searched[0]
        return np.union1d(ridge.spectrum.penalties(), [self.penalty])

    @cached_property
    def _errors(self) -> Array:
        ridge = self._fitted.inference
        if ridge.searched:
            return ridge.searched[1]
        return ridge.spectrum.loo_error(self._fitted.rows("Leave-one-out error"), self._penalties)

    def _by_penalty(self) -> Any:
        return labels.keyed([(penalty,) for penalty in self._penalties], ["penalty"])

    @property
    def path(self) -> DataFrame:
        """The coefficients, one row for each penalty."""
        values = self._fitted.inference.spectrum.coefficients(self._penalties)
        return labels.matrix(values, self._by_penalty(), self._fitted.design.names)

    @property
    def scores(self) -> DataFrame:
        """`loo_mse` and `effective_df` for each penalty of the path."""
        df = self._fitted.inference.spectrum.effective_df(self._penalties)
        return labels.frame({"loo_mse": self._errors, "effective_df": df}, self._by_penalty())

    @property
    def loo_mse(self) -> float:
        """The exact leave-one-out mean squared error at the fit's penalty."""
        return float(np.interp(self.penalty, self._penalties, self._errors))

    def table(self, level: float = 0.95) -> DataFrame:
        """`coef`, `se`, `lower` and `upper` for each coefficient."""
        values = self._fitted.coefficients(require_level(level))
        columns = dict(zip(("coef", "se", "lower", "upper"), values, strict=True))
        return labels.frame(columns, self._fitted.design.names)

    def plot(self, kind: str = "path", *, level: float = 0.95, ax: Any = None) -> "Figure":
        """The "path", with slopes for each sd of their columns, or any plot of a fit."""
        if kind != "path":
            return super().plot(kind, level=level, ax=ax)
        basis, slopes = self._fitted.basis, slice(1 - self._fitted.basis.first, None)
        shown = self._penalties > 0
        path = self._fitted.inference.spectrum.coefficients(self._penalties[shown])[:, slopes]
        path *= basis.column_lengths[1:] / basis.total_weight**0.5
        largest = np.sort(np.argsort(-np.abs(path).max(axis=0))[:100])
        names = [self._fitted.design.names[slopes][j] for j in largest]
        return plots.ridge_path(
            self._penalties[shown], path[:, largest], names, self._errors[shown], self.penalty, ax
        )

    def _refitted(self, solution: Solution) -> Fitted[Ridge]:
        ridge, solution = self._fitted.inference, pivoted(solution)
        spectrum = Spectrum.of(solution.basis, ridge.standardize)
        return Fitted(solution, replace(ridge, spectrum=spectrum, searched=None))

    def _document(self) -> Document:
        return summaries.document("Ridge", self, summaries.of_ridge(self._fitted))
