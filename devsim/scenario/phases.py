"""The settings in force after an intervention."""

from collections.abc import Mapping
from typing import Any, TypeVar

from devsim.core.errors import InputError, suggest
from devsim.core.settings import Component, Settings
from devsim.scenario import keys
from devsim.scenario.changes import changed

Phase = TypeVar("Phase", bound=Settings)

CHANGEABLE = (
    "protocol", "channel", "defence", "groups", "learning.step_time",
    "policy", "links", "churn", "energy", "probes", "duration", "contacts.timing",
    "learning.optimizer", "learning.clock", "learning.loss", "learning.batch_size",
)  # fmt: skip
"""The other keys decided the past, or what the devices are."""


def changed_mid_run(before: Phase, changes: Mapping[str, Any], learns: bool) -> Phase:
    """Return the settings with dotted keys changed, or refuse if that would rewrite the past."""
    for key in changes:
        if not any(keys.covers(keys.split(free), keys.split(key)) for free in CHANGEABLE):
            if (first := keys.split(key)[0]) not in (known := keys.fields(type(before))):
                raise InputError(f"Unknown key '{first}'. {suggest(first, known)}")
            raise InputError(
                f"{key} cannot change once a run has started. These can: {', '.join(CHANGEABLE)}."
            )
        if keys.split(key)[0] == "learning" and not learns:
            raise InputError(f"{key} cannot change, because the scenario has no `learning`.")
    return changed_from(before, changes)


def changed_from(before: Phase, changes: Mapping[str, Any]) -> Phase:
    """Like `changed`, with the same result for a scenario as written and as stored."""
    return changed(_as_if_defaults_were_unwritten(before), changes) if changes else before


def _as_if_defaults_were_unwritten(settings: Any) -> Any:
    """A new kind inherits what was written, and a stored scenario has every default written out."""
    if isinstance(settings, dict):
        return {name: _as_if_defaults_were_unwritten(value) for name, value in settings.items()}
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
