"""Rows in time order, as one series or a panel of them, and the step from one time to the next."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslin.arrays import Array
from bayeslin.design.groups import combined, group_keys, representatives
from bayeslin.design.row_mask import RowMask, UsableRows
from bayeslin.errors import BayeslinError, counted
from bayeslin.io.columns import Chunk, Locate
from bayeslin.io.source import SECOND_KEY, Source

APART = 1 << 32  # the ticks from the end of one series to the start of the next
MICROSECONDS_A_DAY = 86_400e6
_MICROSECONDS_IN = {"hour": 3600e6, "minute": 60e6, "second": 1e6, "microsecond": 1.0}


def times_and_series(rows: UsableRows, shared_levels: bool) -> tuple[Array, Array]:
    """Each row's time, and a key for its series."""
    panel = rows.extras.get("panel")
    series = np.zeros(rows.size, np.int64) if panel is None else group_keys(panel, shared_levels)
    return np.asarray(rows.extras["order"], float), series


def in_sequence(times: Array, series: Array) -> Array:
    """The rows series by series, each in time order."""
    is_next = series[1:] > series[:-1]
    if (is_next | (series[1:] == series[:-1]) & (times[1:] > times[:-1])).all():
        return np.arange(len(times))
    is_whole = (times == np.rint(times)).all() and np.abs(times).max(initial=0) < 2**62
    ranks = times.astype(np.int64) if is_whole else times
    count, places = combined([series, ranks])
    return (
        representatives(places, count) if count == len(places) else np.argsort(places, stable=True)
    )


@dataclass(frozen=True)
class Timeline:
    """Every row that has a time, series by series and in order."""

    positions: Array
    times: Array  # dates are days since 1970, in UTC
    series: Array
    name: str
    locate: Locate

    @classmethod
    def of(cls, source: Source, roles: Any) -> Timeline:
        """A time that is repeated within a series is an error."""
        mask = RowMask((), {role: roles[role] for role in ("order", "panel") if role in roles})

        shared = source.in_memory

        def work(chunk: Chunk) -> tuple[Array, ...]:
            rows = mask(chunk)
            return rows.positions, *times_and_series(rows, shared)

        empty = np.empty(0, np.int64)
        parts = [(empty, empty, empty), *source.map(work)]
        positions, times, series = map(np.concatenate, zip(*parts, strict=True))
        order = in_sequence(times, series)
        name = (
            roles["order"].removeprefix(SECOND_KEY) if isinstance(roles["order"], str) else "order"
        )
        found = cls(positions[order], times[order], series[order], name, source.locate)
        found.require_rising(found.times, "The same time", "panel" in roles)
        return found

    @property
    def continues(self) -> Array:
        """For each row but the first, whether it is in the series of the row before."""
        return np.asarray(self.series[1:] == self.series[:-1])

    def _pair(self, faulty: Array) -> str:
        at = int(faulty.argmax())
        return " and ".join(self.locate(int(row)) for row in self.positions[at : at + 2])

    def require_rising(self, ticks: Array, what: str, is_panel: bool) -> None:
        if (repeated := self.continues & (np.diff(ticks) == 0)).any():
            remedy = (
                "Keep one row for each time in each series."
                if is_panel
                else "For several series, name the column that tells them apart as panel=."
            )
            raise BayeslinError(
                f"{what} is repeated in {self.name}{' within a series' * is_panel}, in "
                f"{self._pair(repeated)}. {remedy}"
            )

    def ticks(self, step: Step) -> Array:
        """Each time as a whole number of steps, rising through one series and then the next."""
        counts = step.counts(self.times)
        self.require_rising(counts, f"The same {step.unit or 'time'}", True)
        steps = np.where(self.continues, np.diff(counts) / step.size, APART)
        if (uneven := ~(np.abs(steps - np.rint(steps)) < 0.02) | (steps < 0.5)).any():
            raise BayeslinError(
                f"Steps in time need regular times. {self.name} has steps of {step}, but "
                f"{self._pair(uneven)} are not a whole number of them apart. Number the periods "
                "in a column of their own, and give that as order=."
            )
        return np.cumsum(np.append(0, np.rint(steps).astype(np.int64)))[: len(counts)]

    def ticks_by_position(self, step: Step, source: Source) -> Array:
        ticks = np.zeros(source.count(), np.int64)
        ticks[self.positions] = self.ticks(step)
        return ticks


@dataclass(frozen=True)
class Step:
    """The time from one row of a series to the next: `size` of some `unit`, or a plain number."""

    unit: str
    size: float
    zone: str | None = None
    digits: int = 0  # 6 or 8, for dates that are written as the numbers 202401 or 20240131

    def __str__(self) -> str:
        if self.unit == "microsecond":
            unit, length = next(p for p in _MICROSECONDS_IN.items() if not self.size % p[1])
            return counted(self.size / length, unit)
        return counted(self.size, self.unit) if self.unit else f"{self.size:.6g}"

    @classmethod
    def of(cls, timeline: Timeline, kind: str, zone: str | None, dividing: bool) -> Step:
        """The shortest gap within any series, in the calendar's own units for dates.

        If `dividing`, whole gaps need not be multiples of it, and the step is their divisor.
        """
        times, continues = timeline.times, timeline.continues
        if not continues.any():
            raise BayeslinError(f"No series has two times in {timeline.name}, so there is no step.")

        def shortest(unit: str, dividing: bool = dividing) -> Step:
            gaps = np.diff(cls(unit, 1, zone, digits).counts(times))[continues]
            if (size := gaps.min()) > 1 and dividing and (gaps == np.rint(gaps)).all():
                size = np.gcd.reduce(gaps.astype(np.int64))
            return cls(unit, float(size), zone, digits)

        if kind == "number" and _are_quarters(times):
            raise BayeslinError(
                f"{timeline.name} seems to hold years and quarters, which are not evenly spaced as "
                "numbers. Give the order as dates, or as 4·year + quarter."
            )
        digits = 0 if kind == "date" else _written_digits(times)
        if kind == "duration" or (kind != "date" and not digits):
            return shortest("microsecond" if kind == "duration" else "")
        days = cls("day", 1, zone, digits)._dates(times)
        if not digits and np.diff(times)[continues].min() < 0.9:
            return shortest("microsecond")
        months, least = days.astype("M8[M]"), shortest("day", dividing=False).size
        # How far a series' dates wander within their months, from the start or from the end.
        offsets, starts = (
            np.array([days - months, days - (months + np.timedelta64(1, "M"))]),
            np.flatnonzero(np.append(True, ~continues)),
        )
        spans = np.maximum.reduceat(offsets, starts, 1) - np.minimum.reduceat(offsets, starts, 1)
        drift = spans.min(axis=0).max()
        is_even = least and not (np.diff(days).astype(int)[continues] % least).any()
        # Where any gap will do, visits some weeks apart are not to be rounded to their months.
        is_rounded = not is_even and (not dividing or drift <= np.timedelta64(7, "D"))
        is_monthly = (
            drift <= np.timedelta64(1 if is_even and len(starts) > 1 else 4, "D") or is_rounded
        )
        if least >= 15 and is_monthly and shortest("month").size:
            return shortest("month")
        spans_weekend = np.busday_count(days.min(), days.max()) < np.ptp(days).astype(int)
        if least in (1, 3) and spans_weekend and np.is_busday(days).all():
            return shortest("business day")
        return shortest("day")

    def _dates(self, times: Array) -> Array:
        """The day on the calendar, where the times were recorded."""
        if self.digits:
            year, rest = np.divmod(times.astype(np.int64) * 10 ** (8 - self.digits), 10_000)
            month = (12 * (year - 1970) + rest // 100 - 1).astype("M8[M]")
            return np.asarray(month.astype("M8[D]") + np.maximum(rest % 100 - 1, 0).astype("m8[D]"))
        moments = np.rint(times * 86_400).astype(np.int64).astype("M8[s]")
        if self.zone:
            import pandas as pd

            local = pd.DatetimeIndex(moments, tz="UTC").tz_convert(self.zone)
            moments = local.tz_localize(None).to_numpy()
        return np.asarray(moments.astype("M8[D]"))

    def counts(self, times: Array) -> Array:
        """Times in this step's unit."""
        if self.unit in ("", "microsecond"):
            return np.rint(times * MICROSECONDS_A_DAY) if self.unit else times
        days = self._dates(times)
        if self.unit == "business day":
            counts = np.busday_count(np.datetime64("1970-01-01"), days)
            return np.asarray(counts - 0.5 * ~np.is_busday(days))
        return (days.astype("M8[M]") if self.unit == "month" else days).astype(np.int64) * 1.0


def _are_quarters(times: Array) -> bool:
    """As in 2024.1, 20241 and 202401, with all four quarters of several years and nothing else."""
    for scale, base in ((10, 10), (1, 10), (1, 100)):
        if 1800 < times.min() * scale / base < times.max() * scale / base < 2200:
            years, parts = np.divmod(np.round(times * scale, 6), base)
            if np.ptp(years) and set(np.unique(parts)) == {1, 2, 3, 4}:
                return True
    return False


def _written_digits(times: Array) -> int:
    """6 if the numbers are all months such as 202401, 8 if they are days such as 20240131."""
    for digits in (6, 8):
        scale = 10 ** (8 - digits)
        if times.min() * scale > 18_000_000 and times.max() * scale < 22_000_000:
            month, day = np.divmod(times * scale % 10_000, 100)
            days_fit = (day == 0) if digits == 6 else (day >= 1) & (day <= 31) & (day % 1 == 0)
            if ((month >= 1) & (month <= 12) & days_fit).all():
                return digits
    return 0
