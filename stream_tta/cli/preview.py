from stream_tta.settings import PreviewSettings


def preview(settings: PreviewSettings) -> None:
    """Draw a scenario: frames over time, with the severity curves."""
    from stream_tta.pipeline.preview import preview

    print(f"Wrote {preview(settings)}.")
