"""Tables, R's figures and plain refits, for the tests of least squares and of its analyses."""

import json
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import patsy

R = json.loads((Path(__file__).parent.parent / "r" / "figures.json").read_text())


def table():
    """150 unbalanced rows. `many` has 14 levels, enough to be stored as codes."""
    return pd.DataFrame(R["data"])


def repeated(data, counts):
    return data.loc[data.index.repeat(counts)].reset_index(drop=True)


def small_blocks(size=23):
    return patch("bayeslin.io.source.CHUNK_ROWS", size)


def close(actual, expected, rtol=1e-8, atol=1e-12):
    """Labelled values are matched by name."""
    if isinstance(actual, pd.Series) and isinstance(expected, pd.Series):
        assert set(actual.index) == set(expected.index)
        expected = expected[actual.index]
    np.testing.assert_allclose(np.asarray(actual, float), np.asarray(expected, float), rtol, atol)


def matrices(formula, data):
    y, x = patsy.dmatrices(formula, data)
    return np.asarray(x), np.asarray(y)[:, 0]


def held_out_squares(x, y, training, held, weights=None):
    """The weighted squared errors on the rows `held`, of a fit on the rows `training`."""
    w = np.ones(len(y)) if weights is None else np.asarray(weights / weights.mean())
    root = np.sqrt(w[training])
    coef = np.linalg.lstsq(x[training] * root[:, None], y[training] * root)[0]
    return w[held] * (y[held] - x[held] @ coef) ** 2


def loo_squares(x, y, weights=None):
    rows = np.arange(len(y))
    return np.array([held_out_squares(x, y, rows != i, i, weights) for i in rows])


def fold_scores(x, y, folds, weights=None, in_order=False):
    """The mean over the held-out rows, and the standard error over the folds."""
    folds = np.asarray(folds)
    squares = [
        held_out_squares(
            x, y, (folds >= 0) & (folds < k if in_order else folds != k), folds == k, weights
        )
        for k in range(int(in_order), folds.max() + 1)
    ]
    means = [part.mean() for part in squares]
    return np.concatenate(squares).mean(), np.std(means, ddof=1) / len(means) ** 0.5
