"""How far the models are from agreeing."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

import numpy as np

from devsim.backends.population import Population
from devsim.core.arrays import Floats, on_host, summing_kernel
from devsim.engine.probe import Probe, Reading

if TYPE_CHECKING:
    from torch import Tensor

COLUMNS = 4096
"""Summed at once. It is fixed so that the sums do not depend on the number of threads."""


class Variance(Probe):
    """`variance` is across devices, and `variance_within` across one model's parameters (Eq. 5).

    A device's own `variance` is its mean squared distance from the mean model.
    """

    kind: Literal["variance"] = "variance"

    runs_on_gpu = True

    def read(self, population: Population) -> Iterator[Reading]:
        models, count = population.models, population.models.task.layout.parameter_count
        sums = _on_gpu(models.tensor[:, :count]) if models.gpu else _on_cpu(population, count)
        distance, mean, square = sums / count
        yield Reading.mean_of("variance", distance)
        with np.errstate(all="ignore"):  # An attack can make weights overflow.
            within = square - mean**2
        yield Reading.mean_of("variance_within", within)


def _on_gpu(rows: "Tensor") -> Floats:
    sums = rows.new_zeros(3, len(rows)).double()
    for narrow in rows.split(COLUMNS, 1):
        tile = narrow.double()
        for total, terms in zip(sums, [(tile - tile.mean(0)) ** 2, tile, tile**2], strict=True):
            total += terms.sum(1)
    return on_host(sums)


def _on_cpu(population: Population, count: int) -> Floats:
    starts = range(0, count, COLUMNS)
    sums = np.empty((len(starts), population.size, 3))

    def add_up(tile: int) -> None:
        _sums(
            population.models.weights, starts[tile], min(starts[tile] + COLUMNS, count), sums[tile]
        )

    population.threads.run(add_up, range(len(starts)))
    return np.asarray(sums.sum(0).T)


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
