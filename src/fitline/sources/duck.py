"""Streaming a query over one file through DuckDB."""

import glob
import os
from collections.abc import Iterator
from typing import Any

from ..threads import thread_count
from .part import batch_rows


def sql_text(text: str) -> str:
    return "'" + text.replace("'", "''").replace("\0", "") + "'"


def stream(query: str, path: str, columns: int, seekable: bool = False) -> Iterator[list[Any]]:
    """The query's columns in batches, where the variable `path` is the file. A failure to read is an OSError."""
    import duckdb

    settings: Any = {"autoinstall_known_extensions": False, "temp_directory": "", "threads": thread_count()}
    if seekable:  # without a limit DuckDB may keep any number of spent buffers, which it could always read again
        settings["memory_limit"] = f"{settings['threads'] * (64 + columns // 4)}MB"
    with duckdb.connect(config=settings) as connection:
        try:
            connection.execute("SET enable_progress_bar = false; SET enable_external_file_cache = false")
            connection.execute("SET streaming_buffer_size = '8MB'")
            connection.execute("SET VARIABLE path = ?", [glob.escape(os.path.abspath(path))])
            relation = connection.sql(query)
            for batch in relation.to_arrow_reader(batch_rows(columns)):
                yield batch.columns
        except (duckdb.Error, ValueError) as error:
            raise OSError(str(error)) from error
