"""Decides which repairs a run may make."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from replaygate.core import repairs
from replaygate.core.actions import Conditions, Decision, refusal_by_verdict, refuse, skip
from replaygate.core.findings import Bill, Verdict
from replaygate.core.payments import Charge
from replaygate.core.repairs import Mend
from replaygate.journal.protocols import Filter
from replaygate.report.model import Entry, Repair
from replaygate.workflows.assess.assessment import Assessment
from replaygate.workflows.assess.entries import entry_of
from replaygate.workflows.bounds import Allowance, Bounds, overruled
from replaygate.workflows.results import Result

DUPLICATE_OF = "a duplicate of "
"""Begins the reason of the link that is journalled before each refund."""


@dataclass
class Task:
    """The repairs that are planned for one bill."""

    payer: str
    name: str
    numbers: list[int]
    lines: list[Repair]


class Planner:
    def __init__(self, assessment: Assessment, bounds: Bounds, *, refunding: bool) -> None:
        self._assessment, self._job, self._bounds = assessment, assessment.job, bounds
        self.refunding = refunding
        self.rows_left = False
        """Whether an earlier run has refunded a charge that a row still names."""
        self._allowance = Allowance(bounds)
        self._lines: list[Repair] = []
        self._payments: set[str] = set()
        self._job.report.repairs = self._lines

    def tasks(self) -> list[Task]:
        tasks = list[Task]()
        self._job.results.put(self._entries(tasks))
        return tasks

    def _entries(self, tasks: list[Task]) -> Iterator[tuple[Result, Entry]]:
        """Adds to `tasks` as it goes."""
        columns, conditions = list(self._job.config.message.identity), self._assessment.conditions()
        verdicts = self._assessment.selection.verdicts
        for bill in self._assessment.bills():
            self.rows_left |= self.refunding and bool(self._rows_of_extras(bill))
            if not verdicts or bill.verdict in verdicts:
                copies = [copy for copy in bill.copies if copy.selected]
                decision, lines = self._decide(bill, conditions)
                if lines:
                    tasks.append(Task(bill.payer, bill.name, [c.number for c in copies], lines))
                yield from (entry_of(bill, copy, decision, columns) for copy in copies)

    def mends(self, bill: Bill) -> list[Mend]:
        if self.refunding:
            return repairs.refunds(bill)
        selection = self._assessment.selection
        mends = repairs.rows(bill, named=selection.names_bills)
        if selection.names_bills or Verdict.STALE_RECORD in selection.verdicts:
            return mends
        return [mend for mend in mends if mend.kind != "remove"] or self._rows_of_extras(bill)

    def _rows_of_extras(self, bill: Bill) -> list[Mend]:
        """Rows that still count a duplicate that was refunded here. They go under a plan."""
        if bill.verdict is not Verdict.BILLED or len(bill.records) < 2:
            return []
        idle = (mend.record for mend in repairs.rows(bill, named=True))
        return [Mend("remove", False, record=r) for r in idle if r and r.charge in self._refunded]

    @cached_property
    def _refunded(self) -> set[str]:
        """By the link, since a run can die between a refund and its entry."""
        links = self._job.journal.acts(Filter(kinds=["link"]))
        return {act.subject for act in links if act.reason.startswith(DUPLICATE_OF)}

    def _decide(self, bill: Bill, conditions: Conditions) -> tuple[Decision, list[Repair]]:
        mends = self.mends(bill)
        if not mends:
            return self._without_mends(bill), []
        if repairs.too_young(bill, conditions):
            return refuse("quiet-period"), []
        if not conditions.backlog_known and any(m.payment and not m.sure for m in mends):
            return refuse("needs-ruling"), []  # A rival may be waiting where we cannot see.
        lines, obstacle = [], None
        for mend in mends:
            line = line_of(bill, mend)
            # One stray payment can be likely for two bills that both have their own.
            if line.payment in self._payments:
                continue
            self._lines.append(line)
            if reason := self._obstacle(line):
                line.status = "left" if reason == "limit" else "refused"
                line.detail = obstacle = reason
            else:
                lines.append(line)
                self._payments.update(filter(None, [line.payment]))
        if lines:
            return Decision("replay", "refund" if self.refunding else "mend-record"), lines
        return overruled(obstacle) if obstacle else skip("nothing-to-repair"), []

    def _without_mends(self, bill: Bill) -> Decision:
        own = Verdict.DUPLICATE if self.refunding else Verdict.ORPHAN_CHARGE
        if bill.verdict is own:
            return refuse("needs-ruling")
        if not self.refunding and bill.verdict in (Verdict.DUPLICATE, Verdict.STALE_RECORD):
            return refusal_by_verdict(bill)
        return refusal_by_verdict(bill) if bill.gap and bill.name else skip("nothing-to-repair")

    def _obstacle(self, line: Repair) -> str | None:
        plan = self._bounds.plan
        if line.needs_plan and plan is None and self._job.execute:
            return "needs-plan"
        if plan and not plan.allows_repair(line):
            return "limit" if plan.left_for_later(line) else "needs-plan"
        return self._allowance.take(line.amount, line.currency)


def line_of(bill: Bill, mend: Mend) -> Repair:
    source = mend.payment.payment.source if mend.payment else None
    amount = source.amount if source else 0
    if mend.kind == "refund" and isinstance(source, Charge):
        amount -= source.amount_refunded
    return Repair(
        kind=mend.kind,
        key=bill.ask.key,
        customer=bill.payer,
        payment=source.id if source else None,
        kept=mend.kept.payment.id if mend.kept else None,
        row=None if mend.record is None else mend.record.charge or "",
        amount=amount,
        currency=source.currency if source else bill.ask.currency,
        needs_plan=not mend.sure,
    )
