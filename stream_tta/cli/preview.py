from stream_tta.settings import PreviewSettings


def preview(settings: PreviewSettings) -> None:
    from stream_tta.pipeline.preview import preview

    print(f"Wrote {preview(settings)}.")
