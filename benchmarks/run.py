"""Run benchmark suites and print their tables: python benchmarks/run.py [SUITE ...] [--only TEXT]"""

import argparse
import importlib
import os
import sys
from importlib.metadata import PackageNotFoundError, version
from statistics import geometric_mean

SUITES = {
    "fits": ["core", "sweep", "small", "growth"],
    "descent": ["descent"],
    "inference": ["inference"],
    "subsets": ["subsets"],
    "selection": ["selection"],
    "rows": ["rows", "responses"],
    "answers": ["effects", "splines", "scores"],
    "losses": ["losses"],
    "wide": ["wide", "sparse"],
    "grid": ["grid"],
    "grid_commands": ["commands"],
    "processes": ["startup", "files", "mixed", "parquet", "cluster"],
    "panels": ["panels", "long_panel"],
}
PACKAGES = (
    "numpy numba duckdb pyarrow pandas polars polars-ds polars-ols scikit-learn scikit-learn-intelex statsmodels "
    "glum pyfixest fereg marginaleffects dask"
)


def versions():
    for name in PACKAGES.split():
        try:
            yield f"{name} {version(name)}"
        except PackageNotFoundError:
            continue


def main():
    homes = {suite: module for module, suites in SUITES.items() for suite in suites}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(homes)}; all by default")
    parser.add_argument("--only", default="", help="run only the jobs whose names contain this")
    arguments = parser.parse_args()
    # The first two would hold the peers' BLAS to an older kernel, and the last would make every import a compilation.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE"):
        os.environ.pop(name, None)
    import harness

    print(f"{os.cpu_count()} cores; Python {sys.version.split()[0]}, {', '.join(versions())}")
    for suite in arguments.suites or homes:
        cases = getattr(importlib.import_module(homes[suite]), suite)()
        results = [harness.run(case) for case in cases if arguments.only in case.name]
        print(f"\n## {suite}\n\n{harness.table(results)}", flush=True)
        if suite == "sweep" and results:
            print(f"\nGeometric mean: {geometric_mean(result.ratio for result in results):.2f}×")
        if suite == "grid":
            ratios = [result.ratio for result in results if min(result.peers.values(), default=0) > 0.005]
            slower = sum(ratio < 1 for ratio in ratios)
            print(f"\nOf {len(results)} jobs, {len(ratios)} take a peer over 5 ms. fitline is slower in {slower}.")
            print(f"Their geometric mean: {geometric_mean(ratios or [1]):.2f}×")


if __name__ == "__main__":
    main()
