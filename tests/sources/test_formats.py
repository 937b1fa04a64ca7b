"""One table, written in every format and held in every frame, gives one answer, or with a planted fault one refusal."""

import bz2
import csv
import gzip
import lzma
import zipfile

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
from helpers import close, close_with_gaps, panel, same_fit

import fitline
from fitline.sources import streams
from fitline.sources.formats import delimited, stored

FORMULA = "y ~ x*g + log(z) + C(f) + day"
COMPRESSORS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", True),
}


def table(seed, rows):
    rng, frame = np.random.default_rng(seed), panel(rows, seed)[["y", "x", "z", "g", "f"]].round(6)
    frame["g"] = frame.g.map({"a": "plain", "b": "with, comma", "c": 'a "quote"', "d": "é"})
    frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, rows), "D")
    frame["unused"] = rng.choice(["two\nlines", "# not a comment", "x;y", "-"], rows)
    frame.loc[rng.random(rows) < 0.05, "x"] = np.nan
    frame.loc[rng.random(rows) < 0.05, "g"] = None
    return frame


def by(method, suffix, **options):
    def write(frame, folder):
        getattr(frame, method)(folder / f"rows.{suffix}", **options)
        return folder / f"rows.{suffix}"

    return write


def compressed(suffix):
    def write(frame, folder):
        (folder / f"rows.csv.{suffix}").write_bytes(COMPRESSORS[suffix](frame.to_csv(index=False).encode()))
        return folder / f"rows.csv.{suffix}"

    return write


def zipped(inner):
    def write(frame, folder):
        with zipfile.ZipFile(folder / "rows.zip", "w") as archive:
            archive.write(path := inner(frame, folder), path.name)
        return folder / "rows.zip"

    return write


def by_readstat(function, suffix):
    def write(frame, folder):
        function(frame, folder / f"rows.{suffix}")
        return folder / f"rows.{suffix}"

    return write


def in_many_files(frame, folder):
    for index, start in enumerate(range(0, len(frame), 70)):
        frame[start : start + 70].to_csv(folder / f"{index:03}.csv", index=False)
    return str(folder / "*.csv")


def json_lines(frame, folder):
    pl.from_pandas(frame).write_ndjson(folder / "rows.jsonl")
    return folder / "rows.jsonl"


FORMS = {
    "csv": by("to_csv", "csv", index=False),
    "quoted": by("to_csv", "csv", quoting=csv.QUOTE_ALL, lineterminator="\r\n"),
    "tabs": by("to_csv", "tsv", sep="\t"),
    "spaces": by("to_csv", "txt", sep=" ", index=False, na_rep="NA", quoting=csv.QUOTE_NONNUMERIC),
    "utf-16": lambda frame, folder: fitline.File(
        by("to_csv", "csv", encoding="utf-16")(frame, folder), encoding="utf-16"
    ),
    **{suffix: compressed(suffix) for suffix in COMPRESSORS},
    "zip": zipped(by("to_csv", "csv", index=False)),
    "many files": in_many_files,
    "jsonl": json_lines,
    "parquet": by("to_parquet", "parquet", row_group_size=300),
    "feather": by("to_feather", "feather", chunksize=300),
    "zipped feather": zipped(by("to_feather", "arrow")),
    "xlsx": by("to_excel", "xlsx"),
    "stata": by_readstat(pyreadstat.write_dta, "dta"),
    "spss": by_readstat(pyreadstat.write_sav, "sav"),
    "sas": by_readstat(pyreadstat.write_xport, "xpt"),
    "polars": lambda frame, folder: pl.from_pandas(frame),
    "lazy": lambda frame, folder: pl.from_pandas(frame).lazy(),
    "arrow": lambda frame, folder: pa.table(frame),
    "duckdb": lambda frame, folder: duckdb.from_arrow(pa.table(frame).to_reader()),
    "indexed": lambda frame, folder: frame.set_index(["day", "f"]),
    "rows": lambda frame, folder: frame.to_dict("records"),
}
FAULTS = {"none": None, "text": "tbc", "zero": 0.0, "infinity": np.inf}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("is_large", [False, True], ids=["small", "large"])
def test_one_answer_or_one_refusal(form, fault, is_large, tmp_path, monkeypatch):
    """A large table has more rows than are peeked at, and is streamed in many blocks."""
    seed, rows = len(form) + len(fault), 2600 if is_large else 60
    if is_large:
        monkeypatch.setattr(stored, "BLOCK_BYTES", 20_000)
        monkeypatch.setattr(streams, "_HELD_BYTES", 0)
    frame = table(seed, rows)
    if form == "spaces":  # pandas quotes its NA, which R does not
        frame = frame.fillna({"g": "plain"})
    if fault == "none":
        model, expected = fitline.fit(FORMULA, FORMS[form](frame, tmp_path)), fitline.fit(FORMULA, frame)
        same_fit(model, expected)
        assert model.notes == expected.notes
        close_with_gaps(model.predict(FORMS[form](frame, tmp_path)), expected.predict(frame), atol=1e-9)
        return

    row = frame.dropna().index[-1 - seed % 5]
    if fault == "text" or (fault == "infinity" and form in ("jsonl", "stata", "spss", "sas")):  # they have no infinity
        frame["z"] = frame.z.astype(str)
    frame.loc[row, "z"] = FAULTS[fault] if frame.z.dtype == float else str(FAULTS[fault])
    number = row % 70 + 1 if form == "many files" else row + 1
    cause = '"tbc" is not a number' if fault == "text" else "is not a finite number"
    with pytest.raises(fitline.DataError, match=rf"{cause}.*data row {number}\b"):
        fitline.fit(FORMULA, FORMS[form](frame, tmp_path))


@pytest.mark.parametrize("form", ["gz", "bz2", "xz", "zst", "zip", "parquet", "feather", "xlsx", "stata", "spss"])
def test_a_truncated_file_is_refused(form, tmp_path):
    path = FORMS[form](table(0, 500), tmp_path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(fitline.DataError, match="truncated or damaged"):
        fitline.fit(FORMULA, path)


def test_checksums_are_verified(tmp_path):
    rows = pa.table({"x": [1.0, 2.0, 3.0], "y": [1.0, 2.5, 2.75]})
    pq.write_table(rows, tmp_path / "a.parquet", write_page_checksum=True, compression="none", write_statistics=False)
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(b'{"x": 1, "y": 2.5}\n{"x": 2, "y": 3}\n', 0))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", "x,y\n1,2.5\n2,3\n")
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes().replace(b"2.5", b"7.5").replace(np.float64(2.5).tobytes(), bytes(8)))
        with pytest.raises(fitline.DataError, match="CRC"):
            fitline.fit("y ~ x", path)


def test_a_zip_of_several_files_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in ("a.csv", "b.csv"):
            archive.writestr(name, "x,y\n1,2\n")
    with pytest.raises(fitline.DataError, match=r'"a\.csv" and "b\.csv"'):
        fitline.fit("y ~ x", tmp_path / "a.zip")


@pytest.mark.parametrize(("write", "name"), [(pyreadstat.write_dta, "a.dta"), (pyreadstat.write_sav, "a.sav")])
def test_value_labels(write, name, tmp_path):
    frame = pd.DataFrame({"y": [1, 2, 4, 8, 9, 7], "size": [3, 1, 2, 3, 1, 2], "age": [20, 30, 99, 41, 55, 38]})
    labels = {"size": {1: "small", 2: "medium", 3: "large", 4: "huge"}, "age": {99: "refused"}}
    write(frame, tmp_path / name, variable_value_labels=labels)
    model = fitline.fit("y ~ size + age", tmp_path / name)
    assert model.names == ["Intercept", "size[T.medium]", "size[T.large]", "age"]
    close(model.estimates, fitline.fit("y ~ C(size) + age", frame).estimates)
    assert '99 is "refused"' in model.notes[0]


def test_parquet_times_and_unfinished_jobs(tmp_path):
    rows = pa.table({"x": np.array(["2260", "2300", "2400"], "M8[s]"), "y": [1, 2, 4]})
    (tmp_path / "_temporary").mkdir()
    for path in (tmp_path / "a.parquet", tmp_path / "_temporary" / "a.parquet"):
        pq.write_table(rows, path, use_deprecated_int96_timestamps=True, store_schema=False)
    same_fit(fitline.fit("y ~ x", tmp_path), fitline.fit("y ~ x", rows))


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ x*g + C(f, ref=3)", "y ~ 0 + g:C(f)"])
def test_a_fit_with_categories_reads_its_file_once(formula, tmp_path, monkeypatch):
    frame = table(1, 3000).sort_values(["g", "f"])  # so that most blocks lack most levels
    path, parsed, parse = FORMS["csv"](frame, tmp_path), [], delimited.DelimitedPart._parse
    monkeypatch.setattr(stored, "BLOCK_BYTES", 10_000)
    monkeypatch.setattr(streams, "_HELD_BYTES", 0)
    monkeypatch.setattr(streams, "_JOINED_BYTES", 0)
    monkeypatch.setattr("fitline.solvers.precision._SMALL_VALUES", 0)
    monkeypatch.setattr(delimited.DelimitedPart, "_parse", lambda *given: parsed.append(given[1].line) or parse(*given))
    same_fit(fitline.fit(formula, path, weights="z"), fitline.fit(formula, frame, weights="z"))
    assert len(parsed) == len(set(parsed)) > 10
