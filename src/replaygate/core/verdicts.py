"""What is true of a bill, once its payments are linked."""

from replaygate.core.findings import Bill, Gap, Verdict
from replaygate.core.money import money
from replaygate.core.payments import RETURNED, State

Finding = tuple[Verdict, str]


def judge(bill: Bill, unproved_absence: Gap | None = None) -> None:
    """`unproved_absence` is why the evidence, though true, may lack a payment."""
    bill.gap = _defect(bill) or bill.gap or _strange_status(bill)
    if bill.gap is None:
        bill.verdict, bill.why = _conflict(bill) or _by_payments(bill)
        if bill.verdict in (Verdict.UNBILLED, Verdict.STALE_RECORD):
            bill.gap = unproved_absence
    if bill.gap:
        bill.verdict, bill.why = Verdict.UNKNOWN, bill.gap.detail


def _defect(bill: Bill) -> Gap | None:
    for copy in bill.live_copies or bill.copies:
        if copy.defect:
            whose = f"{copy.id}: " if len(bill.copies) > 1 else ""
            return Gap("unreadable", whose + copy.defect)
    return None


def _strange_status(bill: Bill) -> Gap | None:
    for linked in bill.links:
        if (payment := linked.payment).state is State.STRANGE:
            return Gap("unknown-status", f"{payment.id} has the status {payment.source.status!r}")
    return None


def _conflict(bill: Bill) -> Finding | None:
    ask = bill.ask
    if bill.other_payer:
        return Verdict.CONFLICT, "another message has this identity and a different customer"
    for copy in bill.live_copies:
        if copy.ask.terms != ask.terms:
            amounts = f"{money(*ask.terms)} and {money(*copy.ask.terms)}"
            return Verdict.CONFLICT, f"messages with this identity ask for both {amounts}"
    for record in bill.records:
        for what, stored, asked in (
            ("amount", record.amount, (ask.amount,)),
            ("currency", record.currency, (ask.currency,)),
            ("customer", record.customer, (ask.customer, bill.payer)),
        ):
            if stored is not None and stored not in asked:
                return Verdict.CONFLICT, f"its record has the {what} {stored}, not {asked[0]}"
    return _conflicting_payment(bill) if bill.links else None


def _conflicting_payment(bill: Bill) -> Finding | None:
    """Where a record does not show its terms, the payment that it names does."""
    ask = bill.ask
    # A consumer may add tax, so a record that shows the amount settles the matter.
    agreed = any(row.key == ask.key or row.amount == ask.amount for row in bill.records)
    for linked in bill.own(State.PAID, State.OPEN):
        paid = linked.payment.source
        if linked.recorded and paid.customer not in (None, bill.payer):
            return Verdict.CONFLICT, f"its record names {paid.id}, a payment of {paid.customer}"
        if linked.recorded and not (agreed or bill.costs(linked.payment)):
            amount = money(paid.amount, paid.currency)
            return Verdict.CONFLICT, f"its record names {paid.id}, a payment of {amount}"
    return None


def _by_payments(bill: Bill) -> Finding:
    if bill.links:
        paid = bill.own(State.PAID)
        contested, rivals = bill.contest
        if len(paid) > 1:
            return Verdict.DUPLICATE, f"{len(paid)} of its payments are paid"
        if contested and contested + len(paid) > rivals + 1:
            count = contested + len(paid)
            return Verdict.DUPLICATE, f"{count} payments are paid for {rivals + 1} equal bills"
        if unfinished := bill.own(State.OPEN):
            return Verdict.PENDING, f"{unfinished[0].payment.id} can still complete"
        if paid and paid[0].recorded:
            return Verdict.BILLED, f"{paid[0].payment.id} is paid, and a record names it"
        if paid:
            return Verdict.ORPHAN_CHARGE, f"{paid[0].payment.id} is paid, and no record names it"
        if returned := bill.own(*RETURNED):
            return Verdict.REFUNDED, f"{returned[0].payment.id} was {returned[0].payment.state}"
        first = bill.links[0]
        return Verdict.SUSPECT, f"{first.payment.id} is unexplained, but {first.why}"
    if bill.records:
        return Verdict.STALE_RECORD, "a record exists with no payment behind it"
    declined = f", after {len(bill.declines)} declined" if bill.declines else ""
    return Verdict.UNBILLED, f"no payment exists that could be this one{declined}"
