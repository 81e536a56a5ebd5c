"""How coefficients are numbered, beside the columns of [1, X]."""

from typing import Any

import numpy as np

from bayeslin.arrays import Array


class Numbering:
    """Column 0 is always the constant, but it has a coefficient only if there is an intercept."""

    @property
    def has_intercept(self) -> bool:
        raise NotImplementedError

    @property
    def coefficient_columns(self) -> slice:
        """The columns that have a coefficient."""
        return slice(self.column_of(0), None)

    @property
    def slopes(self) -> slice:
        """The coefficients other than the intercept."""
        return slice(int(self.has_intercept), None)

    def column_of(self, coefficient: Any) -> Any:
        return coefficient + (not self.has_intercept)

    def coefficient_of(self, column: Any) -> Any:
        return column - (not self.has_intercept)

    def by_column(self, values: Array) -> Array:
        """From a row for each coefficient to a row for each column, with zeros where none is."""
        return np.concatenate([np.zeros((self.column_of(0), *values.shape[1:])), values])
