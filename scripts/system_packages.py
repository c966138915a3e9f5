"""Make sure of redis-server, Java 17 and Maven: install what is missing, or say how to.

    python scripts/system_packages.py [--unless-docker] [--browser]

With --unless-docker, a running Docker engine will do where nothing can be installed.
With --browser, what only the tests need is installed too, where it can be: Chromium,
GStreamer's RTSP server, kcat and promtool. Their tests are skipped without them.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

_UNPACKED = Path(__file__).resolve().parent.parent / ".services/prometheus"
_NAMES = ("redis-server", "Java 17", "Maven", "Chromium", "GStreamer's RTSP server", "kcat")
_INSTALLERS = {
    "apt-get": (
        "apt-get install -y --no-install-recommends",
        *("redis-server", "default-jre-headless", "maven", "chromium"),
        "python3-gi gir1.2-gst-rtsp-server-1.0 gstreamer1.0-plugins-good",
        "kcat",
    ),
    "dnf": (
        "dnf install -y",
        *("redis", "java-latest-openjdk-headless", "maven", "chromium"),
        "python3-gobject gstreamer1-rtsp-server gstreamer1-plugins-good",
        "kcat",
    ),
    "brew": (
        "brew install",
        "redis",
        "openjdk",
        "maven",
        "google-chrome",
        "gstreamer pygobject3",
        "kcat",
    ),
}


def succeeds(*command: str) -> bool:
    try:
        return subprocess.run(command, capture_output=True, timeout=20).returncode == 0
    except (OSError, subprocess.TimeoutExpired):
        return False


def docker_runs() -> bool:
    return succeeds("docker", "info")


def _java_version() -> int:
    if shutil.which("java") is None:
        return 0
    banner = subprocess.run(["java", "-version"], capture_output=True, text=True).stderr
    match = re.search(r'version "(\d+)', banner)
    return int(match[1]) if match else 0


def browser() -> str | None:
    mac = "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"
    names = ("chromium", "chromium-browser", "google-chrome", mac)
    return next(filter(None, map(shutil.which, names)), None)


def gstreamer_python() -> str | None:
    """The system's own Python, if it has GStreamer's RTSP server."""
    probe = "import gi; gi.require_version('GstRtspServer', '1.0')"
    pythons = ("/usr/bin/python3", "/opt/homebrew/bin/python3", "/usr/local/bin/python3")
    return next((python for python in pythons if succeeds(python, "-c", probe)), None)


def promtool() -> str | None:
    return shutil.which("promtool") or shutil.which(_UNPACKED / "usr/bin/promtool")


def fetch_promtool() -> None:
    """Debian's package is only unpacked, since installing it would start a server."""
    if shutil.which("apt-get"):
        _UNPACKED.mkdir(parents=True, exist_ok=True)
        download = "{ apt-get download promtool || apt-get download prometheus; }"
        command = f"({download} || {{ apt-get update && {download}; }}) && dpkg -x *.deb ."
        subprocess.run(command, shell=True, cwd=_UNPACKED, capture_output=True)


def missing(*, for_tests: bool = False) -> list[str]:
    present = [shutil.which("redis-server"), _java_version() >= 17, shutil.which("mvn")]
    present += [browser(), gstreamer_python(), shutil.which("kcat")] if for_tests else []
    return [name for name, found in zip(_NAMES, present, strict=False) if not found]


def ensure(*, for_tests: bool = False) -> str | None:
    """Returns what the user must do, if we cannot do it ourselves."""
    if not (needed := missing(for_tests=for_tests)):
        return None
    manager = next(filter(shutil.which, _INSTALLERS), None)
    if manager is None:
        return "Run: conda install -c conda-forge redis-server 'openjdk>=17' maven"
    install, *packages = _INSTALLERS[manager]
    names = dict(zip(_NAMES, packages, strict=True))
    command = " ".join([install, *(names[name] for name in needed)])
    if manager == "apt-get":
        command = f"apt-get update && DEBIAN_FRONTEND=noninteractive {command}"
    needs_sudo = manager != "brew" and os.geteuid() != 0
    if needs_sudo:
        command = f"sudo sh -c '{command}'"
    if not needs_sudo or succeeds("sudo", "-n", "true"):
        print(command, flush=True)
        if subprocess.run(command, shell=True).returncode == 0:
            return f"Put {' and '.join(missing())} on the PATH." if missing() else None
    return f"Run: {command}"


if __name__ == "__main__":
    advice = ensure()
    if advice and not ("--unless-docker" in sys.argv and docker_runs()):
        sys.exit(f"Missing: {', '.join(missing())}. {advice}")
    if "--browser" in sys.argv and ensure(for_tests=True):
        print(f"Missing, and needed by some tests: {', '.join(missing(for_tests=True))}.")
    if "--browser" in sys.argv and not promtool():
        fetch_promtool()
        if not promtool():
            print("Missing, and needed by one test: promtool, which comes with Prometheus.")
