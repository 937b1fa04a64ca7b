"""What a column does when it enters through a square, a spline or an interaction, for the report."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ..display import listing, quote
from ..errors import FitlineError
from ..estimate import Estimate
from ..inference.distributions import t_critical
from ..inference.projection import Projection
from ..inference.quantities import Quantities
from ..marginal.curves import Axes, Curves, typical_values
from ..marginal.settings import Variable
from .curves import curve_chart, samples_for
from .drawing import AnyChart
from .meanings import Meanings
from .strength import strengths

_MOST_COLUMNS = 4
_MOST_GROUPS = 6


class JointEffect(NamedTuple):
    strength: float
    sentences: list[str]
    chart: AnyChart | None  # None if the picture of the fit shows the same, or the data determine none of it


def joint_effects(projection: Projection, data: Any, meanings: Meanings) -> list[JointEffect]:
    """For the strongest columns of the terms that cannot be read alone."""
    estimate, found = projection.estimate, []
    pictures = list(_pictures(estimate, meanings))
    samples = samples_for(projection, data, [axes for axes, _ in pictures]) if pictures else []
    for (axes, strength), sample in zip(pictures, samples):
        with suppress(FitlineError):  # as when log(x - z) has no value for some rows, once x is set
            curves = Curves.of(estimate, data, axes, sample)
            is_drawn = not (estimate.design.sole_predictor or np.isnan(curves.means).all())
            chart = curve_chart(estimate, curves, sample) if is_drawn else None
            found.append(JointEffect(strength, list(_sentences(estimate, curves, meanings)), chart))
    return found


def _pictures(estimate: Estimate, meanings: Meanings) -> Iterator[tuple[Axes, float]]:
    """Numbers come first, each parted by the column that it interacts with most strongly, unless that was drawn."""
    if not meanings.joint:
        return
    by_coefficient, variables = strengths(estimate), Variable.all_of(estimate).values()
    terms = sorted(meanings.joint, key=lambda term: -by_coefficient[term.positions].max(initial=0))
    in_term = {term: [each for each in variables if term.columns & set(each.carriers)] for term in terms}
    strongest = list({each.name: each for term in terms for each in in_term[term]}.values())[:_MOST_COLUMNS]
    drawn: set[str] = set()
    for along in sorted(strongest, key=lambda each: (each.is_category, -len(each.levels or ()))):
        own = [term for term in terms if along in in_term[term]]
        partners = (each for term in own for each in in_term[term] if each.name not in {along.name, *drawn})
        by = next((each.name for each in partners if len(each.levels or ()) <= _MOST_GROUPS), None)
        drawn.add(along.name)
        yield Axes.of(estimate, along.name, by), float(by_coefficient[own[0].positions].max(initial=0))


def _sentences(estimate: Estimate, curves: Curves, meanings: Meanings) -> Iterator[str]:
    along, by = curves.axes.along, curves.axes.by
    for curve, name in enumerate(curves.names[:_MOST_GROUPS]):
        if along.is_category:
            sentence = _of_levels(estimate, curves, curve, meanings)
        else:
            sentence = _of_number(estimate, curves, curve, meanings)
        if sentence and by:
            yield f"Where {by} is {name if curves.axes.by_number else quote(name)}, {sentence}"
        elif sentence:
            yield sentence[0].upper() + sentence[1:]


def _of_number(estimate: Estimate, curves: Curves, curve: int, meanings: Meanings) -> str:
    """From a low value to a middle one, and on to a high one."""
    stops = curves.places.searchsorted(typical_values(curves.row_places[~np.isnan(curves.row_places)]))
    if len(stops) < 2:
        stops = np.unique([0, len(curves.places) - 1])
    changes = _phrases(estimate, curves.changes(estimate, curve, stops[:-1], stops[1:]), meanings)
    if not changes or not all(changes):
        return ""
    first, *others = map(curves.place_text, stops)
    sentence = f"as {curves.axes.along.name} goes from {first} to {others[0]}, {meanings.subject} is {changes[0]}"
    if len(changes) > 1:
        sentence += f"; and from there to {others[1]}, {changes[1]}"
    return f"{sentence}, on average over the rows."


def _of_levels(estimate: Estimate, curves: Curves, curve: int, meanings: Meanings) -> str:
    """The highest and the lowest level, against the first that the data determine."""
    means = curves.means[curve]
    known = np.flatnonzero(~np.isnan(means))
    if len(known) < 2:
        return ""
    first, others = known[0], known[1:]
    ends = others[list(dict.fromkeys([means[others].argmax(), means[others].argmin()]))]
    names = [f" for {quote(level)}" for level in curves.places[ends]]
    levels = listing(
        _phrases(estimate, curves.changes(estimate, curve, np.full(len(ends), first), ends), meanings, names)
    )
    baseline = f"{curves.axes.along.name} {quote(curves.places[first])}"
    sentence = f"compared with {baseline}, {meanings.subject} is {levels}, on average over the rows."
    if len(known) < len(means):
        sentence += f" The data cannot determine it for {listing(map(quote, curves.places[np.isnan(means)]))}."
    return f"{sentence} The other levels lie between." if len(others) > 2 else sentence


def _phrases(estimate: Estimate, changes: Quantities, meanings: Meanings, names: Sequence[str] = ()) -> list[str]:
    """Empty for one that the data cannot determine. Any name goes before the interval."""
    phrases = []
    for index, change in enumerate(changes.values):
        phrase = "" if np.isnan(change) else meanings.change(change) + (names[index] if names else "")
        if estimate.covariance and changes.errors is not None and changes.errors[index] > 0:
            margin = changes.errors[index] * t_critical(0.95, estimate.covariance.df)
            phrase += meanings.interval(change - margin, change + margin)
        phrases.append(phrase)
    return phrases
