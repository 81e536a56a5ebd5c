"""What each level of a factor adds to a prediction, whether it is absorbed or a group term."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayeslin.analysis.hypotheses import functions_of
from bayeslin.analysis.regression import AnyRegression
from bayeslin.arrays import Array
from bayeslin.design.absorption import Absorption
from bayeslin.design.group_terms import GroupFactor
from bayeslin.design.grouping import Grouping
from bayeslin.design.matrix import Matrix
from bayeslin.design.model_spec import Design
from bayeslin.errors import BayeslinError, listed, unknown
from bayeslin.moments.inference import Estimates, Noise
from bayeslin.moments.linear_functions import LinearFunctions


def group_effects(
    regression: AnyRegression, name: str | None, level: float
) -> tuple[Grouping, dict[str, Estimates]]:
    """For each column that varies by the factor, a value for each level in `Grouping.order`."""
    absorption, dependence = regression.design.absorption, regression.inference.dependence
    factors = dependence.factors if dependence else ()
    groupings = absorption.groupings if absorption else [factor.grouping for factor in factors]
    if not groupings:
        raise BayeslinError(
            "The model has no groups. They are written as y ~ x + (1 | g), or y ~ x | g."
        )
    by_name = {grouping.name: f for f, grouping in enumerate(groupings)}
    name = groupings[0].name if name is None and len(groupings) == 1 else name
    if name is None:
        raise BayeslinError(f"Name one of the groupings, {listed(g.name for g in groupings)}.")
    if (known := Design.spelling(name, by_name)) is None:
        raise unknown("grouping", str(name), [each.name for each in groupings])
    f = by_name[known]
    if absorption:
        return groupings[f], {"Intercept": _absorbed(regression, absorption, f, level)}
    each = zip(factors[f].columns, factors[f].to_raw, strict=True)
    return groupings[f], {column: _varying(regression, factors, f, z, level) for column, z in each}


def _varying(
    regression: AnyRegression, factors: Sequence[GroupFactor], f: int, z: Array, level: float
) -> Estimates:
    """The prediction for rows that have these standard columns in factor f, and nothing else."""
    basis, codes, levels = regression.basis, factors[f].grouping.order, list[Array]()
    for g, factor in enumerate(factors):
        own = z if g == f else np.zeros(len(factor.columns))
        levels += [codes * (g == f), np.repeat(own[:, None], len(codes), axis=1)]
    nothing = LinearFunctions(basis, Matrix.dense(np.zeros((len(basis.whitener), len(codes)))))
    value, lower, upper, *_ = regression.inference.predict(nothing, Noise(1.0, None, levels), level)
    return Estimates(value, regression.inference.effect_errors(levels), lower, upper)


def _absorbed(regression: AnyRegression, absorption: Absorption, f: int, level: float) -> Estimates:
    """α = (y's coefficients on the dummies) − (X's)·w, in the order of `Grouping.order`.

    Effects of several factors are determined only up to constants. So the first factor holds the
    constant, and the first level of each other is 0, within each connected set of levels.
    """
    basis, inference = regression.basis, regression.inference
    grouping, crossing = absorption.groupings[f], absorption.crossing
    maps = [each[grouping.order] for each in _normalisation(absorption)[f]]
    fitted = sum(each @ table for each, table in zip(maps, absorption.coefficients, strict=True))
    fitted += np.asarray(absorption.shift)[1:] * (not f)
    weights = -fitted[:, :-1]
    weights[:, inference.dropped] = 0  # a column that is left out leaves its part to the effects
    functions = functions_of(regression, np.pad(weights, [(0, 0), (0, 1)]))
    slopes = regression.estimate(functions, level)
    se, lower, upper = np.full((3, grouping.count), np.nan)
    if crossing.has_leverage and inference.se_kind == "classical":
        variance = crossing.variance(maps) * absorption.weight_unit
        noise = inference.predictive_variance(functions) - slopes.se**2
        se = np.sqrt(slopes.se**2 + noise * basis.mean_weight * variance)
        own = Noise(1 / np.maximum(variance, 1e-300))
        lower, upper = regression.predict(functions, own, level)[3:]
        is_free = np.abs(sum(each @ null for each, null in zip(maps, crossing.null, strict=True)))
        se, lower, upper = np.where((is_free > 1e-5) | (variance <= 0), np.nan, [se, lower, upper])
    of_y = fitted[:, -1]
    return Estimates(slopes.value + of_y, se, lower + of_y, upper + of_y)


def _normalisation(absorption: Absorption) -> list[list[Any]]:
    """Sparse matrices P, such that factor f's effects are Σ P[f][g]·(any solution's for g)."""
    from scipy.sparse import csr_array, eye_array

    crossing, groupings = absorption.crossing, absorption.groupings
    sizes, main = [each.count for each in groupings], crossing.main
    maps = [
        [eye_array(m, format="csr") if f == g else csr_array((m, n)) for g, n in enumerate(sizes)]
        for f, m in enumerate(sizes)
    ]
    for f in sorted(crossing.spans, key=lambda f: f == 0):
        # Which component each level is in, for this factor and for the main one.
        sets = {f: crossing.components[f]}
        sets[main] = sets[f][crossing.pairs[list(crossing.spans).index(f)].argmax(axis=1)]
        giver, taker = (f, main) if f else (main, f)
        order = groupings[giver].order
        firsts: Array = order[np.unique(sets[giver][order], return_index=True)[1]]
        given, own = maps[giver], firsts[sets[giver]]
        maps[taker] = [a + b[firsts[sets[taker]]] for a, b in zip(maps[taker], given, strict=True)]
        maps[giver] = [each - each[own] for each in given]
    return maps
