"""The tests that come with instruments."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ..estimate import Estimate
from .distributions import chi_squared_p_value, f_p_value


@dataclass(frozen=True)
class SpecificationTest:
    """Wu-Hausman's or Sargan's test, as a `Model` with instruments gives it.

    Attributes:
        statistic: F for Wu-Hausman's, and χ² for Sargan's.
        df: the number of restrictions.
        p: the p-value.
    """

    statistic: float
    df: int
    p: float


class InstrumentTests(NamedTuple):
    first_stage_f: Mapping[str, float]  # NaN where it is undefined
    wu_hausman: SpecificationTest | None
    sargan: SpecificationTest | None


def instrument_tests(estimate: Estimate) -> InstrumentTests | None:
    """None if the model has no instruments."""
    details = estimate.fit.details
    if "first_stage_f" not in details:
        return None
    hausman, sargan = details["wu_hausman"], details["sargan"]
    return InstrumentTests(
        first_stage_f={name: math.nan if value is None else value for name, value in details["first_stage_f"].items()},
        wu_hausman=hausman and SpecificationTest(hausman[0], hausman[1], p=float(f_p_value(*hausman))),
        sargan=sargan and SpecificationTest(sargan[0], sargan[1], p=chi_squared_p_value(*sargan)),
    )
