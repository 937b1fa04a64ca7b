"""The table that `fit_groups` gives."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..table import Table
from ..threads import with_serial_blas
from .group_prediction import GroupFits, GroupPredictor


class GroupTable(Table):
    """A row for each group and term. It also predicts each row of other data from that row's own group."""

    def __init__(self, columns: Mapping[str, Any], notes: Sequence[str], fits: GroupFits) -> None:
        super().__init__(columns, notes)
        self._fits = fits

    @with_serial_blas
    def predict(self, data: Any, *, unseen: str = "error", back_transform: bool = False) -> np.ndarray:
        """A value for each row of `data`. It is NaN where an input is missing, or the row's group could not be fitted.

        Args:
            unseen: for a row of a new group, or one that its group's fit cannot score: "error", or "missing" for NaN.
                With "average", a new level is scored as its group's average one, and a new group gets the mean
                prediction of the groups that have every estimate, weighted by their `n`.
            back_transform: for a logged response, whether to give the mean of the response itself.

        Example:
            >>> table = fitline.fit_groups("y ~ x", {"g": list("aabb"), "x": [1, 2, 1, 2], "y": [1, 2, 5, 3]}, "g")
            >>> table.predict({"g": ["a", "b", "c"], "x": 3}, unseen="missing").tolist()
            [3.0, 1.0, nan]
        """
        return GroupPredictor(self._fits, unseen=unseen, back_transform=back_transform).over(data)

    @with_serial_blas
    def residuals(self, data: Any, *, unseen: str = "error") -> np.ndarray:
        """Observed less fitted, for each row of `data`. `unseen` is as in `predict`.

        Example:
            >>> rows = {"g": list("aabb"), "y": [1, 2, 5, 3]}
            >>> fitline.fit_groups("y ~ 1", rows, "g").residuals(rows).tolist()
            [-0.5, 0.5, 1.0, -1.0]
        """
        return GroupPredictor(self._fits, unseen=unseen, response=True).over(data)
