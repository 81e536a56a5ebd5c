"""A report's methods: all that a reader needs to repeat the fit."""

import platform
import re
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version

from bayeslin.analysis.effects import factor_levels
from bayeslin.design.row_mask import WEIGHT_ROLES
from bayeslin.errors import counted, listed
from bayeslin.moments.inference import Inference
from bayeslin.render.document import Bullets, Heading, Paragraph, Part
from bayeslin.reporting.description import Description
from bayeslin.reporting.names import columns_of, factor_of, labelled, level_text
from bayeslin.reporting.notes import dropped_note
from bayeslin.reporting.references import references
from bayeslin.version import __version__

type Fits = Sequence[Description[Inference]]

_TIME_ROLES = {"order": "the time order", "panel": "the series"}
_SCHEMES = {
    "sum": "sum-to-zero contrasts",
    "helmert": "Helmert contrasts",
    "diff": "differences between successive levels",
}
# A factor with options, which the sentences after the formula state in words.
_CODED = re.compile(r"\b(?:C|factor|relevel)\(\s*(`[^`]*`|[\w.]+)\s*,(?:[^()]|\([^()]*\))*\)")


def methods_parts(models: Mapping[str, Fits], labels: Mapping[str, str]) -> Iterator[Part]:
    """A paragraph for each model, by its name if it has one. What all share is said once."""
    fits = [fit for each in models.values() for fit in each]
    own = {name: list(_sentences(each, labels)) for name, each in models.items()}
    first, *others = own.values()
    shared = [s for s in first[1:] if others and all(s in each for each in others)]
    yield Heading("Methods")
    for name, sentences in own.items():
        yield Paragraph(
            f"{name}: " * bool(name) + " ".join(s for s in sentences if s not in shared)
        )
    yield from [Paragraph(f"All the models share the following. {' '.join(shared)}")] * bool(shared)
    columns = sorted({name for fit in fits for name in columns_of(fit.regression.design)})
    key = "; ".join(f"{name} is {labels[name]}" for name in columns if name in labels)
    papers = {method: paper for fit in fits for method, paper in references(fit).items()}
    cited = listed((f"{paper.cited} for {method}" for method, paper in papers.items()), len(papers))
    last = [key and f"In the formula{'s' * bool(others)}, {key}.", cited and f"We follow {cited}."]
    yield Paragraph(" ".join([*filter(None, last), _software(fits)]))
    if papers:
        yield from (Heading("References"), Bullets(sorted(map(str, set(papers.values())))))


def _sentences(fits: Fits, labels: Mapping[str, str]) -> Iterator[str]:
    design, basis = fits[0].regression.design, fits[0].regression.basis
    numbers = {
        name
        for name in design.kinds
        if not all(isinstance(level, str) for level in factor_levels(design, name) or [0])
    }
    formula = _CODED.sub(
        lambda m: f"C({m[1]})" if m[1].strip("`") in numbers else m[1], design.description
    )
    yield f"The linear model {formula} was fitted to {counted(basis.n, 'observation')}."
    yield from dropped_note(basis.row_counts.dropped) or ["No rows were dropped."]
    meanings: dict[str, list[str]] = {}
    for role, name in fits[0].regression.solution.roles.items():
        meaning = (WEIGHT_ROLES | _TIME_ROLES).get(role, "the clusters")
        meanings.setdefault(f"The column {name}" if name else "An array", []).append(meaning)
    yield from (f"{giver} gave {listed(dict.fromkeys(each))}." for giver, each in meanings.items())
    if absorbed := fits[0].absorbed():
        yield f"Effects of {absorbed} were absorbed, on {basis.absorbed_df:,} df."
    reduced = {p.factor.label for product in design.products for p in product.pieces if p.reduced}
    for own, coding in design.codings.items():
        factor = design.formula.factors.get(own)
        label = labelled(factor_of(factor), labels) if factor else own
        if own not in reduced:
            yield f"{label} has a coefficient for each of its {len(coding.levels):,} levels."
        elif coding.scheme == "treatment":
            reference = level_text(coding.levels[coding.reference])
            yield f"The reference level of {label} is {reference}."
        else:
            yield f"{label} is coded by {_SCHEMES.get(coding.scheme, 'polynomial contrasts')}."
    yield from (sentence for fit in fits for sentence in fit.methods())
    yield "Intervals are 95% and equal-tailed."


def _software(fits: Fits) -> str:
    libraries = {"NumPy": "numpy", "SciPy": "scipy"}
    libraries |= {name: package for fit in fits for name, package in fit.libraries().items()}
    versions = [f"{name} {version(package)}" for name, package in libraries.items()]
    used = listed([f"Python {platform.python_version()}", *versions])
    return f"This report was made by bayeslin {__version__}, with {used}."
