"""Reports, and tables of several models."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, cast

from bayeslin.analysis.effects import predictor
from bayeslin.errors import BayeslinError, listed, require_choice, require_whole, unknown
from bayeslin.foreign import naming_options
from bayeslin.io.stored import is_a
from bayeslin.render.document import Document
from bayeslin.reporting.findings.sentences import Brief
from bayeslin.reporting.names import columns_of, labelled_term, outcome
from bayeslin.reporting.side_by_side import STARS, Models, Style, of_frame, side_by_side
from bayeslin.results.base import Result
from bayeslin.results.comparison import Comparison, descriptions_of, named_fits
from bayeslin.results.labels import require_level
from bayeslin.results.table import ModelTable


@naming_options
def report(
    result: Result[Any] | Comparison | Mapping[str, Any],
    path: str | os.PathLike[str],
    *,
    title: str | None = None,
    focus: str | None = None,
    labels: Mapping[str, str] | None = None,
    randomized: bool = False,
) -> None:
    """Write a report as .html, .md, .tex, .docx or .txt, or its main table as .csv.

    result: a fit, a comparison, or several models as {name: fit}.
    focus: the column that the study is about. The others are then what was adjusted for.
    labels: names for columns. The default is any that a Stata, SPSS or SAS file holds.
    randomized: leave out the sentence that associations need not be causes.
    """
    if not isinstance(result, Result | Comparison | Mapping):
        raise BayeslinError(
            f"report takes a fit or a comparison, not a {type(result).__name__}."
            + " Report its .fit." * hasattr(result, "fit")
        )
    from bayeslin.render.files import check_suffix, require_not_read, write_document
    from bayeslin.reporting.report import captioned_estimates, report_parts, several_parts

    models = named_fits(result)
    regressions = [fit.regression for fit in models.values()]
    if any(getattr(each.inference, "is_prior", False) for each in regressions):
        raise BayeslinError(
            'A report needs a posterior. For the priors, use plot("prior_predictive").'
        )
    require_not_read(path, [file for each in regressions for file in each.solution.inputs])
    designs, is_table = [each.design for each in regressions], check_suffix(path) == ".csv"
    known = [name for design in designs for name in columns_of(design)]
    for name in (name for name in _with_stored(labels, models) if name not in known):
        raise unknown("column", name, known)
    if focus is not None:
        design = next((d for d in designs if focus in columns_of(d)), designs[0])
        lagged = {name: lag.of for lag in design.formula.lags for name in (lag.name, lag.of)}
        focus = lagged.get(str(focus)) or predictor(design, focus)
    brief = Brief(focus, _with_stored(labels, models), randomized)
    if isinstance(result, Mapping):
        grid = table(result, labels=labels)._grid
        parts = [grid] if is_table else list(several_parts(models, grid, brief))
    else:
        both = descriptions_of(result)
        parts = captioned_estimates(*both) if is_table else report_parts(*both, brief)
    outcomes = listed(dict.fromkeys(outcome(design, brief.labels) for design in designs))
    kind = (
        "Mixed model" if all(design.formula.groups for design in designs) else "Linear regression"
    )
    write_document(Document(title or f"{kind} of {outcomes}", parts), path)


@naming_options
def table(
    models: Mapping[str, Any] | Sequence[Any],
    *,
    labels: Mapping[str, str] | None = None,
    terms: Sequence[str] | None = None,
    drop: Sequence[str] = (),
    stats: Sequence[str] | None = None,
    rows: Mapping[str, Sequence[Any]] | None = None,
    stars: bool | Sequence[float] = False,
    brackets: str = "se",
    level: float = 0.95,
    digits: int | None = None,
    decimals: int | None = None,
    caption: str = "",
) -> ModelTable:
    """Models of any kind side by side, or a DataFrame such as `means` or `anova` gives.

    labels: names for columns, which reach their levels, powers and products, or for coefficients.
    terms, drop: the terms or coefficients to show, in order, and those to leave out.
    stats: the statistics below, such as ["n", "adj_r2", "within_r2"].
    rows: more rows, such as {"Controls": ["No", "Yes"]}.
    stars: True for p below 0.05, 0.01 and 0.001, or other such levels.
    brackets: "se" or "interval".
    digits, decimals: significant digits, or places. By default, enough to resolve each error.
    """
    require_choice("brackets", brackets, ("se", "interval"))
    if digits is not None and decimals is not None:
        raise BayeslinError("Give digits or decimals, not both.")
    levels = _listing(STARS * stars if isinstance(stars, bool) else stars)
    if not all(isinstance(each, float) and 0 < each < 1 for each in levels):
        raise BayeslinError("stars takes True, or levels such as [0.1, 0.05, 0.01].")
    style = Style(
        brackets,
        require_level(level),
        None if digits is None else require_whole("digits", digits, 1, 15),
        None if decimals is None else require_whole("decimals", decimals, 0, 15),
        tuple(sorted(levels, reverse=True)),
    )
    frame = cast(Any, models)
    if is_a(frame, "pandas", "Series"):  # one estimate
        frame = frame.to_frame(frame.name or "").T
    if hasattr(frame, "iterrows"):
        if level != 0.95:
            raise BayeslinError("This table holds its intervals. Pass level= to what made it.")
        if terms or drop or stats or rows:
            raise BayeslinError("For a DataFrame, choose its rows and columns with pandas first.")
        is_of_terms = bool({"f", "chi2", "bayes_factor"} & set(frame.columns))
        frame = frame.rename(
            index=(lambda term: labelled_term(str(term), labels or {}))
            if is_of_terms
            else labels or {}
        )
        index = frame.index.to_frame().to_numpy(object).tolist()
        columns = {name: column.to_numpy() for name, column in frame.items()}
        names = [(labels or {}).get(name, name) for name in frame.index.names]
        return ModelTable(of_frame(index, columns, names, style, caption))
    shown, below = (None if each is None else _listing(each) for each in (terms, stats))
    fits = named_fits(models)
    options = (shown, _listing(drop), below, rows or {}, style, caption)
    return ModelTable(side_by_side(fits, _with_stored(labels, fits), *options))


def _with_stored(labels: Mapping[str, str] | None, fits: Models) -> dict[str, str]:
    """The user's labels, and for other columns those of their files that tell them apart.

    One mapping can serve a whole study, so columns of the data that no model uses are passed over.
    """
    solutions = [fit.regression.solution for fit in fits.values()]
    stored = {name: text for solution in solutions for name, text in solution.labels.items()}
    counts, tables = Counter(stored.values()), (s.rows.table for s in solutions if s.rows)
    unused = {name for table in tables if table for name in table.names}
    unused -= {name for solution in solutions for name in columns_of(solution.design)}
    chosen = {name: text for name, text in stored.items() if counts[text] == 1} | dict(labels or {})
    return {name: text for name, text in chosen.items() if name not in unused}


def _listing(values: Any) -> list[Any]:
    return [values] if isinstance(values, str | float | int) else list(values)
