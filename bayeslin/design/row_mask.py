"""The one row mask, which covers the response, the predictors, weights and clusters alike."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from bayeslin.arrays import Array
from bayeslin.errors import BayeslinError
from bayeslin.io.columns import Chunk, Column, Labels, is_missing
from bayeslin.io.source import SECOND_KEY

# Each kind of weight, in words. Frequencies are counts that may be fractions, and stay one row.
WEIGHT_ROLES = {
    "weights": "precision weights",
    "sampling_weights": "sampling weights",
    "counts": "counts of repeated rows",
    "frequencies": "frequency weights",
}
SET_ASIDE = "a place in the test set"
ANY_CAUSE = ""  # among the counts of dropped rows by cause, the key of their total


@dataclass(slots=True)
class UsableRows:
    """The usable rows of a chunk. `extras` holds the columns that have a role, such as weights."""

    chunk: Chunk
    columns: Mapping[str, Column]
    extras: Mapping[str, Column]
    size: int
    kept: Array | None = None  # offsets within the chunk; None if all are kept
    dropped: Mapping[str, int] = field(default_factory=dict)  # by cause; a row may have several

    @property
    def positions(self) -> Array:
        return self.chunk.start + (np.arange(self.size) if self.kept is None else self.kept)

    def locate(self, row: int) -> str:
        return self.chunk.locate(int(self.positions[row]))

    def only(self, rows: Array, dropped: Mapping[str, int]) -> UsableRows:
        columns = {name: _take(column, rows) for name, column in self.columns.items()}
        extras = {role: _take(column, rows) for role, column in self.extras.items()}
        kept = rows if self.kept is None else self.kept[rows]
        return UsableRows(self.chunk, columns, extras, len(rows), kept, dropped)

    def numbers(self, role: str) -> Array | None:
        return np.asarray(self.extras[role], dtype=float) if role in self.extras else None


@dataclass(frozen=True)
class RowMask:
    """`roles` maps "weights", "counts" and the like to a column's name or to its values."""

    names: Sequence[str]
    roles: Mapping[str, str | Column] = field(default_factory=dict)
    missing: str = "drop"
    array_names: Sequence[str] | None = None
    veto: tuple[str, Callable[[UsableRows], Array]] | None = None  # a cause, and whom it drops
    lagged: Sequence[str] = ()  # columns that lack a value wherever no row comes before
    is_complete: bool = False  # whether an earlier pass found every row usable

    @property
    def is_plain(self) -> bool:
        return not self.roles and self.veto is None

    def __call__(self, chunk: Chunk) -> UsableRows:
        rows = self._usable(chunk)
        if self.veto is None or not rows.size:
            return rows
        cause, vetoed = self.veto
        kept = np.flatnonzero(~vetoed(rows))
        if not (count := rows.size - len(kept)):
            return rows
        total = {ANY_CAUSE: rows.dropped.get(ANY_CAUSE, 0) + count} if cause != SET_ASIDE else {}
        return rows.only(kept, {**rows.dropped, cause: count, **total})

    def _usable(self, chunk: Chunk) -> UsableRows:
        columns = {name: chunk.columns[name] for name in self.names}
        span = slice(chunk.start, chunk.start + chunk.size)
        extras = {
            role: chunk.columns[given] if isinstance(given, str) else given[span]
            for role, given in self.roles.items()
        }
        if self.is_complete:
            return UsableRows(chunk, columns, extras, chunk.size)
        named = [*columns.items(), *((self._title(role), extras[role]) for role in extras)]
        suspects = [(name, column) for name, column in named if not _is_complete(column)]
        keep = np.ones(chunk.size, dtype=bool)
        dropped: dict[str, int] = {}

        def drop(cause: str, rows: Array) -> None:
            if count := np.count_nonzero(rows):
                dropped[cause] = int(count)
                keep[rows] = False

        def forbid(rows: Array, name: str, fault: str, remedy: str) -> None:
            if (rows := rows & keep).any():
                place = chunk.locate(chunk.start + int(rows.argmax()))
                raise BayeslinError(f"{name} is {fault} in {place}. {remedy}")

        suspects = [pair for name, column in suspects for pair in self._split(name, column)]
        for name, column in suspects:
            absent = is_missing(column)
            if self.missing == "raise" and name not in self.lagged:
                forbid(absent, name, "missing", 'Fill it in, or pass missing="drop".')
            drop(f"{name} missing", absent)
        for role in WEIGHT_ROLES:
            if isinstance(sizes := extras.get(role), np.ndarray):
                name = self._title(role)
                forbid(sizes < 0, name, "negative", f"The {role} must be 0 or more.")
                if role == "counts":
                    remedy = "Counts say how often a row occurs; for precisions, use weights."
                    forbid(sizes != np.floor(sizes), name, "not a whole number", remedy)
                drop(f"a {'count' if role == 'counts' else 'weight'} of 0", sizes == 0)
        for name, column in suspects:
            if not isinstance(column, Labels):
                forbid(np.isinf(column), name, "infinite", "Correct it, or mark it as missing.")
        rows = UsableRows(chunk, columns, extras, chunk.size)
        if not dropped:
            return rows
        kept = np.flatnonzero(keep)
        return rows.only(kept, dropped | {ANY_CAUSE: chunk.size - len(kept)})

    def _title(self, role: str) -> str:
        given = self.roles[role]
        return given.removeprefix(SECOND_KEY) if isinstance(given, str) else f"the {role} value"

    def _split(self, name: str, column: Column) -> list[tuple[str, Column]]:
        if isinstance(column, Labels) or column.ndim == 1:
            return [(name, column)]
        faulty = np.flatnonzero(~np.isfinite(column.sum(axis=0))).tolist()
        return [((self.array_names or ())[j], column[:, j]) for j in faulty]


def no_rows(dropped: Mapping[str, int]) -> BayeslinError:
    if not dropped:
        return BayeslinError("The table has no rows.")
    causes = ", ".join(
        f"{count:,} with {cause}" for cause, count in dropped.items() if cause != ANY_CAUSE
    )
    return BayeslinError(
        f"No row is usable: {causes}. Fill in the values, or leave such columns out of the model."
    )


def _is_complete(column: Column) -> bool:
    if isinstance(column, Labels):
        return bool(column.codes.min() >= 0)
    return column.dtype.kind != "f" or bool(np.isfinite(column).all())


def _take(column: Column, rows: Array) -> Column:
    return column.take(rows, axis=0) if type(column) is np.ndarray else column[rows]
