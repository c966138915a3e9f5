"""Where the log goes, and in what form."""

import logging
import sys
import threading
import warnings
from typing import Any

log = logging.getLogger(__name__)


def set_up_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S", level=logging.WARNING)
    logging.getLogger("stream_tta").setLevel(logging.INFO)
    # The clients log every retry. What matters reaches us as an exception, and is said once.
    for library in ("kafka", "aiokafka"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    logging.getLogger("faust").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module="PIL")  # of faulty tags, and so for every frame


def log_as_json() -> None:
    """Warnings and a crash's traceback too, so that every line parses."""
    from pythonjsonlogger.json import JsonFormatter

    names = {"levelname": "level", "name": "logger"}
    for handler in logging.root.handlers:
        handler.setFormatter(
            JsonFormatter("%(levelname)s %(name)s %(message)s", rename_fields=names, timestamp=True)
        )
    logging.captureWarnings(True)
    sys.excepthook = _log_crash
    threading.excepthook = lambda crash: _log_crash(*crash[:3])


def say_error(message: str) -> None:
    if sys.excepthook is _log_crash:
        log.error("%s", message)
    else:
        print("Error:", message, file=sys.stderr)


def _log_crash(*crash: Any) -> None:
    log.critical("Crashed.", exc_info=crash)
