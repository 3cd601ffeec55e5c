"""Self-exciting contacts, drawn exactly (Dassios and Zhao, Electron. Commun. Probab. 18, 2013)."""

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
from devsim.core.time import SECOND

RELAXATIONS = 10
"""The length of the burn-in, in units of the time in which a link forgets its state."""


class Hawkes(Timing):
    """Each contact raises its link's intensity by `alpha * theta * exp(-theta * age)`."""

    kind: Literal["hawkes"] = "hawkes"

    alpha: float = Field(0.5, ge=0, le=0.999)
    """The share of contacts that earlier ones set off. At 0 the timing is Poisson."""

    theta: float = Field(1, gt=0, le=1e6)
    """How fast the excitement fades, per second."""

    def burn_in(self) -> float:
        return RELAXATIONS * SECOND / (self.theta * (1 - self.alpha)) if self.alpha else 0.0

    def fire(self, intervals: Floats, windows: Windows, first: int) -> Iterator[Firings]:
        shape = intervals / (1 - self.alpha), self.alpha, SECOND / self.theta
        due, excitement = _burn_in(*shape, self.burn_in(), windows.opening())
        return link_by_link(partial(_advance, due, excitement, *shape), len(due), windows, first)


@kernel
def _next(
    excitement: float, calm_wait: float, needed: float, alpha: float, memory: float
) -> tuple[float, float]:
    """Return the wait for the next contact, and the excitement just after it.

    Excitement is the number of contacts that past ones are still expected to set off. One comes
    when the `needed` amount of it has faded, unless a spontaneous one comes first.
    """
    if needed < excitement:
        wait = -memory * math.log(1 - needed / excitement)
        if wait < calm_wait:
            return wait, excitement - needed + alpha
    return calm_wait, excitement * math.exp(-calm_wait / memory) + alpha


@kernel
def _burn_in(
    calm_intervals: Floats, alpha: float, memory: float, length: float, random: np.random.Generator
) -> tuple[Times, Floats]:
    due, excitement = np.empty(len(calm_intervals), np.int64), np.empty(len(calm_intervals))
    for link, calm in enumerate(calm_intervals):
        time, level = -length, alpha / (1 - alpha) * memory / calm  # The stationary mean.
        while time <= 0:
            calm_wait, needed = calm * random.standard_exponential(), random.standard_exponential()
            wait, level = _next(level, calm_wait, needed, alpha, memory)
            time += wait
        due[link], excitement[link] = min(time, LONGEST_WAIT), level
    return due, excitement


@kernel
def _advance(
    due: Times,
    excitement: Floats,
    calm_intervals: Floats,
    alpha: float,
    memory: float,
    stop: int,
    random: np.random.Generator,
    times: Times,
    links: Indices,
) -> int:
    filled = 0
    for link, calm in enumerate(calm_intervals):
        while due[link] < stop and filled < len(times):
            times[filled], links[filled] = due[link], link
            filled += 1
            calm_wait, needed = calm * random.standard_exponential(), random.standard_exponential()
            wait, excitement[link] = _next(excitement[link], calm_wait, needed, alpha, memory)
            due[link] = after(due[link], wait)
    return filled
