"""The command line. It fits and predicts through fitline's public names only."""

import gc
import os
import signal
import sys
from contextlib import suppress

from ..errors import FitlineError, FormulaError, OptionError

BAD_DATA, BAD_USAGE = 1, 2
CLOSED_PIPE = 141  # what a shell reports for a program that SIGPIPE ended


def main() -> None:
    # Most of a short command's time is imports, whose objects last: searching them for garbage only costs.
    gc.set_threshold(200_000)
    # BLAS never threads here, and its idle threads would spin on the cores that the imports need.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    _open_missing_streams()
    # Ending by an exception lets temporary files be removed.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        _run_command()
    except FitlineError as error:
        _fail(str(error), BAD_USAGE if isinstance(error, OptionError | FormulaError) else BAD_DATA)
    except BrokenPipeError:
        sys.exit(CLOSED_PIPE)
    except (OSError, MemoryError) as error:
        _fail(str(error) or "There is not enough memory.", BAD_DATA)
    finally:
        _discard_unwritable_output()
        gc.freeze()  # so that Python does not search everything once more as it leaves


def _run_command() -> None:
    from .commands import app

    try:
        app(prog_name="fitline")
    except SystemExit as ending:
        if isinstance(ending.__context__, BrokenPipeError):  # Typer turns it into the status for bad data
            raise ending.__context__ from None
        sys.stdout.flush()
        raise


def _fail(message: str, status: int) -> None:
    from ..display import printable

    with suppress(OSError):
        print("Error:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    sys.exit(status)


def _open_missing_streams() -> None:
    """Give a closed standard stream, as after `>&-`, the null device. Otherwise the next file would take its number."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.open(os.devnull, os.O_RDWR), mode, closefd=False))  # noqa: SIM115


def _discard_unwritable_output() -> None:
    """Python would try it again on leaving, print a complaint and change the exit status."""
    for stream in (sys.__stdout__, sys.__stderr__):
        if stream:
            try:
                stream.flush()
            except OSError:
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
