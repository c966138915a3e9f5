"""What a bundle says of sound frames and of its own confidence. No sensor's state depends on it."""

from collections.abc import Mapping
from typing import NamedTuple, Self

from torch import Tensor

from stream_tta.adaptation.checkup.appearance import Appearance
from stream_tta.adaptation.checkup.risk import Calibration
from stream_tta.methods.state import prefixed, section
from stream_tta.models.bundle import CHECKUP


class Standards(NamedTuple):
    appearance: Appearance | None = None
    network_drift: Tensor | None = None
    """The most that the frozen model's first layers read on sound frames."""
    calibrations: Mapping[str, Calibration] = {}
    """By `calibration_key`."""

    @classmethod
    def read(cls, prepared: Mapping[str, Tensor]) -> Self:
        own = {name: tensor.cpu() for name, tensor in section(prepared, CHECKUP).items()}
        fitted = section(own, "calibration")
        keys = {name.rpartition(".")[0] for name in fitted}
        looks = section(own, "appearance")
        return cls(
            Appearance(**looks) if looks else None,
            own.get("network_drift"),
            {
                key: Calibration(*(fitted[f"{key}.{n}"] for n in Calibration._fields))
                for key in keys
            },
        )

    def tensors(self) -> dict[str, Tensor]:
        own = prefixed("appearance", self.appearance._asdict()) if self.appearance else {}
        own |= {} if self.network_drift is None else {"network_drift": self.network_drift}
        for key, calibration in self.calibrations.items():
            own |= prefixed(f"calibration.{key}", calibration._asdict())
        return own


def calibration_key(method: str, mode: str) -> str:
    return "source" if method == "source" else f"{mode}/{method}"


TRACKED = calibration_key("bn", "live")
