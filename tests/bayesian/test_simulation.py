import numpy as np
import pytest
from scipy import stats

from bayeslin.bayesian.priors import (
    Cauchy,
    Flat,
    HalfNormal,
    HalfStudentT,
    Horseshoe,
    Laplace,
    Normal,
    StudentT,
)
from bayeslin.bayesian.simulation import prior_coefficients, prior_draws, replicate
from bayeslin.errors import BayeslinError
from tests.bayesian.sampling_tools import USUAL, build


def assert_follows(draws, known):
    assert stats.kstest(draws, known).pvalue > 0.001


@pytest.mark.parametrize(
    ("prior", "known"),
    [
        (Normal(1, 2), stats.norm(1, 2)),
        (Normal(0, 1, lower=50), stats.truncnorm(50, np.inf)),
        (StudentT(3, 1, 2), stats.t(3, 1, 2)),
        (Cauchy(0, 2, lower=0), stats.halfcauchy(0, 2)),
        (Laplace(0, 2, lower=100), stats.expon(100, 2)),
        (Flat(lower=1, upper=4), stats.uniform(1, 3)),
    ],
)
def test_a_stated_prior_is_drawn_from(eight, prior, known):
    model, _ = build("y ~ x + z", eight, {"x": prior}, HalfStudentT(4, 2))
    draws = prior_draws(model, USUAL)
    assert_follows(draws.coefficients(model)[:, 1], known.cdf)
    assert_follows(draws.sigma, lambda sigma: 2 * stats.t.cdf(sigma / 2, 4) - 1)
    np.testing.assert_allclose(prior_coefficients(model, USUAL), draws.coefficients(model), 1e-7)


def test_the_default_prior_and_the_noise_priors(eight):
    model, _ = build("y ~ x", eight, noise="student", scale="~ z")
    draws, sd = prior_draws(model, USUAL), eight.y.std()
    intercept, slope = draws.coefficients(model).T
    assert_follows(slope, stats.norm(0, 2.5 * sd / eight.x.std()).cdf)
    assert_follows(intercept + slope * eight.x.mean(), stats.norm(eight.y.mean(), 2.5 * sd).cdf)
    assert_follows(draws.sigma, stats.expon(0, sd).cdf)
    assert_follows(draws.nu, stats.gamma(2, 2, 10).cdf)
    assert_follows(draws.gamma[:, 0] * eight.z.std(), stats.norm.cdf)


def test_the_horseshoe_is_drawn_as_defined(eight):
    model, _ = build("y ~ x + z + w", eight, Horseshoe(slab_scale=0.1), HalfNormal(3))
    normal = stats.norm.rvs(size=(2, 9000), random_state=1)
    cauchy = stats.cauchy.rvs(size=(2, 9000), random_state=2)
    raw = (cauchy.prod(axis=0) * 0.5 * 3 * normal[0] / 8**0.5) ** 2
    slab = stats.invgamma(2, scale=2 * (0.1 * eight.y.std()) ** 2).rvs(9000, random_state=3)
    slope = prior_draws(model, USUAL).coefficients(model)[:, 1] * eight.x.std()
    assert_follows(np.abs(slope), np.abs(normal[1]) * np.sqrt(raw * slab / (raw + slab)))


@pytest.mark.parametrize(
    ("options", "named", "flat"),
    [
        ({"priors": "reference"}, r"the coefficients \(flat\) and σ", [True, True, True]),
        ({"priors": {"x": Flat(lower=0)}}, r"x \(flat\) is", [True, True, False]),
        ({"sigma": Flat()}, r"σ \(flat\)", [False, False, False]),
    ],
)
def test_an_improper_prior_is_named(eight, options, named, flat):
    model, _ = build("y ~ x + z", eight, **options)
    with pytest.raises(BayeslinError, match=named):
        prior_draws(model, USUAL)
    assert np.isnan(prior_coefficients(model, USUAL)[0]).tolist() == flat


def test_replicates_have_the_models_mean_scale_and_tails(eight):
    model, rows = build("y ~ x + offset(z)", eight, noise="student", scale="~ z", weights="w")
    draws, (block,) = prior_draws(model, USUAL), rows.map(lambda block: block, model.basis.shift)
    found = replicate(model, draws, block, np.random.default_rng(0))
    mean = draws.coefficients(model) @ [np.ones(8), eight.x] + eight.z.values
    scale = draws.sigma[:, None] * np.exp(draws.gamma * (eight.z - eight.z.mean()).values)
    z = (found - mean) / scale * eight.w.values**0.5
    assert_follows(stats.t.cdf(z, draws.nu[:, None]).ravel(), stats.uniform.cdf)
