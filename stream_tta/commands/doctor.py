from stream_tta.errors import UsageError
from stream_tta.settings import KafkaSettings, RedisSettings


class DoctorSettings(RedisSettings, KafkaSettings):
    pass


def main(settings: DoctorSettings) -> None:
    from stream_tta.monitoring.doctor import examine

    faults = []
    for check, sound, detail, warning in examine(settings, settings.redis):
        verdict = "warn" if warning else "ok" if sound else "FAULT"
        print(f"{verdict:6}{check:13}{detail}", flush=True)
        if not sound:
            faults.append(f"{check}: {detail}")
    if faults:
        raise UsageError(" ".join(faults))
