"""Wilkinson's notation: from `y ~ a * b` to a response and a list of terms."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise

from bayeslin.design import limits
from bayeslin.design.formula.contrasts import Categorical
from bayeslin.design.formula.expressions import (
    Call,
    Expression,
    Lagged,
    Learned,
    Variable,
    column,
    parse_expression,
    variables,
    walk,
)
from bayeslin.design.formula.tokens import Token, tokenize
from bayeslin.errors import BayeslinError
from bayeslin.io.columns import Use

type Term = tuple[Expression, ...]
type _Terms = dict[frozenset[str], Term]  # ordered, and a:b is b:a


def term_label(term: Term) -> str:
    return ":".join(factor.label for factor in term)


@dataclass(frozen=True, eq=False)
class GroupTerm:
    """(terms | names), or with `||` if the effects are not `correlated`."""

    formula: Formula
    names: tuple[str, ...]
    correlated: bool


@dataclass(frozen=True, eq=False)
class Formula:
    text: str
    dot: tuple[str, ...]  # the columns that `.` stands for
    response: Expression | None
    terms: tuple[Term, ...]
    offsets: tuple[Expression, ...]
    intercept: bool
    mentioned: tuple[str, ...]  # every column named, even in a term that is taken away
    has_dot: bool = False
    absorbed: tuple[tuple[str, ...], ...] = ()  # the columns of each factor after `|`

    groups: tuple[GroupTerm, ...] = ()

    @cached_property
    def grouping_columns(self) -> list[str]:
        terms = (*self.absorbed, *(term.names for term in self.groups))
        return list(dict.fromkeys(name for term in terms for name in term))

    @cached_property
    def varying(self) -> list[Expression]:
        """What has a slope for each level of some group."""
        return [item for term in self.groups for item in term.formula.expressions]

    @cached_property
    def lags(self) -> list[Lagged]:
        nodes = (
            node for expression in (*self.expressions, *self.varying) for node in walk(expression)
        )
        return list({node.name: node for node in nodes if isinstance(node, Lagged)}.values())

    @cached_property
    def factors(self) -> dict[str, Expression]:
        return {factor.label: factor for term in self.terms for factor in term}

    @cached_property
    def expressions(self) -> list[Expression]:
        return [*filter(None, [self.response]), *self.factors.values(), *self.offsets]

    @cached_property
    def predictors(self) -> list[str]:
        return variables(*self.factors.values(), *self.offsets)

    @cached_property
    def columns(self) -> list[str]:
        return list(
            dict.fromkeys([*variables(*self.expressions, *self.varying), *self.grouping_columns])
        )

    @cached_property
    def _appearances(self) -> list[tuple[str, Use]]:
        """Each time that a column appears, and what is wanted of it there."""

        def within(node: Expression, use: Use) -> Iterator[tuple[str, Use]]:
            if isinstance(node, Variable):
                yield node.of if isinstance(node, Lagged) else node.name, use
            elif isinstance(node, Learned):
                is_factor = isinstance(node.transform, Categorical) and isinstance(
                    node.argument, Variable
                )
                yield from within(node.argument, "label" if is_factor else use)
            elif isinstance(node, Call):
                use = (
                    "number"
                    if node.function == "number"
                    else "any"
                    if node.function in ("==", "!=")
                    else use
                )
                for argument in node.arguments:
                    yield from within(argument, use)

        uses: list[Use] = ["numeric" if e is self.response else "any" for e in self.expressions]
        found = [
            each for pair in zip(self.expressions, uses, strict=True) for each in within(*pair)
        ]
        found += [each for item in self.varying for each in within(item, "any")]
        return [*found, *((name, "label") for name in self.grouping_columns)]

    @cached_property
    def numbered_and_bare(self) -> list[str]:
        """Columns that appear both inside number() and as they are."""
        found = set(self._appearances)
        return [name for name in self.columns if {(name, "number"), (name, "any")} <= found]


def column_uses(formulas: Iterable[Formula]) -> dict[str, Use]:
    """A column is read in one way, the most numeric that any of its appearances asks for."""
    uses: dict[str, Use] = {}
    for name, use in (found for formula in formulas for found in formula._appearances):
        uses[name] = max(uses.get(name, use), use, key=("label", "numeric", "any", "number").index)
    return uses


@lru_cache(maxsize=256)
def parse_formula(text: str, dot: tuple[str, ...] = ()) -> Formula:
    tokens = tokenize(text)
    tilde = Token("sign", "~")
    if tilde not in tokens:
        raise BayeslinError(f"The formula {text!r} has no '~'. Write it as: response ~ terms.")
    split = tokens.index(tilde)
    response = _response(tokens[:split])
    right, absorbed = _split_at_bar(tokens[split + 1 :])
    right, groups = _take_group_terms(right)
    parser = _Parser(right, dot)
    terms = sorted(parser.whole().values(), key=len)
    offsets = [term[0] for term in terms if len(term) == 1 and _is_offset(term[0])]
    terms = [term for term in terms if not (len(term) == 1 and _is_offset(term[0]))]
    for term in [*terms, *filter(all, [(response,)])]:
        if any(_is_offset(node) for factor in term if factor for node in walk(factor)):
            raise BayeslinError("offset() must stand alone on the right, as in y ~ x + offset(z).")
    if response is not None and (response,) in terms:
        raise BayeslinError(f"{response.label} is on both sides of the formula. Take it off one.")
    nodes = (node for item in filter(None, [response, *parser.mentioned]) for node in walk(item))
    named = [getattr(node, "of", node.name) for node in nodes if isinstance(node, Variable)]
    named += [name for term in groups for name in (*term.formula.mentioned, *term.names)]
    mentioned = dict.fromkeys([*named, *(name for term in absorbed for name in term)])
    return Formula(
        text=text.strip(),
        dot=dot,
        response=response,
        terms=tuple(terms),
        offsets=tuple(offsets),
        intercept=parser.intercept and not absorbed,
        mentioned=tuple(mentioned),
        has_dot=parser.has_dot,
        absorbed=absorbed,
        groups=groups,
    )


def _split_at_bar(tokens: Sequence[Token]) -> tuple[Sequence[Token], tuple[tuple[str, ...], ...]]:
    """The terms before a `|` outside all brackets, and the columns of each factor after it."""
    if not (bars := _bars(tokens)):
        return tokens, ()
    if len(bars) > 1 or any(token.text == "~" for token in tokens):
        raise BayeslinError("A formula takes one '|' and one '~', as in y ~ x | unit + year.")
    return tokens[: bars[0]], _groupings(tokens[bars[0] + 1 :])


def _depths(tokens: Sequence[Token]) -> list[int]:
    return list(accumulate((token.text == "(") - (token.text == ")") for token in tokens))


def _bars(tokens: Sequence[Token]) -> list[int]:
    return [i for i, depth in enumerate(_depths(tokens)) if not depth and tokens[i].text == "|"]


def _take_group_terms(tokens: Sequence[Token]) -> tuple[Sequence[Token], tuple[GroupTerm, ...]]:
    """The tokens without any terms such as (1 + x | g), and those terms."""
    if Token("sign", "|") not in tokens:
        return tokens, ()
    depths, kept, groups = _depths(tokens), list[Token](), list[GroupTerm]()
    signs = [i for i, token in enumerate(tokens) if not depths[i] and token.text in ("+", "-")]
    for before, end in pairwise([-1, *signs, len(tokens)]):
        part, is_added = tokens[before + 1 : end], before < 0 or tokens[before].text == "+"
        is_bracket = part and part[0].text == "(" and all(depths[before + 1 : end - 1])
        if not (is_added and is_bracket and (bars := _bars(inner := part[1:-1]))):
            kept += tokens[max(before, 0) : end]
            continue
        formula = parse_formula("~ " + " ".join(token.text for token in inner[: bars[0]]))
        is_plain = not (formula.offsets or formula.has_dot or formula.groups)
        if bars[-1] > bars[0] + 1 or not is_plain or not (formula.terms or formula.intercept):
            raise BayeslinError("A group term is written as (1 | g), (1 + x | g) or (x || g).")
        for names in _groupings(inner[bars[-1] + 1 :]):
            groups.append(GroupTerm(formula, names, len(bars) == 1))
    return kept or [Token("number", "1")], tuple(groups)


def _groupings(tokens: Sequence[Token]) -> tuple[tuple[str, ...], ...]:
    """The columns of each factor after a `|`."""
    # fixest writes firm:year as firm^year.
    after = [Token("sign", ":") if token.text == "**" else token for token in tokens]
    parser, absorbed = _Parser(after, ()), []
    for term in parser.whole().values():
        bare = [f.argument if _is_plain_factor(f) else f for f in term]  # type: ignore[union-attr]
        if any(type(factor) is not Variable for factor in bare):
            raise BayeslinError(
                f"After '|' come columns, such as unit or firm:year, and not {term_label(term)}. "
                "Compute it as a column of the data."
            )
        absorbed.append(tuple(variables(*bare)))
    if parser.has_dot:
        raise BayeslinError("After '|', name each column that makes the groups.")
    return tuple(dict.fromkeys(absorbed))


def _is_plain_factor(factor: Expression) -> bool:
    return isinstance(factor, Learned) and factor.transform == Categorical()


def _is_offset(expression: Expression) -> bool:
    return isinstance(expression, Call) and expression.function == "offset"


def _response(tokens: Sequence[Token]) -> Expression | None:
    if not tokens:
        return None
    parser = _Parser(tokens, ())
    response = parser.factor() if tokens[0].kind in ("name", "quoted") else None
    if response is None or parser.peek():
        raise BayeslinError(
            "The left of '~' must be one column or one function of columns. Put arithmetic in "
            "I(), as in I(y / n), and a name that has spaces or signs in backticks."
        )
    return response


def _keyed(terms: Iterable[Term]) -> _Terms:
    keyed: _Terms = {}
    for term in terms:
        if len(term) > limits.INTERACTION_ORDER:
            raise BayeslinError(
                f"{term_label(term)} joins {len(term)} factors and the limit is "
                f"{limits.INTERACTION_ORDER}. For all pairs, write (a + b + c)**2."
            )
        keyed.setdefault(frozenset(factor.label for factor in term), term)
    return keyed


def _interact(left: _Terms, right: _Terms) -> _Terms:
    if len(left) * len(right) > 5 * limits.COLUMNS:
        raise BayeslinError(
            f"Crossing {len(left):,} terms with {len(right):,} passes the limit of "
            f"{limits.COLUMNS:,} columns. Name the interactions that are needed."
        )
    if len(left) == 1 and left.keys() == right.keys():
        label = term_label(*left.values())
        raise BayeslinError(
            f"{label} crossed with itself is just {label}. For a power, write I({label}**2)."
        )
    pairs = (a + b for a in left.values() for b in right.values())
    return _keyed(tuple({factor.label: factor for factor in pair}.values()) for pair in pairs)


class _Parser:
    """Recursive descent. From loosest to tightest: + and -, * and /, :, **."""

    def __init__(self, tokens: Sequence[Token], dot: tuple[str, ...]) -> None:
        self._tokens = list(reversed(tokens))
        self._dot = dot
        self.intercept = True
        self.has_dot = False
        self.mentioned: list[Expression] = []

    def peek(self) -> str:
        return self._tokens[-1].text if self._tokens else ""

    def _take(self, *texts: str) -> str:
        return self._tokens.pop().text if self.peek() in texts else ""

    def _unexpected(self) -> BayeslinError:
        if not self._tokens:
            return BayeslinError(
                "The formula ends where a term is expected. For none, write y ~ 1."
            )
        if "|" in [token.text for token in self._tokens[-2:]]:
            return BayeslinError(
                "A group term is added whole to the others, as in y ~ x + (1 + x | g)."
            )
        return BayeslinError(
            f"The formula has {self.peek()!r} where it cannot be. Join terms with +, put "
            "arithmetic in I(), and put a name that has spaces or signs in backticks."
        )

    def whole(self) -> _Terms:
        terms = self._sum(outermost=True)
        if self._tokens:
            raise self._unexpected()
        return terms

    def _sum(self, outermost: bool = False) -> _Terms:
        terms: _Terms = {}
        sign = self._take("+", "-") or "+"
        while sign:
            if sign == "+" and self._take("-"):
                sign = "-"
            if outermost and (number := self._take("0", "1")):
                self.intercept = (number == "1") == (sign == "+")
            elif sign == "+":
                terms |= {key: term for key, term in self._product().items() if key not in terms}
            else:
                self._remove(terms, self._product())
            sign = self._take("+", "-")
        return terms

    def _remove(self, terms: _Terms, unwanted: _Terms) -> None:
        removed = [terms.pop(key) for key in unwanted if key in terms]
        if unwanted and not removed and not self.has_dot:
            label = term_label(next(iter(unwanted.values())))
            raise BayeslinError(
                f"'- {label}' takes away a term that is not in the model. For a difference, write "
                "I(a - b); for a name with a hyphen, use backticks."
            )

    def _product(self) -> _Terms:
        terms = self._interaction()
        while sign := self._take("*", "/"):
            right = self._interaction()
            if sign == "*":
                terms = _keyed(
                    [*terms.values(), *right.values(), *_interact(terms, right).values()]
                )
            else:
                outer = tuple(dict.fromkeys(f for term in terms.values() for f in term))
                terms = _keyed([*terms.values(), *_interact(_keyed([outer]), right).values()])
        return terms

    def _interaction(self) -> _Terms:
        terms = self._power()
        while self._take(":"):
            terms = _interact(terms, self._power())
        return terms

    def _power(self) -> _Terms:
        terms = base = self._atom()
        if self._take("**"):
            order = self._tokens.pop().text if self._tokens else ""
            if len(base) == 1 and not self.has_dot:
                label = term_label(*base.values())
                raise BayeslinError(
                    f"Outside I(), {label}**{order} crosses {label} with itself and adds nothing. "
                    f"For a power, write I({label}**{order})."
                )
            if not order.isdecimal() or not float(order):
                raise BayeslinError("(a + b)**k needs a whole k. For a power, write I((a + b)**k).")
            for _ in range(int(min(float(order), len(base))) - 1):
                terms = _keyed([*terms.values(), *_interact(terms, base).values()])
        return terms

    def _atom(self) -> _Terms:
        if self._take("."):
            self.has_dot = True
            return _keyed((column(name),) for name in self._dot)
        if self._take("("):
            terms = self._sum()
            if not self._take(")"):
                raise self._unexpected()
            return terms
        return _keyed([(self.factor(),)])

    def factor(self) -> Expression:
        if not self._tokens or self._tokens[-1].kind not in ("name", "quoted"):
            raise self._unexpected()
        tokens, depth = [self._tokens.pop()], 0
        while self._tokens and (depth or (self.peek() == "(" and len(tokens) == 1)):
            depth += (self.peek() == "(") - (self.peek() == ")")
            tokens.append(self._tokens.pop())
        factor = parse_expression(tokens) if len(tokens) > 1 else column(tokens[0].name)
        if not variables(factor):
            raise BayeslinError(f"{factor.label} uses no column. For a constant, write 1.")
        self.mentioned.append(factor)
        return factor
