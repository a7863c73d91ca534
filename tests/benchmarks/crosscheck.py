"""The cross-check and the audit, against a slow Stripe and at a large size."""

from replaygate.core.times import DAY, utc
from tests.benchmarks.figures import Figure, ratio
from tests.benchmarks.incident import Incident
from tests.benchmarks.timing import in_turns, median, replaygate, script

LATENCY = 0.3
MAX_RPS = 25
ROUNDS = 3
LOOKBACK = 35 * DAY


def charges(rig):
    """40,000 dead letters on Kafka, 60,000 charges, Stripe at 300 ms and 25 requests a second"""
    with rig.pipeline("kafka") as pipeline:
        incident = _slow_account(pipeline, rig.size(40_000))
        incident.dead_letter()
        ran = _median_inspection(pipeline, incident)
        yield from _against_floor(pipeline, ran, incident.charges)
        window = {"since": incident.published - LOOKBACK}
        paged = script(pipeline, "sdk_script", pipeline.stripe.config | window)
        assert int(paged.text) == incident.charges
        yield ratio("faster than a script with the SDK", paged.seconds, ran.seconds, least=5)


def intents(rig):
    """The same with a PaymentIntent for each charge, which makes twice the pages"""
    with rig.pipeline("kafka") as pipeline:
        incident = _slow_account(pipeline, rig.size(40_000), intents=True)
        incident.dead_letter()
        yield from _against_floor(
            pipeline, inspected(pipeline, incident.verdicts()), 2 * incident.charges
        )


def burst(rig):
    """The same with all charges inside one minute"""
    with rig.pipeline("kafka") as pipeline:
        incident = _slow_account(pipeline, rig.size(40_000), burst=True)
        incident.dead_letter()
        ran = _median_inspection(pipeline, incident)
        yield from _against_floor(pipeline, ran, incident.charges)


def few(rig):
    """10 dead letters in that account, all charged and not recorded, which is the dearest case"""
    with rig.pipeline("kafka") as pipeline:
        incident = _slow_account(pipeline, rig.size(40_000))
        pipeline.stage.dead_letter(list(incident.letters("orphan-charge"))[:10])

        def inspect():
            pipeline.stripe.requests.clear()
            return inspected(pipeline, {"orphan-charge": 10})

        [ran] = in_turns(3, inspect)
        yield Figure("time", ran.seconds, " s", most=3)
        yield Figure("requests", len(pipeline.stripe.requests), "", most=34)


def audit(rig):
    """An audit of 100,000 charges, with Stripe as slow"""
    with rig.pipeline() as pipeline:
        incident = _slow_account(pipeline, rig.size(60_000), charges=rig.size(100_000))
        ran = replaygate(pipeline, f"audit --since {utc(incident.published - LOOKBACK)} --json")
        verdicts, found = incident.verdicts(), ran.report["audit"]
        assert found["payments"] == incident.charges
        assert len(found["findings"]) == verdicts["duplicate"] + verdicts["orphan-charge"]
        yield from _against_floor(pipeline, ran, incident.charges)


def million(rig):
    """1,000,000 dead letters on Kafka and 1,500,000 charges, Stripe unthrottled"""
    runs = []
    for bills in (100_000, 1_000_000):
        with rig.pipeline("kafka") as pipeline:
            incident = Incident(pipeline, rig.size(bills))
            incident.dead_letter()
            runs.append(inspected(pipeline, incident.verdicts()))
    tenth, whole = runs
    detail = f"{tenth.megabytes:.0f} MB for 100,000"
    yield Figure("peak memory", round(whole.megabytes), " MB", detail, most=300)
    yield ratio("time against 100,000", whole.seconds, tenth.seconds, most=12)


def _slow_account(pipeline, bills, **shape):
    pipeline.stripe.latency = LATENCY
    pipeline.stripe.rate_limit = pipeline.config["stripe"]["max_rps"] = MAX_RPS
    return Incident(pipeline, bills, **shape)


def inspected(pipeline, verdicts):
    ran = replaygate(pipeline, "dlq inspect --json")
    assert ran.summary["verdicts"] == verdicts, ran.summary["verdicts"]
    return ran


def _median_inspection(pipeline, incident):
    return median([inspected(pipeline, incident.verdicts()) for _ in range(ROUNDS)])


def _against_floor(pipeline, ran, objects):
    yield ratio("time against the floor", ran.seconds, objects / 100 / MAX_RPS, most=1.4)
    detail = f"{ran.summary['stripe_requests']:,} requests, {ran.cpu:.1f} s of CPU"
    yield Figure("requests in the busiest second", pipeline.stripe.peak_rate(), "", detail, MAX_RPS)
