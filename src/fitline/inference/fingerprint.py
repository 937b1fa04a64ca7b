"""Whether some rows are those that a least-squares model was fitted to. It holds none of them to compare."""

from __future__ import annotations

import math
from typing import NamedTuple

from ..errors import DataError
from ..estimate import Estimate
from ..rows.recipe import Chunk
from .goodness import total_squares
from .projection import ProjectedRows


class Fingerprint(NamedTuple):
    """Three sums that the fitted rows are known to have, in any order."""

    n: float
    rss: float
    leverage: float  # its total is the rank

    @classmethod
    def of(cls, rows: ProjectedRows, chunk: Chunk) -> Fingerprint:
        weights = rows.block.row_weights()
        return cls(chunk.tally.n, rss=float(weights @ rows.residuals**2), leverage=float(weights @ rows.unit_variances))

    def merge(self, other: Fingerprint) -> Fingerprint:
        return Fingerprint(self.n + other.n, rss=self.rss + other.rss, leverage=self.leverage + other.leverage)

    def require_fitted(self, estimate: Estimate, needing: str) -> None:
        tolerance, rounding = 1e-6 + 10 * estimate.solution.error, 1e-20 * total_squares(estimate)
        same_residuals = math.isclose(self.rss, estimate.solution.rss, rel_tol=tolerance, abs_tol=rounding)
        same_columns = math.isclose(self.leverage, estimate.rank, rel_tol=tolerance)
        if self.n != estimate.tally.n or not same_residuals or not same_columns:
            raise different_rows(needing, estimate, self.n)


def different_rows(needing: str, estimate: Estimate, n: float) -> DataError:
    """The refusal of n observations that are not the fitted ones."""
    difference = "other values" if n == estimate.tally.n else f"{n:,.0f} usable rows, not {estimate.tally.n:,.0f}"
    return DataError(
        f"{needing} need the rows that the model was fitted to, and these data have {difference}. "
        "Give it those rows, or fit these."
    )
