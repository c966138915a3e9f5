"""The baselines written out plainly in float64. Random draws are handed in.

Each notes in `paths` which of its branches a stream has taken.
"""

import math

import torch

from transcription import Adam, Sgd, features, follow, forward, gradient, h, head, sce, softmax

E0 = 0.4 * math.log(10)


def unit(v):
    return v / (v * v).sum(-1, keepdim=True).sqrt()


def cos(a, b):
    return (unit(a) * unit(b)).sum(-1)


def label_loss(z, labels):
    return -sum(softmax(z)[i, y].log() for i, y in enumerate(labels)) / len(z)


def fisher(w, names, batches):
    squares = []
    for x in batches:
        labels = forward(w, x).argmax(1)
        g = gradient(lambda w, x=x, y=labels: label_loss(forward(w, x), y), w, names)
        squares.append({name: g[name] ** 2 for name in names})
    return {name: sum(one[name] for one in squares) / len(squares) for name in names}


class Eata:
    """ETA without `f`, and RDumb with a `period`."""

    def __init__(self, w, names, limit, f=None, beta=0, period=None):
        self.start, self.names, self.limit = dict(w), names, limit
        self.f, self.beta, self.period = f, beta, period
        self.w, self.adam, self.m, self.count, self.paths = dict(w), Adam(), None, 0, set()

    def step(self, x):
        z = forward(self.w, x)
        p, kept = softmax(z), []
        for i in range(len(x)):
            if h(z)[i] >= E0:
                self.paths.add("unreliable")
            elif self.m is not None and cos(p[i], self.m) >= self.limit:
                self.paths.add("redundant")
            else:
                kept.append(i)

        def loss(w):
            entropies = h(forward(w, x))
            total = sum(math.exp(E0 - h(z)[i]) * entropies[i] for i in kept) / len(kept)
            for name in self.names if self.f else ():
                total = total + self.beta * (self.f[name] * (w[name] - self.start[name]) ** 2).sum()
            return total

        self.paths.add("step" if kept else "no step")
        if kept:
            self.m = p[kept].mean(0) if self.m is None else 0.9 * self.m + 0.1 * p[kept].mean(0)
            self.adam.step(self.w, gradient(loss, self.w, self.names), 1e-3)
        self.count += 1
        if self.period and self.count % self.period == 0:
            self.w, self.adam, self.m = dict(self.start), Adam(), None
        return z


class Sar:
    def __init__(self, w, names, radius, collapse):
        self.radius = radius
        self.start, self.w, self.names, self.collapse = dict(w), dict(w), names, collapse
        self.sgd, self.e, self.paths = Sgd(nesterov=False), None, set()

    def mean_entropy_gradient(self, w, x, members):
        if not members:
            self.paths.add("empty")
            return {name: torch.zeros_like(w[name]) for name in self.names}
        return gradient(lambda w: h(forward(w, x))[members].mean(), w, self.names)

    def step(self, x):
        z = forward(self.w, x)
        first = [i for i in range(len(x)) if h(z)[i] < E0]
        g = self.mean_entropy_gradient(self.w, x, first)
        norm = math.sqrt(sum((one**2).sum() for one in g.values()))
        moved = self.w | {name: self.w[name] + self.radius * g[name] / (norm + 1e-12) for name in g}
        again = h(forward(moved, x))
        second = [i for i in first if again[i] < E0]
        if len(second) < len(first):
            self.paths.add("dropped")
        self.sgd.step(self.w, self.mean_entropy_gradient(moved, x, second), 1e-3)
        if second:
            loss = again[second].mean()
            self.e = loss if self.e is None else 0.9 * self.e + 0.1 * loss
        if self.e is not None and self.e < self.collapse:
            self.paths.add("restored")
            self.w, self.e = dict(self.start), None
        return z


class Cotta:
    def __init__(self, w, gate, imagenet):
        self.start, self.w, self.teacher, self.gate = dict(w), dict(w), dict(w), gate
        self.imagenet, self.paths = imagenet, set()
        self.optimiser = Sgd(nesterov=True) if imagenet else Adam()

    def step(self, x, views, chances):
        if softmax(forward(self.start, x)).max(1).values.mean() < self.gate:
            self.paths.add("views")
            y = sum(forward(self.teacher, view) for view in views) / 32
        else:
            self.paths.add("plain")
            y = forward(self.teacher, x)

        def loss(w):
            z = forward(w, x)
            return (sce(y, z) if self.imagenet else -(softmax(y) * softmax(z).log()).sum(1)).mean()

        self.optimiser.step(self.w, gradient(loss, self.w, self.w), 0.01 if self.imagenet else 1e-3)
        follow(self.teacher, self.w)
        for name, chance in zip(self.w, chances, strict=True):
            back = (chance < (0.001 if self.imagenet else 0.01)).double()
            self.w[name] = back * self.start[name] + (1 - back) * self.w[name]
        return y


class AdaContrast:
    def __init__(self, w, running, queue, labels, size, first_samples):
        self.w, self.teacher = dict(w), dict(w)
        self.running, self.teacher_running = dict(running), dict(running)
        self.queue, self.labels, self.pointer = list(queue), list(labels), 0
        self.bank, self.bank_pointer, self.count = [], 0, 0
        self.size, self.first_samples = size, first_samples
        self.sgd, self.paths = Sgd(nesterov=True, decay=1e-4), set()

    def vote(self, f):
        nearest = sorted(self.bank, key=lambda entry: -cos(entry[0], f))[:10]
        return int((sum(p for _, p in nearest) / 10).argmax())

    def step(self, x, weak, one, two):
        f = features(self.w, weak, self.running)
        alone = self.count < self.first_samples
        self.paths.add("alone" if alone else "neighbours")
        labels = head(self.w, f).argmax(1).tolist() if alone else [self.vote(row) for row in f]
        self.count += len(x)
        follow(self.teacher, self.w)
        k = unit(features(self.teacher, two, self.teacher_running))
        old_keys = torch.stack(self.queue)
        for key, label in zip(k, labels, strict=True):
            self.queue[self.pointer], self.labels[self.pointer] = key, label
            self.pointer = (self.pointer + 1) % self.size

        def loss(w):
            f = features(w, one, self.running)
            z, q, contrast = head(w, f), unit(f), 0
            for i, label in enumerate(labels):
                others = [j for j in range(self.size) if self.labels[j] != label]
                own = (q[i] @ k[i] / 0.07).exp()
                contrast -= (own / (own + (old_keys[others] @ q[i] / 0.07).exp().sum())).log()
            p = softmax(z).mean(0)
            return contrast / len(x) + label_loss(z, labels) + (p * (p + 1e-8).log()).sum()

        self.sgd.step(self.w, gradient(loss, self.w, self.w), 2e-4)
        f = features(self.teacher, weak, self.teacher_running)
        entries = list(zip(f, softmax(head(self.teacher, f)), strict=True))
        if len(self.bank) < self.size:
            self.bank_pointer = len(self.bank)
            self.bank += entries
        else:
            self.paths.add("ring")
            for entry in entries:
                self.bank[self.bank_pointer] = entry
                self.bank_pointer = (self.bank_pointer + 1) % len(self.bank)
        return head(self.w, features(self.w, x, self.running, training=False))


def rmt_step(w, teacher, prototypes, adam, x, view):
    """`w` holds the projector too."""
    b, z, target = len(x), forward(w, x), forward(teacher, x)
    r = torch.stack([prototypes[cos(prototypes, f).argmax()] for f in features(w, x)])

    def loss(w):
        f, g = features(w, x), features(w, view)
        hidden = (torch.cat([r, f, g]) @ w["0.weight"].T + w["0.bias"]).relu()
        u = unit(hidden @ w["2.weight"].T + w["2.bias"])
        e, everyone = (u @ u.T / 0.1).exp(), range(3 * b)
        pairs = [(i, j) for i in everyone for j in everyone if i != j and i % b == j % b]
        contrast = sum(-(e[i, j] / (e[i].sum() - e[i, i])).log() for i, j in pairs) / len(pairs)
        return (
            0.5 * sce(head(w, f), target).mean() + 0.5 * sce(head(w, g), target).mean() + contrast
        )

    adam.step(w, gradient(loss, w, w), 1e-3)
    follow(teacher, w)
    return z + target


class Roid:
    def __init__(self, w, names, size):
        self.start, self.w, self.names, self.size = dict(w), dict(w), names, size
        self.adam, self.m = Adam(), torch.full((10,), 0.1, dtype=torch.float64)

    def step(self, x, view):
        """Returns the answer, and the images that `view` must have been made from."""

        def scale(v):
            return (v - v.min()) / (v.max() - v.min())

        z = forward(self.w, x)
        mean = softmax(z).mean(0)
        d, c = scale(1 - cos(softmax(z), self.m)), scale(-h(z))
        weights, kept = (3 * d * c).exp(), d >= d.mean()
        self.m = 0.9 * self.m + 0.1 * mean

        def loss(w):
            logits = forward(w, x)[kept]
            p = torch.minimum(softmax(logits), torch.tensor(0.99, dtype=torch.float64))
            slr = -(p * (p / (1 - p) + 1e-5).log()).sum(1)
            return (weights[kept] * (slr + sce(forward(w, view), logits))).sum() / self.size

        self.adam.step(self.w, gradient(loss, self.w, self.names), 1e-3)
        for name in self.names:
            self.w[name] = 0.99 * self.w[name] + 0.01 * self.start[name]
        s = max(1 / len(x), 1 / 10) / mean.max()
        return z * (mean + s) / (1 + s * 10), x[kept]
