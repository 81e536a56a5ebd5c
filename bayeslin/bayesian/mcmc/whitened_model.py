"""The model of `pymc_model`, in the coordinates in which the engine samples it.

The free variables are a change of variables, with its Jacobian, under which the conjugate
approximation is standard normal. `data` holds `Whitening.numbers` as PyMC data, so one compiled
graph serves any fit of its kind.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Transform

from bayeslin.bayesian.horseshoe import horseshoe_precision
from bayeslin.bayesian.mcmc.whitening import Whitening
from bayeslin.bayesian.noise import NU_LEAST, NU_RATE, NU_SHAPE

type Data = Mapping[str, Any]


def parameters(data: Data, log_sigma_prior: Callable[[Any], Any]) -> dict[str, Any]:
    """Add the priors to the model in context, and return the parameters. `scale` is σ/σ̂."""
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
    """The new u, the log of these priors over their Gaussian sites, and the log-Jacobian."""
    start, varying = data["x_origin"] + data["x_map"] @ u, _precisions(data, found)
    precision, stretch = _stretch(data, varying)
    x, log_slope = _bend(data, start * stretch)
    sites = (data["site_root"] * x - data["site_target"]) ** 2
    log_prior = (sum(pt.log(part).sum() for part in varying) + pt.sum(sites - precision * x**2)) / 2
    return u + data["gain"] @ (x - start), log_prior, pt.log(stretch).sum() + log_slope


def _stretch(data: Data, varying: list[Any]) -> tuple[Any, Any]:
    """The prior precision of x, whose last entries vary, and the factor that this puts on its sd.

    To stretch x so is the non-centred form where the prior rules, and the centred one where the
    data do, so neither makes a funnel.
    """
    if not varying:
        return data["site_precision"], np.float64(1)
    site, known, joined = data["site_precision"], data["data_precision"], pt.concatenate(varying)
    precision = pt.concatenate([pt.as_tensor(site)[: -joined.shape[0]], joined])
    return precision, pt.sqrt((site + known) / (precision + known))


def _bend(data: Data, x: Any) -> tuple[Any, Any]:
    """Map x into its bounds, with the log-Jacobian. Far inside them, the map is the identity."""
    if (soft := data.get("softness")) is None:
        return x, 0.0
    below, above = pt.softplus((data["lower"] - x) / soft), pt.softplus((x - data["upper"]) / soft)
    return x + soft * (below - above), -pt.sum(below + above)


def _precisions(data: Data, found: dict[str, Any]) -> list[Any]:
    precisions = []
    if "mixing_shape" in data:
        mixing = pm.Gamma("mixing", data["mixing_shape"], 1.0)
        precisions.append(data["mixing_factor"] * pt.exp(data["mixing_power"] * pt.log(mixing)))
    if "group" in data:
        group, shape = data["group"], data["slab_shape"]
        local = pm.HalfCauchy("local", 1.0, shape=group.shape)
        unit = data["global_scale"] * found["scale"]
        tau = unit * pm.HalfCauchy("tau_raw", 1.0, shape=shape.shape)
        slab = data["slab_scale"] / pt.sqrt(pm.Gamma("slab_raw", shape, shape))
        precisions.append(horseshoe_precision(data["column_sds"], tau[group], local, slab[group]))
        found.update(tau=tau * data["sigma_unit"], slab=slab * data["sigma_unit"], local=local)
    return precisions


def likelihood(data: Data, found: Mapping[str, Any]) -> None:
    """Add the likelihood: from the moments if they suffice, and otherwise row by row."""
    u, scale = found["u"], found["scale"]
    if "rss" in data:
        squares = data["rss"] + pt.sum(data["informed"] * u**2)
        pm.Potential("likelihood", -data["n"] * pt.log(scale) - 0.5 * squares / scale**2)
        return
    # The logs of the rows' own scales sum to 0, because their columns are centred.
    scales = scale * pt.exp(found["slopes"] @ data["scale_columns"]) if "slopes" in found else scale
    z = (data["residuals"] - u @ data["design"]) / scales
    counts, peak, falls = data["counts"], -pt.log(scale), 0.5 * pt.sum(data["counts"] * z**2)
    if (nu := found.get("nu")) is not None:
        peak += pm.logp(pm.StudentT.dist(nu), np.float64(0))
        falls = (nu + 1) / 2 * pt.sum(counts * pt.log1p(z**2 / nu))
    pm.Potential("likelihood", counts.sum() * peak - falls)


class WhiteningTransform(Transform):  # type: ignore[misc]
    """A similar change of variables for `pm.sample`: coef = mean + root·z, with z near N(0, I).

    A coefficient with a horseshoe is then stretched, and one with bounds is bent. This changes how
    fast NUTS mixes, and never the distribution of `coef`.
    """

    name, ndim_supp = "whitened", 1

    def __init__(self, whitening: Whitening) -> None:
        model, replaced, (mean, sd) = whitening.model, whitening.fit.replaced, whitening.u_moments
        origin, matrix = (model.coef_map[model.kept] @ part for part in whitening.phi_map)
        self.mean, self.root = model.basis.coef[model.kept] + origin + matrix @ mean, matrix * sd
        self.at, self.centres = np.searchsorted(model.kept, replaced.at), replaced.centres
        self.data: Data = whitening.numbers
        self.unit, self.gain = whitening.x_unit, matrix @ self.data.get("gain", matrix[:, :0])

    def _x_and_stretch(self, coef: Any, inputs: Any) -> tuple[Any, Any]:
        """`inputs` are those of the variable: its size, and then the horseshoes' precision."""
        x, shrunk = (coef[self.at] - self.centres) / self.unit, len(self.data.get("group", ()))
        if not shrunk:
            return x, np.float64(1)
        return x, _stretch(self.data, [inputs[1] * self.unit[-shrunk:] ** 2])[1]

    def backward(self, value: Any, *inputs: Any) -> Any:
        x, stretch = self._x_and_stretch(straight := self.mean + self.root @ value, inputs)
        return straight + self.gain @ (_bend(self.data, x * stretch)[0] - x)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        x, stretch = self._x_and_stretch(self.mean + self.root @ value, inputs)
        return pt.log(stretch).sum() + _bend(self.data, x * stretch)[1]  # up to a constant

    def forward(self, value: Any, *inputs: Any) -> Any:
        (x, stretch), data, unbend = self._x_and_stretch(value, inputs), self.data, 0.0
        if (soft := data.get("softness")) is not None:
            below, above = (data["lower"] - x) / soft, (x - data["upper"]) / soft
            unbend = soft * (pt.log1mexp(below) - pt.log1mexp(above))
        straight = value - self.gain @ (x - (x + unbend) / stretch)
        return np.linalg.inv(self.root) @ (straight - self.mean)
