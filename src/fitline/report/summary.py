"""The summary of a fit: its parts as text, laid out for an 80-column terminal or as HTML."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..display import LINE, TIE, counted, grid, listing, number, on_the_point, p_value, printable, quote, width, wrapped
from ..estimate import Estimate
from ..inference.statistics import reference_df
from ..table import Table
from . import words

_MOST_LEVELS = 40
_MOST_ROWS = 200


class Summary(NamedTuple):
    title: str
    formula: str
    equation: str
    headings: list[str]
    rows: list[list[str]]  # a term's name and its cells
    folded: list[str]  # a line for each run of terms too long to list
    facts: list[str]
    notes: list[str]

    @classmethod
    def of(cls, estimate: Estimate, coefficients: Table, numbers: Mapping[str, Any]) -> Summary:
        shown, folded = shown_terms(estimate)
        columns = {name: coefficients[name][shown] for name in coefficients}
        headings, cells = ["term", "estimate"], [[printable(name) for name in columns["term"]]]
        if np.isnan(columns["std_error"]).all():
            cells.append([number(value, 6) for value in columns["estimate"]])
        else:
            # An estimate shows at least as many digits as it takes to see its error.
            with np.errstate(all="ignore"):
                digits = np.clip(np.nan_to_num(np.log10(np.abs(columns["t"])), neginf=0).astype(int) + 3, 4, 9)
            headings += ["std error", "t", "p", "95% low", "95% high", "95% ±"]
            cells += [
                list(map(number, columns["estimate"], digits)),
                [number(value, 3) for value in columns["std_error"]],
                [f"{value:.1f}" if abs(value) < 1e5 else number(value, 2) for value in columns["t"]],
                list(map(p_value, columns["p"])),
                *(list(map(number, columns[name], digits - 1)) for name in ("ci_low", "ci_high")),
                [number(value, 3) for value in columns["ci_high"] - columns["estimate"]],
            ]
        cells[1] = ["aliased" if math.isnan(value) else cell for value, cell in zip(columns["estimate"], cells[1])]
        design, notes = estimate.design, words.notes(estimate)
        if baselines := design.baselines():
            pairs = listing((f"{label} = {quote(level)}" for label, level in baselines.items()), 50)
            notes.insert(0, f"Baseline{'s' * (len(baselines) > 1)}: {pairs}.")
        notes += filter(None, [words.scale_note(estimate)])
        rows = list(map(list, zip(*cells)))
        return cls(
            words.title(estimate),
            design.text,
            words.equation(estimate),
            headings,
            rows,
            folded,
            _facts(estimate, numbers),
            notes,
        )

    def text(self) -> str:
        parts = [
            [self.title, *wrapped(self.formula, "", "    ")],
            wrapped(self.equation, "", "    "),
            self._narrowest_table() + [line for text in self.folded for line in wrapped(text, "", "    ")],
            [line for text in self.facts for line in wrapped(text, "", "    ")],
            [line for text in self.notes for line in wrapped(text, "* ", "  ")],
        ]
        return "\n\n".join("\n".join(lines) for lines in parts if lines)

    def _narrowest_table(self) -> list[str]:
        """An interval is shown by its two ends, or as a margin where that keeps more names beside their numbers."""
        choices = ([1, 2, 3, 4, 5, 6], [1, 2, 3, 4, 7]) if len(self.headings) > 2 else ([1],)
        return min(map(self._table, choices), key=len)

    def _table(self, chosen: list[int]) -> list[str]:
        """A name too long for its row stands on a line of its own, and columns too wide go in a second table."""
        names = ["term", *(row[0] for row in self.rows)]
        longest = max(map(width, names))
        for align in (on_the_point, list):
            columns = [[self.headings[i], *align([row[i] for row in self.rows])] for i in chosen]
            numbers = grid(columns, [False] * len(columns))
            room = LINE - 2 - max(map(len, numbers))
            if room >= longest:
                break
        if room < min(longest, 10) and len(chosen) > 4:
            return [*self._table(chosen[:4]), "", *self._table(chosen[4:])]
        room = max(width(name) for name in names if width(name) <= max(room, 4))
        lines = []
        for name, cells in zip(names, numbers):
            *above, last = [name] if width(name) <= room else [*wrapped(name, "", "  "), ""]
            lines += [*above, f"{last}{' ' * (room - width(last))}  {cells}"]
        return lines


def shown_terms(estimate: Estimate) -> tuple[np.ndarray, list[str]]:
    """The positions of the coefficients to list, and a line for each run of the others."""
    estimates, design = estimate.solution.estimates, estimate.design
    shown, folded = np.ones(len(estimates), bool), []

    def fold(label: str, positions: Any) -> None:
        shown[positions], values = False, estimates[positions]
        span = f", from {number(np.fmin.reduce(values), 4)} to {number(np.fmax.reduce(values), 4)}"
        folded.append(f"{label}: {counted(len(values), 'coefficient')}{span}. See coefficients() or --json.")

    for term in design.terms_wider_than(_MOST_LEVELS):
        fold(term.label, term.positions)
    if np.count_nonzero(shown) > _MOST_ROWS:
        fold("The rest", np.flatnonzero(shown)[_MOST_LEVELS:])
    return np.flatnonzero(shown), folded


def _facts(estimate: Estimate, numbers: Mapping[str, Any]) -> list[str]:
    def line(*pairs: tuple[str, Any, Any]) -> str:
        return ", ".join(f"{label}{TIE}{show(value)}" for label, value, show in pairs if value is not None)

    def share(value: float) -> str:
        return (
            f"{value:.4f}" if value < 0.9999 or value == 1 else f"{value:.{min(2 - int(math.log10(1 - value)), 15)}f}"
        )

    tally, weights, df = estimate.tally, estimate.weights, numbers["df_resid"]
    used = f"{counted(tally.rows, 'row')} used"
    if weights:
        used += (
            f", standing for {counted(tally.n, 'observation')}"
            if weights.frequencies
            else f", weighted by {weights.column}"
        )
    name = "R²" if estimate.design.layout.intercept else "R² (uncentred: no intercept)"
    facts = [
        used + (f", {counted(df, 'residual degree')} of freedom" if df is not None else ""),
        line(
            (name, numbers["r_squared"], share),
            ("adjusted R²", numbers["adj_r_squared"], share),
            ("sigma", numbers["sigma"], number),
        ),
    ]
    if numbers["f_statistic"] is not None:
        facts.append(
            f"F {number(numbers['f_statistic'], 4)} on {numbers['f_df']:,} and {reference_df(estimate):,.0f} "
            f"df, p {p_value(numbers['f_p'])}"
        )
    facts.append(
        line(
            *(
                (label, numbers[key], "{:.1f}".format)
                for label, key in (("log-likelihood", "log_likelihood"), ("AIC", "aic"), ("BIC", "bic"))
            )
        )
    )
    facts += [f"Standard errors: {estimate.robust.label}"] if estimate.robust else []
    return list(filter(None, facts))
