"""One run under way: its processes, its work, and the scheduler of rounds, impulses and probes."""

import weakref
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, cast

import numpy as np

from devsim.backends.accelerators import Accelerator
from devsim.backends.runner import Runner
from devsim.contacts.network import Block
from devsim.core.arrays import Array, on_host
from devsim.core.errors import InputError
from devsim.core.time import NEVER
from devsim.engine.actors import Actors, LimitedActors
from devsim.engine.device import Device
from devsim.engine.feed import ContactFeed
from devsim.engine.impulse import Impulse, Perturbation
from devsim.engine.interventions import InterventionEffects
from devsim.engine.limits import Limits
from devsim.engine.links import LinkModel
from devsim.engine.log import Log
from devsim.engine.probe import Probe, Reading, by_group
from devsim.engine.status import Status
from devsim.engine.timeline import Timeline
from devsim.engine.work import ImmediateWork, WorkQueue
from devsim.learning.minibatches import Steps

if TYPE_CHECKING:
    from devsim.backends.hooks import HookRunner

QUEUED_CONTACTS = 500_000
QUEUED_STEPS = 20_000
QUEUED_STEPS_PER_DEVICE = 20
"""About how much work is queued before it is done, unless something reads the models sooner."""
IMMEDIATE_SHARE = 0.05
"""Of that, where work is not queued, so that progress is still reported often."""


class Engine:
    """Built from the run's state alone, so building it again is how a run resumes or forks."""

    def __init__(
        self,
        runner: Runner,
        limits: Limits,
        probes: Sequence[Probe],
        impulse: Impulse | None,
        effects: InterventionEffects,
        feed: ContactFeed,
        log: Log,
    ) -> None:
        self.population = population = runner.population
        self._runner, self._impulse, self._effects, self.feed, self._log = (
            runner,
            impulse,
            effects,
            feed,
            log,
        )
        self._owners: dict[str, Probe] = {}
        """The probe that records each metric."""
        end, rounds = population.network.end, population.protocol.round_interval
        self._probes = [(probe, probe.times(end, rounds)) for probe in probes]
        for probe in probes:
            probe.attach(population, impulse)
        for name in ("contacts", *["train_steps", "bytes"] * population.has_models):
            population.counter(name)
        self._timeline, self._work = Timeline(population.now + 1), WorkQueue(runner)
        weakref.finalize(self, self._timeline.close)
        self._limits: tuple[LinkModel, Status] | None = None
        with runner.running():
            steps_rate = self._actors(limits).start()
        self._record()
        contact_rate = population.network.expected_contacts() / max(end, 1)
        steps = max(QUEUED_STEPS, QUEUED_STEPS_PER_DEVICE * population.size)
        share = IMMEDIATE_SHARE if isinstance(self._work, ImmediateWork) else 1
        rate = max(contact_rate / QUEUED_CONTACTS, steps_rate / steps, 1 / NEVER)
        self._stride = int(share / rate) + 1

    def _actors(self, limits: Limits) -> Actors:
        """Once a run has had limits it keeps their model: exchanges may be under way."""
        population, runner, away = self.population, self._runner, self._effects.away
        takes_time = population.has_models and population.models.task.steps_take_time
        was_limited = "links/peer" in population.state
        if limits.is_ideal and not (takes_time or away.any() or was_limited):
            return Actors(population, self._timeline, self._work)
        if not isinstance(runner, Accelerator):
            self._work = ImmediateWork(cast("HookRunner", runner))
        status = Status(limits.each, population, away)
        actors = LimitedActors(limits, population, self._timeline, self._work, status)
        self._limits = actors.links, status
        return actors

    @cached_property
    def devices(self) -> list[Device]:
        return [Device(self.population, index) for index in range(self.population.size)]

    def arrays(self) -> dict[str, Array]:
        """Return the whole state. Arrays on the host are the run's own, and not copies."""
        state = {name: on_host(array) for name, array in self.population.state.arrays.items()}
        return state | self._runner.arrays() | (self._limits[0].arrays() if self._limits else {})

    def begin(self) -> None:
        """Do what precedes all events."""
        self._observe(0)

    def advance(self, until: int, progress: Callable[[float], None]) -> None:
        """Run up to and including `until`, reporting the time that has been reached."""
        population = self.population
        while (start := population.now) < until:
            if population.has_models:
                population.models.resume()
            stop = min(until, start + self._stride, self._next_appointment())
            with self._runner.running():
                self._run_through(stop, lambda done: progress(start + done * (stop - start)))  # noqa: B023
                population.check_finite()
                population.now = stop
                if stop and (every := population.protocol.round_interval) and stop % every == 0:
                    self._hold_round()
            if stop:
                self._observe(stop)
            progress(stop)

    def _run_through(self, stop: int, progress: Callable[[float], None]) -> None:
        """Over ideal links, whole blocks of contacts go to the queue with no event for each."""
        population = self.population
        blocks = [kept for block in self.feed.until(stop) if (kept := self._effects.uncut(block))]
        population.counter("contacts")[0] += sum(map(len, blocks))
        blocks = blocks if population.protocol.uses_contacts else []
        if self._limits:
            self._timeline.start(self._limits[0].replay(Block.join(blocks)))
        self._timeline.run_through(stop)
        sent = self._work.run([] if self._limits else blocks, progress)
        self._count_bytes(0 if self._limits else sent)
        self._runner.catch_up(stop)
        self._record()

    def _hold_round(self) -> None:
        population = self.population
        self._count_bytes(self._runner.hold_round())
        population.reset_optimizers(np.flatnonzero(population.online))
        population.check_finite()
        if self._limits:
            self._limits[1].note_round()

    def _count_bytes(self, sent: int) -> None:
        if self.population.has_models:
            self.population.counter("bytes")[0] += sent

    def _record(self) -> None:
        population = self.population
        for part in self._limits or ():
            part.record()
        if population.has_models and population.models.task.settings.accept:
            population.counter("accepted_steps")[0] = population.models.accepted.sum()

    def perturb(self, perturbation: Perturbation) -> None:
        """Change a model now. To probes that follow the impulse, it is one more training step."""
        device, change = self._apply(perturbation)
        step = Steps(np.array([self.population.now]), np.array([device], np.int32), np.array([0]))
        for watcher in self.population.models.watchers:
            watcher(step, change[None])

    def _apply(self, perturbation: Perturbation) -> tuple[int, Array]:
        device, change = perturbation.apply(self.population)
        self._runner.on_impulse(device)
        return device, change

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
            changed = self._apply(self._impulse)
            for probe, _ in self._probes:
                probe.on_impulse(population, *changed)
        due = [probe for probe, times in self._probes if times[times.searchsorted(time)] == time]
        for probe in due:
            listed = probe.lists_devices(population.size)
            readings = [
                one
                for whole in probe.read(population)
                for one in by_group(whole, population.groups)
            ]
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
