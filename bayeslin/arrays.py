"""Names for the array types used throughout."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]

EPSILON = float(np.finfo(float).eps)
