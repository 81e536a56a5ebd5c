"""What people type first works, or points to what does."""

import numpy as np
import pytest

import bayeslin as bl


def test_one_row_may_be_a_series_or_scalars(mtcars):
    fit = bl.ols("mpg ~ wt + C(cyl)", mtcars)
    expected = fit.fitted.iloc[0]
    for new in (mtcars.iloc[0], {"wt": 2.62, "cyl": 6}, {"wt": [2.62, 2.62], "cyl": 6}):
        np.testing.assert_allclose(fit.predict(new).value, expected)


def test_a_term_is_found_under_any_spelling(mtcars):
    formula = "mpg ~ wt * hp + I(wt ** 2)"
    fit = bl.ols(formula, mtcars)
    assert fit.estimate("hp:wt + I(wt^2)").value == pytest.approx(fit.coef.iloc[-2:].sum())
    assert fit.test("hp:wt = 0").p == pytest.approx(fit.p["wt:hp"])
    tight = bl.bayes(formula, mtcars, priors={"hp:wt": bl.Normal(1, 1e-9)})
    assert tight.coef["wt:hp"] == pytest.approx(1)
    text = str(bl.table({"a": fit}, labels={"I(wt^2)": "Curve"}, terms=["hp:wt", "I(wt^2)"]))
    assert "Curve" in text and "Intercept" not in text


@pytest.mark.parametrize(
    ("attempt", "ours"),
    [
        (lambda fit, data: fit.params, "coef"),
        (lambda fit, data: fit.bse, "se"),
        (lambda fit, data: fit.conf_int, "interval"),
        (lambda fit, data: fit.anova(), "bl.anova"),
        (lambda fit, data: bl.ols("mpg ~ wt", data, cov_type="HC1"), "se="),
        (lambda fit, data: bl.ols("mpg ~ wt", data, vcov="HC1"), "se="),
        (lambda fit, data: bl.anova(fit, type=3), "kind"),
        (lambda fit, data: bl.Exponential(1), "mean="),
    ],
)
def test_another_tools_name_is_answered_with_ours(mtcars, attempt, ours):
    with pytest.raises(bl.BayeslinError, match=ours):
        attempt(bl.ols("mpg ~ wt", mtcars), mtcars)


def test_only_a_likely_slip_has_a_suggestion(mtcars):
    with pytest.raises(bl.BayeslinError, match="Did you mean 'sqrt'"):
        bl.ols("mpg ~ sqr(wt)", mtcars)
    with pytest.raises(bl.BayeslinError, match=r"^(?!.*Did you mean)"):
        bl.ols("mpg ~ rcs(wt)", mtcars)


def test_a_dot_drops_a_factor_with_one_level_left(eight):
    fit = bl.ols("y ~ .", eight.assign(g="a"))
    np.testing.assert_allclose(fit.coef.dropna(), bl.ols("y ~ x + z + w", eight).coef)
    assert any("g[a] is aliased" in note for note in fit.notes)


@pytest.mark.filterwarnings("ignore::bayeslin.BayeslinWarning")
def test_an_undefined_prediction_has_its_reason(mtcars):
    fit = bl.ols("mpg ~ C(cyl) * C(gear) + wt", mtcars)
    for new in ({"cyl": 8, "gear": 4, "wt": 3}, {"cyl": 4, "gear": 4, "wt": np.nan}):
        found = fit.predict(new)
        assert found.value.isna().all() and found.attrs["notes"]
