"""A client that knows only the schemas and kcat, on topics that were there before us."""

import base64
import json
import os
import shutil
import subprocess

import jsonschema
import pytest

from adapting import CLEAN, TRUTHS
from harness import ROOT, TINY, assert_refused, cli
from in_memory import png


def fits(fields, kind):
    jsonschema.validate(fields, json.loads((ROOT / f"schemas/{kind}.schema.json").read_text()))
    return fields


def test_json_through_topics_of_3_and_5_partitions_and_a_kill(pipeline, name, tmp_path):
    if not shutil.which("kcat"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Missing kcat")
    theirs = {"frames_topic": f"in-{name}", "predictions_topic": f"out-{name}"}
    assert_refused(cli("worker", bundle=TINY, **pipeline.servers, **theirs), "no topic")
    with pipeline.cluster.session() as admin:
        admin.create_topics(
            {t: {"num_partitions": n} for t, n in zip(theirs.values(), (3, 5), strict=True)}
        )

    def kcat(*words, lines=()):
        command = ["kcat", "-b", pipeline.on_kafka["kafka"], *words]
        text = "".join(f"{line}\n" for line in lines)
        return subprocess.run(
            command, input=text, capture_output=True, text=True, check=True
        ).stdout

    def send(numbers):
        frames = [
            {"id": str(n), "image": base64.b64encode(png(CLEAN[n])).decode()} for n in numbers
        ]
        lines = [f"cam-{n}|{json.dumps(fits(one, 'frame'))}" for one in frames for n in range(5)]
        kcat("-P", "-t", theirs["frames_topic"], "-K|", "-H", "traceparent=00-ab", lines=lines)

    def read(topic):
        lines = kcat("-C", "-t", topic, "-eqJ", "-X", "isolation.level=read_committed")
        return [json.loads(line) for line in lines.splitlines()]

    model = {"bundle": TINY, "method": "bn", "mode": "live", "record_format": "json", "top_k": 2}
    send(range(20))
    worker = pipeline.start("worker", **model, **theirs)
    pipeline.wait(lambda: pipeline.count_streamed(3))
    pipeline.start("evaluator")
    send(range(20, 60))
    worker.kill()
    assert pipeline.count_streamed(3) < 300
    # It keeps the predictions' topic, their format and the scores.
    pipeline.start("worker", bundle=TINY, method="bn", mode="live", frames_topic=f"in-{name}")

    # These find the topic, and the partitions that kcat has chosen.
    (table := tmp_path / "labels.csv").write_text(
        "id,sensor,truth\n" + "".join(f"7,cam-{n},{TRUTHS[7]}\n" for n in range(6))
    )
    sent = cli("labels", table, **pipeline.servers)
    assert (sent.returncode, sent.stderr.count("Unknown sensor 'cam-5'")) == (0, 1)
    assert cli("sensor", "retire", "cam-4", **pipeline.servers).returncode == 0
    kcat("-P", "-t", theirs["frames_topic"], "-K|", lines=['cam-0|{"image": "?"}'])
    pipeline.wait(lambda: (s := pipeline.status())["frames"] == 5 and len(s["sensors"]) == 4)
    pipeline.wait(lambda: read(f"{name}.dead-letters"))

    copies = pipeline.wait(lambda: len(found := read(theirs["predictions_topic"])) >= 300 and found)
    answers = [fits(json.loads(one["payload"]), "prediction") for one in copies]
    for sensor in range(5):
        own = [one["id"] for one in answers if one["sensor"] == f"cam-{sensor}"]
        assert own == list(map(str, range(60)))
    assert all(one["class_name"] == one["top"][0]["class_name"] for one in answers)
    assert {tuple(one["headers"][:2]) for one in copies} == {("traceparent", "00-ab")}
    assert max(one["partition"] for one in copies) > 2
    for topic, kind in (("events", "event"), ("dead-letters", "dead-letter")):
        assert [fits(json.loads(one["payload"]), kind) for one in read(f"{name}.{topic}")]
    assert all(json.loads(one["payload"]) for one in read(theirs["frames_topic"]))
