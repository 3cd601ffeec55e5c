"""What all timings share: their keys, and drawing in fixed windows of time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np

from devsim.contacts.sorting import sorted_with_order
from devsim.contacts.timings.rates import Equal, Rates
from devsim.contacts.timings.rhythm import Rhythm
from devsim.core.arrays import Floats, Indices, Times, kernel
from devsim.core.settings import Component, Seed
from devsim.core.streams import Streams
from devsim.core.time import SECOND, YEAR, Duration, Interval

WINDOW_CONTACTS = 2**16
"""Enough to make Python's share of the work small, and few enough to stay in cache."""

LONGEST_WINDOW = 10 * YEAR
LONGEST_WAIT = float(150 * YEAR)
"""As good as never, and yet no time in a window overflows when this is added."""


class Firings(NamedTuple):
    time: Times
    link: Indices

    def by_time(self) -> "Firings":
        time, order = sorted_with_order(self.time)
        return Firings(time, self.link.take(order))


@dataclass(frozen=True)
class Windows:
    """Equal spans of time from 0, each with a random stream of its own."""

    length: int
    streams: Streams

    def random(self, number: int) -> np.random.Generator:
        return self.streams.generator("timing", number)

    def opening(self) -> np.random.Generator:
        """Return the stream for the links' state at time 0."""
        return self.streams.generator("timing/opening")


class Timing(Component, ABC):
    """When each link fires. Links are independent, and stationary from time 0."""

    mean_interval: Interval = Duration(SECOND)
    """The mean time between two contacts of a link."""

    rates: Rates = Equal()
    """How the links' rates differ: equal, lognormal, or the graph's weights."""

    rhythm: Rhythm | None = None
    """A daily or weekly cycle of activity."""

    seed: Seed = None

    @abstractmethod
    def fire(self, intervals: Floats, windows: Windows, first: int) -> Iterator[Firings]:
        """Yield each window's firings in order of time, for ever, from window number `first`.

        `intervals` holds each link's mean interval in nanoseconds.
        """

    def burn_in(self) -> float:
        """Return for how many nanoseconds the links must run before time 0."""
        return 0.0

    def window_contacts(self, links: int) -> int:
        """Return how many contacts to draw at once: enough to repay a visit to every link."""
        return max(WINDOW_CONTACTS, links)

    def windows(self, links: int, streams: Streams) -> Windows:
        length = self.mean_interval * self.window_contacts(links) // links
        return Windows(min(length, LONGEST_WINDOW), streams.pinned(self.seed))


Advance = Callable[[int, np.random.Generator, Times, Indices], int]
"""Records firings before a time, link by link, until its arrays are full. Returns how many."""


def link_by_link(advance: Advance, links: int, windows: Windows, first: int) -> Iterator[Firings]:
    """Yield the windows of a timing whose links have memory, which it must replay from 0."""
    room = max(WINDOW_CONTACTS, links) * 9 // 8
    time, link = np.empty(room, np.int64), np.empty(room, np.int32)
    for number in count():
        stop, random = (number + 1) * windows.length, windows.random(number)
        filled = advance(stop, random, time, link)
        while filled == len(time):
            time, link = np.tile(time, 2), np.tile(link, 2)
            filled += advance(stop, random, time[filled:], link[filled:])
        if number >= first:
            yield Firings(time[:filled], link[:filled]).by_time()


@kernel
def after(time: int, wait: float) -> int:
    """Return the instant `wait` nanoseconds after `time`. A heavy tail cannot overflow it."""
    return time + max(1, int(min(wait, LONGEST_WAIT) + 0.5))
