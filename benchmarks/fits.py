"""Plain fits in memory."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import statsmodels.api as sm
import statsmodels.formula.api as smf
from glum import GeneralizedLinearRegressor
from harness import Case, count, named, regression
from peers import all_peers, on_arrays, polars_fit, polars_report
from sklearn.linear_model import LinearRegression

import fitline
import fitline.sklearn


def slopes(model):
    """The standard errors are part of the job."""
    return model.estimates[1:] if model.std_errors is not None else None


def extra_memory(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"fitline's extra memory {peak / 1e6:.1f} MB"


def arrays_case(name, X, y, peers, tolerance=1e-6):
    def ours():
        return slopes(fitline.fit_arrays(X, y))

    return Case(name, ours, peers, tolerance, lambda: extra_memory(ours))


def core():
    for rows, columns in ((10**7, 1), (5 * 10**6, 5), (2 * 10**6, 20), (400_000, 90), (50_000, 1000)):
        X, y = regression(rows, columns)
        yield arrays_case(f"{count(rows)} × {columns}", X, y, all_peers(X, y))
    for rows, columns in ((100, 3), (10_000, 10)):
        X, y = regression(rows, columns)
        yield arrays_case(f"{count(rows)} × {columns}", X, y, {"scikit-learn": all_peers(X, y)["scikit-learn"]})
    for gap in (1e-5, 1e-9):
        X, y = regression(2 * 10**6, 20)
        X[:, -1] = X[:, 0] + gap * X[:, -1]
        peers = {"scikit-learn": lambda X=X, y=y: LinearRegression().fit(X, y)}
        yield arrays_case(f"2M × 20, two columns {gap:.0e} apart", X, y, peers, None)
    columns, names, formula = named(*regression(10**6, 5))
    frame = pl.DataFrame(columns)
    peers = {"polars-ds": lambda: polars_report(frame, names)["std_err"]}
    yield Case("1M × 5 Polars frame, formula", lambda: fitline.fit(formula, frame).std_errors[1:], peers)
    X, y = regression(2 * 10**6, 20)
    peers = {"fit_arrays": lambda: fitline.fit_arrays(X, y).estimates[1:]}
    yield Case("2M × 20, scikit-learn shell", lambda: fitline.sklearn.LinearRegression().fit(X, y).coef_, peers)


def sweep():
    """Fits of a million values or more, in shapes and forms apart from those in `core`."""
    for rows, columns in (
        (10**7, 2),
        (400_000, 3),
        (3 * 10**6, 7),
        (80_000, 13),
        (10**6, 13),
        (30_000, 37),
        (600_000, 37),
        (200_000, 64),
    ):
        X, y = regression(rows, columns)
        yield Case(
            f"{count(rows)} × {columns}", lambda X=X, y=y: slopes(fitline.fit_arrays(X, y)), all_peers(X, y, False)
        )
    for rows, columns in ((10**6, 7), (200_000, 37)):
        yield from _forms(rows, columns)
    yield from _formulas()


def _forms(rows, width):
    X, y = regression(rows, width)
    weights, size = np.random.default_rng(1).uniform(0.5, 2, rows), f"{count(rows)} × {width}"
    columns, names, formula = named(X, y, w=weights)
    frame = pl.DataFrame(columns)
    forms = {
        "float32": X.astype("f4"),
        "int64": (X * 100).astype("i8"),
        "Fortran order": np.asfortranarray(X),
        "strided": X.repeat(2, 1)[:, ::2],
    }
    for name, form in forms.items():
        native = pl.DataFrame(named(form, y)[0])
        peers = on_arrays(
            lambda form=form: (form.astype(float, copy=False), y, None),
            lambda native=native: polars_fit(native, names),
            False,
        )
        yield Case(f"{size}, {name}", lambda form=form: slopes(fitline.fit_arrays(form, y)), peers)
    for name, table in {"pandas": pd.DataFrame(columns), "Polars": frame, "Arrow": pa.table(columns)}.items():
        yield Case(f"{size}, {name}", lambda table=table: slopes(fitline.fit(formula, table)), all_peers(X, y, False))
    peers = on_arrays(lambda: (X, y, weights), None, False)
    yield Case(f"{size}, weights", lambda: slopes(fitline.fit_arrays(X, y, weights=weights)), peers)
    holed = np.where(np.random.default_rng(2).random(X.shape) < 0.01, np.nan, X)
    nulls = pl.DataFrame(named(holed, y)[0]).fill_nan(None)

    def complete():
        keep = ~np.isnan(holed @ np.ones(width))
        return holed.compress(keep, 0), y[keep], None

    peers = on_arrays(complete, lambda: polars_fit(nulls, names, null_policy="skip"), False)
    yield Case(f"{size}, 1% missing", lambda: slopes(fitline.fit_arrays(holed, y)), peers)
    yield Case(f"{size}, 1% null, Polars", lambda: slopes(fitline.fit(formula, nulls)), peers)
    tight = regression(rows, width, noise=0.01)
    yield Case(f"{size}, R² 0.9999", lambda: slopes(fitline.fit_arrays(*tight)), all_peers(*tight, False))


def _formulas():
    rng, (X, y) = np.random.default_rng(3), regression(10**6, 3)
    columns, names, _ = named(
        np.abs(X) + 1, y, g=rng.choice([f"level {i:02}" for i in range(20)], 10**6), h=rng.choice(list("abc"), 10**6)
    )
    frame = pl.DataFrame(columns)
    pandas = frame.to_pandas()

    def dummies():
        wide = frame.with_columns(
            (pl.col(name) == level).alias(level) for name in "gh" for level in frame[name].unique().sort()[1:]
        )
        return polars_fit(wide, map(pl.col, wide.drop("y", "g", "h").columns))

    def glum():
        categorical = pandas[[*names, "g", "h"]].astype({"g": "category", "h": "category"})
        return GeneralizedLinearRegressor(drop_first=True).fit(categorical, y).coef_

    peers = {"polars-ds": dummies, "glum": glum}
    yield Case("1M × 3 and two text categories", lambda: slopes(fitline.fit("y ~ x0 + x1 + x2 + g + h", frame)), peers)
    a, b, c = (pl.col(name) for name in names)
    expressions = [a.log(), b, c, (b * b).alias("square"), (b * c).alias("product")]
    u, v, w = (columns[name] for name in names)
    peers = on_arrays(
        lambda: (np.array([np.log(u), v, w, v * v, v * w]).T, y, None), lambda: polars_fit(frame, expressions), False
    )
    yield Case(
        "1M × 5, transforms and an interaction",
        lambda: slopes(fitline.fit("y ~ log(x0) + x1*x2 + I(x1^2)", frame)),
        peers,
    )


def small():
    """Against the libraries that give standard errors too; and the widest fits, and predictions."""
    for rows, width in (
        (100, 3),
        (1000, 2),
        (1000, 7),
        (1000, 37),
        (10_000, 3),
        (10_000, 13),
        (30_000, 7),
        (100_000, 3),
        (5000, 250),
        (100_000, 250),
    ):
        X, y = regression(rows, width)
        columns, names, formula = named(X, y)
        frame, constant = pl.DataFrame(columns), sm.add_constant(X)
        peers = {
            "polars-ds": lambda frame=frame, names=names: polars_report(frame, names)["std_err"],
            "statsmodels": lambda constant=constant, y=y: sm.OLS(y, constant).fit().bse[1:],
        }
        yield Case(f"{count(rows)} × {width}", lambda X=X, y=y: fitline.fit_arrays(X, y).std_errors[1:], peers)
        if rows in (100, 10_000):
            yield Case(
                f"{count(rows)} × {width}, formula, Polars",
                lambda f=formula, d=frame: fitline.fit(f, d).std_errors[1:],
                peers,
            )
    for rows, width, noise in ((100, 3, 0.01), (1000, 7, 0.01), (1000, 7, 1e-5)):
        X, y = regression(rows, width, noise)
        constant = sm.add_constant(X)
        peers = {"statsmodels": lambda constant=constant, y=y: sm.OLS(y, constant).fit().bse[1:]}
        yield Case(
            f"{count(rows)} × {width}, R² of 1 − {noise**2:.0e}",
            lambda X=X, y=y: fitline.fit_arrays(X, y).std_errors[1:],
            peers,
        )
    for rows, width in ((1, 7), (1000, 7), (2 * 10**6, 7), (200_000, 64)):
        X, y = regression(max(rows, 500), width)
        columns, names, formula = named(X, y)
        new, pandas = X[:rows], pd.DataFrame(columns)
        models = fitline.fit_arrays(X, y), LinearRegression().fit(X, y), sm.OLS(y[:500], sm.add_constant(X[:500])).fit()
        constant, parameters = sm.add_constant(new, has_constant="add"), models[0].estimates
        peers = {
            "scikit-learn": lambda m=models[1], new=new: m.predict(new),
            "statsmodels": lambda m=models[2], c=constant, p=parameters: m.model.predict(p, c),
        }
        if rows < 1000:
            peers["statsmodels"] = lambda m=models[2], c=constant: m.predict(c)
        yield Case(f"predict {count(rows)} × {width}", lambda m=models[0], new=new: m.predict(new), peers)
        if rows <= 1000:
            models, new = (
                (
                    fitline.fit(formula, pandas),
                    smf.ols(formula, pandas).fit(),
                    LinearRegression().fit(pandas[names], y),
                ),
                pandas[names][:rows],
            )
            peers = {
                "statsmodels": lambda m=models[1], new=new: m.predict(new),
                "scikit-learn": lambda m=models[2], new=new: m.predict(new),
            }
            yield Case(f"predict {count(rows)} × {width}, pandas", lambda m=models[0], new=new: m.predict(new), peers)


def growth():
    """Ten times the rows, against ten fits of the smaller size."""
    for rows, width in ((10**6, 7), (100_000, 64)):
        X, y = regression(10 * rows, width)
        peers = {
            "ten tenths": lambda X=X, y=y: [fitline.fit_arrays(*part) for part in zip(np.split(X, 10), np.split(y, 10))]
        }
        yield Case(f"{count(10 * rows)} × {width}", lambda X=X, y=y: fitline.fit_arrays(X, y), peers, None)
