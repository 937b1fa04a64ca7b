"""What is said of one model beside its coefficients. It goes by the estimator's protocol, so any estimator will do."""

from __future__ import annotations

from ...estimate import Estimate
from ...formula.filling import FILLING_CAUTION

LEAST_SQUARES = "least squares"


def method(estimate: Estimate) -> str:
    """Less what follows a comma, as absorbed effects do: they have rows of their own."""
    return estimate.estimator.method.partition(", with ")[0]


def absorbed(estimate: Estimate) -> list[str]:
    return [":".join(columns) for columns in estimate.design.absorbed]


def offsets(estimate: Estimate) -> list[str]:
    return [offset.label.removeprefix("offset(").removesuffix(")") for offset in estimate.design.offsets]


def instruments(estimate: Estimate) -> list[str]:
    return list(getattr(estimate.design, "instruments", ()))


def kind_of_errors(estimate: Estimate) -> str:
    """In a word or two."""
    covariance = estimate.covariance
    if covariance is None:
        return "none"
    if covariance.sandwich is None:
        return "classical"
    return "clustered" if covariance.sandwich.kind == "clustered" else covariance.sandwich.label.partition(",")[0]


def clusters(estimate: Estimate) -> str:
    """As in "firm (40) and year (12)", or nothing if the errors are not clustered."""
    sandwich = estimate.sandwich
    if sandwich is None or sandwich.kind != "clustered":
        return ""
    return sandwich.label.removeprefix("clustered by ").replace(" clusters)", ")")


def cautions(estimate: Estimate) -> list[str]:
    """The sentences without which the model's column would mislead."""
    found = [*estimate.warnings, *estimate.tally.spelling_notes()]
    title, sandwich = estimate.estimator.title(estimate), estimate.sandwich
    if not title.endswith(estimate.estimator.method):  # then it says more than the method does
        found.append(f"{title}.")
    if estimate.covariance is None:
        found.append(f"There are no standard errors: {estimate.estimator.limitation(estimate)}.")
    elif sandwich and sandwich.kind not in ("clustered", "heteroskedastic") and "," in sandwich.label:
        found.append(f"The standard errors are {sandwich.label}.")
    if estimate.tally.filled:
        found.append(FILLING_CAUTION)
    if estimate.statistics.r_squared is not None and estimate.design.offsets:
        found.append(f"R² is that of {estimate.design.target}.")
    if estimate.statistics.r_squared is not None and not estimate.has_constant:
        found.append("R² is uncentred, as there is no intercept.")
    return [*found, *estimate.notes]
