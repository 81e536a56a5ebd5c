"""Bind what the user passed (a formula and data, or arrays) into Rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import add
from typing import Any, cast

import numpy as np

from bayeslin.arrays import Array
from bayeslin.design import limits
from bayeslin.design.formula.evaluation import State
from bayeslin.design.formula.expressions import variables
from bayeslin.design.formula.parser import Formula, column_uses, parse_formula
from bayeslin.design.learning import learn_design
from bayeslin.design.model_spec import Design, array_design
from bayeslin.design.row_mask import WEIGHT_ROLES, RowMask
from bayeslin.design.rows import BlockBuilder, Rows
from bayeslin.errors import BayeslinError, listed, require_choice
from bayeslin.io.columns import Chunk, Column, Kind, Labels, Use, is_missing
from bayeslin.io.opening import open_arrays, open_dataset
from bayeslin.io.source import AS_WRITTEN, Dataset, Source, Uses

NUMERIC_ROLES = (*WEIGHT_ROLES, "order")
_USE_OF_KIND: dict[Kind, Use] = {
    **dict.fromkeys(("number", "boolean"), "number"),
    **dict.fromkeys(("date", "duration"), "numeric"),
    "label": "label",
}


@dataclass(frozen=True)
class Frequencies:
    """Given as `weights`, these are scikit-learn's: a row of weight 2 counts as two rows."""

    values: Array


@dataclass(frozen=True)
class ModelFrame:
    """The columns of a model, chosen from the data, before anything is learned from them."""

    formula: Formula
    source: Source
    mask: RowMask
    table: Dataset | None

    def rows(self, formula: Formula | None = None, known: State | None = None) -> Rows:
        """The rows under `formula`, which may be any formula in the chosen columns."""
        formula = formula or self.formula
        if (names := self.mask.array_names) is not None:
            design = array_design(tuple(names), formula.intercept)
        else:
            design = learn_design(formula, self.source, self.mask, known)
        rows = Rows(self.source, BlockBuilder(design, self.mask), self.table)
        if "sampling_weights" not in self.mask.roles:
            return rows
        sums = self.source.reduce(partial(_weight_sums, self.mask), add)
        unit = 1.0 if sums is None or not sums[1] else sums[0] / sums[1]
        return replace(rows, builder=replace(rows.builder, weight_unit=unit))


def _weight_sums(mask: RowMask, chunk: Chunk) -> Any:
    rows = mask(chunk)
    counts = np.asarray(rows.extras.get("counts", np.ones(rows.size)))
    return np.array([cast(Array, rows.numbers("sampling_weights")) @ counts, counts.sum()])


def bind(
    model: Any,
    data: Any,
    roles: Mapping[str, Any],
    *,
    intercept: bool = True,
    missing: str = "drop",
    also: str | None = None,
) -> ModelFrame:
    """Choose the model's columns, and those of the one-sided formula `also`."""
    require_choice("missing", missing, ("drop", "raise"))
    roles = {role: given for role, given in roles.items() if given is not None}
    if isinstance(roles.get("weights"), Frequencies):
        roles["frequencies"] = roles.pop("weights").values
    if {"weights", "sampling_weights"} <= roles.keys():
        raise BayeslinError(
            "Give weights, which are precisions, or sampling_weights, and not both."
        )
    if data is None:
        raise BayeslinError("Pass a formula and a table, or the arrays X and y.")
    if not isinstance(model, str):
        if isinstance(data, str):
            raise BayeslinError("The formula comes first, and then the data.")
        source, names = open_arrays(model, data)
        source, given = _attach(source, roles, None) if roles else (source, {})
        formula = array_design(names, bool(intercept)).formula
        return ModelFrame(formula, source, RowMask(("y", "X"), given, missing, names), None)
    if not intercept:
        raise BayeslinError("intercept=False is for arrays. In a formula, write y ~ 0 + x.")
    formula = parse_formula(model)
    if formula.response is None:
        raise BayeslinError(f"The formula {model!r} has no response. Write it as: y ~ terms.")
    table = open_dataset(data, formula.mentioned)
    formula = _resolve(formula, table, roles)
    formulas = [formula, parse_formula(also)] if also else [formula]
    uses = column_uses(formulas)
    for name in (name for each in formulas for name in each.numbered_and_bare):
        if table.select({name: "any"}).kinds[name] == "label":
            raise BayeslinError(
                f"{name} is numbers inside number() and labels outside it. Write number({name}) "
                f"or C({name}) in each place."
            )
    source, given = _columns(table, uses, roles)
    return ModelFrame(formula, source, RowMask(list(uses), given, missing), table)


def _resolve(formula: Formula, table: Dataset, roles: Mapping[str, Any]) -> Formula:
    """Check every name, and expand `.` to the columns that have no other job."""
    for name in formula.mentioned:
        table.resolve(name)
    if not formula.has_dot:
        return formula
    spelling = {table.resolve(name): name for name in formula.mentioned}
    named = [given for given in roles.values() if isinstance(given, str)]
    response = variables(*filter(None, [formula.response]))
    busy = {table.resolve(name) for name in (*response, *named)}
    dot = tuple(spelling.get(name, name) for name in table.variables if name not in busy)
    if len(dot) - len(formula.mentioned) > limits.WIDE_COLUMNS:
        raise BayeslinError(
            f"'.' stands for {len(dot):,} columns, and the limit is {limits.WIDE_COLUMNS:,}. "
            "Pass a table with fewer."
        )
    return parse_formula(formula.text, dot)


def _columns(
    table: Dataset, uses: Uses, roles: Mapping[str, Any]
) -> tuple[Source, dict[str, str | Column]]:
    uses = dict(uses)
    for role, name in roles.items():
        if isinstance(name, str) and role in NUMERIC_ROLES and uses.get(name) != "number":
            uses[name] = "numeric"
        elif isinstance(name, str):
            uses.setdefault(name, "label")
    return _attach(table.select(uses), roles, table)


def _attach(
    source: Source, roles: Mapping[str, Any], table: Dataset | None
) -> tuple[Source, dict[str, str | Column]]:
    attached: dict[str, str | Column] = {}
    for role, given in roles.items():
        if isinstance(given, str) and table is None:
            raise BayeslinError(f"With arrays, {role} must be an array too, not a column's name.")
        if not isinstance(given, str):
            source = source.positioned()
        attached[role] = column = given if isinstance(given, str) else _values(role, given, source)
        labels = (
            source.kinds[column] == "label"
            if isinstance(column, str)
            else isinstance(column, Labels)
        )
        if labels and role in NUMERIC_ROLES:
            raise BayeslinError(f"The {role} must be numbers, and those given are labels.")
    return source, attached


def _values(role: str, given: Any, source: Source) -> Column:
    """Values for every row, matched to the table by index if both have one, else by position."""
    if not hasattr(given, "__len__") or len(getattr(given, "shape", [0])) != 1:
        raise BayeslinError(f"{role} must be a column's name, or one value for each row.")
    index = source.index
    if index is not None and hasattr(given, "reindex") and not given.index.equals(index):
        if not (given.index.is_unique and index.isin(given.index).all()):
            raise BayeslinError(
                f"The index of {role} does not match the table's. Pass a column's name, or "
                f"{role}.to_numpy() to match by position."
            )
        given = given.reindex(index)
    size = source.size
    if size is None:
        size = source.reduce(lambda chunk: chunk.size, int.__add__) or 0
    if len(given) != size:
        raise BayeslinError(f"{role} has {len(given):,} values and the table has {size:,} rows.")
    own = open_dataset({role: given}).select(
        {role: "numeric" if role in NUMERIC_ROLES else "label"}
    )
    return _whole(list(own.chunks()), role)


def _whole(chunks: list[Chunk], name: str) -> Column:
    parts: list[Any] = [chunk.columns[name] for chunk in chunks] or [np.empty(0)]
    if isinstance(parts[0], Labels):
        codes = np.concatenate([part.codes for part in parts])
        return Labels(codes, parts[0].levels, parts[0].declared)
    return np.concatenate(parts, dtype=float)


def bind_new(
    design: Design,
    data: Any,
    roles: Mapping[str, Any],
    *,
    response: bool = False,
    missing: str = "drop",
    also: Design | None = None,
    written: Sequence[str] = (),
) -> Rows:
    """Other rows under a frozen design. For arrays, a response comes as (X, y).

    Chunks also hold each column named in `written`, unconverted, under the key AS_WRITTEN + name.
    """
    roles = {role: given for role, given in roles.items() if given is not None}
    if design.array_names is not None:
        source = _new_arrays(design.array_names, data, response)
        source, given = _attach(source, roles, None)
        mask = RowMask(("y", "X")[not response :], given, missing, design.array_names)
        return Rows(source, BlockBuilder(design, mask, response))
    kinds = {**design.kinds, **(also.kinds if also else {})}
    own = design.formula.columns if response else design.formula.predictors
    used = list(dict.fromkeys([*own, *(also.formula.columns if also else ())]))
    table = open_dataset(data, [*used, *written])
    uses = {name: _USE_OF_KIND[kinds[name]] for name in used}
    uses |= {AS_WRITTEN + name: "written" for name in written}
    source, given = _columns(table, uses, roles)
    for name in used:
        _require_kind(name, kinds[name], source)
    return Rows(source, BlockBuilder(design, RowMask(used, given, missing), response), table)


def with_column(rows: Rows, name: str) -> Rows:
    """The same rows, with one more of the table's columns in each chunk."""
    source, table = rows.source, rows.table
    if name in source.kinds:
        return rows
    if table is None:
        raise BayeslinError(f"{name} is not a column of the model. Pass its table as data=.")
    source.reduce(lambda chunk: chunk.size, int.__add__)  # fails if the data have changed
    uses = {column: _USE_OF_KIND[kind] for column, kind in source.kinds.items()}
    wider = table.select(uses | {name: "label"})
    return Rows(wider.positioned(), rows.builder, table)


def _require_kind(name: str, fitted: str, source: Source) -> None:
    kind = source.kinds[name]
    if kind == fitted or {kind, fitted} == {"number", "boolean"}:
        return

    def has_values(chunk: Chunk) -> bool:
        return not is_missing(chunk.columns[name]).all()

    if kind == "label" or any(source.map(has_values)):
        raise BayeslinError(
            f"{name} held {fitted}s in the fit, and holds {kind}s here. Convert it to {fitted}s."
        )


def _new_arrays(names: tuple[str, ...], data: Any, response: bool) -> Source:
    if response and not (isinstance(data, tuple) and len(data) == 2):
        raise BayeslinError("This model was fitted on arrays, so pass the rows as (X, y).")
    x, y = data if response else (data, None)
    own = [name.strip("`") if name == "`Intercept`" else name for name in names]
    if isinstance(x, Mapping) and set(own) <= set(x):
        x = np.column_stack([x[name] for name in own])
    elif hasattr(x, "columns"):
        columns = {str(name): name for name in x.columns}
        if set(own) <= set(columns):
            x = x[[columns[name] for name in own]]
        elif own != [f"x{j + 1}" for j in range(len(own))]:
            raise BayeslinError(f"The new rows lack {listed(n for n in own if n not in columns)}.")
    source, found = open_arrays(x, y)
    if len(found) != len(names):
        raise BayeslinError(
            f"X has {len(found)} column(s) and the fit had {len(names)}. Pass one row as [[...]]."
        )
    return source
