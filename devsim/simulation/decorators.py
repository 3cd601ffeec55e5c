"""The decorators with which users add kinds of their own, as `devsim.model` and so on."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from devsim.adversaries.defence import TrustFunction
from devsim.adversaries.model_poisoning import PoisonFunction
from devsim.backends.population import Population
from devsim.core.registration import registrar
from devsim.engine.device import Device
from devsim.engine.probe import Probe, Reading
from devsim.learning.datasets import Dataset
from devsim.learning.losses import Loss
from devsim.learning.metrics import MetricFunction
from devsim.learning.models import Model
from devsim.learning.optimizers import Optimizer
from devsim.learning.partitions import Partition
from devsim.learning.schedules import Schedule
from devsim.protocols.function import MergeFunction


class DeviceProbe(Probe):
    """A probe that measures each device on its own, and reports the mean as well."""

    runs_on_gpu = True

    @abstractmethod
    def measure(self, device: Device) -> Any:
        """Return a number, which is recorded under the probe's kind, numbers by metric, or None."""

    def read(self, population: Population) -> Iterator[Reading]:
        from devsim.learning.isolation import seeded

        with seeded(population.streams.key(f"probe {self.kind}", population.now)):
            measured = [self.measure(Device(population, index)) for index in range(population.size)]
        named = [one if isinstance(one, Mapping) else {self.kind: one} for one in measured]
        named = [{k: v for k, v in one.items() if v is not None} for one in named]
        for metric in dict.fromkeys(metric for one in named for metric in one):
            yield Reading.mean_of(
                metric, np.array([float(one.get(metric, "nan")) for one in named])
            )


model = registrar(
    Model, "build", "Register `function(shape, classes, ...)`, which returns a `torch.nn.Module`."
)
dataset = registrar(
    Dataset,
    "load",
    "Register `function(...)`, which returns (train, test). Each is arrays `(x, y)` or "
    "`(x, y, owner, time)`, a dict with those names, or a torch `Dataset`.",
)
partition = registrar(
    Partition,
    "owners",
    "Register `function(labels, network, random, ...)`, which returns each sample's device.",
)
loss = registrar(
    Loss,
    "compute",
    "Register `function(outputs, targets, ...)`, which returns each sample's loss or their mean. "
    '`targets="values"` makes it regression, and `targets="labels"` multi-label.',
)
metric = registrar(
    MetricFunction,
    "compute",
    "Register `function(outputs, targets, ...)`, which returns a number for one device, or None. "
    "It needs `higher_is_better=True` or `False`.",
)
optimizer = registrar(
    Optimizer,
    "update",
    "Register `function(weights, gradient, moments, lr, step, ...)`, which changes `weights`. "
    "`moments=N` gives it N tensors of state.",
)
schedule = registrar(
    Schedule,
    "factor",
    "Register `function(progress, ...)`, which returns the factor on the rate.",
)
protocol = registrar(
    MergeFunction,
    "combine",
    "Register `function(own, peer, ...)`, which returns a device's new weights as a flat tensor.",
)
attack = registrar(
    PoisonFunction,
    "poison",
    "Register `function(me, peer, weights, ...)`, which returns the model that an attacker sends.",
)
defence = registrar(
    TrustFunction,
    "trust",
    "Register `function(me, peer, weights, ...)`, which returns whether or how far to trust them.",
)
probe = registrar(
    DeviceProbe,
    "measure",
    "Register `function(device, ...)`, which returns a number or numbers by metric.",
)
