"""Every device's view in a run that goes through hooks: made, kept up to date, and saved."""

from collections.abc import Iterator
from typing import Any

from devsim.adversaries.attack import Attack
from devsim.adversaries.defence import Defence
from devsim.backends import device_state
from devsim.backends.handover import compiled_states, take_over
from devsim.backends.hook_calls import HookCalls
from devsim.backends.population import Population
from devsim.backends.shared import Shared
from devsim.backends.view import View
from devsim.core.arrays import Array

PARTS = "hooks of attacks and defences/"
"""Their state outlasts a change of protocol."""


class DeviceViews:
    """A device's timers fire before its next event, or when the run catches up.

    They change that device alone, so this gives what firing them in order of time would.
    """

    def __init__(self, population: Population, call: HookCalls) -> None:
        self.population, self.call, self.shared = population, call, Shared(population)
        self._models = models = population.models if population.has_models else None
        self._name = f"hooks/{population.protocol.kind}/"
        saved, handed = self._load(self._name), compiled_states(population, self.shared.place)
        self._is_new = not (saved or handed)
        held = saved or [(state, {}) for state in handed or [{}] * population.size]
        self._views = [View(self.shared, index, *pair) for index, pair in enumerate(held)]
        self._saved_parts = self._load(PARTS) or [{}] * population.size
        order = models.task.layout.columns if models and models.task.layout.is_packed else None
        population.state_of = lambda device: device_state.reordered(self[device].state, order)

    def _load(self, name: str) -> Any:
        if not (arrays := self.population.state.inherited(name)):
            return None
        order = self._models.reordering if self._models else None
        return device_state.reordered(device_state.from_arrays(arrays, self.shared.place), order)

    def __iter__(self) -> Iterator[View]:
        return iter(self._views)

    def __getitem__(self, device: int) -> View:
        return self._views[device]

    def set_up_protocol(self) -> None:
        if not self._is_new:
            return
        for me in self._views if "setup" in self.call.defined else ():
            self.call("setup", me, max(self.population.now, 0), 0)
            self.call.run("setup", me, me.state.update, me.state)
        take_over(self.population, self._views)

    def add_part(self, me: View, name: str, is_trusted: bool = True) -> dict[str, Any]:
        """Give a device some state besides its protocol's: what was saved of it, if anything."""
        saved = self._saved_parts[me.index].get(name, {})
        me.parts[name] = saved if is_trusted else device_state.CheckedState(me.row, saved)
        return me.parts[name]

    def set_up(self, me: View, name: str, part: Attack | Defence) -> None:
        self.add_part(me, name, part.is_built_in())
        if name not in self._saved_parts[me.index]:
            self.call.of(part, name, "setup", me, max(self.population.now, 0), 0)

    def at(self, device: int, time: int) -> View:
        """Return a device's view for a new event."""
        me = self._views[device]
        me.contact = None
        return self.with_timers_fired(me, time) if me.timers else me

    def with_timers_fired(self, me: View, time: int) -> View:
        while me.timers and me.timers[0] <= time:
            due = me.timers.pop(0)
            self.call("on_timer", me, due, me.timers.count(due))
            self.check_finite(me, due)
        return me

    def check_finite(self, me: View, time: int) -> None:
        matters = self._models and time < self.population.attacked_since
        if matters and not self.population.models.is_finite(me.index, time):
            self.population.diverged(time, me.index)

    def catch_up(self, now: int) -> None:
        for me in self._views if "on_timer" in self.call.defined else ():
            self.at(me.index, now)
        for me in self._views if self.call.is_users else ():
            try:
                for state in (me.state, *me.parts.values()):
                    state.update(state)  # Checks what has gone into its lists and dicts.
            except TypeError as error:
                raise self.call.bad_state(me, error) from None

    def arrays(self) -> dict[str, Array]:
        held: dict[str, Any] = {self._name: [(me.state, me.own) for me in self._views]}
        if any(me.parts for me in self._views):
            held[PARTS] = [me.parts for me in self._views]
        return {
            prefix + name: array
            for prefix, values in held.items()
            for name, array in device_state.as_arrays(values).items()
        }
