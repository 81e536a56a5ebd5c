"""Compile the PyMC model's gradient, once for each kind of model, and run nutpie's NUTS on it."""

import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numba import carray, cfunc  # type: ignore[attr-defined]
from pytensor.graph import clone_replace

from bayeslin.arrays import Array
from bayeslin.bayesian.draws import Draws, Sampling
from bayeslin.bayesian.mcmc.chains import CALLBACK, from_callback, pack, run_chains
from bayeslin.bayesian.mcmc.whitened_model import likelihood, parameters
from bayeslin.bayesian.mcmc.whitening import Whitening
from bayeslin.bayesian.priors import Exponential, HalfCauchy, HalfNormal, PowerLaw, SigmaPrior
from bayeslin.parallel import cores

# One graph holds all of these, and data pick one: compiling costs far more than evaluating.
_USUAL = (Exponential(mean=1), HalfNormal(1), HalfCauchy(1), PowerLaw(), PowerLaw(flat=True))
_REPORTED = ("u", "sigma", "nu", "gamma", "tau", "slab", "local")


class _Compiled(NamedTuple):
    """Functions of (point, packed numbers). A point joins the `free` variables' values."""

    with_gradient: Callable[[Array, Array], tuple[Array, Array]]
    callback: Any  # the same as a C function, which nutpie calls without Python's lock
    parameters: Callable[[Array, Array], tuple[Array, ...]]  # those named in `reported`
    free: list[str]
    reported: list[str]


_compiled: dict[object, _Compiled] = {}
_compiling = threading.Lock()


def _compile(numbers: Mapping[str, Array], families: tuple[SigmaPrior, ...]) -> _Compiled:
    # Under fast math, fresh code and cached code round differently, so a seed would not repeat.
    flags = pytensor.config.change_flags(floatX="float64", numba__fastmath=False)
    with flags, pm.Model(model=None) as model:
        data = {name: pm.Data(name, values) for name, values in numbers.items()}

        def log_sigma_prior(sigma: Any) -> Any:
            logs = (family.log_density(sigma / data["sigma_size"], pt) for family in families)
            return sum(data["sigma_family"][k] * log for k, log in enumerate(logs))

        model.check_bounds = False
        found = parameters(data, log_sigma_prior)
        likelihood(data, found)
        reported = [name for name in _REPORTED if name in found]
        values = model.replace_rvs_by_values([found[name] for name in reported])

        point, packed, start, pieces = pt.dvector("point"), pt.dvector("packed"), 0, {}
        inputs = dict(zip(data.values(), _unpack(packed, data.values()), strict=True))
        for variable in model.free_RVs:
            size = inputs[data[f"{variable.name}_start"]].size if variable.ndim else 1
            piece = point[start : start + size] if variable.ndim else point[start]
            pieces[model.rvs_to_values[variable]], start = piece, start + size
        logp, *values = clone_replace([model.logp(), *values], inputs | pieces)
        logp = pm.pytensorf.rewrite_pregrad(logp)
        build = partial(pm.compile, [point, packed], mode="NUMBA")
        with_gradient = build([logp, pt.grad(logp, point)]).vm.jit_fn
        at_point = build(values).vm.jit_fn
    free = [variable.name for variable in model.free_RVs]
    return _Compiled(with_gradient, _callback(with_gradient), at_point, free, reported)


def _unpack(packed: Any, like: Collection[Any]) -> Iterator[Any]:
    header = packed[1 : 1 + 3 * len(like)].astype("int64")
    for k, variable in enumerate(like):
        start, end, length = (header[3 * k + i] for i in range(3))
        values = packed[start:end] if variable.ndim else packed[start]
        values = values.reshape((length, -1)) if variable.ndim == 2 else values
        yield values.astype(variable.dtype)


def _callback(with_gradient: Callable[[Array, Array], tuple[Array, Array]]) -> Any:
    """In nutpie's convention, a positive status is a divergence, and a negative one is fatal."""

    def callback(size: int, point: Any, gradient: Any, log_density: Any, packed: Any) -> int:
        try:
            value, slopes = with_gradient(carray(point, size), carray(packed, int(packed[0])))
        except Exception:  # such as a division by 0, which C would not hear of
            return 1
        log_density[0], total = value.item(), value.item()
        for j in range(size):
            gradient[j] = slopes[j]
            total += slopes[j]
        return 0 if np.isfinite(total) else 1

    return cfunc(CALLBACK)(callback)


class LogDensity:
    """One fit's log-density. It shares the compiled code with other fits, and nothing else."""

    def __init__(self, whitening: Whitening) -> None:
        prior = whitening.model.sigma
        families = tuple(dict.fromkeys([*_USUAL, prior.standardised()]))
        chosen = np.array([family == prior.standardised() for family in families], dtype=float)
        size = prior.typical or whitening.fit.sigma
        numbers = whitening.numbers | {"sigma_family": chosen, "sigma_size": size}
        self.numbers = {name: np.array(values, order="C") for name, values in numbers.items()}
        with _compiling:
            if (key := (tuple(numbers), families)) not in _compiled:
                _compiled[key] = _compile(self.numbers, families)
        self.compiled, self.packed = _compiled[key], pack(self.numbers.values())
        self.start = np.hstack([self.numbers[f"{name}_start"] for name in self.compiled.free])

    def reported(self, points: Array) -> dict[str, Array]:
        """The model's parameters at each of the sampler's points, with the points first."""
        values = (self.compiled.parameters(point, self.packed) for point in points)
        by_name = zip(self.compiled.reported, zip(*values, strict=True), strict=True)
        return {name: np.array(draws) for name, draws in by_name}


def run_nuts(whitening: Whitening, sampling: Sampling) -> Draws:
    """Sample the posterior."""
    density, model = LogDensity(whitening), whitening.model
    random = np.random.default_rng(sampling.seed)
    # Chains start across the whole of σ's posterior, so that R-hat shows a second mode.
    quantiles = np.linspace(0.01, 0.99, sampling.chains) if sampling.chains > 1 else np.array([0.5])
    starts = density.start + random.uniform(-1, 1, (sampling.chains, len(density.start)))
    starts[:, 0] = whitening.log_sigma_quantiles(quantiles) / density.numbers["log_sigma_sd"]
    # Such a posterior is already near a standard normal, and in few dimensions takes long steps.
    is_easy = model.is_conjugate and model.basis.df_resid >= 30
    tune, usual = 200 if model.is_conjugate else 500, 0.8
    if is_easy:
        usual = 0.7 if len(density.start) <= 6 else 0.83
    usual = 0.9 if "group" in density.numbers else usual
    model_at = partial(from_callback, density.compiled.callback, density.packed)
    trace = run_chains(model_at, starts, sampling.draws, tune, usual, random, cores())
    found = density.reported(trace.pop("point"))
    origin, matrix = whitening.phi_map
    phi, sigma = origin + found.pop("u") @ matrix.T, found.pop("sigma")
    nu, gamma = found.pop("nu", None), found.pop("gamma", None)
    return Draws(phi, sigma, sampling.chains, nu, gamma, latent=found, statistics=trace)
