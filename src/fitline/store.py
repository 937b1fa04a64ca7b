"""The saved model: versioned JSON that holds moments and coefficients, and no rows.

docs/saved-models.md describes it.
"""

from __future__ import annotations

import base64
import hashlib
import json
import os
from collections import Counter
from typing import Any

import numpy as np

from . import limits
from .display import quote
from .errors import FitlineError, ModelFileError
from .estimate import Estimate, Penalised, Sandwich, Tally, Weights
from .extended import Extended, Numbers
from .formula.saving import design_from_dict, design_to_dict
from .moments import KeyedSums, Moments
from .output import atomic
from .solvers.direct import solve
from .solvers.progress import Descent
from .solvers.solution import Problem, Solution
from .sources import File
from .sources.opening import INHERITED

FORMAT = "fitline-model"
VERSION = 1


def save(estimate: Estimate, path: Any) -> None:
    design, solution = estimate.design, estimate.solution
    content = {
        "formula": design.text,
        "design": design_to_dict(design),
        "reading": {name: getattr(estimate.options, name) for name in INHERITED}
        | {"missing": estimate.options.missing_words or None},
        "moments": dict(
            zip(
                ("shift", "head", "tail", "bulk", "roundoff"),
                map(_plain, estimate.moments._replace(sparse_products=_fields(estimate.moments.sparse_products))),
            )
        ),
        "solution": {name: _plain(getattr(solution, name)) for name in ("shift", "centred", "estimates", "rss")},
        **{name: _plain(getattr(estimate, name)) for name in ("notes", "error", "required")},
        **{name: _fields(getattr(estimate, name)) for name in ("weights", "tally", "robust", "descent", "penalised")},
    }
    text = json.dumps(
        {"format": FORMAT, "version": VERSION, "checksum": _checksum(content), "model": content}, indent=1
    )
    if len(text) > limits.MODEL_BYTES:
        raise ModelFileError(
            f"The model would take {len(text):,} bytes, and the limit is {limits.MODEL_BYTES:,}. Use fewer columns."
        )
    with atomic(path, estimate.inputs) as file:
        file.write(text.encode() + b"\n")


def load(path: Any) -> Estimate:
    document = _read(path)
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ModelFileError(f"{quote(path)} is not a fitline model. Make one with --save, or with model.save().")
    if document.get("version") != VERSION:
        raise ModelFileError(
            f"{quote(path)} has format version {quote(document.get('version'))}, "
            f"and this fitline reads {VERSION}. Upgrade fitline."
        )
    try:
        if document["checksum"] != _checksum(document["model"]):
            raise ValueError("its contents do not match its checksum")
        with np.errstate(all="ignore"):
            return _estimate(document["model"])
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise _damaged(path, f"it lacks {error}" if type(error) is KeyError else str(error)) from None


def _read(path: Any) -> Any:
    try:
        with open(os.fspath(path), "rb") as file:
            if (
                os.fstat(file.fileno()).st_size > limits.MODEL_BYTES
                or len(text := file.read(limits.MODEL_BYTES + 1)) > limits.MODEL_BYTES
            ):
                raise ModelFileError(
                    f"{quote(path)} is larger than the limit of {limits.MODEL_BYTES:,} bytes for a model file."
                )
        return json.loads(text)
    except FitlineError:
        raise
    except (OSError, TypeError) as error:
        raise ModelFileError(
            f"The model {quote(path)} cannot be opened: {getattr(error, 'strerror', None) or error}."
        ) from None
    except (ValueError, RecursionError) as error:
        raise _damaged(path, f"it is not valid JSON ({error})") from None


def _damaged(path: Any, reason: str) -> ModelFileError:
    return ModelFileError(
        f"{quote(path)} is damaged, or is not a fitline model: {reason[:300]}. Restore it, or fit and save it again."
    )


def _checksum(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def _plain(value: Any) -> Any:
    if isinstance(value, Extended):
        return {"high": _plain(value.high), "low": _plain(value.low)}
    if isinstance(value, np.ndarray):
        return {"shape": value.shape, "float64": base64.b64encode(value.astype("<f8").tobytes()).decode()}
    if isinstance(value, float):
        return min(float(value), 1e308)
    return value.item() if isinstance(value, np.generic) else value


def _fields(record: Any) -> Any:
    return record and {name: _plain(value) for name, value in record._asdict().items()}


def _array(field: Any, *shape: int | None) -> Numbers:
    """The kernels trust these shapes, so each is checked. None stands for any length."""
    if "high" in field:
        high = _array(field["high"], *shape)
        return Extended(high, _array(field["low"], *high.shape))
    array = (
        np.frombuffer(base64.b64decode(field["float64"], validate=True), "<f8").reshape(field["shape"]).astype(float)
    )
    if array.ndim != len(shape) or any(wanted not in (None, found) for wanted, found in zip(shape, array.shape)):
        raise ValueError(f"an array has the shape {array.shape}, which does not suit the design")
    return array


def _estimate(content: Any) -> Estimate:
    design, sums, saved = design_from_dict(content["design"]), content["moments"], content["solution"]
    layout, height, count = design.layout, design.layout.dense, len(design.layout.columns)
    keys = _array(sums["tail"]["keys"], None).astype(np.int64)
    tail = KeyedSums(keys, _array(sums["tail"]["sums"], len(keys)))
    moments = Moments(
        _array(sums["shift"], height),
        _array(sums["head"], height, None),
        tail,
        _array(sums["bulk"], height),
        float(sums["roundoff"]),
    )
    solution = Solution(
        _array(saved["shift"], height),
        _array(saved["centred"], count),
        _array(saved["estimates"], count),
        float(saved["rss"]),
    )
    rank = int(np.count_nonzero(~solution.aliased))

    def record(kind: Any, name: str, **shapes: tuple[int | None, ...]) -> Any:
        fields = content[name]
        return fields and kind(
            **fields | {key: fields[key] and _array(fields[key], *shape) for key, shape in shapes.items()}
        )

    estimate = Estimate(
        design,
        record(Weights, "weights"),
        Tally(**content["tally"] | {"missing": Counter(content["tally"]["missing"])}),
        moments,
        solution,
        notes=tuple(content["notes"]),
        options=File("", **content["reading"]),
        error=float(content["error"]),
        required=tuple(content["required"]),
        robust=record(Sandwich, "robust", meat=(rank, rank), blind=(None, rank)),
        descent=record(Descent, "descent", trace=(None, None)),
        penalised=record(Penalised, "penalised", path=(None, count + 3)),
    )
    if moments.sparse_width not in (0, layout.sparse) or not moments.weight > 0:
        raise ValueError("its moments do not suit its design")
    if estimate.penalised or not estimate.has_all_moments:
        return estimate
    # The factor is as large as the square of the columns, and follows from the moments, so it is not saved.
    limits.require_whole("The number of columns", count, 1, limits.COLUMNS + 1)
    factored = (
        None if solution.aliased.any() and not moments.precise else solve(Problem.of(moments, layout), solution.aliased)
    )
    factored = factored or solve(Problem.of(moments.extended(), layout), solution.aliased)
    assert factored
    return estimate._replace(
        solution=factored._replace(centred=solution.centred, estimates=solution.estimates, rss=solution.rss)
    )
