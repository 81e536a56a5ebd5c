"""The model in PyMC. Every number is data, so one compiled graph serves any fit of its kind.

The free variables are a change of variables, with its Jacobian, under which the conjugate
approximation is standard normal. The priors and the likelihood are the model's own.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeslin.bayesian.horseshoe import horseshoe_precision
from bayeslin.bayesian.noise import NU_LEAST, NU_RATE, NU_SHAPE

type Data = Mapping[str, Any]


def parameters(data: Data, log_sigma_prior: Callable[[Any], Any]) -> dict[str, Any]:
    """Add the priors to the model in context. `u` and `scale` are in `Whitening`' units."""
    root, target = data["prior_root"], data["prior_target"]
    log_scale = data["log_sigma_sd"] * pm.Flat("sigma_raw")
    scale = pt.exp(log_scale)
    sigma = pm.Deterministic("sigma", data["sigma_unit"] * scale)
    pm.Potential("sigma_prior", log_sigma_prior(sigma))

    precision = data["informed"] * pt.exp(-2 * log_scale) + root**2
    u = root * target / precision + pm.Flat("coef_raw", shape=root.shape) / pt.sqrt(precision)
    log_jacobian = log_scale - 0.5 * pt.log(precision).sum()
    found = {"sigma": sigma, "scale": scale}
    log_prior = 0.0
    if "x_map" in data:
        u, log_prior, log_stretch = _non_gaussian_priors(data, u, found)
        log_jacobian += log_stretch
    pm.Potential("coef_prior", log_prior - 0.5 * pt.sum((root * u - target) ** 2))
    pm.Potential("jacobian", log_jacobian)

    if "nu_excess_start" in data:
        found["nu"] = pm.Deterministic("nu", NU_LEAST + pm.Gamma("nu_excess", NU_SHAPE, NU_RATE))
    if "gamma_map" in data:
        raw = pm.Flat("noise_scale_raw", shape=data["gamma_centre"].shape)
        found["slopes"] = slopes = data["gamma_centre"] + data["gamma_map"] @ raw
        found["gamma"] = slopes / data["gamma_unit"]
        pm.Potential("noise_scale_prior", -0.5 * pt.sum(slopes**2))
    return found | {"u": u}


def _non_gaussian_priors(data: Data, u: Any, found: dict[str, Any]) -> tuple[Any, Any, Any]:
    """The new u, the log of these priors over their sites, and the log-Jacobian.

    A scale mixture stretches x as its sd given the precision changes. That is the non-centred form
    where the prior rules and the centred one where the data do, so neither makes a funnel.
    A bound bends x only when it is near, which keeps ridges between coefficients straight.
    """
    x = start = data["x_origin"] + data["x_map"] @ u
    precision, log_prior, log_jacobian = data["site_precision"], 0.0, 0.0
    if varying := _precisions(data, found):
        joined = pt.concatenate(varying)
        precision = pt.concatenate([precision[: -joined.shape[0]], joined])
        known = data["data_precision"]
        stretch = pt.sqrt((data["site_precision"] + known) / (precision + known))
        x, log_prior, log_jacobian = x * stretch, 0.5 * pt.log(joined).sum(), pt.log(stretch).sum()
    if "softness" in data:
        below = pt.softplus((data["lower"] - x) / data["softness"])
        above = pt.softplus((x - data["upper"]) / data["softness"])
        x, log_jacobian = (
            x + data["softness"] * (below - above),
            log_jacobian - pt.sum(below + above),
        )
    sites = (data["site_root"] * x - data["site_target"]) ** 2
    log_prior += 0.5 * pt.sum(sites - precision * x**2)
    return u + data["gain"] @ (x - start), log_prior, log_jacobian


def _precisions(data: Data, found: dict[str, Any]) -> list[Any]:
    precisions = []
    if "mixing_shape" in data:
        mixing = pm.Gamma("mixing", data["mixing_shape"], 1.0)
        precisions.append(data["mixing_factor"] * pt.exp(data["mixing_power"] * pt.log(mixing)))
    if "group" in data:
        group, shape = data["group"], data["slab_shape"]
        local = pm.HalfCauchy("local", 1.0, shape=group.shape)
        tau = (
            pm.HalfCauchy("tau_raw", 1.0, shape=shape.shape) * data["global_scale"] * found["scale"]
        )
        slab = data["slab_scale"] / pt.sqrt(pm.Gamma("slab_raw", shape, shape))
        precisions.append(horseshoe_precision(data["column_sds"], tau[group], local, slab[group]))
        found |= {"tau": tau * data["sigma_unit"], "slab": slab * data["sigma_unit"]}
    return precisions


def likelihood(data: Data, found: Mapping[str, Any]) -> None:
    """Add the likelihood: from the moments if they suffice, and otherwise row by row."""
    u, scale = found["u"], found["scale"]
    if "rss" in data:
        squares = data["rss"] + pt.sum(data["informed"] * u**2)
        pm.Potential("likelihood", -data["n"] * pt.log(scale) - 0.5 * squares / scale**2)
        return
    # The logs of the rows' own scales sum to 0, because their columns are centred.
    z = (data["residuals"] - u @ data["design"]) / row_scales(data, found)
    counts, peak, falls = data["counts"], -pt.log(scale), 0.5 * pt.sum(data["counts"] * z**2)
    if (nu := found.get("nu")) is not None:
        peak += pm.logp(pm.StudentT.dist(nu), np.float64(0))
        falls = (nu + 1) / 2 * pt.sum(counts * pt.log1p(z**2 / nu))
    pm.Potential("likelihood", counts.sum() * peak - falls)


def row_scales(data: Data, found: Mapping[str, Any]) -> Any:
    if "slopes" not in found:
        return found["scale"]
    return found["scale"] * pt.exp(found["slopes"] @ data["scale_columns"])
