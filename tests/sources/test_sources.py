"""Every kind of data gives the same fit."""

import datetime
import decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import close, close_with_gaps, panel, same_fit

import fitline

FORMULA = "y ~ x*g + log(z) + C(f) + flag + day"


@pytest.fixture(scope="module", params=[300, 150_000])
def table(request):
    frame = panel(request.param)
    frame["flag"], frame["day"] = frame.w > 2, pd.Timestamp("2020-01-01") + pd.to_timedelta(frame.firm * 9, "D")
    frame.loc[::17, "x"], frame.loc[5::31, "g"] = np.nan, None
    return frame


def written(frame, path, method, **options):
    getattr(frame, method)(path, index=False, **options)
    return path


def json_lines(frame, folder):
    pl.from_pandas(frame).write_ndjson(folder / "a.jsonl")
    return folder / "a.jsonl"


def two_files(frame, folder):
    """The second has its columns in reverse."""
    written(frame[:99], folder / "0.csv", "to_csv")
    written(frame[99:].iloc[:, ::-1], folder / "1.csv", "to_csv")
    return str(folder / "*.csv")


FORMS = {
    "polars": lambda frame, folder: pl.from_pandas(frame),
    "lazy": lambda frame, folder: pl.from_pandas(frame).lazy(),
    "polars categorical": lambda frame, folder: pl.from_pandas(frame).with_columns(pl.col("g").cast(pl.Categorical)),
    "arrow": lambda frame, folder: pa.concat_tables([pa.table(frame).slice(0, 77), pa.table(frame).slice(77)]),
    "reader": lambda frame, folder: pa.table(frame).to_batches()[0],
    "duckdb": lambda frame, folder: duckdb.from_arrow(pa.table(frame)),
    "dict": lambda frame, folder: {name: frame[name].to_numpy() for name in frame},
    "lists": lambda frame, folder: pa.table(frame).to_pydict(),
    "nullable": lambda frame, folder: frame.convert_dtypes(),
    "arrow-backed": lambda frame, folder: frame.convert_dtypes(dtype_backend="pyarrow"),
    "csv": lambda frame, folder: written(frame, folder / "a.csv", "to_csv"),
    "parquet": lambda frame, folder: written(frame, folder / "a.parquet", "to_parquet", row_group_size=40_000),
    "jsonl": json_lines,
    "folder": lambda frame, folder: written(frame, folder / "parts", "to_parquet", partition_cols=["f"]),
    "glob": two_files,
}


@pytest.mark.parametrize("form", FORMS)
def test_same_fit_from_any_source(table, form, tmp_path):
    data = FORMS[form](table, tmp_path)
    expected = fitline.fit(FORMULA, table, weights="w")
    model = fitline.fit(FORMULA, data, weights="w")
    same_fit(model, expected)
    assert model.notes == expected.notes
    order = np.sort if form == "folder" else np.asarray
    close_with_gaps(order(model.predict(data)), order(expected.predict(table)), atol=1e-9)


def test_pandas_intervals_and_periods(frame):
    frame = frame.assign(band=pd.cut(frame.z, [0, 5, 10]), month=pd.PeriodIndex.from_ordinals(frame.year, freq="M"))
    assert fitline.fit("y ~ band + month", frame).names == ["Intercept", "band[T.(5, 10]]", "month"]


def test_python_values():
    data = {
        "y": [decimal.Decimal("1.1"), 2.5, 2.9, None, 5],
        "day": [datetime.date(2020, 1, day) for day in (1, 2, 3, 4, 6)],
    }
    model = fitline.fit("y ~ day", data)
    close(model.coef["day"], np.polyfit([1, 2, 3, 6], [1.1, 2.5, 2.9, 5], 1)[0])
    assert model.predict({"day": "2020-01-02"}) == model.predict({"day": datetime.date(2020, 1, 2)})


@pytest.mark.parametrize(
    ("call", "pattern"),
    [
        (lambda: fitline.fit("y ~ x", {"x": [1, 2, 3], "y": [1, 2]}), "lengths differ"),
        (lambda: fitline.fit_arrays([1, 2, 3], [1, 2]), "lengths differ"),
        (lambda: fitline.fit("y ~ x", {"x": [], "y": []}), "no rows"),
        (lambda: fitline.fit_arrays(np.empty((0, 2)), []), "no rows"),
        (lambda: fitline.fit("y ~ x", {"x": [None, None], "y": [1, 2]}), "no rows.*2 lack x"),
        (lambda: fitline.fit("y ~ x", {"x": [1, "?", 3], "y": [1, 2, 3]}), r'"\?".*data row 2'),
        (lambda: fitline.fit("y ~ x", {"x": {0: 5, 1: 7}, "y": {0: 1, 1: 2}}), "not a dict"),
        (lambda: fitline.fit("y ~ x", np.eye(2)), "fit_arrays"),
        (lambda: fitline.fit_arrays([1j, 2], [1, 2]), "real"),
        (lambda: fitline.fit_arrays([1, 2], [1, 2], frequencies=[0.5, 1]), "whole"),
        (lambda: fitline.fit_arrays([1, 2], [1, 2]).predict(np.eye(2)), "2 columns"),
        (lambda: fitline.fit_arrays(np.zeros((2, 20_000)), [1, 2]), "limit"),
    ],
)
def test_refusals(call, pattern):
    with pytest.raises(fitline.FitlineError, match=pattern):
        call()
