"""The inverse participation ratio (Eq. 5): how few initial models each model is still made of.

The state is one array with a row for each device, which `mix` updates like a store of models.
Exactly, in float64, it is the influence matrix less 1/N. Sketched, in float32, it is that matrix
times K columns of random signs over sqrt(K). Either way a row's sum of squares is the device's
IPR less 1/N, with no cancellation, under any rule that moves models toward each other.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from devsim.contacts.network import Block, Network
from devsim.core.arrays import Array, Floats, Times, summing_kernel
from devsim.core.streams import Streams
from devsim.diffusion.averaging import Averaging

EXACT_UP_TO = 2048
"""Devices. Beyond this the default is a sketch."""

SKETCH_COLUMNS = 64

EQUAL_AVERAGING = Averaging()


class Ipr(NamedTuple):
    """One reading."""

    excess: float
    """The mean over devices of IPR - 1/N."""

    error: float
    """The standard error that the sketch adds to `excess`; zero when exact."""

    devices: Floats
    """Each device's IPR - 1/N."""


def default_columns(size: int) -> int | None:
    """Return the width of the sketch for `size` devices, or None where exact is affordable."""
    return None if size <= EXACT_UP_TO else SKETCH_COLUMNS


def initial_state(size: int, columns: int | None, streams: Streams) -> Floats:
    """Return the state before any contact: exact if `columns` is None, else a sketch that wide."""
    if columns is None:
        return np.eye(size) - 1 / size
    signs = streams.generator("ipr sketch").integers(0, 2, (size, columns), np.int8) * 2 - 1
    # Centred here and never again: under a one-way rule the mean's drift is part of the IPR.
    state: Floats = signs - signs.mean(axis=0).astype(np.float32)
    state *= np.float32(columns**-0.5)
    return state


def read_ipr(state: Floats) -> Ipr:
    """Return the IPR that a state holds."""
    size, width = state.shape
    by_device, by_column = _sums_of_squares(state)
    # Each column of a sketch is an independent estimate.
    error = 0.0 if state.dtype == np.float64 else by_column.std(ddof=1) * width**0.5 / size
    return Ipr(float(by_device.mean()), float(error), by_device)


@summing_kernel
def _sums_of_squares(state: Floats) -> tuple[Floats, Floats]:
    by_row, by_column = np.empty(state.shape[0]), np.zeros(state.shape[1])
    for row in range(state.shape[0]):
        total = 0.0
        for column in range(state.shape[1]):
            square = np.float64(state[row, column]) ** 2
            total += square
            by_column[column] += square
        by_row[row] = total
    return by_row, by_column


def ipr_readings(
    network: Network,
    times: Sequence[int] | Times,
    rule: Averaging = EQUAL_AVERAGING,
    columns: int | None = None,
    streams: Streams | None = None,
) -> Iterator[Ipr]:
    """Yield the IPR at each of `times`, which are rising nanoseconds.

    It is exact up to `EXACT_UP_TO` devices, unless `columns` asks for a sketch. `streams` draws
    the sketch's signs.
    """
    columns = columns or default_columns(network.size)
    state = initial_state(network.size, columns, streams or Streams(0))
    return (read_ipr(state) for _ in rule.forward(state, network, times))


def time_to_reach(excess: float, state: Floats, network: Network, rule: Averaging) -> int | None:
    """Return the first instant after which IPR - 1/N is at most `excess`, or None if none is.

    Symmetric averaging never raises the IPR, so the block that crosses can be bisected.
    """

    def advance(contacts: Block) -> bool:
        """Apply the contacts, unless they would cross."""
        trial = state.copy()
        rule.apply(trial, contacts)
        if above := read_ipr(trial).excess > excess:
            state[:] = trial
        return above

    if read_ipr(state).excess <= excess:
        return 0
    for block in network.blocks():
        if not advance(block):
            while block.time[0] < block.time[-1]:
                early, late = block.split(min(block.time[len(block) // 2], block.time[-1] - 1))
                block = late if advance(early) else early
            return int(block.time[0])
    return None


def crossing(times: Array, excess: Floats, level: float) -> float | None:
    """Return when a sampled curve first falls to `level`, or None if it never does.

    Between two readings the curve is taken to decay exponentially.
    """
    (reached,) = np.nonzero(excess <= level)
    if not len(reached):
        return None
    k = reached[0]
    if k == 0 or excess[k] <= 0:
        return float(times[k])
    share = np.log(excess[k - 1] / level) / np.log(excess[k - 1] / excess[k])
    return float(times[k - 1] + share * (times[k] - times[k - 1]))
