"""Each row's influence, against R and statsmodels."""

import numpy as np
import pytest
import statsmodels.formula.api as smf

import bayeslin as bl
from tests.least_squares.oracles import R, close, repeated, small_blocks, table


@pytest.mark.parametrize("formula", ["y ~ x + a", "y ~ 0 + x + z", "y ~ 0 + a + x", "y ~ many + x"])
def test_against_statsmodels(formula):
    data = table()[:90].set_axis(range(1000, 1090))
    data.loc[1004, "x"] = np.nan
    with small_blocks():
        influence = bl.ols(formula, data).influence()
    expected = smf.ols(formula, data).fit().get_influence().summary_frame()
    expected.columns = expected.columns.str.replace("dfb_", "dfbetas_")
    names = {
        "hat_diag": "leverage",
        "standard_resid": "standardized",
        "student_resid": "studentized",
        "cooks_d": "cooks_distance",
    }
    assert influence.index.equals(expected.index)
    close(influence, expected.rename(columns=names)[influence.columns])


def test_weighted_against_r():
    influence = bl.ols("y ~ x + z + a", table(), weights="w").influence()
    for name, expected in R["weighted"].items():
        close(influence[name], expected)


def test_under_counts_each_figure_is_for_one_repeat():
    data, counts = table(), np.arange(150) % 3 + 1
    expected = bl.ols("y ~ x", repeated(data, counts)).influence()
    close(repeated(bl.ols("y ~ x", data, counts=counts).influence(), counts), expected)


@pytest.mark.parametrize("formula", ["y ~ t + I(t**2) + I(t**3) + many", "y ~ many * t"])
def test_a_far_origin_changes_nothing(formula):
    near = table().assign(t=np.arange(150) % 11 - 5.0)
    fits = (bl.ols(formula, data) for data in (near.assign(t=near.t + 20_000), near))
    close(*(fit.influence(dfbetas=False) for fit in fits), atol=1e-9)


def test_a_row_of_leverage_one_has_no_other_figure():
    data = table()
    data.loc[7, "a"] = "rare"
    with pytest.warns(bl.BayeslinWarning, match="leverage 1"):
        influence = bl.ols("y ~ x + a", data).influence()
    close(influence.leverage[7], 1)
    assert influence.loc[7].drop("leverage").isna().all()
    assert influence.drop(7).notna().all(axis=None)
