"""The ways in which numbers, dates and booleans are written as text.

A spelling is a decimal mark, a date format or BOOLEAN. Its pattern is a quick test on a few
words; `parse` has the last word, on all of them.
"""

import re
from functools import cache
from typing import Any

import numpy as np

from bayeslin.arrays import Array
from bayeslin.errors import BayeslinError
from bayeslin.io.columns import Kind
from bayeslin.io.values import days

POINT, COMMA, BOOLEAN = ".", ",", "true/false"
DATES = (
    *(mark.join(["%Y", "%m", "%d"]) for mark in "-/."),
    *(mark.join(["%d", "%m", year]) for mark in "-/." for year in ("%Y", "%y")),
    *(mark.join(["%m", "%d", year]) for mark in "-/." for year in ("%Y", "%y")),
    *("%y-%m-%d", "%d %B %Y", "%d-%B-%Y", "%d-%B-%y", "%d%B%Y", "%B %d, %Y", "%B %d %Y"),
)
TIMES = ("", " %H:%M:%S%.f", " %H:%M", " %H:%M:%S%.f%#z", " %H:%M%#z", " %I:%M:%S %p", " %I:%M %p")

_MARKS = re.compile(
    r"n\.?/?a\.?|<na>|-?nan|nat|null|none|missing|\\n|[?.*–—-]+"
    r"|#(n/a|div/0!|value!|ref!|name\?|num!|null!)",
    re.IGNORECASE,
)
_SPACERS = " '’\u00a0\u202f\u2009"
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_FIELDS = {"%Y": r"\d{4}", "%y": r"\d\d", "%m": r"\d\d?", "%d": r"\d\d?", "%B": _MONTH}


def is_mark(word: str) -> bool:
    """Whether a word is one of the usual ways to write that a number is missing."""
    return _MARKS.fullmatch(word) is not None


def kind_of(spelling: str) -> Kind:
    return "number" if spelling in (POINT, COMMA) else "boolean" if spelling == BOOLEAN else "date"


@cache
def pattern(spelling: str) -> re.Pattern[str]:
    return re.compile(_expression(spelling), re.IGNORECASE)


def _expression(spelling: str) -> str:
    if spelling == BOOLEAN:
        return "true|false"
    if kind_of(spelling) == "date":
        # 1.2.10 is a version or a section, and 01.02.10 a date.
        fields = _FIELDS | ({"%m": r"\d\d", "%d": r"\d\d"} if spelling.endswith(".%y") else {})
        parts = re.findall("%[-.#:]?.|.", spelling)
        date = "".join(fields.get(p, ".+?") if p[0] == "%" else re.escape(p) for p in parts)
        return date + r"(?:[T ]\d\d?:.*)?"
    group = f"[{POINT if spelling == COMMA else COMMA}{_SPACERS}]"
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+)"
    digits = f"(?:{whole}(?:[{spelling}][0-9]*)?|[{spelling}][0-9]+)"
    return f"[-+−]?(?:{digits}(?:e[-+]?[0-9]+)?|inf|infinity)"


@cache
def quantity() -> re.Pattern[str]:
    """What a reader would take for a number or a date, even as $5, 5%, (5) or <5."""
    number = f"(?:{_expression(POINT)}|{_expression(COMMA)})"
    dressed = rf"[-(<>]?[$€£¥]?\s?{number}\s?[%€)-]?"
    dates = "|".join(map(_expression, DATES))
    return re.compile(rf"(?=\D{{0,10}}\d)(?:{dressed}|{dates})", re.IGNORECASE)


def parse(words: Any, spelling: str) -> Array:
    """A Polars column of strings as floats, with NaN for each one that is not so spelt."""
    if spelling == BOOLEAN:
        lower = words.str.strip_chars().str.to_lowercase()
        return np.array(lower.replace_strict({"true": 1.0, "false": 0.0}, default=np.nan), float)
    return _numbers(words, spelling) if kind_of(spelling) == "number" else _dates(words, spelling)


def _numbers(words: Any, decimal: str) -> Array:
    plain = words
    if decimal == COMMA:
        plain = words.str.replace(POINT, "!", literal=True).str.replace(COMMA, POINT, literal=True)
    numbers = plain.cast(float, strict=False)
    if numbers.null_count() > words.null_count():
        rows = (numbers.is_null() & words.is_not_null()).arg_true()
        rest = words.gather(rows).str.strip_chars()
        valid = rest.str.contains(f"(?i)^{_expression(decimal)}$")
        grouping = [*_SPACERS, POINT if decimal == COMMA else COMMA]
        bare = rest.str.replace_many({"−": "-", decimal: POINT} | dict.fromkeys(grouping, ""))
        numbers = numbers.scatter(rows, bare.cast(float, strict=False).set(~valid, None))
    return np.asarray(numbers.to_numpy())


def _dates(words: Any, date_format: str) -> Array:
    import polars as pl

    values = np.full(len(words), np.nan)
    words = words.str.strip_chars()
    # The pattern stops %Y from reading a two-digit year as one in the first century.
    shaped = words.str.contains(f"(?i)^{_expression(date_format)}$").fill_null(False)
    rows = np.flatnonzero(shaped.to_numpy())
    timed = re.search("%[HIRTXcs+]", date_format)
    if not timed:
        words = words.str.replace(r"T(\d)", " $1").str.replace(" ?(Z|UTC)$", "")
    for time in [""] if timed else TIMES:
        if not len(rows):
            break
        full = date_format.replace(".%f", "%.f") + time
        try:
            moments = words.gather(rows).str.to_datetime(full, time_unit="us", strict=False)
        except pl.exceptions.PolarsError as error:
            raise BayeslinError(f"The date format {date_format!r} is not valid: {error}") from None
        values[rows] = days(moments.to_numpy())
        rows = rows[np.isnan(values[rows])]
    return values
