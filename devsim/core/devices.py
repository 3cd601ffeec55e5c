"""What differs from device to device: their settings, and the groups that they are in."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from devsim.core.arrays import Array

Value = TypeVar("Value")
Other = TypeVar("Other")

RELAYS = "relays"
"""The name of the group of all relays."""


@dataclass(frozen=True)
class ByDevice(Generic[Value]):
    """A few distinct values, and which of them each device has."""

    values: Sequence[Value]
    index: Array

    @staticmethod
    def alike(value: Other, devices: int) -> "ByDevice[Other]":
        return ByDevice([value], np.broadcast_to(np.intp(0), devices))

    def __getitem__(self, device: int) -> Value:
        return self.values[int(self.index[device])]

    @property
    def is_uniform(self) -> bool:
        return len(self.values) == 1

    def map(self, part: Callable[[Value], Other]) -> "ByDevice[Other]":
        """Return a part of each value. Parts that are alike become one."""
        parts = [part(value) for value in self.values]
        texts = [*map(repr, parts)] if len(parts) > 1 else [""]
        if len(distinct := list(dict.fromkeys(texts))) == 1:
            return ByDevice.alike(parts[0], len(self.index))
        places = np.array([distinct.index(text) for text in texts])
        return ByDevice([parts[texts.index(text)] for text in distinct], places[self.index])

    def array(self, number: Callable[[Value], object]) -> Array:
        return np.array([number(value) for value in self.values]).take(self.index)

    def any(self, holds: Callable[[Value], object]) -> bool:
        return any(map(holds, self.values))

    def among(self, devices: Array) -> Iterator[tuple[Value, Array | slice]]:
        """Yield each value that some of `devices` have, with their places among `devices`."""
        if self.is_uniform:
            yield self.values[0], slice(None)
            return
        for place in np.unique(index := self.index[devices]):
            yield self.values[place], np.flatnonzero(index == place)


class Groups(NamedTuple):
    """Masks of devices."""

    named: Mapping[str, Array]
    is_relay: Array
    is_attacker: Array

    @classmethod
    def none(cls, devices: int) -> "Groups":
        return cls({}, *np.zeros((2, devices), np.bool_))

    @property
    def is_counted(self) -> Array:
        """Whether each is in the means over devices."""
        return ~(self.is_relay | self.is_attacker)
