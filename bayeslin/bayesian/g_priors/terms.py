"""The terms as columns in the orthonormal basis, coded so that a prior treats levels alike."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.linalg import helmert

from bayeslin.arrays import Array
from bayeslin.design.model_spec import Design
from bayeslin.design.products import Piece, Product
from bayeslin.errors import BayeslinError, listed
from bayeslin.moments.basis import Basis


@dataclass(frozen=True, eq=False)
class Terms:
    """`columns` is (rank − 1, m): each column about its mean, in the basis without its constant.

    A factor has orthonormal contrasts, and a number is centred before it enters a product. So a
    term means the same under any coding, and with or without the products that contain it.
    """

    names: tuple[str, ...]
    columns: Array
    owner: Array  # the term of each column
    is_factor: Array  # whether each term is made of factors alone
    margins: Array  # [i, j] says that term i contains term j

    @classmethod
    def of(cls, design: Design, basis: Basis, as_coded: bool = False) -> Terms:
        """With `as_coded`, the columns are the model's own."""
        names, root = tuple(design.terms), basis.root[1:] / basis.mean_weight**0.5
        parts, is_factor = [root[:, at] for at in design.terms.values()], [False] * len(names)
        labels = [frozenset([name]) for name in names]
        if design.array_names is None and not as_coded:
            products = {_labels(product.pieces): product for product in design.products}
            whole = [[p for p in design.products if p.term == name][-1] for name in names]
            labels = [_labels(product.pieces) for product in whole]
            means = basis.shift[:-1] + basis.root[0] / basis.root[0, 0]
            for j, product in enumerate(whole):
                is_factor[j] = all(piece.coding for piece in product.pieces)
                if _has_margins(product, products):
                    parts[j] = _recoded(product, products, root, means)
                elif any(piece.coding for piece in product.pieces):
                    raise BayeslinError(
                        f"Under the JZS prior, {product.term} needs the terms that it contains. "
                        f"Write {' * '.join(piece.factor.label for piece in product.pieces)}."
                    )
        owner = np.repeat(np.arange(len(names)), [part.shape[1] for part in parts])
        products_at = [i for i, own in enumerate(labels) if len(own) > 1]
        margins = np.zeros((len(names), len(names)), bool)
        for i in products_at:
            margins[i] = [other < labels[i] for other in labels]
        columns = np.hstack([root[:, :0], *parts])
        return cls(names, columns, owner.astype(int), np.array(is_factor, bool), margins)

    def place(self, typed: str, design: Design) -> int:
        if (name := design.term_named(typed)) is None:
            raise BayeslinError(
                f"There is no term {typed!r}. The terms are {listed(self.names, 12) or 'none'}."
            )
        return self.names.index(name)

    def inflation(self, term: int) -> float:
        """The greatest variance inflation of any combination of a term's columns."""
        own, others = (span(self.columns[:, at]) for at in (self.owner == term, self.owner != term))
        shared = np.linalg.svd(others.T @ own, compute_uv=False).max(initial=0)
        return float(1 / max(1 - shared**2, 1e-300))

    def added(self, term: int) -> Array:
        """Orthonormal directions in θ that a term adds to all the others."""
        own, others = self.columns[:, self.owner == term], span(self.columns[:, self.owner != term])
        own = own / np.maximum(np.linalg.norm(own, axis=0), 1e-300)
        left, values, _ = np.linalg.svd(own - others @ (others.T @ own), full_matrices=False)
        return np.pad(left[:, values > 1e-9], [(1, 0), (0, 0)])


def span(columns: Array) -> Array:
    """An orthonormal basis of the columns."""
    lengths = np.maximum(np.linalg.norm(columns, axis=0), 1e-300)
    left, values, _ = np.linalg.svd(columns / lengths, full_matrices=False)
    return np.asarray(left[:, values > 1e-12])


def _labels(pieces: Sequence[Piece]) -> frozenset[str]:
    return frozenset(piece.factor.label for piece in pieces)


def _subsets(product: Product) -> Iterator[tuple[Piece, ...]]:
    for size in range(1, len(product.pieces) + 1):
        yield from combinations(product.pieces, size)


def _has_margins(product: Product, products: Mapping[frozenset[str], Product]) -> bool:
    is_reduced = all(piece.reduced or not piece.coding for piece in product.pieces)
    return is_reduced and all(_labels(subset) in products for subset in _subsets(product))


def _recoded(
    product: Product, products: Mapping[frozenset[str], Product], root: Array, means: Array
) -> Array:
    """Each piece's new columns are a constant plus its old ones times a matrix. Multiply out."""
    maps, count = {}, len(product.pieces)
    for piece in product.pieces:
        if coding := piece.coding:
            old = np.vstack([np.ones(len(coding.levels)), coding.matrix(True)])
            maps[piece.factor.label] = np.linalg.solve(old.T, helmert(len(coding.levels)).T)
        else:
            start = products[_labels([piece])].start
            centre = means[start : start + piece.width]
            maps[piece.factor.label] = np.vstack([-centre, np.eye(piece.width)])
    total = np.zeros((len(root), product.width))
    for subset in _subsets(product):
        lower = products[_labels(subset)]
        order = [piece.factor.label for piece in reversed(lower.pieces)]
        shape = len(root), *(piece.width for piece in reversed(lower.pieces))
        values = root[:, lower.start : lower.start + lower.width].reshape(shape)
        operands: list[Array | list[int]] = [values, [2 * count, *range(count, count + len(order))]]
        for axis, (label, matrix) in enumerate(maps.items()):
            is_in = label in order
            operands += (
                [matrix[1:], [count + order.index(label), axis]] if is_in else [matrix[0], [axis]]
            )
        found = np.einsum(*operands, [2 * count, *range(count)], optimize=product.width > 30)
        total += found.reshape(total.shape)
    return total
