"""Re-ingesting, beside programs that copy the dead letters back and check nothing."""

from dataclasses import replace
from functools import partial

from tests.benchmarks.figures import ratio
from tests.benchmarks.incident import OWED, Incident
from tests.benchmarks.timing import in_turns, replaygate, script, timed


def kcat(rig):
    """Re-ingest of 40,000 on Kafka, canary off, check excluded"""

    def pipe(pipeline):
        stage = pipeline.stage
        read = f"kcat -C -b {stage.address} -t {stage.dead_letter_topic} -e -q -K '\t'"
        write = f"kcat -P -b {stage.address} -t {stage.topic} -K '\t'"
        return timed(["sh", "-c", f"{read} | {write}"], pipeline.folder)

    size = rig.size(40_000)
    ours, piped = _moved(rig, "kafka", size, _after_check, pipe, rounds=7)
    yield ratio("time against a kcat pipe", ours.seconds, piped.seconds, most=3)


def on_broker(broker):
    def bare(pipeline):
        return script(pipeline, f"bare_{broker}", pipeline.config[broker] | _database(pipeline))

    def benchmark(rig):
        loop, adapter, command = _moved(rig, broker, rig.size(10_000), bare, _adapter, _reingest)
        yield ratio("the adapter against a bare loop", adapter.seconds, loop.seconds, most=2)
        yield ratio("the command, with check and journal", command.seconds, loop.seconds)

    benchmark.__name__ = broker
    benchmark.__doc__ = f"Reading and re-ingesting 10,000 dead letters on {broker}"
    return benchmark


def _database(pipeline):
    return {"dsn": pipeline.database.dsn}


def _moved(rig, broker, size, *moves, rounds=3):
    return in_turns(rounds, *(partial(_moved_once, rig, broker, size, move) for move in moves))


def _moved_once(rig, broker, size, move):
    """On a new pipeline, after which the consumer has each bill once."""
    with rig.pipeline(broker) as pipeline:
        incident = Incident(pipeline, size, OWED)
        # Pub/Sub takes one request for each ordering key, which would hide all other costs.
        keyless = {"key": None} if broker == "pubsub" else {}
        pipeline.stage.dead_letter([replace(each, **keyless) for each in incident.letters()])
        pipeline.config["consumer"] = {"quiet_period": "0s"}  # Some brokers stamp the time.
        ran = move(pipeline)
        copies = sorted(letter.body for letter in pipeline.stage.waiting())
        assert copies == sorted(letter.body for letter in incident.letters())
        return ran


def _adapter(pipeline):
    return script(pipeline, "adapter_loop", pipeline.config)


def _reingest(pipeline):
    ran = replaygate(pipeline, "dlq reingest --canary 0 --execute --json", codes=[0])
    assert pipeline.stage.dead() == []
    return ran


def _after_check(pipeline):
    """The journal's run begins once the plan is confirmed."""
    ran = _reingest(pipeline)
    [(at,)] = pipeline.database.sql("SELECT at FROM replaygate.runs")
    ran.started = at.timestamp()
    return ran
