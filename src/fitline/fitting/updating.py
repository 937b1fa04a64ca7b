"""Adding rows to a fit through its moments."""

import numpy as np

from ..errors import DataError, OptionError
from ..estimate import Estimate
from ..extended import ALL_SLICES, Numbers, extend
from ..formula import Design
from ..formula.learning import draft_for_more_rows
from ..moments import Moments, moments_of
from ..solvers.direct import solve
from ..solvers.solution import Problem, Solution, origins
from .fit import passes_over, slot_label
from .learning import learn_designs
from .observations import Observations, merge_folds
from .penalties import penalised
from .precision import PROMISE, require_range, residual_sum, with_rss, worst_error


def require_updatable(estimate: Estimate) -> None:
    if estimate.robust:
        cause = f"Robust errors ({estimate.robust.label}) need every row's new residual"
    elif estimate.penalised and estimate.penalised.path is not None:
        cause = "An alpha chosen by cross-validation needs every row's fold"
    elif estimate.descent:
        cause = f"A fit by {estimate.descent.method} records one descent on one set of rows"
    else:
        return
    raise OptionError(f"{cause}, so this model cannot be updated. Fit all the rows together.")


def update(estimate: Estimate, observations: Observations) -> Estimate:
    (wider,) = learn_designs([draft_for_more_rows(estimate.design)], observations.source, observations.recipe.selection)
    observations = Observations(observations.source, observations.recipe._replace(design=wider))
    design, passes = observations.recipe.design, passes_over(observations)
    layout, kept = design.layout, _widened(estimate.moments, estimate.design, design)
    added, tally = observations.source.reduce(observations.recipe.fold, merge_folds, design.batch_rows)
    if added.weight:
        require_range(passes, added, lambda slot: slot_label(design, slot))
    tally = estimate.tally.merge(tally)
    notes = tuple(dict.fromkeys([*estimate.notes, *observations.source.notes]))
    updated = estimate._replace(
        design=design, tally=tally, notes=notes, inputs=[*estimate.inputs, *observations.source.paths], error=0.0
    )
    if not kept.precise and not estimate.penalised:
        solution = solve(Problem.of(moments := kept.merge(added), layout))
        if solution and worst_error(solution, tally.n) <= PROMISE:
            return updated._replace(moments=moments, solution=solution)
    kept = kept.extended()
    moments = kept.merge(added := passes(lambda block: moments_of(block, ALL_SLICES), Moments.merge))
    if estimate.penalised:
        moments, solution, chosen = penalised(estimate.penalised, moments, layout, tally.n)
        return updated._replace(moments=moments, solution=solution, penalised=chosen)
    # Within this, the old moments cannot tell a dependence from none.
    blur = 8 * np.sqrt(kept.roundoff * Problem.of(kept, layout).bulk[:-1])
    solution = solve(problem := Problem.of(moments, layout), blur=blur)
    assert solution
    if (error := worst_error(solution, tally.n)) > PROMISE and estimate.moments.precise:
        rss = (
            estimate.solution.rss + _lost_fit(estimate, kept, design, solution) + residual_sum(passes, layout, solution)
        )
        solution, error = with_rss(problem, solution, rss, tally.n)
    if error > max(PROMISE, 10 * estimate.error) or not _dependencies_hold(added, problem, solution):
        raise DataError(
            "With these rows the design needs more precision than the model kept, so an update could not vouch for "
            "10 digits. Fit all the rows together."
        )
    return updated._replace(moments=moments, solution=solution, error=error if error > PROMISE else 0.0)


def _dependencies_hold(added: Moments, merged: Problem, solution: Solution) -> bool:
    """The old fit resolved its own rows, so a dependence within their blur is exact there. The new rows must agree."""
    if solution.dependencies is None or not added.weight:
        return True
    problem, directions = Problem.of(added.about(merged.shift), merged.layout), solution.dependencies
    remains = np.ones(len(directions)) @ (directions * (problem.gram[:-1, :-1] @ directions))
    typical = merged.bulk[:-1] / merged.weight + origins(merged.layout, merged.shift) ** 2
    sizes = np.sqrt(problem.bulk[:-1] + added.weight * typical) @ np.abs(directions.high)
    return bool((remains.high <= (1e-13 * sizes) ** 2).all())


def _widened(moments: Moments, old: Design, new: Design) -> Moments:
    if new.layout.sparse > old.layout.sparse:
        return moments.widened(old.sparse_places(new), new.layout.sparse)
    return moments


def _lost_fit(estimate: Estimate, kept: Moments, design: Design, solution: Solution) -> float:
    """How much the old rows' residual sum grows at the new estimates: the squared change in their fitted values."""
    old, layout = estimate.design, design.layout
    slots = np.arange(old.layout.slots)
    slots[layout.dense :] = layout.dense + old.sparse_places(design)

    def line(placed: Numbers, shift: np.ndarray) -> Numbers:
        """Fitted values as a vector by slot, about the kept moments' shift."""
        placed[0] = placed[0] + (extend(kept.shift) - shift) @ placed[: len(shift)] + shift[-1]
        return placed

    before = extend(np.zeros(layout.slots))
    before[slots[old.layout.columns]] = estimate.solution.centred
    change = line(layout.by_slot(extend(solution.centred)), solution.shift) - line(before, estimate.solution.shift)
    return max(float(change @ (kept.gram(np.arange(layout.slots)) @ change)), 0.0)
