"""What the rest of fitline asks of a design, whether it came from a formula or from a matrix."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..advice import option, spelt
from ..block import Block, Layout
from ..errors import DataError
from ..limits import COLUMNS, WIDE_COLUMNS
from ..sources import Batch, File, Request, Source
from ..sources.timeline import NO_TIMELINE, Timeline
from .spellings import bare_categories
from .transforms import Logarithm

if TYPE_CHECKING:
    from .named import NamedDesign


class Term(NamedTuple):
    label: str
    positions: range  # of its coefficients
    factors: frozenset[str]
    columns: frozenset[str]  # of the data


class Step(NamedTuple):
    """A change in a predictor that a reader can picture."""

    phrase: str  # such as "area is 10% higher"
    size: float  # of the change in the term's column


class SolePredictor(NamedTuple):
    """The one number or date that a model is a curve in. A date's values are days."""

    label: str
    is_date: bool
    values: Callable[[Batch], np.ndarray]  # on each row
    batch_at: Callable[[np.ndarray], Batch]  # rows that have the given values


class SoleCategory(NamedTuple):
    """The one category that a model is of, when it has no other term."""

    label: str
    levels: Sequence[str]
    codes: Callable[[Batch, np.ndarray | None], np.ndarray]  # each row's level, given the rows that are kept


class LevelRows(NamedTuple):
    """How to list a term's coefficients under its name."""

    baseline: str | None  # if there is one to list first
    labels: Sequence[str]


class ResponseScale(NamedTuple):
    """What a response is, when it is not a plain column."""

    logarithm: Logarithm | None = None
    original: str = ""  # what it is the logarithm of


class Design(ABC):
    """The recipe for the design matrix: it names the coefficients, and makes a block of any batch."""

    layout: Layout
    responses: Sequence[str]  # their labels, in the order of the layout's targets
    responses_that_learn: Sequence[int] = ()  # as for a `Draft`; a design has learnt all that it will
    absorbed: Sequence[Sequence[str]] = ()  # the columns of each factor whose effects are absorbed
    offsets: Sequence[Term] = ()  # the known parts of each prediction. They have no positions
    fills = False  # whether a predictor's gaps are filled as a block is made, and so are not `missing`
    reads_tables = True  # if not, its data are arrays
    batch_rows: int  # how many rows to work on at a time
    # Whether a missing or infinite input is sure to make the block's sums non-finite, so that no scan need come first.
    shows_faults: bool

    @property
    def response(self) -> str:
        """The response's label, where there is just one."""
        (label,) = self.responses
        return label

    @property
    def target(self) -> str:
        """What the coefficients are fitted to, and R² is of: the response less any offsets."""
        return " - ".join([self.response, *(offset.label for offset in self.offsets)])

    @property
    @abstractmethod
    def text(self) -> str:
        """The formula."""

    @property
    @abstractmethod
    def names(self) -> tuple[str, ...]:
        """Of the coefficients."""

    @property
    @abstractmethod
    def terms(self) -> Sequence[Term]:
        """All but the intercept."""

    @abstractmethod
    def for_responses(self, positions: Sequence[int]) -> Design:
        """The design of only some of its responses."""

    # From data to blocks.

    @abstractmethod
    def request(self, *, response: bool, values: Sequence[str] = (), labels: Sequence[str] = ()) -> Request:
        """The columns to read from a table: its own, and the given `values` and `labels`."""

    @abstractmethod
    def open(
        self,
        data: Any,
        options: File,
        *,
        response: bool,
        values: Sequence[str] = (),
        labels: Sequence[str] = (),
        passes: Callable[[Batch], np.ndarray] | None = None,
        timeline: Timeline = NO_TIMELINE,
    ) -> Source:
        """More rows, given in the form that the fitted ones were and read in the same way. See `Request`."""

    def from_table(self, batch: Batch) -> Batch:
        """A batch that was read by `request`, in the form that `block` takes."""
        return batch

    @property
    def stored_columns(self) -> Sequence[str] | None:
        """The name of each slot after the ones, if each is a column of the data just as it is stored."""
        return None

    def stored_matrix(self, batch: Batch) -> Any:
        """The batch's predictors, if the data already hold them as one matrix."""
        return None

    @abstractmethod
    def missing(self, batch: Batch, response: bool) -> dict[str, np.ndarray]:
        """For each column that lacks values, the positions of the rows that do."""

    def incomplete(self, batch: Batch, response: bool) -> np.ndarray:
        """For each row, whether it is among those."""
        found = np.zeros(batch.size, bool)
        for rows in self.missing(batch, response).values():
            found[rows] = True
        return found

    @abstractmethod
    def response_gaps(self, batch: Batch) -> dict[int, np.ndarray]:
        """The same for each response, by its position."""

    @abstractmethod
    def block(
        self,
        batch: Batch,
        keep: np.ndarray | None,
        *,
        response: bool = True,
        precise: bool = False,
        checked: bool = True,
        skip_unseen: bool = False,
    ) -> Block:
        """The batch as numbers.

        Args:
            keep: the rows that matter. The others are not examined.
            response: whether to include the responses.
            precise: whether to compute columns in extended precision.
            checked: whether to refuse a value that is not finite.
            skip_unseen: whether a row with a new level is left out. Otherwise it is refused.
        """

    @abstractmethod
    def for_prediction(self, unneeded: np.ndarray | None = None, *, average_unseen: bool = False) -> Design:
        """The same design, asking less of new rows.

        Args:
            unneeded: true for each coefficient whose column may hold anything. Data that only those use are not read.
            average_unseen: whether a new level stands for the fitted rows' average level.
        """

    def filled(self, batch: Batch, keep: np.ndarray | None) -> Counter[str]:
        """How many gaps it fills in each column, among the rows kept."""
        return Counter()

    def without_indicators(self, columns: Iterable[str]) -> list[str]:
        """Those of the columns that it fills with their means, and has no term to mark the gaps of."""
        return []

    # As a formula of named columns, for setting one of them.

    @property
    @abstractmethod
    def as_formula(self) -> NamedDesign:
        """One with the same coefficients, after any intercept that absorbed effects stand in for."""

    def as_table(self, batch: Batch, labels: Sequence[str] = ()) -> Batch:
        """The batch as `as_formula` takes it. `labels` are the columns that it was asked to hold as labels."""
        return batch

    # What was learnt from the rows.

    @property
    def has_constants(self) -> bool:
        """Whether its columns depend on constants that other rows would have made different."""
        return False

    @property
    def span_depends_on_constants(self) -> bool:
        """Whether other constants would change the fitted values of least squares, and not only the estimates."""
        return False

    def baselines(self) -> dict[str, str]:
        """For each category that has one, the level that the others are compared with."""
        return {}

    def against_baselines(self, batch: Batch, keep: np.ndarray | None) -> Iterator[tuple[np.ndarray, list[int]]]:
        """For each category, the rows kept that are at its baseline, and the coefficients that need such a row."""
        return iter(())

    def marginal_hypothesis(self, term: int) -> np.ndarray:
        """The rows of L in Lβ = 0: that the term has no effect, on average over the other categories' levels."""
        positions = self.terms[term].positions
        return np.eye(len(positions), len(self.layout.columns), positions.start)

    def sparse_places(self, wider: Design) -> np.ndarray:
        """Where each sparse column stands in the same design with more levels."""
        return np.arange(self.layout.sparse)

    # For describing a fit.

    @property
    def has_dates(self) -> bool:
        return False

    @property
    def has_categories(self) -> bool:
        return False

    @property
    def response_scale(self) -> ResponseScale | None:
        """None if the response is a plain column."""
        return None

    @property
    def logarithm(self) -> Logarithm | None:
        """The logarithm that the response is, if it is one."""
        return self.response_scale.logarithm if self.response_scale else None

    @property
    @abstractmethod
    def sole_predictor(self) -> SolePredictor | None:
        """None unless the model is a curve in one number or date."""

    @property
    def sole_category(self) -> SoleCategory | None:
        return None

    def level_rows(self, term: int) -> LevelRows | None:
        """None unless the term's coefficients differ only in their levels."""
        return None

    def terms_wider_than(self, columns: int) -> list[Term]:
        return []

    def levels_of(self, term: Term) -> Sequence[str] | None:
        """The levels, baseline first, if the term is one category."""
        return None

    def scale_of(self, term: Term) -> ResponseScale | None:
        """As `response_scale`, for a term that is one numeric column."""
        return None

    def step_of(self, term: Term) -> Step:
        """For a term that is one numeric column."""
        return Step(f"{term.label} is 1 higher", 1.0)

    def notes(self) -> list[str]:
        return []


def require_width(columns: int, most: int, cause: str = "", category: str | None = None) -> None:
    """Refuse a design with more than `most` columns besides the intercept. `category` is a term that makes most."""
    if columns <= most + 1:
        return
    remedy = "Use fewer"
    if category:
        factor = bare_categories(category)
        remedy = f'Absorb its effects, which takes any number of levels: put it after a "|", as in y ~ x | {factor}'
    elif most == COLUMNS:
        solver = spelt(python="solver=StochasticGradientDescent()", command="--solver sgd")
        remedy += f", or a penalty, or {solver}, which takes {WIDE_COLUMNS:,}"
    raise DataError(f"The design has {columns:,} columns{cause}, and the limit is {most:,}. {remedy}.")


def new_level_remedy() -> str:
    return (
        f"To score it as the fitted rows' average level, pass {option('unseen', 'average')}; to leave such rows "
        f"without a prediction, {option('unseen', 'missing')}."
    )


def rows_per_batch(values_per_row: float, budget: int) -> int:
    """Enough rows that the work on a batch's square of moments stays small beside the work on its rows."""
    return int(max(min(budget / values_per_row, 2**20), 25 * values_per_row))
