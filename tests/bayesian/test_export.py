import arviz as az
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

from bayeslin.bayesian import export
from bayeslin.bayesian.draws import Sampling
from bayeslin.bayesian.exact.posterior import Exact
from bayeslin.bayesian.export import to_arviz
from bayeslin.bayesian.mcmc.posterior import sample_posterior
from bayeslin.bayesian.priors import Flat, HalfNormal, Horseshoe, Normal
from bayeslin.errors import BayeslinError
from tests.bayesian.sampling_tools import build, linear

matplotlib.use("Agg")
SAMPLING = Sampling(500, 2, 0)


def fit(engine, *arguments, **options):
    model, rows = build(*arguments, **options)
    exact = engine == "exact"
    return Exact(model, SAMPLING) if exact else sample_posterior(model, SAMPLING, rows), rows


@pytest.mark.parametrize("engine", ["exact", "pymc"])
def test_arviz_works_on_the_tree(auto, engine):
    posterior, rows = fit(engine, "mpg ~ I(weight / year) + horsepower + I(2 * horsepower)", auto)
    tree = to_arviz(posterior, rows, log_likelihood=True, predictive=True, prior=True)
    assert ("sample_stats" in tree.children) == (engine == "pymc")
    summary = az.summary(tree, round_to="none")
    terms = [f"coef[{name}]" for name in posterior.model.names[:3]]
    assert list(summary.index) == [*terms, "sigma", "r2"]
    assert np.abs((summary["mean"][:3] - posterior.coef[:3]) / posterior.se[:3]).max() < 0.15
    assert az.loo(tree).elpd == pytest.approx(posterior.loo(rows).elpd, abs=0.4)
    worse = to_arviz(*fit(engine, "mpg ~ year", auto), log_likelihood=True)
    assert list(az.compare({"worse": worse, "better": tree}).index) == ["better", "worse"]
    assert az.psense_summary(tree)["prior"].astype(float).max() < 0.05
    for plot in (az.plot_trace, az.plot_forest, az.plot_ppc_dist):
        assert any(axes.has_data() for axes in plot(tree).viz["figure"].item().axes)
    plt.close("all")


@pytest.mark.parametrize("engine", ["exact", "pymc"])
@pytest.mark.parametrize(
    ("formula", "priors", "sigma"),
    [
        ("y ~ x0", {"*": Flat(), "Intercept": Flat()}, Flat()),
        ("I(0 * y) ~ x0 + x1", {"*": Normal(1, 1), "Intercept": Normal(1, 1)}, HalfNormal(1)),
    ],
    ids=["flat priors", "undefined r2"],
)
def test_sensitivity_at_the_edges(engine, formula, priors, sigma):
    data = linear(30 if sigma == Flat() else 3, [1, 1])
    tree = to_arviz(*fit(engine, formula, data, priors, sigma), log_likelihood=True)
    assert ("r2" in az.summary(tree).index) == (sigma == Flat())
    assert (az.psense(tree, group="likelihood")["coef"] > 0).all()
    if sigma == Flat():
        assert not tree.log_prior.to_dataset().to_dataarray().any()
        with pytest.warns(UserWarning):  # as docs/pymc.md says
            np.testing.assert_allclose(az.psense(tree, group="prior")["coef"], 0, atol=1e-4)
    else:
        assert az.psense_summary(tree)["prior"].astype(float).max() > 0.01


def test_rows_are_repeated_by_count_and_keep_offset_and_weight(eight):
    posterior, rows = fit("exact", "y ~ x + offset(z)", eight, counts="w", weights="z")
    tree = to_arviz(posterior, rows, log_likelihood=True, predictive=True)
    long, coef = eight.loc[eight.index.repeat(eight.w)], tree.posterior["coef"].values
    mean = coef[..., :1] + coef[..., 1:] * long.x.values + long.z.values
    sd = tree.posterior["sigma"].values[..., None] / long.z.values**0.5
    np.testing.assert_allclose(tree.observed_data["y"], long.y)
    np.testing.assert_allclose(tree.log_likelihood["y"], stats.norm.logpdf(long.y, mean, sd))
    noise = ((tree.posterior_predictive["y"].values - mean) / sd).reshape(-1, 15)
    np.testing.assert_allclose(noise.T @ noise / len(noise), np.eye(15), atol=0.15)


@pytest.mark.parametrize(
    ("options", "extra"),
    [
        ({"noise": "student", "scale": "~ x0"}, {"nu", "noise_scale"}),
        ({"priors": Horseshoe()}, {"tau", "slab", "local"}),
    ],
)
def test_further_parameters_are_exported(options, extra):
    tree = to_arviz(*fit("pymc", "y ~ .", linear(60, [1, 0]), **options), log_likelihood=True)
    assert set(tree.posterior) == {"coef", "sigma", "r2"} | extra
    assert set(tree.log_prior) == {"coef", "sigma"} | extra - {"local"}
    assert np.isfinite(az.psense_summary(tree)["prior"].astype(float)).all()


def test_groups_by_row_come_only_on_request(eight, monkeypatch):
    posterior, rows = fit("exact", "y ~ x", eight)
    assert set(to_arviz(posterior, rows).children) == {"posterior", "log_prior", "observed_data"}
    assert set(to_arviz(posterior, None).children) == {"posterior", "log_prior"}
    with pytest.raises(BayeslinError, match="no rows"):
        to_arviz(posterior, None, predictive=True)
    monkeypatch.setattr(export, "MOST_CELLS", 7999)
    with pytest.raises(BayeslinError, match="limit of 7,999"):
        to_arviz(posterior, rows, log_likelihood=True)
