"""Turns messages into copies of bills, and spools them."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import cast

import msgspec

from replaygate.brokers.message import Message
from replaygate.config.table import seconds
from replaygate.core.copies import NO_ASK, Copy, Place, Removal
from replaygate.core.errors import IncompleteScan, Unreadable, Unsupported
from replaygate.core.periods import window_start
from replaygate.journal.protocols import REMOVALS, Filter
from replaygate.workflows.assess.spool import BATCH_BYTES, Spool, Spooled
from replaygate.workflows.job import Job

_BATCH_MESSAGES = 5000
_LONGEST_NAME = 500
"""PostgreSQL indexes no value much longer."""

Placed = tuple[Message, Place]


@dataclass(frozen=True, kw_only=True)
class Selection:
    """The messages that a command is about. The others still count as rivals and copies."""

    ids: frozenset[str] = frozenset()
    keys: frozenset[str] = frozenset()
    customers: frozenset[str] = frozenset()
    verdicts: frozenset[str] = frozenset()
    words: frozenset[str] = frozenset()
    """Each may be an id, a key, a customer or an identity value."""
    since: float | None = None
    until: float | None = None

    @property
    def names_bills(self) -> bool:
        return bool(self.ids or self.keys)

    def takes(self, copy: Copy) -> bool:
        at = copy.stored_at or copy.published_at
        return (
            (not self.ids or copy.id in self.ids)
            and (not self.keys or copy.ask.key in self.keys)
            and (
                not self.customers or not self.customers.isdisjoint((copy.payer, copy.ask.customer))
            )
            and (not self.words or not self.words.isdisjoint(_words(copy)))
            and (at is None or self.since is None or self.since <= at)
            and (at is None or self.until is None or at < self.until)
        )


EVERYTHING = Selection()


def _words(copy: Copy) -> tuple[str, ...]:
    return (copy.id, copy.ask.key, copy.payer, copy.ask.customer, *copy.ask.identity)


def bill_name(identity: Mapping[str, str | None]) -> str:
    name = msgspec.json.encode(identity, order="sorted").decode()
    return name if len(name) <= _LONGEST_NAME else hashlib.sha256(name.encode()).hexdigest()


class Intake:
    def __init__(self, job: Job, spool: Spool) -> None:
        self._job, self._spool = job, spool
        self._columns = list(job.config.message.identity)
        self._lookback = seconds(job.config.stripe.lookback)
        self.selected = 0
        self.unreadable_in_backlog = 0

    def subjects(self, placed: Iterable[Placed], selection: Selection, doing: str) -> None:
        for batch in self._batches(placed, doing):
            self._spool.add(self._spooled(batch, selection))

    def context(
        self,
        placed: Iterable[Placed],
        doing: str,
        scan: int = 0,
        selection: Selection | None = None,
    ) -> None:
        """Adds what has not been read already. Of a backlog `scan`, also notes what still waits."""
        for batch in self._batches(placed, doing):
            known = self._spool.known([message.id for message, _ in batch])
            if scan:
                self._spool.still_waiting(list(known), scan)
            spooled = self._spooled([each for each in batch if each[0].id not in known], selection)
            if scan:
                self.unreadable_in_backlog += sum(
                    not (each.bill or each.copy.tombstone) for each in spooled
                )
            self._spool.add(spooled, scan)

    def _batches(self, placed: Iterable[Placed], doing: str) -> Iterator[list[Placed]]:
        """Gives up what it holds before passing on an error: a partial scan is still true."""
        batch: list[Placed] = []
        count = size = 0
        self._job.operator.progress(doing)
        try:
            for each in placed:
                batch.append(each)
                size += len(each[0].body or b"")
                if len(batch) >= _BATCH_MESSAGES or size >= BATCH_BYTES:
                    self._job.operator.progress(doing, count := count + len(batch))
                    full, batch, size = batch, [], 0
                    yield full
        except (IncompleteScan, Unsupported):
            yield batch
            raise
        if batch:
            yield batch

    def _spooled(self, batch: Sequence[Placed], selection: Selection | None) -> list[Spooled]:
        if not batch:
            return []
        copies = [self._copy(message, place) for message, place in batch]
        customers = list({copy.ask.customer for copy in copies if copy.ask.customer})
        payers = self._job.records.stripe_customers(customers)
        acts = self._job.journal.acts(Filter(ids=[copy.id for copy in copies], kinds=REMOVALS))
        removals = {(act.subject, act.digest): cast(Removal, act.kind) for act in acts}
        spooled = []
        for copy, (message, _) in zip(copies, batch, strict=True):
            copy.payer = payers.get(copy.ask.customer, "")
            copy.removal = removals.get((copy.id, copy.digest))
            copy.selected = selection is not None and selection.takes(copy)
            self.selected += copy.selected
            identity = copy.ask.identity
            name = bill_name(dict(zip(self._columns, identity, strict=True))) if identity else ""
            spooled.append(Spooled(copy, name, window_start(copy, self._lookback), message))
        return spooled

    def _copy(self, message: Message, place: Place) -> Copy:
        reader, defect = self._job.reader, message.defect
        try:
            ask = reader.ask(reader.fields(message))
        except Unreadable as problem:
            ask, defect = NO_ASK, defect or str(problem)
        return Copy(
            message.id,
            ask,
            "",
            digest=message.digest(),
            published_at=message.published_at,
            stored_at=message.stored_at,
            dead_lettered_at=message.dead_lettered_at,
            lane=message.lane,
            error=message.error,
            claim=message.claim,
            parked_from=message.parked_from,
            transaction=message.transaction,
            tombstone=message.body is None and not message.defect,
            defect=defect,
            place=place,
        )
