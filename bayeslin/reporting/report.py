"""A finished write-up: findings, tables, plots, checks and methods."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from bayeslin.analysis.checks.finding import Finding
from bayeslin.analysis.checks.suite import check
from bayeslin.analysis.effects import factor_levels
from bayeslin.analysis.sample import SAMPLE_ROWS
from bayeslin.design.formula.expressions import variables
from bayeslin.errors import BayeslinError, listed
from bayeslin.moments.inference import Inference
from bayeslin.render.document import Bullets, Grid, Heading, Paragraph, Part, Picture, reworded
from bayeslin.render.plots.canvas import shortened
from bayeslin.render.plots.series import MOST_PANELS
from bayeslin.reporting import figures
from bayeslin.reporting.comparison import ComparisonDescription
from bayeslin.reporting.description import LEVEL, Description, notes_section
from bayeslin.reporting.diagnostics import check_parts
from bayeslin.reporting.figures import MOST_TERMS
from bayeslin.reporting.findings.sentences import Brief, caveats, findings
from bayeslin.reporting.findings.terms import is_interaction, long_products
from bayeslin.reporting.methods import Fits, methods_parts
from bayeslin.reporting.names import columns_of, outcome, renamed, shown_names, with_names
from bayeslin.reporting.notes import scale_note
from bayeslin.reporting.wording import without_code

_UNCHECKED = "The checks need the rows, which a loaded or updated model does not hold."
_SCALES = "Each term has its own scale, which its levels share."


def captioned_estimates(fits: Fits, comparison: ComparisonDescription | None) -> list[Part]:
    caption = f"Estimates for the model of {fits[0].regression.design.response}."
    parts = (comparison or fits[0]).estimates()
    parts += [Paragraph(f"Least squares: {' '.join(fits[0].statistics())}")] if comparison else []
    return [replace(part, caption=caption) if isinstance(part, Grid) else part for part in parts]


def report_parts(fits: Fits, comparison: ComparisonDescription | None, brief: Brief) -> list[Part]:
    """Of one fit, or of the two in a comparison."""
    design = fits[0].regression.design
    names, checks = shown_names(design, brief.labels), _checks(fits, brief)
    parts = renamed(_results(fits, comparison, brief, names, checks), names)
    titles = {**names, **brief.labels, design.response: outcome(design, brief.labels)}
    for group in fits[0].groups():
        titles |= {f"{n} | {group}": f"{t} | {names.get(group, group)}" for n, t in names.items()}
    for text in ("Adjusted mean of {}, with 95% interval", "Estimates for the model of {}."):
        titles[text.format(design.response)] = text.format(titles[design.response])
    return [
        *_findings(fits, comparison, brief, names),
        *_caution(checks),
        *_retitled(list(parts), titles),
        *methods_parts({"": fits}, brief.labels),
    ]


def several_parts(
    models: Mapping[str, Description[Inference]], table: Grid, brief: Brief
) -> Iterator[Part]:
    """Each model's findings, one table and one plot of them all, and their checks and methods."""
    checks = {name: _checks([fit], brief) for name, fit in models.items()}
    yield Heading("Findings")
    for name, fit in models.items():
        focus = brief.focus if brief.focus in columns_of(fit.regression.design) else None
        yield from (Paragraph(f"{name}:"), Bullets(findings(fit, replace(brief, focus=focus))))
        yield from _caution(checks[name])
    regressions = {name: fit.regression for name, fit in models.items()}
    yield from map(Paragraph, caveats(regressions.values(), brief))
    yield from (Heading("Estimates"), replace(table, caption="Estimates for each model."))
    if figure := figures.across_models(regressions, LEVEL, brief.labels, brief.focus):
        yield Picture(figure, f"Estimates and 95% intervals, by model. {_SCALES}")
    holders: dict[str, list[str]] = {}
    for name, fit in models.items():
        names = shown_names(fit.regression.design, brief.labels)
        for note in _notes(fit.notes, fit):
            holders.setdefault(with_names(note, names), []).append(name)
    yield from notes_section([f"{listed(each)}: {note}" for note, each in holders.items()])
    yield Heading("Checks")
    yield Bullets([f"{name}: {_in_brief(found)}" for name, found in checks.items()])
    yield from methods_parts({name: [fit] for name, fit in models.items()}, brief.labels)


def _checks(fits: Fits, brief: Brief) -> Sequence[Finding]:
    """In the reader's names. Remedies are for the author, who has them from check()."""
    regressions = [fit.regression for fit in fits]
    names = shown_names(regressions[0].design, brief.labels)
    return [
        replace(
            each,
            message=with_names(without_code(each.message), names, each.subjects),
            remedy=each.remedy * each.is_allowed_for,
        )
        for each in (check(*regressions) if all(r.solution.rows for r in regressions) else [])
    ]


def _caution(checks: Sequence[Finding]) -> list[Part]:
    problems = [f.name for f in checks if f.problem and f.bears_on_estimates]
    text = f"Read these with care: the checks found problems ({', '.join(problems)})."
    return [Paragraph(text)] if problems else []


def _in_brief(checks: Sequence[Finding]) -> str:
    found = [f"{each.message} {each.remedy}".strip() for each in checks if each.problem]
    passed = [each.name for each in checks if not each.problem and each.was_run]
    found += [f"The checks of {listed(passed, len(passed))} found no problem."] * bool(passed)
    return " ".join(found or [each.message for each in checks[:1]]) or _UNCHECKED


def _notes(notes: Sequence[str], fit: Description[Inference]) -> list[str]:
    """The table itself names the response and its scale."""
    kept = (without_code(note) for note in notes if note != scale_note(fit.regression.design))
    return list(filter(None, kept))


def _retitled(parts: Sequence[Part], titles: Mapping[str, str]) -> Iterator[Part]:
    """A plot may have wrapped its titles, so they are matched without their spaces."""
    bare = {"".join(old.split()): new for old, new in titles.items() if new != old}
    for part in parts:
        panels = part.figure.axes if isinstance(part, Picture) else []
        for axes in panels:
            for title in (axes.xaxis.label, axes.yaxis.label, axes.title):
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
    for sentences in comparison.explained(names) if comparison else ():
        yield Paragraph(with_names(without_code(sentences), names))
    yield from map(Paragraph, caveats([fits[0].regression], brief))


def _results(
    fits: Fits,
    comparison: ComparisonDescription | None,
    brief: Brief,
    names: Mapping[str, str],
    checks: Sequence[Finding],
) -> Iterator[Part]:
    regressions = {fit.label if comparison else fit.title: fit.regression for fit in fits}
    first, has_rows = fits[0].regression, all(fit.regression.solution.rows for fit in fits)
    coefficients = [names[name] for name in first.design.names]
    events = [each.product.term for each in long_products(first.design) if each.is_event_study]
    for term in events:
        caption = f"Estimates and 95% intervals for {names[term]}, level by level."
        yield Picture(figures.of_terms(term, regressions, LEVEL, None), caption)
    if brief.focus and has_rows:
        yield from _of_focus(regressions, brief.focus, brief.labels)
    yield Heading("Estimates")
    yield from captioned_estimates(fits, comparison)
    for part in fits[-1].evidence(comparison.ols.inference if comparison else None):
        yield reworded(part, without_code)
    yield from notes_section(_notes((comparison or fits[0]).notes, fits[0]))
    if not events or len(first.design.terms) > len(events):
        yield from _pictures(regressions, has_rows, coefficients)
    yield from fits[-1].pictures()
    yield Heading("Checks")
    yield from check_parts(checks) or [Paragraph(_UNCHECKED)]
    if has_rows and first.basis.rss:
        whose = (
            "Weighted residuals" if first.inference.noise_model else "Residuals of least squares"
        )
        if dependence := first.inference.dependence:
            whose = f"Residuals, after allowing for the {dependence.kind},"
        caption = f"{whose} against fitted values, normal quantiles and leverage."
        yield Picture(figures.residuals(regressions, LEVEL, None), caption)
    yield from fits[-1].further_checks(coefficients)


def _of_focus(fits: figures.Regressions, name: str, labels: Mapping[str, str]) -> Iterator[Part]:
    """Its means or its curve, and those for each of its levels along a column that it meets."""
    first = next(iter(fits.values()))
    design, text = first.design, labels.get(name, name)
    if any(lag.of == name for lag in design.formula.lags):  # they would hold its lags fixed
        return
    pairs = (variables(*term) for term in design.formula.terms if is_interaction(term))
    others = [n for pair in pairs if len(pair) == 2 and name in pair for n in pair if n != name]
    held = " Other predictors are at their medians or modes."
    if others and design.absorption:  # the effects leave only differences of differences
        return
    if others:
        has_levels = factor_levels(design, others[0])
        plot = figures.adjusted_means if has_levels else figures.curves
        with suppress(BayeslinError):  # it has too many values
            figure, other = (
                plot(fits, LEVEL, None, others[0], name),
                labels.get(others[0], others[0]),
            )
            for entry in (entry for legend in figure.legends for entry in legend.get_texts()):
                entry.set_text(
                    entry.get_text().replace(f"{name} = ", f"{shortened(text, 26)}: ", 1)
                )
            caption = f"{'Adjusted means' if has_levels else 'The fit'} by {other} and {text}"
            held *= not has_levels and len(design.formula.predictors) > 2
            yield Picture(figure, f"{caption}, with 95% intervals.{held}")
            return
    try:
        figure = figures.adjusted_means(fits, LEVEL, None, name)
        has_intervals = not design.absorption or first.inference.se_kind == "classical"
        yield Picture(figure, f"Adjusted means by {text}{', with 95% intervals' * has_intervals}.")
    except BayeslinError:  # it has no levels
        if name in (predictors := figures.plotted_predictors(first)):
            figure = figures.curves(fits, LEVEL, None, name)
            yield Picture(figure, f"The fit against {text}.{held * (len(predictors) > 1)}")


def _first(shown: int, count: int, things: str) -> str:
    return f" The first {shown} of {count:,} {things} are shown." * (count > shown)


def _pictures(fits: figures.Regressions, has_rows: bool, names: Sequence[str]) -> Iterator[Part]:
    design, n = next((regression.design, regression.basis.n) for regression in fits.values())
    caption = f"Estimates and 95% intervals. {_SCALES}"
    caption += _first(MOST_TERMS, len(design.names), "terms")
    if design.names:
        yield Picture(figures.coefficients(fits, LEVEL, None, names=names), caption)
    predictors = figures.plotted_predictors(next(iter(fits.values()))) if has_rows else []
    if len(predictors) > bool(design.formula.groups):  # the groups' own plot shows one
        caption = "The fit, with 95% bands for the mean and for a new observation."
        held = " Other predictors are at their medians or modes, and points are partial residuals."
        caption += held * (len(predictors) > 1)
        caption += " The absorbed effects are at their average." * bool(design.absorption)
        caption += f" The points are a sample of {SAMPLE_ROWS:,} rows." * (n > SAMPLE_ROWS)
        caption += _first(MOST_PANELS, len(predictors), "predictors")
        yield Picture(figures.curves(fits, LEVEL, None), caption)
