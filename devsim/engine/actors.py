"""Devices as SimPy processes: each has a clock, trains, and comes and goes."""

import math
from collections.abc import Generator, Iterator
from contextlib import suppress
from itertools import count
from typing import Any, cast

import numpy as np
from simpy import Event, Interrupt, Process

from devsim.backends.population import Population
from devsim.core.arrays import Floats, Times
from devsim.core.streams import subkey, uniform
from devsim.core.time import LONGEST
from devsim.engine.conditions import Churn, Conditions
from devsim.engine.links import LinkModel
from devsim.engine.status import Status
from devsim.engine.timeline import CHURN, STEP_ENDS, TICKS, Timeline
from devsim.engine.work import WorkQueue
from devsim.learning.clocks import Clock

WAITS_AT_ONCE = 64


class Actors:
    """The processes of a run in which nothing holds a device back: its clocks."""

    def __init__(self, population: Population, timeline: Timeline, work: WorkQueue) -> None:
        self._population, self._timeline, self._work = population, timeline, work
        self._steps = population.models.task.settings.clock.steps if population.has_models else 1

    def start(self) -> float:
        """Start a clock for each device that has data. Return their steps per nanosecond."""
        population = self._population
        if not population.has_models:
            return 0.0
        task = population.models.task
        intervals = task.settings.clock.intervals(population.size, population.streams)
        learners, clocks = np.flatnonzero(task.holdings.size), set_clocks(population, intervals)
        for device in learners.tolist():
            self._timeline.start(self._clock(device, clocks, float(intervals[device])))
        return self._steps * float(np.sum(1 / intervals[learners]))

    def _clock(self, device: int, clocks: Times, mean_interval: float) -> Generator[Event]:
        """`clocks` holds each device's count of ticks, and the time of its next."""
        population, at = self._population, self._timeline.at
        clock, key = population.models.task.settings.clock, population.streams.key("clock", device)
        ticks, next_tick = clocks[0].data, clocks[1].data  # Quicker to write to than arrays.
        tick, time = ticks[device], next_tick[device]
        waits = _waits(clock, key, tick, mean_interval)
        first_wait = next(waits)
        next_tick[device] = time = time or clock.start + first_wait
        for wait in waits:
            yield at(time, TICKS)
            self._on_tick(device, time, tick * self._steps)
            ticks[device] = tick = tick + 1
            next_tick[device] = time = time + wait

    def _on_tick(self, device: int, time: int, first_step: int) -> None:
        for number in range(first_step, first_step + self._steps):
            self._work.step(device, time, number)


class LimitedActors(Actors):
    """Devices that can be offline, out of energy, or busy talking or training."""

    def __init__(
        self,
        conditions: Conditions,
        population: Population,
        timeline: Timeline,
        work: WorkQueue,
        status: Status,
    ) -> None:
        super().__init__(population, timeline, work)
        self._status, self._churn = status, conditions.churn
        self.links = LinkModel(conditions, population, status, timeline, work)
        policy, learning = (
            conditions.policy,
            population.has_models and population.models.task.settings,
        )
        self._step_time = int(learning.step_time) if learning else 0
        self._waits_for_merges = policy.train_after_merge and population.protocol.merges
        self._talking_is_busy = not policy.talk_while_training
        self._tick_cost = self._steps * conditions.energy.per_step if conditions.energy else 0.0
        self._churn_key = population.streams.key("churn")
        self._training: dict[int, Process] = {}

    def start(self) -> float:
        population, status = self._population, self._status
        if self._churn:
            spells = population.state.get_or_create("links/spells", self._first_spells)
            population.online &= spells[0] % 2 == 0
            for device in range(population.size):
                self._timeline.start(self._come_and_go(device, spells[0].data, spells[1].data))
        if population.now < 0 and population.protocol.round_interval:
            status.note_round()  # Training begins with the server's first model.
        self.links.resume()
        for device in np.flatnonzero(np.asarray(status.step_end) >= 0).tolist():
            if status.online[device]:
                self._work.begin_step(device, population.now, status.step_number[device])
                self._training[device] = self._timeline.start(self._train(device))
            else:
                self._stop_training(device)
        return super().start()

    def _on_tick(self, device: int, time: int, first_step: int) -> None:
        status = self._status
        is_busy = status.step_end[device] >= 0 or (
            self._talking_is_busy and status.peer[device] >= 0
        )
        is_waiting = self._waits_for_merges and not status.has_merged[device]
        can_pay = status.can_pay(self._tick_cost, device, device)
        if is_busy or is_waiting or not (status.online[device] and can_pay):
            return
        status.spent[device] += self._tick_cost
        status.has_merged[device] = False
        if self._step_time:
            self._begin_step(device, time, first_step)
            self._training[device] = self._timeline.start(self._train(device))
        else:
            super()._on_tick(device, time, first_step)

    def _begin_step(self, device: int, time: int, number: int) -> None:
        self._status.step_end[device] = time + self._step_time
        self._status.step_number[device] = number
        self._work.begin_step(device, time, number)

    def _train(self, device: int) -> Generator[Event]:
        """Finish the step that has begun, and take the rest of its tick's."""
        status = self._status
        with suppress(Interrupt):
            while status.step_end[device] >= 0:
                time, number = status.step_end[device], status.step_number[device]
                yield self._timeline.at(time, STEP_ENDS)
                status.step_end[device] = -1
                self._work.end_step(device, time, number)
                if (number + 1) % self._steps:
                    self._begin_step(device, time, number + 1)

    def _stop_training(self, device: int) -> None:
        self._status.step_end[device] = -1
        self._work.drop_step(device)

    def _come_and_go(self, device: int, spell: Any, spell_end: Any) -> Generator[Event]:
        """`spell` counts how often each device has left or returned. Even means online."""
        status = self._status
        while True:
            yield self._timeline.at(now := spell_end[device], CHURN)
            spell[device] += 1
            spell_end[device] += self._spell_length(device, spell[device])
            status.online[device] = spell[device] % 2 == 0 and not status.away[device]
            self.links.cut(device, now)
            if status.step_end[device] >= 0:
                self._stop_training(device)
                self._training[device].interrupt()

    def _first_spells(self) -> Times:
        """Start stationary: a device is offline with the chance that it is at any later time."""
        churn, population = cast(Churn, self._churn), self._population
        offline, devices = churn.offline / (churn.offline + churn.online), range(population.size)
        spells = [int(self._luck(device, 0) < offline) for device in devices]
        ends = [
            population.now + 1 + self._spell_length(device, spells[device]) for device in devices
        ]
        return np.array([spells, ends], np.int64)

    def _spell_length(self, device: int, spell: int) -> int:
        churn = cast(Churn, self._churn)
        length = -(churn.offline if spell % 2 else churn.online) * math.log(
            self._luck(device, spell + 1)
        )
        return max(int(min(length, LONGEST + 1e6)), 1)

    def _luck(self, device: int, draw: int) -> float:
        return uniform(subkey(self._churn_key, device), draw)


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
