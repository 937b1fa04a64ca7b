"""Output to open descriptors, to pipes that close, and under a limit on address space."""

import io
import os
import shutil
import subprocess
import sys

import pyarrow.parquet as pq
import pytest
from helpers import HOUSES

import fitline

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it uses /proc and bash")
FIT = "fit price~area houses.csv"
PREDICT = "predict model.json houses.csv"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    shutil.copy(HOUSES, "houses.csv")
    fitline.fit("price ~ area", "houses.csv").save("model.json")
    (tmp_path / "log").write_text("earlier\n")
    return tmp_path


def shell(line, stdout=subprocess.PIPE):
    """A line of bash, in which `fitline` is the command."""
    arguments = ["bash", "-c", f'fitline() {{ "$0" -m fitline "$@"; }}; {line}', sys.executable]
    return subprocess.run(arguments, stdout=stdout, stderr=subprocess.PIPE, text=True, timeout=120)


@pytest.mark.parametrize("name", ["/dev/fd/{}", "/proc/self/fd/{}", "/proc/thread-self/fd/{}", "link.csv"])
@pytest.mark.parametrize("mode", ["ab", "wb"])
def test_a_descriptor_is_written_where_it_stands(folder, name, mode):
    with open("log", mode, buffering=0) as log:
        os.symlink(f"/dev/fd/{log.fileno()}", "inner")
        os.symlink("inner", "link.csv")
        log.write(b"before\n")
        fitline.Table({"x": [1]}).write(name.format(log.fileno()))
        log.write(b"after\n")
    assert (folder / "log").read_text() == "earlier\n" * (mode == "ab") + "before\nx\n1\nafter\n"


@pytest.mark.parametrize(
    ("line", "sign"),
    [
        (f"fitline {PREDICT} -o /dev/stdout >> log", "prediction"),
        (f"fitline {FIT} --by type -o /dev/stderr 2>> log", "estimate"),
        (f"fitline {FIT} --save /dev/fd/5 5>> log", '"formula"'),
        (f"fitline {FIT} --report /dev/stdout >> log", "</html>"),
        (f"ln -s /dev/stdout fit.svg; fitline {FIT} --plot fit.svg >> log", "</svg>"),
        ("fitline explain price~area houses.csv --html /dev/stdout | cat >> log", "</html>"),
        (f"exec 5>> log; fitline {PREDICT} -o /proc/$$/fd/5; true", "prediction"),
    ],
)
def test_every_writer_adds_to_a_log(folder, line, sign):
    assert shell(line).returncode == 0
    log = (folder / "log").read_text()
    assert log.startswith("earlier\n")
    assert sign in log


def test_parquet_goes_into_a_pipe():
    reader, writer = os.pipe()
    os.symlink(f"/dev/fd/{writer}", "link.parquet")
    fitline.Table({"x": [1, 2]}).write("link.parquet")
    os.close(writer)
    with open(reader, "rb") as pipe:
        assert pq.read_table(io.BytesIO(pipe.read())).to_pydict() == {"x": [1, 2]}


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (f"{PREDICT} -o /dev/stdout >> houses.csv", "an input"),
        (f"{PREDICT} >> houses.csv", "an input"),
        (f"{FIT} --save /dev/fd/3 3<> houses.csv", "an input"),
        ("predict model.json - -o houses.csv < houses.csv", "an input"),
        (f"{PREDICT} -o /dev/fd/99", "not open"),
    ],
)
def test_an_input_or_a_closed_descriptor_is_refused(folder, line, reason):
    before = (folder / "houses.csv").read_bytes()
    done = shell(f"fitline {line}")
    assert done.returncode == 2
    assert reason in done.stderr
    assert (folder / "houses.csv").read_bytes() == before


def test_a_late_fault_writes_nothing_to_a_descriptor(folder):
    (folder / "new.csv").write_text("area\n" + "1000\n" * 2_000_000 + "big\n")
    assert shell("fitline predict model.json new.csv -o /dev/stdout >> log").returncode == 1
    assert (folder / "log").read_text() == "earlier\n"


@pytest.mark.parametrize(
    "line",
    [
        "--help",
        "fit --help",
        "--version",
        FIT,
        f"{FIT} --save /dev/stdout",
        f"{FIT} --rolling 50",
        f"{FIT} --rolling 50 --json",
        "predict model.json area=1",
        "predict model.json - < houses.csv",
        "explain price~area houses.csv",
        "check price~area houses.csv",
        "compare houses.csv -f price~area -f price~rooms",
    ],
)
def test_a_pipe_with_no_reader_ends_quietly(line):
    before = sorted(os.listdir())
    reader, writer = os.pipe()
    os.close(reader)
    done = shell(f"fitline {line}", stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, "")
    assert sorted(os.listdir()) == before


@pytest.mark.parametrize("line", ["--help >&-", f"{PREDICT} -o /dev/stdout >&-", f"{FIT} --by type <&- >&- 2>&-"])
def test_closed_standard_streams_are_no_fault(line):
    done = shell(f"fitline {line}")
    assert (done.returncode, done.stderr) == (0, "")


def test_a_full_disk_is_reported_once():
    done = shell(f"fitline {FIT} > /dev/full")
    assert (done.returncode, done.stderr) == (1, "Error: [Errno 28] No space left on device\n")


def test_with_little_address_space_pages_are_written_and_pictures_refused(folder):
    limit = "ulimit -c 0 -v 30000000"
    assert shell(f"{limit}; fitline {FIT} --plot fit.html --report report.html").returncode == 0
    assert "vegaEmbed" in (folder / "fit.html").read_text()
    done = shell(f"{limit}; fitline {FIT} --plot fit.png")
    assert done.returncode == 1
    assert "ulimit -v unlimited" in done.stderr
    assert not (folder / "fit.png").exists()
