"""R-hat, effective sample sizes and divergences, which say whether to trust the chains."""

from dataclasses import dataclass

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bayesian.draws import Draws
from bayeslin.bayesian.model import Model
from bayeslin.bayesian.noise import scale_names
from bayeslin.errors import counted, listed

HIGHEST_R_HAT = 1.01
LEAST_ESS = 400


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """Each array runs over the coefficients (NaN if dropped), σ, and the noise's others."""

    names: tuple[str, ...]
    r_hat: Array
    ess_bulk: Array
    ess_tail: Array
    divergences: int
    saturated: int  # draws whose trajectories were cut short at the greatest tree depth

    def troubles(self) -> list[str]:
        names, ess, found = np.array(self.names), np.fmin(self.ess_bulk, self.ess_tail), []
        simplify = "Try tighter or lighter-tailed priors, or fewer nearly collinear columns."
        if self.divergences:
            found.append(
                f"{counted(self.divergences, 'transition')} diverged, even with short steps, so "
                f"the sampler may have missed part of the posterior. {simplify}"
            )
        if (high := self.r_hat > HIGHEST_R_HAT).any():
            found.append(
                f"The chains disagree on {listed(names[high], 4)}: R-hat is up to "
                f"{self.r_hat[high].max():.3f}, above {HIGHEST_R_HAT}. Raise draws=. If that does "
                "not help, a prior may conflict with the data and give the posterior two modes."
            )
        if (low := ess < LEAST_ESS).any():
            found.append(
                f"The effective sample size of {listed(names[low], 4)} is as low as "
                f"{ess[low].min():.0f}, under {LEAST_ESS}, so intervals are rough. Raise draws=."
            )
        if self.saturated:
            found.append(
                f"{counted(self.saturated, 'draw')} reached the greatest tree depth, so the "
                f"sampler moved slowly. {simplify}"
            )
        return found


def diagnose(model: Model, draws: Draws) -> Diagnostics:
    """Rank-normalised split R-hat, and bulk and tail effective sample sizes, from ArviZ."""
    from arviz_stats.base import array_stats

    slopes = [f"log σ on {name}" for name in scale_names(model.specification)]
    names = (*model.names, "σ", *["ν"] * (draws.nu is not None), *slopes, *draws.spreads)
    each = (draws.sigma, draws.nu, draws.gamma, *draws.spreads.values())
    noise = (values for values in each if values is not None)
    table = np.column_stack([draws.phi @ model.coef_map.T, *noise])
    kept = np.delete(np.arange(len(names)), model.dropped)
    chains = table.T[kept].reshape(len(kept), draws.chains, -1)
    # ArviZ wants two chains for R-hat, and the halves of a lone one will do.
    halves = chains[..., : chains.shape[-1] // 2 * 2].reshape(len(kept), 2, -1)
    figures = np.full((3, len(names)), np.nan)
    with np.errstate(all="ignore"):
        figures[0, kept] = array_stats.rhat(chains if draws.chains > 1 else halves)
        sizes = [array_stats.ess(chains), array_stats.ess(chains, method="tail", prob=(0.05, 0.95))]
    figures[1:, kept] = np.nan_to_num(sizes)  # too few draws to tell is too few
    counts = (int(draws.statistics[name].sum()) for name in ("diverging", "reached_max_treedepth"))
    return Diagnostics(names, figures[0], figures[1], figures[2], next(counts), next(counts))
