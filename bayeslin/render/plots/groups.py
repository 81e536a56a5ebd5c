"""Groups: each one's line, and their effects in order."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bayeslin.arrays import Array
from bayeslin.render.numbers import percent
from bayeslin.render.plots.canvas import (
    BLUE,
    GREY,
    GUIDE,
    LITERAL,
    RED,
    Target,
    canvas,
    label,
    scatter,
    shortened,
)
from bayeslin.render.plots.series import MOST_PANELS, Intervals

MOST_NAMED = 30


def group_lines(
    x: Array | Sequence[str],
    lines: Array,
    points: tuple[Array | Sequence[str], Array],
    names: tuple[str, str, str],
    ax: Target = None,
) -> Figure:
    """`lines` has a row for each group. `names` are those of x, the response and the groups."""
    sheet = canvas(ax, 1)
    axes, at, held = sheet.axes[0], np.asarray(x), np.asarray(points[0])
    if at.dtype.kind not in "iufM":
        place = {level: j for j, level in enumerate(x)}
        at, held = np.arange(len(place)), np.array([place[level] for level in points[0]])
        axes.set_xticks(at, [shortened(str(level), 70 // len(at) + 1) for level in x], **LITERAL)
    scatter(axes, held, points[1])
    axes.plot(at, lines.T, color=BLUE, linewidth=0.8, alpha=min(0.7, 4 / len(lines) ** 0.5))
    (mean,) = axes.plot(at, np.nanmean(lines, axis=0), color=RED, linewidth=2.2)
    label(axes, *names[:2])
    sheet.legend(
        {f"Each {names[2]}": Line2D([], [], color=BLUE, linewidth=0.8), "Their average": mean}
    )
    return sheet.figure


def group_effects(
    panels: Mapping[str, tuple[Sequence[str], Intervals]], level: float, ax: Target = None
) -> Figure:
    """For each varying term, its levels from the lowest effect to the highest."""
    shown = list(panels.items())[:MOST_PANELS]
    sheet = canvas(ax, len(shown), height=3.4 if len(shown) < 4 else 2.2, left=0.85)
    for axes, (title, (names, effects)) in zip(sheet.axes, shown, strict=True):
        order = np.argsort(effects.value)
        order = order[np.linspace(0, len(order) - 1, min(len(order), 400)).round().astype(int)]
        rows, is_named = np.arange(len(order)), len(order) <= MOST_NAMED
        axes.axvline(0, **GUIDE)
        look = {"color": BLUE if is_named else GREY, "linewidth": 1 if is_named else 0.4}
        axes.hlines(rows, effects.lower[order], effects.upper[order], **look)  # type: ignore[arg-type]
        axes.plot(effects.value[order], rows, "o", color=BLUE, markersize=3.5 if is_named else 1.2)
        texts = [shortened(names[j], 12) for j in order] if is_named else []
        axes.set_yticks(rows[: len(texts)], texts, fontsize=7, **LITERAL)
        size = f"{len(order)} of {len(names):,}" if len(order) < len(names) else f"{len(names)}"
        label(
            axes,
            f"Effect and {percent(level)} interval",
            "" if is_named else f"{size} levels, in order",
            title,
        )
    return sheet.figure
