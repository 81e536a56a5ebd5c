"""The outcome of one check."""

import math
from dataclasses import dataclass
from typing import Any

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
    spares_estimates: bool = False  # it leaves the coefficients' intervals sound
    subjects: tuple[str, ...] = ()  # the coefficients or terms that the message names

    def fields(self) -> dict[str, Any]:
        """Those that users are given, in a table or in JSON."""
        names = ("name", "problem", "message", "remedy", "size", "p", "is_allowed_for")
        return {name: getattr(self, name) for name in names}

    @property
    def bears_on_estimates(self) -> bool:
        return not (self.is_allowed_for or self.spares_estimates)

    @property
    def was_run(self) -> bool:
        return not self.message.startswith("Not tested") and self.name != "residuals"


def other_noise(inference: Inference) -> str:
    """Advice on the noise models that a posterior does not use, and could."""
    choices = {"student": 'noise="student"', "scale": 'noise_scale="~ x"'}
    options = [option for kind, option in choices.items() if kind not in inference.noise_model]
    options *= inference.could_model_noise
    return f"Try {', or '.join([*options, 'a transform of the response'])}."
