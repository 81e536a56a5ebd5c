"""All the checks that apply to a fit."""

from dataclasses import replace
from operator import add
from typing import cast

import numpy as np

from bayeslin.analysis.checks import noise, predictive, rows, structure
from bayeslin.analysis.checks.finding import Finding
from bayeslin.analysis.checks.sums import residual_sums
from bayeslin.analysis.regression import AnyRegression, Regression
from bayeslin.bayesian.posterior import PosteriorInference
from bayeslin.least_squares.inference import LeastSquares
from bayeslin.least_squares.solving import solve


def check(*fits: AnyRegression) -> list[Finding]:
    """Of one fit, or of the two in a comparison. Where those differ, each is named."""
    *others, findings = (_check(regression) for regression in fits)
    of_least_squares = {finding.name: finding for each in others for finding in each}

    def merged(own: Finding) -> Finding:
        other = of_least_squares.get(own.name, own)
        if (other.message, other.remedy) == (own.message, own.remedy):
            return own
        worse, better = (own, other) if own.problem and not other.problem else (other, own)
        titles = ("The posterior", "Least squares")[:: 1 if worse is own else -1]
        remedy = f"{worse.remedy} {titles[1]}: {better.message}".strip()
        return (
            replace(worse, message=f"{titles[0]}: {worse.message}", remedy=remedy)
            if other.message != own.message
            else worse
        )

    return list(map(merged, findings))


def as_least_squares(regression: AnyRegression) -> AnyRegression:
    """A fit with its own model of the noise is judged with each row weighted as it weighs it."""
    inference = regression.inference
    if not inference.noise_model:
        return regression

    def reweighted() -> AnyRegression:
        data = regression.rows("check()").positioned()
        found = data.collect(
            lambda b: np.array([b.rows.positions, inference.working_weights(b)]),
            regression.basis.shift,
        )
        weights = np.ones(
            data.source.size or data.source.reduce(lambda chunk: chunk.size, add) or 0
        )
        weights[found[0].astype(int)] = found[1]
        mask = data.builder.mask
        mask = replace(
            mask, roles={**mask.roles, "weights": np.where(weights > 0, weights, 1e-300)}
        )
        solution = solve(replace(data, builder=replace(data.builder, mask=mask)))
        return Regression(solution, LeastSquares(solution.basis))

    return regression.once(("reweighted", inference), reweighted)


def _check(regression: AnyRegression) -> list[Finding]:
    basis, inference = regression.basis, regression.inference
    if not basis.rss or basis.df_resid < 3:
        why = "The fit is perfect" if basis.perfect else "There are too few rows to spare"
        unchecked = Finding("residuals", False, f"{why}, so the residuals cannot be checked.")
        findings = [unchecked, structure.collinearity(regression)]
    else:
        working, is_student = as_least_squares(regression), "student" in inference.noise_model
        sums = residual_sums(working)
        trends = structure.shared_trend(working, sums)
        findings = [
            structure.linearity(working, sums),
            noise.constant_variance(working, sums, inference),
            noise.normality(sums, inference),
            noise.autocorrelation(working, sums, inference.se_kind, trends.problem),
            trends,
            structure.collinearity(regression),
            structure.overfitting(regression, residual_sums(regression)),
            rows.influential_rows(working, sums, is_student),
            rows.missing_codes(working, sums),
        ]
    if inference.interval_kind == "credible" and basis.rss:
        findings.append(predictive.prior_conflict(cast(PosteriorInference, inference)))
        if basis.df_resid >= 3:
            block, observed, replicates = predictive.replicated(regression, predictive.REPLICATES)
            findings.append(predictive.resemblance(regression, observed, replicates))
            findings.append(predictive.coverage(regression, block, observed))
    return findings
