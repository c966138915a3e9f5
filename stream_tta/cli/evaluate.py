from stream_tta.settings import EvaluateSettings


def evaluate(settings: EvaluateSettings) -> None:
    """Join predictions to labels, and keep each domain's error in Redis, until stopped."""
    from stream_tta.pipeline.evaluate import evaluate

    evaluate(settings)
