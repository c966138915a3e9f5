"""Test-time adaptation as a stream component.

The names here are the public API; the modules beneath are internal. Each is imported on first
use, so that the evaluator never loads torch, nor `run` a Kafka client.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stream_tta.cli.program import launch as launch
    from stream_tta.corruptions import corrupt as corrupt
    from stream_tta.errors import UsageError as UsageError
    from stream_tta.methods.base import Method as Method
    from stream_tta.pipeline.adapter import Adapter as Adapter
    from stream_tta.pipeline.compare import compare as compare
    from stream_tta.pipeline.conform import conform as conform
    from stream_tta.pipeline.evaluate import evaluate as evaluate
    from stream_tta.pipeline.prepare import prepare as prepare
    from stream_tta.pipeline.preview import preview as preview
    from stream_tta.pipeline.produce import produce as produce
    from stream_tta.pipeline.run import run as run
    from stream_tta.pipeline.status import status as status
    from stream_tta.pipeline.work import work as work
    from stream_tta.settings import CompareSettings as CompareSettings
    from stream_tta.settings import ConformSettings as ConformSettings
    from stream_tta.settings import EvaluateSettings as EvaluateSettings
    from stream_tta.settings import ModelSettings as ModelSettings
    from stream_tta.settings import PrepareSettings as PrepareSettings
    from stream_tta.settings import PreviewSettings as PreviewSettings
    from stream_tta.settings import ProduceSettings as ProduceSettings
    from stream_tta.settings import RunSettings as RunSettings
    from stream_tta.settings import StatusSettings as StatusSettings
    from stream_tta.settings import WorkerSettings as WorkerSettings
    from stream_tta.transport.records import Prediction as Prediction

_HOMES = {
    "launch": "cli.program",
    "corrupt": "corruptions",
    "UsageError": "errors",
    "Method": "methods.base",
    "compare": "pipeline.compare",
    "conform": "pipeline.conform",
    "Adapter": "pipeline.adapter",
    "evaluate": "pipeline.evaluate",
    "prepare": "pipeline.prepare",
    "preview": "pipeline.preview",
    "produce": "pipeline.produce",
    "run": "pipeline.run",
    "status": "pipeline.status",
    "work": "pipeline.work",
    "CompareSettings": "settings",
    "ConformSettings": "settings",
    "EvaluateSettings": "settings",
    "ModelSettings": "settings",
    "PrepareSettings": "settings",
    "PreviewSettings": "settings",
    "ProduceSettings": "settings",
    "RunSettings": "settings",
    "StatusSettings": "settings",
    "WorkerSettings": "settings",
    "Prediction": "transport.records",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
