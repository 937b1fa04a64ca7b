"""From models to what their table says."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from ...display import listing, printable, quote
from ...estimate import Estimate
from ...inference.instruments import instrument_tests
from ...table import Table
from . import describing
from .contents import Cell, Contents, Row, TermRows, error_cell, estimate_cell, share_cell, significant
from .terms import Coefficient, Labels, chosen, coefficients_of, rows_of


class Column(NamedTuple):
    """A model, under its title."""

    title: str
    estimate: Estimate
    coefficients: Table


def contents_of(
    columns: Sequence[Column],
    *,
    star_levels: Sequence[float],
    keep: Sequence[str] | None,
    drop: Sequence[str],
    rename: Mapping[str, str],
    digits: int,
) -> Contents:
    """`star_levels` are the p-values below which an estimate gets one star, two and so on."""
    estimates, labels = [column.estimate for column in columns], Labels(rename)
    everything = coefficients_of([estimate.design for estimate in estimates])
    shown = chosen(everything, keep, drop)
    rows = rows_of(shown, {each: labels.of_coefficient(each) for each in everything})
    terms = [_term_rows(label, row, columns, star_levels, digits) for label, row in rows.items()]

    responses = [labels.of(estimate.design.response) for estimate in estimates]
    titles = [
        response if column.title == column.estimate.design.response else column.title
        for column, response in zip(columns, responses)
    ]
    facts = [*_specification(estimates, labels, digits), *_closeness(estimates, digits), *_fitting(estimates)]
    labels.require_all_used()

    cautions = [
        [*describing.cautions(estimate), *_baselines(estimate, [each for each in shown if each.model == model], labels)]
        for model, estimate in enumerate(estimates)
    ]
    return Contents(
        titles=list(map(printable, titles)),
        responses=list(map(printable, responses)),
        terms=terms,
        facts=[Row(printable(row.label), row.cells) for row in facts if any(cell.text for cell in row.cells)],
        star_key=_star_key(star_levels),
        notes=list(map(printable, _notes(titles, cautions))),
    )


def _term_rows(
    label: str, row: list[Coefficient], columns: Sequence[Column], star_levels: Sequence[float], digits: int
) -> TermRows:
    estimates, errors = [Cell()] * len(columns), [Cell()] * len(columns)
    for model, position, *_ in row:
        column = columns[model]
        estimate, error, p = (float(column.coefficients[name][position]) for name in ("estimate", "std_error", "p"))
        estimates[model] = estimate_cell(estimate, error, sum(p < level for level in star_levels), digits)
        if column.estimate.covariance is not None and not math.isnan(estimate):
            errors[model] = error_cell(error, digits)
    return TermRows(printable(label), estimates, errors)


def _specification(estimates: list[Estimate], labels: Labels, digits: int) -> list[Row]:
    """The absorbed effects, the offsets and the instruments."""
    absorbed = [describing.absorbed(estimate) for estimate in estimates]
    rows = [
        Row(f"{labels.of(factor)} effects", [Cell("yes" if factor in own else "no") for own in absorbed])
        for factor in dict.fromkeys(factor for own in absorbed for factor in own)
    ]
    rows.append(_words("Offset", estimates, lambda each: " + ".join(map(labels.of, describing.offsets(each)))))
    rows.append(_words("Instruments", estimates, lambda each: ", ".join(map(labels.of, describing.instruments(each)))))
    strengths = [tests.first_stage_f if tests else {} for tests in map(instrument_tests, estimates)]
    for term in dict.fromkeys(term for own in strengths for term in own):
        rows.append(Row(f"First-stage F, {labels.of(term)}", [_number(own.get(term), digits) for own in strengths]))
    return rows


def _closeness(estimates: list[Estimate], digits: int) -> list[Row]:
    statistics = [estimate.statistics for estimate in estimates]
    return [
        Row("n", [Cell(f"{each.n:,.0f}", int(each.n)) for each in statistics]),
        Row("R²", [share_cell(each.r_squared, digits) for each in statistics]),
        Row("Within R²", [share_cell(each.within_r_squared, digits) for each in statistics]),
        Row("Penalty alpha", [_number(each.alpha, digits) for each in statistics]),
    ]


def _fitting(estimates: list[Estimate]) -> list[Row]:
    """How each was fitted, and to which rows."""
    rows = [
        _words("Standard errors", estimates, describing.kind_of_errors),
        _words("Clusters", estimates, describing.clusters),
        _words("Weights", estimates, lambda each: _weights(each, frequencies=False)),
        _words("Frequencies", estimates, lambda each: _weights(each, frequencies=True)),
        _words("Rows where", estimates, lambda each: each.selection.where.label if each.selection.where else ""),
    ]
    if any(describing.method(estimate) != describing.LEAST_SQUARES for estimate in estimates):
        rows.append(_words("Method", estimates, describing.method))
    return rows


def _weights(estimate: Estimate, frequencies: bool) -> str:
    weights = estimate.selection.weights
    return weights.text if weights and weights.frequencies == frequencies else ""


def _words(label: str, estimates: list[Estimate], text_of: Callable[[Estimate], str]) -> Row:
    return Row(label, [Cell(printable(text_of(estimate))) for estimate in estimates])


def _number(value: float | None, digits: int) -> Cell:
    if value is None:
        return Cell()
    return Cell("undefined") if math.isnan(value) else Cell(significant(value, digits), value)


def _baselines(estimate: Estimate, shown: list[Coefficient], labels: Labels) -> list[str]:
    """A level's row means nothing without the level that it is compared with, and models may differ in that."""
    return [
        f"The baseline of {labels.of(category)} is {quote(level)}."
        for category, level in estimate.design.baselines().items()
        if any(f"{category}[T." in each.name for each in shown)
    ]


def _star_key(star_levels: Sequence[float]) -> str:
    meanings = [f"{'*' * count} p < {level:g}" for count, level in enumerate(star_levels, 1)]
    return ", ".join(meanings) + "." if meanings else ""


def _notes(titles: list[str], cautions: list[list[str]]) -> list[str]:
    """Each sentence once, behind the titles of the models that it holds for, unless that is all of them."""
    holders: dict[str, list[str]] = {}
    for title, sentences in zip(titles, cautions):
        for sentence in dict.fromkeys(sentences):
            holders.setdefault(sentence, []).append(title)
    return [
        sentence if len(own) == len(titles) else f"For {listing(own, len(own))}: {sentence}"
        for sentence, own in holders.items()
    ]
