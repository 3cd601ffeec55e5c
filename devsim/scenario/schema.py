"""A scenario: everything about a run, or a study of runs, as data."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

import devsim.backends.pretrained
import devsim.probes  # noqa: F401  Registers the built-in kinds.
from devsim.adversaries.defence import Defence, Defences
from devsim.contacts.network import Source
from devsim.core import display
from devsim.core.devices import RELAYS
from devsim.core.errors import InputError
from devsim.core.settings import added_later, mistake
from devsim.core.time import Interval, readable
from devsim.engine.conditions import Conditions
from devsim.engine.impulse import Impulse
from devsim.engine.interventions import Intervention
from devsim.engine.probe import Probe
from devsim.learning.settings import Learning
from devsim.protocols.average import Average
from devsim.protocols.channels import Channels
from devsim.protocols.protocol import Protocol
from devsim.scenario import document
from devsim.scenario.compare import Compare
from devsim.scenario.groups import UNLIMITED, NamedGroups, Relays
from devsim.scenario.phases import changed_from, changed_mid_run
from devsim.scenario.protections import check_adversaries, check_privacy, check_privacy_lasts
from devsim.scenario.report import ReportSettings
from devsim.scenario.tune import Tune, Tuning

MOST_INTERVENTIONS = 10_000

_OF_CONTACTS = ("protocol", "channel", "defence")


def _named_by_kind(probes: Any) -> Any:
    """A probe's key is its kind, and its options may be left out."""
    if isinstance(probes, str | list | tuple):
        listed = [probes] if isinstance(probes, str) else probes
        probes = dict((p.kind, p) if isinstance(p, Probe) else (str(p), None) for p in listed)
    if not isinstance(probes, Mapping):
        return probes
    return {
        kind: {"kind": kind, **(given or {})} if isinstance(given, Mapping | None) else given
        for kind, given in probes.items()
    }


def _has_mixing_weights(protocol: Protocol, channels: Any, defences: Sequence[Defence]) -> bool:
    replaces = any(defence.defines("replace") for defence in defences)
    return protocol.has_mixing_weights and not (channels or replaces)


def _usual_probes(given: dict[str, Any]) -> dict[str, Probe]:
    can_follow = _has_mixing_weights(
        given.get("protocol", Average()), given.get("channel"), given.get("defence", ())
    )
    owners = [*given.get("groups", {}).values(), *filter(None, [given.get("relays")])]
    can_follow &= not any(own.set.get(key) for own in owners for key in ("channel", "defence"))
    kinds = ["ipr"] * can_follow
    if learning := given.get("learning"):
        kinds.append("accuracy" if learning.loss.targets == "classes" else "evaluation")
    return {kind: Probe.parse(kind) for kind in kinds}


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
    channel: Channels = added_later(())
    """What happens to the protocol's messages: one channel, or a list that is applied in turn."""
    defence: Defences = added_later(())
    """What a device does before it trusts a model: one defence, or a list applied in turn."""
    groups: NamedGroups = added_later({})
    """Sets of devices by name, with settings and metrics of their own."""
    relays: Relays | None = added_later(None)
    """Fixed devices that pass models on."""
    impulse: Impulse | None = None
    """A sudden change to one device's model."""
    probes: Annotated[dict[str, Probe], BeforeValidator(_named_by_kind)] = Field(
        default_factory=_usual_probes
    )
    """What is measured, by kind. By default `ipr`, and `accuracy` or else `evaluation`."""
    interventions: tuple[Intervention, ...] = Field((), max_length=MOST_INTERVENTIONS)
    """Changes made while the run is under way."""
    compare: Compare = Field(default_factory=dict)
    """Values of dotted keys. Every combination is a variant."""
    tune: Tune = added_later({})
    """Values or ranges of dotted keys. Each variant gets those that do best on validation data."""
    tuning: Tuning = Field(default_factory=Tuning, exclude_if=lambda given: given == Tuning())
    """How they are searched."""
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
            if self.links.bandwidth or self.links.bandwidth_from:
                raise mistake(
                    ("links", "bandwidth"),
                    "Without models an exchange has no size. Add `learning`, or give the time "
                    "that an exchange takes as links.latency.",
                )
        if self.channel and (self.protocol.acts_on_many or not self.learning):
            cause = f"{protocol} has none" if self.learning else "Add `learning`"
            raise mistake(("channel",), f"A channel changes messages of models. {cause}.")
        if self.protocol.acts_on_many and not self.protocol.is_built_in():
            raise mistake(("protocol",), f"{protocol} is built on one that has no hooks.")
        if problem := self.protocol.problem_with(self):
            raise mistake(("protocol",), f"{protocol} {problem}")
        if self.protocol.round_interval and self.protocol.defines("reply"):
            raise mistake(("protocol",), f"{protocol} has a server, which has no hook `reply`.")
        takes_time = self.links.takes_time or (self.learning and self.learning.step_time)
        if self.protocol.acts_on_many and self.protocol.uses_contacts and takes_time:
            raise mistake(
                ("links",),
                f"{protocol} needs simultaneous exchanges, but over these links a device makes "
                "one at a time. Leave out bandwidth, latency and learning.step_time.",
            )
        check_adversaries(self)
        check_privacy(self)
        for name, probe in self.probes.items():
            if problem := self._problem_with(probe):
                raise mistake(("probes", name), f"The probe '{probe.kind}' {problem}")
        return self

    @model_validator(mode="after")
    def _check_groups(self) -> Self:
        for name in [*self.groups, *[RELAYS] * bool(self.relays)]:
            try:
                self.of_members([name])
            except InputError as error:
                where = (RELAYS,) if name == RELAYS else ("groups", name)
                raise mistake((*where, "set"), str(error)) from None
        return self

    def of_members(self, groups: Sequence[str]) -> Self:
        """Return the settings of a device that is in these groups."""
        own = self.without_interventions().model_copy(update={"groups": {}, "relays": None})
        for name in groups:
            changes = (
                UNLIMITED | self.relays.set
                if name == RELAYS and self.relays
                else self.groups[name].set
            )
            if not self.learning and any(key.startswith("learning") for key in changes):
                raise InputError("These keys need a `learning` section in the scenario.")
            if not self.protocol.uses_contacts:  # So that baselines can be compared with the rest.
                changes = {k: v for k, v in changes.items() if not k.startswith(_OF_CONTACTS)}
            own = changed_from(own, changes)
        if own.protocol.kind != self.protocol.kind:
            raise InputError(
                f"All devices run the protocol '{self.protocol.kind}'. A group can set its options."
            )
        for key in ("contact_duration", "bandwidth_from"):
            if getattr(own.links, key) not in (None, getattr(self.links, key)):
                raise InputError(f"links.{key} describes the contacts, so all devices share it.")
        return own

    @model_validator(mode="after")
    def _check_interventions(self) -> Self:
        phase = self.without_interventions() if self.interventions else self
        for index, change in sorted(enumerate(self.interventions), key=lambda pair: pair[1].at):
            try:
                phase = phase.after(change)
            except InputError as error:
                raise mistake(("interventions", index), str(error)) from None
        return self

    def _repr_html_(self) -> str:
        given = self.model_dump(mode="json", by_alias=True, exclude_unset=True)
        return display.panel("Scenario", display.verbatim(document.dump(given)))

    @property
    def has_mixing_weights(self) -> bool:
        """Whether each merge is a weighted mean, which the probe `ipr` can follow."""
        return _has_mixing_weights(self.protocol, self.channel, self.defence)

    @property
    def all_probes(self) -> list[Probe]:
        """Its `probes`, and those that attacks, defences and privacy always bring."""
        changes = [one.set for one in self.groups.values()] + [
            self.relays.set if self.relays else {}
        ]
        is_exposed = self.defence or any(own.get("defence") for own in changes)
        kinds = ["attack"] * bool(is_exposed or any(one.attack for one in self.groups.values()))
        kinds += ["epsilon"] * bool(self.learning and self.learning.privacy)
        return [*self.probes.values(), *(Probe.parse(k) for k in kinds if k not in self.probes)]

    def without_interventions(self) -> Self:
        """Return the settings that a run starts with. Its probes no longer follow defaults."""
        return self.model_copy(update={"interventions": (), "probes": self.probes})

    def schedule(self) -> list[Intervention]:
        """Return the interventions in the order in which they take effect."""
        return sorted(self.interventions, key=lambda change: change.at)

    def after(self, change: Intervention) -> Self:
        """Return the settings in force after an intervention."""
        if change.impulse and not self.learning:
            raise InputError("An impulse changes a model. Add `learning`.")
        after = changed_mid_run(self, change.set, learns=bool(self.learning))
        if after.duration != self.duration and (after.duration or change.at) < change.at:
            raise InputError(f"The duration cannot end before now, {readable(change.at)}.")
        if (
            self.learning
            and after.learning
            and after.learning.loss.targets != self.learning.loss.targets
        ):
            raise InputError(f"The new loss must also be one for {self.learning.loss.targets}.")
        for name, group in self.groups.items():
            if name not in after.groups or after.groups[name].devices != group.devices:
                raise InputError(f"Who is in the group '{name}' cannot change. Add another group.")
        check_privacy_lasts(self, after)
        for name, probe in after.probes.items():
            if probe.needs_mixing_weights and name not in self.probes:
                raise InputError(
                    f"The probe '{name}' follows a run from its start, so it cannot be added later."
                )
        return after

    def phases(self) -> Iterator[Self]:
        """Yield the settings at the start, and after each intervention."""
        return accumulate(self.schedule(), type(self).after, initial=self.without_interventions())

    def _problem_with(self, probe: Probe) -> str | None:
        if probe.needs_models and not self.learning:
            return "reads models. Add `learning`, or use the probe 'ipr' for mixing alone."
        if probe.needs_mixing_weights and not self.has_mixing_weights:
            return (
                "follows one weight for each merge, which the protocol "
                f"'{self.protocol.kind}' does not have with these settings, channels and "
                "defences. Use 'variance' instead, or give your protocol the hook `mixing_weight`."
            )
        if probe.needs_impulse and not self.impulse:
            return "follows an impulse. Add `impulse`."
        return None
