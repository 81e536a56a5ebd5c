"""How to read a file, for the cases that its contents do not settle."""

import codecs
import os
from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY, dataclass

from bayeslin.errors import BayeslinError, require_choice, require_whole

type Location = str | os.PathLike[str]


@dataclass(frozen=True)
class File:
    """A path, glob, folder, list of paths or "-" (standard input), with options for reading it.

    sep: the character between fields.
    decimal: the decimal mark, "." or ",". The other one may then group thousands.
    na: values that mean missing, beside the usual marks.
    encoding: the text encoding, if it is not UTF-8.
    sheet: a workbook's sheet, by name or by number from 1.
    date_format: how dates are written, such as "%d/%m/%Y".
    skip: lines (in a workbook, rows) to leave out, by number from 1, such as a row of units.
    header: False if no line names the columns, which are then called V1, V2 and so on.
    """

    path: Location | Sequence[Location]
    _: KW_ONLY
    sep: str | None = None
    decimal: str | None = None
    na: Collection[str] = ()
    encoding: str | None = None
    sheet: str | int | None = None
    date_format: str | None = None
    skip: Collection[int] = ()
    header: bool = True

    def __post_init__(self) -> None:
        sep = "\t" if self.sep in ("tab", r"\t") else self.sep
        if sep is not None and (len(str(sep).encode()) != 1 or sep in ('"', "\n", "\r")):
            raise BayeslinError(f"{option('sep')} takes one character or 'tab', not {sep!r}.")
        require_choice("header", self.header, (True, False))
        if self.decimal is not None:
            require_choice("decimal", self.decimal, (".", ","))
        if self.date_format is not None and "%" not in self.date_format:
            raise BayeslinError(
                f"A date format is written with % codes, as in {option('date_format', '%d/%m/%Y')}."
            )
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise BayeslinError(
                f"The encoding {self.encoding!r} is not known. Use a name from Python's codecs."
            ) from None
        lines = tuple(require_whole("skip", line, 1) for line in _several(self.skip))
        object.__setattr__(self, "sep", sep)
        object.__setattr__(self, "na", tuple(str(mark).strip() for mark in _several(self.na)))
        object.__setattr__(self, "skip", lines)


def _several(given: object) -> Collection[object]:
    if given is None:
        return ()
    return given if isinstance(given, Collection) and not isinstance(given, str) else [given]


def option(name: str, value: object = None) -> str:
    """An option as it is written on the command line and in Python, for messages."""
    flag = f"--{name.replace('_', '-')}"
    if value is False:
        return f"--no-{name} (in Python, bl.File(path, {name}=False))"
    if value is None:
        return f"{flag} (in Python, bl.File(path, {name}=...))"
    return f"{flag} {value!r} (in Python, bl.File(path, {name}={value!r}))"
