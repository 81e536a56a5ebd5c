"""How the noise's variance changes from row to row, for intervals on new observations.

Robust errors allow for such a change in the mean's interval without describing it. A new
observation needs the description: log σ² is taken to be piecewise linear in the fitted value and
in the columns, and its pieces are chosen one at a time from a sample of the residuals.
"""

from dataclasses import dataclass

import numpy as np

from bayeslin.arrays import Array
from bayeslin.design.matrix import Matrix
from bayeslin.design.rows import Block
from bayeslin.moments.basis import Basis

SAMPLED_ROWS = 4_000
MOST_VARIABLES = 40
MOST_PIECES = 8
EDGE_ROWS = 5  # beyond each limit, so that σ there rests on more than one row
_KNOTS = (0.0, 0.1, 0.25, 0.5, 0.75, 0.9)  # quantiles
_GOLDEN = (5**0.5 - 1) / 2

# Some rows of [Z, y], with each one's three weights and the leverage of its absorbed effects.
type Residuals = list[tuple[Matrix, Array]]


def sample_residuals(basis: Basis, block: Block) -> Residuals:
    """Multiples of the golden ratio spread the sample evenly, whatever the rows' order."""
    share = min(SAMPLED_ROWS, 2e6 / block.xy.width) / basis.n
    steps = block.rows.positions * _GOLDEN
    steps -= np.floor(steps)
    at = np.flatnonzero(steps < (share if block.counts is None else share * block.counts))
    few = block.only(at)
    absorbed = few.absorbed.cheap_leverage if few.absorbed else np.zeros(len(at))
    weights = np.array([few.precision, few.noise_precision, few.shares, absorbed])
    weights[2] /= np.minimum(share * few.repeats, 1)
    return [(few.xy, weights)]


@dataclass(frozen=True, eq=False)
class VarianceFunction:
    """log σ² = constant + Σₖ slopeₖ·max(signₖ·(vₖ − knotₖ), 0), where v = z·directions.

    Each vₖ is held within the `limits` that it had in the data, so that σ does not run away.
    """

    constant: float
    directions: Array  # (columns of Z, pieces)
    limits: Array  # (2, pieces)
    knots: Array
    signs: Array
    slopes: Array
    df: float

    def __call__(self, z: Matrix) -> Array:
        v = np.clip(z.times(self.directions).T, *self.limits)
        return np.asarray(
            np.exp(self.constant + np.maximum(self.signs * (v - self.knots), 0) @ self.slopes)
        )

    @classmethod
    def fit(cls, basis: Basis, sample: Residuals) -> VarianceFunction:
        """A gamma regression of e²/(1 − h), with a piece added while one is beyond chance."""
        width, dense_at = len(basis.whitener), sample[0][0].dense_at
        columns = (np.arange(width + 1) if dense_at is None else dense_at)[1:-1][:MOST_VARIABLES]
        directions = np.column_stack(
            [-basis.residual_map[:-1], np.arange(width)[:, None] == columns]
        )
        v = np.hstack([xy.without_last().times(directions) for xy, _ in sample])
        leverage = np.hstack(
            [w[0] * (basis.leverage(xy.without_last()) + w[3]) for xy, w in sample]
        )
        squares = np.hstack([w[1] * basis.residuals(xy) ** 2 for xy, w in sample])
        usable = leverage < 1 - 1e-8
        squares, v = squares[usable] / (1 - leverage[usable]), v[:, usable]
        shares = np.hstack([w[2] for _, w in sample])[usable]
        if not squares.any():  # the sample has missed every residual that is not zero
            squares = np.array([basis.rss / basis.df_resid])
            v = np.zeros((len(v), 1))
            shares = np.ones(1)
        shares, size = shares / shares.sum(), shares.sum() ** 2 / (shares @ shares)

        ordered, edge = np.sort(v, axis=1), min(EDGE_ROWS, len(squares) // 50)
        limits = ordered[:, [edge, -1 - edge]].T
        v, ordered = (np.clip(each.T, *limits).T for each in (v, ordered))
        knots = np.tile(ordered[:, (np.array(_KNOTS) * len(squares)).astype(int)], 2).ravel()
        signs = np.tile(np.repeat([1.0, -1.0], len(_KNOTS)), len(v))
        variable = np.repeat(np.arange(len(v)), 2 * len(_KNOTS))
        hinges = np.maximum(signs[:, None] * (v[variable] - knots[:, None]), 0)
        scales = np.maximum(hinges.max(axis=1), 1e-300)
        hinges /= scales[:, None]

        chosen, fitted = list[int](), np.array([np.log(shares @ squares)])
        x, roots = np.ones((len(squares), 1)), np.sqrt(shares)
        while len(chosen) < min(MOST_PIECES, basis.df_resid // 10):
            # A cube root makes the ratios nearly normal, so one large residual decides little.
            span = np.linalg.qr(x * roots[:, None]).Q
            ratios = np.cbrt(squares / np.exp(x @ fitted)) * roots
            left, candidates = ratios - span @ (ratios @ span), hinges * roots
            lengths = np.vecdot(candidates, candidates) - ((candidates @ span) ** 2).sum(axis=1)
            gains = size * (candidates @ left) ** 2 / np.maximum(lengths * (left @ left), 1e-12)
            gains -= np.where(np.isin(variable, variable[chosen]), 3.5, 5 + 2 * np.log(len(v)))
            if gains.max() <= 0:
                break
            chosen.append(int(gains.argmax()))
            x = np.column_stack([x, hinges[chosen[-1]]])
            fitted = _gamma_regression(x, squares, shares, np.append(fitted, 0))
        own = variable[chosen]
        df = min(basis.df_resid, size) / (1 + 2 * len(chosen)) if chosen else basis.df_resid
        pieces = (
            limits[:, own],
            knots[chosen],
            signs[chosen],
            fitted[1:] / scales[chosen],
        )
        return cls(float(fitted[0]), directions[:, own], *pieces, float(df))


def _gamma_regression(x: Array, squares: Array, shares: Array, coef: Array) -> Array:
    """Fisher scoring for E[squares] = exp(x·coef), in steps that are kept short."""
    step_of = np.linalg.pinv(x * shares[:, None] ** 0.5) * shares**0.5
    for _ in range(50):
        step = step_of @ (squares / np.exp(x @ coef) - 1)
        coef = coef + step / max(moved := np.abs(x @ step).max(), 1)
        if moved < 1e-10:
            break
    return coef
