"""Ways to name a set of devices."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

import numpy as np
from pydantic import ConfigDict, Field, PositiveInt, model_validator

from devsim.contacts.altered import Severs
from devsim.contacts.network import Network
from devsim.core.arrays import Array
from devsim.core.devices import Groups
from devsim.core.errors import InputError, suggest
from devsim.core.settings import OneOrMore, Settings, added_later
from devsim.core.streams import Streams
from devsim.diffusion.spreading import widest


class Selector(Settings):
    """The devices that pass all of these keys, in this order. `all` selects every device.

    Relays are selected only by `ids`, `attribute` or `group`.
    """

    model_config = ConfigDict(coerce_numbers_to_str=True)

    ids: Annotated[tuple[str, ...], OneOrMore] | None = None
    """Devices by id."""
    attribute: dict[str, Annotated[tuple[str, ...], OneOrMore]] = Field(default_factory=dict)
    """Devices by the values of their attributes, such as {class: [PC, MP]}."""
    group: Annotated[tuple[str, ...], OneOrMore] = added_later(())
    """The members of any of these groups. `relays` is one."""
    outside: Annotated[tuple[str, ...], OneOrMore] = added_later(())
    """The devices that are in none of these groups."""
    share: float | None = Field(None, ge=0, le=1)
    """This share of them, drawn at random. A larger share includes a smaller one."""
    highest_degree: PositiveInt | None = None
    """This many of them, with the most neighbours over the whole window."""
    widest_influence: PositiveInt | None = added_later(None)
    """This many of them, whose influence together spreads furthest, as `devsim mixing` lists."""

    @model_validator(mode="before")
    @classmethod
    def _shorthands(cls, given: Any) -> Any:
        if isinstance(given, list | tuple):
            return {"ids": given}
        if isinstance(given, str) and given.lower() != "all":
            raise InputError("Write all, a list of ids, or keys such as {highest_degree: 10}.")
        return {} if isinstance(given, str) else given

    def mask(self, network: Network, streams: Streams, groups: Groups, name: str = "") -> Array:
        """Selectors of different names draw their shares independently."""
        chosen = np.full(network.size, self.ids is None)
        chosen[[network.index_of(one) for one in self.ids or ()]] = True
        for key, wanted in self.attribute.items():
            values = network.attribute(key)
            for value in set(wanted) - set(values):
                raise InputError(f"No device has {key} '{value}'. {suggest(value, set(values))}")
            chosen &= np.isin(values, wanted)
        if self.group:
            chosen &= _members(self.group, groups)
        elif self.ids is None and not self.attribute:
            chosen &= ~groups.is_relay
        chosen &= ~_members(self.outside, groups)
        if self.share is not None:
            luck = streams.generator(f"selection {name}".strip()).random(network.size)
            chosen = _top(chosen, luck, round(self.share * chosen.sum()))
        if self.highest_degree:
            chosen = _top(chosen, network.degrees(), self.highest_degree)
        if self.widest_influence:
            chosen = np.isin(
                np.arange(network.size), widest(network, chosen, self.widest_influence)
            )
        return chosen


def _members(names: Sequence[str], groups: Groups) -> Array:
    members = np.zeros_like(groups.is_relay)
    for name in names:
        if name not in groups.named:
            hint = suggest(name, groups.named) if groups.named else "Define it first, in `groups`."
            raise InputError(f"There is no group '{name}' here. {hint}")
        members |= groups.named[name]
    return members


def _top(among: Array, scores: Array, count: int) -> Array:
    candidates = np.flatnonzero(among)
    best = candidates[np.argsort(-scores[candidates], kind="stable")[:count]]
    return np.isin(np.arange(len(among)), best)


class Cut(Settings):
    """Contacts that no longer happen."""

    one: Selector | None = None
    """Contacts between these devices and those of `other`."""
    other: Selector | None = None
    """By default, all the devices that are not in `one`."""
    across: str | None = None
    """Instead: contacts between devices that differ in this attribute."""

    @model_validator(mode="after")
    def _one_way_only(self) -> Self:
        if (self.one is None) == (self.across is None) or (self.other and not self.one):
            raise InputError("A cut takes either `one` (with `other` if you like), or `across`.")
        return self

    def severs(self, network: Network, streams: Streams, groups: Groups) -> Severs:
        if self.one is None:
            group = np.unique(network.attribute(self.across or ""), return_inverse=True)[1]
            return lambda first, second: group[first] != group[second]
        one = self.one.mask(network, streams, groups)
        other = ~one if self.other is None else self.other.mask(network, streams, groups)
        return lambda first, second: (one[first] & other[second]) | (one[second] & other[first])
