"""Absorbed effects and instruments, on panels of workers and firms."""

import os
import runpy
import tempfile
from functools import cache, partial
from itertools import product

import fereg
import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pyfixest
from harness import Case
from peers import HAS_R, R
from processes import command, estimates

import fitline

PREDICTORS = [f"x{index}" for index in range(5)]
ALL_THREE = "worker + firm + year"


def panel(rows, kind):
    """Ten years of each worker. Each year's firm is at random, or seldom changes and then not far, or is the next."""
    rng, people = np.random.default_rng(7), rows // 10
    firms = people // 23
    worker, year = np.divmod(np.arange(people * 10), 10)
    if kind == "sticky":
        steps = np.where(rng.random((people, 10)) < 0.05, np.rint(5 * rng.standard_t(2, (people, 10))), 0)
        firm = (rng.integers(0, firms, (people, 1)) + steps.cumsum(axis=1).astype(int)).ravel() % firms
    else:
        firm = rng.integers(0, firms, len(worker)) if kind == "random" else np.arange(len(worker)) % firms
    return with_outcomes(rng, worker=worker, firm=firm, year=year)


def with_outcomes(rng, **factors):
    effects = sum(np.sin(1.0 + 12.9898 * codes) for codes in factors.values())
    columns = {name: rng.normal(size=len(effects)) + effects / 2 for name in PREDICTORS}
    slopes = sum((1 + index) * column for index, column in enumerate(columns.values()))
    return pl.DataFrame(columns | factors | {"y": slopes + effects + rng.normal(size=len(effects))})


@cache
def rows_of(kind):
    """FITLINE_PANELS may name a file whose own `panel(rows, kind)` is to be used."""
    path = os.environ.get("FITLINE_PANELS")
    frame = (runpy.run_path(path)["panel"] if path else panel)(2 * 10**6, kind).to_pandas()
    return frame.assign(z=frame.x0 + np.random.default_rng(1).normal(size=len(frame)))


def r_with(frame):
    names = ", ".join(map(repr, frame.columns))
    setup = (
        f"library(fixest); setFixest_nthreads({os.cpu_count()}); d = as.data.frame(rows); names(d) = c({names}); "
        "for (f in c('worker', 'firm', 'year')) d[[f]] = as.integer(d[[f]])"
    )
    return R(setup, rows=frame.to_numpy(float))


def fixest(in_r, formula):
    return in_r(
        f"t = coeftable(feols({formula}, d, vcov = ~worker, notes = FALSE)); "
        "t = t[order(sub('fit_', '', rownames(t))), ]; c(t[, 1], 1000 * t[, 2])"
    )


def answer(estimates, errors):
    """The errors are scaled to about the estimates' size, so that both are checked."""
    return [estimates[name] for name in PREDICTORS] + [1000 * errors[name] for name in PREDICTORS]


def ours(formula, frame, clustered):
    model = fitline.fit(formula, frame, se=fitline.Cluster("worker") if clustered else "classical")
    return answer(model.coef, dict(zip(model.names, model.std_errors)))


def theirs(library, formula, frame, clustered, **options):
    model = library.feols(formula, data=frame, vcov={"CRV1": "worker"} if clustered else "iid", **options)
    return answer(model.coef(), model.se())


def panels():
    """The slower peers run only on the sorted, clustered rows with integer ids. fixest needs R on the PATH."""
    for kind, shuffled, text in product(("random", "sticky", "ring"), (False, True), (False, True)):
        frame = rows_of(kind)
        if shuffled:
            frame = frame.sample(frac=1, random_state=0, ignore_index=True)
        if text:
            frame = frame.assign(worker="w" + frame.worker.astype(str), firm="f" + frame.firm.astype(str))
        formulas = {effects: f"y ~ {' + '.join(PREDICTORS)} | {effects}" for effects in ("worker", "worker + year")}
        formulas = formulas if kind == "random" else {}
        formulas[f"three factors, {kind}"] = f"y ~ {' + '.join(PREDICTORS)} | {ALL_THREE}"
        formulas[f"three factors, {kind}, instrument"] = f"y ~ {' + '.join(PREDICTORS[1:])} | {ALL_THREE} | x0 ~ z"
        in_r = r_with(frame) if HAS_R and not (shuffled or text) else None
        for (name, formula), clustered in product(formulas.items(), (False, True)):
            peers = {"fereg": partial(theirs, fereg, formula, frame, clustered)}
            if clustered and not (shuffled or text):
                peers["pyfixest"] = partial(theirs, pyfixest, formula, frame, True, copy_data=False, lean=True)
                peers |= {"fixest": partial(fixest, in_r, formula)} if in_r else {}
            marks = [
                mark for mark, holds in {"shuffled": shuffled, "text": text, "clustered": clustered}.items() if holds
            ]
            yield Case(", ".join([name, *marks]), partial(ours, formula, frame, clustered), peers, 1e-5)
        if in_r:
            in_r.close()


def long_panel():
    """100M rows of 1M workers and 50,000 firms. Each file takes 5 GB of temporary space."""
    formula, rng = f"y ~ {' + '.join(PREDICTORS)} | worker + firm", np.random.default_rng(0)
    for name in ("by worker, 5% move a period", "by period, 5% move a period"):
        firm = rng.integers(0, 50_000, 10**6)
        with tempfile.TemporaryDirectory() as folder:
            writer = None
            for part in range(100):
                steps = np.where(rng.random(10**6) < 0.05, np.rint(50 * rng.standard_t(2, 10**6)), 0).astype(int)
                if name.startswith("by worker"):
                    worker = np.arange(part * 10**6, (part + 1) * 10**6) // 100
                    firms = (firm[worker] + steps.reshape(-1, 100).cumsum(axis=1).ravel()) % 50_000
                else:
                    worker, firm = np.arange(10**6), (firm + steps) % 50_000
                    firms = firm
                table = with_outcomes(rng, worker=worker, firm=firms).to_arrow()
                writer = writer or pq.ParquetWriter(f"{folder}/rows.parquet", table.schema, use_dictionary=False)
                writer.write_table(table)
            writer.close()
            for flags in ([], ["--cluster", "worker"]):
                fit = command("fit", formula, f"{folder}/rows.parquet", "--json", *flags, read=estimates)
                peaks = []
                run = partial(measured, fit, peaks)
                yield Case(name + ", clustered" * bool(flags), run, {}, None, partial("peak {0[0]}".format, peaks))


def measured(fit, peaks):
    peaks.append(fit.peak())
    assert np.allclose(fit.answer, [2, 3, 4, 5], atol=1e-3)
