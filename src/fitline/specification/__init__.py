"""A request to fit, with its options checked: what opens the data, and what fits any rows of them."""

from .arrays import specify_arrays
from .base import Specification, chosen_estimator, observations_for
from .formulas import specify

__all__ = ["Specification", "chosen_estimator", "observations_for", "specify", "specify_arrays"]
