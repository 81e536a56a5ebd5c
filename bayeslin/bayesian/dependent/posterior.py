"""The posterior under group effects or AR(1) noise: exact for one parameter, or else sampled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import logsumexp, ndtr

from bayeslin.arrays import Array
from bayeslin.bayesian.dependent.grid import Grid
from bayeslin.bayesian.dependent.mixture import CELLS, Conditionals, Mixture, Nodes
from bayeslin.bayesian.dependent.sampler import sample
from bayeslin.bayesian.dependent.spreads import Spreads
from bayeslin.bayesian.draws import Draws, Sampling
from bayeslin.bayesian.exact.integration import mixture_quantile
from bayeslin.bayesian.loo import Loo
from bayeslin.bayesian.mcmc.diagnostics import Diagnostics, diagnose
from bayeslin.bayesian.mcmc.loo import importance_sample
from bayeslin.bayesian.model import Model
from bayeslin.bayesian.posterior import PosteriorInference, summarised
from bayeslin.bayesian.simulation import prior_draws
from bayeslin.design.group_terms import NEW
from bayeslin.design.rows import Block, Rows
from bayeslin.moments.dependence import Dependence
from bayeslin.moments.inference import Estimates, Noise, Prediction
from bayeslin.moments.linear_functions import LinearFunctions
from bayeslin.parallel import portions

KEPT_CELLS = 4_000_000  # of the moments of sampled nodes


@dataclass(frozen=True, eq=False)
class DependentPosterior(PosteriorInference):
    """Estimates come from a mixture of normals, whose nodes are a grid or else the sampler's."""

    model: Model
    sampling: Sampling
    priors: Spreads
    sampled_nodes: Nodes | None = None
    sampled_draws: Draws | None = None
    diagnostics: Diagnostics | None = None

    @property
    def spreads(self) -> Spreads:
        return self.priors

    @property
    def dependence(self) -> Dependence:  # type: ignore[override]
        return self.spreads.dependence

    def sampled(self) -> DependentPosterior:
        model, dependence = self.model, self.dependence
        x, sigma, statistics = sample(model, self.spreads, self.sampling)
        random, phi, kept = np.random.default_rng([self.sampling.seed, 5]), [], []
        every = -(-len(x) * (model.dimension + 1) ** 2 // KEPT_CELLS)
        for at in dependence.batches(len(x)):
            grams, log_dets = dependence.grams(x[at])
            phi.append(Conditionals.of(model, grams, log_dets).draw(sigma[at], random))
            kept.append([each[-at.start % every :: every] for each in (grams, log_dets)])
        grams, log_dets = map(np.concatenate, zip(*kept, strict=True))
        weights = np.full((len(grams), 1), 1 / len(grams))
        nodes = Nodes(x[::every], grams, log_dets, sigma[::every, None], weights)
        draws = replace(self._as_draws(np.vstack(phi), sigma, x), statistics=statistics)
        return replace(
            self, sampled_nodes=nodes, sampled_draws=draws, diagnostics=diagnose(model, draws)
        )

    def under(self, model: Model, spreads: Spreads | None = None) -> DependentPosterior:
        """With other priors. Sampled nodes are only weighted anew, if enough of them then count."""
        other = DependentPosterior(model, self.sampling, spreads or self.spreads)
        if (nodes := self.sampled_nodes) is None or len(self.dependence.free) == 1:
            return other

        def log_joint(model: Model, spreads: Spreads) -> Array:
            priors = model.sigma.log_density(nodes.sigma) + spreads.log_density(
                nodes.x, nodes.sigma
            )
            return np.asarray(
                Mixture(model, nodes).conditionals.log_likelihood(nodes.sigma) + priors
            )

        logs = log_joint(model, other.spreads) - log_joint(self.model, self.spreads)
        weights = np.exp(logs - logsumexp(logs))
        if 1 / (weights**2).sum() < len(weights) / 5:
            return other.sampled()
        return replace(other, sampled_nodes=replace(nodes, weights=weights))

    @cached_property
    def _grid(self) -> Grid:
        return Grid(self.model, self.spreads)

    @cached_property
    def mixture(self) -> Mixture:
        return Mixture(self.model, self.sampled_nodes or self._grid.nodes)

    @cached_property
    def _few(self) -> tuple[Mixture, list[Callable[[Sequence[Any]], Any]]]:
        """A smaller mixture, with the groups' effects at each of its x."""
        if (nodes := self.sampled_nodes) is None:
            nodes = self._grid.few_nodes
        else:
            count = int(np.clip(2e7 / (self.dependence.cost + 10 * self.basis.n), 20, 1000))
            nodes = nodes[:: -(-len(nodes.x) // count)]
        return Mixture(self.model, nodes), list(map(self.dependence.given, nodes.x))

    def _by_targets(self, functions: LinearFunctions, work: Callable[..., Any]) -> Array:
        """`work` on the mixture's means and sds, for a few targets at a time."""
        loadings, parts = functions.loadings, []
        for at in self.mixture.portions(loadings.shape[1] or 1):
            means, variances = self.mixture.of(loadings[:, at])
            parts.append(work(functions.value[at] + means, np.sqrt(variances), at))
        return np.concatenate(parts, axis=-1)

    def estimate(self, functions: LinearFunctions, level: float) -> Estimates:
        weights = self.mixture.weights
        return Estimates(
            *self._by_targets(functions, lambda m, s, _: _summary(weights, m, s, level))
        )

    def probability_below(self, functions: LinearFunctions, bounds: Array) -> Array:
        def below(means: Array, sds: Array, at: slice) -> Array:
            return np.asarray(
                self.mixture.weights @ ndtr((bounds[at] - means) / np.maximum(sds, 1e-150))
            )

        return np.clip(self._by_targets(functions, below), 0, 1)

    def _of_rows(self, loadings: Array, levels: Sequence[Any]) -> tuple[Array, Array, Array]:
        """By component and row: the mean's departure, its variance, and the groups' noise."""
        mixture, givens = self._few
        shared = [given(levels) for given in givens]
        if shared[0] is None:
            return *mixture.of(loadings), np.zeros(1)
        fitted, variance, noise = map(np.array, zip(*shared, strict=True))
        means, variances = mixture.of(loadings - fitted[:, :-1])
        squares, shape = mixture.nodes.sigma[..., None] ** 2, means.shape
        means = (means.reshape(len(fitted), -1, shape[1]) + fitted[:, -1:]).reshape(shape)
        variances += (squares * variance[:, None]).reshape(shape)
        return means, variances, (squares * noise[:, None]).reshape(shape)

    def predict(self, functions: LinearFunctions, noise: Noise, level: float) -> Prediction:
        mixture, parts = self._few[0], []
        for at in mixture.portions(len(functions.value)):
            own = noise.of(at)
            means, variances, more = self._of_rows(functions.loadings[:, at], own.levels)
            more = more + mixture.nodes.sigma.reshape(-1, 1) ** 2 / own.weights
            mean = _summary(mixture.weights, means, np.sqrt(variances), level)
            new = _summary(mixture.weights, means, np.sqrt(variances + more), level)
            parts.append([mean[0], *mean[2:], *new[2:]])
        return Prediction(*functions.value + np.hstack(parts))

    def noise_variance(self, functions: LinearFunctions, noise: Noise) -> Array:
        shared = self.dependence.given(self._typical)(noise.levels)
        more = 0 if shared is None else self.sigma**2 * (shared.variance + shared.noise)
        return super().noise_variance(functions, noise) + more

    def _effects(self, levels: Sequence[Array]) -> Array:
        """The mean and sd of the sum of some rows' group effects."""
        mixture, parts = self._few[0], []
        for at in mixture.portions(len(levels[0])):
            own = [each[..., at] for each in levels]
            means, variances, _ = self._of_rows(np.zeros((self.basis.rank, len(own[0]))), own)
            parts.append(_moments(mixture.weights, means, np.sqrt(variances)))
        return np.hstack(parts)

    def effect_errors(self, levels: Sequence[Array]) -> Array:
        return np.asarray(self._effects(levels)[1])

    def group_effects(self, block: Block) -> Array | float:
        return self._effects(self.dependence.levels(block))[0] if self.spreads.factors else 0.0

    @cached_property
    def _coefficients(self) -> Sequence[Array]:
        weights, functions = self.mixture.weights, LinearFunctions(self.basis)
        return tuple(self._by_targets(functions, lambda m, s, _: _moments(weights, m, s)))

    @property
    def cov(self) -> Array:
        return np.asarray(self.basis.coef_map @ self.mixture.covariance @ self.basis.coef_map.T)

    @property
    def sigma(self) -> float:
        return float(self.mixture.weights @ self.mixture.nodes.sigma.ravel())

    @property
    def spread_values(self) -> dict[str, float]:
        if draws := self.sampled_draws:
            return {name: float(values.mean()) for name, values in draws.spreads.items()}
        nodes = self.mixture.nodes
        x = np.repeat(nodes.x, nodes.sigma.shape[1], axis=0)
        means = self.mixture.weights @ self.dependence.reported(x, nodes.sigma.ravel())
        return dict(zip(self.dependence.names, means.tolist(), strict=True))

    @property
    def log_evidence(self) -> float:
        is_exact = len(self.dependence.free) == 1
        return self._grid.log_evidence if is_exact and self.model.is_proper else np.nan

    def _as_draws(self, phi: Array, sigma: Array, x: Array) -> Draws:
        reported = dict(
            zip(self.dependence.names, self.dependence.reported(x, sigma).T, strict=True)
        )
        shares = self.dependence.shares(self.basis, x, phi, sigma)
        return Draws(phi, sigma, self.sampling.chains, x=x, spreads=reported, shares=shares.T)

    def _from_grid(self, uniforms: Array, random: np.random.Generator) -> Draws:
        x, sigma, nearest = self._grid.quantiles(*uniforms)
        step, each = CELLS // (self.model.dimension + 1) ** 2 + 1, self.mixture.conditionals
        parts = portions(len(x), step)
        phi = np.vstack([each[nearest[at]].draw(sigma[at], random) for at in parts])
        return self._as_draws(phi, sigma, x)

    @cached_property
    def draws(self) -> Draws:
        if self.sampled_draws:
            return self.sampled_draws
        random = np.random.default_rng(self.sampling.seed)
        return self._from_grid(
            random.random((2, self.sampling.draws * self.sampling.chains)), random
        )

    @cached_property
    def _even_draws(self) -> Draws:
        """On a Fibonacci lattice, draws of x and σ have next to no Monte Carlo error."""
        places = np.arange(10_946)
        uniforms = (np.array([places, places * 6765 % len(places)]) + 0.5) / len(places)
        return self.sampled_draws or self._from_grid(uniforms, np.random.default_rng(0))

    @property
    def shares(self) -> Array:
        return np.asarray(np.mean(self._even_draws.shares, axis=0))  # type: ignore[arg-type]

    @property
    def fvu(self) -> float:
        return float(1 - self.shares[0])

    def sigma_estimate(self, level: float) -> tuple[float, float, float, float]:
        return self.sigma, *summarised(self._even_draws.sigma, level)[1:]

    def noise_estimates(self, level: float) -> dict[str, tuple[float, ...]]:
        draws = self._even_draws
        spreads = {
            name: (mean, *summarised(draws.spreads[name], level)[1:])
            for name, mean in self.spread_values.items()
        }
        r2 = self._r2_estimates(draws.fvu(self.model), level)
        return {"sigma": self.sigma_estimate(level), **spreads, **r2}

    @cached_property
    def _typical(self) -> Array:
        """The x of the node that is nearest the mean of the reported parameters."""
        nodes = self.mixture.nodes
        each, weights = (
            self.dependence.reported(nodes.x, np.ones(len(nodes.x))),
            nodes.weights.sum(axis=1),
        )
        each = each - weights @ each
        return np.asarray(nodes.x[(each**2 / (weights @ each**2)).sum(axis=1).argmin()])

    def working_roles(self, rows: Rows) -> dict[str, Array]:
        gram = self.dependence.moments(self._typical[None]).gram[0]
        coef = np.append(-np.linalg.solve(gram[:-1, :-1], gram[:-1, -1]), 1)
        return self.dependence.explained_noise(self._typical, coef, self.basis, rows)

    def equivalent_model(self) -> Model:
        """Those rows have the moments of a typical x."""
        at = Conditionals.of(self.model, *self.dependence.grams(self._typical[None]))
        return self.model.recentred(at.centre[0], at.matrix[0], float(at.rss[0]))

    def loo(self, rows: Rows) -> Loo:
        """Each row given all the others, those of its own group included."""
        mixture, tables = self._few[0], []
        nodes, each, (means, variances) = mixture.nodes, mixture.conditionals, mixture.of_u
        for run in self.dependence.inverse_rows(nodes.x, self.basis, rows):
            held_out, within = [], []
            for i, table in enumerate(run):
                q, (e, diagonal, own, counts) = table[:-4], table[-4:]
                u, variance = each.matrix[i].T @ q, nodes.sigma[i, :, None] ** 2
                misses = e - each.centre[i] @ q - means[i] @ u
                slack = diagonal - variances[i] @ u**2 / variance
                slack = np.where(slack > 1e-10 * diagonal, slack, np.nan)
                held_out.append(_log_normal(misses / slack, variance / slack))
                within.append(_log_normal(misses / own, variance * (2 - slack / own) / own))
            logs, weights = np.vstack(held_out), mixture.weights[:, None]
            fitted = logsumexp(np.vstack(within), axis=0, b=weights)
            if self.sampled_nodes is None:
                tables.append([-logsumexp(-logs, axis=0, b=weights), fitted, counts])
            else:
                held, _, pareto_k = importance_sample(logs.T, self.basis.n)
                tables.append([held, fitted, counts, pareto_k])
        return Loo.of(self.basis, np.hstack(tables), rows)

    def log_likelihood(self, rows: Rows) -> Array:
        """Draws × rows: log p(yᵢ | the draw, the other rows), with group effects integrated out."""
        draws, parts = self.draws, []
        for run in self.dependence.inverse_rows(np.asarray(draws.x), self.basis, rows):
            logs = []
            for phi, sigma, table in zip(draws.phi, draws.sigma, run, strict=True):
                miss, diagonal = table[-4] - phi @ table[:-4], table[-3]
                logs.append(_log_normal(miss / diagonal, sigma**2 / diagonal))
            parts.append(np.repeat(logs, table[-1].astype(int), axis=1))
        return np.hstack(parts)

    def prior_draws(self, sampling: Sampling) -> Draws:
        draws = prior_draws(self.model, sampling)
        x = self.spreads.draw(draws.sigma, np.random.default_rng([sampling.seed, 6]))
        found = self._as_draws(draws.phi, draws.sigma, x)
        return replace(found, chains=sampling.chains, is_prior=True)

    def simulate(
        self, draws: Draws, block: Block, random: np.random.Generator, noise: bool = True
    ) -> Array:
        """Each row on its own, given a draw: that leaves out how the rows vary together."""
        functions, levels = (
            LinearFunctions(self.basis, block.x),
            list(self.dependence.levels(block)),
        )
        if draws.is_prior:
            levels[::2] = [np.full(len(block), NEW)] * len(self.spreads.factors)
        means = block.plus_offset(functions.value) + draws.phi @ functions.loadings
        variances = np.tile(
            noise / self.noise(block).weights + np.zeros(len(block)), (len(means), 1)
        )
        for i, x in enumerate(np.asarray(draws.x)):
            if shared := self.dependence.given(x)(levels):
                means[i] += np.append(-draws.phi[i], 1) @ shared.fitted
                variances[i] += shared.variance + shared.noise * noise
        return np.asarray(random.normal(means, draws.sigma[:, None] * np.sqrt(variances)))


def _log_normal(misses: Array, variances: Array) -> Array:
    return np.asarray(-(misses**2 / variances + np.log(2 * np.pi * variances)) / 2)


def _moments(weights: Array, means: Array, sds: Array) -> Array:
    mean = weights @ means
    return np.array([mean, np.sqrt(weights @ (sds**2 + (means - mean) ** 2))])


def _summary(weights: Array, means: Array, sds: Array, level: float) -> Array:
    """The mean, sd and interval of each column's mixture."""
    at = weights > 1e-14
    ends = [mixture_quantile(weights[at], means[at], sds[at], (1 + s * level) / 2) for s in (-1, 1)]
    return np.array([*_moments(weights, means, sds), *ends])
