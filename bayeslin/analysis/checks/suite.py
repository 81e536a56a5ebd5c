"""All the checks that apply to a fit."""

from bayeslin.analysis.checks import noise, predictive, structure
from bayeslin.analysis.checks.finding import Finding
from bayeslin.analysis.checks.sums import residual_sums
from bayeslin.analysis.regression import AnyRegression


def check(*fits: AnyRegression) -> list[Finding]:
    """Of one fit, or of the two in a comparison."""
    regression, errors = fits[-1], fits[0].inference.se_kind
    basis = regression.basis
    if not basis.rss or basis.df_resid < 3:
        why = "The fit is perfect" if basis.perfect else "There are too few rows to spare"
        unchecked = Finding("residuals", False, f"{why}, so the residuals cannot be checked.")
        return [unchecked, structure.collinearity(regression)]
    sums = residual_sums(regression)
    findings = [
        structure.linearity(regression, sums),
        noise.constant_variance(regression, sums, errors),
        noise.normality(regression, sums),
        noise.autocorrelation(regression, sums, errors),
        structure.collinearity(regression),
        structure.influential_rows(regression, sums),
    ]
    if regression.inference.interval_kind == "credible":
        block, observed, replicates = predictive.replicated(regression, predictive.REPLICATES)
        findings.append(predictive.resemblance(regression, observed, replicates))
        findings.append(predictive.coverage(regression, block, observed))
    return findings
