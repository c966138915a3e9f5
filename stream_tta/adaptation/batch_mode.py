"""The paper's protocol: each batch is answered and learned from in one step."""

from collections.abc import Mapping

from torch import Tensor

from stream_tta.adaptation.arrays import Array
from stream_tta.adaptation.batching import Frame, WholeBatch
from stream_tta.adaptation.checkup.measures import Look
from stream_tta.adaptation.collapse import CollapseJudge
from stream_tta.adaptation.drift import FrozenPass
from stream_tta.adaptation.guard import Guard
from stream_tta.adaptation.schedule import UpdateSchedule
from stream_tta.adaptation.sensor import Outcome
from stream_tta.adaptation.shelf import bytes_of
from stream_tta.adaptation.standalone import Answerer, Standalone
from stream_tta.adaptation.state import SensorStatus, Tuning
from stream_tta.errors import UsageError
from stream_tta.methods.base import Method, modules_of
from stream_tta.methods.state import gather, prefixed, scatter, section
from stream_tta.models.norms import stored_statistics
from stream_tta.models.sharing import copied, unshared


class BatchMode:
    would_wait = needs_frozen = False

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
        self.guard = Guard(status, method.bundle.model, lambda _: method.reset())

    def answer(
        self,
        batch: list[Frame],
        images: Tensor,
        look: Look,
        frozen: FrozenPass | None,
        tuning: Tuning,
    ) -> Outcome:
        version, lesson, skipped = self._status.model_version, self._context.add(images), False
        if self._status.paused:
            with stored_statistics(modules_of(self._method)):
                return Outcome(_fetched(self._method.predict(images)), version)
        if lesson is not None and self._method.learns:
            skipped = self._schedule.skips_batch(tuning)
            if not skipped and self._schedule.claim_update(batch[-1].time, tuning):
                logits = self._step(lesson, self._context.rates(tuning.learning_rate_scale))
                collapsed = self._judge.finds_collapse(self._status, lesson, logits)
                return Outcome(_fetched(logits)[-len(batch) :], version, collapsed=collapsed)
        logits = self._context.predict(self._method, images, cheaply=skipped)
        return Outcome(_fetched(logits), version)

    def _step(self, images: Tensor, rates: float) -> Tensor:
        method, source = self._method, self._method.bundle.model
        before = copied(method.state_dict(), source)  # a step works in place, and may need undoing
        method.scale_rates(rates)
        logits = method.step(images)
        if self.guard.admits_step({"logits": logits, **unshared(method.state_dict(), source)}):
            return logits
        if not logits.isfinite().all() and self.guard.repairs_answer(images):
            return method.predict(images)
        method.load_state_dict(before)
        return logits

    def standalone(self, tuning: Tuning, condition: int | None) -> Standalone:
        if condition is not None:
            raise UsageError("Only live mode remembers conditions. Leave out --condition.")
        return Standalone(Answerer(self._method.predict, [modules_of(self._method)]))

    def abandon(self) -> None:
        """Nothing runs in the background."""

    def state_dict(self) -> dict[str, Tensor]:
        return prefixed("method", self._method.state_dict()) | gather(self._context.parts)

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self._method.load_state_dict(section(state, "method"))
        scatter(self._context.parts, state)

    def bytes_in_memory(self) -> int:
        return bytes_of(unshared(self.state_dict(), self._method.bundle.model))


def _fetched(logits: Tensor) -> Array:
    return logits.softmax(1).numpy(force=True)
