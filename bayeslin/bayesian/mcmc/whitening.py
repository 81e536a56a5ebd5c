"""Every number that the PyMC model needs, scaled so that the sampler sees a standard normal."""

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
from bayeslin.data.rows import Rows

type Numbers = dict[str, Array | float]


@dataclass(frozen=True, eq=False)
class Whitening:
    """u is the approximation's rotation of φ, in units of its σ, and x is in units of its sd."""

    model: Model
    fit: Approximation
    rows: WeightedRows | None
    mode: LikelihoodMode | None

    @classmethod
    def of(cls, model: Model, rows: Rows | None) -> "Whitening":
        if model.specification.is_gaussian:
            return cls(model, approximate(model), None, None)
        whitened = WeightedRows.of(model, rows)
        modes = [(approximate(mode.recentred(model)), mode) for mode in reweight(model, whitened)]
        fit, mode = max(modes, key=lambda pair: pair[0].log_mass() + pair[1].log_mass)
        return cls(model, fit, whitened, mode)

    @cached_property
    def _informed(self) -> Array:
        return np.arange(self.model.dimension) < self.model.basis.rank

    @cached_property
    def _u_unit(self) -> Array:
        return np.where(self._informed, self.fit.sigma, 1.0)

    @cached_property
    def _x_unit(self) -> Array:
        return np.sqrt(self.fit.moments()[1])

    def phi(self, u: Array) -> Array:
        """One row for each row of u."""
        phi, rank = self.fit.rotation.phi(u * self._u_unit), self.model.basis.rank
        if self.mode:
            phi[:, :rank] = self.mode.centre + phi[:, :rank] @ self.mode.spread.T
        return phi

    @cached_property
    def phi_map(self) -> tuple[Array, Array]:
        """φ = origin + matrix·u."""
        rotation, size, rank = self.fit.rotation, self.model.dimension, self.model.basis.rank
        matrix = (np.eye(size) if rotation.matrix is None else rotation.matrix) * self._u_unit
        if self.mode:
            matrix[:rank] = self.mode.spread @ matrix[:rank]
        return self.phi(np.zeros((1, size)))[0], matrix

    def log_sigma_quantiles(self, probabilities: Array) -> Array:
        """Of the approximation, less its median."""
        return np.asarray(self.fit.lattice.rough_quantiles(probabilities) - np.log(self.fit.sigma))

    @cached_property
    def numbers(self) -> Numbers:
        """A part of the model that is absent has no entries."""
        fit, basis = self.fit, self.model.basis
        numbers: Numbers = {
            "sigma_unit": fit.sigma,
            "log_sigma_sd": np.ptp(self.log_sigma_quantiles(np.array([0.16, 0.84]))) / 2,
            "informed": self._informed * 1.0,
            "prior_root": fit.rotation.precision_root * self._u_unit,
            "prior_target": fit.rotation.target,
        }
        if fit.replaced.at:
            numbers |= self._sites() | self._scales()
        if self.rows and self.mode:
            return numbers | self.row_numbers(self.rows) | self._noise(self.mode)
        return numbers | {"n": float(basis.n), "rss": basis.rss / fit.sigma**2}

    def row_numbers(self, rows: WeightedRows) -> Numbers:
        (origin, matrix), rank, unit = self.phi_map, self.model.basis.rank, self.fit.sigma
        numbers: Numbers = {
            "design": matrix[:rank].T @ rows.q.T / unit,
            "residuals": (rows.residuals - rows.q @ origin[:rank]) / unit,
            "counts": rows.counts,
        }
        columns = rows.scale_columns.T
        return numbers | {"scale_columns": columns} if len(columns) else numbers

    def _noise(self, fit: LikelihoodMode) -> Numbers:
        numbers: Numbers = {"nu_excess_start": max(fit.nu - NU_LEAST, 0.05)} if fit.nu else {}
        if (sds := self.model.specification.scale_sds) is not None:
            numbers |= {"gamma_centre": fit.gamma, "gamma_map": fit.gamma_spread, "gamma_unit": sds}
        return numbers

    def _sites(self) -> Numbers:
        """`gain` is the regression of u on x: it moves x, and takes the rest along."""
        fit, unit, replaced = self.fit, self._x_unit, self.fit.replaced
        sds = np.sqrt(fit.rotation.given(np.array([fit.sigma]))[1][0])
        q, r = np.linalg.qr((fit.loadings * sds).T / unit)
        inverse = solve_triangular(r, np.eye(len(r)))
        conditional, precision = np.vecdot(inverse, inverse), fit.precision * unit**2
        numbers: Numbers = {
            "x_origin": fit.origin / unit,
            "x_map": fit.loadings * self._u_unit / unit[:, None],
            "gain": (sds / self._u_unit)[:, None] * q @ inverse.T,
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
        """The priors whose precision is itself a parameter, and where to start it."""
        fit, shoes = self.fit, Horseshoes.of(self.model)
        numbers: Numbers = {}
        end = len(fit.precision) - len(shoes.members)
        if mixings := [prior.mixing for prior in fit.replaced.priors[:end] if prior.mixing]:
            shape, factor, power = np.array(mixings, dtype=float).T
            at = slice(end - len(mixings), end)
            numbers |= {
                "mixing_shape": shape,
                "mixing_factor": factor * self._x_unit[at] ** 2,
                "mixing_power": power,
                "mixing_start": (fit.precision[at] / factor) ** power,
            }
        if len(shoes.members):
            tau = fit.sigma * shoes.global_scale[shoes.group]
            numbers |= {
                "group": shoes.group,
                "column_sds": shoes.column_sds * self._x_unit[end:] / fit.sigma,
                "global_scale": shoes.global_scale,
                "slab_scale": shoes.slab_scale / fit.sigma,
                "slab_shape": shoes.slab_shape,
                "local_start": shoes.column_sds / (tau * np.sqrt(fit.precision[end:])),
            }
        return numbers
