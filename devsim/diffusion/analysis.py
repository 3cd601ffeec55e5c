"""The questions that users ask of a network, with devices by id and times as in scenarios."""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from devsim.contacts import recorded, synthetic  # noqa: F401 (they register their kinds)
from devsim.contacts.network import Network, Source
from devsim.core.arrays import Floats
from devsim.core.errors import InputError
from devsim.core.streams import Streams
from devsim.core.time import SECOND, Duration
from devsim.diffusion.averaging import Averaging
from devsim.diffusion.ipr import (
    default_columns,
    initial_state,
    ipr_readings,
    read_ipr,
    time_to_reach,
)
from devsim.diffusion.laplacian import kernel_of

Time = str | float
"""Seconds, or text such as `6h`."""

Device = str | int
"""A device's id. A number stands for its text."""

MATRIX_UP_TO = 20_000
"""Devices: 3.2 GB of float64."""


class Diffusion:
    """How initial models spread over one realisation of a network under averaging alone.

    `contacts` is a network, or what the `contacts` key of a scenario holds. Each contact moves
    both ends `weight` of the way to each other; with `groups`, devices joined by simultaneous
    contacts take their mean instead (Eq. 6). `columns` is the width of the IPR's sketch.

    `at` defaults to the end of the window. `since` is when influence starts to be followed,
    just before that instant's contacts. Results are indexed by device id and by seconds.
    """

    def __init__(
        self,
        contacts: Network | Source | Mapping[str, Any],
        *,
        duration: Time | None = None,
        seed: int = 0,
        weight: float = 0.5,
        groups: bool = False,
        columns: int | None = None,
    ) -> None:
        if columns is not None and columns < 2:
            raise InputError(f"A sketch needs at least 2 columns, not {columns}.")
        self._streams = Streams(seed)
        self._rule = Averaging(weight, groups)
        self.network = _network(contacts, duration, self._streams)
        self._columns = columns or default_columns(self.network.size)
        self._ids = pd.Index(self.network.ids, name="device")

    def matrix(self, at: Time | None = None, since: Time = 0) -> pd.DataFrame:
        """Return every influence (Eq. 3): a row is a model, a column an initial model."""
        if self.network.size > MATRIX_UP_TO:
            raise InputError(
                f"A matrix of {self.network.size:,} devices is past the limit of "
                f"{MATRIX_UP_TO:,}. Take a column with spread() or a row with origins()."
            )
        rows = np.eye(self.network.size)
        next(self._rule.forward(rows, self.network, [self._time(at)], self._time(since)))
        return pd.DataFrame(rows, self._ids, self._ids.rename("source"), copy=False)

    def influence(
        self, source: Device, on: Device, at: Time | None = None, since: Time = 0
    ) -> float:
        """Return the share of the model of `source` in the model of `on` (Eq. 4)."""
        return float(self.spread(source, [at], since).iloc[0, self._index(on)])

    def spread(self, source: Device, times: Iterable[Time | None], since: Time = 0) -> pd.DataFrame:
        """Return the share of `source` in every model at each time: the walk run forward."""
        rows, moments = self._impulse(source), self._times(times)
        pauses = self._rule.forward(rows, self.network, moments, self._time(since))
        return self._table([rows[:, 0].copy() for _ in pauses], moments, self._ids)

    def expected_spread(self, source: Device, times: Iterable[Time | None]) -> pd.DataFrame:
        """Return what the Laplacian kernel predicts for `spread` from the link rates (Eq. 14)."""
        rows, moments = self._impulse(source), self._times(times)
        kernel, shares = kernel_of(self.network, self._rule.weight), []
        for before, time in pairwise([0, *moments]):
            rows = kernel.relax(rows, time - before)
            shares.append(rows[:, 0])
        return self._table(shares, moments, self._ids)

    def origins(self, device: Device, at: Time | None = None, since: Time = 0) -> pd.Series:
        """Return the share of every source in one model: the walk run in reverse."""
        rows = self._impulse(device)
        self._rule.backward(rows, self.network, self._time(at), self._time(since))
        return pd.Series(rows[:, 0], self._ids.rename("source"), name="influence")

    def ipr(self, times: Iterable[Time | None]) -> pd.DataFrame:
        """Return `ipr` (the mean over devices), `ipr_excess` and the sketch's `ipr_error`."""
        moments = self._times(times)
        readings = ipr_readings(self.network, moments, self._rule, self._columns, self._streams)
        rows = [(r.excess + 1 / self.network.size, r.excess, r.error) for r in readings]
        return self._table(rows, moments, ["ipr", "ipr_excess", "ipr_error"])

    def ipr_by_device(self, at: Time | None = None) -> pd.Series:
        """Return each model's IPR: one over the effective number of sources in it (Eq. 5)."""
        times = [self._time(at)]
        (reading,) = ipr_readings(self.network, times, self._rule, self._columns, self._streams)
        return pd.Series(reading.devices + 1 / self.network.size, self._ids, name="ipr")

    def ipr_by_source(self, at: Time | None = None) -> pd.Series:
        """Return each source's IPR: one over the effective number of models that it reached."""
        state = self._state()
        self._rule.backward(state, self.network, self._time(at))
        index = self._ids.rename("source")
        return pd.Series(read_ipr(state).devices + 1 / len(state), index, name="ipr")

    def time_to_mix(self, ipr_excess: float) -> float | None:
        """Return the second at which IPR - 1/N falls to `ipr_excess`, or None if it does not."""
        if not ipr_excess > 0:
            raise InputError(f"ipr_excess must be above 0, not {ipr_excess}.")
        time = time_to_reach(ipr_excess, self._state(), self.network, self._rule)
        return None if time is None else time / SECOND

    def _state(self) -> Floats:
        return initial_state(self.network.size, self._columns, self._streams)

    def _index(self, device: Device) -> int:
        if str(device) not in self._ids:
            raise InputError(f"There is no device '{device}'. See .network.ids for their ids.")
        return int(self._ids.get_loc(str(device)))

    def _impulse(self, device: Device) -> Floats:
        rows = np.zeros((self.network.size, 1))
        rows[self._index(device)] = 1
        return rows

    def _time(self, time: Time | None) -> int:
        return self.network.end if time is None else int(Duration.parse(time))

    def _times(self, times: Iterable[Time | None]) -> list[int]:
        listed = [times] if isinstance(times, str | float | int) else times
        return sorted({self._time(time) for time in listed})

    @staticmethod
    def _table(rows: list[Any], times: list[int], columns: Iterable[str]) -> pd.DataFrame:
        return pd.DataFrame(rows, pd.Index(np.divide(times, SECOND), name="time"), columns)


def _network(
    contacts: Network | Source | Mapping[str, Any], duration: Time | None, streams: Streams
) -> Network:
    if isinstance(contacts, Network):
        if duration is not None:
            raise InputError("A network that is already built has its own duration.")
        return contacts
    source = Source.parse(contacts)
    if duration is None and source.needs_duration:
        raise InputError("These contacts would go on for ever. Give a duration.")
    return source.build(streams, None if duration is None else Duration.parse(duration))
