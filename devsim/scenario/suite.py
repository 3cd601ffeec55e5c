"""The `suite` key of a scenario file, by which users' protocols enter a fixed comparison."""

import logging
from collections.abc import Mapping
from typing import Any

from devsim.core.errors import InputError
from devsim.core.settings import Settings, as_given
from devsim.learning.losses import Loss
from devsim.protocols.protocol import Protocol
from devsim.scenario import keys

log = logging.getLogger(__name__)

_HARMLESS = ("learning.dataset.root", "report.figures")
_OF_A_METHOD = ("protocol", "channel", "defence", "policy", "learning.loss", "learning.optimizer")


class Suite(Settings):
    """Opens the scenario to all protocols of your own that are loaded."""

    entry: str
    """The entry of `compare` whose cases they join."""
    forms: dict[str, dict[str, Any]] = {"{}": {}}  # noqa: RUF012
    """A case for each, with any further keys. In its label, {} stands for the protocol's kind."""

    def entered(self, data: Mapping[str, Any]) -> dict[str, Any]:
        """Return a scenario's keys with the cases of users' protocols."""
        cases, added = self._cases(data), dict[str, Any]()
        taken = {_protocol_of(case) for case in cases.values()}
        for kind in (kind for kind, one in Protocol.kinds.items() if not one.is_built_in()):
            own = {
                label.replace("{}", kind): {"protocol": kind, **more}
                for label, more in self.forms.items()
            }
            if kind in taken or own.keys() & cases.keys():
                raise InputError(f"This suite already has '{kind}'. Give yours another name.")
            added |= own
        if added:
            log.info("Your entries: %s.", ", ".join(added))
        return {**data, "compare": {**data["compare"], self.entry: {**cases, **added}}}

    def departures(self, data: Mapping[str, Any], overrides: Mapping[str, Any]) -> list[str]:
        """Return the overrides that change the suite itself, and not only a user's own entries."""
        entry = keys.flat(("compare", self.entry))
        fixed = [(*entry, *keys.flat([label])) for label in self._cases(data)]

        def is_users(key: keys.Key) -> bool:
            rest = key[len(entry) + 1 :]  # After the label.
            rest = rest[rest[:1] == ("tune",) :]
            is_method = any(keys.covers(keys.split(own), rest) for own in _OF_A_METHOD)
            return (
                keys.covers(entry, key)
                and is_method
                and not any(keys.covers(c, key) for c in fixed)
            )

        def inner(key: str) -> set[keys.Key]:
            return keys.assigned(key, as_given(overrides[key]), Settings) or {keys.split(key)}

        changed = [k for k in overrides if k not in _HARMLESS and not all(map(is_users, inner(k)))]
        cases = [case for case in self._cases(data).values() if isinstance(case, Mapping)]
        losses = [case.get("learning.loss") for case in cases]
        own = [kind for kind, one in Loss.kinds.items() if not one.is_built_in()]
        return changed + [f"your loss '{kind}'" for kind in own if kind in losses]

    def _cases(self, data: Mapping[str, Any]) -> Mapping[str, Any]:
        compare = data.get("compare")
        cases = compare.get(self.entry) if isinstance(compare, Mapping) else None
        if not isinstance(cases, Mapping):
            raise InputError(f"suite.entry: compare has no labelled cases under '{self.entry}'.")
        return cases


def _protocol_of(case: object) -> str:
    protocol = case.get("protocol") if isinstance(case, Mapping) else None
    return str(protocol.get("kind") if isinstance(protocol, Mapping) else protocol)
