"""Linear regression from one formula: least squares and Bayesian, side by side.

Each name loads on first use, so that importing the package costs nothing.
"""

import importlib
from typing import TYPE_CHECKING

from bayeslin.version import __version__

_HOMES = {
    "api.fits": ("ols", "bayes", "compare", "ridge"),
    "api.dependent": ("mixed", "gls"),
    "api.choosing": ("select_degree", "cross_validate", "anova", "rank_models"),
    "api.averaging": ("average",),
    "api.features": ("polynomial_features",),
    "api.writing": ("report", "table"),
    "storage.archive": ("save", "load"),
    "bayesian.priors": (
        *("Flat", "Normal", "StudentT", "Cauchy", "Laplace", "Horseshoe", "JZS", "R2"),
        *("Exponential", "HalfNormal", "HalfCauchy", "HalfStudentT"),
    ),
    "io.options": ("File",),
    "errors": ("BayeslinError", "BayeslinWarning"),
    "results.comparison": ("Comparison",),
    "results.fit": ("Fit",),
    "results.posterior": ("Posterior",),
    "results.ridge": ("RidgeFit",),
}
__all__ = ["__version__"]
__all__ += [name for names in _HOMES.values() for name in names]

if TYPE_CHECKING:
    from bayeslin.api.averaging import average as average
    from bayeslin.api.choosing import anova as anova
    from bayeslin.api.choosing import cross_validate as cross_validate
    from bayeslin.api.choosing import rank_models as rank_models
    from bayeslin.api.choosing import select_degree as select_degree
    from bayeslin.api.dependent import gls as gls
    from bayeslin.api.dependent import mixed as mixed
    from bayeslin.api.features import polynomial_features as polynomial_features
    from bayeslin.api.fits import bayes as bayes
    from bayeslin.api.fits import compare as compare
    from bayeslin.api.fits import ols as ols
    from bayeslin.api.fits import ridge as ridge
    from bayeslin.api.writing import report as report
    from bayeslin.api.writing import table as table
    from bayeslin.bayesian.priors import JZS as JZS
    from bayeslin.bayesian.priors import R2 as R2
    from bayeslin.bayesian.priors import Cauchy as Cauchy
    from bayeslin.bayesian.priors import Exponential as Exponential
    from bayeslin.bayesian.priors import Flat as Flat
    from bayeslin.bayesian.priors import HalfCauchy as HalfCauchy
    from bayeslin.bayesian.priors import HalfNormal as HalfNormal
    from bayeslin.bayesian.priors import HalfStudentT as HalfStudentT
    from bayeslin.bayesian.priors import Horseshoe as Horseshoe
    from bayeslin.bayesian.priors import Laplace as Laplace
    from bayeslin.bayesian.priors import Normal as Normal
    from bayeslin.bayesian.priors import StudentT as StudentT
    from bayeslin.errors import BayeslinError as BayeslinError
    from bayeslin.errors import BayeslinWarning as BayeslinWarning
    from bayeslin.io.options import File as File
    from bayeslin.results.comparison import Comparison as Comparison
    from bayeslin.results.fit import Fit as Fit
    from bayeslin.results.posterior import Posterior as Posterior
    from bayeslin.results.ridge import RidgeFit as RidgeFit
    from bayeslin.storage.archive import load as load
    from bayeslin.storage.archive import save as save
else:

    def __getattr__(name):
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(f"{__name__}.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return __all__
