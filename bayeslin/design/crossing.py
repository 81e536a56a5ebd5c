"""Least squares on the dummies D of some factors, from the weights of their levels and pairs.

The factor with most levels is the *main* one, and the others' levels together are the *rest*:

    DᵀWD = [[N, B], [Bᵀ, R]],   C = R − BᵀN⁻¹B.

N is diagonal, so the main factor is eliminated exactly, and only C is left to solve.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import accumulate, pairwise, permutations
from operator import iadd
from typing import Any

import numpy as np

from bayeslin.arrays import Array
from bayeslin.design.laplacian import Operator, conjugate_gradients, dense_inverse, sparse_inverse
from bayeslin.design.matrix import full
from bayeslin.errors import BayeslinError
from bayeslin.parallel import cores, ordered_map, portions

TOLERANCE = 1e-11  # of the fitted values, as a share of a column's length
DENSE_LEVELS = 400  # of the rest, up to which C is inverted at once
LEVERAGE_LEVELS = 5_000  # of the rest, up to which it can be inverted
PAIR_WORK = 3e8  # products, past which C is not formed
MOST_PROBES = 512


def _tally(rows: Array, columns: Array, mass: Array | None, shape: tuple[int, int]) -> Any:
    """The weight of each pair, dense if most pairs occur."""
    from scipy.sparse import csr_array

    if shape[0] * shape[1] <= max(4 * len(rows), 1 << 16):
        cells = np.bincount(rows * shape[1] + columns, mass, shape[0] * shape[1])
        return cells.reshape(shape).astype(float, copy=False)
    at = rows.astype(np.int32), columns.astype(np.int32)
    return csr_array((np.ones(len(rows)) if mass is None else mass, at), shape)


def _components(pairs: Any) -> Array:
    """A label for each column, the same for any two that have entries in one row."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    size = pairs.shape[1]
    if isinstance(pairs, np.ndarray) and pairs[:100].all(axis=1).any():
        return np.zeros(size, int)
    for rows in (2 * size, None):  # a few of the rows often join them all
        own = csr_array(pairs[:rows])
        pointers = np.concatenate([np.zeros(size, own.indptr.dtype), own.indptr])
        graph = csr_array((own.data, own.indices, pointers), (len(pointers) - 1,) * 2)
        count, labels = connected_components(graph, directed=False)
        if count == 1:
            break
    return np.asarray(labels[:size])


def _side_by_side(blocks: Sequence[Any]) -> Any:
    from scipy.sparse import csr_array, hstack

    if len(blocks) == 1:
        return blocks[0]
    if all(isinstance(block, np.ndarray) for block in blocks):
        return np.hstack(blocks)
    return hstack(list(map(csr_array, blocks)), format="csr")


@dataclass(frozen=True, eq=False)
class Crossing:
    """`weights` has each factor's total weight by level, and `pairs` has B, a factor at a time.

    `others` is R without its diagonal, or None with under three factors.
    """

    weights: tuple[Array, ...]
    pairs: tuple[Any, ...] = ()
    others: Any = None

    @classmethod
    def of(cls, codes: Sequence[Array], mass: Array | None) -> Crossing:
        """From each row's level in each factor, where every level occurs."""
        weights = tuple(np.bincount(each, mass).astype(float) for each in codes)
        sizes = list(map(len, weights))
        main = int(np.argmax(sizes))
        rest = [f for f in range(len(codes)) if f != main]

        def table(f: int, g: int) -> Any:
            return _tally(codes[f], codes[g], mass, (sizes[f], sizes[g]))

        pairs = tuple(ordered_map(partial(table, main), rest))
        if len(rest) < 2:
            return cls(weights, pairs)
        from scipy.sparse import block_array, csr_array

        upper = {(f, g): csr_array(table(f, g)) for f, g in permutations(rest, 2) if f < g}
        both = upper | {(g, f): block.T for (f, g), block in upper.items()}
        others = block_array([[both.get((f, g)) for g in rest] for f in rest], format="csr")
        return cls(weights, pairs, others)

    @cached_property
    def main(self) -> int:
        return int(np.argmax(list(map(len, self.weights))))

    @cached_property
    def spans(self) -> dict[int, slice]:
        """Where each other factor's levels are among the rest."""
        rest = [f for f in range(len(self.weights)) if f != self.main]
        ends = pairwise(accumulate((len(self.weights[f]) for f in rest), initial=0))
        return {f: slice(*pair) for f, pair in zip(rest, ends, strict=True)}

    @property
    def rest_size(self) -> int:
        return sum(each.shape[1] for each in self.pairs)

    @cached_property
    def rest_weights(self) -> Array:
        return np.concatenate([np.empty(0), *(self.weights[f] for f in self.spans)])

    @cached_property
    def shares(self) -> Any:
        """N⁻¹B: how each main level's weight is shared among the levels of each other factor."""
        return self._per_weight(_side_by_side(self.pairs or [np.empty((len(self.weights[0]), 0))]))

    def _per_weight(self, pairs: Any) -> Any:
        if isinstance(pairs, np.ndarray):
            return pairs / self.weights[self.main][:, None]
        data = pairs.data / np.repeat(self.weights[self.main], np.diff(pairs.indptr))
        return type(pairs)((data, pairs.indices, pairs.indptr), pairs.shape)

    def _to_main(self, x: Array) -> Array:
        """N⁻¹B·x."""
        each = zip(self.pairs, self.spans.values(), strict=True)
        total: Array = reduce(iadd, (pairs @ x[span] for pairs, span in each))
        total *= (1 / self.weights[self.main])[:, None]
        return total

    def _to_rest(self, x: Array) -> Array:
        """Bᵀ·x."""
        return np.vstack([pairs.T @ x for pairs in self.pairs])

    def _times(self, x: Array) -> Array:
        product = self.rest_weights[:, None] * x - self._to_rest(self._to_main(x))
        return np.asarray(product if self.others is None else product + self.others @ x)

    @cached_property
    def components(self) -> dict[int, Array]:
        """For each other factor, which of its levels are joined through levels of the main one."""
        return dict(zip(self.spans, map(_components, self.pairs), strict=True))

    @cached_property
    def _pins(self) -> Array:
        """For each level of the rest, the heaviest of its component, which a solve can fix at 0."""
        pins = [np.empty(0, int)]
        for f, labels in self.components.items():
            order, heaviest = np.argsort(self.weights[f]), np.empty(labels.max() + 1, int)
            heaviest[labels[order]] = order
            pins.append(heaviest[labels] + self.spans[f].start)
        return np.concatenate(pins)

    @property
    def _free(self) -> Array:
        return np.asarray(self._pins != np.arange(self.rest_size))

    @cached_property
    def inverse(self) -> Array:
        """C⁻, in full."""
        if not self.pairs:
            return np.empty((0, 0))
        matrix = -np.vstack([full(pairs.T @ self.shares) for pairs in self.pairs])
        for span in self.spans.values():  # a Laplacian's diagonal, without the cancellation
            np.fill_diagonal(block := matrix[span, span], 0)
            np.fill_diagonal(block, -block.sum(axis=1))
        if self.others is None:
            return dense_inverse(matrix, self._free, 1e-15)
        return dense_inverse(matrix + full(self.others), self._free, 1e-12)

    @cached_property
    def _jacobi(self) -> Operator:
        inverse = 1 / self.weights[self.main]
        diagonal = self.rest_weights - np.hstack([inverse @ pairs**2 for pairs in self.pairs])
        scale = 1 / np.where(diagonal > 1e-13 * self.rest_weights, diagonal, np.inf)
        return lambda residual: scale[:, None] * residual

    @cached_property
    def _found(self) -> dict[str, Any]:
        """What one solve leaves for the next."""
        return {}

    def _factorised(self) -> Operator:
        """The inverse of each factor's own block of C, for levels that are weakly connected."""
        from scipy.sparse import csr_array, diags_array

        solvers = []
        for span, pairs in zip(self.spans.values(), self.pairs, strict=True):
            if np.square(np.diff(getattr(pairs, "indptr", [0])), dtype=float).sum() > PAIR_WORK:
                return self._jacobi
            links = csr_array(pairs.T @ self._per_weight(pairs))
            links -= diags_array(links.diagonal())
            at = np.flatnonzero(self._free[span])
            laplacian = csr_array(diags_array(links.sum(axis=1)) - links)
            solvers.append((at + span.start, sparse_inverse(laplacian[at][:, at])))

        def precondition(residual: Array) -> Array:
            x = np.zeros(residual.shape)
            for at, solve in solvers:
                x[at] = solve(residual[at])
            return x

        return precondition

    def _solve(self, b: Array, squares: Array) -> tuple[Array, Array]:
        """x with C·x = b, and its residual. `squares` set the scale of each column."""
        goal = TOLERANCE**2 * squares
        found: Any
        if self.rest_size <= DENSE_LEVELS:
            found = conjugate_gradients(self._times, self.inverse.dot, b, goal)
        else:
            quickly = "factor" not in self._found
            precondition = self._jacobi if quickly else self._found["factor"]

            def some(at: Array) -> Any:
                own = b.take(at, axis=1), goal[at]
                return conjugate_gradients(self._times, precondition, *own, 0.3 if quickly else 1)

            parts = list(
                ordered_map(some, np.array_split(range(len(goal)), min(cores(), len(goal))))
            )
            found = tuple(map(np.hstack, zip(*parts, strict=True))) if all(parts) else None
            if quickly and not found:
                self._found["factor"] = self._factorised()
                return self._solve(b, squares)
        if found is None:
            raise BayeslinError(
                "The absorbed effects did not converge: the factors nearly repeat each other, or "
                "the weights differ too widely. Absorb fewer factors."
            )
        return found[0], found[1]

    def project(self, sums: Sequence[Array], squares: Array) -> tuple[list[Array], Array]:
        """Regress k columns on D, given DᵀW times them as a (levels, k) array for each factor.

        The result is the coefficients, in the same form, and the (k, k) Gram matrix of the fitted
        values. `squares` are the columns' own sums of squares.
        """
        means = sums[self.main] / self.weights[self.main][:, None]
        explained = means.T @ sums[self.main]
        if not self.spans:
            return [means], explained
        b = np.vstack([sums[f] for f in self.spans]) - self._to_rest(means)
        probes = self._probes(2 * (self.others is not None and "nulls" not in self._found))
        x, residual = self._solve(
            np.hstack([b, self._times(probes)]), np.append(squares, self.rest_weights @ probes**2)
        )
        if probes.size:  # they cost less beside the columns than on their own
            self._found["nulls"] = probes - x[:, len(squares) :]
        x, residual = x[:, : len(squares)], residual[:, : len(squares)]
        coefficients = {f: x[span] for f, span in self.spans.items()}
        coefficients[self.main] = means - self._to_main(x)
        # With the residual added, the error is of the second order in that of x.
        explained += (x.T @ b + residual.T @ x).T
        return [coefficients[f] for f in range(len(sums))], (explained + explained.T) / 2

    def _probes(self, count: int) -> Array:
        return np.random.default_rng(0).standard_normal((self.rest_size, count))

    @cached_property
    def _further_nulls(self) -> Array:
        """Orthonormal columns that C sends to 0, beyond the constants of the components.

        Two factors have none. With more, v − C⁻Cv is such a column for any v, so random ones are
        tried until they find no more.
        """
        count = 2
        while self.others is not None:
            if count > 2 or (nulls := self._found.get("nulls")) is None:
                nulls = self._probes(count)
                nulls -= self._solve(self._times(nulls), self.rest_weights @ nulls**2)[0]
            left, singular, _ = np.linalg.svd(nulls - nulls[self._pins], full_matrices=False)
            found = int((singular > 1e-4).sum())
            is_full = found >= count - 2
            # What was only a solve's error vanishes if it is solved again.
            for _ in range(2 * bool(found)):
                nulls = left[:, :found]
                nulls = nulls - self._solve(self._times(nulls), self.rest_weights @ nulls**2)[0]
                left, singular, _ = np.linalg.svd(nulls - nulls[self._pins], full_matrices=False)
                if not (found := int((singular > 0.3).sum())):
                    break
            if not found or not is_full or count >= MOST_PROBES:
                return np.asarray(left[:, :found])
            count = min(8 * count, MOST_PROBES)
        return np.empty((self.rest_size, 0))

    @cached_property
    def rank(self) -> int:
        """That of D: its levels, less those that are redundant."""
        main, further = len(self.weights[self.main]), self._further_nulls.shape[1]
        return int(main + self._free.sum() - further)

    @property
    def is_rank_exact(self) -> bool:
        return bool(self._further_nulls.shape[1] < MOST_PROBES)

    @cached_property
    def null(self) -> list[Array]:
        """Random coefficients for which D gives 0. A sum of effects is determined if they do."""
        random, further = np.random.default_rng(0), self._further_nulls
        rest = random.standard_normal(self.rest_size)[self._pins]
        rest += further @ random.standard_normal(further.shape[1]) * self.rest_size**0.5
        each = {f: rest[span] for f, span in self.spans.items()}
        return [each.get(f, -(self.shares @ rest)) for f in range(len(self.weights))]

    @property
    def has_leverage(self) -> bool:
        return self.rest_size <= LEVERAGE_LEVELS

    @cached_property
    def _reached(self) -> Array | None:
        is_small = np.prod(self.shares.shape) <= 1 << 24 or isinstance(self.shares, np.ndarray)
        return np.asarray(self.shares @ self.inverse) if is_small else None

    def _reach(self, main: Array, rest: Array) -> Array:
        """The entries of N⁻¹BC⁻ at these pairs of levels."""
        if self._reached is not None:
            return np.asarray(self._reached[main, rest])
        step, found = max((1 << 22) // int(np.diff(self.shares.indptr).max()), 1), [np.empty(0)]
        for at in portions(len(main), step):
            own = self.shares[main[at]]
            columns = np.repeat(rest[at], np.diff(own.indptr))
            terms = own.data * self.inverse[columns, own.indices]
            found.append(np.add.reduceat(terms, own.indptr[:-1]))
        return np.concatenate(found)

    @cached_property
    def _of_main(self) -> Array:
        """The diagonal of N⁻¹ + N⁻¹BC⁻BᵀN⁻¹."""
        if self._reached is not None:
            spread = (self.shares * self._reached).sum(axis=1)
        else:
            each = self.shares.tocoo()
            spread = np.bincount(each.row, each.data * self._reach(each.row, each.col))
        return np.asarray(1 / self.weights[self.main] + spread)

    def leverage(self, codes: Sequence[Array]) -> Array:
        """dᵀ(DᵀWD)⁻d for each row d of dummies, given as its level in each factor."""
        main, total = codes[self.main], self._of_main[codes[self.main]]
        rest = [codes[f] + span.start for f, span in self.spans.items()]
        for at in rest:
            total += sum(self.inverse[at, other] for other in rest) - 2 * self._reach(main, at)
        return np.asarray(total)

    def variance(self, functions: Sequence[Any]) -> Array:
        """The same for any rows d, given as a sparse (rows, levels) matrix for each factor."""
        main = functions[self.main]
        total = (main * main) @ (1 / self.weights[self.main])
        step = (1 << 22) // max(self.rest_size, 1)
        for at in portions(len(total) if self.spans else 0, step):
            left = _side_by_side([functions[f][at] for f in self.spans]) - main[at] @ self.shares
            total[at] += (left * (left @ self.inverse)).sum(axis=1)
        return np.asarray(total)
