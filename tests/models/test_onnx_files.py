"""Models that exist only as ONNX files."""

import numpy as np
import onnx
import onnxruntime
import pytest
import timm
import torch
from onnx import TensorProto, helper, numpy_helper
from torchvision.models import VisionTransformer

import own_networks
from adapting import CLEAN, TRUTHS, adapter, corrupted, error, feed
from stream_tta import PrepareSettings, UsageError, prepare
from stream_tta.models import onnx_network
from stream_tta.models.bundle import load_bundle
from stream_tta.models.classifier import Classifier, to_images
from stream_tta.models.manifest import IMAGENET_MEAN, IMAGENET_STD, Preprocessing, read_manifest
from stream_tta.models.onnx_engine import exporting_quietly
from stream_tta.models.specs import find_architecture
from stream_tta.models.structure import find_blocks

pytestmark = pytest.mark.usefixtures("brief_starts")


def exported(network, path, *, any_number=False):
    free = ({0: "images"},) if any_number else None
    with exporting_quietly():
        images = torch.rand(1 + any_number, 3, 32, 32)
        torch.onnx.export(network.eval(), (images,), path, verbose=False, dynamic_shapes=free)
    return path


def in_onnx_runtime(path, images):
    session = onnxruntime.InferenceSession(path)
    name = session.get_inputs()[0].name
    return np.vstack([session.run(None, {name: one[None].numpy().copy()})[0] for one in images])


def tokens_first():
    network = VisionTransformer(32, 8, 2, 2, 8, 8, num_classes=10)
    torch.nn.init.normal_(network.heads.head.weight)
    return network


def convnext():
    return timm.models.ConvNeXt(depths=(1,) * 4, dims=(8,) * 4, conv_mlp=True, ls_init_value=1)


def swin():
    return timm.models.SwinTransformer(32, embed_dim=8, depths=(2,), num_heads=(2,), window_size=4)


LONG = pytest.mark.full


@pytest.mark.parametrize(
    ("make", "any_number", "blocks"),
    [
        (lambda: own_networks.transformer(2), False, 2),
        pytest.param(lambda: own_networks.transformer(2), True, 2, marks=LONG),
        pytest.param(tokens_first, False, 2, marks=LONG),
        pytest.param(convnext, False, 4, marks=LONG),
        pytest.param(convnext, True, 4, marks=LONG),
        pytest.param(swin, False, 2, marks=LONG),
        pytest.param(own_networks.mobile, True, None, marks=LONG),
    ],
)
def test_an_export_is_built_again_and_answers_any_number_of_images_alike(
    make, any_number, blocks, tmp_path
):
    path = exported(make(), tmp_path / "a.onnx", any_number=any_number)
    architecture = find_architecture(f"onnx:{path}")
    network = find_architecture("onnx:gone", architecture.config).build(0)
    network.load_state_dict(architecture.published().network.state_dict())
    model, images = Classifier(network, Preprocessing(size=32)), to_images(CLEAN[:5], "cpu")
    np.testing.assert_allclose(model(images), in_onnx_runtime(path, images), atol=1e-4)
    assert blocks in (None, len(find_blocks(model)))


@pytest.fixture(scope="module")
def folded(tmp_path_factory):
    """The sample's network, as a bundle whose file is gone, and that file's answers."""
    folder = tmp_path_factory.mktemp("onnx")
    path = exported(own_networks.plain(), folder / "a.onnx")
    assert "BatchNormalization" not in {node.op_type for node in onnx.load(path).graph.node}
    with pytest.raises(UsageError, match=r"lost its BatchNorm.*Give --source"):
        prepare(PrepareSettings(model=f"onnx:{path}", out=folder / "bundle"))
    np.savez(source := folder / "source.npz", images=CLEAN[300:600], labels=TRUTHS[300:600])
    given = {"mean": IMAGENET_MEAN, "std": IMAGENET_STD, "source": str(source), "quick": True}
    bundle = prepare(PrepareSettings(model=f"onnx:{path}", **given, out=folder / "bundle"))
    model = load_bundle(str(bundle), torch.device("cpu")).model
    wanted = in_onnx_runtime(path, model.normalise(to_images(CLEAN[:5], "cpu")))
    for file in folder.glob("a.onnx*"):
        file.unlink()
    return str(bundle), wanted


def test_the_bundle_stands_alone_and_its_frozen_model_is_the_files(folded):
    bundle = load_bundle(folded[0], torch.device("cpu"))
    np.testing.assert_allclose(bundle.model(to_images(CLEAN[:5], "cpu")), folded[1], atol=1e-3)
    assert (bundle.manifest.version, bundle.manifest.preprocessing.size) == (3, 32)


@pytest.mark.parametrize(
    ("method", "mode"), [("bn", "live"), ("tent", "batch"), ("dplot", "batch")]
)
def test_it_gets_its_batch_norm_back_and_adapts(folded, method, mode):
    frames, given = corrupted(CLEAN[:200], "motion_blur"), {"method": method, "mode": mode}
    ours, original = (
        feed(adapter(bundle=bundle, batch_size=100, **given), frames)
        for bundle in (folded[0], "sample")
    )
    frozen = error(ours, TRUTHS[:200], "frozen_label")
    gain, originals = (frozen - error(own, TRUTHS[:200]) for own in (ours, original))
    assert gain > 0.7 * originals > 5


def written(path, shape=(1, 3, 8, 8), before=(), after=(), rank=2, **metadata):
    """A linear model of the mean colour. The other nodes go from x to a, and from b to y."""
    weights = numpy_helper.from_array(np.float32([[1, -2, 3], [-1, 2, 1]]), "w")
    nodes = [
        *(before or [helper.make_node("Identity", ["x"], ["a"])]),
        helper.make_node("GlobalAveragePool", ["a"], ["pooled"]),
        helper.make_node("Flatten", ["pooled"], ["flat"]),
        helper.make_node("Gemm", ["flat", "w"], ["b"], transB=1),
        *(after or [helper.make_node("Softmax", ["b"], ["y"])]),
    ]
    ends = [("x", shape), ("y", [None] * rank)]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, own) for name, own in ends)
    graph = helper.make_graph(nodes, "model", [x], [y], [weights])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return {"model": f"onnx:{path}", "out": path.parent / "bundle"}


@pytest.mark.parametrize("names", ["{0: 'free', 1: 'busy'}", '["free", "busy"]'])
def test_size_and_classes_come_from_the_file(names, tmp_path, caplog):
    given = written(tmp_path / "a.onnx", (4, 3, 8, 12), names=names, author="Ultralytics")
    manifest = read_manifest(prepare(PrepareSettings(**given)))
    assert (manifest.classes, manifest.preprocessing.size) == (["free", "busy"], (12, 8))
    assert "--mean" not in caplog.text


def test_channels_may_come_last_and_the_size_be_open(tmp_path, caplog):
    first = [helper.make_node("Transpose", ["x"], ["a"], perm=[0, 3, 1, 2])]
    given = written(tmp_path / "a.onnx", ("n", "h", "w", 3), first)
    with pytest.raises(UsageError, match=r"any size\. Give --input-size"):
        prepare(PrepareSettings(**given))
    bundle = prepare(PrepareSettings(**given, input_size="12x8"))
    assert "With no --mean and --std" in caplog.text
    (answer,) = feed(adapter(bundle=str(bundle), method="source"), np.uint8([[[[255, 0, 0]]]]))
    assert answer.confidence == pytest.approx(1 / (1 + np.exp(-2)), abs=1e-4)


@pytest.mark.parametrize(
    ("how", "given", "message"),
    [
        ({}, {"input_size": 16}, "takes only 8x8"),
        ({}, {"weights": "a.pt"}, "has its weights in it"),
        ({"shape": (1, 8)}, {}, "does not take one batch of images"),
        ({"after": [helper.make_node("Relu", ["x"], ["y"])], "rank": 4}, {}, "segmenter"),
        ({"before": [helper.make_node("DequantizeLinear", ["x", "w"], ["a"])]}, {}, "quantised"),
        ({"before": [helper.make_node("Own", ["x"], ["a"], domain="firm")]}, {}, "Own"),
    ],
)
def test_what_cannot_be_adapted_is_named(how, given, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        prepare(PrepareSettings(**written(tmp_path / "a.onnx", **how), **given))


@pytest.mark.parametrize("content", [None, b"", b"not a model"])
def test_a_file_that_is_no_model_is_named(content, tmp_path):
    if content is not None:
        (tmp_path / "a.onnx").write_bytes(content)
    with pytest.raises(UsageError, match="Give an ONNX file"):
        find_architecture(f"onnx:{tmp_path / 'a.onnx'}")


def test_an_operator_that_answers_otherwise_is_refused_by_name(tmp_path, monkeypatch):
    given = written(tmp_path / "a.onnx", before=[helper.make_node("Tanh", ["x"], ["a"])])
    wrong = {"Tanh": torch.nn.Softsign()}
    monkeypatch.setattr(onnx_network, "_plainer", lambda node, _: wrong.get(node.op_type))
    with pytest.raises(UsageError, match="its operator Tanh answers otherwise"):
        prepare(PrepareSettings(**given))
