"""Replays a scenario into Kafka. It takes the flags and variables of `stream-tta produce`."""

from stream_tta import ProduceSettings, launch, produce


def main(settings: ProduceSettings) -> None:
    """Replay a scenario into Kafka."""
    print(f"Sent {produce(settings):,} frames.")


if __name__ == "__main__":
    launch(main)
