"""Timings whose gaps are independent draws from one distribution."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Literal

import numpy as np
from pydantic import Field

from devsim.contacts.timings.timing import (
    LONGEST_WAIT,
    Firings,
    Timing,
    Windows,
    after,
    link_by_link,
)
from devsim.core.arrays import Floats, Indices, Times, kernel


class Regular(Timing):
    """Equal gaps, with a uniform phase for each link."""

    kind: Literal["regular"] = "regular"

    def fire(self, intervals: Floats, windows: Windows, first: int) -> Iterator[Firings]:
        return _pareto_gaps(0.0, intervals, windows, first)


class PowerLaw(Timing):
    """Bursty gaps, of density `gap ** -gamma` above the minimum that gives the mean interval."""

    kind: Literal["power_law"] = "power_law"

    gamma: float = Field(2.5, gt=2)
    """The exponent. Nearer 2 is burstier; at 2 the mean would be infinite."""

    def fire(self, intervals: Floats, windows: Windows, first: int) -> Iterator[Firings]:
        return _pareto_gaps(1 / (self.gamma - 1), intervals, windows, first)


def _pareto_gaps(tail: float, intervals: Floats, windows: Windows, first: int) -> Iterator[Firings]:
    """Fire at gaps of `shortest * uniform ** -tail`, which are equal for a tail of 0."""
    shortest = intervals * (1 - tail)
    due = _first_waits(shortest, tail, windows.opening())
    return link_by_link(partial(_advance, due, shortest, tail), len(due), windows, first)


@kernel
def _first_waits(shortest: Floats, tail: float, random: np.random.Generator) -> Times:
    """Invert the distribution of the wait that is left at a random moment."""
    due = np.empty(len(shortest), np.int64)
    for link in range(len(due)):
        share = random.random()
        if share < 1 - tail:
            wait = share / (1 - tail)
        else:
            wait = (tail / (1 - share)) ** (tail / (1 - tail))
        due[link] = min(wait * shortest[link], LONGEST_WAIT)
    return due


@kernel
def _advance(
    due: Times,
    shortest: Floats,
    tail: float,
    stop: int,
    random: np.random.Generator,
    times: Times,
    links: Indices,
) -> int:
    filled = 0
    for link in range(len(due)):
        while due[link] < stop and filled < len(times):
            times[filled], links[filled] = due[link], link
            filled += 1
            stretch = math.exp(tail * random.standard_exponential()) if tail else 1.0
            due[link] = after(due[link], shortest[link] * stretch)
    return filled
