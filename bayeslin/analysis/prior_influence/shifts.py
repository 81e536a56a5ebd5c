"""What each prior does to the coefficients: how far it moves them, and how it narrows them."""

from typing import Any, cast

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bayesian.model import Model
from bayeslin.bayesian.posterior import PosteriorInference
from bayeslin.bayesian.priors import Horseshoe


def _subject(model: Model, j: int) -> str:
    return "horseshoe's slopes" if isinstance(model.non_gaussian[j], Horseshoe) else model.names[j]


def prior_shifts(posterior: PosteriorInference) -> dict[str, Array]:
    """Each prior's share of every coefficient's move from least squares.

    At the posterior mean the data's pull, −Δθ/σ², balances the priors', and each prior prior_shifts only
    along the function that it is a prior on. So Δθ splits into those directions in just one way.
    """
    model = posterior.model
    parts = {part.subject: part.rows for part in model.gaussians}
    for j in model.non_gaussian:
        subject = _subject(model, j)
        parts[subject] = np.vstack([parts.get(subject, model.rows[:0]), model.coef_map[j]])
    if not parts:
        return {}
    parts = {
        name: rows / np.linalg.norm(rows, axis=1, keepdims=True) for name, rows in parts.items()
    }
    moved = cast(Any, posterior).mean_phi * (np.arange(model.dimension) < model.basis.rank)
    forces = np.linalg.lstsq(np.vstack(list(parts.values())).T, moved)[0]
    shares = np.split(forces, np.cumsum([len(rows) for rows in parts.values()])[:-1])
    return {
        name: model.coef_map @ (share @ parts[name])
        for name, share in zip(parts, shares, strict=True)
    }


def prior_narrowing(model: Model) -> dict[str, Array]:
    """The share of each coefficient's least-squares variance that each prior alone would remove."""
    basis = model.basis
    sigma = (basis.rss / basis.df_resid) ** 0.5
    loadings = basis.coef_map.T / np.maximum(np.linalg.norm(basis.coef_map, axis=1), 1e-300)
    shares: dict[str, Array] = {}
    for part in model.gaussians:
        _, singular, right = np.linalg.svd(part.rows[:, : basis.rank] * sigma, full_matrices=False)
        shares[part.subject] = singular**2 / (1 + singular**2) @ (right @ loadings) ** 2
    for j in model.non_gaussian:
        subject = _subject(model, j)
        shares[subject] = np.maximum(shares.get(subject, 0), 0.5 * (loadings[:, j] @ loadings) ** 2)
    return shares
