"""Run nutpie's NUTS, a chain to a sampler, so that each can have its own start."""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import partial
from itertools import batched
from typing import Any

import numpy as np
import nutpie
import pyarrow as pa
from numba import cfunc
from nutpie.compile_pymc import CompiledPyMCModel
from tqdm import tqdm

from bayeslin.arrays import Array
from bayeslin.parallel import single_threaded_blas

CALLBACK = f"int64(uint64{', CPointer(float64)' * 4})"  # size, point, gradient, value and data
# ArviZ's name for each of the sampler's statistics, and nutpie's.
_STATISTICS = {name: name for name in ("diverging", "energy", "n_steps", "step_size")}
_STATISTICS |= {"lp": "logp", "tree_depth": "depth", "acceptance_rate": "mean_tree_accept"}
_STATISTICS |= {"reached_max_treedepth": "maxdepth_reached"}


def pack(arrays: Collection[Array]) -> Array:
    """Fit the arrays behind one C pointer: the size, each one's start, end and rows, the values."""
    edges = np.cumsum([1 + 3 * len(arrays), *(array.size for array in arrays)])
    header = np.column_stack([edges[:-1], edges[1:], [len(np.atleast_1d(a)) for a in arrays]])
    return np.concatenate([edges[-1], header, *arrays], axis=None, dtype=float)


@cfunc(f"int64(uint64, uint64{', CPointer(float64)' * 3})", cache=True)
def _record(size: int, _: int, point: Any, trace: Any, packed: Any) -> int:
    """What nutpie keeps of each draw is the point itself."""
    for j in range(size):
        trace[j] = point[j]
    return 0


def from_callback(callback: Any, packed: Array, start: Array) -> Any:
    """The public `compile_pymc_model` fixes the sizes, so each fit would compile anew."""
    unused = "dims _coords _shapes shared_data shared_var_keys logp_func expand_func"
    return CompiledPyMCModel(
        compiled_logp_func=callback,
        compiled_expand_func=_record,
        initial_point_func=lambda _: start,
        user_data=packed,
        _n_dim=len(start),
        n_expanded=len(start),
        shape_info=(["point"], None, [start.shape]),
        **dict.fromkeys(unused.split()),
    )


def run_chains(
    model_at: Callable[[Array], Any],
    starts: Array,
    draws: int,
    tune: int,
    acceptance: float,
    random: np.random.Generator,
    at_once: int,
) -> dict[str, Array]:
    """Each draw's "point" and statistics. After a divergence, all rerun with short steps."""
    for target in (acceptance, 0.99):
        total = len(starts) * (tune + draws)
        bar = tqdm(total=total, desc="Sampling", unit=" draws", delay=2, leave=False, disable=None)
        with bar, single_threaded_blas():
            seeds = random.integers(2**63, size=len(starts)).tolist()
            options = {"draws": draws, "tune": tune, "target_accept": target}
            groups = batched(zip(starts, seeds, strict=True), at_once, strict=False)
            chains = [chain for group in groups for chain in _chains(model_at, group, bar, options)]
        trace = {name: np.concatenate([chain[name] for chain in chains]) for name in chains[0]}
        if not trace["diverging"].any():
            break
    return trace


def _chains(
    model_at: Callable[[Array], Any],
    starts: Iterable[tuple[Array, int]],
    bar: Any,
    options: dict[str, Any],
) -> list[dict[str, Array]]:
    """Run chains side by side."""
    samplers, before, done = [], bar.n, {}

    def show(seed: int, progress: Any) -> None:
        done[seed] = progress[0].finished_draws
        bar.update(before + sum(done.values()) - bar.n)

    options = options | {"chains": 1, "progress_bar": False, "return_raw_trace": True}
    try:  # left to block, nutpie would swallow Ctrl-C and return the draws so far
        for start, seed in starts:
            own = {"seed": seed, "progress_callback": partial(show, seed), "blocking": False}
            samplers.append(nutpie.sample(model_at(start), **options, **own))
        return [_after_tuning(sampler.wait(), options["tune"]) for sampler in samplers]
    except BaseException:
        for sampler in samplers:
            with suppress(ValueError):  # it has finished
                sampler.cancel()
        raise


def _after_tuning(results: Any, tune: int) -> dict[str, Array]:
    points, statistics = (pa.record_batch(batch)[tune:] for (batch,) in results.get_arrow_trace())
    trace = {name: statistics[own].to_numpy(False) for name, own in _STATISTICS.items()}
    return trace | {"point": points["point"].flatten().to_numpy().reshape(len(points), -1)}
