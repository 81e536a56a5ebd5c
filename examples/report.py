"""How does fuel economy vary with a car's weight, year and origin? From a first fit to a report."""

from pathlib import Path

import pandas as pd

import bayeslin as bl

cars = pd.read_csv(Path(__file__).with_name("auto.csv"))
cars["origin"] = cars.origin.map({1: "America", 2: "Europe", 3: "Japan"})
cars["tonnes"] = cars.weight * 0.000_453_6

# A straight line leaves a bend in the residuals, and a spread that grows with the fitted value.
straight = bl.ols("mpg ~ tonnes + year + origin", cars)
print(straight.check(), end="\n\n")

# Both point to a log. The ranking puts every model on the scale of mpg, so it is a fair one.
models = {
    "straight": straight,
    "curved": bl.ols("mpg ~ poly(tonnes, 2) + year + origin", cars),
    "logs": bl.ols("log(mpg) ~ log(tonnes) + year + origin", cars),
}
print(bl.rank_models(models).round(1), end="\n\n")

# Cars of one model year resemble each other, so the errors are clustered by year.
both = bl.compare("log(mpg) ~ log(tonnes) + year + origin", cars, cluster="year")
print(both)

bl.table(models, caption="Three models of fuel economy.").save("fuel-models.tex")
bl.report(both, "fuel-report.html", title="Fuel economy, 1970 to 1982")
