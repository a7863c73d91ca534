"""Reads in the order that work flows, so that nothing slips between two reads."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain

from msgspec.structs import replace

from replaygate.brokers.protocols import History
from replaygate.config.table import seconds
from replaygate.core.actions import Conditions, Policy, republish
from replaygate.core.claims import ClaimState
from replaygate.core.copies import Place
from replaygate.core.errors import IncompleteScan, Notice, Refusal, Unsupported, UsageError
from replaygate.core.findings import Bill
from replaygate.core.periods import SKEW
from replaygate.core.times import utc
from replaygate.journal.protocols import Filter
from replaygate.workflows.assess import gather
from replaygate.workflows.assess.cases import Case, Cases
from replaygate.workflows.assess.entries import entry_of
from replaygate.workflows.assess.intake import EVERYTHING, Intake, Placed, Selection
from replaygate.workflows.assess.keys import Keys
from replaygate.workflows.assess.roll_call import RollCall
from replaygate.workflows.assess.spool import Spool
from replaygate.workflows.job import Job
from replaygate.workflows.scratch import batches

EVIDENCE_LIFETIME = 60
"""Seconds after which evidence authorises no write."""
_LONGEST_USE = 30
_SHORTEST_USE = 1
_USE_PER_COST = 4
_MOST_HELD = 20_000
"""Copies, payments and links that wait for Events in memory, and may need no second judging."""


class Assessment:
    def __init__(self, job: Job, selection: Selection = EVERYTHING) -> None:
        self.job, self.selection = job, selection
        self.spool = job.keep(Spool())
        self.intake = Intake(job, self.spool)
        self.cases = Cases(job, self.spool)
        self._keys = Keys(job, self.spool)
        self._roll_call = job.keep(RollCall(job, self.spool))
        self.scheme = job.config.stable_key.scheme()
        self.trust_absorption = True
        self.backlog_vouched_for = False
        self.needs_right_account = True
        self.backlog_gap: Notice | None = None
        self._refresh_at = self._read_at = self._backlog_read_at = job.clock.time()
        self._all_read_at = self._read_at
        self.uses_broker = job.config.broker is not None and job.config.live
        self._backlog_scans = 0
        self._backlog_cost = 0.0
        self._believed = True

    def read(
        self,
        placed: Iterable[Placed],
        doing: str,
        *,
        holds: Collection[Place] = (),
        context: Iterable[Placed] = (),
    ) -> None:
        """`holds` names the queues that `placed` gives in full. The others are read as context."""
        self.read_subjects(placed, doing, holds=holds)
        if self.intake.selected:
            self.intake.context(context, doing)
            self.read_context(holds)
            self.read_evidence()
        elif self.selection != EVERYTHING:
            self._require_known_id()
            self.job.note(Notice("nothing-selected", "No message matches the selectors."))

    def read_subjects(
        self, placed: Iterable[Placed], doing: str, *, holds: Collection[Place]
    ) -> None:
        # Opening these first reports a wrong name before a long scan, not after it.
        _ = self.job.records, self.job.payments
        started = self.job.clock.time()
        try:
            self.intake.subjects(placed, self.selection, doing)
        except IncompleteScan as partial:
            self.job.report.refusals.append(partial.notice)
            if Place.BACKLOG in holds:
                self.backlog_gap = partial.notice
        self._backlog_read_at = self.job.clock.time()
        self._backlog_cost = self._backlog_read_at - started

    def read_context(self, holds: Collection[Place] = ()) -> None:
        if not self.uses_broker:
            return
        if Place.BACKLOG not in holds:
            self.read_backlog()
        # After the backlog, so that a copy that is dead-lettered meanwhile is in one of the two.
        if Place.DEAD not in holds or self.job.execute:
            self.read_dead_letters(only_new=Place.DEAD in holds)
        self._read_recent_history()

    def read_books(self) -> None:
        self.spool.want_customers()
        self.cases.read_rulings()
        self._weigh_declaration()
        gather.read_books(self.job, self.spool, self.spool.payers())

    def read_evidence(self) -> None:
        job, spool = self.job, self.spool
        self.read_books()
        self._roll_call.begin()
        self._stamp(self._backlog_read_at)
        states = spool.customer_states()
        if "missing" in states and "seen" not in states:
            detail = (
                "Stripe knows none of these customers. Is the key of the right account and mode, "
                "and is [message] customer the field that holds Stripe's id?"
            )
            notices = job.report.refusals if self.needs_right_account else job.report.notes
            notices.append(Notice("wrong-account", detail, "replaygate doctor"))

    def read_dead_letters(self, *, only_new: bool = False) -> None:
        letters = self.job.broker.dead_letters(only_new=only_new)
        if only_new:  # One that turns up during the run may have arrived this moment.
            letters = (
                replace(m, dead_lettered_at=m.dead_lettered_at or self.job.clock.time())
                for m in letters
            )
        try:
            self.intake.context(((m, Place.DEAD) for m in letters), "Reading dead letters")
        except IncompleteScan as partial:
            self.job.note(partial.notice)

    def read_backlog(self) -> None:
        if not self.uses_broker:
            self._backlog_read_at = self.job.clock.time()
            return
        self._backlog_scans += 1
        started = self.job.clock.time()
        try:
            waiting = ((message, Place.BACKLOG) for message in self.job.broker.backlog())
            self.intake.context(waiting, "Reading the backlog", self._backlog_scans)
        except (IncompleteScan, Unsupported) as partial:
            self.backlog_gap = partial.notice
            self.job.note(partial.notice)
        else:
            self.backlog_gap = None
            self.spool.consumed_unless_in(self._backlog_scans, self.job.clock.time())
        self._backlog_read_at = self.job.clock.time()
        self._backlog_cost = self._backlog_read_at - started

    def refresh(self, payers: Sequence[str], *, backlog: bool = False) -> None:
        """Reads again for these customers, after which `age` holds for them alone."""
        job, spool = self.job, self.spool
        self._roll_call.finish()
        started = job.clock.time()
        if backlog or started - self._backlog_read_at > _useful_for(self._backlog_cost):
            self.read_backlog()
            if self.uses_broker and job.execute:
                self.read_dead_letters(only_new=True)
        self._weigh_declaration()
        gather.read_books(job, spool, payers)
        for chunk in batches(payers, gather.CHUNK):
            gather.read_open_payments(job, spool, chunk)
        gather.read_newest_payments(job, spool, payers)
        self._stamp(started)

    def age(self) -> float:
        return self.job.clock.time() - self._read_at

    def vouches_for_all(self) -> bool:
        """Whether the first reading is still young enough to write by, for every customer."""
        return self.job.clock.time() - self._all_read_at < _LONGEST_USE

    def due_for_refresh(self) -> bool:
        return self.age() > _LONGEST_USE or self.job.clock.time() > self._refresh_at

    def conditions(self) -> Conditions:
        consumer = self.job.config.consumer
        return Conditions(
            now=self.job.now(),
            quiet_period=seconds(consumer.quiet_period),
            stable_key=self._believed and consumer.idempotency_key == "stable",
            guard=consumer.guard if self._believed else "none",
            trust_absorption=self.trust_absorption,
            backlog_known=self.backlog_gap is None or self.backlog_vouched_for,
        )

    def judged(
        self, payers: Sequence[str] | None = None, *, publishing: bool = False
    ) -> Iterator[Case]:
        """Customers for whom a key matters come last, so that Events are read in one pass."""
        conditions, sought = self.conditions(), dict[str, int]()
        waiting: list[str] = []
        held, room = list[Case](), _MOST_HELD
        for case in self._cases(self.spool.payers() if payers is None else payers):
            if wanted := self._keys.wanted(case, conditions, publishing=publishing):
                sought |= wanted
                waiting.append(case.customer.id)
                if room > 0 and (room := room - case.size()) > 0:
                    held.append(case.on_its_own())
            else:
                yield self._with_claims_updated(case)
        if waiting:
            if self._keys.read(sought):
                held.clear()
            rest = self._cases(waiting[len(held) :])
            yield from map(self._with_claims_updated, chain(held, rest))

    def bills(
        self, payers: Sequence[str] | None = None, *, publishing: bool = False
    ) -> Iterator[Bill]:
        """Those with a selected message."""
        if payers is None:
            yield from self.cases.unowned()
        for case in self.judged(payers, publishing=publishing):
            yield from (bill for bill in case.bills if any(copy.selected for copy in bill.copies))

    def decide(
        self,
        policy: Policy,
        payers: Sequence[str] | None = None,
        only: Collection[int] | None = None,
    ) -> None:
        """Reports the policy's decisions: for every message, or `only` those numbered."""
        conditions, columns = self.conditions(), list(self.job.config.message.identity)
        verdicts = self.selection.verdicts if only is None else None
        self.job.results.put(
            entry_of(bill, copy, decision, columns)
            for bill in self.bills(payers, publishing=policy is republish)
            if not verdicts or bill.verdict in verdicts
            for copy, decision in policy(bill, conditions)
            if only is None or copy.number in only
        )
        if count := self.intake.unreadable_in_backlog:
            self.intake.unreadable_in_backlog = 0
            detail = (
                f"{count:,} messages in the backlog cannot be read, so count as no bill's copy."
            )
            self.job.note(Notice("unreadable-backlog", detail, "replaygate backlog check"))

    def close_claims(self) -> None:
        """Journals what the evidence has shown of earlier claims."""
        for state, ids in self.spool.drain_claim_changes():
            self.job.writer.set_state(ids, state)

    def _require_known_id(self) -> None:
        """A mistyped id must not pass for one that an earlier run has dealt with."""
        job, ids = self.job, sorted(self.selection.ids)
        if not ids or job.report.refusals or self.spool.known(ids):
            return
        if not [*job.journal.claims(Filter(ids=ids)), *job.journal.acts(Filter(ids=ids))]:
            detail = f"No message has the id {' or '.join(ids)}."
            raise UsageError("no-such-message", detail, job.origin.look())

    def _stamp(self, started: float) -> None:
        now = self.job.clock.time()
        self._read_at, self._refresh_at = self._backlog_read_at, now + _useful_for(now - started)

    def _cases(self, payers: Iterable[str]) -> Iterator[Case]:
        count = 0
        for chunk in self.spool.chunks(self._roll_call.answered_first(payers), gather.CHUNK):
            self.job.operator.progress("Judging customers", count)
            yield from self.cases.of(chunk)
            count += len(chunk)

    def _with_claims_updated(self, case: Case) -> Case:
        for bill in case.bills:
            self.cases.update_claims(bill)
        return case

    def _read_recent_history(self) -> None:
        """For copies that the consumer has just had, and the headers of claims in doubt."""
        job = self.job
        if not isinstance(job.broker, History):
            return
        doubts = [each.claim.at for each in job.journal.claims(Filter(kinds=[ClaimState.IN_DOUBT]))]
        since = job.clock.time() - seconds(job.config.consumer.quiet_period)
        since = min([since, *(at - SKEW for at in doubts)])
        with suppress(Unsupported, IncompleteScan):
            recent = ((message, Place.HISTORY) for message in job.broker.history(since, None))
            self.intake.context(recent, "Reading recent history")

    def _weigh_declaration(self) -> None:
        contrary = gather.contrary_record(self.job)
        self._believed = contrary is None
        notes = self.job.report.notes
        notes[:] = [note for note in notes if note.reason != "declaration-disbelieved"]
        if contrary:
            when = f" of {utc(contrary.created)}" if contrary.created else ""
            detail = (
                f"[consumer] is disbelieved: the newest record{when} carries the key "
                f"{contrary.key!r}, which [stable_key] cannot produce. The consumer is judged as "
                "having no protection until it writes a record under a stable key."
            )
            self.job.note(Notice("declaration-disbelieved", detail, "replaygate doctor"))


def too_slow_to_write() -> Refusal:
    return Refusal(
        "evidence-too-old",
        f"Reading the evidence for one batch keeps taking over {EVIDENCE_LIFETIME} seconds, after "
        "which it authorises no write. Raise [stripe] max_rps, or add the indexes that doctor "
        "asks for.",
        "replaygate doctor",
    )


def _useful_for(cost: float) -> float:
    """What is quick to read is read again often, so small runs act on the very latest."""
    return min(_LONGEST_USE, max(_SHORTEST_USE, cost * _USE_PER_COST))
