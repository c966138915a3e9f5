from stream_tta.errors import UsageError
from stream_tta.settings import DoctorSettings


def doctor(settings: DoctorSettings) -> None:
    from stream_tta.pipeline.doctor import doctor

    faults = []
    for check, sound, detail in doctor(settings):
        print(f"{'ok' if sound else 'FAULT':6}{check:13}{detail}", flush=True)
        if not sound:
            faults.append(f"{check}: {detail}")
    if faults:
        raise UsageError(" ".join(faults))
