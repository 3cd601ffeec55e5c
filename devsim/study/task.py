"""One run from start or checkpoint to its end, in whichever process it is given to."""

import logging
import time
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import pyarrow as pa

from devsim.core.errors import DevsimError, DivergedError, InputError
from devsim.core.places import refuse_changed
from devsim.core.time import Duration
from devsim.results.folder import readings_of
from devsim.results.manifest import Outcome
from devsim.scenario.keys import paths
from devsim.scenario.schema import Scenario
from devsim.simulation import Simulation
from devsim.simulation.hardware import Hardware
from devsim.study import machine, plugins

log = logging.getLogger(__name__)

Progress = Callable[[float], None]

MOST_SLICES = 10_000
LEAST_WORK_PER_SAVE = 20
"""Run this many times as long as the last checkpoint took to write, so that saving costs 5%."""


class Done(NamedTuple):
    outcome: Outcome
    readings: pa.Table | None = None


class Abandoned(BaseException):
    """Raised by a progress callback when nobody waits for the run any more."""


@dataclass(frozen=True)
class Task:
    scenario: Scenario
    replicate: int
    inputs: Mapping[str, str]
    """The checksums by which the run is identified."""
    seconds: float
    """About how long it takes."""
    checkpoint: Path | None
    checkpoint_every: float
    """In seconds of wall time."""
    device: str = "cpu"
    company: int = 1
    """How many runs take turns on its GPU. All of them wait while one saves."""

    def pack(self) -> "Parcel":
        """Classes defined in a notebook or script travel by value, and plug-in files as text."""
        return Parcel(plugins.loaded(), cloudpickle.dumps(self))


class Parcel(NamedTuple):
    """A task on its way to another process. It is never stored."""

    plugins: tuple[plugins.Plugin, ...]
    task: bytes

    def unpack(self) -> Task:
        for plugin in self.plugins:
            plugins.execute(plugin)
        task: Task = cloudpickle.loads(self.task)
        for component in plugins.users_components(task.scenario):
            component.kinds[component.kind] = type(component)  # A checkpoint names it by kind.
        return task


def attempt(task: Callable[[], Task], threads: int, progress: Progress) -> Done:
    """Fetch a task and perform it. Whatever goes wrong becomes its outcome."""
    start, processor = time.perf_counter(), machine.processor()

    def outcome(status: Any, message: str) -> Outcome:
        seconds = round(time.perf_counter() - start, 3)
        return Outcome(
            status=status,
            message=message,
            seconds=seconds,
            devsim=machine.VERSION,
            processor=processor,
        )

    try:
        simulation = _started(work := task(), threads)
        refuse_changed(simulation.inputs, work.inputs)
        if gpu := Hardware.of(work.device, threads).gpu:
            processor = gpu.name
        try:
            _run_with_checkpoints(simulation, work, progress)
        except DivergedError as error:
            return Done(outcome("diverged", str(error)), readings_of(simulation.results))
        return Done(outcome("finished", ""), readings_of(simulation.results))
    except DevsimError as error:
        return Done(outcome("failed", str(error)))
    except Exception as error:
        # The innermost frames are those of the user's plug-in, if it is to blame.
        return Done(outcome("failed", "".join(traceback.format_exception(error, limit=-4)).strip()))


def _started(task: Task, threads: int) -> Simulation:
    if task.checkpoint and task.checkpoint.exists():
        try:
            places = paths(task.scenario)
            return Simulation.load(task.checkpoint, places, threads=threads, device=task.device)
        except InputError as error:
            log.warning("%s The run starts again from the beginning.", error)
    return Simulation(task.scenario, task.replicate, threads=threads, device=task.device)


def _run_with_checkpoints(simulation: Simulation, task: Task, progress: Progress) -> None:
    """Run in slices of about a quarter of the time between checkpoints.

    The wall clock may place the cuts, because slicing changes no result.
    """
    # On a cluster without a shared file system, the result folder is out of reach.
    if task.checkpoint is None or not task.checkpoint.parent.is_dir():
        simulation.run(progress=progress)
        return
    aim, wait = task.checkpoint_every / 4, task.checkpoint_every
    step = simulation.end * min(1.0, aim / max(task.seconds, 1e-9))
    saved = time.monotonic()
    while True:
        began = time.monotonic()
        until = min(
            simulation.now + max(round(step), simulation.end // MOST_SLICES, 1), simulation.end
        )
        simulation.run(until=Duration(until), progress=progress)
        if until == simulation.end:
            return
        paused = time.monotonic()
        step *= min(2.0, aim / max(paused - began, 1e-9))
        if paused - saved >= wait:
            _save(simulation, task.checkpoint)
            saved = time.monotonic()
            wait = max(task.checkpoint_every, LEAST_WORK_PER_SAVE * task.company * (saved - paused))


def _save(simulation: Simulation, path: Path) -> None:
    try:
        simulation.save(path)
    except OSError as error:
        log.warning("The run goes on without a checkpoint: %s", error)
