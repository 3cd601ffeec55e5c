"""The SimPy environment of one run, and the points at which it stops for the plan to run."""

import weakref
from collections.abc import Callable, Generator, Sequence
from functools import cached_property

import numpy as np
from simpy import Environment, Event

from devsim.backends.population import Population
from devsim.core.arrays import Array
from devsim.core.errors import InputError
from devsim.core.time import NEVER
from devsim.engine.conditions import Conditions
from devsim.engine.device import Device, set_clocks
from devsim.engine.impulse import Impulse, Perturbation
from devsim.engine.links import LinkModel
from devsim.engine.log import Log
from devsim.engine.probe import Probe, Reading
from devsim.engine.work import WorkQueue
from devsim.learning.minibatches import Steps

PLANNED_CONTACTS = 500_000
PLANNED_STEPS = 20_000
PLANNED_STEPS_PER_DEVICE = 20
"""About how much the plan holds before it runs, unless something reads the models sooner."""


class Engine:
    """Built from the population's state alone, so building it again is how a run resumes or forks.

    At one instant come contacts, training steps, a protocol's round, the impulse, then probes.
    """

    def __init__(
        self,
        population: Population,
        conditions: Conditions,
        probes: Sequence[Probe],
        impulse: Impulse | None,
        away: Array,
        log: Log,
    ) -> None:
        self.population = population
        self._log = log
        self._impulse = impulse
        self._owners: dict[str, Probe] = {}
        """The probe that records each metric."""
        end, rounds = population.network.end, population.protocol.round_interval
        self._probes = [(probe, probe.times(end, rounds)) for probe in probes]
        each = population.models.task.settings.clock.steps if population.has_models else 1
        links = (
            LinkModel(conditions, population, each, away)
            if LinkModel.is_needed(conditions, population, away)
            else None
        )
        self._queue = WorkQueue(population, links, each)
        population.protocol.attach(population)
        for probe in probes:
            probe.attach(population, impulse)
        self._env = Environment(initial_time=population.now + 1)
        self._start(_replay(self._env, population, self._queue))
        steps_rate = each * self._start_devices()
        contact_rate = population.network.expected_contacts() / max(population.network.end, 1)
        steps = max(PLANNED_STEPS, PLANNED_STEPS_PER_DEVICE * population.size)
        self._stride = (
            int(1 / max(contact_rate / PLANNED_CONTACTS, steps_rate / steps, 1 / NEVER)) + 1
        )

    @cached_property
    def devices(self) -> list[Device]:
        return [Device(self.population, index) for index in range(self.population.size)]

    def _start_devices(self) -> float:
        """Start a process for each device that has data. Return their ticks per nanosecond."""
        population = self.population
        if not population.has_models:
            return 0.0
        task = population.models.task
        intervals = task.settings.clock.intervals(population.size, population.streams)
        learners = np.flatnonzero(task.holdings.size)
        clocks = set_clocks(population, intervals)
        for index in learners.tolist():
            interval = float(intervals[index])
            self._start(self.devices[index].live(self._env, self._queue, clocks, interval))
        return float(np.sum(1 / intervals[learners]))

    def _start(self, process: Generator[Event]) -> None:
        self._env.process(process)
        # SimPy's cycles would otherwise keep the store alive until the garbage collector came by.
        weakref.finalize(self, process.close)

    def begin(self) -> None:
        """Do what precedes all events."""
        self._observe(0)

    def advance(self, until: int, progress: Callable[[float], None]) -> None:
        """Run up to and including `until`, reporting the time that has been reached."""
        population = self.population
        while (start := population.now) < until:
            stop = min(until, start + self._stride, self._next_appointment())
            self._env.run(until=stop + 1)
            self._queue.run(stop, lambda done: progress(start + done * (stop - start)))  # noqa: B023
            population.now = stop
            if stop > 0:
                if (interval := population.protocol.round_interval) and stop % interval == 0:
                    self._queue.hold_round()
                self._observe(stop)
            progress(stop)

    def perturb(self, perturbation: Perturbation) -> None:
        """Change a model now. To probes that follow the impulse, it is one more training step."""
        device, change = perturbation.apply(self.population)
        step = Steps(np.array([self.population.now]), np.array([device], np.int32), np.array([0]))
        for watcher in self.population.models.watchers:
            watcher(step, change[None])

    def _next_appointment(self) -> int:
        now, interval = max(self.population.now, 0), self.population.protocol.round_interval
        times = [
            int(due[due.searchsorted(now, "right")]) for _, due in self._probes if due[-1] > now
        ]
        if interval:
            times.append((now // interval + 1) * interval)
        if self._impulse and self._impulse.at > now:
            times.append(self._impulse.at)
        return min(times, default=NEVER)

    def _observe(self, time: int) -> None:
        population = self.population
        if self._impulse and self._impulse.at == time:
            changed = self._impulse.apply(population)
            for probe, _ in self._probes:
                probe.on_impulse(population, *changed)
        due = [probe for probe, times in self._probes if times[times.searchsorted(time)] == time]
        for probe in due:
            listed = probe.lists_devices(population.size)
            readings = list(probe.read(population))
            self._refuse_repeated_names(probe, [reading.metric for reading in readings])
            for reading in readings:
                self._log.add(time, reading if listed else reading._replace(devices=None))
        if due or time in (0, population.network.end):
            for name, count in population.counters().items():
                self._log.add(time, Reading(name, count))

    def _refuse_repeated_names(self, probe: Probe, metrics: list[str]) -> None:
        counts = self.population.counters()
        for metric in metrics:
            if (owner := self._owners.setdefault(metric, probe)) is not probe:
                other = f"the probe '{owner.kind}' does too"
            elif metric in counts:
                other = "that is one of devsim's running counts"
            elif metrics.count(metric) > 1:
                other = "does so twice in one reading"
            else:
                continue
            raise InputError(
                f"The probe '{probe.kind}' records '{metric}', and {other}. Their readings could "
                "not be told apart: give one metric another name."
            )


def _replay(env: Environment, population: Population, queue: WorkQueue) -> Generator[Event]:
    """Hand the plan each block of contacts when its time comes."""
    for block in population.network.blocks(population.now + 1):
        if block:
            yield env.timeout(int(block.time[0]) - env.now)
            queue.blocks.append(block)
