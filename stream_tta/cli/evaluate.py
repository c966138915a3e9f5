from stream_tta.settings import EvaluateSettings


def evaluate(settings: EvaluateSettings) -> None:
    from stream_tta.pipeline.evaluate import evaluate

    evaluate(settings)
