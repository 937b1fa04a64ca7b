"""`fitline show` and `fitline table`."""

import json

import pytest
from helpers import HOUSES, command

import fitline


@pytest.fixture
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    formulas = {"small": "log(price) ~ area", "large": 'log(price) ~ area + rooms + C(type, ref="OneFam")'}
    models = {name: fitline.fit(formula, HOUSES) for name, formula in formulas.items()}
    for name, model in models.items():
        model.save(f"{name}.json")
    return models


def test_show(models):
    printed = command("show", "large.json").stdout
    assert printed == command("fit", models["large"].formula, HOUSES).stdout
    assert "--back-transform" in printed
    assert json.loads(command("show", "large.json", "--json").stdout) == models["large"].to_dict()


def test_table(models, tmp_path):
    assert command("table", "small.json", "large.json", "--stars").stdout == f"{fitline.tabulate(models, stars=True)}\n"
    done = command(
        *("table", "small.json", "large.json", "--title", "A", "--title", "B", "--star-levels", "0.1,0.05"),
        *("--keep", "type", "--keep", "area", "--drop", "type[T.Twnhs]", "--digits", "2", "-o", "table.md"),
        *("--rename", 'C(type, ref="OneFam")=Kind', "--rename", "area=Area (1 = a foot)"),
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    expected = fitline.tabulate(
        dict(zip("AB", models.values())),
        stars=[0.1, 0.05],
        keep=["type", "area"],
        drop="type[T.Twnhs]",
        digits=2,
        rename={"type": "Kind", "area": "Area (1 = a foot)"},
    )
    assert (tmp_path / "table.md").read_text(encoding="utf-8") == expected.to_markdown() + "\n"
    assert command("table", "small.json", "small.json").stdout.split()[:2] == ["(1)", "(2)"]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["show", HOUSES], 1, "not a fitline model"),
        (["table", "small.json", "absent.json"], 1, "cannot be opened"),
        (["table", "small.json", "--drop", "aera"], 2, '--drop names "aera", which none of the models has. Did you'),
        (["table", "small.json", "--rename", "area"], 2, "a name and a new one"),
        (["table", "small.json", "large.json", "--title", "A"], 2, "1 different title for 2 models"),
        (["table", "small.json", "--star-levels", "10%"], 2, "takes p-values"),
        (["table", "small.json", "-o", "small.json"], 2, "is an input"),
    ],
)
def test_refusals(models, arguments, status, message):
    done = command(*arguments)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr
