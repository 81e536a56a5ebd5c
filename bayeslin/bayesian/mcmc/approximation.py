"""A conjugate approximation of the posterior. It sets only the coordinates of the sampler."""

from dataclasses import dataclass, replace

import numpy as np

from bayeslin.arrays import EPSILON, Array
from bayeslin.bayesian.draws import Sampling
from bayeslin.bayesian.exact.integration import Lattice, integrate
from bayeslin.bayesian.exact.posterior import Exact
from bayeslin.bayesian.exact.rotation import Rotation
from bayeslin.bayesian.horseshoe import Horseshoes
from bayeslin.bayesian.model import Gaussian, Model
from bayeslin.bayesian.priors import Bounded, Cauchy
from bayeslin.bayesian.simulation import log_stated_prior


@dataclass(frozen=True, eq=False)
class NonGaussianPriors:
    """The priors that are not Gaussian, on x = coefficient − its prior's centre.

    Those of fixed precision come first, then scale mixtures, then Cauchy stand-ins for horseshoes.
    """

    at: list[int]
    priors: list[Bounded]
    centres: Array
    least_squares: Array
    lower: Array
    upper: Array

    @classmethod
    def of(cls, model: Model) -> NonGaussianPriors:
        basis, shoes = model.basis, Horseshoes.of(model)
        own = [(j, prior) for j, prior in model.non_gaussian.items() if isinstance(prior, Bounded)]
        priors = dict(sorted(own, key=lambda pair: pair[1].mixing is not None))
        guess = model.response_sd * basis.mean_weight**0.5 / 2
        sigma = (basis.rss / basis.df_resid) ** 0.5 if basis.rss else guess
        scales = sigma * shoes.global_scale[shoes.group] / shoes.column_sds
        priors |= {j: Cauchy(0, scale) for j, scale in zip(shoes.members, scales, strict=True)}
        coef = basis.coef
        centres = np.array([coef[j] if p.centre is None else p.centre for j, p in priors.items()])
        lower, upper = np.reshape([(p.lower, p.upper) for p in priors.values()], (-1, 2)).T
        relative = (values - centres for values in (coef[list(priors)], lower, upper))
        return cls(list(priors), list(priors.values()), centres, *relative)


@dataclass(frozen=True, eq=False)
class Approximation:
    """The exact posterior once a Gaussian site, root·x ~ N(target, 1), replaces each such prior."""

    replaced: NonGaussianPriors
    root: Array
    target: Array
    precision: Array  # the part of root² that stands for the prior itself, and not for its bounds
    rotation: Rotation
    lattice: Lattice  # for log σ
    sigma: float
    loadings: Array  # x = origin + loadings·u
    origin: Array

    def moments(self) -> tuple[Array, Array]:
        """The mean and variance of x, given σ."""
        means, variances = self.rotation.given(np.array([self.sigma]))
        return self.origin + self.loadings @ means[0], self.loadings**2 @ variances[0]

    def log_mass(self) -> float:
        """Laplace's estimate of the real posterior's mass around this mode, up to a constant."""
        x, replaced, rotation = self.moments()[0], self.replaced, self.rotation
        sites = -0.5 * (self.root * x - self.target) ** 2
        priors = map(log_stated_prior, replaced.priors, replaced.centres + x, strict=True)
        volume = -np.log(rotation.precision_root[rotation.proper]).sum()
        if rotation.matrix is not None:
            volume += np.log(np.abs(rotation.matrix.diagonal()[rotation.rank :])).sum()
        return float(self.lattice.log_integral + volume + sum(priors) - sites.sum())


def approximate(model: Model) -> Approximation:
    """Find the main mode. A heavy-tailed prior far from the data gives two, so start at both."""
    replaced = NonGaussianPriors.of(model)
    sds = model.column_sds[replaced.at]
    sizes = model.response_sd / np.where(sds > 0, sds, 1.0)
    fits = [_fit_sites(model, replaced, replaced.least_squares, sizes)]
    if not (count := sum(prior.mixing is not None for prior in replaced.priors)):
        return fits[0]
    # With few rows a wide start interpolates them, so try two between.
    shares = [1e-6, count**-0.5, count**-0.5 / 2] if model.basis.df_resid < count else [1e-6]
    fits += [_fit_sites(model, replaced, np.zeros(len(sizes)), share * sizes) for share in shares]
    return max(fits, key=Approximation.log_mass)


def _fit_sites(model: Model, replaced: NonGaussianPriors, x: Array, sd: Array) -> Approximation:
    """Fit the sites: by EM for scale mixtures, and by Newton's method for bounds.

    A bound acts as the barrier log(x − lower) + log(upper − x). Against an active bound the
    posterior is exponential, and the barrier gives its mean and sd.
    """
    lower, upper = replaced.lower, replaced.upper
    margin = np.minimum(sd / model.basis.n**0.5, (upper - lower) / 4)
    x = np.clip(x, lower + margin, upper - margin)
    for _ in range(40):
        pairs = zip(replaced.priors, x * x + sd * sd, strict=True)
        precision = np.array([prior.precision(square) for prior, square in pairs])
        below, above = (np.maximum(gap, EPSILON * np.abs(x)) for gap in (x - lower, upper - x))
        barrier = below**-2 + above**-2
        root = np.sqrt(precision + barrier)
        target = (barrier * x + 1 / below - 1 / above) / root
        fit = _with_sites(model, replaced, root, target, precision)
        mean, variance = fit.moments()
        change = np.maximum(np.abs(mean - x), np.abs(variance**0.5 - sd))
        x, sd = np.clip(mean, x - 0.9 * below, x + 0.9 * above), variance**0.5
        if (change <= 0.03 * sd).all():
            break
    return fit


def _with_sites(
    model: Model, replaced: NonGaussianPriors, root: Array, target: Array, precision: Array
) -> Approximation:
    basis, on_phi, estimates = model.basis, model.coef_map[replaced.at], replaced.least_squares
    sites = Gaussian("", "", root[:, None] * on_phi, target - root * estimates)
    exact = Exact(replace(model, gaussians=(*model.gaussians, sites), stated={}), Sampling(0, 0, 0))
    gaps = np.abs(np.clip(estimates, replaced.lower, replaced.upper) - estimates)
    fixed = ~on_phi[:, basis.rank :].any(axis=1)
    forced = (gaps / np.linalg.norm(on_phi, axis=1))[fixed].max(initial=0)
    lattice, rotation = _log_sigma_lattice(exact, forced), exact.rotation
    sigma = float(np.exp(lattice.rough_quantiles(np.array(0.5))))
    loadings, origin = rotation.loadings(on_phi.T).T, estimates + on_phi @ rotation.offset
    return Approximation(
        replaced, root, target, precision, rotation, lattice, sigma, loadings, origin
    )


def _log_sigma_lattice(exact: Exact, forced: float) -> Lattice:
    """Integrate over log σ, cut off below what residuals of length `forced` by bounds allow."""
    (low, high), n = exact.log_sigma_range, exact.model.basis.n_within
    if not forced:
        return integrate(exact.log_joint, low, high, 0)
    high = max(high, np.log(forced) + 5)
    grid = np.exp(np.arange(low, high, 0.25))
    logs = exact.model.sigma.log_density(grid) - n * np.log(grid) - (forced / grid) ** 2 / 2
    wall = np.log(grid[logs.argmax()]) - 1
    return integrate(lambda t: exact.log_joint(t) - n * np.exp(10 * (wall - t)), wall - 3, high, 0)
