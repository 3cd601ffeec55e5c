"""What a run will take, found without doing it."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import psutil

from devsim.adversaries.aggregators import Aggregator
from devsim.contacts.network import Network
from devsim.core.arrays import Array
from devsim.core.errors import InputError, suggest
from devsim.core.state import State
from devsim.core.streams import Streams
from devsim.core.threads import Threads
from devsim.core.time import NEVER, Duration, readable
from devsim.core.units import readable_bytes
from devsim.engine.links import has_instants
from devsim.learning.minibatches import Steps, sampling_rate
from devsim.probes.evaluation import Scoring
from devsim.protocols.channels import Layers
from devsim.results.measures import OTHERS, Measure
from devsim.scenario.schema import Scenario
from devsim.simulation.assembly import Setting, own_threads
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


def _end(scenario: Scenario, first: Setting) -> Duration:
    is_moved = any("duration" in change.set for change in scenario.interventions)
    last = Setting.of(scenario, first.streams, len(scenario.interventions)) if is_moved else first
    return Duration(last.deployment.network.end)


def estimate(scenario: Scenario) -> Estimate:
    """Size up replicate 0, and raise whatever building it would."""
    setting = Setting.of(scenario, Streams(scenario.seed), 0)
    network, task = setting.deployment.network, setting.task
    check(setting)
    _check_interventions(scenario, setting)
    _check_report(scenario, setting)
    if task and (scenario.impulse or any(change.impulse for change in scenario.interventions)):
        task.settings.init.check_impulse(task)
    contacts, steps = network.expected_contacts(), _steps(network, task)
    following = _probe_memory(scenario, network, task)
    seconds = contacts * (
        CONTACT_SECONDS[setting.limits.is_ideal] + SECONDS_PER_BYTE * following / network.size
    )
    if task:
        with own_threads(scenario):
            seconds += _learning_seconds(scenario, network, task)
    return Estimate(
        devices=network.size,
        links=network.link_count(),
        contacts=round(contacts),
        steps=round(steps),
        duration=_end(scenario, setting),
        parameters=task.layout.parameter_count if task else 0,
        samples=task.holdings.size[~setting.deployment.groups.is_relay] if task else None,
        memory=_memory(scenario, network, task),
        gpu_memory=_model_memory(scenario, task) + _data_memory(task) if task else 0,
        seconds=seconds,
        notes=[*network.notes, *_notes(scenario, setting)],
        outputs=learning_outputs(task)
        | contact_outputs(scenario, setting.deployment.surroundings.network),
    )


def check(setting: Setting) -> None:
    """Refuse a run that cannot work, on any machine."""
    scenario, network, task, each = (
        setting.scenario,
        setting.deployment.network,
        setting.task,
        setting.each,
    )
    setting.deployment.limits(scenario, each)
    if scenario.impulse:
        scenario.impulse.target(network)
    for channel in (one for own in each.values for one in (*own.protocol.channels, *own.channel)):
        if task and isinstance(channel, Layers):
            channel.check(task.tensor_names)
    if task and task.privacy:
        from devsim.learning.private_task import check_private

        check_private(task, is_pooled=scenario.protocol.kind == "central")
    for attack in filter(None, setting.deployment.attacks().values):
        assert task
        attack.check(task)
    for defence in scenario.defence if scenario.protocol.round_interval else ():
        if isinstance(defence, Aggregator) and task and defence.least > task.trains.sum():
            raise InputError(
                f"The defence '{defence.kind}' needs {defence.least} models, and only "
                f"{task.trains.sum()} devices send the server one. Lower defence.attackers."
            )
    for probe in scenario.all_probes:
        probe.times(network.end)
        if task:
            probe.check(task)
    rounds = network.end / interval if (interval := scenario.protocol.round_interval) else 0
    cycles = each.array(lambda own: own.churn.online + own.churn.offline if own.churn else np.inf)
    spells = 2 * network.end * np.sum(1 / cycles)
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


def _check_interventions(scenario: Scenario, setting: Setting) -> None:
    """Refuse now what would otherwise stop the run part-way."""
    unshuffled = [change.model_copy(update={"shuffle": ()}) for change in scenario.schedule()]
    whole = scenario.model_copy(update={"interventions": tuple(unshuffled)})
    for applied, change in enumerate(unshuffled, 1):
        if change.at > setting.deployment.network.end:
            change = change.model_copy(update={"set": {}})
        try:
            setting = setting.after(change, whole, applied)
            if change.set:
                check(setting)
        except InputError as error:
            raise InputError(f"After the intervention at {change.at}: {error}") from None


def _check_report(scenario: Scenario, setting: Setting) -> None:
    """Refuse now a `report.metric` that no probe will record, and a target in per cent."""
    if scenario.report.metric:
        Measure.of(scenario.report.metric, scenario.groups).check_target(scenario.report.target)
    probes = [probe for phase in scenario.phases() for probe in phase.probes.values()]
    if not ((chosen := scenario.report.metric) and setting.task):
        return
    scoring = (probe for probe in probes if isinstance(probe, Scoring))
    names = [metric.name for probe in scoring for metric in probe.metrics_for(setting.task)]
    names += [f"{name}/{group}" for name in names for group in setting.deployment.groups.named]
    if chosen in names or Measure.of(chosen, setting.deployment.groups.named).kind in OTHERS:
        return
    if all(probe.is_built_in() for probe in probes):
        hint = suggest(chosen, names) if names else ""
        raise InputError(
            f"report.metric is '{chosen}', which no probe records. {hint} List others under "
            "probes.evaluation.metrics."
        )
    if scenario.report.higher_is_better is None:
        raise InputError(f"Say with report.higher_is_better which way '{chosen}' is better.")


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
    each, first = task.each, task.first_steps
    starts = np.maximum(each.array(lambda own: int(own.clock.start)), first)
    rates = each.array(lambda own: own.clock.steps / own.clock.mean_interval)
    return float(np.sum((network.end - starts).clip(0) * rates * task.trains))


def _memory(scenario: Scenario, network: Network, task: Task | None) -> int:
    total = PROCESS_BYTES[task is not None] + _probe_memory(scenario, network, task)
    for probe in scenario.all_probes:
        listed = network.size * probe.lists_devices(network.size)
        total += 2 * READING_BYTES * listed * len(probe.times(network.end))
    if task:
        total += _model_memory(scenario, task) + 2 * _data_memory(task)
    return int(total)


def _probe_memory(scenario: Scenario, network: Network, task: Task | None) -> int:
    parameters = task.layout.parameter_count if task else 0
    return sum(probe.memory(network.size, parameters) for probe in scenario.probes.values())


def _model_memory(scenario: Scenario, task: Task) -> int:
    rows: float = 1 + task.moment_count + scenario.protocol.extra_rows
    rows += sum(defence.extra_rows for defence in scenario.defence)
    for group in scenario.groups.values():  # Who is in a group is not known here.
        rows += group.attack.extra_rows * (group.devices.share or 0) if group.attack else 0
    return int(task.devices * rows * task.layout.size * task.layout.dtype.itemsize)


def _data_memory(task: Task) -> int:
    frozen = sum(tensor.nbytes for tensor in task.frozen.values())
    parts = {
        part for data in (task.data, task.architecture.data) for part in (data.train, data.test)
    }
    return frozen + sum(part.raw.nbytes + part.targets.nbytes for part in parts)


def _learning_seconds(scenario: Scenario, network: Network, task: Task) -> float:
    from devsim.backends.store import ModelStore

    row = task.layout.row_of(task.new_module(0))
    models = ModelStore(task, State({"models/weights": row[None]}), Threads(), size=1)
    sampler = task.sampler._replace(holdings=task.holdings.pooled())
    trial = Steps(np.full(4, NEVER), np.zeros(4, np.int32), np.arange(4))
    step = (
        _timed(lambda: models.executor.train(trial, sampler, np.zeros(4))) / len(trial)
        + TICK_SECONDS
    )
    few = task.data.test[:200]
    sample = _timed(lambda: models.losses(few, np.arange(1))) / len(few)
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


def _notes(scenario: Scenario, setting: Setting) -> list[str]:
    (groups, is_relay, _), network, task = (
        setting.deployment.groups,
        setting.deployment.network,
        setting.task,
    )
    notes, count = list(task.notes if task else ()), np.sum(~is_relay)
    if sizes := [f"{name} {members.sum():,}" for name, members in groups.items()]:
        notes.append(f"Devices in each group: {', '.join(sizes)}.")
    is_pooled = scenario.protocol.kind == "central"
    for name, group in scenario.groups.items():
        if group.devices.widest_influence or group.devices.highest_degree:
            ids = [network.ids[k] for k in np.flatnonzero(groups[name]).tolist()]
            notes.append(
                f"The group '{name}' has {', '.join(ids[:20])}{', ...' if ids[20:] else '.'}"
            )
        if group.attack and group.attack.start > network.end:
            notes.append(f"The attack of '{name}' starts after the end of the run.")
    if task and task.privacy and task.privacy.epsilon and task.trains.any() and not is_pooled:
        held = task.holdings.size[task.trains]
        ends = np.flatnonzero(task.trains)[[held.argmin(), held.argmax()]]
        most = [task.privacy.most_steps(sampling_rate(task.sampler, device)) for device in ends]
        notes.append(
            f"The target for epsilon allows {most[0]:,} steps on the smallest device and "
            f"{most[1]:,} on the largest, of about {_steps(network, task) / len(held):,.0f}. More "
            "learning.privacy.noise allows more."
        )
    if task and task.drawn_frozen:
        values = sum(task.frozen[name].numel() for name in task.drawn_frozen)
        notes.append(
            f"{values:,} frozen values, from '{task.drawn_frozen[0]}' on, are drawn at random and "
            "never trained. To load them, use the init 'weights'."
        )
    if task and (idle := np.count_nonzero(task.holdings.size[~is_relay] == 0)):
        notes.append(f"{idle:,} of {count:,} devices hold no samples, and only merge.")
    if task and task.settings.model.learns and _steps(network, task) < count:
        notes.append(
            f"Devices train less than once each: the run lasts {readable(network.end)}, and "
            f"learning.clock.mean_interval is {task.settings.clock.mean_interval}."
        )
    timed = [phase.links for phase in scenario.phases() if phase.links.takes_time]
    timed += [scenario.links] * setting.limits.takes_time
    if any(links.contact_duration is None for links in timed) and has_instants(network):
        notes.append(
            f"Each contact is taken to last {Duration(network.resolution or 0)}, from how the "
            "trace was sampled. If that is wrong, set links.contact_duration."
        )
    for change in filter(None, [scenario.impulse, *scenario.interventions]):
        if change.at > network.end:
            notes.append(f"The change at {change.at} falls after the end of the run.")
    return notes
