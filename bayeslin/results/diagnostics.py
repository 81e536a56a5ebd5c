"""What `check()` and `sensitivity()` return."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslin.analysis.checks.finding import Finding
from bayeslin.analysis.sensitivity import SHOWN_SCALES, Sweep
from bayeslin.errors import counted, unknown
from bayeslin.render import plots
from bayeslin.render.document import Bullets, Document, Grid, Paragraph, Part
from bayeslin.render.numbers import estimate, number
from bayeslin.results import labels
from bayeslin.results.labels import DataFrame
from bayeslin.results.printable import Printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_LINES = 12


@dataclass(frozen=True, repr=False)
class Checks(Printable):
    """Each finding has `name`, `problem` (true or false), `size`, `p`, `message` and `remedy`."""

    formula: str
    findings: tuple[Finding, ...]

    @property
    def problems(self) -> tuple[str, ...]:
        """The names of the checks that found a problem."""
        return tuple(finding.name for finding in self.findings if finding.problem)

    @property
    def ok(self) -> bool:
        return not self.problems

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __getitem__(self, name: str) -> Finding:
        by_name = {finding.name: finding for finding in self.findings}
        if name not in by_name:
            raise unknown("check", name, by_name)
        return by_name[name]

    def table(self) -> DataFrame:
        return labels.records({f.name: asdict(f) for f in self.findings}).drop(columns="name")

    def _parts(self) -> list[Part]:
        parts: list[Part] = []
        for problem in (True, False):
            found = [finding for finding in self.findings if finding.problem == problem]
            lines = [f"{f.name.capitalize()}: {f.message} {f.remedy}".strip() for f in found]
            passed = "The other checks found none:" if self.problems else "No problem was found:"
            lead = f"{counted(len(found), 'problem')} found:" if problem else passed
            parts += [Paragraph(lead), Bullets(lines)] if found else []
        return parts

    def _document(self) -> Document:
        return Document(f"Checks: {self.formula}", self._parts())


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Printable):
    """The posterior with the scale of every coefficient's prior multiplied alike."""

    _names: tuple[str, ...]
    _sweep: Sweep

    @property
    def conflicts(self) -> tuple[str, ...]:
        """A sentence for each prior under which the data would be a surprise."""
        return tuple(self._sweep.conflicts)

    @property
    def tipping_points(self) -> DataFrame:
        """Each `term`, the `scale` at which a conclusion about it tips, and the `change`."""
        tips = self._sweep.tips
        terms = [self._names[tip.coefficient] for tip in tips]
        return labels.frame(
            {"term": terms, "scale": [t.scale for t in tips], "change": [t.change for t in tips]}
        )

    def table(self) -> DataFrame:
        """`value`, `se`, `lower` and `upper` for each term and scale."""
        keys = [(name, scale) for name in self._names for scale in self._sweep.scales]
        columns = {
            name: values.T.ravel() for name, values in self._sweep.estimates._asdict().items()
        }
        return labels.frame(columns, labels.keyed(keys, ["term", "scale"]))

    def plot(self, *, ax: Any = None) -> "Figure":
        near = np.abs(np.log2(self._sweep.scales)) <= 6
        value, _, lower, upper = (values[near] for values in self._sweep.estimates)
        return plots.sensitivity(self._sweep.scales[near], self._names, value, lower, upper, ax)

    def _parts(self) -> list[Part]:
        sweep = self._sweep
        shown = np.isin(sweep.scales, SHOWN_SCALES)
        values, errors = sweep.estimates.value[shown].T, sweep.estimates.se[shown].T
        rows = [
            [name, *map(estimate, *pair)]
            for name, *pair in zip(self._names[:50], values, errors, strict=False)
        ]
        header = ["", *(f"×1/{1 / s:g}" if s < 1 else f"×{s:g}" for s in SHOWN_SCALES)]
        caption = "Posterior means with the scale of every coefficient's prior multiplied."
        near = sorted(
            (t for t in sweep.tips if 0.1 < t.scale < 10), key=lambda t: abs(np.log(t.scale))
        )
        tips = [
            f"{self._names[tip.coefficient]}: at {number(tip.scale, 2)} times the stated scales, "
            f"{tip.change}."
            for tip in near[:MOST_LINES]
        ]
        low, high = max(sweep.scales[0], 0.1), min(sweep.scales[-1], 10)
        steady = f"No conclusion tips between {low:g} and {high:g} times the stated scales."
        lines = [*(sweep.conflicts or ["No prior conflicts with the data."]), *(tips or [steady])]
        return [Grid(header, rows, caption), Bullets(lines)]

    def _document(self) -> Document:
        return Document("Sensitivity to the priors", self._parts())
