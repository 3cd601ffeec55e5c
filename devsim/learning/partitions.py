"""How the training set is shared out among devices."""

from abc import ABC, abstractmethod
from typing import Literal, NamedTuple

import numpy as np
from numpy.random import Generator
from pydantic import ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt

from devsim.contacts.network import Network
from devsim.core.arrays import Array
from devsim.core.errors import InputError, suggest
from devsim.core.settings import Component, Seed
from devsim.core.streams import Streams


class Holdings(NamedTuple):
    """Device `d` holds the training samples `pool[start[d] : start[d] + size[d]]`."""

    pool: Array
    start: Array
    size: Array

    def of(self, device: int) -> Array:
        return self.pool[self.start[device] :][: self.size[device]]

    @classmethod
    def in_common(cls, pool: Array, devices: int) -> "Holdings":
        return cls(pool, np.zeros(devices, np.int64), np.full(devices, len(pool)))


class Partition(Component, ABC):
    """A way to give out samples. A device that gets none still merges, but never trains."""

    samples: PositiveInt | None = None
    """Give out only this many, drawn at random."""
    seed: Seed = None

    def share_out(self, pool: Array, labels: Array, network: Network, streams: Streams) -> Holdings:
        """Divide `pool`, which holds indices into `labels`."""
        if (self.samples or 0) > len(pool):
            raise InputError(
                f"learning.partition.samples is {self.samples:,}, but there are only "
                f"{len(pool):,} training samples. Lower it or leave it out."
            )
        random = streams.pinned(self.seed).generator("partition")
        pool = random.permutation(pool)[: self.samples]
        owners = self.owners(labels[pool], network, random)
        if owners is None:
            return Holdings.in_common(pool, network.size)
        owners = np.asarray(owners if len(owners) == len(pool) else [])
        is_valid = owners.shape == pool.shape and np.isin(owners, np.arange(-1, network.size)).all()
        if not is_valid:
            raise InputError(
                f"The partition '{self.kind}' must return a number for each of {len(pool):,} "
                f"samples: that of its device, from 0 to {network.size - 1}, or -1 for none."
            )
        pool, owners = pool[owners >= 0], owners[owners >= 0]
        size = np.bincount(owners.astype(np.int64), minlength=network.size)
        return Holdings(pool[np.argsort(owners, kind="stable")], np.cumsum(size) - size, size)

    @abstractmethod
    def owners(self, labels: Array, network: Network, random: Generator) -> Array | None:
        """Return the device of each shuffled sample (-1 for none), or None if all hold all."""


class Iid(Partition):
    """Equal shares, drawn at random."""

    kind: Literal["iid"] = "iid"

    def owners(self, labels: Array, network: Network, random: Generator) -> Array:
        return np.resize(random.permutation(network.size), len(labels))


class SharedPool(Partition):
    """Every device draws its minibatches from the same pool."""

    kind: Literal["shared"] = "shared"

    def owners(self, labels: Array, network: Network, random: Generator) -> None:
        return None


class Dirichlet(Partition):
    """Each class is spread over the devices in Dirichlet proportions."""

    kind: Literal["dirichlet"] = "dirichlet"
    alpha: PositiveFloat = 0.5
    """The concentration. The smaller it is, the fewer classes a device sees."""

    def owners(self, labels: Array, network: Network, random: Generator) -> Array:
        owners = np.empty(len(labels), np.int64)
        for label in np.unique(labels):
            members = np.flatnonzero(labels == label)
            shares = random.dirichlet(np.full(network.size, self.alpha))
            owners[members] = random.choice(network.size, len(members), p=shares)
        return owners


class LabelShards(Partition):
    """The samples are sorted by class and cut into equal shards, which are dealt at random."""

    kind: Literal["shards"] = "shards"
    per_device: PositiveInt = Field(2, le=1000)
    """How many shards each device gets."""

    def owners(self, labels: Array, network: Network, random: Generator) -> Array:
        shards = self.per_device * network.size
        rank = np.argsort(np.argsort(labels, kind="stable"))
        return np.asarray(random.permutation(shards)[rank * shards // len(rank)] % network.size)


class Zipf(Partition):
    """Classes are mixed evenly, but the k-th largest share is proportional to k^-exponent."""

    kind: Literal["zipf"] = "zipf"
    exponent: float = Field(1.0, ge=0, le=10)
    """How unequal the shares are."""

    def owners(self, labels: Array, network: Network, random: Generator) -> Array:
        shares = np.cumsum(np.arange(1.0, network.size + 1) ** -self.exponent)
        sizes = np.diff(np.round(shares / shares[-1] * len(labels)).astype(int), prepend=0)
        return np.repeat(random.permutation(network.size), sizes)


class ByAttribute(Partition):
    """Devices with the same attribute, such as a school class, hold the same labels."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    kind: Literal["attribute"] = "attribute"
    attribute: str
    """The name of a device attribute of the trace."""
    labels: dict[str, list[NonNegativeInt]] | None = None
    """The labels held by each of its values. By default labels are dealt to the values in turn."""

    def owners(self, labels: Array, network: Network, random: Generator) -> Array:
        values = network.attribute(self.attribute)
        held = self._held(np.unique(values).tolist(), np.unique(labels).tolist())
        owners = np.full(len(labels), -1)
        for label in np.unique(labels):
            holders = np.flatnonzero(np.isin(values, [v for v in held if label in held[v]]))
            if len(holders):
                members = np.flatnonzero(labels == label)
                owners[members] = np.resize(random.permutation(holders), len(members))
        return owners

    def _held(self, values: list[str], classes: list[int]) -> dict[str, list[int]]:
        if self.labels is None:
            turns = min(len(values), len(classes))
            return {value: classes[k % turns :: turns] for k, value in enumerate(values)}
        for value, labels in self.labels.items():
            if value not in values:
                raise InputError(
                    f"No device has {self.attribute} '{value}'. {suggest(value, values)}"
                )
            if missing := set(labels) - set(classes):
                raise InputError(f"No sample has the label {min(missing)} that '{value}' holds.")
        return self.labels
