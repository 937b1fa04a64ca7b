"""The report: one page with the answer, the summary, its meaning, the findings and the charts behind them."""

from typing import Any

import numpy as np

from ..diagnostics import influential
from ..diagnostics.check import check
from ..estimate import Estimate
from ..fitted_rows import fitted_rows, rows_to_check
from ..inference.instruments import instrument_tests
from ..inference.projection import Projection
from ..marginal.settings import Variable
from ..output import require_output
from ..table import Table
from . import residuals, words
from .accuracy import accuracy
from .charts import fit_chart
from .coefficients import coefficient_chart
from .drawing import AnyChart, styled
from .history import history_charts
from .joint_effects import JointEffect, joint_effects
from .meanings import Meanings
from .pages import render_with_charts, write_text
from .points import Points, sample_points
from .strength import strengths
from .summary import Summary

_MAIN_EFFECTS = 3


def write_report(projection: Projection, data: Any, coefficients: Table, path: Any) -> None:
    estimate = projection.estimate
    observations = rows_to_check(estimate, data) if estimate.is_least_squares else fitted_rows(estimate, data)
    inputs = [*observations.source.paths, *estimate.inputs]
    require_output(path, inputs)
    observations, can_check = observations.numbered(), estimate.is_least_squares
    findings = list(check(projection, observations)) if can_check else []
    flagged = [row["row"] for finding in findings for row in finding.numbers.get(influential.NAME, ())]
    comparisons = [finding.numbers.get("mm_comparison") for finding in findings]
    swayed = next((each for each in comparisons if each and each["rows"]), None)
    flagged += [row["row"] for row in swayed["rows"]] if swayed else []

    points = sample_points(projection, observations, with_influence=can_check, including=flagged)
    points["place"] = np.array(observations.source.short_places(points["row"].tolist()), object)
    points["flagged"] = np.isin(points["row"], flagged)
    for name in ("observed", "fitted", "residual", "standardized_residual", "leverage", "cooks_distance"):
        if name in points:
            points[name] = _shortened(points[name])
    charts, meanings = _charts(projection, points, swayed and swayed["estimates"]), Meanings(estimate, coefficients)
    if chart := coefficient_chart(estimate, coefficients, meanings):
        charts["coefficients"] = chart
    joint = joint_effects(projection, data, meanings)
    curves = {f"curve{index}": each.chart for index, each in enumerate(joint) if each.chart}
    effects = _by_strength(estimate, meanings, joint)

    summary = Summary.of(estimate, coefficients)
    notes = words.notes(estimate)[len(summary.warnings) :]
    page = render_with_charts(
        "report.html",
        {name: styled(chart) for name, chart in (charts | curves).items()},
        curves=list(curves),
        accuracy=accuracy(projection, observations),
        effects=[each for sentences in effects[:_MAIN_EFFECTS] for each in sentences] or meanings.of_the_rest(),
        more_effects=bool(effects) and len(Variable.all_of(estimate)) > len(effects[:_MAIN_EFFECTS]),
        notes=notes,
        summary=summary._replace(notes=[note for note in summary.notes if note not in notes]),
        meanings=meanings.sentences([each for effect in joint for each in effect.sentences]),
        has_instruments=instrument_tests(estimate) is not None,
        findings=findings,
        unchecked=None if can_check else estimate.estimator.limitation(estimate),
        shown=len(points["row"]),
        used=estimate.tally.rows,
    )
    write_text(page, path, inputs)


def _by_strength(estimate: Estimate, meanings: Meanings, joint: list[JointEffect]) -> list[list[str]]:
    """The sentences about each column."""
    strength = strengths(estimate)
    effects = [(strength[term.positions].max(), [meanings.of_term(term)]) for term in meanings.readable[:_MAIN_EFFECTS]]
    effects += [(each.strength, each.sentences) for each in joint if each.sentences]
    return [sentences for _, sentences in sorted(effects, key=lambda effect: -effect[0])]


def _charts(projection: Projection, points: Points, resistant: list[float] | None) -> dict[str, AnyChart]:
    """By the id of each one's figure. `resistant` are an MM fit's estimates, if that is to be drawn too."""
    estimate = projection.estimate
    charts = {
        "fit": fit_chart(projection, points, resistant=resistant),
        "residuals": residuals.against_fitted(estimate, points),
    }
    if np.isfinite(points.get("standardized_residual", np.nan)).any():
        charts["qq"] = residuals.normal_quantiles(estimate, points)
        if not estimate.design.sole_category:  # whose residuals show each level's spread already
            charts["spread"] = residuals.scale_location(estimate, points)
        charts["leverage"] = residuals.against_leverage(points)
    return charts | {f"history{index}": chart for index, chart in enumerate(history_charts(estimate))}


def _shortened(values: np.ndarray) -> np.ndarray:
    """Rounded to 8 digits of each value, or of their range if that is less. It halves the page's data."""
    finite = values[np.isfinite(values)]
    span = np.ptp(finite) if len(finite) else 0
    if not span:
        return values
    with np.errstate(all="ignore"):
        places = 7 - np.floor(np.log10(np.fmin(np.abs(values), span)))
    return np.array(
        [round(value, int(each)) if np.isfinite(each) else value for value, each in zip(values.tolist(), places)]
    )
