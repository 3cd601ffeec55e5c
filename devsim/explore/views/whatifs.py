"""The changes that a fork can make, each with its controls."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import panel as pn

from devsim.contacts.network import Network
from devsim.core.errors import InputError
from devsim.explore.access import Access
from devsim.explore.views.form import Form, written
from devsim.explore.views.parts import styled
from devsim.reports.paper.null_models import MODELS, ORIGINAL
from devsim.scenario import keys
from devsim.scenario.schema import Scenario


class Change(NamedTuple):
    name: str
    """What to call the branch."""
    actions: dict[str, Any]
    """The keys of an intervention."""


class WhatIf(ABC):
    view: Any

    @abstractmethod
    def change(self) -> Change:
        """Return what the controls now say, or raise `InputError`."""


class Setting(WhatIf):
    """New values for one section of the scenario, starting from those in force."""

    def __init__(self, key: str, settings: Scenario, access: Access) -> None:
        self._key, self._settings, self._access = key, settings, access
        self._before = access.portable(written(settings) | {"probes": {}})
        self._form = Form(access.scenario)
        self._form.show(self._before, [key])
        self.view = self._form.view

    def change(self) -> Change:
        if not self._form.validate():
            raise InputError("Correct the settings that are marked above.")
        self._access.check(after := self._access.scenario(self._form.data))
        old, new = (_section(scenario, self._key) for scenario in (self._settings, after))
        if old == new:
            raise InputError("Nothing has changed yet. Edit a setting above.")
        changes = {self._key: new}
        if not after.has_mixing_weights:  # Such a protocol has no IPR to follow.
            probes = self._settings.probes.items()
            changes["probes"] = {k: probe for k, probe in probes if not probe.needs_mixing_weights}
        return Change(", ".join(_differences(old, new)) or f"no {self._key}", {"set": changes})


def _section(scenario: Scenario, key: str) -> Any:
    section: Any = scenario
    for name in keys.split(key):
        section = getattr(section, name)
    return section


def _differences(old: Any, new: Any) -> Iterator[str]:
    if new is None:
        return
    before = old.model_dump(mode="json") if type(old) is type(new) else {}
    for name, value in (new.model_dump(mode="json") if before else written(new)).items():
        if before.get(name) != value:
            yield str(value) if name == "kind" else f"{name} {value}"


class Devices:
    """Controls for a selector."""

    def __init__(self, network: Network, first: str = "the best connected") -> None:
        examples = {
            "the best connected": str(max(network.size // 5, 1)),
            "a random share": "20%",
            "by id": network.ids[0],
            "all": "",
        } | {f"by {name}": values[0] for name, values in network.attributes.items() if name != "id"}
        self._how = styled(pn.widgets.Select, label="Devices", options=list(examples), value=first)
        self._which = styled(pn.widgets.TextInput)

        def suggest(_: object = None) -> None:
            how = self._how.value
            label = {"the best connected": "How many", "a random share": "Share"}.get(how, "Which")
            self._which.param.update(value=examples[how], label=label, visible=how != "all")

        suggest()
        self._how.param.watch(suggest, "value")
        self.view = styled(pn.Column, self._how, self._which)

    def selected(self) -> tuple[str, Any]:
        """Return words for the devices, and their selector."""
        how, text = self._how.value, self._which.value.strip()
        listed = [item.strip() for item in text.split(",")]
        if how == "all":
            return "all", "all"
        if how == "the best connected":
            return f"top {text}", {"highest_degree": text}
        if how == "a random share":
            return text, {"share": _share(text)}
        if how == "by id":
            return text, {"ids": listed}
        name = how.removeprefix("by ")
        return f"{name} {text}", {"attribute": {name: listed}}


def _share(text: str) -> float:
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise InputError(f"'{text}' is not a share. Write 20% or 0.2.") from None


class Presence(WhatIf):
    def __init__(self, action: str, network: Network) -> None:
        self._action = action
        self._devices = Devices(network) if action == "offline" else Devices(network, "all")
        self.view = self._devices.view

    def change(self) -> Change:
        words, selector = self._devices.selected()
        return Change(f"{words} {self._action}", {self._action: selector})


class Cutting(WhatIf):
    def __init__(self, network: Network) -> None:
        self._devices = Devices(network, "a random share")
        self.view = self._devices.view

    def change(self) -> Change:
        words, selector = self._devices.selected()
        return Change(f"{words} cut off", {"cut": {"one": selector}})


class Choice(WhatIf):
    """One of a few ready changes."""

    def __init__(self, label: str, changes: Mapping[str, Change]) -> None:
        self._changes = changes
        self.view = styled(pn.widgets.Select, label=label, options=list(changes))
        self.view.visible = len(changes) > 1

    def change(self) -> Change:
        return self._changes[self.view.value]


class Perturbation(WhatIf):
    def __init__(self, network: Network) -> None:
        self._device = styled(pn.widgets.TextInput, label="Device", value=network.ids[0])
        self._size = styled(pn.widgets.TextInput, label="Norm of the change", value="100")
        self.view = styled(pn.Column, self._device, self._size)

    def change(self) -> Change:
        impulse = {"device": self._device.value.strip(), "size": self._size.value.strip() or None}
        return Change(f"impulse on {impulse['device']}", {"impulse": impulse})


def what_ifs(settings: Scenario, network: Network, access: Access) -> dict[str, Any]:
    """Return a maker of each what-if that applies, by the words that follow "What if"."""
    sections = {"the protocol changed": "protocol"}
    if settings.learning:
        sections["the learning rate changed"] = "learning.optimizer"
        sections["the training rate changed"] = "learning.clock"
    sections |= {"the radio changed": "links", "devices came and went": "churn"}
    across = {a: Change(f"cut across {a}", {"cut": {"across": a}}) for a in network.attributes}
    nulls = {
        model: Change(f"{model} shuffled", {"shuffle": model.split("+")})
        for model in reversed(MODELS)
        if model != ORIGINAL
    }
    makers = {
        "devices went offline": lambda: Presence("offline", network),
        "devices came back": lambda: Presence("online", network),
        **{w: lambda key=key: Setting(key, settings, access) for w, key in sections.items()},
        "groups stopped meeting": (lambda: Choice("Groups", across)) if across else None,
        "some were cut off from the rest": lambda: Cutting(network),
        "all cuts were undone": lambda: Choice("", {"": Change("rejoined", {"reconnect": True})}),
        "a model were struck": (lambda: Perturbation(network)) if settings.learning else None,
        "contacts were randomised": lambda: Choice("Null model", nulls),
    }
    return {words: make for words, make in makers.items() if make}
