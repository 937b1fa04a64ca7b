"""Rows summed into moments, which merge exactly as their rows would."""

from .keyed import KeyedSums
from .moments import Moments
from .summing import moments_of

__all__ = ["KeyedSums", "Moments", "moments_of"]
