"""A run whose temporary files cannot grow."""

import json
import resource

from tests.rig.pipeline.commands import finish
from tests.rig.stage import Letter


def test_a_full_disk_is_named_and_nothing_is_sent(outbox):
    bills = outbox.bills(30)
    bodies = [json.dumps(bill.payload | {"lines": "x" * 1_000_000}).encode() for bill in bills]
    outbox.stage.dead_letter([Letter(body) for body in bodies])
    command = f"dlq reingest --canary 0 --execute --confirm {outbox.config['name']} --json"

    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    ran = finish(outbox.start(command, preexec_fn=small_files))

    assert (ran.code, ran.error, outbox.stage.waiting()) == (1, "scratch-failed", [])
    assert outbox.run(ran.next).code == 0
    assert len(outbox.stage.waiting()) == len(bills)
