"""Coefficients as a reader would name them, such as "Treatment: CBT vs Control × Weight"."""

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from bayeslin.design.formula.expressions import (
    Call,
    Constant,
    Expression,
    Learned,
    Variable,
    variables,
)
from bayeslin.design.formula.parser import term_label
from bayeslin.design.model_spec import Design
from bayeslin.design.products import Piece
from bayeslin.render.document import Bullets, Grid, Paragraph, Part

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
    return [*(design.array_names or ()), *own, *variables(*filter(None, [formula.response]))]


def outcome(design: Design, labels: Mapping[str, str]) -> str:
    response = design.formula.response
    if isinstance(response, Call):
        return labelled(response, labels)
    return labels.get(design.response, design.response)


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
        case Variable(label=label) if label in labels:
            return labels[label]
        case Call("I", (Call("**", (Variable() as base, Constant(float(power)))),)):
            if power.is_integer() and power > 1:
                return labelled(base, labels) + str(int(power)).translate(_RAISED)
    # Quoted text and functions' names are passed over.
    words = r"""'[^']*'|"[^"]*"|`([^`]*)`|([\w.]+)(?![\w.]*[(=])"""
    return re.sub(words, lambda m: labels.get(m[1] or m[2], m[0]), expression.label)


def renamed(parts: Iterable[Part], names: Mapping[str, str]) -> Iterator[Part]:
    """With these names down the side of any table, and in sentences in place of code."""
    code = sorted((name for name in names if re.search(r"[\[:(]", name)), key=len, reverse=True)
    pattern = re.compile(rf"(?<![\w:(])(?:{'|'.join(map(re.escape, code)) or '(?!)'})(?![\w\[])")

    def prose(text: str) -> str:
        return pattern.sub(lambda found: names[found[0]], text)

    for part in parts:
        match part:
            case Paragraph(text):
                yield Paragraph(prose(text))
            case Bullets(items):
                yield Bullets(list(map(prose, items)))
            case Grid(rows=rows):
                yield replace(part, rows=[[names.get(row[0], row[0]), *row[1:]] for row in rows])
            case _:
                yield part
