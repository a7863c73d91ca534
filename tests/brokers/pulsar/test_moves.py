"""Cursor resets, checked against what the broker and `pulsar-admin` then say."""

import json
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest

from replaygate.brokers.protocols import Fate, Target
from replaygate.core.errors import Refusal, Unsupported, UsageError
from tests.brokers.pulsar.steps import among, letters, moment, number, numbers, reasons
from tests.rig.pulsar.front import front
from tests.rig.servers import wait_until


def fates(broker, move):
    found = {}
    for message, fate in broker.affected(move):
        found.setdefault(fate, []).append(number(message))
    return {fate: sorted(each) for fate, each in found.items()}


def apply(broker, move):
    assert broker.apply(move) == {step.lane: None for step in move.steps}


def consumed(stage, numbers):
    stage.publish(letters(numbers))
    stage.acknowledge(lambda letter: True)


def test_positions_are_those_of_pulsar_admin(new_stage, open_broker):
    stage = new_stage(partitions=2)
    stage.admin("PUT", stage.topic, "/subscription/control")
    consumed(stage, range(5))
    since = round(moment(), 3)
    consumed(stage, range(5, 10))
    broker, tool = open_broker(stage), stage.server.pulsar_admin
    move = broker.plan(Target(time=since))

    stamp = datetime.fromtimestamp(since, UTC).isoformat(timespec="milliseconds")
    found = json.loads(tool("topics", "get-message-id", "--datetime", stamp, stage.lanes[0]))
    assert move.steps[0].new == f"{found['ledgerId']}:{found['entryId']}"

    apply(broker, move)
    stage.admin("POST", stage.topic, f"/subscription/control/resetcursor/{round(since * 1000)}")
    state = json.loads(tool("topics", "partitioned-stats-internal", stage.topic))
    for lane, step in zip(stage.lanes, move.steps, strict=True):
        cursors = state["partitions"][lane]["cursors"]
        assert cursors["billing-service"]["readPosition"] == step.new
        assert cursors["control"]["readPosition"] == step.new
    assert numbers(stage.waiting()) == [5, 6, 7, 8, 9]


def test_a_late_batch_with_an_early_time_hides_nothing(stage, broker):
    stage.admin("PUT", stage.topic, "/subscription/control")
    consumed(stage, [0])
    options = {"batching_enabled": True, "batching_max_publish_delay_ms": 60_000}
    with closing(stage.client.create_producer(stage.topic, **options)) as slow:
        for n in range(1, 7):
            slow.send_async(b"%d" % n, None)
            if n == 1:
                since = moment()
                stage.publish(letters([10]))
        slow.flush()
    stage.publish(letters([11]))
    stage.acknowledge(lambda letter: True)
    times = [raw.publish_timestamp() for raw in stage.read(stage.topic)]
    assert times != sorted(times)

    stage.admin("POST", stage.topic, f"/subscription/control/resetcursor/{round(since * 1000)}")
    assert b"10" not in [raw.data() for raw in stage.unacknowledged(stage.topic, "control")]
    assert numbers(broker.history(since, None)) == [10, 11]
    move = broker.plan(Target(time=since))
    assert fates(broker, move) == {Fate.REWOUND: [1, 2, 3, 4, 5, 6, 10, 11]}
    apply(broker, move)
    assert numbers(stage.waiting()) == [1, 2, 3, 4, 5, 6, 10, 11]


def test_a_forward_move_brings_back_later_acknowledgements(stage, broker):
    stage.publish(letters([1, 2]))
    since = moment()
    stage.publish(letters([3, 4, 5]))
    stage.acknowledge(among(2, 4))
    move = broker.plan(Target(time=since))
    assert fates(broker, move) == {Fate.PASSED: [1], Fate.WAITING: [3, 5], Fate.REWOUND: [4]}
    assert reasons(move.notes) == {"acknowledgements-lost"}
    saved = broker.save("run")
    apply(broker, move)
    assert numbers(stage.waiting()) == [3, 4, 5]

    undo = broker.plan(Target(positions=saved))
    assert fates(broker, undo)[Fate.REWOUND] == [1, 2]
    apply(broker, undo)
    assert numbers(stage.waiting()) == [1, 2, 3, 4, 5]


def test_a_short_rewind_among_holes_after_a_reload_stays_short(stage, broker):
    stage.publish(letters(range(10)))
    stage.unload()
    stage.publish(letters(range(10, 15)))
    since = moment()
    stage.publish(letters(range(15, 20)))

    def holes_survive_a_reload():
        """The broker stores acknowledgements late, so a prompt reload can lose some."""
        stage.acknowledge(lambda letter: number(letter) not in (16, 18))
        stage.unload()
        return numbers(stage.waiting()) == [16, 18]

    wait_until(holes_survive_a_reload, "the acknowledgements")
    move = broker.plan(Target(time=since))
    assert fates(broker, move) == {Fate.REWOUND: [15, 17, 19], Fate.WAITING: [16, 18]}
    apply(broker, move)
    assert numbers(stage.waiting()) == [15, 16, 17, 18, 19]


@pytest.mark.parametrize("reloaded", [False, True])
def test_times_beyond_either_end_are_pointed_out(stage, broker, reloaded):
    consumed(stage, [1])
    stage.publish(letters([2]))
    if reloaded:
        stage.unload()
    late = broker.plan(Target(time=time.time() + 3600))
    assert (reasons(late.notes), fates(broker, late)) == ({"after-newest"}, {Fate.PASSED: [2]})
    apply(broker, late)
    stage.publish(letters([3]))
    assert numbers(stage.waiting()) == [3]

    early = broker.plan(Target(time=0))
    assert reasons(early.notes) == {"before-oldest"}
    apply(broker, early)
    assert numbers(stage.waiting()) == [1, 2, 3]


def test_a_message_that_arrives_after_the_plan_is_not_passed_over(stage, broker):
    stage.publish(letters([1]))
    move = broker.plan(Target(edge="latest"))
    stage.unload()
    stage.publish(letters([2]))
    apply(broker, move)
    assert numbers(stage.waiting()) == [2]


def test_an_empty_partition_can_be_moved_and_restored(new_stage, open_broker):
    stage = new_stage(partitions=2)
    consumed(stage, [1])
    broker = open_broker(stage)
    saved = broker.save("run")
    apply(broker, broker.plan(Target(edge="earliest")))
    stage.unload()
    stage.publish(letters([2, 3]))
    apply(broker, broker.plan(Target(positions=saved)))
    assert numbers(stage.waiting()) == [2, 3]


def test_only_the_chosen_partition_moves(new_stage, open_broker):
    stage = new_stage(partitions=2)
    consumed(stage, [1, 2])
    stage.publish(letters([3, 4]))
    broker = open_broker(stage)
    move = broker.plan(Target(edge="earliest", lanes=["1"]))
    assert fates(broker, move) == {Fate.REWOUND: [1], Fate.WAITING: [3, 4]}
    apply(broker, move)
    assert numbers(stage.waiting()) == [1, 3, 4]


@pytest.mark.parametrize(("position", "error"), [("999999999:5", Refusal), ("7", UsageError)])
def test_a_position_that_would_skip_everything_is_refused(stage, broker, position, error):
    stage.publish(letters([1]))
    with pytest.raises(error, match=position):
        broker.plan(Target(positions={stage.name: position}))


def test_offsets_and_unknown_partitions_are_explained(broker):
    with pytest.raises(Unsupported, match="datetime"):
        broker.plan(Target(shift=-5))
    with pytest.raises(UsageError, match="no partition 3"):
        broker.plan(Target(edge="earliest", lanes=["3"]))


def test_nothing_moves_under_a_consumer_or_after_one(stage, broker):
    consumed(stage, [1])
    stage.publish(letters([2, 3]))
    move = broker.plan(Target(edge="earliest"))
    with stage.connected(), pytest.raises(Refusal, match="connected"):
        broker.apply(move)
    stage.acknowledge(among(3))
    with pytest.raises(Refusal, match="since it was read"):
        broker.apply(move)
    assert numbers(stage.waiting()) == [2]


@pytest.mark.parametrize("reply", [(204, None), (404, {"reason": "Subscription not found"})])
def test_a_partition_that_did_not_move_is_named(new_stage, open_broker, reply):
    stage = new_stage(partitions=2)
    consumed(stage, [1, 2])

    def fail_one(request):
        return reply if request.method == "POST" and "partition-0" in request.path else None

    with front(stage.server.admin_url, fail_one) as (url, _):
        broker = open_broker(stage, admin_url=url)
        failed, moved = broker.apply(broker.plan(Target(edge="earliest"))).values()
    assert "not reset to" in failed
    assert moved is None
    assert numbers(stage.waiting()) == [1]
