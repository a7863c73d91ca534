"""Scans, releases, settles and parks outbox rows. A row changes state; it is never copied."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property

from replaygate.brokers.message import Message
from replaygate.brokers.outbox.findings import hazards, unsafe_settings
from replaygate.brokers.outbox.rows import Rows, ids_of, unchanged
from replaygate.brokers.protocols import Holder, Receipt, Status
from replaygate.config.outbox import OutboxConfig
from replaygate.core.errors import Notice, Refusal, ServiceError, Unsupported
from replaygate.core.times import span
from replaygate.postgres.relation import Column
from replaygate.postgres.session import Cursor, Session, one

_STORED = Receipt("stored")
_MOVED = Receipt("rejected", "the row is no longer stuck as it was when scanned")


class Outbox:
    """A `Broker` with `Parking`, and its own `Holder`: writes compare, so none needs a lock."""

    def __init__(self, config: OutboxConfig, dsn: str, time_zone: str | None) -> None:
        self._config = config
        self._zone_known = time_zone is not None
        self._session = Session(dsn, "the outbox table", time_zone)
        self._last_scan: tuple[str, str] | None = None
        self._shared_cutoff: str | None = None
        self._released: set[str] = set()
        self._parking: list[str] = []

    @cached_property
    def _rows(self) -> Rows:
        with self._session.transaction() as cursor:
            return Rows(cursor, self._config)

    def _now(self, cursor: Cursor) -> tuple[str, str]:
        """The latest claim that counts as stuck, and the oldest transaction that is still open."""
        cutoff, oldest = one(
            cursor,
            """SELECT (now() - make_interval(secs => $1))::text,
            (txid_snapshot_xmin(txid_current_snapshot()) % 4294967296)::text""",
            [self._rows.stuck_after],
        )
        return cutoff, oldest

    def dead_letters(self, *, only_new: bool = False) -> Iterator[Message]:
        rows = self._rows
        with self._session.transaction() as cursor:
            cutoff, oldest = self._now(cursor)
            stuck, values = f"{rows.claim} <= $1::timestamptz", [cutoff]
            if only_new and self._last_scan:
                # Either it has aged into being stuck, or it was written since.
                stuck += f" AND ({rows.claim} > $2::timestamptz OR age(t.xmin) <= age($3::xid))"
                values += self._last_scan
            yield from map(rows.stuck, rows.scan(cursor, stuck, values))
        self._last_scan, self._shared_cutoff = (cutoff, oldest), cutoff

    def backlog(self) -> Iterator[Message]:
        rows = self._rows
        # With a cutoff of its own, a row that became stuck since the dead letters were scanned
        # would be in neither scan.
        shared, self._shared_cutoff = self._shared_cutoff, None
        with self._session.transaction() as cursor:
            cutoff = shared or self._now(cursor)[0]
            yield from map(rows.waiting, rows.scan(cursor, self._not_stuck(1), [cutoff]))

    def _not_stuck(self, cutoff_parameter: int) -> str:
        claim = self._rows.claim
        return f"({claim} IS NULL OR {claim} > ${cutoff_parameter}::timestamptz)"

    def status(self) -> Status:
        rows = self._rows
        query = f"""
            SELECT count(*), date_part('epoch', min(t.{rows.created.sql})::timestamptz)
            FROM {rows.table.sql} t WHERE {rows.unprocessed} AND {self._not_stuck(1)}"""
        with self._session.transaction() as cursor:
            waiting, oldest_at = one(cursor, query, [self._now(cursor)[0]])
        return Status(waiting=waiting, oldest_at=oldest_at)

    def other_readers(self) -> list[str]:
        return []

    def publish_hazards(self) -> list[Notice]:
        return hazards(self._rows, zone_known=self._zone_known)

    def findings(self, *, slowest_charge: float) -> list[Notice]:
        rows = self._rows
        with self._session.transaction() as cursor:
            return [*self.publish_hazards(), *unsafe_settings(cursor, rows, slowest_charge)]

    def holder(self) -> AbstractContextManager[Holder]:
        return nullcontext(self)

    def take(self, messages: Sequence[Message]) -> list[Message]:
        rows = self._rows
        with self._session.transaction() as cursor:
            claimed = [row for row in rows.current(cursor, messages) if row[3] is not None]
        found = {row[0].encode(): row for row in claimed}
        return [m for m in messages if m.native in found and unchanged(m, found[m.native])]

    def publish(self, claimed: Sequence[tuple[Message, str]]) -> list[Receipt]:
        """Clears each row's claim. A row has no headers, so replaygate's own claim is not kept."""
        letters = [letter for letter, _ in claimed]
        if not letters:
            return []
        change, released = f"{self._claim_column().sql} = NULL", None
        try:
            with self._session.transaction(write=True) as cursor:
                released = self._rows.change_unmoved(cursor, change, letters)
        except ServiceError as error:
            if released is None:
                raise
            # Only COMMIT is left to have failed, and it may have taken effect.
            done = Receipt("in-doubt", error.notice.detail)
            return [done if id in released else _MOVED for id in ids_of(letters)]
        self._released = {letter.id for letter in letters if letter.native.decode() in released}
        return [_STORED if letter.id in self._released else _MOVED for letter in letters]

    def settle(self, messages: Sequence[Message]) -> None:
        """Marks them processed. One that was published is no longer stuck, and is left alone."""
        if letters := [message for message in messages if message.id not in self._released]:
            rows = self._rows
            with self._session.transaction(write=True) as cursor:
                rows.change_unmoved(cursor, f"{rows.processed.sql} = now()", letters)

    def parking_range(self, unsafe: Iterable[Message]) -> Iterator[Message]:
        self._claim_column()
        self._parking = []
        for message in unsafe:
            self._parking.append(message.native.decode())
            yield message

    def park(self, messages: Sequence[Message]) -> None:
        """Gives each unclaimed row a claim that is already old enough to count as stuck."""
        rows, column, ids = self._rows, self._claim_column(), ids_of(messages)
        # A column of whole seconds could round the claim up, to a time that is not yet stuck.
        rounds_up = f"$2::timestamptz::{column.type} > $2::timestamptz"
        query = f"""
            UPDATE {rows.table.sql} t
            SET {column.sql} = $2::timestamptz - ({rounds_up})::int * interval '1 second'
            WHERE {rows.among()} AND {rows.claim} IS NULL"""
        with self._session.transaction(write=True) as cursor:
            cursor.execute(query, [ids, self._now(cursor)[0]])
        self._require_stuck(ids)

    def advance(self) -> None:
        self._require_stuck(self._parking)

    def _require_stuck(self, ids: list[str]) -> None:
        rows = self._rows
        query = f"SELECT count({rows.claim} <= $2::timestamptz OR NULL) FROM {rows.table.sql} t"
        with self._session.transaction() as cursor:
            [stuck] = one(cursor, f"{query} WHERE {rows.among()}", [ids, self._now(cursor)[0]])
        if stuck < len(ids):
            raise Refusal(
                "consumer-active",
                f"The poller has claimed or processed {len(ids) - stuck:,} of the rows to park. "
                "Stop it and run this again. A row that it leaves claimed becomes a dead letter by "
                f"itself after {span(rows.stuck_after)}.",
                "replaygate backlog park",
            )

    def _claim_column(self) -> Column:
        if self._rows.claimed is None:
            raise Unsupported(
                "no-claim-column",
                "With no [outbox] claimed_column, nothing can hold a row back from the poller.",
                "replaygate backlog check",
            )
        return self._rows.claimed

    def close(self) -> None:
        self._session.close()
