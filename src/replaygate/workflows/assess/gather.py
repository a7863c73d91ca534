"""Reads the evidence for the spooled bills: records, claims and Stripe's payments."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from replaygate.core.bills import Record
from replaygate.core.payments import State, payments_of
from replaygate.core.periods import SKEW
from replaygate.evidence.protocols import Page
from replaygate.journal.protocols import ROW_WRITES, Filter
from replaygate.workflows.assess.spool import Book, Spool
from replaygate.workflows.job import Job

CHUNK = 5000
"""Copies that are held in memory, and asked about in one query."""
_BILLS_PER_QUERY = 4 * CHUNK
"""PostgreSQL may answer each query by reading the whole table, indexed or not."""


class KnownWindows(list[tuple[str, int]]):
    """Of customers whose existence needs no proof."""

    def unseen(self) -> Iterator[str]:
        return iter(())


def read_books(job: Job, spool: Spool, payers: Iterable[str]) -> None:
    count = 0
    for chunk in spool.chunks(payers, _BILLS_PER_QUERY):
        job.operator.progress("Reading records", count)
        bills = [
            (payer, name, copies[0].ask.identity, {copy.ask.key for copy in copies})
            for payer, owned in spool.copies_of(chunk).items()
            for name, copies in owned.items()
        ]
        count += len(bills)
        claims = defaultdict(list)
        for each in job.journal.claims(Filter(bills=[name for _, name, _, _ in bills])):
            claims[each.claim.bill].append(each.claim)
        matches = job.records.of_bills(
            [key for *_, keys in bills for key in keys], [identity for _, _, identity, _ in bills]
        )
        matching: dict[object, list[Record]] = defaultdict(list)
        for record in matches.records:
            matching[record.identity].append(record)
            matching[record.key].append(record)
        books = []
        for payer, name, identity, keys in bills:
            rows = {row.row: row for by in (identity, *keys) for row in matching.get(by, ())}
            book = Book(
                list(rows.values()), claims.get(name, []), matches.unanswerable.get(identity)
            )
            books.append((payer, name, book))
        spool.put_books(books)


def read_newest_payments(job: Job, spool: Spool, payers: Sequence[str]) -> None:
    """A charge is dated when its request begins, so each read overlaps the one before."""
    started = job.clock.time()
    seen = [customer for customer in spool.customers(payers) if customer.state == "seen"]
    windows = [(each.id, max(each.since, int(each.read_at - SKEW))) for each in seen]
    windows.sort(key=lambda window: window[1])
    spool_pages(job, spool, job.payments.of_customers(KnownWindows(windows)))
    spool.mark_read(started, payers)


def read_open_payments(job: Job, spool: Spool, payers: Sequence[str]) -> None:
    """Those that may have completed since, and that are too old for the newest interval."""
    objects = spool.objects_of(payers)
    unfinished = [
        id
        for customer in spool.customers(payers)
        for payment in payments_of(objects[customer.id].values())
        if payment.state is State.OPEN and payment.began < customer.read_at - SKEW
        for id in payment.ids[:2]
    ]
    spool_pages(job, spool, job.payments.by_id(unfinished))


def spool_pages(job: Job, spool: Spool, pages: Iterable[Page]) -> None:
    count = 0
    for page in pages:
        spool.add_page(page)
        job.operator.progress("Reading Stripe", count := count + len(page.objects))


def contrary_record(job: Job) -> Record | None:
    """The consumer's newest record, if its key belies what `[consumer]` declares."""
    config = job.config
    claims_key = config.consumer.idempotency_key == "stable" or config.consumer.guard == "key"
    if not (claims_key and config.records.key_column):
        return None
    count = 16
    while True:
        newest = job.records.newest(count)
        charges = [record.charge for record in newest if record.charge] or [""]
        ours = {act.subject for act in job.journal.acts(Filter(ids=charges, kinds=ROW_WRITES))}
        if theirs := [record for record in newest if record.charge not in ours]:
            # Rows of one instant have no order, so any of them can belie it.
            at = theirs[0].created or -math.inf
            scheme = config.stable_key.scheme()
            latest = [record for record in theirs if (record.created or -math.inf) == at]
            return next((record for record in latest if not scheme.has_shape(record.key)), None)
        if len(newest) < count:
            return None
        count *= 8
