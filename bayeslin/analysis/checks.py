"""Look at a fit's assumptions, and say what was found, how much it matters and what answers it.

A departure is a problem only if it is both beyond chance and large enough to matter. With few
rows the first decides, and with a million the second.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import chdtrc, fdtri, ndtr, stdtr

from bayeslin.analysis.fitted import Fitted
from bayeslin.analysis.predictions import predict_block
from bayeslin.analysis.residuals import ResidualSums, residual_sums, squared_columns
from bayeslin.analysis.sample import sample_rows
from bayeslin.arrays import Array
from bayeslin.bayesian.exact import Exact
from bayeslin.bayesian.sampled import Sampled
from bayeslin.bayesian.simulation import replicate
from bayeslin.data.formula.expressions import variables
from bayeslin.data.formula.parser import term_label
from bayeslin.data.rows import Block
from bayeslin.errors import listed
from bayeslin.render.numbers import number, percent

CHANCE = 0.002  # for each check, so that clean data raise a false alarm about once in a hundred
REPLICATES = 500


@dataclass(frozen=True)
class Finding:
    name: str
    problem: bool
    size: float  # on the scale that the message names
    p: float
    message: str
    remedy: str = ""


def check(fitted: Fitted[Any]) -> list[Finding]:
    basis, findings = fitted.basis, [_collinearity(fitted)]
    if not basis.rss or basis.df_resid < 3:
        why = "The fit is perfect" if basis.perfect else "There are too few rows to spare"
        return [
            Finding("residuals", False, np.nan, np.nan, f"{why}, so they cannot be checked."),
            *findings,
        ]
    sums = residual_sums(fitted)
    checks = [_linearity, _variance, _normality, _autocorrelation]
    findings = [*(one(fitted, sums) for one in checks), *findings, _influence(fitted, sums)]
    if isinstance(fitted.inference, Exact | Sampled):
        findings += _predictive(fitted)
    return findings


def _judge(
    name: str, problem: Any, size: float, p: float, found: str, quiet: str, remedy: str
) -> Finding:
    return Finding(
        name,
        bool(problem),
        float(size),
        float(p),
        found if problem else quiet,
        remedy * bool(problem),
    )


def _options(fitted: Fitted[Any]) -> tuple[bool, str, str]:
    """Whether the fit is Bayesian, its kind of noise, and its kind of standard error."""
    inference = fitted.inference
    if isinstance(inference, Exact | Sampled):
        return True, inference.model.specification.noise, "classical"
    sandwich = getattr(inference, "sandwich", None)
    return False, "normal", sandwich.kind if sandwich else "classical"


def _column_names(fitted: Fitted[Any], columns: Array) -> list[str]:
    design = fitted.design
    return [design.names[j - design.first] if j else "" for j in columns]


def _strongest(z: Array, df: int) -> tuple[int, float]:
    """The largest of several t statistics, and its p-value allowing for their number."""
    best = int(np.abs(z).argmax())
    return best, min(1.0, 2 * float(stdtr(df, -abs(z[best]))) * max(np.count_nonzero(z), 1))


def _linearity(fitted: Fitted[Any], sums: ResidualSums) -> Finding:
    """Add one curve at a time, as in Ramsey's RESET, with an allowance for unequal variances."""
    basis, (total, with_e, noisy, noisy_sum, noise) = fitted.basis, sums.curves
    inside = sums.curves_by_z @ basis.whitener
    left = total - np.vecdot(inside, inside)
    share = np.minimum(with_e**2 / np.where(left > 1e-7 * total, left, np.inf) / basis.n, 1 - 1e-12)
    unequal = np.maximum(noisy / noise / np.where(total > 0, total, np.inf) * basis.total_weight, 1)
    t = np.sqrt(
        share / (1 - share) * (basis.df_resid - 1) / np.minimum(unequal, 1 + 3 * (1 - share))
    )
    best, p = _strongest(t, basis.df_resid - 1)
    names = _column_names(fitted, squared_columns(fitted))
    if names and t[2:].max() > 0.9 * t[best]:  # a named column is the more useful answer
        best = 2 + int(t[2:].argmax())
    where = names[best - 2] if best > 1 else "the fitted value"
    term = where if best > 1 and where.isidentifier() else "x"
    return _judge(
        "linearity", p < CHANCE and share[best] > 0.01, share[best], p,
        f"The residuals curve with {where}: a bend would take {percent(round(share[best], 3))} off "
        "the unexplained variance. Predictions are biased over parts of the range.",
        "No bend that matters was found.",
        f"Try poly({term}, 2), bs({term}, df=4), a log or an interaction; bl.select_degree "
        "chooses a degree.",
    )  # fmt: skip


def _variance(fitted: Fitted[Any], sums: ResidualSums) -> Finding:
    """Regress |e| on one column at a time, as in Glejser's test."""
    n, (bayesian, _, errors) = sums.powers[0], _options(fitted)
    mean_size, (means, squares, products) = sums.powers[5] / n, sums.spread / n
    spread = squares - means**2
    sds = np.sqrt(np.where(spread > 1e-9 * squares, spread, np.inf))
    change = (products - means * mean_size) / sds
    # Where the leverage is high the residuals are small, which |e| would take for a trend.
    t = change / np.sqrt(max(sums.powers[2] / n - mean_size**2, 1e-12) / fitted.basis.df_resid)
    best, p = _strongest(t, fitted.basis.df_resid)
    names = ["the fitted value"] * 3 + _column_names(fitted, squared_columns(fitted))
    where = [*names, *_column_names(fitted, np.arange(fitted.design.width))][best]
    size = abs(change[best]) / mean_size
    if bayesian:
        remedy = 'Let the spread change with noise_scale="~ x", or take the log of the response.'
    elif errors == "classical":
        remedy = 'Use se="HC3" for the coefficients, or weights if the variances are known.'
    else:
        remedy = f"The {errors} errors allow for this; intervals for new observations do not."
    return _judge(
        "constant variance", p < CHANCE and size > 0.1, size, p,
        f"The residuals' spread changes with {where}, by about {percent(round(size, 2))} for each "
        "standard deviation. Intervals that assume one spread are too wide in some places and "
        "too narrow in others.",
        "No change in spread that matters was found.",
        remedy,
    )  # fmt: skip


def _normality(fitted: Fitted[Any], sums: ResidualSums) -> Finding:
    """Skewness and kurtosis, judged by D'Agostino's and Anscombe's normalising transforms."""
    n, (mean, second, third, fourth) = sums.powers[0], sums.powers[1:5] / sums.powers[0]
    variance = max(second - mean**2, 1e-300)
    skew = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
    kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2 - 3
    student = _options(fitted)[1] == "student"
    p = (
        np.nan
        if n < 12
        else float(chdtrc(2, _z_skew(skew, n) ** 2 + _z_kurtosis(kurtosis, n) ** 2))
    )
    large = abs(skew) > 0.5 or kurtosis > 1 or kurtosis < -1
    shape = f"skewness {number(skew, 2)}, excess kurtosis {number(kurtosis, 2)}"
    stake = "Intervals for new observations are unreliable"
    stake += "; those for coefficients are little affected." if n >= 100 else ", as are p-values."
    return _judge(
        "normality", p < CHANCE and large and not student, max(abs(skew), abs(kurtosis)), p,
        f"The residuals are not normal ({shape}). {stake}",
        "Student-t noise allows for heavy tails." if student else f"No departure that matters was found ({shape}).",
        'Transform a skewed response, as with log(y). For heavy tails, use bl.bayes(..., noise="student").',
    )  # fmt: skip


def _z_skew(skew: float, n: float) -> float:
    standard = skew * np.sqrt((n + 1) * (n + 3) / (6 * (n - 2)))
    tails = 3 * (n * n + 27 * n - 70) * (n + 1) * (n + 3) / ((n - 2) * (n + 5) * (n + 7) * (n + 9))
    w = np.sqrt(2 * (tails - 1)) - 1
    return float(np.arcsinh(standard * np.sqrt((w - 1) / 2)) / np.sqrt(np.log(w) / 2))


def _z_kurtosis(excess: float, n: float) -> float:
    variance = 24 * n * (n - 2) * (n - 3) / ((n + 1) ** 2 * (n + 3) * (n + 5))
    standard = (excess + 6 / (n + 1)) / np.sqrt(variance)
    skew = 6 * (n * n - 5 * n + 2) / ((n + 7) * (n + 9))
    skew *= np.sqrt(6 * (n + 3) * (n + 5) / (n * (n - 2) * (n - 3)))
    a = 6 + 8 / skew * (2 / skew + np.sqrt(1 + 4 / skew**2))
    ratio = (1 - 2 / a) / max(1 + standard * np.sqrt(2 / (a - 4)), 1e-9)
    return float((1 - 2 / (9 * a) - np.cbrt(ratio)) / np.sqrt(2 / (9 * a)))


def _autocorrelation(fitted: Fitted[Any], sums: ResidualSums) -> Finding:
    if "counts" in fitted.rows("").reader.screen.roles:
        return Finding("autocorrelation", False, np.nan, np.nan, "Counted rows have no order.")
    basis, errors = fitted.basis, _options(fitted)[2]
    r = sums.lagged / sums.powers[2]
    # Fitting pulls r below zero, by up to rank/n when neighbouring rows have like predictors.
    beyond = max(r, -r - basis.rank / basis.df_resid, 0)
    p = 2 * ndtr(-beyond * np.sqrt(basis.df_resid))
    remedy = (
        f"The {errors} errors allow for this, if they span the rows that are alike."
        if errors in ("HAC", "CR1", "CR2")
        else 'If the rows are in time order, use bl.ols(..., se="HAC"); if they come in groups, cluster=.'
    )
    return _judge(
        "autocorrelation", p < CHANCE and abs(r) > 0.1, r, p,
        f"Each residual is correlated with the one before it (r = {number(r, 2)}). Intervals that "
        f"assume independent rows are likely too {'narrow' if r > 0 else 'wide'}.",
        f"No correlation that matters was found between neighbouring rows (r = {number(r, 2)}).",
        remedy,
    )  # fmt: skip


def _collinearity(fitted: Fitted[Any]) -> Finding:
    """Each term's generalised variance inflation, per column.

    Terms that reuse an earlier term's columns, as x² and x:g do, overlap by design and are left out.
    """
    design, basis = fitted.design, fitted.basis
    if len(basis.aliased):
        names = listed(design.names[j] for j in basis.aliased)
        message = f"Other columns determine {names} exactly, so the data cannot separate them."
        return Finding(
            "collinearity", True, np.inf, np.nan, message, "Leave one out, or use bl.ridge."
        )
    terms, seen = dict(design.terms), set[str]()
    for term in () if design.array_names else design.formula.terms:
        if seen.intersection(variables(*term)) or len(terms.get(term_label(term), ())) > 100:
            terms.pop(term_label(term), None)
        seen.update(variables(*term))
    root = basis.root[int(basis.centred) :]
    blocks = {term: _span(root[:, columns]) for term, columns in terms.items()}
    inflation = {"": 1.0}
    if len(blocks := {term: block for term, block in blocks.items() if block.size}) > 1:
        inverse = np.linalg.pinv(np.hstack(list(blocks.values())), rcond=1e-15)
        ends = np.cumsum([block.shape[1] for block in blocks.values()])
        for term, own in zip(blocks, np.split(inverse, ends[:-1]), strict=True):
            inflation[term] = float(np.exp(np.linalg.slogdet(own @ own.T)[1] / len(own)))
    worst = max(inflation.values())
    return _judge(
        "collinearity", worst > 10, worst, np.nan,
        f"The other terms nearly determine {listed(t for t, v in inflation.items() if v > 10)} "
        f"(variance inflation up to {number(worst, 3)}), so standard errors are up to "
        f"{number(worst**0.5, 2)} times as large as otherwise. Predictions are not harmed.",
        f"The terms are distinct enough (variance inflation at most {number(worst, 2)}).",
        "Combine or drop terms, test them together, or use bl.ridge or an informative prior.",
    )  # fmt: skip


def _span(columns: Array) -> Array:
    left, singular, _ = np.linalg.svd(
        columns / np.maximum(np.linalg.norm(columns, axis=0), 1e-300), False
    )
    return np.asarray(left[:, singular > 1e-10])


def _influence(fitted: Fitted[Any], sums: ResidualSums) -> Finding:
    """A row that moves the fit out of its 50% region, and that is no mere accident of few rows."""
    basis, student = fitted.basis, _options(fitted)[1] == "student"
    limit = max(float(fdtri(basis.rank, basis.df_resid, 0.5)), 0.5, 30 / basis.n)
    worst, outlier = sums.influential[0].score, sums.outlying[0]
    p = min(1.0, 2 * basis.n * float(stdtr(basis.df_resid - 1, -outlier.score)))
    heavy = [row for row in sums.influential if row.score > limit]
    gross = p < CHANCE and outlier.score**2 > 0.02 * basis.df_resid
    found = (
        f"The fit leans on {listed(row.place for row in heavy)}: Cook's distance is up to "
        f"{number(worst, 2)}, so one row moves the estimates by about "
        f"{number((worst * basis.rank) ** 0.5, 2)} standard errors."
        if heavy
        else f"There is an outlier in {outlier.place}, {number(outlier.score, 2)} standard "
        "deviations from the fit. It widens every interval."
    )
    return _judge(
        "influential rows", (heavy or gross) and not student, worst, p, found,
        "Student-t noise gives outlying rows little weight." if student
        else f"No single row decides the fit (Cook's distance at most {number(worst, 2)}).",
        'Look for errors there with influence(). If the rows are real, use bl.bayes(..., noise="student").',
    )  # fmt: skip


def replicated(fitted: Fitted[Any], count: int) -> tuple[Block, Array, Array]:
    """A sample of the rows, their responses, and `count` sets of responses from the posterior."""
    block, inference = sample_rows(fitted, "A predictive check"), fitted.inference
    random = np.random.default_rng(inference.sampling.seed)
    draws = inference.draws.thinned(count)
    observed = block.y + fitted.basis.shift[-1] + (0 if block.offset is None else block.offset)
    return block, observed, replicate(inference.model, draws, block, random)


def _predictive(fitted: Fitted[Any]) -> Iterator[Finding]:
    block, observed, replicates = replicated(fitted, REPLICATES)

    def statistics(y: Array) -> Array:
        tails = np.quantile(y, [0.05, 0.5, 0.95], axis=-1)
        return np.array([*tails, y.std(axis=-1), y.min(axis=-1), y.max(axis=-1)])

    real, simulated = statistics(observed), statistics(replicates)
    below = (simulated < real[:, None]).mean(axis=1)
    gaps = np.abs(real - np.median(simulated, axis=1))
    z = gaps / simulated.std(axis=1)
    off = (np.minimum(below, 1 - below) == 0) & (z > 4) & (gaps > 0.2 * real[3])
    names = np.array(["5% point", "median", "95% point", "spread", "minimum", "maximum"])
    yield _judge(
        "predictive check", off.any(), (gaps / real[3]).max(), 2 * np.minimum(below, 1 - below).min(),
        f"Data drawn from the model never match the observed {listed(names[off])} of the response.",
        "Data drawn from the model match the response's centre, spread and extremes.",
        'See plot("predictive"). Transform the response, try noise="student", or check the priors with sensitivity().',
    )  # fmt: skip
    covered, worst, p = {}, 0.0, 1.0
    for level in (0.5, 0.95):
        lower, upper = predict_block(fitted, block, level)[0][3:]
        covered[level] = np.average(
            (lower <= observed) & (observed <= upper), weights=block.repeats
        )
        # These rows were fitted, so their intervals are generous by about rank/n.
        excess = covered[level] - level
        miss = max(-excess, excess - fitted.basis.rank / fitted.basis.n * (1 - level), 0)
        if miss > 0.1 * (1 - level) + 0.015:
            worst = max(worst, miss)
            p = min(
                p,
                4
                * float(
                    ndtr(-(miss - 0.5 / len(block)) / np.sqrt(level * (1 - level) / len(block)))
                ),
            )
    shares = (
        f"The 50% and 95% predictive intervals hold {percent(round(covered[0.5], 2))} and "
        f"{percent(round(covered[0.95], 2))} of the observations"
    )
    yield _judge(
        "interval coverage", p < CHANCE, worst, p,
        f"{shares}, so they misstate the uncertainty.", f"{shares}.",
        'Try noise="student" or noise_scale="~ x".',
    )  # fmt: skip
