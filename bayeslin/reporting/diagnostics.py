"""The checks and the sensitivity to the priors, in words."""

from collections.abc import Sequence

import numpy as np

from bayeslin.analysis.checks.finding import Finding
from bayeslin.analysis.prior_influence.sensitivity import SHOWN_SCALES, Sweep
from bayeslin.errors import counted
from bayeslin.render.document import Bullets, Grid, Paragraph, Part
from bayeslin.render.numbers import estimate, number, power_of_e

MOST_LINES = 12


def check_parts(findings: Sequence[Finding]) -> list[Part]:
    allowed = [f for f in findings if f.is_allowed_for]
    problems = [f for f in findings if f.problem and f not in allowed]
    passed = "The other checks found none:" if problems or allowed else "No problem was found:"
    groups = {
        f"{counted(len(problems), 'problem')} found:": problems,
        "Found, and allowed for:": allowed,
        passed: [f for f in findings if not f.problem],
    }
    parts: list[Part] = []
    for lead, found in groups.items():
        lines = [f"{f.name.capitalize()}: {f.message} {f.remedy}".strip() for f in found]
        parts += [Paragraph(lead), Bullets(lines)] if found else []
    return parts


def sensitivity_parts(names: Sequence[str], sweep: Sweep) -> list[Part]:
    shown = np.isin(sweep.scales, SHOWN_SCALES)
    values, errors = sweep.estimates.value[shown].T, sweep.estimates.se[shown].T
    rows = [
        [name, *map(estimate, *pair, strict=True)]
        for name, *pair in zip(names[:50], values, errors, strict=False)
    ]
    header = ["", *(f"×1/{1 / s:g}" if s < 1 else f"×{s:g}" for s in SHOWN_SCALES)]
    caption = "Posterior means with the scale of every coefficient's prior multiplied."
    near = sorted((t for t in sweep.tips if 0.1 < t.scale < 10), key=lambda t: abs(np.log(t.scale)))
    varied = {"coefficients": "the stated scales", "sigma": "the scale of σ's prior"}
    varied["group_sd"] = "the scales of the spreads' priors"
    tips = [
        f"{names[tip.coefficient]}: at {number(tip.scale, 2)} times {varied[tip.prior]}, "
        f"{tip.change}."
        for tip in near[:MOST_LINES]
    ]
    low, high = max(sweep.scales[0], 0.1), min(sweep.scales[-1], 10)
    steady = (
        f"No conclusion tips between {low:g} and {high:g} times the scales of the coefficients' "
        "priors"
    )
    steady += (
        ", or of σ's" * sweep.varies_sigma + ", or of the spreads'" * bool(sweep.spreads) + "."
    )
    lines = [
        *(sweep.conflicts or ["No prior was found to conflict with the data."]),
        *(tips or [steady]),
    ]
    spreads = [[name, *(number(x, 3) for x in means)] for name, means in sweep.spreads.items()]
    other = Grid(header, spreads, "The same, with the scale of every spread's prior multiplied.")
    if factors := [[name, *map(power_of_e, logs)] for name, logs in sweep.log_factors.items()]:
        other, lines = (
            Grid(header, factors, "Each term's Bayes factor, likewise."),
            tips or [steady],
        )
    return [Grid(header, rows, caption), *[other] * bool(spreads or factors), Bullets(lines)]
