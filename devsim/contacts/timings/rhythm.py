"""Daily and weekly rhythms: the links' clock runs fast in busy hours and slowly in quiet ones."""

from abc import ABC, abstractmethod
from typing import Annotated, Literal

import numpy as np
from pydantic import AfterValidator, Field

from devsim.core.arrays import Floats, Integers, Times
from devsim.core.errors import InputError
from devsim.core.settings import Component
from devsim.core.time import DAY, WEEK, Duration


def _some_activity(levels: tuple[float, ...]) -> tuple[float, ...]:
    if not any(levels):
        raise InputError("At least one level must be above 0.")
    return levels


Levels = Annotated[
    tuple[Annotated[float, Field(ge=0, le=1e12)], ...], AfterValidator(_some_activity)
]

WAKING_HOURS = (0.1,) * 8 + (1.0,) * 12 + (0.1,) * 4


class Warp:
    """The map between the run's time and steady time, in which activity is constant.

    Both are 0 at the start of the run. Without a rhythm they are the same throughout.
    """

    def steady(self, time: int) -> int:
        return time

    def real(self, steady: Integers) -> Times:
        return steady


class _Cycle(Warp):
    """Equal parts of a period, through each of which steady time runs at its own level."""

    def __init__(self, levels: Floats, period: int, start: int) -> None:
        self._period, self._start = period, start % period
        self._edges = np.linspace(0, period, len(levels) + 1).round()
        passed = np.r_[0, np.cumsum(levels)]
        self._steady_edges = (passed / passed[-1] * period).round()
        self._lead = self._since_midnight(self._start)

    def _since_midnight(self, time: int) -> int:
        cycles, rest = divmod(time, self._period)
        return cycles * self._period + int(
            np.ceil(np.interp(rest, self._edges, self._steady_edges))
        )

    def steady(self, time: int) -> int:
        return self._since_midnight(time + self._start) - self._lead

    def real(self, steady: Integers) -> Times:
        cycles, rest = np.divmod(steady + self._lead, self._period)
        within = np.interp(rest, self._steady_edges, self._edges).astype(np.int64)
        times: Times = np.maximum(cycles * self._period + within - self._start, 0)
        return times


class Rhythm(Component, ABC):
    """A cycle of activity. Levels are relative: the mean rate over a cycle stays as it was."""

    @abstractmethod
    def warp(self) -> Warp: ...


class Daily(Rhythm):
    """The same levels every day. By default, 08:00 to 20:00 is ten times as busy as the night."""

    kind: Literal["daily"] = "daily"

    hours: Levels = Field(WAKING_HOURS, max_length=1440)
    """The level in equal parts of the day from midnight: 24 numbers give one an hour."""

    start: Duration = Duration(0)
    """How long after midnight (of Monday, for a week) the run starts."""

    def warp(self) -> Warp:
        return _Cycle(np.array(self.hours), DAY, self.start)


class Weekly(Daily):
    """A daily rhythm, scaled by a level for each day of the week."""

    kind: Literal["weekly"] = "weekly"  # type: ignore[assignment]

    days: Levels = Field((1, 1, 1, 1, 1, 0.2, 0.2), min_length=7, max_length=7)
    """The level of each day, from Monday."""

    def warp(self) -> Warp:
        return _Cycle(np.outer(self.days, self.hours).ravel(), WEEK, self.start)
