"""Test-time adaptation as a stream component.

The names in __init__.pyi are the public API; the modules beneath are internal. Each is imported on
first use, so that the evaluator never loads torch, nor `run` a Kafka client.
"""

import os

import lazy_loader

# Both would report to their makers, and read this only when they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
