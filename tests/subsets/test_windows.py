"""Each window's estimates, against rational arithmetic."""

import numpy as np
import pytest
from helpers import close, close_with_gaps, panel
from subset_truths import exact_estimates

import fitline


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ 0 + x", "y ~ x + h", "y ~ scale(x)", "y ~ x + near"])
@pytest.mark.parametrize(("window", "by"), [(9, ()), (9, "g"), ("expanding", ()), ("expanding", "g")])
def test_windows_equal_fresh_fits(formula, window, by):
    frame = panel(70).assign(near=lambda frame: frame.x + 1e-7 * frame.z)
    frame.loc[[18, 27, 28], "y"] = np.nan
    frame.loc[36, "x"] = 1e13
    table = fitline.fit_rolling(formula, frame, window, by=by, weights="w").to_pandas()
    for row in frame.index:
        rows = frame[: row + 1]
        if by:
            rows = rows[rows.g == frame.g[row]]
        if len(rows) < (table.shape[1] if window == "expanding" else window):
            assert table.loc[row].isna().all()
            continue
        rows = rows if window == "expanding" else rows[-window:]
        close_with_gaps(table.loc[row], exact_estimates(formula, rows, table.columns, weights="w"), 1e-9)


@pytest.mark.parametrize("window", [100, 3000, None])
def test_long_series(window):
    frame = panel(60_000)
    frame.loc[20_000, "x"] = 1e15
    table = fitline.fit_rolling("y ~ x + z", frame, window).to_pandas()
    for row in (2999, 19_999, 20_000, 20_099, 20_100, 23_000, 41_234, 59_999):
        start = row + 1 - window if window else 0
        close(table.loc[row], exact_estimates("y ~ x + z", frame[start : row + 1], table.columns), 1e-9)
