"""Training steps, and the samples that each one sees."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from devsim.core.arrays import Array, Indices, Integers, Times, kernel
from devsim.core.streams import subkey, uniform
from devsim.learning.holdings import Holdings, arrived

NO_SAMPLE = -1
"""Pads a short minibatch. As an index it is the last sample, whose loss then counts for nothing."""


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

    def of_different_devices(self, most: int) -> Iterator[Array]:
        """Yield the places of up to `most` steps at a time, keeping each device's order."""
        turns = self.turns()
        for due in np.split(np.argsort(turns, kind="stable"), np.bincount(turns).cumsum()[:-1]):
            yield from (due[start : start + most] for start in range(0, len(due), most))


class Sampler(NamedTuple):
    holdings: Holdings
    batch_size: int
    key: int
    is_poisson: bool = False
    """Whether each sample joins a minibatch by chance, as differential privacy needs."""


@kernel
def sampling_rate(sampler: Sampler, device: int) -> float:
    """Return that chance. It counts samples that are yet to arrive, so that it never changes."""
    held = sampler.holdings.size[device]
    return min(sampler.batch_size / held, 1.0) if held else 0.0


@kernel
def minibatch(sampler: Sampler, device: int, number: int, time: int) -> Integers:
    """Return a uniform subset of the samples that a device has by a time, by Floyd's algorithm.

    It depends on the device and the number alone. A lone sample comes twice, which leaves the
    gradient as it is and gives BatchNorm the two rows that it needs.
    """
    held, start = arrived(sampler.holdings, device, time), sampler.holdings.start[device]
    key = subkey(subkey(sampler.key, device), number)
    if sampler.is_poisson:
        rate = sampling_rate(sampler, device)
        joined = np.array([start + k for k in range(held) if uniform(key, k) < rate])
        return sampler.holdings.pool[joined]  # type: ignore[no-any-return]
    count = min(sampler.batch_size, held)
    taken = np.zeros(min(held, count * count), np.bool_)  # By remainder: all could be millions.
    chosen = np.empty(min(sampler.batch_size, max(held, 2)), np.int64)
    for k in range(count):
        last = held - count + k
        pick = subkey(key, k) % (last + 1)
        if taken[pick % len(taken)] and (len(taken) == held or pick in chosen[:k]):
            pick = last
        taken[pick % len(taken)], chosen[k] = True, pick
    chosen[count:] = chosen[0]
    return sampler.holdings.pool[start + chosen]  # type: ignore[no-any-return]


def minibatches(sampler: Sampler, steps: Steps) -> Integers:
    longest = min(sampler.batch_size, max(sampler.holdings.size.max(), 2))
    batches = np.full((len(steps), longest), NO_SAMPLE)
    return _fill(batches, sampler, steps.device, steps.number, steps.time)


@kernel
def _fill(
    batches: Integers, sampler: Sampler, devices: Indices, numbers: Integers, times: Integers
) -> Integers:
    for k in range(len(devices)):
        for place, sample in enumerate(minibatch(sampler, devices[k], numbers[k], times[k])):
            batches[k, place] = sample
    return batches
