"""A real sensor's life on real servers: plain JPEGs, and late labels."""

import sys

import numpy as np
from PIL import Image

from harness import ROOT, assert_refused, cli
from stream_tta import Adapter, ModelSettings
from stream_tta.data import open_data

LIVE = {"mode": "live", "batch_size": 8}


def test_a_folder_of_images_is_answered_at_once_and_scored_from_a_csv(pipeline, tmp_path):
    data, folder = open_data("sample"), tmp_path / "shots"
    folder.mkdir()
    names = [f"shot{n}.JPG" for n in range(12)]
    for number, name in enumerate(names):
        Image.fromarray(data.read(number)).resize((640, 480)).save(folder / name, "JPEG")
    noise = np.random.default_rng(0).integers(0, 256, (2200, 2200, 3), np.uint8)
    Image.fromarray(noise).save(folder / "wide.png", compress_level=0)  # 14.5 MB
    (folder / "notes.txt").write_text("not an image")
    for clutter in ("@eaDir/shot0.JPG/SYNOPHOTO_THUMB_M.jpg", "#recycle/old.jpg", "__MACOSX/a.jpg"):
        (folder / clutter).parent.mkdir(parents=True)
        (folder / clutter).write_bytes((folder / names[0]).read_bytes())
    model = Adapter(ModelSettings(bundle="sample", **LIVE), "gate")
    expected = [p for name in [*names, "wide.png"] for p in model.feed(folder / name, name)]

    pipeline.start("evaluator")
    with pipeline.working(bundle="sample", **LIVE) as wait:
        wait(lambda: "Holding" in pipeline.logs())
        camera = [sys.executable, ROOT / "producers/camera.py", folder, "--sensor", "gate"]
        flags = ["--kafka", pipeline.on_kafka["kafka"], "--name", pipeline.name, "--rate", "50"]
        assert pipeline.launch("camera", [*camera, *flags]).wait(60) == 0
        wait(lambda: pipeline.status()["answered"] == 13)
    ours = [(p["id"], p["label"], p["confidence"]) for p in pipeline.read("predictions")]
    assert ours == [(p.id, p.label, p.confidence) for p in expected]
    assert pipeline.status()["error"] is None

    right, wrong = (model.classes[(expected[0].label + step) % 10] for step in (0, 1))
    table, places = tmp_path / "labels.csv", pipeline.on_kafka | {"sensor": "gate"}
    table.write_text(f"id;label\nshot0.JPG;{wrong}\nshot1.JPG;{expected[1].label}\nshot2.JPG;x\n")
    assert_refused(cli("labels", table, bundle="sample", **places), "line 4")
    table.write_text(table.read_text().replace("shot2.JPG;x", f"shot0.JPG;{right}"))
    assert cli("labels", table, bundle="sample", **places).returncode == 0
    status = pipeline.wait(lambda: (s := pipeline.status())["corrected_labels"] and s)
    assert (status["frames"], status["error"], status["repeated_labels"]) == (2, 0, 0)
