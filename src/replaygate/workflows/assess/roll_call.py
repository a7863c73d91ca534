"""Reads every customer's payments, and proves that those who have none exist."""

import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from itertools import takewhile

from msgspec.structs import replace

from replaygate.evidence.protocols import Page
from replaygate.workflows.assess.gather import CHUNK, spool_pages
from replaygate.workflows.assess.spool import Spool
from replaygate.workflows.job import Job

_MOST_HELD = 200_000
"""With more customers to prove, their ids stay on disk and judging waits for the proofs."""


class RollCall:
    """The `Windows` of a run. In a large one, the proofs arrive while the others are judged."""

    def __init__(self, job: Job, spool: Spool) -> None:
        self._job, self._spool = job, spool
        self._proofs: Future[list[Page]] | None = None
        self._called: frozenset[str] = frozenset()
        self._unanswered: set[str] = set()
        """What the thread goes by, as the spool is not for it to use."""
        self._closed = False

    def __len__(self) -> int:
        return sum(self._spool.customer_states().values())

    def __iter__(self) -> Iterator[tuple[str, int]]:
        return self._spool.windows()

    def unseen(self) -> Iterator[str]:
        return iter(sorted(self._unanswered)) if self._proofs else self._spool.payers("unseen")

    def begin(self) -> None:
        self.finish()
        job, spool = self._job, self._spool
        job.operator.progress("Reading Stripe")
        started = job.clock.time()
        pages = job.payments.of_customers(self)
        spool_pages(job, spool, takewhile(lambda page: not page.only_proofs_follow, pages))
        spool.mark_read(started)
        states = spool.customer_states()
        if states.get("seen", 0) < CHUNK or states.get("unseen", 0) > _MOST_HELD:
            spool_pages(job, spool, pages)
            return
        self._called = frozenset(spool.payers("unseen"))
        self._unanswered, self._proofs = set(self._called), Future()
        # A daemon, so that Ctrl-C does not wait for an answer that may never come.
        threading.Thread(target=self._listen, args=(pages, self._proofs), daemon=True).start()

    def answered_first(self, payers: Iterable[str]) -> Iterator[str]:
        """Gives no customer before its proof, or the lack of one, is in the spool."""
        called, last = self._called, []
        for payer in payers:
            if payer in called:
                last.append(payer)
            else:
                yield payer
        self.finish()
        yield from last

    def finish(self) -> None:
        if self._proofs:
            spool_pages(self._job, self._spool, self._proofs.result())
            self._proofs, self._called = None, frozenset()

    def close(self) -> None:
        self._closed = True

    def _listen(self, pages: Iterator[Page], proofs: Future[list[Page]]) -> None:
        heard = []
        try:
            for page in takewhile(lambda _: not self._closed, pages):
                heard.append(replace(page, seen=[*self._unanswered.intersection(page.seen)]))
                self._unanswered.difference_update(page.seen, page.missing, page.failed)
        except Exception as error:
            proofs.set_exception(error)
        else:
            proofs.set_result(heard)
