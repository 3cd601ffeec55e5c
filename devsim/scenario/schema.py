"""A scenario: everything about a run, or a study of runs, as data."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

import devsim.backends.pretrained
import devsim.probes  # noqa: F401  Registers the built-in kinds.
from devsim.contacts.network import Source
from devsim.core import display
from devsim.core.errors import InputError
from devsim.core.settings import mistake
from devsim.core.time import Interval
from devsim.engine.conditions import Conditions
from devsim.engine.impulse import Impulse
from devsim.engine.interventions import Intervention
from devsim.engine.probe import Probe
from devsim.learning.settings import Learning
from devsim.protocols.average import Average
from devsim.protocols.protocol import Protocol
from devsim.scenario import document
from devsim.scenario.compare import Compare
from devsim.scenario.phases import next_phase
from devsim.scenario.report import ReportSettings

MOST_INTERVENTIONS = 10_000


def _named_by_kind(probes: Any) -> Any:
    """A probe's key is its kind, and its options may be left out."""
    if isinstance(probes, str | list | tuple):
        probes = dict.fromkeys(map(str, [probes] if isinstance(probes, str) else probes))
    if not isinstance(probes, Mapping):
        return probes
    return {
        kind: {"kind": kind, **(given or {})} if isinstance(given, Mapping | None) else given
        for kind, given in probes.items()
    }


def _usual_probes(given: dict[str, Any]) -> dict[str, Probe]:
    kinds = ["ipr"] if given.get("protocol", Average()).has_coefficients else []
    return {kind: Probe.parse(kind) for kind in kinds + ["accuracy"] * bool(given.get("learning"))}


class Scenario(Conditions):
    """A validated scenario. `devsim.load` makes one from a file, a name or a mapping."""

    description: str = ""
    """What the scenario shows, for its report."""
    seed: int = Field(0, ge=0)
    """The root of all randomness."""
    replicates: int = Field(1, ge=1, le=100_000)
    """Independent runs of each variant."""
    duration: Interval | None = None
    """The simulated time. By default all of a trace, for which this is a window as `end` is."""
    contacts: Source
    """Who meets whom, and when."""
    learning: Learning | None = None
    """What devices learn. Leave it out to study mixing alone."""
    protocol: Protocol = Field(default_factory=Average)
    """What two devices do when they meet."""
    impulse: Impulse | None = None
    """A sudden change to one device's model."""
    probes: Annotated[dict[str, Probe], BeforeValidator(_named_by_kind)] = Field(
        default_factory=_usual_probes
    )
    """What is measured, by kind. By default `ipr` and `accuracy`, where they apply."""
    interventions: tuple[Intervention, ...] = Field((), max_length=MOST_INTERVENTIONS)
    """Changes made while the run is under way."""
    compare: Compare = Field(default_factory=dict)
    """Values of dotted keys. Every combination is a variant."""
    report: ReportSettings = ReportSettings()
    """How the results are judged and drawn."""

    @model_validator(mode="after")
    def _check_parts_agree(self) -> Self:
        protocol = f"The protocol '{self.protocol.kind}'"
        if self.duration is None and self.contacts.needs_duration:
            raise mistake(("duration",), "Generated contacts never end. Add a `duration`.")
        if not self.learning:
            if self.protocol.needs_models:
                raise mistake(("protocol",), f"{protocol} acts on models. Add `learning`.")
            if self.impulse:
                raise mistake(("impulse",), "An impulse changes a model. Add `learning`.")
            if self.links.bandwidth:
                raise mistake(
                    ("links", "bandwidth"),
                    "Without models an exchange has no size. Add `learning`, or give the time "
                    "that an exchange takes as links.latency.",
                )
        if self.protocol.takes_whole_instants and self.links.takes_time:
            raise mistake(
                ("links",),
                f"{protocol} needs simultaneous exchanges, but over these links a device makes "
                "one at a time. Leave out bandwidth and latency.",
            )
        for name, probe in self.probes.items():
            if problem := self._problem_with(probe):
                raise mistake(("probes", name), f"The probe '{probe.kind}' {problem}")
        return self

    @model_validator(mode="after")
    def _check_interventions(self) -> Self:
        phase = self.without_interventions() if self.interventions else self
        for index, change in sorted(enumerate(self.interventions), key=lambda pair: pair[1].at):
            try:
                phase = next_phase(phase, change)
            except InputError as error:
                raise mistake(("interventions", index), str(error)) from None
        return self

    def _repr_html_(self) -> str:
        given = self.model_dump(mode="json", by_alias=True, exclude_unset=True)
        return display.panel("Scenario", display.verbatim(document.dump(given)))

    def without_interventions(self) -> Self:
        """Return the settings that a run starts with. Its probes no longer follow defaults."""
        return self.model_copy(update={"interventions": (), "probes": self.probes})

    def schedule(self) -> list[Intervention]:
        """Return the interventions in the order in which they take effect."""
        return sorted(self.interventions, key=lambda change: change.at)

    def _problem_with(self, probe: Probe) -> str | None:
        if probe.needs_models and not self.learning:
            return "reads models. Add `learning`, or use the probe 'ipr' for mixing alone."
        if probe.needs_coefficients and not self.protocol.has_coefficients:
            return (
                "follows one weight for each merge, which the protocol "
                f"'{self.protocol.kind}' does not have as it is set. Use 'variance' instead."
            )
        if probe.needs_impulse and not self.impulse:
            return "follows an impulse. Add `impulse`."
        return None
