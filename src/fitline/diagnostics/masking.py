"""Does a group of rows sway the fit? Each of them hides the others from any test of single rows, but not from MM.

An MM fit to a sample says which rows are far from the bulk. Least squares on all the others says what those rows do.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ..display import counted, listing, number, printable
from ..estimate import Estimate
from ..estimators.discounting.reweighting import Line, is_near, near, refitted
from ..estimators.discounting.row_sample import RowSample
from ..estimators.sampling import Drawn, draw
from ..extended import rounded
from ..inference.contrasts import Contrast
from ..inference.distributions import t_critical
from ..inference.influence import Influence
from ..inference.projection import Projection
from ..rows.observations import Observations
from ..rows.recipe import Chunk
from ..solvers.problem import Problem, standard_units
from ..solvers.rho import EFFICIENT_BISQUARE
from ..solvers.solution import uncentred
from .finding import SIGNIFICANT

_MOST_COLUMNS = 120
_LEAST_ROWS, _LEAST_ROWS_A_COLUMN = 15, 5
_SAMPLED, _SAMPLED_A_COLUMN = 1500, 20
_SUBSETS = 150
_NAMED = 10
# A slope's change matters if it is this share of the slope, and moves the fit by this share of the scale for each
# standard deviation of its column. Or the whole fit may move by so many times the scale.
_LEAST_SHARE, _LEAST_EFFECT, _LEAST_MOVE = 0.2, 0.7, 3.0
# The far rows pull together if their net pull is this share of their total, or this many times what chance would give.
_ONE_SIDED, _BEYOND_CHANCE = 0.9, 4.0


class Comparison(NamedTuple):
    evidence: str
    verdict: str = ""  # if a group sways the fit
    numbers: dict[str, Any] | None = None


class Pulls(NamedTuple):
    """What each far row adds to one coefficient."""

    rows: int
    net: float
    total: float  # of their sizes
    squares: float
    strongest: list[tuple[float, int]]  # the pull against the change, and the row

    @classmethod
    def of(cls, pulls: np.ndarray, rows: np.ndarray, counts: np.ndarray | float) -> Pulls:
        """A row's pull is that of all the observations that it stands for."""
        return cls(
            rows=len(rows),
            net=float(pulls.sum()),
            total=float(np.abs(pulls).sum()),
            squares=float((pulls * pulls / counts).sum()),
            strongest=[(-float(pulls[i]), int(rows[i])) for i in np.argsort(-pulls, kind="stable")[:_NAMED]],
        )

    def merge(self, other: Pulls) -> Pulls:
        return Pulls(
            rows=self.rows + other.rows,
            net=self.net + other.net,
            total=self.total + other.total,
            squares=self.squares + other.squares,
            strongest=sorted(self.strongest + other.strongest)[:_NAMED],
        )

    @property
    def agree(self) -> bool:
        return self.net >= min(_ONE_SIDED * self.total, _BEYOND_CHANCE * math.sqrt(self.squares)) > 0


def drawn(estimate: Estimate, chunk: Chunk, influence: Influence) -> list[Drawn]:
    """Rows with a high leverage or a large residual are the likeliest to be drawn."""
    if _obstacle(estimate):
        return []
    block = chunk.block.kept()
    leverages = influence.leverage * block.row_weights() if estimate.selection.has_frequencies else influence.leverage
    squares = np.square(influence.residual) if block.weights is None else block.weights * np.square(influence.residual)
    importance = leverages * (0.75 / estimate.rank) + squares * (0.25 / estimate.solution.rss)
    return [draw(estimate, block, influence.row, importance, _sample_size(estimate), seed=0)]


def compared(projection: Projection, observations: Observations, parts: list[Drawn]) -> Comparison:
    """It takes a pass if some rows are far from the MM fit, and another if they change a coefficient."""
    estimate = projection.estimate
    if obstacle := _obstacle(estimate):
        return _not_compared(obstacle)
    sample = RowSample(estimate, parts, _sample_size(estimate))
    start = sample.search(screened=len(sample.rows.counts), subsets=_SUBSETS, seed=0)
    scale, coefficients = max(float(start.scales[0]), 1e-9 * sample.spread), sample.rows.efficient(start)
    residuals = sample.rows.residuals(coefficients)
    if scale > start.scales[0] and _has_few_values(parts, np.abs(residuals) <= scale):
        return _not_compared("the response takes so few values that most rows lie exactly on one line")
    line, limit = sample.line(coefficients), EFFICIENT_BISQUARE.tuning * scale
    estimates = uncentred(line.layout, line.shift, line.centred, line.shift[line.layout.target])
    estimates = np.where(estimate.solution.aliased, np.nan, estimates)
    name = "MM fit" if sample.is_whole else f"MM fit to a sample of {len(residuals):,} rows"
    numbers: dict[str, Any] = {"estimates": estimates.tolist(), "scale": scale, "sample": len(residuals), "rows": []}
    agreement = Comparison(f"An {name} finds no group of rows that changes a slope.", numbers=numbers)
    if np.abs(residuals).max() <= limit:
        return agreement
    if not (rest := refitted(estimate, near(observations, line, limit))):
        return _not_compared("some term rests only on rows that are far from the others")
    position, has_moved = _most_changed(estimate, rest, estimates, scale)
    if position is None:
        return agreement
    pulls = _pulls(projection, observations, rest, position, line, limit)
    if not (pulls.agree or has_moved):
        return agreement

    rows = sorted(row for pull, row in pulls.strongest if pull < 0 or has_moved)
    places, term = observations.source.short_places(rows), estimate.design.names[position]
    with_them, without = float(estimate.solution.estimates[position]), float(estimates[position])
    verdict = (
        f"{counted(pulls.rows, 'row')} far from the rest {'changes' if pulls.rows == 1 else 'change'} the conclusion: "
        f"the {'coefficient' if position == 0 and line.layout.intercept else 'slope'} of {printable(term)} is "
        f"{_beside(with_them, without)} by least squares, and {_beside(without, with_them)} by an {name}, which "
        "follows the rest."
    )
    evidence = f"{'Far from the rest' if pulls.rows == len(rows) else 'Pulling most'}: {listing(places, _NAMED)}."
    if has_moved:
        evidence += f" The two fits are typically {number(_distance(estimate, rest), 3)} apart."
    numbers |= {
        "term": term,
        "least_squares": with_them,
        "mm": without,
        "far_rows": pulls.rows,
        "rows": [{"row": row, "place": place} for row, place in zip(rows, places)],
    }
    return Comparison(evidence, verdict, numbers)


def _sample_size(estimate: Estimate) -> int:
    return max(_SAMPLED, _SAMPLED_A_COLUMN * estimate.rank)


def _obstacle(estimate: Estimate) -> str | None:
    if estimate.effects:
        return "it cannot absorb effects"
    if estimate.rank > _MOST_COLUMNS:
        return f"with over {_MOST_COLUMNS} coefficients that would be slow"
    if not estimate.rank or estimate.tally.rows < max(_LEAST_ROWS, _LEAST_ROWS_A_COLUMN * estimate.rank):
        return "there are too few rows for the terms"
    return None


def _has_few_values(parts: list[Drawn], chosen: np.ndarray) -> bool:
    """Whether the responses of some of the rows drawn are mostly repeats."""
    values = np.concatenate([part.block.observed for part in parts])[chosen]
    return 3 * len(np.unique(values)) <= len(values)


def _not_compared(reason: str) -> Comparison:
    return Comparison(f"No MM fit was compared with it, to find a group of rows that hide one another: {reason}.")


def _most_changed(estimate: Estimate, rest: Estimate, resistant: np.ndarray, scale: float) -> tuple[int | None, bool]:
    """The coefficient that the far rows change most, if any change matters; and whether they move the whole fit."""
    layout, own, others = estimate.design.layout, estimate.solution.estimates, rest.solution.estimates
    assert estimate.solution.variances is not None and rest.solution.variances is not None
    slopes = ~estimate.solution.aliased
    slopes[0] &= not layout.intercept or estimate.rank == 1
    # Both least squares on the rest and the MM fit must differ from the model, since the second is the one shown.
    changes = np.minimum(np.abs(own - others), np.abs(own - resistant))
    of_all = np.sqrt(estimate.solution.variances * estimate.solution.rss / estimate.df_resid)
    of_rest = np.sqrt(rest.solution.variances) * scale
    typical = scale / math.sqrt(estimate.moments.weight / estimate.tally.n)
    effects = changes * standard_units(estimate.moments, layout)[1] / typical
    with np.errstate(all="ignore"):
        critical = t_critical(1 - SIGNIFICANT / 2 / np.count_nonzero(slopes), estimate.df_resid)
        matters = slopes & (changes > critical * np.maximum(of_all, of_rest)) & (effects > _LEAST_EFFECT)
        matters &= changes > _LEAST_SHARE * np.maximum(np.abs(own), np.abs(others))
    has_moved = _distance(estimate, rest) > _LEAST_MOVE * typical
    if not (matters.any() or has_moved):
        return None, False
    return int(np.argmax(np.where(matters if matters.any() else slopes, effects, -1))), has_moved


def _distance(estimate: Estimate, rest: Estimate) -> float:
    """The root mean square difference of the fitted values, over the rows of the rest."""
    layout = estimate.design.layout
    own = Line.of(layout, estimate.solution).about(rest.solution.shift)
    change = own.centred - rounded(rest.solution.centred)
    excess = float(change @ rounded(Problem.of(rest.moments, layout).gram) @ change)
    return math.sqrt(max(excess, 0) / rest.moments.weight)


def _pulls(
    projection: Projection, observations: Observations, rest: Estimate, position: int, line: Line, limit: float
) -> Pulls:
    """The change in a coefficient is exactly the sum over the far rows of w e (X'WX)⁻¹x, for the rest's residuals e."""
    estimate = projection.estimate
    sign = np.sign(estimate.solution.estimates[position] - rest.solution.estimates[position])
    loadings = sign * Contrast.of_coefficients(estimate).loadings[position]
    of_rest, selection = Line.of(line.layout, rest.solution), estimate.selection

    def of_chunk(chunk: Chunk) -> Pulls:
        block, positions = chunk.used()
        far = np.flatnonzero(~is_near(line, limit, selection.has_precision_weights, block))
        if not len(far):
            return Pulls(0, 0.0, 0.0, 0.0, [])
        block = block.take(far)
        weights = block.row_weights()
        pulls = projection.in_effects(projection.working(block)) @ loadings * of_rest.residuals(block) * weights
        return Pulls.of(pulls, positions[far], counts=weights if selection.has_frequencies else 1.0)

    return projection.reduce(observations, of_chunk, Pulls.merge)


def _beside(value: float, other: float) -> str:
    """To three digits, or as many as tell it from the other."""
    digits = next((digits for digits in range(3, 15) if number(value, digits) != number(other, digits)), 15)
    return number(value, digits)
