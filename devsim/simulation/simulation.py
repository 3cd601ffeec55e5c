"""One run of one scenario."""

import copy
import logging
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from os import PathLike
from pathlib import Path
from typing import Any, Self

import pandas as pd

from devsim.core import display, store
from devsim.core.arrays import Array, aligned_copy
from devsim.core.code import Code
from devsim.core.errors import DevsimError, InputError
from devsim.core.places import refuse_changed
from devsim.core.state import State
from devsim.core.streams import Streams
from devsim.core.time import NEVER, Duration, readable
from devsim.engine.device import Device
from devsim.engine.feed import ContactFeed
from devsim.engine.interventions import Intervention
from devsim.engine.log import Log
from devsim.engine.probe import by_group
from devsim.probes.evaluation import Evaluation
from devsim.reports.display import readings_html
from devsim.reports.results import Results
from devsim.results.notes import unfinished_exchanges
from devsim.scenario.changes import changed
from devsim.scenario.mistakes import ScenarioError, validated
from devsim.scenario.schema import Scenario
from devsim.scenario.variants import one_variant
from devsim.simulation.assembly import Setting, assemble, own_threads
from devsim.simulation.estimates import check, refuse_too_large
from devsim.simulation.hardware import Hardware, refuse_unfit_for_gpu
from devsim.simulation.outputs import learning_outputs
from devsim.simulation.saved import Saved, renamed
from devsim.simulation.tables import tidy

log = logging.getLogger(__name__)


class Simulation:
    """One replicate of a scenario. Of a study it runs the `variant` named, by default the first.

    Its models are the same, bit for bit, on any number of threads and in any slices. With
    `device="cuda"` the models are kept on the GPU, and the numbers are the same to rounding.
    """

    scenario: Scenario
    """What it started from, with every intervention since. Running this repeats it."""

    variant: str
    """Its name among the variants of its study, or "base"."""

    settings: Scenario
    """The scenario that is now in force."""

    inputs: Mapping[str, str]
    """The checksum of each file that it started with. It never goes on with other contents."""

    code: Code
    """The code that it started under, which a study compares before it resumes a checkpoint."""

    def __init__(
        self,
        scenario: Scenario,
        replicate: int = 0,
        *,
        variant: str | None = None,
        threads: int | None = None,
        device: str = "cpu",
    ):
        self.variant, _, scenario = one_variant(scenario, variant)
        self.inputs = scenario.inputs()
        self.code = Code.built_in(learns=scenario.learning is not None)
        self._build(scenario, replicate, Hardware.of(device, threads), {}, 0)

    def _build(
        self,
        scenario: Scenario,
        replicate: int,
        hardware: Hardware,
        arrays: Mapping[str, Array],
        applied: int,
    ) -> Self:
        """Assemble the run from its arrays, with the first `applied` interventions in force."""
        if hardware.gpu:
            refuse_unfit_for_gpu(scenario)
        setting = Setting.of(scenario, Streams(scenario.seed, replicate), applied)
        refuse_changed(scenario.inputs(), self.inputs)  # After reading, which it vouches for.
        self.replicate, self._hardware, self._log = replicate, hardware, Log(arrays)
        self._assemble(scenario, setting, arrays, None, applied)
        return self

    def _assemble(
        self,
        scenario: Scenario,
        setting: Setting,
        arrays: Mapping[str, Array],
        feed: ContactFeed | None,
        applied: int,
    ) -> None:
        if feed is None or setting.scenario is not self.settings:
            check(setting)
            refuse_too_large(
                setting.scenario, setting.effects.original, setting.task, self._hardware.gpu
            )
        self._is_whole = False
        self._engine = assemble(setting, State(arrays), feed, self._log, self._hardware)
        self._population, self._setting = self._engine.population, setting
        self.scenario, self.settings = scenario, setting.scenario
        self.network, self._applied, self._is_whole = self._population.network, applied, True

    def __repr__(self) -> str:
        return (
            f"<Simulation of {self.network.size:,} devices under '{self.settings.protocol.kind}', "
            f"at {readable(self.now)} of {readable(self.end)}>"
        )

    def _repr_html_(self) -> str:
        done = self.scenario.schedule()[: self._applied]
        rows = [
            (one.at, one.model_dump_json(exclude={"at"}, exclude_defaults=True)) for one in done
        ]
        changes = display.table(rows, ["at", "intervention"]) if rows else ""
        return display.panel(repr(self).strip("<>"), changes, readings_html(self.results))

    @property
    def now(self) -> Duration:
        """The time up to which all events are done, in nanoseconds."""
        return Duration(max(self._population.now, 0))

    @property
    def end(self) -> Duration:
        """The time at which the run ends, in nanoseconds."""
        return Duration(self.network.end)

    @property
    def online(self) -> Array:
        """Whether each device is online."""
        return self._population.online.copy()

    @property
    def devices(self) -> Sequence[Device]:
        """In the order of their ids."""
        return self._engine.devices

    @property
    def groups(self) -> dict[str, list[str]]:
        """The ids of the devices in each group."""
        ids, named = self.network.ids, self._population.groups.named
        return {name: [ids[k] for k in mask.nonzero()[0].tolist()] for name, mask in named.items()}

    @property
    def log(self) -> Log:
        """The readings so far, as arrays."""
        return self._log

    @property
    def nbytes(self) -> int:
        """The size of the state that a fork or a checkpoint copies."""
        return sum(array.nbytes for array in self._arrays().values())

    @property
    def results(self) -> Results:
        """The readings so far."""
        run = self._log, self.variant, self.replicate
        return Results(
            tidy(*run), tidy(*run, self.network.ids), self.scenario, report=self.scenario.report
        )

    def score(self, metrics: str | Sequence[Any]) -> pd.DataFrame:
        """Return metrics such as `["f1"]` of the models as they stand, and record nothing."""
        if not self._population.has_models:
            raise InputError("This run has no models. Add `learning`.")
        probe, population = validated(Evaluation, {"metrics": metrics}), self._population
        probe.check(population.models.task)
        readings = Log({})
        with self._hardware.turn(), own_threads(self.settings):
            for whole in probe.read(population):
                for reading in by_group(whole, population.groups):
                    readings.add(self.now, reading)
        return tidy(readings, self.variant, self.replicate)

    def outputs(self) -> dict[str, str]:
        """Return digests of the samples and initial weights, where the user's kinds give them."""
        return learning_outputs(
            self._population.models.task if self._population.has_models else None
        )

    def run(self, until: object = None, progress: Callable[[float], None] | None = None) -> Self:
        """Run up to and including the time `until`, such as "6h", or else to the end.

        `progress` is told the share of the whole run that is done.
        """
        stop = NEVER if until is None else Duration.parse(until)
        if stop < self.now:
            raise InputError(f"The simulation is at {readable(self.now)}, already past {stop}.")
        self._check_whole()
        for change in self.scenario.schedule()[self._applied :]:
            if change.at > min(stop, self.end):
                break
            self._advance(change.at, progress)
            self._apply(self.scenario, change)
        self._advance(min(stop, self.end), progress)
        if until is None and (problem := unfinished_exchanges(self._population.counters())):
            log.warning("In this run, %s", problem)
        return self

    def _advance(self, stop: int, progress: Callable[[float], None] | None) -> None:
        self._is_whole = False
        report = progress or (lambda _: None)
        with self._hardware.turn(), own_threads(self.settings):
            if self._population.now < 0:
                self._engine.begin()
            self._engine.advance(stop, lambda time: report(max(time, 0) / max(self.end, 1)))
        self._is_whole = True

    def intervene(self, **actions: Any) -> Self:
        """Make a change now, with the keys of an intervention: `offline={"share": 0.2}`, say."""
        self.run(self.now)
        self._apply(*self._scheduled_now(actions))
        return self

    def _scheduled_now(self, actions: Mapping[str, Any]) -> tuple[Scenario, Intervention]:
        change = validated(Intervention, {**actions, "at": self.now})
        schedule = self.scenario.schedule()
        schedule.insert(self._applied, change)
        if change.set:  # Those still to come must fit the new settings.
            reduce(Scenario.after, schedule[self._applied :], self.settings)
        return self.scenario.model_copy(update={"interventions": tuple(schedule)}), change

    def _apply(self, scenario: Scenario, change: Intervention) -> None:
        setting = self._setting.after(change, scenario, self._applied + 1)
        if setting.effects.original is not self._setting.effects.original:
            refuse_changed(scenario.inputs(), self.inputs)
        if self._hardware.gpu and change.set:
            refuse_unfit_for_gpu(setting.scenario)
        self._assemble(
            scenario, setting, self._engine.arrays(), self._engine.feed, self._applied + 1
        )
        if change.impulse:
            self._engine.perturb(change.impulse)

    def fork(self, changes: Mapping[str, Any] | None = None, *, at: object = None) -> "Simulation":
        """Return a copy that goes on from here, or from the time `at`, with dotted keys changed.

        It shares the past, the interventions still to come, and all untouched randomness. An
        earlier time is reached by running again from the start.
        """
        fork, place = copy.copy(self), (self.replicate, self._hardware)
        if at is None and self._population.now < 0:
            scenario = changed(self.scenario, changes or {})
            fork.inputs = scenario.inputs()
            return fork._build(scenario, *place, {}, 0)
        if at is not None:
            rewinds = Duration.parse(at) < self.now
            fork = (fork._build(self.scenario, *place, {}, 0) if rewinds else self.fork()).run(at)
            return fork.intervene(set=changes) if changes else fork
        self._check_whole()
        scenario = self._scheduled_now({"set": changes})[0] if changes else self.scenario
        arrays = {name: aligned_copy(array) for name, array in self._arrays().items()}
        return fork._build(scenario, *place, arrays, self._applied + bool(changes))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the whole state to one file. The input files are not included."""
        self._check_whole()
        saved = Saved(
            self.scenario, self.variant, self.replicate, self._applied, self.inputs, self.code
        )
        store.write(Path(path), saved.as_facts(), self._arrays())

    @classmethod
    def load(
        cls,
        path: str | PathLike[str],
        moved: Mapping[str, str | Path] | None = None,
        *,
        threads: int | None = None,
        device: str = "cpu",
    ) -> Self:
        """Return a saved simulation, to go on with on any device. Its inputs must be unchanged.

        `moved` gives the new places of input files by dotted key, such as `contacts.path`.
        """
        hardware, moved = Hardware.of(device, threads), moved or {}
        facts, arrays = store.read(Path(path))
        try:
            saved = Saved.of(facts, moved)
        except ScenarioError as error:
            raise InputError(
                f"{path} cannot go on here. {error}\nLoad any plug-in that it used first, and say "
                "where files have moved to, as in load(path, {'contacts.path': 'trace.csv'})."
            ) from None
        if changes := saved.code.built_in_changes():
            log.info("%s was saved by other code: %s.", path, ", ".join(changes))
        loaded = object.__new__(cls)
        loaded.variant, loaded.inputs, loaded.code = saved.variant, saved.inputs, saved.code
        arrays = {renamed(name): aligned_copy(arrays.pop(name)) for name in list(arrays)}
        return loaded._build(saved.scenario, saved.replicate, hardware, arrays, saved.applied)

    def _arrays(self) -> dict[str, Array]:
        return self._engine.arrays() | self._log.arrays()

    def _check_whole(self) -> None:
        if not self._is_whole:
            raise DevsimError(
                "This simulation failed or was interrupted part-way through a step. Its `results` "
                "hold the readings so far; start a new one, or load a saved one, to go on."
            )
