"""Any table as ordered batches of named columns, with map-and-merge over them."""

from .columns import Batch, Categories, Column, Reading, Times
from .file import File
from .opening import OnCluster, open_table
from .source import MemorySource, Request, Source

__all__ = [
    "Batch",
    "Categories",
    "Column",
    "File",
    "MemorySource",
    "OnCluster",
    "Reading",
    "Request",
    "Source",
    "Times",
    "open_table",
]
