"""A feature map for arrays, which have no formula to write powers in."""

from itertools import combinations_with_replacement
from math import comb
from typing import Any

import numpy as np

from bayeslin.design import limits
from bayeslin.errors import BayeslinError, require_whole
from bayeslin.io.opening import open_arrays
from bayeslin.results import labels as labelled
from bayeslin.results.labels import DataFrame


def polynomial_features(X: Any, degree: int = 2, *, interactions: bool = True) -> DataFrame:
    """Every product of up to `degree` columns of X; without `interactions`, powers alone."""
    source, names = open_arrays(X)
    degree, count = require_whole("degree", degree, 1, limits.DEGREE), len(names)
    width = comb(count + degree, degree) - 1 if interactions else count * degree
    if width > limits.WIDE_COLUMNS or width * (source.size or 0) > 10 * limits.WIDE_CELLS:
        raise BayeslinError(
            f"Degree {degree} in {count} columns makes {width:,} features. The limits are "
            f"{limits.WIDE_COLUMNS:,}, and {10 * limits.WIDE_CELLS:,} values. Lower the degree."
        )
    x = np.vstack([np.empty((0, count)), *(np.asarray(c.columns["X"]) for c in source.chunks())]).T
    products = [
        product
        for size in range(1, degree + 1)
        for product in (
            combinations_with_replacement(range(count), size)
            if interactions
            else [(j,) * size for j in range(count)]
        )
    ]
    features = np.empty((width, x.shape[1]))
    place = {product: i for i, product in enumerate(products)}
    features[:count] = x
    for product in products[count:]:
        np.multiply(
            features[place[product[:-1]]], features[product[-1]], out=features[place[product]]
        )

    def title(product: tuple[int, ...]) -> str:
        return ":".join(
            names[j] + f"^{product.count(j)}" * (product.count(j) > 1)
            for j in dict.fromkeys(product)
        )

    return labelled.matrix(features.T, source.index, tuple(map(title, products)), copy=False)
