"""Quantised gossip: Carli, Fagnani, Frasca and Zampieri, Automatica 46 (2010)."""

import math
from itertools import pairwise
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from devsim.backends.population import Population
from devsim.core.arrays import Floats, Integers, kernel
from devsim.protocols.protocol import PairProtocol

if TYPE_CHECKING:
    from torch import Tensor


class Quantised(PairProtocol):
    """Each tensor is rounded to evenly spaced values between its least and its greatest.

    Devices move by half the gap between the two rounded models, which conserves the mean.
    """

    kind: Literal["quantised"] = "quantised"
    bits: int = Field(8, ge=1, le=16)
    """The bits sent for each weight."""

    runs_on_gpu = True

    def exchange_bytes(self, population: Population) -> int:
        layout = population.models.task.layout
        ranges = 2 * len(layout.tensors) * layout.dtype.itemsize
        return 2 * math.ceil(layout.size * self.bits / 8 + ranges)

    def exchange(self, population: Population, first: int, second: int, time: int) -> None:
        edges = population.models.task.layout.edges
        own, peer = population.models.weights[first], population.models.weights[second]
        _close_gap(own, self._grid(own, edges), peer, self._grid(peer, edges), edges)

    def exchanged(self, population: Population, pairs: "Tensor", ends: "Tensor") -> "Tensor":
        for start, stop in pairwise(population.models.task.layout.edges.tolist()):
            tensors = pairs[..., start:stop]
            low, high = tensors.aminmax(dim=2, keepdim=True)
            step = ((high - low) / (2**self.bits - 1)).where(high > low, 1)
            rounded = low + step * ((tensors - low) * (1 / step)).round()
            tensors += (rounded.flip(1) - rounded) / 2
        return pairs

    def _grid(self, row: Floats, edges: Integers) -> Floats:
        """Return each tensor's lowest value and spacing."""
        low, high = np.minimum.reduceat(row, edges[:-1]), np.maximum.reduceat(row, edges[:-1])
        return np.stack([low, np.where(high > low, (high - low) / (2**self.bits - 1), 1)], 1)


@kernel
def _close_gap(
    own: Floats, own_grid: Floats, peer: Floats, peer_grid: Floats, edges: Integers
) -> None:
    one, half = own.dtype.type(1), own.dtype.type(0.5)
    for tensor in range(len(edges) - 1):
        x, y = own[edges[tensor] : edges[tensor + 1]], peer[edges[tensor] : edges[tensor + 1]]
        (x_low, x_step), (y_low, y_step) = own_grid[tensor], peer_grid[tensor]
        per_x, per_y = one / x_step, one / y_step
        for k in range(len(x)):
            x_rounded = x_low + x_step * np.rint((x[k] - x_low) * per_x)
            y_rounded = y_low + y_step * np.rint((y[k] - y_low) * per_y)
            move = half * (y_rounded - x_rounded)
            x[k] += move
            y[k] -= move
