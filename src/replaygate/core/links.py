"""Links one customer's payments to that customer's bills."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from replaygate.core import spelling
from replaygate.core.bills import Record
from replaygate.core.findings import Bill, Gap, Linked, Ruling
from replaygate.core.payments import MOVED_NOTHING, Payment, State
from replaygate.core.periods import bill_start, working_spans
from replaygate.core.templates import KeyScheme, Template

RULED = "an operator linked it"
MOST_PAIRS = 1_000_000
"""Bills times unexplained payments, for one customer."""


@dataclass(frozen=True)
class Clues:
    """What the configuration says about recognising payments."""

    lookback: float
    identity_paths: Sequence[str] = ()
    metadata_key: str | None = None
    description: Template | None = None
    unrelated_descriptions: Sequence[re.Pattern[str]] = ()
    unrelated_metadata: Sequence[str] = ()
    scheme: KeyScheme | None = None

    def keys(self, payment: Payment) -> Iterator[tuple[str, str]]:
        """Each key that the payment is known by, and how."""
        if key := self.metadata_key and payment.metadata.get(self.metadata_key):
            yield key, "its metadata carries the stable key"
        for use in payment.keys:
            yield use.key, "it was made under the stable key"

    def has_stable_key(self, payment: Payment) -> bool:
        if self.scheme is None or not self.scheme.distinctive:
            return False
        return any(self.scheme.has_shape(key) for key, _ in self.keys(payment))

    def unrelated(self, payment: Payment) -> bool:
        text = payment.description or ""
        return any(key in payment.metadata for key in self.unrelated_metadata) or any(
            pattern.search(text) for pattern in self.unrelated_descriptions
        )


@dataclass(frozen=True)
class Mentions:
    """Who else speaks of a payment, by its id."""

    records: Mapping[str, Sequence[Record]] = field(default_factory=dict)
    rulings: Mapping[str, Sequence[Ruling]] = field(default_factory=dict)


@dataclass(eq=False)
class Loose:
    """A payment that nothing explains."""

    payment: Payment
    described: bool
    """Its description fits the template, and so names an identity."""
    doubt: str | None
    """Why it may belong to a bill that was not read, and so is likely for none."""
    dismissed_for: set[str]
    owners: int = 0
    """A bit for each bill of its amount, with no recorded payment, that could own it."""


def link(
    bills: Sequence[Bill], payments: Iterable[Payment], mentions: Mentions, clues: Clues
) -> list[Payment]:
    """Fills in each bill's links and declines. Returns the payments that nothing proves."""
    loose = list(_prove(bills, payments, mentions, clues))
    if len(bills) * len(loose) > MOST_PAIRS:
        detail = (
            f"its customer has {len(bills):,} bills and {len(loose):,} unexplained payments; the "
            f"limit is {MOST_PAIRS:,} pairs. Explain some with [stripe] metadata_key or unrelated"
        )
        for bill in bills:
            bill.gap = Gap("too-many-payments", detail)
    elif loose:
        candidates = {bill: list(_candidates(bill, loose, clues)) for bill in bills}
        for number, bill in enumerate(bills):
            if not any(linked.recorded for linked in bill.own(State.PAID, State.OPEN)):
                terms = {copy.ask.terms for copy in bill.copies}
                for each in candidates[bill]:
                    if each.payment.terms in terms:
                        each.owners |= 1 << number
        for number, bill in enumerate(bills):
            _weigh(bill, candidates[bill], others=~(1 << number))
    return [each.payment for each in loose if each.payment.state not in MOVED_NOTHING]


def _prove(
    bills: Sequence[Bill], payments: Iterable[Payment], mentions: Mentions, clues: Clues
) -> Iterator[Loose]:
    """Links what is proved, drops what is for something else, and yields the rest."""
    by_name = {bill.name: bill for bill in bills}
    by_charge, by_key = defaultdict(list), defaultdict(list)
    for bill in bills:
        bill.links, bill.declines, bill.cancelled = [], [], []
        for record in bill.records:
            by_charge[record.charge].append(bill)
        for key in bill.keys:
            by_key[key].append(bill)
    spellings: set[tuple[str | None, ...]] = set()
    for payment in payments:
        records: list[Record] = []
        rulings: list[Ruling] = []
        naming: list[Bill] = []
        for id in payment.ids:
            records += mentions.records.get(id, ())
            rulings += mentions.rulings.get(id, ())
            naming += by_charge.get(id, ())
        ruled = {ruling.bill for ruling in rulings if ruling.kind == "link"} if rulings else ()
        proofs = {by_name[name]: RULED for name in ruled if name in by_name} if ruled else {}
        for key, why in clues.keys(payment):
            proofs |= dict.fromkeys(by_key.get(key, ()), why)
        proofs |= dict.fromkeys(naming, "the record names it")
        for bill, why in proofs.items():
            if payment.state in MOVED_NOTHING:
                bill.add_failure(payment)
            else:
                own_rows = {record.row for record in bill.records}
                shared = len(proofs) > 1 or any(row.row not in own_rows for row in records)
                bill.links.append(Linked(payment, "proved", why, bill in naming, shared))
        if proofs or ruled:
            continue
        if records:
            spellings = spellings or {spelling.plain(bill.ask.identity) for bill in bills}
            if not all(_may_be_ours(record, bills, spellings) for record in records):
                continue
        if not clues.unrelated(payment):
            template, text = clues.description, payment.description
            described = bool(template and text and template.fits(text, {}))
            doubt = _doubt(payment, records, clues)
            yield Loose(payment, described, doubt, {ruling.bill for ruling in rulings})


def _doubt(payment: Payment, records: Sequence[Record], clues: Clues) -> str | None:
    if records:
        return "a record names it under an identity that is empty or spelt otherwise"
    return "it carries another stable key" if clues.has_stable_key(payment) else None


def _may_be_ours(
    record: Record, bills: Sequence[Bill], spellings: set[tuple[str | None, ...]]
) -> bool:
    if all(record.identity):
        return spelling.plain(record.identity) in spellings
    return any(spelling.could_be(record.identity, bill.ask.identity) for bill in bills)


def _candidates(bill: Bill, loose: Sequence[Loose], clues: Clues) -> Iterator[Loose]:
    start = bill_start(bill, clues.lookback)
    values = dict(zip(clues.identity_paths, bill.ask.identity, strict=False))
    for each in loose:
        payment = each.payment
        if payment.created < start or bill.name in each.dismissed_for:
            continue
        template = clues.description if each.described else None
        if template and not template.fits_loosely(payment.description or "", values):
            continue
        if bill.costs(payment) or payment.state not in (State.REFUNDED, *MOVED_NOTHING):
            yield each


def _weigh(bill: Bill, candidates: Sequence[Loose], others: int) -> None:
    spans = working_spans(bill)
    contested = rivals = 0
    for each in candidates:
        payment = each.payment
        if payment.state in MOVED_NOTHING:
            bill.add_failure(payment)
            continue
        linked = Linked(payment, "possible", "it has another amount")
        bill.links.append(linked)
        if not bill.costs(payment):
            continue
        if each.doubt:
            linked.why = each.doubt
        elif not any(a <= at <= b for a, b in spans for at in (payment.created, payment.began)):
            linked.why = "it was not made while the bill is known to have been worked on"
        elif not each.owners & others:
            linked.link, linked.why = "likely", "same amount, made while the bill was worked on"
        else:
            linked.why = "another bill of the same amount could own it"
            if payment.state is State.PAID and each.owners.bit_count() > 1:
                contested += 1
                rivals |= each.owners
    bill.contest = (contested, (rivals & others).bit_count())
    bill.links.sort(key=lambda linked: linked.payment.created)
