"""Least squares in rational arithmetic: the oracle where floating point cannot be trusted."""

from fractions import Fraction

import numpy as np


def solve_exactly(X, y, weights=None):
    """The coefficients, standard errors and σ of the doubles given. X holds any constant."""
    rows = [[Fraction(float(v)) for v in (*x, target)] for x, target in zip(X, y, strict=True)]
    weights = [Fraction(float(w)) for w in (np.ones(len(y)) if weights is None else weights)]
    p = len(rows[0]) - 1
    pairs = list(zip(weights, rows, strict=True))
    gram = [[sum(w * r[i] * r[j] for w, r in pairs) for j in range(p + 1)] for i in range(p + 1)]
    table = [gram[i] + [Fraction(i == j) for j in range(p)] for i in range(p)]
    for i in range(p):
        table[i] = [value / table[i][i] for value in table[i]]
        for k in set(range(p)) - {i}:
            table[k] = [a - table[k][i] * b for a, b in zip(table[k], table[i], strict=True)]
    coef = [row[p] for row in table]
    variance = (gram[p][p] - sum(b * g for b, g in zip(coef, gram[p], strict=False))) / (len(y) - p)
    se = [float(variance * table[i][p + 1 + i]) ** 0.5 for i in range(p)]
    return np.array(coef, dtype=float), np.array(se), float(variance) ** 0.5
