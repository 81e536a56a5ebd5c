"""The arrays that `whitened_model` needs, scaled so that its posterior is near N(0, I)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from bayeslin.arrays import Array
from bayeslin.bayesian.horseshoe import Horseshoes
from bayeslin.bayesian.mcmc.approximation import Approximation, approximate
from bayeslin.bayesian.mcmc.reweighting import LikelihoodMode, WeightedRows, reweight
from bayeslin.bayesian.model import Model
from bayeslin.bayesian.noise import NU_LEAST
from bayeslin.design.rows import Rows

type Numbers = dict[str, Array | float]


@dataclass(frozen=True, eq=False)
class Whitening:
    """The sampler's coordinates, which come from a conjugate approximation of the posterior.

    u (dimension,) is the approximation's rotation of φ, in units of its σ. x holds each coefficient
    with a non-Gaussian prior, less that prior's centre, in units of its posterior sd.
    """

    model: Model
    fit: Approximation
    rows: WeightedRows | None
    mode: LikelihoodMode | None

    @classmethod
    def of(cls, model: Model, rows: Rows | None) -> Whitening:
        if model.specification.is_gaussian:
            return cls(model, approximate(model), None, None)
        whitened = WeightedRows.of(model, rows)
        modes = [
            (approximate(model.recentred(mode.centre, mode.spread, mode.rss)), mode)
            for mode in reweight(model, whitened)
        ]
        fit, mode = max(modes, key=lambda pair: pair[0].log_mass() + pair[1].log_mass)
        return cls(model, fit, whitened, mode)

    @cached_property
    def _informed(self) -> Array:
        return np.arange(self.model.dimension) < self.model.basis.rank

    @cached_property
    def _u_unit(self) -> Array:
        return np.where(self._informed, self.fit.sigma, 1.0)

    @cached_property
    def x_unit(self) -> Array:
        return np.sqrt(self.fit.moments()[1])

    @cached_property
    def u_moments(self) -> tuple[Array, Array]:
        """The mean and sd of u under the approximation, at its own σ."""
        (mean,), (variance,) = self.fit.rotation.given(np.array([self.fit.sigma]))
        return mean / self._u_unit, np.sqrt(variance) / self._u_unit

    @cached_property
    def phi_map(self) -> tuple[Array, Array]:
        """The origin (dimension,) and matrix (dimension, dimension) in φ = origin + matrix·u."""
        rotation, size, rank = self.fit.rotation, self.model.dimension, self.model.basis.rank
        origin = rotation.offset.copy()
        matrix = (np.eye(size) if rotation.matrix is None else rotation.matrix) * self._u_unit
        if self.mode:
            origin[:rank] = self.mode.centre + self.mode.spread @ origin[:rank]
            matrix[:rank] = self.mode.spread @ matrix[:rank]
        return origin, matrix

    def log_sigma_quantiles(self, probabilities: Array) -> Array:
        """Quantiles of log σ under the approximation, less their median."""
        return np.asarray(self.fit.lattice.rough_quantiles(probabilities) - np.log(self.fit.sigma))

    @cached_property
    def numbers(self) -> Numbers:
        """The model's inputs. "NAME_start" is where a free variable starts, once unconstrained."""
        fit, basis = self.fit, self.model.basis
        numbers: Numbers = {
            "sigma_unit": fit.sigma,
            "log_sigma_sd": np.ptp(self.log_sigma_quantiles(np.array([0.16, 0.84]))) / 2,
            "sigma_raw_start": 0.0,
            "coef_raw_start": np.zeros(self.model.dimension),
            "informed": self._informed * 1.0,
            "prior_root": fit.rotation.precision_root * self._u_unit,
            "prior_target": fit.rotation.target,
        }
        if fit.replaced.at:
            numbers |= self._sites() | self._scales()
        if self.rows and self.mode:
            return numbers | self._rows(self.rows) | self._noise(self.mode)
        return numbers | {"n": float(basis.n_within), "rss": basis.rss / fit.sigma**2}

    def _rows(self, rows: WeightedRows) -> Numbers:
        (origin, matrix), rank, unit = self.phi_map, self.model.basis.rank, self.fit.sigma
        numbers: Numbers = {
            "design": matrix[:rank].T @ rows.q.T / unit,
            "residuals": (rows.residuals - rows.q @ origin[:rank]) / unit,
            "counts": rows.counts,
        }
        columns = rows.scale_columns.T
        return numbers | {"scale_columns": columns} if len(columns) else numbers

    def _noise(self, fit: LikelihoodMode) -> Numbers:
        numbers: Numbers = {}
        if fit.nu:
            numbers["nu_excess_start"] = np.log(max(fit.nu - NU_LEAST, 0.05))
        if (sds := self.model.specification.scale_sds) is not None:
            numbers |= {"gamma_centre": fit.gamma, "gamma_map": fit.gamma_spread, "gamma_unit": sds}
            numbers["noise_scale_raw_start"] = 0 * sds
        return numbers

    def _sites(self) -> Numbers:
        """The inputs for x. `gain` (dimension, len(x)) is the regression of u on x."""
        fit, unit, replaced = self.fit, self.x_unit, self.fit.replaced
        sds, x_map = self.u_moments[1], fit.loadings * self._u_unit / unit[:, None]
        q, r = np.linalg.qr((x_map * sds).T)
        inverse = solve_triangular(r, np.eye(len(r)))
        conditional, precision = np.vecdot(inverse, inverse), fit.precision * unit**2
        numbers: Numbers = {
            "x_origin": fit.origin / unit,
            "x_map": x_map,
            "gain": sds[:, None] * q @ inverse.T,
            "site_root": fit.root * unit,
            "site_target": fit.target,
            "site_precision": precision,
            "data_precision": np.maximum(conditional - precision, 0),
        }
        if any(prior.is_bounded for prior in replaced.priors):
            ends: Numbers = {"lower": replaced.lower / unit, "upper": replaced.upper / unit}
            numbers |= ends | {"softness": conditional**-0.25}
        return numbers

    def _scales(self) -> Numbers:
        """The inputs for t, Laplace and horseshoe priors, whose precisions are also sampled."""
        fit, shoes = self.fit, Horseshoes.of(self.model)
        numbers: Numbers = {}
        end = len(fit.precision) - len(shoes.members)
        if mixings := [prior.mixing for prior in fit.replaced.priors[:end] if prior.mixing]:
            shape, factor, power = np.array(mixings, dtype=float).T
            at = slice(end - len(mixings), end)
            numbers |= {
                "mixing_shape": shape,
                "mixing_factor": factor * self.x_unit[at] ** 2,
                "mixing_power": power,
                "mixing_start": power * np.log(fit.precision[at] / factor),
            }
        if len(shoes.members):
            tau = fit.sigma * shoes.global_scale[shoes.group]
            numbers |= {
                "group": shoes.group,
                "column_sds": shoes.column_sds * self.x_unit[end:] / fit.sigma,
                "global_scale": shoes.global_scale,
                "slab_scale": shoes.slab_scale / fit.sigma,
                "slab_shape": shoes.slab_shape,
                "local_start": np.log(shoes.column_sds / (tau * np.sqrt(fit.precision[end:]))),
                **dict.fromkeys(["tau_raw_start", "slab_raw_start"], 0 * shoes.slab_shape),
            }
        return numbers
