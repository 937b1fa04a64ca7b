"""Every command on the grid's tables as CSV, in whole processes. Each peer is a script that reads with Polars."""

import tempfile

import polars as pl
from grid_data import Data
from harness import Case
from processes import command, script

SHAPES = [(100, 9_999, 0, 0), (3000, 1000, 0, 0), (30_000, 200, 0, 0.2), (300_000, 3, 100, 0.01), (10**7, 1, 0, 0.2)]

READ = """
import numpy as np, polars as pl
frame = pl.read_csv({path!r}); rows = frame.drop_nulls(); y = rows['y'].to_numpy(); rows = rows.drop('y')
X = (rows.to_dummies('g', drop_first=True) if 'g' in rows.columns else rows).to_numpy()
"""
FIT = "import statsmodels.api as sm; result = sm.OLS(y, sm.add_constant(X)).fit()\n"
ERRORS_BY_POLARS = """
import polars as pl, polars_ds as pds
rows = pl.read_csv({path!r}).drop_nulls()
rows = rows.to_dummies('g', drop_first=True) if 'g' in rows.columns else rows
print(rows.select(pds.lin_reg_report(*map(pl.col, rows.drop('y').columns), target='y', add_bias=True)))
"""
RIDGE = "from sklearn.linear_model import Ridge; print(Ridge(0.1 * len(y)).fit(X, y).coef_)"
CHECK = """
from statsmodels.stats import diagnostic, stattools
print(diagnostic.linear_reset(result), stattools.jarque_bera(result.resid), stattools.durbin_watson(result.resid))
print(result.get_influence().cooks_distance, diagnostic.het_breuschpagan(result.resid, result.model.exog))
"""
COMPARE = """
from sklearn.linear_model import Ridge; from sklearn.model_selection import cross_val_score
print([cross_val_score(Ridge(0), part, y, cv=10) for part in (X[:, :1], X)])
"""
SCORE = "errors = y - X @ np.ones(X.shape[1]); print(errors.std(), np.abs(errors).mean(), y.var())"
PREDICT = """
import numpy as np, polars as pl
frame = pl.read_csv({path!r}); rows = frame.drop('y')
X = (rows.to_dummies('g', drop_first=True) if 'g' in rows.columns else rows).to_numpy()
frame.with_columns(prediction=X @ np.full(X.shape[1], 0.123)).write_csv({out!r})
"""


def commands():
    for shape in SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            yield from _commands(Data(*shape), folder)


def _commands(data, folder):
    path, model, out = (f"{folder}/{name}" for name in ("rows.csv", "model.json", "out.csv"))
    pl.from_pandas(data.frame.drop(columns=list(data.others))).write_csv(path, float_precision=5)
    data.model.save(model)
    read = READ.format(path=path)

    def case(name, arguments, peers):
        scripts = {f"Polars + {peer}": script(code) for peer, code in peers.items()}
        return Case(f"fitline {name}, {data.name}", command(name, *arguments), scripts, None)

    if data.rows > data.columns:
        by_polars = {"polars-ds": ERRORS_BY_POLARS.format(path=path)}
        yield case("fit", ["y ~ .", path], by_polars | {"statsmodels": read + FIT + "print(result.summary())"})
        yield case("check", ["y ~ .", path], {"statsmodels": read + FIT + CHECK})
        yield case("compare", [path, "-f", "y ~ x0", "-f", "y ~ ."], {"scikit-learn": read + COMPARE})
        yield case("effects", ["y ~ .", path, "--of", "x0"], by_polars)
        yield case("explain", ["y ~ .", path], {})
    else:
        yield case("fit", ["y ~ .", path, "--ridge", 0.1], {"scikit-learn": read + RIDGE})
    yield case("predict", [model, path, "-o", out], {"NumPy": PREDICT.format(path=path, out=out)})
    yield case("score", [model, path], {"NumPy": read + SCORE})
    yield case("show", [model], {})
    yield case("table", [model, model], {})
