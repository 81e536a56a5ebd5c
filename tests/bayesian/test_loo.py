"""Leave-one-out against refits by plain linear algebra, with the prior held fixed."""

import tracemalloc

import arviz as az
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from scipy.special import logsumexp

from bayeslin.bayesian.draws import Sampling
from bayeslin.bayesian.exact.posterior import Exact
from bayeslin.bayesian.export import to_arviz
from bayeslin.bayesian.mcmc import loo
from bayeslin.bayesian.mcmc.posterior import sample_posterior
from bayeslin.bayesian.priors import HalfCauchy, Normal
from bayeslin.errors import BayeslinError
from tests.bayesian.sampling_tools import USUAL, build, linear


def exact_loo(*arguments, **options):
    model, rows = build(*arguments, **options)
    return Exact(model, USUAL).loo(rows)


def log_evidence(x, y, w):
    """Under coefficients ~ N(0.5, 2²) and σ ~ C⁺(0, 1), up to a constant."""
    sigma = np.exp(np.arange(-25, 20, 0.01))
    left, singular, _ = np.linalg.svd(x * w[:, None] ** 0.5)
    variances = sigma[:, None] ** 2 + 4 * np.pad(singular, (0, len(y) - len(singular))) ** 2
    logs = stats.norm.logpdf((y - x.sum(axis=1) / 2) * w**0.5 @ left, 0, variances**0.5).sum(axis=1)
    return logsumexp(logs + stats.halfcauchy.logpdf(sigma) + np.log(sigma)) + np.log(w).sum() / 2


@pytest.mark.parametrize(
    ("n", "p", "change"),
    [
        (12, 2, None),
        (150, 2, None),
        (4, 2, None),
        (5, 8, None),
        (30, 2, "outlier"),
        (150, 2, "outlier"),
        (12, 2, "leverage 1"),
        (12, 2, "counts"),
    ],
)
def test_exact_loo_equals_refits(n, p, change):
    data = linear(n, np.ones(p), seed=n)
    if change == "outlier":
        data.loc[0, "y"] = 1e4
    if change == "leverage 1":
        data["x1"] = np.eye(n)[0]
    w, c = np.linspace(0.5, 2, n), np.arange(n) % 3 + 1 if change == "counts" else np.ones(n, int)
    priors = dict.fromkeys(["Intercept", "*"], Normal(0.5, 2))
    found = exact_loo("y ~ .", data, priors, HalfCauchy(1), weights=w, counts=c)
    table = (np.column_stack([np.ones(n), data.drop(columns="y")]), data.y.to_numpy(), w)

    def with_copies(row, more):
        return log_evidence(*(v.repeat(c + more * (np.arange(n) == row), axis=0) for v in table))

    whole, checked = with_copies(0, 0), range(n if n <= 12 else 3)
    refits = [whole - with_copies(row, -1) for row in checked]
    np.testing.assert_allclose(found.pointwise[checked], refits, atol=1e-6)
    assert found.pareto_k is None
    if n <= 12:
        assert found.elpd == pytest.approx(c @ refits)
        assert found.se == pytest.approx(np.repeat(refits, c).std(ddof=1) * c.sum() ** 0.5)
        within = [with_copies(row, 1) - whole for row in checked]
        effective = c @ within - c @ refits if n > p else np.nan
        assert found.p == pytest.approx(effective, abs=1e-5, nan_ok=True)


@pytest.mark.parametrize(("n", "outlier"), [(4, 0), (50, 1e9), (70_000, 3000)])
def test_reference_prior_gives_students_t(n, outlier):
    data = linear(n, [1])
    data.loc[n - 1, "y"] += outlier
    found = exact_loo("y ~ x0", data, "reference")
    for row in (0, n - 1):
        fit = smf.ols("y ~ x0", data.drop(row)).fit()
        new = fit.get_prediction(data.loc[[row]])
        expected = stats.t.logpdf(data.y[row], fit.df_resid, new.predicted_mean, new.se_obs)
        assert found.pointwise[row] == pytest.approx(expected[0], rel=1e-6)


def test_what_cannot_be_predicted_is_nan_or_refused(eight):
    found = exact_loo("y ~ g", eight[1:], "reference")
    assert np.isnan(found.pointwise).tolist() == [True] + [False] * 6
    assert "undefined: for 1 row" in str(found)
    assert np.isnan(exact_loo("y ~ x", eight[:3], "reference").pointwise).all()
    with pytest.raises(BayeslinError, match="perfect"):
        exact_loo("I(2 * x) ~ x", eight)


def test_a_factor_of_many_levels_is_never_expanded():
    random = np.random.default_rng(0)
    data = pd.DataFrame({"g": random.integers(300, size=60_000), "y": random.normal(size=60_000)})
    model, rows = build("y ~ C(g)", data)
    tracemalloc.start()
    found = Exact(model, USUAL).loo(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.p == pytest.approx(300, rel=0.02)
    assert peak < 60_000 * 300 * 8 / 4


def test_psis_equals_arviz_with_or_without_smoothing_even_weights(monkeypatch):
    model, rows = build("y ~ x0", linear(100, [1]), noise="student", counts=np.arange(100) % 2 + 1)
    posterior = sample_posterior(model, Sampling(500, 2, 0), rows)
    found, counts = posterior.loo(rows), np.arange(100) % 2 + 1
    known = az.loo(to_arviz(posterior, rows, log_likelihood=True), pointwise=True, reff=1.0)
    np.testing.assert_allclose([found.elpd, found.se, found.p], [known.elpd, known.se, known.p])
    np.testing.assert_allclose(found.pareto_k.repeat(counts), known.pareto_k, atol=1e-8)
    assert found.troubles() == []
    monkeypatch.setattr(loo, "SMOOTH_ALL_UP_TO", 0)
    quick = posterior.loo(rows)
    assert np.isnan(quick.pareto_k).sum() > 80
    np.testing.assert_allclose(quick.pointwise, found.pointwise, atol=1e-3)


def test_psis_reports_an_influential_row():
    data = linear(30, [1])
    data.loc[0, "y"] = 100
    model, rows = build("y ~ x0", data, Normal(0, 5, lower=-9))
    found = sample_posterior(model, Sampling(500, 2, 0), rows).loo(rows)
    assert "Pareto k is above 0.7 for 1 row" in found.troubles()[0]
