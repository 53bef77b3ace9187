"""A database in a temporary file, for what would make memory grow with the input."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from schemas.errors import UserError


@contextmanager
def scratch_database() -> Iterator[sqlite3.Connection]:
    """Its file is under `TMPDIR` and has no name, so nothing is left of it however the process ends."""
    with closing(sqlite3.connect("")) as database:
        database.execute("PRAGMA journal_mode = OFF")
        try:
            yield database
        except sqlite3.OperationalError as error:
            raise UserError(
                f"cannot keep the rows in a temporary file: {error}; set TMPDIR to a larger disk"
            ) from None
