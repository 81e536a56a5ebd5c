"""The exact posterior of one parameter of dependence and σ, by quadrature in two dimensions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bayesian.dependent.mixture import Conditionals, Nodes
from bayeslin.bayesian.dependent.spreads import Spreads
from bayeslin.bayesian.exact.integration import Lattice, integrate
from bayeslin.bayesian.model import Model
from bayeslin.moments.autoregression import LIMIT
from bayeslin.quadrature import gauss_rule

STRIDE = 3.0  # the outer rule's first scan is this many times as coarse as one over log σ
_STEPS = np.arange(-24, 25) / 10
_OFFSETS, _WIDTHS = 2.5 * np.sinh(_STEPS), 0.25 * np.cosh(_STEPS)  # in sds of log σ


@dataclass(frozen=True, eq=False)
class Grid:
    """The outer rule is over t, which is atanh ρ, or nearly the log of the spread over σ."""

    model: Model
    spreads: Spreads

    def _x(self, t: Array) -> tuple[Array, Array]:
        """x and the log of its prior's Jacobian. Spreads too small to tell apart take few nodes."""
        if not self.spreads.factors:
            return STRIDE * t[:, None], np.full(len(t), np.log(STRIDE))
        t = STRIDE * t
        return self._least * np.exp(t - np.exp(-t))[:, None], np.log(STRIDE * (1 + np.exp(-t)))

    @cached_property
    def _least(self) -> float:
        """The smaller of what the data could see and what the prior expects, over σ."""
        basis, (prior,) = self.model.basis, self.spreads.flat
        expected = (prior.typical or 1) / self.spreads.maps[0].item() / (basis.rss / basis.n) ** 0.5
        return float(min(self.spreads.dependence.scales(np.zeros(1))[0], expected) / 3)

    def _nodes(self, t: Array) -> tuple[Nodes, Array]:
        """At each t, a rule for σ around its mode there, and the log of that integral."""
        model, (x, jacobian) = self.model, self._x(t)
        grams, log_dets = self.spreads.dependence.grams(x)
        conditionals = Conditionals.of(model, grams, log_dets)

        def log_joint(log_sigma: Array) -> Array:
            sigma = np.exp(log_sigma)
            priors = model.sigma.log_density(sigma) + log_sigma + self.spreads.log_density(x, sigma)
            return np.asarray(conditionals.log_likelihood(sigma) + priors)

        mode = np.log(conditionals.rss / conditionals.df)[:, None] / 2
        scan = mode + np.append(np.arange(-12, 0, 0.75), np.arange(0, 12, 0.75))
        mode = np.take_along_axis(scan, log_joint(scan).argmax(axis=1)[:, None], axis=1)
        for _ in range(30):  # Newton's method
            below, middle, above = log_joint(mode + np.array([-1e-3, 0, 1e-3])).T[..., None]
            bend = np.maximum((2 * middle - below - above) / 1e-6, 0.5)
            mode = mode + (step := np.clip((above - below) / 2e-3 / bend, -0.4, 0.4))
            if (step**2 * bend)[middle > middle.max() - 200].max() < 1e-4:
                break
        log_sigma = mode + _OFFSETS / np.sqrt(bend)
        logs = log_joint(log_sigma) + np.log(_WIDTHS / np.sqrt(bend))
        weights = np.exp(logs - (top := logs.max(axis=1, keepdims=True)))
        totals = weights.sum(axis=1, keepdims=True)
        nodes = Nodes(x, grams, log_dets, np.exp(log_sigma), weights / totals)
        return nodes, (top + np.log(totals))[:, 0] + jacobian

    @cached_property
    def lattice(self) -> Lattice:
        low, high = -LIMIT, LIMIT
        if self.spreads.factors:
            most = min(3e3 * max(self.spreads.dependence.start()[0], 1), 1e7)
            low, high = -3.7, np.log(most / self._least)
        return integrate(lambda t: self._nodes(t)[1], low / STRIDE, high / STRIDE, 0)

    @cached_property
    def nodes(self) -> Nodes:
        return self._weighted(self.lattice.points, self.lattice.weights)

    def _weighted(self, t: Array, weights: Array) -> Nodes:
        found = self._nodes(t)[0]
        return Nodes(
            found.x, found.grams, found.log_dets, found.sigma, found.weights * weights[:, None]
        )

    @property
    def log_evidence(self) -> float:
        basis = self.model.basis
        constant = (basis.row_counts.log_weights - basis.n * np.log(2 * np.pi)) / 2
        return float(self.lattice.log_integral + constant + np.linalg.slogdet(self.model.rows)[1])

    @cached_property
    def few_nodes(self) -> Nodes:
        """Short Gauss rules in both dimensions, for the many targets of a prediction."""
        points, weights = self.lattice.points, self.lattice.weights
        centre = weights @ points
        spread = STRIDE * np.sqrt(weights @ (points - centre) ** 2)
        t, shares = gauss_rule(points - centre, weights, int(min(2 + 60 * spread, 24)))
        found = self._weighted(t + centre, shares)
        size = int(min(2.5 + 30 / self.model.basis.df_resid**0.5, 8))
        rules = [
            gauss_rule(np.log(s / s[24]), w + 1e-300, size)
            for s, w in zip(found.sigma, found.weights, strict=True)
        ]
        logs, weights = map(np.array, zip(*rules, strict=True))
        return Nodes(
            found.x, found.grams, found.log_dets, found.sigma[:, 24:25] * np.exp(logs), weights
        )

    def quantiles(self, first: Array, second: Array) -> tuple[Array, Array, Array]:
        """x at these probabilities, σ given it at those, and the nearest node of each."""
        points, nodes = self.lattice.points, self.nodes
        places = np.arange(len(points))
        fine = (np.arange(16 * len(points)) - 7.5) / 16
        logs = np.log(np.maximum(self.lattice.weights, 1e-300))
        at = np.clip(np.rint(fine).astype(int), 1, len(points) - 2)
        gap, bend = fine - at, logs[at + 1] - 2 * logs[at] + logs[at - 1]
        masses = np.exp(logs[at] + gap * (logs[at + 1] - logs[at - 1]) / 2 + gap**2 * bend / 2)
        place = np.clip(
            np.interp(first, np.cumsum(masses) / masses.sum(), fine + 1 / 32), 0, places[-1]
        )
        # Each node's distribution of σ is laid after the last, so one search serves them all.
        shares = nodes.weights / nodes.weights.sum(axis=1, keepdims=True)
        below = (np.cumsum(shares, axis=1) - shares / 2 + 2 * places[:, None]).ravel()
        lower = np.minimum(place.astype(int), len(points) - 2)
        sides = [
            np.interp(second + 2 * i, below, np.log(nodes.sigma).ravel())
            for i in (lower, lower + 1)
        ]
        sigma = np.exp(sides[0] + (place - lower) * (sides[1] - sides[0]))
        return self._x(np.interp(place, places, points))[0], sigma, np.rint(place).astype(int)
