"""The summary of a fit: its parts as text, laid out for an 80-column terminal or as HTML."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..advice import spelt
from ..display import LINE, TIE, counted, grid, listing, number, on_the_point, p_value, printable, quote, width, wrapped
from ..estimate import Estimate
from ..table import Table
from . import words

_MOST_LEVELS = 40
_MOST_ROWS = 200
_WITH_LIMITS = ["estimate", "std error", "t", "p", "95% low", "95% high"]
_WITH_MARGIN = ["estimate", "std error", "t", "p", "95% ±"]


class Summary(NamedTuple):
    warnings: list[str]  # the notes that come before everything
    title: str
    formula: str
    equation: str
    terms: list[str]  # those listed
    cells: dict[str, list[str]]  # by heading, one for each of those
    unlisted: list[str]  # a line for each run of terms too long to list
    facts: list[str]
    notes: list[str]

    @classmethod
    def of(cls, estimate: Estimate, coefficients: Table) -> Summary:
        listed, unlisted = listed_terms(estimate)
        warnings = estimate.tally.loss_warning()
        notes = words.notes(estimate)[len(warnings) :]
        if baselines := estimate.design.baselines():
            pairs = listing((f"{label} = {quote(level)}" for label, level in baselines.items()), 50)
            notes.insert(0, f"{'Baselines' if len(baselines) > 1 else 'Baseline'}: {pairs}.")
        if scale_note := words.scale_note(estimate):
            notes.append(scale_note)
        return cls(
            warnings=warnings,
            title=estimate.estimator.title(estimate),
            formula=estimate.design.text,
            equation=words.equation(estimate),
            terms=[printable(name) for name in coefficients["term"][listed]],
            cells=_cells({name: coefficients[name][listed] for name in coefficients}),
            unlisted=unlisted,
            facts=_facts(estimate),
            notes=notes,
        )

    @property
    def headings(self) -> list[str]:
        """Of the table in full, as a page shows it."""
        return [heading for heading in _WITH_LIMITS if heading in self.cells]

    def text(self) -> str:
        paragraphs = [
            [line for warning in self.warnings for line in wrapped(warning)],
            [self.title, *_lines([self.formula])],
            _lines([self.equation]),
            self._shortest_table() + _lines(self.unlisted),
            _lines(self.facts),
            [line for note in self.notes for line in wrapped(note, "* ", "  ")],
        ]
        return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)

    def _shortest_table(self) -> list[str]:
        """An interval is shown by its two ends, or as a margin where that keeps more names beside their numbers."""
        if "std error" not in self.cells:
            return self._table(["estimate"])
        return min(self._table(_WITH_LIMITS), self._table(_WITH_MARGIN), key=len)

    def _table(self, headings: list[str]) -> list[str]:
        """A name too long for its row stands on a line of its own, and columns too wide go in a second table."""
        names = ["term", *self.terms]
        longest = max(map(width, names))
        numbers = _right_aligned([heading, *on_the_point(self.cells[heading])] for heading in headings)
        if _room_beside(numbers) < longest:  # lining up the decimal points takes room
            numbers = _right_aligned([heading, *self.cells[heading]] for heading in headings)
        room = _room_beside(numbers)
        if room < min(longest, 10) and len(headings) > 4:
            return [*self._table(headings[:4]), "", *self._table(headings[4:])]
        room = max(width(name) for name in names if width(name) <= max(room, len("term")))
        lines = []
        for name, cells in zip(names, numbers):
            if width(name) <= room:
                lines.append(f"{name}{' ' * (room - width(name))}  {cells}")
            else:
                lines += [*wrapped(name, "", "  "), f"{' ' * room}  {cells}"]
        return lines


def listed_terms(estimate: Estimate) -> tuple[np.ndarray, list[str]]:
    """The positions of the coefficients to list, and a line for each run of the others."""
    estimates = estimate.solution.estimates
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
        leave_out("The rest", np.flatnonzero(is_listed)[_MOST_LEVELS:])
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
        "95% ±": [number(value, 3) for value in columns["ci_high"] - columns["estimate"]],
    }


def _facts(estimate: Estimate) -> list[str]:
    statistics, covariance = estimate.statistics, estimate.covariance
    closeness = []
    if statistics.r_squared is not None:
        name = "R²" if estimate.design.layout.intercept else "R² (uncentred: no intercept)"
        closeness.append(f"{name}{TIE}{_share(statistics.r_squared)}")
    if statistics.adj_r_squared is not None:
        closeness.append(f"adjusted R²{TIE}{_share(statistics.adj_r_squared)}")
    if statistics.sigma is not None:
        closeness.append(f"sigma{TIE}{number(statistics.sigma)}")
    facts = [_rows_used(estimate), ", ".join(closeness)]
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
