"""NUTS over σ, the spreads and the correlations, with all the effects integrated out.

Nothing that is left scales anything else, so there is no funnel. PyMC's sampler, nutpie, is given
the density and its gradient directly, since a compiled graph would have to hold sparse algebra.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from bayeslin.arrays import Array
from bayeslin.bayesian.dependent.spreads import Spreads
from bayeslin.bayesian.draws import Sampling
from bayeslin.bayesian.folders import require_home
from bayeslin.bayesian.model import Model
from bayeslin.bayesian.priors import Exponential, HalfNormal, SigmaPrior
from bayeslin.design.matrix import full
from bayeslin.moments.group_effects import GroupEffects
from bayeslin.parallel import cores

TINY = 1e-30  # the complex step
COMPILED_WIDTH = 150  # coefficients and effects outside the main factor, for dense algebra


@dataclass(frozen=True, eq=False)
class Density:
    """A point is log σ, then for each spread v with sd = unit·log(1 + eᵛ), then asinh of each z.

    So a spread is like a log near zero and linear far from it, and its tails are mild both ways.
    """

    model: Model
    spreads: Spreads

    @cached_property
    def _guess(self) -> tuple[float, Array, Array]:
        """Rough values of σ and of the spreads, and the spreads' units."""
        dependence = self.spreads.dependence
        x = dependence.start()[None]
        rss = 1 / np.linalg.inv(dependence.moments(x).gram[0])[-1, -1]
        sigma = float(np.sqrt(rss / self.model.basis.df_resid))
        if not self.spreads.factors:
            return sigma, x[0], x[0]
        typical = np.array([prior.typical for prior in self.spreads.flat])
        sds = np.minimum(self.spreads.sds(x)[0] * sigma, 3 * typical)
        levels = np.array([f.grouping.count for f in self.spreads.factors for _ in f.columns])
        return sigma, sds, sds * np.maximum(20 / levels, 0.5)  # few levels leave a long tail

    @property
    def start(self) -> Array:
        sigma, sds, units = self._guess
        slants = np.zeros(len(self.spreads.dependence.free) - len(sds))
        return np.hstack(
            [np.log(sigma), np.log(np.expm1(sds / units)) if self.spreads.factors else sds, slants]
        )

    def parameters(self, points: Array) -> tuple[Array, Array]:
        """x and the log prior at some points, which may be complex."""
        sigma, units = np.exp(points[:, 0]), self._guess[2]
        prior = self.model.sigma.log_density(sigma) + points[:, 0]
        if not self.spreads.factors:
            return points[:, 1:], prior - 2 * np.log(np.cosh(points[:, 1]))
        v, slants = points[:, 1 : 1 + len(units)], points[:, 1 + len(units) :]
        soft = np.log1p(np.exp(v))
        roots, of_slants = self.spreads.roots(sds := soft * units, np.sinh(slants))
        prior += of_slants + (v - soft).sum(axis=1) + np.log(np.cosh(slants)).sum(axis=1)
        for j, each in enumerate(self.spreads.flat):
            prior += each.log_density(sds[:, j])
        return roots / sigma[:, None], prior

    @cached_property
    def _constants(self) -> tuple[Array, Array]:
        """The priors' moments for [φ, −1], as the data's are, and the complex steps."""
        rows = np.column_stack([self.model.rows, self.model.target])
        return rows.T @ rows, 1j * TINY * np.eye(len(self.start))

    def __call__(self, point: Array) -> tuple[float, Array]:
        of_priors, steps = self._constants
        x, prior = self.parameters(point + steps)
        gram, log_det, gradient = self.spreads.dependence.moments(x[:1].real)
        scaled, n = gram[0] * np.exp(-2 * point[0]), self.model.basis.n
        root, failed = dpotrf(scaled + of_priors)
        pivots = root.diagonal()
        value = (
            prior[0].real
            - n * point[0]
            - np.log(pivots[:-1]).sum()
            - (log_det[0] + pivots[-1] ** 2) / 2
        )
        if failed or not np.isfinite(value):
            return -np.inf, np.zeros(len(point))
        inverse = dtrtri(root)[0]
        inverse[:, -1] *= pivots[-1]
        expected = inverse @ inverse.T  # of [φ, −1] times itself
        slopes = prior.imag - x.imag @ gradient(expected[None] * np.exp(-2 * point[0]))[0] / 2
        slopes /= TINY
        slopes[0] += np.vdot(expected, scaled) - n
        return value, slopes

    def packed(self, mode: Array, root: Array) -> Array | None:
        """The numbers that `compiled` needs, in its order, if the model is small enough for it."""
        from scipy.linalg import block_diag

        from bayeslin.bayesian.mcmc.chains import pack

        spreads, effects = self.spreads, cast(GroupEffects, self.spreads.dependence)
        if not spreads.factors or (width := len(effects.main_factor.within)) > COMPILED_WIDTH:
            return None
        main, q = effects.main_factor, len(effects.main_factor.root)
        firsts = np.cumsum([0, *(len(factor.columns) for factor in spreads.factors)])
        partners = [np.transpose(each) + firsts[f] for f, each in enumerate(spreads.partners)]
        places = [np.empty((0, 4))]
        for f in set(range(len(spreads.factors))) - {effects.main}:
            at = effects.places(f, np.arange(spreads.factors[f].grouping.count))
            own = firsts[f] + np.arange(len(at))[:, None]
            each = np.broadcast_arrays(at[:, None], at, own[:, None], own)
            places.append(np.reshape(each, (4, -1)).T)
        rest = width - len(of_priors := self._constants[0])
        return pack(
            [
                np.vstack([mode, root]),
                np.array(list(map(_family, [self.model.sigma, *spreads.flat]))),
                block_diag(*spreads.inverse_maps),
                np.column_stack([self._guess[2], spreads.tails]),
                np.vstack(partners),
                main.root.transpose(2, 0, 1).reshape(-1, q),
                np.stack(list(map(full, main.between)), axis=1).reshape(-1, width),
                main.within,
                np.pad(of_priors, (rest, 0)),
                np.vstack(places),
                np.array([[self.model.basis.n, firsts[effects.main], q, rest]]),
            ]
        )

    def whitening(self) -> tuple[Array, Array]:
        """The mode, and a root of the covariance there."""
        from scipy.optimize import minimize

        unit = np.append((2 * self.model.basis.n) ** -0.5, np.full(len(self.start) - 1, 0.3))

        def negative(u: Array) -> tuple[float, Array]:
            value, slopes = self(self.start + unit * u)
            return -value, -slopes * unit

        mode = self.start + unit * minimize(negative, 0 * unit, jac=True, tol=1e-2).x
        bends = np.array([self(mode - h)[1] - self(mode + h)[1] for h in np.diag(unit / 10)])
        values, vectors = np.linalg.eigh((bends := bends * 5 / unit[:, None]) + bends.T)
        # The symmetric root keeps each axis near its own parameter, whose skew is then its own.
        return mode, vectors / np.sqrt(np.maximum(values / 2, 0.3)) @ vectors.T


def _family(prior: SigmaPrior) -> list[float]:
    """A scale, and the a, b, c, ν and d of −az − bz²/2 − c·log(1 + z²/ν) − d·log z, for its z."""
    df, is_power = getattr(prior, "df", None), prior.typical is None
    shape = [
        isinstance(prior, Exponential),
        isinstance(prior, HalfNormal),
        prior.tail / 2 if df else 0,
    ]
    return [prior.typical or 1, *shape, df or 1, prior.tail if is_power else 0]


@np.errstate(all="ignore")
def sample(model: Model, spreads: Spreads, sampling: Sampling) -> tuple[Array, Array, Any]:
    """Draws of x and of σ, and the sampler's statistics."""
    require_home()
    from nutpie.compiled_pyfunc import from_pyfunc

    from bayeslin.bayesian.mcmc.chains import from_callback, run_chains

    density = Density(model, spreads)
    mode, root = density.whitening()

    @np.errstate(all="ignore")
    def whitened(u: Array) -> tuple[float, Array]:
        value, slopes = density(mode + root @ u)
        return value, slopes @ root

    def for_nutpie(start: Array) -> Any:
        recorded = ([np.dtype(float)], [mode.shape], ["point"])
        record = lambda *_: lambda u: {"point": u.copy()}  # noqa: E731
        return from_pyfunc(
            len(mode), lambda: whitened, record, *recorded, make_initial_point_fn=lambda _: start
        )

    random = np.random.default_rng(sampling.seed)
    starts = random.uniform(-1.5, 1.5, (sampling.chains, len(mode)))
    model_at, at_once = for_nutpie, 1  # Python's lock would only make chains wait for each other
    if (packed := density.packed(mode, root)) is not None:
        from bayeslin.bayesian.dependent.compiled import callback

        model_at, at_once = partial(from_callback, callback, packed), cores()
    trace = run_chains(model_at, starts, sampling.draws, 200, 0.8, random, at_once)
    points = mode + trace.pop("point") @ root.T
    return density.parameters(points)[0], np.exp(points[:, 0]), trace
