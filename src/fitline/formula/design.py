"""What the rest of fitline asks of a design, whether it came from a formula or from a matrix."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..block import Block, Layout
from ..errors import DataError
from ..limits import COLUMNS, STOCHASTIC_COLUMNS
from ..sources import Batch


class Term(NamedTuple):
    label: str
    positions: range  # of its coefficients
    factors: frozenset[str]
    columns: frozenset[str]  # of the data


class Design:
    layout: Layout
    response: str
    batch_rows: int
    # Whether a missing or infinite input is sure to make the block's sums non-finite, so that no scan need come first.
    shows_faults: bool

    @property
    def text(self) -> str:
        raise NotImplementedError

    @property
    def names(self) -> tuple[str, ...]:
        """Of the coefficients."""
        raise NotImplementedError

    @property
    def terms(self) -> Sequence[Term]:
        """All but the intercept."""
        raise NotImplementedError

    def missing(self, batch: Batch, response: bool) -> dict[str, np.ndarray]:
        """For each column that lacks values, the positions of the rows that do."""
        raise NotImplementedError

    def block(
        self,
        batch: Batch,
        keep: np.ndarray | None,
        *,
        response: bool = True,
        precise: bool = False,
        checked: bool = True,
        skip_unseen: bool = False,
    ) -> Block:
        """Rows outside `keep` are not examined. A new level is refused, or with `skip_unseen` its row is not kept."""
        raise NotImplementedError


def require_width(columns: int, most: int, cause: str = "") -> None:
    if columns > most + 1:
        wider = (
            f", or StochasticGradientDescent (--solver sgd), which takes {STOCHASTIC_COLUMNS:,}"
            if most == COLUMNS
            else ""
        )
        raise DataError(f"The design has {columns:,} columns{cause}, and the limit is {most:,}. Use fewer{wider}.")


def rows_per_batch(values_per_row: float, budget: int) -> int:
    """Enough rows that the work on a batch's square of moments stays small beside the work on its rows."""
    return int(max(min(budget / values_per_row, 2**20), 25 * values_per_row))
