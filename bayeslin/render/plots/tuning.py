"""How a fit changes with the ridge penalty, the degree, the prior's scale or the terms."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from bayeslin.arrays import Array
from bayeslin.render.numbers import number
from bayeslin.render.plots.canvas import (
    BLUE,
    COLOURS,
    GREY,
    GUIDE,
    LITERAL,
    RED,
    Target,
    canvas,
    label,
    log_axis,
    remark,
    scatter,
    shortened,
)
from bayeslin.render.plots.series import MOST_PANELS

_MOST_PATHS = 200
_DASHES = ("-", "--", "-.")


def ridge_path(
    penalties: Array,
    coefficients: Array,
    names: Sequence[str],
    loo_error: Array,
    chosen: float,
    ax: Target = None,
) -> Figure:
    """Slopes, shaped (penalties, terms), and leave-one-out error. The largest are named."""
    order = np.argsort(-abs(np.nan_to_num(coefficients)).max(axis=0))
    named, rest = order[: len(COLOURS)], order[len(COLOURS) : _MOST_PATHS]
    sheet = canvas(ax, 2, height=2.3, top=0.7)
    paths, error = sheet.axes
    keys: dict[str, Artist] = {}
    for term, colour, dash in zip(named, COLOURS, cycle(_DASHES)):
        [keys[names[term]]] = paths.plot(penalties, coefficients[:, term], dash, color=colour)
    if len(rest):
        paths.plot(penalties, coefficients[:, rest], color=GREY, alpha=0.4, lw=0.6, zorder=1)
    if len(order) > _MOST_PATHS:
        remark(paths, f"the largest {_MOST_PATHS} of {len(order):,}")
    error.plot(penalties, loo_error, color="black")
    remark(error, f"chosen penalty: {number(chosen, 3)}")
    for panel, title in (
        (paths, "Slope for each sd of its column"),
        (error, "Leave-one-out mean squared error"),
    ):
        log_axis(panel)
        if 0 < chosen < np.inf:
            panel.axvline(chosen, **GUIDE | {"linewidth": 1.2})
        label(panel, "Penalty", title)
    sheet.legend(keys, columns=3)
    return sheet.figure


def degree_choice(
    degrees: Array,
    training_error: Array,
    validation_error: Array,
    validation_se: Array,
    chosen: int,
    x: Array,
    curves: Mapping[int, Array],
    points_x: Array,
    points_y: Array,
    names: tuple[str, str],
    ax: Target = None,
) -> Figure:
    """Training and validation error by degree, beside the data and some of the fitted curves."""
    sheet = canvas(ax, 2, height=2.4, top=0.55)
    errors, fits = sheet.axes
    [training] = errors.plot(degrees, training_error, "s--", color=GREY, markersize=3, linewidth=1)
    [validation] = errors.plot(degrees, validation_error, "o-", color="black", ms=3.5, linewidth=1)
    low, high = (
        np.asarray(validation_error) + sign * np.asarray(validation_se) for sign in (-1, 1)
    )
    errors.vlines(degrees, low, high, color="black", linewidth=0.8)
    errors.axvline(chosen, color=BLUE, linestyle=":", linewidth=1.2)
    errors.xaxis.set_major_locator(MaxNLocator(10, integer=True))
    if np.nanmax(validation_error) > 30 * np.nanmin(validation_error) > 0:
        errors.set_yscale("log")
    label(errors, "Degree", "Mean squared error")
    keys: dict[str, Artist] = {"Training": training, "Validation ± 1 SE": validation}

    scatter(fits, points_x, points_y)
    if chosen in curves:
        [keys[f"Degree {chosen} (chosen)"]] = fits.plot(x, curves[chosen], c=BLUE, lw=2, zorder=3)
    if len(points_y):
        fits.set_ylim(fits.get_ylim())  # a high degree may swing far beyond the data
    others = (degree for degree in curves if degree != chosen)
    for degree, colour, dash in zip(others, cycle(COLOURS[2:]), cycle(("--", "-.", ":"))):
        [keys[f"Degree {degree}"]] = fits.plot(x, curves[degree], dash, color=colour, lw=1.3)
    label(fits, *names)
    sheet.legend(keys)
    return sheet.figure


def sensitivity(
    scales: Array, names: Sequence[str], value: Array, lower: Array, upper: Array, ax: Target = None
) -> Figure:
    """Each estimate and interval, shaped (scales, terms), as the prior's scale is multiplied."""
    names = names[:MOST_PANELS]
    sheet = canvas(ax, len(names), height=2.4 if len(names) == 1 else 1.15, bottom=0.65, top=0.7)
    across = len({panel.bbox.x0 for panel in sheet.axes})
    for at, panel in enumerate(sheet.axes):
        panel.fill_between(scales, lower[:, at], upper[:, at], color=RED, alpha=0.22, linewidth=0)
        panel.plot(scales, value[:, at], color=RED)
        log_axis(panel)
        panel.axvline(1, **GUIDE)
        bottom, top = panel.get_ylim()
        if np.isnan(value[:, at]).all():
            remark(panel, "not estimable", height=0.5)
            panel.set(xlim=(min(scales), max(scales)), yticks=[])
        elif bottom < 0 < top:
            panel.axhline(0, color=GREY, linewidth=0.7)
        label(panel, "Prior scale factor" if at >= len(names) - across else "", title=names[at])
    sheet.legend(
        {
            "Posterior mean": Line2D([], [], color=RED),
            "Interval": Patch(color=RED, alpha=0.22, linewidth=0),
            "Prior as stated": Line2D([], [], **GUIDE),
        }
    )
    return sheet.figure


def inclusion(names: Sequence[str], after: Array, before: Array, ax: Target = None) -> Figure:
    """The 40 likeliest terms' probabilities of being in the model."""
    order = np.argsort(-after, stable=True)[:40][::-1]
    sheet = canvas(ax, 1, height=0.25 * len(order) + 0.5, left=1.9)
    axes, at = sheet.axes[0], np.arange(len(order))
    bars = axes.barh(at, after[order], height=0.6, color=RED)
    (marks,) = axes.plot(before[order], at, "|", color="black", markersize=12)
    axes.set_yticks(at, [shortened(names[j], 24) for j in order], **LITERAL)
    axes.set_xlim(0, 1.01)
    label(axes, "Probability of inclusion")
    sheet.legend({"Before the data": marks, "After": bars[0]})
    return sheet.figure
