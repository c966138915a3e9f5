"""Quick, stopped and extended preparations, and the trial that settles the rates."""

import logging

import numpy as np
import pytest
import torch
from PIL import Image

import own_networks
from adapting import CLEAN, TRUTHS, adapter, corrupted, error, feed
from harness import read_csv
from stream_tta import Adapter, PrepareSettings, RunSettings, UsageError, prepare, run
from stream_tta.adaptation.live.faults import KnownFaults
from stream_tta.adaptation.live.tracking import Tracker
from stream_tta.commands.snapshots import ExportSettings, export
from stream_tta.methods.dplot import Dplot, DplotSettings
from stream_tta.models.bundle import load_bundle
from stream_tta.models.manifest import Learning, Preprocessing, read_manifest
from stream_tta.preparation import clean_accuracy, fault_trial, journal, rates, stages
from stream_tta.preparation.stages import QUICK_TRIAL_STEPS

pytestmark = pytest.mark.usefixtures("brief_starts")


@pytest.fixture
def given(tmp_path):
    np.savez(source := tmp_path / "source.npz", images=CLEAN[:30], labels=TRUTHS[:30])
    return {"model": "sample", "source": str(source), "warmup_samples": 30, "batch_size": 10}


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_stopped_preparation_goes_on_to_the_same_bundle(given, tmp_path, monkeypatch, caplog):
    def note(stage, done, total):
        seen.append(stage)
        if (stage, done) == stop:
            raise KeyboardInterrupt

    caplog.set_level(logging.INFO)
    monkeypatch.setattr(journal, "LEAST_SECONDS", 0)
    whole = files(prepare(PrepareSettings(**given, out=tmp_path / "whole")))
    assert "--quick is enough" in caplog.text
    settings = PrepareSettings(**given, out=tmp_path / "parted")
    for stop in (("Selecting blocks", 12), ("Weighing parameters for eata", 1)):  # noqa: B007
        seen = []
        with pytest.raises(KeyboardInterrupt):
            prepare(settings, note)
    assert "Checking clean accuracy" not in seen
    seen, stop = [], None
    assert files(prepare(settings, note)) == whole
    assert not {"Selecting blocks", "Warming up"} & set(seen)


def test_a_method_is_added_and_the_sensors_go_on(given, tmp_path):
    folder, seen = prepare(PrepareSettings(**given, quick=True, out=tmp_path / "b")), set()
    before, model = files(folder), adapter(bundle=str(folder))
    model.save(tmp_path)
    with pytest.raises(UsageError, match="--add-to"):
        adapter(bundle=str(folder), method="eata")
    prepare(PrepareSettings(add_to=str(folder), methods="eata"), lambda s, *_: seen.add(s))
    assert seen == {"Weighing parameters for eata"}
    assert files(folder)["prepared.safetensors"] == before["prepared.safetensors"]
    assert feed(adapter(bundle=str(folder), method="eata"), CLEAN[:1])[0].state == "adapting"
    adapter(bundle=str(folder)).restore(tmp_path)
    assert (
        files(prepare(PrepareSettings(**given, quick=True, out=folder, overwrite=True))) == before
    )
    with pytest.raises(UsageError, match="keeps the bundle's own --mean"):
        PrepareSettings(add_to=str(folder), methods="eata", mean=0.5)
    np.savez(given["source"], images=CLEAN[30:60], labels=TRUTHS[30:60])
    with pytest.raises(UsageError, match=r"is not what .* was prepared on\. Give --source"):
        prepare(PrepareSettings(add_to=str(folder), methods="eata"))


@pytest.mark.parametrize("form", ["folder", "npz"])
def test_source_images_need_no_labels(form, tmp_path):
    (source := tmp_path / "photos").mkdir()
    for number, image in enumerate(CLEAN[:30]):
        Image.fromarray(image).save(source / f"{number}.png")
    if form == "npz":
        np.savez(source := tmp_path / "photos.npz", images=CLEAN[:30])
    given = {"model": "sample", "source": str(source), "quick": True, "out": tmp_path / "b"}
    preparation = read_manifest(prepare(PrepareSettings(**given))).preparation
    assert (preparation["source_images"], preparation["clean_accuracy"]) == (30, None)


@pytest.mark.parametrize(
    ("model", "lowered"), [("python:own_networks:plain", True), ("sample", False)]
)
def test_a_rate_that_does_harm_is_lowered_but_for_the_papers_networks(
    model, lowered, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(stages, "QUICK_TRIAL_STEPS", QUICK_TRIAL_STEPS)
    monkeypatch.setattr(Dplot, "settings", DplotSettings(entropy_rate=0.3, consistency_rate=0.03))
    np.savez(source := tmp_path / "source.npz", images=CLEAN[:200], labels=TRUTHS[:200])
    settings = PrepareSettings(model=model, source=str(source), quick=True, out=tmp_path / "b")
    manifest = read_manifest(prepare(settings))
    trial = manifest.preparation["trial"]
    assert (manifest.learning != Learning()) == lowered == ("did harm" in caplog.text)
    assert (trial["error"] < trial["frozen_error"]) == lowered


@pytest.mark.parametrize("frozen_knows", [True, False])
def test_the_frozen_model_keeps_a_share_only_if_the_two_are_better_together(
    frozen_knows, tmp_path, monkeypatch
):
    """The adapted model is unsure of everything. The frozen one sees well, or sees noise."""
    monkeypatch.setattr(stages, "QUICK_TRIAL_STEPS", 2)
    monkeypatch.setattr(Dplot, "step", lambda _, images: torch.zeros(len(images), 10))
    monkeypatch.setattr(rates, "corrupt", lambda pixels, *_: pixels * frozen_knows)
    np.savez(source := tmp_path / "source.npz", images=CLEAN[:64], labels=TRUTHS[:64])
    settings = PrepareSettings(model="sample", source=str(source), quick=True, out=tmp_path / "b")
    manifest = read_manifest(folder := prepare(settings))
    assert manifest.least_frozen_weight == (0, 0.5)[frozen_knows]
    noisy = feed(adapter(bundle=str(folder), method="bn"), corrupted(CLEAN[:70], "impulse_noise"))
    assert noisy[-1].frozen_weight == pytest.approx(manifest.least_frozen_weight, abs=0.2)


@pytest.mark.parametrize(("accuracy", "share"), [(90.0, 0.5), (100.0, 0)])
def test_a_frozen_model_that_loses_on_its_training_images_keeps_no_share(
    accuracy, share, tmp_path, monkeypatch
):
    """The frozen model sees every fourth frame. The adapted one knows all the others."""
    truths, fourth = [], np.arange(rates.BATCH_SIZE) % 4 == 0

    def damaged(source, batch, *_):
        truths.append(source.labels[batch])
        return source.pixels(batch) * fourth[:, None, None, None]

    def step(*_):
        sureness = torch.where(torch.from_numpy(fourth), -0.01, 50.0)
        return torch.eye(10)[truths.pop(0)] * sureness[:, None]

    monkeypatch.setattr(stages, "QUICK_TRIAL_STEPS", 2)
    monkeypatch.setattr(rates, "_damaged", damaged)
    monkeypatch.setattr(Dplot, "step", step)
    monkeypatch.setattr(clean_accuracy, "check_accuracy", lambda *_: accuracy)
    np.savez(source := tmp_path / "source.npz", images=CLEAN[:64], labels=TRUTHS[:64])
    settings = PrepareSettings(model="sample", source=str(source), quick=True, out=tmp_path / "b")
    assert read_manifest(prepare(settings)).least_frozen_weight == share


def test_a_backbone_is_given_a_head_that_survives_an_export(tmp_path):
    np.savez(source := tmp_path / "source.npz", images=CLEAN[:200], labels=TRUTHS[:200])
    given = {"model": "python:own_networks:headless", "source": str(source), "quick": True}
    model = adapter(bundle=str(prepare(PrepareSettings(**given, out=tmp_path / "b"))), method="bn")
    assert error(feed(model, CLEAN[200:260]), TRUTHS[200:260], "frozen_label") < 25
    model.save(tmp_path)
    export(ExportSettings(run=tmp_path))
    assert torch.load(tmp_path / "export/cam.live.pt")["fitted_head.weight"].shape == (10, 64)


@pytest.mark.parametrize("method", ["dplot", "cotta", "adacontrast"])
def test_a_grey_oblong_model_gets_all_of_an_oblong_image(method, tmp_path, monkeypatch):
    wide = np.concatenate([CLEAN[:2], CLEAN[2:4, :, :16]], 2)
    np.savez(data := tmp_path / "wide.npz", images=wide, labels=TRUTHS[:2])
    given = {"model": "python:own_networks:grey_strip", "input_size": "48x32", "mean": "0.5"}
    bundle = prepare(PrepareSettings(**given, out=tmp_path / "b"))
    inputs = read_manifest(bundle).preprocessing
    assert inputs == Preprocessing(size=(48, 32), mean=(0.5,) * 3, colours="grey")
    assert np.array_equal(inputs.fit(np.pad(wide[0], ((9, 9), (0, 0), (0, 0)))), wide[0])
    assert {p.state for p in feed(adapter(bundle=str(bundle)), wide)} == {"adapting"}
    monkeypatch.setattr("stream_tta.methods.augmentation.VIEWS", 1)
    results = run(RunSettings(bundle=str(bundle), data=str(data), method=method, out=tmp_path))
    assert (results["manifest"]["size"], len(read_csv(tmp_path))) == ([48, 32], 30)
    assert results["sensors"][0]["state"] == "adapting"


def test_batch_mode_says_once_that_a_model_has_collapsed_and_never_of_a_sound_one(caplog):
    for scale, alarms in ((1, 0), (3000, 1)):
        given = {"mode": "batch", "batch_size": 24, "learning_rate_scale": scale}
        answers = feed(Adapter.from_model(own_networks.plain(), **given), CLEAN[:264])
        assert caplog.text.count("HAS COLLAPSED") == alarms
        assert (answers[-1].health is not None) == (error(answers, TRUTHS[:264]) > 50) == alarms


def test_prepare_finds_out_that_a_tracker_which_is_wrong_and_sure_is_not_to_be_trusted(
    tmp_path, monkeypatch
):
    def bias():
        folder = prepare(
            PrepareSettings(**given, quick=True, out=tmp_path / "bundle", overwrite=True)
        )
        (tried,) = read_manifest(folder).preparation["faults"]
        known = KnownFaults.read(load_bundle(str(folder), torch.device("cpu")).prepared)
        return tried["error"] < tried["frozen_error"], np.sign(known.biases[0])

    def lock_in(_, statistics, *__):
        """One channel of the last layer outweighs all others, whatever the image."""
        locked = statistics.copy()
        locked[:, 0, -1] -= 1000
        return locked

    np.savez(source := tmp_path / "source.npz", images=CLEAN[:400], labels=TRUTHS[:400])
    given = {"model": "sample", "source": str(source)}
    monkeypatch.setattr(fault_trial, "FAMILIES", {"haze": ("smudges", 5)})
    monkeypatch.setattr(fault_trial, "FRAMES", 80)
    assert bias() == (True, 1)
    monkeypatch.setattr(fault_trial, "FAMILIES", {"dirt": ("spatter", 4)})
    monkeypatch.setattr(Tracker, "follow", lock_in)
    assert bias() == (False, -1)
