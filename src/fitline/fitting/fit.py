"""One fit, from observations to an estimate, by whichever solver was asked for."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

from ..block import Block, Layout
from ..errors import DataError, OptionError
from ..estimate import Estimate, Tally
from ..formula import Design
from ..limits import COLUMNS, STOCHASTIC_COLUMNS
from ..moments import Moments
from ..solvers.descent import GradientDescent, descend
from ..solvers.penalised import Penalty
from ..solvers.progress import Descent, Iteration
from ..solvers.solution import Solution
from ..solvers.stochastic import Rows, StochasticGradientDescent, descend_stochastically
from ..sources import MemorySource
from ..threads import merge_in_order
from .folds import fold_by, seeded_folds
from .observations import Chunk, Observations
from .penalties import ALPHA_FOLDS, choose_alpha, described, penalised
from .precision import PROMISE, Passes, Solved, least_squares, promise, require_range

# Up to this many columns, a stochastic fit also takes the moments, for its standard errors and a sure test of arrival.
_STOCHASTIC_MOMENTS = 2_000
# With more columns than rows, finding which ones to leave out is slow and tells little. Past this it is refused.
_MOST_UNDETERMINED = 500


class Method(NamedTuple):
    solver: Iteration | None = None
    penalty: Penalty | None = None
    positive: bool = False  # whether to hold the penalised slopes at 0 or above
    precise: bool = (
        False  # whether to keep the moments in extended precision whatever this fit needs, for later updates
    )

    def checked(self) -> Method:
        if self.solver is not None and not isinstance(self.solver, Iteration):
            raise OptionError(f"solver must be GradientDescent() or StochasticGradientDescent(), not {self.solver!r}.")
        if self.penalty is not None and not isinstance(self.penalty, Penalty):
            raise OptionError(f"penalty must be Ridge(), Lasso() or ElasticNet(), not {self.penalty!r}.")
        if self.solver and self.penalty:
            raise OptionError("A penalised fit has a solver of its own. Leave out either the solver or the penalty.")
        return self

    @property
    def most_columns(self) -> int:
        return STOCHASTIC_COLUMNS if isinstance(self.solver, StochasticGradientDescent) else COLUMNS


def fit_observations(observations: Observations, method: Method) -> Estimate:
    design, solver = observations.recipe.design, method.solver
    if method.penalty:
        return _penalised(observations, method.penalty, method.positive)
    if isinstance(solver, StochasticGradientDescent) and len(design.layout.columns) > _STOCHASTIC_MOMENTS:
        return _stochastic(observations, solver, None)
    moments, tally = observations.first_fold()
    columns = len(design.layout.columns)
    if columns > max(tally.n, _MOST_UNDETERMINED) and not method.precise:
        raise DataError(too_few_rows(columns, tally.n))
    goal, label = promise(tally, design.layout), partial(slot_label, design)
    solved = least_squares(passes_over(observations), design.layout, moments, tally, goal, label, method.precise)
    direct = _estimate(observations, tally, solved)
    if solver is None or not direct.rank:
        return direct
    if isinstance(solver, StochasticGradientDescent):
        return _stochastic(observations, solver, direct)
    assert isinstance(solver, GradientDescent)
    return by_descent(direct, solver)


def by_descent(direct: Estimate, solver: GradientDescent) -> Estimate:
    design = direct.design
    return _descended(
        direct, *descend(solver, direct.moments, design.layout, direct.solution, direct.tally.n, design.names)
    )


def too_few_rows(columns: int, n: float) -> str:
    return (
        f"There are more columns ({columns:,}) than rows ({n:,.0f}), so the rows cannot determine them all. "
        "Use fewer terms, or a penalty: Ridge() or Lasso(), --ridge auto or --lasso auto."
    )


def passes_over(observations: Observations) -> Passes:
    return lambda function, merge: observations.reduce(lambda chunk: function(chunk.block), merge, precise=True)


def derived_fit(
    observations: Observations,
    derive: Callable[[Chunk], Block],
    layout: Layout,
    tally: Tally,
    moments: Moments,
) -> Solved:
    """Least squares on blocks made from the observations' own. `moments` are theirs, in float64."""

    def passes(function: Callable[[Block], Any], merge: Callable[[Any, Any], Any]) -> Any:
        return observations.reduce(lambda chunk: function(derive(chunk)), merge, precise=True, most_rows=2**14)

    return least_squares(passes, layout, moments, tally, PROMISE, lambda slot: "a derived column")


def slot_label(design: Design, slot: int) -> str:
    names = dict(zip(design.layout.columns.tolist(), design.names))
    return design.response if slot == design.layout.target else names.get(slot, "a term")


def _estimate(observations: Observations, tally: Tally, solved: Solved) -> Estimate:
    recipe, source = observations.recipe, observations.source
    notes = tuple(source.notes)
    return Estimate(
        recipe.design,
        recipe.selection.weights,
        tally,
        solved.moments,
        solved.solution,
        notes,
        source.options,
        source.paths,
        solved.error,
        recipe.selection.required,
    )


def _descended(direct: Estimate, reached: Solution, descent: Descent) -> Estimate:
    """The estimates that descent reached, with the curvature that the direct solver found."""
    solution = direct.solution._replace(centred=reached.centred, estimates=reached.estimates, rss=reached.rss)
    return direct._replace(solution=solution, descent=descent)


def _stochastic(observations: Observations, solver: StochasticGradientDescent, direct: Estimate | None) -> Estimate:
    design = observations.recipe.design
    # A sparse matrix in memory is one block, so that nothing is copied and the shuffle covers every row.
    whole = isinstance(observations.source, MemorySource) and design.layout.dense == 2
    chunks = list(observations.chunks(2**62)) if whole else None
    if direct:
        tally = direct.tally
    else:
        tally = merge_in_order((chunk.tally for chunk in chunks or observations.chunks()), Tally.merge)
        observations.counted(tally)
    held = [chunk.block.kept() for chunk in chunks or ()]

    def blocks() -> Iterable[Block]:
        return held or (chunk.block.kept() for chunk in observations.chunks())

    rows = Rows(blocks, design.layout)
    reached, descent = descend_stochastically(
        solver, rows, design.layout, tally.n, lambda: design.names, direct and direct.solution
    )
    if direct:
        return _descended(direct, reached, descent)
    return _estimate(observations, tally, Solved(rows.moments, reached, 0.0))._replace(descent=descent)


def _penalised(observations: Observations, penalty: Penalty, positive: bool) -> Estimate:
    design, passes = observations.recipe.design, passes_over(observations)
    check_range = partial(require_range, passes, label=partial(slot_label, design))
    if penalty.alpha is None:
        folded = fold_by(observations.numbered(), seeded_folds(ALPHA_FOLDS, 0))
        check_range(merge_in_order(folded.moments, Moments.merge))
        (moments, chosen), tally = choose_alpha(penalty, folded, design.layout), folded.tally
    else:
        (moments, tally), chosen = observations.first_fold(), described(penalty, penalty.alpha)
        check_range(moments)
    moments, solution, chosen = penalised(chosen._replace(positive=positive), moments, design.layout, tally.n, passes)
    return _estimate(observations, tally, Solved(moments, solution, 0.0))._replace(penalised=chosen)
