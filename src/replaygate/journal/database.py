"""The journal in PostgreSQL."""

import json
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from functools import cached_property, lru_cache

import msgspec
from psycopg import sql
from psycopg.errors import InsufficientPrivilege, UniqueViolation

from replaygate.brokers.message import Message
from replaygate.config.schema import Config
from replaygate.core.claims import OPEN, Claim, ClaimState
from replaygate.core.errors import Refusal, ServiceError, UsageError
from replaygate.journal import migrations
from replaygate.journal.lock import WriterLock
from replaygate.journal.protocols import Act, Claimed, Filter, Run
from replaygate.postgres import cause
from replaygate.postgres.session import Cursor, Row, Session, one, streamed, text_array

_WHAT = "the journal"
_ENCODE = msgspec.msgpack.Encoder().encode
_DECODE = msgspec.msgpack.Decoder(Message).decode
_DURABLE = """SELECT set_config('synchronous_commit', 'on', true)
    WHERE current_setting('synchronous_commit') = 'off'"""


class PostgresJournal:
    def __init__(self, config: Config) -> None:
        dsn = config.journal.dsn or config.records.dsn or ""
        self._databases = {dsn: _WHAT}
        if config.records.dsn:
            self._databases[config.records.dsn] = "the records table"
        self._session = Session(dsn, _WHAT, None, _DURABLE)
        self._schema_name = config.journal.schema
        self._schema = sql.Identifier(config.journal.schema).as_string()
        # Without its schema, so that two ways of writing one table's name share claims and lock.
        self._table = config.records.table.rpartition(".")[2].strip('"').lower()
        self._locks: list[WriterLock] = []

    def lock(self, holder: str) -> None:
        for dsn, what in self._databases.items():
            self._locks.append(WriterLock(dsn, what, self._table, holder, self._locks))

    def confirm_lock(self) -> None:
        for lock in self._locks:
            lock.confirm()

    def close(self) -> None:
        self._session.close()
        for lock in self._locks:
            lock.release()

    def pending_sql(self) -> str:
        with self._session.transaction() as cursor:
            query = "SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1)"
            [exists] = one(cursor, query, [self._schema_name])
        return migrations.upgrade_sql(self._schema_name, self._version, schema_exists=exists)

    def migrate(self) -> None:
        if self._version == migrations.LATEST:
            return
        with self._writing() as cursor:
            # The writer's lock is per records table, and several tables can share a journal.
            cursor.execute("SELECT pg_advisory_xact_lock(hashtext($1))", [self._schema])
            del self._version
            try:
                cursor.execute(self.pending_sql())
            except InsufficientPrivilege as error:
                raise ServiceError(
                    "database-denied",
                    f"This role may not create or upgrade the journal: {cause(error)} Have the "
                    "database's owner run the SQL that the next command prints.",
                    "replaygate journal migrate",
                ) from None
        self._version = migrations.LATEST

    def begin(self, run: Run) -> None:
        self.migrate()
        values = [run.id, self._table, run.pipeline, run.command, run.operator]
        with self._writing() as cursor:
            cursor.execute(
                f"INSERT INTO {self._schema}.runs VALUES ($1, $2, $3, $4, $5, $6, $7)",
                [*values, _time(run.at), run.reason],
            )
            # A right that is missed only after a publish would leave its claims in doubt.
            cursor.execute(f"UPDATE {self._schema}.claims SET state = state WHERE false")

    def update(self, run: Run) -> None:
        positions = None if run.positions is None else json.dumps(run.positions)
        with self._writing() as cursor:
            query = f"UPDATE {self._schema}.runs SET outcome = $2, positions = $3 WHERE id = $1"
            cursor.execute(query, [run.id, run.outcome, positions])

    def add_claims(self, claims: Sequence[Claimed]) -> None:
        columns = "id, records_table, run, bill, key, state, message_id, digest, origin, prior"
        with self._writing() as cursor:
            try:
                statement = f"COPY {self._schema}.claims ({columns}, at, message) FROM STDIN BINARY"
                with cursor.copy(statement) as copy:
                    copy.set_types([*["text"] * 10, "timestamptz", "bytea"])
                    for each in claims:
                        copy.write_row(self._claim_row(each))
            except UniqueViolation:
                raise Refusal(
                    "claim-open",
                    "Another run has just claimed one of these bills, so this one stops.",
                    "replaygate journal show",
                ) from None

    def set_state(self, claim_ids: Sequence[str], state: ClaimState) -> None:
        closing = "" if state in OPEN else ", closed_at = now()"
        # Once it is ruled sent, its dead letter may be gone, and only a release brings that back.
        unruled = " AND state = 'in-doubt'" if state is ClaimState.UNSENT else ""
        statement = sql.SQL(
            f"UPDATE {{}} SET state = {{}}{closing} "
            f"WHERE id = ANY(string_to_array({{}}, ' ')) AND closed_at IS NULL{unruled}"
        )
        claims = sql.Identifier(self._schema_name, "claims")
        self._session.write_at_once(statement.format(claims, state.value, " ".join(claim_ids)))

    def add_acts(self, acts: Sequence[Act]) -> None:
        columns = (
            "records_table, run, kind, subject, bill, key, digest, reason, detail, at, message"
        )
        statement = f"COPY {self._schema}.acts ({columns}) FROM STDIN BINARY"
        with self._writing() as cursor, cursor.copy(statement) as copy:
            copy.set_types([*["text"] * 9, "timestamptz", "bytea"])
            for act in acts:
                texts = (act.run, act.kind, act.subject, act.bill, act.key, act.digest, act.reason)
                message = act.message and _ENCODE(act.message)
                copy.write_row((self._table, *texts, act.detail, _time(act.at), message))

    def claims(self, where: Filter) -> Iterator[Claimed]:
        columns = f"id, bill, state, {_epoch('at')}, message_id, digest, origin, prior, run, key"
        names = {"ids": ("id", "run", "message_id"), "kinds": ("state",)}
        order = "at, length(id), id"
        for row in self._rows("claims", f"{columns}, {_message(where)}", order, names, where):
            id, bill, state, at, message_id, digest, origin, prior, run, key, message = row
            claim = Claim(
                id, bill, ClaimState(state), at, message_id, digest, origin, prior.split()
            )
            yield Claimed(claim, run, key, message and _DECODE(message))

    def acts(self, where: Filter) -> Iterator[Act]:
        columns = f"run, kind, subject, bill, key, digest, {_epoch('at')}, reason, detail"
        names = {"ids": ("subject", "run"), "kinds": ("kind",)}
        for *row, message in self._rows(
            "acts", f"{columns}, {_message(where)}", "number", names, where
        ):
            fields = dict(zip(Act.__struct_fields__, row, strict=False))
            yield Act(**fields, message=message and _DECODE(message))

    def runs(self, where: Filter) -> Iterator[Run]:
        columns = f"id, pipeline, command, operator, {_epoch('at')}, reason, outcome, positions"
        only = Filter(ids=where.ids, since=where.since)
        for row in self._rows("runs", columns, "at", {"ids": ("id",)}, only):
            yield Run(**dict(zip(Run.__struct_fields__, row, strict=True)))

    def _rows(
        self, table: str, columns: str, order: str, names: dict[str, tuple[str, ...]], where: Filter
    ) -> Iterator[Row]:
        if not self._version:
            return
        tests, values = ["records_table = $1"], list[object]([self._table])
        for field, compared in (names | {"keys": ("key",), "bills": ("bill",)}).items():
            if wanted := getattr(where, field):
                values.append(text_array(wanted))
                either = [f"{column} = ANY(${len(values)}::text[])" for column in compared]
                tests.append(f"({' OR '.join(either)})")
        if where.since is not None:
            values.append(_time(where.since))
            tests.append(f"at >= ${len(values)}")
        query = f"SELECT {columns} FROM {self._schema}.{table} WHERE {' AND '.join(tests)}"
        with self._session.transaction() as cursor:
            yield from streamed(cursor, f"{query} ORDER BY {order}", values)

    def _claim_row(self, claimed: Claimed) -> Row:
        claim = claimed.claim
        return (
            *(claim.id, self._table, claimed.run, claim.bill, claimed.key, claim.state.value),
            *(claim.message_id, claim.digest, claim.origin, " ".join(claim.prior)),
            *(_time(claim.at), _ENCODE(claimed.message)),
        )

    def _writing(self) -> AbstractContextManager[Cursor]:
        return self._session.transaction(write=True)

    @cached_property
    def _version(self) -> int:
        # The catalogue is open to all, so a journal that we may not read is never taken for none.
        query = "SELECT count(*) FROM pg_tables WHERE schemaname = $1 AND tablename = 'versions'"
        with self._session.transaction() as cursor:
            if not one(cursor, query, [self._schema_name])[0]:
                return 0
            query = f"SELECT coalesce(max(version), 0) FROM {self._schema}.versions"
            version: int = one(cursor, query)[0]
        if version > migrations.LATEST:
            raise UsageError(
                "journal-too-new",
                f"The journal is at version {version}, and this replaygate knows only "
                f"{migrations.LATEST}. Upgrade replaygate.",
            )
        return version


@lru_cache(maxsize=1)
def _time(at: float) -> datetime:
    return datetime.fromtimestamp(at, UTC)


def _epoch(column: str) -> str:
    return f"date_part('epoch', {column})"


def _message(where: Filter) -> str:
    return "message" if where.messages else "NULL"
