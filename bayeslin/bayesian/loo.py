"""Leave-one-out cross-validation: elpd = Σ log p(yᵢ | y₋ᵢ), with the priors held fixed."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from bayeslin.arrays import Array
from bayeslin.design.rows import Rows
from bayeslin.errors import counted
from bayeslin.moments.basis import Basis
from bayeslin.render.numbers import estimate, number

HIGHEST_K = 0.7


def sampling_weights(each: Iterable[Rows], count: int) -> Array:
    """Those of some fits to the same rows: the mean over the fits that have any, or else ones."""
    sampled = (rows for rows in each if "sampling_weights" in rows.builder.mask.roles)
    found = [rows.collect(lambda block: block.sampling_weights, None) for rows in sampled]
    return np.mean(found, axis=0) if found else np.ones(count)


def weighted_mean(scores: Array, counts: Array, weights: Array) -> tuple[float, float]:
    """The population's mean score, and its standard error as that of a ratio of two sums."""
    n, total = counts.sum(), counts @ weights
    mean = float(counts * weights @ scores / total)
    squares = counts @ (weights * (scores - mean)) ** 2
    return mean, float(np.sqrt(squares * n / max(n - 1, 1)) / total)


@dataclass(frozen=True, eq=False, repr=False)
class Loo:
    """`pointwise` has a value for each row used, which its count or sampling weight scales.

    `pareto_k` is None if the result is exact. It is NaN for a row whose importance weights were
    so even that they needed no smoothing.
    """

    elpd: float
    se: float
    p: float  # the effective number of parameters; NaN if the model can interpolate its rows
    pointwise: Array
    pareto_k: Array | None

    @classmethod
    def of(cls, basis: Basis, table: Array, rows: Rows) -> Loo:
        """The table's rows are log p(yᵢ | y₋ᵢ), log p(yᵢ | y), the count, and any Pareto k."""
        held_out, within, counts = table[:3]
        weights = sampling_weights([rows], len(counts))
        mean, se = weighted_mean(held_out, counts, weights)
        p = float(counts * weights @ (within - held_out)) if basis.df_resid else np.nan
        return cls(basis.n * mean, basis.n * se, p, held_out, table[3] if len(table) > 3 else None)

    def __repr__(self) -> str:
        method = "exact" if self.pareto_k is None else "PSIS"
        figures = f"elpd {estimate(self.elpd, self.se)} (se {number(self.se)})"
        size = "" if np.isnan(self.p) else f", {number(self.p)} effective parameters"
        return "\n".join([f"Leave-one-out, {method}: {figures}{size}", *self.troubles()])

    def troubles(self) -> list[str]:
        found = []
        if undefined := int(np.isnan(self.pointwise).sum()):
            found.append(
                f"elpd is undefined: for {counted(undefined, 'row')}, the other rows and a flat "
                "prior leave the prediction improper. Use proper priors, such as the default."
            )
        if self.pareto_k is not None and (high := int((self.pareto_k > HIGHEST_K).sum())):
            found.append(
                f"Pareto k is above {HIGHEST_K} for {counted(high, 'row')} of great influence, so "
                "elpd may be too high. Look at those rows. For outliers among independent rows, "
                'try noise="student".'
            )
        return found
