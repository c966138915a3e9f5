"""What every method must do for the worker's guarantees to hold."""

import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import torch
from safetensors.torch import load
from torch import Tensor

from stream_tta.errors import UsageError, brief
from stream_tta.methods.base import Method
from stream_tta.methods.state import prefixed
from stream_tta.models.bundle import tensors_to_bytes

_TORCH = torch.__path__[0]
BATCHES = 4
MOST_CHANGED = 0.25
"""The share of its answers that a method may change because of three useless batches."""


class Subject(NamedTuple):
    new: Callable[[], Method]
    """Always with the same seed."""
    batches: Sequence[Tensor]


class Fault(Exception):
    pass


def inputs_are_unmodified(subject: Subject) -> None:
    method, images = subject.new(), subject.batches[0].clone()

    def given() -> dict[str, Tensor]:
        weights = prefixed("the bundle's model", method.bundle.model.state_dict())
        prepared = prefixed("the bundle's prepared", method.bundle.prepared)
        return {"the batch": images, **weights, **prepared}

    before = {name: tensor.clone() for name, tensor in given().items()}
    for answer in (method.step, method.predict, method.glance, method.skim):
        shape, wanted = answer(images).shape, (len(images), len(method.bundle.manifest.classes))
        if shape != wanted:
            raise Fault(f"{answer.__name__} returns {tuple(shape)}, not {wanted}")
        _require_equal(given(), before, f"after {answer.__name__}")


def equal_seeds_give_equal_outputs(subject: Subject) -> None:
    advice = "Draw from a generator that start makes with new_generator, and names"
    _require_alike(subject.new(), subject.new(), subject.batches[:2], advice)


def reset_equals_fresh(subject: Subject) -> None:
    used = subject.new()
    for images in subject.batches[2:]:
        used.step(images)
    used.reset()
    _require_alike(used, subject.new(), subject.batches[:2], "Make all that can change in start")


def resumed_equals_uninterrupted(subject: Subject) -> None:
    """Into a new method, as after a crash, and into a used one, as after a rollback."""
    advice = "Name in start all that can change, and change it in place"
    for steps_before, steps_since in ((2, 0), (0, 1)):
        first, second = subject.new(), subject.new()
        for images in subject.batches[:steps_before]:
            first.step(images)
        for images in subject.batches[:steps_since]:
            second.step(images)
        second.load_state_dict(load(tensors_to_bytes(first.state_dict())))
        _require_alike(first, second, subject.batches[2:], advice)


def predicting_learns_nothing(subject: Subject) -> None:
    asked, other = subject.new(), subject.new()
    for answer in (asked.predict, asked.glance, asked.skim):
        answer(subject.batches[3])
    _require_alike(asked, other, subject.batches[:2], "Learn and draw in step alone", state=False)


def one_image_does_no_harm(subject: Subject) -> None:
    _require_unharmed(subject, [images[:1] for images in subject.batches[:3]])


def identical_images_do_no_harm(subject: Subject) -> None:
    first, second = (images[:1].repeat(len(images), 1, 1, 1) for images in subject.batches[:2])
    _require_unharmed(subject, [first, torch.zeros_like(first), second])


CHECKS = (
    inputs_are_unmodified,
    equal_seeds_give_equal_outputs,
    reset_equals_fresh,
    resumed_equals_uninterrupted,
    predicting_learns_nothing,
    one_image_does_no_harm,
    identical_images_do_no_harm,
)


def run_checks(subject: Subject) -> dict[str, str | None]:
    faults: dict[str, str | None] = {}
    for check in CHECKS:
        name = check.__name__.replace("_", " ")
        try:
            check(subject)
        except UsageError:
            raise
        except Fault as fault:
            faults[name] = str(fault)
        except Exception as error:  # the user's code can raise anything
            frames = traceback.extract_tb(error.__traceback__)
            place = [frame for frame in frames if not frame.filename.startswith(_TORCH)][-1]
            faults[name] = (
                f"{place.filename}:{place.lineno}: {type(error).__name__}: {brief(error)}"
            )
        else:
            faults[name] = None
    return faults


def _require_alike(
    one: Method, other: Method, batches: Sequence[Tensor], advice: str, *, state: bool = True
) -> None:
    for images in batches:
        answers = ({"the answer": method.step(images.clone())} for method in (one, other))
        _require_equal(next(answers), next(answers), f"between the two. {advice}")
    if state:
        _require_equal(one.state_dict(), other.state_dict(), f"between the two. {advice}")


def _require_equal(ours: Mapping[str, Tensor], theirs: Mapping[str, Tensor], when: str) -> None:
    for name in sorted({*ours, *theirs}):
        if not (name in ours and name in theirs and torch.equal(ours[name], theirs[name])):
            raise Fault(f"{name} differs {when}")


def _require_unharmed(subject: Subject, useless: Sequence[Tensor]) -> None:
    method, everything = subject.new(), torch.cat(list(subject.batches))
    before = method.predict(everything).argmax(1)
    for images in useless:
        tensors = {"the answer": method.step(images), **method.state_dict()}
        if spoilt := [name for name, tensor in tensors.items() if not tensor.isfinite().all()]:
            raise Fault(f"{spoilt[0]} is not finite afterwards. Skip the update for such a batch")
    changed = (method.predict(everything).argmax(1) != before).float().mean().item()
    if changed > MOST_CHANGED:
        raise Fault(f"{changed:.0%} of its answers to other images change after three such batches")
