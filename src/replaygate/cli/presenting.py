"""Hands a finished report over: to the terminal, as JSON, and as files."""

import os
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from typing import TextIO

from replaygate.cli.options import Common, Outputs
from replaygate.cli.terminal.page import Page
from replaygate.cli.terminal.report import draw, draw_error, draw_plan
from replaygate.core.errors import Notice, UsageError
from replaygate.report.json_report import json_pieces
from replaygate.report.model import Entry, Group, Report
from replaygate.workflows.job import Job
from replaygate.workflows.scratch import batches
from replaygate.workflows.ways import Ways


class Presenter:
    def __init__(
        self,
        report: Report,
        job: Job | None,
        common: Common,
        confirm: str | None,
        secrets: Sequence[str],
    ) -> None:
        self._report, self._common, self._confirm, self._secrets = report, common, confirm, secrets
        self._ways = Ways(job) if job else None
        self._executing = bool(job and job.execute)

    def conclude(self) -> None:
        """Gives everything its next command, in a form that works as printed."""
        report = self._report
        if self._ways:
            self._ways.conclude()
        elif stopped := report.error or next(iter(report.refusals), None):
            report.next = stopped.next
        if report.error:
            report.error = self._notice(report.error)
        lists = [report.refusals, report.notes, report.proved or []]
        for notices in lists + [story.options for story in report.bills or ()]:
            notices[:] = map(self._notice, notices)
        report.next = self._command(report.next)
        for group in report.summary.groups:
            group.next = self._command(group.next)
        for finding in report.audit.findings if report.audit else ():
            finding.next = self._command(finding.next)

    def preview(self) -> None:
        """The plan, or a first answer. Drawing it leaves the report as it was."""
        report, following = self._report, self._report.next
        if self._ways:
            self._ways.conclude()
        shown = Presenter(deepcopy(report), None, self._common, self._confirm, self._secrets)
        report.next = following
        shown.conclude()
        shown._report.next = None
        if self._executing:
            draw_plan(self._page(sys.stderr), shown._report, self._entries)
        else:
            draw(self._page(sys.stderr), shown._report, self._entries, "dry run")

    def print(self, instead: str | None = None) -> None:
        report = self._report
        with reader_may_leave():
            if self._common.as_json:
                for pieces in batches(json_pieces(report, self._entries()), 500):
                    sys.stdout.buffer.write(b"".join(pieces))
            elif not report.error or report.executed or report.proved or report.refusals:
                state = "not executed" if self._executing else "dry run"
                stream = sys.stdout if instead is None else sys.stderr
                draw(self._page(stream), report, self._entries, state)
                sys.stdout.write(instead or "")
        if report.error:
            unchanged = self._executing and not report.executed
            draw_error(self._page(sys.stderr), report.error, report.next, unchanged=unchanged)

    def write_files(self, outputs: Outputs, plan: str | None, csv: str | None) -> None:
        """A file that cannot be written becomes the report's error."""
        report = self._report
        try:
            if outputs.junit:
                from replaygate.report.junit import junit_pieces

                pieces = junit_pieces(report, self._entries(), outputs.fail_on or ())
                write_file(outputs.junit, _encoded(pieces))
            if outputs.markdown:
                from replaygate.report.markdown import markdown_pieces

                write_file(outputs.markdown, _encoded(markdown_pieces(report, self._entries)))
            if csv and not report.error:
                from replaygate.report.audit_csv import csv_pieces

                write_file(csv, _encoded(csv_pieces(report)))
            if plan:
                write_file(plan, json_pieces(report, self._entries()))
        except UsageError as error:
            report.error, report.next = report.error or error.notice, None

    def _page(self, stream: TextIO) -> Page:
        return Page(stream, verbose=self._common.verbose)

    def _entries(self, group: Group | None = None) -> Iterator[Entry]:
        for entry in self._ways.entries(group) if self._ways else ():
            entry.next = self._command(entry.next)
            yield entry

    def _notice(self, notice: Notice) -> Notice:
        detail = notice.detail
        for secret in self._secrets:
            detail = detail.replace(secret, "***")
        return Notice(notice.reason, detail, self._command(notice.next))

    def _command(self, command: str | None) -> str | None:
        if not command or not command.startswith("replaygate ") or command.split()[1] == "demo":
            return command
        if self._confirm and command.endswith(" --execute"):
            command += f" --confirm {shlex.quote(self._confirm)}"
        if self._common.config and " --config " not in command:
            command += f" --config {shlex.quote(self._common.config)}"
        return command


@contextmanager
def reader_may_leave() -> Iterator[None]:
    """A reader such as `head` may leave early. The exit code must still be the report's."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def require_writable(path: str | None) -> None:
    """Said before a long run, not after it."""
    if path and (os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or ".")):
        problem = "it is a folder" if os.path.isdir(path) else "its folder does not exist"
        raise UsageError("bad-output", f"Cannot write {path}: {problem}.")


def write_file(path: str, pieces: Iterable[bytes]) -> None:
    try:
        with open(path, "wb") as file:
            file.writelines(pieces)
    except OSError as error:
        raise UsageError("bad-output", f"Cannot write {path}: {error.strerror}.") from None


def _encoded(pieces: Iterable[str]) -> Iterator[bytes]:
    return (piece.encode(errors="backslashreplace") for piece in pieces)
