import re
import subprocess
import sys

import yaml

from harness import PROGRAMS, ROOT
from stream_tta import EvaluateSettings, ProduceSettings, WorkerSettings
from stream_tta.models.robustbench import INSTALL

SERVICES = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]


def test_servers_are_checked_and_published_on_loopback_alone():
    published = {name: service["ports"] for name, service in SERVICES.items() if "ports" in service}
    assert published.pop("dashboard") == ["127.0.0.1:8050:8050"]
    assert published == {"kafka": ["127.0.0.1:9092:9092"], "redis": ["127.0.0.1:6379:6379"]}
    assert all("healthcheck" in SERVICES[name] for name in published)


def test_servers_are_restarted_and_metrics_reach_the_other_containers():
    assert {SERVICES[name]["restart"] for name in ("kafka", "redis")} == {"unless-stopped"}
    assert {SERVICES[role]["environment"]["STREAM_TTA_HOST"] for role in PROGRAMS} == {"0.0.0.0"}


def test_the_roles_are_the_tested_programs():
    for role, program in PROGRAMS.items():
        assert SERVICES[role]["command"] == ["python", program]


def test_every_setting_reaches_the_roles_but_those_that_wire_them_up():
    kinds = (ProduceSettings, WorkerSettings, EvaluateSettings)
    known = {name.rstrip("_") for kind in kinds for name in kind.model_fields}
    wiring = {name for name in known if re.match("security_|sasl_|ssl_|allowed_hosts", name)}
    for role in (*PROGRAMS, "gpu-worker"):
        passed = {v.removeprefix("STREAM_TTA_").lower() for v in SERVICES[role]["environment"]}
        assert passed == known - wiring


def test_no_health_check_needs_a_recent_engine():
    assert not any("start_interval" in one.get("healthcheck", {}) for one in SERVICES.values())


def test_the_image_has_a_compiler_and_all_that_robustbench_needs():
    recipe = (ROOT / "Dockerfile").read_text()
    listing = re.search(r'RUN python -c "(.*)" >', recipe)[1]
    listed = subprocess.check_output([sys.executable, "-c", listing], cwd=ROOT, text=True).split()
    extras, zoo = INSTALL.split(" && pip install ")
    assert set(extras.split()[2:]) < set(listed)
    assert zoo in recipe
    assert re.search(r"apt-get install .* g\+\+", recipe)


def test_every_broker_has_the_same_version():
    version = re.search("<kafka.version>(.*)<", (ROOT / "scripts/kafka.pom.xml").read_text())[1]
    assert SERVICES["kafka"]["image"] == f"apache/kafka:{version}"
    assert f"apache/kafka:{version}" in (ROOT / "tests/support/containers.py").read_text()
