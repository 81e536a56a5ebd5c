"""Subsets of the terms: list them, and find the evidence for many at once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import betaln

from bayeslin.arrays import Array
from bayeslin.bayesian.g_priors.integration import Data, normalised
from bayeslin.bayesian.g_priors.terms import Terms
from bayeslin.bayesian.priors import JZS
from bayeslin.parallel import ordered_map, portions

_Z = np.linspace(-4, 4, 65)


def enumerated(terms: Terms, kept: Array, limit: int) -> Array | None:
    """Models × terms, with a product only beside its margins, or None if they pass the limit."""
    models = np.zeros((1, len(kept)), bool)
    for j in range(len(kept)):
        more = models[models[:, terms.margins[j]].all(axis=1)]
        more[:, j] = True
        models = more if kept[j] else np.vstack([models, more])
        if len(models) > limit:
            return None
    return models


def log_model_prior(models: Array, kept: Array, kind: str) -> Array:
    """Up to a constant. Under "beta-binomial" every number of terms is as likely as any other."""
    size, free = np.count_nonzero(models, axis=1) - kept.sum(), np.count_nonzero(~kept)
    sizes = np.arange(free + 1)
    return np.asarray((betaln(sizes + 1, free - sizes + 1) * (kind != "uniform"))[size])


@dataclass(frozen=True, eq=False)
class Numeric:
    """With one g and no factor, a model's evidence needs only its size and its R²."""

    terms: Terms
    data: Data
    prior: JZS

    @cached_property
    def columns(self) -> Array:
        """Orthonormal within each term, and clear of its margins, which changes no model's span."""
        terms, columns = self.terms, self.terms.columns.copy()
        for j, margins in enumerate(terms.margins):
            own, before = terms.owner == j, columns[:, margins[terms.owner]]
            columns[:, own] = np.linalg.qr(np.hstack([before, columns[:, own]])).Q[:, -own.sum() :]
        return columns

    @cached_property
    def gram(self) -> Array:
        table = np.column_stack([self.columns, self.data.effects])
        return np.asarray(table.T @ table)

    def left_by_all(self, kept: Array) -> Array:
        """What each `enumerated` model leaves of eᵀe. Models that begin alike share their work."""
        terms, models, grams = self.terms, np.zeros((1, len(kept)), bool), self.gram[None]
        for j, width in enumerate(np.bincount(terms.owner)):
            allowed = models[:, terms.margins[j]].all(axis=1)
            more, swept = models[allowed], grams[allowed]
            more[:, j] = True
            for _ in range(width):
                swept = swept[:, 1:, 1:] - swept[:, 1:, :1] * (swept[:, :1, 1:] / swept[:, :1, :1])
            models = more if kept[j] else np.vstack([models, more])
            grams = swept if kept[j] else np.vstack([grams[:, width:, width:], swept])
        return grams[:, 0, 0]

    def fits(self, models: Array) -> tuple[Array, Array, Array]:
        """For each model: its Gram matrix, padded by the identity, its slopes, and what is left."""
        at, gram = models[:, self.terms.owner], self.gram
        own = np.where(at[:, None] & at[..., None], gram[:-1, :-1], np.eye(at.shape[1]))
        slopes = np.linalg.solve(own, (at * gram[-1, :-1])[..., None])[..., 0]
        return own, slopes, gram[-1, -1] - slopes @ gram[-1, :-1]

    def nodes(self, models: Array, left: Array) -> tuple[Array, Array, Array]:
        """Models × nodes: the log of each one's mass, its shrinkage ng/(1 + ng), and its Q."""
        data, n = self.data, self.data.df + 1
        size = (models @ np.bincount(self.terms.owner))[:, None]
        rss = data.rss + np.maximum(left, 0)[:, None]
        explained, width = np.maximum(data.total - rss, 0), np.sqrt(2 / (size + 1))
        mode = (self.prior.numeric**2 + explained / rss * (data.df - size) / n) / (size + 1)
        log_g = np.log(mode) + width * np.sinh(_Z)
        spread = 1 + n * np.exp(log_g)
        squares = rss + explained / spread
        logs = data.log_factor(size * np.log(spread), squares)
        logs += self.prior.log_density(log_g, self.prior.numeric)
        return logs + np.log(width * (_Z[1] - _Z[0])) + np.log(np.cosh(_Z)), 1 - 1 / spread, squares

    def log_factors(self, models: Array, left: Array | None = None) -> Array:
        known = self.fits(models)[2] if left is None else left

        def work(at: slice) -> Array:
            return normalised(self.nodes(models[at], known[at])[0])[1]

        found = np.concatenate(list(ordered_map(work, portions(len(models), 1024))))
        return np.where(models.any(axis=1), found, 0.0)
