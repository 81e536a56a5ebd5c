"""One pass that sums all that the checks need to know of the residuals."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from bayeslin.analysis.regression import AnyRegression
from bayeslin.arrays import Array
from bayeslin.design.rows import Block
from bayeslin.least_squares.influence import Influence
from bayeslin.moments.basis import Basis

MOST_CROSSED = 40  # columns, whose products in pairs are tried
NOTABLE_ROWS = 12


@dataclass(frozen=True)
class Notable:
    """A row that ranks high by some `score`, with its studentised residual and its row of Q."""

    score: float
    position: int
    place: str
    t: float
    residual: float
    q: Array


@dataclass(frozen=True)
class ResidualSums:
    """Sums over the rows, in terms of the scaled residual e and some `curves` that the model lacks.

    The curves are the row's position, the square and cube of the fitted value, and the squares and
    then the cubes of the `curved_columns`. Everything is standardised before it is raised.
    """

    powers: Array  # Σe⁰ … Σe⁴, then Σ|e|
    lagged: Array  # Σ eₜeₜ₋₁, and the same of the fitted value
    ends: Array  # the first and last of each: (2, 2)
    curves: Array  # for each curve a: Σw·a², Σ√w·a·e, Σe²·w·a², Σe²·w
    curves_by_z: Array  # Σw·a·z: (curves, columns)
    products: Array  # for each product a of two crossed columns: Σw·a, and the first three above
    spread: Array  # for the fitted value, the squares and each column v: Σv, Σv², Σ|e|·v
    held_out: Array  # Σ(e/(1 − h))² in y's units, and the number of rows that it covers
    influential: tuple[Notable, ...]  # by Cook's distance
    outlying: tuple[Notable, ...]  # by the size of the studentised residual
    remote: tuple[Notable, ...]  # by leverage

    def __add__(self, later: "ResidualSums") -> "ResidualSums":
        sums = {key: value + getattr(later, key) for key, value in vars(self).items()}
        sums["lagged"] += self.ends[1] * later.ends[0]
        sums["ends"] = np.array([self.ends[0], later.ends[1]])
        for key in ("influential", "outlying", "remote"):
            sums[key] = tuple(sorted(sums[key], key=lambda row: -row.score)[:NOTABLE_ROWS])
        return ResidualSums(**sums)


def curved_columns(regression: AnyRegression) -> Array:
    """Columns of Z that are numbers in their own right, and not a factor's or a basis' parts."""
    design = regression.design
    single = [
        p.start for p in design.products if p.width == 1 and not any(q.coding for q in p.pieces)
    ]
    columns = np.arange(1, design.width) if design.array_names else np.array(single, dtype=int)
    return np.asarray(columns[regression.basis.column_lengths[columns] > 0])


def crossed_columns(regression: AnyRegression) -> Array:
    """Columns of Z that are a number, or one level of a small factor. Only the first are tried."""
    design = regression.design
    small = (
        p for p in design.products if len(p.pieces) == 1 and p.pieces[0].coding and not p.is_coded
    )
    levels = np.array([p.start + j for p in small for j in range(p.width)], dtype=int)
    return np.append(
        curved_columns(regression), levels[regression.basis.column_lengths[levels] > 0]
    )


def residual_sums(regression: AnyRegression) -> ResidualSums:
    own = regression.inference.hat_basis
    key = "residual sums", None if own is regression.basis else regression.inference
    return regression.once(key, lambda: _sum_residuals(regression, own))


def _sum_residuals(regression: AnyRegression, own: Basis) -> ResidualSums:
    """The model's form is judged by least squares, and each row's pull by the fit's `own` basis."""
    basis = regression.basis
    rows = regression.rows("check()").positioned()
    dense = regression.design.dense_columns
    count, crossed = len(curved_columns(regression)), crossed_columns(regression)
    columns = crossed[: max(count, MOST_CROSSED)]
    stored_at = np.searchsorted(dense, columns) - len(dense)
    root_weight, sigma = basis.total_weight**0.5, (basis.rss / basis.n) ** 0.5
    means = (basis.root[0, columns] / root_weight * basis.centred)[:, None]
    sds = (basis.column_lengths[columns] / root_weight)[:, None]
    to_fitted = basis.whitener[:, int(basis.centred) :] @ basis.effects[int(basis.centred) :]
    to_fitted *= root_weight / (basis.explained**0.5 or np.inf)
    span = rows.source.size or basis.n

    def work(block: Block) -> ResidualSums:
        influence, x, counts = Influence(own, block), block.x, block.shares
        residuals = basis.residuals(block.xy) / sigma
        e, mass = residuals * block.noise_precision**0.5, block.precision * block.repeats
        level, z = x.times(to_fitted), (block.xy.values[stored_at] - means) / sds
        a = np.empty((4 + 2 * count, len(block)))
        a[0] = level
        a[1] = block.rows.positions / span - 0.5
        a[2] = level * level - 1
        a[3] = level * (level * level - 3)
        squared = np.square(z)
        a[4 : 4 + count], a[4 + count :] = squared[:count] - 1, z[:count] * (squared[:count] - 3)
        size, square, a2 = counts * np.abs(e), counts * e * e, a * a
        powers = [counts.sum(), counts @ e, square.sum(), square @ e, square @ (e * e), size.sum()]
        signed, noisy = mass * residuals, (mass * residuals) ** 2 / block.repeats
        z, squared = z[:MOST_CROSSED], squared[:MOST_CROSSED]
        pairs = ((z, mass), (squared, mass), (z, signed), (squared, noisy))
        watched = [0, 2, 3, *range(4, 4 + count)]
        of_curves = np.array([a @ counts, a2 @ counts, a @ size])[:, watched]
        of_z = [x.against(counts), x.holding(x.values**2).against(counts), x.against(size)]
        series, held_out = np.array([e, level]), influence.held_out**2
        notable = (influence.cooks_distance, np.abs(influence.studentized), influence.leverage)
        return ResidualSums(
            np.array(powers),
            np.vecdot(series[:, 1:], series[:, :-1]),
            series[:, [0, -1]].T,
            np.array([a2 @ mass, a @ signed, a2 @ noisy, np.full(len(a), noisy.sum())])[:, 1:],
            x.against(a[1:] if block.mass is None else a[1:] * mass),
            np.array([(values * weights).dot(values.T) for values, weights in pairs]),
            np.hstack([of_curves, of_z]),
            np.array([np.nan_to_num(held_out), ~np.isnan(held_out)]) @ block.repeats,
            *(_notable(influence, scores) for scores in notable),
        )

    return rows.reduce(work, ResidualSums.__add__, basis.shift)


def _notable(influence: Influence, scores: Array) -> tuple[Notable, ...]:
    block, scores = influence.block, np.fmax(scores, 0)
    top = np.argpartition(-scores, min(NOTABLE_ROWS, len(scores)) - 1)[:NOTABLE_ROWS]
    top = top[np.argsort(-scores[top], kind="stable")]
    q = block.x[top].times(influence.basis.whitener) * block.precision[top] ** 0.5
    positions = block.rows.positions[top].tolist()
    t = np.nan_to_num(influence.studentized[top], nan=np.inf)
    places = map(block.rows.chunk.locate, positions)
    return tuple(
        map(Notable, scores[top].tolist(), positions, places, t, influence.residual[top], q.T)
    )


def column_names(regression: AnyRegression, columns: Array) -> list[str]:
    design = regression.design
    return [design.names[design.coefficient_of(j)] if j else "" for j in columns]


def strongest(t: Array, df: int) -> tuple[int, float]:
    """The largest of several t statistics, and its p-value allowing for their number."""
    best, tests = int(np.abs(t).argmax()), max(int(np.count_nonzero(t)), 1)
    return best, min(1.0, 2 * float(stdtr(df, -abs(t[best]))) * tests)
