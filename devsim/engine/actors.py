"""Devices as SimPy processes: each has a clock, trains, and comes and goes."""

import math
from collections.abc import Generator, Iterator
from contextlib import suppress
from itertools import count
from typing import Any, NamedTuple, cast

import numpy as np
from simpy import Event, Interrupt, Process

from devsim.backends.population import Population
from devsim.core.arrays import Floats, Times
from devsim.core.streams import subkey, uniform
from devsim.core.time import LONGEST
from devsim.engine.conditions import Churn
from devsim.engine.limits import Limits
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
        learns = population.has_models
        self._steps: list[int] = population.models.task.steps_per_tick.tolist() if learns else []
        self._has_data_from = population.models.task.first_steps.tolist() if learns else []

    def start(self) -> float:
        """Start a clock for each device that has data. Return their steps per nanosecond."""
        population = self._population
        if not population.has_models:
            return 0.0
        task, streams = population.models.task, population.streams
        intervals = np.empty(population.size)
        for clock, own in task.each.map(lambda own: own.clock).among(np.arange(population.size)):
            intervals[own] = clock.intervals(population.size, streams)[own]
        learners, clocks = np.flatnonzero(task.trains), set_clocks(population, intervals)
        for device in learners.tolist():
            self._timeline.start(self._clock(device, clocks, float(intervals[device])))
        return float(np.sum((task.steps_per_tick / intervals)[learners]))

    def _clock(self, device: int, clocks: Times, mean_interval: float) -> Generator[Event]:
        """`clocks` holds each device's count of ticks, and the time of its next."""
        population, at = self._population, self._timeline.at
        clock, key = (
            population.models.task.each[device].clock,
            population.streams.key("clock", device),
        )
        ticks, next_tick = clocks[0].data, clocks[1].data  # Quicker to write to than arrays.
        tick, time = ticks[device], next_tick[device]
        waits = _waits(clock, key, tick, mean_interval)
        steps, has_data_from = self._steps[device], self._has_data_from[device]
        first_wait = next(waits)
        next_tick[device] = time = time or clock.start + first_wait
        for wait in waits:
            yield at(time, TICKS)
            if time >= has_data_from:
                self._on_tick(device, time, tick * steps)
            ticks[device] = tick = tick + 1
            next_tick[device] = time = time + wait

    def _on_tick(self, device: int, time: int, first_step: int) -> None:
        for number in range(first_step, first_step + self._steps[device]):
            self._work.step(device, time, number)


class _Habits(NamedTuple):
    """What a device does at a tick."""

    step_time: int
    waits_for_merges: bool
    talking_is_busy: bool
    step_cost: float


class LimitedActors(Actors):
    """Devices that can be offline, out of energy, or busy talking or training."""

    def __init__(
        self,
        limits: Limits,
        population: Population,
        timeline: Timeline,
        work: WorkQueue,
        status: Status,
    ) -> None:
        super().__init__(population, timeline, work)
        self._status, self._churn = status, limits.each.map(lambda own: own.churn)
        self.links = LinkModel(limits, population, status, timeline, work)
        self._habits = [
            _Habits(
                int(population.models.task.each[device].step_time),
                own.policy.train_after_merge and population.protocol.merges,
                not own.policy.talk_while_training,
                own.energy.per_step if own.energy else 0.0,
            )
            for device in range(len(self._steps))
            for own in [limits.each[device]]
        ]
        self._churn_key = population.streams.key("churn")
        self._training: dict[int, Process] = {}

    def start(self) -> float:
        population, status = self._population, self._status
        if self._churn.any(bool):
            self._start_churn()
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
        status, habits = self._status, self._habits[device]
        is_busy = status.step_end[device] >= 0 or (
            habits.talking_is_busy and status.peer[device] >= 0
        )
        is_waiting = habits.waits_for_merges and not status.has_merged[device]
        cost = self._steps[device] * habits.step_cost
        if is_busy or is_waiting or not (status.online[device] and status.can_pay(cost, device)):
            return
        status.spent[device] += cost
        status.has_merged[device] = False
        if habits.step_time:
            self._begin_step(device, time, first_step)
            self._training[device] = self._timeline.start(self._train(device))
        else:
            super()._on_tick(device, time, first_step)

    def _begin_step(self, device: int, time: int, number: int) -> None:
        self._status.step_end[device] = time + self._habits[device].step_time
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
                if (number + 1) % self._steps[device]:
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

    def _start_churn(self) -> None:
        """Start stationary: a device is offline with the chance that it is at any later time."""
        population, churns = self._population, self._churn.array(bool)
        spells = population.state.zeros("links/spells", (2, population.size))
        spells[:, ~churns] = 0
        for device in np.flatnonzero(churns).tolist():
            if not spells[1, device]:
                churn = cast(Churn, self._churn[device])
                spell = int(self._luck(device, 0) < churn.offline / (churn.offline + churn.online))
                spells[:, device] = spell, population.now + 1 + self._spell_length(device, spell)
            self._timeline.start(self._come_and_go(device, spells[0].data, spells[1].data))
        population.online &= spells[0] % 2 == 0

    def _spell_length(self, device: int, spell: int) -> int:
        churn = cast(Churn, self._churn[device])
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
    state = population.state
    start = population.models.task.each.array(lambda own: int(own.clock.start))
    clocks = state.zeros("clocks", (2, population.size))
    old_intervals = state.get_or_create("clocks/intervals", intervals.copy)
    old_start = state.get_or_create("clocks/start", start.copy)
    if (is_changed := (old_start != start) | (old_intervals != intervals)).any():
        left = (clocks[1] - old_start.clip(population.now)) * (intervals / old_intervals)
        moved = start.clip(population.now) + left.clip(1, LONGEST + 1).round().astype(np.int64)
        clocks[1] = np.where(is_changed & (clocks[1] > 0), moved, clocks[1])
    old_intervals[:], state.arrays["clocks/start"] = intervals, start
    return clocks
