"""Least squares and ridge regression, in words."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayeslin.arrays import Array
from bayeslin.errors import counted, listed
from bayeslin.least_squares.clusters import FEW_CLUSTERS
from bayeslin.least_squares.inference import LeastSquares
from bayeslin.least_squares.normal_equations import adjusted_r_squared
from bayeslin.least_squares.ridge import Ridge
from bayeslin.moments.linear_functions import LinearFunctions
from bayeslin.render.document import Grid, Part, Picture
from bayeslin.render.numbers import number, p_value, percent, whole
from bayeslin.render.plots.series import LEAST_SQUARES
from bayeslin.reporting import figures
from bayeslin.reporting.description import INTERVAL, LEVEL, Description, cells, grid
from bayeslin.reporting.notes import Alarm, aliasing_notes
from bayeslin.reporting.phrases import fixed, r2_name, r_squared


class LeastSquaresDescription(Description[LeastSquares]):
    label, key = LEAST_SQUARES, "ols"

    def method(self) -> str:
        sandwich = self.inference.sandwich
        if sandwich is None:
            return "classical standard errors"
        if sandwich.clusters:
            clusters = " × ".join(map(whole, sandwich.clusters))
            df = "Satterthwaite df" if sandwich.kind == "CR2" else f"{sandwich.df:,} df"
            return f"{sandwich.kind} clustered standard errors ({clusters} clusters, {df})"
        if sandwich.lags is not None:
            return f"HAC (Newey–West) standard errors with {counted(sandwich.lags, 'lag')}"
        return f"{sandwich.kind} robust standard errors"

    def by_coefficient(self, level: float) -> dict[str, Array]:
        coef, se, lower, upper = self.regression.coefficients(level)
        tests = {"t": self.inference.t, "p": self.inference.p}
        return {"coef": coef, "se": se, **tests, "lower": lower, "upper": upper}

    def scalars(self) -> dict[str, Any]:
        fit, basis = self.inference, self.regression.basis
        more = {"adj_r2": adjusted_r_squared(basis), "mse": basis.rss / basis.n}
        more |= {"f": fit.overall.f, "f_p": fit.overall.p, "df_resid": basis.df_resid}
        named = {name: getattr(fit, name) for name in ("loglik", "aic", "bic", "se_kind")}
        return super().scalars() | more | named

    def table(self) -> Grid:
        value, se, interval = cells(self.regression.coefficients(LEVEL))
        tests = [("t", map(fixed, self.inference.t)), ("p", map(p_value, self.inference.p))]
        columns = [("Estimate", value), ("Std. error", se), *tests, (INTERVAL, interval)]
        return grid(self.regression.design.names, columns)

    def statistics(self) -> list[str]:
        fit, basis, test = self.inference, self.regression.basis, self.inference.overall
        p = "< 0.001" if test.p < 0.001 else f"= {p_value(test.p)}"
        f = f"F({test.df}, {number(test.df_resid, 3)}) = {number(test.f)}, p {p}"
        return [
            f"σ = {number(fit.sigma)} on {basis.df_resid:,} df. {r2_name(basis)} = "
            f"{r_squared(fit.fvu)} (adjusted {r_squared(1 - adjusted_r_squared(basis))}), "
            f"unexplained {number(fit.fvu)}. MSE = {number(basis.rss / basis.n)}.",
            f"{'F is undefined' if np.isnan(test.f) else f}. Log-likelihood "
            f"{fixed(fit.loglik, 1)}, AIC {fixed(fit.aic, 1)}, BIC {fixed(fit.bic, 1)}.",
        ]

    def methods(self) -> Iterator[str]:
        yield f"Least squares was used with {self.method()}, and two-sided tests from Student's t."

    def own_notes(self) -> Iterator[str]:
        regression = self.regression
        basis, inference, names = regression.basis, regression.inference, regression.design.names
        if len(basis.aliased):
            shared = "The coefficients are those of least norm, with errors only where estimable."
            outcome = (
                shared if inference.minimum_norm else "It is left out, and its coefficient is NaN."
            )
            yield from aliasing_notes(regression, np.arange(len(basis.aliased)), outcome)
        if basis.perfect:
            yield Alarm(
                "The fit is perfect, up to rounding: σ and the standard errors are 0, and t, p, F "
                "and the likelihood are undefined."
            )
        elif not basis.df_resid:
            yield Alarm(
                "There are no more rows than coefficients, so σ and the standard errors are "
                "undefined. bl.bayes and bl.ridge can still give intervals."
            )
        elif basis.rank == basis.centred:
            yield "The model has no slopes, so F is undefined."
        if (sandwich := inference.sandwich) is None or not basis.rss:
            return
        classical = LeastSquares(basis, None, inference.minimum_norm).se
        if lost := [
            names[j] for j in np.flatnonzero(np.isnan(inference.se) & ~np.isnan(classical))
        ]:
            why = (
                "it rests on a row of leverage 1, whose residual is 0 whatever its noise"
                if sandwich.pinned is not None
                else "the clusters give it a variance of zero or less"
            )
            yield Alarm(
                f"The {sandwich.kind} standard error of {listed(lost)} is undefined: {why}."
            )
        elif np.isnan(inference.overall.f) and basis.rank > basis.centred:
            yield f"F is undefined: the {sandwich.kind} covariance cannot test all slopes at once."
        absorbed = inference.absorbed
        if terms := [term for term, at in regression.design.terms.items() if absorbed[at].any()]:
            yield (str if lost else Alarm)(  # one warning is enough
                f"Some columns of {listed(terms)} each lie within one cluster, which leaves their "
                "standard errors, and the intercept's, undefined or far too small. Other terms' "
                "hold."
            )
        if sandwich.clusters and min(sandwich.clusters) < FEW_CLUSTERS:
            few = f"There are only {min(sandwich.clusters)} clusters"
            if sandwich.kind == "CR2":
                least = np.nanmin(np.append(inference.df(LinearFunctions(basis)), np.inf))
                yield f"{few}. CR2 allows for that, with as few as {number(least, 2)} df."
            else:
                yield f"{few}, so CR1 errors tend to be too small. CR2 allows for that, on one way."


class RidgeDescription(Description[Ridge]):
    label, key = "Ridge", "ridge"

    def method(self) -> str:
        ridge = self.inference
        how = "standardised columns" if ridge.standardize else "the columns as given"
        if ridge.searched:
            how += f", chosen by leave-one-out error ({number(ridge.searched[1].min())})"
        return f"penalty {number(ridge.penalty)} on {how}"

    def scalars(self) -> dict[str, Any]:
        own = {"penalty": self.inference.penalty, "effective_df": self.inference.effective_df}
        return super().scalars() | own

    def statistics(self) -> list[str]:
        return [
            f"{number(self.inference.effective_df, 3)} effective df. {super().statistics()[0]} The "
            "intervals are those of the Normal prior to which the penalty is equivalent."
        ]

    def brackets(self, interval: float | None) -> str:
        held = (
            f"{percent(interval)} credible intervals"
            if interval
            else "posterior standard deviations"
        )
        return f"{held}, under ridge's prior"

    def methods(self) -> Iterator[str]:
        yield f"Ridge regression had a {self.method()}."

    def plots(self) -> dict[str, figures.Plot]:
        return {"path": figures.ridge_path} | super().plots()

    def pictures(self) -> Iterator[Part]:
        if self.regression.solution.rows or self.inference.searched:
            figure = figures.ridge_path({self.label: self.regression}, LEVEL, None)
            yield Picture(figure, "Standardised slopes and leave-one-out error by penalty.")
