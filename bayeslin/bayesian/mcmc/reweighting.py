"""For Student-t noise or `noise_scale`: the rows, and a Gaussian fit at the likelihood's mode."""

from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
from scipy.linalg import solve_triangular

from bayeslin.arrays import Array
from bayeslin.bayesian.model import Model
from bayeslin.bayesian.noise import NU_LEAST, NU_RATE, NU_SHAPE, Observations, log_density
from bayeslin.design.rows import Block, Rows
from bayeslin.errors import BayeslinError

MOST_CELLS = 20_000_000
_NU_GRID = NU_LEAST + np.geomspace(0.05, 200, 16)
_NEED = "Student-t noise and noise_scale need every row in memory"


def require_few_rows(rows: Rows, width: int) -> None:
    """The rows are counted only as far as the limit."""
    most = MOST_CELLS // width
    if (rows.source.size or most + 1) > most and any(
        n > most for n in accumulate(rows.map(len, None))
    ):
        raise BayeslinError(
            f"{_NEED}. The limit is {MOST_CELLS:,} numbers, which is {most:,} rows of {width:,} "
            'columns. Fit a sample of the rows, or use bl.ols with se="HC3".'
        )


@dataclass(frozen=True, eq=False)
class WeightedRows:
    """The rows times √w. Their noise is residuals − q·Δθ, where q is (rows, rank)."""

    q: Array
    residuals: Array
    scale_columns: Array  # rows × columns, standardised
    counts: Array

    @classmethod
    def of(cls, model: Model, rows: Rows | None) -> WeightedRows:
        basis, sds = model.basis, model.specification.scale_sds
        if rows is None:
            raise BayeslinError(f"{_NEED}, and a saved or updated model has none. Fit it again.")

        def whiten(block: Block) -> Array:
            part = Observations.of(model, block)
            own = np.vstack([block.x.times(basis.whitener), part.residuals]) * part.weights**0.5
            return np.vstack([own, part.scale_columns, part.counts])

        table, rank = rows.collect(whiten, basis.shift).T, basis.rank
        columns = table[:, rank + 1 : -1] / (1.0 if sds is None else sds)
        return cls(table[:, :rank], table[:, rank], columns, table[:, -1])


@dataclass(frozen=True, eq=False)
class LikelihoodMode:
    """Near its mode, the likelihood is Gaussian in θ′, where Δθ = centre + spread·θ′."""

    centre: Array
    spread: Array
    rss: float
    nu: float | None
    gamma: Array  # for the standardised columns
    gamma_spread: Array
    log_mass: float = 0.0  # what this mode has beyond the mass of its Gaussian likelihood


def reweight(model: Model, rows: WeightedRows) -> list[LikelihoodMode]:
    """Iteratively reweighted least squares, since plain least squares may be far from the mode.

    An outlier of high leverage makes two modes, so a second start all but ignores such rows.
    """
    columns, rank = rows.scale_columns, model.basis.rank
    information = 2 * (columns.T * rows.counts) @ columns + np.eye(columns.shape[1])
    gamma_spread = np.linalg.inv(np.linalg.cholesky(information)).T
    nu = NU_LEAST if model.specification.noise == "student" else None
    gamma = np.zeros(len(information))
    plain = LikelihoodMode(np.zeros(rank), np.eye(rank), 0.0, nu and 10.0, gamma, gamma_spread)
    if not model.basis.rss:
        return [plain]
    leverage = np.vecdot(rows.q, rows.q)
    starts = [np.ones(len(leverage)), np.maximum(1 - leverage, 1e-12) ** 2]
    start = replace(plain, nu=nu)
    return [_irls(rows, weights, start) for weights in starts[: 2 if nu else 1]]


def _irls(rows: WeightedRows, weights: Array, start: LikelihoodMode) -> LikelihoodMode:
    """Climb by EM for θ and σ and Fisher scoring for γ. ν is held low until those settle."""
    counts, columns, rank = rows.counts, rows.scale_columns, rows.q.shape[1]
    table, freedom = np.column_stack([rows.q, rows.residuals]), counts.sum() - rank
    nu, gamma, sigma = start.nu, start.gamma, np.inf
    for _ in range(200):
        scales = np.exp(columns @ gamma)
        root = np.linalg.qr(table * (np.sqrt(counts * weights) / scales)[:, None], mode="r")[:rank]
        centre = solve_triangular(root[:, :-1], root[:, -1])
        residuals = (rows.residuals - rows.q @ centre) / scales
        rss = float((counts * weights) @ residuals**2)
        sigma, before = np.sqrt(rss / freedom), sigma
        if not sigma > 1e-15 * np.abs(rows.residuals).max():
            raise BayeslinError(
                "Most rows lie exactly on one plane, so under this noise model σ shrinks to 0 and "
                "the posterior is improper. Use the default noise."
            )
        z = residuals / sigma
        weights = weights if nu is None else (nu + 1) / (nu + z * z)
        score = columns.T @ (counts * (weights * z * z * counts.sum() / freedom - 1)) - gamma
        step = start.gamma_spread @ (score @ start.gamma_spread)
        change = np.abs(columns @ step).max()
        gamma = gamma + step / max(change, 1.5)
        settled, previous = max(change, abs(before / sigma - 1)) < 2e-3, nu
        if nu is not None and (settled or nu > NU_LEAST):
            logs = NU_SHAPE * np.log(_NU_GRID - NU_LEAST) - NU_RATE * _NU_GRID
            nu = _NU_GRID[np.argmax(logs + [counts @ log_density(z, df) for df in _NU_GRID])]
        if settled and nu == previous:
            break
    spread = solve_triangular(root[:, :-1], np.eye(rank))
    log_mass = counts @ log_density(z, nu) - np.log(np.abs(root.diagonal())).sum()
    return LikelihoodMode(centre, spread, rss, nu, gamma, start.gamma_spread, log_mass)
