"""Make sure of redis-server, Java 17 and Maven: install what is missing, or say how to.

    python scripts/system_packages.py [--unless-docker] [--browser]

With --unless-docker, a running Docker engine will do where nothing can be installed.
With --browser, Chromium is installed too where it can be. Its tests are skipped without it.
"""

import os
import re
import shutil
import subprocess
import sys

_INSTALLERS = {
    "apt-get": (
        "apt-get install -y --no-install-recommends",
        "redis-server",
        "default-jre-headless",
        "maven",
        "chromium",
    ),
    "dnf": ("dnf install -y", "redis", "java-latest-openjdk-headless", "maven", "chromium"),
    "brew": ("brew install", "redis", "openjdk", "maven", "google-chrome"),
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


def missing(*, with_browser: bool = False) -> list[str]:
    present = {
        "redis-server": shutil.which("redis-server"),
        "Java 17": _java_version() >= 17,
        "Maven": shutil.which("mvn"),
        "Chromium": not with_browser or browser(),
    }
    return [name for name, found in present.items() if not found]


def ensure(*, with_browser: bool = False) -> str | None:
    """Returns what the user must do, if we cannot do it ourselves."""
    if not (needed := missing(with_browser=with_browser)):
        return None
    manager = next(filter(shutil.which, _INSTALLERS), None)
    if manager is None:
        return "Run: conda install -c conda-forge redis-server 'openjdk>=17' maven"
    install, *packages = _INSTALLERS[manager]
    names = dict(zip(("redis-server", "Java 17", "Maven", "Chromium"), packages, strict=True))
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
    if "--browser" in sys.argv and ensure(with_browser=True) and not browser():
        print("Missing: Chromium. Install it, or Google Chrome, for the tests of the page.")
