"""The Kustomize base fits Kubernetes' schemas and our own commands. No cluster runs it."""

import kubernetes_validate
import pytest
import yaml

from harness import ROOT
from stream_tta import EvaluateSettings, WorkerSettings
from stream_tta.commands.dashboard import DashboardSettings
from stream_tta.worker import loop

BASE = ROOT / "deploy/kubernetes"
FILES = yaml.safe_load((BASE / "kustomization.yaml").read_text())["resources"]
OBJECTS = [one for name in FILES for one in yaml.safe_load_all((BASE / name).read_text())]
PODS = {
    one["spec"]["template"]["spec"]["containers"][0]["name"]: one["spec"]["template"]["spec"]
    for one in OBJECTS
    if one["kind"] == "Deployment"
}
SETTINGS = {"worker": WorkerSettings, "evaluate": EvaluateSettings, "dashboard": DashboardSettings}


def test_every_file_is_listed_and_fits_its_schema():
    assert {path.name for path in BASE.iterdir()} == {"kustomization.yaml", *FILES}
    for one in OBJECTS:
        kubernetes_validate.validate(one, "1.32", strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(OBJECTS[-1] | {"sepc": {}}, "1.32", strict=True)


@pytest.mark.parametrize("role", ["worker", "evaluator", "dashboard"])
def test_each_role_takes_its_settings_and_is_probed_where_it_listens(role, monkeypatch):
    for one in OBJECTS:
        for name, value in (one.get("data") or one.get("stringData", {})).items():
            known = (kind.model_fields for kind in SETTINGS.values())
            assert any(name.removeprefix("STREAM_TTA_").lower() in fields for fields in known)
            monkeypatch.setenv(name, value)
    (container,) = PODS[role]["containers"]
    _, command, *words = container["command"]
    flags = {flag[2:].replace("-", "_"): v for flag, v in zip(words[::2], words[1::2], strict=True)}
    settings = SETTINGS[command](**flags)
    if role == "dashboard":
        address = f"http://{settings.host}:{settings.port}/"
        assert address in container["readinessProbe"]["exec"]["command"][-1]
    else:
        assert container["ports"] == [{"name": "metrics", "containerPort": settings.metrics_port}]
    assert "memory" in container["resources"]["limits"]


def test_the_worker_has_a_gpu_and_time_for_its_last_snapshot():
    assert PODS["worker"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] == 1
    assert PODS["worker"]["terminationGracePeriodSeconds"] >= 2 * loop._CLOSE_SECONDS
