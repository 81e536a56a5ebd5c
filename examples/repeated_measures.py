"""How fast does reaction time worsen on three hours' sleep? 18 people, each tested for ten days."""

from pathlib import Path

import bayeslin as bl

sleep = Path(__file__).with_name("sleepstudy.csv")

# The 180 rows are not 180 people, and the checks of a plain fit say so.
print(bl.ols("Reaction ~ Days", sleep).check()["autocorrelation"].remedy, end="\n\n")

# People differ in their level. Do they also differ in how fast they decline?
levels = bl.mixed("Reaction ~ Days + (1 | Subject)", sleep)
slopes = bl.mixed("Reaction ~ Days + (Days | Subject)", sleep)
print(bl.anova(levels, slopes), end="\n\n")
slopes.plot("groups").savefig("subjects.png")

# A known subject has a line of their own, and a new one could have any of the lines.
print(slopes.predict({"Days": [9, 9], "Subject": [308, 0]}).round(), end="\n\n")

both = bl.compare("Reaction ~ Days + (Days | Subject)", sleep)
print(both)
bl.report(both, "sleep.html")
