"""The methods paragraph of a report: all that a reader needs to repeat the fit."""

import platform
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from typing import Any

from bayeslin.analysis.fitted import Fitted
from bayeslin.analysis.notes import dropped_note
from bayeslin.bayesian.exact.posterior import Exact
from bayeslin.bayesian.mcmc.posterior import Sampled
from bayeslin.errors import counted, listed
from bayeslin.least_squares.inference import LeastSquares
from bayeslin.render.numbers import number
from bayeslin.results import words
from bayeslin.version import __version__

_ROLES = {"weights": "precision weights", "counts": "counts of repeated rows"}
_SCHEMES = {
    "sum": "sum-to-zero contrasts",
    "helmert": "Helmert contrasts",
    "diff": "differences between successive levels",
}


def methods(fits: Sequence[Fitted[Any]]) -> str:
    sentences = [*_data(fits[0]), *(sentence for fitted in fits for sentence in _estimator(fitted))]
    libraries = {"NumPy": "numpy", "SciPy": "scipy"}
    if any(isinstance(fitted.inference, Sampled) for fitted in fits):
        libraries |= {"PyMC": "pymc", "nutpie": "nutpie", "ArviZ": "arviz"}
    versions = [
        f"Python {platform.python_version()}",
        *(f"{k} {version(v)}" for k, v in libraries.items()),
    ]
    closing = f"This report was made by bayeslin {__version__}, with {listed(versions)}."
    return " ".join([*sentences, "Intervals are 95% and equal-tailed.", closing])


def _data(fitted: Fitted[Any]) -> Iterator[str]:
    design, basis = fitted.design, fitted.basis
    yield f"The linear model {design.description} was fitted to {counted(basis.n, 'observation')}."
    yield from dropped_note(basis.census.dropped) or ["No rows were dropped."]
    for role, name in fitted.solution.roles.items():
        meaning = _ROLES.get(role, "the clusters of least squares")
        yield f"{f'The column {name}' if name else 'An array'} gave {meaning}."
    reduced = {p.factor.label for product in design.products for p in product.pieces if p.reduced}
    for label, coding in design.codings.items():
        if label not in reduced:
            yield f"{label} has a coefficient for each of its {len(coding.levels):,} levels."
        elif coding.scheme == "treatment":
            yield f"The reference level of {label} is {coding.levels[coding.reference]}."
        else:
            yield f"{label} is coded by {_SCHEMES.get(coding.scheme, 'polynomial contrasts')}."


def _estimator(fitted: Fitted[Any]) -> Iterator[str]:
    inference = fitted.inference
    if isinstance(inference, LeastSquares):
        errors = words.errors_in_words(inference)
        yield f"Least squares was used with {errors}, and two-sided tests from Student's t."
    elif isinstance(inference, Exact | Sampled):
        specification = inference.model.specification
        noise = "Student-t" if specification.noise == "student" else "Gaussian"
        if specification.scale_design:
            noise += f" noise, with log σ {specification.scale_design.formula.text},"
        else:
            noise += " noise"
        priors = "; ".join(words.prior_lines(inference))
        yield f"The Bayesian model has {noise} and these priors ({priors})."
        yield f"The posterior is from the {words.engine_in_words(inference)}."
        if isinstance(inference, Exact):
            draws = inference.sampling.draws * inference.sampling.chains
            seed = inference.sampling.seed
            yield f"The interval for R² uses {draws:,} independent draws, with seed {seed}."
    else:
        chosen = ", chosen by exact leave-one-out error" * bool(inference.searched)
        scaled = " on standardised columns" * inference.standardize
        yield f"Ridge regression had a penalty of {number(inference.penalty)}{scaled}{chosen}."
