"""Panels, colours and labels shared by the plots.

Margins are fixed, in inches: a layout engine would draw every figure twice.
"""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any, cast

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator, ScalarFormatter

from bayeslin.arrays import Array
from bayeslin.errors import BayeslinError
from bayeslin.render.numbers import number
from bayeslin.render.pictures import image_bytes
from bayeslin.render.plots.series import BAYESIAN, LEAST_SQUARES
from bayeslin.render.text import printable

type Target = Axes | Sequence[Axes] | Array | None

WIDTH = 6.5  # the text width of a page
SMALL = 8
GREY = "#777777"
# Okabe and Ito's colours, which stay distinct under colour blindness.
BLUE, RED, GREEN = "#0072B2", "#D55E00", "#009E73"
COLOURS = (BLUE, RED, GREEN, "#CC79A7", "#E69F00", "#56B4E9")
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
GUIDE: dict[str, Any] = {"color": GREY, "linewidth": 0.7, "linestyle": ":", "zorder": 1}
_STYLES = (
    {"color": BLUE, "marker": "o", "linestyle": "-"},
    {"color": RED, "marker": "D", "linestyle": "--"},
    {"color": GREEN, "marker": "s", "linestyle": "-."},
    {"color": COLOURS[3], "marker": "^", "linestyle": ":"},
)


class NotebookFigure(Figure):
    """A figure that a notebook can show without pyplot's backend."""

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return image_bytes(self, "png"), {"width": round(96 * self.get_figwidth())}


@dataclass(frozen=True)
class Canvas:
    figure: Figure
    axes: list[Axes]
    borrowed: bool  # the figure is the caller's

    def legend(self, entries: Mapping[str, Artist], columns: int = 5) -> None:
        handles, names = list(entries.values()), [shortened(name, 26) for name in entries]
        options: dict[str, Any] = {"fontsize": SMALL, "columnspacing": 1.4}
        if self.borrowed:
            legend = self.axes[0].legend(handles, names, **options)
        else:
            options |= {"loc": "upper center", "ncols": columns, "frameon": False}
            legend = self.figure.legend(handles, names, **options)
        for text in legend.get_texts():
            text.set(**LITERAL)


def canvas(
    ax: Target,
    count: int = 1,
    *,
    height: float | None = None,
    left: float = 0.72,
    bottom: float = 0.58,
    top: float = 0.35,
) -> Canvas:
    """`count` panels in a new figure, within one given Axes, or on as many given Axes.

    Each panel is `height` tall with margins `left` and `bottom`; `top` is above them all.
    """
    if count == 0:
        raise BayeslinError("There is nothing to plot: the model has no terms to show.")
    columns = 2 if count == 4 else min(count, 3)
    rows = math.ceil(count / columns)
    height = height or (3.0, 1.9, 1.4)[columns - 1]
    across, down = (WIDTH - 0.25) / columns, height + bottom

    def boxes(x: float, y: float, wide: float, tall: float) -> list[tuple[float, ...]]:
        """The panels as fractions of a rectangle whose corner is at (x, y)."""
        corners = (
            (left + at % columns * across, bottom + (rows - 1 - at // columns) * down)
            for at in range(count)
        )
        size = (across - left) / wide, height / tall
        return [((a - x) / wide, (b - y) / tall, *size) for a, b in corners]

    given: list[Any] = [] if ax is None else list(np.ravel(cast(Any, ax)))
    if ax is None:
        figure = NotebookFigure(figsize=(WIDTH, rows * down + top))
        figure.set_layout_engine("none")
        axes = [figure.add_axes(cast(Any, box)) for box in boxes(0, 0, *figure.get_size_inches())]
    elif not all(isinstance(one, Axes) for one in given) or 1 != len(given) < count:
        raise BayeslinError(f"ax must be one matplotlib Axes, or one for each of {count} panels.")
    elif len(given) >= count:
        axes = given[:count]
    else:
        given[0].set_axis_off()
        inner = boxes(left, bottom, columns * across - left, rows * down - bottom)
        axes = [given[0].inset_axes(box) for box in inner]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=SMALL, length=3)
        if isinstance(panel.yaxis.get_major_formatter(), ScalarFormatter):
            panel.ticklabel_format(axis="y", scilimits=(-3, 5))  # longer labels overrun the margin
        for axis, bins in (panel.xaxis, (7, 5, 3)[columns - 1]), (panel.yaxis, 5):
            axis.set_major_locator(MaxNLocator(bins, steps=[1, 2, 4, 5, 10]))
            axis.get_offset_text().set_fontsize(SMALL)
    return Canvas(cast(Figure, axes[0].get_figure(root=True)), axes, ax is not None)


def styles(labels: Iterable[str]) -> dict[str, dict[str, Any]]:
    """A colour, marker and line for each fit."""
    fixed, spare = {LEAST_SQUARES: _STYLES[0], BAYESIAN: _STYLES[1]}, iter(_STYLES[2:])
    if not fixed.keys() & (labels := list(labels)):
        each = zip(labels, cycle(COLOURS), cycle("oDs^vP"))
        return {name: {"color": c, "marker": m, "linestyle": "-"} for name, c, m in each}
    return {label: fixed.get(label) or next(spare) for label in labels}


def shortened(text: str, width: int, lines: int = 1) -> str:
    """Text on a few short lines, without its middle if need be: names differ at their ends."""
    text, room = printable(text), width * lines
    if len(text) > room:
        text = f"{text[: room // 2]}…{text[room // 2 + 1 - room :]}"
    wrapped = [""]
    for word in re.split(r"(?<=[ :])|(?=\[)", text):  # a name may also break at a:b and g[T.b]
        fits = len((wrapped[-1] + word).rstrip()) <= width or not wrapped[-1]
        wrapped[-1:] = [wrapped[-1] + word] if fits else [wrapped[-1].rstrip(), word]
    if len(wrapped) > lines or max(map(len, wrapped)) > width:
        wrapped = [text[at : at + width] for at in range(0, len(text), width)]
    return "\n".join(wrapped)


def label(panel: Axes, x: str = "", y: str = "", title: str = "") -> None:
    wide, tall = (int(13 * side / panel.figure.dpi) + 4 for side in panel.bbox.size)  # in letters
    panel.set_xlabel(shortened(x, wide, 2), fontsize=9, **LITERAL)
    panel.set_ylabel(shortened(y, tall, 2), fontsize=9, **LITERAL)
    panel.set_title(shortened(title, wide, 2), fontsize=9, y=1, **LITERAL)


def scatter(panel: Axes, x: Array, y: Array, colour: str = GREY) -> None:
    """Points that fade and shrink as they crowd."""
    crowd = max(len(y) / 100, 1)
    look: dict[str, Any] = {"markersize": 4 / crowd**0.17, "alpha": 0.65 / crowd**0.3}
    panel.plot(
        x, y, "o", color=colour, markeredgewidth=0, zorder=0.5, rasterized=crowd > 10, **look
    )


def log_axis(panel: Axes) -> None:
    """A logarithmic x axis with plain labels, since mathtext is slow to start."""
    panel.set_xscale("log")
    panel.xaxis.set_major_locator(LogLocator(numticks=5))
    panel.xaxis.set_minor_locator(NullLocator())
    panel.xaxis.set_major_formatter(FuncFormatter(lambda value, _: number(value, 2)))


def remark(panel: Axes, text: str, height: float = 1.02) -> None:
    panel.text(
        1, height, text, transform=panel.transAxes, ha="right", va="bottom", size=7.5, c=GREY
    )
