"""Arrays and NumPy's numbers as JSON values, with every bit kept."""

import base64
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..extended import Extended, Numbers


def encoded(value: Any) -> Any:
    if isinstance(value, Extended):
        return {"high": encoded(np.asarray(value.high)), "low": encoded(np.asarray(value.low))}
    if isinstance(value, np.ndarray):
        return {"shape": value.shape, "float64": base64.b64encode(value.astype("<f8").tobytes()).decode()}
    if isinstance(value, Mapping):
        return {name: encoded(inner) for name, inner in value.items()}
    if isinstance(value, np.generic):
        value = value.item()
    return min(value, 1e308) if isinstance(value, float) else value  # JSON has no infinity


def array(field: Any, *shape: int | None) -> np.ndarray:
    """The kernels trust these shapes, so each is checked. None stands for any length."""
    found = _any_array(field)
    if found.ndim != len(shape) or any(wanted not in (None, length) for wanted, length in zip(shape, found.shape)):
        raise ValueError(f"an array has the shape {found.shape}, which does not suit the design")
    return found


def numbers(field: Any, *shape: int | None) -> Numbers:
    """An array in either precision."""
    if "high" not in field:
        return array(field, *shape)
    high = array(field["high"], *shape)
    return Extended(high, array(field["low"], *high.shape))


def decoded(fields: Mapping[str, Any]) -> dict[str, Any]:
    """A mapping whose values may be arrays of any shape."""
    return {
        name: _any_array(value) if isinstance(value, dict) and value.keys() == {"shape", "float64"} else value
        for name, value in fields.items()
    }


def _any_array(field: Any) -> np.ndarray:
    values = np.frombuffer(base64.b64decode(field["float64"], validate=True), "<f8")
    return values.reshape(field["shape"]).astype(float)
