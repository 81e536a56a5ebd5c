"""One pass that sums all that the checks need to know of the residuals."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from bayeslin.analysis.regression import AnyRegression
from bayeslin.arrays import Array
from bayeslin.bayesian.mcmc.posterior import Sampled
from bayeslin.design.rows import Block
from bayeslin.least_squares.influence import Influence

MOST_SQUARES = 30
NOTABLE_ROWS = 5


@dataclass(frozen=True)
class Notable:
    score: float
    position: int
    place: str


@dataclass(frozen=True)
class ResidualSums:
    """Sums over the rows, in terms of the scaled residual e and some `curves` that the model lacks.

    The curves are the square and cube of the fitted value, and the squares of the columns.
    """

    powers: Array  # Σe⁰ … Σe⁴, then Σ|e|
    lagged: float  # Σ eₜeₜ₋₁
    ends: tuple[float, float]
    curves: Array  # for each: Σw·a², Σ√w·a·e, Σe²·w·a², Σe²·w
    curves_by_z: Array  # Σw·a·z
    spread: Array  # for the fitted value, each curve and each column v: Σv, Σv², Σ|e|·v
    influential: tuple[Notable, ...]  # by Cook's distance
    outlying: tuple[Notable, ...]  # by the size of the studentised residual

    def __add__(self, later: "ResidualSums") -> "ResidualSums":
        def top(rows: tuple[Notable, ...]) -> tuple[Notable, ...]:
            return tuple(sorted(rows, key=lambda row: -row.score)[:NOTABLE_ROWS])

        return ResidualSums(
            self.powers + later.powers,
            self.lagged + self.ends[1] * later.ends[0] + later.lagged,
            (self.ends[0], later.ends[1]),
            self.curves + later.curves,
            self.curves_by_z + later.curves_by_z,
            self.spread + later.spread,
            top(self.influential + later.influential),
            top(self.outlying + later.outlying),
        )


def squared_columns(regression: AnyRegression) -> Array:
    """Columns of Z that are numbers in their own right, and not a factor's or a basis' parts."""
    design = regression.design
    single = [
        p.start for p in design.products if p.width == 1 and not any(q.coding for q in p.pieces)
    ]
    columns = np.arange(1, design.width) if design.array_names else np.array(single, dtype=int)
    return np.asarray(columns[regression.basis.column_lengths[columns] > 0][:MOST_SQUARES])


def residual_sums(regression: AnyRegression) -> ResidualSums:
    return regression.once(
        ("residual sums", regression.inference.scale_design), lambda: _sum_residuals(regression)
    )


def _sum_residuals(regression: AnyRegression) -> ResidualSums:
    basis, rows = regression.basis, regression.rows("check()").positioned()
    squared = squared_columns(regression)
    stored_at = np.searchsorted(regression.design.dense_columns, squared) - len(
        regression.design.dense_columns
    )
    root_weight, sigma = basis.total_weight**0.5, (basis.rss / basis.n) ** 0.5
    means = basis.root[0, squared] / root_weight * basis.centred
    sds = basis.column_lengths[squared] / root_weight
    to_fitted = basis.whitener[:, int(basis.centred) :] @ basis.effects[int(basis.centred) :]
    to_fitted *= root_weight / (basis.explained**0.5 or np.inf)
    noise_of = regression.inference.noise
    gamma = regression.inference.draws.gamma if isinstance(regression.inference, Sampled) else None
    slopes = None if gamma is None else gamma.mean(axis=0)

    def work(block: Block) -> ResidualSums:
        influence, x, counts = Influence(basis, block), block.x, block.repeats
        e, weights = influence.residual / sigma, block.precision
        columns = noise_of(block).scale_columns
        if slopes is not None and columns is not None:  # judge by the spread that the model gives
            relative = np.exp(-slopes @ columns)
            e, weights = e * relative, weights * relative**2
        level = x.times(to_fitted)
        a = np.empty((3 + len(squared), len(block)))
        a[0], a[1], a[2] = level, level * level - 1, level * (level * level - 3)
        a[3:] = np.square((block.xy.values[stored_at] - means[:, None]) / sds[:, None]) - 1
        size, square = counts * np.abs(e), counts * e * e
        powers = [counts.sum(), counts @ e, square.sum(), square @ e, square @ (e * e), size.sum()]
        mass, a2 = block.precision * counts, a * a
        curves = [a2 @ mass, a @ (influence.residual / sigma * block.precision**0.5 * counts)]
        curves += [
            a2 @ (square * weights),
            np.full(len(a), square @ weights),
        ]
        own = [a @ counts, a2 @ counts, a @ size]
        of_z = [x.against(counts), x.holding(x.values**2).against(counts), x.against(size)]
        return ResidualSums(
            np.array(powers),
            float(e[1:] @ e[:-1]),
            (e[0], e[-1]),
            np.array(curves)[:, 1:],
            x.against(a[1:] if block.mass is None else a[1:] * mass),
            np.hstack([own, of_z]),
            _notable(block, influence.cooks_distance),
            _notable(block, np.abs(influence.studentized)),
        )

    return rows.reduce(work, ResidualSums.__add__, basis.shift)


def _notable(block: Block, scores: Array) -> tuple[Notable, ...]:
    scores = np.nan_to_num(scores)
    count = min(NOTABLE_ROWS, len(scores))
    top = sorted(np.argpartition(-scores, count - 1)[:count], key=lambda row: -scores[row])
    positions = block.rows.positions
    return tuple(Notable(float(scores[i]), int(positions[i]), block.rows.locate(i)) for i in top)


def column_names(regression: AnyRegression, columns: Array) -> list[str]:
    design = regression.design
    return [design.names[design.coefficient_of(j)] if j else "" for j in columns]


def strongest(t: Array, df: int) -> tuple[int, float]:
    """The largest of several t statistics, and its p-value allowing for their number."""
    best, tests = int(np.abs(t).argmax()), max(int(np.count_nonzero(t)), 1)
    return best, min(1.0, 2 * float(stdtr(df, -abs(t[best]))) * tests)
