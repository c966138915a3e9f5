import atexit
import copy
import gc
import os
import socket
import threading
import uuid
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import hypothesis
import numpy as np
import pytest
import redis
import torch

import processes
import servers
import system_packages
from harness import TINY, Pipeline
from in_memory import MemoryPipeline, MemoryPipelineOnRedis
from stream_tta import corrupt
from stream_tta.adaptation import factory
from stream_tta.adaptation.live.policy import LEARN_AT_ONCE
from stream_tta.data import open_data
from stream_tta.images import fit
from stream_tta.methods.augmentation import Augmentation
from stream_tta.models.bundle import load_bundle
from stream_tta.models.classifier import to_images
from stream_tta.preparation import fault_trial, stages, survey
from stream_tta.transport.topics import ensure_topics
from stream_tta.worker import loop, store_writer
from web import Web

hypothesis.settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=12, database=None
)
hypothesis.settings.load_profile("quick")

# The tests' settings are their own, whatever the developer's shell has. The data's folder is no
# setting, and stays for the processes that share out the tests.
for variable in set(os.environ) - {"STREAM_TTA_TEST_DATA"}:
    if variable.startswith("STREAM_TTA_"):
        del os.environ[variable]

# One thread here and in every child: bit-for-bit comparisons need the same number everywhere,
# and several processes share the cores.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)
# Each child would compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the long tests at full length")


def pytest_collection_finish(session):
    """What has been imported by now is neither garbage, nor worth importing in every child."""
    import torch._dynamo  # noqa: F401  (an optimiser's first step would)

    gc.freeze()
    atexit.register(gc.unfreeze)
    gc.set_threshold(20_000)
    if not session.config.getoption("--full"):
        processes.keep_a_copy()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if {"kafka", "redis_url", "native_servers", "browser", "rtsp"} & set(item.fixturenames):
            item.add_marker(pytest.mark.server)
        if "full" in item.fixturenames:
            item.add_marker(pytest.mark.lengthens)
    items.sort(key=lambda item: not item.get_closest_marker("first"))
    if not config.getoption("--full"):
        items[:] = [item for item in items if not item.get_closest_marker("full")]


@pytest.fixture(scope="session")
def full(request):
    """Whether to run at full length."""
    return request.config.getoption("--full")


@pytest.fixture(scope="module")
def brief_starts(full):
    """Readying another network for ONNX Runtime takes seconds, so only the long checks do."""
    with pytest.MonkeyPatch.context() as patch:
        if not full:
            patch.setenv("STREAM_TTA_ENGINE", "torch")
        yield


@pytest.fixture(scope="session", autouse=True)
def _brief_preparations():
    """The trials are short. Their own tests undo that."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stages, "TRIAL_STEPS", 1)
        patch.setattr(fault_trial, "FAMILIES", dict(list(fault_trial.FAMILIES.items())[:1]))
        patch.setattr(fault_trial, "FRAMES", 40)
        patch.setattr(fault_trial, "FRAMES_A_MIX", 20)
        patch.setattr(fault_trial, "MOST_MIXES", 2)
        patch.setattr(survey, "SCENE_IMAGES", 30)
        patch.setattr(stages, "QUICK_TRIAL_STEPS", 1)
        yield


@pytest.fixture
def policy(monkeypatch):
    """Changes live mode's constants, for the sensors that are made from then on."""
    return lambda **given: monkeypatch.setattr(factory, "POLICY", replace(factory.POLICY, **given))


@pytest.fixture
def eager(policy):
    policy(**vars(LEARN_AT_ONCE))


@pytest.fixture(scope="session")
def cifar10():
    if not (folder := os.environ.get("STREAM_TTA_TEST_DATA")):
        pytest.skip("STREAM_TTA_TEST_DATA is not set")
    return Path(folder) / "cifar10"


@pytest.fixture(scope="session")
def bundle():
    return load_bundle(TINY, torch.device("cpu"))


@pytest.fixture(scope="session")
def bundle64(bundle):
    return replace(bundle, model=copy.deepcopy(bundle.model).double())


@pytest.fixture(scope="session")
def batches():
    data = open_data("sample")
    clean = np.stack([data.read(index) for index in range(32)])
    noisy = corrupt(clean, "gaussian_noise", 3, [(index,) for index in range(32)])
    return to_images(np.stack([fit(image, 8) for image in noisy]), torch.device("cpu")).split(8)


@pytest.fixture
def drawn(monkeypatch):
    """Each view that augmentation A makes, for a transcription to use the same."""
    calls, augment = [], Augmentation.__call__

    def record(how, images, generator):
        calls.append(SimpleNamespace(how=how, of=images, view=augment(how, images, generator)))
        return calls[-1].view

    monkeypatch.setattr(Augmentation, "__call__", record)
    return calls


@pytest.fixture(scope="session")
def free_port():
    given = set()

    def find():
        while True:
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", 0))
                port = probe.getsockname()[1]
            if port not in given:
                given.add(port)
                return port

    return find


@pytest.fixture(scope="session")
def native_servers():
    if missing := system_packages.missing():
        message = f"Missing {', '.join(missing)}: run scripts/system_packages.py"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(message)


@pytest.fixture(scope="module")
def browser():
    if not system_packages.browser():
        message = "Missing Chromium: run scripts/system_packages.py --browser"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(message)
    from browser import chromium

    with chromium() as started:
        yield started


@pytest.fixture
def rtsp(tmp_path, free_port):
    """A camera that the test may kill and start again."""
    if not (python := system_packages.gstreamer_python()):
        message = "Missing GStreamer's RTSP server: run scripts/system_packages.py --browser"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(message)
    port, program = free_port(), Path(__file__).parent / "support/rtsp_camera.py"
    server = servers.Server(tmp_path / "rtsp", port, [python, str(program), str(port)])
    server.url = f"rtsp://viewer:s3cret@127.0.0.1:{port}/hidden-path"
    server.start()
    yield server
    server.stop(kill=True)


def _serve(request, in_docker, natively):
    if system_packages.docker_runs():
        import containers

        with in_docker(containers):
            yield
        return
    request.getfixturevalue("native_servers")
    server = natively()
    server.start()
    yield
    server.stop(kill=True)


@pytest.fixture(scope="session")
def kafka(request, tmp_path_factory, free_port):
    port, folder = free_port(), tmp_path_factory.mktemp("kafka")
    for _ in _serve(
        request,
        lambda containers: containers.kafka(port),
        lambda: servers.kafka_server(folder, port, free_port()),
    ):
        yield f"127.0.0.1:{port}"


@pytest.fixture(scope="session")
def redis_url(request, tmp_path_factory, free_port):
    port, folder = free_port(), tmp_path_factory.mktemp("redis")
    for _ in _serve(
        request,
        lambda containers: containers.redis(port),
        lambda: servers.redis_server(folder, port, "--save", ""),
    ):
        yield f"redis://127.0.0.1:{port}"


@pytest.fixture
def redis_client(redis_url):
    with redis.Redis.from_url(redis_url) as client:
        yield client


@pytest.fixture
def name():
    return f"test-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def pipeline(kafka, redis_url, name, tmp_path):
    with Pipeline(kafka, redis_url, name, tmp_path) as pipeline:
        yield pipeline


@pytest.fixture
def own_redis(native_servers, tmp_path, free_port):
    """A server that the test may kill. It keeps nothing over a restart."""
    server = servers.redis_server(tmp_path / "redis", free_port(), "--save", "")
    server.url = f"redis://127.0.0.1:{server.port}"
    server.start()
    yield server
    server.stop(kill=True)


@pytest.fixture
def own_broker(native_servers, tmp_path, free_port):
    """One that the test may kill."""
    broker = servers.kafka_server(tmp_path / "kafka", free_port(), free_port())
    broker.start()
    yield broker
    broker.stop(kill=True)


@pytest.fixture
def on_own_servers(own_broker, own_redis, name, tmp_path):
    with Pipeline(f"127.0.0.1:{own_broker.port}", own_redis.url, name, tmp_path) as pipeline:
        yield pipeline


@pytest.fixture
def line(kafka, own_redis, name, tmp_path):
    """A pipeline of one partition, so that frame n has offset n."""
    with Pipeline(kafka, own_redis.url, name, tmp_path) as pipeline:
        ensure_topics(pipeline.cluster, 1)
        yield pipeline


@pytest.fixture
def no_pauses(monkeypatch):
    monkeypatch.setattr(loop, "RETRY_SECONDS", 0)
    monkeypatch.setattr(store_writer, "RETRY_SECONDS", 0.01)
    monkeypatch.setattr(store_writer, "GATHER_SECONDS", 0)


@pytest.fixture(params=["folder", pytest.param("redis", marks=pytest.mark.server)])
def memory(request, no_pauses, name, tmp_path):
    """A pipeline on the in-process log, with each kind of store."""
    if request.param == "folder":
        return MemoryPipeline(tmp_path)
    return MemoryPipelineOnRedis(request.getfixturevalue("redis_client"), name)


@pytest.fixture
def web():
    with Web() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
