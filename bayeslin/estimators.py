"""scikit-learn estimators. Each keeps its whole bayeslin result as `result_`."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

import bayeslin as bl
from bayeslin.arrays import Array
from bayeslin.design.binding import Frequencies
from bayeslin.errors import BayeslinError, import_extra

if not TYPE_CHECKING:
    import_extra("sklearn", "sklearn", "bayeslin.estimators")

from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from bayeslin.analysis.predictions import predictive_sd

__all__ = ["BayesRegressor", "OLSRegressor", "RidgeRegressor"]


class _Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    fit_intercept: bool

    def _fit(self, X: Any, y: Array, **rows: Any) -> Any:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Weights are frequencies, as scikit-learn's are. Leave-one-out drops a whole row."""
        X, y = validate_data(self, X, y, y_numeric=True, ensure_min_samples=2)
        rows = {}
        if sample_weight is not None:
            weights = np.asarray(sample_weight, dtype=float)
            weights = np.full(len(y), weights) if not weights.ndim else weights
            if not weights.any():
                raise BayeslinError(
                    "Every sample weight is zero. Give some rows a positive weight."
                )
            rows["weights"] = Frequencies(weights)
        if hasattr(self, "feature_names_in_"):
            import pandas as pd

            X = pd.DataFrame(X, columns=self.feature_names_in_, copy=False)
        self.result_ = self._fit(X, y, intercept=self.fit_intercept, missing="raise", **rows)
        coef = np.nan_to_num(self.result_._regression.inference.coef)
        self.coef_ = coef[int(self.fit_intercept) :].copy()
        self.intercept_ = float(coef[0]) if self.fit_intercept else 0.0
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The mean response, and with `return_std` the spread of a new observation about it."""
        check_is_fitted(self)
        X = validate_data(self, X, reset=False)
        mean = X @ self.coef_ + self.intercept_
        return (mean, predictive_sd(self.result_._regression, X)) if return_std else mean


class OLSRegressor(_Regressor):
    """Least squares. Aliased columns take the minimum-norm solution, as in LinearRegression."""

    def __init__(self, *, fit_intercept: bool = True, se: str = "classical") -> None:
        self.fit_intercept, self.se = fit_intercept, se

    def _fit(self, X: Any, y: Array, **rows: Any) -> Any:
        return bl.ols(X, y, se=self.se, singular="pinv", **rows)


class RidgeRegressor(_Regressor):
    """Ridge regression, by default with the penalty chosen by exact leave-one-out error."""

    def __init__(
        self, penalty: float | str = "loo", *, standardize: bool = True, fit_intercept: bool = True
    ) -> None:
        self.penalty, self.standardize, self.fit_intercept = penalty, standardize, fit_intercept

    def _fit(self, X: Any, y: Array, **rows: Any) -> Any:
        penalty = self.penalty
        if "weights" in rows and not isinstance(penalty, str):  # bl.ridge's is for the mean weight
            weights = rows["weights"].values
            penalty *= np.maximum(weights[weights > 0], 1).sum() / weights.sum()
        return bl.ridge(X, y, penalty=penalty, standardize=self.standardize, **rows)


class BayesRegressor(_Regressor):
    """The posterior of `bl.bayes`. It predicts with the posterior mean."""

    def __init__(
        self,
        priors: Any = None,
        *,
        sigma: Any = None,
        engine: str = "auto",
        noise: str = "normal",
        draws: int = 1000,
        chains: int = 4,
        seed: int | None = None,
        fit_intercept: bool = True,
    ) -> None:
        self.priors, self.sigma, self.engine, self.noise = priors, sigma, engine, noise
        self.draws, self.chains, self.seed, self.fit_intercept = draws, chains, seed, fit_intercept

    def _fit(self, X: Any, y: Array, **rows: Any) -> Any:
        options = self.get_params()
        del options["fit_intercept"]
        return bl.bayes(X, y, **options, **rows)
