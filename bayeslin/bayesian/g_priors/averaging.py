"""The posterior averaged over subsets of the terms, each under the JZS prior."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from bayeslin.arrays import Array
from bayeslin.bayesian.g_priors import subsets
from bayeslin.bayesian.g_priors.integration import CELLS, integrate, normalised
from bayeslin.bayesian.g_priors.posterior import GPosterior, Moments
from bayeslin.bayesian.g_priors.search import GivenScales, sampled
from bayeslin.bayesian.g_priors.subsets import Numeric, log_model_prior
from bayeslin.moments.linear_functions import LinearFunctions
from bayeslin.parallel import portions

MOST_LISTED = 1 << 20
MOST_LISTED_WITH_FACTORS = 1 << 12  # each of which takes an integral in several dimensions
MOST_INTEGRATED = 200  # of sampled models with factors, the likeliest, which get a Bayes factor
MOST_AVERAGED = 50_000  # models whose own moments are worked out


class Models(NamedTuple):
    included: Array  # models × terms
    log_probability: Array
    log_factors: Array  # against the model with no terms
    error: float  # the greatest Monte Carlo error of an inclusion, or 0 if every model is listed


@dataclass(frozen=True, eq=False)
class Average(GPosterior):
    """A term that a model leaves out has coefficients of exactly 0 in that model's draws."""

    kept: Array
    model_prior: str

    has_atoms = True

    @cached_property
    def _numeric(self) -> Numeric | None:
        return None if self.terms.is_factor.any() else Numeric(self.terms, self.data, self.prior)

    @cached_property
    def models(self) -> Models:
        numeric = self._numeric
        limit = MOST_LISTED if numeric else MOST_LISTED_WITH_FACTORS
        if (included := subsets.enumerated(self.terms, self.kept, limit)) is None:
            return self._sampled_models()
        if numeric:
            factors = numeric.log_factors(included, numeric.left_by_all(self.kept))
        else:
            factors = self._evidence(included)
        logs = factors + log_model_prior(included, self.kept, self.model_prior)
        logs -= logs.max()
        return Models(included, logs - normalised(logs)[1], factors, 0.0)

    def _evidence(self, models: Array) -> Array:
        """Each model's log Bayes factor, against the model with no terms."""
        if numeric := self._numeric:
            each = (numeric.log_factors(models[at]) for at in self._portions(len(models)))
            return np.concatenate(list(each))
        return np.array([integrate(list(self.blocks(m)), self.data).log_factor for m in models])

    def _sampled_models(self) -> Models:
        given = None if self._numeric else GivenScales(self.terms, self.data, self.prior)

        def log_posterior(models: Array, log_g: Array) -> Array:
            own = given.log_joint(models, log_g) if given else self._evidence(models)
            return np.asarray(own + log_model_prior(models, self.kept, self.model_prior))

        included, shares, error = sampled(
            self.terms, self.kept, log_posterior, given.count if given else 0, self.sampling.seed
        )
        factors, best = np.full(len(shares), np.nan), np.argsort(-shares, stable=True)
        best = best[:MOST_INTEGRATED] if given else best
        factors[best] = self._evidence(included[best])
        return Models(included, np.log(shares), factors, max(error, 1e-300))

    def _portions(self, count: int) -> list[slice]:
        return portions(count, CELLS // (len(self.terms.owner) ** 2 + 400) + 1)

    @cached_property
    def inclusion(self) -> Array:
        return _shares(self.models.included, np.exp(self.models.log_probability))

    @cached_property
    def _log_prior(self) -> Array:
        logs = log_model_prior(self.models.included, self.kept, self.model_prior)
        return np.asarray(logs - normalised(logs)[1])

    @cached_property
    def prior_inclusion(self) -> Array:
        """Unknown where the models were sampled and some terms need others."""
        if not self.models.error:
            return _shares(self.models.included, np.exp(self._log_prior))
        return np.where(self.kept, 1.0, np.nan if self.terms.margins[~self.kept].any() else 0.5)

    def log_factor(self, term: int | None = None) -> float:
        """A term's is the odds that it is included, over the odds before the data."""
        included, logs, factors, error = self.models
        if term is None:
            return np.nan if error else float(logsumexp(factors + self._log_prior))
        if (at := included[:, term]).all() or not at.any():
            return np.nan
        before = self.prior_inclusion[term]
        return float(logsumexp(logs[at]) - logsumexp(logs[~at]) - np.log(before / (1 - before)))

    @cached_property
    def moments(self) -> Moments:
        """Models too improbable to count alone are resampled, systematically."""
        shares = np.exp(self.models.log_probability)
        shares = np.where(shares > 1e-13, shares, 0)
        most = MOST_AVERAGED if self._numeric or not self.models.error else MOST_AVERAGED // 50
        if np.count_nonzero(shares) > most:
            rare = shares < 1 / most
            taken = np.diff(np.floor(np.cumsum(shares * rare) * most + 0.5), prepend=0)
            shares = np.where(rare, taken / most, shares)
        models, shares = self.models.included[shares > 0], shares[shares > 0] / shares.sum()
        centre = self.moments_of(*self.solved(models[shares.argmax()])).mean  # against cancellation
        parts = zip(*self._summed(models, shares, centre), strict=True)
        mean, second, sigma, variance = (np.sum(part, axis=0) for part in parts)
        return Moments(centre + mean, second - np.outer(mean, mean), float(sigma), float(variance))

    def _summed(self, models: Array, shares: Array, centre: Array) -> Iterator[tuple[Array, ...]]:
        """Weighted moments about `centre`, for a few models at a time."""
        if not (numeric := self._numeric):
            for model, share in zip(models, shares, strict=True):
                mean, cov, *noise = self.moments_of(*self.solved(model))
                mean = mean - centre
                yield tuple(share * each for each in (mean, cov + np.outer(mean, mean), *noise))
            return
        for at in self._portions(len(models)):
            grams, slopes, left = numeric.fits(models[at])
            logs, shrinkage, squares = numeric.nodes(models[at], left)
            weights, own, share = normalised(logs)[0], models[at][:, self.terms.owner], shares[at]
            kept, variances = np.vecdot(weights, shrinkage), self.data.variance(squares)
            doubt = np.vecdot(weights, (shrinkage - kept[:, None]) ** 2)
            noise = share * np.vecdot(weights, shrinkage * variances)
            within = np.tensordot(noise, np.linalg.inv(grams) * own[:, None], 1)
            within += slopes.T * (share * doubt) @ slopes
            means = kept[:, None] * slopes @ numeric.columns.T - centre
            yield (
                share @ means,
                numeric.columns @ within @ numeric.columns.T + means.T * share @ means,
                share @ np.vecdot(weights, self.data.sigma(squares)),
                share @ np.vecdot(weights, variances),
            )

    def _draw(self, count: int, random: np.random.Generator) -> tuple[Array, Array]:
        included, shares = self.models.included, np.exp(self.models.log_probability)
        chosen = random.choice(len(shares), count, p=shares / shares.sum())
        theta, sigma = np.empty((count, len(self.data.effects))), np.empty(count)
        if not (numeric := self._numeric):
            for model in np.unique(chosen):
                (nodes, to_theta), own = self.solved(included[model]), chosen == model
                u, sigma[own] = nodes.draw(int(own.sum()), random)
                theta[own] = u @ to_theta.T
            return theta, sigma
        for at in self._portions(count):
            grams, slopes, left = numeric.fits(models := included[chosen[at]])
            logs, shrinkage, squares = numeric.nodes(models, left)
            node = np.arange(len(logs)), (logs + random.gumbel(size=logs.shape)).argmax(axis=1)
            sigma[at], kept = self.data.draw_sigma(squares[node], random), shrinkage[node][:, None]
            noise = random.standard_normal((len(logs), len(numeric.columns))) @ numeric.columns
            noise = np.linalg.solve(grams, (noise * models[:, self.terms.owner])[..., None])[..., 0]
            theta[at] = (kept * slopes + sigma[at, None] * kept**0.5 * noise) @ numeric.columns.T
        return theta, sigma

    def _departures(self, functions: LinearFunctions) -> Iterator[tuple[slice, Array]]:
        """What is zero but for rounding is made exactly so."""
        errors = np.linalg.norm(functions.loadings, axis=0) * self.data.total**0.5
        for at, values in super()._departures(functions):
            zero = -functions.value[at, None]
            yield at, np.where(np.abs(values - zero) < 1e-12 * errors[at, None], zero, values)

    def coefficient_draws(self) -> Array:
        parts = [values for _, values in self._departures(LinearFunctions(self.basis))]
        return np.asarray(self.basis.coef + np.vstack(parts).T)

    def probability_above(self, functions: LinearFunctions, bounds: Array) -> Array:
        gaps = (bounds - functions.value)[:, None]
        return np.hstack([(v > gaps[at]).mean(axis=1) for at, v in self._departures(functions)])

    def statements(self) -> dict[str, str]:
        words = {"uniform": "all equally likely", "beta-binomial": "each size equally likely"}
        rule = ", less those with a product but not its margins" * bool(self.terms.margins.any())
        return {"models": words[self.model_prior] + rule} | super().statements()


def _shares(included: Array, probabilities: Array) -> Array:
    return np.array([probabilities[at].sum() for at in included.T]).clip(0, 1)
