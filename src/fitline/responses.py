"""Fitting many responses to the same predictors."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from .estimate import Estimate, Fit, JointFit
from .formula import Design
from .rows.observations import Observations
from .rows.recipe import Recipe, slots_for_responses
from .rows.responses import Members, designs_by_pattern, sums_by_pattern
from .rows.summed import summed
from .sources import Request, Source
from .sources.parsing.settling import reading_notes
from .specification import Specification


@dataclass(frozen=True)
class JointEstimate:
    """The fits of some responses to the same rows. Each one's own `Estimate` is made only when it is asked for."""

    members: Members
    design: Design  # with a target for each member
    first: Estimate  # the first member's, but with the tally and notes of them all
    fit: JointFit | None = None  # None if there is just the one

    @property
    def coefficients(self) -> np.ndarray:
        """(members, coefficients)"""
        return self.fit.solutions.estimates if self.fit else self.first.solution.estimates[None]

    def estimate(self, index: int) -> Estimate:
        if self.fit is None:
            return self.first
        design = self.design.for_responses([index])
        return replace(self.first, design=design, fit=_own_fit(self.fit, index))


def fit_jointly(specification: Specification, source: Source) -> list[JointEstimate]:
    """One pass serves every response, if the estimator fits from moments. Robust errors take one more for each."""
    estimator, selection = specification.estimator, specification.selection
    designs = designs_by_pattern(specification.template, source, selection, estimator.most_columns)
    found, fits, from_moments = [], [], {}
    for members, design in designs.items():
        observations = Observations(source, Recipe(design, selection))
        prefers_rows = estimator.fits_from_moments and estimator.prefers_rows(observations)
        if estimator.fits_from_moments and not prefers_rows:
            from_moments[members] = design
        elif prefers_rows and (len(members) == 1 or not observations.tally.incomplete):  # so they all use the same rows
            fits.append((members, observations, estimator.fit_rows(observations)))
        else:
            for index, member in enumerate(members):
                own = Observations(source, Recipe(design.for_responses([index]), selection))
                found.append(JointEstimate((member,), own.design, specification.fit(own)))
    for members, observations, sums in sums_by_pattern(from_moments, source, selection) if from_moments else ():
        fits.append((members, observations, estimator.fit_moments(summed(observations, sums.moments))))

    for members, observations, fit in fits:
        if specification.errors is None:
            first = _estimate(specification, observations, fit, 0)
            found.append(JointEstimate(members, observations.design, first, fit))
        else:
            for index, member in enumerate(members):
                estimate = _estimate(specification, observations, fit, index)
                found.append(JointEstimate((member,), estimate.design, estimate))
    return found


def in_order(joint_estimates: list[JointEstimate]) -> list[Estimate]:
    """Each response's estimate."""
    by_position = {
        member: joint.estimate(index) for joint in joint_estimates for index, member in enumerate(joint.members)
    }
    return [by_position[position] for position in sorted(by_position)]


def without_other_responses(estimate: Estimate, source: Source) -> Estimate:
    """Without what its tally and its notes say of the columns that only the other responses use."""
    selection = estimate.selection
    request = estimate.design.request(response=True, values=selection.value_columns, labels=selection.label_columns)
    own = {*request.values, *request.labels, *selection.timeline.in_data(request.values), *selection.timeline.columns}
    others = [name for name in source.readings if name not in own]
    missing = Counter({name: count for name, count in estimate.tally.missing.items() if name not in others})
    notes = estimate.notes
    if notes:
        of_others = reading_notes(source.readings, Request(others))
        notes = tuple(note for note in notes if note not in of_others)
    return replace(estimate, tally=estimate.tally._replace(missing=missing), notes=notes)


def _estimate(specification: Specification, observations: Observations, fit: JointFit, index: int) -> Estimate:
    recipe = observations.recipe._replace(design=observations.design.for_responses([index]))
    return specification.estimate(replace(observations, recipe=recipe), _own_fit(fit, index))


def _own_fit(joint: JointFit, index: int) -> Fit:
    """With no slots for the other responses."""
    fit = joint.for_target(index)
    slots = slots_for_responses(len(fit.moments.shift), [index], of=len(joint.solutions.rss))
    solution = fit.solution._replace(shift=fit.solution.shift[slots])
    return fit._replace(moments=fit.moments.select(slots), solution=solution)
