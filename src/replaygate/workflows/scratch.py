"""Private temporary databases, for what may not fit in memory."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

import msgspec

Item = TypeVar("Item")

AMONG = "IN (SELECT value FROM json_each(?))"
"""Takes a list of any length, passed through `listed`."""

_SETTINGS = """
    PRAGMA page_size = 16384; PRAGMA cache_size = -12000;
    PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA secure_delete = OFF;"""

pack = msgspec.msgpack.Encoder().encode


def scratch_database(schema: str) -> sqlite3.Connection:
    """SQLite keeps it in memory while it is small, and then in a file that has no name."""
    database = sqlite3.connect("", isolation_level=None)
    database.executescript(_SETTINGS + schema)
    # Never committed: nothing here outlives the process, and a commit costs more than a row.
    database.execute("BEGIN")
    return database


class Inbox:
    """Collects rows as they come, and files them into `table` in the order of `key`.

    Once a table outgrows the cache, each row that is written out of order costs a read and a write.
    """

    def __init__(self, database: sqlite3.Connection, table: str, key: str) -> None:
        self._database, self._name = database, f"{table}_inbox"
        self._filing = f"REPLACE INTO {table} SELECT * FROM {self._name} ORDER BY {key}, rowid"
        self._empty = True
        database.execute(f"CREATE TABLE {self._name} AS SELECT * FROM {table} WHERE false")

    def add(self, rows: Sequence[Sequence[object]]) -> None:
        if rows:
            holes = ", ".join("?" * len(rows[0]))
            self._database.executemany(f"INSERT INTO {self._name} VALUES ({holes})", rows)
            self._empty = False

    def file(self) -> None:
        """Call before reading the table. Of two rows with one key, the later stands."""
        if not self._empty:
            self._database.execute(self._filing)
            self._database.execute(f"DELETE FROM {self._name}")
            self._empty = True


def out_of_room(error: Exception) -> bool:
    """With no journal, a write that fails leaves the database corrupt."""
    failures = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (*failures, sqlite3.SQLITE_CORRUPT)


def listed(values: Iterable[str | int]) -> str:
    return msgspec.json.encode(list(values)).decode()


def batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch
