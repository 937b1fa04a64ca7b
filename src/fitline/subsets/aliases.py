"""Which terms to leave out of the groups or windows that have aliased ones, without a fit of each.

Float64 sums cannot tell a dependence from a near one, but the rows can. So one subset gets a fit of its own, and each
identity that it finds is tried on the rows of all the others. Those that keep it are solved again without its term.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..estimate import Estimate
from ..extended import ROUNDOFF, Extended, Numbers, rounded
from ..formula import Design
from ..formula.baselines import contrasts_of
from ..jit import Loop
from ..solvers.aliases import identities
from ..sources import Batch
from .sums import stacked
from .window_rows import counts_before

# The share of its values by which a row may miss an identity. It is less than a single fit allows.
_TOLERANCE = 3 * ROUNDOFF
_LARGEST_EXACT_SUM = 2.0**50
# To try an identity on this many rows takes about as long as one fit. The search ends after so many that did not pay.
_ROWS_A_FIT, _MOST_FAILURES = 20_000, 3


@dataclass
class AliasSearch:
    """Among subsets that are each a run of some rows, all of which are usable."""

    design: Design
    rows: Batch
    begins: np.ndarray
    stops: np.ndarray
    own_fit: Callable[[int], Estimate | None]  # of one subset
    # Solves some subsets without the terms that are marked for each, and says which of them are still in doubt.
    solve: Callable[[np.ndarray, np.ndarray], np.ndarray]

    def settle(self, left_out: np.ndarray) -> np.ndarray:
        """The subsets that are left to be fitted one by one. `left_out` is (subsets, terms), and is added to."""
        is_open = np.ones(len(self.begins), bool)
        is_untried = is_open.copy()
        changed, failures = np.flatnonzero(left_out.any(axis=1)), 0
        if len(changed):
            is_open[changed] = self.solve(changed, left_out[changed])
        while failures < _MOST_FAILURES and len(candidates := np.flatnonzero(is_open & is_untried)) > 1:
            # A long one has the fewest identities by chance, and the most precise.
            lengths = self.stops[candidates] - self.begins[candidates]
            longest = candidates[lengths >= min(lengths.max(), 1000)]
            example, subsets = int(longest[len(longest) // 2 if failures else 0]), np.flatnonzero(is_open)
            is_untried[example] = False
            found = self._like(example, subsets, left_out)
            changed = subsets[(found & ~left_out[subsets]).any(axis=1)]
            left_out[subsets] |= found
            if len(changed):
                is_open[changed] = self.solve(changed, left_out[changed])
            failures += int(np.count_nonzero(~is_open[changed])) <= 1 + self.rows.size // _ROWS_A_FIT
        return np.flatnonzero(is_open)

    def _like(self, example: int, subsets: np.ndarray, left_out: np.ndarray) -> np.ndarray:
        """For each of the subsets, the terms that are aliased in it as they are in the example."""
        names, layout = self.design.names, self.design.layout
        found = np.zeros((len(subsets), len(names)), bool)
        estimate = self.own_fit(example)
        if estimate is None or estimate.solution.dependencies is None or estimate.df_resid <= 0:
            return found
        if not set(estimate.design.names) <= set(names):
            return found
        positions = np.array([names.index(name) for name in estimate.design.names])
        weights = np.zeros((len(positions) - estimate.rank, len(names)))
        weights[:, positions] = identities(estimate.moments, estimate.design.layout, estimate.solution)
        weights[:, : layout.intercept] = 0  # each subset may have a constant of its own
        aliased = positions[estimate.solution.aliased]
        aliased, weights = (each[np.count_nonzero(weights, axis=1) > 1] for each in (aliased, weights))
        for position, identity in zip(aliased, weights):
            found[:, position] = self._keep(identity, position, subsets)

        # The later of some plain numbers is always the one left out. Among categories that depends on all the rest.
        crossed = [position for term in layout.crossed for position in term.positions]
        if layout.named_baselines or np.isin(aliased, crossed).any():
            lacking = self._constant(subsets) | left_out[subsets]
            is_alike = (lacking == lacking[subsets.searchsorted(example)]).all(axis=1)
            found &= (is_alike & found[:, aliased].all(axis=1))[:, None]
        return found

    def _keep(self, identity: np.ndarray, aliased: int, subsets: np.ndarray) -> np.ndarray:
        """Whether each subset's rows all keep the identity, or one that differs only in a constant of their own."""
        begins, lasts = self.begins[subsets], self.stops[subsets] - 1
        keeps, firsts = np.zeros(len(subsets), bool), np.empty(self.rows.size, np.int64)
        with np.errstate(all="ignore"):
            for values, tolerances in self._invariants(identity, aliased):
                _find_level_runs(self.rows.size * len(identity) ** 2, values, tolerances, firsts)
                keeps |= firsts[lasts] <= begins
                if keeps.all():
                    break
        return keeps

    def _invariants(self, identity: np.ndarray, aliased: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Quantities that are the same on all the rows that keep the identity, with how far rounding may move each."""
        layout, involved = self.design.layout, np.flatnonzero(identity)
        slots, columns = layout.columns[involved], [self._columns[position] for position in involved]
        if any(isinstance(column, Extended) and column.low.any() for column in columns):
            return
        columns = list(map(rounded, columns))
        # As in `alias_noise`, rounding excuses nothing in whole numbers, or among the powers of one column.
        related = [slot for family in layout.families if np.isin(slots, family).sum() > 1 for slot in family]
        is_exact = np.isin(slots, [*layout.exact, *related])

        short = [float(f"{weight:.10g}") for weight in identity[involved]]  # as a person would have written them
        for weights in dict.fromkeys([tuple(short), tuple(identity[involved].tolist())]):
            misses, tolerances = np.zeros((2, self.rows.size))
            for weight, column, exact in zip(weights, columns, is_exact):
                part = weight * column
                misses += part
                np.abs(part, out=part)
                if exact:
                    misses[part > _LARGEST_EXACT_SUM] = np.nan
                else:
                    tolerances += part
            tolerances *= _TOLERANCE
            yield (misses if layout.intercept else np.where(np.abs(misses) <= tolerances, 0.0, np.nan)), tolerances
        if len(columns) == 2 and not np.isin(slots, layout.exact).all():  # as x:w is to x, if w is constant in a group
            other, own = columns if involved[1] == aliased else columns[::-1]
            ratios, are_zero = own / other, (own == 0) & (other == 0)
            ratios[np.isinf(ratios)] = np.nan
            yield np.where(are_zero, 0.0, ratios), np.where(are_zero, np.inf, _TOLERANCE * np.abs(ratios))

    def _constant(self, subsets: np.ndarray) -> np.ndarray:
        """For each subset and term, whether its column never changes."""
        begins, lasts, columns = self.begins[subsets], self.stops[subsets] - 1, rounded(self._columns)
        changes = (counts_before(column[1:] != column[:-1]) for column in columns)
        return np.transpose([before[lasts] == before[begins] for before in changes])

    @cached_property
    def _columns(self) -> Numbers:
        """A row for each term."""
        block = self.design.block(self.rows, None, response=False, precise=self.design.has_dates, checked=False)
        return stacked(self.design, block)[1 - self.design.layout.intercept :]


def own_baselines(
    design: Design, rows: Batch, begins: np.ndarray, stops: np.ndarray, *, learns_order: bool
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """For each run of the rows, the terms that it lacks for having a baseline of its own; and by category, that level.

    The level is None where it is the design's. With `learns_order`, each run would sort its own levels afresh.
    """
    left_out, baselines = np.zeros((len(begins), len(design.names)), bool), {}
    for contrasts in contrasts_of(design, rows) if design.has_categories else ():
        if learns_order and not contrasts.keeps_order:
            continue
        lacking, baselines[contrasts.label] = np.arange(len(begins)), np.full(len(begins), None)
        for code, level in enumerate(contrasts.levels):
            before = counts_before(contrasts.codes == code)
            has_it = before[stops[lacking]] > before[begins[lacking]]
            if code:
                left_out[np.ix_(lacking[has_it], contrasts.positions[code])] = True
                baselines[contrasts.label][lacking[has_it]] = level
            if not len(lacking := lacking[~has_it]):
                break
    return left_out, baselines


@Loop
def _find_level_runs(values: np.ndarray, tolerances: np.ndarray, firsts: np.ndarray) -> None:
    """For each row, the first of a run up to it in which one number is within the tolerance of every value."""
    first, low, high = 0, -np.inf, np.inf
    for row in range(len(values)):
        below, above = values[row] - tolerances[row], values[row] + tolerances[row]
        if not below <= above:  # NaN, which is in no run
            first, low, high = row + 1, -np.inf, np.inf
        elif below > high or above < low:
            first, low, high = row, below, above
        else:
            low, high = max(low, below), min(high, above)
        firsts[row] = first
