"""From a scenario to the parts of a run."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial, reduce
from typing import TYPE_CHECKING, NamedTuple, Self, cast

from devsim.backends.accelerators import ACCELERATORS
from devsim.backends.population import Population
from devsim.backends.runner import Runner
from devsim.core.devices import ByDevice
from devsim.core.errors import InputError
from devsim.core.state import State
from devsim.core.streams import Streams
from devsim.core.threads import Threads
from devsim.engine.engine import Engine
from devsim.engine.feed import ContactFeed
from devsim.engine.interventions import Intervention, InterventionEffects
from devsim.engine.limits import Limits
from devsim.engine.log import Log
from devsim.learning.settings import Learning
from devsim.protocols.fedper import FedPer
from devsim.protocols.partitioned import Partitioned
from devsim.protocols.protocol import Protocol
from devsim.protocols.size_weighted import SizeWeighted
from devsim.scenario.schema import Scenario
from devsim.simulation.deployment import Deployment
from devsim.simulation.hardware import Hardware

if TYPE_CHECKING:
    from devsim.backends.gpu.processor import Gpu
    from devsim.backends.hooks import Parts
    from devsim.backends.store import ModelStore
    from devsim.learning.task import Task


def task_of(scenario: Scenario, deployment: Deployment, each: ByDevice[Scenario]) -> Task | None:
    """Return what the devices learn. This is the point at which torch is loaded."""
    if (learning := scenario.learning) is None:
        return None
    from devsim.learning.task import Task

    if scenario.protocol.starts_from_one_model:
        learning = learning.model_copy(update={"init": learning.init.of_one_model()})
    own, around = each.map(lambda own: cast(Learning, own.learning)), deployment.surroundings
    task = Task(
        learning, deployment.network, around.streams, own, deployment.groups.is_relay, around
    )
    is_central = scenario.protocol.acts_on_many and not scenario.protocol.uses_contacts
    return task.with_optimizer(learning.optimizer) if is_central else task


def own_threads(scenario: Scenario) -> AbstractContextManager[None]:
    """Return the context in which a scenario's arithmetic is done."""
    if scenario.learning is None:
        return nullcontext()
    from devsim.learning.isolation import single_threaded

    return single_threaded()


class Setting(NamedTuple):
    """What a run is built from, besides its arrays. An intervention changes only what it must."""

    scenario: Scenario
    """As it is in force."""
    streams: Streams
    deployment: Deployment
    each: ByDevice[Scenario]
    """The same for each device."""
    task: Task | None
    effects: InterventionEffects

    @classmethod
    def of(cls, whole: Scenario, streams: Streams, applied: int) -> Self:
        """Return the setting after the first `applied` interventions."""
        done = whole.schedule()[:applied]
        scenario = reduce(Scenario.after, done, whole.without_interventions())
        deployment = Deployment(scenario, streams, whole.duration)
        each = deployment.settings(scenario)
        effects = InterventionEffects.of(done, deployment.network, streams, deployment.groups)
        return cls(
            scenario, streams, deployment, each, task_of(scenario, deployment, each), effects
        )

    def after(self, change: Intervention, whole: Scenario, applied: int) -> Self:
        """Return the setting after one more, which is number `applied` of the scenario's."""
        before, after = self.scenario, self.scenario.after(change)
        deployed = [(one.contacts, one.duration, one.groups) for one in (before, after)]
        if change.set and deployed[0] != deployed[1]:
            return self.of(whole, self.streams, applied)
        each, task = self.deployment.settings(after) if change.set else self.each, self.task
        is_pooled = after.protocol.acts_on_many or before.protocol.acts_on_many
        if after.learning is not before.learning or (change.set and is_pooled):
            task = task_of(after, self.deployment, each)
        effects = self.effects.after(change, self.streams)
        return self._replace(scenario=after, each=each, task=task, effects=effects)

    @property
    def limits(self) -> Limits:
        return self.deployment.limits(self.scenario, self.each)


def assemble(
    setting: Setting, state: State, feed: ContactFeed | None, log: Log, hardware: Hardware
) -> Engine:
    """Build a run around its arrays. `feed` is used if it is of the same contacts."""
    (scenario, streams, _, each, task, effects), threads = setting, Threads(hardware.threads)
    stored = state.inherited("models/").get("weights")
    if task and stored is not None and stored.shape[1] != task.layout.size:
        setting = setting._replace(task=(task := task.with_frozen_in_rows()))
    protocols = each.map(lambda own: _for_network(own.protocol, setting))
    accelerator = _accelerator(setting, protocols, limits := setting.limits, state, hardware)
    with hardware.turn(), own_threads(scenario):
        models = None
        if task:
            is_packed = _packs(task, accelerator, setting, state, hardware)
            models = _models(task.laid_out(is_packed), state, threads, hardware.gpu)
        attacks = setting.deployment.attacks()
        population = Population(
            effects.network, protocols, attacks, effects.groups, models, state, streams, threads
        )
        if accelerator:
            runner: Runner = accelerator(population)
        else:
            from devsim.backends.hooks import HookRunner

            runner = HookRunner(population, _parts(setting))
        if feed is None or feed.network is not effects.shuffled:
            feed = ContactFeed(effects.shuffled, population.now + 1)
        engine = Engine(runner, limits, scenario.all_probes, scenario.impulse, effects, feed, log)
    state.drop_unused()
    return engine


def _for_network(protocol: Protocol, setting: Setting) -> Protocol:
    advice = "It must return the protocol, as `self.model_copy(update={...})` does."
    try:
        found = protocol.for_network(setting.deployment.network)
    except TypeError as error:
        raise InputError(f"`for_network` of '{protocol.kind}' failed: {error}. {advice}") from error
    if type(found) is not type(protocol):
        raise InputError(f"`for_network` of '{protocol.kind}' returned {found!r:.60}. {advice}")
    return found


def _accelerator(
    setting: Setting,
    protocols: ByDevice[Protocol],
    limits: Limits,
    state: State,
    hardware: Hardware,
) -> Callable[[Population], Runner] | None:
    """Return the accelerator that gives what the protocol's hooks would, if there is one."""
    scenario, _, _, each, task, effects = setting
    protocol, *others = protocols.values
    accelerator = ACCELERATORS.get(type(protocol))
    if others or state.inherited(f"hooks/{protocol.kind}/"):  # Hooks that have state keep it.
        return None
    if task is None or protocol.acts_on_many:
        return accelerator
    # An accelerator merges the models as they are at the end, so nothing may change them meanwhile.
    overlaps = each.any(lambda own: own.policy.talk_while_training)
    counts_grow = len(task.holdings.arrivals) and isinstance(protocol, SizeWeighted)
    may_change = scenario.impulse or effects.has_impulse or overlaps or counts_grow
    is_limited = not limits.is_ideal or effects.away.any() or "links/peer" in state
    obstacles = (
        each.any(lambda own: own.channel or own.defence),
        setting.deployment.attacks().any(bool),
        task.steps_take_time or (limits.takes_time and may_change),
        task.layout.frozen and not (accelerator and accelerator.is_linear),
        is_limited and accelerator and not accelerator.has_one_size,
        hardware.gpu and not (accelerator and accelerator.runs_on_gpu),
    )
    if any(obstacles):
        return None
    return accelerator or _compiled(protocol, scenario, limits, task, state)


def _compiled(
    protocol: Protocol, scenario: Scenario, limits: Limits, task: Task, state: State
) -> Callable[[Population], Runner] | None:
    from devsim.backends.compiled.runner import Compiled, state_name
    from devsim.backends.compiled.tracing import traced
    from devsim.backends.handover import COMPILED

    if (hooks := traced(protocol, task)) is None:
        return None
    had_state = state.inherited(f"{COMPILED}{protocol.kind}/")
    obstacles = (
        hooks.asks_time and limits.takes_time,
        hooks.changes_on_sending and not limits.is_ideal,
        # A step is judged, or followed as an impulse, between the optimiser and `after_step`.
        hooks.changes_steps and (task.settings.accept or scenario.impulse),
        had_state and not state.inherited(state_name(protocol, hooks)),
    )
    return None if any(obstacles) else partial(Compiled, traced=hooks)


def _parts(setting: Setting) -> Parts:
    from devsim.backends.hooks import Parts

    each = setting.each
    return Parts(
        ByDevice([(*own.protocol.channels, *own.channel) for own in each.values], each.index),
        setting.deployment.attacks(),
        ByDevice([own.defence for own in each.values], each.index),
        not each.any(lambda own: not own.has_mixing_weights),
    )


def _packs(
    task: Task, accelerator: object, setting: Setting, state: State, hardware: Hardware
) -> bool:
    """Whether rows are in the order that trains fastest, and not in PyTorch's."""
    from devsim.backends.dense import takes_whole_steps

    if accelerator:
        return takes_whole_steps(task) or not task.layout.widths
    protocol, parts = setting.scenario.protocol, _parts(setting)
    could_tell = (
        not all(one.is_built_in() for one in (protocol, *parts.listed())),
        isinstance(protocol, Partitioned | FedPer) or parts.channels.any(bool),
        state.inherited("hooks") and not state.inherited("models/")["is packed"][0],
    )
    return takes_whole_steps(task) and not (hardware.gpu or any(could_tell))


def _models(task: Task, state: State, threads: Threads, gpu: Gpu | None) -> ModelStore:
    from devsim.backends.store import ModelStore

    if gpu:
        from devsim.backends.gpu.store import GpuStore

        return GpuStore(task, state, threads, gpu)
    return ModelStore(task, state, threads)
