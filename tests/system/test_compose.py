import re

import yaml

from harness import PROGRAMS, ROOT
from stream_tta import ProduceSettings, WorkerSettings

SERVICES = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]


def test_servers_are_checked_and_published_on_loopback_alone():
    published = {name: service["ports"] for name, service in SERVICES.items() if "ports" in service}
    assert published.pop("dashboard") == ["127.0.0.1:8050:8050"]
    assert published == {"kafka": ["127.0.0.1:9092:9092"], "redis": ["127.0.0.1:6379:6379"]}
    assert all("healthcheck" in SERVICES[name] for name in published)


def test_the_roles_are_the_tested_programs_with_real_settings():
    known = ProduceSettings.model_fields.keys() | WorkerSettings.model_fields.keys()
    for role, program in PROGRAMS.items():
        assert SERVICES[role]["command"] == ["python", program]
        assert {
            v.removeprefix("STREAM_TTA_").lower() for v in SERVICES[role]["environment"]
        } <= known


def test_every_broker_has_the_same_version():
    version = re.search("<kafka.version>(.*)<", (ROOT / "scripts/kafka.pom.xml").read_text())[1]
    assert SERVICES["kafka"]["image"] == f"apache/kafka:{version}"
    assert f"apache/kafka:{version}" in (ROOT / "tests/support/containers.py").read_text()
