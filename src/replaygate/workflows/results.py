"""The report's messages, kept on disk in source order."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import starmap
from typing import NamedTuple

import msgspec

from replaygate.core.actions import Action, Decision
from replaygate.core.findings import Verdict
from replaygate.core.outcomes import Outcome
from replaygate.report.model import Entry, Group, Summary
from replaygate.workflows.scratch import AMONG, Inbox, batches, listed, pack, scratch_database

_SCHEMA = """
CREATE TABLE results (
    number INTEGER PRIMARY KEY, action, reason, verdict, amount, currency, error, payer, bill, key,
    digest, prior, entry
);
CREATE TABLE sent (number INTEGER PRIMARY KEY, claim, outcome);
"""
_ENTRIES_HELD = 500
_ENTRY = msgspec.msgpack.Decoder(Entry).decode
_OUTCOMES = {outcome.value: outcome for outcome in Outcome}


class Result(NamedTuple):
    """What writing needs to know of a judged message."""

    number: int
    payer: str
    bill: str
    key: str
    digest: str
    prior: str
    """Ids of the bill's payments and declines, between spaces."""


_RESULT = ", ".join(Result._fields)


class Results:
    def __init__(self) -> None:
        self._database = scratch_database(_SCHEMA)
        self._inbox = Inbox(self._database, "results", "number")

    def close(self) -> None:
        self._database.close()

    def put(self, judged: Iterable[tuple[Result, Entry]]) -> None:
        try:
            for rows in batches(starmap(_row, judged), _ENTRIES_HELD):
                self._inbox.add(rows)
        finally:
            self._inbox.file()

    def overrule_all(self, decision: Decision) -> None:
        query = "UPDATE results SET action = ?, reason = ?"
        self._database.execute(query, (decision.action, decision.reason))

    def overrule(self, numbers: Iterable[int], decision: Decision) -> None:
        query = f"UPDATE results SET action = ?, reason = ? WHERE number {AMONG}"
        self._database.execute(query, (decision.action, decision.reason, listed(numbers)))

    def overrule_unsent(self, decision: Decision) -> None:
        """Overrules every allowed message that has not been acted on."""
        self._database.execute(
            "UPDATE results SET action = ?, reason = ? "
            "WHERE action = 'replay' AND number NOT IN (SELECT number FROM sent)",
            (decision.action, decision.reason),
        )

    def with_action(self, action: Action, after: int = 0, limit: int = -1) -> Iterator[Result]:
        query = f"SELECT {_RESULT} FROM results WHERE number > ? AND action = ? LIMIT ?"
        return map(Result._make, self._database.execute(query, (after, action, limit)))

    def with_reason(self, *reasons: str) -> Iterator[Result]:
        query = f"SELECT {_RESULT} FROM results WHERE reason {AMONG}"
        return map(Result._make, self._database.execute(query, (listed(reasons),)))

    def still_allowed(self, results: Iterable[Result]) -> list[Result]:
        query = f"SELECT {_RESULT} FROM results WHERE number {AMONG} AND action = 'replay'"
        rows = self._database.execute(query, (listed(result.number for result in results),))
        return sorted(map(Result._make, rows))

    def any(self, action: Action) -> bool:
        return next(self.with_action(action, limit=1), None) is not None

    def mark_sent(self, claims: Iterable[tuple[int, str | None]]) -> None:
        """Records that these were acted on: under a claim, if they were published."""
        query = "REPLACE INTO sent VALUES (?1, ?2, iif(?2 IS NULL, NULL, 'sent'))"
        self._database.executemany(query, claims)

    def unmark(self, numbers: Iterable[int]) -> None:
        self._database.execute(f"DELETE FROM sent WHERE number {AMONG}", (listed(numbers),))

    def set_outcomes(self, outcomes: Iterable[tuple[Outcome, int]]) -> None:
        query = "UPDATE sent SET outcome = ? WHERE number = ?"
        self._database.executemany(query, ((outcome.value, n) for outcome, n in outcomes))

    def sent(self, outcomes: Sequence[Outcome], after: int = 0) -> Iterator[tuple[Result, str]]:
        """Each with its claim's id."""
        query = f"""SELECT {_RESULT}, claim FROM sent JOIN results USING (number)
            WHERE number > ? AND outcome {AMONG}"""
        for *result, claim in self._database.execute(query, (after, listed(outcomes))):
            yield Result(*result), claim

    def outcomes(self, after: int = 0) -> Counter[Outcome]:
        query = """SELECT outcome, count(*) FROM sent JOIN results USING (number)
            WHERE number > ? AND outcome > '' AND action = 'replay' GROUP BY 1"""
        return Counter(
            {_OUTCOMES[o]: count for o, count in self._database.execute(query, (after,))}
        )

    def entries(self, group: Group | None = None) -> Iterator[tuple[int, Entry]]:
        where = "WHERE (action, verdict, reason) = (?, ?, ?)" if group else ""
        rows = self._database.execute(
            f"""SELECT number, action, reason, claim, outcome, entry
            FROM results LEFT JOIN sent USING (number) {where} ORDER BY number""",
            (group.action, group.verdict.value, group.reason) if group else (),
        )
        for number, action, reason, claim, outcome, packed in rows:
            entry = _ENTRY(packed)
            entry.action, entry.reason = action, reason
            entry.claim = claim or entry.claim
            entry.outcome = _OUTCOMES.get(outcome) if action == "replay" else None
            yield number, entry

    def count_into(self, summary: Summary) -> None:
        groups: dict[tuple[Action, str, str], Group] = {}
        verdicts, errors = Counter[str](), Counter[str]()
        actions = Counter[str](replay=0, refuse=0, skip=0)
        amounts = {action: Counter[str]() for action in actions}
        # Halves are summed apart, since a million large amounts overflow SQLite's integers.
        query = """SELECT action, verdict, reason, currency, error, count(*),
            sum(amount >> 31), sum(amount & 0x7fffffff) FROM results GROUP BY 1, 2, 3, 4, 5"""
        for action, verdict, reason, currency, error, count, high, low in self._database.execute(
            query
        ):
            blank = Group(action=action, verdict=Verdict(verdict), reason=reason)
            group = groups.setdefault((action, verdict, reason), blank)
            group.messages += count
            verdicts[verdict] += count
            actions[action] += count
            if error and action != "skip":
                errors[error] += count
            if currency:
                amounts[action][currency] += (amount := (high << 31) + low)
                group.amount[currency] = group.amount.get(currency, 0) + amount
        summary.messages, summary.actions = verdicts.total(), dict(actions)
        summary.verdicts = {each.value: verdicts[each] for each in Verdict if each in verdicts}
        summary.replay_amount, summary.refused_amount = (
            dict(amounts["replay"]),
            dict(amounts["refuse"]),
        )
        summary.groups, summary.errors = list(groups.values()), dict(errors.most_common())
        summary.outcomes = {outcome.value: count for outcome, count in self.outcomes().items()}


def _row(result: Result, entry: Entry) -> tuple[object, ...]:
    decided = (entry.action, entry.reason, entry.verdict.value)
    counted = (entry.amount, entry.currency, entry.error)
    return (result.number, *decided, *counted, *result[1:], pack(entry))
