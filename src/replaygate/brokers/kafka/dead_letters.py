"""Scans the dead-letter topic, and keeps replaygate's own group at the first unsettled letter."""

import time
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from replaygate.brokers.kafka.clients import failure
from replaygate.brokers.kafka.cluster import Cluster, Lane
from replaygate.brokers.kafka.reader import Reader
from replaygate.brokers.kafka.records import as_dead_letter, place_of
from replaygate.brokers.message import Message
from replaygate.core.errors import ReplaygateError

# Asking the broker for every batch would take longer than sending it. The journal holds what is
# settled, so a commit that is late, or lost in a crash, only shows as lag until the next run.
_SYNC_SECONDS = 1.0


class Ledger:
    """What scans have found in one partition, at 17 bytes a letter."""

    def __init__(self) -> None:
        self.scanned_until = 0
        self._offsets = array("q")
        self._digests = array("q")
        self._settled = bytearray()

    def add(self, offset: int, message: Message) -> None:
        if offset >= self.scanned_until:
            self._offsets.append(offset)
            self._digests.append(_fingerprint(message))
            self._settled.append(0)
            self.scanned_until = offset + 1

    def holds(self, offset: int, message: Message) -> bool:
        index = self._index(offset)
        return index is not None and self._digests[index] == _fingerprint(message)

    def settle(self, offset: int) -> None:
        if (index := self._index(offset)) is not None:
            self._settled[index] = 1

    def settle_before(self, offset: int) -> None:
        count = bisect_left(self._offsets, offset)
        self._settled[:count] = b"\1" * count

    def first_unsettled(self) -> int:
        index = self._settled.find(0)
        return self.scanned_until if index < 0 else self._offsets[index]

    def _index(self, offset: int) -> int | None:
        offsets = self._offsets
        if not offsets or not offsets[0] <= offset <= offsets[-1]:
            return None
        index = offset - offsets[0]  # Right unless the log has gaps.
        if index >= len(offsets) or offsets[index] != offset:
            index = bisect_left(offsets, offset)
        return index if offsets[index] == offset else None


class DeadLetters:
    """Also the holder: a record in a log never changes, so there is nothing to lock."""

    def __init__(self, cluster: Cluster, reader: Reader) -> None:
        self._cluster, self._reader, self._config = cluster, reader, cluster.config
        self._topic_id: str | None = None
        self._ledgers: defaultdict[Lane, Ledger] = defaultdict(Ledger)
        self._starts: dict[Lane, int] = {}
        self._check_due = self._commit_due = 0.0
        self._uncommitted = False

    def scan(self, *, only_new: bool) -> Iterator[Message]:
        topic = self._cluster.topic(self._config.dead_letter)
        if topic.id != self._topic_id:
            self._topic_id, self._ledgers = topic.id, defaultdict(Ledger)
        ledgers = self._ledgers
        starts, ends = self._cluster.starts(topic.lanes), self._cluster.ends(topic.lanes)
        spans = {
            lane: range(max(start, ledgers[lane].scanned_until if only_new else 0), ends[lane])
            for lane, start in starts.items()
        }
        for lane, offset, record, transaction in self._reader.records(spans):
            if message := as_dead_letter(self._config, lane, offset, record, transaction):
                ledgers[lane].add(offset, message)
                yield message
        for lane, end in ends.items():
            ledgers[lane].scanned_until = max(end, ledgers[lane].scanned_until)

    @contextmanager
    def held(self) -> Iterator["DeadLetters"]:
        self._check_due = 0.0
        self._commit_due = time.monotonic() + _SYNC_SECONDS
        try:
            yield self
        except BaseException:
            with suppress(ReplaygateError):  # the first failure is the one to report
                self._commit()
            raise
        self._commit()

    def take(self, messages: Sequence[Message]) -> list[Message]:
        if messages and time.monotonic() >= self._check_due:
            self._check_log()
        taken = []
        for message in messages:
            lane, offset = place_of(message)
            kept = lane in self._starts and offset >= self._starts[lane]
            if kept and self._ledgers[lane].holds(offset, message):
                taken.append(message)
        return taken

    def settle(self, messages: Sequence[Message]) -> None:
        for lane, offset in map(place_of, messages):
            self._ledgers[lane].settle(offset)
            self._uncommitted = True
        if time.monotonic() >= self._commit_due:
            self._commit()

    def _check_log(self) -> None:
        """A record leaves a log when it expires, or when the topic is created anew."""
        topic = self._cluster.topic(self._config.dead_letter)
        if topic.id != self._topic_id:
            for _ in self.scan(only_new=False):
                pass
        self._starts = self._cluster.starts(topic.lanes)
        self._check_due = time.monotonic() + _SYNC_SECONDS

    def _commit(self) -> None:
        if not self._uncommitted:
            return
        group = self._config.own_group
        committed = self._cluster.commits([group])[group]
        for lane, ledger in self._ledgers.items():
            ledger.settle_before(committed.get(lane, 0))
        offsets = {lane: ledger.first_unsettled() for lane, ledger in self._ledgers.items()}
        for error in self._cluster.commit(group, offsets).values():
            raise failure(self._config, error, f"commit offsets for the group {group}")
        self._uncommitted, self._commit_due = False, time.monotonic() + _SYNC_SECONDS


def _fingerprint(message: Message) -> int:
    """Covers what `Message.digest` does, at a tenth of the cost: it never leaves this process."""
    return hash((message.published_at, message.body))
