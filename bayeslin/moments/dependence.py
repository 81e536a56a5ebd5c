"""Rows that depend on each other: y ~ N(Xw, σ²V), where V has a few parameters x.

Given x this is generalised least squares, whose moments are SᵀV⁻¹S. Here S = [Q, e] holds the
orthonormal columns and the residuals of ordinary least squares, so units and collinearity have
already been dealt with. S has k = rank + 1 columns, and a batch has B values of x.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayeslin.arrays import Array
from bayeslin.design.group_terms import GroupFactor
from bayeslin.design.rows import Block, Rows
from bayeslin.moments.basis import Basis
from bayeslin.parallel import portions

BATCH_CELLS = 1 << 19


class Generalised(NamedTuple):
    """`gradient(A)` is that of tr(A·gram) + log_det with respect to x, for a symmetric A."""

    gram: Array  # SᵀV⁻¹S: (B, k, k)
    log_det: Array  # log|V|, apart from the weights: (B,)
    gradient: Callable[[Array], Array]  # from (B, k, k) to (B, len(x))


class Shared(NamedTuple):
    """What some rows share with those of the fit. Variances are in units of σ²."""

    fitted: Array  # what their groups' effects explain of S: (k, rows)
    variance: Array  # of those effects, given the coefficients
    noise: Array  # of effects that count as noise, where the mean is over all groups


class Dependence(ABC):
    """A kind of dependence supplies its moments. Estimation and prediction are written once."""

    kind: str  # as the subject of a sentence
    factors: tuple[GroupFactor, ...] = ()

    @property
    @abstractmethod
    def names(self) -> tuple[str, ...]:
        """Those of the parameters as they are reported, which are as many as the free entries."""

    @property
    @abstractmethod
    def free(self) -> Array:
        """The entries of x that a fit varies."""

    @property
    @abstractmethod
    def cost(self) -> float:
        """Roughly how many numbers are handled for each x."""

    @abstractmethod
    def start(self) -> Array: ...

    @abstractmethod
    def scales(self, x: Array) -> Array:
        """For each entry, about how far it must move to make a difference."""

    @abstractmethod
    def moments(self, x: Array) -> Generalised: ...

    @abstractmethod
    def reported(self, x: Array, sigma: Array) -> Array:
        """The parameters in the data's units: (B, names)."""

    @abstractmethod
    def inverse_rows(self, x: Array, basis: Basis, rows: Rows) -> Iterator[Iterator[Array]]:
        """For each run of rows, and within it for each x: V⁻¹S, and three more rows.

        Those are V⁻¹'s diagonal, what it would be with the group effects known, and the counts.
        """

    @abstractmethod
    def explained_noise(self, x: Array, coef: Array, basis: Basis, rows: Rows) -> dict[str, Array]:
        """Roles, by position, that turn the residuals S·coef into independent ones, for checks."""

    def roots(self, x: Array) -> list[Array]:
        """Each factor's Λ."""
        return []

    @abstractmethod
    def at_boundary(self, x: Array) -> list[str]:
        """A phrase for each parameter that is at an end of its range."""

    def require_identified(self, basis: Basis) -> None:
        """Refuse parameters that no data in this design could tell apart."""
        return

    def noise_df(self, basis: Basis) -> float:
        """Roughly the degrees of freedom of σ."""
        return basis.df_resid

    @property
    def group_df(self) -> float:
        """The same of the spread between groups."""
        return np.inf

    def shares(self, basis: Basis, x: Array, delta: Array, sigma: Any) -> Array:
        """Those of the columns, the groups and the noise in the response's variance: (3, B).

        The first is the marginal R² of Nakagawa and Schielzeth, and with the second the
        conditional. Without groups, it is what the line explains of the rows, since the variance
        of a persistent series is a poor guide to that of one stretch of it.
        """
        if not self.factors:
            moved = (delta[:, int(basis.centred) :] ** 2).sum(axis=1)
            left = np.minimum((basis.rss + moved) / basis.tss, 1)
            return np.array([1 - left, 0 * left, left])
        fixed = ((basis.effects + delta)[:, int(basis.centred) :] ** 2).sum(axis=1) / basis.df_total
        parts = np.array([fixed, self.between(x) * sigma**2, sigma**2 + 0 * fixed])
        return np.asarray(parts / parts.sum(axis=0))

    @property
    def grid(self) -> Array | None:
        """Where x is one bounded number, some values that span its range."""
        return None

    def settled(self, x: Array) -> Array:
        """With what is at a boundary, but for rounding, put exactly on it."""
        return x

    def between(self, x: Array) -> Array:
        """The variance that groups add to an average row, in units of the noise's own: (B,)."""
        return np.zeros(len(x))

    def levels(self, block: Block) -> Sequence[Any]:
        """All that `given` needs to know of some rows, as arrays whose last axis runs over them."""
        return ()

    def given(self, x: Array) -> Callable[[Sequence[Any]], Shared | None]:
        return lambda levels: None

    def batches(self, count: int) -> list[slice]:
        step = max(int(BATCH_CELLS // self.cost), 1)
        return portions(count, step)

    def grams(self, x: Array) -> tuple[Array, Array]:
        """The moments and log|V| for any number of x."""
        parts = [self.moments(x[at])[:2] for at in self.batches(len(x))]
        return np.concatenate([p[0] for p in parts]), np.concatenate([p[1] for p in parts])


def standard_columns(basis: Basis, block: Block) -> Array:
    """S for a block, before the roots of its weights: (k, rows)."""
    return block.xy.times(to_standard(basis))


def to_standard(basis: Basis) -> Array:
    """The matrix that takes [Z, y] to S."""
    return np.column_stack([np.pad(basis.whitener, [(0, 1), (0, 0)]), basis.residual_map])


def by_position(rows: Rows, shift: Array, work: Callable[[Block], Array], fill: Any) -> Array:
    """Values for each row of the table, with `fill` for those that the fit did not use."""
    rows = rows.positioned()
    found = rows.collect(lambda block: np.vstack([block.rows.positions, work(block)]), shift)
    size = rows.source.count()
    table = np.full((size, len(found) - 1), fill, float).T
    table[:, found[0].astype(int)] = found[1:]
    return table
