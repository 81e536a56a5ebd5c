"""How a fit is put into words. Summaries, tables and reports ask this, whatever the kind of fit."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from bayeslin.analysis.regression import Regression, within_fvu
from bayeslin.arrays import Array
from bayeslin.design.row_mask import WEIGHT_ROLES
from bayeslin.errors import counted, listed
from bayeslin.least_squares.inference import LeastSquares
from bayeslin.least_squares.sandwich import Sandwich
from bayeslin.moments.inference import Estimates, Inference
from bayeslin.render.document import Bullets, Document, Grid, Heading, Paragraph, Part, Picture
from bayeslin.render.numbers import estimate, number, percent, span
from bayeslin.reporting import figures
from bayeslin.reporting.notes import data_notes
from bayeslin.reporting.phrases import r2_name, r_squared

LEVEL = 0.95
MOST_TERMS = 200
INTERVAL = "95% interval"

type Column = tuple[str, Iterable[str]]


@dataclass(frozen=True, eq=False)
class Description[I: Inference]:
    """Every method has a default, so a new kind of fit need state only what is its own."""

    regression: Regression[I]

    label: ClassVar[str] = "Fit"  # in a legend or over a column
    key: ClassVar[str] = "fit"  # in JSON

    @property
    def inference(self) -> I:
        return self.regression.inference

    @property
    def title(self) -> str:
        return self.label

    @cached_property
    def notes(self) -> tuple[str, ...]:
        return (*data_notes(self.regression), *self.own_notes())

    def own_notes(self) -> Iterator[str]:
        return iter(())

    def weighting(self) -> str:
        """Each kind of weight that the fit used, with its column, or nothing."""
        roles = self.regression.solution.roles.items()
        return listed(
            WEIGHT_ROLES[r] + f" ({name})" * bool(name) for r, name in roles if r in WEIGHT_ROLES
        )

    def sandwich(self) -> Sandwich | None:
        """Its robust covariance, which a posterior takes from least squares."""
        return getattr(getattr(self.inference, "allowance", self.inference), "sandwich", None)

    def clusters(self) -> Sequence[int]:
        """How many there are in each way, if the errors are clustered."""
        return sandwich.clusters or () if (sandwich := self.sandwich()) else ()

    def size(self) -> str:
        weighting, absorbed = self.weighting(), self.absorbed()
        size = f"n = {self.regression.basis.n:,.0f}" + f" with {weighting}" * bool(weighting)
        groups = listed(f"{count:,} levels of {name}" for name, count in self.groups().items())
        return size + f", absorbing {absorbed}" * bool(absorbed) + f", in {groups}" * bool(groups)

    def groups(self) -> dict[str, int]:
        """The number of levels of each factor in a group term."""
        factors = self.inference.dependence.factors if self.inference.dependence else ()
        return {factor.grouping.name: factor.grouping.count for factor in factors}

    def shares(self) -> str:
        """The sentence on what the terms and the groups explain, or nothing."""
        if not self.groups():
            return ""
        terms, groups, noise = self.inference.shares
        return (
            f"R² = {number(terms, 3)} from the terms (marginal), and {number(terms + groups, 3)} "
            f"with the groups (conditional). ICC = {number(groups / (groups + noise), 3)}."
        )

    def noise_rows(self) -> dict[str, list[str]]:
        """By its key, each parameter of the noise with its name, value, error and interval."""
        r2 = "Marginal R²" if self.groups() else r2_name(self.regression.basis)
        fvu = "1 − marginal R²" if self.groups() else "Unexplained"
        titles, rows = {"sigma": "σ", "r2": r2, "fvu": fvu, "nu": "ν", "rho": "ρ"}, {}
        for name, (value, sd, lower, upper) in self.inference.noise_estimates(LEVEL).items():
            title = titles.get(name, name.replace("log sigma", "log σ", 1))
            spread = [number(sd), span(lower, upper)] if np.isfinite(lower) else ["", ""]
            rows[name] = [title, estimate(value, (upper - lower) / 4), *spread]
        return rows

    def noise_figures(self) -> dict[str, Any]:
        titles, rows = ("value", "sd", "lower", "upper"), self.inference.noise_estimates(LEVEL)
        return {name: dict(zip(titles, row, strict=True)) for name, row in rows.items()}

    def absorbed(self) -> str:
        """Each absorbed factor with its number of levels, or nothing."""
        absorption = self.regression.design.absorption
        groupings = absorption.groupings if absorption else ()
        return listed(f"{each.name} ({counted(each.count, 'level')})" for each in groupings)

    def within(self) -> str:
        """The sentence on the within R², after a space, or nothing."""
        fvu = within_fvu(self.regression)
        return "" if np.isnan(fvu) else f" Within R² = {r_squared(fvu)}."

    def method(self) -> str:
        """How the estimates and their errors were found, as a phrase."""
        return f"{self.inference.se_kind} standard errors"

    def by_coefficient(self, level: float) -> dict[str, Array]:
        """The columns of `table()`."""
        names = ("coef", "se", "lower", "upper")
        return dict(zip(names, self.regression.coefficients(level), strict=True))

    def scalars(self) -> dict[str, Any]:
        """The figures that describe the whole fit, for JSON."""
        fvu = self.inference.fvu
        within = {"within_r2": 1 - within_fvu(self.regression)} if self.absorbed() else {}
        if self.groups():
            terms, groups, noise = self.inference.shares
            within = {"conditional_r2": terms + groups, "icc": groups / (groups + noise)}
        return {"sigma": self.inference.sigma, "r2": 1 - fvu, "fvu": fvu, **within}

    def table(self) -> Grid:
        titles = ("Estimate", "Std. error", INTERVAL)
        columns = zip(titles, cells(self.regression.coefficients(LEVEL)), strict=True)
        return grid(self.regression.design.names, list(columns))

    def statistics(self) -> list[str]:
        """Sentences to stand below the table."""
        r2 = f"{r2_name(self.regression.basis)} = {r_squared(self.inference.fvu)}"
        return [f"σ = {number(self.inference.sigma)}. {r2}."]

    def estimates(self) -> list[Part]:
        lead = Paragraph(f"{self.size()}, {self.method()}.")
        return [lead, self.table(), *map(Paragraph, self.statistics())]

    def sections(self) -> list[Part]:
        """Parts of the summary that follow the estimates, each under its heading."""
        return []

    def summary(self) -> Document:
        parts = [*self.estimates(), *self.sections()]
        return document(self.title, self.regression.design.description, parts, self.notes)

    def brackets(self, interval: float | None) -> str:
        """What a table of models holds in brackets: errors, or intervals of this level."""
        if interval is None:
            return self.method()
        return f"{percent(interval)} {self.inference.interval_kind} intervals from {self.method()}"

    def methods(self) -> Iterator[str]:
        """Its sentences in a report's methods."""
        yield f"{self.title} was used with {self.method()}."

    def libraries(self) -> dict[str, str]:
        """Packages to cite beyond NumPy and SciPy, by their titles."""
        return {}

    def evidence(self, fit: LeastSquares | None = None) -> list[Part]:
        """Bayes factors, where the prior is made for them."""
        return []

    def doubtful(self) -> dict[int, str]:
        """For any coefficient whose finding needs one, a clause to end it with."""
        return {}

    def plots(self) -> dict[str, figures.Plot]:
        common: dict[str, figures.Plot] = {
            "fit": figures.curves,
            "coefficients": figures.coefficients,
            "residuals": figures.residuals,
            "means": figures.adjusted_means,
        }
        return common | (
            {"groups": figures.group_lines, "effects": figures.group_effects}
            if self.groups()
            else {}
        )

    def pictures(self) -> Iterator[Part]:
        """Its own plots, for a report."""
        fits = {self.label: self.regression}
        if (
            self.groups()
            and self.regression.solution.rows
            and self.regression.design.formula.predictors
        ):
            yield Picture(figures.group_lines(fits, LEVEL, None), "The fit for each group.")
        if self.groups():
            yield Picture(
                figures.group_effects(fits, LEVEL, None), "The groups' effects, in order."
            )

    def further_checks(self, names: Sequence[str]) -> Iterator[Part]:
        """What follows the usual checks in a report, where the coefficients have these names."""
        return iter(())


def document(title: str, formula: str, parts: Iterable[Part], notes: Sequence[str]) -> Document:
    return Document(f"{title}: {formula}", [*parts, *notes_section(notes)])


def notes_section(notes: Sequence[str]) -> list[Part]:
    return [Heading("Notes"), Bullets(notes)] if notes else []


def grid(
    names: Sequence[str],
    columns: Sequence[Column],
    below: Sequence[Sequence[str]] = (),
    note: str = "",
    groups: dict[str, tuple[int, int]] | None = None,
) -> Grid:
    """Columns are lazy, so that only the rows shown are formatted."""
    titles, texts = zip(*columns, strict=True)
    rows = [list(row) for row in zip(names[:MOST_TERMS], *texts, strict=False)]
    padded = [[*row, *[""] * (1 + len(titles) - len(row))] for row in below]
    if len(names) > MOST_TERMS:
        note = f"{note} {len(names) - MOST_TERMS:,} more coefficients are in table().".strip()
    rules = [len(rows)] if below else []
    return Grid(["", *titles], rows + padded, note=note, groups=groups or {}, rules=rules)


def cells(estimates: Estimates) -> tuple[Iterable[str], Iterable[str], Iterable[str]]:
    """Values, errors and intervals. The interval sets the digits, as an sd may not exist."""
    value, se, lower, upper = estimates
    return (
        map(estimate, value, (upper - lower) / 4, strict=True),
        map(number, se),
        map(span, lower, upper, strict=True),
    )
