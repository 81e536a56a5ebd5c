"""One pass that sums all that the checks need to know of the residuals."""

from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add

import numpy as np
from scipy.special import stdtr

from bayeslin.analysis.regression import AnyRegression
from bayeslin.arrays import Array
from bayeslin.design.group_sums import GroupSums, Pile
from bayeslin.design.matrix import Matrix
from bayeslin.design.rows import Block
from bayeslin.design.timeline import in_sequence, times_and_series
from bayeslin.least_squares.influence import Influence
from bayeslin.moments.basis import Basis
from bayeslin.parallel import portions

MOST_CROSSED = 40  # columns, whose products in pairs are tried
MOST_PROJECTED = 100  # columns, whose curves are set against all the model's columns
NOTABLE_ROWS = 12
RUN_ROWS, RUN_CELLS = 2048, 1 << 17  # the curves of a run of this size stay in the cache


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

    The curves are the row's time or position, the square and cube of the fitted value, and the
    squares and then the cubes of the `curved_columns`. All are standardised before they are raised.
    """

    powers: Array  # Σe⁰ … Σe⁴, then Σ|e|
    lagged: Array  # see `_lagged`
    ends: Array  # the first and the last row's `_neighbours`
    curves: Array  # for each curve a: Σw·a², Σ√w·a·e, Σe²·w·a², Σe²·w
    curves_by_z: Array  # Σw·a·z: (`projected_curves`, columns)
    products: Array  # for each product a of two crossed columns: Σw·a, and the first three above
    spread: Array  # for the fitted value, the squares and each column v: Σv, Σv², Σ|e|·v
    held_out: Array  # Σ(e/(1 − h))² in y's units, and the number of rows that it covers
    influential: tuple[Notable, ...]  # by Cook's distance
    outlying: tuple[Notable, ...]  # by the size of the studentised residual
    remote: tuple[Notable, ...]  # by leverage
    in_time: tuple[Array, ...] = ()  # under order=, what `lagged` needs of every row
    by_level: tuple[Pile[GroupSums], ...] = ()  # Σw·a within each absorbed level
    absorbed: Array | float = 0.0  # what the absorbed effects explain of each Σw·a²

    def __add__(self, later: ResidualSums) -> ResidualSums:
        sums = {key: value + getattr(later, key) for key, value in vars(self).items()}
        sums["lagged"] += _lagged(np.array([self.ends[1], later.ends[0]]).T)
        sums["ends"] = np.array([self.ends[0], later.ends[1]])
        sums["by_level"] = tuple(map(add, self.by_level, later.by_level, strict=True))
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


def projected_curves(count: int) -> Array:
    """The places among the curves of the first three, and of those of the first few columns."""
    few = np.arange(min(count, MOST_PROJECTED))
    return np.concatenate([np.arange(3), 3 + few, 3 + count + few])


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
    stored_at = np.searchsorted(dense, columns := columns.astype(int)) - len(dense)
    root_weight, sigma = basis.total_weight**0.5, (basis.rss / basis.n) ** 0.5
    means = (basis.root[0, columns] / root_weight if basis.centred else 0 * columns)[:, None]
    sds = (basis.column_lengths[columns] / root_weight)[:, None]
    if absorption := regression.design.absorption:  # a curve is of the whole column
        sds = np.asarray(absorption.lengths)[columns - 1, None] / root_weight
    to_fitted = basis.whitener[:, int(basis.centred) :] @ basis.effects[int(basis.centred) :]
    to_fitted *= root_weight / (basis.explained**0.5 or np.inf)
    is_ordered, start, span = "order" in rows.builder.mask.roles, 0.0, rows.source.size or basis.n
    shared, projected = (
        rows.source.in_memory,
        slice(1, None) if count <= MOST_PROJECTED else 1 + projected_curves(count),
    )
    if is_ordered:
        times = rows.collect(
            lambda block: np.sort(times_and_series(block.rows, shared)[0])[[0, -1]], None
        )
        start, span = times.min(), np.ptp(times) or 1

    def standardised(x: Matrix) -> Array:
        z = x.values[stored_at + 1] - means
        z /= sds
        return np.ascontiguousarray(z)

    def work(block: Block) -> ResidualSums:
        influence, x, counts = Influence(own, block), block.whole_x, block.shares
        residuals = basis.residuals(block.xy) / sigma
        e, mass = residuals * block.noise_precision**0.5, block.precision * block.repeats
        if basis.absorbed_df:  # a small level's residuals are smaller
            slack = np.maximum(1 - block.precision * block.absorbed_leverage, 1e-6)
            e *= np.sqrt(basis.n_within / basis.n / slack)
        times, series = (
            times_and_series(block.rows, shared) if is_ordered else (block.rows.positions, e)
        )
        level = fitted = x.times(to_fitted)
        if absorption and block.absorbed:  # the spread may follow the effects too
            fitted = block.absorbed.fitted()[-1] + block.y - residuals * sigma
            fitted = (fitted - np.asarray(absorption.means)[-1]) * root_weight / basis.tss**0.5
        square = level * level
        first = np.array([fitted, (times - start) / span - 0.5, square - 1, level * (square - 3)])
        size, square, signed = counts * np.abs(e), counts * e * e, mass * residuals
        powers = [counts.sum(), counts @ e, square.sum(), square @ e, square @ (e * e), size.sum()]
        weights = np.array([size, signed, counts, mass, signed**2 / block.repeats])

        def of_run(at: slice) -> tuple[Array, ...]:
            a = _curves(first[:, at], (z := standardised(x[at]))[:count])
            weighted = a[projected] if block.mass is None else a[projected] * mass[at]
            curves, products, spread = _weighted_sums(a, z, x[at], weights[:, at])
            return curves, block.x[at].against(weighted), products, spread

        runs = map(of_run, portions(len(block), max(RUN_ROWS, RUN_CELLS // len(x.values))))
        curves, curves_by_z, products, spread = map(partial(reduce, add), zip(*runs, strict=True))
        neighbours, held_out = _neighbours(block, e, fitted), influence.held_out**2
        codes = (block.absorbed and block.absorbed.codes) or ()
        a = _curves(first, standardised(x)[:count]) if codes else first
        return ResidualSums(
            np.array(powers),
            _lagged(neighbours),
            neighbours[:, [0, -1]].T,
            curves,
            curves_by_z,
            products,
            spread,
            np.array([np.nan_to_num(held_out), ~np.isnan(held_out)]) @ block.repeats,
            _notable(influence, _moves(influence)),
            _notable(influence, np.abs(influence.studentized)),
            _notable(influence, influence.leverage),
            in_time=(times, series, neighbours) if is_ordered else (),
            by_level=tuple(GroupSums.of(each, a[1:].T, block.mass) for each in codes),
        )

    sums = rows.reduce(work, ResidualSums.__add__, basis.shift)
    if absorption:
        by_level, unit = [pile.whole().sums for pile in sums.by_level], absorption.weight_unit
        explained = absorption.crossing.project(by_level, sums.curves[0] / unit)[1]
        sums = replace(sums, absorbed=explained.diagonal() * unit, by_level=())
    if is_ordered:
        times, series, table = (np.concatenate(sums.in_time[j::3], axis=-1) for j in range(3))
        table, series = table[:, (order := in_sequence(times, series))], series[order]
        lagged = _lagged(table, series[1:] == series[:-1])
        sums = replace(sums, lagged=lagged, ends=table[:, [0, -1]].T, in_time=())
    return sums


def _curves(first: Array, z: Array) -> Array:
    """The rows of `first`, then z² − 1 and z³ − 3z, which a normal z leaves uncorrelated."""
    a = np.empty((len(first) + 2 * len(z), z.shape[1]))
    a[: len(first)], (squares, cubes) = first, a[len(first) :].reshape(2, *z.shape)
    np.square(z, out=squares)
    np.subtract(squares, 3, out=cubes)
    cubes *= z
    squares -= 1
    return a


def _weighted_sums(a: Array, z: Array, x: Matrix, weights: Array) -> tuple[Array, Array, Array]:
    """`curves`, `products` and `spread`. The rows of `weights` are |e|, √w·e, 1, w and w·e²."""
    size, signed, counts, mass, noisy = weights
    by_size, by_sign, plain = map(a.dot, (size, signed, counts))
    plain_squares, by_mass, by_noise = map(np.square(a).dot, (counts, mass, noisy))
    squared = np.square(z := z[:MOST_CROSSED])
    pairs = ((z, mass), (squared, mass), (z, signed), (squared, noisy))
    watched = [0, *range(2, 2 + len(a) // 2)]
    of_z = [x.against(counts), x.holding(x.values**2).against(counts), x.against(size)]
    return (
        np.array([by_mass, by_sign, by_noise, np.full(len(a), noisy.sum())])[:, 1:],
        np.array([(values * each).dot(values.T) for values, each in pairs]),
        np.hstack([np.array([plain, plain_squares, by_size])[:, watched], of_z]),
    )


def _neighbours(block: Block, e: Array, level: Array) -> Array:
    """e and the fitted value, then for each absorbed factor the row's level and its share of it."""
    table = [e, level]
    if block.absorbed and block.absorbed.codes:
        absorption = block.absorbed.absorption
        each = zip(block.absorbed.codes, absorption.crossing.weights, strict=True)
        for codes, weights in sorted(each, key=lambda pair: -len(pair[1])):
            share = block.precision * absorption.weight_unit / weights[codes]
            table += [codes, np.sqrt(share / np.maximum(1 - share, 1e-6))]
    elif "group" in block.rows.extras:
        share = block.precision * block.absorbed_leverage
        size, extras = np.sqrt(share / np.maximum(1 - share, 1e-6)), block.rows.extras
        for name in (name for name in extras if name.startswith("group direction")):
            table += [np.asarray(extras["group"]), size * np.asarray(extras[name])]
    return np.array(table)


def _lagged(table: Array, are_neighbours: Array | bool = True) -> Array:
    """Σ eₜeₜ₋₁, the same of the fitted value, and how many neighbours share their main level.

    Residuals of one absorbed level sum to 0, and the correlation which that causes is taken out.
    """
    later, earlier = table[:, 1:], table[:, :-1]
    products = np.vstack([later[:2] * earlier[:2], (later[2:3] == earlier[2:3]).all(axis=0)])
    products[0] += ((later[2::2] == earlier[2::2]) * later[3::2] * earlier[3::2]).sum(axis=0)
    return np.asarray((products * are_neighbours).sum(axis=1))


def _moves(influence: Influence) -> Array:
    """Cook's distance, for the coefficients alone if there are absorbed effects too."""
    block, basis = influence.block, influence.basis
    if not basis.absorbed_df:
        return influence.cooks_distance
    own = 1 - block.precision * block.absorbed_leverage / influence.leverage
    return np.asarray(influence.cooks_distance * own * basis.full_rank / max(basis.rank, 1))


def _notable(influence: Influence, scores: Array) -> tuple[Notable, ...]:
    block, scores = influence.block, np.fmax(scores, 0)
    top = np.argpartition(-scores, min(NOTABLE_ROWS, len(scores)) - 1)[:NOTABLE_ROWS]
    top = top[np.argsort(-scores[top], kind="stable")]
    q = block.x[top].times(influence.basis.whitener) * block.precision[top] ** 0.5
    positions = block.rows.positions[top].tolist()
    t = np.nan_to_num(influence.studentized[top], nan=np.inf)
    places = map(block.rows.chunk.locate, positions)
    return tuple(
        map(
            Notable,
            scores[top].tolist(),
            positions,
            places,
            t,
            influence.residual[top],
            q.T,
            strict=True,
        )
    )


def column_names(regression: AnyRegression, columns: Array) -> list[str]:
    design = regression.design
    return [design.names[design.coefficient_of(j)] if j else "" for j in columns]


def strongest(t: Array, df: int) -> tuple[int, float]:
    """The largest of several t statistics, and its p-value allowing for their number."""
    best, tests = int(np.abs(t).argmax()), max(int(np.count_nonzero(t)), 1)
    return best, min(1.0, 2 * float(stdtr(df, -abs(t[best]))) * tests)
