"""Passes over the rows of a fit, a block of the design matrix at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np

from bayeslin.arrays import Array
from bayeslin.design.absorption import Absorbed, Absorption
from bayeslin.design.matrix import Matrix
from bayeslin.design.model_spec import Design
from bayeslin.design.row_mask import RowMask, UsableRows, no_rows
from bayeslin.errors import BayeslinError
from bayeslin.io.columns import Chunk
from bayeslin.io.source import CHUNK_ROWS, Dataset, Source
from bayeslin.parallel import merge_in_tree

BLOCK_CELLS = 1 << 20


@dataclass(slots=True)
class Block:
    """`xy` is [1, X, y − offset], less the shift that the pass asked for."""

    rows: UsableRows
    xy: Matrix
    offset: Array | None
    weights: Array | None = None
    counts: Array | None = None
    is_sampled: bool = False  # if so, weights say whom a row stands for, not how precise it is
    absorbed: Absorbed | None = None  # the rows' levels, if their effects are out of `xy`
    at_average: bool = False  # whether the rows stand for an average level, and not their own

    def __len__(self) -> int:
        return self.rows.size

    def only(self, at: Array) -> Block:
        each = (self.offset, self.weights, self.counts)
        offset, weights, counts = (None if values is None else values[at] for values in each)
        rows, absorbed = self.rows.only(at, {}), self.absorbed and self.absorbed[at]
        return Block(rows, self.xy[at], offset, weights, counts, self.is_sampled, absorbed)

    @property
    def x(self) -> Matrix:
        return self.xy.without_last()

    @property
    def y(self) -> Array:
        return np.asarray(self.xy.values[-1])

    def plus_offset(self, values: Array) -> Array:
        """From the scale of `y` to that of the response."""
        return values if self.offset is None else values + self.offset

    @property
    def whole_x(self) -> Matrix:
        """`x` with what absorbed effects explain of it put back, about its mean."""
        if self.absorbed is None:
            return self.x
        values, means = self.x.values.copy(), self.absorbed.absorption.means
        values[1:] += (self.absorbed.fitted() - np.asarray(means)[:, None])[:-1]
        return self.x.holding(values)

    @property
    def absorbed_leverage(self) -> Array:
        """What absorbed effects add to each row's zᵀ(ZᵀWZ)⁻¹z."""
        own = self.absorbed.leverage if self.absorbed else self.rows.numbers("group leverage")
        return np.broadcast_to(0.0 if own is None else own, len(self))

    @property
    def mass(self) -> Array | None:
        """What each row weighs in a sum: its weight times its count."""
        if self.weights is None or self.counts is None:
            return self.counts if self.weights is None else self.weights
        return np.asarray(self.weights * self.counts)

    @property
    def precision(self) -> Array:
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def noise_precision(self) -> Array:
        return np.ones(len(self)) if self.is_sampled else self.precision

    @property
    def sampling_weights(self) -> Array:
        """They add to a row's say, and tell nothing of its noise. Their mean in a fit is 1."""
        return self.precision if self.is_sampled else np.ones(len(self))

    @property
    def shares(self) -> Array:
        """What each row counts for in an average over the population."""
        return self.repeats * self.precision if self.is_sampled else self.repeats

    @property
    def repeats(self) -> Array:
        return np.ones(len(self)) if self.counts is None else self.counts


@dataclass(frozen=True)
class BlockBuilder:
    """Turns chunks into blocks. It holds no rows, so it can travel to Dask's workers."""

    design: Design
    mask: RowMask
    response: bool = True
    weight_unit: float = 1.0  # the mean sampling weight, so that σ is on the response's scale
    at_average: bool = False  # whether rows take the average of the levels' effects, for their own

    def blocks(self, chunk: Chunk, shift: Array | None) -> Iterator[Block]:
        most = min(max(2048, BLOCK_CELLS // len(self.design.dense_columns)), 2 * CHUNK_ROWS)
        return (self.block(part, shift) for part in chunk.split(most))

    @cached_property
    def _shows_every_fault(self) -> bool:
        """Whether any row that the mask would refuse is sure to be NaN or infinite in a block."""
        design, mask = self.design, self.mask
        return design.is_plain and mask.is_plain and all(n in design.kinds for n in mask.names)

    def block(self, chunk: Chunk, shift: Array | None) -> Block:
        if self._shows_every_fault:
            # One look at the finished block is cheaper than one at each column.
            block = self._build(UsableRows(chunk, chunk.columns, {}, chunk.size), shift)
            if _is_finite(block):
                return block
        return self.build(self.mask(chunk), shift)

    def build(self, rows: UsableRows, shift: Array | None) -> Block:
        block = self._build(rows, shift)
        if _is_finite(block):
            return block
        formula = self.design.formula
        with np.errstate(all="ignore"):
            for item in formula.expressions[bool(formula.response) and not self.response :]:
                self.design.require_finite(item, rows.columns, rows.locate)
        raise out_of_range(self.design, block, int(np.abs(block.xy.values).max(axis=1).argmax()))

    @np.errstate(all="ignore")
    def _build(self, rows: UsableRows, shift: Array | None) -> Block:
        absorption, absorbed = self.design.absorption, None
        first = absorption.shift if absorption and absorption.coefficients else None
        xy, offset = self.design.matrix(
            rows.columns,
            rows.size,
            shift if first is None else first,
            rows.locate,
            response=self.response,
        )
        if absorption and first is not None:
            absorbed = Absorbed(absorption, None) if self.at_average else absorption.of_rows(rows)
            fitted = absorbed.fitted()[: None if self.response else -1]
            xy.values[1 : 1 + len(fitted)] -= fitted
            xy = xy.shifted(shift) if shift is not None and shift.any() else xy
            of_y = fitted[-1] if self.response else absorbed.fitted()[-1]
            offset = np.broadcast_to(
                of_y + (first[-1] + (0 if offset is None else offset)), rows.size
            )
        if (known := rows.numbers("offset")) is not None:
            xy.values[-1] -= known * self.response
            offset = known if offset is None else offset + known
        counts = rows.numbers("counts")
        if (sampling := rows.numbers("sampling_weights")) is not None:
            return Block(rows, xy, offset, sampling / self.weight_unit, counts, True, absorbed)
        role = "frequencies" if "frequencies" in rows.extras else "weights"
        return Block(rows, xy, offset, rows.numbers(role), counts, False, absorbed, self.at_average)


def _is_finite(block: Block) -> bool:
    values = block.xy.values.ravel("K")
    if block.offset is not None and not np.isfinite(block.offset).all():
        return False
    heaviest = 1.0 if block.weights is None else float(block.weights.max(initial=1))
    return float(np.vdot(values, values)) * heaviest < 1e290


def require_no_underflow(design: Design, block: Block) -> None:
    """A column whose squares vanish would pass for a constant. The block is not shifted."""
    sizes = np.abs(block.xy.values).max(axis=1)
    tiny = (sizes > 0) & (sizes < 1e-140 / block.precision.max() ** 0.5)
    if tiny.any():
        raise out_of_range(design, block, int(tiny.argmax()))


def out_of_range(design: Design, block: Block, row: int) -> BayeslinError:
    """The error for row `row` of the block's values, whose squares a double cannot hold."""
    column = int(block.xy.arrange(np.arange(block.xy.width))[row])
    name = (
        (*design.names, design.response)[design.coefficient_of(column)]
        if column
        else "The constant"
    )
    if block.weights is not None:
        name += ", times the root of the weights,"
    return BayeslinError(
        f"{name} has values too far from 1 to be squared (beyond 1e±140). Change its units."
    )


@dataclass(frozen=True)
class Rows:
    """The data of a fit. Blocks with no usable rows are skipped, unless `empty` asks for them."""

    source: Source
    builder: BlockBuilder
    table: Dataset | None = None  # for columns that the model does not use

    def __getstate__(self) -> dict[str, object]:
        return {"source": self.source, "builder": self.builder, "table": None}

    @property
    def design(self) -> Design:
        return self.builder.design

    def reduce[T](
        self,
        work: Callable[[Block], T | None],
        merge: Callable[[T, T], T],
        shift: Array | None,
        *,
        empty: bool = False,
    ) -> T:
        builder = self.builder

        def on_chunk(chunk: Chunk) -> T | None:
            blocks = builder.blocks(chunk, shift)
            return merge_in_tree(merge, (work(block) for block in blocks if empty or len(block)))

        total = self.source.reduce(on_chunk, merge)
        if total is None:
            raise no_rows({})
        return total

    def map[T](
        self, work: Callable[[Block], T], shift: Array | None, *, empty: bool = False
    ) -> Iterator[T]:
        builder = self.builder

        def on_chunk(chunk: Chunk) -> list[T]:
            return [work(block) for block in builder.blocks(chunk, shift) if empty or len(block)]

        return chain.from_iterable(self.source.map(on_chunk))

    def collect(self, work: Callable[[Block], Array], shift: Array | None) -> Array:
        """Arrays whose last axis runs over the rows, joined."""
        return np.concatenate(list(self.map(work, shift)), axis=-1)

    def positioned(self) -> Rows:
        return Rows(self.source.positioned(), self.builder, self.table)

    def absorbing(self, absorption: Absorption | None) -> Rows:
        """The same rows, with these effects or none taken out of their blocks."""
        if absorption is self.design.absorption:
            return self
        design = replace(self.design, absorption=absorption)
        return replace(self, builder=replace(self.builder, design=design))
