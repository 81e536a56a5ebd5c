"""Whatever the formula and the kind of fit, the findings are sentences with finite figures."""

import random
import re

import numpy as np
import pandas as pd
import pytest

import bayeslin as bl
from bayeslin.api.writing import named_fits
from bayeslin.reporting.findings.sentences import Brief, findings

FACTORS = [
    "x",
    "z",
    "a",
    "b",
    "k",
    "m",
    "flag",
    "day",
    "C(k)",
    "C(b,Sum)",
    "C(t,reference=2)",
    "poly(x,2)",
    "bs(x,4)",
    "log(z)",
    "log(x/z)",
    "I(x>5)",
    "I(k>=3)",
    "I(b=='s')",
    "I(day>'2020-03-01')",
    "I(x**2)",
    "I(x*m)",
    "I((x-4)*(x>4))",
    "lag(x)",
    "diff(z)",
]
KINDS = [(bl.ols, ""), (bl.bayes, ""), (bl.ridge, ""), (bl.ols, " | u"), (bl.mixed, " + (1 | u)")]


def panel(n=150):
    draw = np.random.default_rng(0)
    data = pd.DataFrame({"x": draw.uniform(1, 9, n), "z": draw.lognormal(size=n)})
    data = data.assign(a=draw.choice([*"pq"], n), b=draw.choice([*"rst"], n), u=data.index // 6)
    data = data.assign(k=draw.integers(1, 6, n), m=draw.integers(2, size=n), t=data.index % 6)
    data = data.assign(day=pd.date_range("2020", periods=n), flag=draw.random(n) > 0.5)
    signal = data.x * (data.a == "p") + 3 * data.m * (data.b == "s")
    return data.assign(y=np.exp((signal + draw.normal(size=n)) / 10))


@pytest.mark.filterwarnings("ignore::bayeslin.errors.BayeslinWarning")
@pytest.mark.parametrize("seed", range(4))
def test_findings_have_finite_figures(seed, tmp_path):
    choose, data = random.Random(seed), panel()
    for _ in range(25):
        first, *others = choose.sample(FACTORS, choose.randint(1, 3))
        terms = choose.choice(["", "", "0+"]) + first
        terms += "".join(choose.choice("+**:/") + factor for factor in others)
        fit, groups = choose.choice(KINDS)
        formula = f"{choose.choice(['y', 'log(y)', 'log(y/z)'])} ~ {terms}{groups}"
        result = fit(formula, data, order="t", panel="u")
        if choose.random() < 0.2:
            bl.save(result, tmp_path / "model")
            result = bl.load(tmp_path / "model")
        (described,) = named_fits(result).values()
        columns = [name for name in described.regression.design.formula.predictors if name in data]
        text = " ".join(findings(described, Brief(choose.choice([None, None, *columns[:1]]))))
        assert text.endswith(".") and not re.search(r"\b(nan|inf)\b", text), (formula, text)
