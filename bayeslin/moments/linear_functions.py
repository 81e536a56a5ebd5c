"""Linear functions of the coefficients: predictions, slopes and contrasts are all of this kind."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeslin.arrays import EPSILON, Array
from bayeslin.design.matrix import Matrix
from bayeslin.moments.basis import PANEL, Basis


@dataclass(frozen=True, eq=False)
class LinearFunctions:
    """One function for each row of `z`, or, if `z` is None, the coefficients themselves.

    Let the estimate in Q's coordinates move by Δθ, and the aliased coefficients take the values
    η while the fitted values stay. Then each function is value + loadingsᵀ·Δθ + excessᵀ·η.
    """

    basis: Basis
    z: Matrix | None = None

    @classmethod
    def of_rows(cls, basis: Basis, z: Matrix) -> LinearFunctions:
        """The mean response at new rows."""
        if not basis.has_intercept and basis.constant is not None:
            # The basis has 1 where the model has a sum of columns, which new rows may not keep.
            constant, shift = np.append(0.0, basis.constant), basis.shift[:-1]
            gap = z.times(constant) + (constant @ shift - 1)
            if np.abs(gap).max(initial=0) > 1e-10:
                return cls(basis, basis.lift((z.to_array() + shift[:, None])[1:]))
        return cls(basis, z)

    @cached_property
    def value(self) -> Array:
        """Under least squares, with aliased coefficients at 0."""
        basis, z = self.basis, self.z
        if z is None:
            return basis.coef
        constants = z.values[0 if z.codes_at is None else len(z.codes_at)]
        return np.asarray(basis.shift[-1] * constants - z.times(basis.residual_map[:-1]))

    @cached_property
    def loadings(self) -> Array:
        return self.basis.coef_map.T if self.z is None else self.z.times(self.basis.whitener)

    @cached_property
    def squared_length(self) -> Array:
        """‖loadings‖²: the variance of the least-squares value when σ is 1."""
        if self.z is None:
            return np.asarray(np.vecdot(self.basis.coef_map, self.basis.coef_map))
        if self.z.codes_at is None and self.basis.rank <= PANEL:
            return np.asarray(np.einsum("jm,jm->m", self.loadings, self.loadings))
        return self.basis.leverage(self.z)

    @cached_property
    def _unshifted(self) -> Array:
        assert self.z is not None
        z = self.z.to_array()
        return np.asarray(
            (z + np.outer(self.basis.shift[:-1], z[0]))[self.basis.coefficient_columns]
        )

    @cached_property
    def excess(self) -> Array:
        basis = self.basis
        if self.z is None:
            excess = np.zeros((len(basis.aliased), len(basis.coef)))
            excess[:, basis.solved] = -basis.aliases.T
            excess[np.arange(len(excess)), basis.aliased] = 1
            return excess
        if not len(basis.aliased):
            return np.empty((0, len(self.z)))
        functions = self._unshifted
        return np.asarray(functions[basis.aliased] - basis.aliases.T @ functions[basis.solved])

    @cached_property
    def estimable(self) -> Array:
        """Whether the data determine each function."""
        basis = self.basis
        if self.z is not None:
            return np.asarray(~self.depends_on_aliased.any(axis=0))
        estimable = np.zeros(len(basis.coef), dtype=bool)
        estimable[basis.solved] = ~basis.aliases.any(axis=1)
        return estimable

    @cached_property
    def depends_on_aliased(self) -> Array:
        """Where the excess is more than rounding."""
        basis = self.basis
        if self.z is None or not len(basis.aliased):
            return np.asarray(self.excess != 0)
        z = np.abs(self.z.to_array())
        errors = 0.0 if basis.column_errors is None else 4 * basis.column_errors[:-1]
        lengths = basis.column_lengths
        share = 1e-8 + errors / np.where(lengths > 0, lengths, np.inf)
        typical = (1e-8 * lengths + errors) / basis.total_weight**0.5
        slack = share[:, None] * z + np.outer(
            typical + 16 * EPSILON * np.abs(basis.shift[:-1]), z[0]
        )
        slack[0] = 16 * EPSILON * z[0]
        slack = slack[basis.coefficient_columns]
        allowed = slack[basis.aliased] + np.abs(basis.aliases.T) @ slack[basis.solved]
        return np.asarray(np.abs(self.excess) > allowed)
