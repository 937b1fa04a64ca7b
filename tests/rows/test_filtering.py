"""Incomplete rows are dropped, and infinite ones refused."""

import numpy as np
import pytest
from helpers import same_fit

import fitline


@pytest.mark.parametrize("rows", [40, 200_000])
def test_arrays_drop_missing_rows_and_refuse_infinities(rows):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(rows, 3)), rng.normal(size=rows)
    X[-3, 2] = y[-1] = np.nan
    model = fitline.fit_arrays(X, y)
    same_fit(model, fitline.fit_arrays(np.delete(X, [-3, -1], 0), np.delete(y, [-3, -1])))
    assert "1 in x2" in model.notes[0]
    assert np.flatnonzero(np.isnan(model.predict(X))).tolist() == [rows - 3]
    X[-3, 2], y[-1] = -np.inf, 0
    with pytest.raises(fitline.DataError, match=f"x2 is -inf at data row {rows - 2}"):
        fitline.fit_arrays(X, y)
    with pytest.raises(fitline.DataError, match=f"c is not a finite number at data row {rows - 2}"):
        fitline.fit("y ~ c", {"c": X[:, 2], "y": y})
