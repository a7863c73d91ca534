"""`dlq discard`: settles dead letters that are billed, or writes off named messages."""

from replaygate.brokers.message import Message
from replaygate.core import actions
from replaygate.core.actions import refuse
from replaygate.core.errors import UsageError
from replaygate.journal.protocols import Act, Kind
from replaygate.workflows import sources
from replaygate.workflows.assess.assessment import Assessment
from replaygate.workflows.assess.intake import Selection
from replaygate.workflows.bounds import Bounds
from replaygate.workflows.deliver.holding import BATCH, Holding, holding
from replaygate.workflows.deliver.leftovers import left_unsettled
from replaygate.workflows.deliver.stopping import resumable
from replaygate.workflows.job import Job
from replaygate.workflows.results import Result


def discard(job: Job, selection: Selection, reason: str | None, bounds: Bounds) -> Assessment:
    if reason is not None and not (selection.ids or selection.verdicts):
        raise UsageError("id-needed", "--reason writes messages off, so name each with --id.")
    if job.origin.source != "dlq" and reason is None:
        detail = (
            "Only dead letters can be discarded. Others are written off, with --id and --reason."
        )
        raise UsageError("reason-needed", detail)
    job.lock_if_executing()
    assessment = Assessment(job, selection)
    assessment.needs_right_account = reason is None  # A write-off rests on the operator's word.
    sources.read(assessment)
    assessment.decide(actions.discard if reason is None else actions.write_off)
    bounds.apply(job)
    needs_plan = reason is not None and not selection.ids and job.plan_path is None
    allowed = job.results.any("replay")
    if job.execute and needs_plan:
        job.results.overrule_unsent(refuse("needs-plan"))
    elif job.execute:
        if allowed or not job.report.refusals:
            _execute(assessment, reason)
    elif allowed or left_unsettled(job):
        job.report.next = job.again("--save-plan", "plan.json") if needs_plan else job.go_ahead()
    return assessment


def _execute(assessment: Assessment, reason: str | None) -> None:
    job = assessment.job
    with resumable(job):
        job.begin(reason, ask=job.results.any("replay"))
        assessment.close_claims()
        with holding(assessment) as held:
            size, reached, done = assessment.spool.batch_size(BATCH), 0, 0
            while batch := list(job.results.with_action("replay", reached, size)):
                _remove(assessment, held, batch, reason)
                reached = batch[-1].number
                job.operator.progress("Discarding", done := done + len(batch))
    if job.results.any("replay"):
        job.report.next = job.origin.look()


def _remove(assessment: Assessment, held: Holding, batch: list[Result], reason: str | None) -> None:
    job = assessment.job
    pairs = held.take(batch)  # First, since it may wait for another receiver's locks.
    if pairs and reason is None and not assessment.vouches_for_all():
        payers = sorted({result.payer for result, _ in pairs})
        assessment.refresh(payers)
        assessment.decide(actions.discard, payers, only={result.number for result, _ in pairs})
        allowed = {result.number for result in job.results.still_allowed(batch)}
        pairs = [pair for pair in pairs if pair[0].number in allowed]
    kind: Kind = "discarded" if reason is None else "written-off"
    with job.operator.uninterrupted():
        job.record([removal(job, kind, result, message, reason) for result, message in pairs])
        job.results.mark_sent((result.number, None) for result, _ in pairs)
        held.settle([message for _, message in pairs])


def removal(job: Job, kind: Kind, result: Result, message: Message, reason: str | None) -> Act:
    return job.act(
        kind, message.id, result.bill, result.key, reason, digest=result.digest, message=message
    )
