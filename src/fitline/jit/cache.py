"""Numba's cache, made so that no state of its files can fail a fit. Importing this module loads Numba."""

import hashlib
import pickle
from contextlib import suppress
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile


def attach_cache(dispatcher: Any) -> None:
    """In place of `numba.njit(cache=True)`."""
    with suppress(RuntimeError, OSError):  # neither the package's folder nor the user's cache is writable
        dispatcher._cache = _Cache(dispatcher.py_func)


class _Cache(FunctionCache):
    def __init__(self, function: Any) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # such as a full disk
            super().save_overload(sig, data)


class _CheckedFiles(IndexDataCacheFile):
    """Machine code is stored with a checksum of itself and of what it was compiled for.

    Numba numbers the files and writes its index first. So after a failed write, or when two machines compile at once,
    the index can lead to the code for another processor or source. That is compiled again, as damaged code is.
    """

    def save(self, key: Any, data: Any) -> None:
        pickled = self._dump(data)
        super().save(key, (self._checksum(key, pickled), pickled))

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # unpickling a damaged file can raise anything
            checksum, pickled = super().load(key)
            if checksum == self._checksum(key, pickled):
                return pickle.loads(pickled)
        return None

    def _load_index(self) -> dict[Any, str]:
        with suppress(Exception):
            return super()._load_index()
        return {}

    def _checksum(self, key: Any, pickled: bytes) -> bytes:
        purpose = repr((key, self._source_stamp, self._version))
        return hashlib.sha256(purpose.encode() + pickled).digest()
