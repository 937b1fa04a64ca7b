"""Can the predictors' effects be told apart?"""

import math
from collections.abc import Sequence

from ..advice import spelt
from ..display import listing
from ..estimate import Estimate
from ..formula import Term
from ..inference.aliasing import Aliasing
from ..inference.anova import log_inflation
from .finding import WARNING, Finding, judged, skipped

NAME = "collinearity"
_MOST_INFLATION = 10


def finding(estimate: Estimate) -> Finding:
    aliasing = Aliasing(estimate)
    if aliased := [which for which in range(len(aliasing.positions)) if not aliasing.baseline_term(which)]:
        return Finding(
            NAME,
            WARNING,
            verdict="Some terms are exact combinations of others, and have no estimate.",
            evidence=f"In every row, {listing(map(aliasing.identity, aliased[:3]))}.",
            advice="removing them.",
        )
    if len(aliasing.positions):
        return skipped(NAME, "a baseline that the formula names has no estimate")
    families = _families(estimate.design.terms)
    if len(families) < 2:
        return skipped(NAME, "there are no separate predictors to compare")
    if not estimate.has_constant:
        return skipped(NAME, "the model has no intercept")

    inflations = {}  # per column, so that a category compares with a number
    for family in families:
        positions = [position for term in family for position in term.positions]
        label = " + ".join(term.label for term in family)
        inflations[label] = math.exp(log_inflation(estimate, positions) / len(positions))
    worst_first = sorted(inflations, key=inflations.__getitem__, reverse=True)
    high = [label for label in worst_first if inflations[label] > _MOST_INFLATION]
    shown = listing(f"{inflations[label]:.3g} for {label}" for label in high or worst_first[:1])
    return judged(
        NAME,
        warns=bool(high),
        bad=(
            "Some predictors nearly repeat others, so their separate coefficients are uncertain. "
            "Predictions are not harmed."
        ),
        good="The predictors are distinct enough to tell their effects apart.",
        evidence=f"The largest variance inflation is {shown}; above {_MOST_INFLATION} is high.",
        advice=f"dropping or combining one of them, or {spelt(python='penalty=Ridge()', command='--ridge auto')}.",
        variance_inflation=inflations,
    )


def _families(terms: Sequence[Term]) -> list[tuple[Term, ...]]:
    """Terms that share a column, such as x and x², are judged as one: how alike they are depends on where 0 is."""
    family_of: dict[str, tuple[Term, ...]] = {}  # by column
    for term in terms:
        if term.positions:
            relatives = {other for name in term.columns for other in family_of.get(name, ())}
            family = tuple(sorted([*relatives, term], key=lambda member: member.positions.start))
            family_of |= {name: family for member in family for name in member.columns}
    return list(dict.fromkeys(family_of.values()))
