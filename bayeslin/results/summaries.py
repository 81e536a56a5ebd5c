"""The printed summary of each kind of fit, which reports reuse."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Protocol

from bayeslin.analysis.differences import Differences
from bayeslin.analysis.fitted import Fitted
from bayeslin.analysis.posteriors import noise_estimates, probability_positive
from bayeslin.bayesian.exact.posterior import Exact
from bayeslin.bayesian.mcmc.posterior import Sampled
from bayeslin.least_squares.inference import LeastSquares
from bayeslin.least_squares.ridge import Ridge
from bayeslin.moments.targets import Estimates
from bayeslin.render.document import Bullets, Document, Grid, Heading, Paragraph, Part
from bayeslin.render.numbers import estimate, number, p_value, probability, span, whole
from bayeslin.results import words

LEVEL = 0.95
MOST_TERMS = 200
INTERVAL = "95% interval"

type Column = tuple[str, Iterable[str]]


class Noted(Protocol):
    @property
    def formula(self) -> str: ...

    @property
    def notes(self) -> tuple[str, ...]: ...


def document(title: str, result: Noted, parts: Iterable[Part]) -> Document:
    return Document(f"{title}: {result.formula}", [*parts, *notes_section(result.notes)])


def notes_section(notes: Sequence[str]) -> list[Part]:
    return [Heading("Notes"), Bullets(notes)] if notes else []


def _grid(
    names: Sequence[str],
    columns: Sequence[Column],
    below: Sequence[Sequence[str]] = (),
    note: str = "",
    groups: dict[str, tuple[int, int]] | None = None,
) -> Grid:
    """Columns are lazy, so that only the rows shown are formatted."""
    titles, cells = zip(*columns, strict=True)
    rows = [list(row) for row in zip(names[:MOST_TERMS], *cells, strict=False)]
    padded = [[*row, *[""] * (1 + len(titles) - len(row))] for row in below]
    if len(names) > MOST_TERMS:
        note = f"{note} {len(names) - MOST_TERMS:,} more coefficients are in table().".strip()
    rules = [len(rows)] if below else []
    return Grid(["", *titles], rows + padded, note=note, groups=groups or {}, rules=rules)


def _cells(estimates: Estimates) -> tuple[Iterable[str], Iterable[str], Iterable[str]]:
    """Values, errors and intervals. The interval sets the digits, as an sd may not exist."""
    value, se, lower, upper = estimates
    return map(estimate, value, (upper - lower) / 4), map(number, se), map(span, lower, upper)


def _noise_rows(fitted: Fitted[Exact | Sampled]) -> list[list[str]]:
    """Each with its name, mean, sd and interval."""
    titles = {"sigma": "σ", "r2": words.r2_name(fitted), "fvu": "Unexplained", "nu": "ν"}
    return [
        [
            titles.get(name, name.replace("sigma", "σ", 1)),
            estimate(mean, (upper - lower) / 4),
            number(sd),
            span(lower, upper),
        ]
        for name, (mean, sd, lower, upper) in noise_estimates(fitted.inference, LEVEL).items()
    ]


def _priors(posterior: Exact | Sampled) -> list[Part]:
    return [Heading("Priors"), Bullets(words.prior_lines(posterior))]


def of_least_squares(fitted: Fitted[LeastSquares]) -> list[Part]:
    inference, (value, se, interval) = fitted.inference, _cells(fitted.coefficients(LEVEL))
    columns = [
        ("Estimate", value),
        ("Std. error", se),
        ("t", map(words.fixed, inference.t)),
        ("p", map(p_value, inference.p)),
        (INTERVAL, interval),
    ]
    return [
        Paragraph(f"n = {fitted.basis.n:,}, {words.errors_in_words(inference)}."),
        _grid(fitted.design.names, columns),
        *map(Paragraph, words.fit_statistics(fitted)),
    ]


def of_posterior(fitted: Fitted[Exact | Sampled]) -> list[Part]:
    posterior = fitted.inference
    columns = list(zip(("Mean", "SD", INTERVAL), _cells(fitted.coefficients(LEVEL)), strict=True))
    columns.append(("P(> 0)", map(probability, probability_positive(fitted))))
    if isinstance(posterior, Sampled):
        columns.append(("R-hat", (words.fixed(value, 3) for value in posterior.diagnostics.r_hat)))
        columns.append(("ESS", map(whole, posterior.diagnostics.ess_bulk)))
    return [
        Paragraph(f"n = {fitted.basis.n:,}, {words.engine_in_words(posterior)}."),
        _grid(fitted.design.names, columns, _noise_rows(fitted)),
        *_priors(posterior),
    ]


def of_ridge(fitted: Fitted[Ridge]) -> list[Part]:
    ridge, titles = fitted.inference, ("Estimate", "Std. error", INTERVAL)
    columns = list(zip(titles, _cells(fitted.coefficients(LEVEL)), strict=True))
    how = "standardised columns" if ridge.standardize else "the columns as given"
    if ridge.searched:
        how += f", chosen by leave-one-out error ({number(ridge.searched[1].min())})"
    return [
        Paragraph(f"n = {fitted.basis.n:,}, penalty {number(ridge.penalty)} on {how}."),
        _grid(fitted.design.names, columns),
        Paragraph(
            f"{number(ridge.effective_df, 3)} effective df. σ = {number(ridge.sigma)}. "
            f"{words.r2_name(fitted)} = {words.r_squared(ridge.fvu)}. The intervals are those of "
            "the Normal prior to which the penalty is equivalent."
        ),
    ]


def of_comparison(differences: Differences) -> list[Part]:
    fit, posterior = differences.fit.inference, differences.posterior.inference
    (value, _, interval), (mean, _, credible) = _cells(differences.ols), _cells(differences.bayes)
    shift, ratio = differences.shift_and_ratio
    columns = [
        ("Estimate", value),
        (INTERVAL, interval),
        ("p", map(p_value, fit.p)),
        ("Mean", mean),
        (INTERVAL, credible),
        ("P(sign)", map(probability, differences.sign_probability)),
        ("Shift", map(words.fixed, shift)),
        ("Width", map(words.fixed, ratio)),
    ]
    own = (number(fit.sigma), words.r_squared(fit.fvu), number(fit.fvu))
    noise = zip_longest(own, _noise_rows(differences.posterior), fillvalue="")
    below = [[row[0], figure, "", "", row[1], row[3]] for figure, row in noise]
    key = (
        "P(sign) is the posterior probability of the mean's sign. Shift is from least squares to "
        "the posterior mean, in standard errors, and Width is the ratio of their intervals."
    )
    groups = {"Least squares": (1, 3), "Bayesian": (4, 6)}
    return [
        Paragraph(
            f"n = {fit.basis.n:,}. Least squares: {words.errors_in_words(fit)}. "
            f"Bayesian: {words.engine_in_words(posterior)}."
        ),
        _grid(differences.fit.design.names, columns, below, key, groups),
        *map(Paragraph, differences.explanation()),
        *_priors(posterior),
    ]
