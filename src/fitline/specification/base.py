"""A model before it has seen any rows, which can fit any of them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..advice import option
from ..errors import OptionError
from ..estimate import Estimate, Fit
from ..estimators.least_squares import LeastSquares
from ..estimators.protocol import Estimator
from ..formula import Design
from ..formula.learning import Draft, Template, first_draft
from ..inference.covariance import RobustErrors
from ..limits import FEW_COLUMNS
from ..rows.learning import learn_and_sum, learn_recipes
from ..rows.observations import Observations
from ..rows.selection import Predicate, RowSelection
from ..sources import MemorySource, Source

_EXAMPLES = {
    "solver": "GradientDescent() or StochasticGradientDescent()",
    "penalty": "Ridge(), Lasso() or ElasticNet()",
    "loss": "Quantile(0.5), Huber() or MM()",
}
DEFAULT_ESTIMATOR = LeastSquares()


class Specification(NamedTuple):
    """A model, before it has seen any rows."""

    template: Template
    selection: RowSelection
    estimator: Estimator
    errors: RobustErrors | None = None

    def observations(self, source: Source, subset: Predicate | None = None) -> Observations:
        """The source's rows, or a subset of them, under a design that is learnt from just those."""
        (observations,) = observations_for([self], source, subset)
        return observations

    def fit_to(self, source: Source) -> Estimate:
        """Rows that have to be read for each pass are summed as their levels are learnt."""
        draft = first_draft(self.template, source.readings, self.estimator.most_columns)
        is_read = not isinstance(source, MemorySource)
        # With many terms the moments may be larger than the rows, and not be wanted.
        is_summed = is_read and self.estimator.fits_from_moments and len(draft.terms) <= FEW_COLUMNS
        if is_summed and isinstance(draft, Draft) and draft.lacks_only_levels:
            return self.fit(learn_and_sum(draft, source, self.selection))
        (recipe,) = learn_recipes([draft], source, self.selection)
        return self.fit(Observations(source, recipe))

    def fit(self, observations: Observations) -> Estimate:
        return self.estimate(observations, self.estimator.fit(observations))

    def estimate(self, observations: Observations, fit: Fit) -> Estimate:
        """The estimator's fit to the observations, with its errors and its origins."""
        source = observations.source
        estimate = Estimate(
            estimator=self.estimator,
            design=observations.design,
            selection=self.selection,
            tally=observations.tally,
            fit=fit if fit.rows is None else fit._replace(rows=None),
            notes=tuple(source.notes),
            options=source.options,
            inputs=source.paths,
        )
        return self.estimator.with_errors(estimate, fit.rows or observations, self.errors)

    def fits_from_sums(self, design: Design) -> bool:
        """Whether a subset's fit is the solution of its normal equations, under this design of all the rows."""
        return self.estimator.fits_in_batches and self.errors is None and not design.has_constants


def observations_for(
    specifications: Sequence[Specification], source: Source, subset: Predicate | None = None
) -> list[Observations]:
    """For specifications that select the same rows. Their designs are learnt in shared passes."""
    selection = specifications[0].selection
    if subset:
        selection = selection.filtered(subset)
    drafts = [first_draft(each.template, source.readings, each.estimator.most_columns) for each in specifications]
    return [Observations(source, recipe) for recipe in learn_recipes(drafts, source, selection)]


def chosen_estimator(**by_keyword: Any) -> Estimator:
    """The estimator that one of `fit`'s keywords was given, or else least squares."""
    given = {keyword: value for keyword, value in by_keyword.items() if value is not None}
    for keyword, value in given.items():
        if not isinstance(value, Estimator) or value.keyword != keyword:
            raise OptionError(f"{keyword} must be {_EXAMPLES[keyword]}, not {value!r}.")
    if len(given) > 1:
        first, second, *_ = given
        raise OptionError(f"A {first} and a {second} are each a way of fitting. Leave one of them out.")
    return next(iter(given.values()), DEFAULT_ESTIMATOR)


def one_kind_of_weights(weights: Any, frequencies: Any) -> Any:
    if weights is not None and frequencies is not None:
        raise OptionError(
            f"Give {option('weights')} (each row's precision) or {option('frequencies')} (how often each row "
            "occurred), not both."
        )
    return frequencies if weights is None else weights
