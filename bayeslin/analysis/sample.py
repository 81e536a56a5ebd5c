"""A bounded random sample of the rows, for plots and simulations that cannot use them all."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayeslin.analysis.regression import AnyRegression
from bayeslin.arrays import Array
from bayeslin.design.groups import uniform
from bayeslin.design.row_mask import UsableRows
from bayeslin.design.rows import Block
from bayeslin.io.columns import Chunk, Column, Labels

SAMPLE_ROWS = 4_000

type _Drawn = dict[tuple[str, str], Array]


def sample_rows(regression: AnyRegression, purpose: str, also: Sequence[int] = ()) -> Block:
    """The rows whose positions hash lowest, in their own order, and those at positions `also`."""
    return regression.once(("sample", *also), lambda: _draw(regression, purpose, also))


def _draw(regression: AnyRegression, purpose: str, also: Sequence[int]) -> Block:
    rows = regression.rows(purpose).positioned()

    def lowest(priority: Array) -> Array:
        if len(priority) <= SAMPLE_ROWS:
            return np.arange(len(priority))
        return np.sort(np.argpartition(priority, SAMPLE_ROWS)[:SAMPLE_ROWS])

    def work(chunk: Chunk) -> _Drawn | None:
        usable = mask(chunk)
        priority = uniform(usable.positions, 0) - np.isin(usable.positions, also)
        chosen = usable.only(at := lowest(priority), {})
        drawn = {("", "priority"): priority[at]}
        for part, columns in (("column", chosen.columns), ("extra", chosen.extras)):
            drawn |= {(part, name): _plain(column) for name, column in columns.items()}
        return drawn if usable.size else None

    def merge(left: _Drawn, right: _Drawn) -> _Drawn:
        both = {key: np.concatenate([left[key], right[key]]) for key in left}
        at = lowest(both["", "priority"])
        return {key: values[at] for key, values in both.items()}

    mask = rows.builder.mask
    drawn = rows.source.reduce(work, merge) or {}
    columns, extras = (
        {name: _column(values) for (part, name), values in drawn.items() if part == wanted}
        for wanted in ("column", "extra")
    )
    return block_of(regression, columns, extras, response=True)


def block_of(
    regression: AnyRegression,
    columns: Mapping[str, Column],
    extras: Mapping[str, Column],
    response: bool,
) -> Block:
    size = len(next(iter(columns.values())))
    builder = replace(regression.rows("").builder, response=response, at_average=not response)
    return builder.build(
        UsableRows(Chunk(columns, 0, size), columns, extras, size), regression.basis.shift
    )


def _plain(column: Column) -> Array:
    """Chunks may differ in their levels, so labels travel as values."""
    if isinstance(column, Labels):
        return np.array([column.levels[code] for code in column.codes.tolist()], dtype=object)
    return column


def _column(values: Array) -> Column:
    if values.dtype != object:
        return values
    levels: dict[Any, int] = {}
    codes = np.array([levels.setdefault(value, len(levels)) for value in values])
    return Labels(codes, tuple(levels))
