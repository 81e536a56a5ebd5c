"""The outcome of one check."""

import math
from dataclasses import dataclass

from bayeslin.moments.inference import Inference

CHANCE = 0.002  # for each check, so that clean data raise a false alarm about once in a hundred


@dataclass(frozen=True)
class Finding:
    name: str
    problem: bool
    message: str
    remedy: str = ""
    size: float = math.nan  # on the scale that the message names
    p: float = math.nan
    is_allowed_for: bool = False  # by the fit's own standard errors


def other_noise(inference: Inference) -> str:
    """Advice on the noise models that a posterior does not use, and could."""
    choices = {"student": 'noise="student"', "scale": 'noise_scale="~ x"'}
    options = [option for kind, option in choices.items() if kind not in inference.noise_model]
    options *= inference.could_model_noise
    return f"Try {', or '.join([*options, 'a transform of the response'])}."
