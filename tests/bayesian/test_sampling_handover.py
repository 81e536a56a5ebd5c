import numpy as np
import pymc as pm
import pytest

from bayeslin.bayesian import handover
from bayeslin.bayesian.exact.posterior import Exact
from bayeslin.bayesian.priors import Horseshoe, Laplace
from tests.bayesian.sampling_tools import USUAL, build


def test_pm_sample_gives_the_same_posterior(auto):
    model, rows = build("mpg ~ I(year + 1e9) + weight + I(2 * weight)", auto)
    with handover.to_pymc(model, rows):
        pm.Deterministic("per_tonne", pm.modelcontext(None)["coef"][2] * 2205)
        tree = pm.sample(1000, tune=300, chains=2, random_seed=0, quiet=True)
    exact, coef = Exact(model, USUAL), tree.posterior["coef"]
    assert list(coef["term"]) == list(model.names[:3])
    assert np.abs((coef.mean(["chain", "draw"]) - exact.coef[:3]) / exact.se[:3]).max() < 0.1
    np.testing.assert_allclose(coef.std(["chain", "draw"]), exact.se[:3], rtol=0.1)
    assert float(tree.posterior["sigma"].mean()) == pytest.approx(exact.sigma, abs=0.015)
    np.testing.assert_allclose(tree.observed_data["y"], auto.mpg)


@pytest.mark.parametrize(
    "options",
    [
        {"priors": {"wt": Laplace(0, 1, upper=0), "*": Horseshoe()}},
        {"noise": "student", "scale": "~ wt"},
    ],
)
def test_the_observed_response_has_the_engines_likelihood(mtcars, monkeypatch, options):
    model, rows = build(
        "mpg ~ wt + hp + offset(am)", mtcars, weights="drat", counts="carb", **options
    )
    observed = handover.to_pymc(model, rows)
    monkeypatch.setattr(handover, "MOST_OBSERVED_CELLS", 0)
    potential = handover.to_pymc(model, rows)
    assert ("y" in observed.named_vars, "y" in potential.named_vars) == (True, False)
    first, second = (built.compile_logp(mode="FAST_COMPILE") for built in (observed, potential))
    shapes = {
        observed.rvs_to_values[v].name: v.shape.eval(mode="FAST_COMPILE") for v in observed.free_RVs
    }
    random = np.random.default_rng(0)
    points = [{k: random.normal(size=s) for k, s in shapes.items()} for _ in range(4)]
    assert np.ptp([first(point) - second(point) for point in points]) < 1e-8
