"""Errors that a user can mend, and the warning for numbers that should not be trusted."""

import difflib
import importlib
import os
import warnings
from collections.abc import Collection, Iterable
from types import ModuleType


class BayeslinError(ValueError):
    """Something in the input that the user can mend. The message says what and how."""


class BayeslinWarning(UserWarning):
    """A reported number is undefined or should not be trusted."""


def warn(message: str) -> None:
    """Warn at the line of the user's program that called into the package."""
    warnings.warn(message, BayeslinWarning, skip_file_prefixes=(os.path.dirname(__file__),))


def listed(names: Iterable[object], most: int = 8) -> str:
    """Names as a phrase, cut short when there are many."""
    items = [str(name) for name in names]
    if len(items) > most:
        return f"{', '.join(items[:most])} and {len(items) - most:,} more"
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def counted(number: float, noun: str) -> str:
    """A number with its noun, as in "1 row" and "1,200 rows"."""
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"


def unknown(what: str, name: str, known: Iterable[str]) -> BayeslinError:
    """The error for a misspelt name, pointing to the nearest known one."""
    by_case = {candidate.casefold(): candidate for candidate in known}
    alike = [each for each in by_case if each[:1] == name.casefold()[:1]]
    nearest = difflib.get_close_matches(name.casefold(), by_case, n=1, cutoff=0.75)
    nearest = nearest or difflib.get_close_matches(name.casefold(), alike, n=1, cutoff=0.65)
    if nearest:
        return BayeslinError(f"There is no {what} {name!r}. Did you mean {by_case[nearest[0]]!r}?")
    choices = listed(map(repr, by_case.values()), 12) or "none"
    return BayeslinError(f"There is no {what} {name!r}. The choices are {choices}.")


def require_choice(option: str, value: object, choices: Collection[object]) -> None:
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        raise BayeslinError(
            f"{option}={value!r} is not known. Use one of {', '.join(map(repr, choices))}."
        )


def require_whole(option: str, value: object, least: int, most: int | None = None) -> int:
    whole = value.__index__() if hasattr(value, "__index__") else None
    if whole is None or isinstance(value, bool) or whole < least or whole > (most or whole):
        span = f"from {least} to {most:,}" if most else f"of at least {least}"
        raise BayeslinError(f"{option} must be a whole number {span}, not {value!r}.")
    return int(whole)


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise BayeslinError(
            f"{purpose} needs the {extra!r} extra, which is not installed. "
            f'In the same environment, run: pip install "bayeslin[{extra}]"'
        ) from error
