"""What a function of a formula must do, and what it may."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Protocol, Self, TypeAlias

import numpy as np

from ...errors import FitlineError
from ...extended import Numbers
from ...sources import Categories
from ..syntax import Node

if TYPE_CHECKING:
    from ..derivatives import Differentiator
    from ..expressions import Evaluator

# What a call has learnt from the rows: some numbers from each pass. They are saved with the model.
Constants: TypeAlias = Sequence[Sequence[float]]


class Mergeable(Protocol):
    def merge(self, other: Self) -> Self: ...


class Transform:
    """A function of a formula. Only `columns` is required, and every default is the cautious one."""

    usage = "one column or expression"  # what it accepts
    stands_alone = False  # whether it is a predictor by itself, and cannot go inside arithmetic
    categorical = False  # whether, as a predictor, it gives `categories` in place of `columns`
    has_numbers = False  # whether a categorical one gives `columns` too, for arithmetic
    is_step = False  # whether it is level between jumps
    takes_category = False  # whether its argument may be one that stands alone
    takes_learners = True  # whether its argument may have constants that come from the rows
    has_own_gaps = False  # whether it has `needs` or `undefined`
    hides_days = False  # whether a date inside it has no coefficient that is a change per day
    counts_as_data = False  # whether its float64 result is taken as exact, as a column that was read is
    keeps_precision = False  # whether an argument in extended precision gives a result in it
    passes_faults_on = False  # whether a NaN or infinite argument is sure to give such a result
    # Whether its constants only recombine its columns with a column of ones, and so cannot change their span.
    only_recombines = False

    @property
    def gives_text(self) -> bool:
        """Whether, inside an expression, it is like a column of text."""
        return self.categorical and not self.has_numbers

    def for_call(self, call: Node) -> Transform:
        """The transform that these arguments make of it. They have not been checked yet."""
        return self

    def accepts(self, call: Node) -> bool:
        """Whether the arguments after the first are right."""
        return len(call.parts) == 1

    def operands(self, call: Node) -> Sequence[Node]:
        """The arguments that are expressions. The others are settings, which `accepts` checks."""
        return call.parts[:1]

    def refusal(self, call: Node) -> str:
        """For a call that it does not accept. Leaving an argument out may change the meaning, so none is advised."""
        return f"{call.value} does not take these arguments. It takes only {self.usage}."

    def names(self, call: Node) -> list[str]:
        """One for each column."""
        return [call.text]

    def columns(self, call: Node, evaluator: Evaluator) -> list[Numbers]:
        raise NotImplementedError

    def needs(self, call: Node, evaluator: Evaluator) -> list[tuple[Node, np.ndarray | None]]:
        """The operands whose gaps leave it with no value, each with the rows on which they do. None is all."""
        return [(operand, None) for operand in self.operands(call)]

    def undefined(self, call: Node, evaluator: Evaluator) -> np.ndarray | None:
        """Which rows have all that it needs, and still no value. They count as missing."""
        return None

    def derivatives(self, call: Node, slopes: Differentiator) -> list[Numbers]:
        """Of its `columns`, for slopes."""
        raise FitlineError(f"There are no slopes through {call.text}. Compare the means at two values instead.")

    # A transform whose constants come from the rows has these.

    def passes(self, call: Node) -> int:
        """How many passes over the rows it takes to learn them, at least."""
        return 0

    def is_learnt(self, call: Node, constants: Constants) -> bool:
        return len(constants) >= self.passes(call)

    def summarise(self, call: Node, evaluator: Evaluator, frequencies: np.ndarray | None) -> Mergeable:
        """What one batch gives to the next pass. As in R, precision weights play no part."""
        raise NotImplementedError

    def learn(self, call: Node, summary: Mergeable, earlier: Constants) -> Constants:
        """All that is known after that pass, from the summary of all the rows."""
        raise NotImplementedError

    def notes(self, call: Node, constants: Constants, in_words: Callable[[float], str]) -> list[str]:
        """For the summary. `in_words` shows a value of its argument."""
        return []

    # A categorical one has these.

    def categories(self, call: Node, evaluator: Evaluator) -> Categories:
        raise NotImplementedError

    def label_column(self, call: Node) -> str | None:
        """The column whose values it takes as labels, just as they are written."""
        return None

    def order(self, call: Node) -> Sequence[str]:
        """Of its levels, unless they are to be sorted."""
        return ()

    def baseline(self, call: Node) -> str | None:
        """The level that the others are compared with, if the call names one."""
        return None


def arguments(call: Node, *names: str) -> dict[str, Node] | None:
    """A call's arguments after the first, by name or else in the order of `names`. None if they do not fit those."""
    named = {part.value: part.parts[0] for part in call.parts[1:] if part.kind == "keyword"}
    unnamed = [part for part in call.parts[1:] if part.kind != "keyword"]
    found = named | dict(zip((name for name in names if name not in named), unnamed))
    return found if len(found) == len(call.parts) - 1 and found.keys() <= set(names) else None
