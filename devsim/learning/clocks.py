"""When devices train."""

import math
from abc import ABC, abstractmethod
from typing import Literal

import numpy as np
from pydantic import Field

from devsim.core.arrays import Floats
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
    def wait(self, key: int, tick: int) -> float:
        """Return the wait before tick number `tick` of the clock `key`, in mean intervals."""


class PoissonClock(Clock):
    """Ticks come at random, at a constant rate."""

    kind: Literal["poisson"] = "poisson"

    def wait(self, key: int, tick: int) -> float:
        return -math.log(uniform(key, tick))


class RegularClock(Clock):
    """Ticks are evenly spaced."""

    kind: Literal["regular"] = "regular"
    synchronised: bool = False
    """Start all clocks together, as in rounds, instead of each at a random phase."""

    def wait(self, key: int, tick: int) -> float:
        return 1.0 if tick or self.synchronised else uniform(key, 0)
