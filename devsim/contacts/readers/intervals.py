"""Contacts that last: joining a pair's intervals, and turning them into events."""

import numpy as np

from devsim.contacts.network import Block
from devsim.contacts.trace import in_order, refuse_too_many
from devsim.core.arrays import Array, Indices, Integers, Times, kernel


def merged(intervals: Block) -> Block:
    """Join each pair's overlapping or touching intervals. The result is in order of pair."""
    intervals = intervals[np.lexsort((intervals.time, intervals.second, intervals.first))]
    assert intervals.until is not None
    until = intervals.until.copy()
    opens = _join(intervals.time, intervals.first, intervals.second, until)
    return Block(intervals.time, intervals.first, intervals.second, until)[opens]


@kernel
def _join(time: Times, first: Indices, second: Indices, until: Times) -> Array:
    """Mark the intervals that open a run, and stretch their `until` over the run."""
    opens = np.ones(len(time), np.bool_)
    run = 0
    for k in range(1, len(time)):
        if first[k] == first[run] and second[k] == second[run] and time[k] <= until[run]:
            until[run] = max(until[run], until[k])
            opens[k] = False
        else:
            run = k
    return opens


def pinged(intervals: Block, ping: int, start: int, end: int) -> Block:
    """Return an event at each interval's start and every `ping` before its end, in a window."""
    assert intervals.until is not None
    last = np.minimum(np.maximum(intervals.until - 1, intervals.time), end)
    missed = -((intervals.time - np.maximum(intervals.time, start)) // ping)
    counts = np.maximum((last - intervals.time) // ping + 1 - missed, 0)
    refuse_too_many(counts.sum(dtype=float), "Use a longer `ping`, or a window.")
    owner, step = spread(counts)
    events = intervals[owner]
    events.time[:] += (missed[owner] + step) * ping
    return in_order(events)


def spread(counts: Integers) -> tuple[Times, Times]:
    """Return, for `counts[k]` copies of each k, the k of each copy and its number from 0."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
