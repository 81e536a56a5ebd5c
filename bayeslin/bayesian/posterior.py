"""What a posterior must be able to say, whichever engine made it."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bayesian.dependent.spreads import Spreads
from bayeslin.bayesian.draws import Draws, Sampling
from bayeslin.bayesian.loo import Loo
from bayeslin.bayesian.model import Model
from bayeslin.bayesian.noise import scale_columns, scale_names
from bayeslin.bayesian.simulation import prior_draws, replicate
from bayeslin.design.model_spec import Design
from bayeslin.design.rows import Block, Rows
from bayeslin.errors import BayeslinError
from bayeslin.least_squares.inference import LeastSquares
from bayeslin.moments.basis import Basis
from bayeslin.moments.dependence import by_position
from bayeslin.moments.inference import Estimates, HeldOut, Inference, Noise
from bayeslin.moments.linear_functions import LinearFunctions


def summarised(values: Array, level: float) -> tuple[float, float, float, float]:
    """The mean, sd and interval of some draws."""
    lower, upper = np.quantile(values, [(1 - level) / 2, (1 + level) / 2])
    return float(values.mean()), float(values.std()), lower, upper


class PosteriorInference(Inference):
    """An engine supplies a `model`, its `sampling` settings, `draws`, and the methods below."""

    interval_kind = "credible"
    is_prior = False  # whether the data were left out
    has_atoms = False  # whether a coefficient can be exactly 0
    is_from_draws = False  # whether its estimates are only summaries of its draws

    if TYPE_CHECKING:  # each may be a field or a property

        @property
        def model(self) -> Model: ...
        @property
        def sampling(self) -> Sampling: ...
        @property
        def draws(self) -> Draws: ...
        @property
        def diagnostics(self) -> Any:
            """Those of the sampler, or None if nothing was sampled."""

    @abstractmethod
    def probability_below(self, functions: LinearFunctions, bounds: Array) -> Array: ...

    def probability_above(self, functions: LinearFunctions, bounds: Array) -> Array:
        return 1 - self.probability_below(functions, bounds)

    @abstractmethod
    def sigma_estimate(self, level: float) -> tuple[float, float, float, float]:
        """The mean, sd and interval of σ."""

    @abstractmethod
    def loo(self, rows: Rows) -> Loo: ...

    def under(self, model: Model, spreads: Spreads | None = None) -> PosteriorInference | None:
        """Itself under other priors, or None if those priors must choose the engine."""
        return None

    def equivalent_model(self) -> Model:
        """The same priors, for independent rows of equal noise that say as much as its own."""
        return self.model

    @property
    def tested(self) -> tuple[str, ...]:
        """The terms that have a Bayes factor of their own."""
        return ()

    def log_factor(self, term: int | None = None) -> float:
        """The log Bayes factor against the model without one of the `tested`, or without any."""
        raise NotImplementedError

    @property
    def spreads(self) -> Spreads | None:
        """The priors of any parameters of dependence."""
        return None

    @property
    def basis(self) -> Basis:
        return self.model.basis

    @cached_property
    def _coefficients(self) -> Sequence[Array]:
        """Their `Estimates`, of which an engine with a quicker way need give only the first two."""
        return self.estimate(LinearFunctions(self.basis), 0.5)

    @property
    def coef(self) -> Array:
        return self._coefficients[0]

    @property
    def se(self) -> Array:
        return self._coefficients[1]

    @property
    def fvu(self) -> float:
        """The mean of the draws. No line leaves less than least squares does."""
        least = self.basis.rss / (self.basis.tss or np.nan)
        return float(np.maximum(self._fvu_draws.mean(), least))

    @cached_property
    def _fvu_draws(self) -> Array:
        return self.draws.fvu(self.model)

    @property
    def allowance(self) -> LeastSquares | None:
        """The least-squares fit whose robust errors it shares, if any."""
        return None

    @property
    def hat_basis(self) -> Basis:
        return self.basis if self.allowance else super().hat_basis

    @property
    def noise_model(self) -> tuple[str, ...]:
        specification = self.model.specification
        return ("student",) * (specification.noise == "student") + ("scale",) * bool(
            specification.scale_design
        )

    def working_roles(self, rows: Rows) -> dict[str, Array]:
        if not self.noise_model:
            return {}
        weights = by_position(rows, self.basis.shift, self._working_weights, 1)[0]
        return {"weights": np.where(weights > 0, weights, 1e-300)}

    def _working_weights(self, block: Block) -> Array:
        """A row of scale s has precision 1/s², times (ν + 1)/(ν + z²) under Student's t."""
        draws, columns = self.draws, self.noise(block).scale_columns
        relative = np.ones(len(block))
        if draws.gamma is not None and columns is not None:
            relative = np.exp(-2 * draws.gamma.mean(axis=0) @ columns)
        if draws.nu is not None:
            nu, residuals = np.median(draws.nu), block.xy.times(self.residual_map)
            squares = block.precision * relative * (residuals / np.median(draws.sigma)) ** 2
            relative *= (nu + 1) / (nu + squares)
        return np.asarray(block.precision * relative)

    @property
    def dropped(self) -> Array:
        return self.model.dropped

    @property
    def scale_design(self) -> Design | None:
        return self.model.specification.scale_design

    def noise(self, block: Block) -> Noise:
        columns = scale_columns(self.model.specification, block)
        return super().noise(block)._replace(scale_columns=columns)

    def replicates(self, block: Block, count: int) -> Array:
        random = np.random.default_rng(self.sampling.seed)
        return self.simulate(self.draws.thinned(count), block, random)

    def simulate(
        self, draws: Draws, block: Block, random: np.random.Generator, noise: bool = True
    ) -> Array:
        """Responses, or without `noise` their means, as draws × rows."""
        return replicate(self.model, draws, block, random, noise)

    def prior_draws(self, sampling: Sampling) -> Draws:
        return prior_draws(self.model, sampling)

    def held_out(self, rows: Rows, as_density: bool) -> HeldOut:
        rows.design.require_leverage("Leave-one-out prediction")
        loo = self.loo(rows)
        return HeldOut(-loo.pointwise, {"p_loo": loo.p}, tuple(loo.troubles()))

    def require_data(self, purpose: str) -> None:
        if self.is_prior:
            raise BayeslinError(f"{purpose} needs a posterior. Fit again without prior_only.")

    def evidence(
        self, functions: LinearFunctions, found: Estimates, constant: Array
    ) -> dict[str, Array]:
        if not len(constant):
            return {"prob_sign": constant}
        below = self.probability_below(functions, -constant)
        above = self.probability_above(functions, -constant) if self.has_atoms else 1 - below
        sign = np.where(found.centre > 0, above, below)
        return {"prob_sign": np.where(np.isnan(found.lower), np.nan, sign)}

    def coefficient_draws(self) -> Array:
        """NaN for a coefficient that was left out, or whose error is undefined."""
        values = self.draws.coefficients(self.model)
        if self.allowance:
            values[:, self.allowance.is_undefined(LinearFunctions(self.basis))] = np.nan
        return values

    def noise_variance(self, functions: LinearFunctions, noise: Noise) -> Array:
        if self.allowance:
            return self.allowance.noise_variance(functions, noise)
        variance, gamma = (
            super().noise_variance(functions, noise),
            self.draws.gamma if self.noise_model else None,
        )
        if gamma is not None and noise.scale_columns is not None:
            variance = variance * np.exp(2 * gamma.mean(axis=0) @ noise.scale_columns)
        return variance * (np.nan if "student" in self.noise_model else 1)

    def sigma_density(self) -> Array | None:
        """Points and the density of σ at them, if that is known exactly."""
        return None

    def probability_positive(self) -> Array:
        """For each coefficient, which is NaN if it was left out."""
        basis = self.basis
        if self.model.is_point_mass:
            positive = (basis.coef > 0) * 1.0
        else:
            positive = self.probability_above(LinearFunctions(basis), np.zeros(len(basis.coef)))
        positive[self.dropped] = np.nan
        return np.asarray(positive)

    def noise_estimates(self, level: float) -> dict[str, tuple[float, ...]]:
        """The mean, sd and interval of σ, R², 1 − R², and any parameter of the noise model."""
        describe, draws = partial(summarised, level=level), self.draws
        rows = {"sigma": self.sigma_estimate(level), **self._r2_estimates(self._fvu_draws, level)}
        if draws.nu is not None:
            rows["nu"] = describe(draws.nu)
        if draws.gamma is not None:
            slopes = zip(scale_names(self.model.specification), draws.gamma.T, strict=True)
            rows |= {f"log sigma: {name}": describe(values) for name, values in slopes}
        return rows

    def _r2_estimates(self, fvu: Array, level: float) -> dict[str, tuple[float, ...]]:
        _, sd, lower, upper = summarised(fvu, level)
        if self.model.is_mean_only:
            sd = lower = upper = np.nan
        return {"r2": (1 - self.fvu, sd, 1 - upper, 1 - lower), "fvu": (self.fvu, sd, lower, upper)}
