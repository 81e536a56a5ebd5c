"""What a column's text looks like. Profiles merge, so that every row has a say in its type."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from bayeslin.arrays import Array
from bayeslin.io import spellings
from bayeslin.io.columns import Kind, Locate, Use, is_missing
from bayeslin.io.spellings import BOOLEAN, COMMA, DATE_ORDERS, POINT, is_mark, is_quantity, matches
from bayeslin.io.stored import Decimals, Text, Typed, codes_of, to_numpy

SAMPLE = 40  # distinct words
MANY_LEVELS = 1000
MOST_COUNTED = 100_000


class Conventions(NamedTuple):
    """What the user and the rest of the file say about how values are written."""

    in_file: bool = False
    na: tuple[str, ...] = ()
    decimal: str | None = None
    date_format: str | None = None
    likely_decimal: str | None = POINT  # settles 1.234 or 1,234, but only as a fraction
    shown_decimal: str | None = None  # of a number such as 1,448.59, which settles thousands too
    as_written: frozenset[str] = frozenset()  # columns whose labels are text, even if all numbers

    def is_missing(self, word: str) -> bool:
        return not word or word in self.na or is_mark(word)


class Cell(NamedTuple):
    word: str
    place: str


@dataclass
class Profile:
    stored: dict[Kind, str] = field(default_factory=dict)  # kinds of typed parts, and where
    untyped: bool = False
    marks: Counter[str] = field(default_factory=Counter)
    filled: int = 0  # text that is neither empty nor a missing mark
    first: Cell | None = None  # the first of it
    sample: tuple[str, ...] = ()  # its first distinct words
    quantities: int = 0  # how much of it looks like a number or a date
    others: frozenset[str] = frozenset()  # a few of the distinct words that do not
    fits: Counter[str] = field(default_factory=Counter)  # how much of it each spelling reads
    misfits: dict[str, Cell | None] = field(default_factory=dict)  # the first that it does not
    clash: Cell | None = None  # a word that two spellings read differently
    whole: bool = True
    padded: bool = False  # some whole number has a leading zero
    counts: Counter[str] = field(default_factory=Counter)  # of whole numbers that may be labels
    zone: str | None = None

    def misfit(self, spelling: str) -> Cell | None:
        return self.misfits.get(spelling, self.first)

    def __add__(self, later: Profile) -> Profile:
        tried = self.misfits | later.misfits
        return Profile(
            stored=later.stored | self.stored,
            untyped=self.untyped or later.untyped,
            marks=self.marks + later.marks,
            filled=self.filled + later.filled,
            first=self.first or later.first,
            sample=tuple(dict.fromkeys(self.sample + later.sample))[:SAMPLE],
            quantities=self.quantities + later.quantities,
            others=frozenset(islice(self.others | later.others, SAMPLE)),
            fits=self.fits + later.fits,
            misfits={each: self.misfit(each) or later.misfit(each) for each in tried},
            clash=self.clash or later.clash,
            whole=self.whole and later.whole,
            padded=self.padded or later.padded,
            counts=self.counts + later.counts if len(self.counts) < MOST_COUNTED else self.counts,
            zone=self.zone or later.zone,
        )


def profile(
    stored: Typed | Text, use: Use, conventions: Conventions, place: Locate
) -> tuple[Profile, dict[str, tuple[Array, Array]]]:
    """The profile of some rows of a column, and the text as parsed in each spelling tried."""
    if isinstance(stored, Typed):
        held = ~is_missing(stored.column[:])
        kinds = {stored.kind: place(int(held.argmax()))} if held.any() else {}
        return Profile(stored=kinds, zone=stored.zone), {}
    if isinstance(stored, Decimals) and (count := int(np.count_nonzero(~stored.is_empty))):
        found = Profile(untyped=True, filled=count, quantities=count, whole=False)
        row = int(stored.is_empty.argmin())
        found.first, found.sample = Cell(str(stored.values[row]), place(row)), stored.sample
        found.fits[POINT], found.misfits[POINT] = count, None
        return found, {POINT: read(stored, POINT, conventions)}
    words = stored.words

    def first_of(rows: Array) -> Cell | None:
        row = int(rows.argmax()) if rows.any() else None
        return None if row is None else Cell(words[row].as_py().strip(), place(row))

    sample, candidates = _candidates(stored, conventions)
    found = Profile(untyped=stored.untyped, sample=sample)
    parsed = {spelling: read(stored, spelling, conventions) for spelling in candidates[:1]}
    best, unread = parsed[candidates[0]] if parsed else (None, np.ones(len(words), bool))
    filled = _count_unread(stored, unread, conventions, found)
    found.filled, found.first = int(np.count_nonzero(filled)), first_of(filled)
    for spelling in candidates if found.filled else ():
        rivalling = sample * (spelling != candidates[0])
        refuting = next((word for word in rivalling if not matches(word, spelling)), None)
        if refuting and found.fits[candidates[0]] == found.filled:  # it has lost, so spare a parse
            head = (word and word.strip() for word in words[:SAMPLE].to_pylist())
            if (row := next((i for i, word in enumerate(head) if word == refuting), -1)) >= 0:
                found.misfits[spelling] = Cell(refuting, place(row))
                continue
        parsed[spelling] = parsed.get(spelling) or read(stored, spelling, conventions)
        values, unread = parsed[spelling]
        found.fits[spelling] = found.filled - int(np.count_nonzero(filled & unread))
        found.misfits[spelling] = first_of(filled & unread)
        if values is not best and not found.misfits[spelling] and not found.misfits[candidates[0]]:
            found.clash = found.clash or first_of(filled & (values != best))
        if values.dtype.kind == "f":
            found.whole &= not ((values > np.floor(values)).any() or np.isinf(values).any())
    if found.whole and found.fits.keys() & {POINT, COMMA}:
        import pyarrow.compute as pc

        found.padded = bool(pc.any(pc.match_substring_regex(words, r"^\s*0[0-9]")).as_py())
        if use == "any" and not stored.untyped:
            tally = words.drop_null().value_counts()[:MOST_COUNTED].flatten()
            found.counts = Counter(dict(zip(*(part.to_pylist() for part in tally), strict=True)))
    return found, parsed


def read(text: Text, spelling: str, conventions: Conventions) -> tuple[Array, Array]:
    """Each row's value, and which rows are not so spelt or were called missing by the user."""
    if isinstance(text, Decimals) and spelling == POINT:
        return text.values, text.is_empty
    values, unread = spellings.parse(text.words, spelling)
    if conventions.na:
        import pyarrow as pa
        import pyarrow.compute as pc

        marks = pa.array(conventions.na, text.words.type)
        unread = unread | to_numpy(pc.is_in(pc.utf8_trim_whitespace(text.words), marks))[0]
    return values, unread


def _candidates(text: Text, conventions: Conventions) -> tuple[tuple[str, ...], list[str]]:
    """The first distinct words, and the spellings that fit any of them, the best first."""

    def sample_of(words: Iterable[str | None]) -> tuple[str, ...]:
        filled = (w for word in words if not conventions.is_missing(w := (word or "").strip()))
        return tuple(dict.fromkeys(islice(filled, SAMPLE)))

    sample = sample_of(text.words[:SAMPLE].to_pylist())
    if len(sample) < SAMPLE // 4 or not any(map(is_quantity, sample)):
        sample = sample_of(text.words.unique()[: 10 * SAMPLE].to_pylist())
    numbers = [conventions.decimal] if conventions.decimal else [POINT, COMMA]
    tried = [*filter(None, [conventions.date_format]), *numbers, *[BOOLEAN] * text.untyped]
    others = [word for word in sample if not matches(word, numbers[0])]
    if sample and not others and not conventions.date_format:
        return sample, numbers
    tried += DATE_ORDERS * any(map(is_quantity, others))
    scores = {each: sum(matches(word, each) for word in sample) for each in tried}
    if (given := conventions.date_format) and sample:  # any word may be in the user's own format
        scores[given] = int((~spellings.parse(text.words.drop_null()[:SAMPLE], given)[1]).sum())
    return sample, sorted(filter(scores.get, scores), key=lambda each: -scores[each])


def _count_unread(text: Text, unread: Array, conventions: Conventions, found: Profile) -> Array:
    """Count marks and quantities among the words that were not read, and mask the filled rows."""
    filled, rows = ~unread, np.flatnonzero(unread)
    found.quantities = len(unread) - len(rows)
    if not len(rows):
        return filled
    held = (text.words if unread.all() else spellings.take(text.words, rows)).dictionary_encode()
    codes, levels = codes_of(held), held.dictionary
    counts = np.bincount(codes + 1, minlength=len(levels) + 1)[1:]
    is_filled = np.zeros(len(counts) + 1, bool)
    if len(levels) > MANY_LEVELS and not conventions.na:
        is_filled[SAMPLE:-1] = spellings.are_plain_words(levels[SAMPLE:])
    asked = np.flatnonzero(~is_filled[:-1])
    for code, level in zip(asked, spellings.take(levels, asked).to_pylist(), strict=True):
        if not conventions.is_missing(word := level.strip()):
            is_filled[code] = True
            if is_quantity(word):
                found.quantities += int(counts[code])
            elif len(found.others) < SAMPLE:
                found.others |= {word}
        elif word:
            found.marks[word] += int(counts[code])
    if len(asked) < len(levels) and len(found.others) < SAMPLE:
        plain = np.delete(np.arange(len(levels)), asked)[:SAMPLE]
        found.others |= set(spellings.take(levels, plain).to_pylist())
    filled[rows] = is_filled[codes]
    return filled
