"""The command line. It fits and predicts through fitline's public names only."""

import gc
import os
import signal
import sys

from ..errors import FitlineError, FormulaError, OptionError

BAD_DATA, BAD_USAGE = 1, 2


def main() -> None:
    # Most of a short command's time is imports, whose objects last: searching them for garbage only costs.
    gc.set_threshold(200_000)
    from .commands import app

    # Ending by an exception lets temporary files be removed.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        try:
            app(prog_name="fitline")
        finally:
            sys.stdout.flush()
    except FitlineError as error:
        from ..display import printable

        print("Error:", "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
        sys.exit(BAD_USAGE if isinstance(error, OptionError | FormulaError) else BAD_DATA)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (OSError, MemoryError) as error:
        print(f"Error: {str(error) or 'There is not enough memory.'}", file=sys.stderr)
        sys.exit(BAD_DATA)
