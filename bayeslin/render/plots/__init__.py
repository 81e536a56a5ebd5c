"""Plots from arrays. Each takes `ax`, returns the figure, and leaves global settings alone.

The modules that draw import matplotlib, so each loads only when one of its plots is asked for.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bayeslin.render.plots.checks import predictive as predictive
    from bayeslin.render.plots.checks import prior_posterior as prior_posterior
    from bayeslin.render.plots.checks import prior_predictive as prior_predictive
    from bayeslin.render.plots.checks import residuals as residuals
    from bayeslin.render.plots.fits import curves as curves
    from bayeslin.render.plots.fits import intervals as intervals
    from bayeslin.render.plots.fits import path as path
    from bayeslin.render.plots.groups import group_effects as group_effects
    from bayeslin.render.plots.groups import group_lines as group_lines
    from bayeslin.render.plots.tuning import degree_choice as degree_choice
    from bayeslin.render.plots.tuning import inclusion as inclusion
    from bayeslin.render.plots.tuning import ridge_path as ridge_path
    from bayeslin.render.plots.tuning import sensitivity as sensitivity
else:
    _PLOTS = {
        "checks": ("predictive", "prior_posterior", "prior_predictive", "residuals"),
        "fits": ("curves", "intervals", "path"),
        "groups": ("group_effects", "group_lines"),
        "tuning": ("degree_choice", "inclusion", "ridge_path", "sensitivity"),
    }

    def __getattr__(name):
        for module, plots in _PLOTS.items():
            if name in plots:
                return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
