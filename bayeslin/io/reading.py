"""From the evidence on a column to the one way in which all its rows are read."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from bayeslin.errors import BayeslinError, counted, listed
from bayeslin.io.columns import Column, Kind, Labels, Level
from bayeslin.io.options import option
from bayeslin.io.series import Raw, read_column
from bayeslin.io.spellings import BOOLEAN, COMMA, POINT, kind_of, quantity
from bayeslin.io.survey import FEW, Cell, Dialect, Evidence, survey
from bayeslin.io.text import Text
from bayeslin.io.values import Typed, from_numbers, levels_of, relabel


class Block(NamedTuple):
    """Consecutive rows as they are stored. `place` names row i of them."""

    columns: Mapping[str, Raw]
    size: int
    place: Callable[[int], str]

    def survey(self, dialect: Dialect) -> dict[str, Evidence]:
        return {name: survey(raw, dialect, self.place) for name, raw in self.columns.items()}


def frame_block(
    frame: Any, keys: Mapping[str, Any], labels: Collection[str], place: Callable[[int], str]
) -> Block:
    columns = {name: read_column(frame[key], name, name in labels) for name, key in keys.items()}
    return Block(columns, len(frame), place)


# What R, pandas, spreadsheets and databases write for a missing value.
_WRITTEN_FOR_NULL = frozenset(["NA", "N/A", "#N/A", "NaN", "nan", "<NA>", "NULL", "null", r"\N"])


@dataclass(frozen=True)
class Reading:
    """A column's kind, and how its text is spelt if it is anything but words."""

    kind: Kind
    spelling: str | None = None
    levels: Literal["text", "whole", "values"] = "text"
    notes: tuple[str, ...] = ()
    blanks: frozenset[str] = frozenset()  # the marks that are missing even among words

    def extends(self, old: "Reading", rows: Evidence | None) -> bool:
        """Whether the rows with this evidence, read in the old way, would come out the same."""
        if (self.kind, self.levels) != (old.kind, old.levels):
            return False
        if rows is not None and (self.blanks ^ old.blanks) & rows.marks.keys() and not old.spelling:
            return False
        if self.spelling == old.spelling or rows is None:
            return True
        return not (rows.clash or (self.kind == "label" and rows.marks))

    def convert(self, raw: Raw, size: int, dialect: Dialect) -> Column:
        if isinstance(raw, Typed) and raw.kind == self.kind:
            marked = dialect.na and self.kind in ("number", "label")
            return _without(raw.column, dialect.na) if marked else raw.column
        if isinstance(raw, Text) and self.kind == "label":
            return relabel(raw.distinct.codes, self._levels(raw, dialect))
        if isinstance(raw, Text) and self.spelling:
            return raw.parse(self.spelling, dialect.na)
        # What remains is a part with no values, which may be stored as any type.
        return Labels(np.full(size, -1), ()) if self.kind == "label" else np.full(size, np.nan)

    def _levels(self, text: Text, dialect: Dialect) -> list[Level | None]:
        given = list(map(str, text.distinct.levels))
        words = [word.strip() for word in given]
        levels: list[Level] = list(given)
        if self.spelling and self.levels != "text":
            values = Text(words, np.arange(len(words))).parse(self.spelling, dialect.na)
            levels = levels_of(np.where(np.isnan(values), 0, values), kind_of(self.spelling))
            if self.levels == "whole":  # from the digits, since a float is exact only to 2^53
                pairs = zip(words, levels, strict=True)
                levels = [int(word if word.lstrip("+-").isdecimal() else v) for word, v in pairs]
        elif text.untyped:
            levels = [unicodedata.normalize("NFC", word) for word in words]
        missing = (
            dialect.is_missing if self.spelling else {"", *dialect.na, *self.blanks}.__contains__
        )
        return [None if missing(word) else level for word, level in zip(words, levels, strict=True)]


def _without(column: Column, na: Collection[str]) -> Column:
    """A typed column without the values that the user called missing."""
    if isinstance(column, Labels):
        levels = [None if str(v).removesuffix(".0") in na else v for v in column.levels]
        return relabel(column.codes, levels, column.declared)
    values, marks = column[:], Text(tuple(na), np.arange(len(na))).parse(POINT, ())
    return from_numbers(values, False, np.isin(values, marks)).column


def decide(name: str, found: Evidence, dialect: Dialect, as_labels: bool) -> Reading:
    """The reading that the evidence supports, or an error that says what stands in its way."""
    reading = _decide_text(name, found, dialect, as_labels)
    kinds = found.stored | ({reading.kind: found.first.place} if found.first else {})
    if len(kinds) > 1:
        parts = listed(f"a {kind} in {place}" for kind, place in kinds.items())
        raise BayeslinError(f"Column {name!r} holds {parts}. Store it as one type throughout.")
    return Reading(next(iter(kinds))) if kinds and not found.first else reading


def _decide_text(name: str, found: Evidence, dialect: Dialect, as_labels: bool) -> Reading:
    fitting = [spelling for spelling, misfit in found.misfits.items() if misfit is None]
    if not found.filled and not as_labels and set(found.marks) != {"None"}:
        return Reading("number", POINT, notes=_marks_missing(name, found.marks))
    # The likely mark settles a tie only as a decimal mark: thousands are never a guess.
    likely = dialect.likely_decimal
    if dialect.date_format in fitting:
        fitting = [dialect.date_format]
    elif likely in fitting and found.clash and likely in found.clash.word:
        fitting = [likely]
    if as_labels and "None" in found.marks and "None" not in dialect.na:
        fitting = []
    if len(fitting) > 1 and found.clash:
        if not as_labels:
            raise _ambiguity(name, found.clash, fitting, dialect)
        fitting = []
    if not fitting:
        if not as_labels:
            _refuse_stray_word(name, found, dialect)
        return _words(name, found, dialect)
    spelling, notes = fitting[0], _marks_missing(name, found.marks)
    kind = kind_of(spelling)
    whole = kind == "number" and found.whole
    if as_labels:
        if not found.untyped or (whole and found.padded):
            return Reading("label", spelling, "text", notes)
        return Reading("label", spelling, "whole" if whole else "values", notes)
    few = len(found.sample) <= min(FEW, found.rows / 2)
    if whole and not found.untyped and not found.marks and (found.padded or few):
        note = (
            f"Column {name!r} holds whole numbers as text, and they are taken as labels. "
            "To use them as numbers, convert the column to a numeric type."
        )
        return Reading("label", notes=(note,))
    if kind == "number" and (not found.untyped or (whole and found.padded)):
        held = "numbers with leading zeros" if found.untyped else "numbers as text"
        advice = f"To use them as labels, write {_as_factor(name)}."
        notes += (f"Column {name!r} holds {held}, and they are taken as numbers. {advice}",)
    return Reading(kind, spelling, notes=notes)


def _marks_missing(name: str, found: Counter[str]) -> tuple[str, ...]:
    if not found:
        return ()
    marks = listed(f"{mark!r} in {counted(n, 'row')}" for mark, n in sorted(found.items()))
    return (f"In column {name!r}, {marks} {'is' if len(found) == 1 else 'are'} missing.",)


def _words(name: str, found: Evidence, dialect: Dialect) -> Reading:
    """Text files have no nulls, so a mark stands for one. But beside EU and US, NA is a place."""
    blanks = _WRITTEN_FOR_NULL if dialect.in_file and found.untyped else frozenset()
    if all(word.isupper() for word in found.sample) and 2 in map(len, found.sample):
        blanks -= {"NA"}
    missing = Counter({mark: n for mark, n in found.marks.items() if mark in blanks})
    kept = sorted(found.marks.keys() - {*blanks, *dialect.na, "None", "none"})
    notes = _marks_missing(name, missing) + _marks_kept(name, kept, dialect)
    return Reading("label", notes=notes, blanks=blanks)


def _marks_kept(name: str, kept: list[str], dialect: Dialect) -> tuple[str, ...]:
    if not kept:
        return ()
    remedy = f"use {option('na', kept[0])}" if dialect.in_file else "replace it with a null"
    return (
        f"In column {name!r}, {listed(map(repr, kept))} {'is' if len(kept) == 1 else 'are'} "
        f"taken as a label like any other. If it means missing, {remedy}.",
    )


def _ambiguity(name: str, cell: Cell, spellings: list[str], dialect: Dialect) -> BayeslinError:
    if COMMA in spellings:
        cause = "its mark may be a decimal mark or may group thousands"
        remedy = f"Name the decimal mark with {option('decimal', COMMA)} or --decimal '.'"
    else:
        cause = f"the dates may be {' or '.join(spellings)}"
        remedy = f"Name the order of day and month, as with {option('date_format', spellings[0])}"
    if not dialect.in_file:
        remedy = f"Convert the column from text first. For a file: {remedy[0].lower()}{remedy[1:]}"
    return BayeslinError(
        f"Column {name!r} has {cell.word!r} in {cell.place}, which is ambiguous: {cause}. {remedy}."
    )


def _refuse_stray_word(name: str, found: Evidence, dialect: Dialect) -> None:
    """Refuse a column that is mostly numbers or dates, by its rows or by its distinct values."""
    spelling = max(found.fits, key=found.fits.__getitem__, default=POINT)
    mostly = 2 * found.quantities > found.filled or (
        len(found.words) <= 2 and len(found.sample) > FEW / 2
    )
    cell = found.misfit(spelling)
    if not mostly or spelling == BOOLEAN or cell is None:
        return
    kind = kind_of(spelling)
    remedies = ["Mend the value"]
    if dialect.in_file:
        remedies.append(f"call it missing with {option('na', cell.word)}")
        if cell == found.first and found.untyped:
            remedies.append(f"leave out a row of units with {option('skip')}")
        if quantity().fullmatch(cell.word):
            setting = "decimal" if kind == "number" else "date_format"
            remedies.append(f"say how {kind}s are written with {option(setting)}")
    raise BayeslinError(
        f"Column {name!r} is mostly {kind}s, but {cell.place} has {cell.word!r}. "
        f"{', '.join(remedies)}, or write {_as_factor(name)} to use the column as labels."
    )


def _as_factor(name: str) -> str:
    return f"C({name})" if name.isidentifier() else f"C(`{name}`)"
