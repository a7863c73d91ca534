"""Transactions on the billing database, under settings that cannot change what a query means."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg import sql

from replaygate.postgres import connect, explained

Row = tuple[Any, ...]
Cursor = psycopg.RawCursor[Row]
"""Takes `$1` parameters, and gives no meaning to a `%` in a name or in the user's SQL."""

# Each ends with the transaction, so a pooler never passes one on to another client.
_SETTINGS = (
    "row_security = off",  # A policy that would hide rows raises an error instead.
    "lock_timeout = '10s'",
    "DateStyle = 'ISO'",
    "extra_float_digits = 3",
    "jit = off",  # Compiling takes longer than these queries do.
    "cursor_tuple_fraction = 1",
)
_ROWS_PER_FETCH = 2000


class Session:
    """Connects on first use, and once more for each transaction that overlaps another."""

    def __init__(self, dsn: str, what: str, time_zone: str | None, setup: str = "") -> None:
        """`setup` runs at the start of each transaction, in the same round trip."""
        self._dsn = dsn
        self._what = what
        zone = (time_zone or "UTC").replace("'", "''")
        self._settings = "".join(f"; SET LOCAL {s}" for s in (*_SETTINGS, f"TimeZone = '{zone}'"))
        self._settings += f"; {setup}"
        self._opened: list[psycopg.Connection] = []
        self._idle: list[psycopg.Connection] = []

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[Cursor]:
        """Commits unless the block raises. Errors come out explained."""
        with explained(self._what):
            connection = self._begun(write=write)
            try:
                yield psycopg.RawCursor(connection)
                connection.commit()
            except BaseException:
                # Closing rolls back and, unlike ROLLBACK, cannot fail and hide the first error.
                connection.close()
                raise
        self._idle.append(connection)

    def write_at_once(self, statement: sql.Composable) -> None:
        """A whole transaction in one round trip. The statement must be safe to run twice."""
        with explained(self._what):
            self._idle.append(self._begun(write=True, then=f"; {statement.as_string()}; COMMIT"))

    def close(self) -> None:
        for connection in self._opened:
            connection.close()

    def _begun(self, *, write: bool, then: str = "") -> psycopg.Connection:
        """A server or pooler may have dropped an idle connection, as while an operator thinks."""
        begin = f"BEGIN ISOLATION LEVEL READ COMMITTED, READ {'WRITE' if write else 'ONLY'}"
        begin += self._settings + then
        while self._idle:
            connection = self._idle.pop()
            with suppress(psycopg.OperationalError):
                return connection.execute(begin).connection
            connection.close()
        return self._connect().execute(begin).connection

    def _connect(self) -> psycopg.Connection:
        connection = connect(self._dsn, self._what, read_only=True)
        self._opened = [connection, *(other for other in self._opened if not other.closed)]
        return connection


def text_array(values: Iterable[str]) -> str:
    """A parameter for `$1::text[]`. psycopg is many times slower over a long list."""
    quoted = ['"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"' for value in values]
    return "{" + ",".join(quoted) + "}"


def one(cursor: Cursor, query: str, values: Sequence[object] = ()) -> Row:
    [row] = cursor.execute(query, values).fetchall()
    return row


def streamed(cursor: Cursor, query: str, values: Sequence[object] = ()) -> Iterator[Row]:
    """The rows of one snapshot, a page at a time."""
    cursor.execute(f"DECLARE scan NO SCROLL CURSOR FOR {query}", values)
    while True:
        page = cursor.execute(f"FETCH {_ROWS_PER_FETCH} FROM scan").fetchall()
        yield from page
        if len(page) < _ROWS_PER_FETCH:
            return
