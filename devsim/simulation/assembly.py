"""From a scenario to the parts of a run."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from devsim.backends.population import Population
from devsim.contacts.network import Network
from devsim.core.state import State
from devsim.core.streams import Streams
from devsim.core.threads import Threads
from devsim.engine.engine import Engine
from devsim.engine.interventions import InterventionEffects
from devsim.engine.log import Log
from devsim.scenario.schema import Scenario
from devsim.simulation.hardware import Hardware

if TYPE_CHECKING:
    from devsim.backends.gpu.processor import Gpu
    from devsim.backends.store import ModelStore
    from devsim.learning.task import Task


def task_of(scenario: Scenario, network: Network, streams: Streams) -> Task | None:
    """Return what the devices learn. This is the point at which torch is loaded."""
    if scenario.learning is None:
        return None
    from devsim.learning.task import Task

    learning = scenario.learning
    if scenario.protocol.starts_from_one_model:
        learning = learning.model_copy(update={"init": learning.init.of_one_model()})
    return Task(learning, network, streams)


def own_threads(scenario: Scenario) -> AbstractContextManager[None]:
    """Return the context in which a scenario's arithmetic is done."""
    if scenario.learning is None:
        return nullcontext()
    from devsim.learning.isolation import single_threaded

    return single_threaded()


def assemble(
    scenario: Scenario,
    situation: InterventionEffects,
    task: Task | None,
    streams: Streams,
    state: State,
    log: Log,
    hardware: Hardware,
) -> Engine:
    threads = Threads(hardware.threads)
    with hardware.turn(), own_threads(scenario):
        models = _models(task, state, threads, hardware.gpu) if task else None
        population = Population(
            situation.network, scenario.protocol, models, state, streams, threads
        )
        probes = list(scenario.probes.values())
        engine = Engine(population, scenario, probes, scenario.impulse, situation.away, log)
    state.drop_unclaimed()
    return engine


def _models(task: Task, state: State, threads: Threads, gpu: Gpu | None) -> ModelStore:
    if gpu:
        from devsim.backends.gpu.store import GpuStore

        return GpuStore(task, state, threads, gpu)
    from devsim.backends.store import ModelStore

    return ModelStore(task, state, threads)
