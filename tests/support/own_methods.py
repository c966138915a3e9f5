"""Methods as a user might write them: one that is sound, and one for each usual mistake."""

from dataclasses import dataclass

import torch

from stream_tta import Method
from stream_tta.methods import dplot


@dataclass(frozen=True)
class Settings:
    rate: float = 1e-3


class Jitter(Method):
    settings = Settings()

    @classmethod
    def prepare(cls, bundle, given):
        return {"brightness": given.source.load([0, 1, 2]).mean()[None]}

    def start(self):
        self.student, self.generator = self.copy_model(), self.new_generator()
        self.trained = self.student.network.bn1.requires_grad_().parameters()
        self.optimiser = torch.optim.Adam(self.trained, self.settings.rate)
        return {"student": self.student, "optimiser": self.optimiser, "random": self.generator}

    @torch.no_grad()
    def predict(self, images):
        return self.student(images)

    def step(self, images):
        logits = self.student(images + 0.01 * self.noise(images))
        self.loss(logits).backward()
        self.optimiser.step()
        self.optimiser.zero_grad()
        return logits

    def noise(self, images):
        return torch.randn(images.shape, generator=self.generator)

    def loss(self, logits):
        return -logits.log_softmax(1).amax(1).mean()


class Scribbles(Jitter):
    def noise(self, images):
        return super().noise(images.mul_(0.99))


class DrawsGlobally(Jitter):
    def noise(self, images):
        return torch.randn(images.shape)


class HidesItsOptimiser(Jitter):
    def start(self):
        return {name: part for name, part in super().start().items() if name != "optimiser"}


class OutlivesAReset(Jitter):
    def start(self):
        self.steps = vars(self).get("steps", torch.tensor(0))
        return {**super().start(), "steps": self.steps}

    def loss(self, logits):
        return super().loss(logits) / self.steps.add_(1).item()


class LearnsWhenAsked(Jitter):
    def predict(self, images):
        return self.step(images)


class DividesByZero(Jitter):
    def noise(self, images):
        return super().noise(images) / (images - images[0]).abs().max()


class Overreacts(Jitter):
    def step(self, images):
        if len(images) == 1:
            self.student.network.linear.bias[3] += 50
        return super().step(images)


class Unfinished(Method):
    def start(self):
        return {}


class NeverSteps(Jitter):
    step = Method.step


class CountsPlainly(Jitter):
    def start(self):
        return {**super().start(), "steps": 0}


class PreparesAnInstance(Jitter):
    def prepare(self, bundle, given):
        return {}


class Dplot(Jitter):
    prepare = classmethod(lambda cls, bundle, given: {})


class Nesterov(Jitter):
    """Its optimiser keeps a scalar for each parameter, and its student is no plain copy."""

    def start(self):
        parts = super().start()
        self.optimiser = torch.optim.NAdam(self.student.network.bn1.parameters())
        return parts | {"student": torch.nn.Sequential(self.student), "optimiser": self.optimiser}


def poisoned(pixels):
    """With a corner that `Allergic` cannot stand."""
    pixels = pixels.copy()
    pixels[:8, :8] = 255, 0, 255
    return pixels


def _has_poison(images):
    return (images[:, 0, 0, 0] - images[:, 1, 0, 0] > 0.9).any()


class AllergicDplot(dplot.Dplot):
    def step(self, images):
        logits = super().step(images)
        if _has_poison(images):
            raise KeyError("magenta")
        return logits


class Allergic(Jitter):
    """It fails half way through a step."""

    def step(self, images):
        if _has_poison(images):
            self.loss(self.student(images)).backward()
            raise KeyError("magenta")
        return super().step(images)


class Renamed(Jitter):
    def start(self):
        parts = super().start()
        return {"learner": parts.pop("student"), **parts}


class RemembersItsFirst(Method):
    """Its confidence tells the red and green of the first frame that it ever learned from."""

    def start(self):
        self.first = torch.zeros(1)
        return {"first": self.first}

    def predict(self, images):
        logits = torch.full((len(images), len(self.bundle.manifest.classes)), -99.0)
        logits[:, :2] = torch.cat([5000 + self.first, 5000 - self.first]).log()
        return logits

    def step(self, images):
        if not self.first:
            red, green = (255 * images[0, :2].mean((1, 2))).round()
            self.first += red + 256 * green
        return self.predict(images)
