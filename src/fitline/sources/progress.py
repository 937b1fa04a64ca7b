"""A progress bar for long passes, shown only on a terminal's standard error."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_QUIET_SECONDS = 1.0


@contextmanager
def progress(total_rows: int | None, shown: bool) -> Iterator[Any]:
    """Yields a function to call with the number of rows so far."""
    started = time.monotonic()
    bar: Any = None

    def show(done: int) -> None:
        nonlocal bar
        if shown and bar is None and time.monotonic() - started > _QUIET_SECONDS and sys.stderr and sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TimeElapsedColumn

            columns: Any = "Reading", BarColumn(), "{task.completed:,.0f} rows", TimeElapsedColumn()
            bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
            bar.add_task("", total=total_rows)
            bar.start()
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done)

    try:
        yield show
    finally:
        if bar is not None:
            bar.stop()
