"""Holds dead letters while they are sent or discarded."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from replaygate.brokers.message import Message
from replaygate.brokers.protocols import Holder
from replaygate.core.actions import skip
from replaygate.workflows.assess.assessment import Assessment
from replaygate.workflows.deliver.leftovers import finished_letters
from replaygate.workflows.results import Result
from replaygate.workflows.scratch import batches

BATCH = 250

Taken = list[tuple[Result, Message]]


class Holding:
    """History, and what only the journal keeps, need neither taking nor settling."""

    def __init__(self, assessment: Assessment, holder: Holder | None) -> None:
        self._job, self._spool, self._holder = assessment.job, assessment.spool, holder

    def take(self, batch: Sequence[Result]) -> Taken:
        """Those that are still there, with their messages. The others are reported as gone."""
        messages = self._spool.messages(result.number for result in batch)
        pairs = list(zip(batch, messages, strict=True))
        if self._holder is None:
            return pairs
        queued = self._queued(messages)
        if not (gone := {m.id for m in queued} - {m.id for m in self._holder.take(queued)}):
            return pairs
        self._job.results.overrule((r.number for r, m in pairs if m.id in gone), skip("gone"))
        return [pair for pair in pairs if pair[1].id not in gone]

    def settle(self, messages: Sequence[Message]) -> None:
        if self._holder and (queued := self._queued(messages)):
            self._holder.settle(queued)

    def _queued(self, messages: Sequence[Message]) -> Sequence[Message]:
        kept = self._job.kept_by_journal
        return [message for message in messages if message.id not in kept] if kept else messages


@contextmanager
def holding(assessment: Assessment) -> Iterator[Holding]:
    """First settles what the journal shows as done, which a stopped run may have left queued."""
    if assessment.job.origin.source != "dlq":
        yield Holding(assessment, None)
        return
    with assessment.job.broker.holder() as holder:
        for numbers in batches(finished_letters(assessment), assessment.spool.batch_size(BATCH)):
            holder.settle(holder.take(assessment.spool.messages(numbers)))
        yield Holding(assessment, holder)
