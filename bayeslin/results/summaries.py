"""The printed summary of each kind of fit, which reports reuse."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import numpy as np

from bayeslin.analysis.differences import Differences
from bayeslin.analysis.fitted import Fitted
from bayeslin.arrays import Array
from bayeslin.bayesian.exact import Exact
from bayeslin.bayesian.noise import noise_statements
from bayeslin.bayesian.sampled import Sampled
from bayeslin.errors import counted
from bayeslin.least_squares.inference import LeastSquares
from bayeslin.least_squares.ridge import Ridge
from bayeslin.moments.targets import Estimates, Targets
from bayeslin.render.document import Bullets, Document, Grid, Heading, Numeric, Paragraph, Part
from bayeslin.render.numbers import estimate, number, p_value, probability, span, whole

LEVEL = 0.95
MOST_TERMS = 200
MOST_PRIORS = 12


class Noted(Protocol):
    @property
    def formula(self) -> str: ...

    @property
    def notes(self) -> tuple[str, ...]: ...


def document(title: str, result: Noted, parts: Iterable[Part]) -> Document:
    return Document(f"{title}: {result.formula}", [*parts, *notes_section(result.notes)])


def notes_section(notes: Sequence[str]) -> list[Part]:
    return [Heading("Notes"), Bullets(notes)] if notes else []


def _grid(names: Sequence[str], columns: dict[str, Iterable[str]], **options: Any) -> Grid:
    """Columns are lazy, so that only the rows shown are formatted."""
    rows = [list(row) for row in zip(names[:MOST_TERMS], *columns.values(), strict=False)]
    if len(names) > MOST_TERMS:
        options["note"] = f"{len(names) - MOST_TERMS:,} more coefficients are in table()."
    return Grid(["", *(title.strip() for title in columns)], rows, **options)


def _estimate_columns(estimates: Estimates, value: str, se: str) -> dict[str, Iterable[str]]:
    return {
        value: map(estimate, estimates.value, (estimates.upper - estimates.lower) / 4),
        se: map(number, estimates.se),
        "95% interval": map(span, estimates.lower, estimates.upper),
    }


def _fixed(x: float, places: int = 2) -> Numeric:
    return Numeric(f"{round(x, places) + 0.0:.{places}f}") if abs(x) < 1e5 else number(x, 3)


def r_squared(fvu: float) -> str:
    """With enough digits that a near-perfect fit does not read as perfect."""
    return estimate(1 - fvu, 10 * fvu) if fvu else "1"


def _r2_name(fitted: Fitted[Any]) -> str:
    return "R²" if fitted.basis.centred else "Uncentred R²"


def errors_in_words(inference: LeastSquares) -> str:
    sandwich = inference.sandwich
    if sandwich is None:
        return "classical standard errors"
    if sandwich.clusters:
        clusters = " × ".join(map(whole, sandwich.clusters))
        df = "Satterthwaite df" if sandwich.kind == "CR2" else f"{sandwich.df:,} df"
        return f"{sandwich.kind} clustered standard errors ({clusters} clusters, {df})"
    if sandwich.lags is not None:
        return f"HAC (Newey–West) standard errors with {counted(sandwich.lags, 'lag')}"
    return f"{sandwich.kind} robust standard errors"


def engine_in_words(posterior: Exact | Sampled) -> str:
    if isinstance(posterior, Exact):
        return "exact engine, with no Monte Carlo error in the coefficients"
    sampling, diagnostics = posterior.sampling, posterior.diagnostics
    smallest = min(np.nanmin(diagnostics.ess_bulk), np.nanmin(diagnostics.ess_tail))
    return (
        f"PyMC engine (NUTS), {counted(sampling.chains, 'chain')} of {sampling.draws:,} draws, "
        f"seed {sampling.seed}: R-hat at most {np.nanmax(diagnostics.r_hat):.3f}, effective sample "
        f"size at least {whole(smallest)}, {counted(diagnostics.divergences, 'divergence')}"
    )


def prior_statements(posterior: Exact | Sampled) -> dict[str, str]:
    return posterior.model.statements() | noise_statements(posterior.model.specification)


def prior_lines(posterior: Exact | Sampled) -> list[str]:
    lines = [f"{subject}: {words}" for subject, words in prior_statements(posterior).items()]
    if len(lines) > MOST_PRIORS:
        return [
            *lines[: MOST_PRIORS - 3],
            f"{len(lines) - MOST_PRIORS + 1:,} more, in .priors",
            *lines[-2:],
        ]
    return lines


def probability_positive(fitted: Fitted[Exact | Sampled]) -> Array:
    zeros = np.zeros(len(fitted.basis.coef))
    if fitted.inference.model.is_point_mass:
        return fitted.without_dropped((fitted.basis.coef > 0) * 1.0)
    return fitted.without_dropped(
        1 - fitted.inference.probability_below(Targets(fitted.basis), zeros)
    )


def noise_estimates(posterior: Exact | Sampled, level: float) -> dict[str, tuple[float, ...]]:
    """The mean, sd and interval of σ, R², 1 − R², and any parameter of the noise model."""

    def describe(values: Array) -> tuple[float, ...]:
        return values.mean(), values.std(), *np.quantile(values, [(1 - level) / 2, (1 + level) / 2])

    draws, design = posterior.draws, posterior.model.specification.scale_design
    _, sd, lower, upper = describe(draws.fvu(posterior.model))
    rows: dict[str, tuple[float, ...]] = {
        "sigma": posterior.sigma_estimate(level),
        "r2": (1 - posterior.fvu, sd, 1 - upper, 1 - lower),
        "fvu": (posterior.fvu, sd, lower, upper),
    }
    if draws.nu is not None:
        rows["nu"] = describe(draws.nu)
    if draws.gamma is not None and design is not None:
        slopes = zip(design.names[1:], draws.gamma.T, strict=True)
        rows |= {f"log sigma: {name}": describe(values) for name, values in slopes}
    return rows


def fit_statistics(fitted: Fitted[LeastSquares]) -> list[str]:
    inference, test = fitted.inference, fitted.inference.overall
    p = p_value(test.p)
    return [
        f"σ = {number(inference.sigma)} on {fitted.basis.df_resid:,} df. {_r2_name(fitted)} = "
        f"{r_squared(inference.fvu)} (adjusted {r_squared(inference.adjusted_fvu)}), "
        f"unexplained {number(inference.fvu)}. MSE = {number(fitted.basis.rss / fitted.basis.n)}.",
        f"F({test.df}, {number(test.df_resid, 3)}) = {number(test.f)}, "
        f"p {p.replace('<', '< ') if '<' in p else f'= {p}'}. "
        f"Log-likelihood {_fixed(inference.loglik, 1)}, AIC {_fixed(inference.aic, 1)}, "
        f"BIC {_fixed(inference.bic, 1)}.",
    ]


def of_least_squares(fitted: Fitted[LeastSquares]) -> list[Part]:
    inference = fitted.inference
    *first, interval = _estimate_columns(
        fitted.coefficients(LEVEL), "Estimate", "Std. error"
    ).items()
    columns = dict(
        [*first, ("t", map(_fixed, inference.t)), ("p", map(p_value, inference.p)), interval]
    )
    return [
        Paragraph(f"n = {fitted.basis.n:,}, {errors_in_words(inference)}."),
        _grid(fitted.design.names, columns),
        *map(Paragraph, fit_statistics(fitted)),
    ]


def _noise_rows(fitted: Fitted[Exact | Sampled]) -> dict[str, tuple[float, ...]]:
    titles = {"sigma": "σ", "r2": _r2_name(fitted), "fvu": "Unexplained", "nu": "ν"}
    rows = noise_estimates(fitted.inference, LEVEL)
    return {titles.get(name, name.replace("sigma", "σ", 1)): row for name, row in rows.items()}


def _with_rows(grid: Grid, rows: Iterable[list[str]]) -> Grid:
    more = [row + [""] * (len(grid.header) - len(row)) for row in rows]
    return Grid(
        grid.header, [*grid.rows, *more], note=grid.note, groups=grid.groups, rules=[len(grid.rows)]
    )


def of_posterior(fitted: Fitted[Exact | Sampled]) -> list[Part]:
    posterior = fitted.inference
    columns = _estimate_columns(fitted.coefficients(LEVEL), "Mean", "SD")
    columns["P(> 0)"] = map(probability, probability_positive(fitted))
    if isinstance(posterior, Sampled):
        columns["R-hat"] = (_fixed(value, 3) for value in posterior.diagnostics.r_hat)
        columns["ESS"] = map(whole, posterior.diagnostics.ess_bulk)
    noise = (
        [name, estimate(mean, (upper - lower) / 4), number(sd), span(lower, upper)]
        for name, (mean, sd, lower, upper) in _noise_rows(fitted).items()
    )
    return [
        Paragraph(f"n = {fitted.basis.n:,}, {engine_in_words(posterior)}."),
        _with_rows(_grid(fitted.design.names, columns), noise),
        Heading("Priors"),
        Bullets(prior_lines(posterior)),
    ]


def of_ridge(fitted: Fitted[Ridge]) -> list[Part]:
    ridge = fitted.inference
    chosen = (
        f", chosen by leave-one-out error ({number(ridge.searched[1].min())})"
        if ridge.searched
        else ""
    )
    scaled = "standardised columns" if ridge.standardize else "the columns as given"
    return [
        Paragraph(f"n = {fitted.basis.n:,}, penalty {number(ridge.penalty)} on {scaled}{chosen}."),
        _grid(
            fitted.design.names,
            _estimate_columns(fitted.coefficients(LEVEL), "Estimate", "Std. error"),
        ),
        Paragraph(
            f"{number(ridge.effective_df, 3)} effective df. σ = {number(ridge.sigma)}. "
            f"{_r2_name(fitted)} = {r_squared(ridge.fvu)}. The intervals are those of the Normal "
            "prior to which the penalty is equivalent."
        ),
    ]


def comparison_grid(differences: Differences) -> Grid:
    ols, bayes, (shift, ratio) = differences.ols, differences.bayes, differences.shift_and_ratio
    fit = differences.fit.inference
    columns: dict[str, Iterable[str]] = {
        "Estimate": map(estimate, ols.value, ols.se),
        "95% interval": map(span, ols.lower, ols.upper),
        "p": map(p_value, fit.p),
        "Mean": map(estimate, bayes.value, (bayes.upper - bayes.lower) / 4),
        "95% interval ": map(span, bayes.lower, bayes.upper),
        "P(sign)": map(probability, differences.sign_probability),
        "Shift": map(_fixed, shift),
        "Width": map(_fixed, ratio),
    }
    groups = {"Least squares": (1, 3), "Bayesian": (4, 6)}
    own = [number(fit.sigma), Numeric(r_squared(fit.fvu)), number(fit.fvu), *[""] * 1000]
    noise = (
        [name, value, "", "", estimate(mean, (upper - lower) / 4), span(lower, upper)]
        for value, (name, (mean, _, lower, upper)) in zip(
            own, _noise_rows(differences.posterior).items(), strict=False
        )
    )
    grid = _with_rows(_grid(differences.fit.design.names, columns, groups=groups), noise)
    key = (
        "P(sign) is the posterior probability of the mean's sign. Shift is from least squares to "
        "the posterior mean, in standard errors, and Width is the ratio of their intervals."
    )
    return Grid(
        grid.header, grid.rows, note=f"{key} {grid.note}".strip(), groups=groups, rules=grid.rules
    )


def of_comparison(differences: Differences) -> list[Part]:
    fit, posterior = differences.fit, differences.posterior.inference
    return [
        Paragraph(
            f"n = {fit.basis.n:,}. Least squares: {errors_in_words(fit.inference)}. "
            f"Bayesian: {engine_in_words(posterior)}."
        ),
        comparison_grid(differences),
        *map(Paragraph, differences.explanation()),
        Heading("Priors"),
        Bullets(prior_lines(posterior)),
    ]
