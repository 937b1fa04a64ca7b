"""The command line, as whole processes."""

import csv
import io
import json
import os
import signal
import subprocess
import sys
import time

import pyarrow.parquet as pq
import pytest
from helpers import DATA, HOUSES, close, command

import fitline
from fitline.advice import command_line

FORMULA = "log(price) ~ log(area) + type"


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.json"
    with command_line():
        assert command("fit", FORMULA, HOUSES, "--save", path).stdout == f"{fitline.fit(FORMULA, HOUSES)}\n"
    return path


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--weights rooms --se hc3", {"weights": "rooms", "se": "hc3"}),
        ("--cluster sold --cluster built", {"se": fitline.Cluster("sold", "built")}),
        ("--newey-west 2", {"se": fitline.NeweyWest(2)}),
        ("--lasso auto", {"penalty": fitline.Lasso()}),
        (
            "--solver gd --learning-rate 0.1 --steps 3 --standardize",
            {"solver": fitline.GradientDescent(0.1, True, steps=3)},
        ),
    ],
)
def test_json_from_standard_input(flags, options):
    with open(HOUSES) as file:
        done = command("fit", FORMULA, "-", "--json", *flags.split(), input=file.read())
    assert json.loads(done.stdout, parse_constant=pytest.fail) == fitline.fit(FORMULA, HOUSES, **options).to_dict()
    assert not done.stderr


def test_predict_keeps_the_input_as_it_was(model_path, tmp_path):
    text = 'id,Area,type,prediction,note\n007,"1,500.0",Duplex,1.50,"a,""b"""\n008,,Duplex,NA,=1+1\n009,900,Hut,, c \n'
    (tmp_path / "new.csv").write_text(text)
    done = command("predict", model_path, tmp_path / "new.csv", "--unseen", "missing", "--interval", "prediction")
    rows = list(csv.reader(io.StringIO(done.stdout)))
    assert [row[:5] for row in rows] == list(csv.reader(io.StringIO(text)))
    assert rows[0][5:] == ["prediction_", "low", "high"]
    expected = fitline.load(model_path).intervals({"area": 1500, "type": "Duplex"})
    close(rows[1][5:], [expected[name][0] for name in expected])
    assert rows[2][5:] == rows[3][5:] == ["", "", ""]
    assert "--back-transform" in done.stderr
    command("predict", model_path, tmp_path / "new.csv", "--unseen", "missing", "-o", tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet")["id"].to_pylist() == ["007", "008", "009"]


def test_predict_one_row(model_path):
    done = command("predict", model_path, "area=1500", "type=Duplex", "--back-transform")
    close(
        done.stdout.split(",")[-1],
        fitline.load(model_path).predict({"area": 1500, "type": "Duplex"}, back_transform=True)[0],
    )


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["fit", "price ~ aera", HOUSES], 1, 'Did you mean "area"'),
        (["fit", "price ~ area", "nowhere.csv"], 1, "no file"),
        (["fit", "price ~ (", HOUSES], 2, "^"),
        (["fit", "price ~ area"], 2, "FILE"),
        (["fit", "price ~ area", HOUSES, "--se", "hc9"], 2, "hc3"),
        (["fit", "price ~ area", HOUSES, "--save", HOUSES], 2, "is an input"),
        (["predict", HOUSES, "a=1"], 1, "not a fitline model"),
        (["predict", DATA / "models/1/lasso.json", "area=big", "rooms=1"], 1, "the values given"),
        (["fit", "price ~ area", HOUSES, "--learning-rate", "1"], 1, "diverges"),
    ],
)
def test_errors(arguments, status, words):
    done = command(*arguments)
    assert (done.returncode, done.stdout) == (status, "")
    assert words in done.stderr
    assert "Traceback" not in done.stderr


def test_the_other_commands():
    assert "Breusch-Pagan" in command("check", "price ~ area", HOUSES).stdout
    assert "Σ (x − x̄)(y − ȳ) / Σ (x − x̄)²" in command("explain", "price ~ area", HOUSES).stdout
    assert "F vs" in command("compare", HOUSES, "-f", "price ~ area", "-f", "price ~ area + built").stdout
    assert len(command("fit", "price ~ area", HOUSES, "--rolling", "50").stdout.splitlines()) == 2931


def test_text_stays_text(tmp_path):
    name = "a'); DROP\x1b[2J\"[red]"
    with open(path := tmp_path / "it's $path *.csv", "w", newline="") as file:
        csv.writer(file).writerows([["y", name], [1, "=1+1"], [2, "=1+1"], [4, "\x1b[31m"], [3, "-5"]])
    shown = command("fit", f"y ~ `{name}`", path).stdout
    assert "\x1b" not in shown
    assert '\\x1b[2J"[red][T.=1+1]' in shown
    grouped = command("fit", "y ~ 1", path, "--by", name).stdout
    labels = [row[0] for row in csv.reader(io.StringIO(grouped))]
    assert labels[2:] == ["-5", "'=1+1"]


def test_progress_shows_only_on_a_terminal():
    code = (
        "import fitline.sources.progress as p; p._QUIET_SECONDS = -1; import fitline; "
        "import fitline.sources.streams as s; s._HELD_BYTES = 0; "
        f"fitline.fit('price ~ area', {HOUSES!r})"
    )
    assert not subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stderr
    screen, terminal = os.openpty()
    subprocess.run([sys.executable, "-c", code], stderr=terminal, env=os.environ | {"TERM": "xterm"}, check=True)
    os.set_blocking(screen, False)
    assert b"Reading" in os.read(screen, 9999)


def start(*arguments, **options):
    return subprocess.Popen([sys.executable, "-m", "fitline", *map(str, arguments)], stderr=subprocess.PIPE, **options)


def test_a_closed_pipe_ends_quietly(model_path):
    with start("predict", model_path, HOUSES, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGTERM, None])
def test_a_failure_leaves_the_earlier_output_and_no_litter(model_path, tmp_path, interruption):
    (tmp_path / "out.csv").write_text("earlier")
    (tmp_path / "new.csv").write_text("area,type\n" + "1000,Duplex\n" * 3_000_000 + "1,Hut\n" * (not interruption))
    with open(tmp_path / "new.csv") as rows:
        options = {
            "stdin": rows,
            "env": os.environ | {"TMPDIR": str(tmp_path)},
            "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        }
        process = start("predict", model_path, "-", "-o", tmp_path / "out.csv", **options)
        while interruption and process.poll() is None and not any(tmp_path.glob(".fitline-*")):
            time.sleep(0.002)
        if interruption:
            process.send_signal(interruption)
        assert b"Traceback" not in process.communicate()[1]
        assert process.returncode
    assert (tmp_path / "out.csv").read_text() == "earlier"
    assert sorted(os.listdir(tmp_path)) == ["new.csv", "out.csv"]
