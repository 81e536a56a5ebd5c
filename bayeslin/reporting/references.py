"""Where each method that a fit used was published."""

from collections.abc import Iterator

from bayeslin.analysis.regression import AnyRegression
from bayeslin.bayesian.priors import JZS, Horseshoe

_WHITE = "White 1980, Econometrica 48, 817"
_MACKINNON = "MacKinnon and White 1985, Journal of Econometrics 29, 305"
_ERRORS = {"HC0": _WHITE, "HC1": _MACKINNON, "HC2": _MACKINNON, "HC3": _MACKINNON}
_ERRORS["CR1"] = "Liang and Zeger 1986, Biometrika 73, 13"
_ERRORS["CR2"] = "Bell and McCaffrey 2002, Survey Methodology 28, 169"


def references(regression: AnyRegression) -> Iterator[str]:
    fit = regression.inference
    if sandwich := getattr(getattr(fit, "allowance", fit), "sandwich", None):
        if sandwich.kind in _ERRORS:
            yield f"{sandwich.kind} errors: {_ERRORS[sandwich.kind]}"
        if sandwich.periods:
            yield "panels: Driscoll and Kraay 1998, Review of Economics and Statistics 80, 549"
        if sandwich.lags is not None:
            yield "HAC errors: Newey and West 1987, Econometrica 55, 703"
        if sandwich.cosines:
            yield (
                "HAC errors from cosines: Lazarus, Lewis, Stock and Watson 2018, Journal of "
                "Business and Economic Statistics 36, 541"
            )
    if getattr(fit, "restricted", False):
        yield "REML: Patterson and Thompson 1971, Biometrika 58, 545"
    if fit.dependence and fit.interval_kind != "credible":
        yield "degrees of freedom: Satterthwaite 1946, Biometrics Bulletin 2, 110"
    if hasattr(fit, "penalty"):
        yield "ridge regression: Hoerl and Kennard 1970, Technometrics 12, 55"
    if getattr(fit, "diagnostics", None):
        yield "NUTS: Hoffman and Gelman 2014, Journal of Machine Learning Research 15, 1593"
    if model := getattr(fit, "model", None):
        if isinstance(model.specification.scaled, JZS):
            yield (
                "the JZS prior: Rouder, Morey, Speckman and Province 2012, Journal of Mathematical "
                "Psychology 56, 356"
            )
        if any(isinstance(prior, Horseshoe) for prior in model.stated.values()):
            yield (
                "horseshoes: Piironen and Vehtari 2017, Electronic Journal of Statistics 11, 5018"
            )
