"""The sampler's own model, with named coefficients and an observed response, to be extended."""

from typing import Any

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bayesian.mcmc.whitening import Whitening
from bayeslin.bayesian.model import Model
from bayeslin.bayesian.noise import Observations, scale_names
from bayeslin.data.rows import Block, Rows
from bayeslin.errors import BayeslinError
from bayeslin.moments.targets import Targets

MOST_OBSERVED_CELLS = 200_000


def to_pymc(model: Model, rows: Rows | None) -> Any:
    """A `pymc.Model` with "coef" over "term", "sigma" and, if the rows are few, an observed "y".

    "coef" is a function of standardised free variables, so that it samples well in any units.
    With many rows, or none, the likelihood is the potential that the engine uses.
    """
    if model.is_point_mass:
        raise BayeslinError("The fit is perfect and σ is 0, so there is nothing to sample.")
    coordinates = Whitening.of(model, rows)
    import pymc as pm
    import pytensor.tensor as pt

    from bayeslin.bayesian.mcmc.whitened_model import likelihood, parameters

    basis, numbers = model.basis, coordinates.numbers
    data = {name: pt.as_tensor(np.asarray(values), name=name) for name, values in numbers.items()}
    kept = np.delete(np.arange(len(model.names)), model.dropped)
    origin, matrix = coordinates.phi_map
    with pm.Model(coords={"term": [model.names[j] for j in kept]}, model=None) as built:
        found = parameters(data, lambda sigma: model.sigma.log_density(sigma, pt))
        phi = origin + matrix @ found["u"]
        pm.Deterministic("coef", basis.coef[kept] + model.coef_map[kept] @ phi, dims="term")
        if "gamma" in found:
            built.add_coord("scale_term", scale_names(model.specification))
            pm.Deterministic("noise_scale", found["gamma"], dims="scale_term")
        for name in found.keys() & {"tau", "slab"}:
            pm.Deterministic(name, found[name])
        for variable in built.free_RVs:
            built.set_initval(variable, numbers.get(f"{variable.name}_start"))
        if rows is None or basis.n * model.dimension > MOST_OBSERVED_CELLS:
            likelihood(data, found)
            return built
        table = rows.collect(lambda block: _table(model, block), basis.shift)
        (fitted, residuals, weights), q, columns = np.split(table, [3, 3 + basis.rank])
        built.add_coord("row", range(basis.n))
        mean, scale = fitted + phi[: basis.rank] @ q, found["sigma"] / np.sqrt(weights)
        if "gamma" in found:
            scale = scale * pt.exp(found["gamma"] @ columns)
        family, shape = (pm.StudentT, {"nu": found["nu"]}) if "nu" in found else (pm.Normal, {})
        family("y", mu=mean, sigma=scale, observed=fitted + residuals, dims="row", **shape)
    return built


def _table(model: Model, block: Block) -> Array:
    """Least squares' fit and residual, the weight, the whitened row and the columns of log σ."""
    cases, targets = Observations.of(model, block), Targets(model.basis, block.x)
    each = [targets.value + cases.offset, cases.residuals, cases.weights]
    table = np.vstack([*each, targets.loadings, cases.scale_columns])
    return np.repeat(table, cases.counts.astype(int), axis=1)
