"""The model that `to_pymc` returns, against SciPy, the exact engine and the whitened model."""

import warnings

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats
from scipy.spatial.distance import squareform

import bayeslin as bl
from bayeslin.bayesian.dependent.sampler import Density
from bayeslin.bayesian.export import coordinates
from bayeslin.bayesian.mcmc import pymc_model, whitened_model
from bayeslin.bayesian.mcmc.whitening import Whitening
from bayeslin.bayesian.simulation import prior_draws
from bayeslin.design.rows import Rows
from tests.bayesian.sampling_tools import USUAL, build
from tests.least_squares.test_mixed import crossed


def to_pymc(model, rows):
    return pymc_model.regression(model, rows, coordinates(model), None)


ROLES = {"weights": "drat", "counts": "carb"}
BOUNDED = {
    "Intercept": bl.Normal(30, 9, lower=0),
    "wt": bl.Laplace(0, 2, upper=-1),
    "hp": bl.StudentT(3, 0, 0.1, lower=-1, upper=0),
    "qsec": bl.Cauchy(0, 1, lower=0.1),
    "am": bl.Flat(lower=0, upper=4),
}
SHOES = {"wt": bl.Horseshoe(slab_df=6), "hp": bl.Laplace(0, 1, upper=0), "*": bl.Horseshoe()}
KINDS = {
    "weak": ("mpg ~ wt + hp + offset(am)", ROLES),
    "reference": ("mpg ~ wt + hp", {"priors": "reference"}),
    "independent, aliased": ("mpg ~ wt + I(2 * wt)", {"priors": "independent", "sigma": bl.Flat()}),
    "dropped column": ("mpg ~ wt + I(2 * wt) + hp", {"sigma": bl.HalfCauchy(2)}),
    "no intercept": ("mpg ~ 0 + wt + hp", {"sigma": bl.HalfStudentT(4, 2)}),
    "levels for an intercept": ("mpg ~ 0 + C(cyl) + wt", {"priors": {"wt": bl.Normal(-3, 1)}}),
    "flat in part": (
        "mpg ~ wt + hp + qsec",
        {"priors": {"Intercept": bl.Flat(), "wt": bl.Flat(upper=-3), "hp": bl.Flat(lower=-0.02)}},
    ),
    "heavy tails": (
        "mpg ~ wt + hp + I(wt + hp)",
        {"priors": {"wt": bl.Cauchy(-1, 2), "hp": bl.StudentT(4, 0, 1), "*": bl.Laplace(0, 0.1)}},
    ),
    "bounds": ("mpg ~ wt + hp + qsec + am", {"priors": BOUNDED, "sigma": bl.HalfNormal(3)}),
    "horseshoes": ("mpg ~ wt + hp + qsec + am", {"priors": SHOES}),
    "noise": ("mpg ~ wt + offset(am)", {"noise": "student", "scale": "~ hp", **ROLES}),
}


@pytest.fixture
def interpreted():
    """Interpreting these small graphs takes far less time than compiling them."""
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


def log_density(built):
    """As a function of the variables themselves, by name, with no transform."""
    for variable in built.free_RVs:
        built.rvs_to_values[variable] = variable.type(name=variable.name)
        built.rvs_to_transforms[variable] = None
    return pytensor.function(built.value_vars, built.logp())


def log_volume(function, point):
    """The log-determinant of the Jacobian, by central differences."""
    steps = 1e-5 * np.eye(len(point))
    return np.linalg.slogdet([(function(point + h) - function(point - h)) / 2e-5 for h in steps])[1]


def whitened(whitening):
    """The engine's log-density and parameters, as functions of one vector."""
    model, numbers = whitening.model, whitening.numbers
    with pm.Model() as built:
        data = {name: pt.as_tensor(np.asarray(values)) for name, values in numbers.items()}
        found = whitened_model.parameters(data, lambda sigma: model.sigma.log_density(sigma, pt))
        whitened_model.likelihood(data, found)
    origin, matrix = whitening.phi_map
    named = {name: found[name] for name in ("sigma", "nu", "tau", "slab", "local") if name in found}
    named["coef"] = (model.basis.coef + model.coef_map @ (origin + matrix @ found["u"]))[model.kept]
    named |= {"noise_scale": found["gamma"]} if "gamma" in found else {}
    named |= {"mixing": built["mixing"]} if "mixing" in built else {}
    shapes = {built.rvs_to_values[v].name: v.type.shape for v in built.free_RVs}
    edges = np.cumsum([np.prod(shape, dtype=int) for shape in shapes.values()])
    logp, values = (
        pytensor.function(built.value_vars, outputs)
        for outputs in (built.logp(), built.replace_rvs_by_values(list(named.values())))
    )

    def split(point):
        return map(np.reshape, np.split(point, edges[:-1]), shapes.values(), strict=True)

    def parameters(point):
        return dict(zip(named, values(*split(point)), strict=True))

    return lambda point: logp(*split(point)), parameters, edges[-1]


def log_mixing_given_coefficient(prior, mixing, coefficient):
    """The engine also samples the latent scale of a t or Laplace prior, whose law is known."""
    z = abs(coefficient - prior.loc) / prior.scale
    if isinstance(prior, bl.Laplace):
        return stats.geninvgauss.logpdf(mixing, 0.5, z, scale=z / 2)
    df = getattr(prior, "df", 1)
    return stats.gamma.logpdf(mixing, (df + 1) / 2, scale=1 / (1 + z * z / df))


@pytest.mark.parametrize("kind", KINDS)
def test_the_engine_samples_the_same_density(mtcars, interpreted, kind):
    formula, options = KINDS[kind]
    model, rows = build(formula, mtcars, **options)
    textbook = log_density(to_pymc(model, rows))
    fast, parameters, size = whitened(Whitening.of(model, rows))
    mixed = [(j, p) for j, p in model.non_gaussian.items() if getattr(p, "mixing", None)]
    gaps = []
    for point in np.random.default_rng(0).normal(size=(4, size)):
        values = parameters(point)
        pairs = zip(mixed, values.pop("mixing", ()), strict=True)
        latent = sum(log_mixing_given_coefficient(p, g, values["coef"][j]) for (j, p), g in pairs)
        volume = log_volume(lambda at: np.hstack(list(parameters(at).values())), point)
        gaps.append(fast(point) - textbook(**values) - latent - volume)
    assert np.ptp(gaps) < 1e-6


def with_effects_integrated_out(built):
    """The log-density of the other variables, which is exact since it is quadratic in these."""
    built = pm.model.transform.conditioning.remove_value_transforms(built)
    normal = [v for v in built.free_RVs if v.name.startswith(("coef", "standard"))]
    shapes = {v.name: v.shape.eval() for v in normal}
    edges = np.cumsum([shape.prod() for shape in shapes.values()])
    evaluate = built.compile_fn([built.logp(), built.dlogp(normal)], inputs=built.value_vars)

    def at(effects, others):
        parts = map(np.reshape, np.split(effects, edges[:-1]), shapes.values(), strict=True)
        return evaluate(dict(zip(shapes, parts, strict=True)) | others)

    def marginal(others):
        value, slopes = at(np.zeros(edges[-1]), others)
        precision = np.array([slopes - at(step, others)[1] for step in np.eye(edges[-1])])
        peak = value + slopes @ np.linalg.solve(precision, slopes) / 2
        return peak - np.linalg.slogdet(precision)[1] / 2

    return marginal


def dependent(formula, **options):
    with warnings.catch_warnings(action="ignore", category=bl.BayeslinWarning):  # of few draws
        post = bl.bayes(formula, crossed(), weights="w", draws=4, **options)
    inference = post._regression.inference
    density = Density(inference.model, inference.spreads)
    points = density.start + np.random.default_rng(0).normal(0, 0.3, (4, len(density.start)))
    return post.to_pymc(), density, points


def test_the_sampler_of_ar1_noise_has_the_same_density(interpreted):
    built, density, points = dependent("y ~ x", noise="ar1")
    marginal = with_effects_integrated_out(built)
    gaps = [
        density(point)[0] - marginal({"sigma": sigma, "rho": rho}) - np.log(sigma * (1 - rho**2))
        for point, sigma, rho in zip(
            points, np.exp(points[:, 0]), np.tanh(points[:, 1]), strict=True
        )
    ]
    assert np.ptp(gaps) < 1e-6


def test_the_sampler_of_group_effects_has_the_same_density(interpreted):
    formula = "y ~ x + (x + t | a) + (1 | b)"
    built, density, points = dependent(formula, group_sd={"b": bl.HalfNormal(1)})
    spreads, marginal, gaps = density.spreads, with_effects_integrated_out(built), []
    names = ["sigma", *(f"scale {j} | a" for j in range(3)), "scale 0 | b", "lkj 0 | a"]

    def values(point):
        """The last three entries are the spreads of LKJCholeskyCov, which the model leaves out."""
        (x,), sigma = density.parameters(point[None, :-3])[0], np.exp(point[0])
        root = spreads.maps[0] @ spreads.dependence.roots(x)[0]
        root *= (point[-3:] / np.linalg.norm(root, axis=1))[:, None]
        return sigma, *spreads.sds(x[None])[0] * sigma, root[np.tril_indices(3)]

    for point in np.c_[points, np.ones((len(points), 3))]:
        given = dict(zip(names, values(point), strict=True))
        volume = log_volume(lambda at: np.hstack(values(at)), point)
        gaps.append(density(point[:-3])[0] - marginal(given) - volume)
    assert np.ptp(gaps) < 1e-6
    fixed = pm.do(built, given)
    sd, cor, effects, standard = pm.draw(
        [fixed[name] for name in ("sd", "cor", "effects | a", "standard | a")]
    )
    x = density.parameters(point[None, :-3])[0]
    expected = spreads.dependence.reported(x, np.exp(point[:1]))[0]
    np.testing.assert_allclose(np.r_[sd[:3], cor, sd[3]], expected)
    root = np.linalg.lstsq(standard, effects)[0]
    np.testing.assert_allclose(
        root.T @ root, (squareform(cor) + np.eye(3)) * np.outer(*[sd[:3]] * 2)
    )
    assert np.isfinite(built.compile_dlogp()(built.initial_point())).all()


def test_the_density_is_the_one_in_scipy(mtcars, interpreted):
    options = {"noise": "student", "scale": "~ disp", **ROLES}
    formula = "mpg ~ wt + hp + qsec + am + offset(vs)"
    built = to_pymc(*build(formula, mtcars, BOUNDED, bl.HalfNormal(3), **options))
    assert not built.potentials
    coef, rows = np.array([28, -3, -0.02, 0.3, 1]), mtcars.loc[mtcars.index.repeat(mtcars.carb)]
    families = [stats.norm(30, 9), stats.laplace(0, 2), stats.t(3, 0, 0.1), stats.cauchy()]
    expected = stats.halfnorm.logpdf(2, 0, 3) + stats.gamma.logpdf(7, 2, 2, 10) - np.log(4)
    for family, prior, value in zip(families, BOUNDED.values(), coef, strict=False):
        expected += family.logpdf(value) - np.log(family.cdf(prior.upper) - family.cdf(prior.lower))
    mu = coef[0] + rows[["wt", "hp", "qsec", "am"]] @ coef[1:] + rows.vs
    scale = 2 * np.exp(0.002 * (rows.disp - rows.disp.mean())) / rows.drat**0.5
    expected += stats.norm.logpdf(0.002, 0, 1 / rows.disp.std())
    expected += stats.t.logpdf(rows.mpg, 7, mu, scale).sum()
    found = log_density(built)(coef=coef, sigma=2, nu=7, noise_scale=[0.002])
    assert found == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("kind", ["weak", "flat in part", "bounds", "horseshoes"])
def test_the_transform_has_its_inverse_and_its_jacobian(mtcars, interpreted, kind):
    formula, options = KINDS[kind]
    model, rows = build(formula, mtcars, **options)
    built, z, precision = to_pymc(model, rows), pt.dvector(), pt.dvector()
    transform = built.rvs_to_transforms[built["coef"]]
    coef = transform.backward(z, None, precision)
    outputs = (
        coef,
        transform.forward(coef, None, precision),
        transform.log_jac_det(z, None, precision),
    )
    evaluate = pytensor.function([z, precision], outputs, on_unused_input="ignore")
    random, gaps = np.random.default_rng(0), []
    for point in random.normal(size=(3, model.dimension)):
        given = random.lognormal(size=3)
        _, back, claimed = evaluate(point, given)
        np.testing.assert_allclose(back, point, atol=1e-8)
        gaps.append(claimed - log_volume(lambda at, given=given: evaluate(at, given)[0], point))
    assert np.ptp(gaps) < 1e-6


@pytest.mark.parametrize("kind", ["weak", "independent, aliased", "noise"])
def test_many_rows_give_the_same_density_as_a_potential(mtcars, interpreted, monkeypatch, kind):
    formula, options = KINDS[kind]
    model, rows = build(formula, mtcars, **options)
    observed = to_pymc(model, rows)
    monkeypatch.setattr(pymc_model, "MOST_OBSERVED_CELLS", 0)
    if kind != "noise":
        monkeypatch.delattr(Rows, "map")  # so that no row can be read
    potential = to_pymc(model, rows)
    assert ("y" in observed, "y" in potential) == (True, False)
    point = {"coef": model.basis.coef + 0.01, "sigma": 2}
    point |= {"nu": 5, "noise_scale": [0.01]} if kind == "noise" else {}
    assert log_density(potential)(**point) == pytest.approx(log_density(observed)(**point), 1e-10)


def test_a_loaded_model_has_the_same_density(mtcars, interpreted, tmp_path):
    posterior = bl.bayes("mpg ~ wt", mtcars)
    bl.save(posterior, tmp_path / "model")
    first, second = (log_density(p.to_pymc()) for p in (posterior, bl.load(tmp_path / "model")))
    assert first(coef=[37, -5], sigma=3) == pytest.approx(second(coef=[37, -5], sigma=3), 1e-10)


@pytest.mark.parametrize(
    "kind", ["weak", "levels for an intercept", "bounds", "horseshoes", "noise"]
)
def test_prior_draws_agree_with_those_made_without_pymc(mtcars, interpreted, kind):
    formula, options = KINDS[kind]
    model, rows = build(formula, mtcars, **options)
    tree = pm.sample_prior_predictive(300, to_pymc(model, rows), random_seed=0)
    own = prior_draws(model, USUAL)
    found = np.column_stack([tree.prior["coef"][0], tree.prior["sigma"][0]])
    expected = np.column_stack([own.coefficients(model), own.sigma])
    assert stats.ks_2samp(found, expected).pvalue.min() > 0.001
    assert tree.prior_predictive["y"].shape == (1, 300, model.basis.n)


@pytest.mark.filterwarnings("error::pymc.exceptions.ImplicitFreezeWarning")
@pytest.mark.parametrize(
    "options",
    [{}, {"priors": bl.Horseshoe()}, {"noise": "student", "noise_scale": "~ wt"}],
    ids=["weak", "horseshoe", "noise"],
)
def test_predictions_use_the_posteriors_draws_on_any_rows(mtcars, request, options):
    with warnings.catch_warnings(action="ignore", category=bl.BayeslinWarning):  # of few draws
        posterior = bl.bayes("mpg ~ wt + hp", mtcars, draws=150, chains=2, **options)
    request.getfixturevalue("interpreted")
    trace, x = posterior.to_arviz(), np.array([[1, 2.0, 100], [1, 4, 250]])
    with posterior.to_pymc() as built:
        assert {variable.name for variable in built.free_RVs} == set(trace.posterior) - {"r2"}
        old = pm.sample_posterior_predictive(trace, progressbar=False, random_seed=0)
        pm.set_data({"X": x} | ({"Z": x[:, 1:2]} if "Z" in built else {}))
        new = pm.sample_posterior_predictive(
            trace, var_names=["mu", "y"], predictions=True, progressbar=False, random_seed=0
        ).predictions
    means = old.posterior_predictive["y"].median(["chain", "draw"])
    np.testing.assert_allclose(means, posterior.predict(mtcars).iloc[:, 0], atol=1.2)
    np.testing.assert_allclose(new["mu"].values.reshape(-1, 2), posterior.draws @ x.T)
    assert new["y"].shape == (2, 150, 2)


def test_pm_sample_mixes_in_raw_units_with_a_term_added_by_hand(auto):
    """The oracle is the exact engine, with that term in the formula."""
    formula, auto = "mpg ~ I(year + 1900) * weight", auto.eval("z = acceleration - 15")
    priors, sigma = {"Intercept": bl.Flat(), "*": bl.Flat()}, bl.HalfNormal(5)
    with bl.bayes(formula, auto, priors=priors, sigma=sigma).to_pymc() as built:
        term = pm.Normal("slope", 0.5, 0.02) * auto.z.to_numpy()
    extended = pm.do(built, {"mu": built["X"] @ built["coef"] + term})
    tree = pm.sample(1000, tune=400, chains=2, random_seed=0, quiet=True, model=extended)
    priors["z"] = bl.Normal(0.5, 0.02)
    posterior = bl.bayes(f"{formula} + z", auto, priors=priors, sigma=sigma)
    mean, sd = posterior.coef.drop("z"), posterior.sd.drop("z")
    coef = tree.posterior["coef"]
    assert list(coef["term"]) == list(mean.index)
    assert not tree.sample_stats["diverging"].any()
    assert np.abs((coef.mean(["chain", "draw"]) - mean) / sd).max() < 0.1
    np.testing.assert_allclose(coef.std(["chain", "draw"]), sd, rtol=0.1)
    assert float(tree.posterior["sigma"].mean()) == pytest.approx(posterior.sigma, abs=0.015)
    np.testing.assert_allclose(tree.observed_data["y"], auto.mpg)
