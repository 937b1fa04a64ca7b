"""Packed marks say what Arrow says of its own nulls."""

import numpy as np
import pyarrow as pa
import pytest

import fitline
from fitline.sources.nulls import PackedNulls
from fitline.sources.parsing.arrow import split_nulls


@pytest.mark.parametrize("offset", [0, 3, 8, 21])
@pytest.mark.parametrize("start", [0, 5, 16])
def test_any_rows_from_any_bit(offset, start):
    is_null = np.random.default_rng(0).random(200) < 0.3
    _, bits = split_nulls(pa.array(np.arange(200.0), mask=is_null)[offset:])
    expected = is_null[offset + start :]
    nulls = PackedNulls({"x": bits}, 0, 200 - offset).rows(start, len(expected))
    np.testing.assert_array_equal(nulls["x"], expected)
    np.testing.assert_array_equal(
        nulls.in_runs("x", count=4, stride=40, length=9), expected[:160].reshape(4, 40)[:, :9]
    )


def test_a_number_under_a_null_does_not_hide_a_code():
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=(2, 5000))
    x[::50], x[1::50] = 999, 123456.5
    table = pa.table({"y": y, "x": pa.array(x, mask=x > 999)})[3:]
    assert "x is 999 in 99 rows" in " ".join(fitline.fit("y ~ x", table).notes)
