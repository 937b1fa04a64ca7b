"""An estimate as the contents of a saved model in the current format, and back."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import fields, replace
from typing import Any, TypeAlias

import numpy as np

from .. import limits
from ..block import Layout
from ..display import quote
from ..errors import ModelFileError
from ..estimate import Estimate, Fit, Sandwich
from ..estimators import registered
from ..estimators.protocol import Estimator
from ..formula.row_expressions import RowExpression
from ..formula.saving import design_from_dict, design_to_dict
from ..moments import KeyedSums, Moments
from ..rows.selection import RowSelection
from ..rows.tally import Tally
from ..rows.weights import Weights
from ..solvers.columns import ColumnMoments
from ..solvers.iteration import Trace
from ..solvers.precision import SummedRows, solve_accurately
from ..solvers.solution import Solution
from ..sources import File
from ..sources.opening import INHERITED
from ..sources.timeline import Lag, Timeline
from .effects import effects_fields, effects_from
from .values import array, decoded, encoded, numbers

Contents: TypeAlias = dict[str, Any]


def contents_of(estimate: Estimate) -> Contents:
    fit, selection, sandwich, options = estimate.fit, estimate.selection, estimate.sandwich, estimate.options
    solution, weights, timeline, tally = fit.solution, selection.weights, selection.timeline, estimate.tally
    if estimate.estimator.factor_follows_from_moments:  # it is as large as the square of the columns
        solution = solution._replace(factor=None, variances=None, dependencies=None)
    return {
        "formula": estimate.design.text,
        "design": design_to_dict(estimate.design),
        "reading": {name: getattr(options, name) for name in INHERITED} | {"missing": options.missing_words or None},
        "weights": weights and {"expression": _text_of(weights.expression), "frequencies": weights.frequencies},
        "where": selection.where and _text_of(selection.where),
        "required": selection.required,
        "timeline": {"unit": timeline.unit, "time": timeline.time, "lags": dict(timeline.lags)},
        "tally": encoded(tally._asdict() | {"unmatched": sorted(tally.unmatched)}),
        "notes": estimate.notes,
        "estimator": _estimator_fields(estimate.estimator),
        "moments": encoded(_moments_fields(fit.moments)),
        "solution": encoded(solution._asdict()),
        "converged": bool(fit.converged),
        "trace": fit.trace and encoded(fit.trace._asdict()),
        "path": encoded(fit.path),
        "details": encoded(fit.details),
        "effects": fit.effects and effects_fields(fit.effects),
        "sandwich": sandwich and encoded(sandwich._asdict()),
    }


def estimate_from(contents: Contents) -> Estimate:
    """A fault in the contents raises one of Python's own errors."""
    design = design_from_dict(contents["design"])
    layout, trace, path = design.layout, contents["trace"], contents["path"]
    fit = Fit(
        moments=_moments(contents["moments"], layout),
        solution=_solution(contents["solution"], layout),
        converged=bool(contents["converged"]),
        trace=Trace(str(trace["unit"]), array(trace["rows"], None, None)) if trace else None,
        path=array(path, None, 3 + len(layout.columns)) if path else None,
        details=decoded(contents["details"]),
    )
    if design.absorbed:
        aliased = int(np.count_nonzero(fit.solution.aliased))
        fit = fit._replace(effects=effects_from(contents["effects"], design.absorbed, layout.dense, aliased))
    estimate = Estimate(
        estimator=_estimator(contents["estimator"]),
        design=design,
        selection=_selection(contents),
        tally=_tally(contents["tally"]),
        fit=fit,
        sandwich=_sandwich(contents["sandwich"], rank=int(np.count_nonzero(~fit.solution.aliased))),
        notes=tuple(contents["notes"]),
        options=File("", **contents["reading"]),
    )
    if estimate.estimator.factor_follows_from_moments and estimate.has_all_moments:
        return replace(estimate, fit=fit._replace(solution=_with_factor(estimate)))
    return estimate


def _text_of(expression: RowExpression) -> Contents:
    """A column's name may hold anything, so it is not put through the grammar."""
    if expression.is_column:
        return {"column": expression.label}
    return {"text": expression.label, "has_pi": expression.has_pi}


def _expression(saved: Contents) -> RowExpression:
    if "column" in saved:
        return RowExpression.of_column(saved["column"])
    return RowExpression.parse(saved["text"], has_pi=bool(saved["has_pi"]))


def _selection(contents: Contents) -> RowSelection:
    weights, where = contents["weights"], contents["where"]
    return RowSelection(
        weights=Weights(_expression(weights["expression"]), bool(weights["frequencies"])) if weights else None,
        required=tuple(contents["required"]),
        where=_expression(where) if where else None,
        timeline=_timeline(contents["timeline"]),
    )


def _timeline(saved: Contents) -> Timeline:
    lags = {}
    for name, (column, periods) in saved["lags"].items():
        limits.require_whole("A lag", periods, -limits.LAGS, limits.LAGS)
        lags[name] = Lag(str(column), periods)
    time = None if saved["time"] is None else str(saved["time"])
    return Timeline(unit=tuple(map(str, saved["unit"])), time=time, lags=lags)


def _tally(saved: Contents) -> Tally:
    return Tally(**saved)._replace(
        missing=Counter(saved["missing"]), filled=Counter(saved["filled"]), unmatched=frozenset(saved["unmatched"])
    )


def _estimator_fields(estimator: Estimator) -> Contents:
    name = type(estimator).__name__
    if registered(name) is not type(estimator):
        raise ModelFileError(f"{name} is not a registered estimator, so its model could not be opened again.")
    settings = {field.name: getattr(estimator, field.name) for field in fields(estimator)}  # type: ignore[arg-type]
    return {"name": name, "settings": encoded(settings)}


def _estimator(saved: Contents) -> Estimator:
    kind = registered(saved["name"])
    if kind is None:
        raise ValueError(f"its estimator, {quote(saved['name'])}, is not one that this version of fitline has")
    return kind(**decoded(saved["settings"]))


def _moments_fields(moments: Moments) -> Contents:
    return {
        "shift": moments.shift,
        "head": moments.dense_products,
        "tail": moments.sparse_products._asdict(),
        "bulk": moments.gross_squares,
        "roundoff": moments.roundoff,
    } | ({"by_column": True} if isinstance(moments, ColumnMoments) else {})


def _moments(saved: Contents, layout: Layout) -> Moments:
    keys = array(saved["tail"]["keys"], None).astype(np.int64)
    has_products = not saved.get("by_column")
    moments = (Moments if has_products else ColumnMoments)(
        shift=array(saved["shift"], layout.dense),
        dense_products=numbers(saved["head"], layout.dense if has_products else 1, None),
        sparse_products=KeyedSums(keys, numbers(saved["tail"]["sums"], len(keys))),
        gross_squares=array(saved["bulk"], layout.dense),
        roundoff=float(saved["roundoff"]),
    )
    is_complete = has_products or len(keys) == moments.sparse_width
    if moments.sparse_width not in (0, layout.sparse) or not is_complete or not moments.weight > 0:
        raise ValueError("its moments do not suit its design")
    return moments


def _solution(saved: Contents, layout: Layout) -> Solution:
    p = len(layout.columns)
    solution = Solution(
        shift=array(saved["shift"], layout.dense),
        centred=numbers(saved["centred"], p),
        estimates=array(saved["estimates"], p),
        rss=float(saved["rss"]),
        error=float(saved["error"]),
        factor=numbers(saved["factor"], p, p) if saved["factor"] else None,
        variances=array(saved["variances"], p) if saved["variances"] else None,
        dependencies=numbers(saved["dependencies"], p, None) if saved["dependencies"] else None,
    )
    if not (solution.rss >= 0 and solution.error >= 0):
        raise ValueError("its residual sum or its error is negative")
    return solution


def _sandwich(saved: Contents | None, rank: int) -> Sandwich | None:
    if not saved:
        return None
    return Sandwich(
        kind=saved["kind"],
        label=saved["label"],
        meat=array(saved["meat"], rank, rank),
        df=saved["df"],
        undefined=array(saved["undefined"], None, rank),
        joint_meat=array(saved["joint_meat"], rank, rank) if saved["joint_meat"] else None,
    )


def _with_factor(estimate: Estimate) -> Solution:
    """The saved solution, with its factor found again from the moments, in the precision that they were saved in."""
    layout, solution = estimate.design.layout, estimate.solution
    limits.require_whole("The number of columns", len(layout.columns), 1, limits.COLUMNS + 1)
    rows = SummedRows(estimate.moments, layout, n=estimate.tally.n, goal=math.inf)
    _, found = solve_accurately(rows, aliased=solution.aliased)
    return solution._replace(factor=found.factor, variances=found.variances, dependencies=found.dependencies)
