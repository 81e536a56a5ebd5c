"""Why a posterior differs from a least-squares fit.

The way from one to the other is taken in steps, and each step's share is computed: from robust to
classical errors, to σ's prior, to the coefficients' priors, to the noise model or the sampler.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayeslin.analysis.prior_influence.shifts import prior_narrowing, prior_shifts
from bayeslin.analysis.regression import Regression
from bayeslin.arrays import Array
from bayeslin.bayesian.exact.posterior import Exact
from bayeslin.bayesian.mcmc.posterior import Sampled, sample_posterior
from bayeslin.bayesian.model import Model, Specification
from bayeslin.bayesian.posterior import PosteriorInference
from bayeslin.errors import counted, listed
from bayeslin.least_squares.inference import LeastSquares
from bayeslin.moments.inference import Estimates, Inference
from bayeslin.moments.linear_functions import LinearFunctions
from bayeslin.render.numbers import estimate, number, percent

SHIFT = 0.2  # standard errors
STRETCH = np.log(1.1)
MOST_SENTENCES = 10


@dataclass(frozen=True)
class _Step:
    """One cause's share of each term's shift, and of the log of its ratio of widths."""

    cause: str
    shift: Array
    stretch: Array


@dataclass(frozen=True, eq=False)
class Differences:
    fit: Regression[LeastSquares]
    posterior: Regression[PosteriorInference]
    level: float = 0.95

    def _coefficients(self, inference: Inference) -> Estimates:
        return inference.estimate(LinearFunctions(self.posterior.basis), self.level)

    @cached_property
    def ols(self) -> Estimates:
        return self.fit.coefficients(self.level)

    @cached_property
    def bayes(self) -> Estimates:
        return self.posterior.coefficients(self.level)

    @cached_property
    def sign_probability(self) -> Array:
        """The posterior probability that each coefficient has the sign of its estimate."""
        functions = LinearFunctions(self.posterior.basis)
        below = self.posterior.inference.probability_below(
            functions, np.zeros(len(functions.value))
        )
        centre = np.where(
            np.isnan(self.bayes.value), self.bayes.lower + self.bayes.upper, self.bayes.value
        )
        return np.where(centre > 0, 1 - below, np.where(centre < 0, below, np.nan))

    def _between(self, a: Estimates, b: Estimates) -> tuple[Array, Array]:
        with np.errstate(divide="ignore", invalid="ignore"):
            shift, ratio = (
                (b.value - a.value) / self.ols.se,
                (b.upper - b.lower) / (a.upper - a.lower),
            )
        return np.where(np.isfinite(shift), shift, np.nan), np.where(
            np.isfinite(ratio), ratio, np.nan
        )

    @cached_property
    def shift_and_ratio(self) -> tuple[Array, Array]:
        return self._between(self.ols, self.bayes)

    def _stages(self) -> Iterator[tuple[str, Estimates]]:
        """Each step's cause, and the estimates after it."""
        posterior, basis = self.posterior.inference, self.posterior.basis
        model, sampling = posterior.model, posterior.sampling
        if sandwich := self.fit.inference.sandwich:
            yield (
                "the kind of error, robust against model-based: least squares uses "
                f"{sandwich.kind} standard errors, and the posterior trusts its noise model",
                self._coefficients(LeastSquares(basis)),
            )
        plain = replace(model, specification=Specification(None, None))
        flat = replace(plain, gaussians=(), stated={}, free=model.free[:0])
        if flat.tail_order > 0:
            cause = f"the prior on σ, {model.sigma}"
            if basis.df_resid < 50:
                cause = (
                    f"few rows: with {counted(basis.df_resid, 'row')} to spare, {cause}, matters"
                )
            yield cause, self._coefficients(Exact(flat, sampling))
        yield "prior", self._coefficients(self._under_gaussian_noise)
        if not model.specification.is_gaussian:
            kinds = ["Student-t noise"] * (model.specification.noise == "student")
            kinds += ["a spread that changes"] * (model.specification.scale_design is not None)
            cause = f"a different noise model: with {listed(kinds)}, noisy rows weigh less"
            yield cause, self.bayes
        elif isinstance(posterior, Sampled) and model.is_conjugate:
            size = counted(sampling.draws * sampling.chains, "draw")
            yield (
                f"Monte Carlo error from {size}, which the exact engine would not have",
                self.bayes,
            )

    @cached_property
    def _under_gaussian_noise(self) -> PosteriorInference:
        posterior = self.posterior.inference
        if posterior.model.specification.is_gaussian and not posterior.model.is_conjugate:
            return posterior
        model = replace(posterior.model, specification=Specification(None, None))
        if model.is_conjugate:
            return Exact(model, posterior.sampling)
        return sample_posterior(model, posterior.sampling, None)

    def _prior_causes(self, shift: Array, stretch: Array) -> Iterator[_Step]:
        """Shifts split exactly. A change of width goes to the prior that knows most of the term."""
        posterior = self._under_gaussian_noise
        model, shares = posterior.model, prior_shifts(posterior)
        narrowing = np.array(list(prior_narrowing(model).values()))
        for place, (subject, share) in enumerate(shares.items()):
            part = share / np.where(self.ols.se > 0, self.ols.se, np.nan)
            tightest = narrowing.argmax(axis=0) == place
            yield _Step(f"the pull of {_prior_on(model, subject)}", part, stretch * tightest)
            shift = shift - part
        if isinstance(posterior, Sampled):
            cause = "Monte Carlo error, which more draws would reduce"
            yield _Step(cause, shift, stretch * (not shares))

    @cached_property
    def _steps(self) -> list[_Step]:
        steps, before = list[_Step](), self.ols
        for cause, after in self._stages():
            shift, ratio = self._between(before, after)
            stretch = np.log(np.maximum(ratio, 1e-300))
            steps += (
                self._prior_causes(shift, stretch)
                if cause == "prior"
                else [_Step(cause, shift, stretch)]
            )
            before = after
        return steps

    def _causes(self, shares: list[float]) -> str:
        """Those that account for a quarter or more of the largest share, largest first."""
        sizes = np.nan_to_num(np.abs(shares))
        order = [i for i in np.argsort(-sizes) if sizes[i] >= sizes.max() / 4]
        return "; and also ".join(self._steps[i].cause for i in order[:3])

    @property
    def agree(self) -> bool:
        shift, ratio = self.shift_and_ratio
        with np.errstate(divide="ignore"):
            return not ((np.abs(shift) > SHIFT) | (np.abs(np.log(ratio)) > STRETCH)).any()

    def explanation(self) -> list[str]:
        names, (shift, ratio) = self.fit.design.names, self.shift_and_ratio
        if self.fit.basis.perfect:
            return ["The two fits agree: the model fits perfectly, and both give the same point."]
        stretch = np.log(np.maximum(ratio, 1e-300))
        moved, stretched = np.abs(shift) > SHIFT, np.abs(stretch) > STRETCH
        widths: dict[tuple[str, bool], list[int]] = {}
        for j in np.flatnonzero(stretched):
            cause = self._causes([step.stretch[j] for step in self._steps])
            widths.setdefault((cause, bool(stretch[j] > 0)), []).append(int(j))
        order = sorted(np.flatnonzero(moved), key=lambda j: -abs(shift[j]))
        sentences = [self._shift_sentence(int(j)) for j in order[:MOST_SENTENCES]]
        if rest := order[MOST_SENTENCES:]:
            sentences.append(f"Also moved, by less: {listed(names[j] for j in rest)}.")
        for (cause, _), terms in list(widths.items())[:MOST_SENTENCES]:
            span = " to ".join(dict.fromkeys(number(f(ratio[terms]), 2) for f in (np.min, np.max)))
            sentences.append(
                f"For {listed(names[j] for j in terms)}, the posterior interval is {span} times as "
                f"wide as least squares'. The cause is {cause}."
            )
        undefined = np.isnan(ratio) & ~(np.isnan(self.ols.value) & np.isnan(self.bayes.lower))
        if not sentences and np.isfinite(ratio).any():
            moves, widens = (np.nanmax(np.abs([0, *x])) for x in (shift, ratio - 1))
            sentences.append(
                f"The two fits agree: no estimate moves by more than {_rounded_up(moves)} standard "
                f"errors, and no interval's width by more than {percent(_rounded_up(widens))}."
            )
        if undefined.any():
            sentences.append(
                f"Least squares has no interval for {listed(np.array(names)[undefined])} (see the "
                "notes), so the posterior there rests on the prior and the noise model."
            )
        return sentences

    def _shift_sentence(self, j: int) -> str:
        ols, bayes, name = self.ols, self.bayes, self.fit.design.names[j]
        size = number(abs(self.shift_and_ratio[0][j]), 2)
        flips = ", and changes sign" * bool(ols.value[j] * bayes.value[j] < 0)
        cause = self._causes([step.shift[j] for step in self._steps])
        return (
            f"{name} moves from {estimate(ols.value[j], ols.se[j])} to "
            f"{estimate(bayes.value[j], ols.se[j])}, by {size} "
            f"standard errors{flips}. The cause is {cause}."
        )


def _prior_on(model: Model, subject: str) -> str:
    if subject not in model.names:
        return f"the prior on the {subject}"
    preset = (part.statement for part in model.gaussians if part.subject == subject)
    return f"the prior on {subject}, {model.stated.get(model.names.index(subject)) or next(preset)}"


def _rounded_up(x: float) -> float:
    return max(math.ceil(100 * x), 1) / 100
