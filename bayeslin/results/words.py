"""Phrases that summaries, tables and reports share."""

from typing import Any

import numpy as np

from bayeslin.analysis.fitted import Fitted
from bayeslin.bayesian.exact.posterior import Exact
from bayeslin.bayesian.mcmc.posterior import Sampled
from bayeslin.bayesian.noise import noise_statements
from bayeslin.errors import counted
from bayeslin.least_squares.inference import LeastSquares
from bayeslin.render.document import Numeric
from bayeslin.render.numbers import estimate, number, p_value, whole

MOST_PRIORS = 12


def fixed(x: float, places: int = 2) -> Numeric:
    return Numeric(f"{round(x, places) + 0.0:.{places}f}") if abs(x) < 1e5 else number(x, 3)


def r_squared(fvu: float) -> Numeric:
    """With enough digits that a near-perfect fit does not read as perfect."""
    return estimate(1 - fvu, 10 * fvu) if fvu else Numeric("1")


def r2_name(fitted: Fitted[Any]) -> str:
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


def fit_statistics(fitted: Fitted[LeastSquares]) -> list[str]:
    inference, test = fitted.inference, fitted.inference.overall
    p = "< 0.001" if test.p < 0.001 else f"= {p_value(test.p)}"
    f = f"F({test.df}, {number(test.df_resid, 3)}) = {number(test.f)}, p {p}"
    return [
        f"σ = {number(inference.sigma)} on {fitted.basis.df_resid:,} df. {r2_name(fitted)} = "
        f"{r_squared(inference.fvu)} (adjusted {r_squared(inference.adjusted_fvu)}), "
        f"unexplained {number(inference.fvu)}. MSE = {number(fitted.basis.rss / fitted.basis.n)}.",
        f"{'F is undefined' if np.isnan(test.f) else f}. "
        f"Log-likelihood {fixed(inference.loglik, 1)}, AIC {fixed(inference.aic, 1)}, "
        f"BIC {fixed(inference.bic, 1)}.",
    ]
