"""What a saved model holds, under names that belong to the format and never change.

docs/saved-models.md describes each section. "key=attribute" gives a key whose attribute has
another name, so renaming a class or a field changes this file alone. A key may be added if its
field has a default. Any other change needs a new version, and a migration.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from bayeslin.analysis.regression import Regression
from bayeslin.bayesian import priors
from bayeslin.bayesian.dependent.mixture import Nodes
from bayeslin.bayesian.dependent.posterior import DependentPosterior
from bayeslin.bayesian.dependent.spreads import Spreads
from bayeslin.bayesian.draws import Draws, Sampling
from bayeslin.bayesian.exact.posterior import Exact
from bayeslin.bayesian.g_priors.averaging import Average
from bayeslin.bayesian.g_priors.posterior import GPosterior
from bayeslin.bayesian.g_priors.terms import Terms
from bayeslin.bayesian.mcmc.diagnostics import Diagnostics
from bayeslin.bayesian.mcmc.posterior import Sampled
from bayeslin.bayesian.model import Earlier, Gaussian, Model, Specification
from bayeslin.bayesian.posterior import PosteriorInference
from bayeslin.bayesian.prior_only import PriorOnly
from bayeslin.bayesian.robust import RobustPosterior
from bayeslin.design.absorption import Absorption
from bayeslin.design.crossing import Crossing
from bayeslin.design.formula import transforms
from bayeslin.design.formula.contrasts import Coding
from bayeslin.design.formula.parser import parse_formula
from bayeslin.design.group_sums import GroupSums
from bayeslin.design.group_terms import GroupFactor
from bayeslin.design.grouping import Grouping
from bayeslin.design.lags import Clock
from bayeslin.design.model_spec import Design
from bayeslin.design.rounding import Rounding
from bayeslin.design.timeline import Step
from bayeslin.least_squares.generalised import GeneralisedLeastSquares
from bayeslin.least_squares.inference import LeastSquares
from bayeslin.least_squares.reml import Optimum, Point
from bayeslin.least_squares.ridge import Ridge
from bayeslin.least_squares.sandwich import Sandwich
from bayeslin.least_squares.spectrum import Spectrum
from bayeslin.least_squares.variance_function import VarianceFunction
from bayeslin.moments.autoregression import Autoregression
from bayeslin.moments.basis import Basis
from bayeslin.moments.domain import Domain
from bayeslin.moments.group_effects import GroupEffects
from bayeslin.moments.solution import Solution
from bayeslin.moments.sums import Moments, RowCounts
from bayeslin.results.average import AveragedPosterior
from bayeslin.results.base import Result
from bayeslin.results.comparison import Comparison, descriptions_of
from bayeslin.results.dependent import DependentFit
from bayeslin.results.fit import Fit
from bayeslin.results.posterior import Posterior
from bayeslin.results.ridge import RidgeFit

type Content = dict[str, Any]


class Codec(Protocol):
    def write(self, value: Any) -> Any: ...

    def read(self, saved: Any) -> Any: ...


class Section:
    """An object as some of its attributes. Those named in `codecs` have a form of their own."""

    def __init__(
        self, make: Callable[..., Any], keys: str, build: Any = None, **codecs: Codec
    ) -> None:
        self.make, self._build, self._codecs = make, build or make, codecs
        self.attributes = {key.partition("=")[0]: key.rpartition("=")[2] for key in keys.split()}

    def write(self, value: Any) -> Content:
        held = {key: getattr(value, name) for key, name in self.attributes.items()}
        return {key: self._convert("write", key, item) for key, item in held.items()}

    def read(self, saved: Content, **others: Any) -> Any:
        known = (key for key in self.attributes if key in saved)
        fields = {self.attributes[key]: self._convert("read", key, saved[key]) for key in known}
        return self._build(**fields, **others)

    def _convert(self, way: str, key: str, item: Any) -> Any:
        is_plain = item is None or isinstance(item, str) or key not in self._codecs
        return item if is_plain else getattr(self._codecs[key], way)(item)


@dataclass(frozen=True)
class Tagged:
    """One of several sections, told apart by the key "type". Text stands for itself."""

    sections: Mapping[str, Section]

    def write(self, value: Any) -> Any:
        tags = (tag for tag, section in self.sections.items() if section.make is type(value))
        return (
            value
            if isinstance(value, str)
            else {"type": (tag := next(tags)), **self.sections[tag].write(value)}
        )

    def read(self, saved: Any) -> Any:
        return saved if isinstance(saved, str) else self.sections[saved["type"]].read(saved)


@dataclass(frozen=True)
class Pairs:
    """A mapping as a list of pairs, since its keys are the user's and need not be text."""

    values: Codec | None = None

    def write(self, value: Mapping[Any, Any]) -> Any:
        return [(key, self.values.write(v) if self.values else v) for key, v in value.items()]

    def read(self, saved: Any) -> Any:
        return {key: self.values.read(v) if self.values else v for key, v in saved}


@dataclass(frozen=True)
class Each:
    item: Codec

    def write(self, value: Any) -> Any:
        return list(map(self.item.write, value))

    def read(self, saved: Any) -> Any:
        return tuple(map(self.item.read, saved))


class Table:
    """A matrix, in full or as compressed sparse rows."""

    def write(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return value
        parts = {"values": value.data, "columns": value.indices, "row_starts": value.indptr}
        return {"shape": value.shape, **parts}

    def read(self, saved: Any) -> Any:
        if isinstance(saved, np.ndarray):
            return saved
        from scipy.sparse import csr_array

        table = csr_array((saved["values"], saved["columns"], saved["row_starts"]), saved["shape"])
        table.check_format()
        return table


STATE = Tagged(
    {
        "levels": Section(Coding, "levels scheme reference"),
        "standardised": Section(transforms.Standardised, "centre scale centre_low"),
        "bins": Section(transforms.Bins, "breaks labels right closed"),
        "powers": Section(transforms.Powers, "width"),
        "polynomials": Section(transforms.OrthogonalPolynomials, "origin a b count"),
        "spline": Section(transforms.Spline, "knots degree mix natural spans_constant"),
    }
)
PRIOR = Tagged(
    {
        "flat": Section(priors.Flat, "lower upper"),
        "normal": Section(priors.Normal, "mean sd lower upper"),
        "student_t": Section(priors.StudentT, "df loc scale lower upper"),
        "cauchy": Section(priors.Cauchy, "loc scale lower upper"),
        "laplace": Section(priors.Laplace, "loc scale lower upper"),
        "horseshoe": Section(priors.Horseshoe, "nonzero slab_scale slab_df"),
        "jzs": Section(priors.JZS, "numeric factor mean"),
        "r2": Section(priors.R2, "mean"),
        "earlier": Section(Earlier, "response names mean cov"),
        "power_law": Section(priors.PowerLaw, "flat"),
        "exponential": Section(priors.Exponential, "mean"),
        "half_normal": Section(priors.HalfNormal, "scale"),
        "half_student_t": Section(priors.HalfStudentT, "df scale"),
        "half_cauchy": Section(priors.HalfCauchy, "scale"),
    }
)
GROUPING = Section(Grouping, "names labels count declared=is_declared")
ABSORPTION = Section(
    Absorption,
    "groupings crossing weight_unit shift coefficients means lengths",
    groupings=Each(GROUPING),
    crossing=Section(Crossing, "weights pairs others", pairs=Each(Table()), others=Table()),
)
DESIGN = Section(
    Design,
    "formula kinds state array_names absorbed=absorption clock",
    absorbed=ABSORPTION,
    clock=Section(Clock, "order panel step is_panel", step=Section(Step, "unit size zone digits")),
    formula=Section(parse_formula, "text dot"),
    kinds=Pairs(),
    state=Pairs(STATE),
)
COUNTS = Section(RowCounts, "n log_weights dropped absorbed_df absorbed_squares", dropped=Pairs())
READING = Section(Solution, "notes roles missing labels", roles=Pairs(), labels=Pairs())
MOMENTS = Section(
    Moments, "gram low shift rounding", rounding=Section(Rounding, "columns squares exact weight")
)
BASIS = Section(
    Basis,
    "shift root effects whitener residual_map residual_low rss rounding total_weight coef "
    "coef_map constant aliased aliases column_errors",
)
DOMAIN = Section(Domain, "ranges leverage", ranges=Pairs())
ONE_WAY = Section(Sandwich, "kind meat df clusters spectra")
COVARIANCE = Section(
    Sandwich, "kind meat df clusters lags pinned spectra periods ways", ways=Each(ONE_WAY)
)
VARIANCE = Section(VarianceFunction, "constant directions limits knots signs slopes df")


def _least_squares(sandwich: Any, variance_function: Any = None, **others: Any) -> LeastSquares:
    return LeastSquares(
        sandwich=sandwich and replace(sandwich, known_variance=variance_function), **others
    )


LEAST_SQUARES = Section(
    LeastSquares,
    "minimum_norm sampled=is_sampled covariance=sandwich noise=variance_function",
    build=_least_squares,
    covariance=COVARIANCE,
    noise=VARIANCE,
)
RIDGE = Section(Ridge, "penalty standardize searched covariance=sandwich", covariance=COVARIANCE)
MODEL = Section(
    Model,
    "options=specification free gaussians stated sigma response_sd column_sds notes",
    options=Section(
        Specification,
        "priors sigma noise scale_design scale_means scale_sds",
        priors=Pairs(PRIOR),
        sigma=PRIOR,
        scale_design=DESIGN,
    ),
    gaussians=Each(Section(Gaussian, "subject statement rows target")),
    stated=Pairs(PRIOR),
    sigma=PRIOR,
)
SAMPLING = Section(Sampling, "draws chains seed")
EXACT = Section(Exact, "sampling", sampling=SAMPLING)
CHAINS: dict[str, Any] = {
    "sampling": SAMPLING,
    "draws": Section(
        Draws,
        "phi sigma chains nu gamma latent statistics x spreads shares",
        latent=Pairs(),
        statistics=Pairs(),
        spreads=Pairs(),
    ),
    "diagnostics": Section(Diagnostics, "names r_hat ess_bulk ess_tail divergences saturated"),
}
SAMPLED = Section(Sampled, "sampling draws diagnostics", **CHAINS)
ROBUST = Section(RobustPosterior, "sampling draws=working_draws diagnostics", **CHAINS)
FACTOR = Section(
    GroupFactor, "grouping designs correlated centre scale", grouping=GROUPING, designs=Each(DESIGN)
)
DEPENDENCE = Tagged(
    {
        "ar1": Section(Autoregression, "first gaps counts products"),
        "groups": Section(
            GroupEffects,
            "factors own crossed rss n",
            factors=Each(FACTOR),
            crossed=Each(Section(GroupSums, "keys sums")),
        ),
    }
)
GENERALISED = Section(
    GeneralisedLeastSquares,
    "dependence restricted optimum",
    dependence=DEPENDENCE,
    optimum=Section(
        Optimum,
        "x around=found hessian scales",
        around=Section(Point, "value gradient departure inverse rss"),
    ),
)
DEPENDENT = Section(
    DependentPosterior,
    "sampling spreads=priors nodes=sampled_nodes draws=sampled_draws diagnostics",
    spreads=Section(
        Spreads, "dependence priors stated", dependence=DEPENDENCE, priors=Each(Each(PRIOR))
    ),
    nodes=Section(Nodes, "x grams log_dets sigma weights"),
    **CHAINS,
)
TERMS = Section(Terms, "names columns owner is_factor margins")
AVERAGE = Section(
    Average,
    "sampling terms kept model_prior",
    sampling=SAMPLING,
    terms=TERMS,
)
FITS = Tagged(
    {
        "least_squares": LEAST_SQUARES,
        "ridge": RIDGE,
        "exact": EXACT,
        "sampled": SAMPLED,
        "robust": ROBUST,
        "prior": Section(PriorOnly, "sampling", build=PriorOnly.of, sampling=SAMPLING),
        "g_prior": Section(GPosterior, "sampling terms", sampling=SAMPLING, terms=TERMS),
        "average": AVERAGE,
        "generalised": GENERALISED,
        "dependent": DEPENDENT,
    }
)


def write(result: Result[Any] | Comparison) -> Content:
    """The two fits of a comparison share their data, if they came from one pass."""
    data, fits, bases = list[Content](), list[Content](), list[Basis]()
    for regression in (fit.regression for fit in descriptions_of(result)[0]):
        solution, basis = regression.solution, regression.basis
        if basis not in bases:
            sections = {"design": DESIGN.write(solution.design), "reading": READING.write(solution)}
            sections |= {"counts": COUNTS.write(basis.row_counts), "basis": BASIS.write(basis)}
            moments = solution.moments and MOMENTS.write(solution.moments)
            data.append(sections | {"moments": moments, "domain": DOMAIN.write(regression.domain)})
            bases.append(basis)
        fits.append(FITS.write(regression.inference) | {"data": bases.index(basis)})
        if isinstance(posterior := regression.inference, PosteriorInference):
            fits[-1]["model"] = MODEL.write(posterior.model)
            if posterior.allowance:
                fits[-1]["allowance"] = LEAST_SQUARES.write(posterior.allowance)
    return {"data": data, "fits": fits}


def read(content: Content) -> Result[Any] | Comparison:
    data = [(_solution(saved), DOMAIN.read(saved["domain"])) for saved in content["data"]]
    fits: list[Any] = [_fit(saved, *data[saved["data"]]) for saved in content["fits"]]
    return fits[0] if len(fits) == 1 else Comparison(*fits)


def _solution(saved: Content) -> Solution:
    counts = COUNTS.read(saved["counts"])
    solution: Solution = READING.read(
        saved["reading"],
        design=DESIGN.read(saved["design"]),
        basis=BASIS.read(saved["basis"], row_counts=counts),
        moments=saved["moments"] and MOMENTS.read(saved["moments"], row_counts=counts),
        rows=None,
    )
    return solution


def _fit(saved: Content, solution: Solution, domain: Domain) -> Result[Any]:
    section, basis = FITS.sections[saved["type"]], solution.basis
    if saved["type"] == "least_squares":
        return Fit(Regression(solution, section.read(saved, basis=basis), domain))
    if saved["type"] == "generalised":
        return DependentFit(Regression(solution, section.read(saved, basis=basis), domain))
    if saved["type"] == "ridge":
        spectrum = Spectrum.of(basis, saved["standardize"])
        return RidgeFit(Regression(solution, section.read(saved, spectrum=spectrum), domain))
    model = MODEL.read(saved["model"], basis=basis, names=solution.design.names)
    shared = (
        {"fit": LEAST_SQUARES.read(saved["allowance"], basis=basis)} if "allowance" in saved else {}
    )
    kind = AveragedPosterior if saved["type"] == "average" else Posterior
    return kind(Regression(solution, section.read(saved, model=model, **shared), domain))
