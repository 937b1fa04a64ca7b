"""Rows folded into moments, which merge exactly as their rows would."""

from .folding import fold
from .keyed import KeyedSums
from .moments import Moments

__all__ = ["KeyedSums", "Moments", "fold"]
