"""Other libraries' constructors take a table whole."""

import copy
import io
import subprocess
import sys

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import close

import fitline

DAYS = np.array(["2020-01-01", "NaT", "2020-03-01"], "datetime64[us]")
COLUMNS = {"term": ["a", None, "c"], "estimate": [1.5, np.nan, -2.0], "n": [4, 5, 6], "day": DAYS}


@pytest.mark.parametrize("rows", [3, 1, 0])
def test_constructors(rows):
    whole = fitline.Table(COLUMNS)
    table = fitline.Table({name: whole[name][:rows] for name in whole})
    for frame in (pd.DataFrame(table), pl.DataFrame(table), pa.table(table)):
        assert frame.shape == (rows, 4)
    pd.testing.assert_frame_equal(pd.DataFrame(table), table.to_pandas())
    assert pl.DataFrame(table).to_dicts() == pa.table(table).to_pylist() == table.to_dicts()
    assert (len(table), list(table), "n" in table, "m" in table) == (rows, list(COLUMNS), True, False)


def test_types_and_gaps_survive():
    table = fitline.Table(COLUMNS)
    assert pl.DataFrame(table).dtypes == [pl.String, pl.Float64, pl.Int64, pl.Datetime("us")]
    assert pl.DataFrame(table).null_count().row(0) == (1, 1, 0, 1)
    assert pd.DataFrame(table, columns=["n", "term"]).n.tolist() == [4, 5, 6]
    assert duckdb.from_arrow(table).aggregate("count(estimate), sum(n)").fetchall() == [(2, 15)]
    assert all(isinstance(column, np.ndarray) for column in dict(table).values())


def test_a_table_is_fixed_and_can_be_copied():
    table = fitline.Table(COLUMNS, notes=["A note."])
    with pytest.raises(TypeError, match="to_pandas"):
        table["m"] = [1, 2, 3]
    with pytest.raises(TypeError, match="to_pandas"):
        table.pop("n")
    twin = copy.deepcopy(table)
    assert (twin.to_dicts(), twin.notes, list(twin.keys())) == (table.to_dicts(), ["A note."], list(COLUMNS))
    assert table in {table} and twin != table


def test_a_table_is_data():
    table = fitline.Table({"x": [1, 2, 3, 4, 5], "y": [3, 5, np.nan, 9, 11]})
    close(fitline.fit("y ~ x", table).estimates, [1, 2])
    close(fitline.fit("y ~ x", table).predict(table), [3, 5, 7, 9, 11])


def test_a_table_loads_no_frame_library():
    code = "import sys, fitline; t = fitline.Table({'a': [1.0]}); repr(t), dict(t), len(t); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pandas", "polars", "pyarrow"} & set(loaded)


@pytest.mark.parametrize("moment", ["2020-03-01", "2020-03-01T09:30:00", "2020-03-01T09:30:00.250000"])
def test_a_date_is_printed_no_finer_than_it_is(moment):
    table = fitline.Table({"day": np.array([moment, "NaT"], "datetime64[us]")})
    assert str(table).split() == ["day", moment, "-"]


def test_an_unbuffered_stream_gets_every_byte():
    class Grudging(io.RawIOBase):
        taken = b""

        def write(self, data):
            self.taken += bytes(data)[:3]
            return min(len(data), 3)

    fitline.Table({"term": ["area"], "estimate": [112.5]}).write(stream := Grudging())
    assert stream.taken == b"term,estimate\narea,112.5\n"
