"""What a reader must know about a fit. An Alarm is a note that is also a warning."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from unicodedata import normalize

import numpy as np

from bayeslin.analysis.regression import AnyRegression
from bayeslin.design.row_mask import ANY_CAUSE
from bayeslin.errors import counted, listed
from bayeslin.io.columns import Level
from bayeslin.least_squares.folds import SET_ASIDE
from bayeslin.render.numbers import number


class Alarm(str):
    __slots__ = ()


def dropped_note(dropped: Mapping[str, int]) -> list[str]:
    lost = {cause: count for cause, count in dropped.items() if cause not in (SET_ASIDE, ANY_CAUSE)}
    causes = listed((f"{count:,} with {cause}" for cause, count in lost.items()), 12)
    total = dropped.get(ANY_CAUSE, 0)
    overlap = " Some are counted under more than one cause." * (sum(lost.values()) > total)
    found = [f"Dropped {counted(total, 'row')}: {causes}.{overlap}"] if lost else []
    if SET_ASIDE in dropped:
        found.append(f"The fit leaves out a test set of {counted(dropped[SET_ASIDE], 'row')}.")
    return found


def data_notes(regression: AnyRegression) -> Iterator[str]:
    design, basis = regression.design, regression.basis
    yield from regression.solution.notes
    yield from dropped_note(basis.row_counts.dropped)
    for name, kind in design.kinds.items():
        if kind in ("date", "duration"):
            yield f"The unit of {name} is days{', counted from 1970-01-01' * (kind == 'date')}."
    for label, coding in design.codings.items():
        yield from _lookalikes(label, coding.levels)
    if basis.row_counts.log_weights or basis.total_weight != basis.n:
        yield (
            "σ is for a row of weight 1. Unless predict is given weights, it assumes the mean "
            f"weight, {number(basis.mean_weight)}."
        )
    if design.transforms_response:
        yield f"Estimates and predictions are on the scale of {design.response}."
    if design.formula.offsets:
        yield "R² and the sums of squares are those of the response less its offset."
    if not basis.centred:
        yield "R² is uncentred: with no constant in the model, it is measured about 0."
    if not basis.rss and not basis.tss:
        yield f"{design.response} is constant, so R² is undefined."


def _lookalikes(label: str, levels: Sequence[Level]) -> Iterator[str]:
    seen: dict[str, str] = {}
    for level in (level for level in levels if isinstance(level, str) and len(level) > 1):
        if (
            first := seen.setdefault(normalize("NFKC", level).casefold().strip(" ."), level)
        ) != level:
            yield Alarm(
                f"{label} has both {first!r} and {level!r} as levels. If they mean the same, mend "
                "the spelling."
            )
            return


def aliasing_notes(regression: AnyRegression, places: Any, outcome: str) -> Iterator[str]:
    basis, names = regression.basis, regression.design.names
    for place in places[:5]:
        parents = [names[j] for j in basis.solved[np.flatnonzero(basis.aliases[:, place])]]
        why = f"a linear combination of {listed(parents)}" if parents else "zero in every row used"
        yield f"{names[basis.aliased[place]]} is aliased: it is {why}. {outcome}"
    if len(places) > 5:
        yield f"Also aliased: {listed(names[j] for j in basis.aliased[places[5:]])}."
