"""Whole processes, start-up included, and data larger than memory should hold."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from harness import Case, duration, named, regression

import fitline

HOUSES = str(Path(__file__).parent.parent / "examples" / "houses.csv")
EXAMPLE = "log(price) ~ log(area) + rooms + built + neighborhood"
STATSMODELS = "import pandas as pd, statsmodels.api as sm, statsmodels.formula.api as smf; from numpy import log; "
# A child's peak memory starts from its parent's, so a small process stands between.
MEASURE = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(-1).ru_maxrss, file=sys.stderr)"
)


class Process:
    def __init__(self, *arguments, read=str, **environment):
        self.line, self.read, self.environment = [sys.executable, *map(str, arguments)], read, os.environ | environment

    def __call__(self):
        return self.read(
            subprocess.run(self.line, capture_output=True, text=True, check=True, env=self.environment).stdout
        )

    def peak(self):
        done = subprocess.run([sys.executable, "-c", MEASURE, *self.line], capture_output=True, text=True, check=True)
        self.answer = self.read(done.stdout)
        return f"{int(done.stderr.split()[-1]) * 1024 / 1e6:.0f} MB"


def script(code, **options):
    return Process("-c", code, **options)


def command(*arguments, **options):
    return Process("-m", "fitline", *arguments, **options)


def estimates(text):
    return [row["estimate"] for row in json.loads(text)["coefficients"]][1:]


def startup():
    fit = f"{STATSMODELS}data = pd.read_csv({HOUSES!r}); model = smf.ols({EXAMPLE!r}, data).fit(); "
    summary = {"pandas + statsmodels": script(fit + "print(model.summary())")}
    yield Case("fitline fit, the example", command("fit", EXAMPLE, HOUSES), summary, None)
    yield Case("fitline --help", command("--help"), summary, None)
    yield Case("import fitline", script("import fitline"), {"import numpy": script("import numpy")}, None)
    yield Case(
        "from fitline import fit",
        script("from fitline import fit"),
        {"import numpy": script("import numpy")},
        None,
    )
    with tempfile.TemporaryDirectory() as folder:
        command("fit", EXAMPLE, HOUSES, "--save", model := Path(folder, "model.json"))()
        yield Case("fitline predict", command("predict", model, HOUSES), summary, None)
        for name in ("check", "explain"):
            yield Case(f"fitline {name}", command(name, EXAMPLE, HOUSES), summary, None)
        yield Case(
            "fitline compare", command("compare", HOUSES, "-f", "log(price) ~ area", "-f", EXAMPLE), summary, None
        )
        X, y = regression(2 * 10**6, 20)
        np.save(f"{folder}/X.npy", X), np.save(f"{folder}/y.npy", y)
        load = f"import numpy as np; X, y = np.load('{folder}/X.npy'), np.load('{folder}/y.npy'); "
        code = load + "import fitline; print(fitline.fit_arrays(X, y).estimates[1:].tolist())"
        theirs = load + "from sklearn.linear_model import LinearRegression as L; print(L().fit(X, y).coef_.tolist())"

        def first_run():
            started = time.perf_counter()
            script(code, NUMBA_CACHE_DIR=f"{folder}/cache")()
            return f"the very first run, which compiles, takes {duration(time.perf_counter() - started)}"

        yield Case(
            "a script that fits 2M × 20",
            script(code, read=json.loads),
            {"scikit-learn": script(theirs, read=json.loads)},
            note=first_run,
        )


def files():
    with tempfile.TemporaryDirectory() as folder:
        columns, names, formula = named(*regression(5 * 10**6, 10))
        pl.DataFrame(columns).write_csv(path := f"{folder}/rows.csv", float_precision=5)
        ours = command("fit", formula, path, "--json", read=estimates)
        fit = f"pds.lin_reg_report(*{names}, target='y', add_bias=True)"
        polars = script(
            (
                "import polars as pl, polars_ds as pds; "
                f"print(pl.read_csv({path!r}).select({fit}).to_series().struct['beta'][:-1].to_list())"
            ),
            read=json.loads,
        )
        pandas = script(
            f"{STATSMODELS}print(smf.ols({formula!r}, pd.read_csv({path!r})).fit().params[1:].tolist())",
            read=json.loads,
        )
        yield Case(
            "5M × 11 CSV",
            ours,
            {"Polars + polars-ds": polars},
            note=lambda: f"peaks {ours.peak()} against {polars.peak()}",
        )
        yield Case("5M × 11 CSV", ours, {"pandas + statsmodels": pandas})
        with open(path, "rb") as rows, open(longer := f"{folder}/longer.csv", "wb") as copy:
            copy.writelines([rows.readline(), *[rows.read()] * 10])
        tenfold = command("fit", formula, longer)
        yield Case("50M × 11 CSV", tenfold, {}, None, lambda: f"peak {tenfold.peak()}")
        os.remove(longer)
        command("fit", formula, path, "--save", model := f"{folder}/model.json")()
        predict = command("predict", model, path, "-o", f"{folder}/out.csv")
        line = " + ".join(f"pl.col({name!r}) * 0.123" for name in names)
        polars = script(
            f"import polars as pl; pl.scan_csv({path!r}).with_columns(prediction={line}).sink_csv('{folder}/out.csv')"
        )
        yield Case("predict, 5M × 11 CSV to CSV", predict, {"Polars": polars}, None, lambda: f"peak {predict.peak()}")


def mixed():
    """Of 13 columns, three numbers, a text of 50 levels and a date are used. Two others are quoted text."""
    rng, rows = np.random.default_rng(0), 2 * 10**6
    columns, _, _ = named(*regression(rows, 8))
    columns["day"] = np.datetime64("2015-01-01") + rng.integers(0, 3000, rows)
    frame = pl.DataFrame(columns | {name: rng.integers(0, 50, rows) for name in ("store", "buyer", "remark")})
    frame = frame.with_columns(
        store=pl.format("store {}", "store"),
        buyer=pl.format("Buyer, no. {}", "buyer"),
        remark=pl.format('sent on the {}th, as "urgent"', "remark"),
    )
    with tempfile.TemporaryDirectory() as folder:
        frame.write_csv(path := f"{folder}/rows.csv", float_precision=5)
        ours = command("fit", "y ~ x0 + x1 + day + store", path, "--json", read=lambda text: estimates(text)[:3])
        polars = script(
            "import polars as pl, polars_ds as pds; "
            f"rows = pl.scan_csv({path!r}, schema_overrides={{'day': pl.Date}}); "
            "rows = rows.select('y', 'x0', 'x1', 'day', 'store').collect(); "
            "rows = rows.with_columns(pl.col('day').cast(pl.Int32)).to_dummies('store', drop_first=True); "
            "names = ['x0', 'x1', 'day', *(name for name in rows.columns if name.startswith('store'))]; "
            "fit = pds.lin_reg_report(*map(pl.col, names), target='y', add_bias=True); "
            "print(rows.select(fit).to_series().struct['beta'][:3].to_list())",
            read=json.loads,
        )
        yield Case(
            "2M × 13 CSV with text and a date",
            ours,
            {"Polars + polars-ds": polars},
            note=lambda: f"peaks {ours.peak()} against {polars.peak()}",
        )
        os.remove(path)
        for index, part in enumerate(frame[:20_000].select("y", "x0", "store").iter_slices(20)):
            part.write_csv(f"{folder}/{index}.csv")
        pandas = script(f"import glob, pandas; [pandas.read_csv(path) for path in glob.glob('{folder}/*.csv')]")
        ours = command("fit", "y ~ x0 + store", f"{folder}/*.csv")
        yield Case("1,000 CSVs of 20 rows", ours, {"pandas, only reading": pandas}, None)


def parquet():
    """The file takes 16 GB of temporary space."""
    with tempfile.TemporaryDirectory() as folder:
        columns, _, formula = named(*regression(10**6, 9))
        table = pa.table(columns)
        with pq.ParquetWriter(path := f"{folder}/rows.parquet", table.schema, use_dictionary=False) as writer:
            for _ in range(200):
                writer.write_table(table)
        ours = command("fit", formula, path, "--json", read=estimates)
        assert np.allclose(ours(), fitline.fit(formula, table).estimates[1:], 1e-10, 0)
        read = script(f"import duckdb; duckdb.sql(\"SELECT sum(COLUMNS(*)) FROM '{path}'\").fetchall()")
        yield Case(
            "200M × 10 Parquet",
            ours,
            {"DuckDB summing the columns": read},
            None,
            lambda: f"peak {ours.peak()}",
        )


def cluster():
    import dask.array as da
    import psutil
    from distributed import Client, LocalCluster

    planted = np.array([3, 1.5, -2, 0.5, 4, -1])

    def generated(rows):
        rng = da.random.default_rng(0)
        X = rng.random((rows, 5), chunks=(2 * 10**6, 5))
        return X, X.map_blocks(lambda part: planted[0] + part @ planted[1:], drop_axis=1, dtype=float) + rng.random(
            rows, chunks=2 * 10**6
        ) - 0.5

    def least_squares(X, y):
        return da.linalg.lstsq(da.hstack([da.ones((len(X), 1), chunks=X.chunksize), X]).rechunk({1: -1}), y)[
            0
        ].compute()

    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 40}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as workers, Client(workers):
        X, y = generated(5 * 10**7)
        yield Case(
            "50M × 5 on two workers",
            lambda: fitline.fit_arrays(X, y).estimates,
            {"dask.array.linalg.lstsq": lambda: least_squares(X, y)},
        )
        before, found = psutil.Process().memory_info().rss, []

        def note():
            worst, grown = (
                np.max(np.abs(found[-1].estimates - planted) / found[-1].std_errors),
                psutil.Process().memory_info().rss - before,
            )
            return (
                f"planted coefficients within {worst:.1f} standard errors; "
                f"the client and its scheduler grew {grown / 1e6:.0f} MB"
            )

        yield Case(
            "1,000M × 5 on two workers", lambda: found.append(fitline.fit_arrays(*generated(10**9))), {}, None, note
        )
