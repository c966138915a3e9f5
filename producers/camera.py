"""Sends a folder of images as a camera would: each file as it is, keyed by the sensor's name.

It imports nothing of stream-tta's, and needs only kafka-python. A frame's id is its path within
the folder, which is what its label must name.
"""

import argparse
import os
import re
import sys
import time
from contextlib import closing
from pathlib import Path

from kafka import KafkaProducer
from kafka.errors import KafkaError

SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff")
CLUTTER = {
    *("__macosx", "$recycle.bin", "system volume information", "lost+found"),
    *("@eadir", "#recycle", "#snapshot", "@recycle", "@recently-snapshot"),
}
"""Folders in which desktops and file servers keep thumbnails, old copies and deleted files."""
MAX_BYTES = 16 * 2**20
MAX_ID_BYTES = 256


def find_images(folder: Path) -> list[str]:
    """In the order of their names, with frame2 before frame10."""
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    names = [
        path.as_posix()
        for path in paths
        if path.suffix.lower() in SUFFIXES
        and not any(part[0] == "." or part.lower() in CLUTTER for part in path.parts)
    ]
    return sorted(names, key=lambda name: (re.sub(r"\d+", lambda n: n[0].zfill(20), name), name))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--name", required=True, help="the pipeline, whose topics must exist")
    parser.add_argument("--sensor", default="camera", help="default: %(default)s")
    parser.add_argument("--kafka", default="127.0.0.1:9092", help="default: %(default)s")
    parser.add_argument("--rate", type=float, default=5, help="frames a second (%(default)s)")
    flags = parser.parse_args()

    def refuse(message: str) -> None:
        parser.exit(2, f"Error: {message}\n")

    if not flags.rate > 0:
        refuse("--rate must be above 0.")
    if not (names := find_images(flags.folder)):
        refuse(f"{flags.folder} holds no image file.")
    for name in names:
        if (flags.folder / name).stat().st_size > MAX_BYTES:
            refuse(f"{name} is over {MAX_BYTES >> 20} MiB. Make it smaller.")
        if len(os.fsencode(name)) > MAX_ID_BYTES:
            refuse(f"{name} is over {MAX_ID_BYTES} bytes long. Rename it.")

    sent = 0
    try:
        producer = KafkaProducer(
            bootstrap_servers=flags.kafka.split(","),
            max_request_size=MAX_BYTES + 2**16,
            allow_auto_create_topics=False,
            bootstrap_timeout_ms=5000,
            max_block_ms=5000,
        )
        with closing(producer):
            began = time.monotonic()
            for name in names:
                time.sleep(max(0, began + sent / flags.rate - time.monotonic()))
                producer.send(
                    f"{flags.name}.frames",
                    key=flags.sensor.encode(),
                    value=(flags.folder / name).read_bytes(),
                    headers=[("id", os.fsencode(name))],
                ).get(30)
                sent += 1
    except (KafkaError, OSError) as error:
        refuse(
            f"Sent {sent} frames, but not {names[sent]} ({error}). Check --kafka, that a worker "
            f"has made the topic {flags.name}.frames, and the topic's max.message.bytes."
        )
    except KeyboardInterrupt:
        sys.exit(f"Interrupted after {sent} frames.")
    print(f"Sent {sent:,} frames.")


if __name__ == "__main__":
    main()
