"""Average slopes and contrasts.

Each is a linear function of the coefficients: the change in a design row, averaged over the rows.
So the average is taken first, and the interval after.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import product
from typing import Any

import numpy as np

from bayeslin.analysis.regression import AnyRegression
from bayeslin.analysis.scales import Inverse, log_base
from bayeslin.arrays import Array
from bayeslin.design.formula.contrasts import as_labels, find_level
from bayeslin.design.formula.evaluation import days_at, zone_key
from bayeslin.design.formula.expressions import Expression, Learned, Variable, variables
from bayeslin.design.formula.functions import STEP
from bayeslin.design.groups import distinct, members
from bayeslin.design.model_spec import Design
from bayeslin.design.new_rows import with_column
from bayeslin.design.rows import Block, Rows
from bayeslin.errors import BayeslinError, listed, unknown
from bayeslin.io.columns import Column, Labels, Level, level_order
from bayeslin.io.opening import open_dataset
from bayeslin.moments.basis import Basis
from bayeslin.moments.inference import Estimates
from bayeslin.moments.linear_functions import LinearFunctions
from bayeslin.parallel import add_by_key

MOST_GROUPS = 1_000

type Summed = Callable[[Mapping[str, Column], Block, Array], Array]


@dataclass(frozen=True)
class Over:
    """The rows or `grid` to average over, within `by`, with columns set `at` some values."""

    rows: Rows
    at: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    by: str | None = None
    is_single: bool = True  # no groups, and no list of values
    grid: Block | None = None

    @classmethod
    def of(cls, rows: Rows, at: Any, by: Any) -> Over:
        if not isinstance(by, str | None):
            raise BayeslinError(f"by= takes one column's name, not {by!r}. Set others with at=.")
        if not isinstance(at, Mapping | None):
            raise BayeslinError("at= takes columns and values, as in at={'z': [0, 1]}.")
        formula = rows.design.formula
        if formula.groups and by in formula.grouping_columns and by not in formula.predictors:
            raise BayeslinError(
                f"Slopes, contrasts and means are for the average {by}. For each one's own, add "
                f"group_effects({by!r}) to the coefficients, or use predict."
            )
        each = (at or {}).items()
        given = {
            predictor(rows.design, n, True): [v] if np.ndim(v) == 0 else list(v) for n, v in each
        }
        return cls(rows, given, by, by is None and all(np.ndim(v) == 0 for _, v in each))


@dataclass(frozen=True)
class Targets:
    """Linear functions by key. Each of `rows` weighs the columns of [1, X], and adds a constant."""

    keys: list[tuple[Any, ...]]
    key_names: list[str]
    rows: Array
    is_single: bool

    def functions(self, basis: Basis) -> LinearFunctions:
        return LinearFunctions(basis, basis.lift(self.rows.T[:-1][basis.coefficient_columns]))

    def estimates(self, regression: AnyRegression, level: float) -> Estimates:
        value, se, lower, upper = regression.estimate(self.functions(regression.basis), level)
        constant = self.rows[:, -1]
        return Estimates(value + constant, se, lower + constant, upper + constant)

    def table(self, regression: AnyRegression, level: float) -> dict[str, Array]:
        """The estimates, with the fit's own measure of how surely each is not 0."""
        found, functions = self.estimates(regression, level), self.functions(regression.basis)
        return found._asdict() | regression.inference.evidence(functions, found, self.rows[:, -1])


def predictor(design: Design, name: str, is_fixed: bool = False) -> str:
    if not isinstance(name, str):
        raise BayeslinError(f"Name one column at a time, as text, and not {name!r}.")
    names = design.array_names or design.formula.predictors
    wrapped = [
        f for f in design.formula.factors.values() if f.label == name and len(variables(f)) == 1
    ]
    if name not in names and name in design.codings and wrapped:
        return variables(wrapped[0])[0]  # "C(g)" for g
    if design.formula.absorbed and name in design.formula.grouping_columns and not is_fixed:
        raise BayeslinError(
            f"The effects of {name} are absorbed, so it has no slope or contrast. See "
            "group_effects(), or write it before the '|'."
        )
    if name not in names and name in design.names:
        raise BayeslinError(
            f"{name} is a term and not a column, so its own slope is its coefficient. See table(), "
            f"or name one of the columns {listed(names)}."
        )
    if name not in names:
        raise unknown("predictor", str(name), names)
    return name


def factor_levels(design: Design, name: str) -> tuple[Level, ...] | None:
    """The values that a column took, if the model treats them as levels."""
    if design.array_names:
        return None
    for label, coding in design.codings.items():
        factor = design.formula.factors.get(label)
        if getattr(getattr(factor, "argument", factor), "name", None) == name:
            return coding.levels
    return None


def stepped_columns(design: Design) -> list[str]:
    """The columns that the model makes a factor of, as x is in C(floor(x))."""
    factors = design.formula.factors
    return variables(*(factors[label] for label in design.codings if label in factors))


def set_column(
    design: Design, columns: Mapping[str, Column], name: str, values: Any
) -> dict[str, Column]:
    if design.array_names is None:
        return {**columns, name: values}
    x = np.asarray(columns["X"]).astype(np.result_type(float, values))
    x[:, design.array_names.index(name)] = values
    return {**columns, "X": x}


def get_column(design: Design, columns: Mapping[str, Column], name: str) -> Any:
    if design.array_names is None:
        return columns[name]
    return np.asarray(columns["X"])[:, design.array_names.index(name)]


def _setting(design: Design, name: str, value: Any) -> Level:
    """A value that the user typed, as the column holds it."""
    levels, kind = factor_levels(design, name), design.kinds.get(name, "number")
    if levels is not None:
        return levels[find_level(value, levels)]
    if kind == "label":
        return value  # type: ignore[no-any-return]
    if (zone := design.state.get(zone_key(name))) and isinstance(value, str | date):
        return days_at(str(value), zone)
    source = open_dataset({name: [value]}).select({name: "numeric"})
    number = next(source.chunks()).columns[name]
    if isinstance(number, Labels) or not np.isfinite(number[0]):
        raise BayeslinError(f"{name} holds {kind}s, and {value!r} is not one.")
    return float(number[0])


def fix_columns(
    design: Design, columns: Mapping[str, Column], size: int, settings: Mapping[str, Level]
) -> Mapping[str, Column]:
    for name, value in settings.items():
        constant: Column
        if design.kinds.get(name) == "label":
            constant = Labels(np.zeros(size, np.int32), (value,))
        else:
            constant = np.full(size, value, float)
        columns = set_column(design, columns, name, constant)
    return columns


@np.errstate(all="ignore")
def summed_rows(
    design: Design,
    columns: Mapping[str, Column],
    block: Block,
    counts: Array,
    shift: Array | None,
    dtype: type = float,
) -> Array:
    """Σ count·row, with the offset in the response's place."""
    z, offset = design.matrix(
        columns, len(counts), shift, block.rows.locate, response=False, dtype=dtype
    )
    if dtype is complex:
        z = z.holding(np.where(np.isnan(z.values), np.nan, z.values.imag))
        offset = None if offset is None else offset.imag
    total = z.against(counts)
    total[-1] = np.sum(counts * (0 if offset is None else offset))
    return total


def is_logged(design: Design, name: str) -> bool:
    """Whether every appearance of a column is inside a log."""

    def is_bare(node: Expression) -> bool:
        if isinstance(node, Variable) or log_base(node):
            return isinstance(node, Variable) and node.name == name
        inner = (node.argument,) if isinstance(node, Learned) else getattr(node, "arguments", ())
        return any(map(is_bare, inner))

    items = (*design.formula.factors.values(), *design.formula.offsets)
    return not design.array_names and not any(map(is_bare, items))


def _on_response_scale(
    regression: AnyRegression, columns: Mapping[str, Column], block: Block, counts: Array
) -> Array:
    """As `summed_rows`, for the tangent of each row's back-transformed prediction."""
    design, inverse = regression.design, Inverse.of(regression)
    if design.absorption:
        raise BayeslinError('Under absorbed effects, use scale="percent", or leave scale out.')
    z, offset = design.matrix(columns, len(counts), None, block.rows.locate, response=False)
    fitted = z.times(np.append(design.by_column(np.nan_to_num(regression.inference.coef)), 0))
    slopes = inverse.slope(whole := fitted + (0 if offset is None else offset))
    total = z.against(counts * slopes)
    total[-1] = counts @ (inverse(whole) - slopes * fitted)
    return total


def slope(regression: AnyRegression, over: Over, name: str, scale: str = "model") -> Targets:
    """The mean of ∂ŷ/∂x, through every term that x enters. An "elasticity" is of ∂log ŷ/∂log x."""
    design = regression.design
    name = predictor(design, name)
    if design.kinds.get(name) in ("label", "boolean") or factor_levels(design, name):
        raise BayeslinError(f"{name} is a factor, so it has no slope. Use contrast({name!r}, ...).")
    smooth = [f for label, f in design.formula.factors.items() if label not in design.codings]
    if not design.array_names and name not in variables(*smooth, *design.formula.offsets):
        raise BayeslinError(
            f"The prediction changes with {name} only in steps, so it has no slope. Use "
            f"contrast({name!r}, value, vs=other)."
        )

    def summed(columns: Mapping[str, Column], block: Block, counts: Array) -> Array:
        x = get_column(design, columns, name).astype(float)
        if scale == "elasticity":
            counts = counts * x * np.log(log_base(design.formula.response) or np.nan)
        if scale == "response":  # the inverse has used the complex step, so take a real one
            step = 1e-5 * np.where(x, np.abs(x), 1) if is_logged(design, name) else 1e-5 * spread
            up, down = (set_column(design, columns, name, x + s * step) for s in (1, -1))
            each = (
                _on_response_scale(regression, c, block, counts / (2 * step)) for c in (up, down)
            )
            return np.subtract(*each)

        def derivative(step: float) -> Array:
            moved = set_column(design, columns, name, x + 1j * step)
            return summed_rows(design, moved, block, counts, None, complex) / step

        total = derivative(STEP)
        if np.abs(total).max() > 1e15 and not np.allclose(total, derivative(2 * STEP), atol=0):
            total[:] = np.nan  # a true derivative does not depend on the step
        return total

    spread = 1.0
    if scale == "response":
        low, high = regression.domain.ranges["X" if design.array_names else name]
        spread = float(
            np.ravel(high - low)[design.array_names.index(name) if design.array_names else 0]
        )
    return average(over, summed, f"The slope in {name}")


def reference_level(design: Design, name: str) -> Level:
    if (levels := factor_levels(design, name)) is None:
        raise BayeslinError(f"{name} has no reference level. Give the other value as vs=.")
    return next(c.levels[c.reference] for c in design.codings.values() if c.levels is levels)


def contrast(
    regression: AnyRegression, over: Over, name: str, value: Any, vs: Any, scale: str = "model"
) -> Targets:
    """The mean prediction with every row set to `value`, less that with every row set to `vs`."""
    design, shift = regression.design, regression.basis.shift
    name = predictor(design, name)
    vs = reference_level(design, name) if vs is None else vs
    if name in over.at:
        raise BayeslinError(f"{name} is what the contrast changes, so at= cannot fix it.")
    sides = [{name: _setting(design, name, side)} for side in (value, vs)]

    def summed(columns: Mapping[str, Column], block: Block, counts: Array) -> Array:
        changed = (fix_columns(design, columns, len(counts), side) for side in sides)
        if scale == "response":
            return np.subtract(*(_on_response_scale(regression, c, block, counts) for c in changed))
        return np.subtract(*(summed_rows(design, side, block, counts, shift) for side in changed))

    return average(over, summed, f"The contrast in {name}")


def average(over: Over, summed: Summed, what: str) -> Targets:
    rows, by, design = over.rows, over.by, over.rows.design
    points = list(product(*over.at.values()))
    settings = [
        {n: _setting(design, n, v) for n, v in zip(over.at, p, strict=True)} for p in points
    ]
    if by is not None and by not in (design.array_names or ()):
        rows = with_column(rows, by)

    def work(block: Block) -> dict[Any, Array]:
        sums = {}
        for group, at_rows in _groups(design, block, by):
            columns = {name: column[at_rows] for name, column in block.rows.columns.items()}
            counts = block.shares[at_rows]
            fixed = (fix_columns(design, columns, len(counts), setting) for setting in settings)
            sums[group] = np.array(
                [np.append(summed(c, block, counts), counts.sum()) for c in fixed]
            )
        return sums

    # Absorbed effects cancel in a difference.
    sums = work(over.grid) if over.grid else rows.absorbing(None).reduce(work, add_by_key, None)
    declared = factor_levels(design, by) if by else None
    groups = [group for group in declared or sorted(sums, key=level_order) if group in sums]
    if not groups or not points:
        raise BayeslinError(f"{what} has no rows to average over. Check by= and at=.")
    totals = np.vstack([sums[group] for group in groups])
    if not np.isfinite(totals).all():
        raise BayeslinError(
            f"{what} is undefined or infinite at some rows. Choose values with at=."
        )
    keys = [(*([group] if by else []), *point) for group in groups for point in points]
    return Targets(
        keys, [*filter(None, [by]), *over.at], totals[:, :-1] / totals[:, -1:], over.is_single
    )


def _groups(design: Design, block: Block, by: str | None) -> list[tuple[Any, Any]]:
    if by is None:
        return [(0, slice(None))]
    rows = block.rows
    column = get_column(design, rows.chunk.columns, by)
    column = column if rows.kept is None else column[rows.kept]
    labels = as_labels(column != 0 if design.kinds.get(by) == "boolean" else column)
    codes, places = distinct(labels.codes)
    if len(codes) > MOST_GROUPS:
        raise BayeslinError(f"by={by!r} has over {MOST_GROUPS:,} values. For a number, use at=.")
    found = zip(codes.tolist(), members(places, len(codes)), strict=True)
    return [(labels.levels[code], at) for code, at in found if code >= 0]
