"""Writes the files of saved evidence, each in the form that `check` reads."""

import math
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import msgspec
from msgspec import structs

from replaygate.core.claims import Claim
from replaygate.core.copies import Copy, Place
from replaygate.core.payments import lacking
from replaygate.core.times import utc
from replaygate.evidence.export.saved import Unread
from replaygate.evidence.records.saved import Header, Row, Unfit
from replaygate.formats.message_files import write_message
from replaygate.journal.file import Excerpt
from replaygate.journal.protocols import REMOVALS, RULINGS, Act, Filter
from replaygate.workflows.assess.assessment import Assessment
from replaygate.workflows.assess.cases import Case
from replaygate.workflows.assess.gather import CHUNK
from replaygate.workflows.redaction import Redaction, without_text
from replaygate.workflows.scratch import batches

CONFIG, MESSAGES = "replaygate.toml", "messages.jsonl"
RECORDS, PAYMENTS, JOURNAL = "records.jsonl", "payments.jsonl", "journal.json"
NAMES = (MESSAGES, RECORDS, PAYMENTS, JOURNAL, CONFIG)
FIRST_LINE = b"# Saved by replaygate --save-evidence, for the messages beside it and no others.\n"

_NO_PAYMENTS = {"object": "list", "data": [], "has_more": False}
_PLACES = [place for place in Place if place is not Place.RECORD]
_lines = msgspec.json.Encoder().encode_lines


class SavedFiles:
    def __init__(self, assessment: Assessment, files: dict[str, BinaryIO]) -> None:
        self._assessment, self._job, self._spool = assessment, assessment.job, assessment.spool
        self._files, self._redaction = files, Redaction(assessment)
        self._excerpt = Excerpt()
        self._contested: set[tuple[str, ...]] = set()
        """Identities that messages of two customers carry."""

    def write(self) -> None:
        self._write_cases()
        self._write_messages()
        self._files[JOURNAL].write(msgspec.json.format(msgspec.json.encode(self._excerpt)) + b"\n")
        self._files[CONFIG].write(FIRST_LINE + "".join(self._config_lines()).encode())

    def _write_cases(self) -> None:
        job, spool, records = self._job, self._spool, self._files[RECORDS]
        # The newest record is what [consumer] is believed by.
        records.write(_lines([Header(), *map(Row, job.records.newest(1))]))
        self._files[PAYMENTS].write(_lines([_NO_PAYMENTS]))
        rulings, count = list(job.journal.acts(Filter(kinds=RULINGS))), 0
        relevant: set[int] = set()
        for payers in spool.chunks(spool.payers(), CHUNK):
            job.operator.progress("Saving evidence", count := count + len(payers))
            cases = list(self._assessment.cases.of(payers))
            bills = {bill.name: bill for case in cases for bill in case.bills}
            ids = {id for case in cases for each in case.payments for id in each.ids}
            ruled = {n for n, act in enumerate(rulings) if act.subject in ids or act.bill in bills}
            relevant |= ruled
            named = [row.charge for bill in bills.values() for row in bill.records if row.charge]
            self._write_payments(cases, [*named, *(rulings[n].subject for n in ruled)])
            records.write(_lines(Row(r) for case in cases for r in self._redaction.records(case)))
            for bill in bills.values():
                if bill.gap and bill.gap.reason == "identity-unfit":
                    records.write(_lines([Unfit(bill.ask.identity, bill.gap.detail)]))
                if bill.other_payer:
                    self._contested.add(bill.ask.identity)
            self._excerpt.claims += job.journal.claims(Filter(bills=list(bills)))
        self._excerpt.acts += [_without_words(rulings[n]) for n in sorted(relevant)]

    def _write_payments(self, cases: Sequence[Case], named: Sequence[str]) -> None:
        sources = {each.id: each for case in cases for each in self._redaction.payments(case)}
        ids = {id for case in cases for each in case.payments for id in each.ids}
        ids.update(lacking(sources.values()), named)
        objects = {
            id: without_text(each) for id, each in self._spool.objects(ids).items()
        } | sources
        unread = self._spool.unread(ids - set(objects))
        remarks = [each for case in cases for each in self._redaction.remarks(case)]
        remarks += [Unread(id, why) for id, why in unread.items()]
        self._files[PAYMENTS].write(_lines([*objects.values(), *remarks]))

    def _write_messages(self) -> None:
        """Those that the run reported on and, as context, the others of the same customers."""
        claims: dict[tuple[str, str], list[Claim]] = {}
        for each in self._excerpt.claims:
            claims.setdefault((each.claim.message_id, each.claim.digest), []).append(each.claim)
        for batch in batches(self._copies(), self._spool.batch_size(CHUNK)):
            wanted = {each.id for each in self._spool.customers([copy.payer for copy, _ in batch])}
            batch = [
                (copy, reported)
                for copy, reported in batch
                if reported or copy.payer in wanted or copy.ask.identity in self._contested
            ]
            messages = self._spool.messages(copy.number for copy, _ in batch)
            digests = {}
            for (copy, reported), original in zip(batch, messages, strict=True):
                message = self._redaction.message(original, copy)
                self._files[MESSAGES].write(write_message(message, None if reported else "context"))
                # The journal knows a message by its digest, which redaction changes.
                for claim in claims.get((copy.id, copy.digest), ()):
                    claim.digest = message.digest()
                if copy.removal:
                    digests[copy.id, copy.digest] = message.digest()
            self._keep_removals(digests)

    def _copies(self) -> Iterator[tuple[Copy, bool]]:
        numbers = (number for number, _ in self._job.results.entries())
        upcoming: float = 0
        for copy in self._spool.copies(*_PLACES):
            while upcoming < copy.number:
                upcoming = next(numbers, math.inf)
            yield copy, upcoming == copy.number

    def _keep_removals(self, digests: dict[tuple[str, str], str]) -> None:
        where = Filter(ids=[id for id, _ in digests], kinds=REMOVALS)
        for act in self._job.journal.acts(where) if digests else ():
            if digest := digests.get((act.subject, act.digest)):
                self._excerpt.acts.append(structs.replace(_without_words(act), digest=digest))

    def _config_lines(self) -> Iterator[str]:
        tables = self._redaction.settings()
        for table, name in (("records", RECORDS), ("stripe", PAYMENTS), ("journal", JOURNAL)):
            tables[table]["file"] = name
        if (since := self._job.payments.complete_since) < math.inf:
            tables["stripe"]["covers"] = [utc(since), utc(self._job.now())]
        yield f"name = {_toml(self._job.config.name)}\n"
        for table, keys in tables.items():
            yield f"\n[{table}]\n"
            yield from (f"{key} = {_toml(value)}\n" for key, value in keys.items())


def _without_words(act: Act) -> Act:
    return structs.replace(act, reason="", detail=None)


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_toml(k)} = {_toml(v)}' for k, v in value.items())} }}"
    return msgspec.json.encode(value).decode().replace("\x7f", "\\u007f")
