"""The baseline of `bench` as a method, for its error: --method python:plain_method:Plain"""

from collections.abc import Mapping

from torch import Tensor

from stream_tta.methods.dplot import Dplot
from stream_tta.methods.state import Part
from stream_tta.speed.baseline import PlainDplot

_PARTS = ("student", "teacher", "block_adam", "whole_adam")


class Plain(Dplot):
    def start(self) -> Mapping[str, Part]:
        self.mirrors, self._plain = self.bundle.manifest.flip, PlainDplot(self.bundle)
        self.student, self.teacher = self._plain.student, self._plain.teacher
        return {name: getattr(self._plain, name) for name in _PARTS}

    def step(self, images: Tensor) -> Tensor:
        return self._plain.step(images)
