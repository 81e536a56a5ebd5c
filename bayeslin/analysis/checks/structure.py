"""Checks of the mean: its shape, its terms' overlap, and the rows that it leans on."""

from functools import partial

import numpy as np
from scipy.special import fdtri, stdtr

from bayeslin.analysis.checks.finding import CHANCE, Finding, has_student_noise
from bayeslin.analysis.checks.sums import ResidualSums, column_names, squared_columns, strongest
from bayeslin.analysis.regression import AnyRegression
from bayeslin.arrays import Array
from bayeslin.design.formula.expressions import variables
from bayeslin.design.formula.parser import term_label
from bayeslin.errors import listed
from bayeslin.render.numbers import number, percent


def linearity(regression: AnyRegression, sums: ResidualSums) -> Finding:
    """Add one curve at a time, as in Ramsey's RESET, with an allowance for unequal variances."""
    basis, (total, with_residuals, noisy, noise) = regression.basis, sums.curves
    inside = sums.curves_by_z @ basis.whitener
    outside = total - np.vecdot(inside, inside)
    gain = with_residuals**2 / np.where(outside > 1e-7 * total, outside, np.inf) / basis.n
    gain = np.minimum(gain, 1 - 1e-12)
    unequal = noisy / noise * basis.total_weight / np.where(total > 0, total, np.inf)
    unequal = np.clip(unequal, 1, 1 + 3 * (1 - gain))  # a real bend also looks like unequal noise
    t = np.sqrt(gain / (1 - gain) * (basis.df_resid - 1) / unequal)
    best, p = strongest(t, basis.df_resid - 1)
    names = column_names(regression, squared_columns(regression))
    if names and t[2:].max() > 0.9 * t[best]:  # a named column is the more useful answer
        best = 2 + int(t[2:].argmax())
    finding = partial(Finding, "linearity", size=float(gain[best]), p=p)
    if p >= CHANCE or gain[best] <= 0.01:
        return finding(False, "No bend that matters was found.")
    where = names[best - 2] if best > 1 else "the fitted value"
    term = where if where.isidentifier() else "x"
    return finding(
        True,
        f"The residuals curve with {where}: a bend would take {percent(round(gain[best], 3))} off "
        "the unexplained variance. Predictions are biased over parts of the range.",
        f"Try poly({term}, 2), bs({term}, df=4), a log or an interaction; bl.select_degree "
        "chooses a degree.",
    )


def collinearity(regression: AnyRegression) -> Finding:
    design, basis = regression.design, regression.basis
    if len(basis.aliased):
        names = listed(design.names[j] for j in basis.aliased)
        message = f"Other columns determine {names} exactly, so the data cannot separate them."
        return Finding("collinearity", True, message, "Leave one out, or use bl.ridge.", np.inf)
    inflation = _inflation(regression)
    worst = max(inflation.values(), default=1.0)
    finding = partial(Finding, "collinearity", size=worst)
    if worst <= 10:
        message = (
            f"Powers and interactions aside, variance inflation is at most {number(worst, 2)}."
        )
        return finding(False, message)
    return finding(
        True,
        f"The other terms nearly determine {listed(t for t, v in inflation.items() if v > 10)} "
        f"(variance inflation up to {number(worst, 3)}), so standard errors are up to "
        f"{number(worst**0.5, 2)} times as large as otherwise. Predictions are not harmed.",
        "Combine or drop terms, test them together, or use bl.ridge or an informative prior.",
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
    spans = {name: _span(basis.root[int(basis.centred) :, at]) for name, at in terms.items()}
    spans = {name: span for name, span in spans.items() if span.size}
    if len(spans) < 2:
        return {}
    inverse = np.linalg.pinv(np.hstack(list(spans.values())), rcond=1e-15)
    parts = np.split(inverse, np.cumsum([span.shape[1] for span in spans.values()])[:-1])
    logs = (np.linalg.slogdet(part @ part.T)[1] / len(part) for part in parts)
    return {name: float(np.exp(log)) for name, log in zip(spans, logs, strict=True)}


def _span(columns: Array) -> Array:
    lengths = np.maximum(np.linalg.norm(columns, axis=0), 1e-300)
    left, singular, _ = np.linalg.svd(columns / lengths, full_matrices=False)
    return np.asarray(left[:, singular > 1e-10])


def influential_rows(regression: AnyRegression, sums: ResidualSums) -> Finding:
    """A row that moves the fit out of its 50% region, or an outlier that holds 2% of the RSS."""
    basis, worst, outlier = regression.basis, sums.influential[0].score, sums.outlying[0]
    # With few rows, a large distance is common by chance.
    limit = max(float(fdtri(basis.rank, basis.df_resid, 0.5)), 0.5, 30 / basis.n)
    p = min(1.0, 2 * basis.n * float(stdtr(basis.df_resid - 1, -outlier.score)))
    finding = partial(Finding, "influential rows", size=worst, p=p)
    remedy = (
        "Look for errors there with influence(). If the rows are real, use "
        'bl.bayes(..., noise="student").'
    )
    if has_student_noise(regression):
        return finding(False, "Student-t noise gives outlying rows little weight.")
    if heavy := [row.place for row in sums.influential if row.score > limit]:
        message = (
            f"The fit leans on {listed(heavy)}: Cook's distance is up to {number(worst, 2)}, so "
            f"one row moves the estimates by {number((worst * basis.rank) ** 0.5, 2)} standard "
            "errors."
        )
        return finding(True, message, remedy)
    if p < CHANCE and outlier.score**2 > 0.02 * basis.df_resid:
        message = (
            f"There is an outlier in {outlier.place}, {number(outlier.score, 2)} standard "
            "deviations from the fit. It widens every interval."
        )
        return finding(True, message, remedy)
    return finding(False, f"No single row decides the fit (Cook's distance {number(worst, 2)}).")
