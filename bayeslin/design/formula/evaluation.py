"""The interpreter: the kind of value that an expression gives, and its value on some rows."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import numpy as np

from bayeslin.arrays import Array
from bayeslin.design.formula.contrasts import Categorical, Coding
from bayeslin.design.formula.expressions import (
    Call,
    Constant,
    Expression,
    Learned,
    Variable,
    spell,
    variables,
)
from bayeslin.design.formula.functions import COMPARISONS, FUNCTIONS, LOGICAL
from bayeslin.design.formula.transforms import Cut, Frozen, Scale
from bayeslin.errors import BayeslinError
from bayeslin.io.columns import Column, Kind, Labels
from bayeslin.io.stored import exact_numbers

type State = Mapping[str, Frozen | Coding | str]  # by label, and time zones by `zone_key`


_CHOICES = ("where", "ifelse")


def zone_key(name: str) -> str:
    return f"time zone of {name}"


def kind_of(expression: Expression, kinds: Mapping[str, Kind]) -> str:
    """A column's Kind, or "text" for a quoted constant, or "basis" for several columns."""
    match expression:
        case Variable(name=name):
            return kinds[name]
        case Constant(value=value):
            return "text" if isinstance(value, str) else "number"
        case Learned(transform=Categorical(), argument=argument):
            if kind_of(argument, kinds) != "label":
                require_numbers(argument, kinds, expression.label)
            return "label"
        case Learned(transform=transform, argument=argument):
            require_numbers(argument, kinds, expression.label)
            if isinstance(transform, Cut):
                return "label"
            return "number" if isinstance(transform, Scale) else "basis"
    function, arguments = expression.function, expression.arguments
    given = [kind_of(argument, kinds) for argument in arguments]
    if function == "I" and given != ["basis"]:
        return given[0]
    if function in _CHOICES and given[0] == "boolean" and set(given[1:]) <= {"text", "label"}:
        return "label"
    if function in LOGICAL and set(given) != {"boolean"}:
        raise BayeslinError(
            f"In {expression.label}, {function} needs conditions. Put each in brackets, as in "
            "(x > 0) & (z > 0)."
        )
    if function in COMPARISONS and sorted(given) == ["date", "text"]:
        return "boolean"
    if function in ("==", "!=") and "label" in given:
        if not any(isinstance(argument, Constant) for argument in arguments):
            raise BayeslinError(f"In {expression.label}, compare labels with one quoted label.")
        return "boolean"
    if function == "number" and given == ["label"]:
        raise BayeslinError(
            f"{arguments[0].label} holds words with no numbers behind them, so {expression.label} "
            f"has nothing to give. Use it as labels, or compare it, as in "
            f"I({spell(arguments[0])} == 'yes')."
        )
    for argument, kind in zip(arguments, given, strict=True):
        _require_numeric(argument, kind, expression.label)
    return "boolean" if function in COMPARISONS or function in LOGICAL else "number"


def require_numbers(expression: Expression, kinds: Mapping[str, Kind], place: str) -> None:
    _require_numeric(expression, kind_of(expression, kinds), place)


def _require_numeric(expression: Expression, kind: str, place: str) -> None:
    if kind == "basis":
        raise BayeslinError(f"{expression.label} gives several columns, and {place} takes one.")
    if kind in ("label", "text"):
        raise BayeslinError(
            f"{expression.label} holds labels, and {place} needs numbers. If the labels are digits "
            f"or have codes, write number({spell(expression)}). Or compare it with a label, as in "
            f"I({spell(expression)} == 'yes')."
        )


def evaluate(expression: Expression, columns: Mapping[str, Column], state: State) -> Any:
    """Numbers as they are stored, a boolean array, or Labels."""
    match expression:
        case Variable(name=name):
            return columns[name]
        case Constant(value=value):
            return value
        case Learned(argument=argument, label=label):
            frozen, value = state.get(label), evaluate(argument, columns, state)
            return frozen(as_numbers(value)) if callable(frozen) else value
    values = [evaluate(argument, columns, state) for argument in expression.arguments]
    if expression.function in ("I", "offset"):
        return values[0]
    if expression.function in _CHOICES and isinstance(values[1], str | Labels):
        return _chosen_labels(*values)
    if any(isinstance(value, Labels) for value in values):
        return _compare_labels(expression, *sorted(values, key=lambda v: isinstance(v, Labels)))
    if any(isinstance(value, str) for value in values):
        zone = state.get(zone_key(variables(expression)[0]))
        values = [days_at(value, zone) if isinstance(value, str) else value for value in values]
    return FUNCTIONS[expression.function][1](*map(as_numbers, values))


def as_numbers(value: Any) -> Any:
    """Doubles, before any arithmetic can overflow a narrow type."""
    return value if np.iscomplexobj(value) else np.asanyarray(value, dtype=float)


def _chosen_labels(condition: Array, *sides: Any) -> Labels:
    yes, no = (
        Labels(np.zeros(len(condition), int), (s,)) if isinstance(s, str) else s for s in sides
    )
    codes = np.where(condition, yes.codes, no.codes + len(yes.levels))
    return Labels(codes, ()).renamed([*yes.levels, *no.levels])


def _compare_labels(call: Call, wanted: object, labels: Labels) -> Any:
    equal = np.array([level == wanted for level in labels.levels], dtype=bool)[labels.codes]
    return equal if call.function == "==" else ~equal


def days_at(date: str, zone: object) -> float:
    """Days since 1970 of a date as typed, which is in `zone` unless it names its own offset."""
    try:
        moment = datetime.fromisoformat(date)
    except ValueError:
        raise BayeslinError(f"{date!r} is not a date. Write it as '2024-01-31'.") from None
    if zone and not moment.tzinfo:
        import pandas as pd

        moment = pd.Timestamp(moment).tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
    in_utc = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    return float(exact_numbers(np.array([in_utc], "M8[us]"))[0])
