"""Priors on how rows depend: on the groups' spreads and correlations, or on ρ.

Each spread has a prior of its own, a term's correlation matrix is uniform (LKJ with η = 1), and so
is ρ. By default an intercept's spread is taken at the means of its slopes' columns, so that the
prior is free of their origins.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayeslin.arrays import Array
from bayeslin.bayesian.model import Model
from bayeslin.bayesian.priors import Exponential, PowerLaw, SigmaPrior
from bayeslin.design.group_terms import GroupFactor
from bayeslin.design.model_spec import Design
from bayeslin.errors import BayeslinError, unknown
from bayeslin.moments.dependence import Dependence


def require_spread_priors(group_sd: Any) -> None:
    for prior in group_sd.values() if isinstance(group_sd, Mapping) else filter(None, [group_sd]):
        if not isinstance(prior, SigmaPrior) or isinstance(prior, PowerLaw):
            raise BayeslinError(
                f"group_sd={prior!r} is not a prior for a spread. Use bl.Exponential, "
                "bl.HalfNormal, bl.HalfCauchy or bl.HalfStudentT."
            )


@dataclass(frozen=True, eq=False)
class Spreads:
    """For each factor: its effects' `priors`, and whether the user stated any of them."""

    dependence: Dependence
    priors: tuple[tuple[SigmaPrior, ...], ...]
    stated: tuple[bool, ...]

    @classmethod
    def of(cls, dependence: Dependence, model: Model, group_sd: Any) -> Spreads:
        """`group_sd` is one prior, or a mapping from groups or from names such as "sd(x | g)"."""
        factors, given = dependence.factors, group_sd
        keys = [
            [
                (f"sd({c} | {f.grouping.name})", f"{c} | {f.grouping.name}", f.grouping.name, "*")
                for c in f.columns
            ]
            for f in factors
        ]
        known = [key for factor in keys for column in factor for key in column]
        given = given if isinstance(given, Mapping) else {"*": given} if given else {}
        given = {Design.spelling(key, set(known)) or key: prior for key, prior in given.items()}
        for key in given.keys() - set(known):
            raise unknown("spread", str(key), [key for key in known if key != "*"])
        unit = model.response_sd * model.basis.mean_weight**0.5
        own = [[next(filter(None, map(given.get, column)), None) for column in f] for f in keys]
        priors = tuple(
            tuple(
                p or Exponential(mean=float(unit / s)) for p, s in zip(each, f.scale, strict=True)
            )
            for f, each in zip(factors, own, strict=True)
        )
        return cls(dependence, priors, tuple(map(any, own)))

    @property
    def factors(self) -> tuple[GroupFactor, ...]:
        return self.dependence.factors

    @cached_property
    def maps(self) -> list[Array]:
        """From effects on the standard columns to those that the priors are on."""
        each = zip(self.factors, self.stated, strict=True)
        return [f.to_raw if is_stated else np.diag(1 / f.scale) for f, is_stated in each]

    @cached_property
    def flat(self) -> list[SigmaPrior]:
        return [prior for priors in self.priors for prior in priors]

    def widened(self, factor: float) -> Spreads:
        return replace(self, priors=tuple(tuple(p.widened(factor) for p in f) for f in self.priors))

    def statements(self) -> dict[str, str]:
        words = {} if self.factors else {"ρ": "uniform from −1 to 1"}
        for factor, priors, is_stated in zip(self.factors, self.priors, self.stated, strict=True):
            name = factor.grouping.name
            for column, prior in zip(factor.columns, priors, strict=True):
                is_moved = column == "Intercept" and factor.centre.any() and not is_stated
                words[f"sd({column} | {name})"] = (
                    f"{prior}{', at the slopes’ means' * int(is_moved)}"
                )
            if len(set(factor.sets)) < len(factor.sets):
                words[f"correlations within {name}"] = "uniform"
        return words

    def sds(self, x: Array) -> Array:
        """The spreads that the priors are on, over σ: (B, effects)."""
        each = zip(self.maps, self.dependence.roots(x), strict=True)
        return np.hstack([np.linalg.norm(to_own @ root, axis=2) for to_own, root in each])

    def log_density(self, x: Array, sigma: Array) -> Array:
        """That of the spreads' logs, or of atanh ρ, for σ of shape (B, J)."""
        if not self.factors:
            return np.asarray(-2 * np.log(np.cosh(x)) - np.log(2) + 0 * sigma)
        each = zip(self.flat, self.sds(x).T[..., None] * sigma, strict=True)
        return np.asarray(sum(prior.log_density(sd) + np.log(sd) for prior, sd in each))

    @cached_property
    def partners(self) -> list[tuple[Array, Array]]:
        """For each factor, the row and column in its Cholesky factor of each correlation."""
        return [np.nonzero(np.tril(f.sets == f.sets[:, None], -1)) for f in self.factors]

    @cached_property
    def tails(self) -> Array:
        """A row z of the unit triangle has density (1 + ‖z‖²)^−tail, for a uniform matrix."""
        return np.concatenate([(np.bincount(f.sets)[f.sets] + 1) / 2 for f in self.factors])

    @cached_property
    def inverse_maps(self) -> list[Array]:
        return list(map(np.linalg.inv, self.maps))

    def roots(self, sds: Array, slants: Array) -> tuple[Array, Array]:
        """σ·x, from the spreads and from the entries z of unit triangles, with those z's log prior.

        A triangle's rows, scaled to length 1, are the Cholesky factor of the correlations.
        """
        roots, lengths, column, entry = [], [], 0, 0
        for back, (i, j) in zip(self.inverse_maps, self.partners, strict=True):
            triangle = np.eye(q := len(back)) + 0 * sds[:, :1, None]
            triangle[:, i, j] = slants[:, entry : entry + len(i)]
            lengths.append((triangle * triangle).sum(axis=2))
            triangle *= (sds[:, column : column + q] / np.sqrt(lengths[-1]))[..., None]
            roots.append((back @ triangle).reshape(len(sds), -1))
            column, entry = column + q, entry + len(i)
        return np.concatenate(roots, axis=1), -np.log(np.concatenate(lengths, axis=1)) @ self.tails

    def draw(self, sigma: Array, random: np.random.Generator) -> Array:
        """An x from the prior for each σ."""
        if not self.factors:
            return np.arctanh(random.uniform(-1, 1, (len(sigma), 1)))
        slants = [np.empty((len(sigma), 0))]
        for factor, (i, _) in zip(self.factors, self.partners, strict=True):
            df = (
                np.bincount(factor.sets)[factor.sets]
                + 1
                - np.bincount(i, minlength=len(factor.sets))
            )
            scales = np.sqrt(random.chisquare(df, (len(sigma), len(df))))
            slants.append(random.standard_normal((len(sigma), len(i))) / scales[:, i])
        sds = np.column_stack([prior.draw(random, len(sigma)) for prior in self.flat])
        return np.asarray(self.roots(sds, np.hstack(slants))[0] / sigma[:, None])
