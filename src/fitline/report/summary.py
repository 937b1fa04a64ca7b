"""The summary of a fit: its parts as text, laid out for an 80-column terminal or as HTML."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..advice import spelt
from ..display import LINE, TIE, counted, grid, listing, number, on_the_point, p_value, printable, quote, width, wrapped
from ..estimate import Estimate
from ..formula import Design
from ..table import Table
from . import words
from .strength import strongest_first

_MOST_LEVELS = 40
_MOST_ROWS = 200
_WITH_LIMITS = ["estimate", "std error", "t", "p", "95% low", "95% high"]
_WITH_MARGIN = ["estimate", "std error", "t", "p", "95% ±"]
_WITHOUT_T = ["estimate", "std error", "p", "95% ±"]
_BASELINE = {"estimate": "baseline"}
_INDENT = "  "


class Row(NamedTuple):
    """A coefficient's line in the table; or with no cells, a term's name above its levels."""

    label: str
    cells: dict[str, str]  # by heading
    is_level: bool = False


class Summary(NamedTuple):
    warnings: list[str]  # the notes that come before everything
    title: str
    formula: str
    equation: str
    rows: list[Row]
    unlisted: list[str]  # a line for each run of terms too long to list
    facts: list[str]
    notes: list[str]

    @classmethod
    def of(cls, estimate: Estimate, coefficients: Table) -> Summary:
        listed, unlisted = _listed_terms(estimate)
        cells = _cells({name: coefficients[name][listed] for name in coefficients})
        by_position = {position: dict(zip(cells, row)) for position, *row in zip(listed.tolist(), *cells.values())}
        rows = _rows(estimate.design, by_position)
        warnings = estimate.warnings
        notes = words.notes(estimate)[len(warnings) :]
        in_table = {term.label for term, below in pairwise(rows) if below.cells == _BASELINE}
        baselines = [
            f"{label} = {quote(level)}"
            for label, level in estimate.design.baselines().items()
            if printable(label) not in in_table
        ]
        if baselines:
            notes.insert(0, f"{'Baselines' if len(baselines) > 1 else 'Baseline'}: {listing(baselines, 50)}.")
        if scale_note := words.scale_note(estimate):
            notes.append(scale_note)
        return cls(
            warnings=warnings,
            title=estimate.estimator.title(estimate),
            formula=estimate.design.text,
            equation=words.equation(estimate),
            rows=rows,
            unlisted=unlisted,
            facts=_facts(estimate),
            notes=notes,
        )

    @property
    def headings(self) -> list[str]:
        """Of the table in full, as a page shows it."""
        return [heading for heading in _WITH_LIMITS if any(heading in row.cells for row in self.rows)]

    def text(self) -> str:
        paragraphs = [
            [line for warning in self.warnings for line in wrapped(warning)],
            [self.title, *_lines([self.formula])],
            _lines([self.equation]),
            (self._shortest_table() if self.rows else []) + _lines(self.unlisted),
            _lines(self.facts),
            [line for note in self.notes for line in wrapped(note, "* ", "  ")],
        ]
        return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)

    def _shortest_table(self) -> list[str]:
        """An interval is shown by its two ends, or in less room where that keeps more names beside their numbers."""
        if "std error" not in self.headings:
            return self._table(["estimate"])
        return min(map(self._table, (_WITH_LIMITS, _WITH_MARGIN, _WITHOUT_T)), key=len)

    def _table(self, headings: list[str]) -> list[str]:
        """A name too long for its row stands on a line of its own, and columns too wide go in a second table."""
        names = ["term", *(f"{_INDENT * row.is_level}{row.label}" for row in self.rows)]
        columns = [[row.cells.get(heading, "") for row in self.rows] for heading in headings]
        beside_numbers = [name for name, cells in zip(names, [True, *(row.cells for row in self.rows)]) if cells]
        longest = max(map(width, beside_numbers))
        numbers = _right_aligned([heading, *on_the_point(cells)] for heading, cells in zip(headings, columns))
        if _room_beside(numbers) < longest:  # lining up the decimal points takes room
            numbers = _right_aligned([heading, *cells] for heading, cells in zip(headings, columns))
        room = _room_beside(numbers)
        if room < min(longest, 10) and len(headings) > 4:
            return [*self._table(headings[:4]), "", *self._table(headings[4:])]
        room = max(width(name) for name in beside_numbers if width(name) <= max(room, len("term")))
        lines = []
        for name, cells in zip(names, numbers):
            if width(name) <= room:
                lines.append(f"{name}{' ' * (room - width(name))}  {cells}".rstrip())
                continue
            indent = _INDENT if name.startswith(_INDENT) else ""
            lines += wrapped(name.removeprefix(indent), indent, indent + _INDENT)
            if cells:
                lines.append(f"{' ' * room}  {cells}")
        return lines


def _rows(design: Design, cells: dict[int, dict[str, str]]) -> list[Row]:
    """`cells` has those of each coefficient to be listed, by its position."""
    rows = [Row("Intercept", cells[0])] if design.layout.intercept else []
    for index, term in enumerate(design.terms):
        listed = [position for position in term.positions if position in cells]
        levels = design.level_rows(index) if listed else None
        if levels is None:
            rows += [Row(printable(design.names[position]), cells[position]) for position in listed]
            continue
        rows.append(Row(printable(term.label), {}))
        if levels.baseline is not None:
            rows.append(Row(printable(levels.baseline), _BASELINE, is_level=True))
        labels = dict(zip(term.positions, levels.labels))
        rows += [Row(printable(labels[position]), cells[position], is_level=True) for position in listed]
    return rows


def _listed_terms(estimate: Estimate) -> tuple[np.ndarray, list[str]]:
    """The positions of the coefficients to list, and a line for each run of the others."""
    estimates, intercept = estimate.solution.estimates, estimate.design.layout.intercept
    is_listed, lines = np.ones(len(estimates), bool), []

    def leave_out(label: str, positions: range | np.ndarray) -> None:
        is_listed[positions] = False
        values = estimates[positions]
        span = f"from {number(np.fmin.reduce(values), 4)} to {number(np.fmax.reduce(values), 4)}"
        where = spelt(python="coefficients()", command="--json")
        lines.append(f"{label}: {counted(len(values), 'coefficient')}, {span}. See {where}.")

    for term in estimate.design.terms_wider_than(_MOST_LEVELS):
        leave_out(term.label, term.positions)
    if np.count_nonzero(is_listed) > _MOST_ROWS:
        leave_out(
            "The rest, all weaker", strongest_first(estimate, np.flatnonzero(is_listed)[intercept:])[_MOST_LEVELS:]
        )
    return np.flatnonzero(is_listed), lines


def _cells(columns: dict[str, np.ndarray]) -> dict[str, list[str]]:
    def estimates(digits: Iterable[int]) -> list[str]:
        return [
            "aliased" if math.isnan(value) else number(value, each) for value, each in zip(columns["estimate"], digits)
        ]

    if np.isnan(columns["std_error"]).all():
        return {"estimate": estimates([6] * len(columns["estimate"]))}
    with np.errstate(all="ignore"):  # an estimate shows at least as many digits as it takes to see its error
        digits = np.clip(np.nan_to_num(np.log10(np.abs(columns["t"])), neginf=0).astype(int) + 3, 4, 9)
    return {
        "estimate": estimates(digits),
        "std error": [number(value, 3) for value in columns["std_error"]],
        "t": [f"{value:.1f}" if abs(value) < 1e5 else number(value, 2) for value in columns["t"]],
        "p": list(map(p_value, columns["p"])),
        "95% low": list(map(number, columns["ci_low"], digits - 1)),
        "95% high": list(map(number, columns["ci_high"], digits - 1)),
        "95% ±": [number(value, 2) for value in columns["ci_high"] - columns["estimate"]],
    }


def _facts(estimate: Estimate) -> list[str]:
    statistics, covariance = estimate.statistics, estimate.covariance
    closeness = []
    if statistics.r_squared is not None:
        name = "R²" if estimate.has_constant else "R² (uncentred: no intercept)"
        closeness.append(f"{name}{TIE}{_share(statistics.r_squared)}")
    if statistics.adj_r_squared is not None:
        closeness.append(f"adjusted R²{TIE}{_share(statistics.adj_r_squared)}")
    if statistics.sigma is not None:
        closeness.append(f"sigma{TIE}{number(statistics.sigma)}")
    facts = [_rows_used(estimate), ", ".join(closeness), *estimate.estimator.facts(estimate)]
    if statistics.f_statistic is not None and covariance:
        df = f"{statistics.f_df:,} and {covariance.df:,.0f}"
        facts.append(f"F {number(statistics.f_statistic, 4)} on {df} df, p {p_value(statistics.f_p)}")
    criteria = {"log-likelihood": statistics.log_likelihood, "AIC": statistics.aic, "BIC": statistics.bic}
    facts.append(", ".join(f"{name}{TIE}{value:.1f}" for name, value in criteria.items() if value is not None))
    if covariance and covariance.sandwich:
        facts.append(f"Standard errors: {covariance.sandwich.label}")
    return [fact for fact in facts if fact]


def _rows_used(estimate: Estimate) -> str:
    tally, weights, df = estimate.tally, estimate.selection.weights, estimate.statistics.df_resid
    text = f"{counted(tally.rows, 'row')} used"
    if weights and weights.frequencies:
        text += f", standing for {counted(tally.n, 'observation')}"
    elif weights:
        text += f", weighted by {weights.text}"
    return text if df is None else f"{text}, {counted(df, 'residual degree')} of freedom"


def _share(value: float) -> str:
    """To four places, or as many as show that it is short of 1."""
    places = 4 if value < 0.9999 or value == 1 else min(2 - int(math.log10(1 - value)), 15)
    return f"{value:.{places}f}"


def _lines(texts: Sequence[str]) -> list[str]:
    return [line for text in texts for line in wrapped(text, "", "    ")]


def _right_aligned(columns: Iterable[list[str]]) -> list[str]:
    listed = list(columns)
    return grid(listed, [False] * len(listed))


def _room_beside(lines: list[str]) -> int:
    return LINE - 2 - max(map(len, lines))
