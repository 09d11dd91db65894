"""Opens another program's SQLite file to import from it."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from .errors import InvalidRecordError


@contextmanager
def snapshot(path: str | os.PathLike[str], writer: str) -> Iterator[sqlite3.Connection]:
    """Read one state of a file that `writer` made, without the right to change it."""
    uri = Path(path).resolve(strict=True).as_uri()
    try:
        with closing(sqlite3.connect(f"{uri}?mode=ro", uri=True)) as connection:
            connection.execute("BEGIN")
            yield connection
    except sqlite3.Error as error:
        message = f"{os.fspath(path)!r} cannot be read as a file of {writer}: {error}"
        raise InvalidRecordError(message) from error


def columns(connection: sqlite3.Connection, table: str) -> list[str]:
    """Give a table's columns, or none if there is no such table."""
    return [
        name for (name,) in connection.execute("SELECT name FROM pragma_table_info(?)", [table])
    ]
