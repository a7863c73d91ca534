"""What earlier runs left unfinished: dead letters to settle, and claims in doubt."""

from collections.abc import Iterator

from replaygate.core.claims import DELIVERED, ClaimState
from replaygate.core.errors import Notice
from replaygate.journal.protocols import Filter
from replaygate.workflows.assess.assessment import Assessment
from replaygate.workflows.assess.gather import CHUNK
from replaygate.workflows.job import Job
from replaygate.workflows.scratch import batches


def finished_letters(assessment: Assessment) -> Iterator[int]:
    """Numbers of the dead letters that the journal shows as sent or removed.

    Selected or not: in a log, a position passes a letter only if all before it are settled.
    """
    spool, journal = assessment.spool, assessment.job.journal
    for letters in batches(spool.dead_letters(), CHUNK):
        where = Filter(bills=[bill for _, bill, _ in letters], kinds=DELIVERED)
        claims = [each.claim for each in journal.claims(where)]
        sent = {(claim.message_id, claim.digest) for claim in claims}
        claimed = {claim.bill for claim in claims}
        for copy in spool.numbered(n for n, bill, removal in letters if removal or bill in claimed):
            removed = copy.removal in ("discarded", "written-off")
            if removed or (copy.id, copy.digest) in sent:
                yield copy.number


def left_unsettled(job: Job) -> bool:
    """A log lists settled letters too, so only the journal can tell that some may not be."""
    done = job.results.with_reason("replayed", "discarded", "written-off")
    if job.origin.source != "dlq" or next(done, None) is None:
        return False
    settled = True
    for run in job.journal.runs(Filter()):
        if run.pipeline != job.config.name:
            continue
        if run.command.startswith("replaygate dlq "):
            settled = run.outcome == "done"
        elif run.command.startswith("replaygate journal resolve"):
            settled = False
    if settled and not _sent_after_all(job, _doubts(job)):
        return False
    detail = (
        "Letters that were replayed or discarded may still be in the queue. Executing settles "
        "them, and sends none of them again."
    )
    job.note(Notice("unsettled", detail, job.go_ahead()))
    return True


def report_unlisted_doubts(job: Job) -> None:
    """A claim can outlive its message's place in the queue, and must not go unseen with it."""
    if not (doubts := _doubts(job)) or next(job.results.with_reason("claim-in-doubt"), None):
        return
    if count := len(doubts) - _sent_after_all(job, doubts):
        detail = f"Claims in doubt, for messages that are not listed here: {count:,}."
        job.report.refusals.append(Notice("claim-in-doubt", detail, "replaygate journal resolve"))


def _doubts(job: Job) -> set[str]:
    """The bills for which this pipeline has a claim in doubt."""
    claims = list(job.journal.claims(Filter(kinds=[ClaimState.IN_DOUBT])))
    runs = job.journal.runs(Filter(ids=list({each.run for each in claims}))) if claims else ()
    ours = {run.id for run in runs if run.pipeline == job.config.name}
    return {each.claim.bill for each in claims if each.run in ours}


def _sent_after_all(job: Job, doubts: set[str]) -> int:
    """How many of them the evidence shows were sent, which a dry run cannot journal."""
    replayed = job.results.with_reason("replayed") if doubts else ()
    return len(doubts.intersection(result.bill for result in replayed))
