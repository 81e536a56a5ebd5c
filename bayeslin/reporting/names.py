"""Coefficients as a reader would name them, such as "Treatment: CBT vs Control × Weight"."""

import re
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

from bayeslin.design.formula.expressions import (
    Call,
    Constant,
    Expression,
    Learned,
    Variable,
    variables,
    walk,
)
from bayeslin.design.formula.parser import parse_formula, term_label
from bayeslin.design.model_spec import Design
from bayeslin.design.products import Piece
from bayeslin.errors import BayeslinError, counted
from bayeslin.render.document import Grid, Part, reworded

_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


class Name(NamedTuple):
    coefficient: str
    term: str
    key: Hashable  # equal for coefficients of any models that make the same comparison
    text: str


def names_of(design: Design, labels: Mapping[str, str]) -> Iterator[Name]:
    """`labels` has a name for any columns."""
    if design.has_intercept:
        yield Name("Intercept", "Intercept", "Intercept", "Intercept")
    for name in design.array_names or ():
        yield Name(name, name, frozenset([name]), labels.get(name, name))
    for each in () if design.array_names else design.products:
        columns = product(*(list(_parts(piece, labels)) for piece in reversed(each.pieces)))
        for name, parts in zip(each.names(), columns, strict=True):
            keys, texts = zip(*reversed(parts), strict=True)
            yield Name(name, each.term, frozenset(keys), " × ".join(texts))


def _parts(piece: Piece, labels: Mapping[str, str]) -> Iterator[tuple[Hashable, str]]:
    factor, coding = piece.factor, piece.coding
    if coding is None:
        for name in piece.names():
            yield name, labelled(factor, labels) + name.removeprefix(factor.label)
        return
    factor = factor_of(factor)
    text, levels = labelled(factor, labels), list(map(level_text, coding.levels))
    if not piece.reduced:
        yield from (((factor.label, level), f"{text}: {level}") for level in levels)
    elif coding.scheme == "treatment":
        reference = levels.pop(coding.reference)
        for level in levels:
            yield (factor.label, level, reference), f"{text}: {level} vs {reference}"
    else:
        for suffix in coding.suffixes(True):
            yield (factor.label, coding.scheme, *levels, suffix), text + suffix


def factor_of(factor: Expression) -> Expression:
    """The g of C(g)."""
    is_wrapped = factor.label.startswith(("C(", "factor(", "relevel("))
    return factor.argument if is_wrapped and isinstance(factor, Learned) else factor


def columns_of(design: Design) -> list[str]:
    """All that can be given a label."""
    formula = design.formula
    own = [*formula.predictors, *formula.grouping_columns, design.response]
    own += [lag.of for lag in formula.lags]
    return [*(design.array_names or ()), *own, *variables(*filter(None, [formula.response]))]


def outcome(design: Design, labels: Mapping[str, str]) -> str:
    response = design.formula.response
    if isinstance(response, Call):
        return labelled(response, labels)
    return labels.get(design.response, design.response)


def spoken(design: Design, labels: Mapping[str, str]) -> dict[str, str]:
    """The labels, with words for each lag and difference, for use in sentences."""
    words, formula = dict(labels), design.formula
    for lag in formula.lags:
        words.setdefault(lag.label, f"{labels.get(lag.of, lag.of)} {_when(lag.steps)}")
        words.setdefault(lag.name, words[lag.label])
    for each in (node for item in formula.expressions for node in walk(item)):
        if isinstance(each, Call) and each.label.startswith(("diff(", "lag(diff(")):
            now, before = ([getattr(n, "steps", 0) for n in walk(a)] for a in each.arguments)
            steps = f"{max(before) - max(now)}-step ".removeprefix("1-step ")
            text = labelled(each.arguments[0], words)
            if each.label.startswith("lag(") and isinstance(each.arguments[0], Call):
                text += f" {_when(max(now, key=abs))}"
            words.setdefault(each.label, f"the {steps}change in {text}")
    return words


def _when(steps: int) -> str:
    return f"{counted(abs(steps), 'step')} {'earlier' if steps > 0 else 'later'}"


def labelled_terms(design: Design, labels: Mapping[str, str]) -> dict[str, str]:
    if design.array_names:
        return {name: labels.get(name, name) for name in design.terms}
    return {
        term_label(term): " × ".join(labelled(factor_of(factor), labels) for factor in term)
        for term in design.formula.terms
    }


def level_text(level: object) -> str:
    return str(int(level) if isinstance(level, float) and level.is_integer() else level)


def labelled(expression: Expression, labels: Mapping[str, str]) -> str:
    """An expression with its columns under their labels."""
    match expression:
        case _ if expression.label in labels:
            return labels[expression.label]
        case Call("I", (Call("**", (Variable() as base, Constant(float(power)))),)):
            if power.is_integer() and power > 1:
                return labelled(base, labels) + str(int(power)).translate(_RAISED)
    # Quoted text and functions' names are passed over.
    words = r"""'[^']*'|"[^"]*"|`([^`]*)`|([\w.]+)(?![\w.]*[(=])"""
    text = re.sub(r"^I\(([^()+-]*)\)$|^I(?=\()", r"\1", expression.label)
    return re.sub(words, lambda m: labels.get(m[1] or m[2], m[0]), text)


def shown_names(design: Design, labels: Mapping[str, str]) -> dict[str, str]:
    """The reader's name for each term and coefficient."""
    coefficients = {name.coefficient: name.text for name in names_of(design, labels)}
    nested = (":".join(term.names) for term in design.formula.groups)
    labels = {name: labelled_term(name, labels) for name in nested} | dict(labels)
    phrases = ("levels of {}", "with {} missing", "absorbing {}")
    said = {p.format(name): p.format(text) for name, text in labels.items() for p in phrases}
    return {**said, **labels, **labelled_terms(design, labels), **coefficients}


def labelled_term(term: str, labels: Mapping[str, str]) -> str:
    """A term that is known only by its text, as in an analysis of variance."""
    with suppress(BayeslinError):
        terms = parse_formula(f"~ {term}").terms
        if term not in labels and list(map(term_label, terms)) == [term]:
            return " × ".join(labelled(factor_of(factor), labels) for factor in terms[0])
    return labels.get(term, term)


def labelled_spread(name: str, labels: Mapping[str, str]) -> str:
    """A row such as "sd(x | g)", whose coefficients may be a factor's levels."""
    if not (found := re.fullmatch(r"(sd|cor)\((.*) \| (.*)\)", name)):
        return name
    each = [found[2]] if found[1] == "sd" else re.split(r", (?![^(\[]*[)\]])", found[2])
    texts = []
    for coefficient in each:
        term, _, level = coefficient.removesuffix("]").partition("[")
        texts.append(labelled_term(term, labels) + f": {level.removeprefix('T.')}" * bool(level))
    return f"{found[1]}({', '.join(texts)} | {labelled_term(found[3], labels)})"


def with_names(text: str, names: Mapping[str, str], subjects: Collection[str] = ()) -> str:
    """A plain name could be a word of the sentence, so it changes only if among the `subjects`."""
    held = [n for n in names if n in text and (n in subjects or re.search(r"[\[:( ]", n))]
    choices = "|".join(map(re.escape, sorted(held, key=len, reverse=True))) or "(?!)"
    return re.sub(rf"(?<![\w:(])(?:{choices})(?![\w\['])", lambda found: names[found[0]], text)


def renamed(parts: Iterable[Part], names: Mapping[str, str]) -> Iterator[Part]:
    """With these names down the side of any table, and in sentences in place of code."""
    for part in parts:
        if isinstance(part, Grid):
            each = [[names.get(t) or labelled_spread(t, names), *row] for t, *row in part.rows]
            part = replace(part, rows=each)
        yield reworded(part, partial(with_names, names=names))
