"""Do manual cars go further on a gallon? With 32 cars, it depends on the prior for weight."""

from pathlib import Path

import bayeslin as bl

cars = Path(__file__).with_name("mtcars.csv")
formula = "mpg ~ wt + hp + am"

# Under the default prior, the two fits tell the same story.
print(bl.compare(formula, cars).explain(), end="\n\n")

# The 392 cars of Auto MPG put the slope for weight near -6 mpg for each 1,000 lb.
print(bl.ols("mpg ~ I(weight / 1000) + horsepower", cars.with_name("auto.csv")), end="\n\n")

# Manual cars are light. Once weight is held to that slope, it explains their advantage.
both = bl.compare(formula, cars, priors={"wt": bl.Normal(-6, 0.5)})
print(both, end="\n\n")
print(f"P(manual cars go further) = {both.bayes.prob('am > 0'):.2f}", end="\n\n")

# But these 32 cars dispute that prior, and a slightly looser one turns the sign back.
print(both.sensitivity())
both.plot().savefig("small-study.png")
