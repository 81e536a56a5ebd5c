import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import bayeslin as bl
from bayeslin.estimators import BayesRegressor, OLSRegressor, RidgeRegressor


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [OLSRegressor, RidgeRegressor, BayesRegressor])
def test_scikit_learns_own_checks(estimator):
    results = check_estimator(estimator(), on_fail=None)
    assert not [
        (one["check_name"], one["exception"]) for one in results if one["status"] == "failed"
    ]


def test_least_squares_and_its_spread(auto):
    X, y = auto[["horsepower", "weight"]], auto.mpg
    mean, spread = OLSRegressor().fit(X, y).predict(X, return_std=True)
    assert_allclose(mean, LinearRegression().fit(X, y).predict(X))
    assert_allclose(spread, sm.OLS(y, sm.add_constant(X)).fit().get_prediction().se_obs)


def test_the_posteriors_spread_is_that_of_students_t(auto):
    X, y = auto[["horsepower"]][:20], auto.mpg[:20]
    spread = BayesRegressor("reference").fit(X, y).predict(X, return_std=True)[1]
    scale = sm.OLS(y, sm.add_constant(X)).fit().get_prediction().se_obs
    assert_allclose(spread, scale * np.sqrt(18 / 16))


def test_pipelines_and_grid_searches(auto):
    pipeline = make_pipeline(StandardScaler(), PolynomialFeatures(), RidgeRegressor())
    grid = {"polynomialfeatures__degree": [1, 2], "ridgeregressor__penalty": [0.1, 1e5]}
    search = GridSearchCV(pipeline, grid, cv=3).fit(auto[["horsepower"]], auto.mpg)
    assert search.best_params_ == {"polynomialfeatures__degree": 2, "ridgeregressor__penalty": 0.1}
    named = BayesRegressor({"weight": bl.Normal(1, 1e-9)}).fit(auto[["year", "weight"]], auto.mpg)
    assert named.coef_[1] == pytest.approx(1)
