"""Checks of single rows and values: those that the fit leans on, and codes for what is missing."""

import re
from functools import partial
from typing import Any

import numpy as np
from scipy.special import fdtrc, fdtri, stdtr

from bayeslin.analysis.checks.finding import CHANCE, Finding
from bayeslin.analysis.checks.sums import Notable, ResidualSums
from bayeslin.analysis.regression import AnyRegression
from bayeslin.analysis.sample import sample_rows
from bayeslin.arrays import Array
from bayeslin.errors import counted, listed
from bayeslin.io.options import option
from bayeslin.moments.inference import Inference
from bayeslin.render.numbers import number, percent

_CODE = re.compile(r"-?(9+\.?9*[0-9]?|8{2,}|7{2,})|-(1|[1-9]0+)")
_LOOK = "Look for errors there with the influence() of least squares."


def influential_rows(regression: AnyRegression, sums: ResidualSums, fit: Inference) -> Finding:
    """Rows that move the fit out of its 50% region, and are at odds with the other rows.

    A row with extreme predictors moves the fit by chance alone. So its studentised residual must
    be beyond chance too, where each row's share of that chance is its share of the leverage.
    """
    basis, worst, outlier = regression.basis, sums.influential[0], sums.outlying[0]
    limit = max(float(fdtri(basis.rank or 1, basis.df_resid, 0.5)), 0.5, 30 / basis.n)
    p = min(1.0, 2 * basis.n * float(stdtr(basis.df_resid - 1, -outlier.score)))
    finding = partial(Finding, "influential rows", size=worst.score, p=p)
    is_robust = regression.inference.se_kind != "classical"
    student = ' If the rows are real, try bl.bayes(..., noise="student").'
    is_student = "student" in fit.noise_model
    student *= not is_student and fit.could_model_noise
    absorption = regression.design.absorption
    is_rough = absorption is not None and not absorption.crossing.has_leverage
    is_rough |= fit.dependence is not None
    look = "Look for errors there." if is_rough else _LOOK
    errors = f"{'classical ' * is_robust}standard errors"

    has_outlier = not is_student and p < CHANCE and outlier.score**2 > 0.02 * basis.df_resid
    stray = (
        f"There is an outlier in {outlier.place}, {number(outlier.score, 2)} standard deviations "
        "from the fit."
    )

    def is_at_odds(row: Notable) -> bool:
        chance = 2 * stdtr(basis.df_resid - 1, -abs(row.t))
        # An outlier inflates σ, and so hides how far the other rows are from the fit.
        return bool(has_outlier or chance * basis.rank < 0.01 * (row.q @ row.q))

    if heavy := [row for row in sums.influential[:5] if row.score > limit and is_at_odds(row)]:
        message = (
            f"The fit leans on {_places([row.place for row in heavy])}: Cook's distance is up to "
            f"{number(heavy[0].score, 2)}, so one row moves the estimates by about "
            f"{number((heavy[0].score * basis.rank) ** 0.5, 2)} {errors}."
        )
        if has_outlier and outlier.position not in {row.position for row in heavy}:
            message += f" {stray}"
        if max(row.q @ row.q for row in heavy) > 0.5:  # the line goes to such a row
            student = " See what changes without them. Student-t noise is no help with such rows."
        return finding(True, message, look + student)
    if (
        not basis.absorbed_df
        and not {"counts", "sampling_weights"} & regression.solution.roles.keys()
        and (group := _remote_group(regression, sums, limit))
    ):
        message = (
            f"The fit leans on {_places(group[0])} together. Their predictors are extreme, they "
            f"are at odds with the other rows, and they move the estimates by about "
            f"{number(group[1], 2)} {errors}."
        )
        remedy = (
            "A bend may account for them. If not, see what changes without them. Student-t noise "
            "is no help with such rows."
        )
        return finding(True, message, remedy)
    if has_outlier:
        return finding(True, stray, look + student)
    distance = f"Cook's distance {'about ' * is_rough}{number(worst.score, 2)}"
    if worst.score > limit:
        return finding(
            False,
            f"Extreme predictors give {worst.place} much say ({distance}), but it is within chance "
            "of the other rows.",
        )
    return finding(False, f"No single row decides the fit ({distance}).")


def _places(places: list[str]) -> str:
    """What they share after their numbers, such as the file's name, is said once."""
    tail = found[0] if (found := re.search(r" \(counting from 0\)$| of \S+$", places[0])) else ""
    if not all(place.endswith(tail) for place in places):
        return listed(places, 5)
    return listed((place.removesuffix(tail) for place in places), 5) + tail


def _remote_group(
    regression: AnyRegression, sums: ResidualSums, limit: float
) -> tuple[list[str], float] | None:
    """Rows of high leverage can hide each other, so leave out the top k together (Chow's test)."""
    basis = regression.basis
    remote = [
        row for row in sums.remote[: basis.n // 5] if 2 * basis.rank / basis.n < row.score < 0.99
    ]
    best, least = None, 0.004 / max(len(remote), 1)
    for k in range(2, min(len(remote), basis.df_resid - 3) + 1):
        q = np.array([row.q for row in remote[:k]])
        e = np.array([row.residual for row in remote[:k]])
        if np.linalg.eigvalsh(slack := np.eye(k) - q @ q.T)[0] < 1e-8:
            break
        held_out = np.linalg.solve(slack, e)
        variance = max(basis.rss - e @ held_out, 1e-30 * basis.rss) / (basis.df_resid - k)
        p = fdtrc(k, basis.df_resid - k, e @ held_out / k / variance)
        moved = np.linalg.norm(held_out @ q)
        moved /= (basis.rss / basis.df_resid) ** 0.5
        if p < least and moved**2 / basis.rank > 2 * limit:
            best, least = ([row.place for row in remote[:k]], float(moved)), p
    return best


def missing_codes(regression: AnyRegression, sums: ResidualSums) -> Finding:
    """A lowest or highest value that is far from the rest, and repeated or like a code."""
    design, found = regression.design, []
    also = [row.position for row in sums.influential + sums.outlying + sums.remote]
    block = sample_rows(regression, "check()", also)
    numeric = [name for name, kind in design.kinds.items() if kind == "number"]
    held: Any = block.rows.columns
    if design.array_names:
        numeric, columns = (
            [*design.array_names, "y"],
            [*held["X"].T.astype(float, order="C"), held["y"].astype(float)],
        )
    else:
        columns = [np.asarray(held[name], float) for name in numeric]
    for name, values in zip(numeric, columns, strict=True):
        for end in (float(values.min()), float(values.max())):
            if np.count_nonzero(values == end) < 3 and not _CODE.fullmatch(f"{end:g}"):
                continue
            ordered = np.sort(values)
            if _is_a_code(end, rest := ordered[ordered != end], len(ordered) - len(rest)):
                count, span = len(ordered) - len(rest), f"{number(rest[0])} to {number(rest[-1])}"
                share = (
                    counted(count, "row")
                    if len(ordered) >= regression.basis.n
                    else f"about {percent(count / len(ordered))} of a sample of the rows"
                )
                found.append((f"{name} is {end:g} in {share}, and otherwise {span}.", f"{end:g}"))
    if not found:
        return Finding("missing-value codes", False, "No extreme value looks like one.")
    code = found[0][1]
    return Finding(
        "missing-value codes",
        True,
        f"{' '.join(sentence for sentence, _ in found[:5])} That may be a code for a missing "
        "value.",
        f"If it is, replace it with a null. For a file, use {option('na', code)}.",
        len(found),
    )


def _is_a_code(end: float, rest: Array, count: int) -> bool:
    """`rest` are the other values, in order. Zero is too common a true value to be one."""
    if not end or len(rest) < 5 or rest[0] == rest[-1]:
        return False
    gap, is_round = max(rest[0] - end, end - rest[-1]), _CODE.fullmatch(f"{end:g}") is not None
    is_impossible = end < 0 <= rest[0] and gap > 20 * (rest[-1] - rest[0]) / len(rest)
    distinct = 1 + np.count_nonzero(np.diff(rest))
    if is_round and (end < 0 or end >= 9):
        return bool(
            (is_impossible and (count > 1 or end < -1) and distinct > 2)
            or gap > (3 if count > 1 else 6) * rest.std() + (rest[-1] - rest[0]) / 2
        )
    return bool(count > 2 and distinct > 10 and (is_impossible or gap > rest[-1] - rest[0]))
