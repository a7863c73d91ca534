"""SIGKILL after each write of each command. Running again and following `next` must mend all."""

import time
from collections import Counter

import pytest

from tests.faults.striking import claims, dead, delivered, killed, owed, struck, waiting, writes

REINGEST = "dlq reingest --canary 0"
REINGEST_WRITES = ["begin 1", "add_claims 1", "publish 1", "set_state 1", "settle 1", "update 1"]
REPLAY = "replay --since '1h ago' --canary 0"
REPLAY_WRITES = [write for write in REINGEST_WRITES if write != "settle 1"]
PARK_WRITES = ["begin 1", "update 1", "park 1", "add_acts 1", "advance 1", "update 2"]
RESET_WRITES = ["begin 1", "update 1", "apply 1", "update 2"]
REFUND_WRITES = [
    *("begin 1", "add_acts 1", "refund 1", "add_acts 2"),
    *("add_acts 3", "refund 2", "add_acts 4", "update 1"),
]
# A row's journal entry is made inside the transaction that writes it.
RECORD_WRITES = ["begin 1", "add_acts 1", "insert 1", "add_acts 2", "set_charge 1", "update 1"]
DISCARD_WRITES = ["begin 1", "add_acts 1", "settle 1", "update 1"]


def steps(all_writes, *amid):
    """A kill after the last write is no fault, so None stands there for a run left alone."""
    return [*(f"after {write}" for write in all_writes[:-1]), *(f"amid {w}" for w in amid), None]


def strike(pipeline, command, step, all_writes):
    if step:
        killed(pipeline, command, step)
    else:
        struck(pipeline, command)
        assert writes(pipeline) == all_writes, "every write needs its kill"


def carry_on(pipeline, command):
    """Runs it again, and follows each next command, while the consumer works."""
    with pipeline.consumer.running():
        pipeline.follow(command)


@pytest.fixture(params=["kafka", "servicebus"])
def either_shape(request, pipeline_on):
    if request.param == "kafka":
        return pipeline_on("kafka")
    return pipeline_on(request.getfixturevalue("make_servicebus_stage")(lock_seconds=5))


@pytest.mark.parametrize("step", steps(REINGEST_WRITES, "publish 1", "settle 1"))
def test_reingest(either_shape, step):
    pipeline = either_shape
    bills = owed(pipeline, 4)
    strike(pipeline, REINGEST, step, REINGEST_WRITES)
    sent, never_sent = waiting(pipeline), step in ("after add_claims 1", "amid publish 1")

    again = pipeline.run(f"{REINGEST} --execute")

    assert again.code == (4 if never_sent else 0)
    assert waiting(pipeline) == (sent if never_sent else Counter(bills))
    pipeline.consumer.drain()
    carry_on(pipeline, again.next or "journal resolve")
    assert delivered(pipeline) == Counter(bills)
    pipeline.assert_billed_once(bills)
    assert not dead(pipeline)
    assert set(claims(pipeline)) <= {"paid", "released"}


@pytest.mark.parametrize("step", ["after publish 2", "after set_state 3"])
def test_reingest_in_a_later_wave_with_the_consumer_running(either_shape, step):
    pipeline = either_shape
    bills = owed(pipeline, 7)
    with pipeline.consumer.running():
        killed(pipeline, "dlq reingest", step)
    carry_on(pipeline, "dlq inspect")

    assert delivered(pipeline) == Counter(bills)
    pipeline.assert_billed_once(bills)
    assert (claims(pipeline), dead(pipeline)) == ({"paid": 7}, {})


@pytest.mark.parametrize("broker", ["pulsar", "pubsub"])
def test_reingest_before_its_acknowledgement_is_journalled(pipeline_on, broker):
    pipeline = pipeline_on(broker)
    bills = owed(pipeline, 3)
    killed(pipeline, REINGEST, "after publish 1")

    pipeline.follow("dlq inspect")

    assert (waiting(pipeline), dead(pipeline)) == (Counter(bills), {})
    assert claims(pipeline) == {"sent": 3}


@pytest.mark.parametrize("step", steps(DISCARD_WRITES))
def test_discard(either_shape, step):
    pipeline = either_shape
    bills = owed(pipeline, 3)
    for bill in bills:
        pipeline.bill(bill)
    strike(pipeline, "dlq discard", step, DISCARD_WRITES)

    pipeline.follow("dlq inspect")

    assert not dead(pipeline) and not waiting(pipeline)
    pipeline.run("journal show --export kept.jsonl")
    assert pipeline.run("check kept.jsonl").verdicts == {"billed": 3}


@pytest.mark.parametrize("step", steps(REPLAY_WRITES, "publish 1"))
def test_replay(kafka, step):
    kafka.publish(bills := kafka.bills(4))
    kafka.stage.consume(lambda _: None)
    strike(kafka, REPLAY, step, REPLAY_WRITES)

    carry_on(kafka, f"{REPLAY} --execute")
    kafka.run(f"{REPLAY} --execute")
    kafka.consumer.drain()

    assert delivered(kafka) == Counter(bills)
    kafka.assert_billed_once(bills)


@pytest.mark.parametrize("step", steps(PARK_WRITES, "park 1"))
@pytest.mark.parametrize("broker", ["kafka", "pulsar", "pubsub"])
def test_park(pipeline_on, broker, step):
    pipeline = pipeline_on(broker)
    pipeline.publish(bills := pipeline.bills(6))
    for bill in bills[2:]:
        pipeline.bill(bill)
    strike(pipeline, "backlog park", step, PARK_WRITES)

    assert pipeline.run("backlog park --execute").code == 0

    assert waiting(pipeline) + dead(pipeline) == Counter(bills)
    assert pipeline.run("backlog check").code == 0
    carry_on(pipeline, "dlq inspect")
    pipeline.assert_billed_once(bills)
    assert not dead(pipeline)


@pytest.mark.parametrize("step", steps(RESET_WRITES))
def test_reset(kafka, step):
    kafka.publish(billed := kafka.bills(3), at=time.time() - 7200)
    kafka.consumer.drain()
    kafka.publish(lost := kafka.bills(3))
    kafka.stage.consume(lambda _: None)
    before, reset = kafka.stage.committed(), "offsets reset --to-datetime '1h ago'"
    strike(kafka, reset, step, RESET_WRITES)
    moved = kafka.stage.committed() != before

    again = kafka.run(f"{reset} --execute")

    assert (again.code, waiting(kafka)) == (0, Counter(lost))
    runs = kafka.run("journal show").report["journal"]["runs"]
    saved = runs[0 if moved else -1]["positions"]
    assert saved == {f"{kafka.stage.topic}:{n}": str(offset) for n, offset in before.items()}
    kafka.follow(again.next)
    kafka.consumer.drain()
    kafka.assert_billed_once(billed + lost)


@pytest.mark.parametrize("step", steps(RESET_WRITES))
@pytest.mark.parametrize("broker", ["kafka", "pulsar", "pubsub"])
def test_a_rewind_and_its_restore(pipeline_on, broker, step):
    pipeline, group = pipeline_on(broker), "offsets" if broker == "kafka" else "cursor"
    pipeline.fix_consumer()
    pipeline.publish(billed := pipeline.bills(3))
    pipeline.consumer.drain()
    pipeline.publish(unpaid := pipeline.bills(1))
    rewind = f"{group} reset --to-datetime '10m ago'"
    strike(pipeline, rewind, step, RESET_WRITES)

    assert pipeline.run(f"{rewind} --execute").code == 0
    assert waiting(pipeline) == Counter(billed + unpaid)

    runs = pipeline.run("journal show").report["journal"]["runs"]
    restore = f"{group} restore {next(run['id'] for run in runs if run['positions'])}"
    (pipeline.folder / "steps").unlink()
    strike(pipeline, restore, step, RESET_WRITES)

    assert pipeline.run(f"{restore} --execute").code == 0
    assert waiting(pipeline) == Counter(unpaid)
    pipeline.consumer.drain()
    pipeline.assert_billed_once(billed + unpaid)


@pytest.mark.parametrize("step", ["after refund 1", "after add_acts 2"])
def test_a_refund_of_a_recorded_duplicate_still_leads_to_its_row(outbox, step):
    [bill] = owed(outbox, 1)
    outbox.record(bill, outbox.charge(bill, created=time.time() - 30))
    outbox.bill(bill)
    killed(outbox, "repair refunds --from dlq", step)

    outbox.follow("repair refunds --from dlq --execute")

    outbox.assert_billed_once([bill])
    assert not dead(outbox)


@pytest.mark.parametrize("step", steps(REFUND_WRITES))
def test_refunds(outbox, step):
    [bill] = owed(outbox, 1)
    kept = outbox.bill(bill)
    extra = [outbox.charge(bill).id for _ in range(2)]
    outbox.run("repair refunds --from dlq --save-plan plan.json")
    repair = "repair refunds --from dlq --plan plan.json"
    strike(outbox, repair, step, REFUND_WRITES)

    outbox.follow(f"{repair} --execute")

    assert sorted(refund.charge for refund in outbox.stripe.refunds()) == sorted(extra)
    assert (outbox.paid(), outbox.rows(bill)) == ([kept], [kept.id])


@pytest.mark.parametrize("step", steps(RECORD_WRITES))
def test_records(outbox, step):
    _, empty_row = bills = owed(outbox, 2)
    outbox.record(empty_row, None)
    for bill in bills:
        outbox.charge(bill)
    outbox.run("repair records --from dlq --save-plan plan.json")
    repair = "repair records --from dlq --plan plan.json"
    strike(outbox, repair, step, RECORD_WRITES)

    assert outbox.run(f"{repair} --execute").code == 0

    outbox.assert_billed_once(bills)
    outbox.follow("dlq inspect")
    assert not dead(outbox) and not waiting(outbox)
