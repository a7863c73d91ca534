"""What `dlq reingest --execute` holds back, and the bounds that an operator sets on it."""

import json
import time
from collections import Counter
from itertools import pairwise

import pytest

from tests.faults.striking import claims, dead, has_journal, killed, owed, paused, struck, waiting
from tests.rig.kafka.stage import KafkaStage
from tests.rig.servers import wait_until
from tests.rig.stage import Letter
from tests.rig.stripe.account import Account

SEND = "dlq reingest --canary 0 --execute"


def test_only_owed_bills_go_out_and_running_again_sends_nothing(kafka):
    orphan, billed, *unpaid = owed(kafka, 5)
    kafka.dead_letter(unpaid[:1])
    kafka.charge(orphan)
    kafka.bill(billed)
    refused = {"already-charged": 1, "already-billed": 1}

    assert kafka.run("dlq reingest").reasons == {"owed": 3, "second-copy": 1, **refused}
    assert not has_journal(kafka) and not waiting(kafka)
    first, second = kafka.run(SEND), kafka.run(SEND)

    assert (first.code, first.notes) == (3, ["claims-open"])
    assert second.reasons == {"replayed": 3, "copy-on-its-way": 1, **refused}
    assert waiting(kafka) == Counter(unpaid)
    kafka.consumer.drain()
    kafka.follow(first.report["notes"][0]["next"])
    kafka.assert_billed_once([orphan, billed, *unpaid])
    assert (claims(kafka), dead(kafka)) == ({"paid": 3}, {})


def test_a_copy_keeps_its_bytes_and_partition_and_names_its_claim(kafka):
    [bill], stage = kafka.bills(1), kafka.stage
    body = json.dumps(bill.payload | {"note": "é"}, indent=3, ensure_ascii=False).encode() + b"\r\n"
    own = [("trace", b"\xff\x00"), ("trace", b"again"), ("null", None), ("empty", b"")]
    headers = own + stage.binder_headers(2, 17, 1_700_000_000_000)
    letter = {"value": body, "key": b"\x00\xfe", "headers": headers, "partition": 0}
    stage.produce(stage.dead_letter_topic, [letter])

    ran = kafka.run(SEND)

    [copy] = stage.records(stage.topic)
    assert (copy.value(), copy.key(), copy.partition()) == (body, b"\x00\xfe", 2)
    assert copy.headers() == [
        *own,
        ("replaygate-claim", ran.report["messages"][0]["claim"].encode()),
        ("replaygate-first-published", b"1700000000000"),
    ]


def test_another_group_on_the_topic_stops_a_publish_until_it_is_named(kafka):
    bills = owed(kafka, 2)
    kafka.stage.commit({0: 0}, group=f"analytics of {kafka.stage.topic}")

    ran = kafka.run(SEND)

    assert (ran.code, ran.refusals, ran.reasons) == (3, ["other-readers"], {"other-readers": 2})
    assert not waiting(kafka) and not has_journal(kafka)
    kafka.follow(ran.next)
    assert waiting(kafka) == Counter(bills)


def test_a_copy_in_the_backlog_holds_its_dead_letter_back(outbox):
    [bill] = owed(outbox, 1)
    outbox.publish([bill])

    ran = outbox.run(SEND)

    assert (ran.code, ran.reasons, waiting(outbox)) == (3, {"copy-on-its-way": 1}, {bill: 1})
    assert outbox.run(ran.next).code == 0


def test_a_backlog_that_cannot_be_read_needs_the_operators_word(pipeline_on, make_servicebus_stage):
    pipeline = pipeline_on(make_servicebus_stage(topic=True))
    [bill] = owed(pipeline, 1)
    pipeline.stage.schedule(b"unreadable until it is due")

    refused = pipeline.run(SEND)
    assert (refused.code, refused.reasons) == (3, {"backlog-unread": 1})
    assert not waiting(pipeline)
    ran = pipeline.run(f"{pipeline.run(refused.next).next} --canary 0")

    assert (ran.code, waiting(pipeline)) == (0, {bill: 1})
    [run] = pipeline.run(f"journal show {ran.report['run']}").report["journal"]["runs"]
    assert run["reason"] == "backlog drained: seen to be empty"


def test_letters_with_no_time_of_dead_lettering_are_judged_again_after_a_wait(pipeline_on):
    pipeline = pipeline_on("servicebus")
    pipeline.config["consumer"]["quiet_period"] = "3s"
    charged_late, unpaid = owed(pipeline, 2)
    wait_until(lambda: pipeline.run("dlq inspect").reasons == {"owed": 2}, "the letters to age")
    started = time.time()
    with paused(pipeline, "dlq reingest --canary 0", "after begin 1") as run:
        pipeline.charge(charged_late)

    assert run.ran.reasons == {"owed": 1, "already-charged": 1}
    assert waiting(pipeline) == {unpaid: 1}
    [(claimed_at,)] = pipeline.database.sql("SELECT at FROM replaygate.claims")
    assert claimed_at.timestamp() >= started + 3


def test_a_bill_that_the_consumer_has_just_had_waits_out_the_quiet_period(kafka):
    kafka.config["consumer"]["quiet_period"] = "1h"
    old, fresh, lately_consumed = kafka.bills(3)
    then = time.time() - 7200
    kafka.dead_letter([old, lately_consumed], at=then, dead_at=then)
    kafka.dead_letter([fresh], at=then)
    kafka.publish([lately_consumed])
    kafka.stage.consume(lambda _: None)

    assert kafka.run(SEND).reasons == {"owed": 1, "quiet-period": 2}
    assert waiting(kafka) == {old: 1}


def test_a_decline_that_stripe_would_repeat_holds_a_stable_key_back(outbox):
    outbox.fix_consumer()
    cached, expired = outbox.bills(2)
    outbox.dead_letter([cached, expired], at=time.time() - 30 * 3600)
    outbox.charge(cached, key=cached.key, outcome="declined")
    outbox.charge(expired, key=expired.key, outcome="declined", created=time.time() - 25 * 3600)

    assert outbox.run(SEND).reasons == {"owed": 1, "decline-cached": 1}
    assert waiting(outbox) == {expired: 1}


def test_the_wrong_stripe_account_sends_and_creates_nothing(outbox):
    owed(outbox, 2)
    outbox.config["stripe"]["api_key"] = outbox.stripe.add_key(account=Account())
    for command in (SEND, "dlq discard --execute"):
        ran = outbox.run(command)
        assert (ran.code, ran.refusals, ran.report["executed"]) == (3, ["wrong-account"], False)
    assert not has_journal(outbox) and not waiting(outbox)


@pytest.mark.parametrize("step", ["after begin 1", "after take 1", "after add_claims 1"])
def test_evidence_that_has_grown_old_is_read_again_before_a_publish(outbox, step):
    charged, unpaid = owed(outbox, 2)
    with paused(outbox, "dlq reingest --canary 0", step, (step, 61)) as run:
        outbox.charge(charged)

    assert run.ran.reasons == {"owed": 1, "already-charged": 1}
    assert waiting(outbox) == {unpaid: 1}
    assert claims(outbox) == {"sent": 1} | ({"unsent": 2} if "claims" in step else {})


def test_evidence_that_is_always_too_old_authorises_nothing(outbox):
    owed(outbox, 1)
    slow = [(f"after take {number}", 61) for number in range(1, 10)]
    ran = struck(outbox, "dlq reingest --canary 0", *slow)

    assert (ran.code, ran.refusals, waiting(outbox)) == (3, ["evidence-too-old"], {})


def test_large_messages_go_in_smaller_batches(outbox):
    bills = outbox.bills(9)
    bodies = [json.dumps(bill.payload | {"lines": "x" * 4_000_000}).encode() for bill in bills]
    outbox.stage.dead_letter([Letter(body) for body in bodies])

    killed(outbox, "dlq reingest --canary 0", "after add_claims 2")

    assert claims(outbox) == {"sent": 4, "in-doubt": 4}


def test_a_long_run_leaves_at_most_500_in_doubt(kafka):
    owed(kafka, 6100)

    killed(kafka, "dlq reingest --canary 0", "after add_claims 22")

    assert claims(kafka) == {"sent": 5500, "in-doubt": 500}


def test_a_plan_bounds_the_run_and_is_judged_afresh(outbox):
    planned, charged_since = owed(outbox, 2)
    dry = outbox.run("dlq reingest --canary 0 --save-plan plan.json")
    outbox.charge(charged_since)
    owed(outbox, 1)

    assert outbox.run(dry.next).reasons == {"owed": 1, "already-charged": 1, "not-in-plan": 1}
    assert waiting(outbox) == {planned: 1}


def test_a_plan_of_another_command_is_turned_down(outbox):
    owed(outbox, 1)
    outbox.run("dlq discard --save-plan plan.json")
    ran = outbox.run(f"{SEND} --plan plan.json")

    assert (ran.code, ran.error, waiting(outbox)) == (2, "wrong-plan", {})


def test_limit_and_max_amount_take_the_first_that_fit(outbox):
    bills = owed(outbox, 6)

    assert outbox.run(f"{SEND} --limit 2").reasons == {"owed": 2, "limit": 4}
    assert waiting(outbox) == Counter(bills[:2])
    ran = outbox.run(f"{SEND} --max-amount {4900 * 4 - 1}")
    assert (ran.code, ran.reasons) == (3, {"owed": 3, "max-amount": 1})
    assert waiting(outbox) == Counter(bills[:5])


def test_rate_spaces_the_batches(outbox):
    bills = owed(outbox, 6)
    outbox.run(f"{SEND} --rate 8")

    batches = outbox.database.sql(
        "SELECT at, count(*) FROM replaygate.claims GROUP BY 1 ORDER BY 1"
    )
    assert [size for _, size in batches] == [2, 2, 2]
    # A busy machine can only widen the gaps.
    assert all((b - a).total_seconds() >= 0.25 for (a, _), (b, _) in pairwise(batches))
    assert waiting(outbox) == Counter(bills)


def test_each_selector_sends_only_what_it_names(outbox):
    by_id, by_key, by_customer, _ = owed(outbox, 4)
    [by_time] = outbox.bills(1)
    outbox.dead_letter([by_time], at=1_700_000_000, dead_at=1_700_000_400)
    first = outbox.run("dlq inspect").report["messages"][0]["id"]
    expected = Counter()
    for selector, bills in (
        ("--verdict billed", []),
        (f"--id '{first}'", [by_id]),
        (f"--key {by_key.key}", [by_key]),
        (f"--customer {by_customer.customer}", [by_customer]),
        ("--since 2023-11-14T00:00Z --until 2023-11-15T00:00Z", [by_time]),
    ):
        expected.update(bills)
        assert outbox.run(f"{SEND} {selector}").code == 0
        assert waiting(outbox) == expected


def test_a_bill_that_is_not_selected_still_counts_as_a_rival(outbox):
    first, second = owed(outbox, 2, customer="cus_same")
    outbox.charge(first)

    assert outbox.run(f"{SEND} --key {second.key}").reasons == {"possible-payment": 1}
    assert not waiting(outbox)


def test_a_letter_that_leaves_the_queue_meanwhile_is_not_sent(outbox):
    _, stays = owed(outbox, 2)
    with paused(outbox, "dlq reingest --canary 0", "before take 1") as run:
        outbox.database.sql("UPDATE billing_outbox SET processed_at = now() WHERE id = 1")

    assert (run.ran.reasons, waiting(outbox)) == ({"owed": 1, "gone": 1}, {stays: 1})


def test_a_copy_that_the_broker_rejects_does_not_hold_up_the_others(kafka):
    large, *others = kafka.bills(3)
    with KafkaStage(kafka.stage.address, 1, {"max.message.bytes": "2000"}) as kafka.stage:
        kafka.config |= kafka.stage.config
        kafka.stage.dead_letter([Letter(large.letter().body + b" " * 3000)])
        kafka.dead_letter(others)
        with kafka.consumer.running():
            ran = kafka.run("dlq reingest --execute")

    assert (ran.code, ran.error) == (1, "publish-rejected")
    assert claims(kafka) == {"unsent": 1, "paid": 2}
    kafka.assert_billed_once(others)
