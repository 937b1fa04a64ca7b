"""The saved model: versioned JSON that holds moments and coefficients, and no rows.

docs/saved-models.md describes it.
"""

from __future__ import annotations

import hashlib
import json
import os
from typing import Any

import numpy as np

from .. import limits
from ..advice import spelt
from ..display import quote
from ..errors import ModelFileError
from ..estimate import Estimate
from ..output import atomic
from .contents import contents_of, estimate_from
from .migrations import MIGRATIONS

FORMAT = "fitline-model"
VERSION = 2


def save(estimate: Estimate, path: Any) -> None:
    contents = contents_of(estimate)
    document = {"format": FORMAT, "version": VERSION, "checksum": _checksum(contents), "model": contents}
    text = json.dumps(document, indent=1)
    if len(text) > limits.MODEL_BYTES:
        raise ModelFileError(
            f"The model would take {len(text):,} bytes, and the limit is {limits.MODEL_BYTES:,}. Use fewer columns."
        )
    with atomic(path, estimate.inputs) as file:
        file.write(text.encode() + b"\n")


def load(path: Any) -> Estimate:
    text = _read(path)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise _damaged(path, f"it is not valid JSON ({error})") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        how = spelt(python="model.save(path)", command="fitline fit --save")
        raise ModelFileError(f"{quote(path)} is not a fitline model. Make one with {how}.")
    version = document.get("version")
    if not isinstance(version, int) or not 1 <= version <= VERSION:
        raise ModelFileError(
            f"{quote(path)} has format version {quote(version)}, and this fitline reads up to {VERSION}. "
            "Upgrade fitline."
        )
    try:
        contents = document["model"]
        if document["checksum"] != _checksum(contents):
            raise ValueError("its contents do not match its checksum")
        for older in range(version, VERSION):
            contents = MIGRATIONS[older](contents)
        with np.errstate(all="ignore"):
            return estimate_from(contents)
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise _damaged(path, f"it lacks {error}" if type(error) is KeyError else str(error)) from None


def _read(path: Any) -> bytes:
    try:
        with open(os.fspath(path), "rb") as file:
            if os.fstat(file.fileno()).st_size <= limits.MODEL_BYTES:
                text = file.read(limits.MODEL_BYTES + 1)  # a pipe has no size until it is read
                if len(text) <= limits.MODEL_BYTES:
                    return text
    except (OSError, TypeError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise ModelFileError(f"The model {quote(path)} cannot be opened: {reason}.") from None
    raise ModelFileError(f"{quote(path)} is larger than the limit of {limits.MODEL_BYTES:,} bytes for a model file.")


def _damaged(path: Any, reason: str) -> ModelFileError:
    return ModelFileError(
        f"{quote(path)} is damaged, or is not a fitline model: {reason[:300]}. Restore it, or fit and save it again."
    )


def _checksum(contents: Any) -> str:
    return hashlib.sha256(json.dumps(contents, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
