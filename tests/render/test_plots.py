import subprocess
import sys
from itertools import pairwise

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy import stats

from bayeslin.errors import BayeslinError
from bayeslin.render import plots
from bayeslin.render.plots.series import BAYESIAN, LEAST_SQUARES, Band, Intervals, Panel

NAME = r"_$\bad{$"  # as mathtext this would raise
NAMES = [NAME, "a\nb", "aliased"]
X = np.linspace(1, 2, 20)
DRAWS = np.random.default_rng(0).normal(size=(4000, 3)) * [1, 1e-5, np.nan]
NOISE, PATH = DRAWS[:20, 0], DRAWS[:20]


def both(kind, value, *offsets):
    return dict.fromkeys([LEAST_SQUARES, BAYESIAN], kind(value, *(value + by for by in offsets)))


def panels():
    days = np.datetime64("2024-01-01") + np.arange(20)
    bands = both(Band, X, -1, 1, -2, 2)
    return [
        Panel(NAME, X, X, NOISE, bands),
        Panel("day", days, [], np.empty(0), bands),
        Panel("g", NAMES, np.array(NAMES), X[:3], both(Band, PATH[0], -1, 1, -2, 2)),
    ]


PLOTS = {
    "intervals": lambda ax: plots.intervals(NAMES, both(Intervals, PATH[0], -1, 1), 0.9, ax),
    "curves": lambda ax: plots.curves(panels(), NAME, ax),
    "residuals": lambda ax: plots.residuals(X, NOISE, X / 20, ax),
    "prior": lambda ax: plots.prior_posterior(NAMES, (DRAWS * [1000, np.nan, 1]).T, DRAWS.T, ax),
    "predictive": lambda ax: plots.predictive(NOISE, np.array([X, 0 * X]), NAME, ax),
    "ridge": lambda ax: plots.ridge_path(X, PATH, NAMES, X, 1.5, ax),
    "degree": lambda ax: plots.degree_choice(
        np.arange(1, 21), X, X, X / 9, 2, X, {1: X, 2: X**2}, X, NOISE, (NAME, NAME), ax
    ),
    "sensitivity": lambda ax: plots.sensitivity(X, NAMES, PATH, PATH - 1, PATH + 1, ax),
}


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text)]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", PLOTS)
def test_a_plot_keeps_names_as_text_and_fits_its_figure(name):
    settings = dict(matplotlib.rcParams.copy().find_all("^(?!backend)"))
    figure = PLOTS[name](None)
    assert figure._repr_png_()[0].startswith(b"\x89PNG")
    assert NAME in texts(figure) or name == "residuals"
    assert all(
        figure.bbox_inches.padded(0.01).contains(*xy) for xy in figure.get_tightbbox().corners()
    )
    assert dict(matplotlib.rcParams.find_all("^(?!backend)")) == settings


@pytest.mark.parametrize("name", PLOTS)
def test_a_plot_stays_within_the_given_axes(name):
    figure = Figure((12, 6))
    other, ax = figure.subplots(1, 2)
    assert PLOTS[name](ax) is figure
    figure.draw_without_rendering()
    assert not other.has_data()
    for panel in ax.child_axes or [ax]:
        assert panel.has_data() or "not estimable" in texts(panel)
        assert all(ax.bbox.padded(1).contains(*xy) for xy in panel.bbox.corners())


def test_panels_go_on_a_sequence_of_axes():
    axes = Figure().subplots(2, 2)
    PLOTS["residuals"](axes)
    assert all(ax.has_data() for ax in axes.flat)
    with pytest.raises(BayeslinError, match="each of 4 panels"):
        PLOTS["residuals"](axes[0])


def test_each_row_of_intervals_has_its_own_scale():
    value = np.array([1e-6, -1e3, np.nan])
    fits = {BAYESIAN: Intervals(value, value - abs(value), value + abs(value))}
    figure = plots.intervals(NAMES, fits, 0.95)
    np.testing.assert_allclose(figure.axes[0].lines[0].get_xdata(), [0.5, -0.5, np.nan])
    assert {"−1000 [−2000, 0]", "not estimable"} <= set(texts(figure))


def test_a_hundred_long_names_stay_apart_on_one_page():
    names = [f"{'a_long_name_' * 5}[T.{at}]" for at in range(100)]
    figure = plots.intervals(names, both(Intervals, np.arange(100.0), -1, 1), 0.95)
    labels = [ax.get_yticklabels() for ax in figure.axes]
    assert len({label.get_text() for column in labels for label in column}) == 100
    boxes = [label.get_window_extent() for label in labels[0]]
    assert all(above.y0 >= below.y1 and above.x0 >= 0 for above, below in pairwise(boxes))
    assert figure.get_figheight() < 9.5


def test_the_density_is_that_of_the_draws():
    x, height = plots.predictive(DRAWS[:, 0], [], "y").axes[0].lines[0].get_data()
    unbinned = stats.gaussian_kde(DRAWS[:, 0], 0.9 * len(DRAWS) ** -0.2)
    np.testing.assert_allclose(height, unbinned(x), atol=0.005)


@pytest.mark.filterwarnings("error")
def test_a_perfect_fit_can_be_drawn():
    same = np.full((20, 1), 3.0)
    for figure in (
        plots.residuals(X, X * np.nan, X),
        plots.residuals(same[:, 0], NOISE, X),
        plots.prior_posterior(["x"], DRAWS.T, same.T),
        plots.predictive(same[:, 0], same.T, "y"),
        plots.intervals(["x"], both(Intervals, np.zeros(1), 0, np.nan), 0.95),
    ):
        assert figure._repr_png_()[0].startswith(b"\x89PNG")


def test_the_trend_of_residuals_follows_a_line_to_its_ends():
    x, trend = plots.residuals(X, 3 * X, X).axes[0].lines[1].get_data()
    np.testing.assert_allclose(trend, 3 * x, atol=0.03)


def test_a_wide_bounded_prior_shows_without_flattening_the_posterior():
    posterior = abs(DRAWS[:, :1].T)
    [ax] = plots.prior_posterior(["x"], 1000 * posterior, posterior).axes
    assert ax.lines[0].get_xdata().min() < ax.get_xlim()[1] < 10
    assert "prior 1000 times as wide" in texts(ax)


def test_nothing_heavy_is_imported_early():
    program = """if True:
        import sys, bayeslin.render.files, bayeslin.render.plots.series
        assert not {"matplotlib", "docx", "pandas"} & set(sys.modules)
        bayeslin.render.plots.residuals([1, 2], [1, -1], [0.5, 0.5])._repr_png_()
        assert "matplotlib.pyplot" not in sys.modules"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.parametrize("scale", [-1e-4, -1e-3, -1e-2, -1e4, -1e5])
def test_the_axis_label_stays_in_the_figure_at_any_scale(scale):
    panel = Panel("x", X, [], np.empty(0), both(Band, X * scale, 0, 0, 0, 0))
    assert plots.curves([panel], "y").get_tightbbox().x0 >= 0
