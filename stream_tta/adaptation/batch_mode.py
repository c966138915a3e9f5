"""The paper's protocol: each batch is answered and learned from in one step."""

from torch import Tensor

from stream_tta.adaptation.arrays import Array
from stream_tta.adaptation.batching import Frame, WholeBatch
from stream_tta.adaptation.checkup.examiner import measure_latest
from stream_tta.adaptation.collapse import CollapseJudge, describe_collapse
from stream_tta.adaptation.guard import Guard
from stream_tta.adaptation.mode import Mode, Outcome, Plan
from stream_tta.adaptation.runner import Output, Row
from stream_tta.adaptation.schedule import UpdateSchedule
from stream_tta.adaptation.shelf import Held
from stream_tta.adaptation.standalone import Answerer, Standalone
from stream_tta.adaptation.state import SensorStatus, Tuning
from stream_tta.adaptation.stateful import INLINE, stored
from stream_tta.errors import UsageError
from stream_tta.methods.base import Method, changeable_state, modules_of
from stream_tta.models.classifier import to_images
from stream_tta.models.norms import stored_statistics


class BatchMode(Mode):
    """A batch fills the device by itself, so the method keeps its networks and runs them."""

    _method: Method = stored("method")
    _context: WholeBatch = stored(INLINE)

    def __init__(
        self,
        status: SensorStatus,
        method: Method,
        context: WholeBatch,
        schedule: UpdateSchedule,
        judge: CollapseJudge,
    ) -> None:
        self._status, self._method = status, method
        self._context, self._schedule, self._judge = context, schedule, judge
        # No state is judged before it stands, so the bundle is the only state known to be sound.
        self.guard = Guard(status, method.reset)

    def plan(self, frames: list[Frame], tuning: Tuning, *, sound: bool) -> Plan:
        pixels = [frame.pixels for frame in frames]
        return Plan(frames, tuning, Row(pixels if tuning.frozen else ()), measure_latest(pixels))

    def finish(self, plan: Plan, output: Output) -> Outcome:
        batch, tuning, status = plan.frames, plan.tuning, self._status
        images = to_images([frame.pixels for frame in batch], self._method.bundle.model.device)
        version, lesson, skipped = status.model_version, self._context.add(images), False
        if status.paused:
            with stored_statistics(modules_of(self._method)):
                return Outcome(_fetched(self._method.predict(images)), version)
        if lesson is not None and self._method.learns:
            skipped = self._schedule.skips_batch(tuning)
            if not skipped and self._schedule.claim_update(batch[-1].time, tuning):
                logits = self._step(lesson, self._context.rates(tuning.learning_rate_scale))
                collapsed = self._judge.finds_collapse(status, lesson, logits)
                news = {"collapsed": describe_collapse(status.health)} if collapsed else {}
                return Outcome(_fetched(logits)[-len(batch) :], version, news=news)
        logits = self._context.predict(self._method, images, cheaply=skipped)
        return Outcome(_fetched(logits), version)

    def _step(self, images: Tensor, rates: float) -> Tensor:
        method, source = self._method, self._method.bundle.model
        # A step works in place, and may need undoing.
        before = method.state_dict() | {n: t.clone() for n, t in changeable_state(method).items()}
        method.scale_rates(rates)
        logits = method.step(images)
        if self.guard.admits_step({"logits": logits, **changeable_state(method)}):
            return logits
        if not logits.isfinite().all() and source(images).isfinite().all():
            self.guard.repair_answer()
            return method.predict(images)
        method.load_state_dict(before)
        return logits

    def standalone(self, condition: int | None) -> Standalone:
        if condition is not None:
            raise UsageError("Only live mode remembers conditions. Leave out --condition.")
        return Standalone(Answerer(self._method.predict, [modules_of(self._method)]))

    def state_dict(self) -> dict[str, Held]:
        """The bundle's own weights need no copy, and take no memory of the sensor's."""
        state = self._method.state_dict()
        constants = {f"method.{name}": state[name].cpu for name in self._method.constants}
        return super().state_dict() | constants


def _fetched(logits: Tensor) -> Array:
    return logits.softmax(1).numpy(force=True)
