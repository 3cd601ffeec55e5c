"""When devices train."""

import math
from abc import ABC, abstractmethod
from typing import Literal

import numpy as np
from pydantic import Field

from devsim.core.arrays import Floats, kernel
from devsim.core.settings import Component
from devsim.core.streams import Streams, uniform
from devsim.core.time import MINUTE, Duration, Interval


class Clock(Component, ABC):
    """Each device's training clock."""

    default_kind = "poisson"

    mean_interval: Interval = Duration(30 * MINUTE)
    """The mean time between a device's ticks."""
    start: Duration = Duration(0)
    """No device trains before this time."""
    steps: int = Field(1, ge=1, le=10_000)
    """The minibatches trained on at each tick."""
    speed_spread: float = Field(0.0, ge=0, le=3)
    """The standard deviation of the logarithm of the devices' speeds, whose mean is 1."""

    def intervals(self, devices: int, streams: Streams) -> Floats:
        """Return each device's mean interval, in nanoseconds."""
        spread = self.speed_spread
        speeds = streams.generator("speeds").lognormal(-(spread**2) / 2, spread, devices)
        return np.asarray(int(self.mean_interval) / speeds)

    @abstractmethod
    def waits(self, key: int, first: int, count: int) -> Floats:
        """Return the waits, in mean intervals, before ticks of the clock `key` from `first` on."""


class PoissonClock(Clock):
    """Ticks come at random, at a constant rate."""

    kind: Literal["poisson"] = "poisson"

    def waits(self, key: int, first: int, count: int) -> Floats:
        return _exponentials(key, first, count)


class RegularClock(Clock):
    """Ticks are evenly spaced."""

    kind: Literal["regular"] = "regular"
    synchronised: bool = False
    """Start all clocks together, as in rounds, instead of each at a random phase."""

    def waits(self, key: int, first: int, count: int) -> Floats:
        waits = np.ones(count)
        if not (first or self.synchronised):
            waits[0] = uniform(key, 0)
        return waits


@kernel
def _exponentials(key: int, first: int, count: int) -> Floats:
    waits = np.empty(count)
    for k in range(count):
        waits[k] = -math.log(uniform(key, first + k))
    return waits
