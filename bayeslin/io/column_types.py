"""From a column's profile to the one way in which all its rows are read."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal, cast

import numpy as np

from bayeslin.arrays import Array
from bayeslin.errors import BayeslinError, counted, listed
from bayeslin.io import spellings
from bayeslin.io.columns import Column, Kind, Labels, Level, Use, low_digits, with_low
from bayeslin.io.options import option
from bayeslin.io.profiles import MANY_LEVELS, MOST_COUNTED, SAMPLE, Cell, Conventions, Profile, read
from bayeslin.io.spellings import BOOLEAN, COMMA, POINT, is_quantity, kind_spelt, matches
from bayeslin.io.stored import Text, Typed, codes_of, from_numbers

# What R, pandas, spreadsheets and databases write for a missing value.
_WRITTEN_FOR_NULL = frozenset(["NA", "N/A", "#N/A", "NaN", "nan", "<NA>", "NULL", "null", r"\N"])


@dataclass(frozen=True)
class ColumnType:
    """A column's kind, and how its text is spelt if it is anything but words."""

    kind: Kind
    spelling: str | None = None
    levels: Literal["text", "whole", "values"] = "text"
    notes: tuple[str, ...] = ()
    blanks: frozenset[str] = frozenset()  # the marks that are missing even among words
    zone: str | None = None

    def agrees(self, other: ColumnType, rows: Profile) -> bool:
        """Whether rows with this profile come out the same under the other type."""
        if (self.kind, self.levels) != (other.kind, other.levels):
            return False
        if self.kind == "label" and rows.marks:
            return (self.spelling, self.blanks) == (other.spelling, other.blanks)
        return self.spelling == other.spelling or not rows.clash

    def convert(
        self,
        stored: Typed | Text,
        conventions: Conventions,
        parsed: Mapping[str, tuple[Array, Array]] | None = None,
    ) -> Column:
        """`parsed` holds the text in any spellings in which it has already been read."""
        if isinstance(stored, Typed) and stored.kind == self.kind:
            marked = conventions.na and self.kind in ("number", "label")
            return _without(stored.column, conventions.na) if marked else stored.column
        if isinstance(stored, Typed):  # a part with no values, which may be stored as any type
            size = len(stored.column[:])
            return Labels(np.full(size, -1), ()) if self.kind == "label" else np.full(size, np.nan)
        if self.kind == "label" and self.levels == "text":
            encoded = stored.words.dictionary_encode()
            held = Labels(codes_of(encoded), tuple(encoded.dictionary.to_pylist()))
            is_many = len(held.levels) > MANY_LEVELS and not conventions.na
            if is_many and spellings.are_plain_words(encoded.dictionary).all():
                return held
            return held.renamed([self._level(str(w), stored, conventions) for w in held.levels])
        spelling = self.spelling or POINT
        values, unread = (parsed or {}).get(spelling) or read(stored, spelling, conventions)
        if self.kind != "label":
            return from_numbers(values, "any", unread).column
        if self.levels == "whole":
            if np.abs(values).max(initial=0) >= 2**63:  # only Python's integers hold such digits
                held = spellings.distinct(stored.words)
                digits = (str(word).strip() for word in held.levels)
                return held.renamed(
                    [int(w) if w.lstrip("+-").isdecimal() else None for w in digits]
                )
            values = values.astype(np.int64)
        return from_numbers(values, "label", unread).column

    def _level(self, given: str, text: Text, conventions: Conventions) -> Level | None:
        word = given.strip()
        if self.spelling:
            missing = conventions.is_missing(word)
        else:
            missing = not word or word in conventions.na or word in self.blanks
        return None if missing else unicodedata.normalize("NFC", word) if text.untyped else given


def _without(column: Column, na: Collection[str]) -> Column:
    """A typed column without the values that the user called missing."""
    if isinstance(column, Labels):
        return column.renamed(
            [None if str(v).removesuffix(".0") in na else v for v in column.levels]
        )
    values = column[:]
    marks = [float(m) for m in na if matches(m, POINT) and m.isascii() and not set(m) & set(", '")]
    blanked = from_numbers(np.asarray(values), "any", np.isin(values, marks)).column
    return with_low(cast(Array, blanked), low_digits(values))


def decide(name: str, found: Profile, use: Use, conventions: Conventions) -> ColumnType:
    """The type that a profile supports, or an error that says what stands in its way."""
    if not found.first and len(found.stored) == 1:
        return ColumnType(next(iter(found.stored)), zone=found.zone)
    decided = _decide_text(name, found, use, conventions)
    kinds = found.stored | ({decided.kind: found.first.place} if found.first else {})
    if len(kinds) > 1:
        parts = listed(f"a {kind} in {place}" for kind, place in kinds.items())
        raise BayeslinError(f"Column {name!r} holds {parts}. Store it as one type throughout.")
    return decided


def _decide_text(name: str, found: Profile, use: Use, conventions: Conventions) -> ColumnType:
    fitting, as_labels = [s for s, misfit in found.misfits.items() if not misfit], use == "label"
    notes = _marks_missing(name, found.marks)
    if not found.filled and not as_labels and set(found.marks) != {"None"}:
        return ColumnType("number", POINT, notes=notes)
    likely, shown = conventions.likely_decimal, conventions.shown_decimal
    as_fraction = likely if likely and found.clash and likely in found.clash.word else None
    settled = [s for s in (conventions.date_format, shown, as_fraction) if s and s in fitting]
    fitting = settled[:1] or fitting
    if as_labels and "None" in found.marks and "None" not in conventions.na:
        fitting = []
    if len(fitting) > 1 and found.clash:
        if not as_labels:
            raise _ambiguity(name, found.clash, fitting, conventions)
        fitting = []
    if not fitting:
        if not as_labels:
            _refuse_stray_word(name, found, conventions)
        return _words(name, found, conventions)
    spelling, kind = fitting[0], kind_spelt(fitting[0])
    whole = kind == "number" and found.whole
    if as_labels:
        as_written = name in conventions.as_written or not found.untyped or (whole and found.padded)
        return ColumnType(
            "label", spelling, "text" if as_written else "whole" if whole else "values", notes
        )
    if whole and use == "any" and not found.untyped and not found.marks:
        return _codes(name, found)
    if kind == "number" and use == "any" and (not found.untyped or (whole and found.padded)):
        held = "numbers with leading zeros" if found.untyped else "numbers as text"
        advice = f"To use them as labels, write C({_spelt(name)})."
        notes += (f"Column {name!r} holds {held}, and they are taken as numbers. {advice}",)
    return ColumnType(kind, spelling, notes=notes)


def _codes(name: str, found: Profile) -> ColumnType:
    """Whole numbers held as text are labels, unless that would give most rows a level each."""
    held, numbers = f"Column {name!r} holds whole numbers as text", f"number({_spelt(name)})"
    alone = sum(count == 1 for count in found.counts.values())
    if 2 * alone > found.filled or len(found.counts) >= MOST_COUNTED:
        many = (
            "most rows would have a level of their own"
            if 2 * alone > found.filled
            else f"it would have over {MOST_COUNTED:,} levels"
        )
        raise BayeslinError(
            f"{held}, and as labels {many}. To use them as numbers, write {numbers}. If it is an "
            "id, leave it out of the formula."
        )
    note = f"{held}, and they are taken as labels. To use them as numbers, write {numbers}."
    return ColumnType("label", notes=(note,))


def _marks_missing(name: str, found: Counter[str]) -> tuple[str, ...]:
    if not found:
        return ()
    marks = listed(f"{mark!r} in {counted(n, 'row')}" for mark, n in sorted(found.items()))
    return (f"In column {name!r}, {marks} {'is' if len(found) == 1 else 'are'} missing.",)


def _words(name: str, found: Profile, conventions: Conventions) -> ColumnType:
    """Text files have no nulls, so a mark stands for one. But beside EU and US, NA is a place."""
    blanks = _WRITTEN_FOR_NULL if conventions.in_file and found.untyped else frozenset()
    if all(word.isupper() for word in found.sample) and 2 in map(len, found.sample):
        blanks -= {"NA"}
    notes = _marks_missing(name, Counter({m: n for m, n in found.marks.items() if m in blanks}))
    if kept := sorted(found.marks.keys() - {*blanks, *conventions.na, "None", "none"}):
        remedy = f"use {option('na', kept[0])}" if conventions.in_file else "replace it with a null"
        notes += (
            f"In column {name!r}, {listed(map(repr, kept))} {'is' if len(kept) == 1 else 'are'} "
            f"taken as a label like any other. If it means missing, {remedy}.",
        )
    return ColumnType("label", notes=notes, blanks=blanks)


def _ambiguity(
    name: str, cell: Cell, fitting: list[str], conventions: Conventions
) -> BayeslinError:
    if COMMA in fitting:
        cause = "its mark may be a decimal mark or may group thousands"
        remedy = f"name the decimal mark with {option('decimal', COMMA)} or --decimal '.'"
    else:
        formats = [str(spellings.date_format(cell.word, order)) for order in fitting]
        cause = f"the dates may be {' or '.join(formats)}"
        remedy = f"name the order of day and month, as with {option('date_format', formats[0])}"
    lead = "To read it" if conventions.in_file else "Convert the column from text first. For a file"
    return BayeslinError(
        f"Column {name!r} has {cell.word!r} in {cell.place}, which is ambiguous: {cause}. "
        f"{lead}, {remedy}."
    )


def _refuse_stray_word(name: str, found: Profile, conventions: Conventions) -> None:
    """Refuse a column that is mostly numbers or dates, by its rows or by its distinct values."""
    spelling = max(found.fits, key=found.fits.__getitem__, default=POINT)
    few_words = len(found.others) <= 2 and len(found.sample) > SAMPLE // 4
    cell = found.misfit(spelling)
    if not (2 * found.quantities > found.filled or few_words) or spelling == BOOLEAN or not cell:
        return
    kind, remedies = kind_spelt(spelling), ["Mend the value"]
    if conventions.in_file and (found.others or 2 * found.fits[spelling] >= found.filled):
        remedies.append(f"call it missing with {option('na', cell.word)}")
    if conventions.in_file and cell == found.first and found.untyped and not is_quantity(cell.word):
        remedies.append(f"leave out a row of units with {option('skip')}")
    if conventions.in_file and kind == "date":
        remedies.append(f"say how dates are written with {option('date_format')}")
    raise BayeslinError(
        f"Column {name!r} is mostly {kind}s, but {cell.place} has {cell.word!r}. "
        f"{', '.join(remedies)}, or write C({_spelt(name)}) to use the column as labels."
    )


def _spelt(name: str) -> str:
    return name if name.isidentifier() else f"`{name.replace('`', '``')}`"
