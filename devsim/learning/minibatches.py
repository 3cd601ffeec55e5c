"""Training steps, and the samples that each one sees."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from devsim.core.arrays import Array, Indices, Integers, Times, kernel
from devsim.core.streams import subkey
from devsim.learning.partitions import Holdings


@dataclass(frozen=True)
class Steps:
    """Training steps. `number` counts a device's minibatches, those that it skipped included."""

    time: Times
    device: Indices
    number: Integers

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, which: slice | Array) -> "Steps":
        return Steps(self.time[which], self.device[which], self.number[which])

    def turns(self) -> Integers:
        """Return how many steps of the same device precede each. They are sorted by device."""
        return np.arange(len(self)) - self.device.searchsorted(self.device)


class Sampler(NamedTuple):
    holdings: Holdings
    batch_size: int
    key: int


@kernel
def minibatch(sampler: Sampler, device: int, number: int) -> Integers:
    """Return a uniform subset of a device's samples, by Floyd's algorithm.

    It depends on the device and the number alone. A lone sample comes twice, which leaves the
    gradient as it is and gives BatchNorm the two rows that it needs.
    """
    held, start = sampler.holdings.size[device], sampler.holdings.start[device]
    count = min(sampler.batch_size, held)
    key = subkey(subkey(sampler.key, device), number)
    taken = np.zeros(held, np.bool_)
    chosen = np.empty(min(sampler.batch_size, max(held, 2)), np.int64)
    for k in range(count):
        last = held - count + k
        pick = subkey(key, k) % (last + 1)
        pick = last if taken[pick] else pick
        taken[pick] = True
        chosen[k] = sampler.holdings.pool[start + pick]
    if count < len(chosen):
        chosen[1] = chosen[0]
    return chosen
