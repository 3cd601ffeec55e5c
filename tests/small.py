"""Small scenarios, and the users' kinds that they need."""

import numpy as np
import torch
from torch import nn

from devsim.contacts.network import Block, Source
from devsim.contacts.trace import Trace, in_order
from devsim.core.time import SECOND
from devsim.learning.data import Data, Samples
from devsim.scenario.changes import changed
from devsim.scenario.schema import Scenario
from devsim.simulation import decorators


class Crowded(Source):
    """Contacts on whole seconds, so that they tie with each other, with ticks and with probes."""

    kind: str = "crowded"
    devices: int = 5
    count: int = 40
    seconds: int = 12
    intervals: bool = False

    def build(self, streams, duration):
        random = streams.generator("crowded")
        rows = [
            (random.integers(self.seconds + 1), *sorted(random.choice(self.devices, 2, False)))
            for _ in range(self.count)
        ]
        time, first, second = np.unique(np.array(rows, np.int64).reshape(-1, 3), axis=0).T
        until = (time + random.integers(0, 4, len(time))) * SECOND if self.intervals else None
        contacts = in_order(Block(time * SECOND, first.astype("i4"), second.astype("i4"), until))
        ids = [f"d{k}" for k in range(self.devices)]
        rooms = {"room": ["AB"[k % 2] for k in range(self.devices)]}
        trace = Trace(ids, contacts, self.seconds * SECOND, rooms, SECOND).with_ties(streams)
        return trace.ending_at(duration or trace.end)


@decorators.dataset("specks")
def specks(count: int = 60, density: float = 0.3):
    """Byte images. With few pixels lit they take the sparse path."""
    random = np.random.default_rng(0)
    images = random.integers(1, 256, (count + 30, 1, 6, 6), np.uint8)
    images *= random.random(images.shape) < density
    samples = Samples(images, np.arange(len(images)) % 3)
    return Data(samples[:count], samples[count:]).standardised(40, 70)


@decorators.model("normed")
def normed(shape, classes, dropout: float = 0.0):
    return nn.Sequential(
        *(nn.Conv2d(shape[0], 2, 3, bias=False), nn.BatchNorm2d(2), nn.Tanh(), nn.Flatten()),
        *(nn.Dropout(dropout), nn.Linear(2 * (shape[1] - 2) * (shape[2] - 2), 6, bias=False)),
        *(nn.BatchNorm1d(6, eps=0.1, momentum=None), nn.Linear(6, classes)),
    )


class Awkward(nn.Module):
    """Frozen, unused and reused parameters, a drawn mask, a replaced buffer, a changed input."""

    def __init__(self, shape, classes):
        super().__init__()
        self.frozen = nn.Linear(int(np.prod(shape)), 5).requires_grad_(False)
        self.twice, self.unused, self.out = nn.Linear(5, 5), nn.Linear(2, 2), nn.Linear(5, classes)
        self.register_buffer("level", torch.zeros(()))
        self.register_buffer("mask", torch.rand(5) < 0.7)

    def forward(self, inputs):
        hidden = self.twice(self.twice(self.frozen(inputs.mul_(0.5).flatten(1))).tanh())
        if self.training:
            self.level = 0.5 * self.level + hidden.mean().detach()
        return self.out(hidden * self.mask - self.level)


@decorators.model("awkward")
def awkward(shape, classes):
    return Awkward(shape, classes)


@decorators.protocol("clipped")
def clipped(own, peer, limit: float = 0.05):
    return own.add_(((peer - own) / 2).clamp(-limit, limit))


def small(changes=None):
    base = {
        "contacts": {"kind": "crowded"},
        "learning": {
            "dataset": {"kind": "specks"},
            "partition": {"kind": "dirichlet", "alpha": 0.3},
            "model": {"kind": "mlp", "hidden": [9]},
            "init": "independent",
            "batch_size": 8,
            "clock": {"kind": "poisson", "mean_interval": 1},
            "dtype": "float64",
        },
        "probes": {"accuracy": {"points": 2}, "variance": {"every": 5}},
    }
    return changed(Scenario.model_validate(base), changes or {})


def weights(simulation):
    """Every device's floating-point tensors, as a row each."""
    states = [device.model.state_dict().values() for device in simulation.devices]
    return np.array([torch.cat([t.flatten() for t in s if t.is_floating_point()]) for s in states])
