"""A device: a model, and the SimPy process that runs its training clock."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from itertools import count
from typing import TYPE_CHECKING

import numpy as np
from simpy import Environment, Event, Timeout

from devsim.core.arrays import Floats, Times
from devsim.core.time import LONGEST
from devsim.engine.plan import Plan
from devsim.learning.clocks import Clock
from devsim.protocols.fleet import Fleet

if TYPE_CHECKING:
    from torch import nn

WAITS_AT_ONCE = 64


class Device:
    """One participant. All that it knows lives in the fleet's arrays, at its index."""

    def __init__(self, fleet: Fleet, index: int) -> None:
        self.fleet = fleet
        self.index = index

    def __repr__(self) -> str:
        return f"Device({self.id!r})"

    @property
    def id(self) -> str:
        """Its name in the trace."""
        return self.fleet.network.ids[self.index]

    @property
    def model(self) -> nn.Module:
        """A copy of its model as it stands, in evaluation mode."""
        return self.fleet.bank.module(self.index)

    @property
    def samples(self) -> np.ndarray:
        """The indices of the training samples that it holds."""
        return self.fleet.bank.task.holdings.of(self.index).copy()

    def live(
        self, env: Environment, plan: Plan, clocks: Times, mean_interval: float
    ) -> Generator[Event]:
        """Ask the plan for training at each tick. `clocks` holds tick counts and next ticks."""
        fleet, device = self.fleet, self.index
        clock, key = fleet.bank.task.settings.clock, fleet.streams.key("clock", device)
        ticks, next_tick = clocks[0].data, clocks[1].data  # Quicker to write to than arrays.
        tick, time = ticks[device], next_tick[device]
        waits = _waits(clock, key, tick, mean_interval)
        first_wait = next(waits)
        next_tick[device] = time = time or clock.start + first_wait
        for wait in waits:
            yield Timeout(env, time - env.now)
            plan.ticks += time, device, tick
            ticks[device] = tick = tick + 1
            next_tick[device] = time = time + wait


def _waits(clock: Clock, key: int, tick: int, mean_interval: float) -> Iterator[int]:
    """Yield the nanoseconds before each tick from `tick` on."""
    for first in count(tick, WAITS_AT_ONCE):
        waits = np.minimum(clock.waits(key, first, WAITS_AT_ONCE) * mean_interval, LONGEST + 1)
        yield from np.maximum(waits.round(), 1).astype(np.int64).tolist()


def set_clocks(fleet: Fleet, intervals: Floats) -> Times:
    """Return the tick counts and next ticks, with waits under way stretched to new intervals."""
    state, start = fleet.state, fleet.bank.task.settings.clock.start
    clocks = state.zeros("clocks", (2, fleet.size))
    old_intervals = state.claim("clocks/intervals", intervals.copy)
    old_start = state.claim("clocks/start", lambda: np.array([int(start)]))
    if old_start[0] != start or (old_intervals != intervals).any():
        left = (clocks[1] - max(fleet.now, old_start[0])) * (intervals / old_intervals)
        moved = max(fleet.now, start) + left.clip(1, LONGEST + 1).round().astype(np.int64)
        clocks[1] = np.where(clocks[1] > 0, moved, 0)
        old_intervals[:], old_start[0] = intervals, start
    return clocks
