import hashlib

import numpy as np
import pytest
import torch

from harness import assert_refused, cli
from stream_tta import PrepareSettings, UsageError, prepare
from stream_tta.data import open_clean_data
from stream_tta.models.bundle import load_bundle
from stream_tta.models.manifest import read_manifest
from stream_tta.sample import SAMPLE_BUNDLE

MODEL = {"model": "cifar-resnet8", "weights": SAMPLE_BUNDLE / "source.safetensors"}


@pytest.fixture
def quick(tmp_path):
    data = open_clean_data("sample", training=True)
    images, labels = [data.read(i) for i in range(40)], data.labels.values[:40]
    np.savez(tmp_path / "source.npz", images=images, labels=labels, classes=data.labels.names)
    return MODEL | {
        "source": str(tmp_path / "source.npz"),
        "batch_size": 16,
        "input_size": 8,
        "warmup_samples": 48,
    }


def test_the_command_writes_a_bundle_that_run_finds_by_name(quick, tmp_path):
    result = cli("prepare", cwd=tmp_path, **quick)
    assert result.returncode == 0, result.stderr
    assert "layer2.0" in result.stdout
    bundle = load_bundle(str(tmp_path / "checkpoints/cifar-resnet8"), torch.device("cpu"))
    manifest = bundle.manifest
    assert manifest.classes[:2] == ["t-shirt", "trouser"]
    assert (
        manifest.source_weights_sha256 == hashlib.sha256(MODEL["weights"].read_bytes()).hexdigest()
    )
    assert {0, 1} < {block.score for block in manifest.blocks}
    assert not torch.equal(
        bundle.prepared["dplot.student.conv1.weight"], bundle.model.network.conv1.weight
    )
    result = cli("run", cwd=tmp_path, bundle="cifar-resnet8", data="sample", per_segment=2, out="r")
    assert result.returncode == 0, result.stderr


def test_the_seed_decides_the_bundle(quick, tmp_path):
    def fingerprint(seed):
        out = prepare(PrepareSettings(**quick, seed=seed, out=tmp_path / "b", overwrite=True))
        return read_manifest(out).fingerprint

    assert fingerprint(1) == fingerprint(1) != fingerprint(2)


def test_with_no_source_the_shallow_blocks_are_selected(tmp_path):
    out = prepare(PrepareSettings(**MODEL, out=tmp_path / "b", mean="0.5, 0.5, 0.4"))
    bundle = load_bundle(str(out), torch.device("cpu"))
    assert (bundle.manifest.selected_blocks, bundle.prepared) == (("layer1.0",), {})
    assert bundle.model.mean.flatten().tolist() == pytest.approx([0.5, 0.5, 0.4])


def test_an_interrupted_prepare_keeps_the_old_bundle_and_leaves_nothing(quick, tmp_path):
    out = prepare(PrepareSettings(**MODEL, out=tmp_path / "b"))
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def interrupt(stage, done, total):
        if stage == "Warming up":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        prepare(PrepareSettings(**quick, out=out, overwrite=True), interrupt)
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before


def test_files_that_are_not_a_bundles_are_never_replaced(tmp_path):
    (tmp_path / "manifest.json").write_text('{"name": "my web app"}')
    with pytest.raises(UsageError, match="another folder"):
        prepare(PrepareSettings(**MODEL, out=tmp_path))


def test_labels_outside_the_models_classes_leave_no_output(tmp_path):
    np.savez(tmp_path / "s.npz", images=np.zeros((2, 32, 32), np.uint8), labels=[0, 10])
    result = cli("prepare", cwd=tmp_path, **MODEL, source="s.npz")
    assert_refused(result, "label 10", "0 to 9")
    assert [path.name for path in tmp_path.iterdir()] == ["s.npz"]


@pytest.mark.parametrize("change", [{"input_size": 40}, {"blocks": "2"}, {"flip": False}])
def test_another_bundle_is_replaced_only_when_that_is_asked_for(change, tmp_path):
    def write(**settings):
        prepare(PrepareSettings(model="sample", out=tmp_path, **settings))
        return {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    first = write()
    assert write() == first
    with pytest.raises(UsageError, match="--overwrite"):
        write(**change)
    assert read_manifest(tmp_path).model_dump_json(indent=2).encode() in first["manifest.json"]
    assert write(**change, overwrite=True) != first
