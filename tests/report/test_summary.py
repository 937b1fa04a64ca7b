"""The printed summary."""

import pytest
from helpers import close

import fitline


@pytest.mark.parametrize("scale", [1, 1e-30, -1e40])
def test_a_summary_fits_80_columns_and_cuts_nothing(frame, scale):
    frame = frame.assign(y=frame.y * scale, **{"a_long_name_" * 5: frame.z + 1e9, "価格": frame.g})
    model = fitline.fit(f"y ~ x*価格 + {'a_long_name_' * 5}", frame, se="hc1")
    lines = str(model).split("\n")
    assert max(len(line) + line.count("価格") * 2 for line in lines) <= 80
    assert all(any(line.startswith(name) for line in lines) for name in model.names)
    row = next(line for line in lines if line.startswith("x "))
    close(row.split()[1:3], [model.coef["x"], model.std_errors[1]], 5e-3)
