"""Every type of column gives its right value or a refusal, a query is run once, and frames are matched by name."""

import datetime
import decimal

import dask.array as da
import dask.dataframe as dd
import duckdb
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import close, panel, same_fit

import fitline

X = np.arange(40) % 7
Y = 1 + 2 * X + np.sin(np.arange(40))
GAPS = np.arange(40) % 9 == 0
WITH_GAPS = [None if gap else int(x) for x, gap in zip(X, GAPS)]
EPOCH = datetime.datetime(1970, 1, 1)
# Each column, and the numbers that it holds.
COLUMNS = {
    "big-endian dates": (X.astype("M8[D]").astype(">M8[D]"), X),
    "big-endian numbers": (X.astype(">i4"), X),
    "weeks": (X.astype("m8[W]"), 7 * X),
    "dates in weeks": (X.astype("M8[W]"), 7 * X),
    "steps of 12 hours": (X.astype("M8[12h]"), X / 2),
    "quarters": (X.astype("M8[3M]"), np.array([0, 90, 181, 273, 365, 455, 546])[X]),
    "date and times": ([EPOCH.date(), *(EPOCH + datetime.timedelta(hours=6 * int(x)) for x in X[1:])], X / 4),
    "masked": (np.ma.array(X, mask=GAPS), WITH_GAPS),
    "masked dates": (np.ma.array(X.astype("M8[D]"), mask=GAPS), WITH_GAPS),
    "sparse": (pd.Series(pd.arrays.SparseArray(X)), X),
    "nullable": (pd.array(WITH_GAPS, "UInt8"), WITH_GAPS),
    "zoned": (pd.Series(X.astype("M8[D]")).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"), X),
    "128 bits": (pl.Series(WITH_GAPS, dtype=pl.Int128), WITH_GAPS),
    "Polars decimals": (pl.Series(X).cast(pl.Decimal(9, 2)), X),
    "decimal64": (pa.array(map(decimal.Decimal, X.tolist()), pa.decimal64(12, 2)), X),
    "half floats": (pa.array(X.astype("f2")), X),
    "date64": (pa.array(X.astype("M8[D]")).cast(pa.date64()), X),
    "mixed numbers": ([decimal.Decimal(int(x)) if x % 2 else np.int64(x) for x in X], X),
    "long integers": ([int(x) * 10**20 for x in X], X * 1e20),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_every_type_gives_its_values(name):
    column, numbers = COLUMNS[name]
    same_fit(fitline.fit("y ~ x", {"x": column, "y": Y}), fitline.fit("y ~ x", {"x": np.array(numbers, float), "y": Y}))


@pytest.mark.parametrize(
    "ids",
    [
        pa.array([decimal.Decimal(10**18 + int(x)) for x in X], pa.decimal128(38, 0)),
        pl.Series([10**30 + int(x) for x in X], dtype=pl.Int128),
        [10**25 + int(x) for x in X],
        np.ma.array(10**18 + X),
    ],
)
def test_long_ids_stay_apart(ids):
    close(fitline.fit("y ~ C(g)", {"g": ids, "y": Y}).estimates, fitline.fit("y ~ C(g)", {"g": X, "y": Y}).estimates)


@pytest.mark.parametrize(
    "column",
    [
        X.astype("m8[M]"),
        X.astype("M8[as]"),
        X.astype(complex),
        [[1]] * 40,
        [datetime.time(3)] * 40,
        [object()] * 39 + [1],
        [EPOCH.date()] * 39 + [5],
    ],
)
def test_other_types_are_refused(column):
    with pytest.raises(fitline.DataError):
        fitline.fit("y ~ I(x + 1)", {"x": column, "y": Y})


@pytest.mark.parametrize("kind", ["date", "timestamp"])
@pytest.mark.parametrize("sign", ["", "-"])
def test_an_infinite_date_is_refused(kind, sign):
    rows = duckdb.sql(
        f"SELECT if(i = 4, '{sign}infinity'::{kind}, DATE '2020-01-01' + i::INT) x, i y FROM range(9) t(i)"
    )
    with pytest.raises(fitline.DataError, match="x is not a finite number at data row 5"):
        fitline.fit("y ~ x", rows)
    assert fitline.fit("y ~ x", rows, where="x > '2000-01-01' & x < '2100-01-01'").n == 8


def test_durations_and_text_in_a_sheet(tmp_path):
    book = openpyxl.Workbook()
    for row in [["x", "text", "y"], *([datetime.timedelta(hours=9 * int(x)), f"{x + 1}.234", y] for x, y in zip(X, Y))]:
        book.active.append(row)
    book.active["E2"] = "#DIV/0!"
    book.save(path := tmp_path / "a.xlsx")
    same_fit(fitline.fit("y ~ x", path), fitline.fit("y ~ x", {"x": X * 9 / 24, "y": Y}))
    same_fit(
        fitline.fit("y ~ text", fitline.File(path, thousands=".")),
        fitline.fit("y ~ text", {"text": X * 1000 + 1234, "y": Y}),
    )
    book.active["XFD1048576"] = "far"
    book.save(path)
    with pytest.raises(fitline.DataError, match="limit"):
        fitline.fit("y ~ x", path)


def test_dask_masks_and_categories():
    masked = da.ma.masked_equal(da.from_array(np.where(GAPS, -999, X)[:, None], chunks=(15, 1)), -999)
    clusters = pd.Series(list("abcd") * 10)
    same_fit(*(fitline.fit_arrays(each, Y, se=fitline.Cluster(clusters)) for each in (masked, masked.compute())))
    frame = dd.from_pandas(pd.DataFrame({"g": X - 1, "y": Y}), 3).astype({"g": "category"})
    same_fit(fitline.fit("y ~ g", frame), fitline.fit("y ~ g", frame.compute()))


def test_a_query_is_run_once(tmp_path):
    frame, runs = panel(), []
    lazy = pl.from_pandas(frame).lazy().map_batches(lambda rows: runs.append(1) or rows)
    options = {"formula": "y ~ poly(z, 2) + g", "se": "hc3"}
    model = fitline.fit(data=lazy, **options)
    same_fit(model, fitline.fit(data=frame, **options))
    model.write_predictions(lazy, tmp_path / "out.csv")
    assert len(runs) == 2


def test_a_join_gives_its_own_columns():
    left = duckdb.sql("SELECT i k, sin(i) x FROM range(50) t(i)").set_alias("a")
    right = duckdb.sql("SELECT i k, 2 * sin(i) + cos(i) y FROM range(50) t(i)").set_alias("b")
    joined = left.join(right, "k")
    same_fit(fitline.fit("y ~ x + k", joined), fitline.fit("y ~ x + k", joined.df()))
    alike = duckdb.sql('SELECT i "X", i * i x, 2 * i * i y FROM range(30) t(i)')
    close(fitline.fit("y ~ x", alike).coef["x"], 2)


@pytest.mark.parametrize("form", [lambda frame: frame, pl.from_pandas, pa.table])
def test_a_frame_as_x_names_the_terms(form, tmp_path):
    frame = panel()
    fitline.fit_arrays(form(frame[["x", "z"]]), frame.y, where="z > 2").save(tmp_path / "model.json")
    model, expected = fitline.load(tmp_path / "model.json"), fitline.fit("y ~ x + z", frame, where="z > 2")
    same_fit(model, expected)
    for rows in (form(frame[["g", "z", "x"]]), frame[["x", "z"]].to_numpy()):
        close(model.predict(rows), expected.predict(frame))
    for row in (frame.iloc[0], {"z": frame.z[0], "x": frame.x[0]}):
        close(model.predict(row), expected.predict(row))
    for lacking in (form(frame[["x", "w"]]), frame[["w", "x"]].iloc[0]):
        with pytest.raises(fitline.DataError, match='no column "z"'):
            model.predict(lacking)
    for column in (frame.g, frame.firm.astype("M8[s]")):
        with pytest.raises(fitline.DataError, match="use fit with a formula"):
            fitline.fit_arrays(form(frame[["x"]].assign(other=column)), frame.y)


def test_series_in_another_order_are_refused():
    frame = panel()
    shuffled, model = frame.y.sort_values(), fitline.fit_arrays(frame[["x"]], frame.y)
    for call in (
        lambda: fitline.fit_arrays(frame[["x"]], shuffled),
        lambda: fitline.fit_arrays(frame.x.to_numpy(), frame.y, weights=frame.w.sort_values()),
        lambda: fitline.fit("y ~ x", {"x": frame.x, "y": shuffled}),
        lambda: model.residuals(frame[["x"]], shuffled),
    ):
        with pytest.raises(fitline.DataError, match="different orders"):
            call()


def test_a_dot_leaves_out_the_index():
    assert fitline.fit("y ~ .", panel().set_index("firm")[["y", "x"]]).names == ["Intercept", "x"]


@pytest.mark.parametrize(
    "gap", [np.float32("nan"), np.float16("nan"), decimal.Decimal("NaN"), np.datetime64("NaT", "D"), pd.NA], ids=repr
)
def test_a_gap_of_any_type_among_labels_is_missing(gap):
    labels = [["a", "b", "c", 7][x % 4] for x in X]
    found, expected = (
        fitline.fit("y ~ C(g)", {"g": [filler if is_gap else label for label, is_gap in zip(labels, GAPS)], "y": Y})
        for filler in (gap, None)
    )
    same_fit(found, expected)
    assert found.n == np.count_nonzero(~GAPS)
