"""Dry runs of a move, beside the brokers' own tools, which check nothing."""

import json
import time
from types import SimpleNamespace

from replaygate.core.times import DAY, utc
from tests.benchmarks.figures import ratio
from tests.benchmarks.incident import Incident
from tests.benchmarks.timing import in_turns, replaygate, timed
from tests.rig.kafka.server import reset_preview_command

MESSAGES = 100
ROUNDS = 7


def offsets(rig):
    """A reset dry run over 100 records on Kafka, Stripe unthrottled"""
    with rig.pipeline("kafka") as pipeline:
        incident, since = _consumed(pipeline)

        def preview():
            command = reset_preview_command(pipeline.stage, "--to-datetime", since[:-1] + ".000")
            ran = timed(command, pipeline.folder)
            rows = [line.split() for line in ran.text.splitlines() if pipeline.stage.topic in line]
            assert [row[-1] for row in rows] == ["0"] * pipeline.stage.partitions
            return ran

        ours, theirs = in_turns(ROUNDS, _dry_run(pipeline, incident, "offsets", since), preview)
        yield ratio("time against kafka-consumer-groups", ours.seconds, theirs.seconds, most=0.5)


def cursor(rig):
    """A cursor dry run over 100 messages on Pulsar, Stripe unthrottled"""
    with rig.pipeline("pulsar") as pipeline:
        incident, since = _consumed(pipeline)
        stage = pipeline.stage

        def stats():
            started = time.time()
            answer = stage.server.pulsar_admin("topics", "stats", stage.topic)
            seconds = time.time() - started
            assert json.loads(answer)["msgInCounter"] == MESSAGES
            return SimpleNamespace(seconds=seconds)

        ours, theirs = in_turns(ROUNDS, _dry_run(pipeline, incident, "cursor", since), stats)
        yield ratio(
            "time against pulsar-admin topics stats", ours.seconds, theirs.seconds, most=0.25
        )


def _consumed(pipeline):
    incident = Incident(pipeline, MESSAGES, {"billed": 100})
    pipeline.stage.publish(list(incident.letters()))
    assert pipeline.stage.consume(lambda letter: None) == MESSAGES
    return incident, utc(incident.published - DAY)


def _dry_run(pipeline, incident, group, since):
    def run():
        ran = replaygate(pipeline, f"{group} reset --to-datetime {since} --json", codes=[3])
        assert ran.summary["verdicts"] == incident.verdicts()
        return ran

    return run
