"""How far the design's columns may be off, because the data behind them were rounded."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from bayeslin.arrays import EPSILON, Array
from bayeslin.design.formula.expressions import Variable, variables
from bayeslin.design.formula.functions import STEP
from bayeslin.design.model_spec import Design
from bayeslin.design.products import Piece, Product
from bayeslin.design.rows import Block
from bayeslin.io.columns import Column, Labels, low_digits

SAMPLED_ROWS = 256  # of each block
WRITTEN_ERROR = 6e-15  # relative, of a sum and its terms at the 15 digits that spreadsheets write


@dataclass(frozen=True)
class Rounding:
    """A combination c of the columns of [1, X, y] may be off by √(cᵀ·squares·c), in length.

    A variable's error reaches every column that is computed from it, so errors that cancel in c,
    as those of x, x² and x³ do, cancel here too. Only `columns` have entries. What doubles lose
    in holding each column itself is not counted, and is nothing where a column is `exact`.
    """

    columns: Array
    squares: Array
    exact: Array
    weight: float  # of the rows behind `squares`

    def __add__(self, other: Rounding) -> Rounding:
        squares, exact = self.squares + other.squares, self.exact & other.exact
        return Rounding(self.columns, squares, exact, self.weight + other.weight)

    def select(self, kept: Array) -> Rounding:
        """For these columns of [1, X, y], numbered anew."""
        places = np.flatnonzero(np.isin(kept, self.columns))
        at = np.searchsorted(self.columns, kept[places])
        return Rounding(places, self.squares[np.ix_(at, at)], self.exact[at], self.weight)

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, design: Design, block: Block) -> Rounding:
        """From a block that is not shifted."""
        dense, at = design.dense_columns, slice(None, None, len(block) // SAMPLED_ROWS + 1)
        xy, mass = block.xy[at], (block.precision * block.repeats)
        values = xy.values[len(xy.values) - len(dense) :]
        exact = (values == np.rint(values)).all(axis=1)
        if xy.low is not None:
            exact |= xy.low[-len(dense) :].any(axis=1)
        squares = np.zeros((len(dense), len(dense)))
        weights = mass[at] * mass.sum() / (mass[at].sum() or 1)
        if len(block):
            columns = {name: column[at] for name, column in block.rows.columns.items()}
            for places, errors in _errors(design, columns, block).values():
                own = np.searchsorted(dense, places)
                if errors.ndim == 3:  # the columns of X, which are variables of their own
                    squares[own, own] += errors[0] ** 2 @ weights
                else:
                    squares[np.ix_(own, own)] += errors * weights @ errors.T
        return cls(dense, squares, exact, float(mass.sum()))


def _errors(
    design: Design, columns: dict[str, Column], block: Block
) -> dict[str, tuple[Array, Array]]:
    """For each variable, the columns that it enters and their errors, as columns × rows."""
    assert design.formula.response is not None
    response = Product("", (Piece(design.formula.response, 1),), design.width, 1)
    found: dict[str, list[tuple[Array, Array]]] = {}
    for product in (*design.products, response):
        numeric = [piece.factor for piece in product.pieces if piece.coding is None]
        is_bare = len(product.pieces) == 1 and isinstance(product.pieces[0].factor, Variable)
        for name in variables(*numeric) * (not product.is_coded):
            if (error := _stored_error(columns[name], is_bare)) is None:
                continue
            if is_bare:
                moved = error.T[None]
            else:
                nudged = {**columns, name: np.asarray(columns[name]) + 1j * STEP * error}
                moved = (
                    np.nan_to_num(design.columns_of(product, nudged, block.rows.locate).imag) / STEP
                )
            found.setdefault(name, []).append((product.start + np.arange(product.width), moved))
    return {
        name: reduce(lambda a, b: (np.append(a[0], b[0]), np.vstack([a[1], b[1]])), parts)
        for name, parts in found.items()
    }


def _stored_error(column: Column, is_bare: bool) -> Array | None:
    """Each value's possible error. Whole numbers are exact, as far as their type can count."""
    if isinstance(column, Labels) or column.dtype.kind != "f" or low_digits(column) is not None:
        return None
    if column.dtype == float and is_bare:
        return None
    epsilon, sizes = float(np.finfo(column.dtype).eps), np.abs(column, dtype=float)
    rounded = ~((column == np.rint(column)) & (sizes <= 2 / epsilon)).all(axis=0)
    if epsilon > EPSILON:
        return np.asarray(epsilon / 2 * sizes * rounded)
    written = np.minimum(WRITTEN_ERROR * sizes, 1e-6 * column.std())
    return np.maximum(2 * EPSILON * sizes, written) if rounded else None
