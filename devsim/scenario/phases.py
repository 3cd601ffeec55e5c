"""The settings in force after an intervention."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate
from typing import TYPE_CHECKING, Any, TypeVar

from devsim.core.errors import InputError
from devsim.core.settings import Component, Settings
from devsim.core.time import readable
from devsim.engine.interventions import Intervention
from devsim.scenario import keys
from devsim.scenario.changes import changed

if TYPE_CHECKING:
    from devsim.scenario.schema import Scenario

Phase = TypeVar("Phase", bound="Scenario")

CHANGEABLE = (
    "protocol", "policy", "links", "churn", "energy", "probes", "duration", "contacts.timing",
    "learning.optimizer", "learning.clock", "learning.loss", "learning.batch_size",
)  # fmt: skip
"""The other keys decided the past, or who and what the devices are."""


def next_phase(before: Phase, change: Intervention) -> Phase:
    """Return the settings after `change`, or refuse it if it would rewrite the past."""
    if change.impulse and not before.learning:
        raise InputError("An impulse changes a model. Add `learning`.")
    for key in change.set:
        if not any(keys.covers(keys.split(free), keys.split(key)) for free in CHANGEABLE):
            raise InputError(
                f"{key} cannot change once a run has started. These can: {', '.join(CHANGEABLE)}."
            )
        if keys.split(key)[0] == "learning" and not before.learning:
            raise InputError(f"{key} cannot change, because the scenario has no `learning`.")
    after = changed(_as_if_defaults_were_unwritten(before), change.set) if change.set else before
    if after.duration != before.duration and (after.duration or change.at) < change.at:
        raise InputError(f"The duration cannot end before now, {readable(change.at)}.")
    for name, probe in after.probes.items():
        if probe.needs_coefficients and name not in before.probes:
            raise InputError(
                f"The probe '{name}' follows a run from its start, so it cannot be added later."
            )
    return after


def phases(scenario: Scenario) -> Iterator[Scenario]:
    """Yield the settings at the start, and after each intervention."""
    return accumulate(scenario.schedule(), next_phase, initial=scenario.without_interventions())


def _as_if_defaults_were_unwritten(settings: Any) -> Any:
    """A new kind inherits what was written, and a stored scenario has every default written out."""
    if not isinstance(settings, Settings):
        return settings
    copy = settings.model_copy()
    vars(copy).update({name: _as_if_defaults_were_unwritten(value) for name, value in settings})
    if isinstance(copy, Component):
        fields = type(copy).model_fields
        copy.model_fields_set.difference_update(
            name
            for name, value in copy
            if name != "kind" and repr(fields[name].default) == repr(value)
        )
    return copy
