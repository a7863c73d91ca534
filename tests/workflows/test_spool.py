"""What the spool files late must read as if it had been written at once."""

from contextlib import closing

import pytest

from replaygate.core.copies import NO_ASK, Copy
from replaygate.core.payments import Intent
from replaygate.evidence.protocols import Page
from replaygate.workflows.assess.spool import Spool, Spooled


@pytest.fixture
def spool():
    with closing(Spool()) as spool:
        yield spool


def add(spool, bill, payer, removal=None):
    copy = Copy(f"{bill} {payer}", NO_ASK, payer, removal=removal, selected=True)
    spool.add([Spooled(copy, bill, 0, None)])


def intent(status, customer):
    return Intent(id="pi_1", customer=customer, amount=1, currency="usd", created=1, status=status)


def test_the_last_reading_of_a_payment_stands(spool):
    for status in ("succeeded", "canceled", "processing"):
        spool.add_page(Page([intent(status, "cus_a")]))
    assert spool.objects_of(["cus_a"])["cus_a"]["pi_1"].status == "processing"

    spool.add_page(Page([moved := intent("succeeded", "cus_b")]))
    assert spool.objects_of(["cus_a", "cus_b"]) == {"cus_b": {"pi_1": moved}}


def test_a_sighting_never_clears_a_failure(spool):
    for payer in ("before", "after", "seen", "unseen"):
        add(spool, payer, payer)
    spool.want_customers()

    spool.add_page(Page(seen=["before", "seen", "stranger"]))
    spool.add_page(Page(failed={"before": "500", "after": "500"}))
    spool.add_page(Page(seen=["after"]))

    assert spool.customer_states() == {"failed": 2, "seen": 1, "unseen": 1}


def test_a_bill_of_two_payers_is_found_whenever_the_second_arrives(spool):
    payers = ["cus_a", "cus_b", "cus_c"]
    add(spool, "alone", "cus_a")
    add(spool, "alone", "")
    add(spool, "early", "cus_a")
    add(spool, "early", "cus_b", "written-off")
    add(spool, "late", "cus_a")
    assert spool.with_other_payers(payers) == {("cus_b", "early")}

    add(spool, "late", "cus_c")
    late = {("cus_a", "late"), ("cus_c", "late")}
    assert spool.with_other_payers(payers) == {("cus_b", "early"), *late}
