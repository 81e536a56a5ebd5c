import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import bayeslin as bl
from bayeslin.estimators import BayesRegressor, OLSRegressor, RidgeRegressor


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [OLSRegressor, RidgeRegressor, BayesRegressor])
def test_scikit_learns_own_checks(estimator):
    # Leave-one-out drops a weighted row whole, and a repeated one a copy at a time.
    reasons = {"check_sample_weight_equivalence_on_dense_data": "its folds differ"}
    excused = reasons if estimator is RidgeRegressor else None
    results = check_estimator(estimator(), on_fail=None, expected_failed_checks=excused)
    assert not [
        (one["check_name"], one["exception"]) for one in results if one["status"] == "failed"
    ]


@pytest.mark.parametrize("scale", [1, 1 + 1e-9, 0.37, 1e-3])
def test_weights_mean_what_they_do_in_scikit_learn(scale, mtcars):
    X, y, weights = mtcars[["wt", "hp"]], mtcars.mpg, mtcars.carb * scale
    pairs = [
        (OLSRegressor(), LinearRegression()),
        (RidgeRegressor(50, standardize=False), Ridge(50)),
    ]
    for pair in pairs:
        assert_allclose(*(model.fit(X, y, sample_weight=weights).coef_ for model in pair))
    chosen, plain = (RidgeRegressor().fit(X, y, w).coef_ for w in (weights, mtcars.carb / 3))
    assert_allclose(chosen, plain, rtol=1e-6)


def test_a_posterior_takes_whole_weights_as_repeated_rows(mtcars):
    X, y = mtcars[["wt", "hp"]], mtcars.mpg
    expected = BayesRegressor().fit(X.loc[X.index.repeat(mtcars.carb)], y.repeat(mtcars.carb))
    fit = BayesRegressor().fit(X, y, mtcars.carb + 1e-9)
    assert_allclose(*(model.predict(X, return_std=True) for model in (fit, expected)))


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
