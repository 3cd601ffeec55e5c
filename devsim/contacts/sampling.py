"""The period at which instantaneous contacts were sampled, which is how long each one lasts."""

import numpy as np

from devsim.contacts.network import Block
from devsim.core.arrays import Times
from devsim.core.time import MINUTE, SECOND

MOST_CONTACTS = 100_000
"""So many in a row show the period well enough."""

JITTER = 1.2
"""Gaps within this factor of each other count as one."""
LEAST_GAPS, USUAL_SHARE, SHORTER_SHARE, RIVAL_SHARE = 5, 0.35, 0.1, 0.25
LONGEST_SCAN = 10 * MINUTE
"""A longer period is more likely a timetable, of meetings that are over in between."""
ON_GRID_SHARE = 0.9


def sampling_period(contacts: Block) -> int | None:
    """Return the period of contacts in order of time, or None if they show none.

    Both tests go by shares of the contacts, so that a few odd rows change nothing.
    """
    start = max(len(contacts) - MOST_CONTACTS, 0) // 2
    some = contacts[start : start + MOST_CONTACTS]
    period = _usual_gap(some) or _grid(some.time)
    return period if period and period <= LONGEST_SCAN else None


def _usual_gap(contacts: Block) -> int | None:
    """While two devices stay together, their contacts follow each other at the scanning period."""
    by_pair = contacts[np.lexsort((contacts.second, contacts.first))]
    is_same_pair = (np.diff(by_pair.first) == 0) & (np.diff(by_pair.second) == 0)
    gaps = np.sort(np.diff(by_pair.time)[is_same_pair])
    if len(gaps := gaps[gaps > 0]) < LEAST_GAPS:
        return None
    counts = gaps.searchsorted(gaps * JITTER, "right") - np.arange(len(gaps))
    first = int(counts.argmax())
    usual = int(gaps[first + counts[first] // 2])
    is_usual = counts[first] >= USUAL_SHARE * len(gaps)
    is_shortest = gaps.searchsorted(usual * 0.6) <= SHORTER_SHARE * len(gaps)
    # Where both devices log a scan a moment apart, the period is that of the longer gaps.
    has_rival = counts[gaps > 5 * usual].max(initial=0) >= RIVAL_SHARE * len(gaps)
    return usual if is_usual and is_shortest and not has_rival else None


def _grid(times: Times) -> int | None:
    """Return the longest step on which nearly all the instants lie."""
    gaps = np.diff(np.unique(times))
    if len(gaps) < LEAST_GAPS:
        return None
    values, counts = np.unique(gaps, return_counts=True)
    common = values[np.argsort(-counts, kind="stable")[:8]]
    for step in np.unique(np.gcd.outer(common, common))[::-1].tolist():
        if np.mean(gaps % step == 0) >= ON_GRID_SHARE:
            return step if step > SECOND else None  # A second is only a time stamp's precision.
    return None
