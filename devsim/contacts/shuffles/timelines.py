"""Null models that conserve the static graph and move events within the window `[0, end]`.

Each takes and returns events in order of time, on links numbered from 0 that all have an event.
"""

from collections.abc import Callable

import numpy as np

from devsim.contacts.sorting import sorted_with_order
from devsim.contacts.timings.timing import Firings
from devsim.core.arrays import Array, Indices, Integers, Times, kernel
from devsim.core.streams import uniform


class _Timelines:
    """Events grouped by link, and in order of time within each."""

    def __init__(self, events: Firings) -> None:
        self.counts = np.bincount(events.link)
        self.lasts = np.cumsum(self.counts) - 1
        self.firsts = self.lasts + 1 - self.counts
        self.time = _grouped(events.time, events.link, self.firsts.copy())

    def with_gaps_shuffled(self, starts: Times, random: np.random.Generator) -> Firings:
        time = _reordered(self.time, self.firsts, self.lasts, starts, int(random.integers(2**63)))
        return Firings(time, _labels(self.counts)).by_time()


def inter_event(events: Firings, end: int, random: np.random.Generator) -> Firings:
    """Conserve each link's first event and its set of gaps, and draw their order."""
    lines = _Timelines(events)
    return lines.with_gaps_shuffled(lines.time[lines.firsts], random)


def interval(events: Firings, end: int, random: np.random.Generator) -> Firings:
    """Conserve each link's set of gaps, and draw their order and the first event's time."""
    lines = _Timelines(events)
    slack = end - (lines.time[lines.lasts] - lines.time[lines.firsts])
    return lines.with_gaps_shuffled(random.integers(slack, endpoint=True), random)


def activity(events: Firings, end: int, random: np.random.Generator) -> Firings:
    """Conserve each link's first and last event and its count, and draw the times between."""
    lines = _Timelines(events)
    earliest = np.repeat(lines.time[lines.firsts] + 1, lines.counts)
    latest = np.repeat(lines.time[lines.lasts] - 1, lines.counts)
    for fixed in (lines.firsts, lines.lasts):
        earliest[fixed] = latest[fixed] = lines.time[fixed]
    return _scattered(lines.counts, earliest, latest, random)


def weight(events: Firings, end: int, random: np.random.Generator) -> Firings:
    """Conserve each link's event count, and draw all times."""
    return _scattered(np.bincount(events.link), 0, end, random)


def timeline(events: Firings, end: int, random: np.random.Generator) -> Firings:
    """Conserve the static graph: each link gets one event, and the rest fall anywhere."""
    counts = np.ones(events.link.max() + 1, np.int64)
    while left := len(events.link) - counts.sum():
        open_links = np.flatnonzero(counts <= end)  # A link holds one event an instant.
        shares = random.multinomial(left, np.full(len(open_links), 1 / len(open_links)))
        counts[open_links] = np.minimum(counts[open_links] + shares, end + 1)
    return _scattered(counts, 0, end, random)


def _labels(counts: Array) -> Indices:
    return np.repeat(np.arange(len(counts), dtype=np.int32), counts)


def _scattered(
    counts: Array, earliest: Integers | int, latest: Integers | int, random: np.random.Generator
) -> Firings:
    """Draw each event's time uniformly, and again if its link already has that instant."""
    link = _labels(counts)
    time = random.integers(earliest, latest, len(link), endpoint=True)
    bounds = np.broadcast_arrays(earliest, latest, time)[:2]
    while True:
        in_order, order = sorted_with_order(time)
        events = Firings(in_order, link.take(order))
        again = order[_repeats(*events, len(counts))]
        if not len(again):
            return events
        time[again] = random.integers(bounds[0][again], bounds[1][again], endpoint=True)


@kernel
def _repeats(time: Times, link: Indices, links: int) -> Array:
    latest, repeated = np.full(links, -1), np.empty(len(time), np.bool_)
    for k in range(len(time)):
        repeated[k] = latest[link[k]] == time[k]
        latest[link[k]] = time[k]
    return repeated


@kernel
def _grouped(time: Times, link: Indices, free: Array) -> Times:
    grouped = np.empty_like(time)
    for k in range(len(time)):
        grouped[free[link[k]]] = time[k]
        free[link[k]] += 1
    return grouped


@kernel
def _reordered(time: Times, firsts: Array, lasts: Array, starts: Times, key: int) -> Times:
    """Shuffle each link's gaps (Fisher and Yates), and add them up from its new start."""
    moved = np.empty_like(time)
    for link in range(len(firsts)):
        first, last = firsts[link], lasts[link]
        for k in range(first + 1, last + 1):
            place = first + 1 + int(uniform(key, k) * (k - first))
            moved[k] = moved[place]
            moved[place] = time[k] - time[k - 1]
        moved[first] = starts[link]
        for k in range(first + 1, last + 1):
            moved[k] += moved[k - 1]
    return moved


TIMELINE_SHUFFLES: dict[str, Callable[[Firings, int, np.random.Generator], Firings]] = {
    shuffle.__name__: shuffle for shuffle in (inter_event, interval, activity, weight, timeline)
}
