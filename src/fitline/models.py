"""The models of several responses, as users hold them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .display import LINE, printable, wrapped
from .model import Model
from .table import Names, Table, joined


class Models(Mapping[str, Model]):
    """A mapping from each response to its `Model`, as `fit_responses` gives it. Print it for all their summaries."""

    def __init__(self, responses: Sequence[str], models: Sequence[Model]) -> None:
        self._responses, self._index, self._models = responses, Names(responses, "response"), models

    def __getitem__(self, response: str) -> Model:
        return self._models[self._index.position(response)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._responses)

    def __len__(self) -> int:
        return len(self._responses)

    def __repr__(self) -> str:
        first_response = f"For {printable(self._responses[0])}: "  # whose own summary starts with its warning
        later = [
            line for note in self.coefficients().notes if not note.startswith(first_response) for line in wrapped(note)
        ]
        return f"\n\n{'-' * LINE}\n\n".join(filter(None, ["\n".join(later), *map(repr, self._models)]))

    def _repr_html_(self) -> str:
        return "<hr>".join(model._repr_html_() for model in self._models)

    def coefficients(self, level: float = 0.95) -> Table:
        """Each model's `coefficients(level)`, one after another, behind a `response` column."""
        parts, notes = [], []
        for response, model in self.items():
            table = model.coefficients(level)
            parts.append({"response": np.full(len(table), response, object)} | {name: table[name] for name in table})
            notes += [f"For {printable(response)}: {note}" for note in table.notes]
        return Table(joined(parts), notes)

    def to_dict(self) -> dict[str, dict[str, Any]]:
        """Each model's `to_dict()`, by response."""
        return {response: model.to_dict() for response, model in self.items()}
