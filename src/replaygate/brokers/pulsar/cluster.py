"""Both connections to a cluster, and the one way in which entries are read from it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import _pulsar

from replaygate.brokers.pulsar.admin import Admin
from replaygate.brokers.pulsar.client import Client
from replaygate.brokers.pulsar.log import ORIGIN, Log, Position, Span, after, show
from replaygate.brokers.pulsar.oauth2 import OAuth2
from replaygate.brokers.pulsar.web import Web
from replaygate.config.pulsar import PulsarConfig
from replaygate.core.errors import IncompleteScan

Entry = tuple[Position, int, Any]
"""A message's position, its index in a batch or -1, and the library's message."""


class Cluster:
    def __init__(self, config: PulsarConfig) -> None:
        self._web = Web(config)
        token: Callable[[], str] | None = config.token.strip if config.token else None
        if config.oauth2:
            token = OAuth2(config.oauth2, self._web).token
        self.admin = Admin(config.admin_url, self._web, token)
        self.client = Client(config, token)

    def read(self, log: Log, spans: Iterable[Span]) -> Iterator[Entry]:
        """Every message in the spans, in order, and perhaps some that lie between them."""
        for first, last in log.joined(spans):
            yield from self._read_span(log, first, min(last, log.last))

    def close(self) -> None:
        self.client.close()
        self._web.close()

    def _read_span(self, log: Log, first: Position, last: Position) -> Iterator[Entry]:
        position = ORIGIN
        with self.client.reader(log.topic, first, log.count((first, last))) as reader:
            for entry in map(located, _available(reader, self.client.timeout_ms)):
                position = entry[0]
                if position > last:
                    return
                if position >= first:
                    yield entry
                if position == last and entry[1] < 0:
                    return
        self._require_undeliverable(log, (max(first, after(position)), last))

    def _require_undeliverable(self, log: Log, unread: Span) -> None:
        """A reader's word that nothing is left proves nothing, so each entry is asked about."""
        for position in log.positions(unread):
            visibility = self.admin.visibility(log.topic, position)
            if visibility == "later":
                raise IncompleteScan(
                    "open-transaction",
                    f"An open transaction hides the end of {log.topic}. Run this again once it "
                    "has ended.",
                )
            if visibility == "now":
                raise IncompleteScan(
                    "incomplete-scan",
                    f"Reading {log.topic} stopped before {show(position)}. Run this again; if it "
                    "recurs, check that service_url and admin_url name the same cluster.",
                )


def _available(reader: Any, timeout_ms: int) -> Iterator[Any]:
    """Asking whether more is to come costs as much as a read, so that is left until one stalls."""
    with suppress(_pulsar.Timeout):
        while reader.has_message_available():
            yield reader.read_next(timeout_ms)
            with suppress(_pulsar.Timeout):
                while True:
                    yield reader.read_next(1)


def located(raw: Any) -> Entry:
    id = raw.message_id()
    return (id.ledger_id(), id.entry_id()), id.batch_index(), raw
