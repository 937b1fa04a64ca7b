"""The rows on which an expression has no value, where those are not just the rows that lack any of its columns."""

from collections.abc import Iterable, Iterator

import numpy as np

from ..sources import Batch
from .expressions import Evaluator, passes_needed
from .syntax import Node
from .transforms import transform_of


def has_own_gaps(root: Node) -> bool:
    return any((transform := transform_of(node)) and transform.has_own_gaps for node in root.walk())


def own_gaps(roots: Iterable[Node], batch: Batch, *, with_columns: bool = True) -> dict[str, np.ndarray]:
    """The positions of those rows: by the column that they lack, and by any call that leaves them out."""
    found: dict[str, np.ndarray] = {}
    evaluator = Evaluator(batch, constants={}, keep=None, checked=False)
    with np.errstate(all="ignore"):
        for root in roots:
            for cause, rows in _gaps(root, np.ones(batch.size, bool), evaluator):
                if len(rows) and (with_columns or cause.kind != "name"):
                    found[cause.label] = np.union1d(found[cause.label], rows) if cause.label in found else rows
    return found


def _gaps(node: Node, needed: np.ndarray, evaluator: Evaluator) -> Iterator[tuple[Node, np.ndarray]]:
    """Among the rows that need the node's value."""
    batch, transform = evaluator.batch, transform_of(node)
    if node.kind == "name":
        yield from ((node, rows[needed[rows]]) for rows in batch.missing([node.value]).values())
        return
    if passes_needed(node):  # it learns from every row used
        needed = np.ones(batch.size, bool)
    # Constants are learnt only once the rows are known, so what depends on them cannot spare any.
    if transform is None or any(map(passes_needed, node.parts[0].walk())):
        for part in node.parts:
            yield from _gaps(part, needed, evaluator)
        return
    undefined = transform.undefined(node, evaluator)
    for part, its_rows in transform.needs(node, evaluator):
        for cause, rows in _gaps(part, needed if its_rows is None else needed & its_rows, evaluator):
            yield cause, rows
            if undefined is not None:  # those rows have their cause
                undefined[rows] = False
    if undefined is not None:
        yield node, np.flatnonzero(undefined & needed)
