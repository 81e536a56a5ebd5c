"""The noise about the mean response: row i has scale σ·exp(γ·sᵢ)/√wᵢ, and is normal or t."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betaln

from bayeslin.arrays import Array
from bayeslin.bayesian.draws import Draws
from bayeslin.bayesian.model import Model, Specification
from bayeslin.design.matrix import Matrix
from bayeslin.design.model_spec import Design
from bayeslin.design.rows import Block, Rows
from bayeslin.errors import BayeslinError, listed
from bayeslin.least_squares.sandwich import FULL_LEVERAGE
from bayeslin.moments.inference import Noise
from bayeslin.moments.linear_functions import LinearFunctions

NU_LEAST, NU_SHAPE, NU_RATE = 2.0, 2.0, 0.1  # ν > 2 keeps the variance, and so R², defined
PART_CELLS = 1 << 18


def noise_statements(specification: Specification) -> dict[str, str]:
    """The priors of the noise's own parameters in words, by what each is a prior on."""
    words = {}
    if specification.noise == "student":
        words["ν"] = f"{NU_LEAST:g} + Gamma(shape={NU_SHAPE:g}, rate={NU_RATE:g})"
    if names := scale_names(specification):
        words[f"log σ on {listed(names, 4)}"] = "Normal(mean=0, sd=1) per sd of the column"
    return words


def scale_names(specification: Specification) -> tuple[str, ...]:
    design = specification.scale_design
    return () if design is None else design.names[design.slopes]


def with_scale(specification: Specification, scale_design: Design, rows: Rows) -> Specification:
    """Let log σ be linear in the design's columns, so that σ is the scale at their means."""
    formula = scale_design.formula
    specification = replace(specification, scale_design=scale_design)
    names = scale_names(specification)
    if formula.response or formula.offsets or not names:
        raise BayeslinError(
            f"noise_scale={formula.text!r} must name the columns that the spread depends on, with "
            'no response or offset, as in "~ x".'
        )

    def triangle(*parts: Array) -> Array:
        return np.linalg.qr(np.vstack([*parts, np.zeros((len(names), len(names) + 1))]), mode="r")

    root = rows.reduce(
        lambda block: triangle((scale_design.checked_columns(block.rows) * block.repeats**0.5).T),
        triangle,
        None,
    )
    lengths = np.linalg.norm(root[1:, 1:], axis=0)
    idle = np.abs(root.diagonal()[1:]) <= 1e-7 * lengths + 1e-14 * np.abs(root[0, 1:])
    if idle.any():
        raise BayeslinError(
            f"In noise_scale, {names[idle.argmax()]} is constant or repeats the columns before it. "
            'σ itself is the constant, so leave that term out, and write no "0 +".'
        )
    sds = lengths / np.sqrt(root[0, 0] ** 2 - 1)
    return replace(specification, scale_means=root[0, 1:] / root[0, 0], scale_sds=sds)


def scale_columns(specification: Specification, block: Block) -> Array | None:
    """The columns s of `noise_scale`, less their means in the fit, as columns × rows."""
    if specification.scale_design is None or specification.scale_means is None:
        return None
    columns = specification.scale_design.checked_columns(block.rows)[1:]
    return np.asarray(columns - specification.scale_means[:, None])


def noise_scales(draws: Draws, noise: Noise) -> Array:
    """Each row's scale under each draw, as an array that broadcasts to rows × draws."""
    scales = draws.sigma / np.sqrt(noise.weights).reshape(-1, 1)
    if draws.gamma is not None and noise.scale_columns is not None:
        scales = scales * np.exp(noise.scale_columns.T @ draws.gamma.T)
    return np.asarray(scales)


def log_density(z: Array, nu: Array | float | None) -> Array:
    """The log-density of noise of scale 1: Student's t on ν degrees of freedom, or else normal."""
    if nu is None:
        return np.asarray(-0.5 * (z * z + np.log(2 * np.pi)))
    peak = -betaln(nu / 2, 0.5) - np.log(nu) / 2
    return np.asarray(peak - (nu + 1) / 2 * np.log1p(z * z / nu))


@dataclass(frozen=True, eq=False)
class Observations:
    """A block of rows, with what the likelihood needs. Arrays run over rows on the last axis."""

    model: Model
    x: Matrix
    residuals: Array  # of least squares
    weights: Array
    counts: Array
    sampling_weights: Array
    offset: Array
    scale_columns: Array
    absorbed: Array  # the leverage of each row's absorbed effects

    @classmethod
    def of(cls, model: Model, block: Block) -> Observations:
        """The block must have been read with the shift of the model's basis."""
        columns = scale_columns(model.specification, block)
        return cls(
            model,
            block.x,
            model.basis.residuals(block.xy),
            block.noise_precision,
            block.repeats,
            block.sampling_weights,
            block.plus_offset(np.zeros(len(block))),
            np.empty((0, len(block))) if columns is None else columns,
            np.minimum(block.absorbed_leverage * block.precision, 1),
        )

    def __getitem__(self, at: slice | Array) -> Observations:
        arrays = (self.residuals, self.weights, self.counts, self.sampling_weights, self.offset)
        own = (values[..., at] for values in (*arrays, self.scale_columns, self.absorbed))
        return Observations(self.model, self.x[at], *own)

    def parts(self, depth: int) -> Iterator[Observations]:
        """Split into parts small enough to hold `depth` numbers, and the loadings, for each row."""
        step = max(PART_CELLS // (depth + self.x.width), 16)
        return (self[at : at + step] for at in range(0, len(self.x), step))

    def _departures_and_scales(self, draws: Draws) -> tuple[LinearFunctions, Array, Array]:
        functions = LinearFunctions.of_rows(self.model.basis, self.x)
        scales = noise_scales(draws, Noise(self.weights, self.scale_columns))
        return functions, self.model.loadings(functions).T @ draws.phi.T, scales

    def log_likelihood(self, draws: Draws) -> Array:
        """log p(yᵢ | parameters), of shape (rows, draws).

        Absorbed effects have no draws. They are integrated out, given all the other rows.
        """
        _, departures, scales = self._departures_and_scales(draws)
        slack = np.where(self.absorbed < FULL_LEVERAGE, 1 - self.absorbed, np.nan)[:, None]
        scales = scales / np.sqrt(slack)
        z = (self.residuals[:, None] - departures) / (scales * slack)
        return np.asarray(log_density(z, draws.nu) - np.log(scales))

    def simulate(self, draws: Draws, random: np.random.Generator, noise: bool = True) -> Array:
        """New responses, or without `noise` their means, as rows × draws."""
        functions, departures, scales = self._departures_and_scales(draws)
        shape, scales = departures.shape, scales * np.sqrt(noise + self.absorbed[:, None])
        z = random.normal(size=shape) if draws.nu is None else random.standard_t(draws.nu, shape)
        return np.asarray((functions.value + self.offset)[:, None] + departures + scales * z)
