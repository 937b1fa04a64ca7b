"""Files with many columns, which are surveyed and converted together, and kept between passes."""

import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fitline
from fitline.sources import streams
from fitline.sources.file import File
from fitline.sources.formats import delimited, lines, stored
from fitline.sources.opening import open_table
from fitline.sources.parsing.arrow import from_texts
from fitline.sources.parsing.plain_survey import add_columns
from fitline.sources.parsing.survey import Survey
from fitline.sources.source import Request

NAMES = ["y", *(f"x{index}" for index in range(40))]
TEXTS = [
    *["0", "7", "-999", "+3", " 4 ", "0.5", "1.234", "12.345", "-0.123", "1e3", "1.234e2", "0,5", "1,234", ".5", "5."],
    *["", "NA", "nan", "+nan", "inf", "9007199254740993", "1,234.5", "$5", "5%", "oops", "2025-01-02", "true"],
]


def verdict(survey):
    try:
        return survey.reading(None, lambda rows: list(map(str, rows))), survey.possible(), survey.first_of_unit
    except fitline.DataError as error:
        return str(error)


@pytest.mark.parametrize("options", [{}, {"missing": ["-999", "0.5"]}, {"decimal": ","}, {"thousands": " "}])
@pytest.mark.parametrize("blocks", [1, 3])
def test_columns_surveyed_together_are_as_each_alone(options, blocks):
    choose, file = random.Random(blocks), File("", **options)
    for _ in range(25):
        pools = [choose.sample(TEXTS[: choose.choice([11, 17, None])], 3) for _ in range(4)]
        together, alone = ([Survey(str(index), file) for index in range(4)] for _ in range(2))
        for start in range(0, 12 * blocks, 12):
            arrays = [from_texts(choose.choices(pool, [8, 4, 1], k=12)) for pool in pools]
            add_columns(list(zip(together, arrays)), start, complete=blocks > 1)
            for survey, array in zip(alone, arrays):
                survey.add(array, start)
        assert list(map(verdict, together)) == list(map(verdict, alone)), pools


@pytest.fixture
def table(monkeypatch):
    """Its file has several blocks, and is too large to be held but small enough to be kept."""
    monkeypatch.setattr(stored, "BLOCK_BYTES", 20_000)
    monkeypatch.setattr(streams, "_HELD_BYTES", 50_000)
    return np.random.default_rng(0).normal(size=(300, len(NAMES))).round(4)


def written(path, table, changes=None):
    cells = table.astype(str).astype(object)
    for place, text in (changes or {}).items():
        cells[place] = text
    path.write_text("\n".join(map(",".join, [NAMES, *cells])) + "\n")
    return path


@pytest.mark.parametrize(
    ("text", "value"), [("", np.nan), ("N/A", np.nan), ("-999", np.nan), ('"1,234.5"', 1234.5), ("$3.25", 3.25)]
)
def test_an_odd_cell_changes_only_itself(tmp_path, table, text, value):
    file = File(written(tmp_path / "wide.csv", table, {(250, 17): text}), missing="-999")
    values = open_table(file, NAMES).select(Request(NAMES)).in_memory().whole.values
    table[250, 17] = value
    np.testing.assert_array_equal(np.column_stack([values[name] for name in NAMES]), table)


def test_long_integers_among_other_numbers_keep_their_digits(tmp_path, table):
    path = written(tmp_path / "wide.csv", table, {(row, 9): str(2**60 + row) for row in range(300)})
    values = open_table(path, NAMES).select(Request(NAMES)).in_memory().whole.values
    assert [int(value) - 2**60 for value in values["x8"]] == list(range(300))


@pytest.mark.parametrize("row", [5, 250])
def test_stray_text_is_named_with_its_place(tmp_path, table, row):
    with pytest.raises(fitline.DataError, match=rf"oops.*x16.*line {row + 2} "):
        fitline.fit("y ~ .", written(tmp_path / "wide.csv", table, {(row, 17): "oops"}))


def test_a_code_and_a_total_are_noticed(tmp_path, table):
    table[[3, 200], 30] = -999
    assert "x29 is -999 in 2 rows" in " ".join(fitline.fit("y ~ .", written(tmp_path / "codes.csv", table)).notes)
    table[-1] = table[:-1].sum(axis=0)
    with pytest.raises(fitline.DataError, match="total of the rows above it in y, x0, x1"):
        fitline.fit("y ~ .", written(tmp_path / "total.csv", table))


@pytest.mark.parametrize("dtype", ["float64", "float32", "int32"])
@pytest.mark.parametrize("has_nulls", [False, True])
def test_parquet_gives_its_values(tmp_path, table, dtype, has_nulls):
    table, nulls = (100 * table).astype(dtype), (table > 2.5) & has_nulls
    pq.write_table(
        pa.table(list(map(lambda a, b: pa.array(a, mask=b), table.T, nulls.T)), NAMES), tmp_path / "w.parquet"
    )
    values = open_table(tmp_path / "w.parquet", NAMES).select(Request(NAMES)).in_memory().whole.values
    np.testing.assert_array_equal(np.column_stack([values[name] for name in NAMES]), np.where(nulls, np.nan, table))


def test_a_modest_file_is_parsed_once_and_a_long_one_for_each_pass(tmp_path, table, monkeypatch):
    path, parsed, parse = written(tmp_path / "wide.csv", table), [], delimited.DelimitedPart._parse
    monkeypatch.setattr(delimited.DelimitedPart, "_parse", lambda *given: parsed.append(given[1].line) or parse(*given))
    kept = fitline.fit("y ~ .", path, se="HC3")
    assert len(parsed) == len(set(parsed)) > 2
    monkeypatch.setattr(streams, "_HELD_BYTES", 0)
    parsed.clear()
    assert fitline.fit("y ~ .", path, se="HC3").coefficients().to_dicts() == kept.coefficients().to_dicts()
    assert len(parsed) == 2 * len(set(parsed))


@pytest.mark.parametrize("later", [Request(NAMES[:0:-1]), Request(NAMES[2:]), Request(["x1"], ["x2"])])
def test_a_later_call_gets_the_columns_that_it_asks_for(tmp_path, table, later):
    path = written(tmp_path / "wide.csv", table)
    file = File(path, _last_source=[])
    fitline.fit("y ~ .", file)
    found, expected = (open_table(data, NAMES).select(later).in_memory().whole for data in (file, path))
    assert found.labels.keys() == expected.labels.keys()
    np.testing.assert_equal(dict(found.values), dict(expected.values))


def test_lines_are_skipped_whatever_ends_them():
    choose = random.Random(0)
    for _ in range(500):
        text, count = bytes(choose.choices(b"a\r\n", k=choose.randrange(9))), choose.randrange(6)
        assert lines.after_lines(text, count) == len(b"".join(text.splitlines(keepends=True)[:count]))
