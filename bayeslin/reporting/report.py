"""A finished write-up: findings, tables, plots, checks and methods."""

import platform
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version

from bayeslin.analysis.checks.finding import Finding
from bayeslin.analysis.checks.suite import check
from bayeslin.analysis.sample import SAMPLE_ROWS
from bayeslin.design.row_mask import WEIGHT_ROLES
from bayeslin.errors import BayeslinError, counted, listed
from bayeslin.moments.inference import Inference
from bayeslin.render.document import Bullets, Grid, Heading, Paragraph, Part, Picture
from bayeslin.render.plots.canvas import shortened
from bayeslin.render.plots.series import MOST_PANELS
from bayeslin.reporting import figures
from bayeslin.reporting.comparison import ComparisonDescription
from bayeslin.reporting.description import LEVEL, Description, notes_section
from bayeslin.reporting.diagnostics import check_parts
from bayeslin.reporting.figures import MOST_TERMS
from bayeslin.reporting.findings import Brief, caveats, findings
from bayeslin.reporting.names import (
    columns_of,
    factor_of,
    labelled_terms,
    names_of,
    outcome,
    renamed,
)
from bayeslin.reporting.notes import dropped_note
from bayeslin.reporting.references import references
from bayeslin.version import __version__

type Fits = Sequence[Description[Inference]]

_TIME_ROLES = {"order": "the time order", "panel": "the series"}
_SCHEMES = {
    "sum": "sum-to-zero contrasts",
    "helmert": "Helmert contrasts",
    "diff": "differences between successive levels",
}


def captioned_estimates(fits: Fits, comparison: ComparisonDescription | None) -> list[Part]:
    caption = f"Estimates for the model of {fits[0].regression.design.response}."
    parts = (comparison or fits[0]).estimates()
    parts += [Paragraph(f"Least squares: {' '.join(fits[0].statistics())}")] if comparison else []
    return [replace(part, caption=caption) if isinstance(part, Grid) else part for part in parts]


def several_parts(
    models: Mapping[str, Description[Inference]], table: Grid, brief: Brief
) -> Iterator[Part]:
    """Each model's findings, one table of them all, and each one's checks and methods."""
    checks = {name: _checks([fit]) for name, fit in models.items()}
    yield Heading("Findings")
    for name, fit in models.items():
        focus = brief.focus if brief.focus in columns_of(fit.regression.design) else None
        yield from (Paragraph(f"{name}:"), Bullets(findings(fit, replace(brief, focus=focus))))
        yield from _caution(checks[name])
    each = (sentence for fit in models.values() for sentence in caveats(fit.regression, brief))
    yield from map(Paragraph, dict.fromkeys(each))
    yield from (Heading("Estimates"), table)
    yield from notes_section([f"{n}: {note}" for n, fit in models.items() for note in fit.notes])
    yield Heading("Checks")
    for name, found in checks.items():
        yield from (Paragraph(f"{name}:"), *_check_parts(found))
    yield Heading("Methods")
    yield from (Paragraph(f"{n}: {' '.join(_methods([fit]))}") for n, fit in models.items())
    yield Paragraph(_software(list(models.values())))


def _checks(fits: Fits) -> Sequence[Finding]:
    regressions = [fit.regression for fit in fits]
    return check(*regressions) if all(each.solution.rows for each in regressions) else []


def _caution(checks: Sequence[Finding]) -> list[Part]:
    problems = ", ".join(f.name for f in checks if f.problem and not f.is_allowed_for)
    text = f"Read these with care: the checks found problems ({problems})."
    return [Paragraph(text)] if problems else []


def _check_parts(checks: Sequence[Finding]) -> list[Part]:
    """Remedies are for the author, who has them from check(), and not for the reader."""
    shown = [each if each.is_allowed_for else replace(each, remedy="") for each in checks]
    unchecked = "The checks need the rows, which a loaded or updated model does not hold."
    return check_parts(shown) or [Paragraph(unchecked)]


def report_parts(fits: Fits, comparison: ComparisonDescription | None, brief: Brief) -> list[Part]:
    """Of one fit, or of the two in a comparison. Only the methods keep the formula's own names."""
    design = fits[0].regression.design
    names = labelled_terms(design, brief.labels)
    names |= {name.coefficient: name.text for name in names_of(design, brief.labels)}
    parts = list(renamed(_results(fits, comparison, brief, names), names))
    titles = {**names, **brief.labels, design.response: outcome(design, brief.labels)}
    for text in ("Adjusted mean of {}, with 95% interval", "Estimates for the model of {}."):
        titles[text.format(design.response)] = text.format(titles[design.response])
    parts = list(_retitled(parts, titles))
    methods = " ".join([*_methods(fits), _software(fits)])
    return [
        *_findings(fits, comparison, brief, names),
        *parts,
        Heading("Methods"),
        Paragraph(methods),
    ]


def _retitled(parts: Sequence[Part], titles: Mapping[str, str]) -> Iterator[Part]:
    """A plot may have wrapped its titles, so they are matched without their spaces."""
    bare = {"".join(old.split()): new for old, new in titles.items() if new != old}
    for part in parts:
        panels = part.figure.axes if isinstance(part, Picture) else []
        for axes in panels:
            for title in (axes.xaxis.label, axes.yaxis.label):
                if new := bare.get("".join(title.get_text().split())):
                    title.set_text(shortened(new, 24 if len(panels) > 1 else 50, 2))
        if isinstance(part, Grid):
            yield replace(part, caption=titles.get(part.caption, part.caption))
        else:
            yield part


def _findings(
    fits: Fits, comparison: ComparisonDescription | None, brief: Brief, names: Mapping[str, str]
) -> Iterator[Part]:
    differ = comparison and not comparison.differences.agree
    yield Heading("Findings")
    yield from [Paragraph("By least squares:")] if differ else []
    yield Bullets(findings(fits[0], brief))
    if differ:
        yield from (Paragraph("By the posterior:"), Bullets(findings(fits[1], brief)))
    yield from renamed(map(Paragraph, comparison.explanation if comparison else ()), names)
    yield from map(Paragraph, caveats(fits[0].regression, brief))


def _results(
    fits: Fits, comparison: ComparisonDescription | None, brief: Brief, names: Mapping[str, str]
) -> Iterator[Part]:
    regressions = {fit.label: fit.regression for fit in fits}
    first, has_rows = fits[0].regression, all(fit.regression.solution.rows for fit in fits)
    yield from _caution(checks := _checks(fits))
    if brief.focus and has_rows:
        yield from _of_focus(regressions, brief.focus, brief.labels.get(brief.focus, brief.focus))
    yield Heading("Estimates")
    yield from captioned_estimates(fits, comparison)
    yield from fits[-1].evidence(comparison.ols.inference if comparison else None)
    yield from notes_section((comparison or fits[0]).notes)
    yield Heading("Plots")
    yield from _pictures(regressions, has_rows, [names[name] for name in first.design.names])
    yield from fits[-1].pictures()
    yield Heading("Checks")
    yield from _check_parts(checks)
    if has_rows and first.basis.rss:
        whose = (
            "Weighted residuals" if first.inference.noise_model else "Residuals of least squares"
        )
        if dependence := first.inference.dependence:
            whose = f"Residuals, after allowing for the {dependence.kind},"
        caption = f"{whose} against fitted values, normal quantiles and leverage."
        yield Picture(figures.residuals(regressions, LEVEL, None), caption)
    yield from fits[-1].further_checks()


def _of_focus(fits: figures.Regressions, name: str, text: str) -> Iterator[Part]:
    try:
        figure = figures.adjusted_means(fits, LEVEL, None, name)
        yield Picture(figure, f"Adjusted means by {text}, with 95% intervals.")
    except BayeslinError:  # it has no levels
        if name in figures.plotted_predictors(next(iter(fits.values()))):
            figure = figures.curves(fits, LEVEL, None, name)
            yield Picture(figure, f"The fit against {text}, with other predictors held fixed.")


def _first(shown: int, count: int, things: str) -> str:
    return f" The first {shown} of {count:,} {things} are shown." * (count > shown)


def _pictures(fits: figures.Regressions, has_rows: bool, names: Sequence[str]) -> Iterator[Part]:
    design, n = next((regression.design, regression.basis.n) for regression in fits.values())
    caption = "Estimates and 95% intervals. Each term has its own scale, which its levels share."
    caption += _first(MOST_TERMS, len(design.names), "terms")
    if design.names:
        yield Picture(figures.coefficients(fits, LEVEL, None, names=names), caption)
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
    for own, coding in design.codings.items():
        label = (
            factor_of(design.formula.factors[own]).label if own in design.formula.factors else own
        )
        if own not in reduced:
            yield f"{label} has a coefficient for each of its {len(coding.levels):,} levels."
        elif coding.scheme == "treatment":
            yield f"The reference level of {label} is {coding.levels[coding.reference]}."
        else:
            yield f"{label} is coded by {_SCHEMES.get(coding.scheme, 'polynomial contrasts')}."
    yield from (sentence for fit in fits for sentence in fit.methods())
    yield "Intervals are 95% and equal-tailed."
    if cited := dict.fromkeys(each for fit in fits for each in references(fit.regression)):
        yield f"The sources are, for {'; for '.join(cited)}."


def _software(fits: Fits) -> str:
    libraries = {"NumPy": "numpy", "SciPy": "scipy"}
    libraries |= {name: package for fit in fits for name, package in fit.libraries().items()}
    versions = [f"{name} {version(package)}" for name, package in libraries.items()]
    used = listed([f"Python {platform.python_version()}", *versions])
    return f"This report was made by bayeslin {__version__}, with {used}."
