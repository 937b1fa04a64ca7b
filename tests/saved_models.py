"""The models under data/models/<version>, and the record of what each gave in the release that saved it.

`python tests/saved_models.py` saves the models that the current format's folder lacks, and adds what they give to its
expected.json. It never rewrites a model or a record. A recipe's rows come from the repository or from exact
arithmetic, so a fresh fit always sees the rows that the saved one saw.
"""

import csv
import json
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from helpers import DATA, HOUSES
from scipy import sparse

import fitline
from fitline import store

FOLDER = DATA / "models"
MOST_RECORDED = 40  # a longer table or vector is recorded at even steps


class Recipe(NamedTuple):
    fit: Callable[[], fitline.Model]
    rows: Any  # to predict for
    more: Any  # to update with
    weighted_rows: Any = None  # for prediction intervals, where `rows` cannot hold the weights


def scatter(rows, columns, start=0):
    """Sixteenths from -32 to 32 with no linear pattern, from whole-number arithmetic."""
    place = np.arange(start * columns, (start + rows) * columns).reshape(rows, columns) + 1000
    return (place**3 % 1_000_003 % 1025 - 512) / 16


def dense_rows(rows, start=0):
    table = scatter(rows, 5, start)
    X, noise, weights = table[:, :3], table[:, 3] / 4, 1 + np.abs(table[:, 4]) / 8
    return X, 7 + X @ [2, -1, 0.5] + noise, weights


def sparse_rows(rows, start=0):
    X, y, _ = dense_rows(rows, start)
    return sparse.csr_array(np.where(X > 8, X, 0)), y


def wide_rows(rows, start=0, columns=2050):
    table, row = scatter(rows, 2, start), np.arange(start, start + rows)
    values = 1 + np.abs(table[:, 0]) / 32
    X = sparse.csr_array((values, (row - start, row % columns)), shape=(rows, columns))
    return X, X @ (1 + np.arange(columns) % 5) + table[:, 1] / 16


def crowded_rows(rows, start=0):
    """Values of x so close together that their powers are nearly dependent."""
    return {"x": 10 + np.arange(start, start + rows) % 60 / 64, "y": scatter(rows, 1, start)[:, 0] / 16}


def some_houses(rows):
    with open(HOUSES, newline="") as file:
        chosen = list(csv.DictReader(file))[rows]
    words = ("central_air", "type", "neighborhood")
    return {name: [row[name] if name in words else float(row[name]) for row in chosen] for name in chosen[0]}


FEW_HOUSES, MORE_HOUSES = some_houses(slice(0, None, 600)), some_houses(slice(7, None, 100))
NEW_X, NEW_Y, NEW_WEIGHTS = dense_rows(5, 500)


def houses(formula, **options):
    return Recipe(partial(fitline.fit, formula, HOUSES, **options), FEW_HOUSES, MORE_HOUSES)


def file(formula, name, **options):
    """The new rows are a bare path, so that the model must remember how to read them."""
    path = DATA / name
    return Recipe(partial(fitline.fit, formula, fitline.File(path, **options)), path, path)


def arrays(X, y, new, **options):
    return Recipe(partial(fitline.fit_arrays, X, y, **options), new[0], new)


def positive_model():
    from fitline.sklearn import LinearRegression

    X, y, _ = dense_rows(120)
    return LinearRegression(positive=True).fit(X, y).model_


def partial_fit_model():
    from fitline.sklearn import LinearRegression

    X, y, _ = dense_rows(120)
    return LinearRegression().partial_fit(X[:2], y[:2]).partial_fit(X[2:], y[2:]).model_


X, Y, WEIGHTS = dense_rows(120)
STOCHASTIC = fitline.StochasticGradientDescent(tolerance=1e-10)
# A saved trace holds every coefficient at every epoch. On orthogonal columns, tiny steps need the fewest epochs.
SHORT_DESCENT = fitline.StochasticGradientDescent(1e-6, tolerance=1e-10)
RECIPES = {
    "plain": houses("log(price) ~ poly(area, 2) + scale(lot) + rooms*C(type, ref='Duplex')"),
    "aliased": houses("price ~ built + I(built^2) + sold + I(sold - built)", weights="rooms"),
    "clustered": houses("price ~ area + central_air", se=fitline.Cluster("neighborhood")),
    "singleton": houses("price ~ area + I(area > 5500)", se="hc3", frequencies="baths"),
    "descent": houses("price ~ area", solver=fitline.GradientDescent(0.1, True, steps=5)),
    "lasso": houses("price ~ area + rooms", penalty=fitline.Lasso()),
    "poly": houses("price ~ center(built) + poly(rooms, 2, raw=True) + poly(area, 2)*central_air"),
    "weighted_categories": houses("log(price) ~ log(area) + type + central_air", weights="rooms"),
    "newey_west": houses("log(price) ~ log(area) + built", se=fitline.NeweyWest(4)),
    "converged_descent": houses("price ~ area + rooms", solver=fitline.GradientDescent()),
    "ridge": houses("price ~ area + rooms + central_air", penalty=fitline.Ridge(0.5)),
    "elastic_net": houses("log(price) ~ area + rooms + type", penalty=fitline.ElasticNet(0.02, 0.3)),
    "dates": file("price ~ area + sold", "files/day_first_dates.csv"),
    "dot_missing": file("y ~ .", "hard/stray_text.csv", missing="?"),
    "dot_encoding": file("price ~ .", "files/windows_1252.csv", encoding="cp1252", missing=["?", "tbc"]),
    "fewer_digits": Recipe(
        partial(fitline.fit, "y ~ poly(x, 7, raw=True)", crowded_rows(60)),
        crowded_rows(5, 20),
        {"x": np.arange(-30, 30) / 2, "y": scatter(60, 1, 60)[:, 0] / 16},
    ),
    "arrays_weighted": Recipe(
        partial(fitline.fit_arrays, X, Y, weights=WEIGHTS), NEW_X, (NEW_X, NEW_Y, NEW_WEIGHTS), (NEW_X, NEW_WEIGHTS)
    ),
    "arrays_no_intercept": arrays(X, Y, (NEW_X, NEW_Y), intercept=False),
    "arrays_clustered": arrays(X, Y, (NEW_X, NEW_Y), se=fitline.Cluster(np.arange(120) // 3)),
    "arrays_sparse": arrays(*sparse_rows(120), sparse_rows(5, 500)),
    "stochastic": arrays(X, Y, (NEW_X, NEW_Y), solver=STOCHASTIC),
    "stochastic_wide": arrays(*wide_rows(4100), wide_rows(5, 20_000), intercept=False, solver=SHORT_DESCENT),
    "positive": Recipe(positive_model, NEW_X, (NEW_X, NEW_Y)),
    "partial_fit": Recipe(partial_fit_model, NEW_X, (NEW_X, NEW_Y)),
}


def thinned(values):
    return values[:: 1 + len(values) // MOST_RECORDED]


def plain(values):
    """Numbers for strict JSON, with None for NaN."""
    return [None if np.isnan(value) else value for value in thinned(np.asarray(values, float)).tolist()]


def columns(table):
    return table and {name: plain(table[name]) for name in table}


def or_refusal(action):
    try:
        return action()
    except fitline.FitlineError as error:
        return {"refused": type(error).__name__, "message": str(error)}


def described(model, recipe):
    summary, rows = model.to_dict(), recipe.rows
    return {
        "to_dict": summary | {"coefficients": thinned(summary["coefficients"])},
        "text": str(model).split("\n"),
        "predictions": plain(model.predict(rows)),
        "confidence_intervals": or_refusal(lambda: columns(model.intervals(rows, "confidence"))),
        "prediction_intervals": or_refusal(
            lambda: columns(model.intervals(recipe.weighted_rows or rows, "prediction"))
        ),
    }


def behaviour(model, recipe):
    """What a user sees of a model, and of its update, as plain values."""
    update = or_refusal(lambda: described(model.update(recipe.more), recipe))
    return described(model, recipe) | {"update": update}


def released():
    """The version and the name of every saved model."""
    paths = [path for path in FOLDER.glob("*/*.json") if path.stem != "expected"]
    return sorted((int(path.parent.name), path.stem) for path in paths)


def model_path(version, name):
    return FOLDER / str(version) / f"{name}.json"


def records(version):
    path = model_path(version, "expected")
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}


def add_what_is_lacking():
    (FOLDER / str(store.VERSION)).mkdir(exist_ok=True)
    recorded = records(store.VERSION)
    for name, recipe in RECIPES.items():
        path = model_path(store.VERSION, name)
        if not path.exists():
            recipe.fit().save(path)
        if name not in recorded:
            recorded[name] = behaviour(fitline.load(path), recipe)
    lines = [f"{json.dumps(name)}: {json.dumps(record, allow_nan=False)}" for name, record in recorded.items()]
    model_path(store.VERSION, "expected").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    add_what_is_lacking()
