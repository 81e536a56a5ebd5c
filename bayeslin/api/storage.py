"""Saved models: a zip file of JSON and plain arrays, with no pickle, no code and no rows.

docs/saved-models.md states the format. A change to any field of RECORDS changes it, and needs a
higher VERSION and a migration in `load`.
"""

import io
import json
import math
import os
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from bayeslin.analysis.fitted import Domain, Fitted
from bayeslin.bayesian import priors
from bayeslin.bayesian.draws import Draws, Sampling
from bayeslin.bayesian.exact.posterior import Exact
from bayeslin.bayesian.mcmc.diagnostics import Diagnostics
from bayeslin.bayesian.mcmc.posterior import Sampled
from bayeslin.bayesian.model import Gaussian, Model, Specification
from bayeslin.data.design import Design
from bayeslin.data.formula.contrasts import Coding
from bayeslin.data.formula.parser import Formula, parse_formula
from bayeslin.data.formula.transforms import OrthogonalPolynomials, Powers, Spline, Standardised
from bayeslin.errors import BayeslinError
from bayeslin.least_squares.inference import LeastSquares
from bayeslin.least_squares.ridge import Ridge
from bayeslin.least_squares.sandwich import Sandwich
from bayeslin.least_squares.spectrum import Spectrum
from bayeslin.moments.basis import Basis
from bayeslin.moments.solving import Solution
from bayeslin.moments.sums import Census, Moments
from bayeslin.render.files import atomic_path
from bayeslin.results.base import Result
from bayeslin.results.comparison import Comparison
from bayeslin.results.fit import Fit
from bayeslin.results.posterior import Posterior
from bayeslin.results.ridge import RidgeFit
from bayeslin.version import __version__

FORMAT, VERSION = "bayeslin model", 1

RECORDS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(Fit, Posterior, RidgeFit, Comparison, Fitted, Domain, Solution, Moments, Census, Basis),
        *(Design, Coding, Standardised, Powers, OrthogonalPolynomials, Spline),
        *(LeastSquares, Sandwich, Ridge, Spectrum),
        *(Exact, Sampled, Sampling, Draws, Diagnostics, Model, Specification, Gaussian),
        *(priors.Flat, priors.Normal, priors.StudentT, priors.Cauchy, priors.Laplace),
        *(priors.Horseshoe, priors.PowerLaw, priors.Exponential, priors.HalfNormal),
        *(priors.HalfStudentT, priors.HalfCauchy),
    )
}

type Saved = Fit | Posterior | RidgeFit | Comparison


def stored_fields(kind: Any) -> dict[str, str]:
    """Each field's name in the file, and in the class."""
    return {field.name.lstrip("_"): field.name for field in fields(kind) if field.init}


class _Writer:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.records: list[dict[str, Any]] = []
        self._seen: dict[int, tuple[object, dict[str, Any]]] = {}

    def encode(self, value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        match value:
            case float() if not math.isfinite(value):
                return {"float": str(value)}
            case None | str() | int() | float():
                return value
            case tuple() | list():
                return [self.encode(item) for item in value]
            case Mapping():
                return {"pairs": self.encode(list(value.items()))}
            case Formula():
                return {"formula": value.text, "dot": value.dot}
        if id(value) not in self._seen:  # the value is kept, so that its id is not used again
            reference = self._array(value) if isinstance(value, np.ndarray) else self._record(value)
            self._seen[id(value)] = value, reference
        return self._seen[id(value)][1]

    def _array(self, values: Any) -> dict[str, Any]:
        name = f"arrays/{len(self.archive.filelist)}.npy"
        with self.archive.open(name, "w", force_zip64=True) as file:
            # The same order in memory gives the same rounding in every later product.
            np.save(file, np.array(values, order="K"), allow_pickle=False)
        return {"array": name}

    def _record(self, value: Any) -> dict[str, Any]:
        value = value.detached() if isinstance(value, Fitted) else value
        names = stored_fields(RECORDS[type(value).__name__])
        record = {key: self.encode(getattr(value, name)) for key, name in names.items()}
        self.records.append({"type": type(value).__name__, "fields": record})
        return {"record": len(self.records) - 1}


def save(result: Saved, path: str | os.PathLike[str]) -> None:
    """Write a result of ols, bayes, ridge or compare. The file appears whole or not at all."""
    if not isinstance(result, Result | Comparison):
        raise BayeslinError(
            f"save takes a result of ols, bayes, ridge or compare, not a {type(result).__name__}. "
            "For select_degree, save its .fit."
        )
    with atomic_path(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        writer = _Writer(archive)
        writer.encode(result)
        header = {"format": FORMAT, "version": VERSION, "written_by": __version__}
        archive.writestr(
            "model.json", json.dumps(header | {"records": writer.records}, allow_nan=False)
        )


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote. Nothing in the file is run."""
    name = os.path.expanduser(path)
    try:
        with zipfile.ZipFile(name) as archive:
            content = json.loads(archive.read("model.json"))
            if content["format"] == FORMAT and content["version"] > VERSION:
                raise _Newer(
                    f"{name!r} is in format version {content['version']}, from a newer bayeslin. "
                    f"This one reads up to version {VERSION}. Upgrade bayeslin."
                )
            result = _read(archive, content["records"])
            if content["format"] != FORMAT or not isinstance(result, Result | Comparison):
                raise ValueError(content["format"])
            result.notes  # noqa: B018  (parts that do not fit together fail here, not later)
            return result
    except _Newer:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise BayeslinError(f"Cannot read {name!r}: {error.strerror}.") from None
    except _DAMAGE as error:
        raise BayeslinError(
            f"{name!r} is not a saved bayeslin model, or is damaged. Save it again with bl.save "
            "or --save."
        ) from error


class _Newer(BayeslinError):
    pass


_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, MemoryError),
    *(LookupError, TypeError, ValueError, AttributeError),
)


def _read(archive: zipfile.ZipFile, records: list[dict[str, Any]]) -> object:
    """Records refer only to earlier ones, and the last is the result."""
    built: list[object] = []

    def decode(value: Any) -> Any:
        match value:
            case list():
                return tuple(map(decode, value))
            case {"float": text}:
                return float(text)
            case {"pairs": pairs}:
                return dict(decode(pairs))
            case {"formula": text, "dot": dot}:
                return parse_formula(text, tuple(dot))
            case {"array": name}:
                return np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
            case {"record": place}:
                return built[place]
        return value

    for record in records:
        kind = RECORDS[record["type"]]
        values = {name: decode(record["fields"][key]) for key, name in stored_fields(kind).items()}
        built.append(kind(**values))
    return built[-1]
