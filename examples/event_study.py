"""Did homicide rise after "castle doctrine" laws? 21 of the 50 US states passed one by 2010."""

from pathlib import Path

import bayeslin as bl

states = Path(__file__).with_name("castle.csv")

# A difference in differences: each state against itself, and each year against the other states.
average = bl.ols("log(homicide) ~ law | state + year", states, cluster="state")
print(average, end="\n\n")

# `period` counts years from the law, within -5 and 4. States with no law stay at the reference.
by_period = bl.ols(
    "log(homicide) ~ C(period, reference=-1) | state + year", states, cluster="state"
)
by_period.plot("coefficients", terms="period").savefig("event-study.png")
print("Any difference, in any period:", by_period.test("period").round(3), sep="\n")

# If the states were already drifting apart before the laws, the comparison is in doubt.
earlier = list(by_period.coef.index[:4])
print("\nAny difference before the law:", by_period.test(earlier).round(3), sep="\n")

bl.report(average, "castle.html")
