"""The Bayesian model that both engines solve: the user's priors, set in the basis' coordinates."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bayesian.priors import (
    JZS,
    R2,
    Bounded,
    CoefficientPrior,
    Flat,
    Horseshoe,
    Normal,
    PowerLaw,
    SigmaPrior,
)
from bayeslin.design.model_spec import Design
from bayeslin.errors import BayeslinError, listed
from bayeslin.moments.basis import Basis
from bayeslin.moments.linear_functions import LinearFunctions

MEAN_RESPONSE = "mean response"  # what a preset has a prior on, in place of the intercept


def is_improper(prior: CoefficientPrior) -> bool:
    return isinstance(prior, Flat) and math.isinf(prior.upper - prior.lower)


@dataclass(frozen=True, eq=False)
class Earlier:
    """An earlier posterior's coefficients, as a prior."""

    response: str
    names: tuple[str, ...]
    mean: Array
    cov: Array


@dataclass(frozen=True)
class Specification:
    """What the user asked for. `priors` is a preset's name or a mapping, as in `bayes`."""

    priors: str | Mapping[str, Any] | None
    sigma: SigmaPrior | None
    noise: str = "normal"
    scale_design: Design | None = None  # log σ is linear in these columns, less their means
    scale_means: Array | None = None
    scale_sds: Array | None = None

    @property
    def scaled(self) -> JZS | R2 | None:
        """The prior on all the slopes, if it is in units of σ."""
        prior = self.priors.get("*") if isinstance(self.priors, Mapping) else None
        return prior if isinstance(prior, JZS | R2) else None

    @property
    def is_gaussian(self) -> bool:
        """Whether the moments hold all that the likelihood needs."""
        return self.noise == "normal" and self.scale_design is None


@dataclass(frozen=True)
class Gaussian:
    """The prior statement that rows·φ is normal about `target`, with identity covariance."""

    subject: str  # what it is a prior on
    statement: str  # the prior in words, in the data's units
    rows: Array
    target: Array


@dataclass(frozen=True, eq=False)
class Model:
    """The parameters are σ and φ = (Δθ, η), and the coefficients are basis.coef + coef_map·φ.

    Δθ is the departure from least squares in the orthonormal basis, so under Gaussian noise

        log likelihood = −n·log(σ√2π) + ½Σ log w − (RSS + ‖Δθ‖²)/2σ².

    η holds the aliased coefficients that have a prior of their own; the data say nothing of it.
    Any direction that no prior mentions is flat. So are absorbed effects, which are integrated
    out, and take their rank from n.
    """

    basis: Basis
    names: tuple[str, ...]
    specification: Specification
    free: Array  # which of basis.aliased are in η
    gaussians: tuple[Gaussian, ...]
    stated: Mapping[int, CoefficientPrior]  # by coefficient; plain Normals are in `gaussians` too
    sigma: SigmaPrior
    response_sd: float  # the root mean square in an uncentred model
    column_sds: Array  # likewise, for each coefficient's column
    notes: tuple[str, ...] = ()

    @property
    def dimension(self) -> int:
        return self.basis.rank + len(self.free)

    @property
    def is_mean_only(self) -> bool:
        """Whether it fits a constant and nothing else, so that R² is 0 by definition."""
        return self.basis.centred and self.basis.rank == 1

    @cached_property
    def dropped(self) -> Array:
        """Aliased coefficients that are left out of the model."""
        return np.delete(self.basis.aliased, self.free)

    @cached_property
    def kept(self) -> Array:
        return np.delete(np.arange(len(self.names)), self.dropped)

    def loadings(self, functions: LinearFunctions) -> Array:
        """The derivative of each target with respect to φ, of shape (dimension, targets)."""
        if not len(self.free):
            return functions.loadings
        return np.vstack([functions.loadings, functions.excess[self.free]])

    @cached_property
    def coef_map(self) -> Array:
        return self.loadings(LinearFunctions(self.basis)).T

    def phi(self, coef: Any) -> Any:
        """The φ that gives these values of the kept coefficients, in NumPy or PyTensor."""
        return np.linalg.inv(self.coef_map[self.kept]) @ (coef - self.basis.coef[self.kept])

    @cached_property
    def rows(self) -> Array:
        return np.vstack([np.empty((0, self.dimension)), *(part.rows for part in self.gaussians)])

    @cached_property
    def target(self) -> Array:
        return np.concatenate([np.empty(0), *(part.target for part in self.gaussians)])

    @cached_property
    def non_gaussian(self) -> dict[int, CoefficientPrior]:
        """The priors that are neither Gaussian nor flat, and so need sampling."""
        return {
            j: prior
            for j, prior in self.stated.items()
            if not isinstance(prior, Normal | Flat) or prior.is_bounded
        }

    @property
    def is_conjugate(self) -> bool:
        specification = self.specification
        return not self.non_gaussian and specification.is_gaussian and not specification.scaled

    @cached_property
    def is_point_mass(self) -> bool:
        """Whether the fit is perfect, which drives σ to 0 unless a bound excludes that fit."""
        bounded = (
            (self.basis.coef[j], p) for j, p in self.non_gaussian.items() if isinstance(p, Bounded)
        )
        return self.basis.perfect and all(p.lower <= value <= p.upper for value, p in bounded)

    @cached_property
    def _proper_stated(self) -> list[int]:
        return [j for j, prior in self.non_gaussian.items() if not is_improper(prior)]

    @property
    def flat_directions(self) -> int:
        if self.specification.scaled:
            return 1
        return self.dimension - len(self.rows) - len(self._proper_stated)

    @property
    def is_proper(self) -> bool:
        is_flat = self.flat_directions or self.basis.absorbed_df
        return not is_flat and not isinstance(self.sigma, PowerLaw)

    @property
    def tail_order(self) -> float:
        """The posterior of σ falls as σ^−(order + 1), so only moments below this order exist."""
        return self.basis.n_within - self.flat_directions + self.sigma.tail - 1

    def require_proper_posterior(self) -> None:
        basis = self.basis
        if len(self.free):
            proper = np.vstack([self.rows, self.coef_map[self._proper_stated]])[:, basis.rank :]
            proper = proper[proper.any(axis=1)]
            proper /= np.maximum(np.linalg.norm(proper, axis=0), 1e-300)
            proper /= np.linalg.norm(proper, axis=1, keepdims=True)
            if len(proper) < len(self.free) or np.linalg.matrix_rank(proper) < len(self.free):
                aliased = listed(self.names[j] for j in basis.aliased[self.free])
                raise BayeslinError(
                    f"The posterior is improper: the data cannot tell {aliased} from the other "
                    "columns, and a flat prior does not either. Give them a proper prior, or "
                    "leave them out."
                )
        unbounded_at_zero = self.sigma == PowerLaw() and not basis.df_resid
        if (self.tail_order <= 0 or unbounded_at_zero) and not self.is_point_mass:
            raise BayeslinError(
                f"The posterior is improper: {basis.n} rows leave too little information about σ "
                f"after {basis.full_rank} coefficients, and its prior ({self.sigma}) adds none. "
                'Use priors="independent", or give sigma a proper prior.'
            )

    def with_gaussian_noise(self) -> Model:
        plain = Specification(self.specification.priors, self.specification.sigma)
        return replace(self, specification=plain)

    def recentred(self, centre: Array, spread: Array, rss: float) -> Model:
        """The same priors, with a Gaussian likelihood in θ′, where Δθ = centre + spread·θ′."""
        basis, rank = self.basis, self.basis.rank
        coef, coef_map = basis.coef + basis.coef_map @ centre, basis.coef_map @ spread
        gaussians = tuple(
            replace(
                part,
                rows=np.hstack([part.rows[:, :rank] @ spread, part.rows[:, rank:]]),
                target=part.target - part.rows[:, :rank] @ centre,
            )
            for part in self.gaussians
        )
        basis = replace(basis, coef=coef, coef_map=coef_map, rss=rss)
        return replace(self, basis=basis, gaussians=gaussians)

    def widened(self, factor: float, slopes_only: bool = False) -> Model:
        """The same model with the scale of every coefficient's prior multiplied by `factor`."""
        if scaled := self.specification.scaled:
            return replace(self, specification=Specification({"*": scaled.widened(factor)}, None))
        spared = (MEAN_RESPONSE, "Intercept") * slopes_only
        gaussians = tuple(
            part
            if part.subject in spared
            else replace(part, rows=part.rows / factor, target=part.target / factor)
            for part in self.gaussians
        )
        stated = {
            j: prior if self.names[j] in spared else prior.widened(factor)
            for j, prior in self.stated.items()
        }
        return replace(self, gaussians=gaussians, stated=stated)

    def statements(self) -> dict[str, str]:
        """Each prior in words, by what it is a prior on."""
        alike: dict[Any, list[str]] = {}
        for j, prior in self.stated.items():
            alike.setdefault(prior, []).append(self.names[j])
        own = {name for names in alike.values() for name in names}
        words = {part.subject: part.statement for part in self.gaussians if part.subject not in own}
        if not alike and not words:
            words["coefficients"] = "flat"
        for prior, names in alike.items():
            shared = isinstance(prior, Horseshoe)
            words[listed(names, 4)] = f"{prior}{', each' * (len(names) > 1 and not shared)}"
        if self.basis.absorbed_df:
            words["absorbed effects"] = "flat"
        return words | {"σ": str(self.sigma)}
