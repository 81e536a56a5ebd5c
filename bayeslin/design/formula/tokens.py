"""Split text into names, numbers, strings and signs."""

import re
from typing import NamedTuple

from bayeslin.design import limits
from bayeslin.errors import BayeslinError

_TOKEN = re.compile(
    r"""(?P<quoted>`(?:[^`]|``)+`)
      | (?P<string>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")
      | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
      | (?P<sign>\*\*|//|[<>=!]=|[-+*/:^~%&|<>=(),\[\].])
      | (?P<name>[^\s\x00-@\[-^`{-~][^\s\x00-\-/:-@\[-^`{-~]*)
      | (?P<other>\S)""",
    re.VERBOSE,
)


class Token(NamedTuple):
    kind: str
    text: str

    @property
    def name(self) -> str:
        """The column that this token names. Within backticks, two backticks stand for one."""
        return self.text[1:-1].replace("``", "`") if self.kind == "quoted" else self.text


def quote(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def tokenize(text: str) -> list[Token]:
    if len(text) > limits.FORMULA_LENGTH:
        raise BayeslinError(
            f"The formula has {len(text):,} characters and the limit is "
            f"{limits.FORMULA_LENGTH:,}. Write `y ~ .` to use every column."
        )
    tokens = [Token(str(match.lastgroup), match.group()) for match in _TOKEN.finditer(text)]
    depth = 0
    for kind, word in tokens:
        if kind == "other":
            raise BayeslinError(
                f"The {word} is never closed."
                if word in "`'\""
                else f"{word!r} has no meaning here. If it is part of a column's name, put the "
                "name in backticks."
            )
        depth += (word in ("(", "[")) - (word in (")", "]"))
        if depth > limits.NESTING:
            raise BayeslinError(f"Brackets are nested more than {limits.NESTING} deep, the limit.")
        if depth < 0:
            raise BayeslinError(f"A {word!r} closes a bracket that was never opened.")
    if depth:
        raise BayeslinError("A bracket is never closed.")
    return [Token("sign", "**") if token.text == "^" else token for token in tokens]
