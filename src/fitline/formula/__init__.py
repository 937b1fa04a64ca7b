"""A `Formula` is syntax. A `Design` is a formula with what was learnt from the rows, and turns batches into blocks."""

from .design import Design, Term
from .terms import Formula

__all__ = ["Design", "Formula", "Term"]
