"""Settings that commands share. Each field is also a flag, a variable and a key in a TOML file."""

from stream_tta.settings.base import Settings, as_flag, flag
from stream_tta.settings.model import ModelSettings
from stream_tta.settings.servers import KafkaSettings, RedisSettings
from stream_tta.settings.stream import MAX_SENSORS, MAX_WINDOWS, StreamSettings

__all__ = [
    "MAX_SENSORS",
    "MAX_WINDOWS",
    "KafkaSettings",
    "ModelSettings",
    "RedisSettings",
    "Settings",
    "StreamSettings",
    "as_flag",
    "flag",
]
