"""Which of the differences that a fit estimates are worth telling, and in what order."""

from collections import Counter
from dataclasses import replace

import numpy as np

from bayeslin.design.formula.expressions import variables
from bayeslin.design.model_spec import Design
from bayeslin.reporting.findings.averaging import Averager
from bayeslin.reporting.findings.reading import Claim
from bayeslin.reporting.findings.terms import is_interaction, long_products

MOST_FINDINGS = 8
MOST_SPLITS = 2  # interactions that are also told level by level
MOST_PAIRS = 6  # as in four factors
MOST_AVERAGES = 4  # each of which takes a pass over the rows


def claims_of(reader: Averager, focus: str | None) -> tuple[list[Claim], list[str]]:
    """From coefficients where those can be read alone, and else from averages over the rows.

    Also the columns that needed such an average.
    """
    design, found = reader.regression.design, reader.coefficients()
    found += [claim for each in long_products(design) for claim in reader.event(each)]
    found = [claim for claim in found if focus in (None, *claim.columns)]
    names = list[str]()
    if not design.array_names:
        found = _with_parts(reader, [*found, *_other_pairs(reader, found, focus)], focus)
        names = [name for name in _untold(design, found, focus) if focus in (None, name)]
        names = sorted(names, key=lambda name: -reader.uses[name])[:MOST_AVERAGES]
        # Effects of opposite signs may average to nothing, which would hide the finding.
        varying = {
            n for c in found if c.of and c.is_clear for n in c.columns if reader.uses[n] <= 2
        }
        averages = (claim for name in names for claim in reader.averages(name))
        found += [c for c in averages if c.is_clear or c.columns[0] not in varying - {focus}]
    return [claim for claim in found if np.isfinite([claim.value, claim.upper]).all()], names


def _untold(design: Design, found: list[Claim], focus: str | None) -> list[str]:
    """The columns that have an effect of their own, which no claim has stated."""
    told = {name for claim in found if not claim.of for name in claim.columns}
    own = [term[0] for term in design.formula.terms if len(term) == 1]
    for each in () if design.absorption else design.products:
        # In g/x and 0 + a:b, such a factor only says where the coefficients hold.
        if whole := [p.factor for p in each.pieces if p.coding and not p.reduced]:
            told -= set(variables(*whole))
            own += [piece.factor for piece in each.pieces]
    told |= {part.columns[0] for claim in found for part in claim.parts.values()} - {focus}
    told |= {lag.name for lag in design.formula.lags}
    return [name for name in variables(*own) if name not in told]


def columns_told(design: Design, claims: list[Claim]) -> list[set[str]]:
    """The columns of each claim, and of each product that is told by its range."""
    return [set(c.columns) for c in claims] + [set(p.columns) for p in long_products(design)]


def _other_pairs(reader: Averager, found: list[Claim], focus: str | None) -> list[Claim]:
    """The interactions of two columns that no coefficient has stated."""
    design = reader.regression.design
    if design.formula.lags:  # a column and its lags are told together, under one name
        return []
    told = columns_told(design, found)
    pairs = {
        frozenset(own := variables(*t)): tuple(own)
        for t in design.formula.terms
        if is_interaction(t)
    }
    wanted = [
        p for p in pairs.values() if len(p) == 2 and focus in (None, *p) and set(p) not in told
    ]
    return list(filter(None, map(reader.interaction, wanted[:MOST_PAIRS])))


def _with_parts(reader: Averager, found: list[Claim], focus: str | None) -> list[Claim]:
    """The strongest interactions gain the effects that they compare, if clear or of the focus."""
    wanted = [c for c in found if c.of and len(c.columns) == 2 and (focus or c.is_clear)]
    firsts = {claim.columns: claim for claim in sorted(wanted, key=lambda claim: claim.strength)}
    chosen = sorted(firsts.values(), key=lambda claim: -claim.strength)[:MOST_SPLITS]
    return [replace(c, parts=reader.split(c, focus)) if c in chosen else c for c in found]


def chosen(claims: list[Claim]) -> list[Claim]:
    """The clearest claim about each set of columns is taken before a second about any.

    Clear interactions are told first, since they qualify all the rest, and unclear ones last.
    """
    seen, ranks = Counter[tuple[str, ...]](), list[tuple[bool, bool, int, Claim]]()
    for claim in sorted(claims, key=lambda claim: -claim.strength):
        is_first = not seen[claim.columns]
        leads = claim.of and (claim.parts or (is_first and claim.is_clear))
        ranks.append((not leads, not is_first, len(ranks), claim))
        seen[claim.columns] += 1
    taken = [rank[-1] for rank in sorted(ranks)[:MOST_FINDINGS]]
    return sorted(taken, key=lambda c: (bool(c.of) * (-1 if c.is_clear else 1), claims.index(c)))
