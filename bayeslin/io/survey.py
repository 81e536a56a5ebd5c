"""Evidence on what a column holds. It merges, so that no type rests on the first rows alone."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from bayeslin.arrays import Array
from bayeslin.io.columns import Kind, Labels
from bayeslin.io.series import Raw
from bayeslin.io.spellings import BOOLEAN, COMMA, DATES, POINT, is_mark, pattern, quantity
from bayeslin.io.text import Text
from bayeslin.io.values import Typed

FEW = 20  # the most distinct values that make a string column of whole numbers a set of codes


class Dialect(NamedTuple):
    """What the user and the rest of the file say about how values are written."""

    in_file: bool = False
    na: tuple[str, ...] = ()
    decimal: str | None = None
    date_format: str | None = None
    likely_decimal: str | None = POINT  # settles 1.234 or 1,234 in favour of a decimal mark

    def is_missing(self, word: str) -> bool:
        return not word or word in self.na or is_mark(word)


class Cell(NamedTuple):
    word: str
    place: str


@dataclass
class Evidence:
    rows: int = 0
    stored: dict[Kind, str] = field(default_factory=dict)  # kinds of typed parts, and where
    untyped: bool = False
    marks: Counter[str] = field(default_factory=Counter)
    filled: int = 0  # text that is neither empty nor a missing mark
    first: Cell | None = None  # the first of it
    sample: tuple[str, ...] = ()  # its first distinct words
    quantities: int = 0  # how much of it looks like a number or a date
    words: frozenset[str] = frozenset()  # a few of the distinct words that do not
    fits: Counter[str] = field(default_factory=Counter)  # how much of it each spelling reads
    misfits: dict[str, Cell | None] = field(default_factory=dict)  # the first that it does not
    clash: Cell | None = None  # a word that two spellings read differently
    whole: bool = True
    padded: bool = False  # some whole number has a leading zero

    def misfit(self, spelling: str) -> Cell | None:
        return self.misfits.get(spelling, self.first)

    def __add__(self, later: "Evidence") -> "Evidence":
        tried = self.misfits | later.misfits
        return Evidence(
            rows=self.rows + later.rows,
            stored=later.stored | self.stored,
            untyped=self.untyped or later.untyped,
            marks=self.marks + later.marks,
            filled=self.filled + later.filled,
            first=self.first or later.first,
            sample=tuple(dict.fromkeys(self.sample + later.sample))[: 2 * FEW],
            quantities=self.quantities + later.quantities,
            words=frozenset(islice(self.words | later.words, FEW)),
            fits=self.fits + later.fits,
            misfits={each: self.misfit(each) or later.misfit(each) for each in tried},
            clash=self.clash or later.clash,
            whole=self.whole and later.whole,
            padded=self.padded or later.padded,
        )


def merge_evidence(earlier: dict[str, Evidence], later: dict[str, Evidence]) -> dict[str, Evidence]:
    return {name: earlier.get(name, Evidence()) + found for name, found in later.items()}


def survey(raw: Raw, dialect: Dialect, place: Callable[[int], str]) -> Evidence:
    """The evidence in some rows of one column, where `place` names row i."""
    if isinstance(raw, Typed):
        column = raw.column[:]
        held = column.codes >= 0 if isinstance(column, Labels) else column == column
        return Evidence(stored={raw.kind: place(int(held.argmax()))} if held.any() else {})

    def first_of(rows: Array) -> Cell | None:
        row = int(rows.argmax()) if rows.any() else None
        return None if row is None else Cell(raw.word(row).strip(), place(row))

    sample, spellings = _probe(raw, dialect)
    found = Evidence(len(raw), untyped=raw.untyped, sample=sample)
    best = raw.parse(spellings[0], dialect.na) if spellings else None
    filled = _count_words(raw, best, dialect, found)
    found.filled, found.first = int(np.count_nonzero(filled)), first_of(filled)
    if best is None or not found.filled:
        return found
    for spelling in spellings:
        refuting = (word for word in sample if not pattern(spelling).fullmatch(word))
        if found.fits[spellings[0]] == found.filled and (word := next(refuting, None)):
            row = raw.find(word)  # a rival that has already lost is not worth a full parse
            found.misfits[spelling] = Cell(word, place(row))
            continue
        values = raw.parse(spelling, dialect.na)
        unread = filled & np.isnan(values)
        found.fits[spelling] = found.filled - int(np.count_nonzero(unread))
        found.misfits[spelling] = first_of(unread)
        if values is not best and not unread.any():
            found.clash = found.clash or first_of(filled & (values != best))
        found.whole &= not ((values > np.floor(values)).any() or np.isinf(values).any())
    found.padded = found.whole and bool(raw.series.str.contains(r"^\s*0[0-9]").any())
    return found


def _probe(text: Text, dialect: Dialect) -> tuple[tuple[str, ...], list[str]]:
    """The first distinct words, and the spellings that fit any of them, the best first."""

    def sample_of(words: Iterable[object]) -> tuple[str, ...]:
        filled = (w for word in words if not dialect.is_missing(w := str(word).strip()))
        return tuple(dict.fromkeys(islice(filled, 2 * FEW)))

    sample = sample_of(text.head(2 * FEW))
    if not any(map(quantity().fullmatch, sample)) or len(sample) < FEW // 2:
        sample = sample_of(text.distinct.levels)
    numbers = [dialect.decimal] if dialect.decimal else [POINT, COMMA]
    spellings = [*filter(None, [dialect.date_format]), *numbers, *[BOOLEAN] * text.untyped]
    others = [word for word in sample if not pattern(numbers[0]).fullmatch(word)]
    if any(map(quantity().fullmatch, others)):
        spellings += DATES
    scores = {each: sum(map(bool, map(pattern(each).fullmatch, sample))) for each in spellings}
    return sample, sorted(filter(scores.get, scores), key=lambda each: -scores[each])


def _count_words(text: Text, best: Array | None, dialect: Dialect, found: Evidence) -> Array:
    """Count marks and quantities among the words that were not read, and mask the filled rows."""
    filled = np.ones(len(text), bool)
    if best is None:
        rows: Array | slice = slice(None)
        unread = text.distinct
    else:
        rows = np.flatnonzero(np.isnan(best))
        found.quantities = len(text) - len(rows)
        if not len(rows):
            return filled
        unread = text.take(rows)
    counts = np.bincount(unread.codes + 1, minlength=len(unread.levels) + 1)[1:]
    is_filled = np.zeros(len(counts) + 1, bool)
    looks_measured = quantity().fullmatch
    for code in np.flatnonzero(counts).tolist():
        word = str(unread.levels[code]).strip()
        if not dialect.is_missing(word):
            is_filled[code] = True
            if looks_measured(word):
                found.quantities += int(counts[code])
            elif len(found.words) < FEW:
                found.words |= {word}
        elif word:
            found.marks[word] += int(counts[code])
    filled[rows] = is_filled[unread.codes]
    return filled
