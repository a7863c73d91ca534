"""Each rule of repairing and discarding, shown by the one history that needs it."""

from dataclasses import replace

import pytest

from replaygate.core.times import DAY, HOUR
from tests.simulation import account, judgement
from tests.simulation.scene import Scene, states


def charged_twice(**setup):
    scene = Scene(**setup)
    return scene, scene.consume(scene.owe("cus_a"), "row-fails", attempts=2)


def test_likely_payments_are_refunded_only_under_a_plan():
    scene, debt = charged_twice()
    assert scene.operator.repair("refunds").reasons == ["needs-plan"]
    judgement.repair_under_plan(scene.operator, "refunds")
    assert states(debt) == ["paid", "refunded"]


def test_a_refund_that_was_struck_from_the_plan_is_not_made():
    scene, debt = charged_twice()
    dry = scene.operator.repair("refunds", execute=False)
    dry.report.repairs[0].status = "refused"
    scene.operator.repair("refunds", plan=dry.plan())
    assert states(debt) == ["paid", "paid"]


@pytest.mark.parametrize(("which", "state"), [(0, "refunded"), (0, "disputed"), (1, "disputed")])
def test_both_charges_are_read_again_before_a_refund(which, state):
    scene, debt = charged_twice()
    plan = scene.operator.repair("refunds", execute=False).plan()
    changed = debt.payments[which]
    operator = scene.at("confirm", "after", lambda _: account.become(scene.world, changed, state))
    assert operator.repair("refunds", plan=plan).reasons == ["repair-failed"]
    assert debt.payments[1 - which].state == "paid"


def test_an_intent_whose_charge_cannot_be_read_is_not_taken_to_be_paid():
    scene = Scene(intents=True)
    debt = scene.consume(scene.owe(), then=40 * DAY)
    account.become(scene.world, debt.payments[0], "refunded")
    scene.consume(debt, "row-fails")
    operator = scene.at("by_id", "before", lambda _: "partial", nth=2)
    assert operator.repair("refunds", execute=False).reasons == ["evidence-incomplete"]


@pytest.mark.parametrize("broker", ["queue", "blind"])
def test_a_payment_that_a_waiting_rival_could_own_is_not_refunded(broker):
    scene = Scene(broker=broker)
    rival = scene.world.produce(scene.owe("cus_a"))
    account.charge(scene.world, rival, "random")
    scene.world.dead_letter(own := scene.world.produce(scene.owe("cus_a")))
    own.waiting = False
    account.charge(scene.world, own, "random")
    scene.world.wait(HOUR)
    assert scene.operator.repair("refunds", execute=False).report.repairs == []


def test_a_payment_that_the_consumer_may_be_about_to_record_is_left_alone():
    scene = Scene("stable")
    scene.consume(scene.owe(), "row-fails", then=0)
    assert scene.operator.repair("records").reasons == ["quiet-period"]


def test_a_run_that_lost_its_lock_repairs_nothing():
    scene, debt = charged_twice()
    plan = scene.operator.repair("refunds", execute=False).plan()
    operator = scene.at("by_id", "after", lambda process: process.lose_lock())
    assert operator.repair("refunds", plan=plan).failure == "lock-lost"
    assert states(debt) == ["paid", "paid"]


def test_a_paused_repair_is_judged_again():
    scene, debt = charged_twice()
    plan = scene.operator.repair("refunds", execute=False).plan()

    def the_kept_charge_is_refunded(_):
        account.become(scene.world, debt.payments[0], "refunded")
        scene.world.wait(HOUR)

    scene.at("by_id", "after", the_kept_charge_is_refunded).repair("refunds", plan=plan)
    assert states(debt) == ["refunded", "paid"]


def test_nothing_is_repaired_while_reading_takes_too_long():
    scene, debt = charged_twice()
    plan = scene.operator.repair("refunds", execute=False).plan()

    def slow(_, *now):
        if now == ("by_id", "after"):
            scene.world.wait(61)

    operator = replace(scene.operator, weather=slow)
    assert operator.repair("refunds", plan=plan).failure == "evidence-too-old"
    assert states(debt) == ["paid", "paid"]


def test_an_empty_row_older_than_the_window_leads_to_its_payment():
    scene = Scene(broker="queue")
    debt = scene.consume(scene.owe(), "empty-row")
    scene.consume(debt, "acks-without-row")
    scene.operator.write_off(["dead:0"])
    scene.world.wait(40 * DAY)
    scene.consume(debt, "fails-early")
    assert scene.operator.inspect().reasons == ["possible-payment"]


def test_a_stale_row_can_be_removed_where_the_backlog_cannot_be_read():
    scene = Scene(broker="blind")
    scene.consume(scene.owe(), "empty-row")
    judgement.repair_under_plan(scene.operator, "records", judgement.STALE)
    assert scene.world.rows == []


def test_only_billed_letters_are_discarded():
    scene = Scene()
    scene.consume(scene.unbilled_letter())
    scene.unbilled_letter()
    scene.consume(scene.owe(), "row-fails")
    assert scene.operator.discard().reasons == ["discard", "still-owed", "already-charged"]
    assert len(scene.world.unsettled()) == 2


def test_a_payment_that_a_record_names_cannot_be_dismissed():
    scene = Scene()
    debt = scene.consume(scene.unbilled_letter())
    assert scene.operator.rule("dismiss", [(str(debt.payments[0]), debt.key())]).failure
    assert scene.world.acts == []


def test_a_letter_is_judged_again_before_it_is_discarded_on_old_evidence():
    scene = Scene()
    scene.consume(scene.unbilled_letter())

    def the_row_is_deleted(_):
        scene.world.rows.clear()
        scene.world.wait(HOUR)

    scene.at("confirm", "after", the_row_is_deleted).discard()
    assert len(scene.world.unsettled()) == 1
