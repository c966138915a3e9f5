"""The methods written out plainly in float64, sharing no code with the package.

A network is a dict of tensors. It is the CIFAR ResNet-8, with batch statistics unless it is
told otherwise. The baselines are in transcribed_baselines.py.
"""

import torch
from torch.nn.functional import conv2d

MEAN = torch.tensor([0.485, 0.456, 0.406]).double().view(3, 1, 1)
STD = torch.tensor([0.229, 0.224, 0.225]).double().view(3, 1, 1)
BLOCKS = ("layer1.0", "layer2.0", "layer3.0")


def parameters(state, prefix=""):
    return {
        name.removeprefix(prefix): tensor.detach().double().contiguous().clone()
        for name, tensor in state.items()
        if name.startswith(prefix) and name.endswith(("weight", "bias"))
    }


def features(w, x, running=None, training=True):
    """`running` holds stored statistics, which training moves and evaluation uses."""

    def norm(x, name):
        mean = x.mean((0, 2, 3), keepdim=True)
        variance = ((x - mean) ** 2).mean((0, 2, 3), keepdim=True)
        if running is not None:
            keys = f"{name}.running_mean", f"{name}.running_var"
            if training:
                n = x.numel() / x.shape[1]
                for key, value in zip(keys, (mean, variance * n / (n - 1)), strict=True):
                    running[key] = 0.9 * running[key] + 0.1 * value.detach().flatten()
            else:
                mean, variance = (running[key].view(-1, 1, 1) for key in keys)
        scale, shift = w[f"{name}.weight"].view(-1, 1, 1), w[f"{name}.bias"].view(-1, 1, 1)
        return (x - mean) / (variance + 1e-5).sqrt() * scale + shift

    x = norm(conv2d((x - MEAN) / STD, w["conv1.weight"], padding=1), "bn1").relu()
    for block, stride in zip(BLOCKS, (1, 2, 2), strict=True):
        y = norm(conv2d(x, w[f"{block}.conv1.weight"], None, stride, 1), f"{block}.bn1").relu()
        y = norm(conv2d(y, w[f"{block}.conv2.weight"], None, 1, 1), f"{block}.bn2")
        if stride == 2:
            x = x[:, :, ::2, ::2]
            zeros = torch.zeros_like(x[:, : x.shape[1] // 2])
            x = torch.cat([zeros, x, zeros], 1)
        x = (x + y).relu()
    return x.mean((2, 3))


def head(w, f):
    return f @ w["linear.weight"].T + w["linear.bias"]


def forward(w, x):
    return head(w, features(w, x))


def softmax(z):
    return z.exp() / z.exp().sum(1, keepdim=True)


def h(z):
    return -(softmax(z) * softmax(z).log()).sum(1)


def sce(a, b):
    return -0.5 * (softmax(a) * softmax(b).log()).sum(1) - 0.5 * (
        softmax(b) * softmax(a).log()
    ).sum(1)


def gradient(loss, w, names):
    """Each gradient gets a forward pass of its own."""
    leaves = {name: tensor.clone().requires_grad_() for name, tensor in w.items()}
    loss(leaves).backward()
    return {name: leaves[name].grad for name in names}


class Adam:
    def __init__(self):
        self.m, self.v, self.t = {}, {}, {}

    def step(self, w, gradients, rate):
        for name, g in gradients.items():
            t = self.t[name] = self.t.get(name, 0) + 1
            self.m[name] = 0.9 * self.m.get(name, 0) + 0.1 * g
            self.v[name] = 0.999 * self.v.get(name, 0) + 0.001 * g * g
            m, v = self.m[name] / (1 - 0.9**t), self.v[name] / (1 - 0.999**t)
            w[name] = w[name] - rate * m / (v.sqrt() + 1e-8)


class Sgd:
    def __init__(self, nesterov, decay=0):
        self.nesterov, self.decay, self.velocity = nesterov, decay, {}

    def step(self, w, gradients, rate):
        for name, g in gradients.items():
            g = g + self.decay * w[name]
            v = self.velocity[name] = 0.9 * self.velocity.get(name, 0) + g
            w[name] = w[name] - rate * (g + 0.9 * v if self.nesterov else v)


def follow(teacher, student):
    for name in teacher:
        teacher[name] = 0.999 * teacher[name] + 0.001 * student[name]


def norms(w):
    return [name for name in w if "bn" in name]


def in_blocks(w, blocks):
    return [name for name in w if any(name.startswith(f"{block}.") for block in blocks)]


def dplot_step(student, teacher, names, first, second, x, views=None, ensemble=True):
    """An optimiser that is None takes no step."""
    b, both = len(x), torch.cat([x, x.flip(3)])
    z, t = forward(student, both), forward(teacher, both)
    pseudo_label = sum(forward(teacher, v) for v in views) / 32 if views else (t[:b] + t[b:]) / 2

    def consistency(w):
        logits = forward(w, both)
        return sce(logits[:b], pseudo_label).mean() + sce(logits[b:], pseudo_label).mean()

    g1 = gradient(lambda w: h(forward(w, both)).mean(), student, names)
    g2 = gradient(consistency, student, student)
    if first:
        first.step(student, g1, 1e-3)
    if second:
        second.step(student, g2, 1e-4)
    follow(teacher, student)
    return (z[:b] + z[b:] + t[:b] + t[b:]) / 4 if ensemble else (z[:b] + z[b:]) / 2


def entropy_step(w, names, adam, x):
    z = forward(w, x)
    adam.step(w, gradient(lambda w: h(forward(w, x)).mean(), w, names), 1e-3)
    return z


def warm_up(student, teacher, batches):
    adam = Adam()
    for i, x in enumerate(batches, start=1):
        g = gradient(
            lambda w, x=x: sce(forward(w, x), forward(teacher, x)).mean(), student, student
        )
        adam.step(student, g, i / len(batches) * 1e-3)
        follow(teacher, student)
    return adam
