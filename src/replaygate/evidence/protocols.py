"""What the engines need from the records table and from Stripe, live or exported."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Protocol

from msgspec import Struct

from replaygate.core.bills import Ask, Identity, Record
from replaygate.core.errors import Notice
from replaygate.core.payments import KeyUse, StripeObject


class Matches(Struct):
    records: list[Record]
    """Each row once. One that matched by identity spells it exactly as it was asked for."""
    unanswerable: dict[Identity, str] = {}
    """Identities that the columns' types cannot hold, and why: absence proves nothing for them."""


class RecordSource(Protocol):
    """Each method is one query, however many values it is given. Callers batch."""

    def of_bills(self, keys: Sequence[str], identities: Sequence[Identity]) -> Matches:
        """Rows that carry one of the keys or one of the identities."""

    def naming(self, payment_ids: Sequence[str]) -> list[Record]: ...

    def mentioning(self, value: str, count: int) -> list[Record]:
        """Up to `count` rows that have this as their key or in an identity column."""

    def newest(self, count: int) -> list[Record]:
        """Newest first."""

    def created_between(self, since: float, until: float | None) -> Iterator[Record]: ...

    def stripe_customers(self, customers: Sequence[str]) -> Mapping[str, str]:
        """Stripe's id for each customer that has exactly one. With no `customer_sql`, itself."""

    def close(self) -> None: ...


Before = Callable[[str | None], None]
"""Called with the old row as JSON (None for an insert) just before the change commits."""


class RecordWriter(Protocol):
    """Each call is one transaction. It does nothing and returns False if the rows changed."""

    def obstacle(self) -> Notice | None:
        """Why `insert` cannot work, as far as that shows without writing."""

    def insert(
        self, ask: Ask, charge: str, paid_at: float, before: Before, fields: Mapping[str, object]
    ) -> bool:
        """Write a row, unless one with this key, identity or charge has appeared."""

    def set_charge(self, record: Record, charge: str, before: Before) -> bool: ...

    def delete(self, record: Record, before: Before) -> bool: ...


class Windows(Protocol):
    """The customers whose payments are wanted. There may be a million: iterate, do not copy."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[tuple[str, int]]:
        """Each customer, and the time from which payments matter (0: always), earliest first."""

    def unseen(self) -> Iterator[str]:
        """Customers that no page yielded so far has shown to exist, be missing or have failed."""


class Page(Struct):
    objects: Sequence[StripeObject] = ()
    """May repeat, and may belong to customers that were not asked for."""
    seen: Sequence[str] = ()
    """Customers shown to exist other than by a payment."""
    missing: Sequence[str] = ()
    """Customers or payments that Stripe says it does not have."""
    failed: Mapping[str, str] = {}
    """Customers or payments that could not be read, and why."""
    only_proofs_follow: bool = False
    """An empty page, after which no payment comes, and the windows are only asked who is unseen."""


class PaymentSource(Protocol):
    """Iterators run on the thread that reads them; closing one early stops its requests."""

    @property
    def requests(self) -> int:
        """Requests sent so far, retries included."""

    @property
    def complete_since(self) -> float:
        """From when absence is proof: 0 for the API, infinity for an export of unknown extent."""

    def of_customers(self, windows: Windows) -> Iterator[Page]:
        """Every charge and intent in the windows, by the cheapest plan; leaves nobody unseen."""

    def between(self, since: int, until: int | None) -> Iterator[Page]:
        """Every charge and intent of the account created in `[since, until)`."""

    def by_id(self, ids: Iterable[str]) -> Iterator[Page]: ...

    def keys_around(self, times: Sequence[int]) -> Iterator[KeyUse]:
        """Idempotency keys of the payments created at these times. May miss some, or add others."""

    def close(self) -> None: ...


class Refund(Struct, frozen=True):
    id: str | None
    status: str
    """Stripe's status of the refund, or its error code if it refused this charge."""


class Refunder(Protocol):
    def refund(self, charge: str, kept: str, idempotency_key: str) -> Refund:
        """Refund what is left of `charge` as a duplicate of `kept`."""
