"""Prints predictions as they are committed, with nothing of ours imported.

python consumers/print_predictions.py HOST:PORT NAME
"""

import sys

import msgpack
from kafka import KafkaConsumer

if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    consumer = KafkaConsumer(
        f"{sys.argv[2]}.predictions",
        bootstrap_servers=sys.argv[1],
        isolation_level="read_committed",  # without this, a crashed worker's answers come twice
        auto_offset_reset="earliest",
    )
    for record in consumer:
        prediction = msgpack.unpackb(record.value)
        print("{id!r}: class {label} ({confidence:.0%})".format_map(prediction), flush=True)
