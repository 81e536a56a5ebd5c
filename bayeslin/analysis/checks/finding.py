"""The outcome of one check."""

import math
from dataclasses import dataclass

from bayeslin.analysis.regression import AnyRegression

CHANCE = 0.002  # for each check, so that clean data raise a false alarm about once in a hundred


@dataclass(frozen=True)
class Finding:
    name: str
    problem: bool
    message: str
    remedy: str = ""
    size: float = math.nan  # on the scale that the message names
    p: float = math.nan


def has_student_noise(regression: AnyRegression) -> bool:
    model = getattr(regression.inference, "model", None)
    return model is not None and model.specification.noise == "student"


def other_noise(regression: AnyRegression) -> str:
    """Advice on the noise models that a posterior does not yet use."""
    options = ['noise="student"'] * (not has_student_noise(regression))
    options += ['noise_scale="~ x"'] * (regression.inference.scale_design is None)
    return f"Try {', or '.join([*options, 'a transform of the response'])}."
