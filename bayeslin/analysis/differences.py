"""Why a posterior differs from a least-squares fit.

The way from one to the other is taken in steps, and each step's share is computed: from robust to
classical errors, to σ's prior, to the coefficients' priors, to the noise model or the sampler.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayeslin.analysis.fitted import Fitted
from bayeslin.arrays import Array
from bayeslin.bayesian.exact import Exact
from bayeslin.bayesian.model import Model, Specification
from bayeslin.bayesian.priors import Horseshoe
from bayeslin.bayesian.sampled import Sampled, sample_posterior
from bayeslin.errors import BayeslinError, counted, listed
from bayeslin.least_squares.inference import LeastSquares
from bayeslin.moments.targets import Estimates, Targets
from bayeslin.render.numbers import estimate, number, percent

SHIFT = 0.2  # standard errors
STRETCH = np.log(1.1)
MOST_SENTENCES = 10


def pulls(posterior: Exact | Sampled) -> dict[str, Array]:
    """Each prior's share of every coefficient's move from least squares.

    At the posterior mean the data's pull, −Δθ/σ², balances the priors', and each prior pulls only
    along the function that it is a prior on. So Δθ splits into those directions in just one way.
    """
    model = posterior.model
    parts = {part.subject: part.rows for part in model.gaussians}
    for j, prior in model.others.items():
        subject = "horseshoe's slopes" if isinstance(prior, Horseshoe) else model.names[j]
        parts[subject] = np.vstack([parts.get(subject, model.rows[:0]), model.coef_map[j]])
    if not parts:
        return {}
    parts = {
        name: rows / np.linalg.norm(rows, axis=1, keepdims=True) for name, rows in parts.items()
    }
    moved = posterior.mean_phi * (np.arange(model.dimension) < model.basis.rank)
    forces = np.linalg.lstsq(np.vstack(list(parts.values())).T, moved)[0]
    shares = np.split(forces, np.cumsum([len(rows) for rows in parts.values()])[:-1])
    return {
        name: model.coef_map @ (share @ parts[name])
        for name, share in zip(parts, shares, strict=True)
    }


@dataclass(frozen=True)
class _Step:
    """One cause's share of each term's shift, and of the log of its ratio of widths."""

    cause: str
    shift: Array
    stretch: Array


@dataclass(frozen=True, eq=False)
class Differences:
    fit: Fitted[LeastSquares]
    posterior: Fitted[Exact | Sampled]
    level: float = 0.95

    def _coefficients(self, inference: LeastSquares | Exact | Sampled) -> Estimates:
        return inference.estimate(Targets(self.posterior.basis), self.level)

    @cached_property
    def ols(self) -> Estimates:
        return self.fit.coefficients(self.level)

    @cached_property
    def bayes(self) -> Estimates:
        return self.posterior.coefficients(self.level)

    @cached_property
    def sign_probability(self) -> Array:
        """The posterior probability that each coefficient has the sign of its estimate."""
        targets = Targets(self.posterior.basis)
        below = self.posterior.inference.probability_below(targets, np.zeros(len(targets.value)))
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
            few = f"few rows: with {counted(basis.df_resid, 'row')} to spare, " * (
                basis.df_resid < 50
            )
            yield (
                f"{few}the prior on σ, {model.sigma}, matters",
                self._coefficients(Exact(flat, sampling)),
            )
        yield "prior", self._coefficients(self._under_gaussian_noise)
        if not model.specification.is_gaussian:
            student = "Student-t noise, which gives outlying rows less weight"
            varying = "noise whose spread changes, which gives noisy rows less weight"
            kinds = [student] * (model.specification.noise == "student")
            kinds += [varying] * (model.specification.scale_design is not None)
            yield f"a different noise model: the posterior has {' and '.join(kinds)}", self.bayes
        elif isinstance(posterior, Sampled) and model.is_conjugate:
            size = counted(sampling.draws * sampling.chains, "draw")
            yield (
                f"Monte Carlo error from {size}, which the exact engine would not have",
                self.bayes,
            )

    @cached_property
    def _under_gaussian_noise(self) -> Exact | Sampled:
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
        model, shares = posterior.model, pulls(posterior)
        grips = _grips(model)
        tightest = np.array(list(grips))[np.argmax(list(grips.values()), axis=0)] if grips else ""
        statements = {part.subject: part.statement for part in model.gaussians}
        statements |= {model.names[j]: str(prior) for j, prior in model.stated.items()}
        for subject, share in shares.items():
            stated = statements.get(subject, "jointly")
            words = (
                f"the prior on {subject}, {stated}"
                if "jointly" not in stated
                else f"the prior on the {subject}"
            )
            part = share / np.where(self.ols.se > 0, self.ols.se, np.nan)
            yield _Step(f"the pull of {words}", part, np.where(tightest == subject, stretch, 0))
            shift = shift - part
        if isinstance(posterior, Sampled):
            yield _Step(
                "Monte Carlo error, which more draws would reduce", shift, stretch * (not shares)
            )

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


def _rounded_up(x: float) -> float:
    return max(math.ceil(100 * x), 1) / 100


def _grips(model: Model) -> dict[str, Array]:
    """The share of each coefficient's least-squares variance that each prior alone would remove."""
    basis = model.basis
    sigma = (basis.rss / basis.df_resid) ** 0.5
    loadings = basis.coef_map.T / np.maximum(np.linalg.norm(basis.coef_map, axis=1), 1e-300)
    grips: dict[str, Array] = {}
    for part in model.gaussians:
        _, singular, right = np.linalg.svd(part.rows[:, : basis.rank] * sigma, full_matrices=False)
        grips[part.subject] = singular**2 / (1 + singular**2) @ (right @ loadings) ** 2
    for j, prior in model.others.items():
        subject = "horseshoe's slopes" if isinstance(prior, Horseshoe) else model.names[j]
        grips[subject] = np.maximum(grips.get(subject, 0), 0.5 * (loadings[:, j] @ loadings) ** 2)
    return grips


def require_same_model(fit: Fitted[LeastSquares], posterior: Fitted[Exact | Sampled]) -> None:
    """The same terms, and the same sums of squares, which loaded models have too."""
    a, b = fit.design, posterior.design
    if a.names != b.names or a.response != b.response:
        apart = set(a.names) ^ set(b.names) | {a.response} ^ {b.response}
        raise BayeslinError(
            f"The two fits have different terms ({listed(sorted(apart)) or 'in another order'}). "
            "Fit both with one formula, or call compare(formula, data)."
        )
    one, other = fit.basis, posterior.basis
    noise = 1e-6 * np.linalg.norm(one.coef_map, axis=1) * (one.rss + one.rounding**2) ** 0.5
    squares = [basis.rss / basis.mean_weight for basis in (one, other)]
    same = one.n == other.n and math.isclose(*squares, rel_tol=1e-7)
    if not same or (np.abs(one.coef - other.coef) > noise + 1e-8 * np.abs(one.coef)).any():
        raise BayeslinError(
            f"The two fits use different rows or weights ({one.n:,} and {other.n:,} rows). Fit "
            "both on the same data, or call compare(formula, data)."
        )
