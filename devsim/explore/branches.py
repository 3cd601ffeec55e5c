"""Runs that go forward a frame at a time, and can be forked at any frame that they have passed.

One thread advances them. The page reads their attributes from another, so each is replaced whole.
"""

import logging
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from typing import Any

from joblib import cpu_count

from devsim.core.arrays import Array, Times
from devsim.core.errors import DevsimError
from devsim.core.time import Duration
from devsim.explore.survey import Activity, activity
from devsim.scenario.schema import Scenario
from devsim.simulation import Simulation

MOST_SNAPSHOTS = 8
SNAPSHOT_BYTES = 300 * 10**6
"""What a branch may keep so as not to run again from the start when it is rewound."""

CancelCheck = Callable[..., None]
Series = Mapping[str, tuple[Array, Array]]


def simulate(scenario: Scenario) -> Simulation:
    """Leave a core to the server and the browser."""
    return Simulation(scenario, threads=max(cpu_count() - 1, 1))


class Replay:
    """A simulation, and its readings so far."""

    def __init__(
        self, simulation: Simulation, times: Times, check_cancelled: CancelCheck, frame: int = -1
    ) -> None:
        self.simulation, self.times, self._check_cancelled = simulation, times, check_cancelled
        self.failure = ""
        self._dropped: dict[str, int] = {}
        """The frame at which an intervention ended each probe."""
        self._publish(frame)

    def advance(self) -> None:
        """Do the next frame. A failure ends this run, and leaves its readings."""
        try:
            self.simulation.run(Duration(int(self.times[self.frame + 1])), self._check_cancelled)
            self._record(self.frame + 1)
            self._publish(self.frame + 1)
        except CancelledError:
            raise
        except Exception as error:
            self.failure = explained(error)

    def mean(self, metric: str, frame: int) -> float | None:
        """Return the last reading of a metric at or before a frame."""
        value = self._latest(self.overall, metric, frame)
        return None if value is None else float(value)

    def each(self, metric: str, frame: int) -> Array | None:
        """Return the same for every device."""
        return self._latest(self._devices, metric, frame)

    def _latest(self, series: Series, metric: str, frame: int) -> Array | None:
        if metric not in series or frame > self.frame:
            return None
        if frame > self._dropped.get(metric.partition("_")[0], frame):
            return None
        times, values = series[metric]
        passed = times.searchsorted(self.times[frame], "right")
        return values[passed - 1] if passed else None

    def _record(self, frame: int) -> None:
        """Keep what the log does not hold."""

    def _publish(self, frame: int) -> None:
        for kind in self.simulation.scenario.probes.keys() - self.simulation.settings.probes.keys():
            self._dropped.setdefault(kind, frame)
        self.overall: Series = self.simulation.log.series("overall")
        self._devices: Series = self.simulation.log.series("devices")
        self.frame: int = frame
        """The last that is done."""


class Branch(Replay):
    """The original run, or what follows a change to another branch."""

    def __init__(
        self,
        name: str,
        simulation: Simulation,
        times: Times,
        check_cancelled: CancelCheck,
        parent: "Branch | None" = None,
        start: int = 0,
    ) -> None:
        super().__init__(
            simulation.run(Duration(int(times[start])), check_cancelled),
            times,
            check_cancelled,
            start,
        )
        self.name, self.parent, self.start = name, parent, start
        self.colour = 0
        self.online: list[Array] = parent.online[:start] if parent else []
        self.activity: list[Activity] = (
            parent.activity if parent else activity(simulation.network, times, 0, check_cancelled)
        )
        self._surveyed = None if parent else simulation.network
        self._snapshots: dict[int, Simulation] = {}
        kept = min(MOST_SNAPSHOTS, SNAPSHOT_BYTES // simulation.nbytes)
        self._snapshot_every = len(times) // (kept + 1) + 1
        self._record(start)

    def fork(self, name: str, frame: int, actions: Mapping[str, Any]) -> "Branch":
        """Return the branch in which `actions`, the keys of an intervention, happen at `frame`."""
        if self.parent and frame < self.start:
            return self.parent.fork(name, frame, actions)
        while self.frame < frame and not self.failure:
            self.advance()
        simulation = self._copy_at(frame)
        simulation.intervene(**actions)
        return Branch(name, simulation, self.times, self._check_cancelled, self, frame)

    def _copy_at(self, frame: int) -> Simulation:
        if frame == self.frame and not self.failure:
            copy = self.simulation.fork()
        elif earlier := [kept for kept in self._snapshots if kept <= frame]:
            copy = self._snapshots[max(earlier)].fork()
        else:
            copy = simulate(self.simulation.scenario)
        return copy.run(Duration(int(self.times[frame])), self._check_cancelled)

    def _record(self, frame: int) -> None:
        simulation = self.simulation
        self.online = [*self.online, simulation.online]
        if simulation.network is not self._surveyed:  # An intervention may have changed it.
            ahead = activity(simulation.network, self.times, frame + 1, self._check_cancelled)
            self.activity, self._surveyed = self.activity[: frame + 1] + ahead, simulation.network
        if frame > self.start and frame % self._snapshot_every == 0:
            self._snapshots[frame] = simulation.fork()


def explained(error: BaseException) -> str:
    """Return what to tell the user. The traceback of a surprise goes to the server's log."""
    if isinstance(error, DevsimError):
        return str(error)
    logging.getLogger("bokeh").error("The page met an unexpected error.", exc_info=error)
    return f"An unexpected error: {error!r}. The server's log has the details."
