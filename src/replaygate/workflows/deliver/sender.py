"""Sends allowed messages in small batches, at the given rate and on fresh evidence."""

import math
from collections.abc import Sequence

from replaygate.core.actions import republish
from replaygate.core.errors import ServiceError
from replaygate.journal.protocols import Run
from replaygate.workflows.assess.assessment import EVIDENCE_LIFETIME, Assessment, too_slow_to_write
from replaygate.workflows.deliver.dispatch import Dispatcher
from replaygate.workflows.deliver.holding import BATCH, Holding
from replaygate.workflows.results import Result

_JUDGED_AHEAD = 5000
_LONG_RUN = 5000
_STALE_BATCHES = 3
_REJECTED_IN_A_ROW = 10
"""One message that the broker will never take must not hold up those behind it."""


class Sender:
    def __init__(self, assessment: Assessment, held: Holding, run: Run, rate: float | None) -> None:
        self._assessment, self._job, self._held = assessment, assessment.job, held
        self._dispatcher, self._rate = Dispatcher(assessment, held, run), rate
        self.reached = 0
        """The number of the last message that was dealt with."""
        self._judged_until = math.inf
        self._next_send_at = 0.0
        self._rejected_in_a_row = 0

    def distrust_evidence(self) -> None:
        self._judged_until = 0

    def send(self, count: float) -> int:
        """Sends up to `count` more, and returns how many went."""
        dispatcher = self._dispatcher
        before, stale = dispatcher.stored, 0
        while (left := count - (dispatcher.stored - before)) > 0:
            if not (batch := self._upcoming(int(min(self._batch_size(), left)))):
                break
            if (early := self._next_send_at - self._job.clock.time()) > 0:
                self._job.clock.sleep(early)
            if batch[-1].number > self._judged_until or self._assessment.due_for_refresh():
                self._judge_again(int(min(left, self._ahead() / 4**stale)))
                batch = self._job.results.still_allowed(batch)
                batch = [each for each in batch if each.number <= self._judged_until]
            stale = 0 if self._send_batch(batch) else stale + 1
            if stale > _STALE_BATCHES:
                raise too_slow_to_write()
            if self._rejected_in_a_row >= _REJECTED_IN_A_ROW:
                self.require_none_rejected()
        return dispatcher.stored - before

    def require_none_rejected(self) -> None:
        if rejected := self._dispatcher.rejected:
            raise ServiceError(
                "publish-rejected",
                f"The broker did not take {rejected:,} of the copies, such as that of "
                f"{self._dispatcher.first_rejection}. Those messages stay where they were.",
                self._job.origin.look(),
            )

    def _batch_size(self) -> int:
        """The most that one crash can leave in doubt."""
        size = BATCH if self._dispatcher.stored < _LONG_RUN else 2 * BATCH
        if self._rate:
            size = min(size, int(self._rate / 4))
        return self._assessment.spool.batch_size(size)

    def _ahead(self) -> float:
        return min(_JUDGED_AHEAD, self._rate * 30) if self._rate else _JUDGED_AHEAD

    def _upcoming(self, count: int) -> list[Result]:
        return list(self._job.results.with_action("replay", self.reached, count))

    def _judge_again(self, count: int) -> None:
        """It can only take messages out of the confirmed plan, never add one."""
        ahead = self._upcoming(max(1, count))
        payers = sorted({result.payer for result in ahead})
        self._assessment.refresh(payers)
        self._assessment.decide(republish, payers, only={result.number for result in ahead})
        self._assessment.close_claims()
        self._judged_until = ahead[-1].number

    def _send_batch(self, batch: Sequence[Result]) -> bool:
        """False, with nothing sent, if the evidence has grown too old."""
        if not batch:
            return True
        job, dispatcher = self._job, self._dispatcher
        taken = self._held.take(batch)
        if self._assessment.age() > EVIDENCE_LIFETIME:
            return False
        if taken:
            before = dispatcher.stored
            with job.operator.uninterrupted():
                if not dispatcher.dispatch(taken):
                    return False
            went = dispatcher.stored > before
            self._rejected_in_a_row = 0 if went else self._rejected_in_a_row + len(taken)
            if self._rate:
                self._next_send_at = job.clock.time() + len(taken) / self._rate
        self.reached = batch[-1].number
        job.operator.progress("Sending", dispatcher.stored)
        return True
