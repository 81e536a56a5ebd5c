"""A finished write-up: findings, tables, plots, checks and methods."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from bayeslin.analysis.figures import MOST_TERMS
from bayeslin.analysis.sample import SAMPLE_ROWS
from bayeslin.errors import BayeslinError
from bayeslin.render.document import Bullets, Document, Grid, Heading, Paragraph, Part, Picture
from bayeslin.render.files import check_suffix, require_not_read, write_document
from bayeslin.render.plots.series import MOST_PANELS
from bayeslin.results import summaries, words
from bayeslin.results.base import Result
from bayeslin.results.comparison import Comparison
from bayeslin.results.findings import caveat, findings
from bayeslin.results.methods import methods
from bayeslin.results.posterior import Posterior
from bayeslin.results.ridge import RidgeFit

type Reportable = Result[Any] | Comparison


def report(result: Reportable, path: str | os.PathLike[str], *, title: str | None = None) -> None:
    """Write a report as .html, .md, .tex, .docx or .txt, or its main table as .csv."""
    if not isinstance(result, Result | Comparison):
        raise BayeslinError(
            f"report takes a result of ols, bayes, ridge or compare, not a {type(result).__name__}."
        )
    require_not_read(path, result._inputs)
    only_table = check_suffix(path) == ".csv"
    parts = (
        [p for p in _estimates(result) if isinstance(p, Grid)]
        if only_table
        else list(_parts(result))
    )
    write_document(Document(title or f"Linear regression: {result.formula}", parts), path)


def _parts(result: Reportable) -> Iterator[Part]:
    fits: list[Result[Any]] = (
        [result.ols, result.bayes] if isinstance(result, Comparison) else [result]
    )
    first, last = fits[0]._fitted, fits[-1]
    has_rows = all(fit._fitted.solution.rows is not None for fit in fits)
    checks = result.check() if has_rows else None
    yield Heading("Findings")
    if len(fits) > 1:
        yield Paragraph("By least squares:")
    yield Bullets(findings(first))
    if isinstance(result, Comparison):
        if not result._differences.agree:
            yield Paragraph("By the posterior:")
            yield Bullets(findings(last._fitted))
        yield from map(Paragraph, result._differences.explanation())
    yield Paragraph(caveat(first))
    if checks and not checks.ok:
        yield Paragraph(
            f"Read these with care: the checks found problems ({', '.join(checks.problems)})."
        )
    yield Heading("Estimates")
    yield from _estimates(result)
    yield from summaries.notes_section(result.notes)
    yield from _pictures(result, fits, has_rows)
    yield Heading("Checks")
    unchecked = Paragraph(
        "The checks need the rows, which a loaded or updated model does not hold."
    )
    yield from checks._parts() if checks else [unchecked]
    if has_rows and first.basis.rss:
        caption = "Residuals of least squares against fitted values, normal quantiles and leverage."
        yield Picture(result.plot("residuals"), caption)
    if isinstance(last, Posterior):
        yield from _bayesian_checks(last, has_rows)
    yield Heading("Methods")
    yield Paragraph(methods([fit._fitted for fit in fits]))


def _estimates(result: Reportable) -> Iterator[Part]:
    """The summary up to its priors and notes, which have places of their own here."""
    for part in result._document().parts:
        if isinstance(part, Heading):
            return
        if isinstance(part, Grid):
            yield replace(part, caption=f"Estimates for {result.formula}.")
            if isinstance(result, Comparison):
                yield Paragraph(
                    f"Least squares: {' '.join(words.fit_statistics(result.ols._fitted))}"
                )
                return
        else:
            yield part


def _first(shown: int, count: int, things: str) -> str:
    return f" The first {shown} of {count:,} {things} are shown." * (count > shown)


def _pictures(result: Reportable, fits: list[Result[Any]], has_rows: bool) -> Iterator[Part]:
    design = fits[0]._fitted.design
    yield Heading("Plots")
    caption = "Estimates and 95% intervals. Each term has its own scale, and all share zero."
    yield Picture(
        result.plot("coefficients"), caption + _first(MOST_TERMS, len(design.names), "terms")
    )
    if has_rows and (predictors := design.array_names or design.formula.predictors):
        caption = "The fit, with 95% bands for the mean and for a new observation."
        if len(predictors) > 1:
            caption += (
                " Other predictors are at their medians or modes, and points are partial residuals."
            )
        caption += f" The points are a sample of {SAMPLE_ROWS:,} rows." * (result.n > SAMPLE_ROWS)
        yield Picture(
            result.plot("fit"), caption + _first(MOST_PANELS, len(predictors), "predictors")
        )
    if isinstance(result, RidgeFit) and (has_rows or result._fitted.inference.searched):
        yield Picture(
            result.plot("path"), "Standardised slopes and leave-one-out error by penalty."
        )


def _bayesian_checks(result: Posterior, has_rows: bool) -> Iterator[Part]:
    model = result._fitted.inference.model
    if model.is_point_mass:
        return
    if has_rows:
        yield Picture(
            result.plot("predictive"), "The observed response, and data drawn from the posterior."
        )
    if model.gaussians or model.non_gaussian:
        yield Heading("The priors' influence")
        caption = "Each coefficient's prior and posterior, scaled to the same height."
        caption += f" {MOST_PANELS} of the terms are shown." * (len(model.names) > MOST_PANELS)
        yield Picture(result.plot("prior"), caption)
        if model.is_conjugate:  # any other model would be sampled again at each scale
            yield from result.sensitivity()._parts()
