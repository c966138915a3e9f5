"""Scores predictions. It takes the flags and variables of `stream-tta evaluate`."""

from stream_tta import EvaluateSettings, evaluate, launch


def main(settings: EvaluateSettings) -> None:
    """Keep each domain's error in Redis, until stopped."""
    evaluate(settings)


if __name__ == "__main__":
    launch(main)
