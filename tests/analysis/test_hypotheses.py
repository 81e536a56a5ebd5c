"""Reading sums, equations and inequalities of coefficients."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import bayeslin as bl
from tests.least_squares.oracles import close, table


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("x - 2*z", "x - 2*z"),
        ("-(x + z)/4 + 1e-1", "-x/4 - z/4 + 0.1"),
        ("x:z*3-x", "3*x:z - x"),
        ("Intercept + .5*a[T.b]", "Intercept + 0.5*a[T.b]"),
        ("I(x^2) - I( x**2 )/2", "I(x ** 2)/2"),
        ("z:x", "x:z"),
    ],
)
def test_estimates_against_statsmodels(text, row):
    formula = "y ~ x * z + a + I(x**2)"
    test = smf.ols(formula, table()).fit().t_test(row)
    constant = 0.1 * ("0.1" in row)
    expected = np.array([test.effect.item(), *test.conf_int(0.2)[0]]) + constant
    close(bl.ols(formula, table()).estimate(text, 0.8)[:4], np.insert(expected, 1, test.sd.item()))


def test_any_name_can_be_copied_from_the_table():
    names = ["a-b", "a", "b", "2020", "x > 1", "and", "größe (cm)", "1e3", "a b", "_0", "Intercept"]
    rng = np.random.default_rng(0)
    data = {name: rng.normal(size=60) for name in ("y", *names)}
    data["g"] = rng.choice(["<5", "5-10]", "a = b", "it's"], 60)
    columns = table()[:60].assign(**data)[names]
    for fit in (bl.ols("y ~ . + g:a", data), bl.ols(columns, data["y"])):
        for name, value in fit.coef.items():
            typed = f"`{name}`" if name in ("2020", "1e3") else name
            close(fit.estimate(f"2*{typed} - 1").value, 2 * value - 1)
            close(fit.test(f"{typed}=0").p, fit.p[name])
        close(fit.estimate("`a-b` - a - b").value, fit.coef[1:4] @ [1, -1, -1])


def test_a_sum_of_many_coefficients():
    rng = np.random.default_rng(0)
    fit = bl.ridge(rng.normal(size=(5, 1200)), rng.normal(size=5), penalty=1)
    with pytest.warns(bl.BayeslinWarning, match="no interval"):
        close(fit.estimate(" + ".join(fit.coef.index)).value, fit.coef.sum())


def test_chained_and_redundant_equations():
    fit = bl.ols("y ~ x + z + w", table())
    test = smf.ols("y ~ x + z + w", table()).fit().f_test("x = 1, z = 1")
    for texts in ("x = z = 1", "x = 1, z = 1", ["x == 1", "z - 1", "x + z = 2"]):
        close(fit.test(texts), [test.fvalue, 2, 146, test.pvalue])


def test_units_change_no_test():
    data = table()
    scaled = data.assign(x=data.x * 1e-9, z=data.z * 1e9 + 1e12)
    close(*(bl.ols("y ~ x + z", d, se="HC3").test(["x", "z"]) for d in (scaled, data)))


def test_a_dropped_column_is_out_of_the_model(eight):
    fit = bl.ols("y ~ x + z + s", eight.assign(s=eight.x + eight.z))
    close(fit.estimate(["x", "x - z"]), bl.ols("y ~ x + z", eight).estimate(["x", "x - z"]))
    with pytest.warns(bl.BayeslinWarning, match="no interval"):
        assert fit.estimate("s").isna().all()


def test_probabilities_against_students_t():
    fit, post = bl.ols("y ~ x + z", table()), bl.bayes("y ~ x + z", table(), priors="reference")
    below = stats.t(147, fit.coef["z"], fit.se["z"]).cdf
    close(post.prob("z > 0.1"), 1 - below(0.1))
    close(post.prob("0.4 >= 2*z"), below(0.2))
    close(post.prob("0 < z < 0.3"), below(0.3) - below(0))
    close(post.prob("z < 0 or z > 0.3"), 1 - below(0.3) + below(0))
    assert post.prob("z > 0.3 and z < 0") == 0
    draws = post.draws
    close(
        post.prob("z > 0 & x > 1 | x < z"),
        ((draws.z > 0) & (draws.x > 1) | (draws.x < draws.z)).mean(),
    )


@pytest.mark.parametrize(
    ("method", "text", "message"),
    [
        *(("estimate", text, "Cannot read") for text in ("x +", "")),
        ("estimate", "x/0", "undefined"),
        ("estimate", "1e999*x", "undefined"),
        ("estimate", "x = 0", "a condition"),
        *(("test", text, "Cannot read") for text in ("x*z", "1/x", "x**2")),
        ("estimate", "xx", "Did you mean 'x'"),
        ("estimate", "open('f')", "no coefficient"),
        ("test", "x > 0", "not an equation"),
        ("test", ["x = 0", "x = 1"], "contradict"),
        ("test", "1 = 1", "must name"),
        ("test", [], "must name"),
        ("prob", "x = 0", "not an inequality"),
        ("prob", "x", "not an inequality"),
        ("prob", "x > x", "must name"),
    ],
)
def test_refusals(eight, method, text, message):
    fit = (bl.bayes if method == "prob" else bl.ols)("y ~ x + z", eight)
    with pytest.raises(bl.BayeslinError, match=message):
        getattr(fit, method)(text)
