"""What became of the rows."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from ..display import counted, listing, printable
from ..errors import DataError
from ..sources import Source


class Tally(NamedTuple):
    rows: int  # used
    n: int  # observations: the rows used, or the sum of their frequencies
    log_weights: float = 0.0  # Σ log w, which the likelihood needs
    incomplete: int = 0  # rows dropped for a missing value
    weightless: int = 0  # complete rows of weight 0
    missing: Counter[str] = Counter()  # noqa: RUF012  (by column; never changed in place)
    filtered: int = 0  # rows that `where` left out, which are counted nowhere else
    undecided: int = 0  # those of them on which it was undefined
    unmatched: frozenset[str] = frozenset()  # its comparisons with text that no row has, in words
    singletons: int = 0  # complete rows that were dropped for having a level of an absorbed factor to themselves
    filled: Counter[str] = Counter()  # noqa: RUF012  (the gaps that were filled, by column)

    def merge(self, other: Tally) -> Tally:
        return Tally(
            rows=self.rows + other.rows,
            n=self.n + other.n,
            log_weights=self.log_weights + other.log_weights,
            incomplete=self.incomplete + other.incomplete,
            weightless=self.weightless + other.weightless,
            missing=self.missing + other.missing,
            filtered=self.filtered + other.filtered,
            undecided=self.undecided + other.undecided,
            unmatched=self.unmatched & other.unmatched,
            singletons=self.singletons + other.singletons,
            filled=self.filled + other.filled,
        )

    def less_incomplete(self, count: int, missing: Counter[str]) -> Tally:
        """For unweighted rows, of which so many more have turned out to lack a value."""
        return self._replace(
            rows=self.rows - count, n=self.n - count, incomplete=self.incomplete + count, missing=self.missing + missing
        )

    def loss_warning(self) -> list[str]:
        """A sentence to be said before anything else, if missing or undefined values took over a tenth of the rows."""
        lost = self.incomplete + self.undecided
        if 10 * lost <= self.rows + lost:
            return []
        causes = [self.missing_note()] if self.incomplete else []
        if self.undecided:
            causes.append(f"{counted(self.undecided, 'row')} left out where the filter is undefined.")
        return [f"Only {self.rows:,} of {self.rows + lost + self.singletons:,} rows are used. {' '.join(causes)}"]

    def missing_note(self) -> str:
        causes = listing(f"{count:,} in {printable(name)}" for name, count in self.missing.most_common())
        return f"{counted(self.incomplete, 'row')} dropped for missing values: {causes}."

    def spelling_notes(self) -> list[str]:
        return [f"Check the filter's spelling: {listing(sorted(self.unmatched))}."] if self.unmatched else []


def warnings_on_rows(tally: Tally, source: Source) -> list[str]:
    """For a result that has no summary: what would mislead if it went unsaid."""
    return [*tally.loss_warning(), *tally.spelling_notes(), *source.notes]


def require_rows(tally: Tally, source: Source) -> None:
    if tally.rows:
        return
    causes = [f"{count:,} lack {name}" for name, count in tally.missing.most_common()]
    if tally.weightless:
        causes.append(f"{tally.weightless:,} have weight 0")
    message = f"There are no rows to fit in {source.label}"
    if tally.filtered:
        causes = [f"the filter leaves out {tally.filtered:,}", *sorted(tally.unmatched), *causes]
        message += f": {listing(causes)}. Check the filter"
    elif causes:
        message += f": {listing(causes)}. Fill in those columns, or leave them out"
    elif source.paths:
        message += ". Add some below the header"
    raise DataError(message + ".")
