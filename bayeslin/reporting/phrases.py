"""Phrases that summaries, tables and reports share."""

from bayeslin.moments.basis import Basis
from bayeslin.render.document import Numeric
from bayeslin.render.numbers import estimate, number


def fixed(x: float, places: int = 2) -> Numeric:
    return Numeric(f"{round(x, places) + 0.0:.{places}f}") if abs(x) < 1e5 else number(x, 3)


def r_squared(fvu: float) -> Numeric:
    """With enough digits that a near-perfect fit does not read as perfect."""
    return estimate(1 - fvu, 10 * fvu) if fvu else Numeric("1")


def r2_name(basis: Basis) -> str:
    return "R²" if basis.has_mean else "Uncentred R²"
