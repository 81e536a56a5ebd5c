"""Why a posterior differs from least squares, and which of them to rely on."""

import math
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from bayeslin.analysis.prior_influence.differences import STRETCH, Cause, Differences
from bayeslin.analysis.prior_influence.sensitivity import prior_conflicts
from bayeslin.arrays import Array
from bayeslin.errors import counted, listed
from bayeslin.render.numbers import estimate, number, percent

MOST_MOVES = 4  # to spell out for one cause
FEW_ROWS = 15  # beyond the number of coefficients


def explanation(differences: Differences, names: Sequence[str]) -> list[str]:
    """A sentence or two for each cause, and last the advice. `names` are the coefficients'."""
    shift, ratio = differences.shift_and_ratio
    if differences.fit.basis.perfect and differences.posterior.inference.model.is_point_mass:
        return ["The two fits agree: the model fits perfectly, and both give the same point."]
    conflicts = {} if differences.agree else prior_conflicts(differences.posterior.inference)
    sentences, told = list[str](), np.zeros_like(differences.matters)
    for cause, where in differences.causes:
        moves, widths = _effects(differences, where & ~told, names)
        effects, lead = moves or widths, "The cause is"
        if (again := (where & told).any(axis=0)).any():
            also = f"also plays a part for {listed(np.array(names)[again], 4)}"
            effects, lead = (
                (effects, f"The cause, which {also}, is")
                if effects
                else ("", f"Another cause, for {listed(np.array(names)[again], 4)}, is")
            )
        sentences.append(
            f"{effects} {lead} {_cause(differences, cause, conflicts, names)}.".strip()
        )
        sentences += [f"{widths} That has the same cause."] * bool(moves and widths)
        told = told | where
    if (left := differences.matters & ~told).any():
        sentences.append(
            f"{' '.join(filter(None, _effects(differences, left, names)))} No one prior or "
            "assumption accounts for that alone."
        )
    if differences.unlike.any():
        sentences.append(
            f"The data cannot separate {listed(np.array(names)[differences.unlike])}, and the two "
            "fits settle that in different ways, so they are not compared there."
        )
    if differences.agree and np.isfinite(ratio).any():
        most, widens = (
            max(math.ceil(100 * np.nanmax(np.abs([0, *x]))), 1) / 100 for x in (shift, ratio - 1)
        )
        on = " on the coefficients" * bool(differences.fit.inference.dependence)
        on += " elsewhere" * bool(differences.unlike.any())
        sentences.append(
            f"The two fits agree{on}: no estimate moves "
            f"by more than {most} standard errors, and no interval's width by more than "
            f"{percent(widens)}. Rely on either."
        )
    sentences += _on_spreads(differences)
    only_bayes = np.isnan(differences.ols.lower) & np.isfinite(differences.bayes.lower)
    if only_bayes.any():
        sentences.append(
            f"Least squares has no interval for {listed(np.array(names)[only_bayes])} (see the "
            "notes). Rely on the posterior there only as far as you trust its priors and its noise."
        )
    if not sentences:
        return ["Neither fit has an interval to compare (see the notes)."]
    return sentences if differences.agree else [*sentences, _advice(differences, conflicts)]


def _on_spreads(differences: Differences) -> Iterator[str]:
    """Spreads that the two fits put far apart, whatever their coefficients do."""
    fit, posterior = differences.fit.inference, differences.posterior.inference
    if not fit.dependence or not posterior.spreads:
        return
    own = fit.spread_values
    theirs = {n: row for n, row in posterior.noise_estimates(0.95).items() if n in own}
    apart = [
        f"{name} at {number(own[name], 3)} and {number(mean, 3)}"
        for name, (mean, sd, *_) in theirs.items()
        if abs(mean - own[name]) > 0.6 * sd
    ]
    if apart:
        cause = "the likelihood's peak and the posterior's mean, which its prior bears on too"
        if fit.at_boundary:
            cause = "a peak on the boundary, and a mean over all the values that the data allow"
        yield f"Least squares and the posterior put {listed(apart, 4)}. Those are {cause}."


def _effects(differences: Differences, where: Array, names: Sequence[str]) -> tuple[str, str]:
    """The sentences on estimates that move, and those on intervals that change in width."""
    ols, bayes = differences.ols, differences.bayes
    (shift, ratio), parts = differences.shift_and_ratio, []
    moved = sorted(np.flatnonzero(where[0]).tolist(), key=lambda j: -abs(shift[j]))
    for j in moved[:MOST_MOVES]:
        before, after = (estimate(fit.value[j], ols.se[j]) for fit in (ols, bayes))
        flips = ", and changes sign" * bool(ols.value[j] * bayes.value[j] < 0)
        parts.append(
            f"{names[j]} moves from {before} to {after}, by {number(abs(shift[j]), 2)} standard "
            f"errors{flips}."
        )
    if rest := moved[MOST_MOVES:]:
        parts.append(f"Also moved, by less: {listed(names[j] for j in rest)}.")
    moves, parts = " ".join(parts), []
    for way in (where[1] & (ratio > 1), where[1] & (ratio < 1)):
        if way.any():
            span = " to ".join(dict.fromkeys(number(f(ratio[way]), 2) for f in (np.min, np.max)))
            parts.append(
                f"For {listed(np.array(names)[way])}, the posterior interval is {span} times as "
                "wide as least squares'."
            )
    return moves, " ".join(parts)


def _cause(
    differences: Differences, cause: Cause, conflicts: Collection[str], names: Sequence[str]
) -> str:
    posterior, fit = differences.posterior.inference, differences.fit.inference
    model, spare = posterior.model, posterior.basis.df_resid
    if cause.kind == "sampler":
        size = counted(posterior.sampling.draws * posterior.sampling.chains, "draw")
        error = f"Monte Carlo error from {size}"
        if posterior.allowance and posterior.se_kind == "CR2":
            error = f"PyMC's use of the least df for every estimate, and {error}"
        return f"{error}, which the exact engine would not have"
    if cause.kind == "prior" and posterior.has_atoms:
        return "the average over models, some without these terms, and the prior within each"
    if cause.kind == "dependence":
        return "that the two fits have different models of how the rows depend on each other"
    what = "the spreads" if posterior.spreads and posterior.spreads.factors else "ρ"
    if cause.kind == "spreads":
        return f"uncertainty in {what}, which the posterior averages over and df only approximate"
    if cause.kind == "boundary":
        edges = listed(fit.at_boundary)
        return f"an estimate on the boundary: least squares takes it as known that {edges}"
    if cause.kind == "group_sd":
        return "the prior on the groups' spreads"
    if cause.kind == "noise":
        kinds = {"student": "Student-t noise", "scale": "a spread that changes"}
        return (
            f"a different noise model, with {listed(kinds[kind] for kind in posterior.noise_model)}"
        )
    if cause.kind == "errors" and fit.se_kind == posterior.se_kind:
        return f"that the two fits have {fit.se_kind} errors on different clusters or lags"
    if cause.kind == "errors":
        return (
            f"the kind of error: {fit.se_kind} in least squares, and {posterior.se_kind} in the "
            "posterior"
        )
    if cause.kind == "priors":
        if spare < FEW_ROWS and not model.stated and not model.specification.sigma:
            return f"few rows: with {counted(spare, 'row')} to spare, the default priors matter"
        return "the priors together, though no one of them alone"
    if cause.kind == "sigma":
        subject, is_conflict = f"the prior on σ, {model.sigma}", "σ" in conflicts
        if spare < FEW_ROWS and not is_conflict and not model.specification.sigma:
            return f"few rows: with {counted(spare, 'row')} to spare, {subject}, matters"
    else:
        statements, is_conflict = model.statements(), any(s in conflicts for s in cause.subjects)
        first, is_stated = cause.subjects[0], cause.subjects[0] in model.names
        prior = model.stated.get(model.names.index(first)) if is_stated else None
        shown = dict(zip(model.names, names, strict=True))
        which = (
            listed((shown.get(s, s) for s in cause.subjects), 4) if is_stated else f"the {first}"
        )
        subject = f"the pull of the prior on {which}"
        subject += (
            f", {prior or statements[first]}" if len(cause.subjects) == 1 and is_stated else ""
        )
    subject += ", which conflicts with the data" * is_conflict
    if abs(np.log(posterior.sigma / cause.sigma_without)) > STRETCH and not posterior.noise_model:
        subject += (
            f". It takes σ from {number(cause.sigma_without, 3)} to {number(posterior.sigma, 3)}"
        )
    return subject


def _advice_on_errors(own: str, other: str) -> str:
    """From the kinds of error in least squares and in the posterior."""
    if own == other:
        return "Rely on the fit whose clusters or lags span all the rows that are alike."
    order = ("classical", "HC0", "HC1", "HC2", "HC3", "HAC", "CR1", "CR2")
    weaker, stronger = sorted((own, other), key=order.index)
    choice = "least squares" if stronger == own else "the posterior"
    if weaker[:2] == stronger[:2]:
        return f"Rely on {choice}: {stronger} errors allow for leverage more fully than {weaker}."
    return (
        f"Rely on {choice}, if its {stronger} errors describe your rows: the other fit makes no "
        "such allowance."
    )


def _advice(differences: Differences, conflicts: Collection[str]) -> str:
    posterior, fit = differences.posterior.inference, differences.fit.inference
    causes, model = [cause for cause, _ in differences.causes], posterior.model
    kinds, subjects = {c.kind for c in causes}, {s for c in causes for s in c.subjects}
    subjects |= {"σ"} if "sigma" in kinds else set()
    stated = {model.names[j] for j in model.stated} | (
        {"σ"} if model.specification.sigma else set()
    )
    if subjects & set(conflicts):
        return (
            "Rely on least squares, unless you trust that prior more than these data, which "
            "contradict it."
        )
    if model.specification.scaled and "errors" not in kinds:
        return (
            "Rely on the posterior, if its prior states the effects that you expected: it draws "
            "them toward 0, and least squares does not."
        )
    if "dependence" in kinds:
        return "Rely on the fit whose model spans all the rows that are alike."
    if "group_sd" in kinds:
        if posterior.spreads and any(posterior.spreads.stated):
            return "Rely on the posterior, if the spreads' priors state what you knew beforehand."
        return "Rely on the wider interval. State what you know of the spreads with group_sd=."
    if "boundary" in kinds:
        return "Rely on the posterior: a boundary is seldom the truth, and it allows for the rest."
    if kinds == {"spreads"}:
        return "Rely on the wider interval: neither allowance for that uncertainty is exact."
    if "noise" in kinds:
        noise = posterior.noise_estimates(0.95)
        signs = {
            "heavy tails": "nu" in noise and noise["nu"][0] < 10,
            "a spread that changes": any(
                row[2] * row[3] > 0 for name, row in noise.items() if name.startswith("log")
            ),
        }
        if shown := [sign for sign, is_seen in signs.items() if is_seen]:
            return (
                f"Rely on the posterior: the data show {listed(shown)}, by which it weighs the "
                "rows."
            )
        return (
            "Rely on least squares: the data do not clearly show that the other noise model is "
            "needed."
        )
    if "errors" in kinds:
        return _advice_on_errors(fit.se_kind, posterior.se_kind)
    if kinds == {"sampler"}:
        return "Rely on least squares, which has no Monte Carlo error, or use the exact engine."
    if not causes:
        return "Rely on least squares, which assumes less."
    if subjects & stated or (stated and "priors" in kinds):
        return (
            "Rely on the posterior, if your priors state what you knew before these data: it uses "
            "both."
        )
    return (
        "Rely on least squares: the difference comes from default priors, which hold no knowledge "
        "of yours."
    )
