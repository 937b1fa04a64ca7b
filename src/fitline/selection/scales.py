"""Putting models of a response and of its logarithm on one scale."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Sequence
from typing import NamedTuple

from ..estimate import Estimate
from ..rows.observations import Observations
from ..rows.recipe import Chunk


class Scale(NamedTuple):
    """What a model is judged on."""

    label: str
    back_transform: bool = False  # whether its response is the logarithm of that

    @property
    def key(self) -> str:
        """The same for I(a/b) as for the a/b in log(a/b)."""
        return re.sub(r"^I\((.*)\)$", r"\1", self.label)


def common_scales(estimates: Sequence[Estimate]) -> list[Scale]:
    """Each model's own, unless undoing its logarithm lets it be compared with a model of another response."""
    own = [Scale(estimate.design.response) for estimate in estimates]
    undone = [_without_logarithm(estimate) for estimate in estimates]
    responses_by_scale: dict[str, set[str]] = {}
    for response, scale in zip(own, undone):
        responses_by_scale.setdefault(scale.key, set()).add(response.key)
    return [scale if len(responses_by_scale[scale.key]) > 1 else response for response, scale in zip(own, undone)]


def log_jacobian(observations: Observations) -> float:
    """What turns the log-likelihood of z = ln(y + c) / ln b into that of y: the sum of ln dz/dy = −z ln b − ln ln b."""
    logarithm, frequencies = observations.design.logarithm, observations.selection.has_frequencies
    assert logarithm

    def total(chunk: Chunk) -> float:
        block = chunk.block.kept()
        logs = block.observed
        return float((logs * block.row_weights() if frequencies else logs).sum())

    sum_of_logs = observations.reduce(total, operator.add)
    return -logarithm.ln_base * sum_of_logs - observations.tally.n * math.log(logarithm.ln_base)


def _without_logarithm(estimate: Estimate) -> Scale:
    scale = estimate.design.response_scale
    if scale and scale.logarithm and estimate.estimator.error_variance(estimate) is not None:
        return Scale(scale.original, back_transform=True)
    return Scale(estimate.design.response)
