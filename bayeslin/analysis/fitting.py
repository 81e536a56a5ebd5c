"""From a solution and the user's options to each kind of inference."""

from dataclasses import dataclass, replace
from typing import Any

from bayeslin.analysis.fitted import Fitted
from bayeslin.bayesian.draws import Sampling
from bayeslin.bayesian.exact.posterior import Exact
from bayeslin.bayesian.mcmc.posterior import Sampled, sample_posterior
from bayeslin.bayesian.mcmc.reweighting import require_few_rows
from bayeslin.bayesian.model import Specification
from bayeslin.bayesian.noise import scale_names, with_scale
from bayeslin.bayesian.presets import MOST_COEFFICIENTS, build_model
from bayeslin.design.binding import Selection
from bayeslin.design.formula.parser import parse_formula
from bayeslin.design.rows import Rows
from bayeslin.errors import BayeslinError, listed, require_choice, require_whole
from bayeslin.least_squares.clusters import CLUSTER_ROLES, clustered, require_room_for_cr2
from bayeslin.least_squares.inference import LeastSquares
from bayeslin.least_squares.sandwich import heteroskedastic, newey_west
from bayeslin.moments.solving import Solution, pivoted, solve

ERRORS = ("classical", "HC0", "HC1", "HC2", "HC3", "HAC", "CR1", "CR2")
MOST_LAGS = 10_000


@dataclass(frozen=True, slots=True)
class Errors:
    """The standard errors asked for. With no `kind`, the number of clusters decides."""

    kind: str | None
    lags: int | None
    roles: dict[str, Any]

    def require_room(self, rows: Rows) -> None:
        if self.kind == "CR2":
            require_room_for_cr2(rows)


def choose_errors(se: str | None, cluster: Any, lags: Any, counts: Any) -> Errors:
    if se is None and cluster is None and lags is None:
        return Errors("classical", None, {})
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
    if kind == "CR2" and len(ways) == 2:
        raise BayeslinError('CR2 is for one way of clustering. For two, use se="CR1".')
    if lags is not None and kind != "HAC":
        raise BayeslinError('lags= is for se="HAC" alone.')
    if kind == "HAC" and counts is not None:
        raise BayeslinError('se="HAC" needs each observation in its own row, in order, not counts.')
    lags = None if lags is None else require_whole("lags", lags, 0, MOST_LAGS)
    return Errors(kind, lags, dict(zip(CLUSTER_ROLES, ways, strict=False)))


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


def solve_rows(rows: Rows, singular: str) -> Solution:
    require_choice("singular", singular, ("drop", "pinv", "raise"))
    solution = solve(rows)
    if singular == "raise" and len(aliased := solution.basis.aliased):
        names, basis = solution.design.names, solution.basis
        parents = listed(names[j] for j in basis.solved[basis.aliases.any(axis=1)]) or "nothing"
        raise BayeslinError(
            f"The design is singular: {listed(names[j] for j in aliased)} is aliased with "
            f'{parents}. Leave it out, or use singular="drop", singular="pinv" or bl.ridge.'
        )
    return pivoted(solution) if singular == "pinv" else solution


def least_squares(solution: Solution, errors: Errors, singular: str) -> Fitted[LeastSquares]:
    basis, rows, sandwich = solution.basis, solution.rows, None
    if errors.kind != "classical" and basis.df_resid and rows is not None:
        if errors.roles:
            sandwich = clustered(basis, rows, errors.kind)
        elif errors.kind == "HAC":
            sandwich = newey_west(basis, rows, errors.lags)
        else:
            sandwich = heteroskedastic(basis, rows, str(errors.kind))
    return Fitted(solution, LeastSquares(basis, sandwich, singular == "pinv"))


def scale_formula(noise_scale: Any) -> str | None:
    if noise_scale is None:
        return None
    text = str(noise_scale) if "~" in str(noise_scale) else f"~ {noise_scale}"
    formula = parse_formula(text)
    if (
        formula.response
        or formula.offsets
        or formula.has_dot
        or not (formula.intercept and formula.terms)
    ):
        raise BayeslinError(f'noise_scale={noise_scale!r} must name terms alone, as in "~ x + g".')
    return text


def require_room(specification: Specification, rows: Rows) -> None:
    """Refuse a posterior that is past a limit, before anything is summed."""
    width = len(rows.design.names)
    if width > MOST_COEFFICIENTS:
        raise BayeslinError(
            f"{rows.design.too_wide(MOST_COEFFICIENTS)} That is the limit for a posterior, and "
            "bl.ridge takes more, under a Normal prior."
        )
    if not specification.is_gaussian:
        require_few_rows(rows, width + len(scale_names(specification)))


def with_noise_scale(
    specification: Specification, selection: Selection, rows: Rows, text: str | None
) -> Specification:
    if text is None:
        return specification
    if selection.screen.array_names is not None:
        raise BayeslinError("noise_scale names columns, so it needs a formula and a table.")
    return with_scale(specification, selection.rows(parse_formula(text)).design, rows)


def posterior(
    solution: Solution, specification: Specification, engine: str, sampling: Sampling
) -> Fitted[Exact | Sampled]:
    model = build_model(solution.design, solution.basis, specification)
    if model.is_point_mass:
        model = replace(
            model, specification=Specification(specification.priors, specification.sigma)
        )
        return Fitted(solution, Exact(model, sampling))
    if engine == "exact" and not model.is_conjugate:
        culprit = next(iter(model.non_gaussian.values()), "this noise model")
        raise BayeslinError(
            f"The exact engine takes Gaussian noise and unbounded Normal or flat priors, not "
            f'{culprit}. Use engine="pymc" or "auto".'
        )
    if engine == "pymc" or not model.is_conjugate:
        return Fitted(solution, sample_posterior(model, sampling, solution.rows))
    return Fitted(solution, Exact(model, sampling))
