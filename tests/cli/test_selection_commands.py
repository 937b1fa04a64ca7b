"""`fitline score` and `fitline compare`, as whole processes."""

import json

import pandas as pd
import pytest
from helpers import HOUSES, close, command

import fitline


def test_score(tmp_path):
    houses = pd.read_csv(HOUSES)
    model = fitline.fit("log(price) ~ area + type", houses[:2000])
    model.save(tmp_path / "model.json")
    houses[2000:2500].to_csv(tmp_path / "a.csv", index=False)
    houses.loc[2500, "type"] = "Hut"
    houses[2500:].to_csv(tmp_path / "b.csv", index=False)
    arguments = ["score", *(tmp_path / name for name in ("model.json", "a.csv", "b.csv"))]

    refused = command(*arguments)
    assert refused.returncode
    assert "b.csv, line 2" in refused.stderr
    assert "--back-transform" in command(*arguments, "--unseen", "missing").stdout
    done = command(*arguments, "--unseen", "missing", "--back-transform", "--json")
    found = json.loads(done.stdout, parse_constant=pytest.fail)
    errors = houses.price[2000:] - model.predict(houses[2000:], unseen="missing", back_transform=True)
    close([found["rmse"] ** 2, found["mae"]], [(errors**2).mean(), errors.abs().mean()])
    assert (found["response"], found["n"], found["unscored"]) == ("price", 929, 1)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--forward 3", {"folds": fitline.Forward(3)}),
        ("--time built", {"folds": fitline.Forward(5), "time": "built"}),
        ("--time built --folds 10", {}),
    ],
)
def test_compare_takes_forward_folds(flags, options):
    done = command("compare", HOUSES, "-f", "price ~ area", "--json", *flags.split())
    close(json.loads(done.stdout)[0]["rmse"], fitline.cross_validate("price ~ area", HOUSES, **options).rmse)


def test_compare_says_what_it_measures():
    arguments = ["compare", HOUSES, "-f", "price ~ area", "-f", "log(price) ~ area", "--time", "sold", "--folds", "5"]
    text = " ".join(command(*arguments).stdout.split())
    assert text.count("To measure forecasts, use --forward 5.") == 1
    assert "2: Scored on the scale of price" in text
    assert "cannot be used together" in command(*arguments, "--forward", "5").stderr
