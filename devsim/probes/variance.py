"""How far the models are from agreeing."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from devsim.core.arrays import Floats, summing_kernel
from devsim.engine.probe import Probe, Reading
from devsim.protocols.fleet import Fleet

COLUMNS = 4096
"""Summed at once. It is fixed so that the sums do not depend on the number of threads."""


class Variance(Probe):
    """`variance` is across devices, and `variance_within` across one model's parameters (Eq. 5).

    A device's own `variance` is its mean squared distance from the mean model.
    """

    kind: Literal["variance"] = "variance"

    def read(self, fleet: Fleet) -> Iterator[Reading]:
        rows, count = fleet.bank.weights, fleet.bank.task.layout.parameter_count
        starts = range(0, count, COLUMNS)
        sums = np.empty((len(starts), fleet.size, 3))

        def add_up(tile: int) -> None:
            _sums(rows, starts[tile], min(starts[tile] + COLUMNS, count), sums[tile])

        fleet.threads.run(add_up, range(len(starts)))
        distance, mean, square = sums.sum(0).T / count
        yield Reading.mean_of("variance", distance)
        yield Reading.mean_of("variance_within", square - mean**2)


@summing_kernel
def _sums(rows: Floats, start: int, stop: int, out: Floats) -> None:
    """Sum each row's squared distances from the mean row, its values and their squares."""
    centre = np.zeros(stop - start)
    for device in range(len(rows)):
        row = rows[device, start:stop]
        for k in range(len(row)):
            centre[k] += row[k]
    for k in range(len(centre)):
        centre[k] /= len(rows)
    for device in range(len(rows)):
        row = rows[device, start:stop]
        distance = total = square = 0.0
        for k in range(len(row)):
            value = np.float64(row[k])
            distance += (value - centre[k]) * (value - centre[k])
            total += value
            square += value * value
        out[device, 0], out[device, 1], out[device, 2] = distance, total, square
