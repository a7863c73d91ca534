"""Makes planned repairs, each only if fresh evidence still calls for it."""

from collections.abc import Iterable, Sequence
from itertools import chain

from replaygate.core import repairs
from replaygate.core.actions import refuse, skip
from replaygate.core.bills import Record
from replaygate.core.errors import Refusal
from replaygate.core.findings import Bill
from replaygate.core.repairs import Mend
from replaygate.report.json_report import gist
from replaygate.report.model import Repair
from replaygate.workflows.assess.assessment import EVIDENCE_LIFETIME, Assessment, too_slow_to_write
from replaygate.workflows.repair.planner import DUPLICATE_OF, Planner, Task, line_of

_REFUNDED_TOGETHER = 20
_WRITTEN_TOGETHER = 200
_REFUND_STANDS = ("succeeded", "pending", "charge_already_refunded")


class Mender:
    def __init__(self, assessment: Assessment, planner: Planner) -> None:
        self._assessment, self._job, self._planner = assessment, assessment.job, planner
        self._changed: set[Record] = set()
        self._begun = 0
        self.refunded_a_recorded_charge = False

    def carry_out(self, tasks: Sequence[Task]) -> None:
        size = _REFUNDED_TOGETHER if self._planner.refunding else _WRITTEN_TOGETHER
        try:
            self._job.begin()
            done = 0
            while batch := tasks[done : done + size]:
                done += (finished := self._batch(batch))
                if finished < len(batch):
                    if size == 1:
                        raise too_slow_to_write()
                    size = max(1, size // 4)
        finally:
            self._job.results.overrule_unsent(skip("not-reached"))

    def _batch(self, tasks: Sequence[Task]) -> int:
        """How many of the tasks were dealt with before the evidence grew too old."""
        bills = self._judged_afresh(tasks)
        for index, task in enumerate(tasks):
            for line in (line for line in task.lines if line.status == "planned"):
                if self._assessment.due_for_refresh():
                    bills = self._judged_afresh(tasks[index:])
                if self._planner.refunding:
                    self._read_again([line])
                    bills |= {bill.name: bill for bill in self._assessment.bills([task.payer])}
                if self._assessment.age() > EVIDENCE_LIFETIME:
                    return index
                self._make(task, line, bills.get(task.name))
        return len(tasks)

    def _judged_afresh(self, tasks: Sequence[Task]) -> dict[str, Bill]:
        assessment = self._assessment
        payers = sorted({task.payer for task in tasks if task.payer})
        if not assessment.vouches_for_all() and not self._planner.refunding:
            self._read_again(line for task in tasks for line in task.lines)
        assessment.refresh(payers)
        unowned = assessment.cases.unowned() if any(not task.payer for task in tasks) else ()
        return {bill.name: bill for bill in chain(unowned, assessment.bills(payers))}

    def _read_again(self, lines: Iterable[Repair]) -> None:
        ids = sorted({id for line in lines for id in (line.payment, line.kept) if id})
        for page in self._job.payments.by_id(ids):
            self._assessment.spool.add_page(page)
            if page.failed or page.missing:
                unread = ", ".join([*page.failed, *page.missing])
                raise Refusal(
                    "evidence-incomplete",
                    f"{unread} could not be read again.",
                    self._job.go_ahead(),
                )

    def _make(self, task: Task, line: Repair, bill: Bill | None) -> None:
        job = self._job
        job.operator.progress("Repairing", self._begun)
        self._begun += 1
        mend = self._still_wanted(bill, line) if bill else None
        with job.operator.uninterrupted():
            line.status, line.detail = "failed", "the evidence changed after the plan was made"
            try:
                if bill and mend:
                    job.writer.confirm_lock()
                    line.detail = "the run stopped before it knew the result"
                    job.results.mark_sent((number, None) for number in task.numbers)
                    act = self._refund if self._planner.refunding else self._write
                    done, line.detail = act(bill, mend)
                    line.status = "done" if done else "failed"
            finally:
                if line.status == "failed":
                    job.results.overrule(task.numbers, refuse("repair-failed"))

    def _still_wanted(self, bill: Bill, line: Repair) -> Mend | None:
        if repairs.too_young(bill, self._assessment.conditions()):
            return None
        for mend in self._planner.mends(bill):
            same = gist(line_of(bill, mend)) == gist(line)
            if same and (mend.sure or line.needs_plan) and mend.record not in self._changed:
                return mend
        return None

    def _refund(self, bill: Bill, mend: Mend) -> tuple[bool, str]:
        job, line = self._job, line_of(bill, mend)
        charge, kept = line.payment or "", line.kept or ""
        # Linked first, so that once refunded it is never taken for another bill's payment.
        job.record([job.act("link", charge, bill.name, line.key, DUPLICATE_OF + kept)])
        refund = job.refunder.refund(charge, kept, f"replaygate-refund-{charge}-{job.report.run}")
        detail = f"{refund.id or 'no refund'} {refund.status}"
        job.record([job.act("refund", charge, bill.name, line.key, f"kept {kept}", detail=detail)])
        self.refunded_a_recorded_charge |= bool(mend.payment and mend.payment.recorded)
        return refund.status in _REFUND_STANDS, detail

    def _write(self, bill: Bill, mend: Mend) -> tuple[bool, str]:
        job, writer = self._job, self._job.record_writer
        charge = mend.payment.payment.id if mend.payment else ""

        def before(old_row: str | None) -> None:
            job.record([job.act(mend.kind, charge, bill.name, bill.ask.key, detail=old_row)])

        if (row := mend.record) is not None:
            self._changed.add(row)
            done = writer.set_charge(row, charge, before) if charge else writer.delete(row, before)
        else:
            paid_at = mend.payment.payment.created if mend.payment else 0
            done = writer.insert(bill.ask, charge, paid_at, before, self._fields(bill))
        return done, "" if done else "the table changed after it was read"

    def _fields(self, bill: Bill) -> dict[str, object]:
        """The message's own fields, which `repair_sql` may use."""
        numbers = [copy.number for copy in bill.copies if copy.ask == bill.ask]
        for message in self._assessment.spool.messages(numbers[:1]):
            return {**self._job.reader.document(message), **self._job.reader.fields(message)}
        return {}
