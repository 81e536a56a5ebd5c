"""Given the dependence x and σ, the coefficients are normal. So their posterior is a mixture."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bayesian.model import Model
from bayeslin.parallel import portions

CELLS = 1 << 21  # components × targets, at a time


@dataclass(frozen=True, eq=False)
class Nodes:
    """I values of x, each with its moments and log|V|, and with J values of σ and their weights."""

    x: Array
    grams: Array
    log_dets: Array
    sigma: Array
    weights: Array

    def __getitem__(self, at: slice | Array) -> Nodes:
        weights = self.weights[at]
        return Nodes(
            self.x[at], self.grams[at], self.log_dets[at], self.sigma[at], weights / weights.sum()
        )


@dataclass(frozen=True, eq=False)
class Conditionals:
    """For each x, φ = centre + matrix·u, where the data say u ~ N(0, σ²I) as they do in `Exact`.

    The priors are independent too: sⱼ·uⱼ ~ N(tⱼ, 1). Every array runs first over the x.
    """

    centre: Array
    matrix: Array
    s: Array
    t: Array
    rss: Array
    log_det: Array  # of V and of the coefficients' moments together
    df: int

    @classmethod
    def of(cls, model: Model, grams: Array, log_dets: Array) -> Conditionals:
        size = model.dimension
        values, vectors = np.linalg.eigh(grams[:, :-1, :-1])
        values = np.maximum(values, 1e-16)
        whitener = vectors / np.sqrt(values)[:, None]
        effects = np.vecmat(grams[:, -1, :-1], whitener)
        centre, spare = np.matvec(whitener, effects), size - len(model.rows)
        rows, target = np.pad(model.rows, [(0, spare), (0, 0)]), np.pad(model.target, (0, spare))
        left, s, right = np.linalg.svd(rows @ whitener)
        t = np.vecmat(target - centre @ rows.T, left)
        rss = np.maximum(grams[:, -1, -1] - np.vecdot(effects, effects), 1e-16 * model.basis.rss)
        log_det = log_dets + np.log(values).sum(axis=1)
        return cls(centre, whitener @ right.mT, s, t, rss, log_det, model.basis.df_resid)

    def __getitem__(self, at: slice | Array) -> Conditionals:
        arrays = {name: values[at] for name, values in vars(self).items() if name != "df"}
        return replace(self, **arrays)

    def log_likelihood(self, sigma: Array) -> Array:
        """log p(y | x, σ) up to a constant, for σ of shape (I, J)."""
        spread = 1 + (sigma[..., None] * self.s[:, None]) ** 2
        priors = (np.log(spread) + self.t[:, None] ** 2 / spread).sum(axis=2)
        data = self.log_det[:, None] + self.rss[:, None] / sigma**2
        return np.asarray(-self.df * np.log(sigma) - (priors + data) / 2)

    def given(self, sigma: Array) -> tuple[Array, Array]:
        """The means and variances of u, each (I, J, dimension)."""
        variances = 1 / (sigma[..., None] ** -2 + self.s[:, None] ** 2)
        return variances * (self.s * self.t)[:, None], variances

    def draw(self, sigma: Array, random: np.random.Generator) -> Array:
        """One φ for each x and its σ."""
        means, variances = (each[:, 0] for each in self.given(sigma[:, None]))
        u = means + np.sqrt(variances) * random.standard_normal(means.shape)
        return np.asarray(self.centre + np.matvec(self.matrix, u))


@dataclass(frozen=True, eq=False)
class Mixture:
    model: Model
    nodes: Nodes

    @cached_property
    def conditionals(self) -> Conditionals:
        return Conditionals.of(self.model, self.nodes.grams, self.nodes.log_dets)

    @cached_property
    def of_u(self) -> tuple[Array, Array]:
        return self.conditionals.given(self.nodes.sigma)

    @property
    def weights(self) -> Array:
        return self.nodes.weights.ravel()

    def portions(self, targets: int) -> list[slice]:
        return portions(targets, max(CELLS // (len(self.weights) + self.conditionals.s.size), 1))

    def of(self, loadings: Array) -> tuple[Array, Array]:
        """The means and variances of loadingsᵀ·φ, as (components, targets).

        The loadings are (dimension, targets), or one such for each x.
        """
        turned, (means, variances) = self.conditionals.matrix.mT @ loadings, self.of_u
        means = self.conditionals.centre[:, None] @ loadings + means @ turned
        shape = len(self.weights), loadings.shape[-1]
        return means.reshape(shape), (variances @ turned**2).reshape(shape)

    @cached_property
    def covariance(self) -> Array:
        """That of φ."""
        matrix, weights = self.conditionals.matrix, self.nodes.weights
        means = self.of(np.eye(self.model.dimension))[0]
        means -= self.weights @ means
        within = (matrix * np.vecmat(weights, self.of_u[1])[:, None]) @ matrix.mT
        return np.asarray(within.sum(axis=0) + means.T * self.weights @ means)
