"""The baseline for learning: the loop that a competent researcher would write in PyTorch.

It holds a module, an optimiser and ready-made tensors for each device, and averages state dicts
in place. It uses nothing of devsim's but the job's description, which `learning.py` prepares.
"""

import json
import sys
import time

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss

from benchmarks import zoo_models

HOUR = 3600


def new_model(model):
    if build := getattr(zoo_models, model["kind"].removeprefix("zoo_"), None):
        return build()
    if model["kind"] == "batch_norm_mlp":
        hidden = [nn.Linear(784, 100), nn.BatchNorm1d(100), nn.ReLU()]
        return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(100, 10))
    if model["kind"] == "cnn":
        return nn.Sequential(
            *(nn.Conv2d(1, 16, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(16, 32, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Flatten(), nn.Linear(1568, 128), nn.ReLU(), nn.Linear(128, 10)),
        )
    layers, (inputs, outputs) = [nn.Flatten()], model.get("ends", (784, 10))
    for width in model.get("hidden", []):
        layers += [nn.Linear(inputs, width), nn.ReLU()]
        inputs = width
    return nn.Sequential(*layers, nn.Linear(inputs, outputs))


class Device:
    def __init__(self, learning, inputs, labels, processor, has_anchor):
        self.model = new_model(learning["model"]).to(processor)
        self.loss = mse_loss if learning.get("loss") == "mse" else cross_entropy
        settings = learning["optimizer"]
        optimizer = torch.optim.Adam if settings["kind"] == "adam" else torch.optim.SGD
        self.optimizer = optimizer(self.model.parameters(), lr=settings["lr"])
        self.inputs, self.labels = inputs.to(processor), labels.to(processor)
        self.tensors = [t for t in self.model.state_dict().values() if t.is_floating_point()]
        self.age, self.mass, self.cache, self.sent, self.copy = 0, 1.0, {}, 0.0, None
        self.same_as, self.offsets = None, None
        if learning.get("loss") == "balanced":
            self.offsets = (self.labels.bincount(minlength=10) + 0.01).log()
        self.anchor = [tensor.clone() for tensor in self.tensors] if has_anchor else None

    def train(self, source=None):
        source = source or self
        batch = torch.randint(len(source.labels), (32,), device=source.labels.device)
        self.optimizer.zero_grad()
        outputs = self.model(source.inputs[batch])
        outputs = outputs if self.offsets is None else outputs + self.offsets
        self.loss(outputs, source.labels[batch]).backward()
        if self.anchor:
            for p, anchor in zip(self.model.parameters(), self.anchor, strict=True):
                p.grad.add_(p.detach() - anchor, alpha=0.01)
        self.optimizer.step()
        self.age, self.copy, self.same_as = self.age + 1, None, None

    @torch.no_grad()
    def score(self, inputs, labels):
        self.model.eval()
        logits = torch.cat([self.model(batch) for batch in inputs.split(1000)])
        self.model.train()
        return (logits.argmax(1) == labels).float().mean().item(), cross_entropy(logits, labels)

    def flat(self):
        return torch.cat([tensor.flatten() for tensor in self.tensors])

    def load(self, flat):
        for tensor, part in zip(
            self.tensors, flat.split([t.numel() for t in self.tensors]), strict=True
        ):
            tensor.copy_(part.view_as(tensor))


def average(a, b, now, pull=0.5):
    for x, y in zip(a.tensors, b.tensors, strict=True):
        y.copy_(x.lerp_(y, pull))


def fedprox(a, b, now):
    average(a, b, now)
    for device in (a, b):
        for anchor, tensor in zip(device.anchor, device.tensors, strict=True):
            anchor.copy_(tensor)


def decdiff(a, b, now):
    ways = [(y - x).mul_(0.5) for x, y in zip(a.tensors, b.tensors, strict=True)]
    step = 1 / (torch.stack([way.norm() for way in ways]).norm().item() + 1)
    for x, y, way in zip(a.tensors, b.tensors, ways, strict=True):
        x.add_(way, alpha=step)
        y.sub_(way, alpha=step)


def rescaled(a, b, now, overlap=0.0):
    """From zero, since the job's devices start independently."""
    x, y = a.flat(), b.flat()
    own, other, product = x.dot(x).item(), y.dot(y).item(), x.dot(y).item()
    x.mul_(max(1 - overlap * product / own, 0)).add_(y, alpha=max(1 - overlap * product / other, 0))
    x.mul_(max(own, other) ** 0.5 / x.norm().item())
    a.load(x)
    b.load(x)


def union(a, b, now):
    if not (a.same_as is b and b.same_as is a):
        rescaled(a, b, now, 0.9)
        a.same_as, b.same_as = b, a


def age_weighted(a, b, now):
    average(a, b, now, b.age / (a.age + b.age) if a.age + b.age else 0.5)
    a.age = b.age = max(a.age, b.age)


def size_weighted(a, b, now):
    average(a, b, now, len(b.labels) / max(len(a.labels) + len(b.labels), 1))


def push(a, b, now, by_mass=False):
    sender, receiver = (a, b) if RANDOM.random() < 0.5 else (b, a)
    sender.mass /= 2
    receiver.mass += sender.mass
    for x, y in zip(receiver.tensors, sender.tensors, strict=True):
        x.lerp_(y, sender.mass / receiver.mass if by_mass else 0.5)


def push_sum(a, b, now):
    push(a, b, now, by_mass=True)


def partitioned(a, b, now):
    part = RANDOM.integers(4)
    for x, y in zip(a.tensors, b.tensors, strict=True):
        own, peer = x.view(-1).chunk(4)[part], y.view(-1).chunk(4)[part]
        peer.copy_(own.lerp_(peer, 0.5))


def top_k(a, b, now):
    rows, messages = (a.flat(), b.flat()), []
    for device, row in zip((a, b), rows, strict=True):
        device.sent = device.sent if torch.is_tensor(device.sent) else torch.zeros_like(row)
        places = (row - device.sent).abs_().topk(len(row) // 10, sorted=False).indices
        device.sent[places] = values = row[places]
        messages.append((places, values))
    for device, row, (places, values) in zip((a, b), rows, reversed(messages), strict=True):
        row[places] = row[places].lerp_(values, 0.5)
        device.load(row)


def quantised(a, b, now):
    def rounded(tensor):
        low, high = (bound.item() for bound in tensor.aminmax())
        step = (high - low) / 255 or 1.0
        return (tensor - low).div_(step).round_().mul_(step).add_(low)

    for x, y in zip(a.tensors, b.tensors, strict=True):
        gap = rounded(y).sub_(rounded(x))
        x.add_(gap, alpha=0.5)
        y.sub_(gap, alpha=0.5)


def cached(a, b, now):
    for device in (a, b):
        device.copy = device.copy or [tensor.clone() for tensor in device.tensors]
    offers = [(a, (now, a.copy)), (b, (now, b.copy)), *a.cache.items(), *b.cache.items()]
    offers.sort(key=lambda offer: -offer[1][0])
    for device in (a, b):
        device.cache = {}
        for origin, entry in offers:
            if origin is not device and len(device.cache) < 3:
                device.cache.setdefault(origin, entry)


def absorb_cache(device, now):
    total = len(device.labels)
    for origin, (stamp, tensors) in device.cache.items():
        if stamp >= now - 2 * HOUR:
            total += len(origin.labels)
            for x, y in zip(device.tensors, tensors, strict=True):
                x.lerp_(y, len(origin.labels) / total)


def clipped(a, b, now):
    for x, y in zip(a.tensors, b.tensors, strict=True):
        move = (y - x).mul_(0.5).clamp_(-0.05, 0.05)
        x.add_(move)
        y.sub_(move)


def norm_clipped(a, b, now):
    moves = [(y - x).mul_(0.5) for x, y in zip(a.tensors, b.tensors, strict=True)]
    share = 1 / max(torch.stack([move.norm() for move in moves]).norm().item(), 1)
    for x, y, move in zip(a.tensors, b.tensors, moves, strict=True):
        x.add_(move, alpha=share)
        y.sub_(move, alpha=share)


def pool(devices, weights):
    hub, total = devices[0], weights[0]
    for device, weight in zip(devices[1:], weights[1:], strict=True):
        total += weight
        for x, y in zip(hub.tensors, device.tensors, strict=True):
            x.lerp_(y, weight / max(total, 1))
    for device in devices[1:]:
        for x, y in zip(device.tensors, hub.tensors, strict=True):
            x.copy_(y)


def average_groups(pairs):
    group_of = {}
    for a, b in pairs:
        joined = group_of.get(a, frozenset([a])) | group_of.get(b, {b})
        group_of.update(dict.fromkeys(joined, joined))
    for group in set(group_of.values()):
        pool(list(group), [1] * len(group))


RANDOM = np.random.default_rng(0)
CONTACT, STEP, ROUND, PROBE = range(4)


def schedule(job, arrays, devices):
    """Return the events as (time, kind, device, device), in order."""
    end, interval = job["end"], job["interval"]
    events = [(t, CONTACT, int(i), int(j)) for t, i, j in arrays["contacts"].tolist() if t <= end]
    for index, device in enumerate(devices):
        count = RANDOM.poisson(end / interval) if len(device.labels) else 0
        events += [(t, STEP, index, index) for t in RANDOM.uniform(0, end, count).tolist()]
    if job["protocol"] == "fedavg":
        events += [(t, ROUND, 0, 0) for t in range(HOUR, int(end) + 1, HOUR)]
    return sorted(events + [(t, PROBE, 0, 0) for t in job["readings"]], key=lambda e: e[:2])


def tensors(arrays, part, which):
    inputs, targets = (torch.from_numpy(arrays[f"{name}_{part}"][which]) for name in "xy")
    if targets.is_floating_point():
        return inputs, targets.float()
    return inputs.float().div_(255).sub_(0.1307).div_(0.3081), targets


def run(job, arrays, processor="cpu", device_class=Device, merge=None):
    """Return the seconds that the loop took. Other benchmarks bring a device or merge of theirs."""
    shares = np.split(arrays["pool"], np.cumsum(arrays["sizes"])[:-1])
    devices = [
        device_class(
            job["learning"], *tensors(arrays, "train", s), processor, job["protocol"] == "fedprox"
        )
        for s in shares
    ]
    test = [tensor.to(processor) for tensor in tensors(arrays, "test", slice(1000))]
    events, protocol, instant = schedule(job, arrays, devices), job["protocol"], []
    if not (merge or protocol in ("isolated", "fedavg", "central", "group")):
        merge = globals()[protocol]
    start = time.perf_counter()
    for k, (now, kind, i, j) in enumerate(events):
        if kind == STEP:
            devices[0 if protocol == "central" else i].train(devices[i])
            absorb_cache(devices[i], now)
        elif kind == ROUND:
            pool(devices, [len(device.labels) for device in devices])
        elif kind == PROBE:
            for device in devices:
                device.score(*test)
        elif merge:
            merge(devices[i], devices[j], now)
        elif protocol == "group":
            instant.append((devices[i], devices[j]))
            if k + 1 == len(events) or events[k + 1][:2] != (now, CONTACT):
                average_groups(instant)
                instant = []
    devices[0].tensors[0].sum().item()  # Waits for a GPU to finish.
    return time.perf_counter() - start


def run_all(job, arrays):
    """Return the seconds of a study's runs, one after another."""
    return sum(run(job | {"protocol": protocol}, arrays) for protocol in job["protocols"])


if __name__ == "__main__":
    torch.set_num_threads(int(sys.argv[3]))
    with np.load(sys.argv[2]) as file:
        print(run_all(json.loads(sys.argv[1]), dict(file)))
