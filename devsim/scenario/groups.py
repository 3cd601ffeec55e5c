"""The keys `groups` and `relays`: devices that differ from the rest."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, PositiveFloat, model_validator

from devsim.adversaries.attack import Attack
from devsim.contacts.relays import Place
from devsim.core.devices import RELAYS
from devsim.core.errors import InputError
from devsim.core.settings import Settings, added_later, mistake
from devsim.core.time import Interval
from devsim.engine.interventions import Changes
from devsim.engine.selectors import Selector
from devsim.scenario import keys

MOST_GROUPS, MOST_RELAYS = 100, 10_000

OWN_KEYS = (
    "learning.clock", "learning.step_time", "learning.optimizer",
    "links", "churn", "energy", "policy", "protocol", "channel", "defence",
)  # fmt: skip
"""Those in which devices can differ."""

UNLIMITED: dict[str, Any] = {"links": {}, "churn": None, "energy": None}
"""What relays have unless the user says otherwise."""


def _own_keys(changes: dict[str, Any]) -> dict[str, Any]:
    if isinstance(nested := changes.get("learning"), Mapping):
        rest = {key: value for key, value in changes.items() if key != "learning"}
        changes = {f"learning.{key}": value for key, value in nested.items()} | rest
    for key in changes:
        if not any(keys.covers(keys.split(own), keys.split(key)) for own in OWN_KEYS):
            raise mistake(
                (key,), f"All devices share {key}. They can differ in: {', '.join(OWN_KEYS)}."
            )
    return changes


OwnSettings = Annotated[Changes, AfterValidator(_own_keys)]


class Group(Settings):
    """Some devices. Each mean over devices is also recorded for them, as METRIC/GROUP."""

    devices: Selector
    """Who is in it. Each group draws its share independently of the others."""
    set: OwnSettings = Field(default_factory=dict)
    """Their own values of dotted keys. Of two groups that set one key, the later counts."""
    attack: Attack | None = added_later(None)
    """What they do to the others. They then stay out of the means over devices."""


def _named_well(groups: dict[str, Group]) -> dict[str, Group]:
    for name in groups:
        if name == RELAYS:
            raise mistake((name,), "That group is the scenario's `relays`. Use another name.")
        if not name.strip() or {".", "/"} & {*name}:
            raise mistake((name,), "Give the group a name without a dot or a slash.")
    return groups


NamedGroups = Annotated[
    dict[str, Group], Field(max_length=MOST_GROUPS), AfterValidator(_named_well)
]


class Relays(Settings):
    """Infrastructure: devices that merge as all do, but hold no data and stay out of means."""

    at: tuple[Place, ...] = Field((), max_length=MOST_RELAYS)
    """Add one at each [latitude, longitude], each [x, y], or each named place of a Wi-Fi log."""
    busiest: int = Field(0, ge=0, le=MOST_RELAYS)
    """Add this many at the places that are visited most."""
    radius: PositiveFloat | None = None
    """The range in metres of those that are added. By default that of the contacts."""
    devices: Selector | None = None
    """Devices of the contacts that are relays, such as fixed beacons."""
    backbone: Interval | None = None
    """Link all relays: every two exchange this often."""
    set: OwnSettings = Field(default_factory=dict)
    """Their own values of dotted keys. By default they have no limits of links, churn or energy."""

    @model_validator(mode="after")
    def _has_some(self) -> Self:
        if not {"at", "busiest", "devices"} & self.model_fields_set:
            raise InputError("Say where the relays are, with `at`, `busiest` or `devices`.")
        return self
