"""Reads from Stripe's Events the idempotency keys that could change a verdict or a decision."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

from replaygate.core.actions import Conditions, key_times
from replaygate.core.payments import KeyUse
from replaygate.core.times import MINUTE
from replaygate.workflows.assess.cases import Case
from replaygate.workflows.assess.spool import Spool
from replaygate.workflows.job import Job

_FEW = 100
_SAMPLE_TIMES = 20
_SAMPLE_KEYS = 100
_LATEST_EVENT = 10 * MINUTE


class Keys:
    def __init__(self, job: Job, spool: Spool) -> None:
        self._job, self._spool = job, spool
        self._sought_at: dict[str, float] = {}

    def wanted(self, case: Case, conditions: Conditions, *, publishing: bool) -> dict[str, int]:
        """The charges and intents whose key is yet to be sought, with when each was made."""
        times = {at for b in case.bills for at in key_times(b, conditions, publishing=publishing)}
        deciding = [each for each in case.payments if each.created in times] if times else []
        return {
            id: at
            for payment in case.unproved + deciding
            for id, at in zip(payment.ids, (payment.created, payment.began), strict=False)
            if all(use.payment != id for use in payment.keys) and self._due(id, at, conditions.now)
        }

    def read(self, wanted: Mapping[str, int]) -> bool:
        """Events can only add a link. False, with the rest unread, if a sample has random keys."""
        job, times = self._job, sorted(set(wanted.values()))
        job.operator.progress("Reading idempotency keys")
        if job.config.consumer.idempotency_key != "stable" and len(wanted) > _FEW:
            sample = list(islice(job.payments.keys_around(times[-_SAMPLE_TIMES:]), _SAMPLE_KEYS))
            self._spool.add_keys(sample)
            scheme = job.config.stable_key.scheme()
            if not any(scheme.has_shape(use.key) for use in sample):
                return False
        self._sought_at |= dict.fromkeys(wanted, job.now())
        self._spool.add_keys(_until_found(job.payments.keys_around(times), set(wanted)))
        return True

    def _due(self, id: str, at: int, now: float) -> bool:
        """An Event can be late, so a young payment's is sought again each time its age doubles."""
        age_then = self._sought_at.get(id, at) - at
        return age_then <= 0 or (age_then < _LATEST_EVENT and now - at >= 2 * age_then)


def _until_found(uses: Iterable[KeyUse], ids: set[str]) -> Iterator[KeyUse]:
    for use in uses:
        yield use
        ids.discard(use.payment)
        if not ids:
            return
