"""Checks of the mean: its shape, its terms' overlap, and whether it has too many of them."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg.lapack import dtrtri
from scipy.special import stdtr

from bayeslin.analysis.checks.finding import CHANCE, Finding
from bayeslin.analysis.checks.sums import (
    MOST_CROSSED,
    ResidualSums,
    column_names,
    crossed_columns,
    curved_columns,
    projected_curves,
    residual_sums,
    strongest,
)
from bayeslin.analysis.regression import AnyRegression, Regression
from bayeslin.arrays import Array
from bayeslin.design.formula.expressions import variables
from bayeslin.design.formula.parser import term_label
from bayeslin.errors import listed
from bayeslin.least_squares.inference import LeastSquares
from bayeslin.least_squares.ridge import Ridge
from bayeslin.moments.basis import Basis
from bayeslin.render.numbers import number, percent


def _added_curves(basis: Basis, sums: Array, outside: Array) -> tuple[Array, Array]:
    """The share of RSS that each curve would remove, and its t with an allowance for unequal noise.

    `sums` are as `ResidualSums.curves`, and `outside` is each curve's squared length off the model.
    """
    total, with_residuals, noisy, noise = sums
    gain = with_residuals**2 / np.where(outside > 1e-7 * total, outside, np.inf) / basis.n
    gain = np.where(gain > 1e-20, np.minimum(gain, 1 - 1e-12), 0)
    unequal = noisy / noise * basis.total_weight / np.where(total > 0, total, np.inf)
    unequal = np.clip(unequal, 1, 1 + 3 * (1 - gain))  # a real bend also looks like unequal noise
    return gain, np.sqrt(gain / (1 - gain) * (basis.df_resid - 1) / unequal)


def _curves(basis: Basis, sums: ResidualSums) -> tuple[Array, Array]:
    """A curve that was not projected counts as wholly outside the model, which understates it."""
    inside, outside = sums.curves_by_z @ basis.whitener, sums.curves[0] - sums.absorbed
    outside[projected_curves((len(outside) - 3) // 2)] -= np.vecdot(inside, inside)
    return _added_curves(basis, sums.curves, outside)


def linearity(regression: AnyRegression, sums: ResidualSums) -> Finding:
    """Add one curve at a time, as in Ramsey's RESET. A product's gain is a lower bound."""
    basis, pairs = regression.basis, np.triu_indices(len(sums.products[0]), 1)
    mean, *of_pairs = (table[pairs] for table in sums.products)
    of_pairs.append(np.full(len(mean), sums.curves[3, 0]))
    crossed = _added_curves(
        basis, np.array(of_pairs), of_pairs[0] - mean**2 / basis.total_weight * basis.has_mean
    )
    gain, t = (
        np.append(own[1:], more) for own, more in zip(_curves(basis, sums), crossed, strict=True)
    )
    best, p = strongest(t / regression.inference.design_effect**0.5, basis.df_resid - 1)
    if t[2:].max(initial=0) > 0.9 * t[best]:  # a named column is the more useful answer
        best = 2 + int(t[2:].argmax())
    finding = partial(Finding, "linearity", size=float(gain[best]), p=p)
    names = column_names(regression, curved_columns(regression))
    columns = column_names(regression, crossed_columns(regression))
    if p >= CHANCE or gain[best] <= 0.01:
        if not gain.any():
            return finding(False, "Not tested, since the model leaves no bend to try.")
        which = f" of the first {MOST_CROSSED}" * (len(columns) > MOST_CROSSED)
        tried = f"the square and cube of each numeric column, and the product of each pair{which}"
        verdict = "that matters" if gain[best] <= 0.01 else "clearly beyond chance"
        return finding(False, f"No bend {verdict} was found, on trying {tried}.")
    share = f"{percent(round(gain[best], 3))} off the unexplained variance"
    biased = "Predictions are biased over parts of the range."
    if (pair := best - 2 - 2 * len(names)) >= 0:
        left, right = (columns[side[pair]] for side in pairs)
        terms = [_term_of(regression, name) for name in (left, right)]
        message = (
            f"The slope in {left} changes with {right}: their product would take at least {share}."
        )
        remedy = f"Add the interaction {':'.join(terms)}."
        return finding(True, f"{message} {biased}", remedy, subjects=(left, right))
    where = names[(best - 2) % len(names)] if best > 1 else "the fitted value"
    degree = 2 + (best == 1 or best >= 2 + len(names))
    curves = f"poly({where}, {degree}), bs({where}, df=4)" if best > 1 else "poly or bs in a column"
    return finding(
        True,
        f"The residuals curve with {where}: a bend would take {share}. {biased}",
        f"Try {curves}, a log or an interaction"
        + ("." if basis.absorbed_df else "; bl.select_degree chooses a degree."),
        subjects=(where,),
    )


def _term_of(regression: AnyRegression, name: str) -> str:
    design = regression.design
    column = design.column_of(design.names.index(name))
    return next(term for term, columns in design.terms.items() if column in columns)


def shared_trend(regression: AnyRegression, sums: ResidualSums) -> Finding:
    """Whether the fit is of one trend on another, in the rows' order, and little else.

    Either the fitted values wander and the residuals wander too, so that a unit root cannot be
    rejected in them (Engle and Granger), or the fitted values follow a line that beats them.
    """
    basis, finding = regression.basis, partial(Finding, "shared trend")
    r, level_r = sums.lagged[:2] / np.maximum([sums.powers[2], sums.spread[1, 0]], 1e-300)
    r += (sums.ends[:, 0] ** 2).sum() / 2 / sums.powers[2]  # as in Durbin and Watson's statistic
    level_r += (sums.ends[:, 1] ** 2).sum() / 2 / max(sums.spread[1, 0], 1e-300)
    gain, t = (values[0] for values in _curves(basis, sums))
    inside = (sums.curves_by_z[0] @ basis.whitener)[int(basis.centred) :]
    follows = (inside @ basis.effects[int(basis.centred) :]) ** 2 / (
        basis.explained * sums.curves[0, 0] or np.inf
    )
    wanders = (
        basis.n * (1 - level_r) < 15
        and basis.n * (1 - r) < 15 + 5 * min(basis.rank - 1, 5)
        and r > max(0.5, 3 / basis.n**0.5)
    )
    is_beaten = follows > 0.5 and gain > 0.1 and 2 * stdtr(basis.df_resid - 1, -t) < CHANCE
    if "counts" in regression.solution.roles or not (wanders or is_beaten):
        return finding(False, "No sign was found of one trend fitted to another.", size=float(r))
    is_ordered = "order" in regression.solution.roles
    what = (
        f"the residuals wander too (r = {number(r, 2)} at lag 1)"
        if wanders
        else f"a straight line in that order would take {percent(round(gain, 2))} off the "
        "unexplained variance"
    )
    return finding(
        True,
        f"The fitted values trend with {'time' if is_ordered else "the rows' order"}, and {what}. "
        f"{'The' if is_ordered else 'If that is time order, the'} fit may be spurious, since any "
        "two trends are correlated. HAC errors are no remedy.",
        f"Fit the changes, as in diff(y) ~ diff(x){' with order=' * (not is_ordered)}"
        + (", or add time to the model." if not wanders else "."),
        float(r),
    )


def overfitting(regression: AnyRegression) -> Finding:
    """R² beside its leave-one-out value, in a model with many coefficients for its rows.

    Those of a posterior are least squares', which the priors may then be said to hold back.
    """
    basis, judged = regression.basis, regression
    if regression.inference.interval_kind == "credible":
        judged = Regression(regression.solution, LeastSquares(basis))
    squares, covered = residual_sums(judged).held_out
    r2 = 1 - judged.inference.hat_basis.rss / basis.tss
    # The mean is judged on rows left out too, so that a model with no slopes scores zero.
    baseline = basis.tss / basis.n * (basis.n / basis.df_total) ** 2
    held_out = 1 - squares / max(covered, 1) / baseline
    finding = partial(Finding, "overfitting", size=float(r2 - held_out))
    figures = (
        f"R² is {number(r2, 2)} on the rows fitted, and {number(held_out, 2)} on rows left out"
    )
    if (absorption := regression.design.absorption) and not absorption.crossing.has_leverage:
        return Finding("overfitting", False, f"Not tested. {absorption.limit}")
    is_overfit = basis.rank - 1 >= max(6, 0.1 * basis.n) and held_out <= min(r2 - 0.25, r2 / 2)
    if regression.inference.interval_kind == "credible":
        moved = basis.unshifted_root @ regression.inference.departure
        own, figures = r2 - moved @ moved / basis.tss, f"Least squares' {figures}"
        if is_overfit and own < 0.75 * r2:
            return finding(False, f"{figures}. The priors hold this line's to {number(own, 2)}.")
    if not is_overfit:
        return finding(False, f"{figures}.")
    return finding(
        True,
        f"{figures}, so most of the fit is to noise.",
        "Use fewer terms or more rows, or shrink harder, with bl.ridge or a tight prior.",
    )


def collinearity(regression: AnyRegression) -> Finding:
    design, basis = regression.design, regression.basis
    if len(basis.aliased):
        names = listed(aliased := tuple(design.names[j] for j in basis.aliased))
        others = "Other columns" + " and the absorbed effects" * bool(basis.absorbed_df)
        message = f"{others} determine {names} exactly, so the data cannot separate them."
        remedy = "Leave one out. Only a ridge penalty or a prior can share an effect among them."
        if basis.absorbed_df:
            remedy = "Leave them out, or absorb fewer factors."
        found = Finding("collinearity", True, message, remedy, np.inf, subjects=aliased)
        return replace(found, spares_estimates=basis.aliases_are_absorbed)
    inflation = _inflation(regression)
    worst = max(inflation.values(), default=1.0)
    finding = partial(Finding, "collinearity", size=worst)
    if worst <= 10:
        message = (
            f"Powers and interactions aside, variance inflation is at most {number(worst, 2)}."
        )
        return finding(False, message)
    terms = tuple(term for term, value in inflation.items() if value > 10)
    return finding(
        True,
        f"The other terms nearly determine {listed(terms)} "
        f"(variance inflation up to {number(worst, 3)}), so least squares' errors are up to "
        f"{number(worst**0.5, 2)} times as large as otherwise. Predictions are not harmed.",
        "This fit's penalty already steadies its estimates, which depend on it. To tell the "
        "effects apart, combine or drop terms."
        if isinstance(regression.inference, Ridge) and regression.inference.penalty
        else "Combine or drop terms, or test them together. A ridge penalty or a prior steadies "
        "the estimates.",
        subjects=terms,
    )


def _inflation(regression: AnyRegression) -> dict[str, float]:
    """Each term's generalised variance inflation, per column.

    Terms that reuse an earlier term's columns, as x² and x:g do, overlap by design and are left
    out. So are factors of over 100 levels, which are there to absorb variation.
    """
    design, basis = regression.design, regression.basis
    terms, seen = dict(design.terms), set[str]()
    for term in () if design.array_names else design.formula.terms:
        if seen.intersection(variables(*term)) or len(terms.get(term_label(term), ())) > 100:
            terms.pop(term_label(term), None)
        seen.update(variables(*term))
    first = int(basis.centred)
    # Where columns sum to the constant, as in 0 + g, the last adds nothing about the mean.
    spare = [] if basis.constant is None else basis.column_of(np.flatnonzero(basis.constant)[-1:])
    terms = {
        name: kept for name, at in terms.items() if (kept := [j for j in at if j not in spare])
    }
    if len(terms) < 2:
        return {}
    columns = np.concatenate(list(terms.values()))
    if basis.has_intercept and len(columns) == basis.rank - 1:
        inverse = basis.whitener[columns, first:]
    else:
        inverse = dtrtri(np.linalg.qr(basis.root[first:, columns], mode="r"))[0]
    parts = np.split(inverse, np.cumsum([len(at) for at in terms.values()])[:-1])
    # It is det(C)·det(D), for the term's blocks C of the covariance matrix and D of its inverse.
    return {
        name: float(np.exp((_log_det(basis.root[first:, at]) + _log_det(part.T)) / len(at)))
        for (name, at), part in zip(terms.items(), parts, strict=True)
    }


def _log_det(columns: Array) -> float:
    """log det(AᵀA), without forming that product."""
    if columns.shape[1] == 1:
        return float(np.log(np.vdot(columns, columns)))
    return float(np.log(np.linalg.qr(columns, mode="r").diagonal() ** 2).sum())
