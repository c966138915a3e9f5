"""The paper's seven architectures, built offline with random weights."""

import io
import subprocess
import sys

import numpy as np
import pytest
import torch
import torchvision

from stream_tta import Adapter, ModelSettings, PrepareSettings, UsageError, prepare
from stream_tta.models import robustbench
from stream_tta.models.bundle import load_bundle
from stream_tta.models.manifest import read_manifest

BLOCKS = dict(zip(robustbench.MODELS, (12, 18, 8, 9, 18, 16, 16), strict=True))

SMALLEST = "cifar10/Hendrycks2020AugMix_WRN"


def network_of(name):
    torch.manual_seed(0)
    if name == "imagenet/Standard_R50":  # the zoo would download it
        return torchvision.models.resnet50()
    return robustbench.zoo_entry(name)["model"]()


def saved(content, **options):
    torch.save(content, file := io.BytesIO(), **options)
    return file.getvalue()


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[] if n == SMALLEST else pytest.mark.full) for n in BLOCKS]
)
def test_each_is_prepared_and_adapts(name, tmp_path, full):
    """With --full, on 32 source images. Without, the blocks are found but nothing is learned."""
    network, side = network_of(name).eval(), 224 if name.startswith("imagenet") else 32
    torch.save(network.state_dict(), tmp_path / "weights.pt")
    images = np.random.default_rng(0).integers(0, 256, (32, side, side, 3), np.uint8)
    np.savez(tmp_path / "source.npz", images=images, labels=np.arange(32) % 8)
    source = {"source": str(tmp_path / "source.npz"), "batch_size": 16, "window": 16}
    source |= {"warmup_samples": 32, "rechecks": 0}
    given = {
        "model": f"robustbench:{name}",
        "weights": tmp_path / "weights.pt",
        "out": tmp_path / "b",
    }
    folder = str(prepare(PrepareSettings(**given, **(source if full else {}))))

    bundle = load_bundle(folder, torch.device("cpu"))
    assert len(bundle.manifest.blocks) == BLOCKS[name]
    assert all((block.score is not None) == full for block in bundle.manifest.blocks)
    assert not bundle.manifest.preparation["as_published"]
    x = torch.rand(1, 3, side, side)
    with torch.no_grad():
        theirs = network(bundle.model.normalise(x) if name.endswith("R50") else x)
    torch.testing.assert_close(bundle.model(x), theirs, rtol=1e-3, atol=1e-3 * theirs.abs().max())

    size = 8 if full else 1
    adapter = Adapter(ModelSettings(bundle=folder, mode="batch", batch_size=size, frozen=full))
    answers = [answer for image in images[: 2 * size] for answer in adapter.feed(image)]
    assert [(a.model_version, a.rollbacks) for a in answers] == [(0, 0)] * size + [(1, 0)] * size


def test_weights_are_downloaded_whole_or_not_at_all(web, tmp_path, monkeypatch):
    monkeypatch.setattr(robustbench, "WEIGHTS_URL", web.url + "{}")
    file, cache = robustbench.zoo_entry(SMALLEST)["gdrive_id"], tmp_path / "cache"
    weights = network_of(SMALLEST).state_dict()
    published = {f"module.{k}": v for k, v in weights.items() if k not in ("mu", "sigma")}
    settings = PrepareSettings(model=f"robustbench:{SMALLEST}", cache=cache, out=tmp_path / "b")
    good = saved({"last": {"state_dict": published}})
    web.files[file] = b"<html>Quota exceeded"
    with pytest.raises(UsageError, match="Nothing was kept"):
        prepare(settings)
    assert not [path for path in cache.rglob("[!.]*") if path.is_file()]
    web.files[file] = good
    assert read_manifest(prepare(settings)).preparation["as_published"]

    by_hand = cache / "models/cifar10/corruptions/Hendrycks2020AugMix_WRN.pt"
    assert by_hand.read_bytes() == good
    by_hand.write_bytes(saved(published, _use_new_zipfile_serialization=False))
    with pytest.raises(UsageError, match="--trust-pickle"):
        prepare(settings)
    prepare(settings.model_copy(update={"trust_pickle": True, "overwrite": True}))
    assert len(web.asked) == 2


def test_a_missing_package_or_a_wrong_name_says_what_to_type(monkeypatch):
    with pytest.raises(UsageError, match="Did you mean 'cifar10/Standard'"):
        robustbench.robustbench_architecture("cifar-10/Standard")
    monkeypatch.setitem(sys.modules, "robustbench.model_zoo", None)
    with pytest.raises(UsageError, match="pip install --no-deps robustbench"):
        robustbench.robustbench_architecture(SMALLEST)


@pytest.mark.full
def test_the_package_itself_still_cannot_be_imported():
    """When it can, zoo_entry need not go round it."""
    result = subprocess.run([sys.executable, "-c", "import robustbench"], capture_output=True)
    if result.returncode == 0:
        pytest.xfail("robustbench imports here")
    assert b"ModuleNotFoundError" in result.stderr
