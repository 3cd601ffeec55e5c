"""What every probe provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from devsim.backends.population import Population
from devsim.core.arrays import Floats, Times
from devsim.core.devices import Groups
from devsim.core.errors import InputError
from devsim.core.settings import Component, OneOrMore
from devsim.core.time import Duration, Interval

if TYPE_CHECKING:
    from devsim.engine.impulse import Impulse
    from devsim.learning.task import Task

MOST_READINGS = 100_000
MOST_DEVICES_LISTED = 2048


class Reading(NamedTuple):
    """One value of a metric, as a probe records it."""

    metric: str
    value: float
    devices: Floats | None = None
    """The same for each device. One that has no value has NaN."""
    is_mean: bool = False
    """Whether `value` is their mean, which is then also given for each group."""

    @classmethod
    def mean_of(cls, metric: str, devices: Floats) -> Self:
        """Return the mean of a number for each device, apart from relays, attackers and NaN."""
        return cls(metric, float(np.mean(devices)), np.asarray(devices, np.float64), True)


class Probe(Component, ABC):
    """A measurement. It reads before all events at time 0, after all events at other times."""

    every: Interval | None = None
    """Read at each multiple of this time."""
    at: Annotated[tuple[Duration, ...], OneOrMore] = ()
    """Read at these times. Every probe also reads at the start and at the end."""
    points: int | None = Field(None, ge=1, le=MOST_READINGS)
    """Read this many times, evenly spaced, or log-spaced if `log_from` is given."""
    log_from: Interval | None = None
    """The first of the log-spaced readings."""
    per_device: bool | None = None
    """Keep each device's reading too. By default, for up to 2,048 devices."""

    default_points: ClassVar[int] = 50
    needs_models: ClassVar[bool] = True
    needs_mixing_weights: ClassVar[bool] = False
    """Whether it is refused under a protocol that does not merge by scalar weights."""
    needs_impulse: ClassVar[bool] = False
    runs_on_gpu: ClassVar[bool] = False
    """Whether it can read models when the store's rows are tensors."""

    @model_validator(mode="after")
    def _limit_readings(self) -> Self:
        if len(self.at) > MOST_READINGS:
            raise InputError(f"A probe may read up to {MOST_READINGS:,} times.")
        return self

    def times(self, end: int, round_interval: int | None = None) -> Times:
        """Return the times of the readings in a window that ends at `end`."""
        parts = [np.array([0, end, *self.at], np.int64)]
        if self.every:
            if end // self.every > MOST_READINGS:
                raise InputError(
                    f"probes.{self.kind}.every is {self.every}, which gives {end // self.every:,} "
                    f"readings. The limit is {MOST_READINGS:,}: read less often."
                )
            parts.append(np.arange(end // self.every + 1) * int(self.every))
        points = self.points or self.default_points
        if self.log_from:
            spaced = np.geomspace(int(self.log_from), max(end, self.log_from), points)
            parts.append(spaced[:-1].round().astype(np.int64))
        elif self.points:
            parts.append(_evenly(end, points))
        elif not (self.every or self.at):
            parts.append(self.default_times(end, round_interval))
        times = np.unique(np.concatenate(parts))
        return times[times <= end]

    def default_times(self, end: int, round_interval: int | None) -> Times:
        """Return when to read if the scenario does not say."""
        return _evenly(end, self.default_points)

    def lists_devices(self, devices: int) -> bool:
        """Whether each device's reading is kept, among so many devices."""
        return devices <= MOST_DEVICES_LISTED if self.per_device is None else self.per_device

    def memory(self, devices: int, parameters: int) -> int:
        """Return the bytes of state that it keeps, for the estimate of memory."""
        return 0

    def samples_scored(self, task: Task) -> int:
        """Return how many samples a reading puts through each model, for the estimate of time."""
        return 0

    def check(self, task: Task) -> None:
        """Raise `InputError` if it cannot measure what the devices learn."""

    def attach(self, population: Population, impulse: Impulse | None) -> None:
        """Claim state. Called whenever a run is built, resumed or forked."""

    def on_impulse(self, population: Population, device: int, change: Floats) -> None:
        """Take note that the impulse has just added `change` to a device's row."""

    @abstractmethod
    def read(self, population: Population) -> Iterable[Reading]:
        """Measure at `population.now` (-1 for the reading at time 0), without changing anything."""


MISSING = "_missing"
"""Ends the name of the count of devices that have no value for a metric."""


def by_group(reading: Reading, groups: Groups) -> Iterator[Reading]:
    """Yield the mean of the devices that count, how many lack a value, and each group's mean."""
    if not reading.is_mean or (values := reading.devices) is None:
        yield reading
        return
    is_known, counts = ~np.isnan(values), groups.is_counted
    if (counted := is_known & counts).all():
        yield reading
    elif counted.any():
        yield Reading(
            reading.metric, float(values[counted].mean()), np.where(counted, values, np.nan)
        )
    if missing := np.count_nonzero(~is_known & counts):
        yield Reading(reading.metric + MISSING, float(missing))
    for name, members in groups.named.items():
        if (members & is_known).any():
            yield Reading(f"{reading.metric}/{name}", float(values[members & is_known].mean()))


def _evenly(end: int, points: int) -> Times:
    return np.array([end * k // points for k in range(points)], np.int64)
