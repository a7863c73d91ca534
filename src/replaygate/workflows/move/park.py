"""`backlog park`: makes dead letters of the backlog, through its last unsafe message."""

from collections.abc import Iterator, Sequence

from replaygate.brokers.message import Message
from replaygate.brokers.protocols import Parking
from replaygate.core.actions import Decision, let_through, skip
from replaygate.core.copies import Place
from replaygate.core.errors import Notice, ServiceError, Unsupported
from replaygate.report.json_report import Plan
from replaygate.workflows import sources
from replaygate.workflows.assess.assessment import Assessment
from replaygate.workflows.assess.intake import EVERYTHING
from replaygate.workflows.discard import removal
from replaygate.workflows.job import Job
from replaygate.workflows.move.engine import (
    require_stopped_consumer,
    require_within,
    save_positions,
)
from replaygate.workflows.origin import Origin
from replaygate.workflows.results import Result
from replaygate.workflows.scratch import batches

_BATCH = 1000
_VERIFY_SECONDS = 60
_PARK = Decision("replay", "park")
_RESTART = Notice(
    "start-consumer",
    "Nothing unsafe is left in the backlog. Start the consumer, once its own fault is mended.",
    "replaygate backlog check",
)


def park(job: Job, *, everything: bool = False, plan: Plan | None = None) -> Assessment:
    broker = job.broker
    if not isinstance(broker, Parking):
        detail = f"[{job.config.broker}] cannot park."
        raise Unsupported("no-parking", detail, "replaygate backlog check")
    job.origin = Origin("backlog")
    job.lock_if_executing()
    assessment = Assessment(job)
    assessment.needs_right_account = False  # Parking charges nobody and loses nothing.
    sources.read(assessment)
    assessment.decide(let_through)
    if job.report.refusals:
        return assessment
    _choose(assessment, broker, everything)
    if not job.results.any("replay"):
        job.note(Notice("nothing-to-park", "Nothing in the backlog needs parking."))
        return assessment
    if plan:
        require_within(job, plan, {e.id for _, e in job.results.entries() if e.action == "replay"})
    require_stopped_consumer(job)
    if job.execute:
        _execute(assessment, broker)
        job.report.notes = [n for n in job.report.notes if n.reason != "consumer-unknown"]
        job.note(_RESTART)
    job.report.next = "replaygate dlq inspect" if job.execute else job.go_ahead()
    return assessment


def _choose(assessment: Assessment, broker: Parking, everything: bool) -> None:
    job, spool = assessment.job, assessment.spool
    unsafe = [n for n, entry in job.results.entries() if everything or entry.action == "refuse"]
    size = spool.batch_size(_BATCH)
    messages = (message for page in batches(unsafe, size) for message in spool.messages(page))
    chosen: list[int] = []
    selected = assessment.intake.selected
    for batch in batches(broker.parking_range(messages), size):
        # Some brokers would bring acknowledged messages back, so those are parked too.
        known = spool.numbers([message.id for message in batch])
        extra = [(message, Place.REWOUND) for message in batch if message.id not in known]
        if extra:
            assessment.intake.subjects(extra, EVERYTHING, "Reading what parking affects")
            known = spool.numbers([message.id for message in batch])
        chosen += known.values()
    if spool.select(chosen) or assessment.intake.selected > selected:
        assessment.read_evidence()
        assessment.decide(let_through)
    job.results.overrule_all(skip("left-waiting"))
    job.results.overrule(chosen, _PARK)


def _execute(assessment: Assessment, broker: Parking) -> None:
    job = assessment.job
    job.begin()
    save_positions(job)
    try:
        for _, messages in _chosen(assessment):
            with job.operator.uninterrupted():
                job.writer.confirm_lock()
                broker.park(_lacking(assessment, messages))
        _verify(assessment)
        for results, messages in _chosen(assessment):
            pairs = zip(results, messages, strict=True)
            job.record([removal(job, "parked", result, message, None) for result, message in pairs])
        with job.operator.uninterrupted():
            job.writer.confirm_lock()
            broker.advance()
    except BaseException:
        job.results.overrule_unsent(skip("not-reached"))
        job.note(Notice("parking-unfinished", "Nothing is lost. Run it again.", job.go_ahead()))
        raise


def _verify(assessment: Assessment) -> None:
    clock = assessment.job.clock
    deadline = clock.time() + _VERIFY_SECONDS
    while True:
        assessment.read_dead_letters(only_new=True)
        missing = sum(len(_lacking(assessment, messages)) for _, messages in _chosen(assessment))
        if not missing:
            return
        if clock.time() > deadline:
            raise ServiceError(
                "park-unverified",
                f"{missing:,} parked messages cannot be found in the dead-letter queue, so the "
                "consumer's position was left as it was.",
            )
        clock.sleep(1)


def _chosen(assessment: Assessment) -> Iterator[tuple[list[Result], list[Message]]]:
    count, size = 0, assessment.spool.batch_size(_BATCH)
    for batch in batches(assessment.job.results.with_action("replay"), size):
        assessment.job.operator.progress("Parking", count := count + len(batch))
        yield batch, assessment.spool.messages(result.number for result in batch)


def _lacking(assessment: Assessment, messages: Sequence[Message]) -> list[Message]:
    """Those with no copy among the dead letters. An aborted message was never a bill."""
    copies = assessment.spool.parked_copies([message.id for message in messages])
    parked = {(copy.parked_from, copy.body or None) for copy in copies}
    wanted = (message for message in messages if message.transaction != "aborted")
    return [message for message in wanted if (message.id, message.body or None) not in parked]
