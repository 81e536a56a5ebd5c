"""Sample subsets of the terms, where there are too many to list."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bayesian.g_priors.integration import Data
from bayeslin.bayesian.g_priors.terms import Terms
from bayeslin.bayesian.priors import JZS

CHAINS = 32
WIDEST_ERROR = 0.01  # of a sampled probability of inclusion
MOST_VISITS = 12_800_000  # steps × terms, in a round, which are held for every chain
MOST_ROUNDS = 8


@dataclass(frozen=True, eq=False)
class GivenScales:
    """Each factor has a g of its own, which makes a model's evidence a slow integral.

    So the chains carry log g as well: first that of the numeric terms, and then each factor's. The
    g of a term that is left out follows its prior.
    """

    terms: Terms
    data: Data
    prior: JZS

    @property
    def count(self) -> int:
        return 1 + int(self.terms.is_factor.sum())

    @cached_property
    def _scale_of(self) -> Array:
        """Which g each column has."""
        terms = self.terms
        return np.asarray((terms.is_factor.cumsum() * terms.is_factor)[terms.owner])

    @cached_property
    def _grams(self) -> tuple[Array, Array, Array]:
        """AᵀA and Aᵀe for the columns A, and the prior precision of their slopes where g is 1."""
        columns, is_numeric = self.terms.columns, self._scale_of == 0
        columns = columns / np.where(is_numeric, np.linalg.norm(columns, axis=0), 1)
        gram, both = columns.T @ columns, np.outer(is_numeric, is_numeric)
        prior = np.where(both, gram / (self.data.df + 1), np.eye(len(gram)))
        return gram, self.data.effects @ columns, prior

    def log_joint(self, models: Array, log_g: Array) -> Array:
        """The log Bayes factor of each model given its g, plus their log prior density."""
        (gram, products, unit), at = self._grams, models[:, self.terms.owner]
        held = at[:, None] & at[..., None]
        prior = np.where(held, unit * np.exp(-log_g)[:, self._scale_of, None], np.eye(len(gram)))
        posterior, products = prior + held * gram, at * products
        explained = np.vecdot(products, np.linalg.solve(posterior, products[..., None])[..., 0])
        log_det = np.linalg.slogdet(posterior)[1] - np.linalg.slogdet(prior)[1]
        squares = np.maximum(self.data.total - explained, self.data.rss)
        densities = self.prior.log_density(log_g[:, 0], self.prior.numeric)
        densities += self.prior.log_density(log_g[:, 1:], self.prior.factor).sum(axis=1)
        return np.asarray(self.data.log_factor(log_det, squares) + densities)


def sampled(
    terms: Terms,
    kept: Array,
    log_posterior: Callable[[Array, Array], Array],
    scales: int,
    seed: int,
) -> tuple[Array, Array, float]:
    """Metropolis chains that add, drop or swap terms: the models seen, their shares, and the error.

    `log_posterior` takes some models, each with so many `scales` log g, which move in turn with
    them. Chains start from the smallest model and from the largest. Each round is twice as long as
    the last, which it discards, until the chains agree on every term's probability of inclusion.
    """
    random, free, chains = np.random.default_rng(seed), np.flatnonzero(~kept), np.arange(CHAINS)
    models, log_g = kept | (chains[:, None] % 2 == 0), np.zeros((CHAINS, scales))
    logs = log_posterior(models, log_g)

    def propose(at: Array, moved: Array, scaled: Array) -> None:
        found = log_posterior(moved[at], scaled[at]) if len(at) else np.empty(0)
        accepted = found - logs[at] > -random.exponential(size=len(at))
        at = at[accepted]
        models[at], log_g[at], logs[at] = moved[at], scaled[at], found[accepted]

    for steps in 10 * len(free) * 2 ** np.arange(MOST_ROUNDS):
        visited = np.empty((steps, *models.shape), bool)
        for step in range(steps):
            moved, (first, second) = models.copy(), random.choice(free, (2, CHAINS))
            moved[chains, first] ^= True
            moved[chains, second] ^= random.random(CHAINS) < 0.3
            propose(np.flatnonzero(~(moved @ terms.margins & ~moved).any(axis=1)), moved, log_g)
            if scales and step % 2:
                scaled = log_g.copy()
                scaled[chains, random.integers(scales, size=CHAINS)] += random.normal(0, 2, CHAINS)
                propose(chains, models, scaled)
            visited[step] = models
        error = float(visited.mean(axis=0).std(axis=0, ddof=1).max() / CHAINS**0.5)
        if (error < WIDEST_ERROR and steps > 10 * len(free)) or 2 * steps * len(kept) > MOST_VISITS:
            break
    packed = np.packbits(visited.reshape(-1, len(kept)), axis=1)
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
    return visited.reshape(-1, len(kept))[firsts], counts / counts.sum(), error
