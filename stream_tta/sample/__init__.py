"""Where the built-in sample lives. README.md beside this file has its credit and licence."""

from pathlib import Path

_HERE = Path(__file__).parent
SAMPLE_STREAM = _HERE / "test.npz"
SAMPLE_SOURCE = _HERE / "train.npz"
SAMPLE_BUNDLE = _HERE / "bundle"
