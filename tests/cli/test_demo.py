import os
import pty
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.rig.pipeline import commands

ROOT = Path(__file__).parents[2]
VERDICTS = {
    "duplicate": 1,
    "pending": 1,
    "billed": 1,
    "orphan-charge": 2,
    "refunded": 1,
    "suspect": 1,
    "stale-record": 1,
    "unbilled": 4,
}


@pytest.fixture
def run(tmp_path):
    return lambda command, **env: commands.finish(commands.start(command, tmp_path, env))


def printed_commands(ran):
    return list(dict.fromkeys(re.findall(r"^ +(replaygate .*)", ran.out, re.MULTILINE)))


def test_it_fits_a_screen_and_a_half_and_leaves_nothing_behind(run, tmp_path):
    ran = run("demo", REPLAYGATE_CONFIG="nowhere.toml")
    lines = ran.out.splitlines()
    assert (ran.code, ran.err) == (0, "")
    assert len(lines) <= 36
    assert max(map(len, lines)) <= 80
    assert "Safe to replay: 4 (316.00 USD)" in lines
    assert all(verdict in ran.out for verdict in VERDICTS)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("command", ["demo", "demo sub_1003"])
def test_its_reader_may_leave_early(command, tmp_path):
    process = commands.start(command, tmp_path, {})
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 0)


@pytest.mark.parametrize("command", ["demo", "demo sub_1003"])
def test_it_gives_a_terminal_its_cursor_back(command, tmp_path):
    ours, theirs = pty.openpty()
    process = commands.start(command, tmp_path, {"TERM": "xterm"}, stderr=theirs)
    assert commands.finish(process).code == 0
    os.write(theirs, b"the end")
    shown = b""
    while not shown.endswith(b"the end"):
        shown += os.read(ours, 65536)
    os.close(ours), os.close(theirs)
    assert re.findall(rb"\x1b\[\?25([hl])", shown)[-1:] != [b"l"]


def test_its_json_is_the_usual_report(run):
    ran = run("demo --json")
    assert (ran.code, ran.verdicts) == (0, VERDICTS)


def test_its_commands_work_as_printed_and_so_do_theirs(run):
    timeline, copied = map(run, printed_commands(run("demo")))
    assert (timeline.code, timeline.out.count(" payment ch_")) == (0, 3)
    assert printed_commands(timeline) == printed_commands(run("demo"))[1:]
    checked, audited = (run(f"{each} --json") for each in printed_commands(copied))
    assert checked.verdicts == VERDICTS
    assert audited.report["audit"]["overcharged"] == {"usd": 9900}
    for group in checked.report["summary"]["groups"]:
        if group["next"]:
            assert run(f"{group['next']} --json").error is None


def test_its_verdicts_follow_from_its_files(run, tmp_path):
    check = run("demo --copy-to 'my demo' --json").next
    payments = tmp_path / "my demo/payments.csv"
    kept = [line for line in payments.read_text().splitlines(True) if "Pending" not in line]
    payments.write_text("".join(kept))
    assert run(f"{check} --json").verdicts["unbilled"] == 5


def test_a_suspect_can_be_ruled_on_from_a_file_as_people_type_it(run, tmp_path):
    run("demo --copy-to .")
    [suspect] = run("check dead-letters.jsonl --verdict suspect --json").report["messages"]
    reason = "a\u00a0gift\t\U0001f469\u200d\U0001f3a8"
    ruling = f"payment,key,reason\n{suspect['payments'][0]['id']},{suspect['key']},{reason}\n"
    (tmp_path / "rulings.csv").write_text(ruling)
    ran = run("journal dismiss --file rulings.csv --from dead-letters.jsonl --json")
    assert (ran.code, ran.reasons) == (0, {"dismiss": 1})


def test_copying_again_is_harmless_and_never_replaces_a_file(run, tmp_path):
    assert [run("demo --copy-to here").code for _ in range(2)] == [0, 0]
    (tmp_path / "replaygate.toml").write_text("mine")
    assert run("demo --copy-to . --json").error == "folder-in-use"
    assert (tmp_path / "replaygate.toml").read_text() == "mine"
    assert not (tmp_path / "records.csv").exists()


def test_a_bill_that_it_does_not_have_is_an_error(run):
    ran = run("demo sub_9 --json")
    assert (ran.code, ran.error) == (2, "no-such-bill")


def test_it_runs_from_a_git_url_installed_with_no_extra(run, tmp_path):
    """pip builds a wheel of the clone, so this tests the wheel too."""
    source, venv = tmp_path / "source", tmp_path / "venv"
    shutil.copytree(ROOT / "src", source / "src")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, source)
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", "--quiet"]
    for command in (
        [*git, "init", "--quiet"],
        [*git, "add", "."],
        [*git, "commit", "--quiet", "--no-gpg-sign", "--message", "test"],
        [sys.executable, "-m", "venv", "--without-pip", venv],
        [*pip, "--no-compile", "-c", ROOT / "constraints.txt", f"git+{source.as_uri()}"],
    ):
        subprocess.run(command, check=True)
    shutil.rmtree(source)
    options = {"cwd": tmp_path, "env": {"PATH": os.defpath}, "text": True}
    assert subprocess.check_output([venv / "bin/replaygate", "demo"], **options) == run("demo").out
