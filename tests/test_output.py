"""CSV and Parquet as they are written, against what Python's own readers find in them."""

import csv
import io
import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fitline
from fitline.output import tables

MODEL = fitline.fit("y ~ x", {"x": [0, 1, 2, 3], "y": [1, 3, 5, 8]})
AWKWARD = [0.0, -0.0, 1.0, -10.0, 100.05, 1e15, 1e16, 1.5e300, 1e-7, 5e-324, 2.0**53, math.inf, -math.inf, math.nan]
TEXTS = ["null", "a,b", "a\tb", 'say "no"', "a\nb", "a\rb", " é ", "[1.0]", "-5"]


def read(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file, delimiter="\t" if path.suffix == ".tsv" else ","))


def written(columns):
    fitline.Table(columns).write(stream := io.BytesIO())
    return stream.getvalue().decode()


@pytest.mark.parametrize("name", ["out.csv", "out.tsv"])
@pytest.mark.parametrize("width", [2, 7, 300])
@pytest.mark.parametrize("kind", [np.float64, np.float32])
def test_numbers_read_back_to_the_same_bits(tmp_path, monkeypatch, name, width, kind):
    monkeypatch.setattr(tables, "_RUN_VALUES", 1000)
    rng = np.random.default_rng(width)
    with np.errstate(all="ignore"):
        values = np.frombuffer(rng.bytes(21_000 * kind().itemsize), kind).copy()
        values[rng.integers(0, len(values), 9000)] = rng.choice(AWKWARD, 9000)
    matrix = values.reshape(-1, width)
    fitline.Table({f"c{index}": column for index, column in enumerate(matrix.T)}).write(tmp_path / name)
    cells = np.array(read(tmp_path / name)[1:], object)
    np.testing.assert_array_equal(cells == "", np.isnan(matrix))
    found = np.array([float(cell) for cell in cells[cells != ""]], kind)
    assert found.tobytes() == matrix[~np.isnan(matrix)].tobytes()


def test_how_numbers_are_spelt():
    assert written({"a": [2.0, math.nan, 0.1], "b": [math.inf, -math.inf, 1e22]}) == "a,b\n2,inf\n,-inf\n0.1,1e+22\n"
    columns = {"i": np.array([-(2**63)]), "u": np.array([2**64 - 1]), "swapped": np.array([1.5], ">f8"), "b": [True]}
    assert written(columns) == f"i,u,swapped,b\n{-(2**63)},{2**64 - 1},1.5,true\n"


def test_a_table_with_no_rows_has_a_header():
    assert written({"a": [], "b": []}) == "a,b\n"


def test_uneven_columns_are_refused():
    with pytest.raises(fitline.FitlineError, match="one value a row"):
        written({"a": [1.0, 2.0], "b": [1.0]})


@pytest.mark.parametrize("name", ["out.csv", "out.tsv"])
@pytest.mark.parametrize("kind", [object, "str", "category"])
def test_text_stays_as_it_was_unless_it_would_run(tmp_path, name, kind):
    notes = pd.Series([*TEXTS, "=SUM(A1,B1)", None] * 2, dtype=kind)
    MODEL.write_predictions(pd.DataFrame({"=a\rb": notes, "x": 1.0, "last": notes}), tmp_path / name)
    header, *rows = read(tmp_path / name)
    assert header == ["'=a\rb", "x", "last", "prediction"]
    assert [row[:3] for row in rows] == [[text, "1", text] for text in [*TEXTS, "'=SUM(A1,B1)", ""] * 2]


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
@pytest.mark.parametrize("rows", [0, 5, 1500])
def test_a_wide_frame_keeps_its_columns(tmp_path, monkeypatch, convert, rows):
    monkeypatch.setattr(tables, "_RUN_VALUES", 1000)
    rng = np.random.default_rng(rows)
    frame = pd.DataFrame(rng.normal(size=(rows, 40)), columns=["x", *(f"c{index}" for index in range(39))])
    frame.iloc[::4, [0, 39]] = np.nan
    frame = frame.assign(id=2**60 + np.arange(rows), note="a", count=pd.array([None, 2**60 + 1] * rows)[:rows])
    frame["count"] = frame["count"].astype("Int64")
    for name in ("out.csv", "out.parquet"):
        MODEL.write_predictions(convert(frame), tmp_path / name)
    from_csv = pl.read_csv(tmp_path / "out.csv").to_dict(as_series=False)
    for found in (from_csv, pq.read_table(tmp_path / "out.parquet").to_pydict()):
        expected = [None if math.isnan(x) else pytest.approx(0.8 + 2.3 * x) for x in frame.x]
        assert found.pop("prediction") == expected
        assert list(found.items()) == list(pa.table(frame).to_pydict().items())


def test_columns_of_one_name_are_both_written(tmp_path):
    MODEL.write_predictions(pa.table([[1], [2], [3]], names=["a", "x", "a"]), tmp_path / "out.csv")
    assert [row[:3] for row in read(tmp_path / "out.csv")] == [["a", "x", "a"], ["1", "2", "3"]]
