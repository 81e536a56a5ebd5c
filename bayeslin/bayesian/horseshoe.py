"""A model's regularised horseshoes, as arrays. See `Horseshoe` for the definition."""

from typing import Any, NamedTuple

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bayesian.model import Model
from bayeslin.bayesian.priors import Horseshoe


class Horseshoes(NamedTuple):
    """Coefficients with equal horseshoe priors form a group, which shares one τ and one slab c."""

    members: Array  # the coefficients
    group: Array  # for each member
    column_sds: Array  # for each member
    global_scale: Array  # for each group, the scale of τ's prior, over σ
    slab_scale: Array  # for each group, s
    slab_shape: Array  # for each group, the a for which (s/c)² ~ Gamma(a, rate a)

    @classmethod
    def of(cls, model: Model) -> Horseshoes:
        priors = {j: prior for j, prior in model.stated.items() if isinstance(prior, Horseshoe)}
        distinct = list(dict.fromkeys(priors.values()))
        members = np.array(list(priors), dtype=int)
        group = np.array([distinct.index(prior) for prior in priors.values()], dtype=int)
        odds = [prior.odds(int((group == k).sum())) for k, prior in enumerate(distinct)]
        sds = model.column_sds[members]
        return cls(
            members,
            group,
            np.where(sds > 0, sds, 1.0),
            np.array(odds) / model.basis.total_weight**0.5,  # √n, whatever the weights' units
            np.array([prior.slab_scale for prior in distinct]) * model.response_sd,
            np.array([prior.slab_df for prior in distinct]) / 2,
        )


def horseshoe_precision(column_sds: Any, tau: Any, local: Any, slab: Any) -> Any:
    """Each slope's prior precision, sd(x)²·(1/(τλ)² + 1/c²), in NumPy or PyTensor."""
    return (column_sds / (tau * local)) ** 2 + (column_sds / slab) ** 2
