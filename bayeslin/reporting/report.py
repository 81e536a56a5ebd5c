"""A finished write-up: findings, tables, plots, checks and methods."""

import platform
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.metadata import version

from bayeslin.analysis.checks.suite import check
from bayeslin.analysis.sample import SAMPLE_ROWS
from bayeslin.design.row_mask import WEIGHT_ROLES
from bayeslin.errors import counted, listed
from bayeslin.moments.inference import Inference
from bayeslin.render.document import Bullets, Grid, Heading, Paragraph, Part, Picture
from bayeslin.render.plots.series import MOST_PANELS
from bayeslin.reporting import figures
from bayeslin.reporting.comparison import ComparisonDescription
from bayeslin.reporting.description import LEVEL, Description, notes_section
from bayeslin.reporting.diagnostics import check_parts
from bayeslin.reporting.figures import MOST_TERMS
from bayeslin.reporting.findings import caveat, findings
from bayeslin.reporting.notes import dropped_note
from bayeslin.version import __version__

type Fits = Sequence[Description[Inference]]

_TIME_ROLES = {"order": "the time order", "panel": "the series"}
_SCHEMES = {
    "sum": "sum-to-zero contrasts",
    "helmert": "Helmert contrasts",
    "diff": "differences between successive levels",
}


def captioned_estimates(fits: Fits, comparison: ComparisonDescription | None) -> list[Part]:
    caption = f"Estimates for {fits[0].regression.design.description}."
    parts = (comparison or fits[0]).estimates()
    parts += [Paragraph(f"Least squares: {' '.join(fits[0].statistics())}")] if comparison else []
    return [replace(part, caption=caption) if isinstance(part, Grid) else part for part in parts]


def report_parts(fits: Fits, comparison: ComparisonDescription | None) -> Iterator[Part]:
    """Of one fit, or of the two in a comparison."""
    regressions = {fit.label: fit.regression for fit in fits}
    first, has_rows = fits[0].regression, all(fit.regression.solution.rows for fit in fits)
    checks = check(*regressions.values()) if has_rows else []
    yield Heading("Findings")
    yield from [Paragraph("By least squares:")] if comparison else []
    yield Bullets(findings(fits[0]))
    if comparison and not comparison.differences.agree:
        yield from (Paragraph("By the posterior:"), Bullets(findings(fits[1])))
    yield from map(Paragraph, [*(comparison.explanation if comparison else ()), caveat(first)])
    if problems := ", ".join(finding.name for finding in checks if finding.problem):
        yield Paragraph(f"Read these with care: the checks found problems ({problems}).")
    yield Heading("Estimates")
    yield from captioned_estimates(fits, comparison)
    yield from fits[-1].evidence(comparison.ols.inference if comparison else None)
    yield from notes_section((comparison or fits[0]).notes)
    yield Heading("Plots")
    yield from _pictures(regressions, has_rows)
    yield from fits[-1].pictures()
    yield Heading("Checks")
    unchecked = "The checks need the rows, which a loaded or updated model does not hold."
    yield from check_parts(checks) or [Paragraph(unchecked)]
    if has_rows and first.basis.rss:
        whose = (
            "Weighted residuals" if first.inference.noise_model else "Residuals of least squares"
        )
        if dependence := first.inference.dependence:
            whose = f"Residuals, after allowing for the {dependence.kind},"
        caption = f"{whose} against fitted values, normal quantiles and leverage."
        yield Picture(figures.residuals(regressions, LEVEL, None), caption)
    yield from fits[-1].further_checks()
    yield Heading("Methods")
    yield Paragraph(" ".join(_methods(fits)))


def _first(shown: int, count: int, things: str) -> str:
    return f" The first {shown} of {count:,} {things} are shown." * (count > shown)


def _pictures(fits: figures.Regressions, has_rows: bool) -> Iterator[Part]:
    design, n = next((regression.design, regression.basis.n) for regression in fits.values())
    caption = "Estimates and 95% intervals. Each term has its own scale, and all share zero."
    caption += _first(MOST_TERMS, len(design.names), "terms")
    if design.names:
        yield Picture(figures.coefficients(fits, LEVEL, None), caption)
    if has_rows and (predictors := figures.plotted_predictors(next(iter(fits.values())))):
        caption = "The fit, with 95% bands for the mean and for a new observation."
        held = " Other predictors are at their medians or modes, and points are partial residuals."
        caption += held * (len(predictors) > 1)
        caption += " The absorbed effects are at their average." * bool(design.absorption)
        caption += f" The points are a sample of {SAMPLE_ROWS:,} rows." * (n > SAMPLE_ROWS)
        caption += _first(MOST_PANELS, len(predictors), "predictors")
        yield Picture(figures.curves(fits, LEVEL, None), caption)


def _methods(fits: Fits) -> Iterator[str]:
    """All that a reader needs to repeat the fit."""
    design, basis = fits[0].regression.design, fits[0].regression.basis
    yield f"The linear model {design.description} was fitted to {counted(basis.n, 'observation')}."
    yield from dropped_note(basis.row_counts.dropped) or ["No rows were dropped."]
    for role, name in fits[0].regression.solution.roles.items():
        meaning = (WEIGHT_ROLES | _TIME_ROLES).get(role, "the clusters")
        yield f"{f'The column {name}' if name else 'An array'} gave {meaning}."
    if absorbed := fits[0].absorbed():
        yield f"An effect for each level of {absorbed} was absorbed, on {basis.absorbed_df:,} df."
    reduced = {p.factor.label for product in design.products for p in product.pieces if p.reduced}
    for label, coding in design.codings.items():
        if label not in reduced:
            yield f"{label} has a coefficient for each of its {len(coding.levels):,} levels."
        elif coding.scheme == "treatment":
            yield f"The reference level of {label} is {coding.levels[coding.reference]}."
        else:
            yield f"{label} is coded by {_SCHEMES.get(coding.scheme, 'polynomial contrasts')}."
    yield from (sentence for fit in fits for sentence in fit.methods())
    yield "Intervals are 95% and equal-tailed."
    libraries = {"NumPy": "numpy", "SciPy": "scipy"} | fits[-1].libraries()
    versions = [f"{name} {version(package)}" for name, package in libraries.items()]
    used = listed([f"Python {platform.python_version()}", *versions])
    yield f"This report was made by bayeslin {__version__}, with {used}."
