"""Several models in one table."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from bayeslin.analysis.regression import within_fvu
from bayeslin.arrays import Array
from bayeslin.design.formula.expressions import variables
from bayeslin.design.row_mask import WEIGHT_ROLES
from bayeslin.errors import BayeslinError, listed, require_choice, unknown
from bayeslin.moments.inference import Inference
from bayeslin.render.document import Grid, Numeric
from bayeslin.render.numbers import estimate, number, p_value, probability, span, whole
from bayeslin.reporting.description import Description
from bayeslin.reporting.names import columns_of, labelled_spread, names_of, outcome
from bayeslin.reporting.phrases import fixed, r_squared

type Models = Mapping[str, Description[Inference]]

STARS = (0.05, 0.01, 0.001)
STATISTICS = {"n": "Observations", "r2": "R²", "adj_r2": "Adjusted R²", "within_r2": "Within R²"}
STATISTICS |= {"conditional_r2": "Conditional R²", "icc": "ICC", "fvu": "Unexplained", "sigma": "σ"}
STATISTICS |= {"mse": "MSE", "f": "F", "loglik": "Log-likelihood", "aic": "AIC", "bic": "BIC"}


@dataclass(frozen=True)
class Style:
    """How figures are written. `stars` are the p-values that earn one more, largest first."""

    brackets: str
    level: float
    digits: int | None
    decimals: int | None
    stars: tuple[float, ...]

    def number(self, x: float, digits: int = 4) -> Numeric:
        if self.decimals is None or not np.isfinite(x):
            return number(x, self.digits or digits)
        return Numeric(f"{round(x, self.decimals) + 0.0:.{self.decimals}f}")

    @property
    def is_set(self) -> bool:
        return self.digits is not None or self.decimals is not None


def side_by_side(
    models: Models,
    labels: Mapping[str, str],
    terms: Sequence[str] | None,
    drop: Sequence[str],
    stats: Sequence[str] | None,
    extra: Mapping[str, Sequence[object]],
    style: Style,
    caption: str,
) -> Grid:
    designs = [model.regression.design for model in models.values()]
    names = [list(names_of(design, labels)) for design in designs]
    titles: dict[Hashable, str] = {}
    for name in chain(*names):
        titles.setdefault(name.key, name.text)

    def rows_of(typed: str) -> list[Hashable]:
        """Those of a coefficient, or else of a whole term."""
        for field in ("coefficient", "term"):
            found = []
            for design, own in zip(designs, names, strict=True):
                is_term = field == "term"
                wanted = (
                    design.term_named(typed) if is_term else design.spelling(typed, design.names)
                )
                found += [name.key for name in own if getattr(name, field) == wanted]
            if found:
                return found
        raise unknown("coefficient or term", typed, (name.coefficient for name in chain(*names)))

    columns = {name for design in designs for name in columns_of(design)}
    for typed in (typed for typed in labels if typed not in columns):
        if not any(design.spelling(typed, design.names) for design in designs):
            known = [*columns, *(name.coefficient for name in chain(*names))]
            raise unknown("column or coefficient", typed, sorted(known))
        keys = set(rows_of(typed))
        titles |= {key: labels[typed] + f" ({titles[key]})" * (len(keys) > 1) for key in keys}
    cells = [
        dict(zip((name.key for name in own), _cells(model, style), strict=True))
        for model, own in zip(models.values(), names, strict=True)
    ]
    dropped, rows = {key for typed in drop for key in rows_of(typed)}, list[list[str]]()
    for key in dict.fromkeys(titles if terms is None else chain(*map(rows_of, terms))):
        if key not in dropped:
            values, errors = zip(*(column.get(key, ("", "")) for column in cells), strict=True)
            rows += [[titles[key], *values], ["", *errors]]
    fits = list(models.values())
    footer = [
        *_structure(fits, labels),
        *_extra(extra, len(fits)),
        *([labelled_spread(t, labels), *row] for t, *row in _statistics(fits, stats, style)),
    ]
    note = " ".join([*_notes(models, style), *_statistic_notes(models, stats or ["r2"])])
    return Grid(["", *models], rows + footer, caption, note, rules=[len(rows)])


def _structure(
    fits: Sequence[Description[Inference]], labels: Mapping[str, str]
) -> Iterator[list[str]]:
    """The outcome, and any absorbed effects, weights, clusters and groups."""
    designs = [fit.regression.design for fit in fits]
    yield ["Outcome", *(outcome(design, labels) for design in designs)]
    for term in dict.fromkeys(term for design in designs for term in design.formula.absorbed):
        has = ("Yes" if _has_effects(fit, ":".join(term)) else "No" for fit in fits)
        yield [f"{' × '.join(labels.get(name, name) for name in term)} effects", *has]
    weights = [
        listed(
            name or "Yes"
            for role, name in fit.regression.solution.roles.items()
            if role in WEIGHT_ROLES
        )
        for fit in fits
    ]
    clusters = [" × ".join(map(whole, fit.clusters())) for fit in fits]
    yield from [["Weights", *(each or "No" for each in weights)]] * any(weights)
    yield from [["Clusters", *map(Numeric, clusters)]] * any(clusters)
    for name in dict.fromkeys(name for fit in fits for name in fit.groups()):
        counts = (fit.groups().get(name) for fit in fits)
        yield [f"Levels of {labels.get(name, name)}", *(whole(n) if n else "" for n in counts)]


def _extra(rows: Mapping[str, Sequence[object]], count: int) -> Iterator[list[str]]:
    for title, values in rows.items():
        if isinstance(values, str) or not isinstance(values, Sized) or len(values) != count:
            raise BayeslinError(f"The row {title!r} needs a list of {count} values, one a model.")
        yield [str(title), *map(str, values)]


def _statistics(
    fits: Sequence[Description[Inference]], stats: Sequence[str] | None, style: Style
) -> Iterator[list[str]]:
    """A fit that lacks a statistic has an empty cell."""

    def cell(fit: Description[Inference], name: str) -> str:
        if name == "n":
            return whole(fit.regression.basis.n)
        if name in ("r2", "within_r2"):
            fvu = fit.inference.fvu if name == "r2" else within_fvu(fit.regression)
            if name != "r2" and np.isnan(fvu):
                return ""
            return r_squared(fvu) if style.decimals is None else style.number(1 - fvu)
        value = fit.inference.sigma if name == "sigma" else fit.scalars().get(name)
        if value is not None and name in ("loglik", "aic", "bic"):
            return fixed(value, 1)
        return "" if value is None else style.number(value)

    usual = ["n", "r2", *["within_r2"] * any(fit.absorbed() for fit in fits), "sigma"]
    for name in usual if stats is None else stats:
        require_choice("stats", name, STATISTICS)
        yield [STATISTICS[name], *(cell(fit, name) for fit in fits)]
    spreads = [fit.inference.spread_values for fit in fits]
    for name in dict.fromkeys(name for own in spreads for name in own):
        texts = (style.number(own[name]) if name in own else "" for own in spreads)
        yield ["ρ" if name == "rho" else name, *texts]


def _has_effects(model: Description[Inference], factor: str) -> bool:
    """Whether it has an effect for each level, absorbed or as a term."""
    design, columns = model.regression.design, set(factor.split(":"))
    terms = (t for t in design.formula.terms if all(f.label in design.codings for f in t))
    return any(
        columns == set(t) for t in (*design.formula.absorbed, *(variables(*t) for t in terms))
    )


def _p_values(model: Description[Inference]) -> Array | None:
    return getattr(model.inference, "p", None)


def _cells(model: Description[Inference], style: Style) -> Iterator[tuple[str, str]]:
    estimates, tests = model.regression.coefficients(style.level), _p_values(model)
    for j, (value, se, lower, upper) in enumerate(zip(*estimates, strict=True)):
        text = style.number(value) if style.is_set else estimate(value, se)
        text = Numeric(text + "*" * sum(tests is not None and tests[j] < at for at in style.stars))
        if style.brackets == "se":
            yield text, Numeric(f"({style.number(se, 3)})")
        elif style.is_set:
            yield text, Numeric(f"[{style.number(lower)}, {style.number(upper)}]")
        else:
            yield text, span(lower, upper)


def _notes(models: Models, style: Style) -> Iterator[str]:
    brackets, level = style.brackets, style.level
    holders: dict[str, list[str]] = {}
    for name, model in models.items():
        held = model.brackets(level if brackets == "interval" else None)
        holders.setdefault(held, []).append(name)
    parts = [
        held + (f" for {listed(names)}" if len(holders) > 1 else "")
        for held, names in holders.items()
    ]
    yield f"Brackets hold {'; '.join(parts)}."
    if style.stars:
        yield _key(style)
        if untested := [name for name, model in models.items() if _p_values(model) is None]:
            yield f"There are no p-values, and so no stars, for {listed(untested)}."
    for weighting in filter(None, dict.fromkeys(model.weighting() for model in models.values())):
        users = listed(name for name, model in models.items() if model.weighting() == weighting)
        yield f"{weighting[0].upper()}{weighting[1:]} were used for {users}."
    if any(len(model.inference.dropped) for model in models.values()):
        yield "NaN for an estimate marks a column that is aliased with others."
    known = (model.regression.coefficients(level) for model in models.values())
    if any((np.isnan(each.lower) & ~np.isnan(each.value)).any() for each in known):
        yield "NaN in brackets marks what the data leave undefined. The fit's notes say why."


def _statistic_notes(models: Models, stats: Sequence[str]) -> Iterator[str]:
    def those(test: Callable[[Description[Inference]], object]) -> str:
        return listed(name for name, model in models.items() if test(model))

    if {"r2", "adj_r2", "fvu"} & set(stats):
        if uncentred := those(lambda model: not model.regression.basis.has_mean):
            yield f"R² is uncentred for {uncentred}."
        if marginal := those(lambda model: model.groups()):
            yield f"R² is marginal, without the group effects, for {marginal}."
    restricted = those(lambda model: getattr(model.inference, "restricted", False))
    if restricted and {"loglik", "aic", "bic"} & set(stats):
        yield (
            f"The likelihood is restricted (REML) for {restricted}, so it compares only REML fits "
            'with the same fixed terms. To compare others, fit with method="ml".'
        )


def of_frame(
    index: Sequence[Sequence[object]],
    columns: Mapping[Any, Array],
    names: Sequence[object],
    style: Style,
    caption: str,
) -> Grid:
    """Means, differences or an analysis of variance. `names` are those of the index's levels."""
    known = {"value": "Estimate", "se": "Std. error", "lower": "Lower", "upper": "Upper"}
    known |= {"prob_sign": "P(sign)", "sum_sq": "Sum of squares", "f": "F", "chi2": "χ²"}
    known |= {"partial_eta2": "Partial η²", "df_resid": "Error df", "bayes_factor": "Bayes factor"}

    def cell(name: str, value: Any) -> str:
        if not isinstance(value, float):
            return str(value)
        if np.isnan(value):
            return ""
        if name == "p":
            return Numeric(p_value(value) + "*" * sum(value < at for at in style.stars))
        if name.startswith("df") and value.is_integer():
            return whole(value)
        return probability(value) if name == "prob_sign" else style.number(value)

    paths = [list(map(str, name if isinstance(name, tuple) else [name])) for name in columns]
    each = zip(paths, columns.values(), strict=True)
    texts = [[cell(path[-1], value) for value in values.tolist()] for path, values in each]
    rows = [[*map(str, keys), *row] for keys, *row in zip(index, *texts, strict=True)]
    header = [str(name or "") for name in names]
    header += [": ".join([*above, known.get(name, name)]) for *above, name in paths]
    return Grid(header, rows, caption, _key(style) * ("p" in columns))


def _key(style: Style) -> str:
    levels = [f"{'*' * (i + 1)} p < {at:g}" for i, at in enumerate(style.stars)]
    return ", ".join(levels) + "." * bool(levels)
