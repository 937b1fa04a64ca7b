"""Can the predictors' effects be told apart?"""

import math

import numpy as np

from ..display import listing
from ..estimate import Estimate
from ..formula import Term
from ..inference.anova import log_inflation
from ..inference.prediction import dependency
from .finding import WARNING, Finding, judged, skipped

NAME = "collinearity"
_MOST_INFLATION = 10


def finding(estimate: Estimate) -> Finding:
    if count := int(np.count_nonzero(estimate.solution.aliased)):
        evidence = f"In every row, {listing(dependency(estimate, which) for which in range(min(count, 3)))}."
        return Finding(
            NAME,
            WARNING,
            "Some terms are exact combinations of others, and have no estimate.",
            evidence,
            "removing them.",
        )
    families = _families(list(estimate.design.terms))
    if not estimate.design.layout.intercept or len(families) < 2:
        return skipped(
            NAME, "there are no separate predictors to compare" if len(families) < 2 else "the model has no intercept"
        )
    inflations = {}
    for family in families:
        positions = [position for term in family for position in term.positions]
        inflations[" + ".join(term.label for term in family)] = math.exp(
            log_inflation(estimate, positions) / len(positions)
        )
    worst = sorted(inflations, key=inflations.__getitem__, reverse=True)
    shown = [label for label in worst if inflations[label] > _MOST_INFLATION] or worst[:1]
    return judged(
        NAME,
        inflations[worst[0]] > _MOST_INFLATION,
        (
            "Some predictors nearly repeat others, so their separate coefficients are uncertain. "
            "Predictions are not harmed."
        ),
        "The predictors are distinct enough to tell their effects apart.",
        (
            "The largest variance inflation is "
            f"{listing(f'{inflations[label]:.3g} for {label}' for label in shown)}; above {_MOST_INFLATION} is high."
        ),
        "dropping or combining one of them, or --ridge auto.",
        variance_inflation=inflations,
    )


def _families(terms: list[Term]) -> list[list[Term]]:
    """Terms that share a column, such as x and x², are judged as one: how alike they are depends on where 0 is."""
    family_of: dict[str, list[Term]] = {}
    for term in filter(lambda term: term.positions, terms):
        related = {id(family): family for name in term.columns if (family := family_of.get(name))}
        merged = sorted(
            [*(other for family in related.values() for other in family), term], key=lambda each: each.positions.start
        )
        family_of |= {name: merged for member in merged for name in member.columns}
    return list({id(family): family for family in family_of.values()}.values())
