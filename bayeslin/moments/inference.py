"""What any kind of fit must be able to say, so that every analysis is written once."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from bayeslin.arrays import Array
from bayeslin.design.model_spec import Design
from bayeslin.design.rows import Block, Rows
from bayeslin.errors import BayeslinError
from bayeslin.moments.basis import Basis
from bayeslin.moments.dependence import Dependence
from bayeslin.moments.linear_functions import LinearFunctions


class Estimates(NamedTuple):
    """Each has a value for each linear function."""

    value: Array
    se: Array
    lower: Array
    upper: Array

    @property
    def centre(self) -> Array:
        """The value, or the middle of the interval where no mean exists."""
        return np.where(np.isnan(self.value), (self.lower + self.upper) / 2, self.value)

    @classmethod
    def symmetric(cls, value: Array, variance: Array, multiplier: Array | float) -> Self:
        se = np.sqrt(variance)
        return cls(value, se, value - multiplier * se, value + multiplier * se)


class Prediction(NamedTuple):
    value: Array
    mean_lower: Array
    mean_upper: Array
    lower: Array
    upper: Array

    @classmethod
    def around(cls, mean: Estimates, noise: Array | float) -> Self:
        """`noise` is the half-width that a new observation would need if the mean were known."""
        ends, squared = (mean.lower, mean.upper), np.square(noise)
        below, above = (np.sqrt((end - mean.value) ** 2 + squared) for end in ends)
        return cls(mean.value, mean.lower, mean.upper, mean.value - below, mean.value + above)


class Noise(NamedTuple):
    """What new rows have besides their columns: weights, those of `noise_scale`, and groups."""

    weights: Array | float
    scale_columns: Array | None = None
    levels: Sequence[Array] = ()

    def of(self, rows: slice) -> Noise:
        weights = self.weights[rows] if isinstance(self.weights, np.ndarray) else self.weights
        columns = None if self.scale_columns is None else self.scale_columns[:, rows]
        return Noise(weights, columns, [each[..., rows] for each in self.levels])


class HeldOut(NamedTuple):
    """How well each row is predicted from all the others. One that cannot be has a NaN loss."""

    losses: Array  # the squared error, or minus the log density
    figures: Mapping[str, float] = {}  # to show beside the score
    warnings: tuple[str, ...] = ()


class Inference(ABC):
    """A kind of fit supplies a `basis`, `coef`, `cov`, `sigma` and `fvu`, and its intervals.

    The rest have defaults, which suit a fit that keeps every column and has one noise variance.
    """

    interval_kind = "confidence"
    dependence: Dependence | None = None  # the model of how its rows depend on each other

    if TYPE_CHECKING:  # each may be a field or a property

        @property
        def basis(self) -> Basis: ...
        @property
        def coef(self) -> Array: ...
        @property
        def cov(self) -> Array: ...
        @property
        def sigma(self) -> float: ...
        @property
        def fvu(self) -> float: ...

    @abstractmethod
    def estimate(self, functions: LinearFunctions, level: float) -> Estimates: ...

    @abstractmethod
    def predict(self, functions: LinearFunctions, noise: Noise, level: float) -> Prediction: ...

    @property
    def se(self) -> Array:
        return np.sqrt(self.cov.diagonal())

    @property
    def se_kind(self) -> str:
        """The allowance for unequal or dependent noise, such as "HC3", or "classical" for none."""
        return "classical"

    @property
    def design_effect(self) -> float:
        """How many times dependent rows or sampling weights inflate a variance, at most."""
        return 1.0

    @property
    def dropped(self) -> Array:
        """The aliased coefficients that this kind of fit leaves out."""
        return self.basis.aliased[:0]

    @property
    def scale_design(self) -> Design | None:
        """The design of any further columns, on which the noise depends."""
        return None

    @property
    def log_evidence(self) -> float:
        return np.nan

    @property
    def log_relative_evidence(self) -> float | None:
        """Under a g-prior, log p(y) but for a constant that every model of these rows shares."""
        return None

    @property
    def departure(self) -> Array:
        """The coefficients less those of least squares, with a value for each column of [1, X]."""
        return self.basis.by_column(np.nan_to_num(self.coef - self.basis.coef))

    @property
    def residual_map(self) -> Array:
        """As the basis' own, for this fit's residuals."""
        change, basis = self.departure, self.basis
        return np.asarray(
            basis.residual_map - np.append([change @ basis.shift[:-1] + change[0], *change[1:]], 0)
        )

    @property
    def hat_basis(self) -> Basis:
        """A basis with this fit's residuals, in which zᵀ·cov·z/σ² is the leverage.

        That is the basis of least squares, for any fit that hardly differs from it.
        """
        basis = self.basis
        if (
            len(basis.aliased)
            or not basis.rank
            or self.noise_model
            or not np.isfinite(self.cov).all()
        ):
            return basis
        moved, *spread = np.linalg.solve(basis.coef_map, np.c_[self.coef - basis.coef, self.cov]).T
        values, vectors = np.linalg.eigh(
            np.linalg.solve(basis.coef_map, np.array(spread)) / self.sigma**2
        )
        if moved @ moved < self.sigma**2 / 4 and values[0] > 0.9:
            return basis
        whitener = basis.whitener @ (vectors * np.sqrt(np.clip(values, 0, 1)))
        own = {"residual_map": self.residual_map, "rss": basis.rss + moved @ moved}
        return replace(basis, whitener=whitener, **own)

    @property
    def wanders(self) -> bool:
        """Whether AR(1) noise has |ρ| = 1, which leaves a single row no finite variance."""
        return False

    @property
    def noise_model(self) -> tuple[str, ...]:
        """How its noise is not Gaussian of one spread: "student", "scale" or both."""
        return ()

    @property
    def could_model_noise(self) -> bool:
        """Whether a posterior of the same model could take Student's t or a changing spread."""
        return self.se_kind == "classical" and not self.basis.absorbed_df and not self.dependence

    @property
    def shares(self) -> Array:
        """Those of the columns, any group effects and the noise in the response's variance."""
        return np.array([1 - self.fvu, 0, self.fvu])

    @property
    def spread_values(self) -> dict[str, float]:
        """The estimates of any parameters of dependence."""
        return {}

    def group_effects(self, block: Block) -> Array | float:
        """What each row's groups add to its fitted value."""
        return 0.0

    def effect_errors(self, levels: Sequence[Array]) -> Array:
        """The errors of some sums of group effects, if the fit has any."""
        raise NotImplementedError

    def working_roles(self, rows: Rows) -> dict[str, Array]:
        """Weights and offsets, by position, under which its noise is as least squares assumes."""
        return {}

    def noise(self, block: Block) -> Noise:
        """A row with no precision of its own is given the mean weight."""
        has_own = block.weights is not None and not block.is_sampled
        levels = self.dependence.levels(block) if self.dependence else ()
        return Noise(block.precision if has_own else self.basis.mean_weight, None, levels)

    def evidence(
        self, functions: LinearFunctions, found: Estimates, constant: Array
    ) -> dict[str, Array]:
        """By name, any measure of how surely each function plus its `constant` is not 0."""
        return {}

    def noise_variance(self, functions: LinearFunctions, noise: Noise) -> Array:
        """That of a new observation about each row's mean."""
        return np.asarray(self.sigma**2 / noise.weights + np.zeros(len(functions.value)))

    def predictive_variance(self, functions: LinearFunctions) -> Array:
        """The variance of the mean, plus that of the noise at the mean weight."""
        noise = self.sigma**2 / self.basis.mean_weight
        return np.asarray(self.estimate(functions, 0.5).se ** 2 + noise)

    def noise_estimates(self, level: float) -> dict[str, tuple[float, ...]]:
        """The value, error and interval of σ, and of any other parameter of the noise."""
        return {"sigma": (self.sigma, np.nan, np.nan, np.nan)}

    def replicates(self, block: Block, count: int) -> Array | None:
        """Up to `count` sets of responses that the fit could produce, as sets × rows, if it can."""
        return None

    def held_out(self, rows: Rows, as_density: bool) -> HeldOut:
        raise BayeslinError("This kind of fit cannot predict a row from the others.")
