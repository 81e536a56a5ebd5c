"""Group effects: each level of a factor has coefficients of its own, drawn from one normal."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import combinations
from typing import Any

import numpy as np

from bayeslin.arrays import Array
from bayeslin.design.group_sums import GroupSums, Pile, add_each
from bayeslin.design.group_terms import AVERAGE, NEW, GroupFactor
from bayeslin.design.rows import Block, Rows
from bayeslin.errors import BayeslinError, listed
from bayeslin.moments.basis import Basis
from bayeslin.moments.dependence import (
    Dependence,
    Generalised,
    Shared,
    by_position,
    standard_columns,
)
from bayeslin.moments.penalised import MainFactor, Rest, invert_plus_identity, level_roots
from bayeslin.parallel import portions

MOST_REST = 6_000  # effects outside the main factor


def _sizes(factors: Sequence[GroupFactor]) -> list[int]:
    return [factor.grouping.count * len(factor.columns) for factor in factors]


def require_room(factors: Sequence[GroupFactor]) -> None:
    if (rest := sum(sizes := _sizes(factors)) - max(sizes)) > MOST_REST:
        largest = factors[int(np.argmax(sizes))].grouping.name
        raise BayeslinError(
            f"There are {rest:,} group effects besides those of {largest}, and the limit is "
            f"{MOST_REST:,}. Use fewer group terms, or absorb the effects, as in y ~ x | a + b."
        )


@dataclass(frozen=True, eq=False)
class GroupEffects(Dependence):
    """x holds each factor's Λ, row by row, for its standard columns Z.

    `own` has each factor's ZᵀW[Z, S] by level, of shape (q, q + k, levels). For each two factors,
    `crossed` has the pairs of levels that occur, as keys, and their ZᵀWZ′.
    """

    factors: tuple[GroupFactor, ...] = field()
    own: tuple[Array, ...]
    crossed: tuple[GroupSums, ...]
    rss: float
    n: float

    kind = "group effects"

    @classmethod
    def of(cls, basis: Basis, rows: Rows, factors: tuple[GroupFactor, ...]) -> GroupEffects:
        def products(keys: Array, left: Array, right: Array, mass: Array | None) -> Pile[GroupSums]:
            left = left if mass is None else left * mass
            return GroupSums.of(keys, (left[:, None] * right).reshape(-1, len(keys)).T)

        def work(block: Block) -> list[Pile[GroupSums]]:
            s, mass = standard_columns(basis, block), block.mass
            each = [(f.codes(block), f.standard_columns(block), f.grouping.count) for f in factors]
            piles = [products(codes, z, np.vstack([z, s]), mass) for codes, z, _ in each]
            for (a, left, _), (b, right, count) in combinations(each, 2):
                piles.append(products(a.astype(np.int64) * count + b, left, right, mass))
            return piles

        piles = rows.reduce(work, add_each, basis.shift)
        sums = [pile.whole() for pile in piles]
        own = tuple(
            np.ascontiguousarray(each.sums.T).reshape(len(factor.columns), -1, len(each))
            for factor, each in zip(factors, sums, strict=False)
        )
        return cls(factors, own, tuple(sums[len(factors) :]), basis.rss, basis.n)

    @cached_property
    def main(self) -> int:
        return int(np.argmax(_sizes(self.factors)))

    @cached_property
    def _offsets(self) -> dict[int, int]:
        """Where each other factor's effects begin among the rest, level by level."""
        sizes = {f: size for f, size in enumerate(_sizes(self.factors)) if f != self.main}
        return dict(zip(sizes, np.cumsum([0, *sizes.values()]).tolist(), strict=False))

    def places(self, f: int, codes: Array) -> Array:
        """The places of these levels' effects among the rest: (q, levels)."""
        width = len(self.factors[f].columns)
        return np.asarray(self._offsets[f] + codes * width + np.arange(width)[:, None])

    @cached_property
    def main_factor(self) -> MainFactor:
        from scipy.sparse import csr_array

        sums, size = self.own[self.main], sum(_sizes(self.factors)) - max(_sizes(self.factors))
        q, k, count = len(sums), sums.shape[1] - len(sums), sums.shape[2]
        root, inverse = level_roots(sums[:, :q])
        of_s = np.einsum("acl,ckl->akl", inverse, sums[:, q:])
        gram = np.diag([*np.zeros(size), *np.ones(k - 1), self.rss])
        if not size:
            return MainFactor(root, of_s.mT, gram - (of_s @ of_s.mT).sum(axis=0))
        for f in self._offsets:
            at, own = self.places(f, np.arange(self.own[f].shape[2])), self.own[f]
            gram[at[:, None], at] = own[:, : len(own)]
            gram[at, size:] = own[:, len(own) :].mT
        gram[size:, :size] = gram[:size, size:].T
        entries = [(np.arange(count), size + np.arange(k)[:, None], of_s)]
        for (f, g), pairs in zip(combinations(range(len(self.own)), 2), self.crossed, strict=True):
            a, b = np.divmod(pairs.keys, self.own[g].shape[2])
            block = pairs.sums.T.reshape(len(self.own[f]), -1, len(a))
            if g == self.main:
                f, g, a, b, block = g, f, b, a, block.swapaxes(0, 1)
            if f == self.main:
                entries.append(
                    (a, self.places(g, b), np.einsum("acl,ckl->akl", inverse[..., a], block))
                )
            else:
                left, right = self.places(f, a)[:, None], self.places(g, b)
                gram[left, right] = gram[right, left] = block
        at = np.hstack([np.reshape(np.broadcast_arrays(*each[:2]), (2, -1)) for each in entries])
        values = np.hstack([each[2].reshape(q, -1) for each in entries])
        between = [csr_array((each, at.astype(np.int32)), (count, size + k)) for each in values]
        return MainFactor(root, between, gram - sum((b.T @ b).toarray() for b in between))

    @property
    def within_rss(self) -> float:
        """What the columns and the main factor's effects leave of y, if those are unpenalised."""
        k = self.own[0].shape[1] - len(self.own[0])
        within = self.main_factor.within[-k:, -k:]
        values, vectors = np.linalg.eigh(within[:-1, :-1])
        along = (within[-1, :-1] @ vectors)[values > 1e-11]
        return float(within[-1, -1] - along @ (along / values[values > 1e-11]))

    @cached_property
    def _spans(self) -> list[tuple[slice, int]]:
        ends = np.cumsum([0, *(len(each) ** 2 for each in self.own)]).tolist()
        return [(slice(*ends[f : f + 2]), len(each)) for f, each in enumerate(self.own)]

    def roots(self, x: Array) -> list[Array]:
        return [x[..., span].reshape(*x.shape[:-1], q, q) for span, q in self._spans]

    @cached_property
    def names(self) -> tuple[str, ...]:
        names = []
        for factor in self.factors:
            columns, group, pairs = factor.columns, factor.grouping.name, factor.pairs
            names += [f"sd({column} | {group})" for column in columns]
            names += [
                f"cor({columns[i]}, {columns[j]} | {group})" for i, j in zip(*pairs, strict=True)
            ]
        return tuple(names)

    @cached_property
    def free(self) -> Array:
        lower = [np.tril(f.sets == f.sets[:, None]).ravel() for f in self.factors]
        return np.flatnonzero(np.concatenate(lower))

    @cached_property
    def cost(self) -> float:
        return self.main_factor.cost

    @cached_property
    def _floors(self) -> list[Array]:
        """For each effect, about the least Λ that the data could tell from 0."""
        return [(own.diagonal().mean(axis=0) * own.shape[2] ** 0.5) ** -0.5 for own in self.own]

    def start(self) -> Array:
        """Each column's spread by the method of moments, as if it were the only one."""
        noise, roots = self.within_rss / max(self.n - max(_sizes(self.factors)), 1), []
        for own, floor in zip(self.own, self._floors, strict=True):
            squares = own.diagonal().T
            seen = (own[:, -1] ** 2 / np.where(squares > 0, squares, np.inf)).sum(axis=1)
            variances = (seen / noise - (squares > 0).sum(axis=1)) / squares.sum(axis=1)
            roots.append(np.diag(np.sqrt(np.maximum(variances, 2 * floor**2))).ravel())
        return np.concatenate(roots)

    def scales(self, x: Array) -> Array:
        each = zip(self.roots(x), self._floors, strict=True)
        return np.concatenate([np.repeat(np.linalg.norm(r, axis=1) + f, len(r)) for r, f in each])

    def settled(self, x: Array) -> Array:
        return np.where(np.abs(x) < 1e-4 * self.scales(np.zeros_like(x)), 0.0, x)

    def _rest(self, moments: Array, roots: Sequence[Array]) -> Rest:
        counts = [self.factors[f].grouping.count for f in self._offsets]
        return Rest(moments, [roots[f] for f in self._offsets], counts)

    def moments(self, x: Array) -> Generalised:
        roots = self.roots(x)
        gram, log_det, pullback = self.main_factor.eliminate(roots[self.main])
        if not self._offsets:
            return Generalised(gram, log_det, lambda middle: pullback(middle).reshape(x.shape))
        rests = [self._rest(each, [root[i] for root in roots]) for i, each in enumerate(gram)]

        def gradient(middle: Array) -> Array:
            wider, slopes = zip(*map(Rest.pullback, rests, middle, strict=True), strict=True)
            by_factor = list(map(np.array, zip(*slopes, strict=True)))
            by_factor.insert(
                self.main, pullback(wider[0][None] if len(x) == 1 else np.array(wider))
            )
            return np.hstack([each.reshape(len(x), -1) for each in by_factor])

        log_det = log_det + [rest.log_det for rest in rests]
        return Generalised(np.array([rest.gram for rest in rests]), log_det, gradient)

    def reported(self, x: Array, sigma: Array) -> Array:
        """The correlation of an effect that has no spread is NaN."""
        found = []
        for factor, root in zip(self.factors, self.roots(x), strict=True):
            root, (i, j) = factor.to_raw @ root, factor.pairs
            sds = np.sqrt((root * root).sum(axis=2))
            scale = np.where((sds[:, i] * sds[:, j]).real > 0, sds[:, i] * sds[:, j], np.nan)
            found += [sds * sigma[:, None], (root[:, i] * root[:, j]).sum(axis=2) / scale]
        return np.hstack(found)

    def at_boundary(self, x: Array) -> list[str]:
        values = zip(self.names, self.reported(x[None], np.ones(1))[0], strict=True)
        ends = {n: v for n, v in values if (v == 0 if n.startswith("sd") else abs(v) > 1 - 1e-9)}
        phrases = [f"{name} is {value:.0f}" for name, value in ends.items()]
        for factor, root in zip(self.factors, self.roots(x), strict=True):
            is_told = any(name.endswith(f" | {factor.grouping.name})") for name in ends)
            if not root.diagonal().all() and not is_told:
                phrases.append(f"one effect of {factor.grouping.name} follows from its others")
        return phrases

    def between(self, x: Array) -> Array:
        each = zip(self.own, self.roots(x), strict=True)
        total = sum((r * (own[:, : len(own)].sum(axis=2) @ r)).sum(axis=(1, 2)) for own, r in each)
        return np.asarray(total / self.n)

    def noise_df(self, basis: Basis) -> float:
        return max(basis.df_resid - sum(_sizes(self.factors)), basis.df_resid / 4)

    @property
    def group_df(self) -> float:
        return max(min(factor.grouping.count for factor in self.factors) - 1, 2)

    def require_identified(self, basis: Basis) -> None:
        """The information on the covariances and σ is singular everywhere if it is at Λ = I.

        It is minus the Hessian of log|V| + log|A| in the covariances, found from that in Λ.
        """
        free, eyes = self.free, [np.eye(q) for _, q in self._spans]
        scales = self.scales(np.zeros(sum(eye.size for eye in eyes)))
        unit = scales * np.concatenate(eyes, axis=None)

        def slopes(x: Array) -> Array:
            gram, _, gradient = self.moments(x[None])
            middle = np.pad(np.linalg.inv(gram[:, :-1, :-1]), [(0, 0), (0, 1), (0, 1)])
            each = zip(self.roots(gradient(middle)[0]), self.roots(x), strict=True)
            by_covariance = [np.linalg.solve(root.T, slope.T) / 2 for slope, root in each]
            both = [
                (2 - eye) * c * np.outer(f, f)
                for eye, c, f in zip(eyes, by_covariance, self._floors, strict=True)
            ]
            return np.asarray(np.concatenate([part.ravel() for part in both])[free])

        steps = 1e-3 * np.eye(len(unit))[free] * scales
        halves = np.where(unit[free] > 0, 2.0, 1.0)
        information = np.array([slopes(unit - h) - slopes(unit + h) for h in steps]) / (
            2e-3 * halves[:, None]
        )
        of_sigma = slopes(unit)
        information = (information + information.T) / 2 - np.outer(
            of_sigma, of_sigma
        ) / basis.df_resid
        values, vectors = np.linalg.eigh(information)
        if values[0] > 1e-6 * max(values[-1], 1):
            return
        entries = [(f, i, j) for f in self.factors for i in f.columns for j in f.columns]
        named = [entries[free[at]] for at in np.flatnonzero(np.abs(vectors[:, 0]) > 0.05)]
        subjects = dict.fromkeys(f"{i} by {f.grouping.name}" for f, i, _ in named)
        raise BayeslinError(
            f"These data cannot determine the spread of {listed(subjects)}. That happens when a "
            "group is also a fixed term, when two factors make the same groups, or when a slope's "
            "column does not vary within the groups. Leave out one such term."
        )

    def levels(self, block: Block) -> Sequence[Any]:
        """Each factor's codes, and then its standard columns."""
        return [part for f in self.factors for part in (f.codes(block), f.standard_columns(block))]

    def _covariances(self, root: Array) -> Array:
        """Of each main level's effects, given its rows and all else: (q, q, levels)."""
        scaled = root.T @ self.main_factor.root
        inner = invert_plus_identity(np.einsum("ail,acl->icl", scaled, scaled)[None])[0][0]
        return np.asarray(root @ np.einsum("ai,icl->acl", root, inner))

    def given(self, x: Array) -> Callable[[Sequence[Any]], Shared]:
        main, roots = self.main_factor, self.roots(x)
        root = roots[self.main]
        covariance = self._covariances(root)
        gain = np.einsum("ail,cil->acl", covariance, main.root)  # a level's effects are gain·b
        rest, left = None, np.array(main.between) if not self._offsets else None
        tables = {}
        if left is None:
            rest = self._rest(main.eliminate(root[None])[0][0], roots)
            leaving = np.vstack([-rest.effects, np.eye(rest.effects.shape[1])])
            left = np.array([b @ leaving for b in main.between])
            for f in self._offsets:
                tables[f] = rest.effects[self.places(f, np.arange(self.own[f].shape[2]))]
        tables[self.main] = np.einsum("acl,clk->alk", gain, left)
        return partial(self._shared, roots, tables, covariance, gain, rest)

    def _shared(
        self,
        roots: Sequence[Array],
        tables: dict[int, Array],
        covariance: Array,
        gain: Array,
        rest: Rest | None,
        levels: Sequence[Any],
    ) -> Shared:
        """`tables` has each factor's effects for the columns of S: (q, levels, k)."""
        size = len(levels[0])
        fitted, known = np.zeros((tables[self.main].shape[2], size)), {}
        variance, noise = np.zeros((2, size))
        for f, (codes, z) in enumerate(zip(levels[::2], levels[1::2], strict=True)):
            if (codes < 0).any():
                spread = ((roots[f].T @ z) ** 2).sum(axis=0)
                variance, noise = (
                    variance + spread * (codes == NEW),
                    noise + spread * (codes == AVERAGE),
                )
                codes, z = np.maximum(codes, 0), z * (codes >= 0)
            fitted += np.einsum("am,amk->km", z, tables[f].take(codes, axis=1))
            known[f] = codes, z
        codes, z = known[self.main]
        variance += np.einsum("am,acm,cm->m", z, covariance.take(codes, axis=2), z)
        if rest is not None:
            from scipy.sparse import csr_array

            places = np.vstack([self.places(f, known[f][0]) for f in self._offsets])
            values = np.vstack([known[f][1] for f in self._offsets])
            pointers = np.arange(0, values.size + 1, len(values))
            rows = csr_array((values.T.ravel(), places.T.ravel(), pointers), (size, rest.size))
            through = np.einsum("am,acm->cm", z, gain.take(codes, axis=2))
            for b, factor in zip(self.main_factor.between, through, strict=True):
                rows = rows - csr_array(b[codes][:, : rest.size] * factor[:, None])
            for at in portions(size, (1 << 21) // rest.size + 1):
                part = rows[at]
                variance[at] += (part * (part @ rest.covariance)).sum(axis=1)
        return Shared(fitted, variance, noise)

    def inverse_rows(self, x: Array, basis: Basis, rows: Rows) -> Iterator[Iterator[Array]]:
        def read(block: Block) -> tuple[Array, Array, Array, Sequence[Any]]:
            return standard_columns(basis, block), block.precision, block.repeats, levels(block)

        def at(s: Array, weights: Array, counts: Array, levels: Any, each: Array) -> Array:
            fitted, variance, _ = self.given(each)(levels)
            return np.vstack(
                [weights * (s - fitted), weights * (1 - weights * variance), weights, counts]
            )

        levels = self.levels
        return (map(partial(at, *part), x) for part in rows.map(read, basis.shift))

    def explained_noise(self, x: Array, coef: Array, basis: Basis, rows: Rows) -> dict[str, Array]:
        """The errors of two rows' fitted effects correlate as their directions' product."""
        given = self.given(x)
        values, vectors = np.linalg.eigh(self._covariances(self.roots(x)[self.main]).T)
        roots = vectors * np.sqrt(np.maximum(values, 0))[:, None]

        def work(block: Block) -> Array:
            fitted, variance, _ = given(levels := self.levels(block))
            codes, z = levels[2 * self.main : 2 * self.main + 2]
            loadings = np.einsum("am,mac->cm", z, roots[codes])
            directions = loadings / np.maximum(np.linalg.norm(loadings, axis=0), 1e-300)
            return np.array([coef @ fitted, variance, codes, *directions])

        names = ["offset", "group leverage", "group"]
        names += [f"group direction {j}" for j in range(values.shape[1])]
        return dict(zip(names, by_position(rows, basis.shift, work, 0), strict=True))
