"""The entry point."""

import gc
import io
import re
import sys
from itertools import takewhile

import typer

from replaygate.cli.app import app

_HINTS = {
    "(--force|-f)": "There is no --force. Each refusal prints its way on.",
    "(--yes|-y)": "There is no --yes. A script answers the question with --confirm NAME.",
    "(replay|redrive|requeue|retry)": "To send dead letters back, run dlq reingest.",
}


def main() -> None:
    gc.set_threshold(200_000)  # A run makes many short-lived objects, and hardly a cycle.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        code = _run(sys.argv[1:] or ["--help"])
    except KeyboardInterrupt:
        code = 130
    gc.freeze()  # Spares the interpreter a last collection.
    sys.exit(code)


def _run(arguments: list[str]) -> int:
    try:
        return int(app(arguments, prog_name="replaygate", standalone_mode=False) or 0)
    except typer.TyperException as error:
        from replaygate.cli.call import misused

        context = getattr(error, "ctx", None)
        typed = takewhile(str.isalpha, arguments[:2])
        words = context.command_path.split()[1:] if context else typed
        name, problem = " ".join(words), error.format_message()
        if problem == "Missing command.":
            print(context.get_help() if context else "", end="\n\n", file=sys.stderr)
        hints = (
            hint
            for word, hint in _HINTS.items()
            if re.match(f"No such \\w+:? '?{word}\\b", problem)
        )
        return misused(name, next(hints, problem), as_json="--json" in arguments)
