"""The SimPy environment of one run, and the points at which it stops for the plan to run."""

import weakref
from collections.abc import Callable, Generator, Sequence
from functools import cached_property

import numpy as np
from simpy import Environment, Event

from devsim.core.arrays import Array
from devsim.core.errors import InputError
from devsim.core.time import NEVER
from devsim.engine.conditions import Conditions
from devsim.engine.device import Device, set_clocks
from devsim.engine.gate import Gate
from devsim.engine.impulse import Blow, Impulse
from devsim.engine.log import Log
from devsim.engine.plan import Plan
from devsim.engine.probe import Probe, Reading
from devsim.learning.minibatches import Steps
from devsim.protocols.fleet import Fleet

PLANNED_CONTACTS = 500_000
PLANNED_STEPS = 20_000
PLANNED_STEPS_PER_DEVICE = 20
"""About how much the plan holds before it runs, unless something reads the models sooner."""


class Engine:
    """Built from the fleet's state alone, so building it again is how a run resumes or forks.

    At one instant come contacts, training steps, a protocol's round, the impulse, then probes.
    """

    def __init__(
        self,
        fleet: Fleet,
        conditions: Conditions,
        probes: Sequence[Probe],
        impulse: Impulse | None,
        away: Array,
        log: Log,
    ) -> None:
        self.fleet = fleet
        self._log = log
        self._impulse = impulse
        self._owners: dict[str, Probe] = {}
        """The probe that records each metric."""
        end, rounds = fleet.network.end, fleet.protocol.round_interval
        self._probes = [(probe, probe.times(end, rounds)) for probe in probes]
        each = fleet.bank.task.settings.clock.steps if fleet.has_models else 1
        gate = (
            Gate(conditions, fleet, each, away) if Gate.is_needed(conditions, fleet, away) else None
        )
        self._plan = Plan(fleet, gate, each)
        fleet.protocol.attach(fleet)
        for probe in probes:
            probe.attach(fleet, impulse)
        self._env = Environment(initial_time=fleet.now + 1)
        self._start(_replay(self._env, fleet, self._plan))
        steps_rate = each * self._start_devices()
        contact_rate = fleet.network.expected_contacts() / max(fleet.network.end, 1)
        steps = max(PLANNED_STEPS, PLANNED_STEPS_PER_DEVICE * fleet.size)
        self._stride = (
            int(1 / max(contact_rate / PLANNED_CONTACTS, steps_rate / steps, 1 / NEVER)) + 1
        )

    @cached_property
    def devices(self) -> list[Device]:
        return [Device(self.fleet, index) for index in range(self.fleet.size)]

    def _start_devices(self) -> float:
        """Start a process for each device that has data. Return their ticks per nanosecond."""
        fleet = self.fleet
        if not fleet.has_models:
            return 0.0
        task = fleet.bank.task
        intervals = task.settings.clock.intervals(fleet.size, fleet.streams)
        learners = np.flatnonzero(task.holdings.size)
        clocks = set_clocks(fleet, intervals)
        for index in learners.tolist():
            interval = float(intervals[index])
            self._start(self.devices[index].live(self._env, self._plan, clocks, interval))
        return float(np.sum(1 / intervals[learners]))

    def _start(self, process: Generator[Event]) -> None:
        self._env.process(process)
        # SimPy's cycles would otherwise keep the bank alive until the garbage collector came by.
        weakref.finalize(self, process.close)

    def begin(self) -> None:
        """Do what precedes all events."""
        self._observe(0)

    def advance(self, until: int, progress: Callable[[float], None]) -> None:
        """Run up to and including `until`, reporting the time that has been reached."""
        fleet = self.fleet
        while (start := fleet.now) < until:
            stop = min(until, start + self._stride, self._next_appointment())
            self._env.run(until=stop + 1)
            self._plan.run(stop, lambda done: progress(start + done * (stop - start)))  # noqa: B023
            fleet.now = stop
            if stop > 0:
                if (interval := fleet.protocol.round_interval) and stop % interval == 0:
                    self._plan.hold_round()
                self._observe(stop)
            progress(stop)

    def jolt(self, blow: Blow) -> None:
        """Change a model now. To probes that follow the impulse, it is one more training step."""
        device, change = blow.strike(self.fleet)
        step = Steps(np.array([self.fleet.now]), np.array([device], np.int32), np.array([0]))
        for watcher in self.fleet.bank.watchers:
            watcher(step, change[None])

    def _next_appointment(self) -> int:
        now, interval = max(self.fleet.now, 0), self.fleet.protocol.round_interval
        times = [
            int(due[due.searchsorted(now, "right")]) for _, due in self._probes if due[-1] > now
        ]
        if interval:
            times.append((now // interval + 1) * interval)
        if self._impulse and self._impulse.at > now:
            times.append(self._impulse.at)
        return min(times, default=NEVER)

    def _observe(self, time: int) -> None:
        fleet = self.fleet
        if self._impulse and self._impulse.at == time:
            struck = self._impulse.strike(fleet)
            for probe, _ in self._probes:
                probe.feel(fleet, *struck)
        due = [probe for probe, times in self._probes if times[times.searchsorted(time)] == time]
        for probe in due:
            listed = probe.lists_devices(fleet.size)
            readings = list(probe.read(fleet))
            self._refuse_repeated_names(probe, [reading.metric for reading in readings])
            for reading in readings:
                self._log.add(time, reading if listed else reading._replace(devices=None))
        if due or time in (0, fleet.network.end):
            for name, count in fleet.tallies().items():
                self._log.add(time, Reading(name, count))

    def _refuse_repeated_names(self, probe: Probe, metrics: list[str]) -> None:
        counts = self.fleet.tallies()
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


def _replay(env: Environment, fleet: Fleet, plan: Plan) -> Generator[Event]:
    """Hand the plan each block of contacts when its time comes."""
    for block in fleet.network.blocks(fleet.now + 1):
        if block:
            yield env.timeout(int(block.time[0]) - env.now)
            plan.blocks.append(block)
