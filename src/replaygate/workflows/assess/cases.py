"""Puts each customer's bills and payments together from the spool, and has the rules judge them."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from replaygate.config.schema import Config
from replaygate.config.table import seconds
from replaygate.core import links, verdicts
from replaygate.core.bills import Record
from replaygate.core.copies import Copy
from replaygate.core.findings import Bill, Gap, Ruling
from replaygate.core.links import Clues, Mentions
from replaygate.core.outcomes import state_now
from replaygate.core.payments import Payment, StripeObject, lacking, payments_of
from replaygate.core.periods import bill_start
from replaygate.core.templates import Template
from replaygate.core.times import utc
from replaygate.journal.protocols import RULINGS, Filter
from replaygate.workflows.assess import gather
from replaygate.workflows.assess.spool import Book, Customer, Spool
from replaygate.workflows.job import Job

Objects = dict[str, StripeObject]


@dataclass
class Case:
    """One customer, judged."""

    customer: Customer
    bills: list[Bill]
    payments: list[Payment]
    unproved: list[Payment]
    mentions: Mentions

    def size(self) -> int:
        return len(self.payments) + sum(len(bill.copies) + len(bill.links) for bill in self.bills)

    def on_its_own(self) -> "Case":
        """Without the rows of the customers that it was judged with."""
        rows = self.mentions.records
        own = {id: rows[id] for each in self.payments for id in each.ids if id in rows}
        mentions = Mentions(own, self.mentions.rulings)
        return Case(self.customer, self.bills, self.payments, self.unproved, mentions)


def clues_of(config: Config) -> Clues:
    stripe = config.stripe
    return Clues(
        seconds(stripe.lookback),
        list(config.message.identity.values()),
        stripe.metadata_key,
        Template(stripe.description) if stripe.description else None,
        [re.compile(pattern) for pattern in stripe.unrelated.description],
        stripe.unrelated.metadata,
        config.stable_key.scheme(),
    )


class Cases:
    def __init__(self, job: Job, spool: Spool) -> None:
        self._job, self._spool = job, spool
        self._clues = clues_of(job.config)
        self.rulings: dict[str, list[Ruling]] = defaultdict(list)
        self._linked: dict[str, list[str]] = defaultdict(list)
        self._widened: set[tuple[str, int]] = set()

    def read_rulings(self) -> None:
        """Of two rulings on a payment and a bill the later stands, and a payment has one link."""
        for act in self._job.journal.acts(Filter(kinds=RULINGS)):
            linking = act.kind == "link"
            self.rulings[act.subject] = [
                ruling
                for ruling in self.rulings[act.subject]
                if ruling.bill != act.bill and not (linking and ruling.kind == "link")
            ] + [Ruling("link" if linking else "dismiss", act.subject, act.bill)]
            if linking:
                self._linked[act.bill].append(act.subject)

    def unowned(self) -> Iterator[Bill]:
        """Bills that no customer's payments can be looked up for."""
        for name, copy in self._spool.unowned():
            bill = Bill(name, copy.ask, [copy], [copy.record] if copy.record else [])
            if not copy.record:
                detail = f"customer_sql finds no single Stripe customer for {copy.ask.customer}"
                bill.gap = Gap("unknown-customer", detail)
            elif charge := copy.record.charge:
                if self._spool.objects([charge]):
                    continue  # A guest's payment, and recorded.
                bill.gap = _unread_payment(charge, self._spool.unread([charge]).get(charge))
            verdicts.judge(bill)
            yield bill

    def of(self, payers: Sequence[str]) -> Iterator[Case]:
        spool = self._spool
        books, clashes = spool.books(payers), spool.with_other_payers(payers)
        bills = {
            payer: [
                _bill(name, copies, books.get((payer, name)), (payer, name) in clashes)
                for name, copies in owned.items()
            ]
            for payer, owned in spool.copies_of(payers).items()
        }
        self._widen(bills)
        objects = spool.objects_of(payers)
        unread = self._add({payer: self._named(bills[payer]) for payer in payers}, objects)
        halves = {payer: list(lacking(objects[payer].values())) for payer in payers}
        unread_halves = self._add(halves, objects)
        if self._job.config.live:  # An export may hold intents alone, and authorises no refund.
            unread |= unread_halves
        payments = {payer: payments_of(objects[payer].values()) for payer in payers}
        keys = spool.keys(id for found in objects.values() for id in found)
        mentions = Mentions(self._naming(bills, payments), self.rulings)
        for customer in spool.customers(payers):
            own_bills, own_payments = bills[customer.id], payments[customer.id]
            if keys:
                for payment in own_payments:
                    payment.keys = [use for id in payment.ids for use in keys.get(id, ())]
            _adopt_late_records(own_bills, own_payments, mentions)
            for bill in own_bills:
                needed = self._named([bill]) + halves[customer.id] if unread else []
                bill.gap = bill.gap or _hole(customer, needed, unread)
            unproved = links.link(own_bills, own_payments, mentions, self._clues)
            for bill in own_bills:
                verdicts.judge(bill, self._unproved_absence(bill, customer))
            yield Case(customer, own_bills, own_payments, unproved, mentions)

    def update_claims(self, bill: Bill) -> None:
        for claim in bill.claims:
            if (state := state_now(claim, bill)) is not claim.state:
                claim.state = state
                self._spool.note_claim_change(claim.id, state)

    def _widen(self, bills: Mapping[str, list[Bill]]) -> None:
        """Reads further back for rows that are older than the window and lack their charge."""
        starts = {
            payer: min(bill_start(bill, self._clues.lookback) for bill in own_bills)
            for payer, own_bills in bills.items()
            if any(not record.charge for bill in own_bills for record in bill.records)
        }
        customers = self._spool.customers(list(starts)) if starts else ()
        windows = {(c.id, starts[c.id]) for c in customers if starts[c.id] < c.since}
        if windows := windows - self._widened:
            wanted = gather.KnownWindows(sorted(windows, key=lambda window: window[1]))
            gather.spool_pages(self._job, self._spool, self._job.payments.of_customers(wanted))
            self._widened |= windows

    def _named(self, bills: Iterable[Bill]) -> list[str]:
        named = [record.charge for bill in bills for record in bill.records if record.charge]
        return named + [id for bill in bills for id in self._linked.get(bill.name, ())]

    def _add(
        self, wanted: Mapping[str, list[str]], objects: Mapping[str, Objects]
    ) -> dict[str, str | None]:
        """Adds payments that lie outside a customer's window. Returns those that cannot be had."""
        absent = [
            (payer, id) for payer in wanted for id in wanted[payer] if id not in objects[payer]
        ]
        if not absent:
            return {}
        ids = {id for _, id in absent}
        for page in self._job.payments.by_id(
            sorted(ids - set(self._spool.objects(ids)) - set(self._spool.unread(ids)))
        ):
            self._spool.add_page(page)
        found = self._spool.objects(ids)
        for payer, id in absent:
            if id in found:
                objects[payer][id] = found[id]
        return dict.fromkeys(ids - set(found)) | self._spool.unread(ids - set(found))

    def _naming(
        self, bills: Mapping[str, list[Bill]], payments: Mapping[str, list[Payment]]
    ) -> dict[str, list[Record]]:
        """Which rows, anywhere in the table, name these payments."""
        ids = []
        for payer, own_bills in bills.items():
            rows = {record.charge for bill in own_bills for record in bill.records}
            # A second paid payment may be refunded, so then it matters who else names each.
            lone = len(payments[payer]) == 1
            ids += [id for p in payments[payer] for id in p.ids if not (lone and id in rows)]
        naming = defaultdict(list)
        for record in self._job.records.naming(ids) if ids else ():
            naming[record.charge or ""].append(record)
        return naming

    def _unproved_absence(self, bill: Bill, customer: Customer) -> Gap | None:
        if customer.state == "unseen":
            detail = f"the export does not show {customer.id}, so it may be of another account"
            return Gap("evidence-incomplete", detail)
        if not (complete_since := self._job.payments.complete_since):
            return None
        if complete_since == math.inf:
            return Gap("evidence-incomplete", getattr(self._job.payments, "gap", ""))
        start = bill_start(bill, self._clues.lookback)
        if start < complete_since:
            need = f"from {utc(start)}" if start else "of all time, as it has no time: give --since"
            detail = f"the export begins at {utc(complete_since)}; the bill needs payments {need}"
            return Gap("evidence-incomplete", detail)
        if (
            max(copy.dead_lettered_at or copy.published_at or 0 for copy in bill.copies)
            > self._job.now()
        ):
            detail = f"the export ends at {utc(self._job.now())}, before the bill was worked on"
            return Gap("evidence-incomplete", detail)
        return None


def _bill(name: str, copies: list[Copy], book: Book | None, other_payer: bool) -> Bill:
    leading = next((copy for copy in copies if copy.removal != "written-off"), copies[0])
    if leading.record and not all(leading.record.identity):
        return Bill(name, leading.ask, copies, [leading.record])
    if book is None:
        return Bill(
            name, leading.ask, copies, gap=Gap("evidence-incomplete", "it arrived too late")
        )
    gap = Gap("identity-unfit", book.unanswerable) if book.unanswerable else None
    return Bill(name, leading.ask, copies, book.records, book.claims, gap, other_payer)


def _adopt_late_records(bills: list[Bill], payments: list[Payment], mentions: Mentions) -> None:
    """A row written after the records were read turns up only by the payment that it names."""
    rows = [row for each in payments for id in each.ids for row in mentions.records.get(id, ())]
    if not rows:
        return
    owners: dict[object, Bill] = {}
    for bill in bills:
        owners[bill.ask.identity] = bill
        for key in bill.keys:
            owners[key] = bill
    for row in rows:
        owner = owners.get(row.identity) or owners.get(row.key)
        if owner and all(row.charge != known.charge for known in owner.records):
            owner.records.append(row)


def _hole(customer: Customer, named: list[str], unread: Mapping[str, str | None]) -> Gap | None:
    if customer.state == "missing":
        return Gap("unknown-customer", f"Stripe has no customer {customer.id}")
    if customer.state == "failed":
        return Gap("evidence-incomplete", f"{customer.id} could not be read: {customer.why}")
    return next((_unread_payment(id, unread[id]) for id in named if id in unread), None)


def _unread_payment(id: str, why: str | None) -> Gap:
    if why:
        return Gap("evidence-incomplete", f"{id} could not be read: {why}")
    return Gap("unknown-payment", f"its record names {id}, which Stripe does not have")
