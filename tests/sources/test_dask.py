"""A real cluster of worker processes gives the single-machine answer."""

import json
import os

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster
from helpers import close, close_with_gaps, command, panel, same_fit

import fitline
from fitline.sources import Batch
from fitline.sources.cluster import DaskFramePart


@pytest.fixture(scope="module")
def client():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "worker_dashboard_address": "127.0.0.1:0",
        "silence_logs": 50,
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def parts():
    frame = panel(900).assign(near=lambda frame: frame.x + 1e-8 * frame.z)
    frame.loc[850:, "g"] = "A only here"
    frame.loc[::19, "y"] = np.nan
    frame.loc[700, "h"] = "alone"
    return frame, [frame[:0], frame[:300], frame[300:302], frame[:0], frame[302:]]


def spread(pieces):
    return dd.from_delayed([dask.delayed(piece) for piece in pieces], meta=pieces[0])


@pytest.mark.parametrize(
    ("formula", "se"),
    [
        ("y ~ x*g + poly(z, 2)", "classical"),
        ("y ~ x + near", "hc1"),
        ("y ~ x + h", "hc3"),
        ("y ~ x + g", fitline.Cluster("firm", "year")),
        ("y ~ x + g", fitline.NeweyWest(5)),
    ],
)
def test_frames(client, parts, formula, se):
    frame, pieces = parts
    model, local = (fitline.fit(formula, data, weights="w", se=se) for data in (spread(pieces), frame))
    # The reference level of h has one row, of leverage 1, which the intercept and h's terms all depend on.
    lost = ["Intercept", "h[T.p]", "h[T.q]", "h[T.r]"] if se == "hc3" else []
    same_fit(model, local, without_error=lost)
    assert model.notes == local.notes


def test_per_row_work(client, parts):
    frame, data = parts[0], spread(parts[1])
    model = fitline.fit("y ~ x + g", frame)
    close(model.predict(data), model.predict(frame))
    assert str(model.check(data)) == str(model.check(frame))
    close(fitline.cross_validate("y ~ x + g", data).rmse, fitline.cross_validate("y ~ x + g", frame).rmse)
    close(fitline.fit_groups("y ~ x", data, "g")["estimate"], fitline.fit_groups("y ~ x", frame, "g")["estimate"])


def test_unknown_categories_declare_no_order(client, parts):
    same_fit(fitline.fit("y ~ g", spread(parts[1]).astype({"g": "category"})), fitline.fit("y ~ g", parts[0]))


def test_arrays(client, parts):
    X = parts[0][["x", "z", "near"]].to_numpy()
    y = parts[0].y.to_numpy()
    model = fitline.fit_arrays(da.from_array(X, ((100, 0, 800), (2, 1))), da.from_array(y, 333), se="hc2")
    same_fit(model, fitline.fit_arrays(X, y, se="hc2"), aliased=["x2"])


def test_files_from_the_command_line(client, parts, tmp_path):
    for index, piece in enumerate(parts[1]):
        piece.to_csv(tmp_path / f"{index}.csv", index=False)
    done = command(
        "fit",
        "y ~ x + g",
        "*.csv",
        "--json",
        "--cluster",
        "firm",
        "--scheduler",
        client.scheduler.address,
        cwd=tmp_path,
    )
    assert done.returncode == 0, done.stderr
    expected = fitline.fit("y ~ x + g", parts[0], se=fitline.Cluster("firm"))
    close([row["std_error"] for row in json.loads(done.stdout)["coefficients"]], expected.std_errors)
    parts[1][4].assign(w=-1).to_csv(tmp_path / "4.csv", index=False)
    with pytest.raises(fitline.DataError, match=r"4\.csv, line 2"):
        fitline.fit("y ~ x", fitline.OnCluster(str(tmp_path / "*.csv")), weights="w")


def test_a_worker_is_killed_mid_fit(client, parts, tmp_path):
    marker = tmp_path / "killed"

    def die_once(piece):
        if not marker.exists():
            marker.touch()
            os._exit(1)
        return piece

    frame, pieces = parts
    data = dd.from_delayed([*map(dask.delayed, pieces[:4]), dask.delayed(die_once)(pieces[4])], meta=frame)
    same_fit(fitline.fit("y ~ x + g", data), fitline.fit("y ~ x + g", frame))
    assert marker.exists()


def test_a_filter_and_several_responses(client, parts):
    frame, data = parts[0], spread(parts[1])
    options, passing = {"where": "z < 7 & h != 'alone'"}, frame[(frame.z < 7) & (frame.h != "alone")]
    for response, model in fitline.fit_responses("y + w ~ x + g", data, weights="1/z", **options).items():
        same_fit(model, fitline.fit(f"{response} ~ x + g", passing, weights="1/z"))
    close(fitline.cross_validate("y ~ x", data, **options).rmse, fitline.cross_validate("y ~ x", passing).rmse)


@pytest.mark.parametrize("formula", ["y ~ x | firm + year", "y ~ lag(x) | firm:h + g | z ~ w + f"])
def test_panels(client, parts, formula):
    frame, pieces = parts
    options = {"unit": "firm", "se": fitline.Cluster("firm")}
    same_fit(*(fitline.fit(formula, data, **options) for data in (spread(pieces), frame)))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + h", {"where": "z < 8"}),
        ("y ~ x + z", {"se": "hc3"}),
        ("y ~ x", {"se": fitline.NeweyWest(2)}),
        ("y ~ x", {"se": fitline.Cluster("firm", "year")}),
        ("y ~ x + I(2*x)", {"se": fitline.Cluster("firm")}),
        ("y ~ x + near", {"weights": "w"}),
        ("y ~ x + scale(z)", {"penalty": fitline.Ridge(1.0)}),
        ("y ~ x", {"loss": fitline.Quantile(0.5)}),
    ],
)
def test_groups_are_fitted_on_the_workers(client, parts, formula, options, monkeypatch):
    frame, pieces = parts
    expected = fitline.fit_groups(formula, frame, "g", **options)
    expected_values = expected.predict(frame, unseen="missing")

    def refuse(*_, **__):
        raise AssertionError("Rows reached the client.")

    # The workers are other processes. Here, a batch can then be neither made nor received.
    monkeypatch.setattr(Batch, "__init__", refuse)
    monkeypatch.setattr(Batch, "__setstate__", refuse, raising=False)
    monkeypatch.setattr(DaskFramePart, "pieces", refuse)
    found = fitline.fit_groups(formula, spread(pieces), "g", **options)
    close_with_gaps(found.predict(spread(pieces), unseen="missing"), expected_values, 1e-7)
    for column in ("estimate", "n") if "penalty" in options else ("estimate", "std_error", "n"):
        close_with_gaps(found[column], expected[column], 1e-8)
    assert found["status"].tolist() == expected["status"].tolist()


def test_groups_with_lags(client, parts):
    found, expected = (fitline.fit_groups("y ~ lag(x)", data, "g", se="hc1") for data in (spread(parts[1]), parts[0]))
    close([found["estimate"], found["std_error"]], [expected["estimate"], expected["std_error"]])


def test_groups_in_files_and_those_too_large_to_gather(client, parts, tmp_path, monkeypatch):
    for index, piece in enumerate(parts[1]):
        piece.to_csv(tmp_path / f"{index}.csv", index=False)
    expected = fitline.fit_groups("y ~ x", parts[0], "g", se="hc1")
    monkeypatch.setattr("fitline.subsets.groups._GATHERED_VALUES", 3 * 210)
    found = fitline.fit_groups("y ~ x", fitline.OnCluster(str(tmp_path / "*.csv")), "g", se="hc1")
    close(found["std_error"], expected["std_error"])
