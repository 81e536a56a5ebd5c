"""What every kind of fit offers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from bayeslin.analysis import predictions
from bayeslin.analysis.regression import Regression, within_fvu
from bayeslin.arrays import Array
from bayeslin.design import limits
from bayeslin.design.formula.expressions import variables
from bayeslin.design.new_rows import bind_new
from bayeslin.design.rows import Rows
from bayeslin.errors import BayeslinError, require_choice, warn
from bayeslin.foreign import missing_member
from bayeslin.least_squares.solving import domain_of, extend
from bayeslin.moments.inference import Estimates, Inference
from bayeslin.moments.solution import Solution
from bayeslin.render.document import Document
from bayeslin.reporting import figures
from bayeslin.reporting.description import Description
from bayeslin.reporting.notes import Alarm
from bayeslin.results import labels
from bayeslin.results.diagnostics import Checks
from bayeslin.results.effects import Questions
from bayeslin.results.labels import DataFrame, Series, require_level
from bayeslin.results.printable import Printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Result[I: Inference](Questions[I], Printable):
    """What every kind of fit offers. A result never changes, and `print` shows its summary.

    Values for each coefficient are pandas Series, and tables are DataFrames. What is undefined is
    NaN, with the reason in the notes.
    """

    _DESCRIPTION: ClassVar[type[Description[Any]]] = Description

    if not TYPE_CHECKING:
        __getattr__ = missing_member

    @cached_property
    def _description(self) -> Description[I]:
        return self._DESCRIPTION(self._regression)

    def _document(self) -> Document:
        return self._description.summary()

    @property
    def notes(self) -> tuple[str, ...]:
        """All that a reader must know, such as rows dropped, aliased terms and divergences."""
        return self._description.notes

    def _announced(self) -> Self:
        for note in self.notes:
            if isinstance(note, Alarm):
                warn(note)
        return self

    def _by_term(self, values: Array, name: str) -> Series:
        return labels.series(values, self._regression.design.names, name)

    @property
    def formula(self) -> str:
        """The formula as it was given, or for arrays one made from their names."""
        return self._regression.design.description

    @property
    def n(self) -> int:
        """The number of observations: the rows used, each as often as its count."""
        return self._regression.basis.n

    @property
    def coef(self) -> Series:
        """The coefficients. A posterior's are its means."""
        return self._by_term(
            self._regression.without_dropped(self._regression.inference.coef), "coef"
        )

    @property
    def cov(self) -> DataFrame:
        """The covariance of the coefficients."""
        regression, names = self._regression, self._regression.design.names
        if len(names) > limits.COLUMNS + 1:
            raise BayeslinError(
                f"The covariance of {len(names):,} coefficients is too large to form."
            )
        cov = regression.without_dropped(regression.without_dropped(regression.inference.cov).T)
        return labels.matrix(cov, names, names)

    @property
    def sigma(self) -> float:
        """The standard deviation of the noise, for a row of weight 1."""
        return self._regression.inference.sigma

    @property
    def fvu(self) -> float:
        """The fraction of the variance that is left unexplained, 1 − R²."""
        return self._regression.inference.fvu

    @property
    def r2(self) -> float:
        """The share of the variance of the response that the model explains."""
        return 1 - self.fvu

    @property
    def within_r2(self) -> float:
        """The share of what absorbed effects leave that the columns explain. NaN with none."""
        return 1 - within_fvu(self._regression)

    @property
    def marginal_r2(self) -> float:
        """The share of the variance that the terms explain, without any group terms: `r2`."""
        return self.r2

    @property
    def conditional_r2(self) -> float:
        """The share that the terms and the group terms explain together."""
        return float(1 - self._regression.inference.shares[2])

    @property
    def icc(self) -> float:
        """Of what the terms leave, the share that lies between groups. NaN with no group terms."""
        _, groups, noise = self._regression.inference.shares
        return (
            float(groups / (groups + noise)) if self._regression.design.formula.groups else np.nan
        )

    def noise_table(self, level: float = 0.95) -> DataFrame:
        """`value`, `sd`, `lower` and `upper` for σ and any other parameter of the noise.

        A posterior's also has R² and 1 − R².
        """
        rows = self._regression.inference.noise_estimates(require_level(level))
        return labels.matrix(
            np.array(list(rows.values())), tuple(rows), ("value", "sd", "lower", "upper")
        )

    def group_effects(self, factor: str | None = None, level: float = 0.95) -> DataFrame:
        """For each level of a factor, its effect's `value`, `se`, `lower` and `upper`.

        If several terms vary by level, the columns are those four under each term's name. A mixed
        fit's `se` is lme4's, which takes the coefficients as known. Its intervals do not.

        Among absorbed factors, the first holds the constant, and the first level of each other is
        0. Only classical errors extend to those effects.
        """
        from bayeslin.analysis.group_effects import group_effects

        grouping, estimates = group_effects(self._regression, factor, require_level(level))
        kinds = [self._regression.design.kinds[name] for name in grouping.names]
        index = labels.levels(grouping.names, grouping.labels, kinds)[grouping.order]
        values = np.vstack(list(estimates.values())).T
        keys = [(term, name) for term in estimates for name in Estimates._fields]
        columns = labels.keyed(keys, ["term", ""]) if len(estimates) > 1 else Estimates._fields
        return labels.matrix(values, index, columns)

    def table(self, level: float = 0.95) -> DataFrame:
        """A row for each coefficient: `coef`, its `se` or `sd`, `lower`, `upper` and any tests."""
        columns = self._description.by_coefficient(require_level(level))
        return labels.frame(columns, self._regression.design.names)

    def interval(self, level: float = 0.95) -> DataFrame:
        """Equal-tailed intervals for the coefficients: `lower` and `upper`."""
        _, _, lower, upper = self._regression.coefficients(require_level(level))
        return labels.frame({"lower": lower, "upper": upper}, self._regression.design.names)

    @cached_property
    def _in_sample(self) -> tuple[Any, Array, Array]:
        positions, values, residuals = predictions.in_sample(
            self._regression, "Each row's fitted value"
        )
        return (
            labels.row_labels(self._regression.rows("").source.index, positions),
            values,
            residuals,
        )

    @property
    def fitted(self) -> Series:
        """The fitted value of each row used, under the row's own label."""
        return labels.series(self._in_sample[1], self._in_sample[0].copy(), "fitted")

    @property
    def residuals(self) -> Series:
        """The response less the fitted value, for each row used."""
        return labels.series(self._in_sample[2], self._in_sample[0].copy(), "residual")

    def predict(
        self, new: Any = None, level: float = 0.95, *, weights: Any = None, scale: str = "model"
    ) -> DataFrame:
        """One row for each row of `new`, which is by default the data of the fit.

        `mean_lower` and `mean_upper` bound the mean response, and `lower` and `upper` a new
        observation. `extrapolated` marks rows beyond the data's range or leverage. A row with
        a missing value gives NaN. One row can be a Series, and in a dict a scalar is repeated.

        scale: "response" undoes a log, root or power. In place of `value` there are then the
            `median` and the `mean`, each with its bounds.
        """
        regression, level = self._regression, require_level(level)
        require_choice("scale", scale, ("model", "response"))
        rows, names = (
            self._new_rows(new, weights, "predict()"),
            predictions.predicted_columns(scale),
        )
        work = partial(predictions.predict_all, regression.detached(), level=level, scale=scale)
        parts = list(rows.map(work, regression.basis.shift, empty=True))
        values = np.hstack([np.empty((len(names), 0)), *(part.values for part in parts)])
        beyond = np.concatenate([np.empty(0, bool), *(part.extrapolated for part in parts)])
        columns = dict(zip(names, values, strict=True), extrapolated=beyond)
        table = labels.frame(columns, rows.source.index, copy=False)
        counts = sum((part.counts for part in parts), Counter[str]())
        table.attrs["notes"] = predictions.prediction_notes(regression, rows, counts, scale)
        response = regression.design.formula.response
        table.attrs["scale"] = (
            variables(response)[0]
            if response and scale == "response"
            else regression.design.response
        )
        if regression.design.transforms_response:
            table.columns.name = table.attrs["scale"]
        return table

    def _new_rows(self, new: Any, weights: Any, purpose: str) -> Rows:
        regression = self._regression
        if new is None:
            return regression.rows(f"{purpose} without new rows")
        return regression.new_rows(new, weights)

    def check(self) -> Checks:
        """Look at the model's assumptions, and say what matters and what to do about it."""
        from bayeslin.analysis.checks.suite import check

        return Checks(self.formula, tuple(check(self._regression)))

    def plot(
        self,
        kind: str = "fit",
        *,
        terms: Any = None,
        by: str | None = None,
        level: float = 0.95,
        ax: Any = None,
    ) -> "Figure":
        """One of "fit", "coefficients", "residuals", or a posterior's "prior" or "predictive".

        "means" draws those of the factor in `terms`, and "prior_predictive" the lines and data that
        the prior implies. `by` gives "fit" and "means" a curve for each level of another factor.
        With group terms there are also "groups", for each one's line, and "effects".

        `terms` chooses among the coefficients. The levels of one factor are drawn in order on one
        axis, with the reference at zero, as an event study is.
        """
        return draw([self._description], kind, terms, by, level, ax)

    def update(self, rows: Any, *, weights: Any = None, counts: Any = None) -> Self:
        """The fit on the old rows and these, from the sums of the old alone.

        Levels, centres and knots stay frozen. Columns that gave weights or counts give them again.
        """
        regression, solution = self._regression, self._regression.solution
        self._require_updatable()
        roles = {"weights": weights, "counts": counts}
        for role in roles.keys() & solution.roles.keys():
            name = solution.roles[role]
            if roles[role] is None and name is None:
                raise BayeslinError(f"The fit had {role}, so the new rows need {role}= too.")
            roles[role] = name if roles[role] is None else roles[role]
        new = bind_new(regression.design, rows, roles, response=True, missing=solution.missing)
        extended = extend(solution, new)
        domain = regression.domain + domain_of(extended.basis, new)
        return type(self)(replace(self._refitted(extended), known_domain=domain))._announced()

    def _require_updatable(self) -> None:
        kind, design = self._regression.inference.se_kind, self._regression.design
        if design.formula.grouping_columns or design.clock or self._regression.inference.dependence:
            needing = (
                "The groups' effects" if design.formula.grouping_columns else "Lags and AR(1) noise"
            )
            raise BayeslinError(f"{needing} need the old rows too. Fit again on all the rows.")
        roles = self._regression.solution.roles.keys()
        if kind != "classical" or roles - {"weights", "counts", "order", "panel"}:
            needing = "Sampling weights" if kind == "classical" else f"{kind} standard errors"
            raise BayeslinError(
                f"{needing} need the old rows, which new rows change the weight or the residual "
                "of. Fit again on all the rows."
            )
        if self._regression.solution.moments is None:
            raise BayeslinError(
                "A fit with more columns than rows keeps no Gram matrix to add to. Fit again on "
                "all the rows."
            )

    def _refitted(self, solution: Solution) -> Regression[I]:
        raise BayeslinError("This kind of fit cannot take new rows. Fit again on all of them.")


def draw(
    fits: Sequence[Description[Inference]],
    kind: str,
    terms: Any,
    by: str | None,
    level: float,
    ax: Any,
) -> "Figure":
    require_choice("kind", kind, choices := fits[-1].plots())
    if terms is not None and kind not in ("coefficients", "fit", "means"):
        raise BayeslinError('terms= is for the plots "coefficients", "fit" and "means".')
    if by is not None and kind not in ("fit", "means"):
        raise BayeslinError('by= is for the plots "fit" and "means".')
    plot = choices[kind]
    if kind in ("fit", "means"):
        plot = partial(plot, terms=terms, by=by)  # type: ignore[call-arg]
    elif terms is not None:
        plot = partial(figures.of_terms, terms)
    return plot({fit.label: fit.regression for fit in fits}, require_level(level), ax)
