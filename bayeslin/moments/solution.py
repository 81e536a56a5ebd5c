"""The data of a fit, reduced to what every kind of fit starts from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from bayeslin.design.model_spec import Design
from bayeslin.design.rows import Rows
from bayeslin.io.source import SECOND_KEY
from bayeslin.moments.basis import Basis
from bayeslin.moments.sums import Moments


@dataclass(frozen=True, eq=False)
class Solution:
    """A design, the moments of its rows, and their factorisation."""

    design: Design
    basis: Basis
    moments: Moments | None  # None if the data are so wide that they were never formed
    rows: Rows | None  # None once saved or updated
    notes: tuple[str, ...]  # on how the data were read
    roles: Mapping[str, str | None]  # the columns of weights, clusters and so on; None for an array
    missing: str
    labels: Mapping[str, str] = field(default_factory=dict)  # of columns, from their file

    @classmethod
    def of(cls, rows: Rows, basis: Basis, moments: Moments | None) -> Solution:
        mask = rows.builder.mask
        roles = {
            role: given.removeprefix(SECOND_KEY) if isinstance(given, str) else None
            for role, given in mask.roles.items()
            if role not in ("groups", "ticks") and not role.startswith("level of ")
        }
        table, notes = rows.table, rows.source.notes
        each = (
            {n: table.label(n) for n in rows.design.formula.mentioned}
            if table and table.paths
            else {}
        )
        labels = {name: label for name, label in each.items() if label}
        return cls(rows.design, basis, moments, rows, notes, roles, mask.missing, labels)

    @cached_property
    def memo(self) -> dict[object, Any]:
        """Small results of passes over the rows, which the fits of one solution share."""
        return {}

    @property
    def inputs(self) -> Sequence[str]:
        """The files that the fit read, which nothing that we write may replace."""
        return self.rows.table.paths if self.rows and self.rows.table else ()

    def without_rows(self) -> Solution:
        return replace(self, rows=None)
