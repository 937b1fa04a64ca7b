"""The identities that make some terms redundant, or nearly so, in words."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..display import listing, number
from ..estimate import Estimate
from ..extended import Numbers, rounded
from ..formula import Term
from ..solvers.aliases import identities
from ..solvers.solution import uncentred
from .contrasts import centred_weights

_MOST_TERMS = 8
_NEAR_IDENTITY = 1e8  # a variance inflation


class Aliasing:
    """For an estimate that may have aliased terms. `which` counts among those."""

    def __init__(self, estimate: Estimate) -> None:
        self._estimate, layout = estimate, estimate.design.layout
        self.positions = np.flatnonzero(estimate.solution.aliased)
        self._weights = np.empty((0, len(layout.columns)))
        if len(self.positions):
            self._weights = identities(estimate.moments, layout, estimate.solution)

    @property
    def is_arbitrary(self) -> np.ndarray:
        """For each coefficient, whether it would be different had another term been left out."""
        return np.count_nonzero(self._weights, axis=0) > 0

    def baseline_term(self, which: int) -> Term | None:
        """The term whose named baseline this is, if only the sum of its levels is determined, as in an event study."""
        design, position = self._estimate.design, self.positions[which]
        if position not in design.layout.named_baselines:
            return None
        term = next(term for term in design.terms if position in term.positions)
        return term if len(term.positions) > 1 and np.allclose(self._weights[which][term.positions], 1) else None

    def determined_part(self, weights: np.ndarray) -> np.ndarray:
        """The combinations of these rows of L for which Lβ is the same whichever terms are left out."""
        changes, sizes = weights @ self._weights.T, np.abs(weights) @ np.abs(self._weights.T)
        changes[np.abs(changes) <= 1e-8 * sizes] = 0
        if not changes.any():
            return weights
        changes = changes[:, changes.any(axis=0)]
        basis, singular_values, _ = np.linalg.svd(changes / np.linalg.norm(changes, axis=0))
        return basis[:, np.count_nonzero(singular_values > 1e-8) :].T @ weights

    def undetermined(self, weights: Numbers, *, hold_effects: bool = False) -> np.ndarray:
        """For each row of L, whether Lβ would be different had other terms been left out.

        A baseline that the formula names is no such choice: its term is measured against it. With
        `hold_effects`, the rows are less their identities' effects, as `Effects.applied` leaves them.
        """
        estimate, layout = self._estimate, self._estimate.design.layout
        chosen = [which for which in range(len(self.positions)) if not self.baseline_term(which)]
        if not chosen:
            return np.zeros(len(weights), bool)
        # Among the centred columns, where an offset cannot hide a change.
        directions = rounded(estimate.solution.dependencies).T[chosen]
        is_involved = self._weights[chosen] != 0
        is_involved[:, : layout.intercept] = True
        directions = np.where(is_involved, directions, 0.0)
        centred, tolerances = rounded(centred_weights(estimate, weights)), layout.identity_tolerances[layout.columns]
        noise = 1e-8 * np.abs(centred) + tolerances * np.abs(rounded(weights))
        if layout.intercept:  # the identities hold at the means only as closely as on any row
            spreads = np.sqrt(estimate.moments.all_gross_squares() / estimate.moments.weight)[layout.columns]
            noise = noise + np.abs(centred[:, :1]) * (1e-9 + tolerances) * spreads
        allowed = noise @ np.abs(directions).T
        if hold_effects and (effects := estimate.effects):
            sizes = sum(np.abs(table[used]).max(axis=0) for table, used in zip(effects.of_identities, effects.are_used))
            allowed += 1e-8 * np.take(sizes, chosen) + np.abs(directions) @ (tolerances * np.abs(effects.shift[1:-1]))
        return (np.abs(centred @ directions.T) > allowed).any(axis=1)

    def identity(self, which: int) -> str:
        """Such as "total = a + b"."""
        return _equation(self._estimate, self.positions[which], self._weights[which], "=")

    def cause(self, which: int) -> str:
        """The identity; or, where it would be a long list of levels, the terms that they are of."""
        design, position = self._estimate.design, self.positions[which]
        if cause := self._estimate.estimator.alias_cause(self._estimate, position):
            return cause
        involved = self._weights[which] != 0
        if self.baseline_term(which):
            return "it is the baseline, which the term's other levels are measured against"
        if np.count_nonzero(involved) > _MOST_TERMS:
            others = [
                term for term in design.terms if involved[term.positions].any() and position not in term.positions
            ]
            categories = {term.positions for term in design.layout.categories}
            if others and all(term.positions in categories for term in others):
                is_own_term = range(position, position + 1) in (term.positions for term in design.terms)
                if is_own_term and len(others) == 1:
                    return f"it never varies within a level of {others[0].label}"
                if is_own_term:
                    return f"{listing(term.label for term in others)} together determine it"
        return f"in every row, {self.identity(which)}"


def near_identities(estimate: Estimate) -> Iterator[tuple[str, float]]:
    """Each one that inflates a variance enormously, such as "w ≈ 0.7 x - z", with that inflation."""
    layout, solution, moments = estimate.design.layout, estimate.solution, estimate.moments
    if solution.variances is None or solution.factor is None:
        return
    squares = moments.centred_squares()[layout.columns]
    if not layout.intercept:
        squares = squares + moments.weight * moments.means()[layout.columns] ** 2
    inflations = np.where(solution.aliased, 0.0, solution.variances * squares)
    inflations[: layout.intercept] = 0
    while len(high := np.flatnonzero(inflations > _NEAR_IDENTITY)):
        # A column of the inverse of X'WX holds that term's regression on all the others.
        position = high[-1]
        inverse = rounded(uncentred(layout, solution.shift, solution.factor @ solution.factor[position]))
        weights = inverse / inverse[position]
        parts = np.abs(weights) * np.sqrt(moments.all_gross_squares()[layout.columns])
        weights[parts < 10 / np.sqrt(solution.variances[position])] = 0  # lost in what the identity leaves over
        yield _equation(estimate, position, weights, "≈"), float(inflations[position])
        inflations[weights != 0] = inflations[position] = 0


def _equation(estimate: Estimate, position: int, weights: np.ndarray, sign: str) -> str:
    """The identity Xw = 0, solved for the term whose weight is 1."""
    names = estimate.design.names
    parts = [(-weights[other], names[other]) for other in np.flatnonzero(weights) if other != position]
    pieces = (
        [linear_text(parts[:_MOST_TERMS], estimate.design.layout.intercept)] if parts or not estimate.effects else []
    )
    if len(parts) > _MOST_TERMS:
        pieces.append(f"{len(parts) - _MOST_TERMS:,} more terms")
    if estimate.effects:
        pieces.append("absorbed effects")
    return f"{names[position]} {sign} {' + '.join(pieces)}"


def linear_text(parts: Sequence[tuple[float, str]], intercept: bool, space: str = " ") -> str:
    """A sum such as "3 - 2 x + z". `space` stands within a term, so that a caller can keep each on one line."""
    text = ""
    for weight, name in parts:
        size = number(abs(weight))
        if intercept and name == "Intercept":
            term = size
        else:
            term = name if size == "1" else f"{size}{space}{name}"
        if text:
            text += f" {'-' if weight < 0 else '+'}{space}{term}"
        else:
            text = f"-{term}" if weight < 0 else term
    return text or "0"
