"""Bills known from their records alone, for when there is no message to read."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby

from replaygate.config.table import seconds
from replaygate.core.bills import Ask, Record
from replaygate.core.copies import Copy, Place
from replaygate.core.payments import StripeObject
from replaygate.core.times import HOUR
from replaygate.workflows.assess import gather
from replaygate.workflows.assess.assessment import Assessment
from replaygate.workflows.assess.intake import bill_name
from replaygate.workflows.assess.spool import Spooled
from replaygate.workflows.scratch import batches


def read_ledger(assessment: Assessment, since: float, until: float | None) -> None:
    """Every bill with a record or a recorded payment in the period, from one sweep of Stripe."""
    job, spool = assessment.job, assessment.spool
    _ = job.records
    # Two charges of one bill can lie on either side of an edge.
    start, end = int(max(0, since - HOUR)), None if until is None else int(until + HOUR)
    started = job.clock.time()
    gather.spool_pages(job, spool, job.payments.between(start, end))
    job.operator.progress("Reading records")
    inside = _of_customers_active(spool.every_object(), since, until or math.inf)
    naming = (row for ids in batches(inside, gather.CHUNK) for row in job.records.naming(ids))
    add_records(assessment, chain(job.records.created_between(since, until), naming), start)
    assessment.read_context()
    assessment.read_books()
    for payers in batches(spool.payers(), gather.CHUNK):
        spool.mark_seen(payers)
    spool.mark_read(started)


def _of_customers_active(
    objects: Iterable[StripeObject], since: float, until: float
) -> Iterator[str]:
    for _, group in groupby(objects, lambda each: each.customer or each.id):
        own = list(group)
        if any(since <= each.created < until for each in own):
            yield from (each.id for each in own)


def add_records(assessment: Assessment, records: Iterable[Record], since: float | None) -> None:
    """Leaves out the bills that a message carries. With no `since`, a window is `lookback` long."""
    job, spool = assessment.job, assessment.spool
    columns = list(job.config.message.identity)
    lookback = seconds(job.config.stripe.lookback)
    for batch in batches(records, gather.CHUNK):
        rows = {f"record:{record.row}": record for record in batch}
        for id in spool.known(list(rows)):
            del rows[id]
        named = {record.charge for record in rows.values() if record.charge}
        gather.spool_pages(
            job, spool, job.payments.by_id(sorted(named - set(spool.objects(named))))
        )
        payments = spool.objects(named)
        payers = job.records.stripe_customers([r.customer for r in rows.values() if r.customer])
        spooled = []
        for id, record in rows.items():
            payment = payments.get(record.charge or "")
            ask = _ask(assessment, record, payment)
            payer = payment.customer or "" if payment else payers.get(record.customer or "", "")
            window_start = max(0, (record.created or 0) - lookback) if since is None else since
            copy = Copy(id, ask, payer, stored_at=window_start, place=Place.RECORD)
            copy.record = record
            copy.selected = assessment.selection.takes(copy)
            # Rows with no identity are not one bill.
            name = bill_name(dict(zip(columns, record.identity, strict=True)))
            spooled.append(
                Spooled(copy, name if all(record.identity) else id, int(window_start), None)
            )
        carried = spool.carried([each.bill for each in spooled])
        spooled = [each for each in spooled if each.bill not in carried]
        assessment.intake.selected += sum(each.copy.selected for each in spooled)
        spool.add(spooled)


def _ask(assessment: Assessment, record: Record, payment: StripeObject | None) -> Ask:
    identity = tuple(value or "" for value in record.identity)
    customer = record.customer or (payment and payment.customer) or ""
    amount = record.amount or (payment.amount if payment else 0)
    currency = record.currency or (payment.currency if payment else "")
    return Ask(identity, _key(assessment, record, identity, amount), customer, amount, currency)


def _key(assessment: Assessment, record: Record, identity: Sequence[str], amount: int) -> str:
    """The stable key where the record has all that goes into it, else the best name it has."""
    message = assessment.job.config.message
    fields = dict(zip(message.identity.values(), identity, strict=True))
    if amount:
        fields[message.amount] = str(amount)
    scheme = assessment.scheme
    if all(path in fields for path in scheme.template.paths):
        return scheme.key(fields)
    return record.key or "|".join(identity)
