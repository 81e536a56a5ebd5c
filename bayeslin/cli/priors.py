"""Priors as they are typed on the command line."""

import ast
import re
from collections.abc import Sequence
from typing import Any

from bayeslin.bayesian import priors
from bayeslin.errors import BayeslinError, unknown

_FAMILIES = (
    *("Flat", "Normal", "StudentT", "Cauchy", "Laplace", "Horseshoe", "JZS", "R2"),
    *("Exponential", "HalfNormal", "HalfCauchy", "HalfStudentT"),
)
_NAMED = re.compile(r"(?:(?P<term>.+?)\s*=\s*)?(?:bl\.)?(?P<prior>\w+\([^()]*\))\s*")


def read_priors(texts: Sequence[str]) -> Any:
    if len(texts) == 1 and texts[0].isalpha():
        return texts[0]
    matches = [_NAMED.fullmatch(text.strip()) for text in texts]
    for text, match in zip(texts, matches, strict=True):
        if match is None:
            raise BayeslinError(f"Cannot read --priors {text!r}. Write it as 'x=Normal(0, 1)'.")
    return {match["term"] or "*": read_prior(match["prior"]) for match in matches if match}


def read_prior(text: str) -> Any:
    """The family is looked up and its arguments are literals, so nothing is run."""
    family, _, arguments = text.strip().removeprefix("bl.").partition("(")
    if family not in _FAMILIES:
        raise unknown("prior", family, _FAMILIES)
    try:
        call: Any = ast.parse(f"prior({arguments}", mode="eval").body
        values = [ast.literal_eval(value) for value in call.args]
        named = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
        return getattr(priors, family)(*values, **named)
    except BayeslinError:
        raise
    except SyntaxError, ValueError, TypeError, AttributeError:
        raise BayeslinError(
            f"Cannot read the prior {text!r}. Give it numbers, as in Normal(0, 1), "
            "StudentT(3, 0, 1, lower=0) or Exponential(mean=2)."
        ) from None
