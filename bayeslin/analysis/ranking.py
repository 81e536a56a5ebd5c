"""Rank models by how well each predicts a row from all the others."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslin.analysis.fitted import Fitted
from bayeslin.arrays import Array
from bayeslin.bayesian.exact import Exact
from bayeslin.bayesian.loo import leave_one_out
from bayeslin.bayesian.sampled import Sampled
from bayeslin.data.formula.evaluation import evaluate
from bayeslin.data.formula.expressions import Call, Expression, variables, walk
from bayeslin.data.groups import scramble
from bayeslin.data.rows import Block, Rows
from bayeslin.errors import BayeslinError, warn
from bayeslin.least_squares.inference import LeastSquares
from bayeslin.least_squares.influence import Influence

PRIOR_SCALES = (0.2, 0.4, 1.0, 2.0, 4.0)
_ONE_TO_ONE = {
    *("I", "+", "-", "*", "/", "**", "negative", "reciprocal", "power", "pow", "sqrt", "cbrt"),
    *("log", "log2", "log10", "log1p", "exp", "exp2", "exp10", "expm1", "square"),
    *("arcsinh", "asinh", "arcsin", "asin", "arctanh", "atanh", "arctan", "atan", "tanh"),
}


def _response(fitted: Fitted[Any]) -> Expression:
    assert fitted.design.formula.response is not None
    return fitted.design.formula.response


def require_same_rows(fits: Mapping[str, Fitted[Any]], weights: bool = True) -> None:
    """The same values of the response's column, in the same order, with the same weights."""
    (first, reference), *others = fits.items()
    marks: dict[int, int] = {}

    def mark(fitted: Fitted[Any]) -> int:
        rows = fitted.rows("Comparing models")
        if id(rows) not in marks:
            marks[id(rows)] = _fingerprint(rows, fitted.basis.mean_weight if weights else None)
        return marks[id(rows)]

    for name, fitted in others:
        if variables(_response(fitted)) != variables(_response(reference)):
            raise BayeslinError(
                f"{first} and {name} have different responses, {reference.design.response} and "
                f"{fitted.design.response}, so they cannot be compared."
            )
        if fitted.basis.n != reference.basis.n or mark(fitted) != mark(reference):
            raise BayeslinError(
                f"{first} and {name} were fitted on different rows or weights "
                f"({reference.basis.n:,} and {fitted.basis.n:,} rows). Drop the rows that either "
                "lacks, and fit both again."
            )


def _fingerprint(rows: Rows, mean_weight: float | None) -> int:
    names = variables(*filter(None, [rows.design.formula.response]))

    def work(block: Block) -> tuple[int, int]:
        columns = [np.asarray(block.rows.columns[name], dtype=float) for name in names]
        columns.append(block.repeats)
        if mean_weight:
            columns.append((block.precision / mean_weight).astype(np.float32).astype(float))
        keys = np.zeros(len(block), np.uint64)
        for column in columns:
            keys = scramble(keys + column.view(np.uint64))
        # A polynomial in 3, modulo 2⁶⁴, depends on the order of the rows and not on the blocks.
        powers = np.cumprod(np.full(len(block), 3, np.uint64))
        return int(keys @ powers), int(powers[-1])

    return rows.reduce(
        work, lambda a, b: ((a[0] + a[1] * b[0]) % 2**64, a[1] * b[1] % 2**64), None
    )[0]


def _log_jacobian(name: str, fitted: Fitted[Any]) -> Array:
    """log |d response/dy| for each row, which turns a density of the response into one of y."""
    response, state = _response(fitted), fitted.design.state
    nodes = list(walk(response))
    column, step = variables(response)[0], 2.0**-300

    @np.errstate(all="ignore")
    def work(block: Block) -> Array:
        y = np.asarray(block.rows.columns[column], dtype=float)
        slopes = [
            np.imag(evaluate(response, {column: y + 1j * h}, state)) / h for h in (step, 2 * step)
        ]
        return np.where(np.isclose(slopes[0], slopes[1], atol=0), slopes[0], np.nan)

    if len(variables(response)) == 1 and all(
        n.function in _ONE_TO_ONE for n in nodes if isinstance(n, Call)
    ):
        slopes = fitted.rows("Ranking").collect(work, None)
        if (slopes > 0).all() or (slopes < 0).all():
            return np.asarray(np.log(np.abs(slopes)))
    raise BayeslinError(
        f"The response of {name}, {response.label}, is not a smooth one-to-one function of "
        f"{column} alone on these rows, so its fit cannot be put on the others' scale. Rank only "
        "models that share it."
    )


@dataclass(frozen=True)
class _Scored:
    figures: dict[str, float]
    squares: Array | None
    densities: Array
    jacobian: float


def _score(name: str, fitted: Fitted[Any], counts: Array, rescale: bool) -> _Scored:
    basis, inference, rows = fitted.basis, fitted.inference, fitted.rows("Ranking")
    jacobians = _log_jacobian(name, fitted) if rescale else np.zeros(len(counts))
    jacobian = float(jacobians @ counts)
    if isinstance(inference, Exact | Sampled):
        loo = leave_one_out(inference, rows)
        for trouble in loo.troubles():
            warn(f"{name}: {trouble}")
        return _Scored({"p_loo": loo.p}, None, loo.pointwise + jacobians, jacobian)
    if not isinstance(inference, LeastSquares):
        raise BayeslinError(
            f"{name} is a ridge fit. Compare its loo_mse with the others' directly."
        )

    def work(block: Block) -> Array:
        influence = Influence(basis, block)
        return np.array([influence.held_out**2 / basis.mean_weight, influence.held_out_density])

    squares, densities = rows.collect(work, basis.shift)
    if np.isnan(squares).any():
        warn(f"{name} cannot predict a row of leverage 1 from the others, so its score is NaN.")
    figures = {"aic": inference.aic - 2 * jacobian, "bic": inference.bic - 2 * jacobian}
    return _Scored(figures, squares, densities + jacobians, jacobian)


def rank(fits: Mapping[str, Fitted[Any]], bayes_factors: bool) -> dict[str, dict[str, float]]:
    """Best first: by squared error if all are least squares on one response, else by density."""
    require_same_rows(fits, weights=False)
    first = next(iter(fits.values()))
    counts = first.rows("Ranking").collect(lambda block: block.repeats, None)
    n = counts.sum()
    rescale = len({fitted.design.response for fitted in fits.values()}) > 1
    scored = {name: _score(name, fitted, counts, rescale) for name, fitted in fits.items()}
    logs = [f.basis.census.log_weights - n * np.log(f.basis.mean_weight) for f in fits.values()]
    by_squares = (
        not rescale and np.ptp(logs) < 1e-6 and all(s.squares is not None for s in scored.values())
    )
    losses: dict[str, Any] = {
        k: s.squares if by_squares else -s.densities for k, s in scored.items()
    }
    order = sorted(fits, key=lambda name: np.nan_to_num(losses[name] @ counts, nan=np.inf))

    def total(values: Array) -> tuple[float, float]:
        mean = values @ counts / n
        se = np.sqrt((values - mean) ** 2 @ counts / max(n - 1, 1) / n)
        return (mean, se) if by_squares else (-n * mean + 0.0, n * se)

    table = {}
    for name in order:
        score, difference = total(losses[name]), total(losses[name] - losses[order[0]])
        titles = ("loo_mse" if by_squares else "elpd_loo", "se", "diff", "diff_se")
        table[name] = dict(zip(titles, (*score, *difference), strict=True)) | scored[name].figures
    for title, factors in _bayes_factors(fits, scored, order[0], bayes_factors).items():
        for name, factor in zip(fits, factors, strict=True):
            table[name][title] = float(factor)
    return table


def _bayes_factors(
    fits: Mapping[str, Fitted[Any]], scored: Mapping[str, _Scored], best: str, wanted: bool
) -> dict[str, Array]:
    """Each model's evidence over the best's. A preset's scale is arbitrary, so it is varied."""
    posteriors = [fitted.inference for fitted in fits.values()]
    if not all(isinstance(p, Exact | Sampled) and np.isfinite(p.log_evidence) for p in posteriors):
        if wanted:
            raise BayeslinError(
                "Bayes factors need posteriors with Gaussian noise and proper Normal priors."
            )
        return {}
    stated = [
        len(p.model.stated.keys() - {0} if not p.model.basis.first else p.model.stated)
        + len(p.model.dropped)
        == len(p.model.names) - 1 + p.model.basis.first
        for p in posteriors
    ]
    if not all(stated) and not wanted:
        return {}

    def logs(scale: float) -> Array:
        evidence = [
            scored[name].jacobian
            + (p if own else Exact(p.model.widened(scale), p.sampling)).log_evidence
            for name, p, own in zip(fits, posteriors, stated, strict=True)
        ]
        return np.asarray(np.array(evidence) - evidence[list(fits).index(best)])

    with np.errstate(over="ignore"):
        if all(stated):
            return {"bayes_factor": np.exp(logs(1)), "log_bayes_factor": logs(1)}
        factors = np.exp([logs(scale) for scale in PRIOR_SCALES])
    return {"bayes_factor_low": factors.min(axis=0), "bayes_factor_high": factors.max(axis=0)}
