"""The choice of a degree, against published figures and refits on the rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.polynomial import Polynomial, legendre
from sklearn.preprocessing import PolynomialFeatures

import bayeslin as bl
from tests.least_squares.oracles import (
    close,
    fold_scores,
    held_out_squares,
    matrices,
    small_blocks,
    table,
)

AUTO = [24.23151, 19.24821, 19.33498, 19.42443, 19.03321, 18.97864, 18.83305, 18.96115]
AUTO += [19.06863, 19.49093]


@pytest.mark.parametrize(("rule", "degree"), [("1se", 2), ("min", 7)])
def test_auto_by_leave_one_out(auto, rule, degree):
    chosen = bl.select_degree(
        "mpg ~ horsepower", auto, "horsepower", folds="loo", test=0, rule=rule
    )
    close(chosen.scores.mse, AUTO, 0, 5e-6)
    assert chosen.degree == degree
    assert np.isnan(chosen.test_mse)
    used = auto.dropna()
    close(
        chosen.polynomial, Polynomial.fit(used.horsepower, used.mpg, degree).convert().coef, atol=0
    )


def test_degree_ten_on_raw_horsepower(auto):
    used = auto.dropna()
    chosen = bl.select_degree("mpg ~ horsepower", used, "horsepower")
    x = legendre.legvander((used.horsepower - 138) / 92, 10)
    close(chosen.scores.loc[10, ["mse", "se"]], fold_scores(x, used.mpg.to_numpy(), chosen.folds))


@pytest.mark.parametrize(
    "options",
    [{}, {"weights": "w"}, {"groups": "town"}, {"order": True}, {"order": "town", "weights": "w"}],
)
@pytest.mark.parametrize("others", ["z + a", "0 + z", "0 + b", "b + x:b"])
def test_against_refits(options, others):
    data = table().assign(y=lambda d: d.y + (d.x - 2) ** 2)
    data.loc[4, "x"] = np.nan
    with small_blocks(60):
        chosen = bl.select_degree(f"y ~ {others} + x", data, "x", max_degree=3, folds=4, **options)
    data, folds = data.dropna(), chosen.folds.to_numpy()
    assert 0.1 < np.mean(folds < 0) < 0.3
    w = data.w.to_numpy() if "weights" in options else np.ones(149)
    unit = w.mean() / w[folds >= 0].mean()  # weights are relative to their mean in training
    for degree, scores in chosen.scores.iterrows():
        powers = " + ".join(f"I(x**{k})" for k in range(1, degree + 1))
        x, y = matrices(f"y ~ {others} + {powers}", data)
        close(scores[["mse", "se"]] / unit, fold_scores(x, y, folds, w, "order" in options))
        if degree == chosen.degree:
            squares = held_out_squares(x, y, folds >= 0, folds < 0, w)
            close(chosen.test_mse / unit, squares.mean())
    best = chosen.scores.loc[chosen.scores.mse.idxmin()]
    assert chosen.degree == (chosen.scores.mse <= best.mse + best.se).idxmax()
    assert chosen.fit.n == np.sum(folds >= 0)


def test_the_test_set_affects_only_its_own_error():
    data, formula = table(), "y ~ x + bs(z, df=4)"
    first = bl.select_degree(formula, data, "x", max_degree=4)
    held = first.folds < 0
    data.loc[held, ["x", "y", "z"]] *= 1000
    second = bl.select_degree(formula, data, "x", max_degree=4)
    assert first.scores.equals(second.scores)
    assert first.fit.coef.equals(second.fit.coef)
    close(second.test_mse, np.mean((data.y - first.fit.predict(data).value)[held] ** 2))


@pytest.mark.parametrize(
    ("formula", "column", "transform"),
    [
        ("y ~ x + a + z", "x", np.array),
        ("y ~ x + I(x**2) + a * z", "x", np.array),
        ("y ~ x * a + z", "x", np.array),
        ("y ~ 0 + x + z", "x", np.array),
        ("y ~ log(x) + z", "log(x)", np.log),
    ],
)
def test_the_polynomial_is_the_curve_at_the_baseline(formula, column, transform):
    data = table().assign(y=lambda d: d.y + 3 * (d.x - 3) ** 3)
    chosen = bl.select_degree(formula, data, column, max_degree=4)
    grid = pd.DataFrame({"x": np.linspace(1, 5, 7), "z": 0, "a": "a"})
    curve = Polynomial([0] * ("0" in formula) + list(chosen.polynomial))
    assert chosen.degree > 1
    close(curve(transform(grid.x)), chosen.fit.predict(grid).value)


def test_a_level_that_only_the_test_set_has():
    data = table()
    held = bl.select_degree("y ~ x + a", data, "x", max_degree=2).folds < 0
    data.loc[held.idxmax(), "a"] = "rare"
    chosen = bl.select_degree("y ~ x + a", data, "x", max_degree=2)
    others = data[held & (data.a != "rare")]
    close(chosen.test_mse, np.mean((others.y - chosen.fit.predict(others).value) ** 2))
    assert "leave out 1 row" in str(chosen)


def test_few_distinct_values_cap_the_degree(auto):
    chosen = bl.select_degree("mpg ~ origin", auto, "origin")
    assert chosen.scores.index.tolist() == [1, 2]
    assert "3 distinct values" in str(chosen)


@pytest.mark.parametrize("rule", ["min", "1se"])
def test_an_exact_polynomial_gets_its_own_degree(rule):
    x = np.linspace(-1, 2, 40)
    with pytest.warns(bl.BayeslinWarning, match="perfect"):
        chosen = bl.select_degree("y ~ x", {"x": x, "y": 1 - x**3}, "x", rule=rule)
    close(chosen.polynomial, [1, 0, 0, -1])


def test_degrees_that_the_rows_cannot_carry(eight):
    chosen = bl.select_degree("y ~ x", eight, "x", folds=4, test=0)
    assert chosen.scores.mse.isna().tolist() == [False] * 5 + [True] * 2
    assert "NaN" in chosen.notes[-1]


@pytest.mark.parametrize(
    ("column", "options", "message"),
    [
        ("w", {}, "no term"),
        ("a", {}, "holds labels"),
        ("x", {"test": 1}, "share of the rows"),
        ("x", {"test": "half"}, "share of the rows"),
        ("x", {"order": np.minimum(np.arange(150), 100), "folds": 3}, "test set"),
    ],
)
def test_refusals(column, options, message):
    with pytest.raises(bl.BayeslinError, match=message):
        bl.select_degree("y ~ x + a", table(), column, **options)


def test_polynomial_features_against_scikit_learn():
    x = (table()[["x", "z", "town"]] * 10_000).astype("int32")[::-1]
    expected = PolynomialFeatures(3, include_bias=False).fit(x)
    features = bl.polynomial_features(x, 3)
    close(features, expected.transform(x.astype(float)))
    assert features.index.equals(x.index)
    assert list(features) == [name.replace(" ", ":") for name in expected.get_feature_names_out()]
    powers = bl.polynomial_features(x.to_numpy(), 2, interactions=False)
    close(powers, np.hstack([x, x.astype(float) ** 2]))
