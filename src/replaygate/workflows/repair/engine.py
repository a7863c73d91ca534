"""Plans the repairs, checks that they can be made, and makes them."""

from replaygate.core.errors import UsageError
from replaygate.report.model import Repair
from replaygate.workflows import sources
from replaygate.workflows.assess.assessment import Assessment
from replaygate.workflows.assess.intake import Selection
from replaygate.workflows.bounds import Bounds
from replaygate.workflows.job import Job
from replaygate.workflows.repair.mender import Mender
from replaygate.workflows.repair.planner import Planner


def repair(job: Job, what: str, selection: Selection, bounds: Bounds) -> Assessment:
    job.lock_if_executing()
    assessment = Assessment(job, selection)
    sources.read(assessment)
    planner = Planner(assessment, bounds, refunding=what == "refunds")
    tasks = planner.tasks()
    rows = f"replaygate repair records {job.origin.flags()} --save-plan records-plan.json"
    if not (lines := [line for task in tasks for line in task.lines]):
        if planner.rows_left and not job.results.any("refuse"):
            job.report.next = rows
        elif job.origin.source == "dlq" and not job.results.any("refuse"):
            job.report.next = job.origin.look()
        return assessment
    if job.config.live:
        _require_means(job, lines)
    if job.execute:
        mender = Mender(assessment, planner)
        mender.carry_out(tasks)
        rows_left = planner.rows_left or mender.refunded_a_recorded_charge
        job.report.next = rows if rows_left else job.origin.look()
    elif job.plan_path is None and any(line.needs_plan for line in lines):
        job.report.next = job.again("--save-plan", f"{what}-plan.json")
    else:
        job.report.next = job.go_ahead()
    return assessment


def _require_means(job: Job, lines: list[Repair]) -> None:
    """A dry run only says what is lacking."""
    kinds, lack = {line.kind for line in lines}, None
    if "refund" in kinds and job.config.stripe.refund_api_key is None:
        lack = UsageError(
            "no-refund-key",
            "To refund, set [stripe] refund_api_key to a key that may write refunds. The everyday "
            "key stays read-only.",
        )
    elif "insert" in kinds and (obstacle := job.record_writer.obstacle()):
        lack = UsageError(obstacle.reason, obstacle.detail)
    if lack and job.execute:
        raise lack
    if lack:
        job.note(lack.notice)
