"""An adapter of peft, such as LoRA, that was saved beside the model that it changes."""

import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from stream_tta.errors import UsageError, brief

ADAPTER_CONFIG = "adapter_config.json"


@contextmanager
def base_alone(folder: Path) -> Iterator[str]:
    """The folder without its adapter, which transformers would drop, or load in part."""
    with tempfile.TemporaryDirectory() as view:
        for entry in folder.resolve().iterdir():
            if not entry.name.startswith("adapter_"):
                Path(view, entry.name).symlink_to(entry)
        yield view


def merged(network: Any, folder: Path) -> Any:
    try:
        from peft import PeftModel
    except ImportError as error:
        raise UsageError(
            f"{folder} has an adapter, which needs peft. Install it: pip install 'stream-tta[hf]'"
        ) from error
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "Found missing adapter keys")
            adapted = PeftModel.from_pretrained(network.float(), str(folder), torch_device="cpu")
        return adapted.merge_and_unload()
    except Exception as error:  # peft raises many types
        raise UsageError(
            f"Cannot merge the adapter in {folder}: {brief(error)}. Save the merged model."
        ) from error
