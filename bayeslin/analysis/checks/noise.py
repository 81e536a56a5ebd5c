"""Checks of the noise: its spread, its shape and its independence."""

from functools import partial

import numpy as np
from scipy.special import chdtrc, ndtr

from bayeslin.analysis.checks.finding import CHANCE, Finding
from bayeslin.analysis.checks.sums import ResidualSums, column_names, curved_columns, strongest
from bayeslin.analysis.regression import AnyRegression
from bayeslin.least_squares.autocorrelation import dates_out_of_order
from bayeslin.moments.inference import Inference
from bayeslin.render.numbers import number, percent


def constant_variance(regression: AnyRegression, sums: ResidualSums, fit: Inference) -> Finding:
    """Regress |e| on one column at a time, as in Glejser's test."""
    n, df = sums.powers[0], regression.basis.df_resid
    mean_size, (means, squares, products) = sums.powers[5] / n, sums.spread / n
    variances = squares - means**2
    sds = np.sqrt(np.where(variances > 1e-9 * squares, variances, np.inf))
    change = (products - means * mean_size) / sds
    noise = max(sums.powers[2] / n - mean_size**2, 1e-12) * fit.design_effect
    best, p = strongest(change / np.sqrt(noise / df), df)
    size = float(abs(change[best]) / mean_size)
    finding = partial(Finding, "constant variance", size=size, p=p)
    if p >= CHANCE or size <= 0.1:
        verdict = "that matters" if size <= 0.1 else "clearly beyond chance"
        return finding(False, f"No change in spread {verdict} was found.")
    columns = np.append(curved_columns(regression), np.arange(regression.design.width))
    where = (["the fitted value"] * 3 + column_names(regression, columns))[best]
    if "scale" in fit.noise_model:
        remedy = "noise_scale does not capture this. Add that column, or a curve in it."
    elif fit.se_kind != "classical":
        remedy = f"The {fit.se_kind} standard errors allow for this."
        finding = partial(finding, is_allowed_for=True)
    elif regression.basis.absorbed_df and not fit.dependence:
        remedy = 'Use cluster= or se="HC1", or weights if the variances are known.'
    elif not fit.could_model_noise:
        remedy = "Transform the response, or give weights if the variances are known."
    else:
        remedy = (
            'With ols or bayes use se="HC3", or weights if the variances are known. A posterior '
            'can also model the spread, with noise_scale="~ x".'
        )
    return finding(
        True,
        f"The residuals' spread changes with {where}, by about {percent(round(size, 2))} for each "
        "standard deviation. Intervals that assume one spread are too wide in some places and "
        "too narrow in others.",
        remedy,
        subjects=(where,),
    )


def normality(sums: ResidualSums, fit: Inference) -> Finding:
    """D'Agostino's K², from the sums of powers."""
    n, (mean, second, third, fourth) = sums.powers[0], sums.powers[1:5] / sums.powers[0]
    variance = max(second - mean**2, 1e-100)
    skew = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
    excess = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2 - 3
    k2 = _z_skew(skew, n) ** 2 + _z_kurtosis(excess, n) ** 2 if n >= 12 else np.nan
    p = float(chdtrc(2, k2 / fit.design_effect))
    finding = partial(Finding, "normality", size=float(max(abs(skew), abs(excess))), p=p)
    shape = f"skewness {number(skew, 2)}, excess kurtosis {number(excess, 2)}"
    if "student" in fit.noise_model:
        return Finding("normality", False, "Not tested, since Student-t noise does not assume it.")
    if n < 12:
        return finding(False, f"Not tested, with so few rows ({shape}).")
    is_large = abs(skew) > 0.5 or abs(excess) > 1
    if not (p < CHANCE and is_large):
        verdict = "clearly beyond chance" if is_large else "that matters"
        return finding(False, f"No departure {verdict} was found ({shape}).")
    rest = "; those for coefficients are little affected" if n >= 100 else ", as are p-values"
    student = ' For heavy tails, use bl.bayes(..., noise="student").'
    student *= fit.could_model_noise
    return finding(
        True,
        f"The residuals are not normal ({shape}). Intervals for new observations are "
        f"unreliable{rest}.",
        f"If the response is skewed, transform it.{student}",
        spares_estimates=bool(n >= 100),
    )


def _z_skew(skew: float, n: float) -> float:
    """D'Agostino's transform to a standard normal."""
    standard = skew * np.sqrt((n + 1) * (n + 3) / (6 * (n - 2)))
    tails = 3 * (n * n + 27 * n - 70) * (n + 1) * (n + 3) / ((n - 2) * (n + 5) * (n + 7) * (n + 9))
    w = np.sqrt(2 * (tails - 1)) - 1
    return float(np.arcsinh(standard * np.sqrt((w - 1) / 2)) / np.sqrt(np.log(w) / 2))


def _z_kurtosis(excess: float, n: float) -> float:
    """Anscombe and Glynn's transform to a standard normal."""
    variance = 24 * n * (n - 2) * (n - 3) / ((n + 1) ** 2 * (n + 3) * (n + 5))
    standard = (excess + 6 / (n + 1)) / np.sqrt(variance)
    skew = 6 * (n * n - 5 * n + 2) / ((n + 7) * (n + 9))
    skew *= np.sqrt(6 * (n + 3) * (n + 5) / (n * (n - 2) * (n - 3)))
    a = 6 + 8 / skew * (2 / skew + np.sqrt(1 + 4 / skew**2))
    ratio = (1 - 2 / a) / max(1 + standard * np.sqrt(2 / (a - 4)), 1e-9)
    return float((1 - 2 / (9 * a) - np.cbrt(ratio)) / np.sqrt(2 / (9 * a)))


def autocorrelation(
    regression: AnyRegression, sums: ResidualSums, fit: Inference, trends: bool
) -> Finding:
    if "counts" in regression.solution.roles:
        return Finding("autocorrelation", False, "Not tested, since counted rows have no order.")
    is_unordered = "order" not in regression.solution.roles
    if is_unordered and sums.lagged[2] < sums.powers[0] / 4:
        return Finding(
            "autocorrelation",
            False,
            "Not tested, since neighbouring rows are mostly of different groups. To look along "
            "time within each, pass order= and panel=.",
        )
    basis, r = regression.basis, float(sums.lagged[0] / sums.powers[2])
    # Fitting draws r below zero, by up to rank/n when neighbouring rows have like predictors.
    beyond = max(r, -r - basis.rank / basis.df_resid, 0)
    p = float(2 * ndtr(-beyond * np.sqrt(basis.df_resid)))
    finding = partial(Finding, "autocorrelation", size=r, p=p)
    if p >= CHANCE or abs(r) <= 0.1:
        verdict = "None that matters was found" if abs(r) <= 0.1 else "Not clearly beyond chance"
        unsorted = "".join(
            f" The rows are not in the order of {name}. To look along it, pass order={name!r}."
            for name in dates_out_of_order(regression.rows("check()"))[:1]
        )
        where = ", in the table's order" * bool(is_unordered and basis.absorbed_df)
        return finding(False, f"{verdict} (r = {number(r, 2)} at lag 1{where}).{unsorted}")
    roles = regression.solution.roles
    errors = fit.se_kind
    remedy = (
        'For rows in time order, use bl.gls(noise="ar1") or se="HAC". For rows in groups g, use '
        "bl.mixed with (1 | g), or cluster=. bl.bayes takes each of these too."
    )
    if regression.design.absorption:
        absorption = regression.design.absorption
        unit = absorption.groupings[absorption.crossing.main].names[0]
        remedy = f'Use cluster={unit!r}, or with many periods se="HAC", order= and panel=.'
    elif "panel" in roles:
        unit = roles["panel"] or "g"
        remedy = f'Use bl.mixed with (1 | {unit}), bl.gls(noise="ar1"), or cluster={unit!r}.'
    if fit.dependence:
        has_no_slopes = bool(fit.dependence.factors and not regression.design.formula.varying)
        remedy = (
            f"That is beyond the model's {fit.dependence.kind}. Add terms for what is left"
            + ", such as a slope in time for each group" * has_no_slopes
            + ', or use bl.ols with cluster= or se="HAC".'
        )
    if trends:
        remedy = "See the shared trend, for which no kind of standard error is a remedy."
    elif errors in ("HAC", "CR1", "CR2"):
        finding = partial(finding, is_allowed_for=True)
        remedy = (
            f"The {errors} standard errors allow for this, if they span the rows that are alike."
        )
    return finding(
        True,
        f"Each residual is correlated with the one before it{' in time' * ('order' in roles)} "
        f"(r = {number(r, 2)}). Intervals that assume independent rows are likely too "
        f"{'narrow' if r > 0 else 'wide'}.",
        remedy,
    )
