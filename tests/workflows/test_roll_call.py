"""A run so large that its customers are judged while those with no payment are proved to exist."""

import json
import signal
import threading
import time

import pytest

from replaygate.workflows.assess.gather import CHUNK
from tests.rig.pipeline.bills import Bill
from tests.rig.pipeline.commands import finish

PAYING, NEW = CHUNK + 100, 300


@pytest.fixture
def pipeline(outbox):
    """Most customers have another sale in the window, some are new, and one does not exist."""
    outbox.config["stripe"]["unrelated"] = {"description": ["^Shop"]}
    bills = outbox.bills(PAYING + NEW)
    for bill in bills[:PAYING]:
        outbox.stripe.charge(bill.customer, 100, description="Shop", created=time.time() - 3600)
    outbox.dead_letter([Bill("sub_ghost", "cus_0"), *bills])
    return outbox


def test_each_customer_waits_for_its_own_proof(pipeline):
    def slow_proofs(request):
        time.sleep(0.3 * (request.resource == "customers"))

    pipeline.stripe.before_request = slow_proofs

    ran = pipeline.run("dlq inspect")

    assert ran.reasons == {"owed": PAYING + NEW, "unknown-customer": 1}
    assert ran.report["messages"][0]["customer"] == "cus_0"
    assert sum(bool(request.object_id) for request in pipeline.stripe.requests) < NEW / 10


def test_nothing_is_sent_if_the_proofs_fail(pipeline):
    pipeline.stripe.fail(403, times=None, resource="customers")

    ran = pipeline.run("dlq reingest --canary 0 --execute")

    assert (ran.code, ran.report["executed"], pipeline.stage.waiting()) == (1, False, [])
    assert "Customers" in ran.report["error"]["detail"]


def test_an_interrupt_does_not_wait_for_the_proofs(pipeline):
    asked, over = threading.Event(), threading.Event()

    def hang(request):
        if request.resource == "customers":
            asked.set()
            over.wait()

    pipeline.stripe.before_request = hang
    process = pipeline.start("dlq inspect --json")
    try:
        assert asked.wait(120)
        process.send_signal(signal.SIGINT)
        ran = finish(process)
    finally:
        over.set()

    assert (ran.code, json.loads(ran.out)["error"]["reason"]) == (130, "interrupted")
