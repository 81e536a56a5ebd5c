"""Learn a formula's levels, centres and knots from all the rows used."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

import numpy as np

from bayeslin.design.formula.contrasts import Categorical
from bayeslin.design.formula.evaluation import (
    State,
    as_numbers,
    evaluate,
    kind_of,
    require_numbers,
    zone_key,
)
from bayeslin.design.formula.expressions import Learned, walk
from bayeslin.design.formula.parser import Formula
from bayeslin.design.model_spec import Design
from bayeslin.design.row_mask import RowMask, no_rows
from bayeslin.errors import BayeslinError
from bayeslin.io.columns import Chunk, Kind
from bayeslin.io.source import Source

type _Summaries = tuple[dict[str, Any], Counter[str]]


def learn_design(formula: Formula, source: Source, mask: RowMask, known: State | None) -> Design:
    """One pass for each depth of nesting among the transforms, and none if there are none."""
    kinds = tuple([(name, source.kinds[name]) for name in formula.columns])
    design, waiting = _plan(formula, kinds)
    if known or source.zones:
        state = {label: frozen for label, frozen in (known or {}).items() if label in waiting}
        zones = {
            zone_key(name): zone for name, zone in source.zones.items() if name in design.kinds
        }
        design = Design(formula, design.kinds, state | zones)
    while pending := {label: item for label, item in waiting.items() if label not in design.state}:
        ready = {
            label: item
            for label, item in pending.items()
            if not any(
                isinstance(node, Learned) and node.label in pending for node in walk(item.argument)
            )
        }
        learned = _learn(ready, design, source, mask)
        design = Design(formula, design.kinds, {**design.state, **learned})
    return design


@lru_cache(maxsize=256)
def _plan(
    formula: Formula, kinds: tuple[tuple[str, Kind], ...]
) -> tuple[Design, dict[str, Learned]]:
    """The design with nothing learned yet, and what it must learn."""
    design = Design(formula, dict(kinds), {})
    if formula.response:
        require_numbers(formula.response, design.kinds, "the response")
    for offset in formula.offsets:
        kind_of(offset, design.kinds)
    nodes = (node for item in formula.expressions for node in walk(item))
    waiting = {node.label: node for node in nodes if isinstance(node, Learned)}
    for label, factor in formula.factors.items():
        if kind_of(factor, design.kinds) in ("label", "boolean"):
            waiting.setdefault(label, Learned(Categorical(), factor, label))
    return design, waiting


def _learn(items: Mapping[str, Learned], design: Design, source: Source, mask: RowMask) -> State:
    def merge(left: _Summaries, right: _Summaries) -> _Summaries:
        merged = left[0] | right[0]
        for label in left[0].keys() & right[0].keys():
            with _blaming(label):
                merged[label] = left[0][label] + right[0][label]
        return merged, left[1] + right[1]

    total = source.reduce(partial(_summarise, items, design, mask), merge)
    summaries, dropped = total or ({}, Counter())
    if not summaries:
        raise no_rows(dropped)
    state = {}
    for label, item in items.items():
        with _blaming(label):
            state[label] = item.transform.freeze(summaries[label])
    return state


@np.errstate(all="ignore")
def _summarise(
    items: Mapping[str, Learned], design: Design, mask: RowMask, chunk: Chunk
) -> _Summaries:
    rows, summaries = mask(chunk), {}
    counts = rows.numbers("counts")
    counts = np.ones(rows.size) if counts is None else counts
    for label, item in items.items() if rows.size else ():
        value: Any
        if isinstance(item.transform, Categorical):
            value = design.category(item.argument, rows.columns, rows.locate)
        else:
            design.require_finite(item.argument, rows.columns, rows.locate)
            value = as_numbers(evaluate(item.argument, rows.columns, design.state))
        summaries[label] = item.transform.summarise(value, counts)
    return summaries, Counter(rows.dropped)


@contextmanager
def _blaming(label: str) -> Iterator[None]:
    try:
        yield
    except BayeslinError as error:
        raise BayeslinError(f"{label}: {error}") from None
