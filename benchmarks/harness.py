"""Timing fitline beside its peers, with the answers checked."""

import time
import warnings
from dataclasses import dataclass, field

import numpy as np

BUDGET_SECONDS = 0.6


@dataclass
class Case:
    """Each function returns an answer. A peer's must match fitline's to within `tolerance` of the largest value."""

    name: str
    ours: object
    peers: dict
    tolerance: float | None = 1e-6  # None where the answers are not meant to be equal
    note: object = field(default=None)  # a function that gives a remark, called after the timing
    brief: bool = False  # whether to repeat it less, as one of hundreds


@dataclass
class Result:
    name: str
    ours: float
    peers: dict
    note: str

    @property
    def ratio(self):
        return min(self.peers.values()) / self.ours if self.peers else float("inf")


def best_time(function, budget=BUDGET_SECONDS, longest=10):
    """The best of several runs, and the first one's answer. One that takes over `longest` seconds is not repeated."""
    time.sleep(0.15)  # the last contender's threads may still be spinning
    started = time.perf_counter()
    answer = function()
    times = [time.perf_counter() - started]
    while times[0] < longest and (len(times) < 2 or sum(times[1:]) < budget / (3 if len(times) > 5 else 1)):
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return min(times), answer


def run(case):
    with warnings.catch_warnings(action="ignore"):
        budget = BUDGET_SECONDS / (4 if case.brief else 1)
        ours, answer = best_time(case.ours, budget)
        peers, wrong = {}, []
        for name, function in case.peers.items():
            try:
                seconds, theirs = best_time(function, budget, longest=2 if case.brief else 10)
            except Exception as error:
                wrong.append(f"{name} fails ({type(error).__name__})")
                continue
            if case.tolerance is None or agree(answer, theirs, case.tolerance):
                peers[name] = seconds
            else:
                wrong.append(f"{name} gives another answer or none ({duration(seconds)})")
    return Result(case.name, ours, peers, "; ".join(wrong + ([case.note()] if case.note else [])))


def agree(ours, theirs, tolerance):
    ours, theirs = (np.ravel(np.asarray(answer, float)) for answer in (ours, theirs))
    return ours.shape == theirs.shape and np.allclose(
        theirs, ours, 0, tolerance * np.nanmax(np.abs(ours)), equal_nan=True
    )


def duration(seconds):
    value, unit = (seconds * 1e6, "µs") if seconds < 1e-3 else (seconds * 1e3, "ms") if seconds < 1 else (seconds, "s")
    return f"{value:.3g} {unit}" if value < 100 else f"{value:.0f} {unit}"


def table(results):
    """Markdown, with the worst ratio first."""
    lines = ["| job | fitline | ratio | peers, fastest first |", "| --- | --- | --- | --- |"]
    for result in sorted(results, key=lambda result: result.ratio):
        peers = ", ".join(
            f"{name} {duration(seconds)}" for name, seconds in sorted(result.peers.items(), key=lambda pair: pair[1])
        )
        ratio = f"{result.ratio:.2f}×" if result.ratio < 10 else f"{result.ratio:.0f}×" if result.peers else ""
        lines.append(
            f"| {result.name} | {duration(result.ours)} | {ratio} | {'; '.join(filter(None, [peers, result.note]))} |"
        )
    return "\n".join(lines)


def count(number):
    return f"{number / 1e6:g}M" if number >= 10**6 else f"{number / 1e3:g}k" if number >= 1000 else str(number)


def regression(rows, columns, noise=0.5, seed=0):
    """Independent columns with means near 1. `noise` is relative to the signal's spread."""
    rng = np.random.default_rng(seed)
    X, slopes = rng.normal(1, 1, (rows, columns)), rng.normal(size=columns)
    return X, 3 + X @ slopes + noise * np.linalg.norm(slopes) * rng.normal(size=rows)


def correlated(rows, columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns)) + 2 * rng.normal(size=(rows, 1))
    y = X @ (rng.normal(size=columns) * (rng.random(columns) < 0.5)) + 3 * rng.normal(size=rows)
    return (X + rng.normal(size=columns)) * 10.0 ** rng.uniform(-2, 2, columns), y


def named(X, y, **others):
    """The columns by name, their names, and the formula that takes them all."""
    names = [f"x{index}" for index in range(X.shape[1])]
    return dict(zip(names, X.T.copy())) | {"y": y} | others, names, "y ~ " + " + ".join(names)
