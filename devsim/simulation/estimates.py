"""What a run will take, found without doing it."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import psutil

from devsim.contacts.network import Network
from devsim.core.arrays import Array
from devsim.core.errors import InputError
from devsim.core.state import State
from devsim.core.streams import Streams
from devsim.core.threads import Threads
from devsim.core.time import Duration, readable
from devsim.core.units import readable_bytes
from devsim.engine.interventions import InterventionEffects
from devsim.engine.links import contact_duration, has_instants
from devsim.learning.minibatches import Steps
from devsim.protocols.channels import Layers
from devsim.scenario.schema import Scenario
from devsim.simulation.assembly import own_threads, task_of
from devsim.simulation.outputs import contact_outputs, learning_outputs

if TYPE_CHECKING:
    from devsim.backends.gpu.processor import Gpu
    from devsim.learning.task import Task

MOST_STEPS = 10**10
MOST_ROUNDS = 10**8
MOST_SPELLS = 10**10

PROCESS_BYTES = {False: 250e6, True: 750e6}
"""The interpreter and its libraries, without and with torch."""
READING_BYTES = 120
"""One device's reading in the log and in the tables."""

CONTACT_SECONDS = {True: 4e-8, False: 5e-6}
"""Over ideal links, and over limited ones."""
TICK_SECONDS = 4e-6
SECONDS_PER_BYTE = 2e-10
"""To read and write a byte of two rows. These three are typical, and steps are timed."""


class Estimate(NamedTuple):
    devices: int
    links: int
    contacts: int
    steps: int
    duration: Duration
    parameters: int
    samples: Array | None
    """How many training samples each device holds."""
    memory: int
    """Bytes, for one run."""
    gpu_memory: int
    """The bytes of its models and data, which a GPU would have to hold."""
    seconds: float
    """For one run on one thread."""
    notes: Sequence[str]
    outputs: Mapping[str, str]
    """Digests of what the user's own kinds return."""


def estimate(scenario: Scenario) -> Estimate:
    """Size up replicate 0, and raise whatever building it would."""
    streams = Streams(scenario.seed)
    network = scenario.contacts.build(streams, scenario.duration)
    task = task_of(scenario, network, streams)
    check(scenario, network, task)
    _check_interventions(scenario, network, streams)
    if task and (scenario.impulse or any(change.impulse for change in scenario.interventions)):
        task.settings.init.check_impulse(task)
    contacts, steps = network.expected_contacts(), _steps(network, task)
    following = _probe_memory(scenario, network, task)
    seconds = contacts * (
        CONTACT_SECONDS[scenario.is_ideal] + SECONDS_PER_BYTE * following / network.size
    )
    if task:
        with own_threads(scenario):
            seconds += _learning_seconds(scenario, network, task)
    return Estimate(
        devices=network.size,
        links=network.link_count(),
        contacts=round(contacts),
        steps=round(steps),
        duration=Duration(network.end),
        parameters=task.layout.parameter_count if task else 0,
        samples=task.holdings.size if task else None,
        memory=_memory(scenario, network, task),
        gpu_memory=_model_memory(scenario, task) + _data_memory(task) if task else 0,
        seconds=seconds,
        notes=[*network.notes, *_notes(scenario, network, task)],
        outputs=learning_outputs(task) | contact_outputs(scenario, network),
    )


def check(scenario: Scenario, network: Network, task: Task | None) -> None:
    """Refuse a run that cannot work, on any machine."""
    contact_duration(scenario, network)
    if scenario.impulse:
        scenario.impulse.target(network)
    for channel in scenario.channel:
        if task and isinstance(channel, Layers):
            channel.named([slot.name for slot in task.layout.tensors])
    for probe in scenario.probes.values():
        probe.times(network.end)
    churn, interval = scenario.churn, scenario.protocol.round_interval
    rounds = network.end / interval if interval else 0
    spells = 2 * network.size * network.end / (churn.online + churn.offline) if churn else 0
    for count, most, what, key in (
        (_steps(network, task), MOST_STEPS, "training steps", "learning.clock.mean_interval"),
        (rounds, MOST_ROUNDS, "rounds", "the time between rounds"),
        (spells, MOST_SPELLS, "spells online or offline", "`churn`"),
    ):
        if count > most:
            raise InputError(
                f"This run would take {count:.2g} {what}, over the limit of {most:.0e}. "
                f"Check the units of `duration` and {key}."
            )


def _check_interventions(scenario: Scenario, network: Network, streams: Streams) -> None:
    """Refuse now what would otherwise stop the run part-way."""
    unshuffled = [change.model_copy(update={"shuffle": ()}) for change in scenario.schedule()]
    InterventionEffects.of(unshuffled, network, streams)
    phase = scenario.without_interventions()
    for change in scenario.schedule():
        before, phase = phase, phase.after(change)
        if change.at > network.end:
            break
        try:
            if (phase.contacts, phase.duration) != (before.contacts, before.duration):
                network = phase.contacts.build_changed(streams, scenario.duration, phase.duration)
            if change.set:
                check(phase, network, task_of(phase, network, streams))
        except InputError as error:
            raise InputError(f"After the intervention at {change.at}: {error}") from None


def refuse_too_large(
    scenario: Scenario, network: Network, task: Task | None, gpu: Gpu | None
) -> None:
    if gpu and task:
        needed = _model_memory(scenario, task)
        refuse_beyond(gpu.room(needed), needed, "This run", on_gpu=True)
    refuse_beyond(psutil.virtual_memory().total, _memory(scenario, network, task), "This run")


def refuse_beyond(room: float, needed: int, run: str, on_gpu: bool = False) -> None:
    if needed > room:
        place, remedy = ("GPU", "the device 'cpu'") if on_gpu else ("machine", "fewer readings")
        raise InputError(
            f"{run} needs about {readable_bytes(needed)} of memory on the {place}, which has room "
            f"for {readable_bytes(room)}. Use fewer devices, a smaller model or {remedy}."
        )


def _steps(network: Network, task: Task | None) -> float:
    if task is None:
        return 0.0
    clock = task.settings.clock
    ticks = max(network.end - clock.start, 0) / clock.mean_interval
    return float(ticks * clock.steps * np.count_nonzero(task.holdings.size))


def _memory(scenario: Scenario, network: Network, task: Task | None) -> int:
    total = PROCESS_BYTES[task is not None] + _probe_memory(scenario, network, task)
    for probe in scenario.probes.values():
        listed = network.size * probe.lists_devices(network.size)
        total += 2 * READING_BYTES * listed * len(probe.times(network.end))
    if task:
        total += _model_memory(scenario, task) + 2 * _data_memory(task)
    return int(total)


def _probe_memory(scenario: Scenario, network: Network, task: Task | None) -> int:
    parameters = task.layout.parameter_count if task else 0
    return sum(probe.memory(network.size, parameters) for probe in scenario.probes.values())


def _model_memory(scenario: Scenario, task: Task) -> int:
    rows = 1 + task.settings.optimizer.moment_count + scenario.protocol.extra_rows
    return int(task.devices * rows * task.layout.size * task.layout.dtype.itemsize)


def _data_memory(task: Task) -> int:
    return task.data.train.raw.nbytes + task.data.test.raw.nbytes


def _learning_seconds(scenario: Scenario, network: Network, task: Task) -> float:
    from devsim.backends.store import ModelStore
    from devsim.learning.partitions import Holdings

    row = task.layout.row_of(task.new_module(0))
    models = ModelStore(task, State({"models/weights": row[None]}), Threads(), size=1)
    sampler = task.sampler._replace(holdings=Holdings.in_common(task.holdings.pool, 1))
    trial = Steps(np.zeros(4, np.int64), np.zeros(4, np.int32), np.arange(4))
    step = (
        _timed(lambda: models.executor.train(trial, sampler, np.zeros(4))) / len(trial)
        + TICK_SECONDS
    )
    score = models.scorer(few := task.data.test[:200])
    sample = _timed(lambda: score(0)) / len(few)
    scored = 2.0 * len(task.held_out or ()) * _steps(network, task)
    for probe in scenario.probes.values():
        scored += network.size * len(probe.times(network.end)) * probe.samples_scored(task)
    merged = network.expected_contacts() * scenario.protocol.uses_contacts * row.nbytes
    init = task.settings.init
    drawing = _timed(lambda: init.draw(task, 0)) * (network.size if init.draws_for_each else 1)
    return drawing + step * _steps(network, task) + sample * scored + SECONDS_PER_BYTE * merged


def _timed(work: Callable[[], object]) -> float:
    """Return the least time of three calls, the first of which may compile."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def _notes(scenario: Scenario, network: Network, task: Task | None) -> list[str]:
    notes = []
    if task and (idle := np.count_nonzero(task.holdings.size == 0)):
        notes.append(f"{idle:,} of {network.size:,} devices hold no samples, and only merge.")
    if task and _steps(network, task) < network.size:
        notes.append(
            f"Devices train less than once each: the run lasts {readable(network.end)}, and "
            f"learning.clock.mean_interval is {task.settings.clock.mean_interval}."
        )
    timed = [phase.links for phase in scenario.phases() if phase.links.takes_time]
    if any(links.contact_duration is None for links in timed) and has_instants(network):
        notes.append(
            f"Each contact is taken to last {Duration(network.resolution or 0)}, from how the "
            "trace was sampled. If that is wrong, set links.contact_duration."
        )
    for change in filter(None, [scenario.impulse, *scenario.interventions]):
        if change.at > network.end:
            notes.append(f"The change at {change.at} falls after the end of the run.")
    return notes
