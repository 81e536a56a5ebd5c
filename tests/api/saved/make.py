"""Write the samples of a new format version. Those of a released version are never made again."""

import json
from pathlib import Path

import pandas as pd

import bayeslin as bl
from bayeslin.storage.archive import VERSION

cars = pd.read_csv(Path(__file__).parents[3] / "examples" / "mtcars.csv")
line, small = "mpg ~ wt + hp", {"draws": 20, "chains": 2}
others = {
    "wt": bl.StudentT(3, 0, 5, upper=0),
    "hp": bl.Cauchy(0, 1),
    "am": bl.Laplace(0, 2),
    "Intercept": bl.Flat(),
    "*": bl.Horseshoe(),
}
models = {
    "ols": bl.ols(
        "log(mpg) ~ poly(hp, 2) + bs(wt, df=4) + C(cyl, Sum) + scale(qsec) + offset(am / 9)",
        cars,
        weights="gear",
    ),
    "clustered": bl.ols("mpg ~ poly(wt, 2, raw=True) + I(2 * wt)", cars, cluster="carb"),
    "single": bl.ols(f"{line} + I(wt + hp)", cars.astype({"wt": "float32"})),
    "survey": bl.compare(line, cars, sampling_weights="gear", cluster="carb"),
    "series": bl.bayes(line, cars, se="HAC", priors={"wt": bl.Laplace(0, 5)}, **small),
    "panel": bl.compare(
        "mpg ~ wt + lag(hp) | cyl + gear + am:vs", cars, order=True, weights="drat", se="HC1"
    ),
    "groups": bl.compare("mpg ~ wt + (wt | cyl) + (1 | gear)", cars, **small),
    "ar1": bl.compare(line, cars, noise="ar1", order=True),
    "carried": bl.bayes("mpg ~ cut(wt, 3)", cars, priors=bl.bayes("mpg ~ cut(wt, 3)", cars)),
    "prior": bl.bayes(line, cars, prior_only=True, **small),
    "jzs": bl.compare(f"{line} + C(cyl)", cars, priors="jzs", **small),
    "r2": bl.bayes(line, cars, priors=bl.R2(0.3), **small),
    "average": bl.average(line, cars, keep="wt", **small),
    "ridge": bl.ridge("mpg ~ . - model", cars),
    "survey-ridge": bl.ridge(line, cars, sampling_weights="gear"),
    "exact": bl.bayes(line, cars, priors={"wt": bl.Normal(-5, 1)}, sigma=bl.HalfCauchy(2)),
    "default": bl.bayes(line, cars),
    "comparison": bl.compare(line, cars, se="HC3", priors="reference"),
    "priors": bl.bayes(
        f"{line} + am + drat + vs", cars, priors=others, sigma=bl.HalfNormal(5), **small
    ),
    "noise": bl.bayes(
        line, cars, noise="student", noise_scale="~ wt", sigma=bl.HalfStudentT(3, 5), **small
    ),
}
folder = Path(__file__).with_name(f"version-{VERSION}")
folder.mkdir()
expected = {}
for name, model in models.items():
    bl.save(model, folder / f"{name}.bayeslin")
    predicted = getattr(model, "bayes", model).predict(cars[:3])
    expected[name] = predicted.astype(float).to_numpy().tolist()
(folder / "expected.json").write_text(json.dumps(expected) + "\n")
