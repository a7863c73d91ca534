import time

import pytest

from tests.rig.pipeline.bills import Bill


def dead(pipeline, count, **terms):
    bills = pipeline.bills(count, **terms)
    pipeline.dead_letter(bills, at=time.time() - 60)
    return bills


def reviewed(pipeline, command):
    """Saves the plan, and executes it."""
    return pipeline.run(pipeline.run(f"{command} --save-plan plan.json").next)


def refunded(pipeline):
    return [refund.charge for refund in pipeline.stripe.refunds()]


def test_a_likely_duplicate_is_refunded_only_under_a_plan(outbox):
    [bill] = dead(outbox, 1)
    first, kept, third = outbox.charge(bill), outbox.bill(bill), outbox.charge(bill)
    dry = outbox.run("repair refunds")
    assert [(r["payment"], r["kept"]) for r in dry.report["repairs"]] == [
        (first.id, kept.id),
        (third.id, kept.id),
    ]
    assert "2 refunds planned (98.00 USD)" in outbox.text("repair refunds").out
    unplanned = outbox.run("repair refunds --execute")
    assert (unplanned.code, unplanned.reasons, refunded(outbox)) == (3, {"needs-plan": 1}, [])
    planned = outbox.run(outbox.run(unplanned.next).next)
    assert [each["status"] for each in planned.report["repairs"]] == ["done", "done"]
    outbox.assert_billed_once([bill])
    assert outbox.run("repair refunds --plan plan.json --execute").report["repairs"] == []
    assert sorted(refunded(outbox)) == [first.id, third.id]


def test_proved_duplicates_need_no_plan_and_the_oldest_is_kept(outbox):
    [bill] = dead(outbox, 1)
    old = outbox.charge(bill, created=time.time() - 30)
    new = outbox.charge(bill)
    outbox.record(bill, new)
    outbox.record(bill, old)
    assert outbox.run("repair refunds --execute").code == 0
    assert refunded(outbox) == [new.id]
    outbox.run(f"repair records --key {bill.key} --execute")
    assert outbox.rows(bill) == [old.id]


def test_a_plan_covers_only_what_it_listed(outbox):
    [first] = dead(outbox, 1)
    outbox.bill(first), outbox.charge(first)
    command = outbox.run("repair refunds --save-plan plan.json").next
    [second] = dead(outbox, 1)
    outbox.bill(second), outbox.charge(second)
    ran = outbox.run(command)
    assert (ran.code, ran.reasons) == (3, {"refund": 1, "needs-plan": 1})
    assert (len(outbox.paid(first.customer)), len(outbox.paid(second.customer))) == (1, 2)


def test_a_plan_saved_too_early_leads_to_a_new_one(outbox):
    [bill] = dead(outbox, 1)
    outbox.bill(bill), outbox.charge(bill)
    outbox.config["consumer"]["quiet_period"] = "1h"
    outbox.run("repair refunds --save-plan early.json")
    outbox.config["consumer"]["quiet_period"] = "0s"
    assert outbox.follow("repair refunds --plan early.json --execute")[0].code == 3
    outbox.assert_billed_once([bill])


def test_limit_leaves_the_rest_for_later(outbox):
    for bill in dead(outbox, 3):
        outbox.bill(bill), outbox.charge(bill)
    ran = reviewed(outbox, "repair refunds --limit 1")
    statuses = sorted(each["status"] for each in ran.report["repairs"])
    assert (ran.code, statuses, len(refunded(outbox))) == (0, ["done", "left", "left"], 1)


@pytest.mark.parametrize("change", ["refund", "dispute"])
def test_the_last_paid_charge_is_never_refunded(outbox, change):
    [bill] = dead(outbox, 1)
    kept, extra = outbox.bill(bill), outbox.charge(bill)
    command = outbox.run("repair refunds --save-plan plan.json").next

    def change_once_planned(request):
        if request.path.endswith(kept.id):
            outbox.stripe.before_request = None
            getattr(outbox.stripe, change)(kept)

    outbox.stripe.before_request = change_once_planned
    ran = outbox.run(command)
    assert (ran.code, ran.reasons) == (3, {"repair-failed": 1})
    assert extra.id not in refunded(outbox)


def test_a_disputed_charge_is_never_refunded(outbox):
    [bill] = dead(outbox, 1)
    outbox.bill(bill)
    outbox.stripe.dispute(outbox.charge(bill))
    extra = outbox.charge(bill)
    reviewed(outbox, "repair refunds")
    assert refunded(outbox) == [extra.id]


def test_a_charge_that_a_rival_could_own_is_not_refunded(outbox):
    paid, rival = dead(outbox, 2, customer="cus_both")
    outbox.bill(paid)
    outbox.charge(rival)
    ran = outbox.run(f"repair refunds --key {paid.key} --save-plan plan.json")
    assert ran.report["repairs"] == []


def test_contested_duplicates_lead_through_rulings_to_one_charge_each(outbox):
    bills = dead(outbox, 2, customer="cus_both")
    for bill in (*bills, bills[0]):
        outbox.charge(bill)
    assert outbox.run("repair refunds").reasons == {"needs-ruling": 2}
    outbox.follow("dlq inspect")
    outbox.assert_billed_once(bills)
    assert outbox.stage.dead() == []


def test_max_amount_caps_the_refunds(outbox):
    for bill in dead(outbox, 3):
        outbox.bill(bill), outbox.charge(bill)
    dry = outbox.run("repair refunds --max-amount 10000 --save-plan plan.json")
    outbox.run(dry.next)
    assert (dry.reasons, len(refunded(outbox))) == ({"refund": 2, "max-amount": 1}, 2)


def test_refunds_need_their_own_key(outbox):
    [bill] = dead(outbox, 1)
    outbox.bill(bill), outbox.bill(bill)
    del outbox.config["stripe"]["refund_api_key"]
    assert "no-refund-key" in outbox.run("repair refunds").notes
    ran = outbox.run("repair refunds --execute")
    assert (ran.code, ran.error, refunded(outbox)) == (2, "no-refund-key", [])
    outbox.config["stripe"]["refund_api_key"] = outbox.stripe.api_key
    assert (outbox.run("repair refunds --execute").code, refunded(outbox)) == (1, [])


def test_a_refund_whose_answer_is_lost_is_made_once(outbox):
    [bill] = dead(outbox, 1)
    outbox.bill(bill), outbox.bill(bill)
    outbox.stripe.fail(500, method="POST", after_effect=True)
    assert outbox.run("repair refunds --execute").code == 0
    assert len(refunded(outbox)) == len(outbox.paid()) == 1


def test_a_missing_row_is_written_once(outbox):
    [bill] = dead(outbox, 1)
    charge = outbox.charge(bill)
    ran = reviewed(outbox, "repair records")
    outbox.run("repair records --plan plan.json --execute")
    [row] = outbox.database.records()
    assert (row["stripe_charge_id"], row["idempotency_key"]) == (charge.id, bill.key)
    assert row["amount_cents"] == bill.amount
    acts = outbox.run(f"journal show {ran.report['run']}").report["journal"]["acts"]
    assert [(act["kind"], act["subject"]) for act in acts] == [("insert", charge.id)]


@pytest.mark.parametrize("names", ["nothing", "a refunded charge"])
def test_a_row_without_a_standing_charge_is_filled(outbox, names):
    [bill] = dead(outbox, 1)
    if names == "nothing":
        outbox.record(bill, None)
    else:
        outbox.stripe.refund(outbox.bill(bill))
    [before], charge = outbox.database.records(), outbox.charge(bill)
    reviewed(outbox, "repair records")
    assert outbox.database.records() == [before | {"stripe_charge_id": charge.id}]


def test_a_stale_row_is_removed_only_when_named_and_the_journal_keeps_it(outbox):
    [bill] = dead(outbox, 1)
    outbox.record(bill, None, key="the-old-key")
    unnamed = outbox.run("repair records --execute")
    assert (unnamed.reasons, outbox.rows(bill)) == ({"stale-record": 1}, [None])
    outbox.run(f"{unnamed.report['messages'][0]['next']} --execute")
    assert outbox.rows(bill) == []
    [act] = outbox.run("journal show").report["journal"]["acts"]
    assert "the-old-key" in act["detail"]


def test_what_is_younger_than_the_quiet_period_is_left_alone(outbox):
    [bill] = dead(outbox, 1)
    outbox.charge(bill, bill.key)
    outbox.config["consumer"]["quiet_period"] = "1h"
    ran = outbox.run("repair records --execute")
    assert (ran.reasons, outbox.rows(bill)) == ({"quiet-period": 1}, [])
    waiting = outbox.text("repair records --save-plan plan.json").out
    assert "less than 1h ago" in waiting
    assert "after waiting:\n  replaygate repair records --save-plan plan.json" in waiting


def test_a_table_that_needs_repair_sql(outbox):
    [bill] = dead(outbox, 1)
    charge = outbox.charge(bill, bill.key)
    outbox.database.sql("ALTER TABLE billing_records ADD status text NOT NULL")
    ran = outbox.run("repair records --execute")
    assert ran.code == 2 and "repair_sql" in ran.err
    outbox.config["records"]["repair_sql"] = """
        INSERT INTO billing_records (subscription_id, billing_period, stripe_charge_id, status)
        VALUES (:subscription_id, :billing_period, :charge, 'PAID')"""
    assert outbox.run("repair records --execute").code == 0
    assert outbox.rows(bill) == [charge.id]


def test_hostile_text_stays_text_in_the_row_and_the_command(outbox):
    bill = Bill("x'); DROP TABLE billing_records; --$(touch hit)", "cus_1")
    outbox.config["stable_key"] = {"hash": "none"}
    outbox.dead_letter([bill], at=time.time() - 60)
    outbox.charge(bill)
    outbox.follow(outbox.run("dlq inspect").report["messages"][0]["next"])
    outbox.assert_billed_once([bill])


@pytest.mark.parametrize(("keys", "link"), [("random", "likely"), ("stable", "proved")])
def test_many_orphans_are_linked_by_what_a_sample_of_their_keys_shows(outbox, keys, link):
    for bill in dead(outbox, 150):
        outbox.charge(bill, bill.key if keys == "stable" else None)

    ran = outbox.run("dlq inspect")

    assert ran.verdicts == {"orphan-charge": 150}
    assert {each["payments"][0]["link"] for each in ran.report["messages"]} == {link}
