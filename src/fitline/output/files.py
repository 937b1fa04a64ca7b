"""Which paths may be written, and a file that takes its place only once it is complete."""

from __future__ import annotations

import os
import re
import shutil
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from ..display import quote
from ..errors import FitlineError, OptionError

_DESCRIPTOR = re.compile(r"(/dev|(?P<process>/proc/\d+)(/task/\d+)?)/fd/(?P<number>\d+)")
_MOST_LINKS = 40  # as in Linux


def require_output(path: Any, inputs: Iterable[Any]) -> None:
    """Refuse what is not a path, cannot be a file, or is the same file as one of the paths in `inputs`."""
    if not isinstance(path, str | os.PathLike):
        raise OptionError(f"The output must be a path, not a {type(path).__name__}.")
    if os.path.isdir(path):
        raise OptionError(f"{quote(path)} cannot be written: it is a folder. Choose another path.")
    if _descriptor_named(path):
        if not os.path.exists(path):
            raise OptionError(f"{quote(path)} cannot be written: it is not open. Choose another path.")
    elif not os.path.isdir(os.path.dirname(os.path.realpath(path))):
        raise OptionError(f"{quote(path)} cannot be written: its folder does not exist. Choose another path.")
    if is_input(path, inputs):
        raise OptionError(f"{quote(path)} is an input, and would be overwritten. Choose another name for the output.")


def is_replaceable(path: str | os.PathLike[str]) -> bool:
    """Whether the path is an ordinary file or nothing yet, and so not a device, a pipe or an open descriptor."""
    return not _descriptor_named(path) and (os.path.isfile(path) or not os.path.exists(path))


def is_input(output: Any, inputs: Iterable[Any]) -> bool:
    """Whether a path or descriptor is the same ordinary file as one of the inputs, where "-" is standard input."""
    files = (0 if each == "-" else each for each in inputs)
    return os.path.isfile(output) and any(os.path.isfile(file) and os.path.samefile(output, file) for file in files)


def _descriptor_named(path: str | os.PathLike[str]) -> re.Match[str] | None:
    """The match of `_DESCRIPTOR` that a name such as /dev/stdout leads to, if any.

    Links are followed one at a time, because the last leads on to the file behind the descriptor.
    """
    for _ in range(_MOST_LINKS):
        folder, name = os.path.split(path)
        path = os.path.join(os.path.realpath(folder), name)
        match = _DESCRIPTOR.fullmatch(path)
        if match or not os.path.islink(path):
            return match
        path = os.path.join(os.path.dirname(path), os.readlink(path))
    return None


def _open_in_place(path: str | os.PathLike[str]) -> IO[bytes]:
    """A descriptor of this process is written through, so that its position moves as it would for `print`."""
    match = _descriptor_named(path)
    if not match:
        return open(path, "wb")
    if match["process"] and not os.path.samefile(match["process"], "/proc/self"):
        return open(path, "ab")
    for stream in (sys.stdout, sys.stderr):  # what was printed earlier comes first
        if stream and not stream.closed:
            stream.flush()
    return open(int(match["number"]), "wb", closefd=False)


@contextmanager
def atomic(path: Any, inputs: Iterable[Any] = ()) -> Iterator[IO[bytes]]:
    """A file that takes the path's place only once it is complete. What is not replaceable is written directly."""
    require_output(path, inputs)
    target = os.path.realpath(path)
    temporary = os.path.join(os.path.dirname(target), f".fitline-{uuid.uuid4().hex}.tmp")
    try:
        if not is_replaceable(path):
            with _open_in_place(path) as file:
                yield file
            return
        with open(temporary, "xb") as file:
            if os.path.exists(target):
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise FitlineError(f"{quote(path)} cannot be written: {error.strerror or error}.") from None
    finally:
        with suppress(OSError):
            os.remove(temporary)
