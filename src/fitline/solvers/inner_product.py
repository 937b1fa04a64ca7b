"""The inner product of two vectors of any length, for use in a `VectorLoop`."""

import numpy as np

from ..jit import helper
from ..jit.vectors import LANES, dot


@helper
def inner_product(left: np.ndarray, right: np.ndarray) -> float:
    """Over the length of the left one."""
    total = dot(left, right, len(left) // LANES)
    for entry in range(len(left) - len(left) % LANES, len(left)):
        total += left[entry] * right[entry]
    return total
