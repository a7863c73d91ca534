"""Compares text from messages with columns of any type, in the column's own type."""

import json
import re
from collections.abc import Iterable, Sequence
from itertools import filterfalse

from replaygate.postgres.relation import NAIVE_TIMESTAMP, TIMESTAMPS, Column
from replaygate.postgres.session import Cursor, one

_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_PLAIN_TEXT = re.compile(r"text|character varying(?:\((\d+)\))?")

# PostgreSQL would also read "today" and "01/02/2026", and would drop a date's time of day.
_DAY = r"\d{4}-\d\d-\d\d|\d{8}"
_FORMS = {
    "date": re.compile(rf"(?:{_DAY})(?:[T ]00:00(?::00(?:\.0+)?)?(?:Z|[+-][\d:]+)?)?"),
    **dict.fromkeys(TIMESTAMPS, re.compile(rf"(?:{_DAY})(?:[T ][\d:.]+ ?(?:Z|[+-][\d:]+)?)?")),
}

# Before PostgreSQL 16, only a block can try a cast without failing. A block takes no parameters
# and returns nothing, so both travel in a setting that ends with the transaction.
_TRY_CASTS = """
    DECLARE candidate text; unfit text[] = ARRAY[]::text[];
    BEGIN
        FOR candidate IN SELECT json_array_elements_text(current_setting('replaygate.v')::json) LOOP
            BEGIN
                IF {value} <> {value}::{declared}::{base} THEN unfit = unfit || candidate; END IF;
            EXCEPTION WHEN data_exception OR check_violation THEN unfit = unfit || candidate;
            END;
        END LOOP;
        PERFORM set_config('replaygate.v', unfit::text, true);
    END"""


def typed(column: Column, text: str) -> str:
    """SQL that turns the expression `text` into a value of the column's base type."""
    # A direct cast would ignore the value's offset.
    by_way_of = "::timestamptz" if column.base == NAIVE_TIMESTAMP else ""
    return f"{text}{by_way_of}::{column.base}"


def joined(columns: Sequence[Column], first_parameter: int = 1) -> str:
    """A join of `t` with one array parameter per column. `asked.n` counts their rows from 1.

    The planner can answer it by index or by one hash join. With `= ANY` and no index, it may
    compare every row with every value.
    """
    arrays = ", ".join(f"${first_parameter + n}::text[]" for n in range(len(columns)))
    names = ", ".join(f"v{n}" for n in range(len(columns)))
    equal = " AND ".join(
        f"t.{column.sql}{f'::{column.base}' if column.domain else ''}"
        f" = {typed(column, f'asked.v{n}')}"
        for n, column in enumerate(columns)
    )
    return f"JOIN unnest({arrays}) WITH ORDINALITY asked({names}, n) ON {equal}"


def fitting(cursor: Cursor, column: Column, values: Iterable[str]) -> set[str]:
    """Those of the values that the column could hold, uncut and unrounded."""
    candidates = set(filterfalse(_NOT_TEXT.search, set(values)))
    if text := _PLAIN_TEXT.fullmatch(column.type):
        return {v for v in candidates if len(v) <= int(text[1])} if text[1] else candidates
    if form := _FORMS.get(column.base):
        candidates = set(filter(form.fullmatch, candidates))
    if not candidates:
        return candidates
    block = _TRY_CASTS.format(
        value=typed(column, "candidate"), declared=column.type, base=column.base
    )
    cursor.execute("SELECT set_config('replaygate.v', $1, true) = ''", [json.dumps([*candidates])])
    cursor.execute(f"DO $replaygate${block}$replaygate$")
    [unfit] = one(cursor, "SELECT current_setting('replaygate.v')::text[]")
    return candidates.difference(unfit)
