"""Reads a span of time of one list, in slices that are cut as its density becomes known.

A list can only be paged one request after another, so speed needs several slices. Each slice
ends in a part-filled page, so one is cut only while the pool is short of work, or if it would
outlast the others.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Raw, Struct

from replaygate.evidence.stripe.client import Call
from replaygate.evidence.stripe.decoding import Dated, decoded, listing
from replaygate.evidence.stripe.failures import Failed, unexpected
from replaygate.evidence.stripe.pool import Pool

PAGE_SIZE = 100
_SMALLEST_CUT_PAGES = 1.5
_MOST_SHARES = 1.2
"""How much longer than an even share of the work a slice may be."""


def list_params(since: int, until: int | None, after: str | None) -> dict[str, Any]:
    """The SDK leaves out whatever is None."""
    created = {"gte": since if since > 0 else None, "lt": until}
    return {"limit": PAGE_SIZE, "created": created, "starting_after": after}


class Slice(Struct, eq=False):
    """What is still unread of `[since, until)`."""

    sweep: "Sweep"
    since: int
    until: int | None
    """None has no end, so that a slow clock here hides nothing."""
    pages_per_second: float = 0
    after: str | None = None
    pages_in_last_second: int = 0
    first_until: int | None = None
    """Sent with the cursor, so that paging is by the cursor alone."""
    under_way: bool = False

    @property
    def call(self) -> Call:
        params = list_params(self.since, self.first_until if self.after else self.until, self.after)
        return Call(self.sweep.resource, params | self.sweep.filters)

    def reaches(self, horizon: float) -> bool:
        return self.until is None or self.until > horizon

    def pages_from(self, horizon: float) -> float:
        """A guess at the requests that it takes to read back to `horizon`."""
        if not self.reaches(horizon):
            return 0
        seconds = 0 if self.until is None else self.until - max(self.since, horizon)
        read = self.pages_in_last_second
        return max(1, read / 2, seconds * self.pages_per_second - read)


class Sweep:
    filters: dict[str, Any] = {}

    def __init__(self, resource: str, since: int, until: int | None) -> None:
        self.resource = resource
        self.pages = 0
        """Requested so far."""
        self.max_pages = math.inf
        self.expected_pages: float = 0
        """A list that is known to be long is cut from its first page on."""
        self.horizon: float = 0
        """Slices wholly before this time are left unread."""
        self.unread: list[Slice] = []
        self._keep(Slice(self, since, until))

    @property
    def wanted(self) -> list[Slice]:
        return [each for each in self.unread if each.reaches(self.horizon)]

    @property
    def complete_since(self) -> float:
        return max((math.inf if s.until is None else s.until for s in self.unread), default=0)

    def take(self) -> Slice | None:
        idle = (each for each in self.unread if not each.under_way and each.reaches(self.horizon))
        if self.pages >= self.max_pages or (chosen := next(idle, None)) is None:
            return None
        chosen.under_way = True
        self.pages += 1
        return chosen

    def advance(self, read: Slice, body: bytes, needed: int, spare: int) -> list[Raw]:
        """Takes in the page of a slice, and cuts the rest. The pool lacks `spare` of `needed`."""
        page = listing(body)
        self.unread.remove(read)
        if page.has_more:
            rest = _rest(read, decoded(page.data[0], Dated), decoded(page.data[-1], Dated))
            self._cut(rest, needed, spare)
        return page.data

    def review(self) -> None:
        """Called after each page, to move the horizon."""

    def _keep(self, part: Slice) -> None:
        if part.until is None or part.since < part.until:
            self.unread.append(part)

    def _longest_cut_pages(self, index: int) -> float:
        # A burst says little about the weeks before it, so cuts begin near and grow apart.
        return max(4, self.pages / 2) * 4.0**index

    def _cut(self, rest: Slice, needed: int, spare: int) -> None:
        others = [each.pages_from(self.horizon) for each in self.wanted]
        pages = rest.pages_from(self.horizon)
        if pages < max(others, default=0) / 2:
            spare = 0  # a longer slice is the better one to cut
        elif pages * needed >= _MOST_SHARES * (pages + sum(others)):
            spare = max(spare, 1)
        # Most lists end within a page or two, so the number of slices grows with the pages read.
        slices = max(3 * (self.pages - 1), int(self.expected_pages / 4))
        cuts = min(spare, slices - len(others), int(pages / _SMALLEST_CUT_PAGES) - 1)
        floor = max(rest.since, self.horizon)
        for index in range(cuts):
            until = rest.until or 0
            even = (until - floor) / (cuts - index + 1)
            seconds = min(even, self._longest_cut_pages(index) / rest.pages_per_second)
            at = until - max(1, round(seconds))
            if at <= floor:
                break
            older = Slice(self, rest.since, at, rest.pages_per_second)
            rest.since = at
            self._keep(rest)
            rest = older
        self._keep(rest)


def _rest(read: Slice, newest: Dated, oldest: Dated) -> Slice:
    if oldest.id == read.after or not read.since <= oldest.created <= newest.created:
        raise unexpected("a list is not in order, newest first.")
    until = oldest.created + 1  # more may share that second; the cursor tells them apart
    in_last_second = read.pages_in_last_second + 1 if until == read.until else 1
    density = in_last_second / max(1, newest.created - oldest.created)
    if newest.created - oldest.created <= 1:  # A second that was just begun is like the last.
        density = max(density, read.pages_per_second)
    first_until = read.first_until if read.after else read.until
    return Slice(read.sweep, read.since, until, density, oldest.id, in_last_second, first_until)


def swept(pool: Pool, sweeps: Sequence[Sweep]) -> Iterator[list[Raw]]:
    """The items of each page, until no sweep wants more."""

    def take() -> Slice | None:
        return next(filter(None, (sweep.take() for sweep in sweeps)), None)

    for read, body in pool.run(take):
        if isinstance(body, Failed):
            raise body
        spare = pool.needed - sum(len(sweep.wanted) for sweep in sweeps)
        items = read.sweep.advance(read, body, pool.needed, spare)
        read.sweep.review()
        yield items
