"""Reports, and tables of several models."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from bayeslin.errors import BayeslinError
from bayeslin.foreign import naming_options
from bayeslin.render.document import Document
from bayeslin.reporting.side_by_side import side_by_side
from bayeslin.results.base import Result
from bayeslin.results.comparison import Comparison, descriptions_of, named_fits
from bayeslin.results.labels import require_level
from bayeslin.results.table import ModelTable


@naming_options
def report(
    result: Result[Any] | Comparison, path: str | os.PathLike[str], *, title: str | None = None
) -> None:
    """Write a report as .html, .md, .tex, .docx or .txt, or its main table as .csv."""
    if not isinstance(result, Result | Comparison):
        raise BayeslinError(
            f"report takes a result of ols, bayes, ridge or compare, not a {type(result).__name__}."
        )
    from bayeslin.render.files import check_suffix, require_not_read, write_document
    from bayeslin.reporting.report import captioned_estimates, report_parts

    fits, comparison = descriptions_of(result)
    require_not_read(path, [file for fit in fits for file in fit.regression.solution.inputs])
    parts = (captioned_estimates if check_suffix(path) == ".csv" else report_parts)(
        fits, comparison
    )
    write_document(Document(title or f"Linear regression: {result.formula}", list(parts)), path)


@naming_options
def table(
    models: Mapping[str, Any] | Sequence[Any],
    *,
    labels: Mapping[str, str] | None = None,
    terms: Sequence[str] | None = None,
    brackets: str = "se",
    level: float = 0.95,
    digits: int | None = None,
    caption: str = "",
) -> ModelTable:
    """Models of any kind side by side.

    labels: new names for coefficients.
    terms: the coefficients to show, in order.
    brackets: "se" or "interval".
    digits: significant digits. By default, enough to resolve each standard error.
    """
    options = (labels or {}, terms, brackets, require_level(level), digits, caption)
    return ModelTable(side_by_side(named_fits(models), *options))
