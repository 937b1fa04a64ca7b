"""Yohai's MM-estimate, as R's `robustbase::lmrob` defines it: an S-estimate, and then a bisquare at its scale."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ..errors import DataError
from ..estimate import Estimate, Fit, Sandwich
from ..inference.projection import Projection
from ..limits import require_whole
from ..rows.observations import Observations
from ..rows.recipe import Chunk, Recipe
from ..solvers.rho import EFFICIENT_BISQUARE, RESISTANT_BISQUARE
from ..solvers.s_search import Candidates
from ..sources import Batch
from .discounting.estimator import RobustLoss, Unfinished, inverse
from .discounting.m_steps import Solved, at_fixed_scale, s_estimate
from .discounting.reweighting import Line, Part, Passes, Sums, is_near, near, refitted
from .discounting.row_sample import RowSample
from .sampling import Drawn, draw

_SUBSETS = 500
_SAMPLED, _SCREENED = 8000, 2000  # rows, or with many columns these many for each:
_SAMPLED_A_COLUMN, _SCREENED_A_COLUMN = 40, 20
_FAR = 50  # times the scale: a row beyond this is left out of the frame, which it could wreck


class _Scores(NamedTuple):
    """What the covariance needs. Here u is a standardised residual, and χ the share of the S-estimate's own loss."""

    psi_squared: Sums
    psi_times_chi: Sums
    chi_squared: float
    counts: np.ndarray


@dataclass(frozen=True)
class MM(RobustLoss):
    """The fit to the bulk of the rows, even if nearly half are wild in any column. Give it to `fit` as `loss`.

    A search among random sets of rows finds the S-estimate, whose scale is the model's `sigma`. From there Tukey's
    bisquare gives 95% of the efficiency of least squares. A row beyond 4.685 times the scale has no weight.

    Args:
        seed: of the search. Another gives the same fit, unless two lines suit the rows about equally.

    Example:
        >>> model = fitline.fit("price ~ area", "examples/houses.csv", loss=fitline.MM(seed=0))
        >>> round(model.coef["area"], 1), round(model.sigma)
        (103.1, 38873)
    """

    seed: int = 0

    method = "MM-estimation"
    function = EFFICIENT_BISQUARE
    discounted_below = 0.5  # nearly every weight is a little below 1

    def __post_init__(self) -> None:
        require_whole("seed", self.seed, 0, 2**63 - 1)

    def of_errors(self, errors: np.ndarray, precisions: np.ndarray | float, scale: float) -> np.ndarray:
        if not scale:
            raise DataError(
                "Most rows lie exactly on the MM fit, so its scale is 0, and its loss is 0 however much it misses the "
                "others by. Use another loss."
            )
        return super().of_errors(errors, precisions, scale)

    def fit(self, rows: Observations) -> Fit:
        start = self.least_squares(rows)
        if start.solution.rss == 0:
            return self.of_every_row(start, rows)
        sample, candidates = self._searched(start, rows)
        passes, resistant, in_frame = min(
            (_from_candidate(start, rows, sample, *each) for each in zip(*_rivals(sample, candidates))),
            key=lambda found: found[1].scale,
        )
        if not (scale := resistant.scale):
            return self.exact(passes, resistant.line)
        efficient = at_fixed_scale(passes, EFFICIENT_BISQUARE, resistant.line, scale)
        scores = passes.total(
            partial(self._scores, resistant.line, efficient.line, scale),
            resistant.line.precise or efficient.line.precise,
        )
        fit = self.finished(passes, efficient.line, scale, scale**2, scores.counts)
        sandwich, notes = _sandwich(passes, resistant, efficient, scores)
        return fit._replace(rows=Unfinished(in_frame, efficient.last.curvature, sandwich, notes))

    def _searched(self, start: Estimate, rows: Observations) -> tuple[RowSample, Candidates]:
        size, screened = max(_SAMPLED, _SAMPLED_A_COLUMN * start.rank), max(_SCREENED, _SCREENED_A_COLUMN * start.rank)
        projection, seed = Projection(start), int(self.seed)

        def drawn(chunk: Chunk) -> list[Drawn]:
            (block, positions), leverages = chunk.used(), None
            if start.tally.rows > screened:
                leverages = projection.unit_variances(projection.working(block)) * block.row_weights() / start.rank
            return [draw(start, block, positions, leverages, size, seed)]

        sample = RowSample(start, projection.reduce(rows.numbered(), drawn, operator.add), size)
        return sample, sample.search(screened=screened, subsets=_SUBSETS, seed=seed)

    def _scores(self, resistant: Line, efficient: Line, scale: float, part: Part) -> _Scores:
        residuals = efficient.residuals(part.block)
        u = part.standardised(residuals, scale)
        weights = EFFICIENT_BISQUARE.weights(u)[0]
        chi = RESISTANT_BISQUARE.share(part.standardised(resistant.residuals(part.block), scale))
        return _Scores(
            psi_squared=part.summed(np.square(weights * u), residuals),
            psi_times_chi=part.summed(weights * chi, residuals),
            chi_squared=part.total(chi * chi),
            counts=self.counts(part, residuals, scale),
        )


def _rivals(sample: RowSample, candidates: Candidates) -> Candidates:
    """The best, and up to two other lines that might yet prove better once converged on all the rows."""
    residuals, (least, *_) = sample.rows.residuals(candidates.coefficients), candidates.scales
    margin, apart = (1.01, 0.03) if sample.is_whole else (1.1, 1.0)
    chosen = [0]
    for index in np.flatnonzero(candidates.scales <= margin * least)[1:]:
        if (np.minimum(np.abs(residuals[chosen] - residuals[index]) / least, 5).mean(axis=1) > apart).all():
            chosen.append(index)
    return Candidates(candidates.coefficients[chosen[:3]], candidates.scales[chosen[:3]])


def _from_candidate(
    start: Estimate, rows: Observations, sample: RowSample, coefficients: np.ndarray, scale: float
) -> tuple[Passes, Solved, Observations]:
    """The S-estimate of all the rows, with the passes that it was found in, and the rows of their frame."""
    line, limit = sample.line(coefficients), max(_FAR * scale, 1e-9 * sample.spread)
    frame, in_frame = refitted(start, near(rows, line, limit)), rows
    if frame and frame.moments.weight < start.moments.weight * (1 - 1e-13):
        in_frame = rows.filtered(partial(_is_in_frame, rows.recipe, line, limit))
    passes = Passes(frame or start, rows, sample.smallest)
    return passes, s_estimate(passes, line.about(passes.frame.solution.shift), float(scale)), in_frame


def _is_in_frame(recipe: Recipe, line: Line, limit: float, batch: Batch) -> np.ndarray:
    """True too for a row that is not used anyway."""
    block = recipe.chunk(batch).block
    within = is_near(line, limit, recipe.selection.has_precision_weights, block)
    return within if block.keep is None else within | ~block.keep


def _sandwich(
    passes: Passes, resistant: Solved, efficient: Solved, scores: _Scores
) -> tuple[Sandwich, tuple[str, ...]]:
    """Croux, Dhaene and Hoorelbeke's, which allows for unequal variance and for the scale's own error; and notes."""
    n, scale, last = passes.n, resistant.scale, efficient.last
    # A row's score is ψ z, less its part in the scale, χ − ½, times the drift of the scores' total with that.
    chi_slope = 6 / RESISTANT_BISQUARE.tuning**2 * resistant.last.totals.psi_times_u
    drift = (last.weighted.cross - last.shortfall.cross) / scale / chi_slope
    mixed = np.outer(drift, passes.products(scores.psi_times_chi).cross / scale)
    squares = passes.products(scores.psi_squared).gram

    # A row that has a term to itself has no residual. It is taken to vary by the scale, and not by 0.
    values, vectors = np.linalg.eigh(squares)
    unseen = vectors[:, values < 1e-12]
    squares = squares + unseen @ unseen.T
    values, vectors = np.linalg.eigh(squares - mixed - mixed.T + (scores.chi_squared - n / 4) * np.outer(drift, drift))
    bread, flat = inverse(last.curvature)
    halves = bread @ vectors * np.sqrt(np.maximum(values, 0))
    sandwich = Sandwich(
        kind="heteroskedastic",
        label="robust to unequal variance",
        meat=halves @ halves.T,
        df=passes.frame.df_resid,
        undefined=flat,
    )
    note = (
        "Some term rests on a single row, as a rare level may. Its standard error takes that row to vary as the "
        "others do."
    )
    return sandwich, (note,) if unseen.shape[1] else ()
