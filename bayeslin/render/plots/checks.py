"""Whether the model suits the data: residuals, the prior, and replicated responses."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from bayeslin.arrays import Array
from bayeslin.render.numbers import number
from bayeslin.render.plots.canvas import (
    BLUE,
    GREY,
    GUIDE,
    LITERAL,
    RED,
    Target,
    canvas,
    label,
    remark,
    scatter,
    shortened,
)
from bayeslin.render.plots.series import MOST_PANELS, Panel

_BINS = 200
_WIDEST_PRIOR = 8  # beside a wider one, the posterior would be a spike


def residuals(
    fitted: Array, standardised_residuals: Array, leverage: Array, ax: Target = None
) -> Figure:
    """Residuals against fitted values, normal quantiles and leverage, and their spread."""
    sheet = canvas(ax, 4, height=1.8, bottom=0.7, top=0.3)
    columns = np.array([fitted, standardised_residuals, leverage], float)
    fitted, errors, leverage = columns[:, np.isfinite(columns[:2]).all(axis=0)]
    places = (np.arange(len(errors)) + 0.5) / max(len(errors), 1)
    quantiles = np.array([*map(NormalDist().inv_cdf, places.tolist())])
    shape, normal, spread, influence = sheet.axes
    residual = "Standardised residual"
    for panel, x, y, *labels in (
        (shape, fitted, errors, "Fitted value", residual, "Residuals against fitted"),
        (normal, quantiles, np.sort(errors), "Normal quantile", residual, "Normal Q–Q"),
        (
            spread,
            fitted,
            abs(errors) ** 0.5,
            "Fitted value",
            "√|standardised residual|",
            "Spread",
        ),
        (influence, leverage, errors, "Leverage", residual, "Residuals against leverage"),
    ):
        scatter(panel, x, y)
        label(panel, *labels)
        if panel in (shape, spread) and len(x) >= 10 and np.ptp(x) > 0:
            panel.plot(*_trend(x, y), color=BLUE, linewidth=1.4)
    normal.plot(quantiles, quantiles, color=BLUE, linewidth=1)
    shape.axhline(0, **GUIDE)
    influence.axhline(0, **GUIDE)
    return sheet.figure


def _trend(x: Array, y: Array) -> tuple[Array, Array]:
    """Local linear regression with a Gaussian kernel, at quantiles of x."""
    grid = np.quantile(x, np.linspace(0.005, 0.995, 50))
    distance = (x - grid[:, None]) / (0.5 * (np.ptp(grid) or np.ptp(x)) * len(x) ** -0.2)
    weights = 1e-300 + np.exp(-0.5 * distance**2)
    weights /= weights.sum(axis=1, keepdims=True)
    centre = (weights * distance).sum(axis=1)
    distance -= centre[:, None]
    # The small ridge keeps the line level where x takes a single value.
    slope = (weights * distance) @ y / ((weights * distance**2).sum(axis=1) + 0.01)
    return grid, weights @ y - slope * centre


def prior_posterior(
    names: Sequence[str], priors: Sequence[Array], posteriors: Sequence[Array], ax: Target = None
) -> Figure:
    """Each term's prior and posterior densities, scaled to the same height.

    Each is given as draws, or as two rows: points and the density there. NaN means flat.
    """
    names = names[:MOST_PANELS]
    sheet = canvas(
        ax, len(names), height=2.2 if len(names) == 1 else 1.1, left=0.3, bottom=0.78, top=0.5
    )
    for at, panel in enumerate(sheet.axes):
        _prior_panel(panel, priors[at], posteriors[at])
        panel.set(yticks=[], ylim=(0, 1.05))
        panel.spines["left"].set_visible(False)
        label(panel, names[at])
    prior = Line2D([], [], color=GREY, linestyle="--")
    sheet.legend({"Prior": prior, "Posterior": Patch(edgecolor=RED, facecolor=(RED, 0.25))})
    return sheet.figure


def _prior_panel(panel: Axes, prior: Array, posterior: Array) -> None:
    if not np.isfinite(np.atleast_2d(posterior)[-1]).any():
        panel.set_xticks([])
        return remark(panel, "not estimable")
    x, height = posterior if posterior.ndim == 2 else _density(posterior)
    narrow = _middle_half(x, height)
    panel.fill_between(x, height / height.max(), edgecolor=RED, facecolor=(RED, 0.25))
    if not np.isfinite(prior).any():
        panel.axhline(1, color=GREY, linestyle="--")
        return remark(panel, "flat prior")
    window = panel.get_xlim()
    x, height = prior if prior.ndim == 2 else _density(prior)
    panel.plot(x, height / height.max(), color=GREY, linestyle="--")
    wide = _middle_half(x, height)
    if wide > _WIDEST_PRIOR * narrow > 0:
        panel.set_xlim(window[0] - 2 * narrow, window[1] + 2 * narrow)
        remark(panel, f"prior {number(float(f'{wide / narrow:.2g}'))} times as wide")
    return None


def _middle_half(x: Array, height: Array) -> float:
    return float(np.ptp(np.interp([0.25, 0.75], np.cumsum(height) / height.sum(), x)))


def prior_predictive(
    panels: Sequence[tuple[Panel, Array]],
    observed: Array,
    simulated: Array,
    response: str,
    ax: Target = None,
) -> Figure:
    """Lines from the prior over the data, and last the densities of responses from it."""
    sheet = canvas(ax, len(panels) + 1)
    for axes, (panel, lines) in zip(sheet.axes, panels, strict=False):
        axes.plot(panel.x, lines.T, color=RED, alpha=0.35, linewidth=0.7)
        scatter(axes, np.asarray(panel.points_x), panel.points_y)
        if np.asarray(panel.x).dtype.kind == "U":
            axes.set_xticks(
                range(len(panel.x)), [shortened(str(x), 10) for x in panel.x], **LITERAL
            )
        label(axes, panel.name, response)
    for each in simulated:
        x, height = _density(each)
        sheet.axes[-1].plot(x, height / height.max(), color=RED, alpha=0.25, linewidth=0.6)
    x, height = _density(observed)
    [line] = sheet.axes[-1].plot(x, height / height.max(), color="black", linewidth=1.8)
    sheet.axes[-1].set_yticks([])
    label(sheet.axes[-1], response, "Density, to one height")
    sheet.legend({"Observed": line, "Drawn from the prior": Line2D([], [], color=RED, lw=0.8)})
    return sheet.figure


def predictive(observed: Array, replicates: Array, response: str, ax: Target = None) -> Figure:
    """The density of the observed response over those of data sets drawn from the model."""
    sheet = canvas(ax, height=2.4, left=0.4)
    [panel] = sheet.axes
    for replicate in replicates:
        panel.plot(*_density(replicate), color=RED, alpha=0.2, linewidth=0.6)
    [line] = panel.plot(*_density(observed, fence=1e6), color="black", linewidth=1.8)
    panel.set(yticks=[], ylim=(0, None))
    label(panel, response, "Density")
    sheet.legend({"Observed": line, "Drawn from the model": Line2D([], [], color=RED, lw=0.8)})
    return sheet.figure


def _density(values: Array, fence: float = 5) -> tuple[Array, Array]:
    """A binned Gaussian kernel estimate with Silverman's bandwidth.

    It ends at the extreme values, so a bounded prior shows no mass beyond its bound, or else
    `fence` interquartile ranges from the median, so heavy tails do not flatten the rest.
    """
    values = values[np.isfinite(values)]
    least, first, median, third, most = np.quantile(values, [0, 0.25, 0.5, 0.75, 1])
    if least == most:
        return np.full(2, median), np.array([0.0, 1.0])
    spread = third - first or most - least
    ends = max(least - median, -fence * spread), min(most - median, fence * spread)
    counts, edges = np.histogram(values - median, _BINS, ends)
    step = edges[1] - edges[0]
    bandwidth = 0.9 * min((values - median).std(), spread / 1.34) * len(values) ** -0.2
    kernel = np.exp(-0.5 * (np.arange(1 - _BINS, _BINS) * step / bandwidth) ** 2)
    # Dividing by the kernel's mass within the range undoes the droop at its ends.
    smooth = np.convolve(kernel, counts, "valid") / np.convolve(kernel, np.ones(_BINS), "valid")
    return median + np.linspace(*ends, _BINS), smooth / (step * len(values))
