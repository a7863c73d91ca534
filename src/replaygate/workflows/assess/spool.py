"""Everything that a run has read, kept on disk and handed back by customer."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import msgspec
from msgspec import Struct

from replaygate.brokers.message import Message
from replaygate.core.bills import Record
from replaygate.core.claims import Claim, ClaimState
from replaygate.core.copies import Copy, Place
from replaygate.core.payments import KeyUse, StripeObject
from replaygate.evidence.protocols import Page
from replaygate.workflows.scratch import AMONG, Inbox, batches, listed, pack, scratch_database

BATCH_BYTES = 16 << 20
"""Of messages that are held in memory at once."""

_SCHEMA = """
CREATE TABLE messages (number INTEGER PRIMARY KEY, message);
CREATE TABLE copies (
    number INTEGER PRIMARY KEY, id, place, selected, payer, bill, removal, since, parked_from,
    scan, left_backlog_at, copy
);
CREATE TABLE customers (
    id PRIMARY KEY, since, state DEFAULT 'unseen', why, read_at DEFAULT 0
) WITHOUT ROWID;
-- It stores nothing: filing a sighting marks its customer.
CREATE TABLE sightings (customer PRIMARY KEY) WITHOUT ROWID;
CREATE TRIGGER sighting BEFORE INSERT ON sightings BEGIN
    UPDATE customers SET state = 'seen' WHERE id = new.customer AND state = 'unseen';
    SELECT raise(IGNORE);
END;
CREATE TABLE clashes (payer, bill, PRIMARY KEY (payer, bill)) WITHOUT ROWID;
CREATE TABLE books (payer, bill, book, PRIMARY KEY (payer, bill)) WITHOUT ROWID;
CREATE TABLE payments (id PRIMARY KEY, payer, object) WITHOUT ROWID;
CREATE TABLE unread (id PRIMARY KEY, why) WITHOUT ROWID;
CREATE TABLE keys (payment, key, at, PRIMARY KEY (payment, key)) WITHOUT ROWID;
CREATE TABLE claim_changes (id PRIMARY KEY, state) WITHOUT ROWID;
"""
_COPY_COLUMNS = "copy, number, place, selected, left_backlog_at"
# Those by payer hold all that judging needs, so that it reads them from end to end.
_INDEXES = {
    "copies_by_id": "copies (id)",
    "copies_by_bill": "copies (bill, payer, removal)",
    "copies_by_origin": "copies (parked_from)",
    "copies_by_payer": "copies (payer,number,since,bill,place,selected,left_backlog_at,copy)",
    "customers_by_since": "customers (since)",
    "payments_by_payer": "payments (payer, id, object)",
}
_FIND_CLASHES = """
    INSERT OR IGNORE INTO clashes SELECT payer, bill FROM copies JOIN (
        SELECT bill, min(payer) FILTER (WHERE removal <> 'written-off') AS lowest,
            max(payer) FILTER (WHERE removal <> 'written-off') AS highest
        FROM copies WHERE {} AND +payer > '' GROUP BY bill HAVING min(payer) < max(payer)
    ) USING (bill) WHERE payer <> lowest OR payer <> highest"""
_MESSAGE = msgspec.msgpack.Decoder(Message).decode
_COPY = msgspec.msgpack.Decoder(Copy).decode
_OBJECT = msgspec.msgpack.Decoder(StripeObject).decode
_PLACES = {place.value: place for place in Place}


class Book(Struct, array_like=True, gc=False):
    """What the records table and the journal hold for one bill."""

    records: list[Record] = []
    claims: list[Claim] = []
    unanswerable: str | None = None


class Customer(Struct, gc=False):
    id: str
    since: int
    state: Literal["unseen", "seen", "missing", "failed"]
    why: str | None
    read_at: float


class Spooled(Struct, gc=False):
    copy: Copy
    bill: str
    """Empty if the message cannot be read."""
    since: int
    message: Message | None


_BOOK = msgspec.msgpack.Decoder(Book).decode


class Spool:
    def __init__(self) -> None:
        self._database = scratch_database(_SCHEMA)
        self._run = self._database.execute
        self._payments = Inbox(self._database, "payments", "id")
        self._sightings = Inbox(self._database, "sightings", "customer")
        self._count = self._clashes_known_until = 0
        self._largest = 1

    def close(self) -> None:
        self._database.close()

    def add(self, batch: Sequence[Spooled], scan: int = 0) -> None:
        numbered = list(enumerate(batch, self._count + 1))
        self._count += len(batch)
        messages = [(number, pack(each.message)) for number, each in numbered if each.message]
        self._largest = max([self._largest, *(len(packed) for _, packed in messages)])
        self._database.executemany("INSERT INTO messages VALUES (?, ?)", messages)
        self._database.executemany(
            "INSERT INTO copies VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, ?)",
            [
                (
                    *(number, (copy := each.copy).id, copy.place.value, int(copy.selected)),
                    *(copy.payer, each.bill, copy.removal or "", each.since),
                    *(copy.parked_from, scan, pack(copy)),
                )
                for number, each in numbered
            ],
        )

    def _index(self, name: str) -> None:
        """On first use: building an index at once is several times quicker than keeping one up."""
        self._run(f"CREATE INDEX IF NOT EXISTS {name} ON {_INDEXES[name]}")

    def known(self, ids: Sequence[str]) -> set[str]:
        return set(self.numbers(ids))

    def carried(self, bills: Sequence[str]) -> set[str]:
        """Those of the bills that a message carries."""
        self._index("copies_by_bill")
        query = f"SELECT bill FROM copies WHERE bill {AMONG} AND +place != 'record'"
        return {bill for (bill,) in self._run(query, (listed(bills),))}

    def still_waiting(self, ids: Sequence[str], scan: int) -> None:
        self._index("copies_by_id")
        among = listed(ids)
        # Apart, since setting the place rewrites an index even where it does not change.
        query = f"UPDATE copies SET place = 'backlog' WHERE id {AMONG} AND place = 'history'"
        self._run(query, (among,))
        query = f"UPDATE copies SET scan = ? WHERE id {AMONG} AND place = 'backlog'"
        self._run(query, (scan, among))

    def consumed_unless_in(self, scan: int, at: float) -> None:
        self._run(
            "UPDATE copies SET place = 'history', left_backlog_at = ? "
            "WHERE place = 'backlog' AND scan < ?",
            (at, scan),
        )

    def select(self, numbers: Sequence[int]) -> int:
        """Returns how many were not selected before."""
        query = f"UPDATE copies SET selected = 1 WHERE number {AMONG} AND NOT selected"
        return self._run(query, (listed(numbers),)).rowcount

    def messages(self, numbers: Iterable[int]) -> list[Message]:
        """In source order."""
        query = f"SELECT message FROM messages WHERE number {AMONG} ORDER BY number"
        return [_MESSAGE(message) for (message,) in self._run(query, (listed(numbers),))]

    def batch_size(self, most: int) -> int:
        """How many messages to hold at once: fewer than `most` if any is very large."""
        return max(1, min(most, BATCH_BYTES // self._largest))

    def copies(self, *places: Place) -> Iterator[Copy]:
        """In source order."""
        query = f"SELECT {_COPY_COLUMNS} FROM copies WHERE place {AMONG} ORDER BY number"
        return (_copy(*row) for row in self._run(query, (listed(places),)))

    def numbered(self, numbers: Iterable[int]) -> list[Copy]:
        query = f"SELECT {_COPY_COLUMNS} FROM copies WHERE number {AMONG} ORDER BY number"
        return [_copy(*row) for row in self._run(query, (listed(numbers),))]

    def dead_letters(self) -> Iterator[tuple[int, str, str]]:
        """The number, bill and removal of each, in source order."""
        return self._run("SELECT number, bill, removal FROM copies WHERE place = 'dead-letter'")

    def parked_copies(self, ids: Sequence[str]) -> list[Message]:
        self._index("copies_by_origin")
        query = f"SELECT number FROM copies WHERE parked_from {AMONG} AND +place = 'dead-letter'"
        return self.messages([number for (number,) in self._run(query, (listed(ids),))])

    def numbers(self, ids: Sequence[str]) -> dict[str, int]:
        self._index("copies_by_id")
        return dict(self._run(f"SELECT id, number FROM copies WHERE id {AMONG}", (listed(ids),)))

    def unowned(self) -> Iterator[tuple[str, Copy]]:
        """Selected copies that no customer of Stripe's can be found for, with their bills."""
        self._index("copies_by_payer")
        query = f"SELECT bill, {_COPY_COLUMNS} FROM copies WHERE payer = '' AND selected"
        return ((bill, _copy(*row)) for bill, *row in self._run(query))

    def copies_of(self, payers: Sequence[str]) -> dict[str, dict[str, list[Copy]]]:
        """By customer and bill, in source order."""
        self._index("copies_by_payer")
        found: dict[str, dict[str, list[Copy]]] = {payer: {} for payer in payers}
        query = f"SELECT payer, bill, {_COPY_COLUMNS} FROM copies WHERE payer {AMONG}"
        for payer, bill, *row in self._run(f"{query} ORDER BY payer, number", (listed(payers),)):
            found[payer].setdefault(bill, []).append(_copy(*row))
        return found

    def with_other_payers(self, payers: Sequence[str]) -> set[tuple[str, str]]:
        """Each payer and bill for which a live copy names another payer."""
        if self._clashes_known_until < self._count:
            self._index("copies_by_bill")
            new = f"bill IN (SELECT bill FROM copies WHERE number > {self._clashes_known_until})"
            self._run(_FIND_CLASHES.format(new if self._clashes_known_until else "bill > ''"))
            self._clashes_known_until = self._count
        return set(self._run(f"SELECT * FROM clashes WHERE payer {AMONG}", (listed(payers),)))

    def want_customers(self) -> None:
        """Those with a selected message, each from the start of its earliest window."""
        self._index("copies_by_payer")
        self._run("""
            INSERT OR IGNORE INTO customers (id, since) SELECT payer, min(since) FROM copies
            WHERE payer > '' GROUP BY payer HAVING max(selected)""")

    def payers(self, state: str | None = None) -> Iterator[str]:
        """Read in pages, so that the caller may change states meanwhile."""
        query = "SELECT id FROM customers WHERE id > ? AND state = ifnull(?, state) LIMIT 1000"
        last = ""
        self._sightings.file()
        while page := [id for (id,) in self._run(query, (last, state))]:
            yield from page
            last = page[-1]

    def chunks(self, payers: Iterable[str], copies: int) -> Iterator[list[str]]:
        """Whole customers, with about this many copies among them."""
        query = f"SELECT payer, count(*) FROM copies WHERE payer {AMONG} GROUP BY payer"
        self._index("copies_by_payer")
        chunk: list[str] = []
        size = 0
        for page in batches(payers, copies):
            for payer, count in self._run(query, (listed(page),)).fetchall():
                chunk.append(payer)
                if (size := size + count) >= copies:
                    yield chunk
                    chunk, size = [], 0
        if chunk:
            yield chunk

    def windows(self) -> Iterator[tuple[str, int]]:
        self._index("customers_by_since")
        return self._run("SELECT id, since FROM customers ORDER BY since")

    def customer_states(self) -> dict[str, int]:
        self._sightings.file()
        return dict(self._run("SELECT state, count(*) FROM customers GROUP BY 1"))

    def customers(self, ids: Sequence[str]) -> list[Customer]:
        self._sightings.file()
        query = f"SELECT * FROM customers WHERE id {AMONG}"
        return [Customer(*row) for row in self._run(query, (listed(ids),))]

    def mark_read(self, at: float, ids: Sequence[str] | None = None) -> None:
        if ids is None:
            self._run("UPDATE customers SET read_at = ?", (at,))
        else:
            self._run(f"UPDATE customers SET read_at = ? WHERE id {AMONG}", (at, listed(ids)))

    def put_books(self, books: Iterable[tuple[str, str, Book]]) -> None:
        rows = [(payer, bill, pack(book)) for payer, bill, book in books]
        self._database.executemany("REPLACE INTO books VALUES (?, ?, ?)", rows)

    def books(self, payers: Sequence[str]) -> dict[tuple[str, str], Book]:
        rows = self._run(f"SELECT * FROM books WHERE payer {AMONG}", (listed(payers),))
        return {(payer, bill): _BOOK(book) for payer, bill, book in rows}

    def add_page(self, page: Page) -> None:
        self._payments.add([(each.id, each.customer, pack(each)) for each in page.objects])
        self.mark_seen([*page.seen, *(each.customer for each in page.objects if each.customer)])
        for id, why in (dict.fromkeys(page.missing) | dict(page.failed)).items():
            state = "missing" if why is None else "failed"
            self._run("UPDATE customers SET state = ?, why = ? WHERE id = ?", (state, why, id))
            self._run("REPLACE INTO unread VALUES (?, ?)", (id, why))

    def mark_seen(self, customers: Sequence[str]) -> None:
        self._sightings.add([(customer,) for customer in customers])

    def objects_of(self, payers: Sequence[str]) -> dict[str, dict[str, StripeObject]]:
        """By customer and id."""
        self._payments.file()
        self._index("payments_by_payer")
        found: dict[str, dict[str, StripeObject]] = defaultdict(dict)
        query = f"SELECT payer, id, object FROM payments WHERE payer {AMONG}"
        for payer, id, packed in self._run(query, (listed(payers),)):
            found[payer][id] = _OBJECT(packed)
        return found

    def objects(self, ids: Iterable[str]) -> dict[str, StripeObject]:
        self._payments.file()
        query = f"SELECT id, object FROM payments WHERE id {AMONG}"
        return {id: _OBJECT(packed) for id, packed in self._run(query, (listed(ids),))}

    def every_object(self) -> Iterator[StripeObject]:
        """Each customer's together."""
        self._payments.file()
        self._index("payments_by_payer")
        return (_OBJECT(o) for (o,) in self._run("SELECT object FROM payments ORDER BY payer"))

    def unread(self, ids: Iterable[str]) -> dict[str, str | None]:
        """Why each could not be read, or None if Stripe does not have it."""
        return dict(self._run(f"SELECT * FROM unread WHERE id {AMONG}", (listed(ids),)))

    def add_keys(self, uses: Iterable[KeyUse]) -> None:
        self._database.executemany(
            "INSERT INTO keys VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET at = min(at, excluded.at)",
            ((use.payment, use.key, use.at) for use in uses),
        )

    def keys(self, payment_ids: Iterable[str]) -> dict[str, list[KeyUse]]:
        if not self._run("SELECT 1 FROM keys LIMIT 1").fetchall():
            return {}
        found = defaultdict(list)
        for row in self._run(f"SELECT * FROM keys WHERE payment {AMONG}", (listed(payment_ids),)):
            found[row[0]].append(KeyUse(*row))
        return found

    def note_claim_change(self, id: str, state: ClaimState) -> None:
        self._run("REPLACE INTO claim_changes VALUES (?, ?)", (id, state.value))

    def drain_claim_changes(self) -> Iterator[tuple[ClaimState, list[str]]]:
        for state in ClaimState:
            rows = self._run("SELECT id FROM claim_changes WHERE state = ?", (state.value,))
            yield from ((state, [id for (id,) in page]) for page in batches(rows, 5000))
        self._run("DELETE FROM claim_changes")


def _copy(packed: bytes, number: int, place: str, selected: int, left_at: float | None) -> Copy:
    copy = _COPY(packed)
    copy.number, copy.place, copy.selected = number, _PLACES[place], bool(selected)
    copy.left_backlog_at = left_at
    return copy
