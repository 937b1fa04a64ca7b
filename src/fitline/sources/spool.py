"""A temporary file for input that cannot be read twice, or not as it is."""

import os
import shutil
import tempfile
import weakref
from typing import Any


class Spool:
    """The file lasts as long as this object."""

    def __init__(self, source: Any = None) -> None:
        descriptor, self.path = tempfile.mkstemp(prefix="fitline-")
        weakref.finalize(self, _remove, self.path, os.getpid())
        with open(descriptor, "wb") as copy:
            if source is not None:
                shutil.copyfileobj(source, copy)


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner and os.path.exists(path):
        os.remove(path)
