"""Cross-validation from merged moments, against refits on the rows."""

import numpy as np
import pytest

import bayeslin as bl
from tests.least_squares.oracles import (
    close,
    fold_scores,
    loo_squares,
    matrices,
    repeated,
    small_blocks,
    table,
)

FORMULAS = pytest.mark.parametrize(
    "formula", ["y ~ x * a", "y ~ 0 + x + z", "y ~ 0 + many + x", "y ~ x + z + I(x + z)", "y ~ 1"]
)


@FORMULAS
@pytest.mark.parametrize("weights", [None, "w"])
def test_folds_and_leave_one_out(formula, weights):
    data = table()
    data.loc[[5, 80], "y"] = np.nan
    with small_blocks():
        folded, loo = (
            bl.cross_validate(formula, data, folds=k, weights=weights) for k in (5, "loo")
        )
    data = data.dropna()
    (x, y), w = matrices(formula, data), data.get(weights)
    assert folded.folds.index.equals(data.index)
    assert np.ptp(folded.folds.value_counts()) <= 1
    close([folded.mse, folded.se], fold_scores(x, y, folded.folds, w))
    squares = loo_squares(x, y, w)
    close([loo.mse, loo.se], [squares.mean(), squares.std(ddof=1) / len(y) ** 0.5])


@pytest.mark.parametrize(("folds", "count"), [(4, 4), ("loo", 9)])
def test_groups_stay_whole(folds, count):
    data = table()
    with small_blocks():
        result = bl.cross_validate("y ~ x", data, folds=folds, groups="firm")
    assert result.folds.nunique() == count
    assert (result.folds.groupby(data.firm).nunique() == 1).all()
    close([result.mse, result.se], fold_scores(*matrices("y ~ x", data), result.folds))


def test_folds_that_the_user_gives():
    folds = np.arange(150) % 3
    result = bl.cross_validate("y ~ x", table(), folds=folds)
    close([result.mse, result.se], fold_scores(*matrices("y ~ x", table()), folds))


@pytest.mark.parametrize("order", [True, "town"])
def test_only_the_past_predicts(order):
    data = table()
    with small_blocks():
        result = bl.cross_validate("y ~ x + z", data, folds=4, order=order)
    times = (data.index.to_series() if order is True else data.town).groupby(result.folds)
    assert (times.max().to_numpy()[:-1] < times.min().to_numpy()[1:]).all()
    expected = fold_scores(*matrices("y ~ x + z", data), result.folds, in_order=True)
    close([result.mse, result.se], expected)


def test_counts_are_repeated_rows():
    data, counts = table(), np.arange(150) % 3 + 1
    x, y = matrices("y ~ x", repeated(data, counts))
    close(
        bl.cross_validate("y ~ x", data, folds="loo", counts=counts).mse, loo_squares(x, y).mean()
    )
    result = bl.cross_validate("y ~ x", data, counts=counts)
    close([result.mse, result.se], fold_scores(x, y, np.repeat(result.folds, counts)))


@pytest.mark.parametrize("formula", ["y ~ x + a", "y ~ 0 + a + x", "y ~ x + many", "y ~ 0 + many"])
@pytest.mark.parametrize("level", ["A first", "the last"])
def test_the_only_row_of_a_level_is_not_scored(formula, level):
    data, folds = table(), np.arange(150) % 5
    data.loc[7, ["a", "many"]] = level
    x, y = matrices(formula, data.drop(7))
    result = bl.cross_validate(formula, data, folds=folds)
    close(result.mse, fold_scores(x, y, np.delete(folds, 7))[0])
    assert "leave out 1 row" in str(result)
    close(bl.cross_validate(formula, data, folds="loo").mse, loo_squares(x, y).mean())


@pytest.mark.parametrize("folds", [5, "loo"])
def test_a_far_origin_changes_no_score(folds):
    near = table().assign(t=np.arange(150) % 11 - 5.0)
    far, formula = near.assign(t=near.t + 2000, y=near.y + 1e5), "y ~ t + I(t**2) + I(t**3) + many"
    close(*(bl.cross_validate(formula, data, folds=folds).mse for data in (far, near)))


def test_the_seed_deals_the_folds_whatever_the_source(tmp_path):
    table().to_csv(path := tmp_path / "rows.csv")
    first, same, other = (
        bl.cross_validate("y ~ x", data, seed=seed).folds.tolist()
        for data, seed in [(table(), 1), (path, 1), (table(), 2)]
    )
    assert first == same != other


def test_too_many_rows_to_list_are_dealt_by_a_hash(monkeypatch):
    monkeypatch.setattr("bayeslin.least_squares.folds.LISTED_ROWS", 50)
    with small_blocks():
        result = bl.cross_validate("y ~ x", table(), folds=3)
    assert result.folds.value_counts().between(35, 65).all()
    close([result.mse, result.se], fold_scores(*matrices("y ~ x", table()), result.folds))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "folds must be"),
        ({"folds": 9}, "8 rows to share"),
        ({"groups": "g"}, "4 groups to share"),
        ({"folds": "loo", "groups": np.ones(8)}, "1 group to share"),
        ({"folds": "loo", "order": True}, "time order"),
        ({"folds": 5, "order": "w"}, "distinct times"),
    ],
)
def test_impossible_folds(eight, options, message):
    with pytest.raises(bl.BayeslinError, match=message):
        bl.cross_validate("y ~ x", eight, **options)


def test_levels_that_each_lie_within_one_fold(eight):
    with pytest.raises(bl.BayeslinError, match="No held-out row"):
        bl.cross_validate("y ~ g", eight, folds="loo", groups="g")
