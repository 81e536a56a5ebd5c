"""How often each kind of default 95% interval holds the truth, in simulated data.

Each case draws one data set and returns whether its intervals covered. `python -m benchmarks
calibration` prints the table, and the tests run the same cases fewer times.
"""

import warnings
from functools import partial

import numpy as np
from scipy.signal import lfilter

import bayeslin as bl

CASES = {}  # name: (function of a random generator, least and greatest acceptable coverage)


def case(name, least=0.93, most=1.0, **options):
    def register(function):
        CASES[name] = partial(function, **options), least, most
        return function

    return register


def holds(row, truth):
    return row["lower"] <= truth <= row["upper"]


@case("classical errors, n = 20", fit=bl.ols)
@case("the default posterior, n = 20", fit=bl.bayes)
def plain(random, fit):
    x = random.normal(size=20)
    return holds(fit("y ~ x", {"x": x, "y": x + random.normal(size=20)}).table().loc["x"], 1)


@case("a slope through a square, and a contrast, n = 40")
def effects(random):
    x, g = random.normal(size=40), np.arange(40) % 2
    data = {"x": x, "g": g, "y": x**2 + g + random.normal(size=40)}
    fit = bl.ols("y ~ poly(x, 2) + C(g)", data)
    return (holds(fit.slope("x"), 2 * x.mean()) + 1 * holds(fit.contrast("g", 1), 1)) / 2


@case("a new observation, classical errors, n = 20", fit=bl.ols)
@case("a new observation, the default posterior, n = 20", fit=bl.bayes)
@case("a new observation, ridge, n = 20", 0.92, fit=bl.ridge)
def new_observation(random, fit):
    X = random.normal(size=(70, 3))
    y = X[:, 0] + random.normal(size=70)
    predicted = fit(X[:20], y[:20]).predict(X[20:])
    return ((predicted.lower <= y[20:]) & (y[20:] <= predicted.upper)).mean()


@case("the posterior's σ, n = 20")
def sigma(random):
    return holds(bl.bayes(*random.normal(size=(2, 20))).noise_table().loc["sigma"], 1)


@case("the posterior's R², n = 200, 20 columns, true value 0.1", 0.92, 0.98, width=20, r2=0.1)
@case("with one column, and 0.05", 0.92, 0.98, width=1, r2=0.05)
@case("with 5 columns, and 0.8", 0.92, 0.98, width=5, r2=0.8)
def r_squared(random, width, r2):
    X = random.normal(size=(200, width))
    signal = X[:, 0] / X[:, 0].std(ddof=1) * (r2 / (1 - r2)) ** 0.5
    post = bl.bayes(X, signal + random.normal(size=200), draws=250)
    return holds(post.noise_table().loc["r2"], r2)


@case("ridge, one real slope among 10, n = 100", 0.9, width=10)
@case("ridge, one real slope among 50, n = 100", 0.9, width=50)
def ridge(random, width):
    X = random.normal(size=(100, width))
    return holds(bl.ridge(X, X[:, 0] / 2 + random.normal(size=100)).table().loc["x1"], 0.5)


@case("HC3, spread rising with x, n = 50", 0.92, fit=bl.ols)
@case("its posterior", 0.92, fit=bl.bayes)
def unequal(random, fit):
    x = random.uniform(size=50)
    data = {"x": x, "y": x + x * random.normal(size=50)}
    return holds(fit("y ~ x", data, se="HC3").table().loc["x"], 1)


SPREADS = {"rising": lambda x: 0.1 + x, "in a V": lambda x: 0.1 + np.abs(x - 0.5)}


@case(
    "a new observation under HC3, spread rising, where it is large",
    0.9,
    0.98,
    shape="rising",
    at=0.9,
)
@case("the same, where it is small", 0.9, 0.98, shape="rising", at=0.1)
@case(
    "a new observation under HC3, spread in a V, where it is large",
    0.9,
    0.98,
    shape="in a V",
    at=0.9,
)
@case("the same, where it is least", 0.9, 0.99, shape="in a V", at=0.55)
def new_unequal(random, shape, at):
    x, z = random.uniform(size=(2, 300))
    data = {"x": x, "z": z, "y": z + SPREADS[shape](x) * random.normal(size=300)}
    row = bl.ols("y ~ x + z", data, se="HC3").predict({"x": [at], "z": [0.5]}).iloc[0]
    new = 0.5 + SPREADS[shape](at) * random.normal(size=200)
    return ((row.lower <= new) & (new <= row.upper)).mean()


@case("clusters: 50, with 3 treated", 0.92, count=50, treated=3)
@case("60, with 2 treated", 0.92, count=60, treated=2)
@case("50 of lognormal size", 0.92, count=50, uneven=True)
@case("300, with 5 treated", 0.92, count=300, treated=5)
@case("300 alike, which get CR1", 0.92, count=300)
@case("the posterior, 20 clusters", 0.92, count=20, fit=bl.bayes)
@case("the posterior, 50 with 3 treated", 0.92, count=50, treated=3, fit=bl.bayes)
@case("two ways, 50 with 3 treated", 0.92, count=50, treated=3, ways=["g", "t"])
def clusters(random, count, treated=0, uneven=False, fit=bl.ols, ways="g"):
    sizes = np.ceil(8 * random.lognormal(size=count)).astype(int) if uneven else 8
    g = np.repeat(np.arange(count), sizes)
    x = (g < treated) * 1.0 if treated else random.normal(size=count)[g]
    data = {"g": g, "x": x, "y": x + random.normal(size=count)[g] + random.normal(size=len(g))}
    data["t"] = random.integers(50, size=len(g))
    return holds(fit("y ~ x", data, cluster=ways).table().loc["x"], 1)


@case("two ways, 12 × 9: x varies by one, and the noise by both", 0.92, x=(1, 0, 0))
@case("the same, with x by one and the noise by the other", 0.92, x=(1, 0, 0), noise=(0, 1, 1))
@case("the same, with both by both", 0.88, x=(1, 1, 1))
def two_ways(random, x, noise=(1, 1, 1)):
    g, t = np.indices((12, 9)).reshape(2, -1)
    x, noise = (
        np.dot(sds, [random.normal(size=12)[g], random.normal(size=9)[t], random.normal(size=108)])
        for sds in (x, noise)
    )
    data = {"g": g, "t": t, "x": x, "y": x + noise}
    return holds(bl.ols("y ~ x", data, cluster=["g", "t"]).table().loc["x"], 1)


@case("HAC: n = 100, ρ = 0.8 in x and the noise", 0.88, n=100, rho=0.8)
@case("n = 200, ρ = 0.9", 0.88, n=200, rho=0.9)
@case("a trend, n = 120, ρ = 0.8", 0.88, n=120, rho=0.8, trend=True)
@case("independent noise, n = 100", 0.93, 0.97, n=100, rho=0)
@case("a trend in independent noise, n = 120", 0.93, 0.97, n=120, rho=0, trend=True)
@case("a step over the last 12 of 120 rows, ρ = 0.5", 0.9, n=120, rho=0.5, step=12)
@case("the posterior, n = 100, ρ = 0.8", 0.88, n=100, rho=0.8, fit=bl.bayes)
def series(random, n, rho, trend=False, step=0, fit=bl.ols):
    x, noise = lfilter([1], [1, -rho], random.normal(size=(2, n + 100)))[:, 100:]
    x = np.arange(n) / n if trend else 1.0 * (np.arange(n) >= n - step) if step else x
    return holds(fit("y ~ x", {"x": x, "y": x + noise}, se="HAC").table().loc["x"], 1)


def panel(random, units, periods, common=0.0):
    """x and the noise are AR(1) within units, with shocks that the units share unequally."""
    own, shared = (random.normal(size=(2, size, periods + 20)) for size in (units, 1))
    shocks = own + common * shared * random.uniform(0, 2, (units, 1))
    x, noise = lfilter([1], [1, -0.6], shocks)[..., 20:].reshape(2, -1)
    unit, t = np.divmod(np.arange(units * periods), periods)
    return {"unit": unit, "t": t, "x": x, "noise": noise + random.normal(size=units)[unit]}


@case("absorbed units and years, clustered: 40 units, 4 treated", 0.92, treated=4)
@case("the same with 20 treated, by the posterior", 0.92, treated=20, fit=bl.bayes)
def difference_in_differences(random, treated, fit=bl.ols):
    data = panel(random, 40, 8)
    data["x"] = 1.0 * ((data["unit"] < treated) & (data["t"] >= 4))
    data["y"] = data["x"] + data["noise"]
    return holds(fit("y ~ x | unit + t", data, cluster="unit").table().loc["x"], 1)


@case("Driscoll–Kraay: 20 units with shared shocks, 60 periods", 0.9, periods=60)
@case("and 15 periods", 0.9, periods=15)
def shared_shocks(random, periods):
    data = panel(random, 20, periods, common=1)
    data["y"] = data["x"] + data["noise"]
    fit = bl.ols("y ~ x | unit", data, se="HAC", order="t", panel="unit")
    return holds(fit.table().loc["x"], 1)


def in_groups(random, count, sd):
    g = np.repeat(np.arange(count), random.integers(2, 12, count))
    x, effects = random.normal(size=count)[g], sd * random.normal(size=count)
    return {"g": g, "x": x, "y": x + effects[g] + random.normal(size=len(g))}, effects


@case("a mixed model, 12 groups: a slope between them", of="x")
@case("their spread", 0.92, of="sd")
@case("their effects", 0.9, of="effects")
@case("a new group's observation", 0.92, of="new")
@case("the posterior's slope", fit=bl.bayes, of="x")
@case("the posterior's spread", fit=bl.bayes, of="sd")
def mixed(random, of, fit=bl.mixed):
    data, effects = in_groups(random, 12, 0.7)
    found = fit("y ~ x + (1 | g)", data)
    if of in ("x", "sd"):
        return (
            holds(found.table().loc["x"], 1)
            if of == "x"
            else holds(found.noise_table().iloc[1], 0.7)
        )
    if of == "new":
        rows, effects = (
            found.predict({"x": [0] * 12, "g": [-1] * 12}),
            1.49**0.5 * random.normal(size=12),
        )
    else:
        rows = found.group_effects()
    return ((rows.lower <= effects) & (effects <= rows.upper)).mean()


@case("AR(1) noise, a trend, n = 100, ρ = 0.8", fit=bl.gls)
@case("the trend's posterior", 0.92, fit=bl.bayes)
def autoregressive(random, fit):
    x, noise = np.arange(100) / 100, lfilter([1], [1, -0.8], random.normal(size=200))[100:]
    return holds(fit("y ~ x", {"x": x, "y": x + noise}, noise="ar1").table().loc["x"], 1)


@case("sampling weights, n = 300", 0.92)
@case("in 30 clusters", 0.92, cluster="g")
def survey(random, cluster=None):
    """Two strata with different slopes. The one that is a fifth of the people is half the rows."""
    g, x = np.arange(300) // 10, random.normal(size=300)
    rare = random.uniform(size=300) < 0.5
    y = x * np.where(rare, 3, 1) + random.normal(size=300)
    y += random.normal(size=30)[g] * bool(cluster)
    data = {"g": g, "x": x, "y": y, "w": np.where(rare, 200, 800) * random.lognormal(0, 0.5, 300)}
    fit = bl.ols("y ~ x", data, sampling_weights="w", cluster=cluster)
    return holds(fit.table().loc["x"], 1.4)


def coverage(name, runs):
    random = np.random.default_rng(0)
    with warnings.catch_warnings(action="ignore"):
        return np.mean([CASES[name][0](random) for _ in range(runs)])


def run(match, runs=2000):
    print("\n### calibration\n\n| interval | coverage |\n|---|--:|")
    for name in sorted(
        CASES,
        key=lambda name: (CASES[name][0].func.__code__.co_firstlineno, -list(CASES).index(name)),
    ):
        if match in name:
            found, (_, least, most) = coverage(name, runs), CASES[name]
            print(
                f"| {name} | {found:.1%}{' **missed**' * (not least <= found <= most)} |",
                flush=True,
            )
