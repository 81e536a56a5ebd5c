"""Names from other tools. Each gets an error that names ours, and none is an alias."""

import inspect
from collections.abc import Callable
from functools import wraps

from bayeslin.errors import BayeslinError, unknown

_MEMBERS = {
    **dict.fromkeys(("params", "coef_", "coefficients", "fe_params", "fixef"), "coef"),
    **dict.fromkeys(("bse", "std_errors"), "se, or sd for a posterior"),
    **dict.fromkeys(("conf_int", "confint"), "interval()"),
    **dict.fromkeys(("cov_params", "vcov"), "cov"),
    **dict.fromkeys(("ranef", "random_effects"), "group_effects()"),
    **dict.fromkeys(("f_test", "wald_test"), "test()"),
    "anova": "bl.anova(fit)",
    "pvalues": "p",
    "tvalues": "t",
    "rsquared": "r2",
    "rsquared_adj": "adj_r2",
    "nobs": "n",
    "resid": "residuals",
    "fittedvalues": "fitted",
    "llf": "loglik",
    "t_test": "estimate()",
    "get_prediction": "predict()",
    "get_influence": "influence()",
    "tidy": "table()",
    "fit": "the result itself, which is already fitted",
}
_OPTIONS = {
    **dict.fromkeys(("cov_type", "vcov"), 'se="HC3", cluster= or lags='),
    **dict.fromkeys(("type", "typ"), "kind="),
    **dict.fromkeys(("REML", "reml"), 'method="reml" or "ml", in bl.mixed'),
    **dict.fromkeys(("random_seed", "random_state"), "seed="),
    "cov_kwds": "cluster= or lags=",
    "freq_weights": "counts=",
    "alpha": "level= or penalty=",
    "prior": "priors=",
    "re_formula": "a term such as (1 + x | g)",
    "family": "noise=",
}


class UnknownMember(BayeslinError, AttributeError):
    pass


class UnknownOption(BayeslinError, TypeError):
    pass


def missing_member(result: object, name: str) -> object:
    if name in _MEMBERS:
        raise UnknownMember(f"A result has no {name}. Use {_MEMBERS[name]}.")
    return object.__getattribute__(result, name)  # for the error that Python would have given


def unknown_option(name: str, known: list[str]) -> UnknownOption:
    if name in _OPTIONS:
        return UnknownOption(f"There is no option {name}=. Use {_OPTIONS[name]}.")
    return UnknownOption(str(unknown("option", name, known)))


def naming_options[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """The function, with a clear error for an option that it does not take."""
    known = list(inspect.signature(function).parameters)

    @wraps(function)
    def checked(*args: P.args, **options: P.kwargs) -> R:
        for name in options:
            if name not in known:
                raise unknown_option(name, known)
        return function(*args, **options)

    return checked
