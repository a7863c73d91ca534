"""Runs the real cross-check on the demo's files."""

import shlex
import sys
from contextlib import closing
from pathlib import Path

from replaygate import demo
from replaygate.cli.call import Call
from replaygate.cli.options import Common, Outputs, Planning, Writing
from replaygate.cli.presenting import reader_may_leave
from replaygate.cli.terminal.page import Page
from replaygate.core.errors import Notice
from replaygate.core.findings import Verdict
from replaygate.core.money import sums
from replaygate.report.exits import Exit
from replaygate.report.model import Group
from replaygate.workflows.assess.intake import EVERYTHING
from replaygate.workflows.check import check
from replaygate.workflows.explain import explain
from replaygate.workflows.job import Job
from replaygate.workflows.origin import Origin
from replaygate.workflows.ways import Ways

_COPY = "replaygate demo --copy-to replaygate-demo"
_CONFIG = str(demo.FOLDER / demo.CONFIG)


def overview() -> int:
    """The whole report would fill three screens, so this has one item for each verdict."""
    call = _call(_CONFIG, as_json=False)
    with closing(_job(call)) as job:
        try:
            check(job, EVERYTHING)
        finally:
            call.clear()
        ways = Ways(job)
        ways.conclude()
        with reader_may_leave():
            _draw(Page(sys.stdout), job, ways)
    return Exit.OK


def report(value: str | None, *, as_json: bool) -> int:
    call = _call(_CONFIG, as_json=as_json)
    if value:
        return call.run(lambda: _explain(_job(call), value.strip()))
    code = call.run(lambda: check(_job(call), EVERYTHING))
    return Exit.OK if code == Exit.REFUSED else code


def copy(folder: str, *, as_json: bool) -> int:
    call = _call(None, as_json=as_json)
    # A leading dash would make an option of it.
    start = Path(folder).absolute() if folder.startswith("-") else Path(folder)
    config = f"--config {shlex.quote(str(start / demo.CONFIG))}"

    def body() -> None:
        demo.copy_to(folder)
        call.report.next = f"replaygate check {shlex.quote(str(start / demo.MESSAGES))} {config}"
        detail = (
            f"The demo's files are in {folder}. An audit also finds a customer who was charged "
            "twice with no dead letter to show for it."
        )
        audit = f"replaygate audit --since 2026-10-01T00:00Z {config}"
        call.report.notes.append(Notice("copied", detail, audit))

    return call.run(body)


def _explain(job: Job, value: str) -> None:
    """The commands that mend a bill would name files deep inside the installation."""
    explain(job, value, everywhere=False)
    job.report.next = _COPY
    for story in job.report.bills or ():
        story.options = [Notice("copy", "To see how it is mended, take the demo's files:", _COPY)]


def _call(config: str | None, *, as_json: bool) -> Call:
    return Call("demo", [], Common(config, as_json), Outputs(), Planning(), Writing())


def _job(call: Call) -> Job:
    call.job.origin = Origin(str(demo.FOLDER / demo.MESSAGES))
    return call.job


def _draw(page: Page, job: Job, ways: Ways) -> None:
    def bills(group: Group) -> list[str]:
        return [next(iter((each.identity or {}).values())) for each in ways.entries(group)]

    summary = job.report.summary
    page.text(f"demo: {summary.messages} dead letters of a made-up incident", "bold")
    page.line()
    page.text(demo.STORY)
    for action, label, amount in (
        ("replay", "Safe to replay", summary.replay_amount),
        ("refuse", "Refused", summary.refused_amount),
    ):
        heading = f"{label}: {summary.actions[action]} ({sums(amount)})"
        page.heading(heading, "good" if action == "replay" else "bad")
        for group in (each for each in summary.groups if each.action == action):
            page.text(
                f"{group.verdict:<14}{sums(group.amount):>11}  {', '.join(bills(group))}", indent=2
            )
            page.text(group.detail, "dim", indent=4)
    charged_twice = next(each for each in summary.groups if each.verdict is Verdict.DUPLICATE)
    page.heading("Next, see why a bill is refused, or take the files and try the real commands:")
    page.command(f"replaygate demo {bills(charged_twice)[0]}")
    page.command(_COPY)
