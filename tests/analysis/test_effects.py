"""Average slopes and contrasts, against emmeans and against differences of patsy's rows."""

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.formula.api as smf

import bayeslin as bl
from tests.least_squares.oracles import R, close, repeated, small_blocks, table

FORMULAS = pytest.mark.parametrize(
    "formula",
    [
        "y ~ np.log(x) * a + np.sqrt(x):z",
        "y ~ a * (x + I(x**2)) + I((z - x)**3)",
        "y ~ bs(x, df=5, lower_bound=0, upper_bound=6) * a",
        "y ~ 0 + cr(x, df=4) + z:a",
        "y ~ 0 + a + many:x + standardize(x):z",
    ],
)


def oracle(expected, sides):
    """The estimate of Σ factor·(the mean design row of a table), with its error and bounds."""
    info = expected.model.data.model_spec
    row = sum(factor * np.asarray(patsy.dmatrix(info, data)).mean(axis=0) for factor, data in sides)
    test = expected.t_test(row)
    return [test.effect.item(), test.sd.item(), *test.conf_int()[0], test.pvalue.item()]


def stencil(data, step=1e-3):
    """Exact for quartics."""
    factors = {-2: 1, -1: -8, 1: 8, 2: -1}
    return [(f / (12 * step), data.assign(x=data.x + k * step)) for k, f in factors.items()]


def test_against_emmeans():
    fit, expected = bl.ols("y ~ a * x + a * b + z", table()), R["emmeans"]
    close(fit.slope("x", by="a").drop(columns="p"), expected["slopes_by_a"])
    close(fit.slope("x", at={"a": ["a", "b", "c"]}).drop(columns="p"), expected["slopes_by_a"])
    close(
        fit.contrast("a", "c", at={"x": [2, 4], "b": "q"}).drop(columns="p"),
        expected["c_less_a_at_x"],
    )
    close(fit.contrast("b", "q", vs="p").drop("p"), expected["q_less_p"][0])


@FORMULAS
def test_through_every_term(formula):
    data = table()
    with small_blocks(60):
        fit = bl.ols(formula, data, se="HC1", weights="w")
    expected = smf.wls(formula, data, weights=data.w).fit(cov_type="HC1", use_t=True)
    close(fit.slope("x"), oracle(expected, stencil(data, 1e-4)))
    fixed = {"x": 2.0, "a": "b"}
    close(fit.slope("x", at=fixed), oracle(expected, stencil(data.assign(**fixed))))
    close(fit.slope("x", by="b").loc["q"], oracle(expected, stencil(data[data.b == "q"], 1e-4)))
    sides = [(1, data[:9].assign(a="c")), (-1, data[:9].assign(a="b"))]
    close(fit.contrast("a", "c", vs="b", data=data[:9]), oracle(expected, sides))
    close(
        fit.contrast("x", 4, vs=2),
        oracle(expected, [(1, data.assign(x=4)), (-1, data.assign(x=2))]),
    )


@FORMULAS
def test_a_reference_posterior_and_no_penalty_give_least_squares(formula):
    expected = bl.ols(formula, table())
    for fit in (
        bl.bayes(formula, table(), priors="reference"),
        bl.ridge(formula, table(), penalty=0),
    ):
        for effect in (
            lambda f: f.slope("x", by="b"),
            lambda f: f.contrast("a", "b", at={"x": [2]}),
        ):
            close(*(effect(each)[["value", "lower", "upper"]] for each in (fit, expected)))


@pytest.mark.parametrize("fit_with", [bl.bayes, bl.ridge])
def test_any_fit_averages_first(fit_with):
    data = table()
    fit = fit_with("y ~ x * z + I(x**2)", data)
    row = pd.Series({"x": 1, "x:z": data.z.mean(), "I(x ** 2)": 2 * data.x.mean()})
    row = row.reindex(fit.coef.index, fill_value=0)
    close(fit.slope("x")[:2], [row @ fit.coef, np.sqrt(row @ fit.cov @ row)])


def test_orthogonal_polynomials_and_arrays():
    data = table()
    fits = bl.ols("y ~ poly(x, 2) * a", data), bl.ols("y ~ (x + I(x**2)) * a", data)
    close(*(fit.slope("x", at={"x": [1, 3]}, by="a") for fit in fits))
    fit = bl.ols(data[["x", "z"]], data.y)
    close(fit.slope("z"), fit.estimate("z"))
    close(fit.contrast("x", 3, vs=1, at={"z": 0}), fit.estimate("2*x"))


def test_an_offset_is_part_of_the_effect():
    data = table()
    fit = bl.ols("y ~ x + offset(log(x))", data)
    close(fit.slope("x"), fit.estimate(f"x + {(1 / data.x).mean():.17g}"))
    close(fit.contrast("x", 2, vs=1), fit.estimate(f"x + {np.log(2):.17g}"))


@pytest.mark.parametrize("options", [{}, {"cluster": "firm"}])
def test_an_effect_that_the_model_fixes_has_no_error(options):
    close(bl.ols("y ~ z + offset(2*x)", table(), **options).slope("x")[:4], [2, 0, 2, 2])


def test_counts_weigh_the_average():
    data, counts = table(), np.arange(150) % 3
    fits = bl.ols("y ~ x * z", data, counts=counts), bl.ols("y ~ x * z", repeated(data, counts))
    close(*(fit.slope("x", by="a") for fit in fits))


def test_groups_line_up_with_the_rows_used():
    data = table()
    data.loc[::7, "z"] = np.nan
    with small_blocks():
        slopes = bl.ols("y ~ x * z", data).slope("x", by="town")
    coef = smf.ols("y ~ x * z", data).fit().params
    close(slopes.value, coef["x"] + coef["x:z"] * data.groupby("town").z.mean())


def test_numbered_levels_booleans_and_dates(auto):
    days = pd.to_datetime("2024-01-01") + pd.to_timedelta(auto.year - 70, "D")
    fit = bl.ols("mpg ~ C(origin) + heavy + day", auto.assign(heavy=auto.weight > 3000, day=days))
    close(fit.contrast("origin", 3), fit.estimate("C(origin)[T.3]"))
    close(fit.contrast("C(origin)", "3", vs=2), fit.estimate("C(origin)[T.3] - C(origin)[T.2]"))
    close(fit.contrast("heavy", True), fit.estimate("heavy[T.True]"))
    close(fit.contrast("day", "2024-01-08", vs=pd.Timestamp("2024-01-01")), fit.estimate("7*day"))
    assert fit.slope("day", by="heavy").index.tolist() == [False, True]


def test_an_empty_cell_leaves_only_some_contrasts():
    fit = bl.ols("y ~ a * b", table().query("not (a == 'a' and b == 'q')"))
    with pytest.warns(bl.BayeslinWarning, match="empty cell"):
        assert fit.contrast("b", "q", by="a").value.isna().tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.slope("a"), "is a factor"),
        (lambda fit: fit.slope("xx"), "Did you mean 'x'"),
        (lambda fit: fit.slope("x", at={"x": 0}), "undefined or infinite"),
        (lambda fit: fit.slope("x", at={"x": -1}), "undefined or infinite"),
        (lambda fit: fit.slope("x", at={"x": "high"}), "is not one"),
        (lambda fit: fit.slope("x", at={"x": []}), "no rows"),
        (lambda fit: fit.slope("z"), "only in steps"),
        (lambda fit: fit.contrast("a", "e"), "no level 'e'"),
        (lambda fit: fit.contrast("x", 2), "vs="),
        (lambda fit: fit.contrast("a", "b", at={"a": "c"}), "cannot fix"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(bl.BayeslinError, match=message):
        call(bl.ols("y ~ sqrt(x) + a + I(z > 0)", table()))
