"""The paper's protocol: each batch is answered and learned from in one step."""

from collections.abc import Mapping

from torch import Tensor

from stream_tta.methods.state import prefixed, section
from stream_tta.models.sharing import copied, unshared
from stream_tta.transport.frames import Picture
from stream_tta.worker.guard import finite
from stream_tta.worker.mode import Mode, Outcome
from stream_tta.worker.recipe import Recipe


class BatchMode(Mode):
    def answer(self, batch: list[Picture], images: Tensor, recipe: Recipe) -> Outcome:
        if self._skips(recipe):
            return Outcome(self._method.glance(images).softmax(1))
        if self._may_learn(batch[-1].time, recipe):
            return self._learn(images, recipe.learning_rate_scale)
        return Outcome(self._method.predict(images).softmax(1))

    def _skips(self, recipe: Recipe) -> bool:
        """Count a batch towards --adapt-every. The first is learned from."""
        standing = self._standing
        if standing.frozen or not self._method.learns:
            return False
        if standing.skipped is not None and standing.skipped + 1 < recipe.adapt_every:
            standing.skipped += 1
            return True
        standing.skipped = 0 if recipe.adapt_every > 1 else None
        return False

    def _may_learn(self, time: int, recipe: Recipe) -> bool:
        able = self._method.learns and not self._standing.frozen
        return able and self._claim_update(time, recipe)

    def _learn(self, images: Tensor, rates: float) -> Outcome:
        method, standing = self._method, self._standing
        source = self._engine.bundle.model
        before = copied(method.state_dict(), source)
        method.scale_rates(rates)
        logits = method.step(images)
        if finite({"logits": logits, **unshared(method.state_dict(), source)}):
            standing.model_version += 1
            return Outcome(logits.softmax(1))
        if logits.isfinite().all() or self._unanswerable(images):
            method.load_state_dict(before)
        else:  # the weights were beyond use before this step
            self.roll_back()
            logits = self._method.predict(images)
        return Outcome(logits.softmax(1), rolled_back="its step was not finite")

    def _restore_healthy(self) -> None:
        """Nothing judges health in this mode, so the bundle is the only state known to be sound."""
        self._method.reset()

    def state_dict(self) -> dict[str, Tensor]:
        return prefixed("method", self._method.state_dict())

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self._method.load_state_dict(section(state, "method"))
