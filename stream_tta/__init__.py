"""Test-time adaptation as a stream component.

The names in __init__.pyi are the public API; the modules beneath are internal. Each is imported on
first use, so that the evaluator never loads torch, nor `run` a Kafka client.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
