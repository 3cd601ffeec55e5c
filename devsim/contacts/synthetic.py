"""Contacts from a static graph and a timing, drawn as they are needed."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import Literal

import numpy as np

from devsim.contacts.graphs import Graph, StaticGraph
from devsim.contacts.network import Block, Network, Source, StaticLinks
from devsim.contacts.shuffles import LINK_SHUFFLES, Shuffle, shuffled
from devsim.contacts.timings import Timing
from devsim.contacts.timings.poisson import Poisson
from devsim.contacts.timings.rates import Equal
from devsim.contacts.timings.rhythm import Warp
from devsim.contacts.trace import Trace
from devsim.core.arrays import Indices, kernel
from devsim.core.errors import InputError
from devsim.core.streams import Streams
from devsim.core.time import SECOND, readable

MOST_CONTACTS = 1e12
"""Of a streamed run: many hours of work even with nothing to train."""

MOST_BURN_IN = 2e10
MOST_RATE = 1e9
MOST_LINK_RATE = 1e6
"""Contacts a second, of a network and of one link, that a clock in nanoseconds can tell apart."""


class Generated(Source, ABC):
    """A source that would go on for ever."""

    shuffle: Shuffle = ()

    @property
    def needs_duration(self) -> bool:
        return True

    def build(self, streams: Streams, duration: int | None) -> Network:
        if duration is None:
            raise InputError("Generated contacts never end. Give a duration.")
        return self.generate(streams, duration)

    @abstractmethod
    def generate(self, streams: Streams, duration: int) -> Network:
        """Return one replicate's network, with `shuffle` applied."""


class Synthetic(Generated):
    """A static graph whose links fire independently."""

    kind: Literal["synthetic"] = "synthetic"

    graph: Graph
    """Which pairs of devices can meet."""

    timing: Timing = Poisson()
    """When each link fires."""

    def generate(self, streams: Streams, duration: int) -> Network:
        graph = self.graph.build(streams)
        if graph.weights is not None and isinstance(self.timing.rates, Equal):
            graph = graph.noting("The graph's weights are unused. Set timing.rates: weights.")
        # Moving whole timelines is the same as moving links, so such a run can still stream.
        moves = [name for name in self.shuffle if name in LINK_SHUFFLES]
        for step, name in enumerate(moves):
            random = streams.generator(f"shuffle/{name}", step)
            first, second = LINK_SHUFFLES[name](len(graph.ids), graph.first, graph.second, random)
            graph = replace(graph, first=first, second=second)
        remedy = "That is after `shuffle`." if moves else "See the graph's `largest_component`."
        network = FiringGraph(graph.described(remedy), self.timing, streams, duration)
        others = [name for name in self.shuffle if name not in LINK_SHUFFLES]
        return shuffled(Trace.of(network), others, streams) if others else network


class FiringGraph(Network):
    """One realisation of a graph and a timing. It holds one window of contacts at a time."""

    def __init__(self, graph: StaticGraph, timing: Timing, streams: Streams, end: int) -> None:
        self.ids, self.attributes, self.notes = graph.ids, graph.attributes, graph.notes
        self.end = end
        self._timing, self._streams = timing, streams
        self._ends = np.column_stack((graph.first, graph.second))
        self._windows = timing.windows(len(self._ends), streams)
        self._warp = timing.rhythm.warp() if timing.rhythm else Warp()
        relative = timing.rates.relative(graph, self._windows.streams.generator("timing/rates"))
        self._intervals = relative.mean() / relative * float(timing.mean_interval)
        self._rate = len(self._ends) * SECOND / timing.mean_interval
        self._refuse_absurd()

    def links(self) -> StaticLinks:
        return StaticLinks(
            self._ends[:, 0].copy(), self._ends[:, 1].copy(), SECOND / self._intervals
        )

    def expected_contacts(self) -> float:
        return self._rate * self._warp.steady(self.end) / SECOND

    def blocks(self, start: int = 0) -> Iterator[Block]:
        warp, length = self._warp, self._windows.length
        first = (
            max(0, warp.steady(max(0, start - 2)) - 2) // length
        )  # Early, to allow for rounding.
        firings = self._timing.fire(self._intervals, self._windows, first)
        for number, (time, link) in zip(count(first), firings):
            following = int(warp.real(np.array([(number + 1) * length]))[0])
            time = warp.real(time)
            time[np.searchsorted(time, following) :] = following - 1  # It may have rounded up.
            block = _settled(Block(time, *_ends_of(self._ends, link)), self._streams)
            if len(block := block.split(start - 1)[1].split(self.end)[0]):
                yield block
            if following > self.end:
                return

    def _refuse_absurd(self) -> None:
        busiest = SECOND / self._intervals.min()
        if self._rate > MOST_RATE or busiest > MOST_LINK_RATE:
            raise InputError(
                f"These links would make {self._rate:.2g} contacts a second, {busiest:.2g} on the "
                f"busiest; the limits are {MOST_RATE:.0e} and {MOST_LINK_RATE:.0e}, as time is "
                "counted in nanoseconds. Lengthen timing.mean_interval."
            )
        refuse_endless(
            self.expected_contacts(),
            "contacts",
            f"Each link fires every {readable(self._timing.mean_interval)} on average: "
            "lengthen timing.mean_interval, or shorten the duration.",
        )
        if (burn_in := self._rate * self._timing.burn_in() / SECOND) > MOST_BURN_IN:
            raise InputError(
                f"This timing needs about {burn_in:.2g} contacts to become stationary before time "
                f"0, and the limit is {MOST_BURN_IN:.0e}. Raise theta or lower alpha."
            )


def refuse_endless(amount: float, what: str, remedy: str) -> None:
    """Raise if drawing about this many contacts, or the like, would not end in any useful time."""
    if amount > MOST_CONTACTS:
        raise InputError(
            f"This would give about {amount:.2g} {what}, and the limit is {MOST_CONTACTS:.0e}. "
            + remedy
        )


@kernel
def _ends_of(ends: Indices, links: Indices) -> tuple[Indices, Indices]:
    first, second = np.empty_like(links), np.empty_like(links)
    for k in range(len(links)):
        link = np.uint32(links[k])
        first[k], second[k] = ends[link, 0], ends[link, 1]
    return first, second


def _settled(block: Block, streams: Streams) -> Block:
    """Shuffle ties in place and drop repeats, touching only the few contacts that are tied."""
    earlier = np.flatnonzero(block.time[1:] == block.time[:-1])
    if not len(earlier):
        return block
    tied = np.union1d(earlier, earlier + 1)
    ties = block[tied].with_ties_shuffled(streams)
    block.first[tied], block.second[tied] = ties.first, ties.second
    repeats = earlier[
        (block.first[earlier] == block.first[earlier + 1])
        & (block.second[earlier] == block.second[earlier + 1])
    ]
    return block[np.delete(np.arange(len(block)), repeats)] if len(repeats) else block
