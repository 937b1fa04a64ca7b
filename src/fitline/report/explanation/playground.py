"""The data behind the moving pictures: some of the rows, the bowls, and what each rate does."""

from __future__ import annotations

import math
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...display import printable
from ...estimate import Estimate
from ...extended import rounded
from ...inference.projection import Projection
from ...rows.observations import Observations
from ...rows.recipe import Chunk
from ..points import sample_points
from .repeating import Call
from .runs import LARGEST_COST, Course, Run, point_of

_FEWEST_STEPS = 60
_POINTS = 300
_POINTS_OF_RECORDED_RUNS = 150
_LEVELS = 2000  # how finely a recorded fitted value is placed within the response's range


def playground(
    direct: Estimate, observations: Observations, run: Run, call: Call, effects: Mapping[str, str]
) -> dict[str, Any]:
    """What `explain.js` draws. With one or two coefficients it takes the steps itself; with more they are recorded."""
    course, notation = run.course, run.course.notation
    most = _POINTS if course.is_drawable else _POINTS_OF_RECORDED_RUNS
    sampled = sample_points(Projection(direct), observations)["row"]
    rows, columns, observed = _values_at(observations, sampled[:: -(-len(sampled) // most)], notation.layout.columns)
    steps = min(max(run.steps, _FEWEST_STEPS), course.watchable_steps)
    fitted_unit = float(np.ptp(observed) or notation.spread) / _LEVELS

    def rate_on(course: Course, label: str, rate: float) -> dict[str, Any]:
        described = {"label": label, "value": rate, "text": repr(rate)}
        if course.is_drawable:
            return described
        start = np.linalg.solve(course.bowl.to_estimates, run.starting_estimates)
        path = list(course.walk(start, rate, steps))
        points = np.array([point_of(step) for step in path])
        estimates = points @ course.bowl.to_estimates.T
        described["path"] = [
            {"point": point[notation.shown].tolist(), "own": own[notation.shown].tolist(), "cost": max(step.cost, 0)}
            for point, own, step in zip(points, estimates, path)
        ]
        if course is run.course:
            levels = np.clip((estimates @ columns - observed.min()) / fitted_unit, -1e7, 1e7)
            described["fitted"] = np.rint(levels).astype(int).tolist()
        return described

    with np.errstate(all="ignore"):
        rates = [rate_on(course, label, rate) | {"effect": effects[label]} for label, rate in run.rates.items()]
        valley = None
        if course.standardized and notation.slopes:
            valley = _bowl(run.raw, run, call) | {"rate": rate_on(run.raw, "good", run.raw.good_rate)}

    x_name = notation.names[-1] if notation.slopes else "row"
    return {
        "isLine": notation.is_line,
        "isDrawable": course.is_drawable,
        "intercept": notation.intercept,
        "names": [printable(notation.names[j]) for j in notation.shown],
        "hidden": notation.hidden,
        "symbols": [notation.coefficient(j) for j in notation.shown],
        "finest": [notation.finest(j) for j in notation.shown],
        "finestCost": notation.finest_cost,
        "largestCost": LARGEST_COST,
        "least": notation.least_cost,
        "rows": direct.tally.rows,
        "weighted": bool(notation.weights),
        "spread": notation.spread,
        "centres": notation.centres[notation.shown].tolist(),
        "scales": notation.scales[notation.shown].tolist(),
        "x": {
            "name": printable(x_name),
            "isDate": notation.is_line and bool(notation.slopes) and notation.is_date(x_name),
            "values": (columns[-1] if notation.slopes else rows + 1).tolist(),
        },
        "y": {
            "name": printable(notation.response),
            "isDate": notation.is_date(notation.response),
            "values": observed.tolist(),
        },
        "columns": columns.tolist() if course.is_drawable else None,
        "fittedUnit": fitted_unit,
        "start": run.starting_estimates[notation.shown].tolist(),
        "steps": steps,
        "proviso": call.proviso,
        "rates": rates,
        "chosen": list(run.rates.values()).index(run.rate),
        "bowl": _bowl(course, run, call),
        "valley": valley,
    }


def _bowl(course: Course, run: Run, call: Call) -> dict[str, Any]:
    notation, bowl = course.notation, course.bowl
    described = {
        "standardized": course.standardized,
        "symbols": [notation.coefficient(j, course.standardized) for j in notation.shown],
        "finest": [notation.finest(j, course.standardized) for j in notation.shown],
        "limit": bowl.largest_stable_rate,
        "elongation": min(math.sqrt(bowl.greatest_curvature) / math.sqrt(bowl.least_curvature), 1e300),
        "code": _templates(course, run, call),
    }
    if notation.hidden:
        return described
    # The cost is the least plus half the squared length of root @ (point − bottom), a sum in which nothing cancels.
    inverse_root = bowl.inverse_root * math.sqrt(bowl.n)
    return described | {
        "bottom": course.bottom.tolist(),
        "root": np.linalg.inv(inverse_root).tolist(),
        "inverseRoot": inverse_root.tolist(),
        "toOwn": bowl.to_estimates.tolist(),
        "fromOwn": np.linalg.inv(bowl.to_estimates).tolist(),
    }


def _templates(course: Course, run: Run, call: Call) -> dict[str, Any]:
    """The code that repeats a run, with a name between two marks wherever the page is to put a number."""
    given = {name: repr(value) for name, value in run.start.items()}
    users_text = call.python("", "", standardize=False, start=dict.fromkeys(course.notation.names, "")).text
    mark = "@%"
    while mark in users_text:
        mark += "%"
    starts = {"first": given}
    if course.is_drawable:
        starts["dragged"] = {name: f"{mark}{j}{mark}" for j, name in enumerate(course.notation.names)}
    templates: dict[str, Any] = {"mark": mark}
    for name, start in starts.items():
        spellings = [call.command, call.python] if call.has_command else [call.python]
        templates[name] = [
            spell(f"{mark}rate{mark}", f"{mark}steps{mark}", standardize=course.standardized, start=start).text
            for spell in spellings
        ]
    return templates


def _values_at(
    observations: Observations, rows: np.ndarray, slots: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows with these positions: the positions in order, some slots' values by slot, and the response."""

    def of_chunk(chunk: Chunk) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        block, positions = chunk.used()
        chosen = np.flatnonzero(np.isin(positions, rows))
        block = block.take(chosen)
        return [(positions[chosen], block.stacked(with_sparse=True)[slots], rounded(block.response).astype(float))]

    positions, columns, observed = zip(*observations.numbered().reduce(of_chunk, operator.add))
    return np.concatenate(positions), np.hstack(columns), np.concatenate(observed)
