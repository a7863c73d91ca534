"""`dlq inspect`, `dlq reingest` and `replay`: judge each message, and send the useful ones."""

import math
from dataclasses import dataclass

from replaygate.core.actions import refuse, republish
from replaygate.core.errors import Notice
from replaygate.core.outcomes import Outcome
from replaygate.workflows import sources
from replaygate.workflows.assess.assessment import Assessment
from replaygate.workflows.assess.intake import EVERYTHING, Selection
from replaygate.workflows.bounds import UNBOUNDED, Bounds
from replaygate.workflows.deliver.holding import holding
from replaygate.workflows.deliver.leftovers import left_unsettled, report_unlisted_doubts
from replaygate.workflows.deliver.quiet import quiet_until, wait_until
from replaygate.workflows.deliver.sender import Sender
from replaygate.workflows.deliver.stopping import resumable
from replaygate.workflows.deliver.waves import send_in_waves
from replaygate.workflows.job import Job


@dataclass(frozen=True, kw_only=True)
class Sending:
    canary: int = 1
    wait: float = 120
    rate: float | None = None
    backlog_drained: str | None = None
    also_deliver_to: frozenset[str] = frozenset()


def deliver(
    job: Job, selection: Selection, sending: Sending, bounds: Bounds = UNBOUNDED
) -> Assessment:
    job.lock_if_executing()
    assessment = Assessment(job, selection)
    assessment.trust_absorption = sending.canary > 0
    assessment.backlog_vouched_for = sending.backlog_drained is not None
    sources.read(assessment)
    assessment.decide(republish)
    bounds.apply(job)
    if job.results.any("replay"):
        _check_destination(job, sending)
    allowed = job.results.any("replay")
    start_at = quiet_until(assessment) if allowed else 0
    if not job.execute:
        if allowed or left_unsettled(job):
            job.report.next = job.go_ahead()
    elif allowed or not job.report.refusals:
        _execute(assessment, sending, start_at)
    if selection == EVERYTHING:
        report_unlisted_doubts(job)
    return assessment


def _check_destination(job: Job, sending: Sending) -> None:
    hazards = job.broker.publish_hazards()
    named = {*job.config.consumer.also_deliver_to, *sending.also_deliver_to}
    if others := [name for name in job.broker.other_readers() if name not in named]:
        flags = [word for name in others for word in ("--also-deliver-to", name)]
        detail = (
            f"A publish would also reach {', '.join(others)}. If a second copy does no harm "
            "there, name them in [consumer] also_deliver_to, or on the command line."
        )
        hazards.append(Notice("other-readers", detail, job.again(*flags)))
    if hazards:
        job.report.refusals += hazards
        job.results.overrule_unsent(refuse(hazards[0].reason))
    elif sending.canary and job.broker.status().consumers == 0:
        detail = (
            "No consumer is connected. Start it, if its backlog is safe. If it is stopped on "
            "purpose, give --canary 0."
        )
        job.note(Notice("no-consumer", detail, "replaygate backlog check"))


def _execute(assessment: Assessment, sending: Sending, start_at: float) -> None:
    job = assessment.job
    reason = sending.backlog_drained and f"backlog drained: {sending.backlog_drained}"
    with resumable(job):
        run = job.begin(reason, ask=job.results.any("replay"))
        assessment.close_claims()
        wait_until(job, start_at)
        _drop_note(job, "quiet-wait")
        with holding(assessment) as held:
            sender = Sender(assessment, held, run, sending.rate)
            if start_at:
                sender.distrust_evidence()
            try:
                if sending.canary:
                    send_in_waves(assessment, sender, sending.canary, sending.wait)
                else:
                    sender.send(math.inf)
            finally:
                outcomes = job.results.outcomes()
                if set(outcomes) - {Outcome.SENT}:
                    _drop_note(job, "no-consumer")
            sender.require_none_rejected()
    _note_open_claims(job, outcomes[Outcome.SENT] + outcomes[Outcome.OPEN])


def _drop_note(job: Job, reason: str) -> None:
    """For a warning with the plan, which events have overtaken."""
    job.report.notes[:] = [note for note in job.report.notes if note.reason != reason]


def _note_open_claims(job: Job, count: int) -> None:
    if count:
        detail = (
            f"No payment has yet come of {count:,} of the copies. Their claims stay open: look at "
            "them again when the consumer has finished."
        )
        job.note(Notice("claims-open", detail, f"replaygate journal resolve {job.report.run}"))
