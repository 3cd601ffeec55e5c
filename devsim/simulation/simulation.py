"""One run of one scenario."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

from joblib import cpu_count

from devsim.core.arrays import Array
from devsim.core.errors import DevsimError, InputError
from devsim.core.state import State
from devsim.core.streams import Streams
from devsim.core.threads import Threads
from devsim.core.time import Duration, readable
from devsim.engine.device import Device
from devsim.engine.log import Log
from devsim.results.results import Results
from devsim.scenario.changes import changed
from devsim.scenario.mistakes import validated
from devsim.scenario.schema import Scenario
from devsim.simulation import checkpoint
from devsim.simulation.assembly import assemble, own_threads, task_of
from devsim.simulation.estimates import check
from devsim.simulation.tables import tidy

FIXED_ONCE_STARTED = ("dataset", "model", "init", "dtype")


class Simulation:
    """One replicate of a scenario, without its `compare`.

    Its numbers are the same, bit for bit, on any number of threads and in any slices.
    """

    def __init__(self, scenario: Scenario, replicate: int = 0, *, threads: int | None = None):
        self._build(scenario, replicate, threads or cpu_count(), {})

    def _build(
        self, scenario: Scenario, replicate: int, threads: int, arrays: Mapping[str, Array]
    ) -> Self:
        self.scenario = scenario
        self.replicate = replicate
        streams = Streams(scenario.seed, replicate)
        self.network = scenario.contacts.build(streams, scenario.duration)
        task = task_of(scenario, self.network, streams)
        check(scenario, self.network, task)
        self._log = Log(arrays)
        state = State(arrays)
        self._engine = assemble(
            scenario, self.network, task, streams, state, self._log, Threads(threads)
        )
        self._fleet = self._engine.fleet
        self._is_whole = True
        return self

    def __repr__(self) -> str:
        return (
            f"<Simulation of {self.network.size:,} devices under '{self.scenario.protocol.kind}', "
            f"at {readable(self.now)} of {readable(self.end)}>"
        )

    @property
    def now(self) -> Duration:
        """The time up to which all events are done, in nanoseconds."""
        return Duration(max(self._fleet.now, 0))

    @property
    def end(self) -> Duration:
        return Duration(self.network.end)

    @cached_property
    def devices(self) -> Sequence[Device]:
        """In the order of their ids."""
        return [Device(self._fleet, index) for index in range(self.network.size)]

    @property
    def results(self) -> Results:
        """The readings so far."""
        metrics = tidy(self._log, self.replicate)
        return Results(metrics, tidy(self._log, self.replicate, self.network.ids), self.scenario)

    def run(self, until: object = None, progress: Callable[[float], None] | None = None) -> Self:
        """Run up to and including the time `until`, such as "6h", or else to the end.

        `progress` is told the share of the whole run that is done.
        """
        stop = self.end if until is None else min(Duration.parse(until), self.end)
        if stop < self.now:
            raise InputError(f"The simulation is at {readable(self.now)}, already past {stop}.")
        self._check_whole()
        self._is_whole = False
        report = progress or (lambda _: None)
        with own_threads(self.scenario):
            if self._fleet.now < 0:
                self._engine.begin()
            self._engine.advance(stop, lambda time: report(max(time, 0) / max(self.end, 1)))
        self._is_whole = True
        return self

    def fork(self, changes: Mapping[str, Any] | None = None) -> "Simulation":
        """Return a copy that goes on from here with some dotted keys of the scenario changed.

        It shares the past, and all the randomness that the changes leave alone.
        """
        self._check_whole()
        scenario, threads = changed(self.scenario, changes or {}), self._fleet.threads.count
        if self._fleet.now < 0:
            return Simulation(scenario, self.replicate, threads=threads)
        self._check_can_become(scenario)
        arrays = {name: array.copy() for name, array in self._arrays().items()}
        return object.__new__(Simulation)._build(scenario, self.replicate, threads, arrays)

    def _check_can_become(self, scenario: Scenario) -> None:
        was, now = self.scenario.learning, scenario.learning
        fixed = [
            f"learning.{key}"
            for key in FIXED_ONCE_STARTED
            if getattr(was, key, None) != getattr(now, key, None)
        ] + ["seed"] * (scenario.seed != self.scenario.seed)
        if fixed:
            raise InputError(f"{fixed[0]} cannot change once a simulation has started.")
        if (scenario.duration or self.now) < self.now:
            raise InputError(f"The duration cannot end before now, {readable(self.now)}.")
        if scenario.contacts != self.scenario.contacts:
            network = scenario.contacts.build(self._fleet.streams, scenario.duration)
            if list(network.ids) != list(self.network.ids):
                raise InputError("The new contacts must be among the same devices.")

    def save(self, path: str | PathLike[str]) -> None:
        """Write the whole state to one file. The input files are not included."""
        self._check_whole()
        facts = {
            "scenario": self.scenario.model_dump(mode="json", exclude={"compare", "report"}),
            "replicate": self.replicate,
            "inputs": self.scenario.inputs(),
        }
        checkpoint.write(Path(path), facts, self._arrays())

    @classmethod
    def load(cls, path: str | PathLike[str], *, threads: int | None = None) -> Self:
        """Return a saved simulation, ready to go on. Its input files must be as they were."""
        facts, arrays = checkpoint.read(Path(path))
        scenario = validated(Scenario, facts["scenario"])
        for name, digest in scenario.inputs().items():
            if facts["inputs"].get(name) != digest:
                raise InputError(f"{name} has changed since {path} was saved. Run it again.")
        return object.__new__(cls)._build(
            scenario, facts["replicate"], threads or cpu_count(), arrays
        )

    def _arrays(self) -> dict[str, Array]:
        return self._fleet.state.arrays | self._log.arrays()

    def _check_whole(self) -> None:
        if not self._is_whole:
            raise DevsimError(
                "This simulation failed or was interrupted part-way through a step. Its `results` "
                "hold the readings so far; start a new one, or load a saved one, to go on."
            )
