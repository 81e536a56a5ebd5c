"""Integrate over g. In the orthonormal basis the effects are e ~ N(θ, σ²I), and

    θ = Σ Aₖuₖ,   uₖ ~ N(0, σ²gₖI),   p(σ) ∝ 1/σ.

Given the g, the Bayes factor against θ = 0 is |I + K|^−½·(Q/Q₀)^(−df/2), with K = Σ gₖAₖAₖᵀ,
Q = RSS + eᵀ(I + K)⁻¹e and Q₀ = RSS + eᵀe. Then Q/σ² is χ² on df, and u is normal given σ.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import poch

from bayeslin.arrays import Array
from bayeslin.parallel import portions

NODES = 1024  # for several g
CELLS = 1 << 22


class Block(NamedTuple):
    columns: Array
    log_prior: Callable[[Array], Array]  # the density of log g


class Data(NamedTuple):
    effects: Array
    rss: float
    df: int

    @property
    def total(self) -> float:
        return self.rss + float(self.effects @ self.effects)

    def log_factor(self, log_det: Array, squares: Array) -> Array:
        return np.asarray(-(log_det + self.df * np.log(squares / self.total)) / 2)

    def sigma(self, squares: Array) -> Array:
        """The mean of σ, given Q."""
        return np.asarray(np.sqrt(squares / 2) / poch((self.df - 1) / 2, 0.5))

    def variance(self, squares: Array) -> Array:
        """The mean of σ², given Q."""
        return squares / (self.df - 2 if self.df > 2 else np.nan)

    def draw_sigma(self, squares: Array, random: np.random.Generator) -> Array:
        return np.asarray(np.sqrt(squares / random.chisquare(self.df, len(squares))))


def normalised(logs: Array) -> tuple[Array, Array]:
    """Along the last axis: shares that sum to 1, and the log of the sum."""
    top = logs.max(axis=-1, keepdims=True)
    total = (shares := np.exp(logs - top)).sum(axis=-1, keepdims=True)
    return shares / total, (top + np.log(total))[..., 0]


class Nodes(ABC):
    """Values of g, each with its posterior weight and its Q."""

    data: Data
    weights: Array
    squares: Array
    log_factor: float

    @abstractmethod
    def moments(self) -> tuple[Array, Array]:
        """The posterior mean and covariance of u."""

    @abstractmethod
    def given(self, at: Array, sigma: Array, random: np.random.Generator) -> Array:
        """A draw of u for each of some nodes, with its σ."""

    def draw(self, count: int, random: np.random.Generator) -> tuple[Array, Array]:
        at = random.choice(len(self.weights), count, p=self.weights)
        sigma = self.data.draw_sigma(self.squares[at], random)
        return self.given(at, sigma, random), sigma

    def _covariance(self, means: Array, within: Array) -> tuple[Array, Array]:
        mean = self.weights @ means
        return mean, within + (means - mean).T * self.weights @ (means - mean)


class OneScale(Nodes):
    """The singular values of A make every coordinate independent. The rule is the trapezoid."""

    def __init__(self, block: Block, data: Data) -> None:
        left, self.values, self.right = np.linalg.svd(block.columns, full_matrices=False)
        self.data, self.along = data, data.effects @ left
        rest = data.rss + np.sum((data.effects - left @ self.along) ** 2)

        def at(log_g: Array) -> tuple[Array, Array]:
            spread = 1 + np.exp(log_g)[:, None] * self.values**2
            squares = rest + (self.along**2 / spread).sum(axis=1)
            logs = data.log_factor(np.log(spread).sum(axis=1), squares)
            return logs + block.log_prior(log_g), squares

        self.log_g = np.linspace(-80, 120, 128)
        for _ in range(2):
            logs = at(self.log_g)[0]
            first, last = np.flatnonzero(logs > logs.max() - 28)[[0, -1]]
            low, high = self.log_g[[max(first - 1, 0), min(last + 1, 127)]]
            self.log_g = np.linspace(low, high, 128)
        self.logs, self.squares = at(self.log_g)
        self.weights, total = normalised(self.logs)
        self.log_factor = float(total + np.log(self.log_g[1] - self.log_g[0]))

    def quantiles(self, shares: Array) -> tuple[Array, Array]:
        """Values of log g from a slightly wider distribution, with its log density at them."""
        fine = np.linspace(self.log_g[0], self.log_g[-1], 1024)
        mass = normalised(0.8 * np.interp(fine[:-1] + np.diff(fine) / 2, self.log_g, self.logs))[0]
        edges = np.append(0, np.cumsum(mass))
        cells = np.minimum(np.searchsorted(edges, shares, "right") - 1, len(mass) - 1)
        return np.interp(shares, edges, fine), np.log(mass[cells] / (fine[1] - fine[0]))

    @cached_property
    def _variances(self) -> Array:
        return np.asarray(1 / (np.exp(-self.log_g)[:, None] + self.values**2))

    def moments(self) -> tuple[Array, Array]:
        right, weights = self.right, self.weights * self.data.variance(self.squares)
        within = right.T * (weights @ self._variances) @ right
        if len(right) < right.shape[1]:  # the data say nothing of the other directions
            within += weights @ np.exp(self.log_g) * (np.eye(right.shape[1]) - right.T @ right)
        return self._covariance(self._variances * self.values * self.along @ right, within)

    def given(self, at: Array, sigma: Array, random: np.random.Generator) -> Array:
        noise = random.standard_normal((len(at), self.right.shape[1])) * sigma[:, None]
        seen, variances = noise @ self.right.T, self._variances[at]
        u = (variances * self.values * self.along + np.sqrt(variances) * seen) @ self.right
        if len(self.right) < self.right.shape[1]:
            u += np.exp(self.log_g[at, None] / 2) * (noise - seen @ self.right)
        return np.asarray(u)


class SeveralScales(Nodes):
    """Each g is nearly independent of the others, so its own conditional is a close proposal.

    The nodes are a Kronecker sequence through those proposals, with importance weights. The
    widest block is turned to have a diagonal precision, and so is eliminated at little cost.
    """

    def __init__(self, blocks: Sequence[Block], data: Data) -> None:
        self.data, self.columns = data, np.hstack([block.columns for block in blocks])
        self.owner = np.repeat(np.arange(len(blocks)), [b.columns.shape[1] for b in blocks])
        centre, slices = np.zeros(len(blocks)), {}
        for k in [*range(len(blocks)), *range(len(blocks) - 1)]:
            slices[k] = self._slice(k, blocks[k], centre)
            centre[k] = slices[k].weights @ slices[k].log_g
        each = enumerate(_kronecker(len(blocks)))
        log_g, proposed = np.stack([slices[k].quantiles(shares) for k, shares in each], axis=1)
        self.precisions = np.exp(-log_g.T)[:, self.owner]
        self.widest = self.owner == np.bincount(self.owner).argmax()
        first, rest = self.columns[:, self.widest], self.columns[:, ~self.widest]
        values, self.turn = np.linalg.eigh(first.T @ first)
        self.variances = 1 / (np.maximum(values, 0) + self.precisions[:, self.widest])
        self.across, self.gram = (first @ self.turn).T @ rest, rest.T @ rest
        along = self.variances * (data.effects @ first @ self.turn)
        log_det, left = -np.log(self.variances).sum(1), data.effects @ rest - along @ self.across
        for at, precision in self._batches(np.arange(NODES)):
            log_det[at] += np.linalg.slogdet(precision)[1]
            left[at] = np.linalg.solve(precision, left[at, :, None])[..., 0]
        self.means = self._joined(along - self.variances * (left @ self.across.T), left)
        misses = data.effects - self.means @ self.columns.T
        self.squares = data.rss + (misses**2).sum(1) + (self.means**2 * self.precisions).sum(1)
        logs = data.log_factor(log_det - np.log(self.precisions).sum(axis=1), self.squares)
        logs += sum(block.log_prior(each) for block, each in zip(blocks, log_g, strict=True))
        self.weights, total = normalised(logs - proposed.sum(axis=0))
        self.log_factor = float(total - np.log(NODES))

    def _slice(self, k: int, block: Block, log_g: Array) -> OneScale:
        """One g, with the others fixed: their blocks are projected out, priors and all."""
        others = self.owner != k
        table = np.column_stack([self.columns[:, others], block.columns, self.data.effects])
        priors = np.exp(-log_g[self.owner[others], None] / 2) * np.eye(others.sum(), table.shape[1])
        left = np.linalg.qr(np.vstack([table, priors]), "r")[others.sum() :, others.sum() :]
        data = self.data._replace(effects=left[:, -1])
        return OneScale(block._replace(columns=left[:, :-1]), data)

    def _batches(self, nodes: Array) -> Iterator[tuple[slice, Array]]:
        """The precision of the other blocks' u, times σ², at a few nodes at a time."""
        across, identity = self.across, np.eye(len(self.gram))
        for at in portions(len(nodes), CELLS // (len(self.owner) * len(identity)) + 1):
            taken = across.T * self.variances[nodes[at], None] @ across
            yield (
                at,
                self.gram - taken + self.precisions[nodes[at]][:, None, ~self.widest] * identity,
            )

    def _joined(self, turned: Array, rest: Array) -> Array:
        u = np.empty((*rest.shape[:-1], len(self.owner)))
        u[..., self.widest], u[..., ~self.widest] = turned @ self.turn.T, rest
        return u

    def moments(self) -> tuple[Array, Array]:
        weights = self.weights * self.data.variance(self.squares)
        roots = np.diag(np.sqrt(weights @ self.variances))
        roots = self._joined(roots, np.zeros((len(roots), len(self.gram))))
        within = roots.T @ roots
        for at, precision in self._batches(np.arange(NODES)):
            rest = np.linalg.inv(np.linalg.cholesky(precision)) * weights[at, None, None] ** 0.5
            turned = -self.variances[at, None] * (rest @ self.across.T)
            roots = self._joined(*(x.reshape(-1, x.shape[2]) for x in (turned, rest)))
            within += roots.T @ roots
        return self._covariance(self.means, within)

    def given(self, at: Array, sigma: Array, random: np.random.Generator) -> Array:
        rest, variances = random.standard_normal((len(at), len(self.gram))), self.variances[at]
        for part, precision in self._batches(at):
            root = np.linalg.cholesky(precision).mT
            rest[part] = np.linalg.solve(root, rest[part, :, None])[..., 0]
        turned = random.normal(-variances * (rest @ self.across.T), np.sqrt(variances))
        return np.asarray(self.means[at] + sigma[:, None] * self._joined(turned, rest))


@cache
def _kronecker(size: int) -> Array:
    """Points that fill the unit cube evenly, and are evenly spaced along each axis alone."""
    root = 2.0
    for _ in range(30):  # the generalised golden ratio
        root = (1 + root) ** (1 / (size + 1))
    shares = (0.5 + np.outer(root ** -np.arange(1, size + 1), np.arange(NODES))) % 1
    return np.asarray((shares.argsort().argsort() + 0.5) / NODES)


def integrate(blocks: Sequence[Block], data: Data) -> Nodes:
    if len(blocks) > 1:
        return SeveralScales(blocks, data)
    nothing = Block(np.zeros((len(data.effects), 0)), lambda t: -(t**2 + np.log(2 * np.pi)) / 2)
    return OneScale(blocks[0] if blocks else nothing, data)
