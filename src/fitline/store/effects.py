"""Absorbed effects as the contents of a saved model, and back."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..effects.factors import Factor
from ..effects.fitted import Effects
from ..rows.keys import Keys
from ..sources.columns import holds_long_integers
from .values import array, encoded


def effects_fields(effects: Effects) -> dict[str, Any]:
    effects = effects.without_spare_levels()
    return {
        "shift": encoded(effects.shift),
        "rank": effects.rank,
        "has_exact_rank": effects.has_exact_rank,
        "components": effects.components,
        "factors": [
            {
                "labels": list(map(_labels_field, factor.keys)),
                "cells": encoded(factor.cells),
                "values": encoded(effects.values[index]),
                "weights": encoded(effects.weights[index]),
                "of_identities": encoded(effects.of_identities[index]),
                "null_vector": effects.null_vector and encoded(effects.null_vector[index]),
            }
            for index, factor in enumerate(effects.factors)
        ],
    }


def effects_from(saved: dict[str, Any], absorbed: Sequence[Sequence[str]], slots: int, aliased: int) -> Effects:
    factors = []
    for columns, fields in zip(absorbed, saved["factors"], strict=True):
        keys = [Keys(name, _labels(labels)) for name, labels in zip(columns, fields["labels"], strict=True)]
        factors.append(Factor(keys, array(fields["cells"], None).astype(np.int64) if fields["cells"] else None))

    def by_level(name: str, *shape: int) -> list[np.ndarray]:
        return [array(fields[name], len(factor), *shape) for factor, fields in zip(factors, saved["factors"])]

    return Effects(
        factors=factors,
        shift=array(saved["shift"], slots),
        values=by_level("values"),
        weights=by_level("weights"),
        of_identities=by_level("of_identities", aliased),
        null_vector=by_level("null_vector") if saved["factors"][0]["null_vector"] else None,
        rank=int(saved["rank"]),
        has_exact_rank=bool(saved["has_exact_rank"]),
        components=saved["components"] and int(saved["components"]),
    )


def _labels_field(keys: Keys) -> Any:
    """Whole numbers as an array, which is far smaller. Any others are named as levels are."""
    is_whole = keys.labels.dtype.kind in "iu" and not holds_long_integers(keys.labels)
    return encoded(keys.labels) if is_whole else keys.texts()


def _labels(field: Any) -> np.ndarray:
    return np.array(list(map(str, field)), object) if isinstance(field, list) else array(field, None).astype(np.int64)
