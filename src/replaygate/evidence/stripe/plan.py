"""Reads the payments of many customers, and proves that each exists, in few requests."""

import math
from array import array
from collections.abc import Generator, Iterable, Iterator
from itertools import chain, islice, takewhile

from replaygate.evidence.protocols import Page, Windows
from replaygate.evidence.stripe.decoding import Named, decoded, payments
from replaygate.evidence.stripe.horizon import ThriftySweep
from replaygate.evidence.stripe.lookups import CustomerList, Lookup, Retrieval, looked_up
from replaygate.evidence.stripe.pool import Pool
from replaygate.evidence.stripe.sweep import PAGE_SIZE, Sweep, swept

PAYMENT_LISTS = ("charges", "payment_intents")
TRIAL_CUSTOMERS = 25
_PART_FILLED = 1.25
"""Allows for the last page of each slice, which is seldom full."""
WRONG_ACCOUNT = (
    f"Stripe knows none of the first {TRIAL_CUSTOMERS} customers, so the rest were not asked for: "
    "the key is of the wrong account or mode, or the customer field is mapped wrongly."
)


class Plan:
    """One reading of one set of windows."""

    def __init__(self, pool: Pool, windows: Windows) -> None:
        self._pool = pool
        self._windows = windows
        self._starts = array("q", (since for _, since in windows))
        self._fruitless_pages = 0

    def pages(self) -> Iterator[Page]:
        if not self._starts:
            return
        sweeps = [ThriftySweep(resource, self._starts) for resource in PAYMENT_LISTS]
        for items in swept(self._pool, sweeps):
            yield payments(items)
        if any(sweep.unread for sweep in sweeps):
            lists = self._lists_beyond(sweeps)
            if not (yield from self._right_account(lists)):
                return
            yield from looked_up(self._pool, chain.from_iterable(lists))
        yield Page(only_proofs_follow=True)
        yield from self._prove_unseen()

    def _lists_beyond(self, sweeps: Iterable[Sweep]) -> Iterator[list[Lookup]]:
        """For each customer whose window starts before a sweep ended, what is left to list."""
        ends = {sweep.resource: sweep.complete_since for sweep in sweeps}
        lists: Iterator[list[Lookup]] = (
            [CustomerList(name, customer, since) for name, end in ends.items() if since < end]
            for customer, since in self._windows
        )
        return takewhile(bool, lists)

    def _prove_unseen(self) -> Iterator[Page]:
        # A customer with no payment is most often a new one.
        recent = self._starts[len(self._starts) // 2]
        sweeps = [Sweep("customers", recent, None), Sweep("customers", 0, recent)]
        unseen = yield from self._list_customers(sweeps)
        if unseen == len(self._starts):
            if not (yield from self._right_account([each] for each in self._retrievals())):
                return
            unseen = yield from self._list_customers(sweeps)
        if unseen:
            yield from looked_up(self._pool, self._retrievals())

    def _retrievals(self) -> Iterator[Lookup]:
        return (Retrieval("customers", customer) for customer in self._windows.unseen())

    def _list_customers(self, sweeps: Iterable[Sweep]) -> Generator[Page, None, int]:
        """Lists in rounds for as long as that beats retrieving. Returns how many stay unseen."""
        unseen = self._count_unseen()
        for sweep in sweeps:
            while sweep.unread and unseen > 2 and self._fruitless_pages < self._patience(unseen):
                sweep.expected_pages = least = unseen / PAGE_SIZE * _PART_FILLED
                round_pages = max(least, min(sweep.pages / 2, self._patience(unseen)))
                before = sweep.pages
                sweep.max_pages = before + math.ceil(round_pages)
                for items in swept(self._pool, [sweep]):
                    yield Page(seen=[decoded(item, Named).id for item in items])
                was_unseen, unseen = unseen, self._count_unseen()
                self._fruitless_pages += max(0, sweep.pages - before - (was_unseen - unseen))
        return unseen

    def _patience(self, unseen: int) -> float:
        """Pages that may be wasted in search of the customers."""
        pages = max(2, unseen / 8)
        return min(pages, TRIAL_CUSTOMERS) if unseen == len(self._starts) else pages

    def _right_account(self, customers: Iterator[list[Lookup]]) -> Generator[Page, None, bool]:
        """If nobody has been seen, tries the first customers. All missing fails the others."""
        if self._count_unseen() < len(self._starts):
            return True
        missing: set[str] = set()
        trial = list(chain.from_iterable(islice(customers, TRIAL_CUSTOMERS)))
        for page in looked_up(self._pool, trial):
            missing.update(page.missing)
            yield page
        if len(missing) < TRIAL_CUSTOMERS:
            return True
        others = self._windows.unseen()
        while batch := list(islice(others, 1000)):
            yield Page(failed=dict.fromkeys(batch, WRONG_ACCOUNT))
        return False

    def _count_unseen(self) -> int:
        return sum(1 for _ in self._windows.unseen())
