import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import logsumexp

import bayeslin as bl


def brute_force(X, y, mean, cov, sigma_prior, weights=None):
    """Means, sds, E[σ] and evidence, from n × n matrices on a dense grid of log σ."""
    noise = np.diag(1 / (np.ones(len(y)) if weights is None else np.asarray(weights)))
    logs, step = np.linspace(-16, 9, 2500, retstep=True)
    marginals = X @ cov @ X.T + np.exp(2 * logs)[:, None, None] * noise
    values, vectors = np.linalg.eigh(marginals)
    usable = values.min(axis=1) > 1e-13 * values.max(axis=1)
    logs, values, vectors = logs[usable], values[usable], vectors[usable]
    inverses, gap = vectors / values[:, None] @ vectors.mT, y - X @ mean
    joint = -0.5 * (np.log(2 * np.pi * values).sum(axis=1) + inverses @ gap @ gap)
    joint += sigma_prior.logpdf(np.exp(logs)) + logs
    shares, gains = np.exp(joint - logsumexp(joint)), cov @ X.T @ inverses
    means, variances = mean + gains @ gap, np.einsum("kii->ki", cov - gains @ X @ cov)
    coef = shares @ means
    sd = np.sqrt(shares @ (variances + (means - coef) ** 2))
    return coef, sd, shares @ np.exp(logs), logsumexp(joint) + np.log(step)


def assert_matches(posterior, oracle, rtol=1e-7):
    ours = posterior.coef, posterior.sd, posterior.sigma, posterior.log_evidence
    for mine, theirs in zip(ours, oracle, strict=True):
        assert_allclose(mine, theirs, rtol=rtol, atol=1e-9)


def preset_prior(X, y, weights, independent):
    """The presets as DESIGN states them, for X without its constant."""
    n = len(y)
    moments = np.cov(np.c_[X, y].T, aweights=weights, ddof=0) * n / (n - 1)
    means, sd = np.average(np.c_[X, y], axis=0, weights=weights), moments[-1, -1] ** 0.5
    spread = np.diag(moments.diagonal()[:-1]) if independent else moments[:-1, :-1]
    centred = np.eye(len(means))
    centred[1:, 1:] = np.linalg.inv(spread)
    back = np.eye(len(means))
    back[0, 1:] = -means[:-1]
    mean = np.eye(len(means))[0] * means[-1]
    return (
        mean,
        (2.5 * sd) ** 2 * back @ centred @ back.T,
        stats.expon(scale=sd * np.mean(weights) ** 0.5),
    )


@pytest.mark.parametrize("preset", ["weak", "independent"])
@pytest.mark.parametrize("weighted", [False, True])
def test_presets_match_brute_force(eight, preset, weighted):
    X, y, weights = eight[["x", "z"]].to_numpy(), eight.y.to_numpy(), eight.w ** int(weighted)
    prior = preset_prior(X, y, weights, preset == "independent")
    posterior = bl.bayes("y ~ x + z", eight, priors=preset, weights=weights)
    assert posterior.engine == "exact" and "exact" in str(posterior)
    assert_matches(posterior, brute_force(np.c_[np.ones(8), X], y, *prior, weights))


def test_unnamed_slopes_keep_their_weak_marginal(eight):
    X, y = eight[["x", "z", "w"]].to_numpy(), eight.y.to_numpy()
    mean, cov, sigma = preset_prior(X, y, np.ones(8), False)
    cov[:2], cov[:, :2], mean[:2] = 0, 0, [3, 1]
    cov[0, 0], cov[1, 1] = 4, 0.01
    priors = {"Intercept": bl.Normal(3, 2), "x": bl.Normal(1, 0.1)}
    oracle = brute_force(np.c_[np.ones(8), X], y, mean, cov, sigma)
    assert_matches(bl.bayes("y ~ x + z + w", eight, priors=priors), oracle)


def test_weak_prior_without_a_constant(eight):
    X, y = eight[["x", "z"]].to_numpy(), eight.y.to_numpy()
    s = np.mean(y**2) ** 0.5
    prior = np.zeros(2), (2.5 * s) ** 2 * np.linalg.inv(X.T @ X / 8), stats.expon(scale=s)
    assert_matches(bl.bayes("y ~ 0 + x + z", eight), brute_force(X, y, *prior))


@pytest.mark.parametrize(
    ("prior", "oracle"),
    [
        (bl.Exponential(mean=2), stats.expon(scale=2)),
        (bl.HalfNormal(2), stats.halfnorm(scale=2)),
        (bl.HalfCauchy(2), stats.halfcauchy(scale=2)),
        (bl.HalfStudentT(3, 2), stats.truncate(stats.make_distribution(stats.t)(df=3) * 2, lb=0)),
    ],
)
@pytest.mark.parametrize(("n", "p"), [(12, 3), (6, 15), (12, 400)])
def test_any_sigma_prior_with_aliased_or_more_columns_than_rows(prior, oracle, n, p):
    random = np.random.default_rng(p)
    X, y = random.normal(size=(n, p)), random.normal(size=n)
    X[:, 2] = X[:, 0] - X[:, 1]
    priors = {"*": bl.Normal(0.1, 0.5), "Intercept": bl.Normal(0.1, 0.5)}
    posterior = bl.bayes(X, y, priors=priors, sigma=prior)
    if p > 100:  # the oracle holds p² numbers for each σ, so it checks through the evidence
        marginal = 0.25 * (X @ X.T + 1)
        sigmas, step = np.linspace(1e-4, 60, 6000, retstep=True)
        values, vectors = np.linalg.eigh(marginal)
        gap = (y - 0.1 * (X.sum(axis=1) + 1)) @ vectors
        spread = np.sqrt(values + sigmas[:, None] ** 2)
        joint = np.exp(stats.norm.logpdf(gap, 0, spread).sum(axis=1) + oracle.logpdf(sigmas))
        assert posterior.log_evidence == pytest.approx(
            np.log(np.trapezoid(joint, dx=step)), abs=1e-4
        )
    else:
        expected = brute_force(
            np.c_[np.ones(n), X], y, np.full(p + 1, 0.1), np.eye(p + 1) / 4, oracle
        )
        assert_matches(posterior, expected, rtol=1e-5)


def test_both_modes_are_found_when_prior_and_data_conflict():
    random = np.random.default_rng(0)
    x = random.normal(size=12)
    y = 8.6 * x + 0.2 * random.normal(size=12)
    posterior = bl.bayes(x, y, False, priors=bl.Normal(0, 1), sigma=bl.HalfCauchy(5))
    assert 0.05 < (posterior.sigma_draws < 1).mean() < 0.95
    assert_matches(
        posterior, brute_force(x[:, None], y, np.zeros(1), np.eye(1), stats.halfcauchy(scale=5))
    )
    lower, upper = posterior.interval().iloc[0]
    assert posterior.prob(f"{lower} < x1 < {upper}") == pytest.approx(0.95, abs=1e-9)


@pytest.mark.parametrize("n", [5, 6, 8, 30, 392])
def test_the_reference_prior_gives_statsmodels_intervals(auto, n):
    data, formula = auto.sample(n, random_state=0), "mpg ~ horsepower + weight + year"
    posterior, oracle = bl.bayes(formula, data, priors="reference"), smf.ols(formula, data).fit()
    assert_allclose(posterior.interval(), oracle.conf_int(), rtol=1e-8)
    bounds = oracle.get_prediction(auto[:5]).summary_frame().iloc[:, 2:]
    assert_allclose(posterior.predict(auto[:5]).iloc[:, 1:5], bounds, rtol=1e-8)
    assert_allclose(
        posterior.prob("year > 0"), stats.t.cdf(oracle.tvalues["year"], n - 4), rtol=1e-8
    )
    sigma = np.sqrt(oracle.ssr / stats.chi2.ppf([0.975, 0.025], n - 4))
    assert_allclose(posterior.noise_table().loc["sigma", ["lower", "upper"]], sigma, rtol=1e-8)
    assert np.isnan(posterior.log_evidence)
    assert posterior.coef.isna().all() == (n == 5) and posterior.sd.isna().all() == (n <= 6)
    if n > 6:
        assert_allclose(posterior.cov, oracle.cov_params() * (n - 4) / (n - 6), rtol=1e-8)
    else:
        assert any("do not exist" in note for note in posterior.notes)


def test_a_billion_counted_rows_give_least_squares(eight):
    posterior, fit = (f("y ~ x", eight, counts=eight.w * 10**8) for f in (bl.bayes, bl.ols))
    assert_allclose(
        [*posterior.sd, posterior.sigma, posterior.r2], [*fit.se, fit.sigma, fit.r2], rtol=1e-7
    )


def test_posteriordb(reference):
    folder = reference / "posteriordb"
    cases = json.loads((folder / "reference.json").read_text())
    families = {"normal": bl.Normal, "half_normal": bl.HalfNormal, "half_cauchy": bl.HalfCauchy}
    families["half_student_t"] = bl.HalfStudentT

    def prior(spec):
        if spec == "flat":
            return bl.Flat()
        [(family, values)] = spec.items()
        return families[family](*np.atleast_1d(values))

    assert len(cases) == 34
    for name, case in cases.items():
        spec, expected = case["prior_spec"], pd.DataFrame(case["params"]).T
        priors = {"*": prior(spec["coef"])}
        if "Intercept" in expected.index:
            priors["Intercept"] = prior(spec.get("intercept", "flat"))
        posterior = bl.bayes(
            case["formula"], folder / f"{name}.csv", priors=priors, sigma=prior(spec["sigma"])
        )
        sigma = posterior.noise_table().loc["sigma"]
        ours = pd.DataFrame({"mean": posterior.coef, "sd": posterior.sd})
        ours.loc["sigma"] = sigma.value, sigma.sd
        assert list(ours.index) == list(expected.index), name
        assert (np.abs(ours["mean"] - expected["mean"]) < 0.05 * expected.sd).all(), name
        assert_allclose(ours.sd, expected.sd, rtol=0.04, err_msg=name)


@pytest.mark.parametrize("terms", ["wt + hp", "0 + wt", "0 + C(cyl) + wt"])
def test_draws_agree_with_the_exact_summaries(mtcars, terms):
    posterior = bl.bayes(
        f"mpg ~ {terms}", mtcars, priors={"wt": bl.Normal(-1, 1)}, draws=25_000, seed=3
    )
    draws, r2 = posterior.draws, posterior.r2_draws
    assert (np.abs(draws.mean() - posterior.coef) < 4 * posterior.sd / len(draws) ** 0.5).all()
    assert_allclose(draws.cov(), posterior.cov, rtol=0.04, atol=1e-4)
    assert posterior.r2 == pytest.approx(r2.mean(), abs=4 * r2.std() / len(r2) ** 0.5)


@pytest.mark.parametrize(("width", "slope"), [(1, 0.12), (8, 0.2), (3, 2)])
def test_the_interval_for_r2_is_that_of_the_noncentral_f(width, slope):
    random, n = np.random.default_rng(0), 1000
    X = random.normal(size=(n, width))
    y = slope * X[:, 0] + random.normal(size=n)
    f = bl.ols(X, y).f
    signal = [
        optimize.brentq(lambda s, p=p: stats.ncf.cdf(f, width, n - width - 1, s) - p, 0, 1e4)
        for p in (0.975, 0.025)
    ]
    ends = np.divide(signal, np.add(signal, n - 1))
    found = bl.bayes(X, y, priors="reference", draws=10_000).noise_table().loc["r2"]
    assert_allclose([found.lower, found.upper], ends, atol=0.06 * np.ptp(ends))


def test_r2_is_the_same_whether_effects_are_absorbed_or_written(mtcars):
    each = ("mpg ~ wt + C(carb)", "mpg ~ wt | carb")
    data = mtcars[mtcars.carb < 5]
    found = (bl.bayes(f, data, priors="reference", draws=10_000).noise_table() for f in each)
    assert_allclose(*(table.loc["r2"] for table in found), atol=0.005)


def test_seeds_repeat(eight):
    one, same, other = (bl.bayes("y ~ x", eight, seed=seed).draws for seed in (1, 1, 2))
    assert one.equals(same) and not one.equals(other) and one.shape == (4000, 2)


def test_simulation_based_calibration():
    random = np.random.default_rng(0)
    X, ranks = random.normal(size=(6, 2)), []
    priors = {"*": bl.Normal(1, 2), "Intercept": bl.Normal(1, 2)}
    for seed in range(300):
        coef, sigma = random.normal(1, 2, 3), abs(random.normal())
        y = coef[0] + X @ coef[1:] + sigma * random.normal(size=6)
        posterior = bl.bayes(X, y, priors=priors, sigma=bl.HalfNormal(1), draws=100, seed=seed)
        below = [*(posterior.draws < coef).mean(), (posterior.sigma_draws < sigma).mean()]
        ranks.append([*below, posterior.prob(f"x1 < {coef[1]}")])
    assert stats.kstest(ranks, "uniform").pvalue.min() > 0.005


@given(st.integers(0, 2**32 - 1))
def test_the_default_follows_any_recoding(seed):
    random = np.random.default_rng(seed)
    X, y, weights = random.normal(size=(12, 3)), random.normal(size=12), random.uniform(1, 3, 12)
    recoded = X @ random.normal(size=(3, 3)) + random.normal(0, 1000, 3)
    plain = bl.bayes(X, y, weights=weights)
    moved = bl.bayes(recoded, 1e6 * y + 1e9, weights=50 * weights)
    assert_allclose(
        (moved.predict(recoded).iloc[:, :5] - 1e9) / 1e6, plain.predict(X).iloc[:, :5], atol=1e-7
    )
    assert moved.r2 == pytest.approx(plain.r2, rel=1e-7)


@pytest.mark.parametrize("preset", ["weak", "independent"])
def test_a_factor_in_place_of_the_intercept_has_the_same_posterior(eight, preset):
    data = eight.assign(y=eight.y + 1000)
    cells, plain = (bl.bayes(f"y ~ {terms}", data, priors=preset) for terms in ("0 + g", "g"))
    assert_allclose(cells.coef, [1004, 1006, 1008.5, 1013.5], atol=0.3)
    assert_allclose(cells.predict(data).iloc[:, :5], plain.predict(data).iloc[:, :5], rtol=1e-12)
    assert cells.log_evidence == pytest.approx(plain.log_evidence)


def test_aliased_columns_are_dropped_as_by_least_squares(eight):
    posterior = bl.bayes("y ~ x + z + s", eight.assign(s=eight.x + eight.z))
    assert_allclose(posterior.table()[:3], bl.bayes("y ~ x + z", eight).table())
    assert posterior.table().loc["s"].isna().all() and posterior.draws.s.isna().all()
    with pytest.warns(bl.BayeslinWarning, match="not estimable"):
        assert posterior.predict({"x": [1], "z": [1], "s": [10]}).value.isna().all()


@pytest.mark.parametrize("engine", ["exact", "pymc"])
@pytest.mark.parametrize("slope", [0.3, 0])
def test_a_perfect_fit_is_a_point_mass(eight, engine, slope):
    with pytest.warns(bl.BayeslinWarning, match="point mass"):
        posterior = bl.bayes("y ~ x", eight.assign(y=0.1 + slope * eight.x), engine=engine)
    assert_allclose([posterior.coef, *posterior.interval().T.to_numpy()], [[0.1, slope]] * 3)
    assert posterior.sigma == 0 and not posterior.sd.any() and np.isnan(posterior.log_evidence)
    assert posterior.prob("x > 0") == (slope > 0) and "point mass" in str(posterior)


def test_with_few_rows_the_default_regularises(eight):
    posterior = bl.bayes("y ~ x + z + w", eight[:3])
    assert '"independent"' in posterior.notes[0]
    assert posterior.table().equals(
        bl.bayes("y ~ x + z + w", eight[:3], priors="independent").table()
    )


def test_a_coefficient_wins_over_its_term_and_that_over_the_rest(eight):
    priors = {"g[T.b]": bl.Normal(1, 1e-9), "*": bl.Normal(3, 1e-9), "g": bl.Normal(2, 1e-9)}
    assert_allclose(bl.bayes("y ~ g + x", eight, priors=priors).coef[1:], [1, 2, 2, 3])


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (3, {"priors": "reference"}, "improper.*too little information"),
        (4, {"priors": "reference", "sigma": bl.Flat()}, "improper"),
        (8, {"priors": bl.Flat()}, "improper: the data cannot tell s"),
        (8, {"priors": {"xx": bl.Flat()}}, "Did you mean 'x'"),
        (8, {"priors": {"x": 3}}, "not a prior"),
        (8, {"sigma": bl.Normal(0, 1)}, "not a prior for σ"),
        (8, {"priors": bl.Laplace(0, 1), "engine": "exact"}, 'engine="pymc"'),
        (8, {"draws": 0}, "draws must be"),
    ],
)
def test_errors_say_why(eight, rows, options, message):
    with pytest.raises(bl.BayeslinError, match=message):
        bl.bayes("y ~ x + z + s", eight.assign(s=eight.x + eight.z)[:rows], **options)


def test_priors_check_their_numbers():
    for make in (
        lambda: bl.Normal(0, 0),
        lambda: bl.HalfNormal(-1),
        lambda: bl.Flat(lower=1, upper=0),
    ):
        with pytest.raises(bl.BayeslinError):
            make()


def test_a_negative_column_without_an_intercept():
    X, y = -np.arange(1.0, 9)[:, None], np.array([3.0, 5, 4, 8, 9, 8, 13, 14])
    options = {"intercept": False, "sigma": bl.HalfNormal(2)}
    for column, mean in ((X, -1.0), (np.full((8, 1), -2.0), -3.0)):
        posterior = bl.bayes(column, y, priors=bl.Normal(mean, 0.5), **options)
        oracle = brute_force(column, y, np.array([mean]), np.eye(1) / 4, stats.halfnorm(scale=2))
        assert_matches(posterior, oracle)


def test_sigma_is_found_where_rounding_swamps_its_density():
    data = {"y": [3.0, 5, 4, 8, 9, 8, 13, 14], "x": np.arange(8.0)}
    posterior = bl.bayes("y ~ x", data, counts=np.full(8, 1e15))
    assert_allclose(posterior.sigma**2, bl.ols("y ~ x", data).mse, rtol=1e-6)


def test_an_overruled_prior_costs_evidence_and_nothing_else():
    data = {"y": [3.0, 5, 4, 8, 9, 8, 13, 14], "x": np.arange(8.0)}
    far, near = (
        bl.bayes("y ~ x", data, priors=bl.Normal(mean, 1e12), sigma=bl.HalfNormal(1))
        for mean in (1e21, 0)
    )
    assert_allclose(far.sigma, near.sigma, rtol=1e-6)
    assert_allclose(far.log_evidence, -0.5e18, rtol=1e-12)


def test_a_pinned_intercept_beside_aliased_columns_with_wide_priors():
    x, y = np.arange(1.0, 9), [3.0, 5, 4, 8, 9, 8, 13, 14]
    pin, sigma = {"Intercept": bl.Normal(1, 1e-12)}, bl.HalfNormal(2)
    twice = bl.bayes(np.c_[x, 2 * x], y, priors=pin | {"*": bl.Normal(0, 1e6)}, sigma=sigma)
    once = bl.bayes(x[:, None], y, priors=pin | {"*": bl.Normal(0, 5**0.5 * 1e6)}, sigma=sigma)
    assert_allclose(twice.log_evidence, once.log_evidence, rtol=1e-9)


@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ 1", {}), ("y ~ 1", {"priors": "jzs"}), ("y ~ 1", {"se": "HC3"}), ("y ~ (1 | g)", {})],
)
def test_a_mean_alone_has_an_r_squared_of_zero_with_no_interval(formula, options):
    data = pd.DataFrame({"y": np.random.default_rng(0).normal(size=30), "g": np.arange(30) % 5})
    table = (posterior := bl.bayes(formula, data, **options)).noise_table()
    assert table.loc[["r2", "fvu"], "value"].tolist() == [0, 1]
    assert table.loc[["r2", "fvu"], ["sd", "lower", "upper"]].isna().all(axis=None)
    assert not posterior.r2_draws.any()


@pytest.mark.parametrize("formula", ["y ~ 0 + x", "y ~ 1 | g"])
def test_one_slope_or_absorbed_effects_keep_the_interval_for_r_squared(formula):
    data = pd.DataFrame({"x": np.arange(30) % 5, "g": np.arange(30) % 5})
    data["y"] = data.x + np.random.default_rng(0).normal(size=30)
    value, _, lower, upper = bl.bayes(formula, data).noise_table().loc["r2"]
    assert 0 < lower < value < upper < 1


def test_r2_lies_in_its_interval_when_a_prior_holds_sigma_down(auto):
    posterior = bl.bayes("mpg ~ weight", auto, sigma=bl.HalfNormal(0.1), seed=0)
    assert posterior.r2 == pytest.approx(bl.ols("mpg ~ weight", auto).r2)
    assert posterior.r2_draws.mean() == pytest.approx(posterior.r2)
