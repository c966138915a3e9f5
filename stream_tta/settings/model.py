"""The settings of an adapting model."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from stream_tta.errors import UsageError
from stream_tta.settings.common import Common


class Compute(Common):
    device: str = "auto"
    """auto (a GPU where there is one), cpu, cuda or cuda:N."""
    threads: int | None = Field(default=None, ge=1, le=1024)
    """CPU threads: by default one for each core, or half as many in live mode. Runs repeat bit for
    bit on the same number."""


class AdaptationSettings(Compute):
    """All but the method."""

    bundle: str = Field(min_length=1)
    """A folder made by 'stream-tta prepare', its name in checkpoints/, its --model, or sample."""
    mode: Literal["batch", "live"] = "live"
    """live, for real sensors, answers at once. batch is the paper's protocol, and the default for a
    built-in scenario, --window and --compile. A pipeline or a saved state keeps its own."""
    batch_size: int | None = Field(default=None, ge=1, le=65_536)
    """Frames for each update. By default 200, or 64 for a model of over 100 classes."""
    window: int | None = Field(default=None, ge=1, le=65_536)
    """The paper's single-sample protocol: answer each frame at once, among the last so many."""
    frozen: bool = True
    """Report the unadapted model's answers alongside."""
    shadow: bool = False
    """Publish the unadapted model's answer. The adapted one is only scored."""
    top_k: int | None = Field(default=None, ge=0, le=100)
    """List so many of the likeliest classes in each prediction."""
    flip: bool = True
    """Let methods mirror images, if the bundle does."""
    class_prior: bool = False
    """In live mode, lean towards the classes just seen, on streams where they come in runs. That
    can overturn the answer to a rare item."""
    update_interval: float = Field(default=0, ge=0, le=1e9)
    """The least seconds between a sensor's updates, by its records' time."""
    learning_rate_scale: float = Field(default=1, gt=0)
    """Multiplies the method's learning rates."""
    adapt_every: int = Field(default=1, ge=1, le=1_000_000)
    """Learn from one batch in so many. The others are only answered."""
    precision: Literal["auto", "float32", "bf16"] = "auto"
    """The arithmetic of the networks that learn: float32, bf16, or auto for bf16 on a GPU that has
    it."""
    compile: bool = False
    """Compile DPLOT's passes for the full batch. It takes minutes at the start, and is for GPUs."""
    engine: Literal["auto", "onnxruntime", "torch", "cuda-graphs"] = "auto"
    """What answers in live mode: torch, onnxruntime, which auto takes on a CPU, or cuda-graphs,
    which it takes on a GPU."""
    step_size: int = Field(default=1, ge=1, le=1024)
    """In live mode on a GPU, the frames in each pass, one from each sensor."""
    memory_budget: float | None = Field(default=None, ge=0, le=1e9, title="MB")
    """The MB that sensors and a live update may take, before the longest silent leave memory. By
    default, half of the GPU's, the container's or the machine's."""
    reuse_memory: bool = False
    """Keep even the largest freed blocks for the next step. A little faster, at a higher peak."""

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        if "mode" not in self.model_fields_set and self._is_the_papers():
            vars(self)["mode"] = "batch"

    def _is_the_papers(self) -> bool:
        return bool(self.window or self.compile)

    def following(self, mode: str | None) -> Self:
        """In the mode of a state that exists, unless these settings have asked for one."""
        if mode in (None, self.mode) or "mode" in self.model_fields_set or self._is_the_papers():
            return self
        return type(self)(
            **{name: getattr(self, name) for name in self.model_fields_set}, mode=mode
        )

    @model_validator(mode="after")
    def _compatible(self) -> Self:
        if self.window and self.mode == "live":
            raise UsageError("--window is a protocol of batch mode. Leave out it or --mode live.")
        if self.compile and self.mode == "live":
            raise UsageError("--compile is for batches of one size. Leave out it or --mode live.")
        if self.shadow and not self.frozen:
            raise UsageError("--shadow publishes the frozen model's answer. Leave out --no-frozen.")
        return self


class ModelSettings(AdaptationSettings):
    method: str = "dplot"
    """source, bn, tent, adacontrast, cotta, eata, sar, rmt, dplot, eta, rdumb, roid or
    python:MODULE:CLASS, with any options, as in dplot+consistency=off."""
