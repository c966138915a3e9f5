import sys

from stream_tta.settings import ConformSettings


def conform(settings: ConformSettings) -> None:
    from stream_tta.pipeline.conform import conform

    faults = conform(settings)
    for check, fault in faults.items():
        print(f"FAILED  {check}: {fault}." if fault else f"ok      {check}")
    if any(faults.values()):
        sys.exit(1)
