"""Absorbed effects and lags, beside pyfixest."""

from functools import partial

import numpy as np
import pandas as pd

import bayeslin as bl
from benchmarks.harness import Case, seconds, times

SLOPES = "y ~ x1 + x2 + x3 + x4 + x5"


def panel(n, shuffled=False, seed=0):
    """Ten years of each unit. `firm` is at random, and at `near` 5% of rows move up to 20 away."""
    random = np.random.default_rng(seed)
    unit, year = np.divmod(np.arange(n), 10)
    firms = max(n // 100, 2)
    moves = (random.random(n) < 0.05) * random.integers(-20, 21, n)
    data = pd.DataFrame({"unit": unit, "year": year, "firm": random.integers(firms, size=n)})
    data["near"] = np.clip(random.integers(firms, size=n // 10)[unit] + moves, 0, firms - 1)
    effects = random.normal(size=n // 10)[unit] + year / 10 + np.sin(data.firm) + np.cos(data.near)
    for j in range(5):
        data[f"x{j + 1}"] = random.normal(size=n) + effects / 2
    data["y"] = data.filter(like="x").sum(axis=1) + effects + random.normal(size=n)
    return data.sample(frac=1, random_state=seed, ignore_index=True) if shuffled else data


def panels():
    import pyfixest as pf

    def case(name, effects, data, target, remark=lambda seconds: "", **peer_options):
        formula = f"{SLOPES} | {effects}"
        ours = partial(bl.ols, formula, data, se="CR1", cluster="unit")
        theirs = partial(pf.feols, formula, data, {"CRV1": "unit"}, **peer_options)
        return Case(name, lambda: ours().se, {"pyfixest": lambda: theirs().se()}, target, remark)

    def remark(effects, data, tenth, ours):
        formula = f"{SLOPES} | {effects}"
        default = seconds(lambda: bl.ols(formula, data, cluster="unit").se)
        small = seconds(lambda: bl.ols(formula, tenth, se="CR1", cluster="unit").se)
        return f"default errors {times(default / ours)}; {times(ours / small)} a tenth of the rows"

    lsmr = {"demeaner": pf.LsmrDemeaner()}
    for order, shuffled in (("", False), (", shuffled", True)):
        data, tenth = panel(10**6, shuffled), panel(10**5, shuffled)
        for name, effects, target, options in (
            ("1,000,000×5, 100,000 units", "unit", 13, {}),
            ("and 10 years", "unit + year", 7, {}),
            ("units and 10,000 firms at random", "unit + firm", 5, {}),
            ("units, years and those firms", "unit + year + firm", 5, {}),
            ("units and firms, with few moves", "unit + near", 3, lsmr),
            ("units, years and firms, with few moves", "unit + year + near", 3, lsmr),
        ):
            note = partial(remark, effects, data, tenth)
            yield case(name + order, effects, data, target, note, **options)
    yield case("1,000×5, units and years", "unit + year", panel(1000), 5)

    def lagged_by_pandas():
        ordered = data.sort_values(["unit", "year"])
        ordered = ordered.assign(before=ordered.groupby("unit").x1.shift())
        options = {"lag": 2, "time_id": "year", "panel_id": "unit"}
        return pf.feols("y ~ x1 + before | unit", ordered, "DK", options).se()

    yield Case(
        "a lag and Driscoll–Kraay errors, 1,000,000 rows, shuffled",
        lambda: bl.ols("y ~ x1 + lag(x1) | unit", data, lags=2, order="year", panel="unit").se,
        {"pyfixest": lagged_by_pandas},
        2,
    )
