"""Memoryless contacts."""

from collections.abc import Iterator
from itertools import count
from typing import Literal

import numpy as np

from devsim.contacts.timings.hawkes import Hawkes
from devsim.contacts.timings.rates import Equal
from devsim.contacts.timings.timing import WINDOW_CONTACTS, Firings, Timing, Windows
from devsim.core.arrays import Floats, Indices, Times, kernel
from devsim.core.streams import uniform


class Poisson(Timing):
    """Exponential gaps: a link is as likely to fire at one moment as at any other."""

    kind: Literal["poisson"] = "poisson"

    def window_contacts(self, links: int) -> int:
        return WINDOW_CONTACTS if isinstance(self.rates, Equal) else super().window_contacts(links)

    def fire(self, intervals: Floats, windows: Windows, first: int) -> Iterator[Firings]:
        if isinstance(self.rates, Equal):
            return _merged(len(intervals), self.mean_interval, windows, first)
        return Hawkes(alpha=0, theta=1).fire(intervals, windows, first)


def _merged(links: int, interval: int, windows: Windows, first: int) -> Iterator[Firings]:
    """Draw all links as one process, which comes out sorted and needs no replay."""
    for number in count(first):
        random = windows.random(number)
        gaps = random.standard_exponential(random.poisson(links * windows.length / interval) + 1)
        start, key = number * windows.length, int(random.integers(2**63))
        yield Firings(*_spread(gaps, gaps.sum(), start, windows.length, links, key))


@kernel
def _spread(
    gaps: Floats, total: float, start: int, length: int, links: int, key: int
) -> tuple[Times, Indices]:
    """Scale exponential gaps to fill a window, which makes sorted uniform times."""
    time, link = np.empty(len(gaps) - 1, np.int64), np.empty(len(gaps) - 1, np.int32)
    passed, scale = 0.0, length / total
    for k in range(len(time)):
        passed += gaps[k]
        time[k] = start + min(int(passed * scale), length - 1)
        link[k] = int(uniform(key, k) * links)
    return time, link
