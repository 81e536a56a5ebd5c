"""All the checks that apply to a fit."""

from typing import Any

from bayeslin.analysis.checks import noise, predictive, structure
from bayeslin.analysis.checks.finding import Finding
from bayeslin.analysis.checks.sums import residual_sums
from bayeslin.analysis.fitted import Fitted
from bayeslin.bayesian.exact.posterior import Exact
from bayeslin.bayesian.mcmc.posterior import Sampled


def check(fitted: Fitted[Any], errors: str) -> list[Finding]:
    """`errors` is the kind of standard error in use, which may already answer a problem."""
    basis = fitted.basis
    if not basis.rss or basis.df_resid < 3:
        why = "The fit is perfect" if basis.perfect else "There are too few rows to spare"
        unchecked = Finding("residuals", False, f"{why}, so the residuals cannot be checked.")
        return [unchecked, structure.collinearity(fitted)]
    sums = residual_sums(fitted)
    findings = [
        structure.linearity(fitted, sums),
        noise.constant_variance(fitted, sums, errors),
        noise.normality(fitted, sums),
        noise.autocorrelation(fitted, sums, errors),
        structure.collinearity(fitted),
        structure.influential_rows(fitted, sums),
    ]
    if isinstance(fitted.inference, Exact | Sampled):
        block, observed, replicates = predictive.replicated(fitted, predictive.REPLICATES)
        findings.append(predictive.resemblance(fitted, observed, replicates))
        findings.append(predictive.coverage(fitted, block, observed))
    return findings
