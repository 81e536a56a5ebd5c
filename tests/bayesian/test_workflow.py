"""Draws of predictions, shortest intervals, priors alone, and one study carried into the next."""

import numpy as np
import pytest
from scipy import stats

import bayeslin as bl


@pytest.mark.parametrize(("kind", "ends"), [("mean", "mean_"), ("observation", "")])
@pytest.mark.parametrize("formula", ["mpg ~ wt", "mpg ~ wt + (1 | carb)"])
def test_draws_of_predictions_have_the_predicted_intervals(mtcars, formula, kind, ends):
    post, new = bl.bayes(formula, mtcars, draws=5000, seed=0), mtcars.head(3)
    found = np.quantile(post.predict_draws(new, kind), [0.1, 0.9], axis=0).T
    expected = post.predict(new, 0.8)[[f"{ends}lower", f"{ends}upper"]]
    np.testing.assert_allclose(found, expected, atol=0.1)


def test_the_hdi_is_the_shortest_interval_of_skewed_draws(mtcars):
    post = bl.bayes("mpg ~ wt + qsec + drat", mtcars, priors={"drat": bl.Laplace(0, 0.7)})
    draws = np.sort(post.draws["drat"])
    lower, upper = post.interval(0.9, kind="hdi").loc["drat"]
    assert ((draws >= lower) & (draws <= upper)).mean() == pytest.approx(0.9, abs=0.002)
    assert upper - lower <= np.ptp(post.interval(0.9).loc["drat"])


def test_the_priors_alone_ignore_the_response(mtcars, tmp_path):
    priors = {"wt": bl.Normal(-3, 2), "hp": bl.Laplace(0, 0.1)}
    sigma = bl.HalfNormal(4)
    prior = bl.bayes("mpg ~ wt + hp", mtcars, priors=priors, sigma=sigma, prior_only=True)
    assert stats.kstest(prior.draws["wt"], stats.norm(-3, 2).cdf).pvalue > 0.01
    assert stats.kstest(prior.draws["hp"], stats.laplace(0, 0.1).cdf).pvalue > 0.01
    assert stats.kstest(prior.sigma_draws, stats.halfnorm(0, 4).cdf).pvalue > 0.01
    bl.save(prior, tmp_path / "prior")
    assert bl.load(tmp_path / "prior").coef.equals(prior.coef)
    with pytest.raises(bl.BayeslinError, match="prior"):
        prior.loo()


def test_two_studies_in_turn_are_as_one(auto):
    formula, (first, second) = "mpg ~ weight + horsepower + year", (auto[::2], auto[1::2])
    carried = bl.bayes(formula, second, priors=bl.bayes(formula, first))
    whole = bl.bayes(formula, auto)
    assert (abs(carried.coef - whole.coef) < 0.2 * whole.sd).all()
    np.testing.assert_allclose(carried.cov, whole.cov, rtol=0.15)


@pytest.mark.parametrize(
    ("kind", "options"),
    [("means", {}), ("fit", {"by": "cyl"}), ("prior_predictive", {}), ("prior", {})],
)
def test_plots_name_what_they_show(mtcars, kind, options):
    from matplotlib.text import Text

    figure = bl.bayes("mpg ~ wt * C(cyl)", mtcars).plot(kind, **options)
    words = {"means": "cyl", "fit": "cyl = 8", "prior_predictive": "mpg", "prior": "σ"}[kind]
    assert any(words in text.get_text() for text in figure.findobj(Text))
