"""Bind other rows, or another column, to the frozen design of a fit."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from bayeslin.design.binding import attach_roles, select_columns
from bayeslin.design.formula.expressions import variables
from bayeslin.design.grouping import Grouping
from bayeslin.design.lags import Clock, LaggedSource
from bayeslin.design.model_spec import Design
from bayeslin.design.row_mask import RowMask
from bayeslin.design.rows import BlockBuilder, Rows
from bayeslin.design.timeline import Step, Timeline
from bayeslin.errors import BayeslinError, listed
from bayeslin.io.columns import Chunk, Kind, Level, Use, is_missing
from bayeslin.io.opening import open_arrays, open_dataset
from bayeslin.io.source import SECOND_KEY, Dataset, Source, Uses
from bayeslin.io.spellings import is_number
from bayeslin.io.stored import is_a

type Levels = Sequence[Level]

_SHORTEST_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d*[1-9])?")
_USE_OF_KIND: dict[Kind, Use] = {
    **dict.fromkeys(("number", "boolean"), "number"),
    **dict.fromkeys(("date", "duration"), "numeric"),
    "label": "label",
}


def bind_new(
    design: Design,
    data: Any,
    roles: Mapping[str, Any],
    *,
    response: bool = False,
    missing: str = "drop",
    also: Design | None = None,
    written: Sequence[str] = (),
    fitted: Rows | None = None,
    groups: Sequence[Grouping] = (),
) -> Rows:
    """Other rows under a frozen design. For arrays, a response comes as (X, y).

    Chunks also hold each column named in `written`, unconverted, under the key SECOND_KEY + name.
    If `data` is the file that the `fitted` rows came from, it is not parsed again. `also` is a
    second design on the same rows, and `groups` are those of any group terms.
    """
    roles = {role: given for role, given in roles.items() if given is not None}
    data = _as_rows(data, design.array_names)
    if design.array_names is not None:
        source = _new_arrays(design.array_names, data, response)
        source, given = attach_roles(source, roles, None)
        mask = RowMask(("y", "X")[not response :], given, missing, design.array_names)
        return Rows(source, BlockBuilder(design, mask, response))
    kinds = {**design.kinds, **(also.kinds if also else {})}
    formula, absorption, clock = design.formula, design.absorption, design.clock
    own = formula.columns if response else formula.predictors
    own = [*own, *variables(*formula.varying), *(formula.grouping_columns if absorption else ())]
    used = list(dict.fromkeys([*own, *(also.formula.columns if also else ())]))
    lags = [x for x in (*formula.lags, *(also.formula.lags if also else ())) if x.name in used]
    of_lags = {lag.name: lag.of for lag in lags}
    kinds = {of_lags.get(name, name): kinds[name] for name in used}
    times = _time_roles(clock) if clock and lags else {}
    table = open_dataset(data, [*kinds, *written])
    if table.conventions.in_file:
        levels = chain(_levels(design, groups), _levels(also) if also else ())
        texts = frozenset(of_lags.get(name, name) for name, own in levels if _need_text(own))
        table.conventions = table.conventions._replace(as_written=texts)
    for name in formula.grouping_columns if formula.groups else ():
        with suppress(BayeslinError):  # without it, a prediction is for the average group
            table.resolve(name)
            kinds[name], used = design.kinds[name], [*used, name]
    uses = {name: _USE_OF_KIND[kind] for name, kind in kinds.items()}
    uses |= {SECOND_KEY + name: "written" for name in written}
    if fitted and not (roles or clock) and _holds(fitted, table, uses):
        source, given = fitted.source, {}
    else:
        source, given = select_columns(table, uses, {**roles, **times})
    for name, kind in kinds.items():
        _require_kind(name, kind, source)
    if clock and lags:
        timeline = Timeline.of(source := source.positioned(), given)
        source = LaggedSource.of(source, lags, timeline, clock.step)
    veto = absorption.veto if absorption else None
    mask = RowMask(used, given, missing, veto=veto, lagged=list(of_lags))
    return Rows(source, BlockBuilder(design, mask, response), table)


def _levels(design: Design, groups: Sequence[Grouping] = ()) -> Iterator[tuple[str, Levels]]:
    """Each column that has levels in the fit, with those levels."""
    for piece in (piece for product in design.products for piece in product.pieces):
        if piece.coding:
            yield variables(piece.factor)[0], piece.coding.levels
    for grouping in (*groups, *(design.absorption.groupings if design.absorption else ())):
        yield from zip(grouping.names, grouping.labels, strict=True)


def _need_text(levels: Levels) -> bool:
    """Whether a file of only some levels would lose them as numbers, as 1.10 would become 1.1."""
    words = (level for level in levels if isinstance(level, str) and not level[:1].isalpha())
    return any(not _SHORTEST_NUMBER.fullmatch(word) and is_number(word) for word in words)


def _holds(fitted: Rows, table: Dataset, uses: Uses) -> bool:
    """Whether the fit has these very columns. Its notes might be about others, so it has none."""
    if not (fitted.table and table.identity and table.identity == fitted.table.identity):
        return False
    held = {(name, _USE_OF_KIND[kind]) for name, kind in fitted.source.kinds.items()}
    return uses.items() <= held and not fitted.source.notes


def _as_rows(data: Any, array_names: tuple[str, ...] | None) -> Any:
    """A Series is one row, unless it is an array's only column. In a dict, a scalar is repeated."""
    if is_a(data, "pandas", "Series") and (not array_names or set(array_names) <= set(data.index)):
        return data.to_frame().T.infer_objects()
    if not isinstance(data, Mapping):
        return data
    is_scalar = {
        n: isinstance(v, str) or not hasattr(v, "__len__") or getattr(v, "ndim", 1) == 0
        for n, v in data.items()
    }
    size = next((len(v) for name, v in data.items() if not is_scalar[name]), 1)
    return {name: [v] * size if is_scalar[name] else v for name, v in data.items()}


def _time_roles(clock: Clock) -> dict[str, Any]:
    """The order and the panel of new rows. A fit in the table's own order takes theirs too."""
    if clock.order is None and clock.step == Step("", 1) and not clock.is_panel:
        return {"order": True}
    if clock.order is None or (clock.is_panel and clock.panel is None):
        raise BayeslinError(
            "New rows need their times, to find their lags. Fit with order= and any panel= as "
            "the names of columns."
        )
    return {"order": clock.order} | ({"panel": clock.panel} if clock.is_panel else {})


def with_column(rows: Rows, name: str) -> Rows:
    """The same rows, with one more of the table's columns in each chunk."""
    source, table = rows.source, rows.table
    if name in source.kinds:
        return rows
    if table is None:
        raise BayeslinError(f"{name} is not a column of the model. Pass its table as data=.")
    source.reduce(lambda chunk: chunk.size, int.__add__)  # fails if the data have changed
    inner = source.inner if isinstance(source, LaggedSource) else source
    uses = {column: _USE_OF_KIND[kind] for column, kind in inner.kinds.items()}
    wider = table.select(uses | {name: "label"}).positioned()
    wider = source.around(wider) if isinstance(source, LaggedSource) else wider
    return Rows(wider, rows.builder, table)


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
