"""Robust standard errors, from one more pass. docs/inference.md states each small-sample convention."""

from typing import Any

from ...advice import option, spelt
from ...errors import OptionError
from .cluster import Cluster
from .hac import NeweyWest
from .hc import Heteroskedastic
from .sandwich import RobustErrors, with_sandwich

__all__ = ["Cluster", "NeweyWest", "RobustErrors", "robust_errors", "with_sandwich"]

_NAMED = ("classical", "hc0", "hc1", "hc2", "hc3")


def robust_errors(se: Any) -> RobustErrors | None:
    """What `se=` stands for. None is the estimator's own errors."""
    if isinstance(se, RobustErrors):
        return se
    if not isinstance(se, str) or se.lower() not in _NAMED:
        others = spelt(python=", Cluster(...) or NeweyWest(...)", command="")
        raise OptionError(f"{option('se')} must be one of {', '.join(_NAMED)}{others}, not {se!r}.")
    return None if se.lower() == "classical" else Heteroskedastic(se.upper())
