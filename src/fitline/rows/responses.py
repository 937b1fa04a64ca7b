"""Passes that serve many responses at once.

Responses whose missing values fall on the same rows share those rows' design and moments. Which ones do is not known
beforehand, so each batch is summarised for each of its own patterns of gaps, and a merge keeps together only the
responses that were together on both sides.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, NamedTuple, TypeAlias, TypeVar

from ..formula import Design
from ..formula.learning import Draft, Template, first_draft
from ..sources import Batch, Source
from .learning import LEARNING_ROWS, Seen, look
from .observations import Observations, reduce_batches
from .recipe import Recipe, Sums
from .selection import RowSelection
from .tally import require_rows

Members: TypeAlias = tuple[int, ...]  # some responses, by their positions among all
Summary = TypeVar("Summary", Seen, Sums)
Plan = TypeVar("Plan", Draft, Design)
Key = TypeVar("Key")

# Moments hold the products of the responses with one another, which no fit needs. Sets of about this many keep those
# few, and still share the predictors' products well.
_SET_SIZE = 48


@dataclass(frozen=True)
class ByPattern(Generic[Summary]):
    """A summary of the rows for each set of responses that have the same gaps."""

    summaries: dict[Members, Summary]

    def merge(self, other: ByPattern[Summary]) -> ByPattern[Summary]:
        others_set = {response: members for members in other.summaries for response in members}
        merged = {}
        for members in self.summaries:
            for other_members, in_both in _grouped(members, others_set.__getitem__).items():
                merged[in_both] = self._only(in_both, of=members).merge(other._only(in_both, of=other_members))
        return ByPattern(merged)

    def _only(self, some: Members, of: Members) -> Summary:
        """One set's summary, for just some of its members."""
        return self.summaries[of].for_responses(_within(of, some), of=len(of))


class ResponseSet(NamedTuple):
    """Responses that have the same rows."""

    members: Members
    observations: Observations  # with a target for each member
    sums: Sums


def designs_by_pattern(
    template: Template, source: Source, selection: RowSelection, most_columns: int
) -> dict[Members, Design]:
    """For sets of the responses, the design that each would have by itself. It takes the passes that one would."""
    whole = first_draft(template, source.readings, most_columns)
    plans: dict[Members, Draft | Design] = {}
    for members in _first_sets(whole):
        plan = whole.for_responses(members)
        plans[members] = plan.or_design() if isinstance(plan, Draft) else plan
    while drafts := {members: plan for members, plan in plans.items() if isinstance(plan, Draft)}:
        plans = {members: plan for members, plan in plans.items() if members not in drafts}
        for members, draft, (summary, tally) in _one_pass(source, drafts, partial(look, selection), LEARNING_ROWS):
            require_rows(tally, source)
            plans[members] = draft.after(summary, tally.rows, source)
    return {members: plan for members, plan in plans.items() if isinstance(plan, Design)}


def sums_by_pattern(designs: dict[Members, Design], source: Source, selection: RowSelection) -> list[ResponseSet]:
    """One pass. A set is split if its responses turn out to have different gaps."""
    most_rows, found = min(design.batch_rows for design in designs.values()), []
    for members, design, sums in _one_pass(source, designs, partial(_sums, selection), most_rows):
        observations = Observations(source, Recipe(design, selection))
        observations.record(sums.tally)
        found.append(ResponseSet(members, observations, sums))
    return found


def _first_sets(plan: Draft | Design) -> list[Members]:
    """A response with constants of its own to learn stays by itself."""
    alone = plan.responses_that_learn
    others = sorted(set(range(len(plan.responses))).difference(alone))
    size = max(_SET_SIZE, len(plan.terms))
    return [*((each,) for each in alone), *(tuple(others[at : at + size]) for at in range(0, len(others), size))]


def _one_pass(
    source: Source, plans: dict[Members, Plan], summarise: Callable[[Plan, Batch], Summary], most_rows: int
) -> list[tuple[Members, Plan, Summary]]:
    on_batch = partial(_by_pattern, plans, summarise)
    first_set = {response: members for members in plans for response in members}
    found = []
    for members, summary in reduce_batches(source, on_batch, ByPattern.merge, most_rows).summaries.items():
        before = first_set[members[0]]
        found.append((members, _narrowed(plans[before], _within(before, members)), summary))
    return found


def _by_pattern(
    plans: dict[Members, Plan], summarise: Callable[[Plan, Batch], Summary], batch: Batch
) -> ByPattern[Summary]:
    summaries = {}
    for members, plan in plans.items():
        for positions in _same_gaps(plan, batch):
            its_members = tuple(members[position] for position in positions)
            summaries[its_members] = summarise(_narrowed(plan, positions), batch)
    return ByPattern(summaries)


def _sums(selection: RowSelection, design: Design, batch: Batch) -> Sums:
    return Recipe(design, selection).sums(batch)


def _same_gaps(plan: Draft | Design, batch: Batch) -> list[Members]:
    """The positions of the plan's responses, in sets that lack the same rows of the batch."""
    everyone, gaps = tuple(range(len(plan.responses))), plan.response_gaps(batch)
    if not gaps:
        return [everyone]
    return list(_grouped(everyone, lambda position: gaps[position].tobytes() if position in gaps else b"").values())


def _narrowed(plan: Plan, positions: Members) -> Plan:
    return plan if len(positions) == len(plan.responses) else plan.for_responses(positions)


def _grouped(members: Members, key: Callable[[int], Key]) -> dict[Key, Members]:
    groups: dict[Key, list[int]] = {}
    for member in members:
        groups.setdefault(key(member), []).append(member)
    return {each: tuple(group) for each, group in groups.items()}


def _within(members: Members, some: Sequence[int]) -> Members:
    """The positions of some of the members."""
    position_of = {member: position for position, member in enumerate(members)}
    return tuple(position_of[member] for member in some)
