"""One invocation: it opens the job, runs the command, and turns any ending into a report."""

import os
import shlex
import sys
import traceback
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec import structs

from replaygate.cli.console import Console
from replaygate.cli.options import Common, Outputs, Planning, Writing
from replaygate.cli.presenting import Presenter, require_writable
from replaygate.config.load import DEFAULT_PATH, load, secrets_of
from replaygate.core.errors import Notice, Refusal, ReplaygateError, UsageError
from replaygate.report.exits import Exit, exit_code
from replaygate.report.json_report import Plan
from replaygate.report.model import Report, Summary
from replaygate.workflows.job import Job
from replaygate.workflows.results import Results
from replaygate.workflows.scratch import out_of_room

if TYPE_CHECKING:
    from replaygate.workflows.assess.assessment import Assessment


class Call(Console):
    def __init__(
        self,
        name: str,
        arguments: list[str],
        common: Common,
        outputs: Outputs,
        planning: Planning,
        writing: Writing,
    ) -> None:
        super().__init__()
        self.name, self.arguments = name, arguments
        self.common, self.outputs, self.planning, self.writing = common, outputs, planning, writing
        self.report = Report(command=name, summary=Summary())
        self.stdout: str | None = None
        """What a command prints in place of its report, which then goes to standard error."""
        self.csv: str | None = None
        self._opened: Job | None = None

    @property
    def config_path(self) -> str:
        return self.common.config or os.environ.get("REPLAYGATE_CONFIG") or DEFAULT_PATH

    @property
    def job(self) -> Job:
        return self._opened or self.new_job()

    def new_job(self) -> Job:
        """Starts afresh. Until a command asks for its job, no configuration is read."""
        if self._opened:
            self._opened.close()
            self._opened = None
        config = load(self.config_path)
        job = Job(config, self.name, self, arguments=self.arguments, execute=self.writing.execute)
        job.plan_path = self.planning.plan or self.planning.save_plan
        self._opened, self.report = job, job.report
        self._require_consent(job)
        return job

    @cached_property
    def plan(self) -> Plan | None:
        path = self.planning.plan
        return Plan(path, self.name, self.job.config.name) if path else None

    def run(self, body: Callable[[], "Assessment | object"]) -> int:
        failure = self._attempt(body)
        presenter = self._presenter()
        if job := self._opened:
            stopped = self.report.error or next(iter(self.report.refusals), None)
            job.finish(stopped.reason if stopped else "done")
        try:
            presenter.conclude()
        except Exception as error:
            failure = self._fail(error)
            presenter.conclude()
        self.clear()
        presenter.write_files(self.outputs, self.planning.save_plan, self.csv)
        if failure is None and self.report.error:
            failure = Exit.USAGE
        self.allow_interrupts()
        presenter.print(self.stdout)
        if job:
            job.close()
        return exit_code(self.report, failure, self.outputs.fail_on or ())

    def preview(self) -> None:
        """Shows the report so far on standard error."""
        self.clear()
        self._presenter().preview()

    def confirm(self, job: Job) -> None:
        if self.writing.confirm:
            return
        self.preview()
        name = job.config.name
        print(f"To go ahead, type the pipeline's name ({name}): ", end="", file=sys.stderr)
        sys.stderr.flush()
        if sys.stdin.readline().strip() != name:
            detail = "That is not the pipeline's name. Nothing was changed."
            raise UsageError("not-confirmed", detail, job.go_ahead())

    def _attempt(self, body: Callable[[], object]) -> Exit | None:
        try:
            try:
                self._require_sense()
                self._save_evidence(body())
            finally:
                self.ignore_interrupts()
        except Refusal as refusal:
            self.report.refusals.insert(0, refusal.notice)
        except ReplaygateError as error:
            self.report.error = error.notice
            if isinstance(error, UsageError):
                return Exit.USAGE
            if not error.notice.next and self.name != "doctor":
                self.report.error = structs.replace(error.notice, next="replaygate doctor")
            return Exit.SERVICE
        except KeyboardInterrupt:
            job = self._opened
            again = job.go_ahead() if job and job.execute else None
            done = "What was done is journalled." if self.report.executed else "Nothing changed."
            self.report.error = Notice("interrupted", f"Interrupted. {done}", again)
            return Exit.INTERRUPTED
        except Exception as error:
            return self._fail(error)
        return None

    def _fail(self, error: Exception) -> Exit:
        job = self._opened
        if job and out_of_room(error):
            job.results = job.keep(Results())
            detail = (
                f"Cannot write the run's temporary files ({error}). Make room in /var/tmp, or set "
                "TMPDIR to a folder that has some. Whatever was done is journalled."
            )
            again = job.go_ahead() if job.execute else job.dry_run()
            self.report.error = Notice("scratch-failed", detail, again)
        else:
            self.report.error = _unforeseen(error)
        return Exit.SERVICE

    def _require_sense(self) -> None:
        writing, planning = self.writing, self.planning
        for flag, given in (
            ("--dry-run", writing.dry_run),
            ("--save-plan", planning.save_plan),
            ("--fail-on", self.outputs.fail_on),
        ):
            if given and writing.execute:
                raise UsageError("bad-usage", f"{flag} is for dry runs: leave it or --execute out.")
        for path in (planning.save_plan, self.outputs.junit, self.outputs.markdown):
            require_writable(path)
        if folder := self.outputs.save_evidence:
            from replaygate.workflows.saving import prepare_folder

            prepare_folder(folder)

    def _require_consent(self, job: Job) -> None:
        given, name = self.writing.confirm, job.config.name
        if given not in (None, name):
            detail = f"--confirm names {given}, but this configuration is of {name}."
            raise UsageError("not-confirmed", detail)
        if job.execute and given is None and not (sys.stdin and sys.stdin.isatty()):
            raise UsageError(
                "confirm-needed",
                "There is no terminal to ask on, so give the pipeline's name with --confirm.",
                f"{job.go_ahead()} --confirm {shlex.quote(name)}",
            )

    def _save_evidence(self, result: object) -> None:
        if folder := self.outputs.save_evidence:
            from replaygate.workflows.assess.assessment import Assessment
            from replaygate.workflows.saving import save_evidence

            if isinstance(result, Assessment):
                save_evidence(result, folder)

    def _presenter(self) -> Presenter:
        secrets = secrets_of(self._opened.config) if self._opened else []
        return Presenter(self.report, self._opened, self.common, self.writing.confirm, secrets)


def misused(name: str, problem: str, *, as_json: bool) -> int:
    """Reports a command line that could not be parsed."""
    report = Report(command=name, summary=Summary())
    report.error = Notice("bad-usage", problem, " ".join(["replaygate", *name.split(), "--help"]))
    report.next = report.error.next
    Presenter(report, None, Common(as_json=as_json), None, []).print()
    return Exit.USAGE


def _unforeseen(error: Exception) -> Notice:
    place = traceback.extract_tb(error.__traceback__)[-1]
    if os.environ.get("REPLAYGATE_TRACEBACK"):
        traceback.print_exception(error)
    return Notice(
        "internal-error",
        f"{type(error).__name__} at {os.path.basename(place.filename)}:{place.lineno}: {error}. "
        "This is a fault in replaygate; REPLAYGATE_TRACEBACK=1 shows more.",
        "replaygate journal show",
    )
