"""The functions that a formula may call. Each is one entry in `TRANSFORMS`."""

import math

import numpy as np

from ..syntax import INDICATOR, Node
from .base import Constants, Mergeable, Transform
from .calendar import Month, Weekday, Year
from .categories import Category, Choice, Cut, Relevel
from .elementwise import (
    UNMARKED,
    AnyLogarithm,
    Elementwise,
    Exact,
    Extreme,
    Indicator,
    IsMissing,
    Logarithm,
    Offset,
    Power,
)
from .polynomials import Center, Polynomial, Scale, whole_power
from .splines import Spline

__all__ = ["TRANSFORMS", "UNMARKED", "Constants", "Logarithm", "Mergeable", "Transform", "transform_of", "whole_power"]

TRANSFORMS: dict[str, Transform] = {
    "log": AnyLogarithm(np.log),
    "log2": Logarithm(np.log2, ln_base=math.log(2)),
    "log10": Logarithm(np.log10, ln_base=math.log(10)),
    "log1p": Logarithm(np.log1p, offset=1),
    "exp": Elementwise(np.exp, np.exp),
    "expm1": Elementwise(np.expm1, np.exp),
    "sqrt": Elementwise(np.sqrt, lambda x: 0.5 / np.sqrt(x), passes_faults_on=True),
    "sin": Elementwise(np.sin, np.cos, passes_faults_on=True),
    "cos": Elementwise(np.cos, lambda x: -np.sin(x), passes_faults_on=True),
    "asinh": Elementwise(np.arcsinh, lambda x: 1 / np.hypot(x, 1), passes_faults_on=True),
    "abs": Exact(abs, np.sign),
    "I": Exact(lambda x: x, lambda x: 1.0),
    "np.square": Elementwise(np.square, lambda x: 2 * x, passes_faults_on=True),
    "np.power": Power(),
    "pmin": Extreme(np.minimum),
    "pmax": Extreme(np.maximum),
    "ifelse": Choice(),
    "is.na": IsMissing(),
    "offset": Offset(),
    INDICATOR: Indicator(),
    "C": Category(),
    "relevel": Relevel(),
    "cut": Cut(),
    "year": Year(),
    "month": Month(),
    "weekday": Weekday(),
    "center": Center(),
    "scale": Scale(),
    "poly": Polynomial(),
    "ns": Spline(natural=True),
    "bs": Spline(natural=False),
}


def transform_of(node: Node) -> Transform | None:
    """The function that the node calls, if it is a call of a known one."""
    transform = TRANSFORMS.get(node.value) if node.kind == "call" else None
    return transform and transform.for_call(node)
