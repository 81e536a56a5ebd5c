"""Sums of squares and each term's share, against car and statsmodels."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.stats.anova import anova_lm
from statsmodels.stats.outliers_influence import variance_inflation_factor

import bayeslin as bl
from tests.least_squares.oracles import R, close, matrices, small_blocks, table

FIGURES = ["df", "sum_sq", "f", "p"]


@pytest.mark.parametrize(
    "case", R["anova"], ids=lambda c: f"{c['formula']}, {c['kind']}, {c['se']}"
)
def test_against_car(case):
    fit = bl.ols(case["formula"], table(), se=case["se"], weights="w" if case["weighted"] else None)
    lines = bl.anova(fit, kind=case["kind"]).drop("Residual")
    lines.index = [frozenset(term.split(":")) for term in lines.index]
    lines = lines.loc[[frozenset(term.split(":")) for term in case["terms"]]]
    close(lines[["df", "f", "p"]].T, [case["df"], case["f"], case["p"]])


@pytest.mark.parametrize("kind", [1, 2])
@pytest.mark.parametrize(
    "formula", ["y ~ a * b + a:x + many:z", "y ~ 0 + x * z", "y ~ (x + z + w)**2"]
)
def test_against_statsmodels(kind, formula):
    expected = anova_lm(smf.ols(formula, table()).fit(), typ=kind)
    lines = bl.anova(bl.ols(formula, table()), kind=kind)
    close(lines[FIGURES], expected.loc[lines.index, ["df", "sum_sq", "F", "PR(>F)"]])


def test_type_one_keeps_the_formulas_order_and_the_weights():
    lines = bl.anova(bl.ols("y ~ x + a + z", table(), weights="w"), kind=1)
    steps = ("1", "x", "x + a", "x + a + z")
    rss = [smf.wls(f"y ~ {terms}", table(), weights=table().w).fit().ssr for terms in steps]
    close(lines.sum_sq, [*-np.diff(rss), rss[-1]])


@pytest.mark.parametrize("kind", [1, 2, 3])
@pytest.mark.parametrize("coding", ["Sum", "Helmert", "Diff", "Poly", "Treatment('c')"])
def test_no_coding_matters(kind, coding):
    formulas = (f"y ~ C(a, {coding}) * C(b, Sum) * poly(x, 2)", "y ~ a * b * poly(x, 2)")
    close(*(bl.anova(bl.ols(formula, table(), se="HC0"), kind=kind) for formula in formulas))


@pytest.mark.parametrize("kind", [1, 2])
def test_levels_in_place_of_an_intercept(kind):
    formulas = ("y ~ 0 + a * x + b", "y ~ a * x + b")
    close(*(bl.anova(bl.ols(formula, table()), kind=kind) for formula in formulas))


def test_an_empty_cell():
    data = table().query("not (a == 'a' and b == 'q')")
    fit = bl.ols("y ~ a * b", data)
    b, both, cells = (smf.ols(f"y ~ {f}", data).fit().ssr for f in ("b", "a + b", "C(a + b)"))
    close(bl.anova(fit).loc[["a", "a:b"], ["df", "sum_sq"]], [[2, b - both], [1, both - cells]])
    with pytest.raises(bl.BayeslinError, match="empty cell"):
        bl.anova(fit, kind=3)


def test_aliased_terms_add_nothing(eight):
    fit = bl.ols("y ~ x + z + s", eight.assign(s=eight.x + eight.z))
    assert bl.anova(fit, kind=1).df.tolist() == [1, 1, 0, 5]
    assert bl.anova(fit, kind=2).df.tolist() == [0, 0, 0, 5]


@pytest.mark.parametrize("kind", [1, 2])
def test_a_far_origin_changes_nothing(kind):
    near = table().assign(t=np.arange(150) % 11.0)
    fits = (bl.ols("y ~ a * t * x", data) for data in (near.assign(t=near.t + 1e6), near))
    close(*(bl.anova(fit, kind=kind) for fit in fits))


@pytest.mark.parametrize(
    "formulas",
    [
        ("y ~ x", "y ~ x * many"),
        ("y ~ 0 + x", "y ~ x + z"),
        ("y ~ 1", "y ~ 0 + a"),
        ("y ~ total", "y ~ x + z"),
        ("y ~ late", "y ~ many"),
        ("y ~ 1", "y ~ x", "y ~ x + a", "y ~ x * a + firm"),
    ],
)
def test_nested_models(formulas):
    data = table().assign(total=lambda d: d.x + d.z, late=lambda d: d.many > "m07")
    fits = []
    for size, formula in enumerate(formulas, 20):
        with small_blocks(size):
            fits.append(bl.ols(formula, data, weights="w"))
    expected = anova_lm(*(smf.wls(formula, data, weights=data.w).fit() for formula in formulas))[1:]
    expected = expected.assign(p=stats.f.sf(expected.F, expected.df_diff, fits[-1].df_resid))
    close(bl.anova(*fits), expected[["df_diff", "ss_diff", "F", "p"]])
    close(bl.anova(*reversed(fits)), bl.anova(*fits))


@pytest.mark.parametrize("options", [{}, {"se": "HC3"}, {"cluster": "firm"}])
def test_nested_models_use_the_larger_ones_covariance(options):
    large = bl.ols("y ~ x + z + w", table(), **options)
    line = bl.anova(bl.ols("y ~ offset(x) + z", table()), large).iloc[0]
    close(line[["f", "p"]], large.test(["x = 1", "w = 0"])[["f", "p"]])


def test_arrays():
    x, y = matrices("y ~ 0 + x + z + w", table())
    for kind in (1, 2, 3):
        close(*(bl.anova(f, kind=kind) for f in (bl.ols(x, y), bl.ols("y ~ x + z + w", table()))))
    close(bl.anova(bl.ols(x[:, 1:], y), bl.ols(x, y)).p, bl.ols(x, y).p["x1"])


@pytest.mark.parametrize(
    ("small", "rows", "message"),
    [
        ("y ~ w", 150, "not a special case"),
        ("y ~ log(x)", 150, "not a special case"),
        ("I(2*y) ~ x", 150, "not a special case"),
        ("y ~ x + offset(w)", 150, "not a special case"),
        ("y ~ x + w", 150, "Neither"),
        ("y ~ x", 149, "different rows"),
    ],
)
def test_models_that_are_not_nested(small, rows, message):
    with pytest.raises(bl.BayeslinError, match=message):
        bl.anova(bl.ols(small, table()[:rows]), bl.ols("y ~ x + z", table()))


def test_each_model_must_lie_in_the_next_and_share_its_weights():
    with pytest.raises(bl.BayeslinError, match="not a special case"):
        bl.anova(*(bl.ols(f"y ~ {terms}", table()) for terms in ("x", "z + w", "x + z + w")))
    with pytest.raises(bl.BayeslinError, match="different weights"):
        bl.anova(bl.ols("y ~ x", table()), bl.ols("y ~ x + z", table(), weights="w"))


def test_shares_of_each_term():
    data, formula = table(), "y ~ a + x + z"
    fit, (x, y) = bl.ols(formula, data), matrices(formula, data)
    places = [list(fit.coef.index).index(name) for name in ("a[T.b]", "a[T.c]", "x", "z")]
    close(fit.vif, [variance_inflation_factor(x, j) for j in places])
    close(fit.standardized, np.linalg.lstsq(stats.zscore(x[:, places]), stats.zscore(y))[0])
    rss = [smf.ols(f"y ~ {f}", data).fit().ssr for f in ("x + z", "a + z", "a + x", "a + x + z")]
    close(fit.partial_r2, 1 - rss[-1] / np.array(rss[:-1]))


def test_levels_that_sum_to_a_constant_have_no_inflation_factor():
    vif = bl.ols("y ~ 0 + a + x", table()).vif
    close(vif, [np.nan] * 3 + [bl.ols("y ~ a + x", table()).vif["x"]])
