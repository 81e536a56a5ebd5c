"""Compile the PyMC model's gradient, once for each kind of model, and run nutpie's NUTS on it."""

import ctypes
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import nutpie
import pymc as pm
import pytensor
import pytensor.tensor as pt
from nutpie.compiled_pyfunc import from_pyfunc
from pytensor.graph import clone_replace
from tqdm import tqdm

from bayeslin.arrays import Array
from bayeslin.bayesian.draws import Draws, Sampling
from bayeslin.bayesian.mcmc.whitened_model import likelihood, parameters
from bayeslin.bayesian.mcmc.whitening import Whitening
from bayeslin.bayesian.priors import Exponential, HalfCauchy, HalfNormal, PowerLaw, SigmaPrior
from bayeslin.data.parallel import single_threaded_blas

# One graph holds all of these, and data pick one: compiling costs far more than evaluating.
_USUAL = (Exponential(mean=1), HalfNormal(1), HalfCauchy(1), PowerLaw(), PowerLaw(flat=True))
_LOCK_WAS_HELD = 0  # CPython's PyGILState_LOCKED
_REPORTED = ("u", "sigma", "nu", "gamma", "tau", "slab")
# Each free variable is as long as one of the model's numbers.
_SIZED_AS = {
    "sigma_raw": "sigma_unit",
    "coef_raw": "prior_root",
    "mixing": "mixing_start",
    "local": "local_start",
    "tau_raw": "slab_shape",
    "slab_raw": "slab_shape",
    "nu_excess": "nu_excess_start",
    "noise_scale_raw": "gamma_centre",
}
_STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "lp": "logp",
    "tree_depth": "depth",
    "reached_max_treedepth": "maxdepth_reached",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "acceptance_rate": "mean_tree_accept",
}


@dataclass(frozen=True)
class _Compiled:
    """A pure function (point, *numbers) → (log density, gradient, the reported values joined)."""

    function: Callable[..., tuple[Array, Array, Array]]
    inputs: list[str]
    free: list[str]
    reported: list[str]


_compiled: dict[object, _Compiled] = {}
_compiling = threading.Lock()


def _compile(numbers: Mapping[str, Array], families: tuple[SigmaPrior, ...]) -> _Compiled:
    with pytensor.config.change_flags(floatX="float64"), pm.Model(model=None) as model:
        data = {name: pm.Data(name, values) for name, values in numbers.items()}

        def log_sigma_prior(sigma: Any) -> Any:
            logs = (family.log_density(sigma / data["sigma_size"], pt) for family in families)
            return sum(data["sigma_family"][k] * log for k, log in enumerate(logs))

        model.check_bounds = False
        found = parameters(data, log_sigma_prior)
        likelihood(data, found)
        reported = [name for name in _REPORTED if name in found]
        values = model.replace_rvs_by_values([pt.atleast_1d(found[name]) for name in reported])

        point, start = pt.dvector("point"), 0
        inputs = {shared: shared.type() for shared in data.values()}
        pieces = {}
        for variable in model.free_RVs:
            size = inputs[data[_SIZED_AS[variable.name]]].size if variable.ndim else 1
            piece = point[start : start + size] if variable.ndim else point[start]
            pieces[model.rvs_to_values[variable]], start = piece, start + size
        graph = clone_replace([model.logp(), pt.concatenate(values)], inputs | pieces)
        logp = pm.pytensorf.rewrite_pregrad(graph[0])
        outputs = [logp, pt.grad(logp, point), graph[1]]
        function = pm.compile(
            [point, *inputs.values()], outputs, mode="NUMBA", on_unused_input="ignore"
        )
    return _Compiled(function.vm.jit_fn, list(data), [v.name for v in model.free_RVs], reported)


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
        self.compiled = _compiled[key]
        self.arguments = tuple(self.numbers[name] for name in self.compiled.inputs)
        self.start = np.concatenate([self._start(name) for name in self.compiled.free], axis=None)

    def _start(self, name: str) -> Array:
        like = self.numbers[_SIZED_AS[name]]
        return np.log(like) if f"{name}_start" in self.numbers else np.zeros(like.shape)

    def __call__(self, point: Array) -> tuple[float, Array]:
        log_density, gradient, _ = self.compiled.function(point, *self.arguments)
        return float(log_density), gradient

    def reported(self, points: Array) -> dict[str, Array]:
        joined = np.array([self.compiled.function(point, *self.arguments)[2] for point in points])
        like = {
            "u": "prior_root",
            "gamma": "gamma_centre",
            "tau": "slab_shape",
            "slab": "slab_shape",
        }
        shapes = [
            self.numbers[like.get(name, "sigma_unit")].shape for name in self.compiled.reported
        ]
        parts = np.split(joined, np.cumsum([np.prod(shape, dtype=int) for shape in shapes]), axis=1)
        return {
            name: part.reshape(-1, *shape).copy()
            for name, part, shape in zip(self.compiled.reported, parts, shapes, strict=False)
        }


def run_nuts(whitening: Whitening, sampling: Sampling) -> Draws:
    """If any transition diverges, all the chains run again with shorter steps."""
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
    for acceptance in (0.9 if "group" in density.numbers else usual, 0.99):
        total = sampling.chains * (tune + sampling.draws)
        bar = tqdm(total=total, desc="Sampling", unit=" draws", delay=2, leave=False, disable=None)
        with bar, single_threaded_blas():
            options = {"draws": sampling.draws, "tune": tune, "target_accept": acceptance}
            chains = [
                _chain(density, start, bar.update, seed=int(random.integers(2**63)), **options)
                for start in starts
            ]
        trace = {name: np.concatenate([chain[name] for chain in chains]) for name in chains[0]}
        if not trace["diverging"].any():
            break
    found = density.reported(trace.pop("point"))
    phi, sigma = whitening.phi(found.pop("u")), found.pop("sigma")
    nu, gamma = found.pop("nu", None), found.pop("gamma", None)
    return Draws(phi, sigma, sampling.chains, nu, gamma, latent=found, statistics=trace)


def _chain(
    density: LogDensity, start: Array, on_draw: Callable[[], object], **options: Any
) -> dict[str, Array]:
    """Chains take turns, because the gradient holds Python's lock and threads only fight for it."""

    drawn, last, claimed_by = count(1), options["tune"] + options["draws"], list[int]()

    def record(point: Array) -> dict[str, Array]:
        # nutpie's thread gets a new Python thread state for each gradient, at twice the gradient's
        # cost. Holding one more claim on it, from the first draw to the last, keeps it alive.
        if (draw := next(drawn)) == 1:
            ctypes.pythonapi.PyGILState_Ensure()
            claimed_by.append(threading.get_ident())
        elif draw == last and threading.get_ident() in claimed_by:
            ctypes.pythonapi.PyGILState_Release(_LOCK_WAS_HELD)
        on_draw()
        return {"point": point}

    target = from_pyfunc(
        len(start),
        lambda: density.__call__,
        lambda *_: record,
        [np.dtype(float)],
        [start.shape],
        ["point"],
        make_initial_point_fn=lambda _: start,
    )
    sampler = nutpie.sample(
        target, chains=1, progress_bar=False, blocking=False, return_raw_trace=True, **options
    )
    try:  # left to block, nutpie would swallow Ctrl-C and return the draws so far
        (points,), (statistics,) = sampler.wait().get_arrow_trace()
    except BaseException:
        sampler.cancel()
        raise
    import pyarrow as pa

    points, statistics = (
        pa.record_batch(batch)[options["tune"] :] for batch in (points, statistics)
    )
    trace = {name: statistics[own].to_numpy(False) for name, own in _STATISTICS.items()}
    return trace | {"point": points["point"].flatten().to_numpy().reshape(-1, len(start))}
