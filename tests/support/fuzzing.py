"""Feeds the readers that we wrote with damaged copies of sound input, under a cap on memory.

python fuzzing.py READER SECONDS SEED prints how many were read and refused, or a traceback.
"""

import hashlib
import logging
import random
import re
import resource
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from itertools import count, islice
from pathlib import Path

import msgpack
import numpy as np
from PIL import Image

from stream_tta.data.label_table import read_label_table
from stream_tta.errors import UsageError
from stream_tta.evaluator.join import Join
from stream_tta.evaluator.results import summarise
from stream_tta.evaluator.store import TotalsStore
from stream_tta.models.manifest import Preprocessing
from stream_tta.prediction import Prediction
from stream_tta.reporting.tables import results_report
from stream_tta.scenarios.stream import Stream
from stream_tta.settings import StreamSettings
from stream_tta.snapshots.directory_store import DirectoryStore
from stream_tta.snapshots.manifest import CorruptSnapshotError, SnapshotManifest, list_dead_letters
from stream_tta.transport import records
from stream_tta.transport.json_records import to_json
from stream_tta.transport.log import Incoming, Topic
from stream_tta.worker.decoder import Decoder, Sent

ROOT = Path(__file__).parents[2]
SPARE_BYTES = 2 * 2**30
MOST_SECONDS = 60
"""Of processor time, for one input."""
REFUSALS = (UsageError, records.BadRecordError, CorruptSnapshotError)
VALUES = [
    *(
        None,
        True,
        0,
        -1,
        1,
        2**31,
        2**63 - 1,
        2**64 - 1,
        -(2**63),
        0.5,
        1e308,
        float("nan"),
        float("inf"),
    ),
    *(
        "",
        "x",
        "\0",
        "../x",
        "9" * 300,
        b"",
        b"\xff",
        [],
        [[]],
        [1, 1, 3],
        {},
        {"a": {"b": 1}},
        msgpack.Timestamp(2**62),
        msgpack.ExtType(5, b""),
    ),
]
WORDS = [
    *(
        b"0",
        b"-1",
        b"1e308",
        b"1e-308",
        b"nan",
        b"inf",
        b"9" * 30,
        b"9" * 5000,
        b"1000000",
        b"0.0",
        b"true",
        b"[]",
        b"{}",
        b'""',
    ),
    *(
        b"[[0, 1], [0, 2]]",
        b'"0s"',
        b'"1ms"',
        b'"99999999d"',
        b'"-1h"',
        b"2026-13-45",
        b"0001-01-01",
        b"9999-12-31T23:59:59-23:59",
        b"1:00:00",
    ),
    *(b"[" * 2000, b'"', b",", b"\n", b"\0", b"\xff\xfe", "²".encode(), "٣".encode()),
]


def damage_bytes(rng, content):
    start = rng.randrange(len(content) + 1)
    stop = start + rng.choice([0, 1, 1, 2, 4, 50, len(content)])
    piece = rng.choice([b"", rng.randbytes(stop - start if stop - start < 5 else 1), b"\xff" * 4])
    return content[:start] + piece + content[stop:]


def damage_text(rng, content):
    lines, tokens = content.splitlines(True), list(re.finditer(rb'"[^"\n]*"|[\w.:-]+', content))
    if not tokens or rng.random() < 0.1:
        return damage_bytes(rng, content)
    if rng.random() < 0.2:
        lines[rng.randrange(len(lines))] = rng.choice([b"", *lines])
        return b"".join(lines)
    old, new = rng.choice(tokens), rng.choice([rng.choice(WORDS)] * 2 + [rng.choice(tokens)[0]])
    return content[: old.start()] + new + content[old.end() :]


def damage_value(rng, value):
    if isinstance(value, bytes) and rng.random() < 0.8:
        return damage_bytes(rng, value)
    if not (isinstance(value, dict | list) and value) or rng.random() < 0.1:
        return rng.choice(VALUES)
    value, key = (
        value.copy(),
        rng.choice(list(value) if isinstance(value, dict) else range(len(value))),
    )
    if rng.random() < 0.15:
        del value[key]
    else:
        value[key] = damage_value(rng, value[key])
    return value


def damaged(rng, content, how):
    for _ in range(rng.choice([1, 1, 2, 3])):
        content = how(rng, content)
    return content


def damaged_map(rng, content):
    if rng.random() < 0.2:
        return damaged(rng, content, damage_bytes)
    return msgpack.packb(damaged(rng, msgpack.unpackb(content), damage_value))


def frames(folder):
    pixels, files = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8), []
    for suffix in ("jpg", "png", "webp", "bmp", "tiff", "gif", "ppm"):
        Image.fromarray(pixels).save(path := folder / f"one.{suffix}")
        files.append(path.read_bytes())
    sound = [records.Frame(id="a", time=1, image=file) for file in files[:2]]
    sound += [
        records.Frame(shape=[12, 16, 3], image=pixels.tobytes()),
        records.Frame(image=files[1], region=[1, 2.5, 8, 8], once=True),
        records.Command(action="reset"),
        records.Adoption(former_name="a", settings={"seed": 1}, chunks=["0"]),
    ]
    decoder = Decoder(Preprocessing(size=8), None)

    def read(rng):
        value = damaged_map(rng, rng.choice(sound).pack())
        text = damaged(rng, to_json(rng.choice(sound).pack()), damage_text)
        value = rng.choice([value, text, damaged(rng, rng.choice(files), damage_bytes)])
        content = decoder.read(Incoming(0, 0, b"cam", value, 0))
        assert not isinstance(content, Sent) or content.frame.pixels.shape == (8, 8, 3)

    return read


def labels_and_predictions(_):
    answer = {"sensor": "s", "time": 5, "confidence": 0.5, "model_version": 0, "drift": 0.1}
    answer |= {"risk": 0.2, "frozen_risk": 0.3, "risk_margin": 0.1, "bundle": "b"}
    place = {"partition": 0, "offset": 1, "message": ""}
    described = Stream(
        StreamSettings(data="sample", scenario=str(ROOT / "producers/scenarios/lens-fouling.toml"))
    ).describe()
    sound = [
        (Topic.LABELS, records.Replay(manifest=described)),
        (Topic.LABELS, records.Label(id="a", truth=1, domain="fog", severity=2, window=100)),
        (Topic.LABELS, records.Label(id="a", truth=0, late=True, stands_for=2.5)),
        (Topic.EVENTS, records.RetireEvent(event="retire", sensor="s", **place)),
        (Topic.LABELS, records.Skip(reason="damaged")),
        (Topic.PREDICTIONS, Prediction(id="a", label=1, frozen_label=2, **answer)),
    ]

    def read(rng):
        join = Join(100)
        for offset, (topic, record) in enumerate(rng.choices(sound, k=6)):
            value = damaged_map(rng, record.pack()) if rng.random() < 0.4 else record.pack()
            text = damaged(rng, to_json(record.pack()), damage_text)
            join.feed(topic, Incoming(0, offset, b"s", text if rng.random() < 0.2 else value, 0))
        saved = TotalsStore.pack(join)
        results_report(summarise([type(join.totals).model_validate_json(saved["totals"])], {}))
        if join.totals.bad_records:
            raise records.BadRecordError("counted")

    return read


def scenario_files(folder):
    home = ROOT / "producers/scenarios"
    sound = [re.sub(rb"(?m)^#.*\n", b"", path.read_bytes()) for path in sorted(home.glob("*.toml"))]
    table = (home / "visibility.csv").read_bytes()
    np.savez(folder / "few.npz", images=np.full((4, 32, 32, 3), 99, np.uint8), labels=range(4))
    settings = StreamSettings(data=str(folder / "few.npz"), scenario=str(folder / "plan.toml"))

    def read(rng):
        plan = rng.choice(sound)
        spare_plan = b"visibility.csv" in plan and rng.random() < 0.5
        (folder / "plan.toml").write_bytes(plan if spare_plan else damaged(rng, plan, damage_text))
        (folder / "visibility.csv").write_bytes(
            damaged(rng, table, damage_text) if spare_plan else table
        )
        stream = Stream(settings)
        stream.describe()
        list(islice(stream.play(max(0, len(stream) - rng.randint(1, 4))), 1))

    return read


def label_tables(folder):
    sound = [
        b'id,sensor,truth,domain,severity\na.jpg,gate,1,fog,2.5\n"b,c",gate,dog,,\n',
        b"Labels\ncamera;from;to;class\ngate;0:00:01;90;cat\ngate;2026-05-01 14:30;2026-05-02;0\n",
    ]

    def read(rng):
        (path := folder / "labels.csv").write_bytes(damaged(rng, rng.choice(sound), damage_text))
        read_label_table(path, None, ["cat", "dog"])

    return read


def snapshot_manifests(folder):
    found = sorted((ROOT / "tests/fixtures").glob("v*/**/manifests"))
    sound = [msgpack.unpackb(path.read_bytes())[0] for path in found]
    newest = {"origin": ("id", 6), "dead_letters": {"cam": {"bad image": 2}}}
    sound.append(SnapshotManifest.unpack(sound[-1]).model_copy(update=newest).pack())
    (store := DirectoryStore(folder)).claim()

    def read(rng):
        body = damaged_map(rng, rng.choice(sound)[32:])
        content = msgpack.packb([hashlib.sha256(body).digest() + body])  # past the checksum
        (folder / "manifests").write_bytes(
            damaged_map(rng, content) if rng.random() < 0.2 else content
        )
        for manifest in map(SnapshotManifest.unpack, store.manifests()):
            list_dead_letters([manifest])
            manifest.with_only(manifest.known_bundles()).pack()
            for name in manifest.chunks():
                store._get_chunk(name)

    return read


READERS = {
    one.__name__: one
    for one in (frames, labels_and_predictions, scenario_files, label_tables, snapshot_manifests)
}


def main(name, seconds, seed):
    def too_slow(*_):
        sys.exit(f"Input {number} takes too long")

    logging.disable()
    signal.signal(signal.SIGPROF, too_slow)
    with tempfile.TemporaryDirectory() as folder:
        read, outcomes = READERS[name](Path(folder)), Counter()
        if sys.platform == "linux":
            used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + SPARE_BYTES,) * 2)
        deadline = time.monotonic() + float(seconds)
        for number in count():
            if number >= 150 and time.monotonic() > deadline:
                break
            signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
            try:
                read(random.Random(f"{seed}/{number}"))
                outcomes["read"] += 1
            except REFUSALS as error:
                if "MemoryError" in "".join(traceback.format_exception(error)):
                    raise
                outcomes["refused"] += 1
            except Exception as error:
                error.add_note(f"That was input {number} of seed {seed}.")
                raise
    print(outcomes["read"], outcomes["refused"])


if __name__ == "__main__":
    main(*sys.argv[1:])
