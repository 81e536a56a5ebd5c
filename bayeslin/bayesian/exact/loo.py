"""Each row's exact density given all the others, in a conjugate model.

Given σ, let row i have residual e and leverage h under the posterior. Then yᵢ given the others is
normal with variance σ²/(1 − h), and misses its mean by e/(1 − h). Over σ,

    1/p(yᵢ | y₋ᵢ) = E[1/p(yᵢ | y₋ᵢ, σ) | y].
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import logsumexp

from bayeslin.arrays import Array
from bayeslin.bayesian.exact.integration import integrate
from bayeslin.bayesian.noise import Observations
from bayeslin.bayesian.priors import PowerLaw
from bayeslin.design.rows import Block, Rows
from bayeslin.quadrature import gauss_rule

if TYPE_CHECKING:
    from bayeslin.bayesian.exact.posterior import Exact

_LOG_2PI = np.log(2 * np.pi)


def _unweighted(squares: Array, slack: Array, power: Array) -> Array:
    """log p(yᵢ | y₋ᵢ, σ) + log σ√2π, from e²/σ² and 1 − h, for a row with a sampling weight.

    The row is in the posterior to the power of that weight, but is predicted as one observation.
    """
    variance = 1 + (1 / slack - 1) / power
    return np.asarray(-(squares / slack / (slack * variance) + np.log(variance)) / 2)


@dataclass(frozen=True, eq=False)
class _Rotated:
    """Rows times √w in the rotated coordinates, with their residuals e and `slack`, 1 − h."""

    q: Array  # coordinates × rows
    residuals: Array
    slack: Array
    sampling_weights: Array  # they are in q, and so in h, but not in the residuals


@dataclass(frozen=True, eq=False)
class ExactLoo:
    exact: Exact

    def log_densities(self, rows: Rows) -> Array:
        """A (3, rows) array: log p(yᵢ | y₋ᵢ) or NaN if improper, log p(yᵢ | y), and the count."""
        depth, shift = len(self._nodes[0]), self.exact.model.basis.shift

        def on_block(block: Block) -> list[tuple[Array, list[Observations]]]:
            observed = Observations.of(self.exact.model, block)
            return [self._on_nodes(part) for part in observed.parts(depth)]

        parts = [part for parts in rows.map(on_block, shift) for part in parts]
        table = np.hstack([values for values, _ in parts])
        awkward = (single for _, observed in parts for single in observed)
        for row, single in zip(np.flatnonzero(table[0] == np.inf), awkward, strict=True):
            table[0, row] = self._by_own_integral(single, int(row), rows)
        return table

    @cached_property
    def _nodes(self) -> tuple[Array, Array]:
        points, weights = self.exact.lattice.points, self.exact.lattice.weights
        if np.ptp(points) < 1.5:
            centre = weights @ points
            points, weights = gauss_rule(points - centre, weights, 8)
            points = points + centre
        return np.exp(points), np.maximum(weights, 1e-300)

    @cached_property
    def _whitener(self) -> Array:
        return self.exact.rotation.informed(self.exact.model.basis.whitener)

    def _rotated(self, observed: Observations) -> _Rotated:
        q = observed.x.times(self._whitener) * np.sqrt(observed.weights * observed.sampling_weights)
        slack = 1 - observed.absorbed - np.einsum("jm,jm->m", q, q)
        spare = slack > 1e-10  # a leverage of 1, but for rounding, leaves no residual
        residuals = spare * observed.residuals * np.sqrt(observed.weights)
        return _Rotated(q, residuals, spare * slack, observed.sampling_weights)

    def _shrinkage(self, sigma: Array, rows: _Rotated) -> tuple[Array, Array]:
        """What the priors subtract from e and add to 1 − h, each of shape (len(sigma), rows)."""
        rotation, q, rank = self.exact.rotation, rows.q, len(rows.q)
        means, variances = (values[:, :rank] for values in rotation.given(sigma))
        taken = means @ q / np.sqrt(rows.sampling_weights)
        return taken, variances * rotation.precision_root[:rank] ** 2 @ q**2

    def _on_nodes(self, observed: Observations) -> tuple[Array, list[Observations]]:
        """Integrate on the posterior's nodes. Rows that would move σ off them get inf, to redo."""
        model, (sigma, weights), rows = self.exact.model, self._nodes, self._rotated(observed)
        taken, added = self._shrinkage(sigma, rows)
        squares = ((rows.residuals - taken) / sigma[:, None]) ** 2
        slack = np.maximum(rows.slack + added, 1e-300)
        logs = np.log(weights)[:, None], np.log(sigma)[:, None] + _LOG_2PI / 2
        power = rows.sampling_weights
        inverse = logs[0] + power * logs[1] + (power * squares / slack - np.log(slack)) / 2
        within = logsumexp(logs[0] - logs[1] - (squares / (2 - slack) + np.log(2 - slack)) / 2, 0)
        held_out = -logsumexp(inverse, axis=0)
        at_ends = np.exp(inverse[[0, -1]] + held_out)
        if (power != 1).any():
            held_out += logsumexp(inverse + _unweighted(squares, slack, power) - logs[1], axis=0)
        awkward = (at_ends > np.maximum(30 * weights[[0, -1], None], 1e-10)).any(axis=0)
        last_freedom = model.sigma == PowerLaw() and model.basis.df_resid == 1
        informed = (rows.q[self.exact.rotation.proper] ** 2).sum(axis=0) > 1e-20
        undefined = (model.tail_order <= 1 or last_freedom) | ((rows.slack == 0) & ~informed)
        held_out = np.select([undefined, awkward], [np.nan, np.inf], held_out)
        table = np.vstack([[held_out, within] + np.log(observed.weights) / 2, observed.counts])
        return table, [observed[np.array([row])] for row in np.flatnonzero(held_out == np.inf)]

    @cached_property
    def _without_rss(self) -> Exact:
        model = self.exact.model
        return replace(self.exact, model=replace(model, basis=replace(model.basis, rss=0.0)))

    def _by_own_integral(self, single: Observations, position: int, rows: Rows) -> float:
        """log p(y)/p(y₋ᵢ) for one row, by an integral that leaves out its part of RSS."""
        basis, row = self.exact.model.basis, self._rotated(single)
        power, slack = row.sampling_weights[0], row.slack[0]
        e = row.residuals[0] * power**0.5
        miss = e / slack if slack else 0.0
        rss = basis.rss - e * miss
        if slack and rss < 1e-5 * basis.rss and not basis.absorbed_df:  # too many digits are lost
            rss = self._rss_without(position, self._whitener @ row.q[:, 0] * miss, rows)

        def log_joint(log_sigma: Array, with_row: bool = False) -> Array:
            sigma, peak = np.exp(log_sigma), log_sigma + _LOG_2PI / 2
            taken, added = (values[:, 0] for values in self._shrinkage(sigma, row))
            taken, left = taken * power**0.5, slack + added
            rest = (taken * (taken - 2 * e) - e * miss * added) / left
            inverse = power * peak + ((rest - rss) / sigma**2 - np.log(left)) / 2
            if with_row:
                inverse += _unweighted(((e - taken) / sigma) ** 2 / power, left, power) - peak
            return np.asarray(self._without_rss.log_joint(log_sigma) + inverse)

        low, high = self.exact.log_sigma_range
        low = min(low, np.log(rss / basis.n) / 2 - 5) if rss > 0 else low - 40
        rss = max(rss, 0.0)
        without = integrate(log_joint, low, high, 0).log_integral
        whole = self.exact.lattice
        if power != 1:
            whole = integrate(partial(log_joint, with_row=True), low, high, 0)
        return float(whole.log_integral - without + np.log(single.weights[0]) / 2)

    def _rss_without(self, position: int, change: Array, rows: Rows) -> float:
        basis = self.exact.model.basis

        def squares(block: Block) -> Array:
            residuals = basis.residuals(block.xy) + block.x.times(change)
            return np.array([block.precision * residuals**2, block.repeats])

        each, counts = rows.collect(squares, basis.shift)
        counts[position] -= 1
        return float(each @ counts) if basis.df_resid > 1 else 0.0
