"""A device: a model, and the SimPy process that runs its training clock."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from itertools import count
from typing import TYPE_CHECKING

import numpy as np
from simpy import Environment, Event, Timeout

from devsim.backends.population import Population
from devsim.core.arrays import Floats, Times
from devsim.core.time import LONGEST
from devsim.engine.work import WorkQueue
from devsim.learning.clocks import Clock

if TYPE_CHECKING:
    from torch import nn

WAITS_AT_ONCE = 64


class Device:
    """One participant. All that it knows lives in the population's arrays, at its index."""

    def __init__(self, population: Population, index: int) -> None:
        self.population = population
        self.index = index

    def __repr__(self) -> str:
        return f"Device({self.id!r})"

    @property
    def id(self) -> str:
        """Its name in the trace."""
        return self.population.network.ids[self.index]

    @property
    def model(self) -> nn.Module:
        """A copy of its model as it stands, in evaluation mode."""
        return self.population.models.module(self.index)

    @property
    def samples(self) -> np.ndarray:
        """The indices of the training samples that it holds."""
        return self.population.models.task.holdings.of(self.index).copy()

    def live(
        self, env: Environment, queue: WorkQueue, clocks: Times, mean_interval: float
    ) -> Generator[Event]:
        """Ask the plan for training at each tick. `clocks` holds tick counts and next ticks."""
        population, device = self.population, self.index
        clock, key = population.models.task.settings.clock, population.streams.key("clock", device)
        ticks, next_tick = clocks[0].data, clocks[1].data  # Quicker to write to than arrays.
        tick, time = ticks[device], next_tick[device]
        waits = _waits(clock, key, tick, mean_interval)
        first_wait = next(waits)
        next_tick[device] = time = time or clock.start + first_wait
        for wait in waits:
            yield Timeout(env, time - env.now)
            queue.ticks += time, device, tick
            ticks[device] = tick = tick + 1
            next_tick[device] = time = time + wait


def _waits(clock: Clock, key: int, tick: int, mean_interval: float) -> Iterator[int]:
    """Yield the nanoseconds before each tick from `tick` on."""
    for first in count(tick, WAITS_AT_ONCE):
        waits = np.minimum(clock.waits(key, first, WAITS_AT_ONCE) * mean_interval, LONGEST + 1)
        yield from np.maximum(waits.round(), 1).astype(np.int64).tolist()


def set_clocks(population: Population, intervals: Floats) -> Times:
    """Return the tick counts and next ticks, with waits under way stretched to new intervals."""
    state, start = population.state, population.models.task.settings.clock.start
    clocks = state.zeros("clocks", (2, population.size))
    old_intervals = state.get_or_create("clocks/intervals", intervals.copy)
    old_start = state.get_or_create("clocks/start", lambda: np.array([int(start)]))
    if old_start[0] != start or (old_intervals != intervals).any():
        left = (clocks[1] - max(population.now, old_start[0])) * (intervals / old_intervals)
        moved = max(population.now, start) + left.clip(1, LONGEST + 1).round().astype(np.int64)
        clocks[1] = np.where(clocks[1] > 0, moved, 0)
        old_intervals[:], old_start[0] = intervals, start
    return clocks
