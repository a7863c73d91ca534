"""The outbox table's columns, and its rows as messages."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from urllib.parse import quote

import msgspec

from replaygate.brokers.message import Message
from replaygate.config.outbox import OutboxConfig
from replaygate.config.table import seconds
from replaygate.core.errors import UsageError
from replaygate.postgres.relation import TIMESTAMPS, Column, describe
from replaygate.postgres.session import Cursor, Row, streamed, text_array

ID_FIELD = "outboxId"

_PAYLOAD_TYPES = ("json", "jsonb", "text", "character varying", "bytea")
_OBJECT_START = re.compile(rb"\s*\{\s*(\})?")
_URL_SAFE = re.compile(r"[\w.~-]+", re.ASCII)


class Rows:
    """Its SQL calls the table `t`."""

    def __init__(self, cursor: Cursor, config: OutboxConfig) -> None:
        self.table = table = describe(cursor, config.table, "[outbox] table")
        if not table.is_table:
            raise UsageError("not-a-table", f"[outbox] table must be a table; {table.sql} is not.")
        self.stuck_after = seconds(config.stuck_after)
        self.id = table.column(config.id_column, "[outbox] id_column")
        self.created = self._time(config.created_column, "created_column")
        self.processed = self._time(config.processed_column, "processed_column")
        claimed = config.claimed_column
        self.claimed = self._time(claimed, "claimed_column") if claimed else None
        self.claim = f"t.{self.claimed.sql}" if self.claimed else "NULL::timestamptz"
        self.unprocessed = f"t.{self.processed.sql} IS NULL"
        self._prefix = quote(config.table.replace('"', "")) + ":"
        self._select = (
            f"SELECT t.{self.id.sql}::text, {self._body(config.payload_column)}, "
            f"{_epoch(f't.{self.created.sql}')}, {_epoch(self.claim)} FROM {table.sql} t"
        )

    def _time(self, name: str, setting: str) -> Column:
        return self.table.typed_column(name, f"[outbox] {setting}", TIMESTAMPS)

    def _body(self, name: str | None) -> str:
        if name is None and "payload" in self.table.columns:
            name = "payload"
        if name:
            column = self.table.typed_column(name, "[outbox] payload_column", _PAYLOAD_TYPES)
            stored = f"t.{column.sql}"
            return stored if column.base == "bytea" else f"convert_to({stored}::text, 'UTF8')"
        # Without its state, a row has one body whether it is waiting or stuck.
        state = (self.claimed, self.processed)
        fields = ", ".join(f"t.{c.sql}" for c in self.table.columns.values() if c not in state)
        return f"(SELECT convert_to(row_to_json(r.*)::text, 'UTF8') FROM (SELECT {fields}) r)"

    def scan(self, cursor: Cursor, condition: str, values: Sequence[object]) -> Iterator[Row]:
        """The unprocessed rows that meet the condition, in the order of their ids."""
        query = f"{self._select} WHERE {self.unprocessed} AND {condition} ORDER BY t.{self.id.sql}"
        previous = None
        for row in streamed(cursor, query, values):
            if row[0] is None or row[0] == previous:
                raise UsageError(
                    "outbox-id-not-unique",
                    f"{self.table.sql}.{self.id.sql} is NULL or repeats in unprocessed rows. Set "
                    "[outbox] id_column to the table's primary key.",
                )
            previous = row[0]
            yield row

    def among(self) -> str:
        """A condition for the unprocessed rows whose ids are in `$1`, as `ids_of` gives them."""
        return f"{self.unprocessed} AND t.{self.id.sql} = ANY($1::{self.id.base}[])"

    def current(self, cursor: Cursor, messages: Sequence[Message]) -> list[Row]:
        query = f"{self._select} WHERE {self.among()}"
        return cursor.execute(query, [text_array(ids_of(messages))]).fetchall()

    def change_unmoved(self, cursor: Cursor, change: str, letters: Sequence[Message]) -> set[str]:
        """Updates the dead letters that have the claim they were scanned with; gives their ids.

        Under a row's lock PostgreSQL checks the condition again, so a poller is never overwritten.
        """
        query = f"""
            UPDATE {self.table.sql} t SET {change}
            FROM unnest($1::{self.id.base}[], $2::float8[]) scanned(id, claim)
            WHERE t.{self.id.sql} = scanned.id AND {_epoch(self.claim)} = scanned.claim
            AND {self.unprocessed} RETURNING t.{self.id.sql}::text"""
        claims = ",".join(letter.id.rpartition("@")[2] for letter in letters)
        changed = cursor.execute(query, [text_array(ids_of(letters)), f"{{{claims}}}"]).fetchall()
        return {id for (id,) in changed}

    def waiting(self, row: Row) -> Message:
        id, body, created, claimed = row
        created = _finite(created)
        return Message(
            id=self._prefix + (id if _URL_SAFE.fullmatch(id) else quote(id, safe="")),
            body=_with_id(body, id),
            native=id.encode(),
            stored_at=_finite(claimed) or created,
            published_at=created,
            defect="its payload is NULL" if body is None else None,
        )

    def stuck(self, row: Row) -> Message:
        """Its id includes the claim's time, so a row that gets stuck again is a new message."""
        message, claimed = self.waiting(row), row[3]
        message.parked_from = message.id
        message.id += _claim_suffix(claimed)
        message.stored_at = message.dead_lettered_at = _finite(claimed + self.stuck_after)
        return message


def unchanged(letter: Message, row: Row) -> bool:
    """Whether the row is still stuck as it was when `letter` was made of it."""
    id, body, created, claimed = row
    content = _with_id(body, id), _finite(created)
    return (
        letter.id.endswith(_claim_suffix(claimed)) and (letter.body, letter.published_at) == content
    )


def ids_of(messages: Sequence[Message]) -> list[str]:
    return [message.native.decode() for message in messages]


def _claim_suffix(claimed: float) -> str:
    return f"@{claimed:.6f}"


def _epoch(time: str) -> str:
    return f"date_part('epoch', {time}::timestamptz)"


def _finite(time: float | None) -> float | None:
    return time if time is not None and math.isfinite(time) else None


def _with_id(body: bytes | None, id: str) -> bytes | None:
    """Adds the row's id to a JSON object, by splicing, so that no number loses a digit."""
    if body is None or not (start := _OBJECT_START.match(body)) or _has_id(body):
        return body
    field = b'{"%b": %b' % (ID_FIELD.encode(), msgspec.json.encode(id))
    return field + (b"}" if start[1] else b", ") + body[start.end() :]


def _has_id(body: bytes) -> bool:
    if ID_FIELD.encode() in body:
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            return ID_FIELD in msgspec.json.decode(body, type=dict[str, msgspec.Raw])
    return False
