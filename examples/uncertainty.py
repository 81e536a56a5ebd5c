"""How much of each extra franc goes on food, and how sure can we be? Engel's households."""

from pathlib import Path

import bayeslin as bl

households = Path(__file__).with_name("engel.csv")

# Richer households vary more, which classical standard errors assume away.
classical = bl.ols("foodexp ~ income", households)
print(classical.check(), end="\n\n")

# Robust errors mend the interval for the slope. Modelling the spread also mends predictions.
fits = {
    "Classical": classical,
    "HC3": bl.ols("foodexp ~ income", households, se="HC3"),
    "Changing spread": bl.bayes("foodexp ~ income", households, noise_scale="~ log(income)"),
}
print(bl.table(fits, brackets="interval"), end="\n\n")

for name in ("Classical", "Changing spread"):
    print(f"{name}: spending of a new household with an income of 500, 1,000 and 2,000")
    predicted = fits[name].predict({"income": [500, 1000, 2000]})
    print(predicted[["value", "lower", "upper"]].round(), end="\n\n")

# The share falls as income rises (Engel's law), which a curve can show.
curved = bl.bayes("foodexp ~ log(income) + income", households, noise_scale="~ log(income)")
print(curved.slope("income", at={"income": [500, 1000, 2000]}).round(3))
curved.plot().savefig("engel.png")
