"""The options of the fits, checked before any row is read."""

from dataclasses import dataclass
from typing import Any

from bayeslin.analysis.regression import Regression
from bayeslin.bayesian.dependent.spreads import Spreads, require_spread_priors
from bayeslin.bayesian.draws import Sampling
from bayeslin.bayesian.engines import fit_dependent_posterior, fit_g_posterior, fit_posterior
from bayeslin.bayesian.mcmc.reweighting import require_few_rows
from bayeslin.bayesian.model import Earlier, Specification
from bayeslin.bayesian.noise import scale_names, with_scale
from bayeslin.bayesian.posterior import PosteriorInference
from bayeslin.bayesian.presets import MOST_COEFFICIENTS, build_model, specify
from bayeslin.bayesian.prior_only import PriorOnly
from bayeslin.design.binding import ModelFrame
from bayeslin.design.formula.evaluation import State
from bayeslin.design.formula.parser import parse_formula
from bayeslin.design.rows import Rows
from bayeslin.errors import BayeslinError, require_choice, require_whole
from bayeslin.foreign import naming_options
from bayeslin.least_squares.autocorrelation import (
    equally_weighted_cosines,
    newey_west,
    require_time_order,
)
from bayeslin.least_squares.clusters import CLUSTER_ROLES, clustered, require_room_for_cr2
from bayeslin.least_squares.inference import LeastSquares
from bayeslin.least_squares.sandwich import Sandwich, heteroskedastic
from bayeslin.moments.dependence import Dependence
from bayeslin.moments.solution import Solution
from bayeslin.results.posterior import Posterior

ERRORS = ("classical", "HC0", "HC1", "HC2", "HC3", "HAC", "CR1", "CR2")
MOST_LAGS = 10_000
MOST_DRAWS = 10_000_000
_INDEPENDENT = (
    "The JZS and R2 priors need independent Gaussian noise of one spread: no group terms, se, "
    "cluster, lags, sampling_weights, noise or noise_scale. Use another prior with those."
)
NOISE_TWICE = (
    'noise="student" and noise_scale model the noise, while se, cluster, lags and sampling_weights '
    "allow for it without a model. Give a posterior one or the other. To set such fits side by "
    "side, use compare(fit, posterior)."
)


@dataclass(frozen=True, slots=True)
class CovarianceChoice:
    """The standard errors asked for. With no `kind`, the number of clusters decides."""

    kind: str | None
    lags: int | None
    roles: dict[str, Any]

    def require_room(self, rows: Rows) -> None:
        if self.kind == "CR2":
            require_room_for_cr2(rows)
        if self.kind in ("HC2", "HC3"):
            rows.design.require_leverage(f'se="{self.kind}"', 'Use se="HC1".')
        if self.kind == "HAC":
            require_time_order(rows, "HAC errors need")

    def fit(self, solution: Solution, singular: str) -> LeastSquares:
        is_sampled = "sampling_weights" in solution.roles
        return LeastSquares(
            solution.basis, self._sandwich(solution), singular == "pinv", is_sampled
        )

    def _sandwich(self, solution: Solution) -> Sandwich | None:
        basis, rows = solution.basis, solution.rows
        if self.kind == "classical" or not basis.df_resid or not basis.rank or rows is None:
            return None
        if self.roles:
            return clustered(basis, rows, self.kind)
        if self.kind == "HAC":
            return (
                equally_weighted_cosines(basis, rows)
                if self.lags is None
                else newey_west(basis, rows, self.lags)
            )
        return heteroskedastic(basis, rows, str(self.kind))


def choose_covariance(
    se: str | None, cluster: Any, lags: Any, roles: dict[str, Any]
) -> CovarianceChoice:
    is_sampled, counts = roles["sampling_weights"] is not None, roles["counts"]
    if se is None and cluster is None and lags is None:
        return CovarianceChoice("HC3" if is_sampled else "classical", None, {})
    if se == "classical" and is_sampled:
        raise BayeslinError(
            'Classical errors are wrong for sampling weights. Leave se out, or use "HC1".'
        )
    if se is not None:
        require_choice("se", se, ERRORS)
    kind = se or (None if cluster is not None else "HAC")
    ways = _ways(cluster)
    if ways and kind not in (None, "CR1", "CR2"):
        raise BayeslinError(
            f'se={se!r} does not use clusters. Leave se out, or use "CR1" or "CR2".'
        )
    if kind in ("CR1", "CR2") and not ways:
        raise BayeslinError(f"se={se!r} needs cluster=, the column that names each row's cluster.")
    if lags is not None and kind != "HAC":
        raise BayeslinError('lags= is for se="HAC" alone.')
    if kind == "HAC" and counts is not None:
        raise BayeslinError('se="HAC" needs each observation in its own row, in order, not counts.')
    lags = None if lags is None else require_whole("lags", lags, 0, MOST_LAGS)
    return CovarianceChoice(kind, lags, dict(zip(CLUSTER_ROLES, ways, strict=False)))


def _ways(cluster: Any) -> list[Any]:
    if cluster is None:
        return []
    if len(getattr(cluster, "shape", ())) == 2:
        ways = (
            [cluster[name] for name in cluster.columns]
            if hasattr(cluster, "columns")
            else list(cluster.T)
        )
    elif (
        isinstance(cluster, list | tuple)
        and 0 < len(cluster) <= 3
        and all(hasattr(c, "__len__") for c in cluster)
    ):
        ways = list(cluster)
    else:
        ways = [cluster]
    if len(ways) > 2:
        raise BayeslinError(f"cluster takes one way or two, not {len(ways)}.")
    return ways


@dataclass(frozen=True)
class PosteriorChoice:
    """The posterior asked for. `scale` is the formula of the noise's scale, if it has one."""

    specification: Specification
    sampling: Sampling
    engine: str
    scale: str | None
    is_ar1: bool = False
    group_sd: Any = None
    prior_only: bool = False
    known: State | None = None  # the levels, centres and knots of an earlier posterior

    @property
    def models_noise(self) -> bool:
        """If so, that model is the posterior's answer to unequal noise, in place of HC errors."""
        return bool(self.scale) or self.specification.noise == "student"

    def specify(self, frame: ModelFrame, rows: Rows, errors: CovarianceChoice) -> Specification:
        """Learn the noise's own columns, and refuse what is past a limit before it is summed."""
        specification, width = self.specification, len(rows.design.names)
        if width > MOST_COEFFICIENTS:
            raise BayeslinError(
                f"{rows.design.too_wide(MOST_COEFFICIENTS)} That is the limit for a posterior, and "
                "bl.ridge takes more, under a Normal prior."
            )
        if specification.scaled and (errors.kind != "classical" or self.models_noise):
            raise BayeslinError(_INDEPENDENT)
        is_hc = str(errors.kind).startswith("HC") and "sampling_weights" not in frame.mask.roles
        if errors.kind != "classical" and not is_hc and self.models_noise:
            raise BayeslinError(NOISE_TWICE)
        if self.models_noise and rows.design.absorption:
            raise BayeslinError(
                'Absorbed effects need Gaussian noise of one spread, not noise="student" or '
                'noise_scale. Use se="HC1", or write the factors as terms, as in C(unit).'
            )
        if self.scale and frame.mask.array_names is not None:
            raise BayeslinError("noise_scale names columns, so it needs a formula and a table.")
        if self.scale:
            specification = with_scale(
                specification, frame.rows(parse_formula(self.scale)).design, rows
            )
        if not specification.is_gaussian:
            require_few_rows(rows, width + len(scale_names(specification)))
        return specification

    def is_dependent(self, frame: ModelFrame, errors: CovarianceChoice) -> bool:
        """Whether the model says how its rows depend on each other, which rules out the rest."""
        if self.group_sd is not None and not frame.formula.groups:
            raise BayeslinError("group_sd is for group terms, such as (1 | g), and there are none.")
        is_dependent = self.is_ar1 or bool(frame.formula.groups)
        if is_dependent and (self.models_noise or errors.kind != "classical"):
            raise BayeslinError(
                'Group terms and noise="ar1" are a whole model of the noise. They take no se, '
                'cluster, lags, sampling_weights, noise="student" or noise_scale.'
            )
        if is_dependent and self.specification.scaled:
            raise BayeslinError(_INDEPENDENT)
        if is_dependent and self.prior_only:
            raise BayeslinError("prior_only is for independent rows. Use prior_predictive().")
        return is_dependent

    def fit_dependent(
        self, solution: Solution, dependence: Dependence
    ) -> Regression[PosteriorInference]:
        dependence.require_identified(solution.basis)
        model = build_model(solution.design, solution.basis, self.specification)
        spreads = Spreads.of(dependence, model, self.group_sd)
        return Regression(
            solution, fit_dependent_posterior(model, self.sampling, spreads, self.engine)
        )

    def fit(
        self, solution: Solution, specification: Specification, allowance: LeastSquares
    ) -> Regression[PosteriorInference]:
        model = build_model(solution.design, solution.basis, specification)
        if specification.scaled:
            return Regression(solution, fit_g_posterior(model, self.sampling, solution.design))
        if self.prior_only:
            return Regression(solution, PriorOnly.of(model, self.sampling))
        return Regression(
            solution, fit_posterior(model, self.sampling, solution.rows, self.engine, allowance)
        )


@naming_options
def choose_posterior(
    priors: Any = None,
    sigma: Any = None,
    engine: str = "auto",
    noise: str = "normal",
    noise_scale: str | None = None,
    draws: int = 1000,
    chains: int = 4,
    seed: int | None = None,
    group_sd: Any = None,
    prior_only: bool = False,
) -> PosteriorChoice:
    known = None
    if isinstance(priors, Posterior):
        earlier, known = priors._regression, priors._regression.design.state
        if len(earlier.inference.dropped) or not (earlier.inference.se > 0).all():
            raise BayeslinError(
                "An earlier posterior needs an sd for every coefficient. See its notes."
            )
        priors = Earlier(
            earlier.design.response,
            earlier.design.names,
            earlier.inference.coef,
            earlier.inference.cov,
        )
    require_choice("engine", engine, ("auto", "exact", "pymc"))
    require_choice("noise", noise, ("normal", "student", "ar1"))
    require_spread_priors(group_sd)
    specification = specify(priors, sigma, "normal" if noise == "ar1" else noise)
    if specification.scaled and (sigma is not None or prior_only or engine == "pymc"):
        raise BayeslinError(
            "The JZS and R2 priors are in units of σ, whose prior is 1/σ, and they are integrated "
            'without sampling. Leave out sigma, prior_only and engine="pymc".'
        )
    scale = _scale_formula(noise_scale)
    chains = require_whole("chains", chains, 1, 100)
    draws = require_whole("draws", draws, 4, MOST_DRAWS // chains)
    sampling = Sampling(draws, chains, require_whole("seed", 0 if seed is None else seed, 0))
    return PosteriorChoice(
        specification, sampling, engine, scale, noise == "ar1", group_sd, prior_only, known
    )


def _scale_formula(noise_scale: Any) -> str | None:
    if noise_scale is None:
        return None
    text = str(noise_scale) if "~" in str(noise_scale) else f"~ {noise_scale}"
    formula = parse_formula(text)
    if (
        formula.response
        or formula.offsets
        or formula.has_dot
        or formula.grouping_columns
        or not (formula.intercept and formula.terms)
    ):
        raise BayeslinError(f'noise_scale={noise_scale!r} must name terms alone, as in "~ x + g".')
    return text
